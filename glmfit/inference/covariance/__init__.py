"""The covariance of the estimates, and the ways to estimate it."""

from glmfit.fitting import Likelihood
from glmfit.inference.covariance.classical import Classical
from glmfit.inference.covariance.clustered import Clustered
from glmfit.inference.covariance.heteroskedastic import Heteroskedastic
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.small_sample import CR2
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.inference.covariance.unconditional import Unconditional

COV_TYPES: dict[str, CovarianceEstimator] = {
    "classical": Classical(),
    **{f"HC{number}": Heteroskedastic(number) for number in range(4)},
    "cluster": Clustered(),
    "CR2": CR2(),
    "unconditional": Unconditional(),
}


def default_for(likelihood: Likelihood) -> CovarianceEstimator:
    """Classical errors, unless the counts that they would rest on are not counts."""
    reason = likelihood.doubt
    return Heteroskedastic(0, reason) if reason else Classical()


__all__ = ["COV_TYPES", "Covariance", "CovarianceEstimator", "Uncertainty", "default_for"]
