"""The information of slopes and effects together, applied from the rows' codes and weights.

    | X'WX  X'WD |
    | D'WX  D'WD |

The largest factor's block is diagonal, and is eliminated. Its Schur complement is solved by
preconditioned conjugate gradients (Hestenes and Stiefel, 1952), and is never formed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from glmfit.absorbed import loops
from glmfit.absorbed.levels import Levels
from glmfit.design import DenseInformation, Factorization, Information
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

RIDGE = 1e-12  # of the diagonal, so that rounding cannot run away along directions that no row sees
FOR_A_STEP, FOR_ERRORS, FOR_RANK = 1e-4, 1e-8, 1e-12  # the share of a residual that may be left


class Links(NamedTuple):
    """Rows that tie the levels of several factors together."""

    codes: list[Array]
    weights: Array
    is_large: bool

    def carry(self, out: Array, to: int, values: Array, origin: int) -> None:
        codes, w = self.codes, self.weights
        if self.is_large:
            loops.compiled(loops.carry)(out, codes[to], w, values, codes[origin])
        else:
            out += np.bincount(codes[to], w * values[codes[origin]], len(out))


@dataclass(frozen=True, eq=False)
class JointInformation(Information, Factorization):
    levels: Levels
    square: Array  # X'WX
    cross: Array  # D'WX
    totals: Array  # the diagonal of D'WD
    links: list[Links]
    tolerance: float = FOR_A_STEP

    @property
    def factorization(self) -> JointInformation:
        return self

    @cached_property
    def pivot(self) -> float:  # type: ignore[override]
        """Whether it is known to be semidefinite. Singular directions do it no harm."""
        signed = (self.totals, *(links.weights for links in self.links))
        return float(all(w.min(initial=0) >= 0 for w in signed))

    def of_effects(self, tolerance: float) -> JointInformation:
        """D'WD alone."""
        return replace(self, square=np.zeros((0, 0)), cross=self.cross[:, :0], tolerance=tolerance)

    def diag(self) -> Array:
        """With a harmless entry for a level or a column that has no weight."""
        diag = np.concatenate([self.square.diagonal(), self.totals])
        return np.where(diag > 0, diag, diag.max())

    def __matmul__(self, x: Array) -> Array:
        b, effects = np.split(x, [len(self.square)])
        product = self.cross @ b + self.totals * effects
        self._carry_among(product, effects, dict(enumerate(self.levels.parts)))
        return np.concatenate([self.square @ b + effects @ self.cross, product])

    def solve(self, right: Array) -> Array:
        p, first = len(self.square), self.levels.parts[0].stop
        own = right[p : p + first] * self._inverse
        reduced = np.concatenate([right[:p], right[p + first :]]) - self._from_first(own)
        x = conjugate_gradients(self._schur, self._precondition, reduced, self.tolerance)
        return np.concatenate([x[:p], own - self._to_first(x) * self._inverse, x[p:]])

    # Below, a vector holds the slopes and then the effects of all factors but the first.

    def _to_first(self, x: Array) -> Array:
        sums = self._first_cross @ x[: len(self.square)]
        for links in self.links:
            for k, part in enumerate(self._others, 1):
                links.carry(sums, 0, x[part], k)
        return sums

    def _from_first(self, effects: Array) -> Array:
        sums = np.concatenate([effects @ self._first_cross, np.zeros(len(self._other_totals))])
        for links in self.links:
            for k, part in enumerate(self._others, 1):
                links.carry(sums[part], k, effects, 0)
        return sums

    def _schur(self, x: Array) -> Array:
        b, effects = np.split(x, [len(self.square)])
        cross = self.cross[len(self._inverse) :]
        product = self._ridge * x - self._from_first(self._to_first(x) * self._inverse)
        product += np.concatenate(
            [self.square @ b + effects @ cross, cross @ b + self._other_totals * effects]
        )
        self._carry_among(product, x, dict(enumerate(self._others, 1)))
        return product

    def _carry_among(self, out: Array, x: Array, parts: dict[int, slice]) -> None:
        for links in self.links:
            for j, k in permutations(parts, 2):
                links.carry(out[parts[j]], j, x[parts[k]], k)

    @cached_property
    def _precondition(self) -> Callable[[Array], Array]:
        """By the Schur complement's block for the slopes, and about its diagonal for the rest."""
        p, cross = len(self.square), self._first_cross
        within = self.square - cross.T @ (cross * self._inverse[:, None]) + np.diag(self._ridge[:p])
        slopes = DenseInformation.of_square(within).factorization
        explained = np.zeros(len(self._ridge))
        for links in self.links:
            squares = links._replace(weights=links.weights**2)
            for k, part in enumerate(self._others, 1):
                squares.carry(explained[part], k, self._inverse, 0)
        diagonal = abs(self._other_totals - explained[p:]) + self._ridge[p:]
        return lambda r: np.concatenate([slopes.solve(r[:p]), r[p:] / diagonal])

    @cached_property
    def _ridge(self) -> Array:
        diag = np.concatenate([self.square.diagonal(), self._other_totals])
        return np.where(diag > 0, RIDGE * diag, 1.0)

    @cached_property
    def _inverse(self) -> Array:
        totals = self.totals[self.levels.parts[0]]
        return 1 / np.where(totals > 1e-300, totals, np.inf)

    @property
    def _first_cross(self) -> Array:
        return self.cross[self.levels.parts[0]]

    @property
    def _other_totals(self) -> Array:
        return self.totals[self.levels.parts[0].stop :]

    @cached_property
    def _others(self) -> list[slice]:
        first, *others = self.levels.parts
        shift = len(self.square) - first.stop
        return [slice(part.start + shift, part.stop + shift) for part in others]


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    tolerance: float,
) -> Array:
    """Residuals are measured by the preconditioner, so that no column's units matter."""
    x, residual = np.zeros(len(right)), right
    direction = precondition(residual)
    size = float(residual @ direction)
    goal = tolerance**2 * size
    for _ in range(20 * len(right) + 100):
        if not size > goal:
            break
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            break
        x += size / curvature * direction
        residual = residual - size / curvature * product
        guess = precondition(residual)
        before, size = size, float(residual @ guess)
        direction = guess + size / before * direction
    return x
