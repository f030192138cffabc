"""How well a model predicts, by the measures that suit its family."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmfit import metrics
from glmfit.design import PerRow, Rows
from glmfit.errors import DataError, ModelError
from glmfit.inference.model import Model
from glmfit.inference.prediction.exposure import exposure_of
from glmfit.inference.prediction.predictor import Predictor
from glmfit.report.document import Document, number
from glmfit.support.arrays import Array

TITLES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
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


class Scored(NamedTuple):
    """Rows that have weight, beside their predictions."""

    observed: Array
    predicted: Array  # for several classes, a row for each
    weights: Array
    frequency: Array | None
    exposure: Array | None
    deviance: float

    @classmethod
    def joined(cls, parts: list[Scored] | None) -> Scored:
        if not parts or not sum(len(part.observed) for part in parts):
            raise DataError("No rows are left to evaluate: each has a missing value or no weight.")
        *columns, deviances = zip(*parts, strict=True)
        arrays = (None if each[0] is None else np.concatenate(each, axis=-1) for each in columns)
        scored = cls._make([*arrays, sum(deviances)])
        if unknown := np.isnan(np.atleast_2d(scored.predicted)).any(axis=0).sum():
            raise DataError(
                f"The fit does not determine a prediction for {unknown:,} of these rows, because "
                "of aliased or infinite estimates. Drop the rows where predict() is NaN."
            )
        return scored

    @property
    def repeats(self) -> Array:
        return np.ones(len(self.weights)) if self.frequency is None else self.frequency

    @property
    def volume(self) -> Array:
        return self.weights if self.exposure is None else self.weights * self.exposure

    def totals(self, codes: Array, size: int = 0) -> pd.DataFrame:
        """The count, the exposure or weight, and the actual and expected totals, by code."""
        columns = {
            "count": self.repeats,
            "weight" if self.exposure is None else "exposure": self.volume,
            "actual": self.weights * self.observed,
            "expected": self.weights * self.predicted,
        }
        return pd.DataFrame({name: np.bincount(codes, x, size) for name, x in columns.items()})


def with_rates(totals: pd.DataFrame) -> pd.DataFrame:
    """`Scored.totals`, and the `observed` and `predicted` means for a unit of exposure."""
    volume = totals.iloc[:, 1]
    rates = {"observed": totals["actual"] / volume, "predicted": totals["expected"] / volume}
    return totals.astype({"count": int}).assign(**rates)


def collector(predictor: Predictor, eta: PerRow | None = None) -> Callable[[Rows], list[Scored]]:
    """What an evaluation needs of a chunk. `eta` is for the rows of the fit itself."""
    response, is_number = predictor.model.response, predictor.model.spec.response.kind == "number"

    def collect(rows: Rows) -> list[Scored]:
        if rows.weight is not None and not rows.weight.all():
            rows = rows.select(np.flatnonzero(rows.weight))
        linear = eta(rows) if eta else predictor.limiting(rows, predictor.linear(rows))
        at, weight = response.weighted(rows, linear)  # a weight may divide the dispersion instead
        each = response.unit_deviance(rows.t, at) if is_number else np.zeros(rows.count)
        deviance = each.sum() if weight is None else weight @ each
        mean, exposure = response.mean(predictor.onto_poles(linear)), exposure_of(rows, response)
        return [Scored(rows.t, mean, rows.weights, rows.frequency, exposure, float(deviance))]

    return collect


def require_one_mean(model: Model, purpose: str) -> None:
    if len(model.response.outcomes) > 1:
        raise ModelError(
            f"{purpose} needs one mean for each row, and the {model.response.name} family has a "
            "probability for each class. See evaluate().confusion."
        )


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Prints as a report. Each entry of `measures` is also an attribute, such as `.auc`."""

    _model: Model
    _rows: Scored
    _dropped: int
    threshold: float

    @staticmethod
    def of(
        model: Model, collected: list[Scored] | None, dropped: int, threshold: float
    ) -> Evaluation:
        """From the sum of `collector`'s function over the rows."""
        return BY_KIND[model.spec.response.kind](
            model, Scored.joined(collected), dropped, threshold
        )

    @property
    def quantity(self) -> str:
        """What `calibration` and `lift` show: a "rate", a "probability" or a "mean"."""
        return "mean" if self._rows.exposure is None else "rate"

    @cached_property
    def measures(self) -> pd.Series:
        with np.errstate(all="ignore"):
            return pd.Series(self._measures(*self._rows[:3]))

    def _measures(self, y: Array, p: Array, w: Array) -> dict[str, float]:
        """Of numbers. Responses of labels have subclasses."""
        total = w.sum()
        found = {
            "mean_deviance": self._rows.deviance / total,
            "rmse": np.sqrt(w @ (y - p) ** 2 / total),
            "mae": w @ abs(y - p) / total,
            "mean_observed": w @ y / total,
            "mean_predicted": w @ p / total,
        }
        return found | (self._ordering if y.min() >= 0 else {})

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Weighted counts by actual and predicted class."""
        labels = self._model.spec.response.labels or [0, 1]
        axes = (pd.Index(labels, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(self._counts(*self._rows[:3]), *axes)

    def _counts(self, y: Array, p: Array, w: Array) -> Array:
        raise ModelError("A confusion table needs a response of classes. See calibration().")

    def roc_curve(self) -> pd.DataFrame:
        return self._ranking.roc_curve()

    def precision_recall_curve(self) -> pd.DataFrame:
        return self._ranking.precision_recall_curve()

    def calibration(self, bins: int = 10) -> pd.DataFrame:
        """The mean predicted and observed response, in bins of about equal weight.

        With an exposure they are rates, and `weight` is the exposure. Otherwise an observed share
        has Wilson's 95% interval, if the model takes its rows as independent.
        """
        codes = self._bins(bins, "A calibration table")
        rates = with_rates(self._rows.totals(codes))
        weight = metrics.whole(rates.iloc[:, 1].to_numpy())
        table = rates[["predicted", "observed"]].assign(weight=weight)
        return table.assign(**self._intervals(codes, table["observed"].to_numpy()))

    def _intervals(self, codes: Array, observed: Array) -> dict[str, Array]:
        return {}

    def lift(self, bins: int = 10) -> pd.DataFrame:
        """Bins of about equal exposure or weight, from the lowest predicted rate to the highest.

        `lift` is a bin's observed rate over that of all rows. `cumulative_lift` is the same for it
        and all higher bins, which hold the share `captured` of the actual total.
        """
        table = with_rates(self._rows.totals(self._bins(bins, "A lift table")))
        volume, actual = (table.iloc[::-1, j].cumsum() / table.iloc[:, j].sum() for j in (1, 2))
        table["lift"] = table["observed"] * table.iloc[:, 1].sum() / table["actual"].sum()
        table = table.assign(cumulative_lift=actual / volume, captured=actual)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="bin"))

    def _bins(self, bins: int, purpose: str) -> Array:
        require_one_mean(self._model, purpose)
        codes = metrics.bin_codes(self._risk, self._rows.volume, bins)
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]

    @cached_property
    def _risk(self) -> Array:
        """What ranks the rows, net of exposure. Rounding keeps equal rates equal."""
        rows = self._rows
        if rows.exposure is None:
            return rows.predicted
        return np.round(self._model.response.link(rows.predicted) - np.log(rows.exposure), 9)

    @property
    def _ordering(self) -> dict[str, float]:
        """The response against exposure, on a Lorenz curve."""
        rows = self._rows
        if not rows.observed.any():
            return {"gini": np.nan, "ks": np.nan}
        curve = metrics.Ranking.by(self._risk, rows.weights * rows.observed, rows.volume)
        return {"gini": curve.gini, "ks": curve.ks}

    @cached_property
    def _ranking(self) -> metrics.Ranking:
        raise ModelError("ROC and precision-recall curves need a binomial response.")

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name in ("measures", "confusion") or name not in self.measures:
            raise AttributeError(name)
        return float(self.measures[name])

    def __getitem__(self, name: str) -> float:
        return float(self.measures[name])

    def summary(self) -> Document:
        title = f"Evaluation on {len(self._rows.observed):,} rows"
        title += f" ({self._dropped:,} dropped for missing values)" * bool(self._dropped)
        return Document(title, *self._table(), list(self._facts().items()))

    def _facts(self) -> dict[str, str]:
        return {title: number(self[k]) for k, title in TITLES.items() if k in self.measures}

    def _table(self) -> tuple[list[str], list[list[str]]]:
        return [], []

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class _OfClasses(Evaluation):
    def _measures(self, y: Array, p: Array, w: Array) -> dict[str, float]:
        own, total = p[y.astype(np.intp), np.arange(len(y))], w.sum()
        return {
            "log_loss": -w @ np.log(own) / total,
            "brier": w @ ((p * p).sum(axis=0) - 2 * own + 1) / total,
            "accuracy": self.confusion.to_numpy().trace() / total,
        }

    def _counts(self, y: Array, p: Array, w: Array) -> Array:
        cells = y.astype(np.intp) * len(p) + p.argmax(axis=0)
        return metrics.whole(np.bincount(cells, w, len(p) ** 2)).reshape(len(p), -1)

    def _table(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            [f"actual {label}", *(f"{count:,.10g}" for count in row)]
            for label, row in self.confusion.iterrows()
        ]
        return ["", *(f"predicted {label}" for label in self.confusion.columns)], rows


class _OfEvents(_OfClasses):
    """With an exposure, they are ordered and calibrated as rates."""

    @property
    def quantity(self) -> str:
        return "probability" if self._rows.exposure is None else "rate"

    def _measures(self, y: Array, p: Array, w: Array) -> dict[str, float]:
        table, low, high = self.confusion.to_numpy(), np.nan, np.nan
        if not self._model.has_related_rows:
            rows = None if self._are_trials else (p, w * y, w * (1 - y), self._rows.repeats)
            with suppress(DataError):  # too few rows of a class
                low, high = self._ranking.interval(0.05, rows)
        return {
            "auc": self._ranking.auc if table.sum(axis=1).all() else np.nan,
            "auc_low": low,
            "auc_high": high,
            "log_loss": metrics.log_loss(y, p, w),
            "brier": metrics.brier(y, p, w),
            "accuracy": table.trace() / w.sum(),
            "sensitivity": table[1, 1] / table[1].sum(),
            "specificity": table[0, 0] / table[0].sum(),
            "precision": table[1, 1] / table[:, 1].sum(),
        } | self._ordering

    def _counts(self, y: Array, p: Array, w: Array) -> Array:
        return metrics.confusion(y, p, w, self.threshold).to_numpy()

    @cached_property
    def _ranking(self) -> metrics.Ranking:
        return metrics.Ranking.of(*self._rows[:3])

    @property
    def _ordering(self) -> dict[str, float]:
        """Events against non-events."""
        y = self._rows.observed
        if self._rows.exposure is not None:
            return super()._ordering
        if not y.any() or y.min() == 1:
            return {"gini": np.nan, "ks": np.nan}
        return {"gini": self._ranking.gini, "ks": self._ranking.ks}

    def _intervals(self, codes: Array, observed: Array) -> dict[str, Array]:
        """Wilson's."""
        if self._rows.exposure is not None or self._model.has_related_rows:
            return {}
        share, z = observed.clip(0, 1), -special.ndtri(0.025)
        n = self._effective_sizes(codes, share)
        centre, margin = n * share + z**2 / 2, z * np.sqrt(n * share * (1 - share) + z**2 / 4)
        low, high = (centre - margin) / (n + z**2), (centre + margin) / (n + z**2)
        return {"conf_low": low, "conf_high": high}

    def _effective_sizes(self, codes: Array, share: Array) -> Array:
        """The binomial trials that would give each share the variance that it has."""
        y, _, w = self._rows[:3]
        total, squares = np.bincount(codes, w), w**2 / self._rows.repeats
        if self._are_trials:
            return total
        variance = np.bincount(codes, squares * (y - share[codes]) ** 2) / total**2
        kish = total**2 / np.bincount(codes, squares)  # for a bin whose responses are all alike
        return np.divide(share * (1 - share), variance, out=kish, where=variance > 1e-20)

    @cached_property
    def _are_trials(self) -> bool:
        """Whether each unit of weight is an observation. Robust or quasi errors deny it."""
        (y, _, w), model = self._rows[:3], self._model
        priors = w / self._rows.repeats
        doubted = model.response.estimates_dispersion or model.has_robust_errors
        is_trusted = not doubted or (priors == 1).all()
        return bool(is_trusted) and metrics.are_counts(priors, priors * y)

    def _facts(self) -> dict[str, str]:
        facts = super()._facts()
        if np.isfinite(low := self["auc_low"]):
            facts["AUC"] += f" (95% interval {number(low)} to {number(self['auc_high'])})"
        facts["Accuracy"] += f" at a threshold of {self.threshold:g}"
        return facts


BY_KIND = {"number": Evaluation, "binary": _OfEvents, "classes": _OfClasses, "ordered": _OfClasses}
