"""Fitted values, residuals and influence, row by row.

With frequency weights, each value is that of one of the repeated rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glmfit.design import Rows
from glmfit.fitting import Estimate
from glmfit.inference.diagnostics.leverage import leverage
from glmfit.inference.model import Model
from glmfit.inference.prediction.predictor import Predictor
from glmfit.response_models import LinkedFamily
from glmfit.support.arrays import Array, Label
from glmfit.support.caching import cached_property

PLAIN = ("fitted", "resid_response", "resid_pearson")
RESIDUALS = ("resid_response", "resid_pearson", "resid_deviance", "resid_working")
INFLUENCE = ("hat", "cooks_distance", "std_resid_deviance", "std_resid_pearson")


def available(model: Model) -> tuple[str, ...]:
    """What `augment` gives. Only a single predictor has working weights, and so leverage."""
    if model.response.links and not model.response.outcomes[1:]:
        return PLAIN
    model.response.as_glm("augment()")
    influence = INFLUENCE[: 1 if model.has_sampling_weights else None] if model.uncertainty else ()
    return "fitted", *RESIDUALS, *influence


def row_values(
    estimate: Estimate, predictor: Predictor, names: tuple[str, ...]
) -> Callable[[Rows], dict[Label, Array]]:
    """A function that gives the named attributes of `RowValues`."""
    response = estimate.likelihood.response
    if "resid_pearson" in names and set(names) <= set(PLAIN):
        response.response_variance(response.zero_eta(0))  # refuses early
    if len(names) == 1 and names[0] in PLAIN:  # which has a column for each outcome
        return lambda rows: dict(
            zip(
                response.outcomes,
                np.atleast_2d(getattr(RowValues(rows, estimate, predictor), names[0])),
                strict=True,
            )
        )
    if names == PLAIN:
        return lambda rows: {
            name: getattr(RowValues(rows, estimate, predictor), name) for name in names
        }
    glm = response.as_glm(names[-1])
    hat = leverage(estimate, "Influence") if set(names) & set(INFLUENCE) else None

    def values(rows: Rows) -> dict[Label, Array]:
        chunk = GlmRowValues(rows, estimate, predictor, glm, hat)
        return {name: getattr(chunk, name) for name in names}

    return values


@dataclass
class RowValues:
    rows: Rows
    estimate: Estimate
    predictor: Predictor

    @cached_property
    def eta(self) -> Array:
        rows, estimate = self.rows, self.estimate
        eta = estimate.likelihood.fitted_eta(rows, estimate.coefficients)
        if rows.weight is not None and (estimate.cone or estimate.dependencies is not None):
            ignored = np.flatnonzero(rows.weight == 0)  # the fit never saw these, so they are new
            new = rows.select(ignored)
            eta[..., ignored] = self.predictor.limiting(new, self.predictor.linear(new))
        if estimate.cone and estimate.likelihood.response.further:  # a row need not inform them all
            eta[np.isnan(self.predictor.limiting(rows, self.predictor.linear(rows)))] = np.nan
        return eta

    @cached_property
    def fitted(self) -> Array:
        return self.estimate.likelihood.fitted_mean(self.rows, self.predictor.onto_poles(self.eta))

    @cached_property
    def resid_response(self) -> Array:
        return self.estimate.likelihood.response.observed(self.rows.t) - self.fitted

    @cached_property
    def _gap(self) -> Array:
        """The same, but just short of an infinite mean, so that its ratios keep their limits."""
        likelihood = self.estimate.likelihood
        return likelihood.response.observed(self.rows.t) - likelihood.fitted_mean(
            self.rows, self.eta
        )

    @cached_property
    def resid_pearson(self) -> Array:
        variance = self.estimate.likelihood.response.response_variance(self.eta)
        return self._weighted(self._gap / np.sqrt(variance))

    def _weighted(self, residuals: Array) -> Array:
        rows = self.rows
        residuals = np.where((self._gap == 0) & ~np.isfinite(residuals), 0.0, residuals)
        if rows.weight is None:
            return residuals
        prior = rows.priors
        return np.where(prior > 0, np.sqrt(prior) * residuals, 0.0)


@dataclass
class GlmRowValues(RowValues):
    glm: LinkedFamily
    leverage: Callable[[Rows], Array] | None

    @cached_property
    def resid_working(self) -> Array:
        return self._gap / self.glm.mean_gradient(self.eta)

    @cached_property
    def resid_deviance(self) -> Array:
        size = np.sqrt(self.glm.unit_deviance(self.rows.t, self.eta))
        return self._weighted(np.copysign(size, self._gap))

    @cached_property
    def hat(self) -> Array:
        assert self.leverage
        return self.leverage(self.rows)

    @cached_property
    def _spread(self) -> Array:
        return np.where(self.hat < 1, np.sqrt(self.estimate.scale * (1 - self.hat)), np.nan)

    @cached_property
    def std_resid_deviance(self) -> Array:
        return self.resid_deviance / self._spread

    @cached_property
    def std_resid_pearson(self) -> Array:
        return self.resid_pearson / self._spread

    @cached_property
    def cooks_distance(self) -> Array:
        return self.std_resid_pearson**2 * self.hat / ((1 - self.hat) * self.estimate.rank)
