"""The diagonal of the hat matrix, from the expected information."""

from collections.abc import Callable

import numpy as np

from glmfit.design import Rows
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array


def leverage(estimate: Estimate, purpose: str) -> Callable[[Rows], Array]:
    """Of each of a row's repeats."""
    estimate.likelihood.response.as_glm(purpose)
    design = estimate.likelihood.design.single
    diagonal, root = map(design.on_cells, estimate.inverse_information())

    def hat(rows: Rows) -> Array:
        variance = design.quadratic(rows, diagonal, root, root)
        total = np.maximum(variance, 0) * estimate.terms(rows, "expected").information
        total[total > 1 - 1e-10] = 1
        return total if rows.frequency is None else total / rows.frequency

    return hat
