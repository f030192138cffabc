"""Large columns stay shared with their owner, so an edit must be noticed."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmfit
from glmfit import DataError

ROWS = 130_003
LIBRARIES = [pl.DataFrame, pa.table, lambda arrays: pd.DataFrame(arrays, copy=False)]


@pytest.fixture
def arrays():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, ROWS))
    x[5] = np.nan
    return {"x": x, "y": y, "k": random.integers(1, 4, ROWS), "z": random.uniform(1, 2, ROWS)}


def negate(values):
    values *= -1


def swap_two(values):
    ends = [np.nanargmin(values), np.nanargmax(values)]
    values[ends] = values[ends[::-1]]


def nudge_the_last(values):
    values[-1] = np.nextafter(values[-1], 9) if values.dtype == float else values[-1] + 1


@pytest.mark.parametrize("library", LIBRARIES)
def test_any_edit_to_a_shared_column_is_noticed(arrays, library):
    data = library(arrays)
    path = glmfit.path("y ~ x + k + log(z)", data, alphas=[0.1])
    for name, values in arrays.items():
        for edit in (negate, swap_two, nudge_the_last):
            original = values.copy()
            edit(values)
            if np.shares_memory(values, data[name].to_numpy()):
                with pytest.raises(DataError, match=f"changed since the fit, in '{name}':"):
                    path.deviance  # noqa: B018
            values[:] = original
    assert path.deviance.equals(glmfit.path("y ~ x + k + log(z)", arrays, alphas=[0.1]).deviance)


def test_every_result_that_reads_rows_checks_them(arrays):
    fit = glmfit.glm("y ~ x + k + z", pl.DataFrame(arrays))
    negate(arrays["z"])
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        for name in "deviance llf history fittedvalues summary predict drop1 evaluate".split():
            with pytest.raises(DataError, match="changed"):
                getattr(each, name)()
    negate(arrays["z"])
    assert fit.deviance == glmfit.glm("y ~ x + k + z", arrays).deviance
