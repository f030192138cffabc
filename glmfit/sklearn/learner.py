"""Fits of y on X with coefficients that are always finite, as the scikit-learn estimators need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from glmfit.api.procedure import check_width, fitting
from glmfit.chunks import Memory
from glmfit.data.training import joined
from glmfit.design import Columns, Design, Layout, Rows
from glmfit.design.blocks import SMALL_CELLS
from glmfit.errors import DataError, SeparationWarning, listing, warn
from glmfit.fitting import Estimate, History, Likelihood, maximize
from glmfit.fitting.multiclass import likelihood_for
from glmfit.fitting.rank import least_squares
from glmfit.fitting.start import given
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.penalties import ElasticNet, PathSolver, PenaltyShape
from glmfit.penalties.elastic_net.online import Online
from glmfit.penalties.elastic_net.scaling import penalized_likelihood
from glmfit.solvers import IRLS
from glmfit.support.arrays import Array

SEPARABLE_ALPHA = 1e-6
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


class Learner:
    def __init__(self, matrices: Matrices, family: Any) -> None:
        self.matrices, self.family = matrices, family
        self._online: Online | None = None
        self.coefficients = np.zeros(0)

    def fit(self, X: Any, y: Array, weights: Array | None, penalty: ElasticNet) -> None:
        with fitting() as names:
            likelihood = self._likelihood(self._source(X, y, weights), names)
            estimate = self._estimate(likelihood, penalty)
            self.coefficients, fitted, b = (
                estimate.model_coefficients + 0.0,
                estimate.likelihood,
                estimate.coefficients,
            )
            if fitted.columns.replaced.size or not fitted.columns.layout.kept.all():
                fitted, b = (
                    likelihood,
                    least_squares(likelihood.design, likelihood.data, given(fitted.design, b)),
                )
            self._online = Online(
                fitted, b, estimate.point if fitted is estimate.likelihood else None
            )

    def _estimate(self, likelihood: Likelihood, penalty: ElasticNet) -> Estimate:
        if not penalty.alpha:
            check_width(likelihood)
            estimate = maximize(likelihood, IRLS())
            if not estimate.cone:
                return estimate
            warn(
                "Some rows are predicted perfectly, so unpenalized coefficients would be infinite. "
                f"A ridge of alpha={SEPARABLE_ALPHA:g} is used. Set alpha to choose your own.",
                SeparationWarning,
            )
            penalty = ElasticNet(SEPARABLE_ALPHA, 0)
        return PathSolver(likelihood, self._shape(penalty)).fit(penalty.alpha, History())

    def _shape(self, penalty: ElasticNet) -> PenaltyShape:
        return PenaltyShape(
            penalty.l1_ratio, np.ones(self.matrices.layout.size), penalty.standardize
        )

    def update(self, X: Any, y: Array, weights: Array | None, penalty: ElasticNet) -> None:
        if self._online and weights is not None and not weights.any():
            return
        with fitting() as names:
            source = self._source(X, y, weights)
            if self._online is None:
                self._online = Online(penalized_likelihood(self._likelihood(source, names)))
            self._online.update(source, penalty.alpha, self._shape(penalty))
            self.coefficients = self._online.model_coefficients + 0.0

    def _source(self, X: Any, y: Array, weights: Array | None) -> Memory:
        rows, family = self.matrices.rows(X), self.family.family
        rows.y, rows.t, rows.weight = y, family.statistic(y), weights
        if not (allowed := family.allows(y, rows.t)).all():
            raise DataError(
                f"y has values that the {family.name} family cannot have: "
                f"{listing(np.unique(y[~allowed]))}. {family.describe_support()}"
            )
        return Memory(rows)

    def _likelihood(self, source: Memory, names: list[str]) -> Likelihood:
        layout = self.matrices.layout
        names += self.family.coefficient_names([f"b{j}" for j in range(layout.size)])
        return likelihood_for(
            source, Design(layout, source.extents, centres_slopes=False), self.family
        )

    def _by_class(self) -> Array:
        return np.array(self.family.by_predictor(self.coefficients, self.matrices.layout.size))

    def intercepts_and_slopes(self) -> tuple[Array, Array]:
        table = self._by_class()
        if self.matrices.layout.intercept is None:
            return np.zeros(len(table)), table
        return table[:, 0], table[:, 1:]

    def eta(self, X: Any) -> Array:
        """For several classes, a row for each."""
        if self.matrices.spec:
            design = Design(self.matrices.layout)
            spread = [design.spread(b[design.columns]) for b in self._by_class()]

            def by_class(rows: Rows) -> dict[Any, Array]:
                block = design.block(rows)
                return dict(enumerate(block.times(z) + rows.offsets for z in spread))

            eta = np.array(list(joined(Memory(self.matrices.rows(X)), by_class).values()))
        else:
            intercepts, slopes = self.intercepts_and_slopes()
            eta = (X @ slopes.T + intercepts).T
        return eta if self.family.classes else eta[0]
