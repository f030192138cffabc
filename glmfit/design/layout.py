"""Which numbers and codes make up each column of the model matrix.

Rows are multiplied as *cells*: a constant 1, each numeric column, and one indicator per level of
each slot, which is a factor, perhaps times a number. The model matrix is cells @ coding, so
contrasts are applied to coefficients and never to rows.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from glmfit.support.arrays import Array, Matrix, matrix

# From this many levels, the largest factor's diagonal block of X'WX is kept apart.
DIAGONAL_LEVELS = 64
CONSTANT = -1


class Coding(NamedTuple):
    """The nonzero entries of a levels-by-columns contrast matrix."""

    levels: int
    width: int
    level: Array
    column: Array
    value: Array

    @property
    def is_selection(self) -> bool:
        """Whether each column is the indicator of one level."""
        return len(self.value) == self.width and bool((self.value == 1).all())


class Part(NamedTuple):
    """The model columns that come from one factor, perhaps times a number."""

    code: int  # in Rows.codes
    number: int | None  # in Rows.numbers
    coding: Coding
    columns: Array
    base: Array | None = None  # earlier columns that equal these, without the number


class Layout:
    """`size` model columns, of which those masked by `kept` are in use.

    `plain` gives the number, or CONSTANT, in each column that has no factor. Each of several
    formulas has a section of the columns, which begins at its entry in `starts`.
    """

    def __init__(
        self,
        plain: Mapping[int, int],
        slots: Sequence[Part],
        size: int,
        starts: Sequence[int] = (0,),
    ) -> None:
        self.sections = list(map(range, starts, [*starts[1:], size], strict=True))
        numbers, columns = (np.fromiter(each, np.intp) for each in (plain.values(), plain))
        self.size, self._everything = size, (numbers, columns, slots)
        self._keep(np.ones(size, dtype=bool))

    @staticmethod
    @lru_cache(4)
    def of_numbers(count: int, intercept: bool) -> Layout:
        numbers = [*[CONSTANT] * intercept, *range(count)]
        return Layout(dict(enumerate(numbers)), [], len(numbers))

    def _keep(self, kept: Array) -> None:
        numbers, columns, slots = self._everything
        self.kept, slots = kept, [slot for slot in slots if kept[slot.columns].any()]
        constant = kept[columns] & (numbers == CONSTANT)
        dense = kept[columns] & ~constant
        self.intercepts = columns[constant]  # of every section
        self.intercept = next((j for j in self.intercepts.tolist() if j in self.sections[0]), None)
        self.dense_numbers, self.dense_columns = numbers[dense], columns[dense]
        self.diagonal_slot = max(filter(_is_diagonal, slots), key=_levels, default=None)
        slots.sort(key=lambda slot: slot is self.diagonal_slot)
        self.slots = slots
        self.slot_starts = np.cumsum([1 + len(self.dense_numbers), *map(_levels, slots)])
        self.cells = int(self.slot_starts[-1])
        # The cells before the diagonal slot's, which are the columns of the cross-product table.
        self.square_cells = int(self.slot_starts[-2]) if self.diagonal_slot else self.cells
        self.table = self.cells * self.square_cells
        square = kept.copy()
        if self.diagonal_slot:
            square[self.diagonal_slot.columns] = False
        # The columns in use, with the diagonal slot's last, and each one's position among them.
        self.columns = np.concatenate([square.nonzero()[0], (kept & ~square).nonzero()[0]])
        self.square_size = int(np.count_nonzero(square))
        self.position = np.zeros(self.size, np.intp)
        self.position[self.columns] = np.arange(len(self.columns))

    def keeping(self, kept: Array) -> Layout:
        """The same layout with only these columns, given as a mask over all of them."""
        layout = Layout.__new__(Layout)
        layout.size, layout.sections, layout._everything = (
            self.size,
            self.sections,
            self._everything,
        )
        layout._keep(kept)
        return layout

    @cached_property
    def section_of(self) -> Array:
        """For each column."""
        return np.arange(len(self.sections)).repeat(list(map(len, self.sections)))

    @cached_property
    def entries(self) -> tuple[Array, Array, Array]:
        """The cell, column and value of each nonzero in the coding matrix."""
        cells = [np.maximum(np.arange(1 - len(self.intercepts), self.slot_starts[0]), 0)]
        columns = [self.intercepts, self.dense_columns]
        values: list[Array] = [np.ones(len(cells[0]))]
        for start, slot in zip(self.slot_starts, self.slots, strict=False):
            cells.append(start + slot.coding.level)
            columns.append(slot.columns[slot.coding.column])
            values.append(slot.coding.value)
        cell, column, value = (np.concatenate(each) for each in (cells, columns, values))
        kept = self.kept[column]
        return cell[kept], column[kept], value[kept]

    @cached_property
    def coding(self) -> Matrix:
        """Cells by the columns in use."""
        cell, column, value = self.entries
        return matrix(cell, self.position[column], value, (self.cells, len(self.columns)))

    @cached_property
    def selects(self) -> bool:
        """Whether each column is a single cell."""
        return all(slot.coding.is_selection for slot in self.slots)

    @cached_property
    def cell_of(self) -> Array:
        """For each column in use that is a single cell."""
        cell, column, _ = self.entries
        cells = np.zeros(len(self.columns), np.intp)
        cells[self.position[column]] = cell
        return cells

    @cached_property
    def constant(self) -> Array | None:
        return self.constant_in(self.sections[0])

    def constant_in(self, section: range) -> Array | None:
        """Columns that sum to 1 in every row: the intercept, or all levels of a factor."""
        for intercept in (j for j in self.intercepts.tolist() if j in section):
            return np.array([intercept])
        for slot in (slot for slot in self.slots if int(slot.columns[0]) in section):
            full = slot.coding.width == slot.coding.levels and slot.coding.is_selection
            if slot.number is None and full and self.kept[slot.columns].all():
                return slot.columns
        return None


def _levels(slot: Part) -> int:
    return slot.coding.levels


def _is_diagonal(slot: Part) -> bool:
    return slot.number is None and _levels(slot) >= DIAGONAL_LEVELS and slot.coding.is_selection
