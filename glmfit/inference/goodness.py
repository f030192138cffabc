"""Deviance and log-likelihood, as R defines them. Each costs a pass, so is computed when asked."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.fitting import Estimate, History, Likelihood
from glmfit.fitting.refit import null_model
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array


def deviance(likelihood: Likelihood, coefficients: Array) -> float:
    return float(deviances(likelihood, [coefficients])[0])


def deviances(likelihood: Likelihood, points: Iterable[Array]) -> Array:
    """At each of several sets of coefficients, in one pass."""
    points = list(points)
    return likelihood.data.total(
        lambda rows: np.array([_deviance(likelihood, rows, b) for b in points])
    )


def _deviance(likelihood: Likelihood, rows: Rows, b: Array) -> float:
    weight, each = rows.weight, likelihood.unit_deviance(rows, b)
    return float(each.sum() if weight is None else np.where(weight > 0, each, 0) @ weight)


def dispersion(likelihood: Likelihood, deviance: float) -> float:
    """The one that R evaluates the likelihood at."""
    totals = likelihood.data.totals
    return likelihood.response.likelihood_dispersion(deviance, totals.observations, totals.weight)


def log_likelihood(likelihood: Likelihood, deviance: float) -> float:
    response, phi = likelihood.response, dispersion(likelihood, deviance)
    if not response.has_likelihood:
        return np.nan
    if not phi > 0:  # an exact fit
        return np.inf if phi == 0 else np.nan
    likelihood.data.check_unchanged()
    return likelihood.data.total(partial(saturated_llf, response, phi)) - deviance / (2 * phi)


def saturated_llf(response: ResponseModel, phi: float, rows: Rows) -> float:
    if rows.weight is None:
        return float(response.saturated_llf(rows.y, 1.0, None, phi).sum())
    rows = rows.select(np.flatnonzero(rows.weight))
    return float(response.saturated_llf(rows.y, rows.priors, rows.trials, phi) @ rows.repeats)


def cox_snell(llf: float, llnull: float, nobs: int) -> float:
    with np.errstate(all="ignore"):
        return float(-np.expm1(2 * (llnull - llf) / nobs))


@dataclass(frozen=True)
class Measures:
    """All that a saved model keeps of `Goodness`."""

    deviance: float
    null_deviance: float
    llf: float
    llnull: float
    mean_response: float

    @classmethod
    def of(cls, goodness: Goodness | Measures) -> Measures:
        return cls(*(float(getattr(goodness, field.name)) for field in fields(cls)))


class Goodness:
    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate

    @cached_property
    def _sums(self) -> tuple[float, float, float]:
        """The two deviances, and the saturated log-likelihood if it needs no dispersion."""
        likelihood, b = self._estimate.likelihood, self._estimate.coefficients
        likelihood.data.check_unchanged()
        with np.errstate(all="ignore"):
            null, response = null_model(likelihood), likelihood.response

        def sums(rows: Rows) -> tuple[float, float, float]:
            return (
                _deviance(likelihood, rows, b),
                _deviance(null[0], rows, null[1]) if null else np.nan,
                np.nan if response.estimates_dispersion else saturated_llf(response, 1.0, rows),
            )

        return likelihood.data.total(sums)

    @cached_property
    def deviance(self) -> float:
        return self._sums[0]

    @cached_property
    def null_deviance(self) -> float:
        return self._sums[1]

    @cached_property
    def llf(self) -> float:
        own = self._estimate.marginal_llf
        return self._llf_at(self.deviance) if own is None else own

    @cached_property
    def llnull(self) -> float:
        if self._estimate.is_restricted:
            return np.nan  # a restricted likelihood cannot be compared with the null model's
        return self._llf_at(self.null_deviance)

    def _llf_at(self, deviance: float) -> float:
        if self._estimate.likelihood.response.estimates_dispersion:
            return log_likelihood(self._estimate.likelihood, deviance)
        return self._sums[2] - deviance / 2

    @cached_property
    def mean_response(self) -> float:
        return self._estimate.likelihood.data.totals.mean


def history_frame(history: History, names: list[str]) -> pd.DataFrame:
    """An estimated dispersion is held at its last value, so that `llf` follows the fit."""
    rows = []
    for likelihood, run in groupby(history.steps, key=lambda step: step[0]):
        _, points, recorded = zip(*run, strict=True)
        values = np.array(recorded)
        coefficients = (likelihood.design.to_model @ np.array(points).T).T
        if history.measures:
            rows.append(np.column_stack([history.measures, coefficients]))
            continue
        if likelihood.extra_terms:
            likelihood = likelihood.replace(extra_terms=None)
            values = np.array([likelihood(b).value for b in points])
        best = int(values.argmax())
        least = deviance(likelihood, points[best])
        lost, llf = values[best] - values, log_likelihood(likelihood, least)
        with np.errstate(all="ignore"):
            falls = np.where(lost == 0, 0.0, lost / dispersion(likelihood, least))
        rows.append(np.column_stack([llf - falls, least + 2 * lost, coefficients]))
    table = np.vstack(rows) if rows else np.zeros((0, 2 + len(names)))
    columns = ["llf", "deviance", *(f"`{n}`" if n in ("llf", "deviance") else n for n in names)]
    return pd.DataFrame(table, pd.RangeIndex(1, len(table) + 1, name="iteration"), columns)
