"""Newton's method under an elastic-net penalty, sum(l1 |b| + l2 b² / 2)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmfit.arrays import Array
from glmfit.solvers.objective import Iterate, Objective, Point, StalledError
from glmfit.solvers.steps import EPSILON, rounding

MOST_ITERATIONS = 300
SLOW_PROGRESS = 0.1  # a decrement over the last, above which the information is computed again
CHEAP_TO_FACTOR = 150  # coefficients


class Guess(NamedTuple):
    """Along a path, each solve moves and errs much as the last did: `repeats` times as much."""

    coefficients: Array
    repeats: float


class Proximal:
    """Follows the optimum as the penalty changes, keeping its point and information in between."""

    def __init__(self, objective: Objective, start: Point) -> None:
        self.objective, self.point, self.guide = objective, start, start.information
        # The error in the quadratic's score after the first step of the last solve.
        self.drift = np.zeros(len(start.score))

    def iterate(
        self, l1: Array, l2: Array, tolerance: float, guess: Guess | None = None
    ) -> Iterator[Iterate]:
        """Until the decrement is below `tolerance` units."""
        last, least, stale = np.inf, np.inf, 0
        for iteration in range(MOST_ITERATIONS):
            point, b = self.point, self.point.coefficients
            goal = max(tolerance * point.unit, EPSILON * rounding(point))
            score, start, pushed = point.score, b, np.zeros(len(b))  # pushed is guide @ step
            if guess:
                start, pushed = guess.coefficients, self.guide @ (guess.coefficients - b)
                score = score + guess.repeats * self.drift - pushed
            peak, left = penalized_peak(self.guide, score, start, l1, l2, goal)
            step, pushed = peak - b, pushed + (score - left)
            decrement = float(step @ pushed + l2 @ step**2)
            least, stale = min(least, decrement), 0 if decrement < 0.9 * least else stale + 1
            settled = decrement <= goal or (decrement <= rounding(point) and stale > 3)
            if settled and not guess:
                yield Iterate(point, step, decrement, is_final=True)
                return
            yield Iterate(point, step, decrement)
            refresh = self.objective.information_cost <= 1 or (
                iteration > 1 and decrement > SLOW_PROGRESS * last
            )
            self._advance(step, l1, l2, "expected" if refresh else None, patient=not guess)
            if not iteration:
                self.drift = self.point.score - point.score + pushed
            last, guess = decrement, None
        raise StalledError(
            f"it reached its limit of {MOST_ITERATIONS} iterations. Raise alpha, or choose a link "
            "that keeps the mean in range."
        )

    def _advance(self, step: Array, l1: Array, l2: Array, kind: str | None, patient: bool) -> None:
        def height(point: Point) -> float:
            return point.value - penalty(point.coefficients, l1, l2)

        for halvings in range(60 if patient else 1):
            trial = self.objective(
                self.point.coefficients + step / 2**halvings, "expected" if halvings else kind
            )
            if trial.is_feasible and height(trial) >= height(self.point) - rounding(self.point):
                self.point, self.guide = trial, trial.information or self.guide
                return
        if patient:
            raise StalledError(
                "no step improves the fit. Choose a link that keeps the mean in range."
            )


def penalty(b: Array, l1: Array, l2: Array) -> float:
    active = b != 0  # an infinite l1 pins its coefficient to zero
    return float(l1[active] @ abs(b[active]) + l2 @ b**2 / 2)


def penalized_peak(
    information: Any, score: Array, start: Array, l1: Array, l2: Array, goal: float
) -> tuple[Array, Array]:
    """The peak of the penalized quadratic that has this score at the start, and its score there.

    Coordinate descent finds which coefficients are zero. Where it then crawls, or where that is
    cheap anyway, one linear solve finishes the others.
    """
    from glmfit.solvers.descent import descend

    b, score, order = start.copy(), score.copy(), np.arange(len(start))
    square, diagonal = np.ascontiguousarray(information.square), information.diagonal
    cross = np.ascontiguousarray(information.cross)
    sweep = partial(descend, square, cross, diagonal, l1, l2, b, score, order)
    gain = sweep(goal / 30, 1)
    accuracy = max(goal / 30, 1e-3 * gain)
    for attempt in range(30):
        active = int(np.count_nonzero(b[: len(square)]))
        if gain > accuracy:
            gain = sweep(accuracy, 5 + active // 8)
        if gain <= accuracy and (attempt or active > CHEAP_TO_FACTOR):
            break
        gain = np.inf
        _solve_active(information, score, b, l1, l2)
    return b, score


def _solve_active(information: Any, score: Array, b: Array, l1: Array, l2: Array) -> None:
    """Move b toward the peak for its present signs, stopping where one of them would change."""
    active = b != 0
    own, signs = b[active], np.sign(b[active])
    slope = score[active] - l1[active] * signs - l2[active] * own
    system = information.among(active).plus_diagonal(l2[active])
    step = system.factorization.solve(slope)
    curvature = step @ (system @ step)
    if not slope @ step > 0 or not curvature > 0:
        return
    room = np.where((step * signs < 0) & (l1[active] > 0), -own / step, np.inf)
    length = min(slope @ step / curvature, room.min())
    change = np.zeros(len(b))
    change[active] = np.where(room <= length, -own, length * step)
    b += change
    score -= information @ change
