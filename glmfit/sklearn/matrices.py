"""scikit-learn's X and y as rows."""

from collections.abc import Mapping

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
lazy from narwhals.stable.v2.typing import IntoDataFrame

from glmfit.chunks import Memory
from glmfit.chunks.source import add
from glmfit.design import Columns, Design, Layout, Rows
from glmfit.design.blocks import SMALL_CELLS
from glmfit.errors import DataError, listing
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.formula.encoding.average import averaging, level_weights, open_factors
from glmfit.inference.prediction.exposure import volume_of
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array, Matrix

type Features = ArrayLike | sparse.sparray | IntoDataFrame | Mapping[str, ArrayLike]

STAND_IN = "(target)"
MOST_TRANSPOSED = 50_000_000


def needs_formula(X: Features, formula: str | None) -> bool:
    if formula is not None or isinstance(X, np.ndarray):
        return formula is not None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    labelled = (nw.String, nw.Categorical, nw.Enum)
    return isinstance(frame, nw.DataFrame) and any(t in labelled for t in frame.schema.values())


class Matrices:
    """Turns X into rows: by a formula, frozen on the first X, or else column by column."""

    def __init__(
        self, X: Matrix, formula: str | None, intercept: bool, caller: Mapping[str, object]
    ) -> None:
        self.spec: Spec | None = None
        self._level_weights: tuple[Array, ...] | None = None  # in all that it has learned from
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
            self.spec.refuse_smooths("A scikit-learn estimator")
        self.layout = self.spec.layout if self.spec else Layout.of_numbers(X.shape[1], intercept)

    def rows(self, X: Matrix, spec: Spec | None) -> Rows:
        if spec:
            rows, unknown = spec.encode_new(spec.new_table(X, {}))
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
        rows.is_large = X.size > SMALL_CELLS  # of a sparse matrix, the entries stored
        return rows

    def source(self, X: Matrix, y: Array, weights: Array | None, response: ResponseModel) -> Memory:
        rows = self.rows(X, self.spec)
        rows.y, rows.t, rows.weight = y, response.statistic(y), weights
        if not (allowed := response.allows(y, rows.t)).all():
            raise DataError(
                f"y has values that the {response.name} family cannot have: "
                f"{listing(np.unique(y[~allowed]))}. {response.describe_support()}"
            )
        if self.spec:
            volume = volume_of(rows, response)
            self._level_weights = add(self._level_weights, level_weights(self.spec, rows, volume))
        return Memory(rows)

    def eta(self, X: Matrix, coefficients: Array, unseen: str) -> Array:
        """A row for each row of coefficients."""
        if self.spec is None:
            first = int(self.layout.intercept is not None)
            return (X @ coefficients[:, first:].T + first * coefficients[:, 0]).T
        spec = self.spec
        if unseen == "average" and self._level_weights:
            weights = dict(zip(open_factors(spec), self._level_weights, strict=True))
            spec = averaging(spec, weights, weightless_too=True)
        design = Design(spec.layout)
        z = np.array([design.spread(b[design.columns]) for b in coefficients])
        parts = Memory(self.rows(X, spec)).total(
            lambda rows: [design.block(rows).times(z) + rows.offsets]
        )
        return np.hstack(parts)

    def slope_names(self, features: Array | None) -> list[str]:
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
