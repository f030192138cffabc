"""Likelihoods with several peaks, or with none."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special, stats

import glmfit
from tests.support import assert_close, seeds


@pytest.mark.parametrize("seed", [*seeds(8), 1790])  # which has a peak at θ = 120,000
def test_theta_is_at_the_highest_peak(seed):
    """A tight group of large counts makes the Poisson limit a peak as well."""
    random = np.random.default_rng(seed)
    groups = [random.negative_binomial(0.7, 0.15, 14) + np.eye(14)[0], random.poisson(200, 3)]
    y, means = np.concatenate(groups), np.repeat([g.mean() for g in groups], [14, 3])
    theta = np.geomspace(0.01, 1e6, 500)[:, None]
    highest = stats.nbinom.logpmf(y, theta, theta / (theta + means)).sum(axis=1).max()
    with warnings.catch_warnings(action="ignore", category=glmfit.BoundaryWarning):
        fit = glmfit.glm("y ~ g", {"y": y, "g": ["a"] * 14 + ["b"] * 3}, "negative_binomial")
    assert fit.llf > highest - 1e-6
    assert_close(fit.history["llf"].iloc[-1], fit.llf)


@pytest.mark.parametrize("seed", seeds(8))
def test_firth_is_at_the_highest_peak(seed):
    random = np.random.default_rng(seed)
    x = np.append(random.normal(size=30), random.uniform(15, 60))
    y = np.append(random.random(30) < special.expit(random.uniform(0, 3) * x[:30]), True)
    columns = np.column_stack([np.ones(31), x])

    def loss(b):
        eta = columns @ b
        information = columns.T * special.expit(eta) * special.expit(-eta) @ columns
        return np.logaddexp(0, eta).sum() - y @ eta - np.linalg.slogdet(information)[1] / 2

    least = min(optimize.minimize(loss, [0, slope]).fun for slope in (0, 1, 4))
    fit = glmfit.logit("y ~ x", {"x": x, "y": y}, penalty="firth")
    assert loss(fit.params.to_numpy()) < least + 1e-6


@pytest.mark.filterwarnings("ignore:These estimates are only a local peak")
@pytest.mark.parametrize("seed", range(12))
def test_the_inverse_link_ends_no_lower_than_scoring_from_the_responses(seed):
    random = np.random.default_rng(seed)
    x = np.column_stack([np.ones(12), random.normal(size=12)])
    y = mean = 1 / (x @ [1, 0.6]) + random.normal(0, 0.5, 12)
    for _ in range(25):
        b = np.linalg.lstsq(x * mean[:, None] ** 2, 2 * mean - y)[0]
        mean = 1 / (x @ b)
    fit = glmfit.glm("y ~ x", {"x": x[:, 1], "y": y}, link="inverse")
    assert fit.deviance < ((y - mean) ** 2).sum() + 1e-8


@pytest.mark.parametrize(("rows", "seed"), [(700, 0), (70_000, 0), (70_000, 1), (300_000, 3)])
def test_a_negative_mean_under_the_log_link_is_an_error_at_any_size(rows, seed):
    random = np.random.default_rng(seed)
    x, g = random.normal(size=rows), random.integers(3, size=rows)
    y = random.normal(size=rows) + np.where(g == 0, -0.3, 2)
    with pytest.raises(glmfit.ConvergenceError):
        glmfit.glm("y ~ x + C(g)", {"x": x, "g": g, "y": y}, link="log")


@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")
def test_the_finite_end_of_a_separated_probit():
    x = np.array([-1.3, -0.4, 0.3, 0.5, 0.9, 1.6, 2.2, -0.7])
    z, y = np.array([0, 0, 0, 1, 0, 0, 0, 1]), np.array([1, 1, 0, 0, 0, 0, 0, 0])
    fit = glmfit.logit("y ~ x + z", {"x": x, "z": z, "y": y}, link="probit")
    low, high = fit.conf_int(method="profile").loc["x"]
    signs, offset = (2 * y - 1)[z == 0], high * x[z == 0]
    held = optimize.minimize_scalar(lambda a: -2 * special.log_ndtr(signs * (a + offset)).sum())
    assert low == -np.inf
    assert_close(held.fun, stats.chi2.ppf(0.95, 1))


@pytest.mark.parametrize("seed", [0, 1, 13, 16])
def test_an_inverse_gaussian_profile_ends_at_a_root_or_levels_off_below_it(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=12 if seed % 2 else 8)
    y = random.wald(np.exp(1 + 0.5 * x), 1.0)
    fit = glmfit.glm("y ~ x", {"x": x, "y": y}, "inverse_gaussian", link="log")
    intercepts = np.sinh(np.linspace(-6, 6, 50_001))[:, None]
    for end in fit.conf_int(method="profile").loc["x"]:
        with np.errstate(over="ignore"):
            deviances = ((y / np.exp(intercepts + np.clip(end, -40, 40) * x) - 1) ** 2 / y).sum(1)
        rise = (deviances.min() - fit.deviance) / fit.scale
        assert rise < 3.84 if np.isinf(end) else rise == pytest.approx(3.8415, abs=1e-3)


def test_an_end_that_cannot_be_found_leaves_the_others(births, monkeypatch):
    from glmfit.inference.hypotheses.profile import _Profile

    fit, find = glmfit.logit("low ~ lwt", births), _Profile.end
    want = fit.conf_int(method="profile").to_numpy(copy=True)
    want[1, 0] = np.nan

    def failing(profile, j, side):
        if (j, side) == (1, -1):
            raise glmfit.ConvergenceError("lost")
        return find(profile, j, side)

    monkeypatch.setattr(_Profile, "end", failing)
    with pytest.warns(glmfit.BoundaryWarning, match="could not be found"):
        assert_close(fit.conf_int(method="profile"), want)
