"""Predictions for new rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from glmfit.chunks import Memory
from glmfit.design import Rows
from glmfit.errors import ModelError, check_choice
from glmfit.formula import Table
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property

# A row's product with a direction is rounding error below this share of the terms in it.
CANCELLED = 1e-9


class Predictor:
    """Each method gives named columns with one value for each row of a table."""

    def __init__(self, model: Model) -> None:
        self.model, self.design = model, model.design
        self._slopes = self._on_cells(model.coefficients)

    def predict(self, table: Table, kind: str, unseen: str) -> dict[Any, Array]:
        check_choice("kind", kind, ("response", "link", "class"))
        family, labels = self.model.family, self.model.spec.response.labels
        if kind == "class" and self.model.spec.response.kind == "number":
            raise ModelError("kind='class' needs a binomial, multinomial or ordinal family.")
        values = self._map(
            table, unseen, lambda rows, eta: eta if kind == "link" else family.mean(eta)
        )
        if kind == "class":
            return {"class": most_likely(values, labels or [0, 1])}
        if family.classes is None:
            return {"estimate": values}
        if kind == "link":
            with np.errstate(invalid="ignore"):
                return family.link_scale(values)
        return dict(zip(family.classes, values, strict=True))

    def predictions(self, table: Table, kind: str, alpha: float, unseen: str) -> dict[Any, Array]:
        """Intervals are for the mean. They are made on the link scale, so they stay in range."""
        check_choice("kind", kind, ("response", "link"))
        model, family = self.model, self.model.family
        model.require_one_predictor("predictions()")
        variance, critical = self._variance, wald.critical_value(alpha, model.df_inference)

        def columns(rows: Rows, eta: Array) -> Array:
            error = np.where(np.isfinite(eta), np.sqrt(variance(rows)), np.nan)
            low, high = eta - critical * error, eta + critical * error
            if kind == "link":
                return np.array([eta, error, low, high])
            ends = [family.mean(np.clip(end, *family.domain)) for end in (low, high)]
            outside = (eta < family.domain[0]) | (eta > family.domain[1])
            ends = [np.where(outside, np.nan, end) for end in ends]
            error *= abs(family.mean_slope(eta))
            return np.array([family.mean(eta), error, np.minimum(*ends), np.maximum(*ends)])

        names = ("estimate", "std_error", "conf_low", "conf_high")
        return dict(zip(names, self._map(table, unseen, columns), strict=True))

    @cached_property
    def _variance(self) -> Callable[[Rows], Array]:
        covariance = self.model.require_covariance("Standard errors")
        return covariance.mapped(lambda b: b[self.design.columns]).of_rows(self.design)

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

    def _on_cells(self, coefficients: Array) -> list[Array]:
        each = self.model.family.by_predictor(coefficients, self.design.layout.size)
        return [self.design.spread(b[self.design.columns]) for b in each]

    def linear(self, rows: Rows) -> Array:
        block = self.design.block(rows)
        if self.model.family.classes is None:
            eta = block.times(self._slopes[0])
        else:
            eta = np.array([block.times(z) for z in self._slopes])
        if rows.offset is not None:
            eta += self.model.family.offset_sign * rows.offset
        return eta

    def limiting(self, rows: Rows, eta: Array) -> Array:
        """η where the data determine it, which may be infinite, and NaN elsewhere."""
        model = self.model
        if model.dependencies is not None:
            moved, _ = self._along(rows, model.dependencies)
            eta[..., moved] = np.nan
        if model.cone is not None:
            moved, forms = self._along(rows, model.cone.basis, model.family.by_predictor)
            known = ~np.isnan(np.atleast_2d(eta)[0, moved])
            moved, forms = moved[known], [form[known] for form in forms]
            if moved.size:
                return model.family.in_the_limit(eta, moved, forms, model.cone.signs)
        return eta

    def _along(
        self, rows: Rows, directions: Matrix, split: Any = lambda b, size: [b]
    ) -> tuple[Array, list[Matrix]]:
        """The rows that some direction moves, and by how much each does, for each predictor."""
        design, parts = self.design, split(directions, self.design.layout.size)
        parts = [
            sparse.csr_array(design.coding) @ sparse.csr_array(p)[design.columns] for p in parts
        ]
        blend = np.random.default_rng(0).uniform(1, 2, directions.shape[1])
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


def most_likely(probabilities: Array, labels: list[Any]) -> Array:
    """The label of each row, masked where its probabilities are unknown."""
    unknown = np.isnan(np.atleast_2d(probabilities)).any(axis=0)
    chosen = probabilities > 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=0)
    table = np.array(labels, object if any(isinstance(label, str) for label in labels) else None)
    return np.ma.masked_array(table.take(chosen.astype(np.intp)), unknown)
