"""What values for each row come as."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import polars as pl
    import pyarrow.dataset as ds

# Pandas for data in memory, and otherwise the data's own lazy form.
RowTable: TypeAlias = (
    "pd.Series | pd.DataFrame | pl.LazyFrame | ds.Scanner | dd.Series | dd.DataFrame"
)
