"""The three products on large data, read in place by the kernels."""

from itertools import pairwise

import numpy as np

from glmfit.design import kernels
from glmfit.design.blocks import Cells
from glmfit.design.joint import Joint
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, rounded_up

# Rows staged at a time: a multiple of the vector length, but no power of two, so that the staged
# columns fall in different cache sets.
TILE = 544
SHORT_TILE = 264


def _aligned(height: int, width: int) -> Array:
    """Zeros that start on a cache line."""
    memory = np.zeros(height * width + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + height * width].reshape(height, width)


class CompiledBlock:
    def __init__(self, cells: Cells, rows: Rows) -> None:
        layout = cells.layout
        self.cells, self.count = cells, rows.count
        self.width = width = len(layout.dense_numbers)
        self.numbers, self.copies = rows.numbers.floats(layout.dense_numbers)
        self.fours = self.numbers[cells.padded[0]]
        self.standard = np.array([cells.shift[width:], cells.scale[width:]])
        self.joint = joint = Joint.of(layout, rows.count)
        self.slots = np.zeros((len(layout.slots), 7), np.intp)
        self.slots[:, kernels.GROUP : kernels.START] = joint.places
        self.slots[:, kernels.START] = joint.starts[joint.places[:, 0]]
        self.rows = rows.bare()  # keeps the addresses valid
        for s, slot in enumerate(layout.slots):
            codes = rows.codes[slot.code]
            if codes.itemsize > 4 or codes.base is None or not codes.flags.c_contiguous:
                codes = np.ascontiguousarray(codes, np.int32 if codes.itemsize > 4 else None)
                self.copies.append(codes)
            self.slots[s, : kernels.NUMBER] = codes.ctypes.data, codes.itemsize, slot.coding.levels
            if slot.number is not None:
                (self.slots[s, kernels.NUMBER],), copies = rows.numbers.floats(
                    np.array([slot.number])
                )
                self.copies += copies

    def times(self, z: Array) -> Array:
        each = self._vectors(z, self.cells.layout.cells)
        out = np.empty((len(each), self.count))
        out[:] = each[:, :1]
        if self.width:
            slopes = np.zeros((len(each), len(self.fours)))
            slopes[:, : self.width] = each[:, 1 : 1 + self.width] * self.cells.scale[: self.width]
            numbers, shift = self.fours, self.cells.padded[1]
            if self.width > 32:  # a lasso's slopes are mostly zero
                unused = ~slopes.any(axis=0)
                count = rounded_up(len(numbers) - int(np.count_nonzero(unused)), 4)
                used = np.argsort(unused, kind="stable")[:count]
                numbers, shift, slopes = numbers[used], shift[used], slopes.take(used, axis=1)
            kernels.dense_times(numbers, shift, slopes, out)
        for k in range(len(each) if len(self.slots) else 0):
            kernels.slots_product(*self._staging(), self.joint.spread(each[k]), out[k], False)
        return out if z.ndim > 1 else out[0]

    def transposed(self, v: Array) -> Array:
        each = self._vectors(v, self.count)
        out = np.zeros((len(each), self.cells.layout.cells))
        out[:, 0] = each.sum(axis=1)
        if self.width:
            sums = np.empty((len(each), len(self.fours)))
            kernels.dense_transposed(self.fours, self.cells.padded[1], each, sums)
            out[:, 1 : 1 + self.width] = sums[:, : self.width] * self.cells.scale[: self.width]
        for k in range(len(each) if len(self.slots) else 0):
            by_cell = np.zeros(self.joint.table[0])
            kernels.slots_product(*self._staging(), by_cell, each[k], True)
            out[k] += self.joint.collect(by_cell)
        return out if v.ndim > 1 else out[0]

    def by_run(self, lengths: Array, v: Array) -> Array:
        """X'v in each run of rows, for the constant and the numbers. There must be a number."""
        out, v = np.empty((1 + len(self.fours), len(lengths))), self._vectors(v, self.count)[0]
        kernels.dense_by_run(self.fours, self.cells.padded[1], lengths.cumsum(), v, out)
        out[1 : 1 + self.width] *= self.cells.scale[: self.width, None]
        return out[: 1 + self.width]

    def squares(self, w: Array) -> Array:
        w, cells = self._vectors(w, self.count)[0], self.cells
        out = np.zeros(cells.layout.cells)
        out[0] = w.sum()
        kernels.dense_squares(self.numbers, cells.shift, cells.scale, w, out[1:])
        for cell, value in cells.slot_entries(self.rows):
            out += np.bincount(cell, w * value**2, len(out))
        return out

    def gram(self, w: Array) -> Array:
        w, layout, size = self._vectors(w, self.count)[0], self.cells.layout, 1 + self.width
        dense = self.numbers, self.cells.shift, self.cells.scale, w
        tile = TILE if len(self.slots) and size <= 128 else SHORT_TILE
        x = _aligned(1 + len(self.fours), tile)
        x[0] = 1
        corner = np.zeros((len(x), len(x)))
        corner[0, 0] = w.sum()
        kernels.dense_gram(*dense, x, _aligned(4, tile), corner)
        if not len(self.slots):
            return corner[:size, :size]
        out = np.zeros(self.joint.table)
        row, by_dense = (_aligned(height, rounded_up(size, 4)) for height in (tile, len(out)))
        row[:, 0] = 1
        kernels.slots_gram(*self._staging(tile), *dense, row, by_dense, out)
        out[:, :size] = by_dense[:, :size]
        for group, (start, end) in zip(self.joint.groups, pairwise(self.joint.starts), strict=True):
            if layout.slots[group[0]].number is None and start < out.shape[1]:
                own = np.arange(start, end)
                out[own, own] = out[own, 0]  # an indicator is its own square
        out = self.joint.collect_table(out)
        out[:size, :size] = corner[:size, :size]
        return out

    def quadratic(self, matrix: Array) -> Array:
        """x'Mx for each row x, of a layout with no slots."""
        x, out = _aligned(rounded_up(len(matrix), 4), SHORT_TILE), np.zeros(self.count)
        x[0] = 1
        lower = np.pad(np.tril(matrix) + np.tril(matrix.T, -1), (0, len(x) - len(matrix)))
        kernels.dense_quadratic(self.numbers, self.cells.shift, self.cells.scale, lower, x, out)
        return out

    def _staging(self, tile: int = TILE) -> tuple[Array, Array, Array, Array]:
        shape = len(self.joint.groups), tile
        return self.slots, self.standard, np.empty(shape, np.uint32), np.ones(shape)

    @staticmethod
    def _vectors(values: Array, length: int) -> Array:
        """One to a row. The kernels would compile again for a read-only array."""
        if values.shape[-1:] != (length,) or values.ndim > 2:
            raise ValueError(f"Expected {length} values, got an array of shape {values.shape}.")
        usable = values.flags.carray and values.dtype == np.float64
        return np.atleast_2d(values if usable else np.array(values, float, order="C"))
