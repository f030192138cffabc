"""The bases and penalties of smooths, against SciPy's interpolating splines."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import glmfit
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.formula.encoding import smooths
from glmfit.formula.encoding.splines import Spline
from tests.support import assert_close, simulated

DATA = simulated(200)
KNOTS = np.array([-3, -2.9, 0, 0.5, 4, 30.0])


def frozen(formula, data=DATA, caller=None, **roles):
    table = Table.of(data)
    recipe = Recipe.of(formula, table.names, caller or {}, roles, "drop")
    frame = Frame(recipe, table.read(recipe.columns()), is_whole=True)
    spec = Spec.freeze(recipe, frame.survey("number"), "number", None, frame)
    return spec, spec.encode(frame)


def interpolating(spline):
    if spline.is_cyclic:
        return CubicSpline(KNOTS, np.vstack([spline.values, spline.values[0]]), bc_type="periodic")
    return CubicSpline(KNOTS, spline.values, bc_type="natural")


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_a_spline_interpolates_and_then_goes_straight_or_starts_again(is_cyclic):
    spline, x = Spline.at(KNOTS, is_cyclic), np.linspace(-50, 90, 500)
    curve, inside = interpolating(spline), x if is_cyclic else np.clip(x, -3, 30)
    assert_close(spline(x).T, curve(inside) + (x - inside)[:, None] * curve(inside, 1), 1e-9, 1e-10)


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_the_penalty_is_diagonal_and_is_the_integral_of_the_squared_curvature(is_cyclic):
    spline, (nodes, weights) = Spline.at(KNOTS, is_cyclic), np.polynomial.legendre.leggauss(2)
    half = np.diff(KNOTS)[:, None] / 2
    bends = interpolating(spline)((KNOTS[:-1, None] + half * (1 + nodes)).ravel(), 2)
    integrals = bends.T * (half * weights).ravel() @ bends * np.ptp(KNOTS) ** 3
    assert_close(integrals, np.diag(spline.roughness), 1e-9, 1e-6)
    assert np.sum(spline.roughness == 0) == (1 if is_cyclic else 2)
    assert_close(spline.values.T @ spline.values, np.eye(len(spline.values)), 0, 1e-14)


def test_knots_and_centres_come_from_the_rows_used():
    data = DATA.assign(value=DATA.value.where(DATA.k < 25))
    spec, rows = frozen("value ~ s(k, k=6)", data, freq_weights="w")
    knots = np.quantile(data.dropna().k.unique(), np.linspace(0, 1, 6))
    assert_close(spec.bases[0].splines[0].knots, knots, 1e-14)
    assert_close([rows.numbers[j] @ rows.frequency for j in range(5)], np.zeros(5), 0, 1e-11)


def test_a_sample_of_very_many_values_does_not_depend_on_the_batches(monkeypatch):
    monkeypatch.setattr(smooths, "MOST_DISTINCT", 500)
    x = np.random.default_rng(0).normal(size=9000)
    whole, parts = smooths.distinct(x), list(map(smooths.distinct, np.split(x, 9)))
    assert whole.tolist() == smooths.distinct(np.concatenate(parts)).tolist()
    assert (len(whole), whole[0], whole[-1]) == (500, x.min(), x.max())
    assert abs(np.median(whole)) < 0.15


def test_smooths_come_last_and_have_a_copy_for_each_level():
    spec, _ = frozen("value ~ h + s(x, by=h, k=4) + te(log(z), k, k=3) + z")
    assert spec.names[:4] == ["Intercept", "h[T.v]", "h[T.w]", "z"]
    assert [s.name for s in spec.smooths] == [
        "s(x):h[u]",
        "s(x):h[v]",
        "s(x):h[w]",
        "te(log(z), k)",
    ]
    assert all(spec.names[j].endswith("h[v]") for j in spec.smooths[1].columns)
    assert [diagonals.shape for _, diagonals in spec.penalties] == [(1, 3)] * 3 + [(2, 8)]


def test_the_default_k_gives_way_to_few_distinct_values():
    spec, _ = frozen("value ~ s(k %% 5)")
    assert spec.bases[0].splines[0].knots.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(y)", "only 2 distinct values.*plain term"),
        ("s(w, k=5)", "Lower k to 3"),
        ("s(w, bs='cc')", "too few to smooth"),
        ("s(x, k=2)", "at least 3"),
        ("s(x, k=2.5)", "whole number"),
        ("te(x, z, k=40)", "lower k"),
        ("te(x, z, k=c(3, 4, 5))", "one for each"),
        ("s(x, z)", r"te\(x, z\)"),
        ("s(x, bs='tp')", "'cr'"),
        ("s(h, bs='re')", r"\(1 \| g\)"),
        ("s(h)", "numbers"),
        ("s(x, by=2)", "by must be a column"),
        ("s(x, period=c(0, 1))", "bs='cc'"),
        ("s(x, bs='cc', period=24)", r"c\(0, 24\)"),
        ("s(exp(40 * x))", "unevenly"),
        ("s(1 / (k - 3))", "row"),
        ("s(log(x))", "row"),
        ("s(x) * h", "by itself"),
        ("log(s(z))", "by itself"),
        ("s(s(z))", "by itself"),
        ("offset(s(z))", "by itself"),
        ("(s(x) | g)", "by itself"),
        ("s(x, by=value)", "uses the response"),
    ],
)
def test_bad_smooths_are_explained(terms, message):
    with pytest.raises(glmfit.GlmfitError, match=message):
        frozen(f"value ~ {terms}")


def test_the_caller_keeps_a_function_or_a_constant_named_s():
    def s(x):
        return 2 * x

    spec, rows = frozen("value ~ s(x) * h", caller={"s": s, "__name__": __name__})
    assert not spec.smooths
    assert_close(rows.numbers[0], 2 * DATA.x)
    assert len(frozen("value ~ I(h == s)", caller={"s": "u"})[0].names) == 2
    assert frozen("value ~ s(s)", pd.DataFrame({"value": DATA.value, "s": DATA.x}))[0].smooths
