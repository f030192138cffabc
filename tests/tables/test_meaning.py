"""A value keeps the meaning that its owner gave it."""

import tracemalloc
import warnings
from datetime import date
from functools import reduce
from itertools import permutations
from operator import add

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmfit
from glmfit import DataError, FormulaError
from glmfit.formula import Table
from glmfit.formula.encoding.frame import role_values
from glmfit.formula.encoding.levels import Levels, Seen
from glmfit.tables.values import Factor, from_pandas
from tests.support import assert_close, assert_same_fit

LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.table]


@pytest.mark.parametrize("name", ["finance", "DNA", "`haircut(cm)`", "x"])
@pytest.mark.parametrize(
    "term",
    ["log({})", "I(log({}) > 1)", "cut(sqrt({}), c(0, 2, 9))", "ifelse({0} > 8, NA, log({0}))"],
)
def test_a_value_out_of_domain_is_refused_under_any_name(d, name, term):
    d[name.strip("`")] = d.x.mask(d.index == 4, -1)
    with pytest.raises(DataError, match=r"in row 4, where .* is -1 \(1 in all"):
        glmfit.glm(f"c ~ {term.format(name)}", d)


@pytest.mark.parametrize(
    "term",
    [
        "ifelse(x > 2, log(x - 2), NA)",
        "log(x.where(x > 2) - 2)",
        "log(x.replace([1, 2], np.nan) - 2)",
        "log(np.where(x > 2, x - 2, gap))",
    ],
)
def test_a_value_made_missing_on_purpose_drops_its_row(d, term):
    gap = float("nan")  # noqa: F841
    fit = glmfit.glm(f"c ~ {term}", d)
    assert_same_fit(fit, glmfit.glm("c ~ log(x - 2)", d[2:]), names=False)
    assert fit.predict(d).isna().tolist() == [True] * 2 + [False] * 8


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("has_gap", [False, True])
def test_identifiers_above_the_signed_range(d, library, has_gap):
    d["key"] = pd.array([2**64 - 1, 2**64 - 2] * 5, "UInt64")
    d.loc[0, "key"] = pd.NA if has_gap else 2**64 - 1
    fit = glmfit.glm("c ~ factor(key)", library(d))
    low, high = d.groupby("key").c.mean()
    assert fit.params.index[1] == f"factor(key)[T.{2**64 - 1}]"
    assert_close(fit.params, [low, high - low])
    chosen = glmfit.glm("c ~ factor(ifelse(x > 0, key, 0))", library(d))
    assert_same_fit(chosen, fit, names=False)
    masked = np.ma.masked_array(d.key.to_numpy(np.uint64, na_value=0), d.key.isna())
    for key in (masked, d.key.array):
        assert_same_fit(glmfit.glm("c ~ factor(key)", {"c": d.c, "key": key}), fit)


def test_a_group_has_one_key_whatever_its_batch_holds():
    def keys(cells, dtype):
        return role_values(Table.of({"g": pd.Series(cells, dtype=dtype)}).read("g"), "groups", "g")

    long = 2**60 + 1
    want = keys([7, long, long + 1], "int64")
    assert len(set(want)) == 3
    for dtype in ("uint64", "Int64", "UInt64", "int64[pyarrow]", object, "category"):
        assert keys([7, long], dtype).tolist() == want[:2].tolist()
        assert keys([7], dtype)[0] == keys([7], float)[0] == want[0]
    np.testing.assert_array_equal(keys([7, long, None], "Int64"), [*want[:2], np.nan])


def test_single_precision_is_read_as_it_was_written(d):
    d["dose"] = np.float32([0.1, 0.7] * 5)
    threshold = d.dose[1]  # noqa: F841

    def is_low(dose):
        return dose <= 0.1

    step = d.c[1::2].mean() - d.c[::2].mean()
    for term in ("factor(dose)", "I(dose * 10 > 1)", "I(dose >= threshold)", "I(!is_low(dose))"):
        assert_close(glmfit.glm(f"c ~ {term}", d).params.iloc[1], step)
    assert glmfit.glm("c ~ factor(dose)", d).params.index[1] == "factor(dose)[T.0.7]"
    assert_same_fit(glmfit.logit("dose ~ x", d, event=0.7), glmfit.logit("I(dose > 0.5) ~ x", d))


