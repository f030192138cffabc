"""A Polars or Arrow column as one of the kinds in `values`."""

from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.stable.v2.typing import IntoSeries
lazy import polars as pl

from glmfit.support.arrays import Array
from glmfit.tables import values
from glmfit.tables.values import Column, Factor, Origin

STORED_IN_UTC = "stored in UTC"  # a key of `attrs`: models from version 1 files read such times so


def from_narwhals(series: nw.Series[IntoSeries], declared: bool = False) -> Column:
    """`declared` says that a dictionary's entries are in an order that their owner chose."""
    dtype = series.dtype
    if dtype.is_numeric():
        return _numbers(series)
    if dtype == nw.Boolean:
        missing = series.is_null().to_numpy() if series.null_count() else None
        return values.logical(series.fill_null(False).to_numpy(), missing)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        origin: Origin = "text" if dtype == nw.String else "declared" if declared else "sorted"
        if series.implementation.is_polars():
            return _polars_factor(series, origin)
        return values.from_dictionary(series.to_native(), origin)
    if series.implementation.is_pyarrow() and dtype not in (nw.Date, nw.Datetime):
        return values.from_pandas(pd.Series(pd.arrays.ArrowExtensionArray(series.to_native())))
    cells = pd.Series(series.to_list() if dtype.is_nested() else series.to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        cells = cells.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
        cells.attrs[STORED_IN_UTC] = True
        return cells
    return values.from_pandas(cells)


def _numbers(series: nw.Series[IntoSeries]) -> Column:
    dtype = series.dtype
    fits_numpy = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if dtype.is_float() or (fits_numpy and not series.null_count()):
        return series.to_numpy()
    floats = (series if fits_numpy else series.cast(nw.Float64)).to_numpy()
    if not values.has_long(floats):
        return floats.astype(float, copy=False)
    if fits_numpy:
        return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), np.isnan(floats)))
    return values.from_pandas(pd.Series(series.to_list(), dtype=object))


def _polars_factor(series: nw.Series[IntoSeries], origin: Origin) -> Factor:
    native, is_enum = cast("pl.Series", series.to_native()), series.dtype == nw.Enum
    if not is_enum:
        enum = nw.get_native_namespace(series).Enum
        native = native.cast(enum(native.unique().drop_nulls().cast(str)))
    levels, codes = cast("pl.Enum", native.dtype).categories.to_list(), native.to_physical()
    codes = codes.cast(int).fill_null(-1) if series.null_count() else codes
    narrow: Array = codes.to_numpy().astype(values.code_type(len(levels)))
    return Factor(narrow, levels, "declared" if is_enum else origin)
