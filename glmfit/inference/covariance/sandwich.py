"""Robust covariances, as R's sandwich package computes them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.design import Information, Rows
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance, check_size
from glmfit.inference.diagnostics.residuals import leverage
from glmfit.support.arrays import Array, Matrix, to_dense

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


def heteroskedastic(estimate: Estimate, cov_type: str, nobs: int, rank: int) -> Covariance:
    likelihood, b = estimate.likelihood, estimate.coefficients
    power = {"HC2": 1, "HC3": 2}.get(cov_type)
    if power and likelihood.family.classes is not None:
        raise ModelError(f"{cov_type} needs a leverage, which several classes lack. Use 'HC1'.")
    hat = leverage(estimate) if power else None

    def sums(rows: Rows) -> tuple[Array, int]:
        score = likelihood.terms(rows, likelihood.eta(rows, b), None).score
        divisor, exact = 1.0 if rows.frequency is None else rows.frequency, 0
        if hat and power:
            left = 1 - hat(rows)
            divisor, exact = divisor * left**power, int((left < 1e-9).sum())
        return likelihood.design.block(rows).gram(likelihood.outer(score, divisor)), exact

    gram, exact = likelihood.data.total(sums, likelihood.design.layout.table)
    if exact or (cov_type == "HC1" and nobs <= rank):
        raise DataError(
            f"{cov_type} is undefined here: {exact or nobs:,} rows are fitted exactly, as a level "
            "with one row is. Merge such levels, or use cov_type='HC0'."
        )
    meat = likelihood.design.information(gram)
    return _sandwich(estimate, meat.scaled(nobs / (nobs - rank)) if cov_type == "HC1" else meat)


def _sandwich(estimate: Estimate, meat: Information) -> Covariance:
    """(D + U U') M (D + U U'), where D M D is diagonal too."""
    bread = Covariance.inverse_information(estimate)
    d, u = bread.diagonal, bread.left
    mu = meat @ u
    inner = u @ (u.T @ mu)
    if not d.any():
        return Covariance(d, u, inner)
    cross = d[:, None] * mu
    return Covariance(d * meat.diag() * d, np.hstack([u, cross]), np.hstack([cross + inner, u]))


def clustered(estimate: Estimate) -> tuple[Covariance, int]:
    """HC0 times G / (G - 1), and the number G of clusters."""
    likelihood, b = estimate.likelihood, estimate.coefficients
    columns, size = likelihood.columns, likelihood.design.size

    def present(rows: Rows) -> list[Array]:
        assert rows.group is not None
        return [pd.unique(rows.group if rows.weight is None else rows.group[rows.weight > 0])]

    keys = pd.Index(pd.unique(np.concatenate(likelihood.data.total(present))))
    count = len(keys)
    if count < 2:
        raise DataError("groups has only one value, and clustered errors need many. Check it.")
    check_size(size, min(size, count), "The clustered covariance")
    keys.get_indexer(keys[:1])  # builds the hash table before threads share it

    def sums(rows: Rows) -> tuple[Any, ...]:
        scores = np.atleast_2d(likelihood.terms(rows, likelihood.eta(rows, b), None).score)
        group = np.maximum(keys.get_indexer(rows.group), 0)
        return tuple(columns.cells.sums_by(rows, score, group, count) for score in scores)

    parts = likelihood.data.total(sums, count * (1 + len(columns.layout.dense_numbers)))
    to_cells = columns.to_plain(sparse.eye_array(columns.size, format="csr"))
    to_cells = sparse.csr_array(columns.coding) @ to_cells
    by_predictor = [_collected(dense, rest, to_cells) for dense, rest in parts]
    scores = likelihood.from_predictors(by_predictor) * np.sqrt(count / (count - 1))

    bread = Covariance.inverse_information(estimate)

    def solve(right: Array) -> Array:
        return bread.diagonal[:, None] * right + bread.left @ (bread.left.T @ right)

    if count <= size:
        root = solve(to_dense(scores.T))
        return Covariance(np.zeros(size), root, root), count
    meat = to_dense(scores.T @ scores)
    if not bread.diagonal.any():
        return _sandwich(estimate, Information.dense(meat)), count
    return Covariance(np.zeros(size), solve(np.eye(size)), solve(meat)), count


def _collected(dense: Array, rest: Matrix, to_cells: Matrix) -> Matrix:
    """Each cluster's score in working coordinates: dense, unless that would be large."""
    if rest.shape[0] * to_cells.shape[1] <= 20_000_000 or not rest.nnz:
        return dense @ to_cells[: dense.shape[1]] + to_dense(rest @ to_cells)
    return sparse.csr_array(dense) @ to_cells[: dense.shape[1]] + rest @ to_cells
