"""A spread or a share of zeros, beside random effects and smooths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmfit
from tests.support import assert_close, seeds


def pairs(seed):
    """Two rows a group, so that the modes could fit half of the noise."""
    random, g = np.random.default_rng(seed), np.arange(120) // 2
    x, t = random.uniform(size=120), np.arange(120) % 2
    y = np.sin(5 * x) + t / 2 + random.normal(size=60)[g] + random.normal(0, 0.4, 120)
    return pd.DataFrame({"g": g, "x": x, "t": t, "y": y})


def counts(seed, zeros):
    random = np.random.default_rng(seed)
    g, x = np.arange(400) // 10, random.normal(size=400)
    y = random.poisson(np.exp(1.5 + np.sin(2 * x) + random.normal(0, 1.5, 40)[g]))
    return pd.DataFrame({"g": g, "x": x, "y": y * (random.random(400) >= zeros)})


@pytest.mark.parametrize("terms", ["(1 | g)", "s(x)", "s(x) + (1 | g)"])
@pytest.mark.parametrize("seed", seeds(2))
def test_a_constant_dispersion_is_that_of_the_linear_model(seed, terms):
    formula, data = f"y ~ t + {terms}", pairs(seed)
    plain = glmfit.glm(formula, data)
    modelled = glmfit.glm(f"{formula}; dispersion ~ 1", data, method="REML")
    assert_close(np.exp(modelled.params["dispersion:Intercept"]), plain.scale, 1e-4)
    assert_close(modelled.fittedvalues, plain.fittedvalues, 0, 1e-4)
    assert_close(modelled.bse["t"], plain.bse["t"], 5e-3)  # which also allows for the dispersion's


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_the_likelihood_beside_a_smooth_integrates_out_only_the_random_effects(method):
    data = pairs(0)
    fit = glmfit.glm("y ~ t + s(x) + (1 | g)", data, method=method)
    residuals = data.y - fit.predict(data.assign(g=-1))
    ratio = fit.variance_components().estimate.item() ** 2 / fit.scale
    shape = np.eye(120) + ratio * np.equal.outer(*[data.g.to_numpy()] * 2)
    variance = residuals @ np.linalg.solve(shape, residuals) / 120
    assert_close(fit.llf, stats.multivariate_normal(cov=variance * shape).logpdf(residuals))
    assert_close(fit.aic, 2 * (4 + fit.smooths().edf.item()) - 2 * fit.llf)


@pytest.mark.parametrize(
    ("terms", "zero"),
    [("sin(2 * x) + (1 | g)", "1"), ("s(x) + (1 | g)", "1"), ("s(x) + (1 | g)", "s(x)")],
)
def test_effects_that_account_for_the_zeros_give_the_fit_without_extra_ones(terms, zero):
    data, inflated = counts(4, zeros=0), glmfit.ZeroInflated("poisson")
    assert np.isfinite(glmfit.glm("y ~ sin(2 * x)", data, inflated).params).all()
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm(f"y ~ {terms}; zero ~ {zero}", data, inflated)
    plain = glmfit.glm(f"y ~ {terms}", data, "poisson")
    assert (fit.predict(data, "zero") == 0).all()
    assert_close([fit.llf, fit.params["Intercept"]], [plain.llf, plain.params["Intercept"]], 1e-5)


def test_extra_zeros_that_only_the_effects_reveal_are_found():
    """The numbers are glmmTMB's."""
    data, inflated = counts(0, zeros=0.08), glmfit.ZeroInflated("negative_binomial")
    with pytest.warns(glmfit.SeparationWarning):
        assert glmfit.glm("y ~ x", data, inflated).params["zero:Intercept"] == -np.inf
    fit = glmfit.glm("y ~ x + (1 | g)", data, inflated, method="Laplace")
    assert_close(
        [fit.llf, fit.params["zero:Intercept"], fit.theta], [-1193.6525, -2.37096, 2.40384], 1e-4
    )


@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")
@pytest.mark.parametrize("kind", [glmfit.Hurdle, glmfit.ZeroInflated])
@pytest.mark.parametrize("seed", seeds(3))
def test_theta_ends_no_lower_than_its_limit_and_is_never_merely_huge(seed, kind):
    data = counts(seed, zeros=0.1 * (seed % 2))
    free, limit = (
        glmfit.glm("y ~ sin(2 * x) + (1 | g)", data, kind(family))
        for family in ("negative_binomial", "poisson")
    )
    assert free.llf > limit.llf - 1e-3
    assert free.theta < 1e7 or free.theta == np.inf
