"""The arguments of a formula's functions, checked and as numbers."""

import numpy as np
import pandas as pd

from glmfit.support.arrays import Array
from glmfit.tables.values import Basis, Factor, as_floats, holds_integers


class NotNumericError(TypeError):
    pass


def as_numbers(value: object) -> Array:
    """Floats, so that no arithmetic overflows. True and False are 1 and 0. A scalar stays one."""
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


def as_vector(value: object) -> Array:
    numbers = as_numbers(value)
    if np.ndim(numbers) != 1:
        raise TypeError("its first argument must be a column")
    return numbers


def as_count(value: object, name: str, most: int) -> int:
    if not (isinstance(value, int | float) and value == int(value) and 1 <= value <= most):
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}")
    return int(value)
