"""The covariance of the estimates, kept as thin factors so that many levels stay cheap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glmfit.design import Design, Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array, Matrix

MOST_ENTRIES = 400_000_000


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(diagonal) + left right'. The diagonal part is the largest factor's alone."""

    diagonal: Array
    left: Array
    right: Array  # often the same array

    @classmethod
    def inverse_information(cls, estimate: Estimate, scale: float = 1.0) -> Covariance:
        """In working coordinates."""
        diagonal, root = estimate.point.information.factorization.inverse_parts()
        if (fixed := estimate.likelihood.fixed) is not None:
            diagonal, root = diagonal * ~fixed, root * ~fixed[:, None]
        if scale != 1:
            diagonal, root = diagonal * scale, root * np.sqrt(scale)
        return cls(diagonal, root, root)

    def mapped(self, linear: Callable[[Array], Array]) -> Covariance:
        """In other coordinates. The map may move the diagonal's entries, but not mix them."""
        left = linear(self.left)
        return Covariance(
            linear(self.diagonal), left, left if self.right is self.left else linear(self.right)
        )

    def variances(self) -> Array:
        return np.maximum(self.diagonal + np.einsum("ij,ij->i", self.left, self.right), 0)

    def of_forms(self, forms: Matrix) -> Array:
        """The covariance of linear combinations, one to a row."""
        product = (forms @ self.left) @ (forms @ self.right).T + (forms * self.diagonal) @ forms.T
        return (product + product.T) / 2

    def of_rows(self, design: Design) -> Callable[[Rows], Array]:
        """The variance of each row's linear predictor."""
        cells = self.mapped(design.on_cells)
        return lambda rows: np.maximum(
            design.quadratic(rows, cells.diagonal, cells.left, cells.right), 0
        )

    def to_dense(self) -> Array:
        check_size(len(self.diagonal), len(self.diagonal), "The full covariance matrix")
        product = self.left @ self.right.T
        product[np.diag_indices(len(product))] += self.diagonal
        return product if self.right is self.left else (product + product.T) / 2


def check_size(height: int, width: int, what: str) -> None:
    if height * width > MOST_ENTRIES:
        raise ModelError(
            f"{what} would need a {height:,} by {width:,} table, and the limit is "
            f"{MOST_ENTRIES:,} entries. Merge the levels of the largest factors."
        )
