"""Elastic-net fits along a falling sequence of alphas, on the columns that matter at each.

The scheme is glmnet's: warm starts, a working set and a KKT check (Friedman, Hastie and Tibshirani
2010, "Regularization paths for generalized linear models via coordinate descent").
"""

from collections.abc import Iterator

import numpy as np

from glmfit.design import DenseInformation
from glmfit.errors import DataError
from glmfit.fitting import Driver, Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.fitting.boundary import NEAR, clearance
from glmfit.fitting.prior import WithPrior
from glmfit.fitting.refit import positions
from glmfit.fitting.start import begin
from glmfit.penalties.elastic_net.scaling import column_moments, penalized_likelihood, strengths
from glmfit.penalties.elastic_net.screening import Forecast, Solution, StrongRules
from glmfit.penalties.elastic_net.settings import PenaltyShape
from glmfit.penalties.elastic_net.working_set import WorkingSet
from glmfit.solvers import IRLS, GradientAscent
from glmfit.solvers.proximal import WarmStart
from glmfit.support.arrays import Array

# Decrements per row. Wide problems converge slowly, and their estimates are far less certain.
EXACT, TALL_TOL, WIDE_TOL, ROUGH = 1e-20, 1e-8, 1e-6, 1e-4
LOOSEST = 0.01  # decrement in all, which is a tenth of a standard error
ALWAYS_EXACT = 200_000  # rows times coefficients
PATH_LENGTH = 100
FEW_COEFFICIENTS = 150  # too few to be worth screening
MOST_FACTORED = 2000  # beyond which a ridge is solved by gradients


