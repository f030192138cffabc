"""The model matrix in working coordinates.

Solvers move *working* coefficients, of columns that are centred, scaled to within [-1, 1], and, if
nearly dependent, replaced by their residuals on the others. `to_model` gives the model's own.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from glmfit.design.blocks import Block, Cells, ExtendedBlock
from glmfit.design.dense_information import DenseInformation
from glmfit.design.extents import Extents
from glmfit.design.layout import Layout
from glmfit.design.predictors import Weights
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix, matrix, mirrored, to_dense
from glmfit.support.forks import no_fork

CACHED_NUMBERS = 100_000


class Design:
    """`columns` names the model column behind each working one. Without extents, they are equal.

    Unless it `centres_slopes`, only the intercept absorbs any centring.
    """

    def __init__(
        self, layout: Layout, extents: Extents | None = None, centres_slopes: bool = True
    ) -> None:
        self.layout, self.extents, self.centres_slopes = layout, extents, centres_slopes
        self.columns, self.position, self.coding = layout.columns, layout.position, layout.coding
        self.size, self.square_size = len(self.columns), layout.square_size
        self.ids = self.columns  # what each coefficient is, in any submodel
        self.replaced = np.zeros(0, np.intp)
        self.combinations = np.zeros((self.size, 0))
        self._standardize()

    def _standardize(self) -> None:
        layout, dense = self.layout, len(self.layout.dense_numbers)
        shift, scale = np.zeros(dense + len(layout.slots)), np.ones(dense + len(layout.slots))
        self.cells = Cells(layout, shift, scale)
        # Per model column: its scale, and its centre in those units.
        self.column_scale, self.column_centre = np.ones(layout.size), np.zeros(layout.size)
        self._centred: list[tuple[Array, Array]] = []  # base columns, and those centred on them
        if self.extents is None:
            return
        mean, low, high = self.extents.mean, self.extents.low, self.extents.high
        mean = mean * (abs(mean) > 1e-13 * high - 1e-13 * low)  # else it is the rounding of a 0

        def standardize(
            at: slice | int, number: Array | int, columns: Array, is_centred: Array | bool
        ) -> None:
            centre = mean[number] * is_centred
            size = np.maximum(high[number] - centre, centre - low[number])
            factor = 1 / np.where(size > 1e-300, size, np.maximum(abs(centre), 1))
            shift[at], scale[at] = centre, factor
            self.column_scale[columns], self.column_centre[columns] = factor, centre * factor

        # Centre only against earlier columns, so that aliasing still falls on the later one.
        for section in layout.sections:
            own = slice(*layout.dense_columns.searchsorted([section.start, section.stop]))
            numbers, columns = layout.dense_numbers[own], layout.dense_columns[own]
            constant = layout.constant_in(section)
            if constant is None or (layout.intercept is None and not self.centres_slopes):
                standardize(own, numbers, columns, False)
            else:
                standardize(own, numbers, columns, columns > constant[-1])
                self._centred.append(
                    (constant.repeat(len(columns)), np.concatenate([columns] * len(constant)))
                )
        for at, slot in enumerate(layout.slots, dense):
            if slot.number is not None:
                kept = layout.kept[slot.columns]
                base = slot.base[kept] if slot.base is not None and self.centres_slopes else None
                is_centred = base is not None and bool(layout.kept[base].all())
                standardize(at, slot.number, slot.columns, is_centred)
                if base is not None and is_centred:
                    self._centred.append((base, slot.columns[kept]))

    @property
    def single(self) -> Design:
        return self

    def over(self, columns: Design) -> Design:
        return columns

    def gram(self, block: Block, w: Weights) -> Array:
        return block.gram(w(0, 0) if callable(w) else w)

    def outer(self, score: Array, divisor: Array | float) -> Array:
        return score**2 / divisor

    def by_predictor(self, b: Matrix) -> list[Matrix]:
        return [b]

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        return sums[0]

    def keeping(self, kept: Array) -> Design:
        return Design(self.layout.keeping(kept), self.extents, self.centres_slopes)

    def collect_squares(self, squares: Array) -> Array:
        """The diagonal of X'WX in working coordinates, from that over cells."""
        return (self.coding**2).T @ squares

    def per_coefficient(self, per_working_column: Array) -> Array:
        return per_working_column

    def block(self, rows: Rows) -> Block:
        block = self.cells.of(rows)
        return ExtendedBlock(block, self._derived_cells) if self.replaced.size else block

    def spread(self, b: Array) -> Array:
        """The coefficient of each cell of a block."""
        if not self.replaced.size:
            return self.coding @ b
        plain = b.copy()
        plain[self.replaced] = 0
        return np.concatenate([self.coding @ plain, b[self.replaced]])

    def collect(self, sums: Array) -> Array:
        """X'v in working coordinates, from the sums over cells."""
        collected: Array = self._collecting @ sums[: self.layout.cells]
        if self.replaced.size:
            collected[self.replaced] = sums[self.layout.cells :]
        return collected

    def information(self, gram: Array) -> DenseInformation:
        """X'WX in working coordinates, from the table over cells."""
        cells, size = self.layout.square_cells, self.square_size
        square = self._coded(self._coded(mirrored(gram[:cells, :cells])).T)
        if size == self.size:
            information = DenseInformation.of_square(square)
        else:
            rows = gram[self.layout.cell_of[size:], :cells]
            information = DenseInformation(square, self._coded(rows), rows[:, 0].copy())
        for k, j in enumerate(self.replaced):
            column = self.collect(gram[:, cells + k])
            square[j], square[:, j], information.cross[:, j] = (
                column[:size],
                column[:size],
                column[size:],
            )
        return information

    def sparse(self, rows: Rows) -> Matrix:
        """The working columns of a few rows."""
        x = self.cells.sparse(rows) @ sparse.csr_array(self.coding)
        return x @ self._unreplacing if self.replaced.size else x

    def quadratic(self, rows: Rows, diagonal: Array, left: Array, right: Array) -> Array:
        """x'(diag(diagonal) + left right')x for each row x, given by `on_cells`."""
        values = self.cells.of(rows).times(diagonal) if diagonal.any() else np.zeros(rows.count)
        if right is not left and rows.is_large and rows.sparse is None and not self.layout.slots:
            with no_fork:
                from glmfit.design.compiled import CompiledBlock
            return values + CompiledBlock(self.cells, rows).quadratic(left @ right.T)
        length = max(CACHED_NUMBERS // max(left.shape[1], len(self.layout.dense_numbers), 1), 64)
        for first in range(0, rows.count, length):
            part = slice(first, min(first + length, rows.count))
            few = rows.select(part)
            product = self.cells.times_matrix(few, left)
            other = product if right is left else self.cells.times_matrix(few, right)
            values[part] += np.einsum("ij,ij->i", product, other)
        return values

    def on_cells(self, b: Array) -> Array:
        """Working coefficients, or columns of them, as those of the plain cells."""
        return np.ascontiguousarray(self.coding @ self.to_plain(b))

    @cached_property
    def least_spread(self) -> float:
        """The least range of any column, relative to its centre."""
        return 1 / max(abs(self.column_centre).max(initial=0.0), 1.0)

    @cached_property
    def is_indicator(self) -> Array:
        is_level = np.zeros(self.layout.size, dtype=bool)
        for slot in self.layout.slots:
            is_level[slot.columns] = slot.number is None
        return is_level[self.columns]

    @cached_property
    def to_model(self) -> Matrix:
        """The matrix that turns working coefficients into the model's."""
        rows = np.concatenate([self.columns, *(base for base, _ in self._centred)])
        centred = [columns for _, columns in self._centred]
        columns = self.position[np.concatenate([self.columns, *centred])]
        values = [self.column_scale[self.columns], *(-self.column_centre[c] for c in centred)]
        plain = matrix(rows, columns, np.concatenate(values), (self.layout.size, self.size))
        return plain @ self._unreplacing if self.replaced.size else plain

    def model_norms(self, information: DenseInformation) -> Array:
        """About the norm that each working column had before it was centred."""
        squares = information.diag()
        added = np.zeros(self.size)
        for base, columns in self._centred:
            base_squares = self.column_centre[columns] ** 2 * squares[self.position[base]]
            np.add.at(added, self.position[columns], base_squares)
        return np.sqrt(abs(squares + added))

    def replacing(self, columns: Array, combinations: Array) -> Design:
        """With some working columns replaced by combinations of all, one combination a column."""
        kept = ~np.isin(self.replaced, columns)
        design = Design.__new__(Design)
        cached = ("to_model", "_derived_cells", "_unreplacing")
        vars(design).update({k: v for k, v in vars(self).items() if k not in cached})
        design.replaced = np.concatenate([self.replaced[kept], columns])
        design.combinations = np.hstack([self.combinations[:, kept], self.to_plain(combinations)])
        return design

    def to_plain(self, b: Matrix) -> Matrix:
        """The same linear predictor, as coefficients of the columns before any was replaced."""
        return self._unreplacing @ b if self.replaced.size else b

    def from_plain(self, b: Matrix) -> Matrix:
        if not self.replaced.size:
            return b
        b = to_dense(b)
        own = np.linalg.solve(self.combinations[self.replaced], b[self.replaced])
        b = b - self.combinations @ own
        b[self.replaced] = own
        return b

    @cached_property
    def _unreplacing(self) -> Matrix:
        unit = np.ones(self.size)
        unit[self.replaced] = 0
        placing = sparse.eye_array(self.size, format="csr")[self.replaced]
        return sparse.csr_array(
            sparse.diags_array(unit) + sparse.csr_array(self.combinations) @ placing
        )

    @cached_property
    def _derived_cells(self) -> Array:
        return np.ascontiguousarray((self.coding @ self.combinations).T)

    @cached_property
    def _collecting(self) -> Matrix:
        return self.coding.T

    def _coded(self, table: Array) -> Array:
        """With its columns turned from the square's cells into working ones."""
        if not self.layout.selects:
            return table @ self.coding[: self.layout.square_cells, : self.square_size]
        if self.square_size == self.layout.square_cells and not self.layout.slots:
            return table if table.flags.c_contiguous else table.T  # only a symmetric one is not
        return table[:, self.layout.cell_of[: self.square_size]]
