"""Separation: a direction that improves the fit of some rows forever and changes no other.

It is proved, never guessed from the size of a coefficient. The fit only nominates rows. The other
rows' null space holds all candidate directions, and one is accepted when every nominated row that
it moves is seen to gain. That no separated row is left is proved in turn by the limiting fit, whose
Newton step vanishes only at a finite optimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmfit.design import Rows
from glmfit.fitting.likelihood import Likelihood, Limit
from glmfit.fitting.rank import echelon, model_directions
from glmfit.fitting.separation.cone import TOLERANCE, Cone, cleaned, distinct
from glmfit.solvers import Iterate
from glmfit.support.arrays import Array, Matrix
from glmfit.support.forks import no_fork

type Nomination = Callable[[Rows], Array]  # a mask of the margins that may grow without bound

TIGHTEST_PER_CHUNK = 2000
MOST_ROUNDS = 20


class Separation(NamedTuple):
    likelihood: Likelihood  # of the rows that are left
    cone: Cone


class DriftDetector:
    """Tells when the iterations give cause to look: the gains dwindle but the steps do not."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._possible = likelihood.response.can_separate
        self._last, self._drifting, self._small = np.inf, 0, 1e-6

    def has_cause(self, iterate: Iterate) -> bool:
        if not self._possible:
            return False
        point, step, decrement, is_final = iterate
        reach = float(abs(step).max(initial=0.0))
        steady = reach > 0.5 and 0.15 * self._last < decrement < 0.7 * self._last
        self._last, self._drifting = decrement, (self._drifting + 1) * steady
        if reach > 0.005 and decrement < self._small * point.unit:
            self._small /= 1000
            return True
        if is_final and point.information:  # have weights underflowed?
            lost = self._likelihood.support(point.information) <= 1e-3
            return lost or point.information.factorization.pivot < 1e-8
        return self._drifting == 3


def find_separation(likelihood: Likelihood, b: Array, step: Array) -> Separation | None:
    """The limiting problem, if the fit's drift reveals separation beyond any already known."""
    design = likelihood.design
    step = design.spread(step)

    def drifting(rows: Rows) -> Array:
        return likelihood.drifting(rows, likelihood.eta(rows, b), design.block(rows).times(step))

    return separation_among(likelihood, drifting, b)


def separation_among(likelihood: Likelihood, nominated: Nomination, b: Array) -> Separation | None:
    """The same, given the margins that may be infinite. `b` is a guess at the direction."""
    design = likelihood.design
    guess, known = b, 0 if likelihood.fixed is None else likelihood.fixed.sum()
    for _ in range(MOST_ROUNDS):
        basis = likelihood.null_space(nominated)
        if basis.shape[1] <= known:
            return None
        basis, pivots = echelon(basis, np.arange(len(b)))
        c = guess[pivots] / basis[pivots].diagonal()
        constraints, least = _tightest(likelihood, nominated, basis, c)
        if least > TOLERANCE * abs(c).max():
            limit = Limit(design, design.spread(basis @ c), min(least, 1e-3) / 2)
            limiting = likelihood.replace(limit=limit, fixed=np.isin(np.arange(len(b)), pivots))
            return Separation(limiting, Cone.of(model_directions(design, basis), constraints))
        best = _best_direction(likelihood, nominated, basis, constraints)
        if best is None:
            return None
        guess = basis @ best
        nominated = _moved_by(likelihood, nominated, guess)
    return None


def _moved_by(likelihood: Likelihood, nominated: Nomination, direction: Array) -> Nomination:
    z = likelihood.design.spread(direction)
    return lambda rows: (
        nominated(rows) & (likelihood.margins(rows, likelihood.design.block(rows).times(z)) > 1e-6)
    )


def _tightest(
    likelihood: Likelihood, nominated: Nomination, basis: Matrix, c: Array
) -> tuple[Matrix, float]:
    """The constraints on c that this one comes closest to breaking, and its least margin."""

    def collect(rows: Rows) -> list[tuple[Matrix, float]]:
        forms = sparse.csr_array(likelihood.constraints(rows, nominated(rows), basis @ c) @ basis)
        forms.data[abs(forms.data) <= TOLERANCE] = 0
        forms.eliminate_zeros()
        least = (forms @ c)[np.diff(forms.indptr) > 0].min(initial=np.inf)
        forms = distinct(cleaned(forms, 0.0))
        margins = np.where(np.diff(forms.indptr) == 1, -np.inf, forms @ c)
        most = TIGHTEST_PER_CHUNK + np.isinf(margins).sum()
        return [(forms[np.argsort(margins, kind="stable")[:most]], least)]

    forms, least = zip(*likelihood.data.total(collect), strict=True)
    return distinct(sparse.vstack(forms, format="csr")), float(min(least))


def _best_direction(
    likelihood: Likelihood, nominated: Nomination, basis: Matrix, constraints: Matrix
) -> Array | None:
    """The c that gives most rows a positive margin and none a negative one."""
    with no_fork:
        from scipy.optimize import linprog
    for _ in range(MOST_ROUNDS):
        count, size = constraints.shape
        solution = linprog(
            np.concatenate([np.zeros(size), -np.ones(count)]),
            A_ub=sparse.hstack([-constraints, sparse.eye_array(count)]),
            b_ub=np.zeros(count),
            bounds=[(None, None)] * size + [(0, 1)] * count,
        )
        if solution.x is None or solution.x[size:].max(initial=0) < 0.5:
            return None
        c = solution.x[:size]
        tightest, least = _tightest(likelihood, nominated, basis, c)
        if least > -1e-6:
            return c
        constraints = sparse.vstack([constraints, tightest[tightest @ c < 0]], format="csr")
    return None
