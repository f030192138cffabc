"""Several linear predictors on the same columns, behind the interface of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from glmfit.design.blocks import Block
from glmfit.design.design import Design
from glmfit.design.information import Information
from glmfit.design.layout import Layout
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property

Pairs = Sequence[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class StackedDesign:
    columns: Design
    pairs: Pairs  # of predictors with information between them
    mixing: Matrix  # from the coefficients to those of each predictor in turn
    to_model: Matrix
    ids: Array  # each coefficient's model column, plus a multiple of the layout's size

    @classmethod
    def separate(
        cls, columns: Design, predictors: int, pairs: Pairs, symmetric: bool
    ) -> StackedDesign:
        """Each predictor has its own coefficients: its class's, less the first's if symmetric."""
        contrast = np.hstack([-np.ones((predictors, int(symmetric))), np.eye(predictors)])
        classes = np.arange(1 - symmetric, predictors + 1)
        return cls(
            columns,
            pairs,
            sparse.kron(contrast, sparse.eye_array(columns.size), format="csr"),
            sparse.kron(contrast, sparse.csr_array(columns.to_model), format="csr"),
            np.add.outer(classes * columns.layout.size, columns.ids).ravel(),
        )

    @classmethod
    def parallel(cls, columns: Design, predictors: int, pairs: Pairs) -> StackedDesign:
        """Each predictor is its own intercept, less shared slopes, which come first."""
        unit, each = sparse.eye_array(columns.size, format="csr"), np.ones((predictors, 1))
        own, to_model = sparse.eye_array(predictors), sparse.csr_array(columns.to_model)
        return cls(
            columns,
            pairs,
            sparse.hstack(
                [sparse.kron(-each, unit[:, 1:]), sparse.kron(own, unit[:, :1])], format="csr"
            ),
            sparse.block_array(
                [[to_model[1:, 1:], None], [sparse.kron(-each, to_model[:1, 1:]), own]],
                format="csr",
            ),
            np.append(columns.ids[1:], np.arange(1, predictors + 1) * columns.layout.size),
        )

    @property
    def layout(self) -> Layout:
        return self.columns.layout

    @property
    def size(self) -> int:
        return len(self.ids)

    square_size = size

    @cached_property
    def predictors(self) -> int:
        return self.pairs[-1][1] + 1

    @property
    def is_indicator(self) -> Array:
        return self.per_coefficient(self.columns.is_indicator)

    def per_coefficient(self, per_working_column: Array) -> Array:
        return per_working_column[self.columns.position[self.ids % self.layout.size]]

    def block(self, rows: Rows) -> StackedBlock:
        return StackedBlock(self.columns.block(rows), self.pairs)

    def spread(self, b: Array) -> Array:
        each = (self.mixing @ b).reshape(self.predictors, -1)
        return np.array(list(map(self.columns.spread, each)))

    def collect(self, sums: Array) -> Array:
        return np.concatenate(list(map(self.columns.collect, sums))) @ self.mixing

    def information(self, grams: Sequence[Array | None]) -> Information:
        width = self.columns.size
        table = np.zeros((self.predictors, width, self.predictors, width))
        for (a, b), gram in zip(self.pairs, grams, strict=True):
            if gram is not None:
                table[a, :, b] = table[b, :, a] = self.columns.information(gram).to_dense()
        table = table.reshape(self.mixing.shape[:1] * 2)
        return Information.dense(self.mixing.T @ (self.mixing.T @ table).T)


@dataclass(frozen=True)
class StackedBlock:
    block: Block
    pairs: Pairs

    def times(self, z: Array) -> Array:
        return _by_row(self.block.times, z)

    def transposed(self, v: Array) -> Array:
        return _by_row(self.block.transposed, v)

    def gram(self, w: Callable[[int, int], Array] | Array) -> tuple[Array | None, ...]:
        """One table for each pair. Plain weights leave the predictors unrelated."""
        if callable(w):
            return tuple(self.block.gram(w(a, b)) for a, b in self.pairs)
        return tuple(self.block.gram(w) if a == b else None for a, b in self.pairs)


def _by_row(product: Callable[[Array], Array], stack: Array) -> Array:
    *shape, length = stack.shape
    return product(stack.reshape(prod(shape), length)).reshape(*shape, -1)
