"""Array types, and the one choice between dense and sparse storage."""

from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type Sparse = sparse.sparray
type Matrix = Array | Sparse
type Label = str | int | float | bool  # of a level, a class or a column of results

# Below this many entries, SciPy's overhead per sparse product outweighs the zeros.
DENSE_ENTRIES = 40_000
STRIP = 64
LOWER = np.tri(STRIP, dtype=bool)


def matrix(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Matrix:
    """A matrix from its nonzero entries, none of them repeated."""
    if shape[0] * shape[1] > DENSE_ENTRIES:
        return sparse.csr_array((values, (rows, columns)), shape=shape)
    dense = np.zeros(shape)
    dense[rows, columns] = values
    return dense


def is_sparse(values: Matrix) -> TypeGuard[Sparse]:
    return sparse.issparse(values)


def to_dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def mirrored(lower: Array) -> Array:
    """The symmetric matrix with this lower triangle, made in strips that fit the cache."""
    if (size := len(lower)) <= STRIP:
        return np.where(LOWER[:size, :size], lower, lower.T)
    whole = np.array(lower, order="C")
    for first in range(0, size, STRIP):
        strip = slice(first, first + STRIP)
        whole[:first, strip] = lower[strip, :first].T
        whole[strip, strip] = mirrored(lower[strip, strip])
    return whole


def even_sample(count: int, size: int) -> Array:
    """About `size` ascending positions below `count`: evenly spread, yet with no period."""
    if size >= count:
        return np.arange(count)
    stride = count / size
    steps = np.arange(size)
    jitter = steps * steps * 0.6180339887498949
    jitter -= np.floor(jitter)
    return ((steps + jitter) * stride).astype(np.intp)
