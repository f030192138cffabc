"""Normal random effects on the linear predictor, over which a marginal mean integrates."""

from typing import Protocol

from glmfit.design import Rows
from glmfit.inference.covariance import Uncertainty
from glmfit.support.arrays import Array


class Latent(Protocol):
    @property
    def uncertainty(self) -> Uncertainty:
        """Of the coefficients and then the variance parameters."""

    def sd(self, rows: Rows) -> tuple[Array, Array]:
        """Of each row's random part, and its gradient, with a row for each variance parameter."""
