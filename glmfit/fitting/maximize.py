"""Maximum likelihood: runs a solver, and steps in where the maximum is not an ordinary one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmfit.design import Information
from glmfit.fitting.boundary import BEFORE_BARRIER, NEAR, STRENGTHS, TOUCHING, barriers, clearance
from glmfit.fitting.estimate import Estimate, History, NotConvergedError
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.rank import Predictor, echelon, model_directions, orthogonalize
from glmfit.fitting.separation.cone import Cone
from glmfit.fitting.separation.detection import Watch, find_separation
from glmfit.fitting.start import begin
from glmfit.solvers import IRLS, GradientAscent, Iterate, Newton, Point, Solver, StalledError
from glmfit.support.arrays import Array, Matrix

POOR_PIVOT = 1e-9
BEFORE_DIAGNOSIS = 200  # iterations of a first-order solver, before asking why it is slow


def maximize(
    likelihood: Likelihood,
    solver: Solver,
    start: Predictor | None = None,
    history: History | None = None,
    pilot: bool = True,
) -> Estimate:
    pilot = pilot and isinstance(solver, IRLS)
    likelihood, dependencies, point, guide = independent(likelihood, start, pilot)
    search = Search(likelihood, history or History())
    return search.run(solver, point, guide).replace(dependencies=dependencies)


def independent(
    likelihood: Likelihood, start: Predictor | None, pilot: bool
) -> tuple[Likelihood, Matrix, Point, Information]:
    """Drop aliased columns and repair ill-conditioned ones, if the information calls for it."""
    dependencies = []
    point, guide = begin(likelihood, start, pilot)
    while not likelihood.is_sound(guide):
        design = likelihood.columns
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


@dataclass
class Search:
    """One maximization. Its likelihood is replaced by the limiting one if separation is found."""

    likelihood: Likelihood
    history: History
    cone: Cone | None = None
    repairs_left: int = 4

    def __post_init__(self) -> None:
        self._first = self.likelihood.design

    def run(self, solver: Solver, point: Point, guide: Information) -> Estimate:
        try:
            return self._run(solver, point, guide)
        except StalledError as error:
            message = f"The fit by {solver.name} did not converge: {error}"
            raise NotConvergedError(message, self.history) from None

    def _run(self, solver: Solver, point: Point, guide: Information) -> Estimate:
        if self.likelihood.family.is_bounded:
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
            raise StalledError(
                "the estimates grow without bound, since some fitted means tend to a value that "
                f"the {self.likelihood.family.link.name} link reaches only in the limit. Choose "
                "another link, or merge the levels whose responses lie outside its range."
            )
        return estimate

    def _has_drifted_off(self, point: Point, first: Information) -> bool:
        """Whether the gains vanished for a reason other than a peak, or than separation."""
        if self.likelihood.is_canonical or not point.score.size:
            return False
        factorization = point.information.factorization
        step, faintest = factorization.solve(point.score), point.information.diag().min()
        underflowed = factorization.pivot < 1e-14 or faintest < 1e-40 * first.diag().max()
        return bool(underflowed or abs(step).max() > 1e-2 * abs(point.coefficients).max(initial=1))

    def _climb(
        self, solver: Solver, point: Point, guide: Information, most: int | None = None
    ) -> Iterate:
        """The solver's last iterate, on the limiting problem if there is separation.

        With `most` iterations it is only a try, which ends quietly and keeps its columns.
        """
        while True:
            likelihood, watch = self.likelihood, Watch(self.likelihood)
            try:
                for count, iterate in enumerate(solver.iterate(likelihood, point, guide)):
                    point = iterate.point
                    if count:
                        self.history.record(likelihood, point.coefficients, point.value)
                    b = self._limit(solver, watch, iterate, count)
                    if self.likelihood is likelihood and most is None:
                        b = self._reconditioned(point)
                    if self.likelihood is not likelihood:
                        break
                    if iterate.is_final or count == most:
                        return iterate
            except StalledError:
                b = self._separate(iterate)
                if self.likelihood is likelihood and (most is None or count >= solver.max_iter):
                    raise
                if self.likelihood is likelihood:
                    return iterate
            point = self.likelihood(b, "expected")
            guide = point.information

    def _reconditioned(self, point: Point) -> Array:
        """The point's coefficients, in new columns if the weights have made the old ones poor."""
        b, information = point.coefficients, point.information
        if information and information.factorization.pivot < POOR_PIVOT and self.repairs_left:
            self.repairs_left -= 1
            likelihood, repaired = self.likelihood.reconditioned(b)
            if likelihood(repaired).is_feasible:  # rounding may have crossed a boundary
                self.likelihood, b = likelihood, repaired
        return b

    def _limit(self, solver: Solver, watch: Watch, iterate: Iterate, count: int) -> Array:
        """If the fit is separated, move to the limiting problem and say where to go on from."""
        b = iterate.point.coefficients
        if isinstance(solver, GradientAscent):
            # First-order steps prove nothing either way, so let Newton's look.
            is_due = iterate.is_final or count == BEFORE_DIAGNOSIS
            if not (is_due and self.likelihood.family.infinite_edges):
                return b
            scout = Search(self.likelihood, History(), self.cone)
            point = self.likelihood(b, "expected")
            last = scout._climb(IRLS(), point, point.information, most=100)
            if scout.cone is self.cone:
                return b
            self.likelihood, self.cone = scout.likelihood, scout.cone
            return last.point.coefficients
        return self._separate(iterate) if watch.has_cause(iterate) else b

    def _separate(self, iterate: Iterate) -> Array:
        """Move to the limiting problem if there is one. Gives the coefficients to go on from."""
        if not self.likelihood.family.infinite_edges:
            return iterate.point.coefficients
        # Columns that were repaired for vanishing weights would blur the null space.
        likelihood, b, step = self.likelihood, iterate.point.coefficients, iterate.step
        if likelihood.design is not self._first:
            b, step = (self._first.from_plain(likelihood.design.to_plain(v)) for v in (b, step))
        separation = find_separation(likelihood.replace(design=self._first), b, step)
        if separation is None:
            return iterate.point.coefficients
        self.likelihood, self.cone = separation
        return b

    def _follow_barrier(self, b: Array, unit: float) -> tuple[Array, bool]:
        totals, distances = self.likelihood.data.totals, [np.inf]
        for strength, barrier in zip(STRENGTHS, barriers(self.likelihood, unit), strict=True):
            self.likelihood = self.likelihood.replace(extra_terms=barrier)
            point = self.likelihood(b, "expected")
            last = self._climb(Newton(tol=1e-4 * strength), point, point.information, most=100)
            if not last.is_final and last.decrement > max(strength * totals.rows, 1e-8) * unit:
                raise StalledError(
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
        likelihood, self.repairs_left = self.likelihood, 1
        repaired = self._reconditioned(point)
        if self.likelihood is not likelihood:
            b, point = repaired, self.likelihood(repaired, "expected")
        self.history.conclude(self.likelihood, b, point.value)
        return Estimate(self.likelihood, b, point, self.history, cone=self.cone)
