"""The slopes' columns less their regressions on the effects (Frisch and Waugh, 1933; Lovell, 1963).

With the effects held in the predictor, these give the slopes' block of the inverse information, and
each row's influence on the slopes. So a covariance estimator can take them for a plain model's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmfit.absorbed.information import FOR_ERRORS, FOR_RANK, RIDGE, JointInformation
from glmfit.absorbed.joint import JointDesign, JointLikelihood
from glmfit.chunks import in_order
from glmfit.design import Block, DenseInformation, Design, Extents, Layout, Rows
from glmfit.design.blocks import Cells, MatrixBlock
from glmfit.fitting import Likelihood, likelihood_for
from glmfit.fitting.glm_likelihood import GlmLikelihood
from glmfit.fitting.rank import (
    ALIASED,
    SOUND_PIVOT,
    echelon,
    model_directions,
    orthogonalize,
)
from glmfit.support.arrays import Array, Matrix, to_dense

ABSORBED = np.sqrt(RIDGE)  # with less of its spread left than this, a column has none


@dataclass(frozen=True, eq=False)
class CombinedCells(Cells):
    """Dense columns, each a combination of those of [X D], that are computed as they are read."""

    joint: JointDesign
    combinations: Array  # one to a row, as coefficients of the joint cells

    def of(self, rows: Rows) -> Block:
        return CombinedBlock(self, rows)

    def dense_part(self, rows: Rows, height: int = 0) -> Array:
        x = np.ones((1 + len(self.combinations), rows.count))
        x[1:] = self.joint.block(rows).times(self.combinations)
        return x


class CombinedBlock(MatrixBlock):
    """X z is itself one combination, so the columns are computed only for the other products."""

    def __init__(self, cells: CombinedCells, rows: Rows) -> None:
        self.cells, self.rows, self.square = cells, rows, cells.layout.square_cells

    @cached_property
    def x(self) -> Array:  # type: ignore[override]
        return self.cells.dense_part(self.rows)

    def times(self, z: Array) -> Array:
        combination = z[..., 1:] @ self.cells.combinations
        return self.cells.joint.block(self.rows).times(combination) + z[..., :1]


class PartialledDesign(Design):
    """`in_joint` has a row for each model column: that times its scale, in those of [X D]."""

    def __init__(
        self, joint: JointDesign, columns: Array, scale: Array, norms: Array, kept: Array
    ) -> None:
        layout = Layout.of_numbers(len(columns), intercept=False).keeping(kept)
        super().__init__(layout, Extents(-1 / scale, 1 / scale, 0 * scale, 1))
        self.joint, self.in_joint, self.norms = joint, columns, norms
        shift, scale = self.cells.shift, self.cells.scale
        self.cells = CombinedCells(layout, shift, scale, joint, joint.spread(columns[kept]))

    @classmethod
    def of(
        cls, joint: JointDesign, information: JointInformation, tolerance: float = FOR_ERRORS
    ) -> PartialledDesign:
        """Under the weights of this information."""
        slopes, effects = joint.slopes, information.of_effects(tolerance)
        own = slopes.position[1:][slopes.layout.kept[1:]]
        columns = np.zeros((slopes.layout.size - 1, joint.size))
        regressions = in_order(lambda j: effects.solve(information.cross[:, j]), own.tolist())
        for j, regression in zip(own, regressions, strict=True):
            column = columns[slopes.columns[j] - 1]
            column[j], column[slopes.size :] = 1, -regression
        squares = DenseInformation.of_square(information.square)
        norms = np.sqrt(abs(squares.diag())) * ABSORBED / ALIASED + slopes.model_norms(squares)
        kept = slopes.layout.kept[1:]
        return cls(joint, columns, slopes.column_scale[1:], norms[slopes.position[1:]], kept)

    def keeping(self, kept: Array) -> PartialledDesign:
        return PartialledDesign(self.joint, self.in_joint, self.column_scale, self.norms, kept)

    def beside(self, further: Array) -> PartialledDesign:
        """With further columns, which are directions of the effects."""
        columns = np.vstack([self.in_joint, np.pad(further, [(0, 0), (self.joint.slopes.size, 0)])])
        own = self.column_scale, self.norms, self.layout.kept
        padded = (np.pad(x, (0, len(further)), constant_values=1) for x in own)
        return PartialledDesign(self.joint, columns, *padded)

    @property
    def among_slopes(self) -> Array:
        """Where each column's coefficient is among the joint ones."""
        return self.joint.position[self.columns + 1]

    def is_clearly_independent(self, information: DenseInformation) -> bool:
        left = information.factorization.pivot * information.diag()
        return bool(
            (left > SOUND_PIVOT * (self.model_norms(information) * ALIASED / ABSORBED) ** 2).all()
        )

    def model_norms(self, information: DenseInformation) -> Array:
        """From before the effects were taken out, and with room for the error of doing so."""
        return self.norms[self.columns]


class Flat(NamedTuple):
    """The directions of the slopes that the effects can undo in all of some rows."""

    basis: Matrix  # columns of model coefficients
    in_joint: Array  # the same as rows, with the effects that undo them
    pivots: Array  # the joint coefficient at which each has a 1, and the others a 0
    kept: Array  # a mask of the model's columns, less the pivots'

    @classmethod
    def none(cls, columns: PartialledDesign) -> Flat:
        basis = sparse.csr_array((columns.layout.size, 0))
        return cls(basis, columns.in_joint[:0], np.zeros(0, np.intp), columns.layout.kept)

    @classmethod
    def of(cls, likelihood: JointLikelihood, kept: Array) -> Flat:
        """Among the masked columns, in the rows that count."""

        def weights(rows: Rows) -> Array:
            return rows.repeats * (likelihood.weights(rows) > 0)

        joint, data = likelihood.design, likelihood.data
        even = PartialledDesign.of(joint, joint.weighted_by(data, weights), FOR_RANK).keeping(kept)
        kept = kept.copy()
        _, basis = orthogonalize(even, data, weights)
        if not basis.shape[1]:
            return cls.none(even)
        basis, pivots = echelon(basis, even.columns)
        rows = to_dense(basis).T
        rows /= rows[np.arange(len(pivots)), pivots, None]
        kept[even.columns[pivots]] = False
        in_joint = rows @ even.in_joint[even.columns]
        return cls(model_directions(even, basis), in_joint, even.among_slopes[pivots], kept)

    def pinned(self, b: Array) -> Array:
        """The same fit with the pivots at 0, in as many of the joint coefficients as are given."""
        return b - b[self.pivots] @ self.in_joint[:, : len(b)]


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialledLikelihood(GlmLikelihood):
    joint: JointLikelihood
    held: Array  # the effects that go with the partialled columns

    @classmethod
    def at(
        cls, joint: JointLikelihood, columns: PartialledDesign, both: Array
    ) -> tuple[PartialledLikelihood, Array]:
        """From the slopes and effects of the joint model, and with its own coefficients."""
        b, design = both[columns.among_slopes], joint.design
        held = (both - b @ columns.in_joint[columns.columns])[design.slopes.size :]
        held[design.levels.parts[0]] += both[0]
        return cls(joint.data, columns, joint.response, joint=joint, held=held), b

    def predictor(self, block: Block, rows: Rows, z: Array) -> Array:
        return self.joint.design.levels.add_to(super().predictor(block, rows, z), rows, self.held)

    def escaped(self, rows: Rows) -> Array | None:
        return self.joint.escaped(rows)

    def without_terms(self) -> Likelihood:
        return likelihood_for(self.data, self.joint.design.slopes, self.response).without_terms()
