"""Elastic-net fits along a falling sequence of alphas, on the columns that matter at each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmfit.arrays import Array
from glmfit.design import Design, Information, Rows
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.fitting.multiclass import likelihood_for
from glmfit.fitting.prior import WithPrior
from glmfit.fitting.refit import positions
from glmfit.solvers import IRLS, GradientAscent, StalledError
from glmfit.solvers.proximal import Proximal

# Decrements per row. Wide problems converge slowly, and their estimates are far less certain.
EXACT, TALL_TOL, WIDE_TOL, ROUGH = 1e-20, 1e-8, 1e-6, 1e-5
LOOSEST = 0.01  # decrement in all, which is a tenth of a standard error
ALWAYS_EXACT = 200_000  # rows times coefficients
PATH_LENGTH = 100
FEW_COEFFICIENTS = 150  # too few to be worth screening
LOOKAHEAD = 3  # steps of the path that a new working set should last
MOST_ACTIVE = 10_000
MOST_FACTORED = 2000  # beyond which a ridge is solved by gradients


def penalized_likelihood(likelihood: Likelihood) -> Likelihood:
    """In columns centred against the intercept alone, so that each slope is only rescaled."""
    columns = Design(likelihood.columns.layout, likelihood.columns.extents, centres_slopes=False)
    return likelihood_for(likelihood.data, columns, likelihood.family, penalized=True)


def column_moments(likelihood: Likelihood) -> Array:
    """The weighted sums of the working columns, and of their squares."""
    columns = likelihood.columns

    def sums(rows: Rows) -> tuple[Array, Array]:
        block = columns.block(rows)
        return block.transposed(rows.weights), block.squares(rows.weights)

    first, second = likelihood.data.total(sums)
    return np.array([columns.collect(first), columns.collect_squares(second)])


def strengths(
    likelihood: Likelihood, moments: Array, weight: float, factors: Array
) -> tuple[Array, Array]:
    """The multipliers of |b| and b² / 2 in the log-likelihood, for an alpha of 1."""
    columns, design = likelihood.columns, likelihood.design
    slopes = np.arange(len(factors)) != columns.layout.intercept
    factors = factors * slopes
    factors = (factors * slopes.sum() / (factors.sum() or 1))[columns.columns]
    mean, square = moments / weight
    variance = square - mean**2
    constant = (
        variance <= 1e-13 * square + (1e-11 * columns.column_centre[columns.columns]) ** 2
    ) & slopes[columns.columns]
    l1 = design.per_coefficient(
        np.where(constant, np.inf, weight * factors * np.sqrt(abs(variance)))
    )
    if getattr(likelihood, "symmetric", False):  # without a penalty, the first class is redundant
        l1[(l1 == 0) & (design.ids < columns.layout.size)] = np.inf
    return l1, design.per_coefficient(weight * factors * abs(variance))


class Net:
    """Holds the solution at the last alpha, from which the next one starts."""

    def __init__(self, likelihood: Likelihood, l1_ratio: float, factors: Array) -> None:
        self.likelihood = full = penalized_likelihood(likelihood)
        self.moments = column_moments(full)
        l1, l2 = strengths(full, self.moments, full.data.totals.weight, factors)
        self._pinned, self._free = np.isinf(l1), l1 == 0
        self._l1, self._l2 = np.where(self._pinned, 0, l1) * l1_ratio, l2 * (1 - l1_ratio)
        self._column = full.design.ids % full.design.layout.size
        self._is_tall = full.data.totals.rows > full.columns.size
        self._is_ridge = l1_ratio == 0
        self._check_unpenalized(likelihood)

        self.history = History()
        self.b = full.start() * self._free
        self._move = np.zeros(len(l1))  # from the alpha before the last
        self._working = np.zeros(len(l1), dtype=bool)
        self._work_on(self._free, exactly=True)
        self._climb(np.where(self._free, 0, np.inf), np.zeros(len(l1)), EXACT)
        self._score = full(self.b).score
        penalized = ~self._free & ~self._pinned
        largest = (abs(self._score[penalized]) / l1[penalized]).max(initial=0.0)
        # Just above where the first slope leaves zero. glmnet treats ridge as an l1_ratio of 0.001.
        self.largest_alpha = (float(largest) or 1.0) / max(l1_ratio, 1e-3) * (1 + 1e-9)
        self._alpha, self._fall = self.largest_alpha, 0.0

    def default_alphas(self) -> Array:
        return self.largest_alpha * np.geomspace(1, 1e-4 if self._is_tall else 1e-2, PATH_LENGTH)

    def path(self, alphas: Array, tol: float | None = None) -> Iterator[tuple[int, Array]]:
        """The position of each alpha, from the largest down, and its working coefficients."""
        if self.likelihood.data.count * len(self.b) <= ALWAYS_EXACT:
            tol = EXACT
        tol = tol or (TALL_TOL if self._is_tall else WIDE_TOL)
        for position in np.argsort(-alphas, kind="stable"):
            yield int(position), self._reach(float(alphas[position]), tol)

    def fit(self, alpha: float, history: History) -> Estimate:
        self.history = history
        b = self._reach(alpha, EXACT)
        point = self.likelihood(b)
        history.conclude(self.likelihood, b, point.value)
        return Estimate(self.likelihood, b, point, history)

    def _reach(self, alpha: float, tol: float) -> Array:
        if not self._is_ridge:  # go by stages, so that few columns are in play at once
            while (
                alpha < self._alpha / 3
                and self._alpha > 1e-5 * self.largest_alpha
                and not self._working.all()
            ):
                self._solve(self._alpha / 2, ROUGH)
        self._solve(alpha, tol)
        return self.b.copy()

    def _solve(self, alpha: float, tol: float) -> None:
        l1, l2 = np.where(self._pinned, np.inf, alpha * self._l1), alpha * self._l2
        if self._is_ridge and self.likelihood.design.square_size > MOST_FACTORED:
            self._ridge_by_gradients(l2, tol)
            return
        before, fall = self.b.copy(), max(self._alpha - alpha, 0)
        repeats = fall / self._fall if 0 < fall < 1.5 * self._fall else 0.0
        # The strong rule: no score moves faster than its bound does. Violations are caught below.
        wanted = abs(self._score) > l1 - fall * self._l1 / 2
        while True:
            if (wanted & ~self._working).any():
                soon = abs(self._score) > l1 - np.minimum(LOOKAHEAD * fall, alpha / 2) * self._l1
                self._work_on(self._free | (self.b != 0) | self._most_promising(wanted | soon, l1))
            self._climb(l1, l2, tol, repeats)
            if self._working.all():
                break
            self._score = self.likelihood(self.b).score
            wanted, repeats = ~self._working & (abs(self._score) > l1), 0.0
            if not wanted.any():
                break
        self._alpha, self._fall = min(alpha, self.largest_alpha), fall
        self._move = self.b - before

    def _most_promising(self, candidates: Array, l1: Array) -> Array:
        room = max(2 * int(np.count_nonzero(self.b)), FEW_COEFFICIENTS)
        if self._is_ridge or candidates.sum() <= room:
            return candidates
        # Newcomers that break their bound go first, so that each round makes progress.
        urgency = np.where(candidates & (self.b == 0), abs(self._score) / l1, 0.0)
        return candidates & (urgency >= np.sort(urgency)[-room // 2])

    def _work_on(self, wanted: Array, exactly: bool = False) -> None:
        full = self.likelihood
        kept = np.zeros(full.design.layout.size, dtype=bool)
        kept[self._column[wanted]] = True
        few = len(self.b) <= FEW_COEFFICIENTS or (
            kept.mean() > 0.7 and len(self.b) <= MOST_FACTORED
        )
        part = full if few and not exactly else full.with_columns(full.columns.keeping(kept))
        if part.design.square_size > MOST_ACTIVE:
            raise ModelError(
                f"At this alpha more than {MOST_ACTIVE:,} coefficients are in play, which is the "
                "limit. Raise alpha or l1_ratio, or use l1_ratio=0."
            )
        self._index = positions(full.design.ids, part.design.ids)
        self._working[:] = False
        self._working[self._index] = True
        start = part(self.b[self._index], "expected")
        if not start.is_feasible:
            raise DataError(
                "The link gives no valid mean with every slope at zero. Add an intercept."
            )
        self._proximal = Proximal(part, start)
        self._proximal.move = self._move[self._index]

    def _climb(self, l1: Array, l2: Array, tol: float, repeats: float = 0.0) -> None:
        at, part = self._index, self._proximal.objective
        tolerance = min(tol * self.likelihood.data.totals.rows, LOOSEST)
        self.history.steps.clear()
        try:
            for count, iterate in enumerate(
                self._proximal.iterate(l1[at], l2[at], tolerance, repeats)
            ):
                if count:
                    self.history.record(part, iterate.point.coefficients, iterate.point.value)  # type: ignore[arg-type]
        except StalledError as error:
            raise NotConvergedError(
                f"The penalized fit did not converge: {error}", self.history
            ) from None
        self.b[at] = iterate.point.coefficients + iterate.step

    def _ridge_by_gradients(self, l2: Array, tol: float) -> None:
        full = self.likelihood
        objective = WithPrior(full.replace(fixed=self._pinned), np.zeros(len(l2)), l2)
        # Any one weight for all rows will do: the solver learns the scale.
        row = self._proximal.guide.diag().max(initial=0.0) / full.data.totals.weight or 1.0
        guide = Information.of_diagonal(
            row * full.design.per_coefficient(self.moments[1]) + l2 + self._pinned
        )
        solver = GradientAscent(tol=min(tol * full.data.totals.rows, LOOSEST) / 100)
        self.history.steps.clear()
        try:
            for point, *_ in solver.iterate(objective, objective(self.b), guide):
                self.history.record(full, point.coefficients, point.value + point.penalty)
                del self.history.steps[:-100]  # each is as long as the columns are many
        except StalledError as error:
            raise NotConvergedError(
                f"The ridge fit did not converge: {error}", self.history
            ) from None
        self.b = point.coefficients.copy()

    def _check_unpenalized(self, likelihood: Any) -> None:
        family, totals = likelihood.family, likelihood.data.totals
        mean = totals.statistic / totals.weight
        if not family.classes and np.isclose(mean, list(family.infinite_edges), 1e-14, 0).any():
            raise DataError(
                f"The response is {mean:g} in every row that has weight, so with that one "
                "class there is nothing to model. Check the response and the weights."
            )
        kept = np.isin(np.arange(likelihood.design.layout.size), self._column[self._free])
        if kept.sum() > (likelihood.design.layout.intercept is not None):
            alone = maximize(likelihood.with_columns(likelihood.columns.keeping(kept)), IRLS())
            if alone.cone or alone.dependencies is not None:
                fault = "separate the response" if alone.cone else "depend on each other"
                raise DataError(f"The unpenalized terms {fault}, so give them a factor above 0.")
