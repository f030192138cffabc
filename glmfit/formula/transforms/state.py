"""What a stateful transform, such as scale(x), keeps of the training data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from glmfit.errors import GlmfitError
from glmfit.formula.transforms.arguments import as_vector
from glmfit.formula.transforms.statistics import Moments, Quantiles, Recurrence, Statistic
from glmfit.support.arrays import Array


class UnlearnedError(GlmfitError):
    """One batch of rows is not enough to go on. `statistic` is None if no survey could help."""

    def __init__(
        self, statistic: Statistic | None, values: ArrayLike = (), counts: Array | None = None
    ) -> None:
        super().__init__(statistic)
        self.statistic, self.values, self.counts = statistic, np.asarray(values), counts

    def __str__(self) -> str:
        return "The model lacks a summary of its training data that its formula uses. Fit it again."


@dataclass
class TransformState:
    """The k-th thing that an expression learns is `learned[k]`, then and ever after."""

    learned: list[object]
    is_whole: bool  # whether these rows are all the training data
    counts: Array | None = None
    position: int = 0

    def moments(self, x: object, degree: int = 1) -> Recurrence:
        return cast(Recurrence, self._learn(Moments(degree), x))

    def quantiles(self, x: object, probabilities: Iterable[float]) -> list[float]:
        return cast(list[float], self._learn(Quantiles(tuple(probabilities)), x))

    def _learn(self, statistic: Statistic, x: object) -> object:
        def compute() -> object:
            values, counts = np.asarray(as_vector(x)), self.counts
            known = np.isfinite(values) if counts is None else np.isfinite(values) & (counts > 0)
            if not known.all():
                values, counts = values[known], None if counts is None else counts[known]
            if not self.is_whole:
                raise UnlearnedError(statistic, values, counts)
            if not values.size:
                raise ValueError("all its values are missing")
            return statistic(values, counts)

        return self.remember(compute)

    def remember(self, compute: Callable[[], object]) -> object:
        if self.position == len(self.learned):
            self.learned.append(compute())
        self.position += 1
        return self.learned[self.position - 1]
