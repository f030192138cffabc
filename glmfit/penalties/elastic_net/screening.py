"""Screening: which coefficients the next few alphas of a path will need.

The sequential strong rules (Tibshirani et al. 2012, "Strong rules for discarding predictors in
lasso-type problems") bound how fast a score can grow as alpha falls. Here its growth is
extrapolated instead, which keeps fewer columns. A segment of the path is solved on that working
set, and one pass over all columns is the KKT check for every alpha in it. So a poor forecast costs
time, and never accuracy.
"""

from typing import NamedTuple

import numpy as np

from glmfit.support.arrays import Array

LONGEST_SEGMENT = 32  # alphas
STEEPEST_SEGMENT = 4.5  # the alpha before a segment, over its last
NEWCOMERS = 150  # that a segment may always take on
FIRST_MARGIN, WIDEST_MARGIN = 0.06, 0.3


class Solution(NamedTuple):
    alpha: float
    b: Array
    score: Array


class Forecast(NamedTuple):
    """Linear extrapolation from the last two solutions, since a path is nearly straight."""

    before: Solution
    last: Solution

    def then(self, solution: Solution) -> Forecast:
        return Forecast(self.last if solution.alpha < self.last.alpha else self.before, solution)

    def steps_to(self, alpha: float) -> float:
        """The way down to alpha, in lengths of the last step."""
        step = self.before.alpha - self.last.alpha
        return max(self.last.alpha - alpha, 0) / step if step else 0.0

    def b_after(self, steps: float) -> Array:
        b = self.last.b + steps * (self.last.b - self.before.b)
        return np.where(b * self.last.b > 0, b, 0.0)

    def score_after(self, steps: float) -> Array:
        return self.last.score + steps * (self.last.score - self.before.score)


class StrongRules:
    """By the KKT conditions, a coefficient is zero while its score is within alpha times l1."""

    def __init__(self, l1: Array, pinned: Array) -> None:
        self._l1, self._pinned = l1, np.where(pinned, np.inf, 0.0)
        self._margin = FIRST_MARGIN  # for error in a forecast, as a share of the fall in its bound

    def bounds(self, alpha: float) -> Array:
        return alpha * self._l1 + self._pinned

    def segment(self, forecast: Forecast, alphas: Array) -> Array:
        """As many of the alphas as bring in few new coefficients."""
        near = alphas[:LONGEST_SEGMENT] >= forecast.last.alpha / STEEPEST_SEGMENT
        length, zero = max(int(near.sum()), 1), forecast.last.b == 0
        room = max(NEWCOMERS, int(np.count_nonzero(~zero)) // 4)
        while (
            length > 1 and np.count_nonzero(self._likely(forecast, alphas[:length]) & zero) > room
        ):
            length = length * 3 // 4
        return alphas[:length]

    def newcomers(self, forecast: Forecast, segment: Array, kept: Array) -> Array:
        """Those that the segment is likely to need besides. If they are many, the most urgent."""
        new = self._likely(forecast, segment) & ~kept
        room = max(NEWCOMERS, int(np.count_nonzero(forecast.last.b)))
        if np.count_nonzero(new) <= room:
            return new
        urgency = np.where(new, abs(forecast.last.score) / self._l1, 0.0)  # infinite for a ridge
        return new & (urgency >= np.sort(urgency)[-room])

    def learn(self, share: float) -> None:
        """From the share of a segment for which its working set held."""
        if share == 1:
            self._margin *= 0.7
        elif share < 0.7:
            self._margin = min(max(2 * self._margin, FIRST_MARGIN / 2), WIDEST_MARGIN)

    def _likely(self, forecast: Forecast, segment: Array) -> Array:
        slack = self._margin * max(forecast.last.alpha - segment[-1], 0)
        score = forecast.score_after(forecast.steps_to(segment[-1]))
        at_end = abs(score) > self.bounds(segment[-1] - slack)
        return at_end | (abs(forecast.last.score) > self.bounds(segment[0]))
