"""Dunn and Smyth's randomized quantile residuals, which are standard normal under the model."""

from collections.abc import Callable

import numpy as np
from scipy import special

from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.diagnostics.simulation import generator, refuse_sampling_weights
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def quantile_residuals(
    model: Model, estimate: Estimate, seed: int
) -> Callable[[Rows], dict[str, Array]]:
    model.require_no_sampling_weights("A quantile residual")
    likelihood, b, scale = estimate.likelihood, estimate.coefficients, model.scale
    response, none = likelihood.response, np.zeros(0)
    response.tail(none, response.zero_eta(0), none, False, False)  # refuses early
    refuse_sampling_weights(model, likelihood.data.totals, "A quantile residual")

    def residuals(rows: Rows) -> dict[str, Array]:
        y, eta, prior = rows.y, likelihood.fitted_eta(rows, b), rows.priors
        pending = prior > 0
        if rows.trials is not None and not np.allclose(prior[pending], rows.trials[pending]):
            raise ModelError(
                "Quantile residuals have no meaning under weights that are not counts of trials. "
                "If rows stand for repeats, pass freq_weights=. Otherwise use resid_deviance."
            )
        share = generator(seed, rows, y).random(rows.count)
        values = np.full(rows.count, np.nan)
        # Work from the nearer tail, whose probability keeps its digits. The mean only suggests
        # which that is, so what comes out far in the other tail is done again.
        is_upper = rows.t > np.atleast_2d(response.mean(eta))[0]
        for _ in range(2):
            for upper in (False, True):
                at = np.flatnonzero(pending & (is_upper == upper))
                arguments = y[at], eta[..., at], prior[at] / scale, upper
                p = response.tail(*arguments, strictly=True)
                if response.is_discrete:
                    p += share[at] * (response.tail(*arguments, strictly=False) - p)
                values[at] = -special.ndtri(p) if upper else special.ndtri(p)
                pending[at] = p > 0.999
            is_upper, share = ~is_upper, 1 - share
        return {"resid_quantile": values}

    return residuals