def test_levels_as_the_first_release_saved_them_still_match():
    doses = Levels([float(np.float32(0.1)), float(np.float32(0.7))])
    factor = from_pandas(pd.Series(np.float32([0.7, 0.1]), dtype="category"))
    assert doses.match(factor).tolist() == [1, 0]
    days = Levels(["2024-01-01 00:00:00", "2024-01-02 00:00:00"])
    assert days.match(from_pandas(pd.Series([date(2024, 1, 2)], dtype="category"))).tolist() == [1]


@pytest.mark.parametrize("library", LIBRARIES)
def test_times(d, library):
    d["t"] = pd.date_range("2024-01-01 03:00", periods=10, freq="h", tz="Asia/Tokyo")
    assert_same_fit(
        glmfit.glm("c ~ t.dt.hour", library(d)), glmfit.glm("c ~ I(x + 2)", d), names=False
    )
    with pytest.raises(DataError, match="depends on the unit"):
        glmfit.glm("c ~ t.astype(int)", library(d))


def test_methods_see_a_missing_boolean(d):
    d["flag"] = pd.array([True, False, None, False, None] * 2)
    for term, same in [
        ("flag.isna()", "is.na(flag)"),
        ("flag.fillna(TRUE)", "I(is.na(flag) | flag)"),
    ]:
        assert_same_fit(glmfit.glm(f"c ~ {term}", d), glmfit.glm(f"c ~ {same}", d), names=False)


def test_a_column_is_not_overwritten_by_an_argument(d):
    with pytest.raises(DataError, match="Rename"):
        glmfit.glm("c ~ `(weights)`", d.rename(columns={"x": "(weights)"}), weights=d.e)


def test_arrow_keeps_the_intervals_of_pandas(d):
    d["band"] = pd.cut(d.x, [0, 2, 6, 10])
    assert_same_fit(glmfit.glm("c ~ band", pa.table(d)), glmfit.glm("c ~ band", d))


def test_a_null_in_a_dictionary_is_missing(d):
    g = pa.array(["a", "b", None, "a", "b"] * 2).dictionary_encode(null_encoding="encode")
    for column in (
        g,
        pa.chunked_array([g[:5], g[:5]]),
        pd.Series(pd.arrays.ArrowExtensionArray(g)),
    ):
        fit = glmfit.glm("c ~ g", {"c": d.c, "g": column})
        assert (fit.nobs, fit.params.index.tolist()) == (8, ["Intercept", "g[T.b]"])


@pytest.mark.parametrize(
    "empty", [[None], [np.nan], pl.Series([None]), pl.Series([None], dtype=str), pa.nulls(1)]
)
def test_a_column_of_nulls_has_any_type(d, empty):
    d = d.assign(g=["a", "b"] * 5, t=pd.date_range("2024-01-01", periods=10))
    new = dict.fromkeys("gtx", empty)
    for term in ("g", "I(g == 'a')", "g.str.upper()", "t.dt.day", "factor(t)", "x", "log(x)"):
        assert glmfit.glm(f"c ~ {term}", d).predict(new).isna().all()
    fit = glmfit.glm("c ~ ifelse(is.na(g), FALSE, g == 'a') + t.dt.day.fillna(2)", d)
    assert_close(fit.predict(new), fit.fittedvalues[1:2])


def test_an_ordinal_response_needs_an_order_that_someone_gave(data):
    def fit(labels, categories=None, ordered=False):
        grade = np.array(labels)[np.minimum(data.grade, 2)]
        held = pd.Categorical(grade, categories, ordered)
        return glmfit.glm("y ~ x", data.assign(y=held), "ordinal")

    want, words = fit([0, 1, 2]), ["low", "mid", "high"]
    for got in (fit(words, words), fit(["bad", "fair", "good"], ordered=True), fit(list("abc"))):
        assert_same_fit(got, want, names=False)
    for labels in (words, list("SML")):
        with pytest.raises(DataError, match="no evident order"):
            fit(labels)


@pytest.mark.parametrize(
    ("orders", "want"), [(["ba", "ba", "cb", "dc"], "abcd"), (["ca", "cba", "b"], "cba")]
)
def test_declared_orders_add_up_in_any_sequence(orders, want):
    batches = [Seen.of(Factor(np.arange(len(x)), list(x), "declared"), None) for x in orders]
    for sequence in permutations(batches):
        assert reduce(add, sequence).in_order("g") == list(want)


