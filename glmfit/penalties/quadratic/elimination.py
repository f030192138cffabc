"""The curvature H = Λ'GΛ + I in the spherical effects: solves, determinant, and selected inverse.

The first set's block D is block-diagonal. It is eliminated, and leaves a dense Schur complement:

    H = | D   B |      R = D⁻¹B,      S = A - B'R
        | B'  A |
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmfit.penalties.quadratic.kernels import sampled_product, subtract_product
from glmfit.penalties.quadratic.pattern import Blocks, Pattern, Vector, congruent
from glmfit.support.arrays import Array, Matrix
from glmfit.support.compiling import compiled

DENSE_PRODUCTS = 10_000_000  # in B'R, up to which skipping zeros is not worth loading numba
DENSE_SHARE = 0.3


class Placement:
    """Where each block's entries lie in A and in B, given each set's number of columns."""

    def __init__(self, pattern: Pattern, widths: Sequence[int]) -> None:
        self.pattern, self.shapes = pattern, list(zip(widths, pattern.levels, strict=True))
        sizes = [width * levels for width, levels in self.shapes]
        self.starts = np.cumsum([0, 0, *sizes[1:]])
        self.shape = sizes[0], int(self.starts[-1])
        places = {pair: self._place(*pair) for pair in pattern.sides if pair != (0, 0)}
        self.square = {pair: place for pair, place in places.items() if pair[0]}
        self.cross = {pair: place.shape for pair, place in places.items() if not pair[0]}
        self.flat = _joined([places[pair] for pair in self.cross]).astype(np.intp)
        size = self.shape[0] * self.shape[1]
        self.is_dense = size * self.shape[1] < DENSE_PRODUCTS or len(self.flat) > DENSE_SHARE * size
        if not self.is_dense:
            self.order = np.argsort(self.flat, kind="stable")
            rows, columns = np.divmod(self.flat[self.order], self.shape[1])
            self.csr = rows.searchsorted(np.arange(self.shape[0] + 1)), columns.astype(np.uint32)

    def _place(self, j: int, k: int) -> Array:
        first, second = (
            self.starts[at] + side.gather(np.arange(width * side.levels).reshape(-1, side.levels))
            for at, side in zip((j, k), self.pattern.sides[j, k], strict=True)
            for width in [self.shapes[at][0]]
        )
        return np.asarray(first[:, None] * self.shape[1] + second)

    def matrix(self, blocks: Blocks) -> Matrix:
        """B, or a matrix with its pattern."""
        values = _joined([blocks[pair] for pair in self.cross])
        if not self.is_dense:
            return sparse.csr_array((values[self.order], *self.csr[::-1]), self.shape)
        dense = np.zeros(self.shape)
        dense.ravel()[self.flat] = values
        return dense

    def subtract_product(self, left: Matrix, right: Matrix, square: Array) -> None:
        if self.is_dense:
            square -= left.T @ right
            return
        compiled(subtract_product)(*self.csr, np.asarray(left.data), np.asarray(right.data), square)

    def sampled_product(self, left: Matrix, upper: Array) -> Blocks:
        """With a symmetric matrix, in the pattern of B."""
        if self.is_dense:
            values = (left @ (upper + np.triu(upper, 1).T)).take(self.flat)
        else:
            found, values = np.zeros((2, len(self.flat)))
            compiled(sampled_product)(*self.csr, np.asarray(left.data), upper, found)
            values[self.order] = found
        ends = np.cumsum([np.prod(shape) for shape in self.cross.values()], dtype=int)
        parts = zip(self.cross.items(), np.split(values, ends), strict=False)
        return {pair: part.reshape(shape) for (pair, shape), part in parts}


class Elimination:
    """`prior` is the diagonal of the last set's prior precision: 0 where that is flat."""

    def __init__(
        self,
        placement: Placement,
        gram: Blocks,
        factors: Sequence[Array],
        prior: Array,
        ridge: float = 0.0,
    ) -> None:
        self.placement, self.factors = placement, factors
        pattern, blocks = placement.pattern, congruent(gram, factors)
        for j, factor in enumerate(factors):
            own = np.diag((prior if j == pattern.own else np.ones(factor.shape[1])) + ridge)
            blocks[j, j] = blocks[j, j] + own[..., None]
        self.first, pivots = _inverted(blocks[0, 0])
        self.regressions = {
            pair: np.einsum("abn,bcn->acn", pattern.sides[pair][0].gather(self.first), blocks[pair])
            for pair in placement.cross
        }
        self.regression = placement.matrix(self.regressions)
        square = np.zeros(placement.shape[1:] * 2)
        for pair, place in placement.square.items():
            square.put(place, blocks[pair])
        norms = square.diagonal().copy()
        placement.subtract_product(placement.matrix(blocks), self.regression, square)
        self.lower, failed = lapack.dpotrf(square.T, lower=True, overwrite_a=True)
        self.is_definite = not failed and bool((pivots > 0).all())
        self.cancellation = (norms / self.lower.diagonal() ** 2).max(initial=1.0)
        self.log_determinant = np.log(pivots).sum() + 2 * np.log(self.lower.diagonal()).sum()

    def solve(self, right: Vector) -> Vector:
        rest = _joined(right[1:]) - right[0].ravel() @ self.regression
        rest = lapack.dpotrs(self.lower, rest, lower=True)[0] if rest.size else rest
        first = np.einsum("abn,bn->an", self.first, right[0]).ravel() - self.regression @ rest
        parts = first, *np.split(rest, self.placement.starts[2:-1])
        return [part.reshape(own.shape) for part, own in zip(parts, right, strict=False)]

    @cached_property
    def inverse(self) -> Blocks:
        """H⁻¹, in the cells that H has."""
        placement = self.placement
        upper = lapack.dpotri(self.lower, lower=True)[0].T if self.lower.size else self.lower
        inverse = {(0, 0): self.first.copy()}
        for (j, k), place in placement.square.items():
            inverse[j, k] = upper.take(np.minimum(place, place.swapaxes(0, 1)) if j == k else place)
        for pair, product in placement.sampled_product(self.regression, upper).items():
            inverse[pair] = -product
            added = np.einsum("acn,bcn->abn", product, self.regressions[pair])
            inverse[0, 0] += placement.pattern.sides[pair][0].scatter(added)
        return inverse


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts], axis=None)


def _inverted(blocks: Array) -> tuple[Array, Array]:
    """Each level's inverse and pivots, by Gauss-Jordan elimination of all levels at once."""
    if blocks.shape[2] == 1 and blocks.size:
        lower, failed = lapack.dpotrf(blocks[..., 0], lower=True)
        root = lapack.dtrtri(lower, lower=True)[0]
        return (root.T @ root)[..., None], lower.diagonal() ** 2 * (not failed)
    inverse, pivots = blocks.copy(), np.empty(blocks.shape[1:])
    for a in range(len(blocks)):
        pivots[a], column = inverse[a, a], inverse[:, a].copy()
        inverse[:, a], column[a] = 0, 0
        inverse[a, a] = 1
        inverse[a] /= pivots[a]
        inverse -= column[:, None] * inverse[a]
    return inverse, pivots
