"""The cells of one chunk of rows, behind three products."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from glmfit.design.layout import Layout
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix, Sparse, rounded_up, to_dense
from glmfit.support.forks import no_fork

# A chunk with up to this many cells in all fits the cache, and is simply written out.
SMALL_CELLS = 250_000
SMALL_ENTRIES = 50_000  # of a sparse matrix, which is then not worth the import of numba


@dataclass(frozen=True, eq=False)
class Cells:
    """A layout whose numbers are read as (x - shift) * scale: dense columns first, then slots."""

    layout: Layout
    shift: Array
    scale: Array

    def of(self, rows: Rows) -> Block:
        owner, block = rows.scratch.get(self._place, (None, None))
        if owner is self:
            return block
        if rows.sparse is not None:
            block = SparseBlock(self, self.sparse(rows).T)
        elif not rows.is_large and rows.count * self.layout.cells <= SMALL_CELLS:
            block = MatrixBlock(self, self.dense(rows))
        else:
            with no_fork:
                from glmfit.design.compiled import CompiledBlock  # small fits never import numba
            block = CompiledBlock(self, rows)
            if block.copies:
                return block
        rows.scratch[self._place] = self, block
        return block

    def dense_part(self, rows: Rows, height: int = 0) -> Array:
        """The constant and the numeric columns, one to a row, padded with zeros to a height."""
        numbers = self.layout.dense_numbers
        x = np.zeros((max(height, 1 + len(numbers)), rows.count))
        x[0] = 1
        standard = x[1 : 1 + len(numbers)]
        for j, number in enumerate(numbers.tolist()):
            standard[j] = rows.numbers[number]
        standard -= self.shift[: len(numbers), None]
        standard *= self.scale[: len(numbers), None]
        return x

    def slot_entries(self, rows: Rows) -> list[tuple[Array, Array | float]]:
        """The cell and the value of each slot in each row."""
        layout, entries = self.layout, []
        for s, slot in enumerate(layout.slots):
            at = len(layout.dense_numbers) + s
            value: Array | float = 1.0
            if slot.number is not None:
                value = (rows.numbers[slot.number] - self.shift[at]) * self.scale[at]
            entries.append((rows.codes[slot.code] + layout.slot_starts[s], value))
        return entries

    def dense(self, rows: Rows) -> Array:
        """Cells by rows."""
        x = self.dense_part(rows, self.layout.cells)
        for cell, value in self.slot_entries(rows):
            x[cell, np.arange(rows.count)] = value
        return x

    def sparse(self, rows: Rows) -> Matrix:
        """Rows by cells."""
        if rows.sparse is not None:
            x = rows.sparse_columns[:, self.layout.dense_numbers]
            ones = sparse.csc_array(np.ones((rows.count, 1)))
            if self.shift.any():
                x = x - ones @ sparse.csc_array(self.shift[None])
            x = sparse.hstack([ones, x], format="csc")
            x.data *= np.append(1, self.scale).repeat(np.diff(x.indptr))
            return x
        return self._sparse(
            [*enumerate(self.dense_part(rows)), *self.slot_entries(rows)], rows.count
        )

    def _sparse(self, entries: Sequence[tuple[Array | int, Array | float]], count: int) -> Matrix:
        cells = np.empty((count, len(entries)), np.intp)
        values = np.empty(cells.shape)
        for j, (cell, value) in enumerate(entries):
            cells[:, j], values[:, j] = cell, value
        starts = np.arange(count + 1) * len(entries)
        shape = count, self.layout.cells
        return sparse.csr_array((values.ravel(), cells.ravel(), starts), shape=shape)

    def times_matrix(self, rows: Rows, z: Array) -> Array:
        """X Z, for few enough rows that the product fits the cache."""
        if rows.sparse is not None:
            return self.sparse(rows) @ z
        product = self.dense_part(rows).T @ z[: self.layout.slot_starts[0]]
        if self.layout.slots:
            product += self._sparse(self.slot_entries(rows), rows.count) @ z
        return product

    def sums_by(self, rows: Rows, v: Array, group: Array, groups: int) -> tuple[Array, Matrix]:
        """X'v within each group: for the constant and the numbers, and for the slots."""
        summing = sparse.csc_array((v, group, np.arange(rows.count + 1)), (groups, rows.count))
        if rows.sparse is not None:
            return np.zeros((groups, 0)), summing @ self.sparse(rows)
        dense = np.transpose([summing @ x for x in self.dense_part(rows)])
        if not self.layout.slots:
            return dense, sparse.csr_array((groups, self.layout.cells))
        return dense, sparse.csr_array(summing) @ self._sparse(self.slot_entries(rows), rows.count)

    @cached_property
    def _place(self) -> str:
        """A lasso turns back and forth between all the columns and a few, so both are kept."""
        return "block" if self.layout.kept.all() else "block of a submodel"

    @cached_property
    def padded(self) -> tuple[Array, Array]:
        """Positions of the dense columns, repeating the last to fill a four, and their shifts."""
        count = len(self.layout.dense_numbers)
        positions = np.minimum(np.arange(rounded_up(count, 4)), count - 1)
        return positions, self.shift[positions]


class Block(Protocol):
    """`times` and `transposed` also take a matrix, and give a row for each of its rows."""

    def times(self, z: Array) -> Array:
        """X z, as a new array."""

    def transposed(self, v: Array) -> Array:
        """X'v."""

    def squares(self, w: Array) -> Array:
        """The diagonal of X'WX."""

    def gram(self, w: Array) -> Array:
        """X'WX, less the diagonal slot's columns. Only the lower triangle counts."""


class MatrixBlock:
    """Cells held as a matrix, one row per cell: a small dense one, or the caller's sparse one."""

    def __init__(self, cells: Cells, x: Matrix) -> None:
        self.x, self.square = x, cells.layout.square_cells

    def times(self, z: Array) -> Array:
        return z @ self.x

    def transposed(self, v: Array) -> Array:
        return (self.x @ v.T).T

    def squares(self, w: Array) -> Array:
        return self.x**2 @ w

    def gram(self, w: Array) -> Array:
        return to_dense(self.x @ (self.x[: self.square] * w).T)


class SparseBlock(MatrixBlock):
    x: Sparse

    def gram(self, w: Array) -> Array:
        if self.x.nnz <= SMALL_ENTRIES:
            return super().gram(w)
        with no_fork:
            from glmfit.design import kernels
        x, out = self._by_row, np.zeros((self.square, self.square))
        kernels.sparse_gram(x.indptr, x.indices, x.data, np.array(w, float), out)
        return out

    @cached_property
    def _by_row(self) -> Sparse:
        return self.x.tocsc()  # which leaves each row's cells in order


class ExtendedBlock:
    """A block followed by derived columns, each a combination of its cells.

    The rows of the Gram matrix for those columns are transposed and appended as further columns.
    """

    def __init__(self, block: Block, combinations: Array) -> None:
        self.block = block
        self.derived = block.times(combinations)

    def times(self, z: Array) -> Array:
        count = len(self.derived)
        return self.block.times(z[..., :-count]) + z[..., -count:] @ self.derived

    def transposed(self, v: Array) -> Array:
        return np.concatenate([self.block.transposed(v), v @ self.derived.T], axis=-1)

    def squares(self, w: Array) -> Array:
        return np.concatenate([self.block.squares(w), self.derived**2 @ w])

    def gram(self, w: Array) -> Array:
        plain = np.pad(self.block.gram(w), [(0, len(self.derived)), (0, 0)])
        return np.hstack([plain, self.transposed(w * self.derived).T])
