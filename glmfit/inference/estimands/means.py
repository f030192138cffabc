"""A row's means as a function of its predictors, given any random effects or averaged over them.

Here η always has a row for each predictor, and the mean one for each outcome.
"""

from collections.abc import Iterator

import numpy as np

from glmfit.errors import ModelError
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

STEP = 1e-5  # of central differences, relative to the size of the variable
MOST_NODES = 100_000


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
    """E μ(η + σZ) for a standard normal Z. The last row of the predictors is σ.

    With several effects of a column, Z is a vector, and the last rows are σ's lower triangle.
    """

    def __init__(self, response: ResponseModel) -> None:
        super().__init__(response)
        loadings = response.effect_loadings
        self.axes, effects = np.triu_indices(loadings.shape[1])  # of each of those rows
        self.directions = loadings[:, effects]

    def at(self, eta: Array) -> Array:
        given = Means(self.response)
        return np.asarray(sum(w * given.at(moved) for w, _, moved in self._nodes(eta)))

    def gradient(self, eta: Array, outcome: int) -> Array:
        given, by_eta, by_sd = Means(self.response), np.zeros(1), np.zeros(1)
        for w, shifts, moved in self._nodes(eta):
            gradient = w * given.gradient(moved, outcome)
            by_eta, by_sd = by_eta + gradient, by_sd + shifts.T.dot(gradient)
        return np.vstack([by_eta, by_sd])

    def _nodes(self, eta: Array) -> Iterator[tuple[float, Array, Array]]:
        fixed, sd = np.split(eta, [-len(self.axes)])
        largest = [abs(sd[self.axes == k]).sum(axis=0).max() for k in np.unique(self.axes)]
        for weight, z in zip(*_trapezoid_rule(np.array(largest)), strict=True):
            shifts, moved = self.directions * z[self.axes], fixed.copy()
            moved[-len(shifts) :] += shifts.dot(sd)  # in a limit, a softmax has one more row
            yield weight, shifts, moved


def _trapezoid_rule(largest: Array) -> tuple[Array, Array]:
    """Weights and points, given each axis's σ. Unlike Gauss and Hermite's, it holds for a large σ.

    One axis is exact to rounding, even for exp(σZ). For a bounded mean, two are to 1e-7, and
    more to 1e-5.
    """
    if len(largest) == 1:
        steps, radius = 0.6 / np.maximum(largest, 1), 7.5 + largest[0]
    else:
        widest = 0.9 if len(largest) == 2 else 1.2  # more axes cannot afford as many nodes each
        steps, radius = widest / np.maximum(largest, 1.2), 6.0
    points = np.zeros((1, 0))
    for step in steps:
        line = step * np.arange(-int(radius / step), int(radius / step) + 1)
        old, new = np.nonzero((points**2).sum(axis=1)[:, None] + line**2 <= radius**2)
        if points.size and len(old) > MOST_NODES:
            raise ModelError(
                f"Averaging over the random effects of so many classes would take more than "
                f"{MOST_NODES:,} nodes. Use predictions(), or merge some classes."
            )
        points = np.column_stack([points[old], line[new]])
    return (steps * np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)).prod(axis=1), points
