"""Several linear predictors on the same columns, behind the interface of one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from glmfit.design.blocks import Block
from glmfit.design.dense_information import DenseInformation
from glmfit.design.design import Design
from glmfit.design.predictors import Coefficients, Pairs, Predictors, Weights
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix


def predictors_of(columns: Design, runs: Sequence[Coefficients], pairs: Pairs) -> Predictors:
    return StackedDesign(columns, runs, runs, pairs) if runs[0].loadings.ndim else columns


class StackedDesign:
    """`runs` are the model's coefficients. The `working` ones may have a redundant run first, whose
    ids are negative.
    """

    def __init__(
        self,
        single: Design,
        runs: Sequence[Coefficients],
        working: Sequence[Coefficients],
        pairs: Pairs,
    ) -> None:
        self.single, self.layout, self.pairs = single, single.layout, pairs
        self._runs, self._working, self.predictors = runs, working, len(runs[0].loadings)
        present = [np.flatnonzero(np.isin(single.columns, run.columns)) for run in working]
        numbered = enumerate(present, len(runs) - len(working))
        self.ids = np.concatenate([k * self.layout.size + single.columns[at] for k, at in numbered])
        self.size = self.square_size = len(self.ids)
        # From the coefficients to those of each predictor in turn.
        self.mixing = _mixing([run.loadings for run in working], present, single.size)
        # A model coefficient is read off the first predictor that it enters.
        first = [run.loadings * (abs(run.loadings).cumsum() == 1) for run in runs]
        reading = _mixing(first, [run.columns for run in runs], self.layout.size).T
        each = sparse.kron(sparse.eye_array(self.predictors), sparse.csr_array(single.to_model))
        self.to_model = sparse.csr_array(reading @ each @ self.mixing)

    def over(self, columns: Design) -> StackedDesign:
        return StackedDesign(columns, self._runs, self._working, self.pairs)

    @property
    def is_indicator(self) -> Array:
        return self.per_coefficient(self.single.is_indicator)

    def per_coefficient(self, per_working_column: Array) -> Array:
        return per_working_column[self.single.position[self.ids % self.layout.size]]

    def block(self, rows: Rows) -> Block:
        return self.single.block(rows)

    def gram(self, block: Block, w: Weights) -> Array:
        """A table for each pair. Plain weights leave the predictors unrelated."""
        if callable(w):
            return np.array([block.gram(w(a, b)) for a, b in self.pairs])
        return np.multiply.outer([a == b for a, b in self.pairs], block.gram(w))

    def to_plain(self, b: Array) -> Array:
        """Its columns are settled before the fit, and never replaced during it."""
        return b

    from_plain = to_plain

    def spread(self, b: Array) -> Array:
        each = (self.mixing @ b).reshape(self.predictors, self.single.size)
        return np.array(list(map(self.single.spread, each)))

    def collect(self, sums: Array) -> Array:
        return np.concatenate(list(map(self.single.collect, sums))) @ self.mixing

    def information(self, gram: Array) -> DenseInformation:
        width = self.single.size
        table = np.zeros((self.predictors, width, self.predictors, width))
        for (a, b), own in zip(self.pairs, gram, strict=True):
            table[a, :, b] = table[b, :, a] = self.single.information(own).to_dense()
        table = table.reshape(self.mixing.shape[:1] * 2)
        return DenseInformation.of_square(self.mixing.T @ (self.mixing.T @ table).T)

    def outer(self, score: Array, divisor: Array | float) -> Weights:
        return lambda a, b: score[a] * score[b] / divisor

    def by_predictor(self, b: Matrix) -> list[Matrix]:
        stack, width = sparse.csr_array(self.mixing @ b), self.single.size
        return [stack[k * width : (k + 1) * width] for k in range(self.predictors)]

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        return (sparse.hstack(sums) if sparse.issparse(sums[0]) else np.hstack(sums)) @ self.mixing


def _mixing(loadings: list[Array], chosen: list[Array], width: int) -> Matrix:
    """Predictors and their columns, by runs and their coefficients."""
    run = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    entries = sparse.coo_array(sparse.csr_array(np.array(loadings))[run])
    rows = entries.col * width + np.concatenate(chosen)[entries.row]
    return sparse.csr_array(
        (entries.data, (rows, entries.row)), (len(loadings[0]) * width, len(run))
    )
