"""Bread, meat and bread: the form of every robust covariance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from glmfit.design import DenseInformation
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.support.arrays import Array, Matrix, to_dense


def sandwich(estimate: Estimate, meat: Meat) -> Covariance:
    """In working coordinates, and allowing for any bias that a penalty gives."""
    robust = meat.between(Covariance.inverse_information(estimate))
    bias = (Covariance(0 * robust.diagonal, *factors) for factors in estimate.squared_bias())
    return Covariance.sum([robust, *bias])


class Meat(ABC):
    """M, the covariance of the score."""

    @abstractmethod
    def diag(self) -> Array: ...

    @abstractmethod
    def __matmul__(self, right: Array) -> Array: ...

    @abstractmethod
    def between(self, bread: Covariance) -> Covariance:
        """(D + U U') M (D + U U')."""

    def has_full_rank(self, among: Array) -> bool:
        """Whether it plainly has, among the masked coefficients."""
        return False


@dataclass(frozen=True)
class OuterProducts(Meat):
    """The meat held as a sum over rows or clusters."""

    matrix: DenseInformation

    def diag(self) -> Array:
        return self.matrix.diag()

    def __matmul__(self, right: Array) -> Array:
        return self.matrix @ right

    def between(self, bread: Covariance) -> Covariance:
        d, u = bread.diagonal, bread.left
        if d.any() and not self.matrix.diagonal.size:
            return Covariance(0 * d, bread @ np.eye(len(d)), bread @ self.matrix.square)
        mu = self @ u
        inner = u @ (u.T @ mu)
        if not d.any():
            return Covariance(d, u, inner)
        cross = d[:, None] * mu  # D M D is diagonal too
        return Covariance(d * self.diag() * d, np.hstack([u, cross]), np.hstack([cross + inner, u]))

    def has_full_rank(self, among: Array) -> bool:
        return self.matrix.without(~among).factorization.pivot > 1e-7


@dataclass(frozen=True)
class Scores(Meat):
    """The meat S'S, held as S, which has a row for each cluster."""

    matrix: Matrix

    def diag(self) -> Array:
        return (self.matrix**2).sum(axis=0)

    def __matmul__(self, right: Array) -> Array:
        return self.matrix.T @ (self.matrix @ right)

    def between(self, bread: Covariance) -> Covariance:
        # Triangular, so that a saved file holds no single cluster's score.
        root = np.asarray(np.linalg.qr((bread @ to_dense(self.matrix.T)).T, mode="r")).T
        return Covariance(0 * bread.diagonal, root, root)

    def smallest(self) -> Meat:
        clusters, size = self.matrix.shape
        if clusters <= size:
            return self
        return OuterProducts(DenseInformation.of_square(to_dense(self.matrix.T @ self.matrix)))
