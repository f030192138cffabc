"""Where [Z X]'W[Z X] has entries.

Effects come in *sets*: one for each grouping, the largest first, and last the model's own
coefficients, as a set with a single level. A vector holds an array of columns by levels for each
set. A matrix holds, for each pair of sets, columns by columns by *cells*: the pairs of levels that
some row has.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from glmfit.support.arrays import Array

type Vector = list[Array]
type Pair = tuple[int, int]
type Blocks = dict[Pair, Array]


class Side(NamedTuple):
    """One set's level in each cell. None if it has one level, or a cell for each."""

    level: Array | None
    levels: int

    def gather(self, values: Array) -> Array:
        return values if self.level is None else values.take(self.level, axis=-1)

    def scatter(self, values: Array) -> Array:
        if self.level is not None:
            return binned(self.level, values, self.levels)
        return values.sum(axis=-1, keepdims=True) if self.levels == 1 else values


def binned(index: Array, values: Array, count: int) -> Array:
    """Sums along the last axis."""
    sums = [np.bincount(index, each, count) for each in values.reshape(-1, len(index))]
    return np.reshape(sums[0] if len(sums) == 1 else sums, (*values.shape[:-1], count))


class Pattern:
    """`keys` has, for two groupings j < k, the sorted values of level j * levels k + level k."""

    def __init__(self, levels: Sequence[int], keys: Blocks) -> None:
        self.levels, self.keys, self.own = [*levels, 1], keys, len(levels)
        whole = [Side(None, count) for count in self.levels]
        self.sides = {(j, j): (side, side) for j, side in enumerate(whole)}
        for j, k in combinations(range(self.own + 1), 2):
            if k == self.own:
                self.sides[j, k] = whole[j], whole[k]
            else:
                first, second = np.divmod(keys[j, k], levels[k])
                self.sides[j, k] = Side(first, levels[j]), Side(second, levels[k])

    def cells(self, pair: Pair) -> int:
        return len(self.keys[pair]) if pair in self.keys else self.levels[pair[0]]

    def times(self, matrix: Blocks, vector: Vector) -> Vector:
        product = [np.zeros(part.shape) for part in vector]
        for (j, k), block in both_ways(matrix):
            near, far = self.sides[j, k] if j <= k else self.sides[k, j][::-1]
            product[j] += near.scatter(np.einsum("abn,bn->an", block, far.gather(vector[k])))
        return product


def both_ways(matrix: Blocks) -> Iterator[tuple[Pair, Array]]:
    """The blocks of a symmetric matrix, on both sides of its diagonal."""
    for (j, k), block in matrix.items():
        yield (j, k), block
        if j != k:
            yield (k, j), block.swapaxes(0, 1)


def congruent(matrix: Blocks, factors: Sequence[Array]) -> Blocks:
    """Λ'AΛ, where Λ repeats one small matrix over each set's levels."""
    return {
        (j, k): left_times(factors[j].T, right_times(block, factors[k]))
        for (j, k), block in matrix.items()
    }


def left_times(factor: Array, block: Array) -> Array:
    if factor.shape == (1, 1):  # which BLAS is slow at
        return factor.item() * block
    product = factor @ block.reshape(len(block), prod(block.shape[1:]))
    return product.reshape(len(factor), *block.shape[1:])


def right_times(block: Array, factor: Array) -> Array:
    return left_times(factor.T, block.swapaxes(0, 1)).swapaxes(0, 1)


def mapped(factors: Sequence[Array], vector: Vector) -> Vector:
    return [left_times(factor, part) for factor, part in zip(factors, vector, strict=True)]


def transposed(factors: Sequence[Array]) -> list[Array]:
    return [factor.T for factor in factors]


def pseudoinverse(factor: Array) -> Array:
    return np.linalg.pinv(factor, 1e-13) if factor.size else factor.T


def plus(vector: Vector, other: Vector, share: float = 1.0) -> Vector:
    return [part + share * added for part, added in zip(vector, other, strict=True)]


def dot(vector: Vector, other: Vector) -> float:
    return float(sum(map(np.vdot, vector, other, strict=True)))


def inner(matrix: Blocks, other: Blocks) -> float:
    """The trace of their product."""
    return float(sum((1 + (j != k)) * np.vdot(matrix[j, k], other[j, k]) for j, k in matrix))
