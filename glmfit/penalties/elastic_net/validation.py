"""Choosing alpha by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting import Likelihood, NotConvergedError
from glmfit.inference.goodness import deviances
from glmfit.penalties.elastic_net.path import Net
from glmfit.penalties.elastic_net.settings import ElasticNetCV
from glmfit.plots import drawing
from glmfit.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`table` has the held-out `deviance` per row at each alpha, and its `std_error` over folds."""

    table: pd.DataFrame

    @property
    def alpha_min(self) -> float:
        return float(self.table["deviance"].idxmin())

    @property
    def alpha_1se(self) -> float:
        """The largest alpha whose deviance is within a standard error of the least."""
        losses = self.table["deviance"]
        least = losses.min() + self.table["std_error"].iloc[losses.argmin()]
        return float(self.table.index[losses <= least].max())

    def plot(self, ax: Axes | None = None) -> Axes:
        marks = {"Least deviance": self.alpha_min, "One standard error": self.alpha_1se}
        return drawing.cross_validation(ax, self.table, marks)


def cross_validate(
    likelihood: Likelihood,
    settings: ElasticNetCV,
    factors: Array,
    alphas: Array,
    advance: Callable[..., Any],
) -> CrossValidation:
    """Each fold is standardized on its own training rows, as in glmnet."""
    family, folds = likelihood.family, settings.folds
    _check_folds(likelihood, folds)

    def part(fold: int, held_out: bool) -> Any:
        def reweighted(rows: Rows) -> Rows:
            share = _share_in_fold(rows, family, settings, fold)
            share = share if held_out else 1 - share
            frequency = (
                None if rows.frequency is None else np.where(share > 0, rows.frequency * share, 1)
            )
            rows = replace(rows, weight=rows.weights * share, frequency=frequency)
            return rows.select(np.flatnonzero(share)) if held_out and share.any() else rows

        return likelihood.data.mapped(reweighted)

    losses, weights = np.full((folds, len(alphas)), np.nan), np.zeros(folds)
    for fold in range(folds):
        net = Net(likelihood.replace(data=part(fold, False)), settings.l1_ratio, factors)
        held_out = net.likelihood.replace(data=part(fold, True))
        weights[fold] = held_out.data.totals.weight
        fits = {}
        with suppress(NotConvergedError):  # the smaller alphas are then out of the running
            for position, b in net.path(alphas):
                fits[position] = b
                advance(folds * len(alphas))
        losses[fold, list(fits)] = deviances(held_out, fits.values()) / weights[fold]
    losses[np.isnan(losses)] = np.inf  # or a held-out row had no valid mean
    mean = np.average(losses, 0, weights)
    error = np.sqrt(np.average((losses - mean) ** 2, 0, weights) / (folds - 1))
    return CrossValidation(
        pd.DataFrame({"deviance": mean, "std_error": error}, pd.Index(alphas, name="alpha"))
    )


def _strata(rows: Rows, family: Any) -> Array:
    """Classes; or for other families, the extreme responses and the rest. Weightless rows apart."""
    strata = rows.t if family.classes else (family.sides(rows.t) + 1).astype(np.intp)
    return np.where(rows.weights > 0, strata + 1, 0)


def _share_in_fold(rows: Rows, family: Any, settings: ElasticNetCV, fold: int) -> Array:
    random, folds = np.random.default_rng(settings.seed), settings.folds
    order = random.permutation(rows.count)
    order = order[np.argsort(_strata(rows, family)[order].astype(np.uint8), kind="stable")]
    share = np.zeros(rows.count)
    share[order[fold::folds]] = 1
    if rows.frequency is not None:  # the repeats of a row go their own ways
        many = np.flatnonzero(rows.frequency > 1)
        counts = rows.frequency[many].astype(np.int64)
        share[many] = random.multinomial(counts, np.full(folds, 1 / folds))[:, fold] / counts
    return share


def _check_folds(likelihood: Likelihood, folds: int) -> None:
    family = likelihood.family
    counts = likelihood.data.total(
        lambda rows: np.bincount(_strata(rows, family), rows.repeats, 256)
    )[1:]
    if counts.sum() < folds:
        raise DataError(f"{counts.sum():.0f} rows cannot make {folds} folds. Lower folds.")
    lone = (
        (counts == 1).any()
        if family.classes
        else len(family.infinite_edges) and counts.sum() - max(counts[0], counts[2]) < 2
    )
    if lone:
        raise DataError(
            "One class of the response has a single row, so some fold would have to train without "
            "it. Get more such rows, or fix alpha with ElasticNet(alpha)."
        )
