"""X'WX with its entries held, and its Cholesky factorization.

The largest factor's block is diagonal, so it is stored as a vector and eliminated first:

    | square  cross' |
    | cross   diagonal |
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from glmfit.design.information import Factorization, Information
from glmfit.support.arrays import Array


@dataclass(eq=False)
class DenseInformation(Information):
    square: Array
    cross: Array
    diagonal: Array

    @classmethod
    def of_square(cls, square: Array) -> DenseInformation:
        return cls(square, np.zeros((0, len(square))), np.zeros(0))

    @classmethod
    def of_diagonal(cls, diagonal: Array) -> DenseInformation:
        return cls(np.zeros((0, 0)), np.zeros((len(diagonal), 0)), diagonal)

    @property
    def dense(self) -> DenseInformation:
        return self

    def __add__(self, other: DenseInformation) -> DenseInformation:
        return DenseInformation(
            self.square + other.square, self.cross + other.cross, self.diagonal + other.diagonal
        )

    def among(self, chosen: Array) -> DenseInformation:
        head, tail = (
            mask.nonzero()[0] for mask in (chosen[: len(self.square)], chosen[len(self.square) :])
        )
        return DenseInformation(
            self.square[head][:, head], self.cross[tail][:, head], self.diagonal[tail]
        )

    def diag(self) -> Array:
        return np.concatenate([self.square.diagonal(), self.diagonal])

    def __matmul__(self, x: Array) -> Array:
        if not self.diagonal.size:
            return self.square @ x
        head, tail = x[: len(self.square)], x[len(self.square) :]
        return np.concatenate(
            [
                self.square @ head + self.cross.T @ tail,
                self.cross @ head + (self.diagonal * tail.T).T,
            ]
        )

    def scaled(self, factor: float) -> DenseInformation:
        return DenseInformation(self.square * factor, self.cross * factor, self.diagonal * factor)

    def plus_diagonal(self, added: Array) -> DenseInformation:
        size = len(self.square)
        return DenseInformation(
            self.square + np.diag(added[:size]), self.cross, self.diagonal + added[size:]
        )

    def without(self, fixed: Array) -> DenseInformation:
        """With the masked coefficients cut off from the rest, and given a harmless diagonal."""
        head, tail = np.split(~fixed, [len(self.square)])
        cut = DenseInformation(
            self.square * head * head[:, None],
            self.cross * head * tail[:, None],
            self.diagonal * tail,
        )
        return cut.plus_diagonal(fixed * (self.diag().max(initial=0.0) or 1.0))

    def to_dense(self) -> Array:
        return np.block([[self.square, self.cross.T], [self.cross, np.diag(self.diagonal)]])

    def eliminated(self) -> tuple[Array, Array]:
        """The regression of the square's columns on the diagonal's, and the Schur complement."""
        if not self.diagonal.size:
            return self.cross, self.square
        root = np.sqrt(np.where(self.diagonal > 0, self.diagonal, np.inf))[:, None]
        half = self.cross / root
        schur = half.T @ half
        half /= root
        return half, np.subtract(self.square, schur, out=schur)

    @cached_property
    def factorization(self) -> Cholesky:
        return Cholesky(self)


class Cholesky(Factorization):
    """With a ridge, if that is the only way."""

    def __init__(self, information: DenseInformation) -> None:
        self.regression, schur = information.eliminated()
        self.diagonal = information.diagonal
        norms = information.square.diagonal()
        self.lower, failed = lapack.dpotrf(schur, lower=True)
        pivots = self.lower.diagonal() ** 2 / norms
        self.pivot = float(pivots.min()) if len(pivots) else 1.0
        if self.diagonal.size and not self.diagonal.min() > 0:
            self.pivot, self.diagonal = 0.0, np.where(self.diagonal > 0, self.diagonal, np.inf)
        ridge = 1e-14 * np.maximum(abs(norms), 1e-200) if failed else 0.0
        for _ in range(12 if failed else 0):
            self.pivot, ridge = 0.0, 100 * ridge
            self.lower, failed = lapack.dpotrf(schur + np.diag(ridge), lower=True)
            if not failed:
                break

    def solve(self, right: Array) -> Array:
        size = len(self.lower)
        if not self.diagonal.size:
            return lapack.dpotrs(self.lower, right, lower=True)[0] if size else right
        head, tail = right[:size] - self.regression.T @ right[size:], right[size:]
        head = lapack.dpotrs(self.lower, head, lower=True)[0] if size else head
        return np.concatenate([head, (tail.T / self.diagonal).T - self.regression @ head])

    def inverse_parts(self) -> tuple[Array, Array]:
        size = len(self.lower)
        root = lapack.dtrtri(self.lower, lower=True)[0].T if size else self.lower
        if not self.diagonal.size:
            return np.zeros(size), root
        d = np.concatenate([np.zeros(size), 1 / self.diagonal])
        return d, np.concatenate([root, -self.regression @ root])

    def log_determinant(self) -> float:
        return float(2 * np.log(self.lower.diagonal()).sum() + np.log(self.diagonal).sum())
