"""Newton's method under an elastic-net penalty, sum(l1 |b| + l2 b² / 2)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmfit.arrays import Array
from glmfit.solvers.objective import Iterate, Objective, Point, StalledError
from glmfit.solvers.steps import EPSILON, rounding

MOST_ITERATIONS = 300
SLOW_PROGRESS = 0.03
CHEAP_TO_FACTOR = 150  # coefficients


class Proximal:
    """Follows the optimum as the penalty changes, keeping its point and information in between."""

    def __init__(self, objective: Objective, start: Point) -> None:
        self.objective, self.point, self.guide = objective, start, start.information
        # Of the last solve: its move, and the error in the quadratic's score after its first step.
        self.move = self.drift = np.zeros(len(start.score))
        self.solution = start.coefficients

    def iterate(
        self, l1: Array, l2: Array, tolerance: float, repeats: float = 0.0
    ) -> Iterator[Iterate]:
        """Until the decrement is below `tolerance` units.

        Along a path, each solve moves and errs much as the last did: `repeats` says how much.
        """
        last, least, stale = np.inf, np.inf, 0
        for iteration in range(MOST_ITERATIONS):
            point, b = self.point, self.point.coefficients
            goal = max(tolerance * point.unit, EPSILON * rounding(point))
            is_guess = bool(repeats) and not iteration
            score, guess = point.score, b
            if is_guess:
                guess = self.solution + repeats * self.move
                guess = np.where(guess * self.solution > 0, guess, 0.0)
                score = score + repeats * self.drift - self.guide @ (guess - b)
            step = penalized_peak(self.guide, score, guess, l1, l2, goal) - b
            pushed = self.guide @ step
            decrement = float(step @ pushed + l2 @ step**2)
            least, stale = min(least, decrement), 0 if decrement < 0.9 * least else stale + 1
            settled = decrement <= goal or (decrement <= rounding(point) and stale > 3)
            if settled and not is_guess:
                self.move, self.solution = b + step - self.solution, b + step
                yield Iterate(point, step, decrement, is_final=True)
                return
            yield Iterate(point, step, decrement)
            refresh = self.objective.information_cost <= 1 or (
                iteration > 1 and decrement > SLOW_PROGRESS * last
            )
            self._advance(step, l1, l2, "expected" if refresh else None, patient=not is_guess)
            if not iteration:
                self.drift = self.point.score - point.score + pushed
            last = decrement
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
) -> Array:
    """The peak of the penalized quadratic that has this score at the start.

    Coordinate descent finds which coefficients are zero. Where it then crawls, or where that is
    cheap anyway, one linear solve finishes the others.
    """
    from glmfit.solvers.descent import descend

    b, score, order = start.copy(), score.copy(), np.arange(len(start))
    square, diagonal = np.ascontiguousarray(information.square), information.diagonal
    cross = np.ascontiguousarray(information.cross)
    descend(square, cross, diagonal, l1, l2, b, score, order, 0.0, 1)
    accuracy = max(goal / 30, 1e-3 * float((b - start) ** 2 @ information.diag()))
    for attempt in range(30):
        active = int(np.count_nonzero(b[: len(information.square)]))
        settled = descend(
            square, cross, diagonal, l1, l2, b, score, order, accuracy, 5 + active // 8
        )
        if settled and (attempt or active > CHEAP_TO_FACTOR):
            break
        _solve_active(information, score, b, l1, l2)
    return b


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
