"""Choosing a direction, and how far to follow it."""

from collections import deque

import numpy as np

from glmfit.solvers.objective import Objective, Point, Solve, StalledError
from glmfit.support.arrays import Array

EPSILON = float(np.finfo(float).eps)
MOST_HALVINGS = 200
AT_A_WALL = (
    "the likelihood still rises where some row's fitted mean is too extreme to compute. Look for "
    "a far value in a predictor or the offset, such as 9999 for a missing one, or try another link."
)


class Secants:
    """Corrects an approximate curvature by how the score changed over recent steps (L-BFGS)."""

    def __init__(self, memory: int) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)

    def learn(self, before: Point, after: Point) -> None:
        step, change = after.coefficients - before.coefficients, before.score - after.score
        if (curvature := float(step @ change)) > 0:
            self._pairs.append((step, change, curvature))

    def forget(self) -> None:
        self._pairs.clear()

    def direction(self, solve: Solve, score: Array, rescale: bool = False) -> Array:
        shares = []
        for step, change, curvature in reversed(self._pairs):
            shares.append(step @ score / curvature)
            score = score - shares[-1] * change
        direction = solve(score)
        if rescale and self._pairs:
            _, change, curvature = self._pairs[-1]
            direction = direction * (curvature / (change @ solve(change)))
        for (step, change, curvature), share in zip(self._pairs, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / curvature) * step
        return direction


def rounding(point: Point) -> float:
    """The change in value that could be nothing but rounding."""
    return 64 * EPSILON * point.magnitude


def line_search(
    objective: Objective, point: Point, step: Array, information: str | None
) -> tuple[Point, float]:
    """The first point along the step that gains enough, and the share of the step that it took."""
    slope, length = float(point.score @ step), objective.safe_share(point.coefficients, step)
    for attempt in range(MOST_HALVINGS):
        # Once a step has failed, more may: do not pay for information that goes unused.
        kind = information if not attempt or objective.information_cost < 2 else None
        trial = objective(point.coefficients + length * step, kind)
        if not trial.is_feasible:
            if length * slope <= rounding(point) < 1e-6 * slope:
                raise StalledError(AT_A_WALL)
            length *= 0.5 if attempt < 8 else 0.1
            continue
        gain = trial.value - point.value
        if abs(gain) <= rounding(point):  # too small to see, so integrate the slope instead
            gain = length * (slope + float(trial.score @ step)) / 2
        if gain >= 1e-4 * length * slope or length * slope <= EPSILON * rounding(point):
            return trial, length
        peak = slope * length / (2 * (slope * length - gain))  # of the parabola through both
        length *= min(max(peak, 0.1), 0.5)
    raise StalledError(
        "no step from the current estimates improves the fit. Try another link, or other "
        "starting values."
    )


class Stopping:
    """The test on the Newton decrement, which no rescaling of the columns changes.

    A fit has converged when the next step would move no row's linear predictor by more than about
    sqrt(tol) of one row's noise, or when rounding is all that is left.
    """

    def __init__(self, tol: float, support: float, patience: int) -> None:
        self.tol, self.support, self.patience = tol, support, patience
        self.ratio = 1.0  # of the last decrement to the one before
        self._last: float | None = None
        self._least, self._since_least = np.inf, 0

    def record(self, decrement: float) -> None:
        self.ratio = min(decrement / self._last, 1.0) if self._last else 1.0
        self._last = decrement
        self._since_least = 0 if decrement < 0.9 * self._least else self._since_least + 1
        self._least = min(self._least, decrement)

    def is_met(self, point: Point, decrement: float, quadratic: bool) -> bool:
        # Without the exact Hessian, the last step leaves a share of the error behind.
        left = 0.0 if quadratic else decrement * self.ratio
        tolerance = self.tol * point.unit
        if decrement <= tolerance * self.support and left <= tolerance / 10_000:
            return True
        if decrement <= EPSILON * rounding(point):
            return True
        is_small = decrement <= min(rounding(point), 1e-6 * point.unit)
        return is_small and self._since_least >= self.patience
