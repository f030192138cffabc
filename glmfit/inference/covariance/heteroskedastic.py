"""HC0 to HC3 (White, 1980; MacKinnon and White, 1985), as in R's sandwich::vcovHC."""

from dataclasses import dataclass

import numpy as np

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.blind import blind_spots, draw_by_row
from glmfit.inference.covariance.sandwich import sandwich
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.inference.diagnostics.leverage import leverage
from glmfit.support.arrays import Array


@dataclass(frozen=True)
class Heteroskedastic(CovarianceEstimator):
    number: int
    reason: str | None = None  # if it was not asked for

    def __call__(self, estimate: Estimate) -> Uncertainty:
        likelihood, name = estimate.likelihood, f"HC{self.number}"
        design, power = likelihood.design, max(self.number - 1, 0)
        hat = leverage(estimate, name) if power else None

        def sums(rows: Rows) -> Array:
            divisor = 1.0 if rows.frequency is None else rows.frequency
            if hat:
                left = 1 - hat(rows)  # where that is 0, so is the score
                divisor = divisor * np.where(left > 0, left, np.inf) ** power
            return design.gram(
                design.block(rows), design.outer(estimate.terms(rows).score, divisor)
            )

        meat = design.information(likelihood.data.total(sums, design.layout.table))
        if self.number == 1:
            if estimate.df_resid < 1:
                raise DataError("HC1 needs more rows than coefficients. Remove some terms.")
            meat = meat.scaled(estimate.nobs / estimate.df_resid)
        why = f", since {self.reason}; cov_type='classical' trusts the model" * bool(self.reason)
        return Uncertainty(
            sandwich(estimate, meat).in_model(estimate),
            cov_type=name,
            description=f"robust ({name}){why}",
            blind=blind_spots(estimate, meat, draw_by_row),
        )
