"""Many files mean what one table would, or the odd one is named."""

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow.fs import LocalFileSystem

import glmfit
from glmfit import DataError
from tests.data.sources import OPENERS, collect
from tests.support import assert_close, assert_same_fit, seeds, simulated

BACKWARDS = pd.CategoricalDtype(["w", "v", "u"], ordered=True)  # Dask cannot read it as a key


def two_files(folder, data, first, later):
    parts = data.assign(k=first(data)), data.assign(k=later(data))
    for name, part in zip(("first", "later"), parts, strict=True):
        part.to_parquet(folder / f"{name}.parquet", index=False)
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (lambda d: d.k > 9, lambda d: d.k),
        (lambda d: d.k, lambda d: d.z),
        (lambda d: d.z.astype("float32"), lambda d: d.z + 1e6),
        (lambda d: d.k.astype("int8"), lambda d: 100 * d.k),
        (lambda d: d.h, lambda d: d.k),
    ],
    ids=["boolean", "integer", "single", "short", "text"],
)
@pytest.mark.parametrize("source", [*OPENERS, "filtered"])
def test_a_later_file_is_never_cast_to_the_first(tmp_path, data, source, first, later):
    whole = two_files(tmp_path, data, first, later)
    opener = OPENERS.get(source, lambda path: dd.read_parquet(path, filters=[("z", ">", 0)]))
    try:
        outcome = glmfit.logit("y ~ k", opener(tmp_path))
    except DataError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "later.parquet" in outcome
    else:
        assert_same_fit(outcome, glmfit.logit("y ~ k", whole))


def test_a_schema_that_is_wide_enough_is_followed(tmp_path, data):
    whole = two_files(tmp_path, data, lambda d: d.k, lambda d: d.z)
    dataset = ds.dataset(tmp_path, schema=pa.schema({"y": pa.int64(), "k": pa.float64()}))
    assert_same_fit(glmfit.logit("y ~ k", dataset), glmfit.logit("y ~ k", whole))


def test_dask_files_are_checked_on_any_file_system(tmp_path, data):
    two_files(tmp_path, data, lambda d: d.k > 9, lambda d: d.k)
    for system in "arrow", LocalFileSystem(), fsspec.filesystem("file"):
        with pytest.raises(DataError, match=r"later\.parquet holds 'k'"):
            glmfit.logit("y ~ k", dd.read_parquet(tmp_path, filesystem=system))


def test_a_union_is_not_filled_with_nulls(tmp_path, data):
    data.to_parquet(tmp_path / "full.parquet")
    data.drop(columns="x").to_parquet(tmp_path / "short.parquet")
    union = ds.dataset([ds.dataset(tmp_path / f"{name}.parquet") for name in ("full", "short")])
    with pytest.raises(DataError, match=r"short\.parquet has no column 'x'"):
        glmfit.logit("y ~ x", union)


@pytest.mark.parametrize("key", ["w", "h", "half", "flag"])
def test_keys_in_the_names_of_folders(tmp_path, data, opener, key):
    data = data.assign(half=data.w / 2, flag=data.k > 9)
    stored = data if opener is dd.read_parquet else data.astype({"h": BACKWARDS})
    stored.to_parquet(tmp_path, partition_cols=[key])
    fit = glmfit.logit(f"y ~ x + {key}", opener(tmp_path))
    held = glmfit.logit(f"y ~ x + {key}", data)
    assert_same_fit(fit, held)
    predicted = collect(held.predict(opener(tmp_path))).iloc[:, 0]
    assert_close(np.sort(predicted), np.sort(held.fittedvalues))


def test_a_key_declares_no_order(tmp_path, data, opener):
    stored = data if opener is dd.read_parquet else data.astype({"h": BACKWARDS})
    stored.to_parquet(tmp_path, partition_cols=["h"])
    with pytest.raises(DataError, match="order"):
        glmfit.glm("h ~ x", opener(tmp_path), "ordinal")


