"""The kinds of column that a formula works with: numbers, factors and bases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from itertools import compress
from typing import Literal, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import pyarrow as pa

from glmfit.support.arrays import Array, Label, even_sample

type Origin = Literal["text", "sorted", "declared", "logical"]
NUMERIC = ("floating", "integer", "integer-na", "mixed-integer-float", "decimal", "empty")
LONG = 2**53  # from here on, floats cannot tell every integer from the next
MIDNIGHT = " 00:00:00"


@dataclass(frozen=True, eq=False)
class Factor:
    """Codes into `levels`, with -1 for a missing value.

    The origin is "text" for plain strings, which may be numbers gone wrong; "sorted" where a factor
    was asked for; "declared" where its order was given too; and "logical" for [False, True].
    """

    codes: Array
    levels: Sequence[Label]
    origin: Origin
    contrast: object = None
    reference: Label | None = None  # a level to put first
    is_nominal: bool = False  # whether it is a category that its library calls unordered

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Factor:
        return replace(self, codes=self.codes[rows])

    def copy(self) -> Factor:
        return replace(self, codes=self.codes.copy())

    def lookup(self, per_level: ArrayLike, missing: float) -> Array:
        """Each row's entry in a table with one entry per level."""
        table = np.asarray(per_level)
        return np.append(table, np.asarray(missing, table.dtype)).take(self.codes)

    def used(self, rows: Array | None) -> list[Label]:
        """The levels that occur in these rows, of which none is missing."""
        codes = self.codes if rows is None else self.codes[rows]
        sample = 100 * len(self.levels) + 2000
        counts: Array = np.zeros(1)
        if len(codes) > 4 * sample:  # usually a sample already shows them all
            counts = np.bincount(codes[even_sample(len(codes), sample)], minlength=len(self.levels))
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

    def __getitem__(self, rows: slice | Array) -> Basis:
        return replace(self, columns=[column[rows] for column in self.columns])

    def copy(self) -> Basis:
        return replace(self, columns=[column.copy() for column in self.columns])

    @classmethod
    def numbered(cls, columns: Sequence[Array] | Array, first: int = 1) -> Basis:
        return cls(list(columns), [str(first + j) for j in range(len(columns))])


# An array holds numbers, with NaN for a missing one. A Series holds anything else: dates, or long
# integers that no array could hold exactly.
type Column = Array | Factor | Basis | pd.Series
COLUMN_TYPES = (np.ndarray, Factor, Basis, pd.Series)


def label(value: object) -> Label:
    """One spelling for a level, whatever its dtype: 2.0 is 2, and an interval is its text."""
    if isinstance(value, np.float32 | np.float16):
        value = as_written(np.array(value))[()]
    if isinstance(value, np.datetime64 | date):
        return str(pd.Timestamp(value)).removesuffix(MIDNIGHT)
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, str | int) else str(value)


def as_written(numbers: Array) -> Array:
    """Narrow floats as the short decimals that they stand for: 0.1, and not 0.10000000149."""
    if numbers.dtype.kind != "f" or numbers.dtype.itemsize >= 8:
        return numbers
    exact = written = numbers.astype(float)
    sure_digits = np.finfo(numbers.dtype).precision
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(abs(exact)))
        for digits in (sure_digits + 1, sure_digits):
            scale = 10.0 ** np.maximum(digits - 1 - exponent, 0)
            rounded = np.rint(exact * scale) / scale
            written = np.where(rounded.astype(numbers.dtype) == numbers, rounded, written)
    return written


def has_long(numbers: Array) -> bool:
    return bool(((numbers >= LONG) | (numbers <= -LONG)).any())


def holds_integers(column: object) -> bool:
    if isinstance(column, pd.Series):
        return pd.api.types.infer_dtype(column) in ("integer", "empty")
    return isinstance(column, np.ndarray) and column.dtype.kind in "iu"


