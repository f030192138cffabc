"""Refits where the likelihood is not concave, so that a start decides where each one ends."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_expit

import glmfit
from tests.support import seeds

QUANTILE = stats.chi2.isf(0.05, 1)


def amounts(seed, rows=40):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=rows), random.lognormal(0, 1, rows)
    return pd.DataFrame({"x": x, "z": z, "y": random.gamma(3, np.exp(1.5 * x) * z**0.5 / 3)})


def least_on_the_way(loss, b, j, end):
    """With one coefficient held at each of a run of values, from its estimate to the end."""
    rest = np.delete(b, j)
    for value in np.linspace(b[j], end, 12):
        held = optimize.minimize(
            lambda r, value=value: loss(np.insert(r, j, value)),
            rest,
            method="Nelder-Mead",
            options={"initial_simplex": np.vstack([rest, rest + 0.01 * np.eye(len(rest))])},
        )
        rest = held.x
    return held.fun


@pytest.mark.parametrize("seed", [0, 9, 20])
def test_a_profile_follows_the_estimates_own_peak(seed):
    data = amounts(seed).assign(y=lambda d: d.y**0.4)
    data.loc[0, "x"] = 99
    fit = glmfit.glm("y ~ x + z", data, "gamma", link="identity")
    x, y = fit.model_matrix().to_numpy(), data.y.to_numpy()

    def deviance(b):
        ratio = y / (x @ b)
        return 2 * (ratio - 1 - np.log(ratio)).sum() if ratio.min() > 0 else 1e9

    for end in fit.conf_int(method="profile").loc["z"]:
        rise = least_on_the_way(deviance, fit.params.to_numpy(), 2, end) - fit.deviance
        assert rise / fit.scale == pytest.approx(QUANTILE, abs=1e-2)


@pytest.mark.parametrize("seed", seeds(3))
def test_a_dip_in_firths_profile_is_no_plateau(seed):
    data = amounts(seed, 100)
    data["y"] = np.random.default_rng(seed + 1).binomial(1, expit(0.4 * data.x))
    data.loc[0, ["x", "y"]] = 99, 1
    fit = glmfit.logit("y ~ x", data, penalty="firth")
    x, signs = fit.model_matrix().to_numpy(), 2 * data.y.to_numpy() - 1

    def loss(b):
        information = x.T * (expit(x @ b) * expit(-x @ b)) @ x
        return -2 * log_expit(signs * (x @ b)).sum() - np.linalg.slogdet(information)[1]

    b, end = fit.params.to_numpy(), fit.conf_int(method="profile").to_numpy()[1, 1]
    assert least_on_the_way(loss, b, 1, end) - loss(b) == pytest.approx(QUANTILE, abs=1e-2)


@pytest.mark.parametrize("seed", [0, 3, 11])
def test_a_term_is_dropped_for_no_lower_a_peak_than_a_new_fit_finds(seed):
    fit = glmfit.glm("y ~ x + z", amounts(seed), link="inverse")
    afresh = [fit.update(f". ~ . - {term}").deviance for term in "xz"]
    assert (fit.drop1().resid_deviance < np.multiply(afresh, 1 + 1e-8)).all()


@pytest.mark.parametrize("seed", [121, 137])
def test_a_smaller_model_that_fits_better_is_reported(seed):
    fit = glmfit.glm("y ~ x + z", amounts(seed), link="inverse")
    with pytest.warns(glmfit.BoundaryWarning, match="smaller model fits better"):
        assert fit.drop1().resid_deviance.min() < fit.deviance


@pytest.mark.parametrize("link", ["identity", "log"])
def test_rounding_in_an_exact_fit_is_no_better_fit(link):
    for seed in range(10):
        data = amounts(seed)
        data["y"] = np.exp(data.x / 3) if link == "log" else 1 + 2 * data.x
        assert glmfit.glm("y ~ x + z", data, link=link).drop1().deviance["z"] < 1e-20
