"""The covariance of the estimates, kept as thin factors so that many levels stay cheap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from glmfit.design import Design, PerRow
from glmfit.design.information import check_size
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(diagonal) + left right'. The diagonal part is the largest factor's alone."""

    diagonal: Array
    left: Array
    right: Array  # often the same array

    @classmethod
    def inverse_information(cls, estimate: Estimate, scale: float = 1.0) -> Covariance:
        """In working coordinates."""
        diagonal, root = estimate.inverse_information()
        if scale != 1:
            diagonal, root = diagonal * scale, root * np.sqrt(scale)
        return cls(diagonal, root, root)

    @classmethod
    def sum(cls, parts: Sequence[Covariance]) -> Covariance:
        if len(parts) == 1:
            return parts[0]
        left, right = np.hstack([p.left for p in parts]), np.hstack([p.right for p in parts])
        return cls(np.sum([p.diagonal for p in parts], axis=0), left, right)

    def scaled(self, factor: float) -> Covariance:
        return Covariance(factor * self.diagonal, factor * self.left, self.right)

    def mapped(self, linear: Callable[[Array], Array]) -> Covariance:
        """In other coordinates. The map may move the diagonal's entries, but not mix them."""
        left = linear(self.left)
        return Covariance(
            linear(self.diagonal), left, left if self.right is self.left else linear(self.right)
        )

    def in_model(self, estimate: Estimate) -> Covariance:
        return self.mapped(estimate.likelihood.design.to_model.__matmul__)

    def __matmul__(self, right: Array) -> Array:
        return self.diagonal[:, None] * right + self.left @ (self.right.T @ right)

    def variances_of(self, forms: Matrix) -> Array:
        """Of linear combinations, one to a row."""
        products = np.einsum("ij,ij->i", forms @ self.left, forms @ self.right)
        return np.maximum(products + forms**2 @ self.diagonal, 0)

    def variances(self) -> Array:
        return np.maximum(self.diagonal + np.einsum("ij,ij->i", self.left, self.right), 0)

    def of_forms(self, forms: Matrix) -> Array:
        """The covariance of linear combinations, one to a row."""
        product = (forms @ self.left) @ (forms @ self.right).T + (forms * self.diagonal) @ forms.T
        return (product + product.T) / 2

    def of_rows(self, design: Design) -> PerRow:
        """The variance of each row's linear predictor."""
        cells = self.mapped(design.on_cells)
        diagonal = design.coding**2 @ self.diagonal  # a cell may be a mixture of levels
        return lambda rows: np.maximum(design.quadratic(rows, diagonal, cells.left, cells.right), 0)

    def to_dense(self) -> Array:
        check_size(len(self.diagonal), len(self.diagonal), "The full covariance matrix")
        product = self.left @ self.right.T
        product[np.diag_indices(len(product))] += self.diagonal
        return product if self.right is self.left else (product + product.T) / 2
