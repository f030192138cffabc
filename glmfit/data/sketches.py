"""Small stand-ins for a batch's values, which give a statistic the same result as the values do."""

from dataclasses import dataclass

import numpy as np

from glmfit.formula.transforms.statistics import Moments, Quantiles, Statistic
from glmfit.support.arrays import Array

FEW_VALUES = 64
SKETCH_POINTS = 2000


@dataclass
class Sketch:
    """Values and their counts. No rank is further than `slack` from its true one. They add up."""

    values: list[Array]
    counts: list[Array]
    slack: float = 0.0

    def __add__(self, other: Sketch) -> Sketch:
        return Sketch(
            self.values + other.values, self.counts + other.counts, self.slack + other.slack
        )

    def joined(self) -> tuple[Array, Array]:
        return np.concatenate(self.values), np.concatenate(self.counts)

    def brackets(self, statistic: Quantiles) -> Array:
        """Bounds, low and high in turn, on the order statistics that the quantiles lie between."""
        values, counts = self.joined()
        order = np.argsort(values)
        values, below = values[order], counts[order].cumsum()
        ranks = statistic.ranks(below[-1])
        low = np.searchsorted(below, ranks - self.slack - 1) - 1
        high = np.minimum(np.searchsorted(below, ranks + 2), len(values) - 1)
        return np.array([values[np.maximum(low, 0)], values[high]])


def sketch(statistic: Statistic, x: Array, counts: Array | None, brackets: Array | None) -> Sketch:
    """With brackets from a first sketch, a second one is exact for the quantiles."""
    if not len(x):
        return Sketch([], [])
    if isinstance(statistic, Quantiles) and set(statistic.probabilities) <= {0, 1}:
        return Sketch([np.array([x.min(), x.max()])], [np.ones(2)])
    if counts is None:
        x, counts = np.unique(x, return_counts=True)
    else:
        x, inverse = np.unique(x, return_inverse=True)
        counts = np.bincount(inverse, counts)
    counts = counts.astype(float)
    if isinstance(statistic, Moments):
        is_short = len(x) <= FEW_VALUES
        return Sketch([x], [counts]) if is_short else _gauss_rule(x, counts, statistic.degree + 1)
    if brackets is not None:
        opened = np.searchsorted(np.sort(brackets[0]), x, "right")
        inside = opened > np.searchsorted(np.sort(brackets[1]), x, "left")
        starts = np.flatnonzero(inside | np.append(True, inside[:-1] | (np.diff(opened) > 0)))
        return Sketch([x[starts]], [np.add.reduceat(counts, starts)])
    if len(x) <= SKETCH_POINTS:
        return Sketch([x], [counts])
    below = counts.cumsum()  # each value is rounded up to the next one kept
    kept = np.unique(np.searchsorted(below, np.linspace(0, below[-1], SKETCH_POINTS)))
    lumped = np.diff(below[kept], prepend=0)
    return Sketch([x[kept]], [lumped], float((lumped - counts[kept]).max()))


def _gauss_rule(x: Array, counts: Array, size: int) -> Sketch:
    """A few points with the same moments up to degree 2 size - 1 (Golub and Welsch)."""
    moments = Moments(size)(x, counts)
    centres, squares = np.array(moments["centres"]), np.array(moments["squares"])
    steps = np.sqrt(squares[1:size] / squares[: size - 1])
    nodes, vectors = np.linalg.eigh(np.diag(centres - centres[0]) + np.diag(steps, -1))
    return Sketch([centres[0] + nodes], [squares[0] * vectors[0] ** 2])
