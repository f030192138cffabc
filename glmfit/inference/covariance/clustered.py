"""Errors that are robust to clusters (Liang and Zeger, 1986), as in R's sandwich::vcovCL.

Several ways of clustering combine by inclusion and exclusion (Cameron, Gelbach and Miller, 2011).
"""

from contextlib import suppress
from functools import partial
from itertools import combinations

import numpy as np

from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.clusters import Clusters, crossing, ways_of
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.sandwich import Scores, sandwich
from glmfit.inference.covariance.uncertainty import Blind, CovarianceEstimator, Uncertainty

FEW_CLUSTERS = 50
MOST_WAYS = 6  # each doubles the work
REPAIRED = "; the covariance's negative eigenvalues were set to 0"


class Clustered(CovarianceEstimator):
    """HC0 over G clusters, times G / (G - 1). Tests are t on the least G - 1."""

    needs_groups = True

    def __call__(self, estimate: Estimate) -> Uncertainty:
        ways = range(ways_of(estimate))
        if len(ways) > MOST_WAYS:
            raise ModelError(f"groups= takes at most {MOST_WAYS} columns. Leave some out.")
        counts, parts = [], []
        blind: list[Blind] = []
        for crossed in (chosen for k in ways for chosen in combinations(ways, k + 1)):
            clusters = Clusters(estimate, partial(crossing, crossed))
            count = clusters.require_several()
            meat = Scores(clusters.scores() * np.sqrt(count / (count - 1))).smallest()
            part = sandwich(estimate, meat)
            parts.append(part if len(crossed) % 2 else part.scaled(-1))
            if len(crossed) == 1:
                counts.append(count)
                blind.append(clusters.blind_spots(meat))
        covariance = Covariance.sum(parts).in_model(estimate)
        description = f"robust to {' by '.join(f'{count:,}' for count in counts)} clusters"
        if len(ways) > 1:
            if repair := _negative_part(covariance):
                covariance = Covariance.sum([covariance, repair])
                description += REPAIRED
                blind.append(Blind(repair.scaled(1e-10)))  # a variance repaired to 0 is unknown
            matrix = covariance.to_dense()  # whose factors would show each way's scores apart
            covariance = Covariance(0 * covariance.diagonal, matrix, np.eye(len(matrix)))
        elif counts[0] < FEW_CLUSTERS:
            with suppress(ModelError):
                estimate.likelihood.response.as_glm("CR2")
                description += "; with so few, cov_type='CR2' is safer"
        return Uncertainty(covariance, min(counts) - 1, "cluster", description, Blind.sum(blind))


def _negative_part(covariance: Covariance) -> Covariance | None:
    """What must be added to make it semidefinite, as by vcovCL's fix=TRUE."""
    matrix = covariance.to_dense()
    size = np.sqrt(np.where(matrix.diagonal() == 0, 1, abs(matrix.diagonal())))
    if np.linalg.eigvalsh(matrix / size / size[:, None]).min(initial=0) > -1e-10:
        return None
    values, vectors = np.linalg.eigh(matrix)
    root = vectors * np.sqrt(np.maximum(-values, 0))
    return Covariance(np.zeros(len(matrix)), root, root)
