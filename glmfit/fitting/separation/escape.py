"""How rows gain from an infinite η, as a count of 0 does: the geometry of separation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from glmfit.design import Rows
from glmfit.fitting.rank import PairWeights, gram, orthogonalize, regress_suspects
from glmfit.support.arrays import Array, Matrix

if TYPE_CHECKING:
    from glmfit.fitting.likelihood import Likelihood

Nomination = Callable[[Rows], Array]  # a mask of the margins that may grow without bound


@dataclass(frozen=True)
class Escapes:
    """With one linear predictor, a row has one margin: its η, signed by the side it gains from."""

    likelihood: Likelihood

    def possible(self, rows: Rows) -> Array:
        return (self.likelihood.family.sides(rows.t) != 0) & (rows.weights > 0)

    def margins(self, rows: Rows, eta: Array) -> Array:
        """How far a change of η goes in the direction that each row gains from."""
        return self.likelihood.family.sides(rows.t) * eta

    def shortfall(self, rows: Rows, eta: Array) -> Array:
        return abs(rows.t - self.likelihood.family.mean(eta))

    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        """How far each row moves, unless it can only gain, and how far it is from the centre."""
        is_risky = self.margins(rows, change) <= 0
        return abs(change) * is_risky, abs(eta - self.likelihood.central_eta)

    def null_space(self, escaping: Nomination) -> Matrix:
        """The directions that move no row but the escaping ones."""
        design, data = self.likelihood.design, self.likelihood.data
        return orthogonalize(design, data, lambda rows: rows.repeats * ~escaping(rows))[1]

    def constraints(self, rows: Rows, escaping: Array) -> Matrix:
        """The margins of the escaping rows, as linear forms in the coefficients."""
        likelihood, chosen = self.likelihood, rows.select(np.flatnonzero(escaping))
        sides = likelihood.family.sides(chosen.t)
        return sparse.diags_array(sides) @ likelihood.design.sparse(chosen)


class ClassEscapes(Escapes):
    """With several, a row has a margin for each of its `forms`: a difference of two predictors."""

    def possible(self, rows: Rows) -> Array:
        plus, minus = self.likelihood.family.forms(rows.t)
        return (plus != minus) & (rows.weights > 0)

    def margins(self, rows: Rows, eta: Array) -> Array:
        padded, (plus, minus) = np.pad(eta, [(0, 1), (0, 0)]), self.likelihood.family.forms(rows.t)
        return np.take_along_axis(padded, plus, 0) - np.take_along_axis(padded, minus, 0)

    def shortfall(self, rows: Rows, eta: Array) -> Array:
        return self.likelihood.family.shortfall(rows.t, eta)

    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        return -self.margins(rows, change), abs(self.margins(rows, eta))

    def null_space(self, escaping: Nomination) -> Matrix:
        def weights(rows: Rows) -> PairWeights:
            plus, minus = self.likelihood.family.forms(rows.t)
            anchored = rows.repeats * ~escaping(rows)
            return lambda a, b: (anchored * _sign(plus, minus, a) * _sign(plus, minus, b)).sum(0)

        information = gram(self.likelihood.design, self.likelihood.data, weights)
        squares = information.diag()
        empty = squares <= 1e-22 * squares.max(initial=0.0)
        residuals = regress_suspects(information.without(empty), 1e-11)[1]
        units = sparse.eye_array(len(empty), format="csc")[:, empty]
        return sparse.hstack([units, sparse.csc_array(residuals)], format="csc")

    def constraints(self, rows: Rows, escaping: Array) -> Matrix:
        likelihood, family = self.likelihood, self.likelihood.family
        plus, minus = (index[escaping] for index in family.forms(rows.t))
        x = likelihood.columns.sparse(rows.select(escaping.nonzero()[1]))
        parts = [sparse.diags_array(_sign(plus, minus, a)) @ x for a in range(family.predictors)]
        return likelihood.from_predictors(parts)


def _sign(plus: Array, minus: Array, predictor: int) -> Array:
    return 1.0 * (plus == predictor) - (minus == predictor)
