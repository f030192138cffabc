"""Data beyond memory give the numbers that the same data give in memory."""

import os
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from distributed import Client, LocalCluster

import glmfit
from glmfit import DataError, FormulaError
from tests.data.sources import OPENERS, collect, write
from tests.support import assert_close, assert_same_fit, simulated


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Sorted by a factor, so that each file has other levels."""
    data = simulated(9000).sort_values(["g", "x"], ignore_index=True)
    data = data.assign(x=data.x.mask(data.index % 97 == 0), label=np.where(data.y, "yes", "no"))
    data["pure"] = data.y.mask(data.g == "g0003", 1)
    return data, write(data, tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("label ~ x * h + g", {"family": "binomial", "weights": "w", "cov_type": "HC3"}),
        (
            "count ~ x + factor(w)",
            {"family": "poisson", "exposure": "z", "cov_type": "cluster", "groups": "g"},
        ),
        ("value ~ poly(x, 3) + ns(z, df=4) + I((k - mean(k)) / sd(k))", {"freq_weights": "w"}),
        ("cost ~ bs(scale(x), df=5) + qcut(z, 3) + cut(k, 3)", {"family": "gamma", "link": "log"}),
        ("over ~ x + g", {"family": "negative_binomial"}),
        ("y ~ x + z + I(x + z) + g", {"family": "binomial"}),
        ("pure ~ x + g", {"family": "binomial"}),
        ("pure ~ x + g", {"family": "binomial", "penalty": "firth"}),
        ("y ~ x + k + g", {"family": "binomial", "penalty": glmfit.ElasticNet(0.01)}),
        ("grade ~ x + g", {"family": "multinomial"}),
        ("grade ~ x + g", {"family": "ordinal"}),
    ],
)
def test_same_fit_and_predictions(stored, opener, formula, options):
    data, folder = stored
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        lazy, held = (
            glmfit.glm(formula, opener(folder), **options),
            glmfit.glm(formula, data, **options),
        )
    assert_same_fit(lazy, held, 1e-6)
    assert_close(lazy.glance().drop(columns="n_iter"), held.glance().drop(columns="n_iter"))
    assert_close(collect(lazy.predict(opener(folder))), pd.DataFrame(held.predict(data)), atol=1e-8)
    assert_close(collect(lazy.fittedvalues), pd.DataFrame(held.fittedvalues), atol=1e-8)


def test_what_follows_a_fit(stored, opener):
    data, folder = stored
    lazy, held = (
        glmfit.logit("label ~ x + I(x^2) + g", source) for source in (opener(folder), data)
    )
    for method in ("anova", "drop1", "marginal_effects"):
        assert_close(getattr(lazy, method)(), getattr(held, method)(), 1e-4)
    assert_close(collect(lazy.augment())[["x", "hat"]], held.augment()[["x", "hat"]])
    assert_close(collect(lazy.predictions()), held.predictions())
    assert (
        collect(lazy.predict(opener(folder), "class")).iloc[:, 0].fillna("").tolist()
        == held.predict(data, "class").fillna("").tolist()
    )
    assert_close(held.evaluate(opener(folder)).measures, lazy.evaluate().measures)
    assert_close(glmfit.anova(glmfit.logit("label ~ x + g", opener(folder)), lazy)["df"], 1)
    assert lazy.plot.effect("x").has_data()
    assert "8,907 used, 93 dropped" in str(lazy.summary())


def test_cross_validation(stored, opener):
    penalty = glmfit.ElasticNetCV(folds=2, alphas=[1, 0.001])
    assert glmfit.logit("y ~ x", opener(stored[1]), penalty=penalty).alpha == 0.001


def test_only_the_columns_used_are_read(stored):
    frame = OPENERS["polars"](stored[1]).with_columns(bad=pl.col("g").cast(pl.Int64))
    assert_same_fit(glmfit.logit("y ~ z", frame), glmfit.logit("y ~ z", stored[0]))


def test_what_batches_cannot_do_is_refused(stored, opener):
    def demean(x):
        return x - x.mean()

    def top(x):
        return x.max()

    for term in ("demean(z)", "z.rank()", "I(z / top(z))"):
        with pytest.raises(FormulaError, match="chunk by chunk") as raised:
            glmfit.logit(f"y ~ {term}", opener(stored[1]))
        assert term in str(raised.value)
    with pytest.raises(DataError, match="name of a column"):
        glmfit.logit("y ~ z", opener(stored[1]), weights=stored[0].w)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file, data: file.write_bytes(file.read_bytes()[:200]),
        lambda file, data: data.drop(columns="x").to_parquet(file, index=False),
        lambda file, data: data.assign(x="text").to_parquet(file, index=False),
    ],
    ids=["cut short", "column missing", "other type"],
)
def test_a_bad_file_is_named(tmp_path, data, opener, damage):
    damage(write(data, tmp_path) / "part2.parquet", data)
    with pytest.raises(DataError, match=r"part2\.parquet"):
        glmfit.logit("y ~ x", opener(tmp_path))


def test_no_rows(tmp_path, data, opener):
    with pytest.raises(DataError, match="No rows"):
        glmfit.logit("y ~ x + g", opener(write(data.head(0), tmp_path)))


def test_files_that_change_after_the_fit_are_noticed(tmp_path):
    simulated(9000).to_csv(tmp_path / "rows.csv")
    fit = glmfit.logit("y ~ x", ds.dataset(tmp_path, format="csv"))
    simulated(9000, seed=1).to_csv(tmp_path / "rows.csv")
    with pytest.raises(DataError, match="data changed"):
        fit.drop1()


def test_a_cluster_gives_the_same_bits_even_if_a_worker_dies(stored):
    data, folder = stored
    killed = []

    class Killing(glmfit.IRLS):
        def iterate(self, *arguments):
            for iterate in super().iterate(*arguments):
                yield iterate
                if not killed:
                    holder = next(address for address, keys in client.has_what().items() if keys)
                    killed.append(client.run(os.getpid, workers=[holder])[holder])
                    os.kill(killed[0], 9)

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        whole = glmfit.logit("label ~ ns(x, df=3) + g", dd.read_parquet(folder))
        survived = glmfit.logit(
            "label ~ ns(x, df=3) + g", dd.read_parquet(folder), solver=Killing()
        )
        assert killed
        assert_same_fit(survived, whole, 0)
        assert_same_fit(whole, glmfit.logit("label ~ ns(x, df=3) + g", data))


def test_classes_after_a_run_of_missing_rows(tmp_path, opener):
    data = simulated(4000).assign(x=lambda frame: frame.x.mask(frame.index < 1500))
    fit = glmfit.glm("h ~ x", data, "multinomial")
    classes = collect(fit.predict(opener(write(data, tmp_path)), "class")).iloc[:, 0]
    assert classes.fillna("").tolist() == fit.predict(data, "class").fillna("").tolist()


def test_columns_give_way_to_results_as_in_memory(tmp_path, opener):
    data = simulated(300).rename(columns={"x": "hat", "z": "hat_data"})[["y", "hat", "hat_data"]]
    sources = opener(write(data, tmp_path)), data
    lazy, held = (glmfit.logit("y ~ .", source).augment() for source in sources)
    augmented = collect(lazy)
    assert list(augmented) == list(held)
    assert_close(augmented[["hat_data", "hat_data_data"]], data[["hat", "hat_data"]])


def test_a_mapped_dask_source_finds_its_own_extents():
    data = simulated(300)
    training, _ = glmfit.logit("y ~ x", dd.from_pandas(data, npartitions=2))._fitted
    extents = training.source.mapped(lambda rows: rows).extents
    assert (extents.low.item(), extents.high.item()) == (data.x.min(), data.x.max())
