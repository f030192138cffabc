import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats
from scipy.special import expit

import glmfit
from glmfit.design import blocks
from glmfit.formula.encoding import spec
from glmfit.penalties.quadratic import elimination
from tests.contract.kinds import GEOMETRIC
from tests.support import assert_close, assert_same_fit, dataset, simulated

EPIL, DATA = dataset("epil"), simulated(300, levels=15)


def test_a_balanced_design_gives_the_analysis_of_variance():
    y = np.random.default_rng(1).normal(size=(8, 5)) + np.arange(8)[:, None] / 2
    fit = glmfit.glm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.arange(8).repeat(5)})
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    variance = (between - within) / 5
    assert_close(fit.variance_components().estimate, [variance**0.5])
    assert_close([fit.scale, fit.bse.item()], [within, (between / 40) ** 0.5])
    assert_close(fit.pvalues, 2 * stats.t.sf(fit.tvalues, 7), 1e-5)
    assert_close(fit.intraclass_correlation().estimate, [variance / (variance + within)])
    shrunk = (y.mean(axis=1) - y.mean()) * (1 - within / between)
    assert_close(fit.random_effects().estimate, shrunk)


def test_random_slopes_give_glmmtmbs_numbers():
    fit = glmfit.glm("y ~ log(base) + trt + period + (1 + period | subject)", EPIL, "poisson")
    assert_close(fit.llf, -657.165583, 1e-8)
    assert_close(fit.bse, [0.3470199, 0.1005203, 0.1507227, 0.03303707], 1e-5)
    table = fit.variance_components().loc["subject"]
    assert list(table.index) == ["sd(Intercept)", "sd(period)", "cor(Intercept, period)"]
    assert_close(table.estimate, [0.658876, 0.1477204, -0.615494], 1e-5)


@pytest.mark.parametrize(
    ("response", "family", "link", "density"),
    [
        ("y", "binomial", "logit", lambda y, eta, fit: stats.bernoulli.pmf(y, expit(eta))),
        ("over", GEOMETRIC, "log", lambda y, eta, fit: stats.geom.pmf(y + 1, expit(-eta))),
        (
            "cost",
            "gamma",
            "log",
            lambda y, eta, f: stats.gamma.pdf(y, 1 / f.scale, 0, np.exp(eta) * f.scale),
        ),
        (
            "over",
            "negative_binomial",
            "log",
            lambda y, eta, f: stats.nbinom.pmf(y, f.theta, expit(np.log(f.theta) - eta)),
        ),
    ],
)
def test_quadrature_gives_the_integral(response, family, link, density):
    data = DATA[:120].assign(
        x=DATA.x, k=lambda d: d[response].rank(method="first").add(d.k * 3).floordiv(25)
    )
    fit = glmfit.glm(f"{response} ~ x + (1 | k)", data, family, link=link)
    sd, u = fit.variance_components().estimate.item(), np.linspace(-8, 8, 801)[:, None]
    assert sd > 0.2

    def likelihood(rows):
        eta = fit.params["Intercept"] + fit.params["x"] * rows.x.to_numpy() + sd * u
        given = density(rows[response].to_numpy(), eta, fit).prod(axis=1)
        return integrate.simpson(given * stats.norm.pdf(u[:, 0]), x=u[:, 0])

    assert_close(fit.llf, sum(np.log(likelihood(rows)) for _, rows in data.groupby("k")), 1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + (x | g) + (1 | h)", "binomial", {"link": "probit"}),
        ("cost ~ s(z, k=5) + h + (x || g)", "gamma", {"link": "log"}),
        ("grade ~ x + (1 | g)", "ordinal", {"method": "REML"}),
        ("over ~ s(x, k=4) + (1 | g)", "negative_binomial", {"method": "ML"}),
    ],
)
def test_the_gradient_is_that_of_the_value(formula, family, options, monkeypatch):
    def check(laplace, start, *_):
        x = start.x + 0.2
        at, moves = laplace(x, start, 0.0), 1e-5 * np.eye(len(x))
        slopes = [laplace(x + h, at, 0.0).value - laplace(x - h, at, 0.0).value for h in moves]
        assert_close(at.gradient, np.divide(slopes, 2e-5), 1e-5, 1e-6)
        raise InterruptedError

    monkeypatch.setattr("glmfit.penalties.quadratic.estimator.optimum", check)
    with pytest.raises(InterruptedError):
        glmfit.glm(formula, DATA, family, **options)


def test_quadrature_keeps_the_constants_of_several_predictors():
    family = glmfit.ZeroInflated("negative_binomial")
    fit = glmfit.glm("I(over * (k > 8)) ~ x + (1 | g)", DATA, family)
    assert abs(fit.llf - fit.update(method="Laplace").llf) < 0.2