def test_polynomial_contrasts_of_many_levels():
    count = 120
    with mpmath.workdps(200):  # the recurrence of the discrete Chebyshev polynomials
        x = np.array([mpmath.mpf(2 * k - count + 1) for k in range(count)])
        p = [x**0, x]
        for n in range(1, count - 1):
            p.append(((2 * n + 1) * x * p[n] - n * (count**2 - n**2) * p[n - 1]) / (n + 1))
        want = np.array([q / mpmath.sqrt(q @ q) for q in p[1:]], float)
    y = np.random.default_rng(0).normal(size=(2, count))
    fit = glmfit.glm("y ~ ordered(g)", {"g": np.tile(range(count), 2), "y": y.ravel()})
    assert_close(fit.params[1:], want @ y.mean(axis=0), 1e-8, 1e-10)


def test_a_model_with_no_coefficients(d, tmp_path):
    fit = glmfit.glm("c ~ 0 + offset(log(x))", d, "poisson")
    assert fit.params.empty
    assert_close(
        fit.llf,
        sum(mpmath.log(x**c / mpmath.factorial(c)) - x for x, c in d[["x", "c"]].values.tolist()),
    )
    assert "10 df" in str(fit.summary())
    fit.save(tmp_path / "fit.json")
    assert_close(glmfit.load(tmp_path / "fit.json").predictions(d).conf_high, d.x)


def test_one_row_in_any_form(data):
    fit = glmfit.logit("y ~ x + h + factor(w) + I(k > 3)", data)
    want = fit.fittedvalues[7:8]
    pd.testing.assert_series_equal(fit.predict(data.iloc[7]), want)
    assert_close(fit.predict(data[7:8].to_dict("records")), want)
    line = glmfit.logit("y ~ x", data)
    assert_close(line.predict(data.x), line.fittedvalues)


@pytest.mark.parametrize("term", ["cut(x, c(0, 4, 9))", "cut(x, c(0, 4, 9), labels=FALSE)"])
def test_a_new_value_beyond_the_breaks_is_unseen(d, term):
    fit, new = glmfit.glm(f"c ~ {term}", d), {"x": [np.nan, 2, 12]}
    assert fit.nobs == len(fit.predict()) == 9
    with pytest.raises(DataError, match=r"row 2, where x is 12 \(1 in all.*unseen='nan'"):
        fit.predict(new)
    assert_close(fit.predict(new, unseen="nan"), [np.nan, 1.5, np.nan])


def test_no_exposure_predicts_no_events(d):
    for fit in (
        glmfit.glm("c ~ 1", d, "poisson", exposure="e"),
        glmfit.glm("c ~ offset(log(e))", d, "poisson"),
    ):
        assert_close(fit.predict({"e": [0, 2]}), [0, 2 * d.c.sum() / d.e.sum()])
        assert not fit.predictions({"e": [0]}).to_numpy().any()
        with pytest.raises(DataError, match="row 0"):
            fit.predict({"e": [-1]})


@pytest.mark.parametrize(
    ("labels", "first", "second"),
    [
        (["0", "1", "2+"], "factor(g)", "to_numeric"),
        (["AA", "Aa", "aa"], "factor(g)", "lower()"),
        (["0", "1", "n/a"], "to_numeric", "factor(g)"),
        (["Male", "male", "female"], "lower()", "factor(g)"),
    ],
)
def test_the_likelier_remedy_comes_first(d, labels, first, second):
    with pytest.raises(DataError) as raised:
        glmfit.glm("c ~ g", d.assign(g=np.resize(labels, 10)))
    assert str(raised.value).index(first) < str(raised.value).index(second)


def test_a_row_of_units_is_named_though_it_is_dropped(d):
    d = d.assign(x=d.x.astype(str).mask(d.index == 0, "kg"), c=d.c.mask(d.index == 0))
    with pytest.raises(DataError, match=r"'kg' in row 0.*units"):
        glmfit.glm("c ~ x", d)


