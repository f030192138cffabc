"""What transforms learn from the training data. Each is a function of values and their counts."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from glmfit.support.arrays import Array


class Recurrence(TypedDict):
    centres: list[float]  # the first is the mean
    squares: list[float]  # the first two are the count and the sum of squared deviations


@dataclass(frozen=True)
class Moments:
    """The three-term recurrence of the orthogonal polynomials up to a degree."""

    degree: int = 1

    def __call__(self, x: Array, counts: Array | None) -> Recurrence:
        def total(values: Array) -> float:
            return float(values.sum() if counts is None else values @ counts)

        count = float(len(x) if counts is None else counts.sum())
        mean = total(x) / count
        x = x - mean
        before, current = np.zeros(len(x)), np.ones(len(x))
        centres, squares = [], [count]
        for degree in range(self.degree):
            centres.append(total(x * current**2) / squares[-1] if squares[-1] else 0.0)
            ratio = squares[-1] / squares[-2] if degree and squares[-2] else 0.0
            before, current = current, (x - centres[-1]) * current - ratio * before
            squares.append(total(current**2))
        return {"centres": [mean + centre for centre in centres], "squares": squares}


@dataclass(frozen=True)
class Quantiles:
    """R's default, type 7."""

    probabilities: tuple[float, ...]

    def ranks(self, count: float) -> Array:
        return (count - 1) * np.array(self.probabilities)

    def __call__(self, x: Array, counts: Array | None) -> list[float]:
        if set(self.probabilities) <= {0, 1}:
            return [float(x.max() if p else x.min()) for p in self.probabilities]
        ranks = self.ranks(len(x) if counts is None else counts.sum())
        neighbours = np.array([np.floor(ranks), np.ceil(ranks)]).astype(np.intp)
        if counts is None:
            below, above = np.sort(x)[neighbours]
        else:
            order = np.argsort(x)
            below, above = x[order[np.searchsorted(counts[order].cumsum(), neighbours, "right")]]
        share = ranks - np.floor(ranks)
        return np.where(below == above, below, (1 - share) * below + share * above).tolist()


type Statistic = Moments | Quantiles