def test_a_variance_of_zero_is_the_plain_fit():
    data = pd.concat([DATA[:40].assign(copy=k) for k in range(3)])
    for formula, family in (("value ~ x", "gaussian"), ("count ~ x", "poisson")):
        fit = glmfit.glm(f"{formula} + (1 | copy)", data, family)
        ((estimate, low, high),) = fit.variance_components().to_numpy()
        assert estimate == low == 0 < high < np.inf
        assert "variance of 0" in str(fit.summary())
        assert_same_fit(fit, glmfit.glm(formula, data, family))


def test_a_correlation_of_one_is_found_exactly():
    g, x = np.arange(60) // 6, np.tile(np.arange(6.0), 10)
    noise = np.tile([1, -1, -1, 1, 0, 0], 10) * np.random.default_rng(0).normal(size=10)[g]
    fit = glmfit.glm("y ~ x + (x | g)", {"y": np.sin(g) * (1 + x) + noise, "x": x, "g": g})
    assert fit.variance_components().estimate.iloc[2] == 1


def test_scale_and_origin_do_not_matter():
    usual = glmfit.glm("value ~ x + (x | g)", DATA, method="ML")
    far = DATA.assign(x=DATA.x * 86400 + 1.7e9, value=DATA.value + 1e8)
    assert_close(glmfit.glm("value ~ x + (x | g)", far, method="ML").llf, usual.llf, 1e-8)


@pytest.mark.parametrize("term", ["(1 | g)", "s(z, k=5)"])
def test_raw_powers_of_a_year_are_a_polynomial(term):
    data = DATA.assign(year=DATA.k + 1990)
    raw, orthogonal = (
        glmfit.glm(f"value ~ {powers} + {term}", data).fittedvalues
        for powers in ("year + I(year^2) + I(year^3)", "poly(year, 3)")
    )
    assert_close(raw, orthogonal, 0, 1e-5)


def test_variances_far_apart_keep_their_digits():
    y = np.random.default_rng(1).normal(size=(8, 5)) + np.arange(8)[:, None] * 1e4
    fit = glmfit.glm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.arange(8).repeat(5)})
    assert_close(fit.bse, [y.mean(axis=1).std(ddof=1) / 8**0.5], 1e-4)


def test_frequencies_are_repeated_rows():
    fit = glmfit.glm("count ~ x + (1 | g)", DATA, "poisson", freq_weights="w")
    repeated = glmfit.glm("count ~ x + (1 | g)", DATA.loc[DATA.index.repeat(DATA.w)], "poisson")
    assert_same_fit(fit, repeated, 1e-5)
    assert_close(fit.llf, repeated.llf)


def test_the_intraclass_correlation_of_a_slope_counts_each_repeat():
    random, g = np.random.default_rng(0), np.arange(200) % 20
    x = random.normal(size=200)
    y = random.normal(size=20)[g] + random.normal(size=20)[g] * x + random.normal(size=200)
    data = pd.DataFrame({"y": y, "x": x, "g": g, "w": 1 + 3 * (abs(x) > 1)})
    fit = glmfit.glm("y ~ x + (x | g)", data, freq_weights="w")
    repeated = glmfit.glm(fit.formula, data.loc[data.index.repeat(data.w)])
    assert_close(fit.intraclass_correlation(), repeated.intraclass_correlation(), 1e-4)


CROSSED = "count ~ x + h + (x | g) + (1 | k)"


@pytest.fixture(scope="module")
def crossed():
    return glmfit.glm(CROSSED, DATA, "poisson")


def test_the_paths_for_large_data_agree(crossed, monkeypatch):
    monkeypatch.setattr(elimination, "DENSE_PRODUCTS", 0)
    monkeypatch.setattr(elimination, "DENSE_SHARE", 1)
    monkeypatch.setattr("glmfit.penalties.quadratic.optimum.FEW_ROWS", 0)
    for module in (blocks, spec):
        monkeypatch.setattr(module, "SMALL_CELLS", 0)
    assert_same_fit(glmfit.glm(CROSSED, DATA, "poisson"), crossed, 2e-4)


@pytest.mark.parametrize("terms", ["1", "x", "poly(x, 5) + factor(k)"])
def test_compiled_sums_by_group_are_the_plain_ones(terms, monkeypatch):
    formula = f"value ~ {terms} + (x | g)"
    plain = glmfit.glm(formula, DATA)
    for module in (blocks, spec):
        monkeypatch.setattr(module, "SMALL_CELLS", 0)
    assert_same_fit(glmfit.glm(formula, DATA), plain)


def test_lazy_data_agree(tmp_path):
    formula = "value ~ x + (x | g) + (1 | k)"
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    for lazy in (pl.scan_parquet(tmp_path / "rows.parquet"), dd.from_pandas(DATA, npartitions=3)):
        assert_same_fit(glmfit.glm(formula, lazy), glmfit.glm(formula, DATA))


