"""Fitted values, residuals and influence, row by row.

With frequency weights, each value is that of one of the repeated rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.diagnostics.leverage import leverage
from glmfit.inference.model import Model
from glmfit.inference.prediction.predictor import Predictor
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array, Label

INFLUENCE = ("hat", "cooks_distance", "std_resid_deviance", "std_resid_pearson")


def available(model: Model) -> tuple[str, ...]:
    """What `augment` gives: all that has a meaning for the model."""
    influence = INFLUENCE[: 1 if model.has_sampling_weights else None] if model.uncertainty else ()
    names = ["fitted", "resid_response"]
    for name in ("resid_pearson", "resid_deviance", "resid_working", *influence):
        with suppress(ModelError):
            _require(model.response, name)
            names.append(name)
    return tuple(names)


def _require(response: ResponseModel, name: str) -> None:
    """Refuses before any pass over the data. A trial costs as much as a small fit's rows do."""
    if name in response.tried_residuals:
        return
    if name == "resid_pearson":
        response.response_variance(response.zero_eta(0))
    elif name == "resid_deviance":
        response.deviance_residuals(np.zeros(0), response.zero_eta(0))
    elif name == "resid_working":
        response.as_glm("A working residual")
    elif name in INFLUENCE:
        response.as_glm("Leverage")
    response.tried_residuals.add(name)


def row_values(
    estimate: Estimate, predictor: Predictor, names: tuple[str, ...]
) -> Callable[[Rows], dict[Label, Array]]:
    """A function that gives the named attributes of `RowValues`, each for every outcome."""
    response = estimate.likelihood.response
    for name in names:
        _require(response, name)
    hat = leverage(estimate, "Influence") if set(names) & set(INFLUENCE) else None
    labels: Sequence[Label] = response.outcomes
    if names[1:]:
        labels = [f"{k}:{name}" for name in names for k in labels] if labels[1:] else names

    def values(rows: Rows) -> dict[Label, Array]:
        chunk = RowValues(rows, estimate, predictor, hat)
        columns = (column for name in names for column in np.atleast_2d(getattr(chunk, name)))
        return dict(zip(labels, columns, strict=True))

    return values


@dataclass
class RowValues:
    rows: Rows
    estimate: Estimate
    predictor: Predictor
    leverage: Callable[[Rows], Array] | None = None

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

    @cached_property
    def resid_working(self) -> Array:
        return self._gap / self.estimate.likelihood.response.mean_gradient(self.eta)

    @cached_property
    def resid_deviance(self) -> Array:
        response = self.estimate.likelihood.response
        return self._weighted(response.deviance_residuals(self.rows.t, self.eta))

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
