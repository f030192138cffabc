"""A row's means as a function of its predictors, given any random effects or averaged over them.

Here η always has a row for each predictor, and the mean one for each outcome.
"""

from collections.abc import Iterator

import numpy as np

from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

STEP = 1e-5  # of central differences, relative to the size of the variable


class Means:
    def __init__(self, response: ResponseModel) -> None:
        self.response, self.outcomes = response, range(len(response.outcomes))

    def at(self, eta: Array) -> Array:
        return np.atleast_2d(self.response.mean(self.response.unstacked(eta)))

    def gradient(self, eta: Array, outcome: int) -> Array:
        gradient = self.response.mean_gradient(self.response.unstacked(eta), outcome)
        if np.isnan(gradient.sum()):  # 0 * inf, where a mean has reached its limit
            gradient = np.where(np.isnan(gradient) & np.isinf(eta).any(axis=0), 0, gradient)
        return np.atleast_2d(gradient)

    def curvature(self, eta: Array, outcome: int, direction: Array) -> Array:
        """The Hessian times a direction in each row, by central differences."""
        own = slice(-len(direction), None)  # in a limit, a softmax has a row for its first class
        near_zero = np.ones((len(eta), 1)) * [-STEP, 0, STEP]
        is_smooth = np.isfinite(self.gradient(near_zero, outcome)).all()
        size = np.maximum(abs(eta[own]), float(is_smooth))
        speed = (abs(direction) / size).max(axis=0)
        step = STEP / np.where(speed > 0, speed, 1)
        move = np.zeros(eta.shape)
        move[own] = step * direction
        above, below = (self.gradient(moved, outcome) for moved in (eta + move, eta - move))
        return (above - below) / (2 * step)


class IntegratedMeans(Means):
    """E μ(η + σZ) for a standard normal Z. The last row of the predictors is σ."""

    def at(self, eta: Array) -> Array:
        given = Means(self.response)
        return np.asarray(sum(w * given.at(moved) for w, _, moved in self._nodes(eta)))

    def gradient(self, eta: Array, outcome: int) -> Array:
        given, by_eta, by_sd = Means(self.response), np.zeros(1), np.zeros(1)
        for w, shift, moved in self._nodes(eta):
            gradient = w * given.gradient(moved, outcome)
            by_eta, by_sd = by_eta + gradient, by_sd + (shift * gradient).sum(axis=0)
        return np.vstack([by_eta, by_sd])

    def _nodes(self, eta: Array) -> Iterator[tuple[float, Array, Array]]:
        """The trapezoid rule, which unlike Gauss and Hermite's stays exact for a large σ."""
        largest, loadings = abs(eta[-1]).max(), self.response.offset_loadings[:, None]
        step = 0.6 / max(largest, 1)
        count = int((7.5 + largest) / step)
        for z in step * np.arange(-count, count + 1):
            weight = step * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            yield weight, z * loadings, eta[:-1] + z * loadings * eta[-1]
