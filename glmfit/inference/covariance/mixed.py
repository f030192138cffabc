"""The errors of a model with random effects: z tests, or for a linear one Satterthwaite's t."""

from dataclasses import dataclass, field

import numpy as np

from glmfit.fitting import Estimate
from glmfit.fitting.marginal import RandomEffects
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.support.arrays import Array, Matrix, to_dense


class Mixed(CovarianceEstimator):
    def __call__(self, estimate: Estimate) -> Uncertainty:
        covariance = Covariance.inverse_information(estimate, estimate.scale).in_model(estimate)
        return uncertainty_given(covariance, estimate.random)


def uncertainty_given(covariance: Covariance, random: RandomEffects | None) -> Uncertainty:
    if random is None or random.covariance_errors is None:
        return Uncertainty(covariance)
    return LinearMixed(covariance, errors=random.covariance_errors)


@dataclass(frozen=True, eq=False)
class LinearMixed(Uncertainty):
    """As in lmerTest (Kuznetsova, Brockhoff and Christensen, 2017)."""

    errors: Array = field(kw_only=True)  # of the covariance

    def df_of(self, forms: Matrix | None) -> Array:
        """An estimated variance v has 2 v² / Var(v) degrees of freedom."""
        forms = np.eye(self.errors.shape[1]) if forms is None else to_dense(forms)
        spread = sum(np.einsum("ij,ij->i", forms @ error, forms) ** 2 for error in self.errors)
        with np.errstate(all="ignore"):
            return np.asarray(2 * self.covariance.variances_of(forms) ** 2 / spread)

    def joint_df(self, forms: Matrix) -> float:
        """F is a mean of independent squared t's, and is given their expectation."""
        axes = np.linalg.eigh(self.covariance.of_forms(forms))[1]
        each = self.df_of(axes.T @ forms)
        if len(each) == 1 or each.min() <= 2:
            return float(each.min())
        return float(2 + len(each) / (1 / (each - 2)).sum())
