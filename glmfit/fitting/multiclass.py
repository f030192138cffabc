"""The likelihood of several classes: the same sum, over a stack of linear predictors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from glmfit.chunks import Source
from glmfit.design import Design, Information, Rows
from glmfit.design.stacked import StackedDesign
from glmfit.errors import FormulaError, ModelError
from glmfit.families.linked import RowTerms
from glmfit.families.multiclass import Multiclass, Ordinal
from glmfit.fitting.cost import information_cost
from glmfit.fitting.initial import ClassGuesses, Guesses
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.rank import SOUND_PIVOT
from glmfit.fitting.separation.escape import ClassEscapes, Escapes
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property


def likelihood_for(
    data: Source, columns: Design, family: Any, penalized: bool = False
) -> Likelihood:
    """As in glmnet, a penalty falls on every class's own coefficients, so none is special."""
    if not isinstance(family, Multiclass):
        return Likelihood(data, columns, family)
    symmetric = penalized and len(family.classes) > 2
    return MulticlassLikelihood(
        data, _stacked(columns, family, symmetric), family, symmetric=symmetric
    )


def _stacked(columns: Design, family: Any, symmetric: bool) -> Any:
    if not isinstance(family, Ordinal):
        return StackedDesign.separate(columns, family.predictors, family.pairs, symmetric)
    if columns.layout.intercept is None:
        raise FormulaError(
            "An ordinal model's cut points are its intercept. Remove `0 +` or `- 1`."
        )
    return StackedDesign.parallel(columns, family.predictors, family.pairs)


@dataclass(frozen=True, eq=False)
class MulticlassLikelihood(Likelihood):
    design: Any
    symmetric: bool = False

    @property
    def columns(self) -> Design:
        return self.design.columns

    def with_columns(self, design: Design) -> Self:
        stacked = _stacked(design, self.family, self.symmetric)
        return type(self)(self.data, stacked, self.family, symmetric=self.symmetric)

    def predictor(self, block: Any, rows: Rows, z: Array) -> Array:
        if rows.offset is None:
            return block.times(z)
        if not self.family.offset_sign:
            raise ModelError("An offset has no meaning for a multinomial response. Remove it.")
        return block.times(z) + self.family.offset_sign * rows.offset

    def _escaped(self, rows: Rows) -> Array | None:
        return self.escaped(rows) if self.limit else None

    def terms(self, rows: Rows, eta: Array, kind: str | None) -> RowTerms:
        return self.family.terms(rows.t, eta, rows.weight, kind, self._escaped(rows))

    def weight(self, rows: Rows) -> Array | None:
        return rows.weight

    def unit_deviance(self, rows: Rows, eta: Array) -> Array:
        return -2 * self.family.row_terms(rows.t, eta, self._escaped(rows))[0]

    def fitted_eta(self, rows: Rows, coefficients: Array) -> Array:
        return self.family.at_limit(rows.t, self.eta(rows, coefficients), self._escaped(rows))

    def outer(self, score: Array, divisor: Any) -> Any:
        return lambda a, b: score[a] * score[b] / divisor

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        joined = sparse.hstack(sums) if sparse.issparse(sums[0]) else np.hstack(sums)
        return joined @ self.design.mixing

    @property
    def guesses(self) -> Guesses:
        return ClassGuesses(self)

    @property
    def escapes(self) -> Escapes:
        return ClassEscapes(self)

    def is_sound(self, information: Information) -> bool:
        return information.factorization.pivot > SOUND_PIVOT and self.columns.least_spread > 1e-5

    def reconditioned(self, b: Array) -> tuple[Self, Array]:
        return self, b

    @cached_property
    def information_cost(self) -> float:
        single = information_cost(self.columns, self.data)
        return 1 + (single - 1) * len(self.family.pairs) / self.family.predictors
