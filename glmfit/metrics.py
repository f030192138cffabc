"""How well scores or probabilities tell two classes apart.

Each function takes `y` as 0 and 1, as booleans, or as shares of successes, and optional `weights`
that count how often each row occurs.

>>> auc([1, 1, 1, 1, 0, 1, 0, 0, 0, 0], range(10, 0, -1))
0.96
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmfit.errors import DataError, ModelError, check_alpha, listing
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

__all__ = [
    "auc",
    "auc_interval",
    "brier",
    "calibration",
    "confusion",
    "log_loss",
    "precision_recall_curve",
    "roc_curve",
]


def auc(y: Any, score: Any, weights: Any = None) -> float:
    """The share of (positive, negative) pairs that the score puts in order. Ties count half."""
    return Ranking.of(y, score, weights).auc


def auc_interval(
    y: Any, score: Any, weights: Any = None, alpha: float = 0.05
) -> tuple[float, float]:
    """DeLong's interval for the AUC, of level 1 - alpha."""
    return Ranking.of(y, score, weights).interval(alpha)


def roc_curve(y: Any, score: Any, weights: Any = None) -> pd.DataFrame:
    """False and true positive rates, calling a score at or above each threshold positive."""
    return Ranking.of(y, score, weights).roc_curve()


def precision_recall_curve(y: Any, score: Any, weights: Any = None) -> pd.DataFrame:
    """Precision and recall, calling a score at or above each threshold positive."""
    return Ranking.of(y, score, weights).precision_recall_curve()


def confusion(y: Any, score: Any, weights: Any = None, threshold: float = 0.5) -> pd.DataFrame:
    """Counts by actual and predicted class. A score above the threshold predicts 1."""
    positive, negative, score = _checked(y, score, weights)
    called = (score > threshold).astype(float)
    counts = [[mass.sum() - mass @ called, mass @ called] for mass in (negative, positive)]
    return pd.DataFrame(
        whole(np.array(counts)), pd.Index([0, 1], name="actual"), pd.Index([0, 1], name="predicted")
    )


def log_loss(y: Any, probability: Any, weights: Any = None) -> float:
    """The mean negative log-likelihood. A sure prediction that is wrong makes it infinite."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    with np.errstate(all="ignore"):
        total = positive @ np.log(p) + negative @ np.log1p(-p)
    if np.isnan(total):  # 0 log 0
        total = (special.xlogy(positive, p) + special.xlog1py(negative, -p)).sum()
    return float(-total / (positive.sum() + negative.sum())) + 0.0


def brier(y: Any, probability: Any, weights: Any = None) -> float:
    """The mean squared difference between the outcome and its probability."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    return float((positive @ (1 - p) ** 2 + negative @ p**2) / (positive.sum() + negative.sum()))


