"""Columns as people really hold them."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmfit
from glmfit import DataError
from tests.support import assert_close, assert_same_fit, simulated

FORMULA = "y ~ k + flag + h + factor(w)"
HOLDERS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "float32": lambda d: d.astype({"k": "float32", "w": "float32", "h": "category"}),
    "decimal": lambda d: d.assign(k=d.k.map(Decimal, na_action="ignore")),
    "dict": lambda d: d.to_dict("list"),
    "dict of arrays": lambda d: {name: column.to_numpy() for name, column in d.items()},
    "polars": pl.from_pandas,
    "polars NaN": lambda d: pl.from_pandas(d).with_columns(pl.col(pl.Float64).fill_null(np.nan)),
    "polars categorical": lambda d: pl.from_pandas(d).cast({"h": pl.Categorical, "k": pl.Int16}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"h": pl.Enum(["u", "unused", "v", "w"])}),
    "polars decimal": lambda d: pl.from_pandas(d).cast({"k": pl.Decimal(9, 2)}),
    "arrow": pa.Table.from_pandas,
    "arrow chunks": lambda d: pa.concat_tables([(t := pa.Table.from_pandas(d))[:99], t[99:]]),
    "arrow dictionary": lambda d: pa.table(
        {**dict(d.items()), "h": pa.array(d.h).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_every_holder_gives_the_same_fit(data, holder, has_gaps):
    data = data.assign(flag=data.x > 0)[["y", "k", "flag", "h", "w"]]
    if has_gaps:
        data = data.assign(
            k=data.k.mask(data.index == 3),
            h=data.h.mask(data.index == 5),
            flag=data.flag.astype(object).mask(data.index == 8, None),
        )
    held, plain = HOLDERS[holder](data), glmfit.logit(FORMULA, data)
    assert plain.nobs == len(data) - 3 * has_gaps
    assert_same_fit(glmfit.logit(FORMULA, held), plain, 1e-12)
    assert_close(plain.predict(held), plain.predict(data), 1e-12)


@pytest.mark.parametrize(
    "holder",
    [
        lambda d: d,
        pa.Table.from_pandas,
        lambda d: pl.from_pandas(d).cast({"h": pl.Enum(["w", "x", "u", "v"])}),
    ],
)
def test_a_declared_order_is_kept_and_unused_levels_go(data, holder):
    data["h"] = pd.Categorical(data.h, ["w", "x", "u", "v"])
    data.loc[data.h == "v", "x"] = np.nan
    assert glmfit.logit("y ~ x + h", holder(data)).params.index.tolist() == [
        "Intercept",
        "x",
        "h[T.u]",
    ]


def test_text_sorts_by_code_point(d):
    fit = glmfit.glm("c ~ g", d.assign(g=["b", "Z", "é", "a", "b"] * 2))
    assert fit.params.index[1:].tolist() == ["g[T.a]", "g[T.b]", "g[T.é]"]


@pytest.mark.parametrize(("no", "yes"), [(False, True), ("no", "yes"), (-1, 1), (0.0, 1.0)])
def test_the_event_is_named_and_can_be_flipped(d, no, yes):
    d["y"] = np.where(d.y, yes, no)
    fit = glmfit.logit("y ~ x", d)
    assert fit.params["x"] == pytest.approx(0.5437, abs=1e-4)
    assert f"y = {1 if yes == 1.0 and yes is not True else yes}" in str(fit.summary())
    assert_close(glmfit.logit("y ~ x", d, event=no).params, -fit.params)
    assert fit.predict({"x": [0, 20]}, "class").tolist() == [no, yes]


def test_one_and_two_need_the_event(d):
    with pytest.raises(DataError, match="event=2"):
        glmfit.logit("I(y + 1) ~ x", d)
    assert_close(glmfit.logit("I(y + 1) ~ x", d, event=2).params, glmfit.logit("y ~ x", d).params)


@pytest.mark.parametrize(
    ("values", "family", "message"),
    [
        (list("abcabcabca"), "binomial", "'a', 'b', 'c'"),
        (["a"] * 10, "binomial", "'a' in every row"),
        ([0] * 10, "binomial", "0 in every row"),
        ([0, 1, 2, 0, 1] * 2, "binomial", "0, 1, 2"),
        ([1, -3] * 5, "poisson", "-3"),
        ([1, 0] * 5, "gamma", "cannot have: 0"),
        (["a", "b"] * 5, "poisson", "holds labels"),
        ([1, np.inf] * 5, "gaussian", "inf in row 1"),
    ],
)
def test_impossible_responses(d, values, family, message):
    with pytest.raises(DataError, match=f"outcome.*{message}"):
        glmfit.glm("outcome ~ x", d.assign(outcome=values), family)


def test_cbind_takes_successes_and_failures(d):
    with pytest.raises(DataError, match="negative count in row 2"):
        glmfit.logit("cbind(c, e - c) ~ x", d)
    with pytest.raises(DataError, match="Only a binomial"):
        glmfit.glm("cbind(c, e) ~ x", d, "poisson")
    shares = glmfit.logit("I(c / (c + e)) ~ x", d, weights=d.c + d.e)
    assert_same_fit(shares, counts := glmfit.logit("cbind(c, e) ~ x", d))
    assert_close(shares.aic, counts.aic)


@pytest.mark.parametrize("cell", ["n/a", "1,5", "1,200", " 12", "$4", "7%"])
@pytest.mark.parametrize("term", ["k", "log(k)", "I(k * 2)", "I(k > 3)"])
def test_numbers_as_text(data, cell, term):
    data["k"] = data.k.astype(str).mask(data.index == 17, cell)
    with pytest.raises(DataError) as raised:
        glmfit.logit(f"y ~ {term}", data)
    assert f"'k' holds numbers as text: see {cell!r} in row 17" in str(raised.value)


@pytest.mark.parametrize("slip", ["U", "u ", "", " ", "u.", "**u**", "<b>u</b>"])
def test_labels_with_a_slip(data, slip):
    data.loc[:40, "h"] = slip
    with pytest.raises(DataError, match=f"'h'.*{re.escape(repr(slip))}.*factor"):
        glmfit.logit("y ~ h", data)
    assert len(glmfit.logit("y ~ factor(h)", data).params) == 4
    assert len(glmfit.logit("y ~ h", data.astype({"h": "category"})).params) == 4


def test_other_bad_columns(d):
    dates = pd.date_range("2020-01-01", periods=10)
    for frame, message in [
        (d.assign(x=dates), "dates"),
        (pl.from_pandas(d.assign(x=dates.date)), "dates"),
        (d.assign(x=dates.astype(str)), "dates as text"),
        (d.assign(x=[[1]] * 10), "Convert it"),
        (d.assign(x="a"), "only one level"),
        (d.assign(x=np.nan), "No rows are left.* x"),
        (d.head(0), "No rows are left"),
        (pd.concat([d, d.x], axis=1), "2 columns are named 'x'"),
        (d.assign(x=1 / (d.x - 3)), "x is inf in row 2"),
        ({"x": [1, 2], "y": [0, 1, 1]}, "3 values"),
        ("file.csv", "read_csv"),
    ]:
        with pytest.raises(DataError, match=message):
            glmfit.logit("y ~ x", frame)
    assert glmfit.logit(
        "y ~ I((x - pd.Timestamp('2019-12-31')).dt.days)", d.assign(x=dates)
    ).params.iloc[1] == pytest.approx(0.5437, abs=1e-4)


@pytest.mark.parametrize(
    ("term", "value"), [("log(c)", "-inf"), ("sqrt(c - 1)", "nan"), ("x + offset(log(c))", "-inf")]
)
def test_a_transform_out_of_its_domain(d, term, value):
    with pytest.raises(DataError, match=f"is {value} in row 1, where c is 0"):
        glmfit.logit(f"y ~ {term}", d)


def test_one_mask_for_every_argument(data):
    data.index = np.arange(len(data)) // 2
    data["x"] = data.x.mask(np.arange(len(data)) == 3)
    data["z"] = data.z.mask(np.arange(len(data)) == 8)

    def fit(frame):
        arrays = {
            "weights": frame.w.to_numpy(),
            "offset": frame.z.to_numpy() / 9,
            "groups": list(frame.k),
        }
        return glmfit.logit("y ~ x", frame, cov_type="cluster", **arrays)

    assert_same_fit(fit(data), fit(data.dropna()), 1e-12)
    assert fit(data).fittedvalues.index.equals(data.dropna().index)
    assert "398 used, 2 dropped" in str(fit(data).summary())
    with pytest.raises(DataError, match="x is missing in 1 rows, first in row 1"):
        glmfit.logit("y ~ x", data, missing="raise")


def test_weights(d):
    assert glmfit.logit("y ~ x", d, weights="e").params["x"] == pytest.approx(0.8350, abs=1e-4)
    assert_same_fit(
        glmfit.logit("y ~ x", d, weights=d.e[::-1]), glmfit.logit("y ~ x", d, weights="e")
    )
    with pytest.raises(TypeError, match="weigths"):
        glmfit.logit("y ~ x", d, weigths="e")
    for options in (
        {"weights": -d.e},
        {"weights": 0 * d.e},
        {"weights": d.e.set_axis(range(5, 15))},
        {"weights": [1, 2]},
        {"freq_weights": d.e / 4},
        {"exposure": d.e - 1},
    ):
        with pytest.raises(DataError):
            glmfit.glm("c ~ x", d, "poisson", **options)


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "binomial"), ("value", "gaussian"), ("cost", "gamma"), ("over", "negative_binomial")],
)
@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HC3", "cluster"])
def test_frequency_weights_are_repeated_rows(data, response, family, cov_type):
    data["n"] = data.k % 3
    options = {
        "cov_type": cov_type,
        "groups": "k" if cov_type == "cluster" else None,
        "weights": "w",
        "link": "log" if family == "gamma" else None,
    }
    formula = f"{response} ~ ns(x, df=3) + scale(z) + h"
    counted = glmfit.glm(formula, data, family, freq_weights="n", **options)
    repeated = glmfit.glm(formula, data.loc[data.index.repeat(data.n)], family, **options)
    assert_close(counted.tidy(), repeated.tidy(), 1e-5)
    assert_close(counted.glance().drop(columns="n_iter"), repeated.glance().drop(columns="n_iter"))
    columns = ["hat", "cooks_distance", "resid_pearson", "std_resid_deviance"]
    assert_close(
        counted.augment()[columns], repeated.augment()[columns].groupby(level=0).first(), 1e-5
    )
    assert_close(counted.marginal_effects(), repeated.marginal_effects(), 1e-4)
    assert_close(counted.evaluate().measures, repeated.evaluate().measures)


@pytest.mark.parametrize("rows", [50, 300_000])
@pytest.mark.parametrize("as_dict", [False, True])
def test_later_edits_change_nothing(rows, as_dict):
    data = simulated(rows).astype({"h": "category", "y": float})
    original = data.copy()
    held = {name: np.array(column) for name, column in data.items()} if as_dict else data
    fit, safe = glmfit.logit("y ~ x + h", held), glmfit.logit("y ~ x + h", original)
    assert data.equals(original)
    if as_dict:
        held["x"] *= 0
    else:
        data.loc[:30, ["x", "y", "h"]] = 9.0, 1.0, "u"
        data.iloc[:, 0] = 0.0
    params = fit.params
    params.iloc[0] = 99
    assert_same_fit(fit, safe, 0)
    assert fit.resid_deviance.equals(safe.resid_deviance)
    with pytest.raises(AttributeError):
        fit.params = None


@pytest.mark.parametrize("shape", [(150, 120), (4500, 120)])
def test_later_edits_change_nothing_in_a_wide_table(shape):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=shape)).add_prefix("x")
    fit, safe = (glmfit.glm("x0 ~ .", each) for each in (data, data.copy()))
    data.iloc[:30, :] = 0.0
    data *= 2
    assert fit.resid_deviance.equals(safe.resid_deviance)
