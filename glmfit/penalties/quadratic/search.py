"""Maximizing a marginal likelihood from its exact gradient: BFGS, and then Newton's method.

Every parameter is free, so a variance of 0 is a stationary point like any other. It may be a
saddle, which the Hessian shows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmfit.penalties.quadratic.sums import TaylorExpansion
from glmfit.solvers import StalledError
from glmfit.support.arrays import Array

SETTLED = 1e-12  # a Newton decrement: the square of the distance left, in standard errors
SHORT = 3e-5
DIFFERENCE = 1e-4  # in standard errors
MOST_STEPS, MOST_HALVINGS = 500, 20


class Height(NamedTuple):
    """A marginal log-likelihood at some parameters."""

    x: Array
    value: float
    gradient: Array
    noise: float  # the error in the value
    expansion: TaylorExpansion  # about the conditional modes
    is_exact: bool = False  # whether they are settled to the last digits
    rounding: float = 0.0  # the part of the noise that the gradient has too


type HeightAt = Callable[[Array, Height, float], Height]  # from a nearby height, to a tolerance


@dataclass(frozen=True)
class VarianceSearch:
    """Its Hessians are those of the negative log-likelihood."""

    marginal: HeightAt
    reach: Array  # how far each parameter may go in a step
    is_small: bool  # whether the likelihood may be far from quadratic within a standard error
    on_step: Callable[[Height], None]
    safe_share: Callable[[Array, Array], float]  # of a step from a point, on the scale of η

    def at(self, x: Array, near: Height, tolerance: float) -> Height:
        """A point to set out from."""
        if not np.isfinite((found := self.marginal(x, near, tolerance)).value):
            raise StalledError(
                "the conditional modes lie on the edge of what the family allows. Choose a link "
                "that keeps the mean in range."
            )
        return found

    def approach(self, at: Height, hessian: Array, within: float = SETTLED) -> tuple[Height, Array]:
        """BFGS, whose Hessian is measured afresh when it has stopped leading upwards."""
        age = 1
        for _ in range(MOST_STEPS):
            step = newton_step(hessian, at.gradient)
            if self._is_short(at, step, within):
                return at, hessian
            reached = self._along(at, step, MOST_HALVINGS if age == 0 else 4)
            if reached is None and age == 0:
                if at.gradient @ step < np.clip(100 * at.noise, 1e-5, 1e-3):
                    return at, hessian
                break
            if reached is not None:
                hessian = _updated(hessian, reached.x - at.x, at.gradient - reached.gradient)
                at, age = reached, age + 1
                self.on_step(at)
            if reached is None or age > 12 + len(step):
                (at, hessian), age = self.measured(at, hessian), 0
        raise StalledError(
            "the marginal likelihood keeps rising as some variance grows, or has no smooth peak. "
            "The groups or smooths may predict the response perfectly. Remove a random or smooth "
            "term, or choose the family's usual link."
        )

    def peak(self, at: Height, hessian: Array) -> tuple[Height, Array]:
        """A local maximum, and the Hessian there."""
        for _ in range(10):
            at, hessian = self.measured(*self.approach(at, hessian))
            step = newton_step(hessian, at.gradient)
            if higher := self._off_saddle(at, hessian):
                at = higher
            elif self._is_short(at, step / 10, max(SETTLED, at.noise) * 10):
                break
        return at, hessian

    def measured(self, at: Height, guess: Array) -> tuple[Height, Array]:
        """The Hessian, by differences of the gradient."""
        steps = max(DIFFERENCE, np.sqrt(at.rounding)) * np.minimum(
            abs(guess.diagonal()) ** -0.5, self.reach
        )
        at = at if at.is_exact else self.marginal(at.x, at, 0.0)
        rows: list[Array] = []  # from the last, which leaves the last factorization of use
        for size, step in zip(steps[::-1], np.diag(steps)[::-1], strict=True):
            above = self.marginal(at.x + step, at, np.inf)
            below = self.marginal(at.x - step, at, np.inf) if self.is_small else at
            rows.insert(0, (below.gradient - above.gradient) / (size * (1 + self.is_small)))
        hessian = (np.array(rows) + np.transpose(rows)) / 2
        return at, hessian if np.isfinite(hessian).all() else guess

    def _is_short(self, at: Height, step: Array, within: float) -> bool:
        """In standard errors, or where those are small, in the parameters' own units."""
        decrement, is_slight = (
            at.gradient @ step,
            not self.is_small and (abs(step) < SHORT * self.reach).all(),
        )
        return bool(decrement < (1e-4 if is_slight else within))

    def _along(self, at: Height, step: Array, halvings: int) -> Height | None:
        step = step / max((abs(step) / self.reach).max(), 1)
        step *= self.safe_share(at.x, step)
        for _ in range(halvings):
            promised = float(at.gradient @ step)
            reached = self.marginal(at.x + step, at, min(1e-3 * promised, 0.1))
            gain, noise = reached.value - at.value, at.noise + reached.noise
            # Where rounding hides the gain, the slopes at the two ends still tell it.
            if abs(gain) < noise:
                gain = float((at.gradient + reached.gradient) @ step / 2)
            if gain > 1e-4 * promised:
                return reached
            step = step * np.clip(np.nan_to_num(promised / (promised - gain) / 2), 0.1, 0.5)
        return None

    def _off_saddle(self, at: Height, hessian: Array) -> Height | None:
        curvatures, axes = _spectrum(hessian)
        step = axes[:, 0] / max((abs(axes[:, 0]) / self.reach).max(), 1)
        for share in (1, -1, 0.2, -0.2, 0.04, -0.04) if curvatures[0] < -1e-5 else ():
            reached = self.marginal(at.x + share * step, at, 0.0)
            if reached.value > at.value + at.noise + reached.noise:
                return reached
        return None


def newton_step(hessian: Array, gradient: Array) -> Array:
    root = inverse_root(hessian)
    return np.asarray(root @ (gradient @ root))


def inverse_root(hessian: Array) -> Array:
    """R, where R R' is the inverse once each curvature is made positive."""
    curvatures, axes = _spectrum(hessian)
    return np.asarray(axes / np.sqrt(np.maximum(abs(curvatures), 1e-7)))


def _spectrum(hessian: Array) -> tuple[Array, Array]:
    scale = np.maximum(abs(hessian.diagonal()), 1e-2) ** -0.5
    curvatures, axes = np.linalg.eigh(hessian * scale * scale[:, None])
    return curvatures, scale[:, None] * axes


def _updated(hessian: Array, step: Array, change: Array) -> Array:
    """BFGS with Powell's damping, which keeps it positive definite."""
    root = np.linalg.inv(inverse_root(hessian))
    hessian = root.T @ root
    expected = hessian @ step
    curvature, found = step @ expected, step @ change
    if found < 0.2 * curvature:
        change = expected + (change - expected) * 0.8 * curvature / (curvature - found)
    return (
        hessian
        + np.outer(change, change) / (step @ change)
        - np.outer(expected, expected) / curvature
    )
