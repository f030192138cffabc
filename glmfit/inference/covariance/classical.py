"""The inverse of the information, times the dispersion."""

import numpy as np

from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty

GIVEN_SMOOTHNESS = "given the smoothness; cov_type='unconditional' allows for its choice"


class Classical(CovarianceEstimator):
    def __call__(self, estimate: Estimate) -> Uncertainty:
        covariance = Covariance.inverse_information(estimate, estimate.scale)
        is_t = estimate.likelihood.response.estimates_dispersion
        return Uncertainty(
            covariance.in_model(estimate),
            estimate.df_resid if is_t else np.inf,
            description=GIVEN_SMOOTHNESS if estimate.marginal else "",
        )
