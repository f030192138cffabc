"""Fitted values, residuals and influence, row by row.

With frequency weights, each value is that of one of the repeated rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from glmfit.design import Rows
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.prediction import Predictor
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

RESIDUALS = ("resid_response", "resid_pearson", "resid_deviance", "resid_working")
INFLUENCE = ("hat", "cooks_distance", "std_resid_deviance", "std_resid_pearson")


def leverage(estimate: Estimate) -> Callable[[Rows], Array]:
    """The diagonal of the hat matrix, from the expected information."""
    likelihood, b = estimate.likelihood, estimate.coefficients
    variance = Covariance.inverse_information(estimate).of_rows(likelihood.design)

    def hat(rows: Rows) -> Array:
        information = likelihood.terms(rows, likelihood.eta(rows, b), "expected").information
        total = np.minimum(variance(rows) * information, 1)
        return total if rows.frequency is None else total / rows.frequency

    return hat


def row_values(
    estimate: Estimate, predictor: Predictor, names: tuple[str, ...]
) -> Callable[[Rows], dict[str, Array]]:
    """A function that gives the named attributes of `Chunk`."""
    if names not in (("fitted",), ("resid_response",)):
        predictor.model.require_one_predictor(names[0])
    hat = leverage(estimate) if set(names) & set(INFLUENCE) else None
    likelihood, b = estimate.likelihood, estimate.coefficients

    def values(rows: Rows) -> dict[str, Array]:
        chunk = Chunk(rows, likelihood, b, predictor, hat)
        if classes := likelihood.family.classes:
            observed = rows.t == np.arange(len(classes))[:, None]
            table = chunk.fitted if names == ("fitted",) else observed - chunk.fitted
            return dict(zip(classes, table, strict=True))
        return {name: getattr(chunk, name) for name in names}

    return values


class Chunk:
    def __init__(
        self, rows: Rows, likelihood: Any, b: Array, predictor: Predictor, hat: Any
    ) -> None:
        self.rows, self.family, self.model, self._hat = (
            rows,
            likelihood.family,
            predictor.model,
            hat,
        )
        self.eta = likelihood.fitted_eta(rows, b)
        if rows.weight is not None and (self.model.cone or self.model.dependencies is not None):
            ignored = np.flatnonzero(rows.weight == 0)  # the fit never saw these, so they are new
            new = rows.select(ignored)
            self.eta[..., ignored] = predictor.limiting(new, predictor.linear(new))

    @cached_property
    def fitted(self) -> Array:
        return self.family.mean(self.eta)

    @cached_property
    def resid_response(self) -> Array:
        return self.rows.t - self.fitted

    @cached_property
    def resid_working(self) -> Array:
        return self.resid_response / self.family.mean_slope(self.eta)

    @cached_property
    def resid_pearson(self) -> Array:
        variance = self.family.family.variance_at(self.family.natural(self.eta))
        return self._weighted(self.resid_response / np.sqrt(variance))

    @cached_property
    def resid_deviance(self) -> Array:
        size = np.sqrt(self.family.unit_deviance(self.rows.t, self.eta))
        return self._weighted(np.copysign(size, self.resid_response))

    def _weighted(self, residuals: Array) -> Array:
        rows = self.rows
        residuals = np.where((self.resid_response == 0) & ~np.isfinite(residuals), 0.0, residuals)
        if rows.weight is None:
            return residuals
        prior = rows.priors
        return np.where(prior > 0, np.sqrt(prior) * residuals, 0.0)

    @cached_property
    def hat(self) -> Array:
        hat = self._hat(self.rows)
        return np.where(hat > 1 - 1e-10, 1.0, hat)

    @cached_property
    def _spread(self) -> Array:
        return np.where(self.hat < 1, np.sqrt(self.model.scale * (1 - self.hat)), np.nan)

    @cached_property
    def std_resid_deviance(self) -> Array:
        return self.resid_deviance / self._spread

    @cached_property
    def std_resid_pearson(self) -> Array:
        return self.resid_pearson / self._spread

    @cached_property
    def cooks_distance(self) -> Array:
        return self.std_resid_pearson**2 * self.hat / ((1 - self.hat) * self.model.rank)