@pytest.mark.parametrize(
    "term",
    [
        "x.astype('S5000000')",
        "g.astype('U5000000')",
        "x.astype('V5000000')",
        "x.astype('(500000,)f8')",
        "x.astype(dtype=[('a', 'S5000000')])",
        "x.shift(seq(1, 20000))",
        "g" + ".str.replace('', 'abcdefghi')" * 7,
        "g" + ".replace('.', 'abcdefghij', regex=True)" * 7,
        "g" + ".replace({'.': 'abcdefghij'}, regex=True)" * 7,
        "g.cumsum()",
        "I(g * key)",
        "key.pow(100000000)",
    ],
)
def test_no_method_allocates_without_bound(d, term):
    d = d.assign(g=["a", "b"] * 5, key=pd.Series([2**70] * 10, dtype=object))
    tracemalloc.start()
    try:
        with pytest.raises((FormulaError, DataError)):
            glmfit.glm(f"c ~ {term}", d)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "call",
    [
        "str.contains('^(a+)+$')",
        "str.contains(pat='^(?:a|aa)*$')",
        "str.contains('(?=(a*)*b)')",
        "str.contains('(a+) +$', True, 64)",
        f"str.contains('{'a*' * 12}b')",
        f"str.contains('{'(a|aa)' * 30}b')",
        "str.contains('((){60000}){60000}')",
        "str.replace('(a+)+$', '', regex=True)",
        "replace(['b', '(a+)+$'], '', regex=True)",
        "replace(regex={'(a+)+$': ''})",
    ],
)
def test_no_pattern_runs_without_bound(d, call):
    with pytest.raises(FormulaError, match="too long to match"):
        glmfit.glm(f"c ~ g.{call}", d.assign(g=["a" * 60 + "!", "b"] * 5))


@pytest.mark.parametrize(
    ("call", "label"),
    [
        ("str.contains('^a.*b.*c.*d')", "a b c d" + " " * 500),
        ("str.contains('cat|dog|bird')", "dog" * 500),
        (r"str.contains(r'(\d+)-(\d+)-(\d+)-(\d+)')", "1-22-333-4444"),
        ("str.contains('(a+)+', regex=False)", "(a+)+" * 20),
        ("str.replace('(a+)+', 'z')", "(a+)+" * 20),
    ],
    ids=range(5),
)
def test_ordinary_patterns_are_allowed(d, call, label):
    d = d.assign(g=["b", label] * 5)
    with warnings.catch_warnings(action="ignore"):  # pandas' advice on groups
        fit = glmfit.glm(f"c ~ g.{call}", d)
    assert_close(fit.fittedvalues, d.groupby("g").c.transform("mean"))


@pytest.mark.parametrize("library", LIBRARIES)
def test_durations_are_in_order_of_length(library):
    hours = np.tile([240, -24, 48, 36, -48], 4)
    data = pd.DataFrame({"y": hours + np.arange(20) // 5, "t": pd.to_timedelta(hours, "h")})
    fit = glmfit.glm("y ~ factor(t)", library(data))
    assert_close(fit.params.to_numpy(), [-46.5, 24, 84, 96, 288])
    assert fit.params.index[-1] == "factor(t)[T.10 days 00:00:00]"
    assert_close(np.asarray(fit.predict(library(data[:2]))), [241.5, -22.5])


def test_intervals_are_in_order_of_their_ends():
    low = np.tile([10, -5, 2], 2)
    bands = pd.arrays.IntervalArray.from_arrays(low, low + 1)
    for column in bands, bands.astype(object):
        data = pd.DataFrame({"y": low + np.arange(6) // 3, "band": column})
        assert_close(glmfit.glm("y ~ factor(band)", data).params.to_numpy(), [-4.5, 7, 15])


@pytest.mark.parametrize(
    ("name", "others", "renamed"),
    [
        ("Intercept", "a", "I(Intercept)"),
        ("Intercept", "0 + a", "Intercept"),
        ("a:b", "a:b", "I(`a:b`)"),
        ("g[T.v]", "g", "I(`g[T.v]`)"),
    ],
)
def test_a_column_takes_no_other_coefficients_name(name, others, renamed, tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=[*"yabx"])
    data["g"] = ["u", "v"] * 15
    plain = glmfit.glm(f"y ~ {others} + x", data)
    data = data.rename(columns={"x": name})
    fit = glmfit.glm(f"y ~ {others} + `{name}`", data)
    assert fit.params.equals(plain.params.rename({"x": renamed}))
    assert_close(fit.t_test(f"{renamed} = 0").to_numpy(), plain.t_test("x = 0").to_numpy())
    fit.save(tmp_path / "model")
    assert glmfit.load(tmp_path / "model").params.equals(fit.params)
