"""A result is that of the data that were fitted, or says that they changed."""

from contextlib import nullcontext

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from distributed import Client

import glmfit
from glmfit import DataError
from glmfit.data.batches import as_table
from glmfit.data.fingerprint import Fingerprint
from tests.data.sources import collect, write
from tests.support import assert_close, simulated

DATA = simulated(4000)
EDITS = {
    "one predictor": lambda d: d.assign(x=d.x.mask(d.index == 3000, d.x + 1e-4)),
    "swapped cells": lambda d: d.assign(x=d.x.to_numpy()[[1, 0, *range(2, len(d))]]),
    "signs": lambda d: d.assign(x=-d.x, z=-d.z),
    "new level": lambda d: d.assign(h=d.h.mask(d.index == 3, "new")),
    "missing": lambda d: d.assign(z=d.z.mask(d.index == 3)),
    "row fewer": lambda d: d[:-1],
    "column gone": lambda d: d.drop(columns="x"),
}


def in_process():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    return Client(processes=False, n_workers=1, scheduler_kwargs={"dashboard": False}, **local)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_changes_the_fingerprint(edit):
    before, after = (Fingerprint.of(as_table(data)) for data in (DATA, EDITS[edit](DATA)))
    assert not after.matches(before)


def test_order_batches_and_rounding_do_not():
    data = DATA.assign(id=pd.array(2**60 + DATA.k, "Int64"), x=DATA.x.mask(DATA.k == 1, 0))
    data["id"] = data["id"].mask(data.index == 0)
    whole = Fingerprint.of(as_table(data))
    shuffled = data.assign(x=data.x + 0.3 - 0.1 - 0.2).sample(frac=1, random_state=0)
    parts = (Fingerprint.of(as_table(part)) for part in (shuffled[:7], shuffled[7:]))
    assert sum(parts, Fingerprint()).matches(whole)
    assert not Fingerprint.of(as_table(shuffled)).matches(whole, in_order=True)
    assert not Fingerprint.of(as_table(data.assign(id=data["id"] + 1))).matches(whole)


@pytest.mark.parametrize("edit", ["one predictor", "new level", "row fewer", "column gone"])
def test_every_later_pass_is_right_or_says_so(tmp_path, opener, edit):
    fit = glmfit.logit("y ~ x + z + h", opener(write(DATA, tmp_path)))
    held, earlier = glmfit.logit("y ~ x + z + h", DATA), fit.fittedvalues
    write(EDITS[edit](DATA), tmp_path)
    is_dask = isinstance(earlier, dd.Series)
    for later in lambda: earlier, lambda: fit.resid_pearson, fit.predict:
        with pytest.raises(DataError, match="data changed"):
            collect(later())
    for measure in lambda f: f.deviance, lambda f: f.marginal_effects():
        if is_dask:  # whose rows are kept
            assert_close(measure(fit), measure(held))
        else:
            with pytest.raises(DataError, match="data changed"):
                measure(fit)


@pytest.mark.parametrize("client", [nullcontext, in_process])
@pytest.mark.parametrize("files", [slice(None), slice(-1, None)], ids=["all", "last"])
def test_a_column_that_leaves_the_files_of_a_dask_frame(tmp_path, client, files):
    with client():
        frame = dd.read_parquet(write(DATA, tmp_path))
        fit = glmfit.logit("y ~ x + z", frame)
        earlier = fit.fittedvalues
        assert len(earlier.compute()) == len(DATA)
        for file in sorted(tmp_path.rglob("*.parquet"))[files]:
            pd.read_parquet(file).drop(columns="x").to_parquet(file)
        for later in earlier.compute, earlier.mean().compute:
            with pytest.raises(DataError, match=r"data changed.*'x'"):
                later()
        with pytest.raises(DataError, match=r"(no column|no longer hold) 'x'"):
            fit.predict(frame)


def test_an_interval_does_not_take_a_change_for_the_edge_of_its_range(tmp_path):
    fit = glmfit.logit("y ~ x + z", ds.dataset(write(DATA, tmp_path)))
    fit.conf_int(method="profile")
    write(EDITS["signs"](DATA), tmp_path)
    with pytest.raises(DataError, match="data changed"):
        fit.conf_int(0.01, method="profile")


def test_lazy_results_take_part_in_queries(tmp_path):
    write(DATA, tmp_path)
    want = glmfit.logit("y ~ x", DATA).augment()
    query = glmfit.logit("y ~ x", pl.scan_parquet(tmp_path)).augment()
    positive = query.filter(pl.col("x") > 0).select("hat").head(900).collect()
    assert_close(positive["hat"], want.hat[want.x > 0][:900])
    assert_close(query.head(1500).filter(pl.col("x") > 0).collect()["x"], DATA.x[:1500][DATA.x > 0])
    assert query.select(pl.len()).collect().item() == len(DATA)
    frame = dd.read_parquet(tmp_path)
    frame = frame.assign(fitted=glmfit.logit("y ~ x", frame).fittedvalues)
    assert_close(frame.compute().fitted, want.fitted)


@pytest.mark.parametrize("groups", [300, 6000])
def test_results_of_a_query_in_no_order_carry_their_rows(groups):
    rows = pl.from_pandas(simulated(4 * groups)).with_columns(id=pl.int_range(pl.len()) % groups)
    query = rows.lazy().group_by("id").agg(pl.col("x", "value").mean())
    fit, held = (glmfit.glm("value ~ x", q) for q in (query, query.sort("id").collect()))
    assert_close([*fit.params, fit.deviance], [*held.params, held.deviance])
    for result in fit.fittedvalues, fit.predict(query):
        assert_close(result.sort("id").collect()[:, -1], held.fittedvalues)
    assert fit.predict(query.sort("id")).collect().width == 1


def test_folds_never_depend_on_an_order_that_changes():
    def choice(rows):
        query = pl.from_pandas(DATA[:rows]).lazy().unique("x")
        shuffling = query.map_batches(lambda all_rows: all_rows.sample(fraction=1, shuffle=True))
        penalty = glmfit.ElasticNetCV(folds=2, alphas=[0.1, 0.01])
        return glmfit.logit("y ~ x + z", shuffling, penalty=penalty).cross_validation.table

    assert choice(300).equals(choice(300))
    with pytest.raises(DataError, match="order of the rows"):
        choice(4000)


def test_a_fit_outlives_its_client(tmp_path):
    held = glmfit.logit("y ~ x + h", DATA)
    with in_process():
        frame = dd.read_parquet(write(DATA, tmp_path))
        fit, persisted = (glmfit.logit("y ~ x + h", f) for f in (frame, frame.persist()))
    assert_close([fit.aic, persisted.aic], held.aic)
    assert str(persisted.summary()) == str(fit.summary())
    assert_close(fit.conf_int(method="profile"), held.conf_int(method="profile"), 1e-5)
    assert_close(fit.fittedvalues.compute(), held.fittedvalues)
    with pytest.raises(DataError, match="client that has been closed"):
        persisted.drop1()
    with in_process():
        assert_close(fit.marginal_effects(), held.marginal_effects())
    write(EDITS["one predictor"](DATA), tmp_path)
    with pytest.raises(DataError, match="data changed"):
        fit.drop1()
