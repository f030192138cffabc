"""scikit-learn's X and y as rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from glmfit.chunks import Memory
from glmfit.design import Columns, Design, Layout, Rows
from glmfit.design.blocks import SMALL_CELLS
from glmfit.errors import DataError, listing
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

STAND_IN = "(target)"
MOST_TRANSPOSED = 50_000_000


def needs_formula(X: Any, formula: str | None) -> bool:
    if formula is not None or isinstance(X, np.ndarray):
        return formula is not None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    labelled = (nw.String, nw.Categorical, nw.Enum)
    return isinstance(frame, nw.DataFrame) and any(t in labelled for t in frame.schema.values())


class Matrices:
    """Turns X into rows: by a formula, frozen on the first X, or else column by column."""

    def __init__(
        self, X: Any, formula: str | None, intercept: bool, caller: Mapping[str, Any]
    ) -> None:
        self.spec: Spec | None = None
        if needs_formula(X, formula):
            if not (isinstance(X, Mapping) or hasattr(X, "columns")):
                raise DataError("A formula needs named columns. Pass X as a data frame.")
            table = Table.of(X)
            table.attach(STAND_IN, 0.0, "y")
            terms = "." if formula is None else formula.rpartition("~")[2]
            text = f"`{STAND_IN}` ~ {terms}{'' if intercept else ' - 1'}"
            recipe = Recipe.of(text, table.names, caller, {}, "raise")
            recipe.formula.grouped.refuse("A scikit-learn estimator")
            frame = Frame(recipe, table.read(recipe.columns(), keep=False), is_whole=True)
            # A later batch or fold may hold the categories that this one lacks.
            survey = frame.survey("number", keeps_declared=True)
            self.spec = Spec.freeze(recipe, survey, "number", None, frame)
        self.layout = self.spec.layout if self.spec else Layout.of_numbers(X.shape[1], intercept)

    def rows(self, X: Any) -> Rows:
        if self.spec:
            rows, unknown = self.spec.encode_new(self.spec.new_table(X, {}))
            arrays = [*rows.numbers.arrays, *filter(np.ndim, [rows.offsets])]
            if unknown is not None or not all(np.isfinite(x).all() for x in arrays):
                raise DataError(
                    "X has NaN or infinite values in the formula's terms. Impute them first."
                )
            return rows
        everything, is_sparse = slice(0, X.shape[0]), sparse.issparse(X)
        if not is_sparse and X.size <= MOST_TRANSPOSED:
            X = _by_column(X)
        numbers = Columns([] if is_sparse else list(X.T), everything)
        rows = Rows(X.shape[0], numbers, Columns([], everything))
        rows.sparse = sparse.csr_array(X, dtype=float) if is_sparse else None
        rows.is_large = (X.nnz if is_sparse else X.size) > SMALL_CELLS
        return rows

    def source(self, X: Any, y: Array, weights: Array | None, response: ResponseModel) -> Memory:
        rows = self.rows(X)
        rows.y, rows.t, rows.weight = y, response.statistic(y), weights
        if not (allowed := response.allows(y, rows.t)).all():
            raise DataError(
                f"y has values that the {response.name} family cannot have: "
                f"{listing(np.unique(y[~allowed]))}. {response.describe_support()}"
            )
        return Memory(rows)

    def eta(self, X: Any, coefficients: Array) -> Array:
        """A row for each row of coefficients."""
        if self.spec is None:
            first = int(self.layout.intercept is not None)
            return (X @ coefficients[:, first:].T + first * coefficients[:, 0]).T
        design = Design(self.layout)
        z = np.array([design.spread(b[design.columns]) for b in coefficients])
        parts = Memory(self.rows(X)).total(
            lambda rows: [design.block(rows).times(z) + rows.offsets]
        )
        return np.hstack(parts)

    def slope_names(self, features: Any) -> list[str]:
        if self.spec:
            return self.spec.names[self.layout.intercept is not None :]
        return (
            list(features) if features is not None else [f"x{j}" for j in self.layout.dense_numbers]
        )


def _by_column(X: Array) -> Array:
    """In column-major order, copied in strips that fit the cache."""
    if X.flags.f_contiguous:
        return X
    copy, height = np.empty(X.shape, order="F"), max(20_000 // X.shape[1], 64)
    for first in range(0, len(X), height):
        copy[first : first + height] = X[first : first + height]
    return copy
