"""What a formula's functions are given: their arguments as numbers, and a memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmfit.formula.transforms.statistics import Statistic
from glmfit.support.arrays import Array
from glmfit.tables.values import Basis, Factor, as_floats, holds_integers


class NotNumericError(TypeError):
    pass


class UnlearnedError(Exception):
    """One batch of rows is not enough to go on. `statistic` is None if no survey could help."""

    def __init__(self, statistic: Statistic | None, values: Any = None, counts: Any = None) -> None:
        super().__init__(statistic)
        self.statistic, self.values, self.counts = statistic, values, counts


@dataclass
class Scope:
    """The k-th thing that an expression learns is `learned[k]`, then and ever after."""

    learned: list[Any]
    is_whole: bool  # whether these rows are all the training data
    counts: Array | None = None
    position: int = 0

    def learn(self, statistic: Statistic, x: Any) -> Any:
        def compute() -> Any:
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

    def remember(self, compute: Callable[[], Any]) -> Any:
        if self.position == len(self.learned):
            self.learned.append(compute())
        self.position += 1
        return self.learned[self.position - 1]


def as_numbers(value: Any) -> Any:
    """Floats, so that no arithmetic overflows. True and False are 1 and 0."""
    if isinstance(value, Factor):
        if value.origin != "logical" and value.levels:
            raise NotNumericError("it does arithmetic on labels")
        return np.where(value.codes < 0, np.nan, value.codes)
    if isinstance(value, Basis):
        if len(value.columns) > 1:
            raise NotNumericError("it does arithmetic on a basis of several columns")
        return value.columns[0]
    if isinstance(value, pd.Series):
        if not holds_integers(value):
            raise NotNumericError(f"it does arithmetic on values of type {value.dtype}")
        return as_floats(value)
    return np.asarray(value, dtype=float)[()]


def as_vector(value: Any) -> Array:
    numbers = as_numbers(value)
    if np.ndim(numbers) != 1:
        raise TypeError("its first argument must be a column")
    return numbers


def as_count(value: Any, name: str, most: int) -> int:
    if not (isinstance(value, int | float) and value == int(value) and 1 <= value <= most):
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}")
    return int(value)
