"""Several linear predictors, each on some of the columns, behind the interface of one."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
from scipy import sparse

from glmfit.design.blocks import Block
from glmfit.design.dense_information import DenseInformation
from glmfit.design.design import Design
from glmfit.design.predictors import Coefficients, Pairs, Predictors, Weights
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix, Sparse


def predictors_of(columns: Design, runs: Sequence[Coefficients], pairs: Pairs) -> Predictors:
    return StackedDesign(columns, runs, runs, pairs) if runs[0].loadings.ndim else columns


class StackedBlock:
    """A block of all the columns, which keeps its rows for products of fewer."""

    def __init__(self, block: Block, rows: Rows) -> None:
        self.times, self.transposed = block.times, block.transposed
        self.squares, self.gram, self.rows = block.squares, block.gram, rows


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

    def block(self, rows: Rows) -> StackedBlock:
        return StackedBlock(self.single.block(rows), rows)

    @cached_property
    def _own(self) -> Array:
        """A mask of each predictor's working columns."""
        return (np.diff(self.mixing.indptr) > 0).reshape(self.predictors, self.single.size)

    @cached_property
    def _of_pairs(self) -> list[Design]:
        """The columns that either of a pair has."""
        single, sections = self.single, self.layout.section_of
        if len(self.layout.sections) == 1 or single.replaced.size:
            return [single] * len(self.pairs)
        return [single.keeping(self.layout.kept & np.isin(sections, pair)) for pair in self.pairs]

    def gram(self, block: Block, w: Weights) -> tuple[Array, ...]:
        """A table for each pair. Plain weights leave the predictors unrelated."""
        assert isinstance(block, StackedBlock)

        def table(pair: tuple[int, int], columns: Design) -> Array:
            own = block if columns is self.single else columns.block(block.rows)
            if callable(w):
                return own.gram(w(*pair))
            return own.gram(w) if pair[0] == pair[1] else np.zeros(0)

        return tuple(map(table, self.pairs, self._of_pairs, strict=True))

    def to_plain(self, b: Array) -> Array:
        """Its columns are settled before the fit, and never replaced during it."""
        return b

    from_plain = to_plain

    def spread(self, b: Array) -> Array:
        each = (self.mixing @ b).reshape(self.predictors, self.single.size)
        return np.array(list(map(self.single.spread, each)))

    def collect(self, sums: Array) -> Array:
        return np.concatenate(list(map(self.single.collect, sums))) @ self.mixing

    def information(self, gram: tuple[Array, ...]) -> DenseInformation:
        own = [self.single.columns[mask] for mask in self._own]
        at = list(starmap(slice, pairwise(np.cumsum([0, *map(len, own)]))))
        table = np.zeros((at[-1].stop,) * 2)
        for (a, b), columns, sums in zip(self.pairs, self._of_pairs, gram, strict=True):
            if sums.size:
                square, position = columns.information(sums).to_dense(), columns.position
                table[at[a], at[b]] = square[position[own[a]]][:, position[own[b]]]
                table[at[b], at[a]] = table[at[a], at[b]].T
        return DenseInformation.of_square(self._gathering @ (self._gathering @ table).T)

    @cached_property
    def _gathering(self) -> Matrix:
        return sparse.csr_array(self.mixing[self._own.ravel()].T)

    def outer(self, score: Array, divisor: Array | float) -> Weights:
        return lambda a, b: score[a] * score[b] / divisor

    def by_predictor(self, b: Matrix) -> list[Matrix]:
        stack, width = sparse.csr_array(self.mixing @ b), self.single.size
        return [stack[k * width : (k + 1) * width] for k in range(self.predictors)]

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        return (sparse.hstack(sums) if sparse.issparse(sums[0]) else np.hstack(sums)) @ self.mixing


def _mixing(loadings: list[Array], chosen: list[Array], width: int) -> Sparse:
    """Predictors and their columns, by runs and their coefficients."""
    run = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    entries = sparse.coo_array(sparse.csr_array(np.array(loadings))[run])
    rows = entries.col * width + np.concatenate(chosen)[entries.row]
    return sparse.csr_array(
        (entries.data, (rows, entries.row)), (len(loadings[0]) * width, len(run))
    )
