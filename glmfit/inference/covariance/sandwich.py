"""Bread, meat and bread: the form of every robust covariance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmfit.design import DenseInformation
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.support.arrays import Array, Matrix, to_dense


def sandwich(estimate: Estimate, meat: DenseInformation | Scores) -> Covariance:
    """In working coordinates. Under a penalty S, it allows for the bias as the posterior V does,
    by V S V = V - V X'WX V (Marra and Wood, 2012).
    """
    bread = Covariance.inverse_information(estimate)
    robust = _between(bread, meat)
    if estimate.marginal is None:
        return robust
    u = bread.left
    bias = estimate.scale * (u - u @ (u.T @ (estimate.marginal.information @ u)))
    return Covariance(robust.diagonal, np.hstack([robust.left, u]), np.hstack([robust.right, bias]))


def _between(bread: Covariance, meat: DenseInformation | Scores) -> Covariance:
    """(D + U U') M (D + U U')."""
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
