"""The kinds of column that a formula works with: numbers, factors and bases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glmfit.support.arrays import Array, spread

Label: TypeAlias = str | int | float | bool
NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True, eq=False)
class Factor:
    """Codes into `levels`, with -1 for a missing value.

    The origin is "text" for plain strings, which may be numbers gone wrong; "sorted" where a factor
    was asked for; "declared" where its order was given too; and "logical" for [False, True].
    """

    codes: Array
    levels: Sequence[Label]
    origin: Literal["text", "sorted", "declared", "logical"]
    contrast: Any = None
    reference: Label | None = None  # a level to put first

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Factor:
        return replace(self, codes=self.codes[rows])

    def copy(self) -> Factor:
        return replace(self, codes=self.codes.copy())

    def lookup(self, per_level: Any, missing: Any) -> Array:
        """Each row's entry in a table with one entry per level."""
        table = np.asarray(per_level)
        return np.append(table, np.asarray(missing, table.dtype)).take(self.codes)

    def used(self, rows: Array | None) -> list[Label]:
        """The levels that occur in these rows, of which none is missing."""
        codes = self.codes if rows is None else self.codes[rows]
        sample = 100 * len(self.levels) + 2000
        counts: Array = np.zeros(1)
        if len(codes) > 4 * sample:  # usually a sample already shows them all
            counts = np.bincount(codes[spread(len(codes), sample)], minlength=len(self.levels))
        if not counts.all():
            counts = np.bincount(codes, minlength=len(self.levels))
        return list(self.levels if counts.all() else compress(self.levels, counts))


@dataclass(frozen=True, eq=False)
class Basis:
    """Several numeric columns that one expression yields."""

    columns: Sequence[Array]
    labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Any) -> Basis:
        return Basis([column[rows] for column in self.columns], self.labels)

    @classmethod
    def numbered(cls, columns: Any, first: int = 1) -> Basis:
        return cls(list(columns), [str(first + j) for j in range(len(columns))])


# An array holds numbers, with NaN for a missing one. A Series holds anything else, such as dates.
Column: TypeAlias = "Array | Factor | Basis | pd.Series[Any]"
COLUMN_TYPES = (np.ndarray, Factor, Basis, pd.Series)


def label(value: Any) -> Label:
    """One spelling for a level, whatever its dtype: 2.0 is 2, and an interval is its text."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, str | int) else str(value)


def sort_key(level: Label) -> tuple[bool, Any]:
    return isinstance(level, str), level


def code_type(levels: int) -> type:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def logical(truth: Any, missing: Any = None) -> Factor:
    codes = np.asarray(truth, dtype=bool).view(np.int8)
    if missing is not None and missing.any():
        codes = np.where(missing, np.int8(-1), codes)
    return Factor(codes, (False, True), "logical")


def factorize(values: Any, origin: Literal["text", "sorted"]) -> Factor:
    codes, levels = pd.factorize(values)
    return Factor(codes.astype(code_type(len(levels))), labels_of(levels), origin)


def labels_of(levels: Any) -> list[Label]:
    listed: list[Label] = levels.tolist()
    return listed if set(map(type, listed)) <= {str, int} else list(map(label, listed))


def from_pandas(series: pd.Series[Any]) -> Column:
    """Shares memory with the Series where it can."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return from_numpy(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        return Factor(series.array.codes, labels_of(dtype.categories), "declared")
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return factorize(series.astype(object), "sorted")
    kind = "string" if isinstance(dtype, pd.StringDtype) else pd.api.types.infer_dtype(series)
    if kind == "string":
        return factorize(series, "text")
    if kind == "boolean":
        missing = series.isna().to_numpy()
        return logical(np.where(missing, False, series.to_numpy(object)), missing)
    if kind == "integer" and dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(np.int64)
    if kind in (*NUMERIC_OBJECTS, "integer-na"):
        return series.to_numpy(float, na_value=np.nan)
    if kind in ("mixed", "mixed-integer") and any(isinstance(cell, str) for cell in series):
        return factorize(series.map(str, na_action="ignore"), "text")
    return series.reset_index(drop=True)


def from_numpy(array: Array) -> Column:
    if array.dtype.kind in "fiu":
        return array
    return logical(array) if array.dtype.kind == "b" else from_pandas(pd.Series(array))


def to_pandas(column: Any, floats: bool = True) -> Any:
    """What a user's own function or a pandas method is given. Other values pass through."""
    if isinstance(column, np.ndarray):
        return pd.Series(column, dtype=float if floats else None, copy=True)
    if isinstance(column, Basis):
        return pd.DataFrame(dict(zip(column.labels, column.columns, strict=True)))
    if not isinstance(column, Factor):
        return column.copy() if isinstance(column, pd.Series) else column
    if column.origin == "logical":
        return pd.Series(column.codes > 0)
    categories = pd.Series(pd.Categorical.from_codes(column.codes, list(column.levels)))
    return (
        categories
        if column.origin == "declared"
        else categories.astype(
            categories.cat.categories.dtype if not categories.hasnans else object
        )
    )


def is_missing(column: Column) -> Array:
    if isinstance(column, Factor):
        return column.codes < 0
    if isinstance(column, Basis):
        return np.logical_or.reduce([np.isnan(values) for values in column.columns])
    return np.isnan(column) if isinstance(column, np.ndarray) else column.isna().to_numpy()


def masked(column: Column, missing: Array) -> Column:
    if not missing.any():
        return column
    if isinstance(column, Factor):
        return replace(column, codes=np.where(missing, -1, column.codes))
    if isinstance(column, Basis):
        return Basis([np.where(missing, np.nan, x) for x in column.columns], column.labels)
    return (
        np.where(missing, np.nan, column)
        if isinstance(column, np.ndarray)
        else column.mask(missing)
    )


def select(column: Column, rows: Any) -> Column:
    return (
        column.iloc[rows].reset_index(drop=True) if isinstance(column, pd.Series) else column[rows]
    )