def is_long(column: object) -> bool:
    """Whether it holds integers that floats would merge, such as 64-bit identifiers."""
    return holds_integers(column) and (not isinstance(column, np.ndarray) or has_long(column))


def as_floats(series: pd.Series) -> Array:
    return series.to_numpy(float, na_value=np.nan)


def sort_key(level: Label) -> tuple[bool, Label]:
    return isinstance(level, str), level


def code_type(levels: int) -> type:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def logical(truth: ArrayLike, missing: Array | None = None) -> Factor:
    codes = np.asarray(truth, dtype=bool).view(np.int8)
    if missing is not None and missing.any():
        codes = np.where(missing, np.int8(-1), codes)
    return Factor(codes, (False, True), "logical")


def factorize(values: Array | pd.Series, origin: Origin) -> Factor:
    codes, levels = pd.factorize(values)
    return Factor(codes.astype(code_type(len(levels))), labels_of(levels), origin)


def as_factor(column: Column) -> Factor:
    return column if isinstance(column, Factor) else factorize(column, "sorted")


def has_labels(column: object) -> TypeGuard[Factor]:
    return isinstance(column, Factor) and column.origin != "logical"


def combinations(codes: Sequence[Array], sizes: Sequence[int]) -> tuple[Array, Array]:
    """A code for each combination that occurs, or -1 if a part is missing; and a row of each."""
    is_known = np.logical_and.reduce([own >= 0 for own in codes])
    cells = np.zeros(np.count_nonzero(is_known), np.int64)
    for own, size in zip(codes, sizes, strict=True):  # renumbered each time, so as not to overflow
        cells = pd.factorize(cells * size + own[is_known])[0]
    examples = np.zeros(cells.max(initial=-1) + 1, np.intp)
    examples[cells] = np.flatnonzero(is_known)
    crossed = np.full(len(is_known), -1, np.int32)
    crossed[is_known] = cells
    return crossed, examples


def labels_of(levels: Array | pd.Index) -> list[Label]:
    listed = (as_written(np.asarray(levels)) if levels.dtype.kind == "f" else levels).tolist()
    return listed if set(map(type, listed)) <= {str, int} else list(map(label, listed))


