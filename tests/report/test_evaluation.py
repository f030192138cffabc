"""Evaluation by rate and exposure, and intervals under weights that are not repeats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmfit
from glmfit import metrics

BIRTHS = glmfit.datasets.load("birthwt")
SAMPLING = np.random.default_rng(0).uniform(500, 5000, len(BIRTHS))


def policies(n=20_000, slope=0.0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"years": rng.uniform(0.02, 1, n), "x": rng.normal(size=n)})
    data["zone"] = rng.choice(list("abc"), n)
    return data.assign(claims=rng.poisson(0.5 * data.years * np.exp(slope * data.x)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("claims ~ x", {"family": "poisson", "exposure": "years"}),
        ("claims ~ x + offset(log(years))", {"family": "poisson"}),
        ("I(claims > 0) ~ x", {"family": "binomial", "link": "cloglog", "exposure": "years"}),
    ],
)
def test_exposure_alone_gives_no_lift(formula, options):
    data = policies()
    fit = glmfit.glm(formula, data, **options)
    for evaluation in (fit.evaluate(), fit.evaluate(data)):
        table = evaluation.calibration()
        assert table.observed.max() / table.observed.min() < 1.3
        assert_allclose(table.weight, data.years.sum() / 10, atol=1)
        assert abs(evaluation.gini) < 0.03


def test_counts_with_exposure_read_as_rates_with_weights():
    data = policies(2000, 0.5)
    counts = glmfit.glm("claims ~ zone", data, "poisson", exposure="years").evaluate()
    rates = glmfit.glm("I(claims / years) ~ zone", data, "poisson", weights="years").evaluate()
    assert len(counts.lift()) == 3  # equal rates share a bin
    assert_allclose(counts.lift(), rates.lift())
    assert_allclose([counts.gini, counts.ks], [rates.gini, rates.ks])


def test_gini_ks_and_lift_follow_the_lorenz_curve():
    data = policies(500, 0.5)
    fit = glmfit.glm("claims ~ offset(0.3 * x)", data, "poisson", exposure="years")
    ranked = data.sort_values("x")
    x, y = (np.append(0, ranked[c].cumsum() / ranked[c].sum()) for c in ("years", "claims"))
    evaluation = fit.evaluate()
    assert_allclose(evaluation.gini, 1 - np.diff(x) @ (y[1:] + y[:-1]))
    assert_allclose(evaluation.ks, abs(x - y).max())
    top = evaluation.lift(5).loc[5]
    start = -1 - int(top["count"])
    assert_allclose(top[["lift", "cumulative_lift"]], (1 - y[start]) / (1 - x[start]))
    assert_allclose(top["captured"], 1 - y[start])


def test_gini_and_ks_of_two_classes():
    fit = glmfit.logit("low ~ lwt + race", BIRTHS)
    p, y, evaluation = fit.fittedvalues, BIRTHS.low, fit.evaluate()
    assert_allclose([evaluation.gini, metrics.gini(y, p)], stats.somersd(y, p).statistic)
    assert_allclose([evaluation.ks, metrics.ks(y, p)], stats.ks_2samp(p[y == 1], p[y == 0])[0])


@pytest.mark.parametrize(
    ("y", "w"), [(BIRTHS.low, SAMPLING), (BIRTHS.bwt / 5000, np.ones(len(BIRTHS)))]
)
def test_the_auc_interval_of_rows_is_the_jackknifes(y, w):
    y, score, n = y.to_numpy(), -BIRTHS.lwt.to_numpy(), len(y)
    left_out = [metrics.auc(*(np.delete(v, i) for v in (y, score, w))) for i in range(n)]
    low, high = metrics.auc_interval(y, score, w)
    assert_allclose((high - low) / 2 / 1.96, np.sqrt((n - 1) * np.var(left_out)), 0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.full(len(BIRTHS), 1000.5)},
        {"weights": np.full(len(BIRTHS), 0.001)},
        {"weights": np.full(len(BIRTHS), 1000), "cov_type": "HC0"},
        {"weights": np.full(len(BIRTHS), 1000), "family": "quasibinomial"},
    ],
)
def test_equal_sampling_weights_change_no_interval(options):
    plain = glmfit.logit("low ~ lwt", BIRTHS).evaluate()
    weighted = glmfit.glm("low ~ lwt", BIRTHS, **{"family": "binomial", **options}).evaluate()
    assert_allclose(weighted.measures, plain.measures)
    ends = ["conf_low", "conf_high"]
    assert_allclose(weighted.calibration(4)[ends], plain.calibration(4)[ends])
    wilson = stats.binomtest(BIRTHS.low.sum(), len(BIRTHS)).proportion_ci(method="wilson")
    assert_allclose(weighted.calibration(1)[ends].iloc[0], wilson)


def test_frequencies_repeat_rows_that_have_sampling_weights():
    data = BIRTHS.assign(w=SAMPLING, f=BIRTHS.ftv + 1)
    short = glmfit.logit("low ~ lwt", data, weights="w", freq_weights="f").evaluate()
    long = glmfit.logit("low ~ lwt", data.loc[data.index.repeat(data.f)], weights="w").evaluate()
    assert_allclose(short.measures, long.measures)
    assert_allclose(short.calibration(), long.calibration())


def test_clustered_rows_get_no_intervals_that_take_them_as_independent(births):
    plain = glmfit.logit("low ~ lwt", births)
    assert plain.evaluate().auc_low < plain.evaluate().auc
    for fit in (plain.update(cov_type="cluster", groups="age"), plain.update(". ~ . + (1 | race)")):
        found = fit.evaluate()
        assert np.isnan([found.auc_low, found.auc_high]).all()
        assert "interval" not in str(found)
        assert "conf_low" not in found.calibration()
