"""Every kind of model, by every public name of `Fit`, by every source of data.

Each cell is what an independent oracle says, or a `ModelError` that explains itself. To be quick,
the kinds take turns at most of the sources. GLMFIT_SEEDS=0:4 runs every pair.
"""

import pickle
from contextlib import nullcontext
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import glmfit
from tests.contract import designs, predictors
from tests.contract.cells import ATOL, CELLS, RTOL, saved
from tests.contract.kinds import DATA, KINDS, NEW, WITHOUT_ROWS, arrays
from tests.support import seeds

KINDS = KINDS | designs.KINDS | predictors.KINDS


def as_is(fit):
    return fit


# How to open a frame or the folder of its files, and what then happens to the fit.
SOURCES = {
    "pandas": (lambda frame, folder: frame, as_is),
    "polars": (lambda frame, folder: pl.from_pandas(frame), as_is),
    "arrow": (lambda frame, folder: pa.Table.from_pandas(frame), as_is),
    "dict": (lambda frame, folder: arrays(frame), as_is),
    "lazyframe": (lambda frame, folder: pl.scan_parquet(folder / "*.parquet"), as_is),
    "dataset": (lambda frame, folder: ds.dataset(folder), as_is),
    "dask": (lambda frame, folder: dd.from_pandas(frame, npartitions=2), as_is),
    "saved": (lambda frame, folder: frame, saved),
    "pickled": (lambda frame, folder: frame, lambda fit: pickle.loads(pickle.dumps(fit))),
}
IN_TURN = [
    ["pandas"],
    ["saved"],
    ["polars", "arrow", "dict", "pickled"],
    ["lazyframe", "dataset", "dask"],
]
PAIRS = {
    f"{name}-{source}": (kind, source)
    for k, (name, kind) in enumerate(KINDS.items())
    for group in IN_TURN
    for source in (group[(k + seed) % len(group)] for seed in seeds(1))
}
COLLECTORS = {
    pl.LazyFrame: lambda lazy: lazy.collect().to_pandas(),
    ds.Scanner: lambda lazy: lazy.to_table().to_pandas(),
    dd.DataFrame: lambda lazy: lazy.compute(),
    dd.Series: lambda lazy: lazy.compute(),
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The training rows and the new ones, each as a frame and a folder of two files."""
    pairs = [(frame, tmp_path_factory.mktemp("rows")) for frame in (DATA, NEW)]
    for frame, folder in pairs:
        frame[:20].to_parquet(folder / "0.parquet", index=False)
        frame[20:].to_parquet(folder / "1.parquet", index=False)
    with dask.config.set(scheduler="synchronous"):
        yield pairs


@cache
def expected(kind, name):
    with np.errstate(all="ignore"):
        return kind.expects.get(name, CELLS[name].expect)(kind.oracle)


def assert_matches(got, want):
    if collect := COLLECTORS.get(type(got)):  # which has no index, and no bare columns
        got = collect(got)
        if isinstance(want, pd.Series | pd.DataFrame):
            got = got.set_axis(want.index)
        if isinstance(want, pd.Series):
            got = pd.DataFrame(got).iloc[:, -1]
    if callable(want):
        with np.errstate(all="ignore"):
            want(got)
    elif isinstance(want, dict | pd.DataFrame):
        for name in want:
            try:
                assert_matches(got[name], want[name])
            except AssertionError as error:
                error.add_note(f"in {name}")
                raise
    elif isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_matches(*pair)
    elif want is None:
        assert got is None
    else:
        if isinstance(want, pd.Series):
            assert list(got.index) == list(want.index)
        got, want = (pd.Series(np.atleast_1d(values)) for values in (got, want))
        assert got.isna().tolist() == want.isna().tolist()
        if pd.api.types.is_numeric_dtype(want):
            np.testing.assert_allclose(got.dropna().astype(float), want.dropna(), RTOL, ATOL)
        else:
            assert got.dropna().tolist() == want.dropna().tolist()


def check(kind, name, fit, new, source):
    cell = CELLS[name]
    arguments = (fit, new) if cell.takes_data else (fit,)
    is_moot = name == "proportional_odds_test" and kind.names[0] != "ordinal"
    refused = kind.refuses | kind.by_source.get(source, set())
    is_moot = is_moot or (name in kind.expects and kind.expects[name] is None)
    if is_moot or refused & {name, name.split()[0]} or (cell.needs_rows and source == "saved"):
        with pytest.raises(glmfit.ModelError, match=r"(\S+ ){6}"):  # with a reason
            cell.ask(*arguments)
    elif source == "saved" and kind.by_source is WITHOUT_ROWS and name == "marginal_means new":
        want = expected(kind, name)[["estimate"]].assign(std_error=np.nan)  # errors need the rows
        assert_matches(cell.ask(*arguments), want)
    else:
        assert_matches(cell.ask(*arguments), expected(kind, name))


@pytest.mark.parametrize(("kind", "source"), PAIRS.values(), ids=PAIRS)
def test_every_cell(kind, source, tables):
    opened, afterwards = SOURCES[source]
    data, new = (opened(*pair) for pair in tables)
    if "strata(" in kind.formula and source in IN_TURN[-1]:
        with pytest.raises(glmfit.ModelError, match="each set whole"):
            glmfit.glm(kind.formula, data, **kind.options)
        return
    with pytest.warns(kind.warns) if kind.warns else nullcontext():
        fit = glmfit.glm(kind.formula, data, **kind.options)
    fit = afterwards(fit)
    assert (fit.formula, fit.family.name, fit.link.name) == (kind.formula, *kind.names)

    failures = []
    for name in CELLS:
        try:
            check(kind, name, fit, new, source)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"in the cell {name!r}")
            failures.append(error)
    if failures:
        raise BaseExceptionGroup("Cells that break the contract", failures)


def test_every_public_name_has_a_cell():
    fit = glmfit.logit("y ~ x", DATA)
    public = {name for name in dir(fit) if not name.startswith("_")}
    assert public == {name.split()[0] for name in CELLS} | {"formula", "family", "link"}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_kind_names_only_real_cells(kind):
    assert {*kind.refuses, *kind.expects} <= {*CELLS, *(name.split()[0] for name in CELLS)}
