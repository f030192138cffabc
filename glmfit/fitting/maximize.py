"""Maximum likelihood: runs a solver, and steps in where the maximum is not an ordinary one."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmfit.design import Information
from glmfit.fitting.boundary import BEFORE_BARRIER, NEAR, STRENGTHS, TOUCHING, barriers, clearance
from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.estimate import Estimate, History
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.peaks import highest_peak, may_have_several_peaks
from glmfit.fitting.rank import LinearPredictor, echelon, model_directions, orthogonalize
from glmfit.fitting.separation.cone import Cone
from glmfit.fitting.separation.detection import DriftDetector, find_separation
from glmfit.fitting.start import begin
from glmfit.solvers import IRLS, GradientAscent, Iterate, Newton, Point, Solver
from glmfit.support.arrays import Array, Matrix

POOR_PIVOT = 1e-9
BEFORE_DIAGNOSIS = 200  # iterations of a first-order solver, before asking why it is slow


def maximize(
    likelihood: Likelihood,
    solver: Solver,
    start: LinearPredictor | None = None,
    history: History | None = None,
    pilot: bool = True,
) -> Estimate:
    pilot = pilot and isinstance(solver, IRLS)
    likelihood, dependencies, point, guide = independent(likelihood, start, pilot)
    history = history or History()

    def climb(point: Point, guide: Information, history: History) -> Estimate:
        estimate = Search(likelihood, solver, history).run(point, guide)
        return estimate if dependencies is None else estimate.replace(dependencies=dependencies)

    if start is None and may_have_several_peaks(likelihood, guide):
        return highest_peak(likelihood, climb, point, guide, history)
    return climb(point, guide, history)


def independent(
    likelihood: Likelihood, start: LinearPredictor | None, pilot: bool
) -> tuple[Likelihood, Matrix, Point, Information]:
    """Drop aliased columns and repair ill-conditioned ones, if the information calls for it."""
    dependencies = []
    point, guide = begin(likelihood, start, pilot)
    while not likelihood.is_sound(guide):
        design = likelihood.design.single
        repaired, basis = orthogonalize(design, likelihood.data, lambda rows: rows.repeats)
        if basis.shape[1]:
            basis, aliased = echelon(basis, design.columns)
            dependencies.append(model_directions(design, basis))
            kept = design.layout.kept.copy()
            kept[design.columns[aliased]] = False
            repaired = design.keeping(kept)
        if repaired is design:  # it is the weights that are uneven
            break
        likelihood = likelihood.with_columns(repaired)
        point, guide = begin(likelihood, start, pilot)
        if not basis.shape[1]:
            break
    stacked = sparse.hstack(dependencies, format="csr") if dependencies else None
    return likelihood, stacked, point, guide


class Restart(NamedTuple):
    """A problem to go on with in place of the present one, and the point to go on from."""

    likelihood: Likelihood
    cone: Cone | None
    coefficients: Array


@dataclass
class Search:
    """One maximization. Its likelihood is replaced by the limiting one if separation is found."""

    likelihood: Likelihood
    solver: Solver
    history: History
    cone: Cone | None = None
    repairs_left: int = 4

    def __post_init__(self) -> None:
        self._first = self.likelihood.design
        self._driver = Driver(f"The fit by {self.solver.name}", self.history)

    def run(self, point: Point, guide: Information) -> Estimate:
        solver = self.solver
        if self.likelihood.response.is_bounded:
            first_order = not isinstance(solver, IRLS)
            patience = BEFORE_DIAGNOSIS if first_order else BEFORE_BARRIER
            last = self._climb(solver, point, guide, patience)
            if not last.is_final or clearance(self.likelihood, last.point.coefficients) < NEAR:
                b, on_boundary = self._follow_barrier(point.coefficients, last.point.unit)
                point = self.likelihood(b, "expected")
                if on_boundary:
                    return self._conclude(b, point).replace(on_boundary=True)
                last = self._climb(solver, point, point.information)
        else:
            last = self._climb(solver, point, guide)

        point, b = last.point, last.point.coefficients + last.step
        if point.kind != "expected":
            point = self.likelihood(b, "expected")
        estimate = self._conclude(b, point)
        if self._has_drifted_off(estimate.point, guide):
            raise self._driver.failure(
                "the estimates grow without bound, since some fitted means tend to a value that "
                f"the {self.likelihood.response.link.name} link reaches only in the limit. Choose "
                "another link, or merge the levels whose responses lie outside its range."
            )
        return estimate

    def _has_drifted_off(self, point: Point, first: Information) -> bool:
        """Whether the gains vanished for a reason other than a peak, or than separation."""
        if self.likelihood.response.is_concave or not point.score.size:
            return False
        factorization = point.information.factorization
        step, faintest = factorization.solve(point.score), point.information.diag().min()
        underflowed = factorization.pivot < 1e-14 or faintest < 1e-40 * first.diag().max()
        size, usual = (
            abs(point.coefficients).max(initial=1),
            max(abs(self.likelihood.central_eta), 1),
        )
        is_moving = abs(step).max() > min(size / 100, usual)
        return bool(underflowed or is_moving or size > 1e10 * usual)

    def _climb(
        self, solver: Solver, point: Point, guide: Information, most: int | None = None
    ) -> Iterate:
        """The solver's last iterate, on the limiting problem if there is separation.

        With `most` iterations it is only a try, which ends quietly and keeps its columns.
        """
        while True:
            iterates = solver.iterate(self.likelihood, point, guide)
            review = partial(self._review, solver, DriftDetector(self.likelihood), most)
            try:
                last, _, restart = self._driver.run(iterates, self.likelihood, review)
            except NotConvergedError as error:
                if error.stop is None:
                    raise
                last, restart = error.stop.last, self._separated(error.stop.last)
                if not restart and (most is None or error.stop.iterations >= solver.max_iter):
                    raise
            if not isinstance(restart, Restart):
                return last
            point = self._take_up(restart)
            guide = point.information

    def _review(
        self, solver: Solver, drift: DriftDetector, most: int | None, iterate: Iterate, count: int
    ) -> Restart | bool | None:
        """A better problem if this iterate shows one, or else whether a try has run out."""
        if isinstance(solver, GradientAscent):
            is_due = iterate.is_final or count == BEFORE_DIAGNOSIS
            restart = self._scouted(iterate.point.coefficients) if is_due else None
        else:
            restart = self._separated(iterate) if drift.has_cause(iterate) else None
        return restart or (self._reconditioned(iterate.point) if most is None else count == most)

    def _take_up(self, restart: Restart) -> Point:
        self.likelihood, self.cone, b = restart
        return self.likelihood(b, "expected")

    def _reconditioned(self, point: Point) -> Restart | None:
        """The same point in new columns, if the weights have made the old ones poor."""
        information = point.information
        if not (information and information.factorization.pivot < POOR_PIVOT and self.repairs_left):
            return None
        self.repairs_left -= 1
        likelihood, b = self.likelihood.reconditioned(point.coefficients)
        # Rounding may have crossed a boundary.
        is_usable = likelihood is not self.likelihood and likelihood(b).is_feasible
        return Restart(likelihood, self.cone, b) if is_usable else None

    def _scouted(self, b: Array) -> Restart | None:
        """First-order steps prove nothing about separation either way, so let Newton's look."""
        if not self.likelihood.response.can_separate:
            return None
        scout = Search(self.likelihood, self.solver, History(), self.cone)
        point = self.likelihood(b, "expected")
        b = scout._climb(IRLS(), point, point.information, most=100).point.coefficients
        return None if scout.cone is self.cone else Restart(scout.likelihood, scout.cone, b)

    def _separated(self, iterate: Iterate) -> Restart | None:
        """The limiting problem, if there is one."""
        if not self.likelihood.response.can_separate:
            return None
        # Columns that were repaired for vanishing weights would blur the null space.
        likelihood, b, step = self.likelihood, iterate.point.coefficients, iterate.step
        if likelihood.design is not self._first:
            b, step = (self._first.from_plain(likelihood.design.to_plain(v)) for v in (b, step))
        separation = find_separation(likelihood.replace(design=self._first), b, step)
        return None if separation is None else Restart(*separation, b)

    def _follow_barrier(self, b: Array, unit: float) -> tuple[Array, bool]:
        totals, distances = self.likelihood.data.totals, [np.inf]
        for strength, barrier in zip(STRENGTHS, barriers(self.likelihood, unit), strict=True):
            self.likelihood = self.likelihood.replace(extra_terms=barrier)
            point = self.likelihood(b, "expected")
            last = self._climb(Newton(tol=1e-4 * strength), point, point.information, most=100)
            if not last.is_final and last.decrement > max(strength * totals.rows, 1e-8) * unit:
                raise self._driver.failure(
                    "it cannot settle on the edge of the parameter space. Choose a link that keeps "
                    "the mean in range."
                )
            b = last.point.coefficients
            distances.append(clearance(self.likelihood, b))
            if distances[-1] < TOUCHING and distances[-1] < distances[-2] / 2:
                break
        self.likelihood = self.likelihood.replace(extra_terms=None)
        return b, distances[-1] < distances[-2] / 2  # only the barrier holds a row off the edge

    def _conclude(self, b: Array, point: Point) -> Estimate:
        self.repairs_left = 1
        if restart := self._reconditioned(point):
            b, point = restart.coefficients, self._take_up(restart)
        self.history.conclude(self.likelihood, b, point.value)
        return Estimate(self.likelihood, b, point, self.history, cone=self.cone)
