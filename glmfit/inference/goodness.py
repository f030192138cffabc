"""Deviance and log-likelihood, as R defines them. Each costs a pass, so is computed when asked."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.solvers import IRLS
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

MEASURES = ("deviance", "null_deviance", "llf", "llnull", "mean_response")


def deviance(likelihood: Likelihood, coefficients: Array) -> float:
    return float(deviances(likelihood, [coefficients])[0])


def deviances(likelihood: Likelihood, points: Iterable[Array]) -> Array:
    """At each of several sets of coefficients, in one pass."""
    spread = list(map(likelihood.design.spread, points))

    def sums(rows: Rows) -> Array:
        block = likelihood.design.block(rows)
        return np.array(
            [_deviance(likelihood, rows, likelihood.predictor(block, rows, z)) for z in spread]
        )

    return likelihood.data.total(sums)


def _deviance(likelihood: Likelihood, rows: Rows, eta: Array) -> float:
    weight, each = likelihood.weight(rows), likelihood.unit_deviance(rows, eta)
    return float(each.sum() if weight is None else np.where(weight > 0, each, 0) @ weight)


def dispersion(likelihood: Likelihood, deviance: float) -> float:
    """The one that R evaluates the likelihood at."""
    totals = likelihood.data.totals
    family = likelihood.family.family
    return float(family.likelihood_dispersion(deviance, totals.observations, totals.weight))


def log_likelihood(likelihood: Likelihood, deviance: float) -> float:
    family, phi = likelihood.family.family, dispersion(likelihood, deviance)
    if family.log_base_measure is None:
        return np.nan
    if not phi > 0:  # an exact fit
        return np.inf if phi == 0 else np.nan

    return likelihood.data.total(partial(_saturated_llf, family, phi)) - deviance / (2 * phi)


def _saturated_llf(family: Any, phi: float, rows: Rows) -> float:
    if rows.weight is None:
        return float(family.saturated_llf(rows.y, 1.0, None, phi).sum())
    rows = rows.select(np.flatnonzero(rows.weight))
    return float(family.saturated_llf(rows.y, rows.priors, rows.trials, phi) @ rows.repeats)


class Goodness:
    """Without an estimate, as for a loaded model, the measures are given instead."""

    def __init__(self, estimate: Any, **known: float) -> None:
        self._estimate: Estimate = estimate
        vars(self).update(known)

    @cached_property
    def _null(self) -> tuple[Likelihood, Array] | None:
        """The null model keeps the offset, and the intercept if there is one."""
        likelihood = self._estimate.likelihood
        layout, totals = likelihood.columns.layout, likelihood.data.totals
        kept = np.arange(layout.size) == layout.intercept
        null = likelihood.with_columns(likelihood.columns.keeping(kept))
        family = likelihood.family
        if (
            kept.any()
            and not totals.has_offset
            and (family.classes or family.can_reach(self.mean_response))
        ):
            return null, null.start()  # which fits the mean response
        try:
            fitted = maximize(null, IRLS(), pilot=False)
        except (DataError, NotConvergedError):  # no intercept, and η = 0 gives no valid mean
            return None
        return fitted.likelihood, fitted.coefficients

    @cached_property
    def _sums(self) -> tuple[float, float, float]:
        """The two deviances, and the saturated log-likelihood if it needs no dispersion."""
        likelihood, b = self._estimate.likelihood, self._estimate.coefficients
        with np.errstate(all="ignore"):
            null, family = self._null, likelihood.family.family

        def sums(rows: Rows) -> tuple[float, float, float]:
            return (
                _deviance(likelihood, rows, likelihood.eta(rows, b)),
                _deviance(null[0], rows, null[0].eta(rows, null[1])) if null else np.nan,
                np.nan if family.estimates_dispersion else _saturated_llf(family, 1.0, rows),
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
        if self._estimate.likelihood.estimates_dispersion:
            return log_likelihood(self._estimate.likelihood, self.deviance)
        return self._sums[2] - self.deviance / 2

    @cached_property
    def llnull(self) -> float:
        if self._estimate.likelihood.estimates_dispersion:
            return log_likelihood(self._estimate.likelihood, self.null_deviance)
        return self.llf - (self.null_deviance - self.deviance) / 2

    @cached_property
    def mean_response(self) -> float:
        totals = self._estimate.likelihood.data.totals
        return float(totals.statistic / totals.weight)


def history_frame(history: History, names: list[str]) -> pd.DataFrame:
    """An estimated dispersion is held at its last value, so that `llf` follows the fit."""
    rows = []
    for likelihood, run in groupby(history.steps, key=lambda step: step[0]):
        _, points, recorded = zip(*run, strict=True)
        values = np.array(recorded)
        if likelihood.extra_terms:
            likelihood = likelihood.replace(extra_terms=None)
            values = np.array([likelihood(b).value for b in points])
        best = int(values.argmax())
        least = deviance(likelihood, points[best])
        lost, llf = values[best] - values, log_likelihood(likelihood, least)
        coefficients = (likelihood.design.to_model @ np.array(points).T).T
        with np.errstate(all="ignore"):
            falls = np.where(lost == 0, 0.0, lost / dispersion(likelihood, least))
        rows.append(np.column_stack([llf - falls, least + 2 * lost, coefficients]))
    table = np.vstack(rows) if rows else np.zeros((0, 2 + len(names)))
    columns = ["llf", "deviance", *(f"`{n}`" if n in ("llf", "deviance") else n for n in names)]
    return pd.DataFrame(table, pd.RangeIndex(1, len(table) + 1, name="iteration"), columns)
