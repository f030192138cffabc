"""Which functions of the coefficients the data determine, in spite of aliasing or separation."""

import numpy as np
from scipy import sparse

from glmfit.support.arrays import Array, Matrix, to_dense

# A product with a direction is rounding error below this share of the terms in it.
CANCELLED = 1e-9


def is_flat(
    gradients: Array,
    directions: Matrix | None,
    sizes: Array | None = None,
    noise: Array | float = 0,
) -> Array:
    """Whether each function stays the same along every direction, which is a column.

    `sizes` are those of any terms that have cancelled in the gradients already, and `noise` is the
    rounding error of the functions' own values.
    """
    if directions is None:
        return np.ones(len(gradients), dtype=bool)
    terms = to_dense((abs(gradients) if sizes is None else sizes) @ abs(directions))
    changes = abs(to_dense(gradients @ directions))
    return np.asarray((changes <= 10 * CANCELLED * terms + noise).all(axis=1))


def moves_along(forms: Matrix, directions: Matrix) -> Matrix:
    """How far each direction, a column, moves each sparse form, with rounding error set to 0."""
    directions = sparse.csr_array(directions)
    moves = forms @ directions
    return sparse.csr_array(moves.multiply(abs(moves) > CANCELLED * (abs(forms) @ abs(directions))))
