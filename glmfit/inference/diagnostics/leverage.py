"""The diagonal of the hat matrix, from the expected information."""

from collections.abc import Callable

import numpy as np

from glmfit.design import Rows
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array


def eta_variance(estimate: Estimate, purpose: str) -> Callable[[Rows], Array]:
    """Of each row's linear predictor, if the model is right and its dispersion is 1."""
    estimate.likelihood.response.as_glm(purpose)
    design, held = estimate.likelihood.design.single, estimate.held_variance(purpose)
    diagonal, root = map(design.on_cells, estimate.inverse_information())
    return lambda rows: np.maximum(design.quadratic(rows, diagonal, root, root), 0) + held(rows)


def leverage(estimate: Estimate, purpose: str) -> Callable[[Rows], Array]:
    """Of each of a row's repeats."""
    variance = eta_variance(estimate, purpose)

    def hat(rows: Rows) -> Array:
        total = variance(rows) * estimate.terms(rows, "expected").information
        total[total > 1 - 1e-10] = 1
        return total if rows.frequency is None else total / rows.frequency

    return hat
