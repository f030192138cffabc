"""pandas methods in a formula: alike for every storage, and with results of bounded size.

A `path` is a method's name, after that of its accessor if it has one, as in ("str", "lower").
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np
import pandas as pd

from glmfit.formula.transforms.arguments import NotNumericError, as_numbers
from glmfit.formula.transforms.patterns import check_patterns
from glmfit.support.arrays import Array
from glmfit.tables import values
from glmfit.tables.values import COLUMN_TYPES, Column, Factor, as_factor, has_labels, label

RECODERS = ("map", "replace", "fillna")
ARITHMETIC = ("cumsum", "pow")  # which on text or Python's integers could grow without end
LONGEST_LABEL = 500  # that a method may make of a shorter one
type Arguments = list[object]
type Options = dict[str, object]


def attribute(owner: Column, path: tuple[str, ...]) -> object:
    return reduce(getattr, path, _series(owner, path))


def _series(owner: Column, path: tuple[str, ...]) -> pd.Series:
    series = values.to_pandas(owner)
    if isinstance(owner, Factor) and owner.origin == "logical":
        return series.astype("boolean").mask(owner.codes < 0)
    if isinstance(owner, Factor) and path[0] in ("where", "mask"):
        return series.astype(object)  # a category would refuse a new label
    return series


def call(owner: object, path: tuple[str, ...], arguments: Arguments, options: Options) -> object:
    if not isinstance(owner, COLUMN_TYPES):
        raise TypeError(f".{path[-1]} is a method of columns")
    name, given = ".".join(path), [*arguments, *options.values()]
    if values.is_untyped(owner) and (len(path) > 1 or name == "astype"):
        return np.full(len(owner), np.nan)
    if name == "astype":
        return _converted(owner, *arguments, **options)
    if name == "isin":
        return is_in(owner, *cast(list[Iterable[object]], given))
    if name == "shift" and any(np.asarray(x).ndim for x in given):
        raise TypeError("shift takes one number of rows")
    check_patterns(owner, path, arguments, options)
    if name in ARITHMETIC:
        owner, arguments = as_numbers(owner), list(map(as_numbers, arguments))
    is_recoded = name in RECODERS and (has_labels(owner) or values.is_long(owner))
    if path[0] == "str" or (is_recoded and not any(isinstance(x, COLUMN_TYPES) for x in given)):
        return _by_level(owner, path, arguments, options)
    options = {key: values.to_pandas(x) for key, x in options.items()}
    return reduce(getattr, path, _series(owner, path))(*map(values.to_pandas, arguments), **options)


def is_in(column: Column, members: Iterable[object]) -> Array:
    if isinstance(column, Factor) or values.is_long(column):
        factor, wanted = as_factor(column), set(map(label, members))
        has_na = any(map(pd.isna, members))
        return factor.lookup(np.array([x in wanted for x in factor.levels], bool), has_na)
    series = values.to_pandas(column)
    if series.dtype.kind in "mM":  # which may be given as text
        return np.logical_or.reduce([(series == member).to_numpy() for member in members])
    return series.isin(members).to_numpy()


def _converted(owner: Column, dtype: object, copy: object = None, errors: object = None) -> Column:
    """The last two are pandas' options. A value that cannot be converted is always an error."""
    target = pd.api.types.pandas_dtype(dtype) if isinstance(dtype, str | type) else None
    is_text = dtype in (str, "str", "string")
    if not is_text and getattr(target, "kind", "") not in tuple("biufmMO"):
        raise TypeError("astype takes float, int, bool, str, 'category' or a type of date")
    is_number = getattr(target, "kind", "") in "iuf"
    if isinstance(owner, pd.Series) and not values.holds_integers(owner):
        if is_number:
            raise NotNumericError(
                "the number behind a time depends on the unit that it is stored in, unlike that "
                "from (t - pd.Timestamp('2000-01-01')).dt.days or .dt.total_seconds()"
            )
        if not is_text:
            return owner.astype(dtype)
    if is_number and isinstance(owner, np.ndarray) and owner.dtype.kind == "f":
        known = pd.Series(owner).dropna()
        return known.astype(dtype).reindex(range(len(owner)))
    # By level, so that 2 is spelled "2" whether or not a missing value has made floats of it.
    return _by_level(owner, ("astype",), [dtype], {})


def _by_level(
    owner: Column, path: tuple[str, ...], arguments: Arguments, options: Options
) -> Column:
    """A method of each distinct value. Recoding keeps a declared order."""
    factor = as_factor(owner)
    fills = path == ("fillna",)
    cells = pd.Series([*factor.levels, *[None] * fills], dtype=object)
    if path[-1] == "replace":
        _check_length([arguments, options])
    result = values.from_pandas(reduce(getattr, path, cells)(*arguments, **options))
    if isinstance(result, Factor):
        _check_length(list(result.levels), max(map(len, map(str, factor.levels)), default=0))
        if path[0] in RECODERS and factor.origin == "declared" and has_labels(result):
            result = replace(result, origin="declared", is_nominal=factor.is_nominal)
    if not len(result):
        return np.full(len(factor), np.nan)
    rows = values.select(result, factor.codes)
    if isinstance(rows, np.ndarray) and values.is_long(rows):
        rows = pd.Series(rows).convert_dtypes()
    return rows if fills else values.masked(rows, factor.codes < 0)


def _check_length(value: object, before: int = 0) -> None:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_length(item, before)
    elif isinstance(value, str) and len(value) > max(before, LONGEST_LABEL):
        raise ValueError(f"it makes labels of over {LONGEST_LABEL} characters")
