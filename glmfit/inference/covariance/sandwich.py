"""Bread, meat and bread: the form of every robust covariance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.design import DenseInformation, Rows
from glmfit.design.information import check_size
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.support.arrays import Array, Matrix, to_dense

Keys = Callable[[Rows], Array]  # of each row's cluster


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


class Clusters:
    """The clusters that have a row with weight, numbered from 0."""

    def __init__(self, estimate: Estimate, keys: Keys) -> None:
        def present(rows: Rows) -> list[Array]:
            return [pd.unique(keys(rows) if rows.weight is None else keys(rows)[rows.weight > 0])]

        self._estimate, self._keys = estimate, keys
        self._index = pd.Index(pd.unique(np.concatenate(estimate.likelihood.data.total(present))))
        self._index.get_indexer(self._index[:1])  # builds the hash table before threads share it
        self.count = len(self._index)

    def of(self, rows: Rows) -> Array:
        return np.maximum(self._index.get_indexer(self._keys(rows)), 0)

    def scores(self) -> Matrix:
        """Each cluster's, in working coordinates: dense, unless that would be large."""
        estimate, count = self._estimate, self.count
        design = estimate.likelihood.design
        columns = design.single
        check_size(design.size, min(design.size, count), "The clustered covariance")

        def sums(rows: Rows) -> tuple[tuple[Array, Matrix], ...]:
            cluster, scores = self.of(rows), np.atleast_2d(estimate.terms(rows).score)
            return tuple(columns.cells.sums_by(rows, score, cluster, count) for score in scores)

        parts = estimate.likelihood.data.total(
            sums, count * (1 + len(columns.layout.dense_numbers))
        )
        to_cells = columns.to_plain(sparse.eye_array(columns.size, format="csr"))
        to_cells = sparse.csr_array(columns.coding) @ to_cells

        def collected(dense: Array, rest: Matrix) -> Matrix:
            if count * columns.size <= 20_000_000 or not rest.nnz:
                return dense @ to_cells[: dense.shape[1]] + to_dense(rest @ to_cells)
            return sparse.csr_array(dense) @ to_cells[: dense.shape[1]] + rest @ to_cells

        return design.from_predictors([collected(*part) for part in parts])
