"""What a covariance estimator gives, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.pooled import Pooled
from glmfit.inference.covariance.satterthwaite import Satterthwaite
from glmfit.support.arrays import Array, Matrix

# The model's variance in the blind directions, over the estimated variance, that voids an error.
# A mean over rows may lean on them a little, as it does on any level that has a single row.
BLIND_COEFFICIENT, BLIND_MEAN = 1e-6, 0.25


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """In the model's coordinates."""

    covariance: Covariance
    df: float = np.inf  # of the t distribution behind tests and intervals
    cov_type: str = "classical"
    description: str = ""  # for the summary
    blind: Covariance | None = None  # the model's, along directions that no residual informs
    satterthwaite: Satterthwaite | Pooled | None = None  # gives each test its own df instead

    @property
    def trusts_likelihood(self) -> bool:
        return self.cov_type in ("classical", "unconditional")

    @property
    def has_sampling_weights(self) -> bool:
        return self.cov_type == "survey"

    @property
    def has_related_rows(self) -> bool:
        return self.cov_type in ("cluster", "CR2", "survey")

    def std_errors(self) -> Array:
        blind = self.blind.variances() if self.blind else 0.0
        return known_root(self.covariance.variances(), blind, BLIND_COEFFICIENT)

    def std_errors_of(self, forms: Matrix, most_blind: float = BLIND_MEAN) -> Array:
        """The delta method: of the functions that have these gradients, one to a row."""
        blind = self.blind.variances_of(forms) if self.blind else 0.0
        return known_root(self.covariance.variances_of(forms), blind, most_blind)

    def df_of(self, forms: Matrix | None) -> Array | float:
        """Of the t test of each form, or with None, of each coefficient."""
        return self.satterthwaite.of(forms) if self.satterthwaite else self.df

    def joint_df(self, forms: Matrix) -> float:
        """Of the denominator of the F test that all the forms are zero."""
        return self.satterthwaite.joint(forms) if self.satterthwaite else self.df

    def joint_factor(self, count: int, df: float) -> float:
        """What Wald's statistic for so many forms is multiplied by, in Hotelling's test."""
        return df / (df + count - 1) if self.satterthwaite else 1.0


def known_root(variance: Array, blind: Array | float, most: float = BLIND_MEAN) -> Array:
    return np.where(blind > most * variance, np.nan, np.sqrt(variance))


class CovarianceEstimator(ABC):
    needs_groups = False

    @abstractmethod
    def __call__(self, estimate: Estimate) -> Uncertainty: ...

    def scale(self, estimate: Estimate) -> float:
        """The dispersion to report."""
        return estimate.scale
