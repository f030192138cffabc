"""A folder of Parquet files, as each library opens it."""

import dask.dataframe as dd
import polars as pl
import pyarrow.dataset as ds

OPENERS = {
    "polars": pl.scan_parquet,
    "arrow": lambda folder: ds.dataset(folder, partitioning="hive"),
    "dask": dd.read_parquet,
}
COLLECTORS = {
    pl.LazyFrame: lambda lazy: lazy.collect().to_pandas(),
    ds.Scanner: lambda lazy: lazy.to_table().to_pandas(),
    dd.DataFrame: lambda lazy: lazy.compute(),
    dd.Series: lambda lazy: lazy.compute().to_frame(),
}


def collect(lazy):
    return COLLECTORS[type(lazy)](lazy)


def write(data, folder):
    """The second file is empty."""
    ends = [0, len(data) // 3, len(data) // 3, 2 * len(data) // 3, len(data)]
    for k in range(4):
        data[ends[k] : ends[k + 1]].to_parquet(folder / f"part{k}.parquet", index=False)
    return folder