class PathSolver:
    """Holds the solution at the last alpha, as the warm start for the next."""

    def __init__(self, likelihood: Likelihood, shape: PenaltyShape) -> None:
        l1_ratio = shape.l1_ratio
        likelihood.data.expect_many_passes()
        self.likelihood = full = penalized_likelihood(likelihood)
        self.moments = column_moments(full)
        l1, l2 = strengths(full, self.moments, full.data.totals.weight, shape)
        self._pinned, self._free = np.isinf(l1), l1 == 0
        self._rules = StrongRules(np.where(self._pinned, 0, l1) * l1_ratio, self._pinned)
        self._l2 = l2 * (1 - l1_ratio)
        self._column = full.design.ids % full.design.layout.size
        self._is_tall = full.data.totals.rows > full.design.single.size
        self._is_ridge = l1_ratio == 0
        self._check_unpenalized(likelihood)

        self.history = History()
        self._inside = self._unpenalized_start()
        self._set = WorkingSet(full, self._columns_of(self._free), self._inside, self._inside)
        only_free = np.where(self._free, 0, np.inf)
        start = self._set.solve(only_free, np.zeros(len(l1)), self._tolerance(EXACT), self.history)
        (score,) = self._set.scores([start])
        penalized = ~self._free & ~self._pinned
        largest = (abs(score[penalized]) / l1[penalized]).max(initial=0.0)
        # Just above where the first slope leaves zero. glmnet treats ridge as an l1_ratio of 0.001.
        self.largest_alpha = (float(largest) or 1.0) / max(l1_ratio, 1e-3) * (1 + 1e-9)
        first = Solution(self.largest_alpha, start, score)
        self._forecast = Forecast(first, first)

    def default_alphas(self) -> Array:
        return self.largest_alpha * np.geomspace(1, 1e-4 if self._is_tall else 1e-2, PATH_LENGTH)

    def path(self, alphas: Array, tol: float | None = None) -> Iterator[tuple[int, Array]]:
        """The position of each alpha, from the largest down, and its working coefficients."""
        if self.likelihood.data.count * self.likelihood.design.size <= ALWAYS_EXACT:
            tol = EXACT
        tol = tol or (TALL_TOL if self._is_tall else WIDE_TOL)
        tol = min(tol, LOOSEST / self.likelihood.data.totals.rows)
        order = np.argsort(-alphas, kind="stable")
        yield from zip(order.tolist(), self._follow(alphas[order], tol), strict=True)

    def fit(self, alpha: float, history: History) -> Estimate:
        self.history = history
        (b,) = self._follow(np.array([alpha]), EXACT)
        point = self.likelihood(b)
        history.conclude(self.likelihood, b, point.value)
        touches = self.likelihood.response.is_bounded and clearance(self.likelihood, b) < NEAR
        return Estimate(self.likelihood, b, point, history, on_boundary=touches)

    def _follow(self, alphas: Array, tol: float) -> Iterator[Array]:
        if self._is_ridge and self.likelihood.design.square_size > MOST_FACTORED:
            yield from (self._ridge_by_gradients(alpha, tol) for alpha in alphas)
            return
        while len(alphas):
            here = self._forecast.last.alpha
            if self._set.members.all():
                self._forecast = self._forecast.then(self._solve(self._forecast, alphas[0], tol))
                solutions = [self._forecast.last.b]
            elif alphas[0] < here / 3 and here > 1e-5 * self.largest_alpha and not self._is_ridge:
                # A warm start on the way keeps the working set small.
                self._solve_segment(np.array([here / 2]), ROUGH)
                solutions = []
            else:
                solutions = self._solve_segment(alphas, tol)
            alphas = alphas[len(solutions) :]
            yield from solutions

    def _solve_segment(self, alphas: Array, tol: float) -> list[Array]:
        """The solutions at one or more of the first alphas."""
        kept = self._free | (self._forecast.last.b != 0)
        while True:
            segment = self._rules.segment(self._forecast, alphas)
            wanted = kept | self._rules.newcomers(self._forecast, segment, kept)
            if (wanted & ~self._set.members).any():
                self._work_on(wanted)
            solutions = self._kkt_checked(self._solve_each(segment, tol))
            self._rules.learn(len(solutions) / len(segment))
            if solutions:
                return solutions
            kept = self._set.members.copy()  # it only grows from here, so this loop ends

    def _solve_each(self, segment: Array, tol: float) -> list[Solution]:
        forecast, solved = self._forecast, []
        try:
            for alpha in segment:
                solved.append(self._solve(forecast, alpha, tol))
                forecast = forecast.then(solved[-1])
        except NotConvergedError:
            if not solved:  # else it comes again, once these have been handed on
                raise
        return solved

    def _kkt_checked(self, solved: list[Solution]) -> list[Array]:
        """The coefficients, until one outside the working set violates the KKT conditions."""
        scores, solutions = self._set.scores([solution.b for solution in solved]), []
        for solution, score in zip(solved, scores, strict=True):
            self._forecast = self._forecast.then(solution._replace(score=score))
            if (~self._set.members & (abs(score) > self._rules.bounds(solution.alpha))).any():
                break
            solutions.append(solution.b)
        return solutions

    def _solve(self, forecast: Forecast, alpha: float, tol: float) -> Solution:
        """On the working set. The score is left as it was."""
        if not self._is_tall:  # near a perfect fit, the whole objective shrinks with alpha
            tol = max(tol * min(100 * alpha / self.largest_alpha, 1), EXACT)
        steps = forecast.steps_to(alpha)
        warm_start = WarmStart(forecast.b_after(steps), steps) if 0 < steps < 1.5 else None
        l1, l2 = self._rules.bounds(alpha), alpha * self._l2
        b = self._set.solve(l1, l2, self._tolerance(tol), self.history, warm_start)
        return Solution(min(alpha, self.largest_alpha), b, forecast.last.score)

    def _work_on(self, wanted: Array) -> None:
        columns = self._columns_of(wanted)
        is_most = columns.mean() > 0.7 and len(wanted) <= MOST_FACTORED
        columns |= is_most or len(wanted) <= FEW_COEFFICIENTS
        self._set = WorkingSet(self.likelihood, columns, self._forecast.last.b, self._inside)

    def _columns_of(self, coefficients: Array) -> Array:
        columns = np.zeros(self.likelihood.design.layout.size, dtype=bool)
        columns[self._column[coefficients]] = True
        return columns

    def _tolerance(self, tol: float) -> float:
        return tol * self.likelihood.data.totals.rows

    def _ridge_by_gradients(self, alpha: float, tol: float) -> Array:
        full, l2 = self.likelihood, alpha * self._l2
        objective = WithPrior(full.replace(fixed=self._pinned), np.zeros(len(l2)), l2)
        # Any one weight for all rows will do: the solver learns the scale.
        row = self._set.proximal.guide.diag().max(initial=0.0) / full.data.totals.weight or 1.0
        guide = DenseInformation.of_diagonal(
            row * full.design.per_coefficient(self.moments[1]) + l2 + self._pinned
        )
        solver = GradientAscent(tol=self._tolerance(tol) / 100)
        steps = self.history.steps
        steps.clear()

        def forget_old_steps(*_: object) -> None:
            del steps[:-100]  # each is as long as the columns are many

        iterates = solver.iterate(objective, objective(self._forecast.last.b), guide)
        last = Driver("The ridge fit", self.history).run(iterates, full, forget_old_steps).last
        solution = Solution(alpha, last.point.coefficients.copy(), last.point.score)
        self._forecast = self._forecast.then(solution)
        return solution.b

    def _unpenalized_start(self) -> Array:
        """About the mean response in every row, with all penalized coefficients at zero."""
        full, b = self.likelihood, np.zeros(len(self._free))
        needs_search = full.response.is_bounded and full.data.totals.has_offset  # to be in range
        if full.design.layout.intercept is not None and not needs_search:
            b = full.start()
        elif self._free.any():
            part = full.keeping(self._columns_of(self._free))
            start = begin(part, None, pilot=False)[0].coefficients if needs_search else part.start()
            b[positions(full.design.ids, part.design.ids)] = start
        return b * self._free

    def _check_unpenalized(self, likelihood: Likelihood) -> None:
        mean = likelihood.data.totals.mean
        if np.isclose(mean, list(likelihood.response.infinite_edges), 1e-14, 0).any():
            raise DataError(
                f"The response is {mean:g} in every row that has weight, so with that one "
                "class there is nothing to model. Check the response and the weights."
            )
        kept = self._columns_of(self._free)
        if kept.sum() > (likelihood.design.layout.intercept is not None):
            alone = maximize(likelihood.keeping(kept), IRLS())
            if alone.cone or alone.dependencies is not None:
                fault = "separate the response" if alone.cone else "depend on each other"
                raise DataError(f"The unpenalized terms {fault}, so give them a factor above 0.")
