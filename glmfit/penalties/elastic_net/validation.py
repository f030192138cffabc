"""Choosing alpha by cross-validation."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.fitting import Likelihood, NotConvergedError
from glmfit.inference.goodness import deviances
from glmfit.penalties.elastic_net.folds import split
from glmfit.penalties.elastic_net.path import PathSolver
from glmfit.penalties.elastic_net.settings import ElasticNetCV, PenaltyShape
from glmfit.plots import drawing
from glmfit.support.arrays import Array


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
    shape: PenaltyShape,
    alphas: Array,
    advance: Callable[[int], object],
) -> CrossValidation:
    """Each fold is standardized on its own training rows, as in glmnet."""
    folds = settings.folds
    share_in_fold = split(likelihood, folds, settings.seed)

    def part(fold: int, held_out: bool) -> Source:
        def reweighted(rows: Rows) -> Rows:
            share = share_in_fold(rows, fold)
            share = share if held_out else 1 - share
            frequency = (
                None if rows.frequency is None else np.where(share > 0, rows.frequency * share, 1)
            )
            rows = replace(rows, weight=rows.weights * share, frequency=frequency)
            return rows.select(np.flatnonzero(share)) if held_out and share.any() else rows

        return likelihood.data.in_fixed_order().mapped(reweighted)

    losses, weights = np.full((folds, len(alphas)), np.nan), np.zeros(folds)
    for fold in range(folds):
        solver = PathSolver(likelihood.replace(data=part(fold, False)), shape)
        held_out = solver.likelihood.replace(data=part(fold, True))
        weights[fold] = held_out.data.totals.weight
        fits = {}
        with suppress(NotConvergedError):  # the smaller alphas are then out of the running
            for position, b in solver.path(alphas):
                fits[position] = b
                advance(folds * len(alphas))
        losses[fold, list(fits)] = deviances(held_out, fits.values()) / weights[fold]
    losses[np.isnan(losses)] = np.inf  # or a held-out row had no valid mean
    mean = np.average(losses, 0, weights)
    error = np.sqrt(np.average((losses - mean) ** 2, 0, weights) / (folds - 1))
    return CrossValidation(
        pd.DataFrame({"deviance": mean, "std_error": error}, pd.Index(alphas, name="alpha"))
    )
