"""Parquet that is streamed from disk, and a Dask cluster on this machine."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Race
from benchmarks.workloads import simulate

FILE_ROWS = 1_000_000
FOLDER = Path(tempfile.gettempdir(), "glmfit-benchmark")  # 4 GB, kept between runs


def parquet(files):
    """Each file is a resample of one population, with 10 numbers and 4 text factors."""

    def setup(seed):
        paths = [FOLDER / f"{seed}-{k:03}.parquet" for k in range(files)]
        FOLDER.mkdir(exist_ok=True)
        if missing := [path for path in paths if not path.exists()]:
            w = simulate(seed, 4 * FILE_ROWS, 10, [5, 12, 30, 100])
            data = w.data.astype(dict.fromkeys(w.factors, "str"))
            for path in missing:
                rows = data.sample(FILE_ROWS, random_state=paths.index(path))
                rows.to_parquet(path, index=False, row_group_size=FILE_ROWS // 4)
        return list(map(str, paths))

    return setup


def streamed(library):
    def prepare(paths):
        import polars as pl
        import pyarrow.dataset as ds

        import glmfit

        opened = pl.scan_parquet if library == "polars" else ds.dataset
        return lambda: glmfit.logit("y ~ .", opened(paths)).params["x0"]

    return {"glmfit": prepare}


def scanned(paths):
    """One reading by Arrow with no fit, and one fit in memory with no reading."""
    import pandas as pd
    import pyarrow.dataset as ds

    import glmfit

    def call():
        for _ in ds.dataset(paths).to_batches():
            pass
        return glmfit.logit("y ~ .", data).params["x0"]

    data = pd.read_parquet(paths)
    return call


def on_cluster(seed):
    """Two worker processes, each already holding its share of 4M rows by 20 numbers."""
    import dask.dataframe as dd
    from distributed import Client, wait

    w = simulate(seed, 4_000_000, 20)
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    frame = dd.from_pandas(w.data, npartitions=8).persist()
    wait(frame)
    return client, frame, w.numbers


def ours(problem):
    import glmfit

    return lambda: glmfit.logit("y ~ .", problem[1]).params["x0"]


def dask_glm(solver):
    """It gives no standard errors."""

    def prepare(problem):
        from dask_glm import algorithms
        from distributed import wait

        _, frame, numbers = problem
        x = frame[numbers].assign(one=1.0).to_dask_array(lengths=True).persist()
        y = frame["y"].to_dask_array(lengths=True).persist()
        wait([x, y])
        return lambda: np.asarray(getattr(algorithms, solver)(x, y, regularizer=None))[0]

    return prepare


RACES = {
    **{
        f"{library}, {files}M rows": Race(
            "Parquet, 10 numbers, 4 factors", parquet(files), streamed(library)
        )
        for library in ("polars", "arrow")
        for files in (10, 50)
    },
    "floor, 10M rows": Race("One scan, and the fit in memory", parquet(10), {"glmfit": scanned}),
    "dask": Race(
        "4M rows, 20 numbers, two workers",
        on_cluster,
        {"glmfit": ours}
        | {f"dask-glm {solver}": dask_glm(solver) for solver in ("newton", "lbfgs")},
    ),
}
