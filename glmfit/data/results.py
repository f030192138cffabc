"""What values for each row come as."""

import pandas as pd
lazy import dask.dataframe as dd
lazy import polars as pl
lazy import pyarrow.dataset as ds

# Pandas for data in memory, and otherwise the data's own lazy form.
type RowTable = pd.Series | pd.DataFrame | pl.LazyFrame | ds.Scanner | dd.Series | dd.DataFrame