def from_pandas(series: pd.Series) -> Column:
    """Shares memory with the Series where it can."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return logical(series.to_numpy()) if dtype.kind == "b" else series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        levels = labels_of(dtype.categories)
        return Factor(series.array.codes, levels, "declared", is_nominal=not dtype.ordered)
    if isinstance(dtype, pd.ArrowDtype):
        arrow = series.array.__arrow_array__()
        if hasattr(arrow.type, "index_type"):
            return from_dictionary(arrow, "sorted")
        if arrow.type in ("string", "large_string", "string_view"):
            return from_dictionary(arrow, "text")
        if dtype.kind not in "fiub":
            return from_pandas(arrow.to_pandas(date_as_object=False))
    kind = "string" if isinstance(dtype, pd.StringDtype) else pd.api.types.infer_dtype(series)
    if kind == "string":
        return factorize(series, "text")
    if kind == "boolean":
        missing = series.isna().to_numpy()
        return logical(np.where(missing, False, series.to_numpy(object)), missing)
    series = series.reset_index(drop=True)
    if kind in NUMERIC:
        return _from_numbers(series)
    if kind in ("mixed", "mixed-integer") and any(isinstance(cell, str) for cell in series):
        return factorize(series.map(str, na_action="ignore"), "text")
    if dtype == np.dtype(object) and series.isna().all():
        return np.full(len(series), np.nan)
    if dtype == np.dtype(object) and kind in ("date", "datetime", "timedelta"):  # to have .dt
        return pd.to_datetime(series) if kind == "date" else series.infer_objects()
    return series


def _from_numbers(series: pd.Series) -> Column:
    """Nullable, Arrow-backed or Python numbers."""
    dtype = series.dtype
    if dtype.kind == "f":
        return series.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=np.nan)
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(np.int64 if dtype.kind == "i" else np.uint64)
    floats = as_floats(series)
    if not has_long(floats):
        return floats
    if dtype.kind not in "iu":
        series = pd.Series([None if pd.isna(x) else label(x) for x in series], dtype=object)
    return series if holds_integers(series) else floats


def from_dictionary(arrow: pa.ChunkedArray, origin: Origin) -> Factor:
    """An ordered dictionary is "declared", whatever the origin given. It may hold a null."""
    encoded, entries = arrow.dictionary_encode(), None
    position: dict[Label, int] = {}
    parts: list[Array] = [np.zeros(0, np.int8)]
    for chunk in encoded.chunks:
        if entries is None or not chunk.dictionary.equals(entries):
            entries = chunk.dictionary
            own = factorize(entries.to_pandas(integer_object_nulls=True), origin)
            places = [position.setdefault(level, len(position)) for level in own.levels]
            recoded = own.lookup(np.array(places, code_type(len(position))), -1)
            is_same = np.array_equal(recoded, np.arange(len(entries)))
        indices = chunk.indices.cast("int32").fill_null(-1) if chunk.null_count else chunk.indices
        codes = indices.to_numpy()
        codes = codes if is_same else np.append(recoded, -1).take(codes)
        parts.append(codes.astype(recoded.dtype))
    codes, levels = np.concatenate(parts), list(position)
    is_ordered = encoded.type.ordered
    return Factor(codes, levels, "declared" if is_ordered else origin, is_nominal=not is_ordered)


def to_pandas(column: object, floats: bool = True) -> pd.Series:
    """What a user's own function or a pandas method is given. Other values pass through."""
    if isinstance(column, np.ndarray):
        may_overflow = floats and column.dtype.kind != "f" and not is_long(column)
        return pd.Series(column, dtype=float if may_overflow else None, copy=True)
    if isinstance(column, Basis):
        return pd.DataFrame(dict(zip(column.labels, column.columns, strict=True)))
    if not isinstance(column, Factor):
        return column.copy() if isinstance(column, pd.Series) else column
    if column.origin == "logical":
        return pd.Series(column.codes > 0)
    is_declared = column.origin == "declared"
    is_ordered = is_declared and not column.is_nominal
    categories = pd.Series(pd.Categorical.from_codes(column.codes, list(column.levels), is_ordered))
    if is_declared:
        return categories
    if categories.hasnans:
        return pd.Series(column.lookup(np.array(column.levels, object), np.nan), dtype=object)
    return categories.astype(categories.cat.categories.dtype)


def is_missing(column: Column) -> Array:
    if isinstance(column, Factor):
        return column.codes < 0
    if isinstance(column, Basis):
        return any_missing(column.columns)
    return np.isnan(column) if isinstance(column, np.ndarray) else column.isna().to_numpy()


def any_missing(columns: Iterable[Column]) -> Array:
    return np.logical_or.reduce(list(map(is_missing, columns)))


def is_untyped(column: object) -> bool:
    """With no value in it, a column of text or dates may be stored as numbers, and the reverse."""
    if isinstance(column, Factor):
        return not column.levels
    if not isinstance(column, np.ndarray) or column.dtype.kind != "f":
        return False
    return all(np.isnan(part).all() for part in (column[:9], column))


def masked(column: Column, missing: Array) -> Column:
    if not missing.any():
        return column
    if isinstance(column, Factor):
        return replace(column, codes=np.where(missing, -1, column.codes))
    if isinstance(column, Basis):
        return Basis([np.where(missing, np.nan, x) for x in column.columns], column.labels)
    if isinstance(column, np.ndarray):
        return np.where(missing, np.nan, column)
    return column.mask(missing)


def select(column: Column, rows: slice | Array) -> Column:
    if isinstance(column, pd.Series):
        return column.iloc[rows].reset_index(drop=True)
    return column[rows]
