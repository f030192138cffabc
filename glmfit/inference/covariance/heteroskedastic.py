"""HC0 to HC3 (White, 1980; MacKinnon and White, 1985), as in R's sandwich::vcovHC."""

from dataclasses import dataclass

import numpy as np

from glmfit.design import PerRow, Rows
from glmfit.errors import DataError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.blind import blind_spots, draw_by_row
from glmfit.inference.covariance.clusters import Clusters
from glmfit.inference.covariance.sandwich import Meat, OuterProducts, Scores, sandwich
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.inference.diagnostics.leverage import leverage
from glmfit.support.arrays import Array


@dataclass(frozen=True)
class Heteroskedastic(CovarianceEstimator):
    number: int
    reason: str | None = None  # if it was not asked for

    def __call__(self, estimate: Estimate) -> Uncertainty:
        name, grouping = f"HC{self.number}", estimate.likelihood.units
        hat = leverage(estimate, name) if self.number > 1 else None
        if grouping is None:
            meat, count, unit = self._meat(estimate, hat), estimate.nobs, "rows"
            blind = blind_spots(estimate, meat, draw_by_row)
            covariance = sandwich(estimate, meat)
        else:
            sets = Clusters(estimate, lambda rows: rows.groupings[grouping])
            scores, count, unit = Scores(sets.scores()).smallest(), sets.count, "sets"
            blind, covariance = sets.blind_spots(scores), sandwich(estimate, scores)
        if self.number == 1:
            if count <= estimate.rank:
                raise DataError(f"HC1 needs more {unit} than coefficients. Remove some terms.")
            covariance = covariance.scaled(count / (count - estimate.rank))
        why = f", since {self.reason}; cov_type='classical' trusts the model" * bool(self.reason)
        return Uncertainty(
            covariance.in_model(estimate), np.inf, name, f"robust ({name}){why}", blind
        )

    def _meat(self, estimate: Estimate, hat: PerRow | None) -> Meat:
        likelihood, design = estimate.likelihood, estimate.likelihood.design

        def sums(rows: Rows) -> Array:
            divisor = 1.0 if rows.frequency is None else rows.frequency
            if hat:
                left = 1 - hat(rows)  # where that is 0, so is the score
                divisor = divisor * np.where(left > 0, left, np.inf) ** (self.number - 1)
            return design.gram(
                design.block(rows), design.outer(estimate.terms(rows).score, divisor)
            )

        return OuterProducts(design.information(likelihood.data.total(sums, design.layout.table)))