def test_a_saved_model_is_whole(crossed, tmp_path):
    crossed.save(tmp_path / "fit.json")
    loaded, new = glmfit.load(tmp_path / "fit.json"), DATA[:5].assign(g=[*DATA.g[:4], "new"])
    assert str(loaded.summary()) == str(crossed.summary())
    for ask in (
        lambda f: f.predictions(new),
        lambda f: f.marginal_effects(data=DATA),
        glmfit.Fit.random_effects,
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(crossed))


def test_a_new_group_is_predicted_at_zero_with_the_variance_of_all():
    fit = glmfit.glm("value ~ 1 + (1 | g)", DATA)
    row = fit.predictions({"g": ["new"]}).iloc[0]
    error = np.hypot(fit.bse.item(), fit.variance_components().estimate.item())
    assert_close([row.estimate, row.std_error], [fit.params.item(), error])


def test_groups_are_not_averaged_away_in_silence(crossed):
    with pytest.raises(glmfit.ModelError, match="average away"):
        crossed.marginal_means("h", by="g")
    with pytest.raises(glmfit.DataError, match="any new label"):
        crossed.predict(DATA.drop(columns="g"))


def test_anova_refits_only_what_is_not_comparable():
    def fits(*terms, **options):
        return [glmfit.glm(f"value ~ {own}", DATA, **options) for own in terms]

    for terms, method in (
        (("(1 | g)", "x + (1 | g)"), "ML"),
        (("x + (1 | g)", "x + (1 | g) + (1 | h)"), "REML"),
    ):
        small, large = fits(*terms, method=method)
        table = glmfit.anova(*fits(*terms))
        assert_close(table[["df", "statistic"]], [[1, 2 * (large.llf - small.llf)]])
    with pytest.raises(glmfit.ModelError, match="are not all in"):
        glmfit.anova(*fits("(1 | h)", "x + (1 | g)"))


def test_anova_compares_like_integrals():
    plain, scalar, both = (
        glmfit.glm(f"count ~ x{more}", DATA, "poisson")
        for more in ("", " + (1 | g)", " + (1 | g) + (1 | h)")
    )
    assert_close(glmfit.anova(plain, scalar).statistic, [2 * (scalar.llf - plain.llf)])
    laplace = scalar.update(method="Laplace")
    assert_close(glmfit.anova(scalar, both).statistic, [2 * (both.llf - laplace.llf)])


def test_the_caterpillar_has_the_modes_in_order(crossed):
    ax = crossed.plot.random_effects("g", "x", Figure().add_subplot())
    modes = crossed.random_effects().xs("g").xs("x").estimate.sort_values()
    assert_close(ax.lines[0].get_xdata(), modes)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(modes.index)
    with pytest.raises(glmfit.ModelError, match="has no random effects"):
        crossed.plot.random_effects("h")


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("value ~ (1 | row)", {}, "one row in each group"),
        ("y ~ (1 | row)", {"family": "binomial"}, "one row in each group"),
        ("value ~ (x | I(row %/% 2)) + (1 | I(row %/% 2 + 1))", {}, "cannot identify"),
        ("value ~ (I(k > 9) | k)", {}, "cannot identify"),
        ("value ~ g + (1 | g)", {}, "already fit each level"),
        ("value ~ (1 | I(k > 0))", {}, "single level"),
        ("value ~ (x + I(2 * x) | g)", {}, "combination of the other columns"),
        ("I(k > 9) ~ x + (1 | k)", {"family": "binomial"}, "constant within each level"),
        ("I(2 * x) ~ x + (1 | g)", {}, "fit the response exactly"),
        ("I(x > 0) ~ x + (1 | g)", {"family": "binomial"}, "fit the response exactly"),
        ("value ~ (factor(k) | g)", {}, "limit is 20"),
        ("cost ~ (1 | g)", {"family": "poisson"}, "not counts"),
        ("count ~ (1 | g)", {"family": "quasipoisson"}, "need a likelihood"),
        ("value ~ (1 | g)", {"cov_type": "HC1"}, "only classical errors"),
        ("y ~ (1 | g)", {"family": "binomial", "penalty": "firth"}, "their own penalty"),
        ("value ~ (1 | g) | h", {}, "absorbed effects"),
        ("value ~ (1 | g)", {"method": "reml"}, "REML"),
        ("value ~ x", {"method": "ML"}, "the formula has none"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, options, reason):
    with pytest.raises((glmfit.DataError, glmfit.ModelError), match=reason):
        glmfit.glm(formula, DATA.assign(row=range(300)), **options)


def test_too_many_crossed_levels_are_refused():
    row = np.arange(20_000)
    with pytest.raises(glmfit.DataError, match="limit is 8,000"):
        glmfit.glm("y ~ (1 | a) + (1 | b)", {"y": np.sin(row), "a": row // 2, "b": row % 9000})
