"""How well a model predicts, by the measures that suit its family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmfit import metrics
from glmfit.design import Rows
from glmfit.errors import DataError, ModelError
from glmfit.inference.model import Model
from glmfit.inference.prediction import Predictor
from glmfit.report.document import Document, number
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

TITLES = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "mean_deviance": "Mean deviance",
    "rmse": "RMSE",
    "mae": "MAE",
    "mean_observed": "Mean observed",
    "mean_predicted": "Mean predicted",
}


def collector(
    predictor: Predictor, eta: Callable[[Rows], Array] | None = None
) -> Callable[[Rows], Any]:
    """What an evaluation needs of a chunk. `eta` is for the rows of the fit itself."""
    response, is_number = predictor.model.response, predictor.model.spec.response.kind == "number"

    def collect(rows: Rows) -> tuple[list[Array], list[Array], list[Array], float]:
        if rows.weight is not None and not rows.weight.all():
            rows = rows.select(np.flatnonzero(rows.weight))
        linear = eta(rows) if eta else predictor.limiting(rows, predictor.linear(rows))
        deviance = rows.weights @ response.unit_deviance(rows.t, linear) if is_number else 0.0
        return [rows.t], [response.mean(linear)], [rows.weights], float(deviance)

    return collect


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Prints as a report. Each entry of `measures` is also an attribute, such as `.auc`."""

    _model: Model
    _observed: Array
    _predicted: Array  # for several classes, a row for each
    _weights: Array
    _deviance: float
    _dropped: int
    threshold: float

    @classmethod
    def of(cls, model: Model, collected: Any, dropped: int, threshold: float) -> Evaluation:
        """From the sum of `collector`'s function over the rows."""
        if collected is None or not sum(map(len, collected[0])):
            raise DataError("No rows are left to evaluate: each has a missing value or no weight.")
        *parts, deviance = collected
        observed, predicted, weights = (np.concatenate(part, axis=-1) for part in parts)
        if unknown := np.isnan(np.atleast_2d(predicted)).any(axis=0).sum():
            raise DataError(
                f"The fit does not determine a prediction for {unknown:,} of these rows, because "
                "of aliased or infinite estimates. Drop the rows where predict() is NaN."
            )
        return cls(model, observed, predicted, weights, deviance, dropped, threshold)

    @cached_property
    def measures(self) -> pd.Series[float]:
        y, p, w = self._observed, self._predicted, self._weights
        kind, total = self._model.spec.response.kind, w.sum()
        with np.errstate(all="ignore"):
            if kind == "number":
                found = {
                    "mean_deviance": self._deviance / total,
                    "rmse": np.sqrt(w @ (y - p) ** 2 / total),
                    "mae": w @ abs(y - p) / total,
                    "mean_observed": w @ y / total,
                    "mean_predicted": w @ p / total,
                }
                return pd.Series(found)
            table = self.confusion.to_numpy()
            if kind != "binary":
                own = p[y.astype(np.intp), np.arange(len(y))]
                squares = (p * p).sum(axis=0) - 2 * own + 1
                found = {"log_loss": -w @ np.log(own) / total, "brier": w @ squares / total}
                return pd.Series({**found, "accuracy": table.trace() / total})
            both = table.sum(axis=1).all()
            low, high = (
                self._ranking.interval(0.05) if table.sum(axis=1).min() >= 2 else (np.nan, np.nan)
            )
            found = {
                "auc": self._ranking.auc if both else np.nan,
                "auc_low": low,
                "auc_high": high,
                "log_loss": metrics.log_loss(y, p, w),
                "brier": metrics.brier(y, p, w),
                "accuracy": table.trace() / total,
                "sensitivity": table[1, 1] / table[1].sum(),
                "specificity": table[0, 0] / table[0].sum(),
                "precision": table[1, 1] / table[:, 1].sum(),
            }
            return pd.Series(found)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Weighted counts by actual and predicted class."""
        response = self._model.spec.response
        if response.kind == "number":
            raise ModelError("A confusion table needs a response of classes. See calibration().")
        labels = response.labels or [0, 1]
        if response.kind == "binary":
            counts = metrics.confusion(
                self._observed, self._predicted, self._weights, self.threshold
            ).to_numpy()
        else:
            cells = self._observed.astype(np.intp) * len(labels) + self._predicted.argmax(axis=0)
            counts = metrics.whole(np.bincount(cells, self._weights, len(labels) ** 2))
        axes = (pd.Index(labels, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(counts.reshape(len(labels), -1), *axes)

    def roc_curve(self) -> pd.DataFrame:
        return self._ranking.roc_curve()

    def precision_recall_curve(self) -> pd.DataFrame:
        return self._ranking.precision_recall_curve()

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """The mean predicted and observed response, in bins of about equal weight."""
        self._model.response.as_glm("A calibration table")
        return metrics.binned_means(
            self._predicted, self._weights * self._observed, self._weights, bins
        )

    @cached_property
    def _ranking(self) -> metrics.Ranking:
        if self._model.spec.response.kind != "binary":
            raise ModelError("ROC and precision-recall curves need a binomial response.")
        return metrics.Ranking.of(self._observed, self._predicted, self._weights)

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name in ("measures", "confusion") or name not in self.measures:
            raise AttributeError(name)
        return float(self.measures[name])

    def __getitem__(self, name: str) -> float:
        return float(self.measures[name])

    def summary(self) -> Document:
        measures, kind = self.measures, self._model.spec.response.kind
        facts = {
            title: number(measures[name]) for name, title in TITLES.items() if name in measures
        }
        if kind == "binary":
            facts["AUC"] += (
                f" (95% interval {number(measures['auc_low'])} to {number(measures['auc_high'])})"
            )
            facts["Accuracy"] += f" at a threshold of {self.threshold:g}"
        title = f"Evaluation on {len(self._observed):,} rows"
        title += f" ({self._dropped:,} dropped for missing values)" * bool(self._dropped)
        if kind == "number":
            return Document(title, (), (), list(facts.items()))
        table = self.confusion
        headers = ["", *(f"predicted {label}" for label in table.columns)]
        rows = [
            [f"actual {label}", *(f"{count:,.10g}" for count in row)]
            for label, row in table.iterrows()
        ]
        return Document(title, headers, rows, list(facts.items()))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
