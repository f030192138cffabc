"""How well scores or probabilities tell two classes apart.

Each function takes `y` as 0 and 1, as booleans, or as shares of successes, and optional `weights`.

>>> auc([1, 1, 1, 1, 0, 1, 0, 0, 0, 0], range(10, 0, -1))
0.96
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from glmfit.errors import DataError, ModelError, check_alpha, listing
from glmfit.support.arrays import Array

__all__ = [
    "auc",
    "auc_interval",
    "brier",
    "calibration",
    "confusion",
    "gini",
    "ks",
    "log_loss",
    "precision_recall_curve",
    "roc_curve",
]


def auc(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The share of (positive, negative) pairs that the score puts in order. Ties count half."""
    return Ranking.of(y, score, weights).auc


def auc_interval(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, alpha: float = 0.05
) -> tuple[float, float]:
    """DeLong's interval for the AUC, of level 1 - alpha.

    Weights count repeats if they make whole numbers of each class. Otherwise they are sampling
    weights, or `y` is a fraction, and each row is one observation.
    """
    positive, negative, score = _checked(y, score, weights)
    ranking = Ranking.of(y, score, weights)
    if are_counts(positive, negative):
        return ranking.interval(alpha)
    return ranking.interval(alpha, (score, positive, negative, np.ones(len(score))))


def gini(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> float:
    """2 AUC - 1, also known as the accuracy ratio or Somers' D."""
    return Ranking.of(y, score, weights).gini


def ks(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Kolmogorov and Smirnov's greatest gap between the two classes' distributions of scores."""
    return Ranking.of(y, score, weights).ks


def roc_curve(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> pd.DataFrame:
    """False and true positive rates, calling a score at or above each threshold positive."""
    return Ranking.of(y, score, weights).roc_curve()


def precision_recall_curve(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None
) -> pd.DataFrame:
    """Precision and recall, calling a score at or above each threshold positive."""
    return Ranking.of(y, score, weights).precision_recall_curve()


def confusion(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, threshold: float = 0.5
) -> pd.DataFrame:
    """Counts by actual and predicted class. A score above the threshold predicts 1."""
    positive, negative, score = _checked(y, score, weights)
    called = (score > threshold).astype(float)
    counts = [[mass.sum() - mass @ called, mass @ called] for mass in (negative, positive)]
    return pd.DataFrame(
        whole(np.array(counts)), pd.Index([0, 1], name="actual"), pd.Index([0, 1], name="predicted")
    )


def log_loss(y: ArrayLike, probability: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The mean negative log-likelihood. A sure prediction that is wrong makes it infinite."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    with np.errstate(all="ignore"):
        total = positive @ np.log(p) + negative @ np.log1p(-p)
    if np.isnan(total):  # 0 log 0
        total = (special.xlogy(positive, p) + special.xlog1py(negative, -p)).sum()
    return float(-total / (positive.sum() + negative.sum())) + 0.0


def brier(y: ArrayLike, probability: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The mean squared difference between the outcome and its probability."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    return float((positive @ (1 - p) ** 2 + negative @ p**2) / (positive.sum() + negative.sum()))


def calibration(
    y: ArrayLike, probability: ArrayLike, weights: ArrayLike | None = None, bins: int = 10
) -> pd.DataFrame:
    """The mean `predicted` and `observed` outcome, in bins of about equal `weight`."""
    positive, negative, p = _checked(y, probability, weights, are_probabilities=True)
    return binned_means(p, positive, positive + negative, bins)


def binned_means(predicted: Array, totals: Array, weights: Array, bins: int) -> pd.DataFrame:
    """`totals` are the outcomes times the weights."""
    codes = bin_codes(predicted, weights, bins)
    weight, expected, observed = (
        np.bincount(codes, w) for w in (weights, weights * predicted, totals)
    )
    used = weight > 0
    means = {"predicted": expected[used] / weight[used], "observed": observed[used] / weight[used]}
    return pd.DataFrame({**means, "weight": whole(weight[used])})


def bin_codes(values: Array, weights: Array, bins: int) -> Array:
    """Of bins of about equal weight. Equal values share a bin, so some may be empty."""
    check_bins(bins)
    codes: Array = np.zeros(len(values), np.uint8 if bins < 256 else np.intp)
    for edge in quantiles(values, weights, np.arange(1, bins) / bins):
        codes += values > edge
    return codes.astype(np.intp)


def check_bins(bins: object) -> None:
    if not isinstance(bins, int) or bins < 1:
        raise ModelError(f"bins must be a whole number from 1 up, not {bins!r}.")


def quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """The least values that have these shares of the weight at or below them."""
    if weights.min() == weights.max():
        return np.sort(values)[np.ceil(shares * len(values)).astype(int) - 1]
    order = np.argsort(values)
    return values[order[np.searchsorted(weights[order].cumsum(), shares * weights.sum())]]


def are_counts(*amounts: Array) -> bool:
    return all((x == np.rint(x)).all() or whole(x).dtype.kind == "i" for x in amounts)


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
    def of(cls, y: ArrayLike, score: ArrayLike, weights: ArrayLike | None) -> Ranking:
        positive, negative, score = _checked(y, score, weights)
        if not (positive.any() and negative.any()):
            raise DataError("y holds only one class, so there are no pairs to rank. It needs both.")
        return cls.by(score, positive, None if weights is None else negative)

    @classmethod
    def by(cls, score: Array, positive: Array, negative: Array | None) -> Ranking:
        """None stands for 1 - positive. With losses and exposures, it is a Lorenz curve."""
        order = np.argsort(score)[::-1]
        score, positive = score.take(order), positive.take(order)
        negative = 1 - positive if negative is None else negative.take(order)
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

    @property
    def gini(self) -> float:
        return 2 * self.auc - 1

    @property
    def ks(self) -> float:
        return float(abs(self._true / self._true[-1] - self._false / self._false[-1]).max())

    def interval(
        self, alpha: float, rows: tuple[Array, Array, Array, Array] | None = None
    ) -> tuple[float, float]:
        """Each unit of weight is an observation, unless the `rows` are.

        They are given as scores, weights as positives and as negatives, and numbers of repeats.
        """
        check_alpha(alpha)
        totals = np.array([self._true[-1], self._false[-1]])
        sizes = totals if rows is None else np.array([rows[3] @ (w > 0) for w in rows[1:3]])
        if sizes.min() < 2:
            raise DataError("DeLong's interval needs at least two rows of each class.")
        # The influence of a unit of weight, from its own share of correctly ordered pairs.
        scale = np.sqrt(sizes / (sizes - 1)) / totals
        of_positive = (1 - (self._false - self.negative / 2) / totals[1] - self.auc) * scale[0]
        of_negative = ((self._true - self.positive / 2) / totals[0] - self.auc) * scale[1]
        if rows is None:
            variance = self.positive @ of_positive**2 + self.negative @ of_negative**2
        else:
            score, positive, negative, repeats = rows
            at = np.searchsorted(-self.scores, -score)
            variance = (positive * of_positive[at] + negative * of_negative[at]) ** 2 @ (
                1 / repeats
            )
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
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None, are_probabilities: bool = False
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
        except TypeError, ValueError:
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
