"""Bread, meat and bread: the form of every robust covariance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmfit.design import DenseInformation
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.support.arrays import Array, Matrix, to_dense


def sandwich(estimate: Estimate, meat: DenseInformation | Scores) -> Covariance:
    """(D + U U') M (D + U U'), in working coordinates."""
    bread = Covariance.inverse_information(estimate)
    d, u = bread.diagonal, bread.left
    if isinstance(meat, Scores):
        # Triangular, so that a saved file holds no single cluster's score.
        root = np.asarray(np.linalg.qr((bread @ to_dense(meat.matrix.T)).T, mode="r")).T
        return Covariance(0 * d, root, root)
    if d.any() and not meat.diagonal.size:
        return Covariance(0 * d, bread @ np.eye(len(d)), bread @ meat.square)
    mu = meat @ u
    inner = u @ (u.T @ mu)
    if not d.any():
        return Covariance(d, u, inner)
    cross = d[:, None] * mu  # D M D is diagonal too
    return Covariance(d * meat.diag() * d, np.hstack([u, cross]), np.hstack([cross + inner, u]))


@dataclass(frozen=True)
class Scores:
    """The meat S'S, held as S, which has a row for each cluster."""

    matrix: Matrix

    def diag(self) -> Array:
        return (self.matrix**2).sum(axis=0)

    def __matmul__(self, right: Array) -> Array:
        return self.matrix.T @ (self.matrix @ right)

    def smallest(self) -> DenseInformation | Scores:
        clusters, size = self.matrix.shape
        return (
            DenseInformation.of_square(to_dense(self.matrix.T @ self.matrix))
            if clusters > size
            else self
        )