def test_a_key_keeps_the_type_that_its_user_gave_it(tmp_path, data):
    data.assign(w=data.w.replace(3, 10)).to_parquet(tmp_path, partition_cols=["w"])
    as_text = ds.partitioning(pa.schema({"w": pa.string()}), flavor="hive")
    frame = dd.read_parquet(tmp_path)
    for source, names in [
        (ds.dataset(tmp_path, partitioning=as_text), ["factor(w)[T.10]", "factor(w)[T.2]"]),
        (
            frame.assign(w=frame.w.cat.reorder_categories([10, 2, 1])),
            ["factor(w)[T.2]", "factor(w)[T.1]"],
        ),
    ]:
        assert glmfit.logit("y ~ factor(w)", source).params.index[1:].tolist() == names


def test_a_bad_file_among_folders_is_named(tmp_path, data, opener):
    data.to_parquet(tmp_path, partition_cols=["h", "w"])
    (file,) = (tmp_path / "h=v" / "w=2").iterdir()
    data.drop(columns=["h", "w", "x"]).to_parquet(file)
    with pytest.raises(DataError, match=file.name):
        glmfit.logit("y ~ x + h", opener(tmp_path))


def test_unknown_categories_over_many_partitions():
    data = simulated(2000, levels=6).sort_values("g", ascending=False)
    frame = dd.from_pandas(data.reset_index(drop=True), 40).astype({"g": "category"})
    assert_same_fit(glmfit.logit("y ~ x + g", frame), glmfit.logit("y ~ x + g", data))


def awkward(random):
    rows = int(random.choice([150, 1200, 4000]))
    data = simulated(rows, int(random.integers(1 << 30)), int(random.integers(2, 6)))
    data.loc[random.choice(rows, 8, replace=False), "g"] = random.choice(["a rare one", "rare"])
    data = data.assign(flag=data.k > 9, share=data.z * (random.random(rows) > 0.1))
    data = data.astype({"flag": "boolean", "k": "Int64"})
    if random.random() < 0.3:
        data["h"] = pd.Categorical(data.h, ["w", "unused", "u", "v"])
    for name in random.choice(["x", "k", "g", "h", "flag", "share"], 3, replace=False):
        data[name] = data[name].mask(random.random(rows) < random.choice([0, 0.02, 0.2]))
    keys = random.choice(["g", "x", "y", "h", "flag"], random.integers(3), replace=False).tolist()
    first = random.choice(["first", "last"])
    return data.sort_values(keys, na_position=first, ignore_index=True)


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")
def test_an_awkward_table_gives_one_fit_from_every_source(tmp_path, seed):
    random = np.random.default_rng(seed)
    data = awkward(random)
    cuts = random.integers(len(data), size=random.integers(1, 7))
    ends = sorted([0, *cuts, random.choice([0, cuts[0], len(data)]), len(data)])  # one is empty
    for k in range(len(ends) - 1):
        part = data[ends[k] : ends[k + 1]]
        part.to_parquet(tmp_path / f"{k}.parquet", index=False)

    response, family = random.choice(
        [("y", "binomial"), ("count", "poisson"), ("value", "gaussian"), ("cost", "gamma")]
    )
    terms = random.choice(["x", "scale(k)", "h", "flag", "poly(z, 2)", "x:h"], 3, replace=False)
    formula = f"{response} ~ g + {' + '.join(terms)}"
    choices = [{}, {"weights": "share"}, {"freq_weights": "w"}, {"cov_type": "HC1"}]
    choices.append({"cov_type": "cluster", "groups": "k"})
    options = {"family": str(family), **random.choice(choices)}
    options["link"] = "log" if family == "gamma" else None

    held = glmfit.glm(formula, data, **options)
    for name, opener in OPENERS.items():
        if name == "polars" and data.h.dtype == "category":
            continue  # Polars does not keep the order of pandas' categories
        lazy = glmfit.glm(formula, opener(tmp_path), **options)
        assert lazy.params.index.equals(held.params.index), name
        assert lazy.nobs == held.nobs
        assert_close(lazy.params, held.params, 1e-6, 1e-7)
        assert_close([*lazy.bse, lazy.deviance], [*held.bse, held.deviance], 1e-5)
        assert_close(collect(lazy.resid_response).iloc[:, 0], held.resid_response, 1e-6, 1e-6)
