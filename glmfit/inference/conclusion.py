"""From an estimate on rows to a model without them."""

import numpy as np

from glmfit.data import Training
from glmfit.fitting import Estimate
from glmfit.inference.covariance import sandwich
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.model import Model

ON_BOUNDARY = (
    "The optimum is on the boundary: some fitted means are at the edge of what the family allows. "
    "Standard errors and tests assume an optimum inside it, so read them with care, or choose a "
    "link that keeps the mean in range."
)
POISSON_LIMIT = (
    "The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson "
    "fit. Use family='poisson' or 'quasipoisson'."
)


def conclude(
    training: Training, estimate: Estimate, cov_type: str | None, has_theta: bool
) -> Model:
    """A `cov_type` of None asks for no covariance, as for a penalized fit."""
    likelihood, coefficients = estimate.likelihood, estimate.model_coefficients + 0.0
    family, nobs = likelihood.family, round(training.source.totals.observations)
    is_aliased = family.per_coefficient(~likelihood.columns.layout.kept, False)
    rank, scale = int(np.count_nonzero(~is_aliased if cov_type else coefficients)), 1.0
    if likelihood.estimates_dispersion:
        scale = float(estimate.point.pearson / (nobs - rank)) if nobs > rank else np.nan

    covariance, clusters = None, None
    if cov_type == "classical":
        covariance = Covariance.inverse_information(estimate, scale)
    elif cov_type == "cluster":
        covariance, clusters = sandwich.clustered(estimate)
    elif cov_type:
        covariance = sandwich.heteroskedastic(estimate, cov_type, nobs, rank)
    theta = getattr(family.family, "theta", np.inf) if has_theta else None
    return Model(
        spec=training.spec,
        family=family,
        coefficients=coefficients,
        is_aliased=is_aliased,
        rank=rank,
        covariance=covariance and covariance.mapped(likelihood.design.to_model.__matmul__),
        scale=scale,
        nobs=nobs,
        dropped=training.dropped,
        n_iter=len(estimate.history.steps),
        cov_type=cov_type or "classical",
        clusters=clusters,
        theta=theta,
        dependencies=estimate.dependencies,
        cone=estimate.cone,
        boundary=ON_BOUNDARY
        if estimate.on_boundary
        else POISSON_LIMIT
        if theta == np.inf
        else None,
        notes=estimate.notes,
    )
