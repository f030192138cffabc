"""Errors that are robust to clusters (Liang and Zeger, 1986), as in R's sandwich::vcovCL."""

import numpy as np

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.blind import blind_spots
from glmfit.inference.covariance.sandwich import Clusters, Scores, sandwich
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.support.arrays import Array


class Clustered(CovarianceEstimator):
    """HC0 over G clusters, times G / (G - 1). Tests are t on G - 1 degrees of freedom."""

    needs_groups = True

    def __call__(self, estimate: Estimate) -> Uncertainty:
        clusters = Clusters(estimate, _group)
        count = clusters.count
        if count < 2:
            raise DataError("groups has only one value, and clustered errors need many. Check it.")
        meat = Scores(clusters.scores() * np.sqrt(count / (count - 1))).smallest()
        u = np.random.default_rng(0).permutation(np.linspace(-1, 1, count))
        return Uncertainty(
            sandwich(estimate, meat).in_model(estimate),
            count - 1,
            "cluster",
            f"robust to {count:,} clusters",
            blind_spots(estimate, meat, lambda rows: (own := u[clusters.of(rows)], own**2)),
        )


def _group(rows: Rows) -> Array:
    assert rows.group is not None
    return rows.group[:, 0]
