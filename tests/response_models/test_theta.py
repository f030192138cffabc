"""The negative binomial's likelihood while θ is searched for."""

import numpy as np
import pytest

import glmfit
from glmfit.response_models.linked import LinkedFamily
from glmfit.response_models.theta import EstimatedTheta
from tests.support import assert_close, simulated


@pytest.mark.parametrize("theta", [1e-3, 2.5, 1e8])
@pytest.mark.parametrize("weight", [None, np.array([0, 2, 1, 0.5, 3])])
def test_a_trial_has_the_likelihood_of_the_whole_model(theta, weight):
    y, eta = np.array([1.0, 0, 0, 7, 4000]), np.array([2, -30, 1, 2, 8.0])
    escaped, constants = eta < -20, {"theta": theta}

    @np.errstate(all="ignore")  # as in a fit
    def values(model):
        value, _, score, observed, _ = model.terms(y, eta.copy(), weight, "observed", escaped)
        return np.r_[
            value,
            score,
            observed,
            model.terms(y, eta.copy(), weight, "expected").information,
            *model.information_slopes(y, eta, weight, escaped),
            model.unit_deviance(y, eta, escaped),
            model.saturated_llf(y, 2.0, None, 1.0),
        ]

    model = EstimatedTheta()
    trial, whole = model.trying_constants(constants), model.with_constants(constants)
    assert_close(values(trial), values(whole), 1e-9)


def test_a_mixed_fit_does_not_derive_a_family_for_each_theta(monkeypatch):
    derive, made = LinkedFamily.__init__, []
    monkeypatch.setattr(LinkedFamily, "__init__", lambda *given: made.append(derive(*given)))
    fit = glmfit.glm("over ~ x + (1 | g)", simulated(300, levels=20), "negative_binomial")
    assert 1 < fit.theta < 4
    assert len(made) < 15
