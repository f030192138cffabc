"""Residuals of models with several predictors, at their limits and where they have no meaning."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import glmfit
from glmfit import Hurdle, ZeroInflated, glm
from tests.response_models.test_traced import NORMAL
from tests.support import assert_close, simulated

ROWS = simulated(300)


@pytest.mark.parametrize("link", ["log", "sqrt", "identity"])
@pytest.mark.parametrize("times", [1, 10_000])
def test_a_row_finds_its_best_mean_under_any_link(link, times):
    d = ROWS.assign(over=ROWS.over * times)
    fit = glm("over ~ h; theta ~ z", d, "negative_binomial", link=link)
    y, mu, theta = d.over, fit.fittedvalues, fit.predict(d, "theta")
    gain = special.xlogy(y, y / mu) - (y + theta) * np.log((y + theta) / (mu + theta))
    assert_close(fit.resid_deviance, np.sign(y - mu) * np.sqrt(2 * gain), 1e-5, 1e-6)


def test_with_no_extra_zeros_they_are_the_counts_own():
    d = ROWS.assign(count=ROWS.y + (ROWS.k > 3))
    with pytest.warns(glmfit.SeparationWarning):
        fit = glm("count ~ x", d, ZeroInflated("negative_binomial"))
    assert_close(fit.resid_deviance, glm("count ~ x", d, "poisson").resid_deviance, 1e-5, 1e-6)


def test_a_level_of_zeros_is_fitted_exactly():
    d = ROWS.assign(over=ROWS.over * (ROWS.h != "w"))
    with pytest.warns(glmfit.SeparationWarning):
        fit = glm("over ~ h; zero ~ h", d, Hurdle("negative_binomial"))
    assert_close(fit.resid_deviance[d.h == "w"], 0, atol=1e-7)
    assert (np.sign(fit.resid_deviance) == np.sign(fit.resid_response))[d.h != "w"].all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_declared_normal_has_standardized_residuals(unit):
    fit = glm("value ~ x", ROWS.assign(value=ROWS.value * unit), NORMAL)
    assert_close(fit.resid_deviance, fit.resid_response / fit.resid_response.std(ddof=0), 1e-5)


def test_a_first_parameter_that_only_spreads_has_no_sign_to_give():
    class Spread(glmfit.TracedModel):
        name, parameters = "spread", {"sd": "log", "centre": "identity"}

        def log_density(self, y, sd, centre):
            return -(((y - centre) / sd) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sd)

        def expectation(self, sd, centre):
            return centre

    fit = glm("value ~ x", ROWS, Spread())
    assert list(fit.augment()) == ["value", "x", "fitted", "resid_response"]
    with pytest.raises(glmfit.ModelError, match="moves the mean"):
        _ = fit.resid_deviance


def test_ordinal_quantile_residuals_are_normal():
    fit = glm("grade ~ x + z + g + h", simulated(3000), "ordinal")
    assert stats.kstest(fit.resid_quantile(), "norm").pvalue > 0.01
    drawn = fit.plot.residuals("qq", Figure().add_subplot()).collections[0].get_offsets()
    assert_close(drawn[:, 1].max(), fit.resid_quantile().max())
    with pytest.raises(glmfit.ModelError, match="an order among the classes"):
        fit.update(family="multinomial").resid_quantile()
    with pytest.raises(glmfit.ModelError, match="an order among the classes"):
        fit.update(family="multinomial").plot.residuals("qq", Figure().add_subplot())
