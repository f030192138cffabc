"""Elastic-net fits along a falling sequence of alphas, on the columns that matter at each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmfit.design import Information
from glmfit.errors import DataError
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.fitting.boundary import NEAR, clearance
from glmfit.fitting.prior import WithPrior
from glmfit.penalties.elastic_net.scaling import column_moments, penalized_likelihood, strengths
from glmfit.penalties.elastic_net.screening import Screen, Stop, Trail
from glmfit.penalties.elastic_net.working_set import WorkingSet
from glmfit.solvers import IRLS, GradientAscent, StalledError
from glmfit.solvers.proximal import Guess
from glmfit.support.arrays import Array

# Decrements per row. Wide problems converge slowly, and their estimates are far less certain.
EXACT, TALL_TOL, WIDE_TOL, ROUGH = 1e-20, 1e-8, 1e-6, 1e-5
LOOSEST = 0.01  # decrement in all, which is a tenth of a standard error
ALWAYS_EXACT = 200_000  # rows times coefficients
PATH_LENGTH = 100
FEW_COEFFICIENTS = 150  # too few to be worth screening
MOST_FACTORED = 2000  # beyond which a ridge is solved by gradients


class Net:
    """Holds the solution at the last alpha, from which the next one starts."""

    def __init__(self, likelihood: Likelihood, l1_ratio: float, factors: Array) -> None:
        likelihood.data.expect_many_passes()
        self.likelihood = full = penalized_likelihood(likelihood)
        self.moments = column_moments(full)
        l1, l2 = strengths(full, self.moments, full.data.totals.weight, factors)
        self._pinned, self._free = np.isinf(l1), l1 == 0
        self._screen = Screen(np.where(self._pinned, 0, l1) * l1_ratio, self._pinned)
        self._l2 = l2 * (1 - l1_ratio)
        self._column = full.design.ids % full.design.layout.size
        self._is_tall = full.data.totals.rows > full.columns.size
        self._is_ridge = l1_ratio == 0
        self._check_unpenalized(likelihood)

        self.history = History()
        self._inside = full.start() * self._free
        self._set = WorkingSet(full, self._columns_of(self._free), self._inside, self._inside)
        only_free = np.where(self._free, 0, np.inf)
        start = self._set.solve(only_free, np.zeros(len(l1)), self._tolerance(EXACT), self.history)
        (score,) = self._set.scores([start])
        penalized = ~self._free & ~self._pinned
        largest = (abs(score[penalized]) / l1[penalized]).max(initial=0.0)
        # Just above where the first slope leaves zero. glmnet treats ridge as an l1_ratio of 0.001.
        self.largest_alpha = (float(largest) or 1.0) / max(l1_ratio, 1e-3) * (1 + 1e-9)
        first = Stop(self.largest_alpha, start, score)
        self._trail = Trail(first, first)

    def default_alphas(self) -> Array:
        return self.largest_alpha * np.geomspace(1, 1e-4 if self._is_tall else 1e-2, PATH_LENGTH)

    def path(self, alphas: Array, tol: float | None = None) -> Iterator[tuple[int, Array]]:
        """The position of each alpha, from the largest down, and its working coefficients."""
        if self.likelihood.data.count * self.likelihood.design.size <= ALWAYS_EXACT:
            tol = EXACT
        tol = tol or (TALL_TOL if self._is_tall else WIDE_TOL)
        order = np.argsort(-alphas, kind="stable")
        yield from zip(order.tolist(), self._follow(alphas[order], tol), strict=True)

    def fit(self, alpha: float, history: History) -> Estimate:
        self.history = history
        (b,) = self._follow(np.array([alpha]), EXACT)
        point = self.likelihood(b)
        history.conclude(self.likelihood, b, point.value)
        touches = self.likelihood.family.is_bounded and clearance(self.likelihood, b) < NEAR
        return Estimate(self.likelihood, b, point, history, on_boundary=touches)

    def _follow(self, alphas: Array, tol: float) -> Iterator[Array]:
        if self._is_ridge and self.likelihood.design.square_size > MOST_FACTORED:
            yield from (self._ridge_by_gradients(alpha, tol) for alpha in alphas)
            return
        while len(alphas):
            here = self._trail.last.alpha
            if self._set.members.all():
                self._trail = self._trail.then(self._solve(self._trail, alphas[0], tol))
                solutions = [self._trail.last.b]
            elif alphas[0] < here / 3 and here > 1e-5 * self.largest_alpha and not self._is_ridge:
                self._leg(np.array([here / 2]), ROUGH)  # so that few columns are in play at once
                solutions = []
            else:
                solutions = self._leg(alphas, tol)
            alphas = alphas[len(solutions) :]
            yield from solutions

    def _leg(self, alphas: Array, tol: float) -> list[Array]:
        """The solutions at one or more of the first alphas."""
        kept = self._free | (self._trail.last.b != 0)
        while True:
            leg = self._screen.leg(self._trail, alphas)
            wanted = kept | self._screen.newcomers(self._trail, leg, kept)
            if (wanted & ~self._set.members).any():
                self._work_on(wanted)
            solutions = self._checked(self._stops(leg, tol))
            self._screen.learn(len(solutions) / len(leg))
            if solutions:
                return solutions
            kept = self._set.members.copy()  # it only grows from here, so this loop ends

    def _stops(self, leg: Array, tol: float) -> list[Stop]:
        trail, stops = self._trail, []
        try:
            for alpha in leg:
                stops.append(self._solve(trail, alpha, tol))
                trail = trail.then(stops[-1])
        except NotConvergedError:
            if not stops:  # else it comes again, once these have been handed on
                raise
        return stops

    def _checked(self, stops: list[Stop]) -> list[Array]:
        """The coefficients up to the first stop that needs one outside the working set."""
        scores, solutions = self._set.scores([stop.b for stop in stops]), []
        for stop, score in zip(stops, scores, strict=True):
            self._trail = self._trail.then(stop._replace(score=score))
            if (~self._set.members & (abs(score) > self._screen.bounds(stop.alpha))).any():
                break
            solutions.append(stop.b)
        return solutions

    def _solve(self, trail: Trail, alpha: float, tol: float) -> Stop:
        """On the working set. The score is left as it was."""
        if not self._is_tall:  # near a perfect fit, the whole objective shrinks with alpha
            tol = max(tol * min(100 * alpha / self.largest_alpha, 1), EXACT)
        steps = trail.steps_to(alpha)
        guess = Guess(trail.b_after(steps), steps) if 0 < steps < 1.5 else None
        l1, l2 = self._screen.bounds(alpha), alpha * self._l2
        b = self._set.solve(l1, l2, self._tolerance(tol), self.history, guess)
        return Stop(min(alpha, self.largest_alpha), b, trail.last.score)

    def _work_on(self, wanted: Array) -> None:
        columns = self._columns_of(wanted)
        is_most = columns.mean() > 0.7 and len(wanted) <= MOST_FACTORED
        columns |= is_most or len(wanted) <= FEW_COEFFICIENTS
        self._set = WorkingSet(self.likelihood, columns, self._trail.last.b, self._inside)

    def _columns_of(self, coefficients: Array) -> Array:
        columns = np.zeros(self.likelihood.design.layout.size, dtype=bool)
        columns[self._column[coefficients]] = True
        return columns

    def _tolerance(self, tol: float) -> float:
        return min(tol * self.likelihood.data.totals.rows, LOOSEST)

    def _ridge_by_gradients(self, alpha: float, tol: float) -> Array:
        full, l2 = self.likelihood, alpha * self._l2
        objective = WithPrior(full.replace(fixed=self._pinned), np.zeros(len(l2)), l2)
        # Any one weight for all rows will do: the solver learns the scale.
        row = self._set.proximal.guide.diag().max(initial=0.0) / full.data.totals.weight or 1.0
        guide = Information.of_diagonal(
            row * full.design.per_coefficient(self.moments[1]) + l2 + self._pinned
        )
        solver = GradientAscent(tol=self._tolerance(tol) / 100)
        self.history.steps.clear()
        try:
            for point, *_ in solver.iterate(objective, objective(self._trail.last.b), guide):
                self.history.record(full, point.coefficients, point.value + point.penalty)
                del self.history.steps[:-100]  # each is as long as the columns are many
        except StalledError as error:
            raise NotConvergedError(
                f"The ridge fit did not converge: {error}", self.history
            ) from None
        self._trail = self._trail.then(Stop(alpha, point.coefficients.copy(), point.score))
        return self._trail.last.b

    def _check_unpenalized(self, likelihood: Any) -> None:
        family, totals = likelihood.family, likelihood.data.totals
        mean = totals.statistic / totals.weight
        if not family.classes and np.isclose(mean, list(family.infinite_edges), 1e-14, 0).any():
            raise DataError(
                f"The response is {mean:g} in every row that has weight, so with that one "
                "class there is nothing to model. Check the response and the weights."
            )
        kept = self._columns_of(self._free)
        if kept.sum() > (likelihood.design.layout.intercept is not None):
            alone = maximize(likelihood.with_columns(likelihood.columns.keeping(kept)), IRLS())
            if alone.cone or alone.dependencies is not None:
                fault = "separate the response" if alone.cone else "depend on each other"
                raise DataError(f"The unpenalized terms {fault}, so give them a factor above 0.")
