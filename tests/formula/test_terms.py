"""Formulas as R and statsmodels users type them."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmfit
from glmfit import DataError, FormulaError
from glmfit.sklearn import GLMRegressor
from tests.support import assert_close, assert_same_fit, simulated


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(k^2)", lambda d: d.k**2),
        ("I(-k^2 + 2^-1 * k)", lambda d: -(d.k**2) + d.k / 2),
        ("{k ** 2}", lambda d: d.k**2),
        ("I(k %% 4 + k %/% 7)", lambda d: d.k % 4 + d.k // 7),
        ("I(x > 0 & z < 3 | k == 2)", lambda d: (d.x > 0) & (d.z < 3) | (d.k == 2)),
        ("I((x > 0) & ~(z < 3))", lambda d: (d.x > 0) & (d.z >= 3)),
        ("I(!x > 0)", lambda d: d.x <= 0),
        ("I(h %in% c('u', 'w'))", lambda d: d.h != "v"),
        ("I(k %in% 1:9)", lambda d: d.k < 10),
        ("I((x > 0) + (z > 3))", lambda d: 1 * (d.x > 0) + (d.z > 3)),
        ("as.numeric(h == 'u')", lambda d: d.h == "u"),
        ("ifelse(x > 0, z, 0)", lambda d: d.z * (d.x > 0)),
        ("np.where(x > 0, 'b', 'a')", lambda d: d.x > 0),
        ("log(z, base = 2)", lambda d: np.log2(d.z)),
        ("(x > 0)", lambda d: d.x > 0),
        ("(z - 1).abs()", lambda d: d.z - 1),
        ("stats::poly(z, 1, TRUE)", lambda d: d.z),
        ("np.log (z)", lambda d: np.log(d.z)),
        ("pmin(k, 10L)", lambda d: d.k.clip(upper=10)),
        ("k.clip(upper=10)", lambda d: d.k.clip(upper=10)),
        ("h.map({'u': 1, 'v': 5, 'w': 2})", lambda d: d.h.map({"u": 1, "v": 5, "w": 2})),
        ("I(g.str[-1] == '1')", lambda d: d.g == "g0001"),
        ("scale(z, scale = FALSE)", lambda d: d.z - d.z.mean()),
        ("standardize(z)", lambda d: (d.z - d.z.mean()) / d.z.std(ddof=0)),
        ("I((z - mean(z)) / np.std(z))", lambda d: (d.z - d.z.mean()) / d.z.std(ddof=0)),
        ("I(z > median(z))", lambda d: d.z > d.z.median()),
        ("qcut(z, 4)", lambda d: pd.qcut(d.z, 4)),
        ("cut(z, quantile(z, seq(0, 1, 0.25)), include.lowest = TRUE)", lambda d: pd.qcut(d.z, 4)),
        ("cut(z, 3)", lambda d: pd.cut(d.z, 3)),
        (
            "cut(k, c(-Inf, 10, 20, Inf), right = F)",
            lambda d: pd.cut(d.k, [0, 10, 20, 99], right=False),
        ),
        ("pd.cut(k, [0, 10, 99])", lambda d: d.k > 10),
        ("C(h, Treatment(reference='v'))", lambda d: pd.Categorical(d.h, ["v", "u", "w"])),
        ("C(h, contr.treatment('w'))", lambda d: pd.Categorical(d.h, ["w", "u", "v"])),
        ("factor(h, levels = c('w', 'v', 'u'))", lambda d: pd.Categorical(d.h, ["w", "v", "u"])),
        ("I(h.str[1 - 2] == 'u')", lambda d: d.h == "u"),
        ("relevel(h, 2)", lambda d: pd.Categorical(d.h, ["v", "u", "w"])),
        ("factor(x > 0, labels = c('lo', 'hi'))", lambda d: d.x > 0),
        ("relevel(as.factor(w), ref = '2')", lambda d: pd.Categorical(d.w, [2, 1, 3])),
    ],
)
def test_a_term_equals_its_column(data, term, column):
    fit = glmfit.glm(f"value ~ {term}", data)
    assert_same_fit(fit, glmfit.glm("value ~ made", data.assign(made=column(data))), names=False)
    assert_close(fit.predict(data.iloc[[7]]), fit.fittedvalues.iloc[[7]])


def test_names_and_order_are_rs(data):
    fit = glmfit.glm("value ~ h:C(w) + I(x^2) + C(w) + h", data)
    assert fit.params.index[:7].tolist() == [
        "Intercept",
        "I(x^2)",
        "C(w)[T.2]",
        "C(w)[T.3]",
        "h[T.v]",
        "h[T.w]",
        "h[T.v]:C(w)[T.2]",
    ]
    assert fit.params.index[7] == "h[T.w]:C(w)[T.2]"
    assert (
        glmfit.glm("value ~ cut(k, c(0, 10, 30))", data).params.index[1]
        == "cut(k, c(0, 10, 30))[T.(10,30]]"
    )


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_integers_do_not_overflow(data, dtype):
    data["k"] = data.k * (4 if dtype == "int8" else 10**7)
    data["j"] = data.k[::-1].to_numpy()
    formula = "value ~ k:j + I(k^2) + np.square(j)"
    assert_same_fit(
        glmfit.glm(formula, data.astype({"k": dtype, "j": dtype})),
        glmfit.glm(formula, data.astype({"k": float, "j": float})),
    )


@pytest.mark.parametrize(
    "name",
    [
        "Sepal.Length",
        "`body mass`",
        "Q('a-b')",
        "class",
        "C",
        "log",
        "肿瘤大小",
        "आय",
        "T",
        "in",
        "`a)~b`",
    ],
)
def test_odd_column_names(data, name):
    column = name.strip("`").removeprefix("Q('").removesuffix("')")
    formula = "value ~ {0} + log({0}) + scale({0}):C(h)"
    renamed = data.rename(columns={"z": column})
    with pytest.warns(glmfit.AliasingWarning):
        assert_same_fit(
            glmfit.glm(formula.format(name), renamed),
            glmfit.glm(formula.format("z"), data),
            names=False,
        )


def test_quoted_names_share_no_state(data):
    fit = glmfit.glm(
        "value ~ scale(`a b`) + scale(`a-b`)", data.rename(columns={"x": "a b", "z": "a-b"})
    )
    assert_same_fit(fit, glmfit.glm("value ~ scale(x) + scale(z)", data), names=False)


def test_the_callers_functions_and_scalars_are_frozen(data):
    def hinge(x, at):
        return np.maximum(x - at, 0)

    knots, degree = [2.0, 3.0], 2
    fit = glmfit.glm("value ~ hinge(x, degree / 4) + ns(z, knots=knots) + poly(k, degree)", data)
    knots[0] = 1.5
    assert_close(fit.predict(data), fit.fittedvalues)
    assert len(fit.params) == 5 + degree and callable(hinge)  # noqa: PT018


@pytest.mark.parametrize("fitter", ["glm", "estimator"])
@pytest.mark.parametrize(
    ("imported", "term"),
    [
        ("import numpy as np", "np.log(z)"),
        ("import numpy as xp", "xp.sqrt(z)"),
        ("from scipy import special", "special.expit(z)"),
        ("from scipy.special import expit", "expit(z)"),
        ("from math import tau", "I(z * tau)"),
    ],
)
def test_a_lazy_import_that_only_the_formula_uses(data, fitter, imported, term):
    fit = {
        "glm": f"glmfit.glm('value ~ {term}', data).params",
        "estimator": f"pickle.loads(pickle.dumps(GLMRegressor(formula='{term}')))"
        ".fit(data[['z']], data.value).coef_",
    }[fitter]
    results = []
    for keyword in ("", "lazy "):
        script = {"glmfit": glmfit, "GLMRegressor": GLMRegressor, "pickle": pickle, "data": data}
        exec(f"{keyword}{imported}\nresult = {fit}", script)
        results.append(script["result"])
    assert_close(*results)


def test_frozen_constants_serve_and_are_saved_as_plain_ones(data, tmp_path):
    doses, some = frozendict(a=1.0, b=2.0, c=5.0), frozenset({1, 2})  # noqa: F841
    data = data.assign(arm=np.resize(list("abc"), len(data)))
    fit = glmfit.glm("value ~ arm.map(doses) + I(k %in% some)", data)
    plain = glmfit.glm("value ~ arm.map({'a': 1.0, 'b': 2.0, 'c': 5.0}) + I(k %in% 1:2)", data)
    fit.save(tmp_path / "model.json")
    assert_close(glmfit.load(tmp_path / "model.json").predict(data), plain.fittedvalues)


@pytest.mark.parametrize("term", ["agee", "log(agee)", "I(x * agee)", "agee.clip(1)"])
def test_a_misspelled_column_is_never_the_callers_variable(data, term):
    for agee in (data.z, data.z.to_numpy(), list(data.z)):  # noqa: B007
        with pytest.raises(FormulaError, match="agee"):
            glmfit.glm(f"value ~ {term}", data.assign(age=1))
    with pytest.raises(FormulaError, match="Did you mean 'cost'"):
        glmfit.glm("value ~ " + term.replace("agee", "cots"), data)


def test_summaries_are_those_of_the_training_data(data):
    def top(x):
        return x.max()

    fit = glmfit.glm("value ~ I(x - x.mean()) + I(z / top(z))", data)
    assert_close(fit.predict(data.tail(3)), fit.fittedvalues.tail(3))


@pytest.mark.parametrize("term", ["demean(x)", "x.rank()", "np.cumsum(x)", "pd.qcut(x, 3)"])
def test_a_function_of_all_rows_cannot_predict(data, term):
    def demean(x):
        return x - x.mean()

    fit = glmfit.glm(f"value ~ {term}", data)
    with pytest.raises(FormulaError, match="depends on the other rows"):
        fit.predict(data)


@pytest.mark.parametrize(
    "term",
    [
        "scale(x)",
        "center(x)",
        "I(x > 2)",
        "cut(x, 3)",
        "ifelse(x > 4, 1, 0)",
        "ns(x, df=2)",
        "factor(x %/% 6)",
        "x.isin([1, 2, 9])",
    ],
)
def test_a_missing_value_drops_only_its_row(d, term):
    d.loc[4, "x"] = np.nan
    fit = glmfit.glm(f"c ~ {term}", d, "poisson")
    assert_same_fit(fit, glmfit.glm(f"c ~ {term}", d.dropna(), "poisson"))
    assert fit.predict(d).isna().tolist() == d.x.isna().tolist()


def test_missing_values_can_be_modelled(data):
    data.loc[:50, "x"] = np.nan
    assert glmfit.glm("value ~ is.na(x) + ifelse(is.na(x), 0, x)", data).nobs == len(data)
    assert glmfit.glm("value ~ x.isna() + x.fillna(x.mean())", data).nobs == len(data)


def test_splines_extrapolate_as_in_r(d):
    new = {"x": [-2, 14]}
    cubic = glmfit.glm("c ~ bs(x, df=5)", d)
    cubic.marginal_effects()  # whose differences cross the boundary knots, with no warning
    with pytest.warns(glmfit.ExtrapolationWarning, match="1 and 10"):
        assert_close(cubic.predict(new), [31.93609108, -79.09054124])
    assert_close(glmfit.glm("c ~ ns(x, df=3)", d).predict(new), [-1.35325062, 21.48594934])


@pytest.mark.filterwarnings("ignore::glmfit.AliasingWarning")
@pytest.mark.parametrize(
    ("term", "from_r"),
    [
        ("poly(x, e, degree=2)", [3.2, 25.129498, 1.2765695, -14.672708, 30.21589, -7.7179184]),
        ("poly(x, e, degree=2, raw=TRUE)", [17 / 15, 4 / 45, 1 / 18, 1 / 18, 2 / 3, -1]),
        ("splines::ns(pmax(x, 5), df=3)", [40.916795, -10.54522, -73.310483, np.nan]),
        ("ns(pmax(x, 6), df=4)", [12.776153, -21.170371, 2.6456488, np.nan, np.nan]),
        ("bs(pmin(x, 6), df=5)", [0.798192, -0.2346689, 0.7427111, 5.535548, 8.611898, np.nan]),
        ("interaction(y, x > 3)", [0.5, 2.5, 31 / 6, 9]),
        ("interaction(y, x > 3, lex.order=TRUE)", [0.5, 31 / 6, 2.5, 9]),
    ],
)
def test_coefficients_are_rs(d, term, from_r):
    fit = glmfit.glm(f"c ~ {term}", d)
    assert_close(fit.params, from_r)
    assert_close(fit.predict(d.tail(2)), fit.fittedvalues.tail(2))
    assert_close(glmfit.glm(f"c ~ {term}", dd.from_pandas(d, npartitions=2)).params, from_r)


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("addNA(h)", ["v", "w", "NA"]),
        ("addNA(w * 5)", ["10", "15", "NA"]),
        ("interaction(w * 5, x > 0)", ["10.False", "15.False", "5.True", "10.True", "15.True"]),
        ("interaction(relevel(h, 'w'), sep='_')", ["u", "v"]),
    ],
)
def test_made_up_levels_have_one_order_in_any_batches(data, term, levels, tmp_path):
    data = data.assign(h=data.h.mask(data.k < 4), w=data.w.mask(data.k > 27))
    data = data.sort_values(["w", "h"], ascending=False, na_position="first", ignore_index=True)
    fit = glmfit.glm(f"value ~ {term}", data)
    assert fit.params.index[1:].tolist() == [f"{term}[T.{level}]" for level in levels]
    assert_same_fit(glmfit.glm(f"value ~ {term}", dd.from_pandas(data, npartitions=8)), fit)
    fit.save(tmp_path / "model")
    assert_close(glmfit.load(tmp_path / "model").predict(data), fit.predict(data))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("value", "needs a response"),
        ("~ x", "needs a response"),
        ("value ~ x ~ z", "needs a response"),
        ("value ~ x +", "operator"),
        ("value ~ x z", "operator"),
        ("value ~ (x + z", "bracket"),
        ("value ~ log(x", "never closed"),
        ("value ~ x^2", r"I\(x\^2\)"),
        ("value ~ 2 * x", "number"),
        ("value ~ x > 0", r"inside I\(\)"),
        ("value ~ x * (1 | g)", "by itself"),
        ("value ~ x | g | k", "out of place"),
        ("value ~ x | g[z]", "slopes"),
        ("value ~ lgo(z)", "Did you mean 'log'"),
        ("value ~ 0", "no coefficient"),
        ("value ~ value + x", "also a predictor"),
        ("y + count ~ x", "cbind"),
        ("value ~ x:offset(z)", "interaction"),
        ("value ~ x - offset(z)", "subtracted"),
        ("value ~ as.numeric(factor(k))", "give each its score"),
        ("value ~ relevel(factor(w + 1), ref=3)", "in quotes"),
        ("value ~ poly(x, z, k, w, degree=25)", "1,000 columns"),
        ("value ~ bs(x, knots=seq(0, 1, length.out=9999))", "1,000 knots"),
        ("value ~ ns(x, knots=99)", "must lie between"),
        ("value ~ factor(w, levels=c(1, 1, 2, 3))", "repeats 1"),
        ("value ~ factor(w, levels=1:3, labels=c('a', 'b', 'a'))", "repeats 'a'"),
        ("value ~ cut(x, 2, labels=c('a', 'a'))", "repeats 'a'"),
        ("value ~ interaction(ifelse(x > 0, 1, 11), ifelse(x > 0, 11, 1), sep='')", "sep="),
        ("value ~ addNA(ifelse(x > 0, 'NA', 'EU'))", "fillna"),
        ("value ~ exp(x, z)", "takes 1 argument"),
        ("value ~ np.add(x, 1, out=z)", "takes 2 arguments"),
        ("value ~ I(1 and mean(x))", "one value for each row"),
        ("value ~ cbind(mean(x))", "one value for each row"),
        ("value ~ cost.2", "Did you mean 'cost'"),
        ("value ~ I(h:g)", "interaction"),
        ("value ~ rms::rcs(x)", "only base, stats and splines"),
        ("value ~ log(x, base=2, base=3)", "only once"),
        ("value ~ I(h == 'u)", "quote"),
        ("value ~ (x - 1)^2", r"I\(x\^2\)"),
        ("value ~ 1 * x", "no variable"),
        ("value ~ x + z + -x", "nothing on its left"),
        ("value ~ " + "-" * 500 + "x", "operations"),
        ("value ~ mean(x)", "one value for each row"),
        ("value ~ poly(w, 3)", "distinct values"),
        ("value ~ bs(x, df=2)", "at least 3"),
        ("value ~ relevel(h, 'q')", "no level 'q'"),
        ("value ~ factor(h, levels=c('u', 'v'))", "leaves out 'w'"),
        ("value ~ I(k == '1')", "compares numbers with the text"),
        ("value ~ x.to_pickle('file')", "cannot"),
        ("value ~ I([i for i in x])", "[Cc]annot"),
        ("value ~ " + "(" * 500 + "x" + ")" * 500, "50 deep"),
        ("value ~ " + "log(" * 500 + "x" + ")" * 500, "50 deep"),
        ("value ~ I(" + "x + " * 5000 + "x)", "operations|complex"),
        ("value ~ " + " * ".join(f"I(x + {k})" for k in range(40)), "50,000 terms"),
        ("value ~ (" + " + ".join(f"I(x + {k})" for k in range(60)) + ")^9", "50,000 terms"),
        ("value ~ factor(x):factor(z)", "limits"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_formulas_are_explained(data, formula, message):
    with pytest.raises(FormulaError, match=message):
        glmfit.glm(formula, data)


@pytest.mark.filterwarnings("ignore:Several large factors")
def test_an_id_column_is_refused():
    data = simulated(120_000).assign(id=lambda frame: "row " + frame.index.astype(str) + " id")
    with pytest.raises(DataError, match="120,000 levels"):
        glmfit.logit("y ~ id", data)
    with pytest.raises(DataError, match="limit without a penalty"):
        glmfit.logit(
            "y ~ factor(a) + factor(b)", data.assign(a=data.index % 11_000, b=data.index // 10)
        )


def test_in_is_as_in_r(data):
    assert_same_fit(glmfit.glm("value ~ x %in% h", data), glmfit.glm("value ~ x:h", data))
    assert glmfit.glm("value ~ I(h %in% 'u')", data.assign(h=data.h.mask(data.k == 1))).nobs == len(
        data
    )


def test_a_number_as_text_is_spelled_alike_with_or_without_gaps(data):
    fit = glmfit.glm("value ~ C(w.astype(str))", data.assign(w=data.w.mask(data.k == 1)))
    assert fit.predict(data).notna().all()
