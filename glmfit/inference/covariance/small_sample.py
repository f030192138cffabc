"""CR2 (Bell and McCaffrey, 2002), on the working regression, as in R's clubSandwich.

Let Q be the weighted columns made orthonormal, and B = Q'Q over one cluster's rows. Since
Q'(I - QQ')^(-1/2) = (I - B)^(-1/2) Q', correcting the cluster's residuals takes only B.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.clusters import Clusters, crossing, ways_of
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.sandwich import Scores
from glmfit.inference.covariance.satterthwaite import Satterthwaite, condensed
from glmfit.inference.covariance.uncertainty import CovarianceEstimator, Uncertainty
from glmfit.support.arrays import Array, to_dense

MOST_NUMBERS = 50_000_000  # in the matrices that the degrees of freedom keep
NUMBERS_PER_PASS = 5_000_000
FEW_ROWS = 3  # two can be solved for from their cross-products, and three nearly
WHOLE = 1 - 1e-9  # a leverage that leaves no residual to correct


class CR2(CovarianceEstimator):
    needs_groups = True

    def __call__(self, estimate: Estimate) -> Uncertainty:
        estimate.likelihood.response.as_glm("CR2")
        if ways_of(estimate) > 1:
            raise ModelError("CR2 takes one column as groups=. For more, use cov_type='cluster'.")
        clusters = given = Clusters(estimate, partial(crossing, (0,)))
        if (wider := estimate.across(clusters.of, "CR2")) is not estimate:
            estimate, clusters = wider, Clusters(wider, partial(crossing, (0,)))
        count, size = clusters.require_several(), estimate.likelihood.design.size
        if min(count, size * (size + 1) // 2) * size**2 > MOST_NUMBERS:
            raise ModelError(
                f"CR2 is out of reach for {size:,} coefficients in {count:,} clusters. Use "
                "cov_type='cluster', which differs little where clusters are many."
            )
        diagonal, root = estimate.inverse_information()
        root = np.hstack([root, np.diag(np.sqrt(diagonal))[:, diagonal > 0]])
        plain = clusters.scores()
        scores = to_dense(plain @ root)
        mean, stacks = np.zeros((size, size)), np.zeros((3, 0, size, size))
        ranks = np.zeros(count, int)
        for some, leverages in _leverages(estimate, clusters, root):
            values, vectors = np.linalg.eigh(leverages)
            ranks[some] = (values > 1e-10 * values[:, -1:]).sum(axis=1)
            stretch = (values < WHOLE) / np.sqrt(1 - np.minimum(values, WHOLE))
            spectra = values * (values < WHOLE), values * stretch, (values * stretch) ** 2
            correction, *more = (vectors * s[:, None] @ vectors.mT for s in (stretch, *spectra))
            scores[some] = np.einsum("gij,gj->gi", correction, scores[some])
            mean += more[0].sum(axis=0)
            stacks = condensed(np.concatenate([stacks, more], axis=1))
        root = np.asarray(estimate.likelihood.design.to_model @ root)
        factor = root @ np.asarray(np.linalg.qr(scores, mode="r")).T
        unknowns = _unknowns(estimate, clusters, ranks)
        return Uncertainty(
            Covariance(np.zeros(len(root)), factor, factor),
            count - 1,
            "CR2",
            f"robust to {count:,} clusters (CR2), with Satterthwaite's degrees of freedom",
            given.blind_spots(Scores(plain if given is clusters else given.scores()).smallest()),
            Satterthwaite(root, mean, stacks[0], stacks[1], stacks[2], unknowns) if size else None,
        )


def _unknowns(estimate: Estimate, clusters: Clusters, ranks: Array) -> float:
    """A cluster's B can show its rows if they are few, or all alike."""
    likelihood, size = estimate.likelihood, estimate.likelihood.design.size
    rows = likelihood.data.total(
        lambda rows: np.bincount(clusters.of(rows), likelihood.weights(rows) > 0, clusters.count)
    )
    is_exposed = rows.min() <= FEW_ROWS or ranks.min() < min(size, 2)
    return float((ranks * size - ranks * (ranks - 1) // 2).sum()) if is_exposed else np.inf


def _leverages(
    estimate: Estimate, clusters: Clusters, root: Array
) -> Iterator[tuple[slice, Array]]:
    """Each cluster's B, for as many at a time as fit in memory."""
    design, size = estimate.likelihood.design.single, len(root)
    on_cells, step = design.on_cells(root), max(NUMBERS_PER_PASS // max(size, 1) ** 2, 1)

    def sums(first: int, count: int, rows: Rows) -> Array:
        cluster = clusters.of(rows) - first
        at = np.flatnonzero((cluster >= 0) & (cluster < count))
        weights = np.asarray(estimate.terms(rows, "expected").information)[at]
        q = design.cells.times_matrix(rows.select(at), on_cells)
        leverages, steps = np.zeros((count, size, size)), np.arange(len(at) + 1)
        for j in range(size):
            summing = sparse.csc_array((weights * q[:, j], cluster[at], steps), (count, len(at)))
            leverages[:, j] = summing @ q
        return leverages

    for first in range(0, clusters.count, step):
        count = min(step, clusters.count - first)
        yield (
            slice(first, first + count),
            estimate.likelihood.data.total(partial(sums, first, count), count * size**2),
        )
