"""What a covariance estimator gives, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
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
class Blind:
    """What a robust covariance cannot see, in the model's coordinates."""

    directions: Covariance | None = None  # the model's, along those that no residual informs
    floor: Covariance | None = None  # what rounding leaves of a variance that is 0

    @classmethod
    def sum(cls, parts: Sequence[Blind]) -> Blind:
        return cls(_total(p.directions for p in parts), _total(p.floor for p in parts))

    def least(self, most_blind: float = BLIND_MEAN) -> Covariance | None:
        """A variance below this is unknown."""
        return _total([self.directions and self.directions.scaled(1 / most_blind), self.floor])


NONE_BLIND = Blind()


def _total(parts: Iterable[Covariance | None]) -> Covariance | None:
    present = [part for part in parts if part]
    return Covariance.sum(present) if present else None


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """In the model's coordinates."""

    covariance: Covariance
    df: float = np.inf  # of the t distribution behind tests and intervals
    cov_type: str = "classical"
    description: str = ""  # for the summary
    blind: Blind = NONE_BLIND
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
        least = self.blind.least(BLIND_COEFFICIENT)
        return known_root(self.covariance.variances(), least.variances() if least else 0.0)

    def std_errors_of(self, forms: Matrix, most_blind: float = BLIND_MEAN) -> Array:
        """The delta method: of the functions that have these gradients, one to a row."""
        variances, least = self.covariance.variances_of(forms), self.blind.least(most_blind)
        return known_root(variances, least.variances_of(forms) if least else 0.0)

    def df_of(self, forms: Matrix | None) -> Array | float:
        """Of the t test of each form, or with None, of each coefficient."""
        return self.satterthwaite.of(forms) if self.satterthwaite else self.df

    def joint_df(self, forms: Matrix) -> float:
        """Of the denominator of the F test that all the forms are zero."""
        return self.satterthwaite.joint(forms) if self.satterthwaite else self.df

    def joint_factor(self, count: int, df: float) -> float:
        """What Wald's statistic for so many forms is multiplied by, in Hotelling's test."""
        return df / (df + count - 1) if self.satterthwaite else 1.0


def known_root(variance: Array, least: Array | float) -> Array:
    return np.where(variance < least, np.nan, np.sqrt(variance))


class CovarianceEstimator(ABC):
    needs_groups = False

    @abstractmethod
    def __call__(self, estimate: Estimate) -> Uncertainty: ...

    def scale(self, estimate: Estimate) -> float:
        """The dispersion to report."""
        return estimate.scale