def calibration(y: Any, probability: Any, weights: Any = None, bins: int = 10) -> pd.DataFrame:
    """The mean `predicted` and `observed` outcome, in bins of about equal `weight`."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    return binned_means(p, positive, positive + negative, bins)


def binned_means(predicted: Array, totals: Array, weights: Array, bins: int) -> pd.DataFrame:
    """`totals` are the outcomes times the weights. Equal predictions share a bin."""
    if not isinstance(bins, int) or bins < 1:
        raise ModelError(f"bins must be a whole number from 1 up, not {bins!r}.")
    shares = np.arange(1, bins) / bins
    if weights.min() == weights.max():
        edges = np.sort(predicted)[np.ceil(shares * len(predicted)).astype(int) - 1]
    else:
        order = np.argsort(predicted)
        edges = predicted[order[np.searchsorted(weights[order].cumsum(), shares * weights.sum())]]
    codes: Array = np.zeros(len(predicted), np.uint8 if bins < 256 else np.intp)
    for edge in edges:
        codes += predicted > edge
    codes = codes.astype(np.intp)
    weight, expected, observed = (
        np.bincount(codes, w) for w in (weights, weights * predicted, totals)
    )
    used = weight > 0
    means = {"predicted": expected[used] / weight[used], "observed": observed[used] / weight[used]}
    return pd.DataFrame({**means, "weight": whole(weight[used])})


def whole(counts: Array) -> Array:
    rounded = counts.round()
    return rounded.astype(int) if np.allclose(counts, rounded, rtol=1e-12, atol=1e-9) else counts


@dataclass(frozen=True)
class Ranking:
    """The distinct scores from the highest down, and the weight of each class at each."""

    scores: Array
    positive: Array
    negative: Array

    @classmethod
    def of(cls, y: Any, score: Any, weights: Any) -> Ranking:
        positive, negative, score = _checked(y, score, weights)
        if not (positive.any() and negative.any()):
            raise DataError("y holds only one class, so there are no pairs to rank. It needs both.")
        order = np.argsort(score)[::-1]
        score, positive = score.take(order), positive.take(order)
        negative = 1 - positive if weights is None else negative.take(order)
        changes = score[1:] != score[:-1]
        if changes.all():
            return cls(score, positive, negative)
        starts = np.flatnonzero(np.append(True, changes))
        return cls(
            score[starts], np.add.reduceat(positive, starts), np.add.reduceat(negative, starts)
        )

    @cached_property
    def _true(self) -> Array:
        return self.positive.cumsum()

    @cached_property
    def _false(self) -> Array:
        return self.negative.cumsum()

    @cached_property
    def auc(self) -> float:
        ordered = self.negative @ self._true - self.negative @ self.positive / 2
        return float(ordered / (self._true[-1] * self.negative.sum()))

    def interval(self, alpha: float) -> tuple[float, float]:
        check_alpha(alpha)
        positives, negatives = self._true[-1], self._false[-1]
        if min(positives, negatives) < 2:
            raise DataError("DeLong's interval needs at least two rows of each class.")
        # Each row's own share of correctly ordered pairs.
        of_negative = (self._true - self.positive / 2) / positives
        of_positive = 1 - (self._false - self.negative / 2) / negatives
        variance = self.positive @ (of_positive - self.auc) ** 2 / (positives * (positives - 1))
        variance += self.negative @ (of_negative - self.auc) ** 2 / (negatives * (negatives - 1))
        margin = -special.ndtri(alpha / 2) * np.sqrt(variance)
        return float(max(self.auc - margin, 0)), float(min(self.auc + margin, 1))

    def roc_curve(self) -> pd.DataFrame:
        columns = {
            "threshold": np.append(np.inf, self.scores),
            "false_positive_rate": np.append(0, self._false / self._false[-1]),
            "true_positive_rate": np.append(0, self._true / self._true[-1]),
        }
        return pd.DataFrame(columns, copy=False)

    def precision_recall_curve(self) -> pd.DataFrame:
        first = np.searchsorted(self._true + self._false, 0, "right")
        true, false = self._true[first:], self._false[first:]
        columns = {
            "threshold": self.scores[first:],
            "precision": true / (true + false),
            "recall": true / true[-1],
        }
        return pd.DataFrame(columns, copy=False)


def _checked(
    y: Any, score: Any, weights: Any, are_probabilities: bool = False
) -> tuple[Array, Array, Array]:
    """Each row's weight as a positive and as a negative, and its score."""
    given = {"y": y, "the score": score} | ({} if weights is None else {"weights": weights})
    indexes = [values.index for values in given.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise DataError(
            "The Series have different indexes, as when a fit dropped rows. Align them first, as "
            "in y.loc[score.index]."
        )
    limits = {
        "y": (0, 1),
        "weights": (0, np.finfo(float).max),
        "the score": (0, 1) if are_probabilities else (-np.inf, np.inf),
    }
    arrays = []
    for name, values in given.items():
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            raise DataError(
                f"{name} must be numbers or booleans. For labels, pass y == 'event'."
            ) from None
        if array.ndim != 1 or not array.size or len(array) != np.size(y):
            raise DataError(
                f"{name} has shape {array.shape}. Give one value for each of some rows."
            )
        low, high = limits[name]
        if not low <= array.min() <= array.max() <= high:
            odd = np.unique(array[~((array >= low) & (array <= high))])
            raise DataError(
                f"{name} holds {listing(odd)}, but must lie from {low:g} to {high:.0g} with "
                "nothing missing. Recode or drop those rows."
            )
        arrays.append(array)
    y, score, *weighted = arrays
    if weighted and not weighted[0].any():
        raise DataError("Every weight is zero. Some must be positive.")
    return (y * weighted[0], (1 - y) * weighted[0], score) if weighted else (y, 1 - y, score)
