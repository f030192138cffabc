"""Which coefficients the next stretch of a path will need.

A path is followed in legs. A leg is solved on a working set of columns, which is forecast from the
path so far, and one pass over all columns then checks every alpha in it. So a poor forecast costs
time, and never accuracy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmfit.support.arrays import Array

LONGEST_LEG = 32  # alphas
STEEPEST_LEG = 4.5  # the alpha before a leg, over its last
NEWCOMERS = 150  # that a leg may always take on
FIRST_MARGIN, WIDEST_MARGIN = 0.06, 0.3


class Stop(NamedTuple):
    alpha: float
    b: Array
    score: Array


class Trail(NamedTuple):
    """The last two stops. A path is nearly straight, so they say where it goes next."""

    before: Stop
    last: Stop

    def then(self, stop: Stop) -> Trail:
        return Trail(self.last if stop.alpha < self.last.alpha else self.before, stop)

    def steps_to(self, alpha: float) -> float:
        """The way down to alpha, in lengths of the last step."""
        step = self.before.alpha - self.last.alpha
        return max(self.last.alpha - alpha, 0) / step if step else 0.0

    def b_after(self, steps: float) -> Array:
        b = self.last.b + steps * (self.last.b - self.before.b)
        return np.where(b * self.last.b > 0, b, 0.0)

    def score_after(self, steps: float) -> Array:
        return self.last.score + steps * (self.last.score - self.before.score)


class Screen:
    """A coefficient stays at zero while its score is within alpha times its l1."""

    def __init__(self, l1: Array, pinned: Array) -> None:
        self._l1, self._pinned = l1, np.where(pinned, np.inf, 0.0)
        self._margin = FIRST_MARGIN  # for error in a forecast, as a share of the fall in its bound

    def bounds(self, alpha: float) -> Array:
        return alpha * self._l1 + self._pinned

    def leg(self, trail: Trail, alphas: Array) -> Array:
        """As many of the alphas as bring in few new coefficients."""
        near = alphas[:LONGEST_LEG] >= trail.last.alpha / STEEPEST_LEG
        length, zero = max(int(near.sum()), 1), trail.last.b == 0
        room = max(NEWCOMERS, int(np.count_nonzero(~zero)) // 4)
        while length > 1 and np.count_nonzero(self._likely(trail, alphas[:length]) & zero) > room:
            length = length * 3 // 4
        return alphas[:length]

    def newcomers(self, trail: Trail, leg: Array, kept: Array) -> Array:
        """Those that the leg is likely to need besides. If they are many, the most urgent."""
        new = self._likely(trail, leg) & ~kept
        room = max(NEWCOMERS, int(np.count_nonzero(trail.last.b)))
        if np.count_nonzero(new) <= room:
            return new
        urgency = np.where(new, abs(trail.last.score) / self._l1, 0.0)  # infinite for a ridge
        return new & (urgency >= np.sort(urgency)[-room])

    def learn(self, share: float) -> None:
        """From the share of a leg for which its working set held."""
        if share == 1:
            self._margin *= 0.7
        elif share < 0.7:
            self._margin = min(max(2 * self._margin, FIRST_MARGIN / 2), WIDEST_MARGIN)

    def _likely(self, trail: Trail, leg: Array) -> Array:
        slack = self._margin * max(trail.last.alpha - leg[-1], 0)
        at_end = abs(trail.score_after(trail.steps_to(leg[-1]))) > self.bounds(leg[-1] - slack)
        return at_end | (abs(trail.last.score) > self.bounds(leg[0]))
