"""Predictions for new rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmfit.chunks import Memory
from glmfit.design import Rows, with_effects
from glmfit.errors import ModelError, check_choice
from glmfit.fitting.likelihood import linear_predictor
from glmfit.formula import Table
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.uncertainty import known_root
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.response_models import Label
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property

# A row's product with a direction is rounding error below this share of the terms in it.
CANCELLED = 1e-9


class Predictor:
    """Each method gives named columns with one value for each row of a table."""

    def __init__(self, model: Model) -> None:
        self.model, self.design = model, model.design
        self.predictors = model.predictors
        self._slopes = self.predictors.spread(self.predictors.to_model.T @ model.coefficients)

    def predict(self, table: Table, kind: str, unseen: str) -> dict[Label, Array]:
        check_choice("kind", kind, ("response", "link", "class"))
        response, labels = self.model.response, self.model.spec.response.labels
        if kind == "class" and response.kind == "number":
            raise ModelError("kind='class' needs a binomial, multinomial or ordinal family.")
        values = self._map(
            table, unseen, lambda rows, eta: eta if kind == "link" else response.mean(eta)
        )
        if kind == "class":
            return {"class": most_likely(values, labels or [0, 1])}
        if kind == "link":
            with np.errstate(invalid="ignore"):
                return response.link_scale(values)
        return dict(zip(response.outcomes, np.atleast_2d(values), strict=True))

    def predictions(self, table: Table, kind: str, alpha: float, unseen: str) -> dict[Label, Array]:
        """Intervals are for the mean. They are made on the link scale, so they stay in range."""
        check_choice("kind", kind, ("response", "link"))
        glm, std_error = self.model.response.as_glm("predictions()"), self._std_error
        critical = wald.critical_value(alpha, self.model.require_uncertainty("predictions()").df)

        def columns(rows: Rows, eta: Array) -> Array:
            error = np.where(np.isfinite(eta), std_error(rows), np.nan)
            error[np.isneginf(eta) & np.isneginf(rows.offsets)] = 0  # no exposure
            low, high = eta - critical * error, eta + critical * error
            if kind == "link":
                return np.array([eta, error, low, high])
            ends = [glm.mean(np.clip(end, *glm.domain)) for end in (low, high)]
            outside = (eta < glm.domain[0]) | (eta > glm.domain[1])
            ends = [np.where(outside, np.nan, end) for end in ends]
            error *= abs(glm.mean_gradient(eta))
            return np.array([glm.mean(eta), error, np.minimum(*ends), np.maximum(*ends)])

        names = ("estimate", "std_error", "conf_low", "conf_high")
        return dict(zip(names, self._map(table, unseen, columns), strict=True))

    @cached_property
    def _std_error(self) -> Callable[[Rows], Array]:
        """Of each row's linear predictor."""
        uncertainty = self.model.require_uncertainty("Standard errors")

        def of_rows(part: Covariance) -> Callable[[Rows], Array]:
            return part.mapped(lambda b: b[self.design.columns]).of_rows(self.design)

        variance = of_rows(uncertainty.covariance)
        blind = of_rows(uncertainty.blind) if uncertainty.blind else lambda rows: np.zeros(1)
        return lambda rows: known_root(variance(rows), blind(rows))

    def _map(self, table: Table, unseen: str, function: Callable[[Rows, Array], Array]) -> Array:
        check_choice("unseen", unseen, ("raise", "nan"))
        rows, unknown = self.model.spec.encode_new(table, allow_unseen=unseen == "nan")
        if unknown is not None:
            rows.offset = np.where(unknown, np.nan, rows.offsets)

        def on_chunk(rows: Rows) -> list[tuple[Array, bool]]:
            eta = self.linear(rows)
            return [(function(rows, self.limiting(rows, eta)), np.isfinite(eta.sum()))]

        parts, finite = zip(*Memory(rows).total(on_chunk), strict=True)
        if not all(finite):
            self.model.spec.check_new(table)
        return np.concatenate(parts, axis=-1)

    def linear(self, rows: Rows) -> Array:
        block, rows = self.predictors.block(rows), with_effects(rows, self.model.effects)
        return linear_predictor(self.model.response, block, rows, self._slopes)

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
        forms = []
        for part in parts:
            form = x @ part
            forms.append(
                sparse.csr_array(form.multiply(abs(form) > CANCELLED * (abs(x) @ abs(part))))
            )
        moved = sum(abs(form).sum(axis=1) for form in forms) > 0
        return candidates[moved], [form[moved] for form in forms]


def most_likely(probabilities: Array, labels: list[Label]) -> Array:
    """The label of each row, masked where its probabilities are unknown."""
    unknown = np.isnan(np.atleast_2d(probabilities)).any(axis=0)
    chosen = probabilities > 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=0)
    table = np.array(labels, object if any(isinstance(label, str) for label in labels) else None)
    return np.ma.masked_array(table.take(chosen.astype(np.intp)), unknown)
