"""The proximal Newton method, under an elastic-net penalty sum(l1 |b| + l2 b² / 2).

See Lee, Sun and Saunders 2014, "Proximal Newton-type methods for minimizing composite functions".
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from glmfit.solvers.objective import Iterate, Objective, Point, StalledError
from glmfit.solvers.steps import EPSILON, rounding
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork
lazy from glmfit.design import DenseInformation

MOST_ITERATIONS = 300
SLOW_PROGRESS = 0.1  # a decrement over the last, above which the information is computed again
CRAWLING = 0.5  # the same ratio, above which fresh information has not helped
CHEAP_TO_FACTOR = 150  # coefficients
SAFE_PIVOT = 1e-6  # below which a solve is left to the damped method
MOST_ROUNDS = 12  # of descent and a solve, before the active-set method takes over
BLUR = 1e-8  # of the value, relative to its magnitude
MOST_PIVOTS = 500  # of that method, for one step


class WarmStart(NamedTuple):
    """Along a path, each solve moves and errs much as the last did: `repeats` times as much."""

    coefficients: Array
    repeats: float


class Proximal:
    """Follows the optimum as the penalty changes, keeping its point and information in between.

    A stiff objective gets fresh information of its `stiff_kind`, and an exact solve, at every step.
    """

    def __init__(self, objective: Objective, start: Point, stiff_kind: str | None = None) -> None:
        self.objective, self.point, self.guide = objective, start, start.information.dense
        self.is_stiff = stiff_kind is not None
        # Fisher scoring can crawl under other links than the canonical. Then Newton takes over.
        self.kind = stiff_kind or "expected"
        # The error in the quadratic's score after the first step of the last solve.
        self.drift = np.zeros(len(start.score))

    def iterate(
        self, l1: Array, l2: Array, tolerance: float, warm_start: WarmStart | None = None
    ) -> Iterator[Iterate]:
        """Until the decrement is below `tolerance` units."""
        last, least, stale, crawls = np.inf, np.inf, 0, self.is_stiff
        for iteration in range(MOST_ITERATIONS):
            point, b = self.point, self.point.coefficients
            goal = max(tolerance * point.unit, EPSILON * rounding(point))
            score, start, pushed = point.score, b, np.zeros(len(b))  # pushed is guide @ step
            if warm_start:
                start, pushed = warm_start.coefficients, self.guide @ (warm_start.coefficients - b)
                score = score + warm_start.repeats * self.drift - pushed
            guide = _damped(self.guide) if self.is_stiff else self.guide
            peak, left = penalized_peak(guide, score, start, l1, l2, goal, crawls)
            step, pushed = peak - b, pushed + (score - left)
            decrement = abs(float(step @ pushed + l2 @ step**2))  # negative only by rounding
            least, stale = min(least, decrement), 0 if decrement < 0.9 * least else stale + 1
            settled = decrement <= goal or (decrement <= rounding(point) and stale > 3)
            if settled and not warm_start:
                yield Iterate(point, step, decrement, is_final=True)
                return
            yield Iterate(point, step, decrement)
            is_slow = self.is_stiff or (iteration > 1 and decrement > SLOW_PROGRESS * last)
            crawls |= is_slow and bool(point.information) and decrement > CRAWLING * last
            if is_slow and self.kind == "expected" and not self.objective.is_canonical:
                self.kind = "concave"
            refresh = is_slow or (self.objective.information_cost <= 1 and self.kind == "expected")
            self._advance(step, l1, l2, refresh, patient=not warm_start)
            if not iteration:
                self.drift = self.point.score - point.score + pushed
            last, warm_start = decrement, None
        raise StalledError(
            f"it reached its limit of {MOST_ITERATIONS} iterations. Raise alpha, or choose a link "
            "that keeps the mean in range."
        )

    def _advance(self, step: Array, l1: Array, l2: Array, refresh: bool, patient: bool) -> None:
        def ascends(trial: Point) -> bool:
            point, b = self.point, self.point.coefficients
            cost = penalty(trial.coefficients, l1, l2) - penalty(b, l1, l2)
            gain = trial.value - point.value - cost
            if gain >= -rounding(point):
                return True
            # Rows far into a tail blur the value, so judge a tiny loss by integrating the score.
            integral = (point.score + trial.score) @ (trial.coefficients - b) / 2
            return bool(gain > -BLUR * point.magnitude and integral > cost)

        for halvings in range(60 if patient else 1):
            shrinkage = 2**halvings if halvings < 10 else 10.0 ** (halvings - 7)
            b = self.point.coefficients + step / shrinkage
            trial = self.objective(b, self.kind if refresh and not halvings else None)
            if trial.is_feasible and ascends(trial):
                self.point = self.objective(b, self.kind) if halvings else trial
                self.guide = (self.point.information or self.guide).dense
                return
        if patient:
            raise StalledError(
                "no step improves the fit. Choose a link that keeps the mean in range."
            )


def penalty(b: Array, l1: Array, l2: Array) -> float:
    active = b != 0  # an infinite l1 pins its coefficient to zero
    return float(l1[active] @ abs(b[active]) + l2 @ b**2 / 2)


def penalized_peak(
    information: DenseInformation,
    score: Array,
    start: Array,
    l1: Array,
    l2: Array,
    goal: float,
    crawls: bool,
) -> tuple[Array, Array]:
    """The peak of the penalized quadratic that has this score at the start, and its score there.

    Coordinate descent finds the active set. Where it then crawls, or where that is
    cheap anyway, one linear solve finishes the others.
    """
    if len(start) <= CHEAP_TO_FACTOR and not l1.any():  # with no corners, one solve does it all
        factorization = information.plus_diagonal(l2).factorization
        if factorization.pivot > SAFE_PIVOT:
            step = factorization.solve(score - l2 * start)
            return start + step, score - information @ step
    with no_fork:
        from glmfit.solvers.descent import descend  # which imports numba

    b, score, order = start.copy(), score.copy(), np.arange(len(start))
    square, diagonal = np.ascontiguousarray(information.square), information.diagonal
    cross = np.ascontiguousarray(information.cross)
    sweep = partial(descend, square, cross, diagonal, l1, l2, b, score, order)
    gain = sweep(goal / 30, 1)
    accuracy = max(goal / 30, 1e-3 * gain)
    solved = np.zeros(0, bool)  # which coefficients were not zero after the last solve
    is_blocked = False
    for _ in range(MOST_ROUNDS):
        if not is_blocked:
            active = int(np.count_nonzero(b[: len(square)]))
            if gain > accuracy:
                gain = sweep(accuracy, 5 + active // 8)
            needs_solve = crawls or active <= CHEAP_TO_FACTOR
            if gain <= accuracy and (not needs_solve or np.array_equal(solved, b != 0)):
                return b, score
        is_blocked = not _solve_active(information, score, b, l1, l2)
        gain, solved = np.inf, b != 0
    _pivot(information, score, b, l1, l2, goal / 30)
    return b, score


def _pivot(
    information: DenseInformation, score: Array, b: Array, l1: Array, l2: Array, accuracy: float
) -> None:
    """The active-set method of Osborne, Presnell and Turlach (2000), on b and its score in place.

    Where the information is nearly singular, descent lets in far more coefficients than can stay.
    This admits only the worst violators of the KKT conditions, and more while none has to leave.
    """
    curvature, admitted, signs = information.diag() + l2, 1, np.zeros(0)
    for _ in range(MOST_PIVOTS):
        if not _solve_active(information, score, b, l1, l2):
            admitted = 1
            continue
        excess = np.where((b == 0) & (curvature > 0), abs(score) - l1, 0).clip(0)
        moves = np.sign(score) * excess / np.where(excess > 0, curvature, 1)
        gains = abs(moves) * excess
        if gains.sum() <= accuracy or np.array_equal(signs, np.sign(b)):
            return
        signs = np.sign(b)
        moves[np.argsort(-gains)[admitted:]] = 0
        moves /= np.count_nonzero(moves)  # an average of ascents is one
        b += moves
        score -= information @ moves
        admitted = min(2 * admitted, len(b))


def _solve_active(
    information: DenseInformation, score: Array, b: Array, l1: Array, l2: Array
) -> bool:
    """An active-set step, toward the peak for the signs of b. False if a zero blocked it."""
    active = b != 0
    own, signs = b[active], np.sign(b[active])
    slope = score[active] - l1[active] * signs - l2[active] * own
    system = _damped(information.among(active).plus_diagonal(l2[active]))
    step = system.factorization.solve(slope)
    curvature = step @ (system @ step)
    if not slope @ step > 0 or not curvature > 0:
        return True
    room = np.where((step * signs < 0) & (l1[active] > 0), -own / step, np.inf)
    length = min(slope @ step / curvature, room.min())
    change = np.zeros(len(b))
    change[active] = np.where(room <= length, -own, length * step)
    b += change
    score -= information @ change
    return bool(length < room.min())


def _damped(information: DenseInformation) -> DenseInformation:
    """Positive definite in spite of rounding. A larger ridge would hide weak curvature."""
    return information.plus_diagonal(4 * EPSILON * information.diag())
