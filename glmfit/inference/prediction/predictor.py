"""Predictions for new rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import prod
from numbers import Real

import numpy as np
from scipy import sparse

from glmfit.chunks import Memory
from glmfit.design import PerRow, Rows, with_effects
from glmfit.errors import MissingErrorWarning, ModelError, check_alpha, check_choice, warn
from glmfit.fitting.likelihood import linear_predictor
from glmfit.formula import Table
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.uncertainty import Uncertainty, known_root
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.inference.prediction.estimable import moves_along
from glmfit.inference.terms.random_effects import EffectDistribution
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array, Label, Matrix, to_dense

PREDICTED = ("estimate", "std_error", "conf_low", "conf_high")
GRADIENT_NUMBERS = 1_000_000  # held at a time


class Predictor:
    """Each method gives named columns with one value for each row of a table.

    This one knows only coefficients. `predictor_for` picks one that also knows any groups' effects.
    """

    latent: EffectDistribution | None = None  # what an average integrates over

    def __init__(self, model: Model) -> None:
        self.model, self.design, self.predictors = model, model.design, model.predictors
        self._slopes = self._on_cells(model.coefficients)

    @property
    def averaged(self) -> Predictor:
        """For averages over a population."""
        return self

    def for_typical_group(self) -> Predictor:
        """With any effects that have a distribution at its centre."""
        return self

    def predict(self, table: Table, kind: str, unseen: str) -> dict[Label, Array]:
        response, labels = self.model.response, self.model.spec.response.labels
        if kind in response.links:
            eta = self.predict(table, "link", unseen)[kind]
            return {kind: response.links[kind].inverse(eta)}
        check_choice("kind", kind, ("response", "link", "class"))
        if kind == "class" and response.kind == "number":
            raise ModelError("kind='class' needs a binomial, multinomial or ordinal family.")
        values = self.apply(
            table, unseen, lambda rows, eta: eta if kind == "link" else response.mean(eta)
        )
        if kind == "class":
            return {"class": most_likely(values, labels or [0, 1])}
        if kind == "link":
            with np.errstate(invalid="ignore"):
                return response.link_scale(values)
        return dict(zip(response.outcomes, np.atleast_2d(values), strict=True))

    def probabilities(self, table: Table, counts: list[int], unseen: str) -> dict[Label, Array]:
        def columns(rows: Rows, eta: Array) -> Array:
            return np.array([self.model.response.probability(count, eta) for count in counts])

        return dict(zip(counts, self.apply(table, unseen, columns), strict=True))

    def predictions(self, table: Table, kind: str, alpha: float, unseen: str) -> dict[Label, Array]:
        """Intervals are for the mean. They are made on its link's scale, so they stay in range."""
        response = self.model.response
        check_choice("kind", kind, ("response", "link", *response.links))
        check_alpha(alpha)
        self.model.require_uncertainty("predictions()")
        if kind in response.links:
            found, link = self.predictions(table, "link", alpha, unseen), response.links[kind]
            prefix = f"{kind}:" if f"{kind}:{PREDICTED[0]}" in found else ""
            eta, error, *ends = (found[prefix + name] for name in PREDICTED)
            error = error * abs(link.inverse_slope(eta))
            values = link.inverse(eta), error, *np.sort(link.inverse(ends), axis=0)
            return dict(zip(PREDICTED, values, strict=True))
        predictors = list(response.link_scale(response.zero_eta(1)))
        labels = response.outcomes if kind == "response" else predictors

        lacks_error: list[bool] = []

        def columns(rows: Rows, eta: Array) -> Array:
            no_exposure = np.isneginf(rows.offsets) & ~np.isnan(np.atleast_2d(eta)).any(axis=0)
            found = []
            for value, error, linear, spread, df in self._estimates(rows, eta, kind):
                lacks_error.append(bool((np.isnan(spread) & np.isfinite(linear)).any()))
                otherwise = np.where(no_exposure & np.isinf(linear), 0, np.nan)
                error, spread = np.where(np.isfinite(linear), [error, spread], otherwise)
                margin = wald.critical_value(alpha, df) * spread
                if kind == "link":
                    found += [value, error, linear - margin, linear + margin]
                else:
                    found += [value, error, *mean_range(response, linear, margin)]
            return np.array(found)

        names = [f"{label}:{name}" for label in labels for name in PREDICTED]
        stacked = self.apply(table, unseen, columns)
        if any(lacks_error):
            self.explain_missing_errors()
        return dict(zip(names if labels[1:] else PREDICTED, stacked, strict=True))

    def _estimates(
        self, rows: Rows, eta: Array, kind: str
    ) -> Iterator[tuple[Array, Array, Array, Array, Array | float]]:
        """Each value and its error, the same two on the link scale, and the degrees of freedom."""
        response = self.model.response
        if kind == "link" or not response.shape:
            units = np.eye(prod(response.shape)).reshape(*response.shape, -1)
            pairs = (response.link_scale(x).values() for x in (eta, units))
            for linear, loadings in zip(*pairs, strict=True):
                spread, df = self._delta_method(rows, loadings[:, None])
                if kind == "link":
                    yield linear, spread, linear, spread, df
                else:
                    error = spread * abs(response.mean_gradient(eta))
                    yield response.mean(eta), error, linear, spread, df
            return
        for outcome, mean in enumerate(np.atleast_2d(response.mean(eta))):
            error, df = self._delta_method(rows, response.mean_gradient(eta, outcome))
            yield mean, error, *on_link_scale(response, mean, error), df

    def _delta_method(self, rows: Rows, by_eta: Array) -> tuple[Array, Array | float]:
        """The error of a function of each row's predictors, given its gradient in them."""
        uncertainty = self.model.require_uncertainty("Standard errors")
        if not (self.model.response.shape or np.ndim(self.model.df_inference)):
            return self._std_error(rows), uncertainty.df
        return self._by_forms(rows, by_eta, uncertainty)

    def _by_forms(self, rows: Rows, by_eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """From each row's whole gradient in the coefficients, a few rows at a time."""
        errors, df = np.zeros((2, rows.count))
        by_eta = np.nan_to_num(np.broadcast_to(by_eta, (len(by_eta), rows.count)))
        length = max(GRADIENT_NUMBERS // len(self.model.coefficients), 1)
        for first in range(0, rows.count, length):
            part = slice(first, min(first + length, rows.count))
            forms, own = self._forms(rows.select(part), by_eta[:, part])
            errors[part] = np.hypot(uncertainty.std_errors_of(forms), own)
            df[part] = uncertainty.df_of(forms)
        return errors, df

    def _forms(self, rows: Rows, by_eta: Array) -> tuple[Matrix, Array | float]:
        """Those gradients, and the error that is left if the coefficients are known."""
        x = to_dense(self.design.sparse(rows))
        x[~np.isfinite(x)] = 0
        forms = self.predictors.from_predictors([x * v[:, None] for v in by_eta])
        return forms @ self.predictors.to_model.T, 0.0

    def errors_of(self, gradients: Array) -> tuple[Array, Array | float]:
        """The standard errors and degrees of freedom of functions with these gradients."""
        return errors_under(self.model.uncertainty, gradients)

    def explain_missing_errors(self) -> None:
        """For estimates that are finite, and have errors of NaN."""
        if self.model.has_robust_errors:
            warn(
                "Some robust errors are NaN. Those estimates rest largely on the effect of a "
                "single row or cluster, such as a cluster's own intercept, and residuals cannot "
                "show how that varies. Use contrasts within clusters, as marginal_effects() "
                "gives, or make the clusters' effects random.",
                MissingErrorWarning,
            )

    @cached_property
    def _std_error(self) -> PerRow:
        """Of each row's linear predictor."""
        uncertainty = self.model.require_uncertainty("Standard errors")

        def of_rows(part: Covariance) -> PerRow:
            return part.mapped(lambda b: b[self.design.columns]).of_rows(self.design)

        variance, blind = of_rows(uncertainty.covariance), uncertainty.blind.least()
        least = of_rows(blind) if blind else lambda rows: np.zeros(1)
        return lambda rows: known_root(variance(rows), least(rows))

    def apply(self, table: Table, unseen: str, function: Callable[[Rows, Array], Array]) -> Array:
        check_choice("unseen", unseen, ("raise", "nan"))
        rows, unknown = self.model.spec.encode_new(table, allow_unseen=unseen == "nan")
        if unknown is not None:
            rows.offset = np.where(unknown, np.nan, rows.offsets)

        def on_chunk(rows: Rows) -> list[tuple[Array, bool]]:
            eta = self.linear(rows)
            values = function(rows, self.onto_poles(self.limiting(rows, eta)))
            return [(values, np.isfinite(eta.sum()))]

        parts, finite = zip(*Memory(rows).total(on_chunk), strict=True)
        if not all(finite):
            self.model.spec.check_new(table)
        return np.concatenate(parts, axis=-1)

    def linear(self, rows: Rows) -> Array:
        block, rows = self.predictors.block(rows), with_effects(rows, self.model.effects)
        return linear_predictor(self.model.response, block, rows, self._slopes)

    def product(self, rows: Rows, coefficients: Array) -> Array:
        """X b, with no offset."""
        return self.predictors.block(rows).times(self._on_cells(coefficients))

    def gradient(self, rows: Rows, v: Array) -> Array:
        """X'v: the gradient of the sum of v η, where v has a row for each predictor."""
        sums = self.predictors.block(rows).transposed(self.model.response.unstacked(v))
        return np.asarray(self.predictors.to_model @ self.predictors.collect(sums))

    def _on_cells(self, coefficients: Array) -> Array:
        return self.predictors.spread(self.predictors.to_model.T @ coefficients)

    def limiting(self, rows: Rows, eta: Array) -> Array:
        """η where the data determine it, which may be infinite, and NaN elsewhere."""
        model = self.model
        if model.dependencies is not None:
            moved, _ = self._along(rows, [model.dependencies])
            eta[..., moved] = np.nan
        if model.cone is None:
            return eta
        moved, forms = self._along(rows, model.by_predictor(model.cone.basis))
        known = ~np.isnan(np.atleast_2d(eta)[0, moved])
        forms = [form[known] for form in forms]
        return model.response.in_the_limit(eta, moved[known], forms, model.cone.signs)

    def onto_poles(self, eta: Array) -> Array:
        """The barrier stops just short of an infinite mean, and leaves a huge one in its place."""
        for edge, _ in self.model.poles if self.model.margin else ():
            eta = np.where(abs(eta - edge) <= self.model.margin, edge, eta)
        return eta

    def _along(self, rows: Rows, directions: list[Matrix]) -> tuple[Array, list[Matrix]]:
        """The rows that some direction moves, and by how much each does, for each predictor."""
        design = self.design
        parts = [
            sparse.csr_array(design.coding) @ sparse.csr_array(p)[design.columns]
            for p in directions
        ]
        blend = np.random.default_rng(0).uniform(1, 2, parts[0].shape[1])
        block = design.block(rows)
        touched = np.logical_or.reduce([block.times(p @ blend) != 0 for p in parts])
        candidates = np.flatnonzero(touched)
        x = design.cells.sparse(rows.select(candidates))
        x.data[~np.isfinite(x.data)] = 0
        forms = [moves_along(x, part) for part in parts]
        moved = sum(abs(form).sum(axis=1) for form in forms) > 0
        return candidates[moved], [form[moved] for form in forms]


def errors_under(uncertainty: Uncertainty | None, gradients: Array) -> tuple[Array, Array | float]:
    if uncertainty is None or not len(gradients):
        return np.full(len(gradients), np.nan), np.inf
    return uncertainty.std_errors_of(gradients), uncertainty.df_of(gradients)


def on_link_scale(response: ResponseModel, mean: Array, error: Array) -> tuple[Array, Array]:
    """A mean and its standard error."""
    with np.errstate(all="ignore"):
        linear = np.asarray(response.mean_link(mean))
        return linear, error / abs(response.mean_link.inverse_slope(linear))


def mean_range(response: ResponseModel, linear: Array, margin: Array) -> tuple[Array, Array]:
    """The means at the ends of an interval on the link scale."""
    low, high = response.domain
    with np.errstate(all="ignore"):
        linear = np.where((linear < low) | (linear > high), np.nan, linear)
        ends = [
            response.mean_link.inverse(np.clip(linear + way * margin, low, high)) for way in (-1, 1)
        ]
    return np.minimum(*ends), np.maximum(*ends)


def counts_for(kind: str, count: object) -> list[int]:
    counts = list(count) if isinstance(count, Iterable) else [count]
    numbers = [float(k) for k in counts if isinstance(k, Real)]
    whole = [int(k) for k in numbers if 0 <= k < 1e15 and k.is_integer()]
    if kind != "probability" or not 0 < len(set(whole)) == len(counts):
        raise ModelError(
            "kind='probability' and count= go together. Give a whole number from 0 up, or several "
            "different ones, as in count=range(5)."
        )
    return whole


def most_likely(probabilities: Array, labels: list[Label]) -> Array:
    """The label of each row, masked where its probabilities are unknown."""
    unknown = np.isnan(np.atleast_2d(probabilities)).any(axis=0)
    chosen = probabilities > 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=0)
    table = np.array(labels, object if any(isinstance(label, str) for label in labels) else None)
    return np.ma.masked_array(table.take(chosen.astype(np.intp)), unknown)
