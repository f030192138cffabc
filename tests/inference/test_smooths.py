"""Fits with smooths, against mgcv, and by simulation."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import glmfit
from glmfit.inference.hypotheses.smooth_terms import tail, wald_test
from tests.support import REFERENCE, assert_close, dataset, seeds, simulated

CASES = json.loads((REFERENCE / "smooths.json").read_text())
DATA = simulated(300)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_mgcv_gives_the_same(case):
    data = dataset(case["data"])
    fit = glmfit.glm(case["formula"], data, case["family"])
    table, new = fit.smooths(), fit.predictions(data.iloc[case["rows"]], "link")
    assert_close(table.edf, case["edf"][: len(table)], 1e-3)
    if case is not CASES["nested"]:  # where the line that two smooths share is split arbitrarily
        assert_close(table.p_value, case["p_value"][: len(table)], 2e-2, 1e-5)
    for name in ("params", "bse", "deviance", "scale"):
        assert_close(getattr(fit, name), case[name], 1e-3)
    if "|" not in fit.formula:  # mgcv counts random effects too
        assert_close(fit.df_resid, case["df_resid"], 1e-4)
    assert_close(new.estimate, case["link"], 1e-3)
    assert_close(new.std_error, case["std_error"], 1e-3)


@pytest.mark.parametrize("rank", [1.3, 2.5, 4.9])
@pytest.mark.parametrize("df", [np.inf, 7])
def test_a_fractional_rank_has_the_tail_of_its_weighted_squares(rank, df):
    """With b's last direction empty, the statistic is b's squared length."""
    random, whole, part = np.random.default_rng(0), int(rank), rank % 1
    corner = np.linalg.eigvalsh([[1, side := np.sqrt(part * (1 - part) / 2)], [side, part]])
    draws = random.chisquare(1, (200_000, whole + 1)) @ np.r_[np.ones(whole - 1), corner]
    draws /= random.chisquare(df, len(draws)) / df if np.isfinite(df) else 1
    variances = np.arange(6.0, 0, -1)
    b = np.sqrt(variances) * np.r_[2, np.zeros(5)]
    *_, p_value = wald_test(b, np.diag(variances), np.eye(6), rank, df)
    assert_close(p_value, np.mean(draws > 4), 0.03)


@pytest.mark.parametrize("count", [1, 2, 9, 500])
@pytest.mark.parametrize("df", [np.inf, 1.5, 20, 1e9])
def test_equal_weights_give_chi_square_and_f_far_into_their_tails(count, df):
    law = stats.chi2(count) if np.isinf(df) else stats.f(count, df, scale=count)
    xs = [*law.isf([1 - 1e-6, 0.9, 0.5, 0.3, 0.01, 1e-9]), count, 40 * count]
    assert_close([tail(3 * x, np.full(count, 3.0), df) for x in xs], law.sf(xs), 1e-6)


def test_intervals_cover_and_a_flat_smooth_is_seldom_significant():
    covered, p_values = [], []
    for seed in seeds(25):
        random = np.random.default_rng(seed)
        d = pd.DataFrame(random.random((300, 2)), columns=["x", "z"])
        eta = 1.5 * np.sin(6 * d.x)
        fit = glmfit.logit("y ~ s(x) + s(z)", d.assign(y=random.binomial(1, special.expit(eta))))
        ends = fit.predictions(d, "link")
        assert "too small" not in str(fit.summary())
        covered.append(eta.between(ends.conf_low, ends.conf_high).mean())
        p_values.append(fit.smooths().p_value["s(z)"])
    assert 0.92 < np.mean(covered) < 0.985
    assert np.mean(np.less(p_values, 0.05)) <= 0.16


def test_a_straight_line_is_an_ordinary_optimum():
    d = pd.DataFrame({"x": np.repeat(np.arange(20.0), 2), "noise": np.tile([-1, 1], 20)})
    d["y"] = 0.1 * d.x + d.noise
    smooth, line = glmfit.glm("y ~ s(x)", d), glmfit.glm("y ~ x", d)
    assert_close(smooth.smooths().loc["s(x)", ["edf", "p_value"]], [1, line.pvalues["x"]])
    assert_close([smooth.aic, smooth.df_resid], [line.aic, line.df_resid])
    assert_close(smooth.predictions({"x": [-9, 50]}), line.predictions({"x": [-9, 50]}))


def test_a_separated_smooth_has_no_test():
    with pytest.warns(glmfit.SeparationWarning):
        assert glmfit.logit("I(x > 0) ~ s(x)", DATA).smooths().p_value.isna().all()


def test_robust_errors_keep_the_allowance_for_bias():
    d = simulated(3000).assign(value=lambda d: d.value + np.sin(d.z))
    classical, robust = (glmfit.glm("value ~ s(z, k=30)", d, cov_type=t) for t in (None, "HC1"))
    assert_close(
        robust.predictions().std_error.mean(), classical.predictions().std_error.mean(), 0.03
    )


def test_units_do_not_matter():
    formula = "count ~ s(x) + te(z, k, k=3)"
    fit = glmfit.glm(formula, DATA, "poisson")
    other = glmfit.glm(
        formula, DATA.assign(x=1e6 + DATA.x, z=DATA.z * 1e-40, k=DATA.k * -1e40), "poisson"
    )
    assert_close(other.smooths(), fit.smooths(), 1e-4)
    assert_close(other.fittedvalues, fit.fittedvalues, 1e-5)


def test_batches_with_missing_rows_learn_the_same_bases(tmp_path):
    d = DATA.assign(value=DATA.value.where(DATA.k > 3), z=DATA.z.where(DATA.index > 60))
    fit = glmfit.glm("value ~ h + s(k, by=h, k=4) + te(x, z, k=3) + s(w * k, bs='cc', k=5)", d)
    lazy = glmfit.glm(fit.formula, ds.dataset(pa.Table.from_pandas(d).to_batches(50)))
    lazy.save(tmp_path / "fit.json")
    loaded = glmfit.load(tmp_path / "fit.json")
    assert_close(loaded.smooths(), fit.smooths(), 1e-4, 1e-6)
    assert_close(loaded.predictions(d), fit.predictions(d), 1e-4)


def test_frequencies_are_repeats():
    counted = glmfit.glm("value ~ s(x) + s(z, by=h, k=4)", DATA, freq_weights="w")
    repeated = glmfit.glm(counted.formula, DATA.loc[DATA.index.repeat(DATA.w)])
    assert_close(counted.smooths(), repeated.smooths(), 1e-4)
    assert_close(counted.tidy(), repeated.tidy(), 1e-4)


def test_the_summary_says_when_k_looks_too_small():
    d = DATA.assign(value=3 * np.sin(3 * DATA.x) + DATA.value)
    assert "k looks too small in 's(x)'" in str(glmfit.glm("value ~ s(x, k=5) + s(z)", d).summary())
    ample = str(glmfit.glm("value ~ s(x, k=40) + s(z)", d).summary())
    assert "too small" not in ample
    assert "edf" in ample
    assert "[1]" not in ample


def test_a_wave_too_fine_for_the_knots_is_found_in_its_own_level():
    d = DATA.assign(value=DATA.value + 4 * np.sin(12 * DATA.z) * (DATA.h == "v"))
    text = str(glmfit.glm("value ~ h + x + s(z, by=h, k=5) + (1 | g)", d).summary())
    assert "too small in 's(z):h[v]':" in text


def test_large_random_effects_neither_hide_nor_mimic_too_few_knots():
    random, g = np.random.default_rng(0), np.arange(600) % 30
    rest = random.normal(0, 5, 30)[g] + random.normal(0, 0.3, 600)
    x, by_group = random.random(600), random.random(30)[g] + random.normal(0, 0.01, 600)
    wavy = glmfit.glm("y ~ s(x, k=4) + (1 | g)", {"y": np.sin(20 * x) + rest, "x": x, "g": g})
    straight = glmfit.glm("y ~ s(x) + (1 | g)", {"y": by_group + rest, "x": by_group, "g": g})
    assert "too small" in str(wavy.summary())
    assert "too small" not in str(straight.summary())


def test_a_plot_shows_the_smooth_and_its_band():
    fit = glmfit.glm("value ~ 0 + s(x, by=z)", DATA)
    ax = fit.plot.smooth(ax=Figure().add_subplot())
    x, y = ax.lines[0].get_xydata().T
    want = fit.predictions({"x": x, "z": np.ones(len(x))})
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_close(y, want.estimate)
    assert_close([band.min(), band.max()], [want.conf_low.min(), want.conf_high.max()])


def test_plots_are_chosen_by_name():
    fit = glmfit.glm("value ~ h + s(x, by=h, k=4) + te(z, k)", DATA)
    assert len(fit.plot.smooth("s(x)", Figure().add_subplot()).lines) == 3 + 1  # and the line at 0
    assert len(fit.plot.smooth("s(x):h[v]", Figure().add_subplot()).lines) == 1 + 1
    surface = fit.plot.smooth("te(z, k)", Figure().add_subplot())
    assert (surface.get_xlabel(), surface.get_xlim()) == ("z", (DATA.z.min(), DATA.z.max()))
    for name, message in ((None, "several smooths"), ("s(w)", "no smooth")):
        with pytest.raises(glmfit.ModelError, match=message):
            fit.plot.smooth(name)


@pytest.mark.parametrize(
    "call",
    [
        lambda: glmfit.path("value ~ s(x)", DATA),
        lambda: glmfit.glm("value ~ s(x)", DATA, penalty=glmfit.ElasticNet(0.1)),
        lambda: glmfit.logit("y ~ s(x)", DATA, penalty="firth"),
    ],
)
def test_no_other_estimator_fits_a_smooth_without_its_penalty(call):
    with pytest.raises(glmfit.ModelError, match="smooth"):
        call()


def test_sampling_weights_are_not_taken_for_counts():
    data = simulated(300)
    data["drawn"] = np.random.default_rng(0).uniform(500, 2000, 300)
    with pytest.raises(glmfit.DataError, match="Use a quasi family"):
        glmfit.glm("y ~ s(x)", data, "binomial", weights="drawn")
    assert glmfit.glm("y ~ s(x)", data, "quasibinomial", weights="drawn").smooths().edf.item() < 4


@pytest.mark.parametrize("term", ["s(z, by=x)", "s(x, by=x)", "te(z, k, k=3, by=exp(x))"])
def test_the_number_that_a_smooth_multiplies_has_a_slope(term):
    fit = glmfit.glm(f"count ~ {term}", DATA, "poisson")
    above, below = (fit.predict(DATA.assign(x=DATA.x + h)).mean() for h in (1e-5, -1e-5))
    assert_close(fit.marginal_effects().estimate["x"], (above - below) / 2e-5)


def test_a_condition_that_a_smooth_is_split_by_has_a_difference():
    fit = glmfit.glm("value ~ I(x > 0) + s(z, by=I(x > 0))", DATA)
    above, below = (fit.predict(DATA.assign(x=x)).mean() for x in (1, -1))
    assert_close(fit.marginal_effects().estimate.drop("z"), [above - below])
