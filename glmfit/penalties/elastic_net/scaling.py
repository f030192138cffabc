"""A penalty on standardized slopes, as one on the working coefficients."""

import numpy as np

from glmfit.design import Design, Rows
from glmfit.fitting import Likelihood
from glmfit.fitting.multiclass import likelihood_for
from glmfit.support.arrays import Array


def penalized_likelihood(likelihood: Likelihood) -> Likelihood:
    """In columns centred against the intercept alone, so that each slope is only rescaled."""
    columns = Design(likelihood.columns.layout, likelihood.columns.extents, centres_slopes=False)
    return likelihood_for(likelihood.data, columns, likelihood.family, penalized=True)


def column_moments(likelihood: Likelihood) -> Array:
    """The weighted sums of the working columns, and of their squares."""
    columns = likelihood.columns

    def sums(rows: Rows) -> tuple[Array, Array]:
        block = columns.block(rows)
        return block.transposed(rows.weights), block.squares(rows.weights)

    first, second = likelihood.data.total(sums)
    return np.array([columns.collect(first), columns.collect_squares(second)])


def strengths(
    likelihood: Likelihood, moments: Array, weight: float, factors: Array
) -> tuple[Array, Array]:
    """The multipliers of |b| and b² / 2 in the log-likelihood, for an alpha of 1."""
    columns, design = likelihood.columns, likelihood.design
    slopes = np.arange(len(factors)) != columns.layout.intercept
    factors = factors * slopes
    factors = (factors * slopes.sum() / (factors.sum() or 1))[columns.columns]
    mean, square = moments / weight
    variance = square - mean**2
    constant = (
        variance <= 1e-13 * square + (1e-11 * columns.column_centre[columns.columns]) ** 2
    ) & slopes[columns.columns]
    l1 = design.per_coefficient(
        np.where(constant, np.inf, weight * factors * np.sqrt(abs(variance)))
    )
    if getattr(likelihood, "symmetric", False):  # without a penalty, the first class is redundant
        l1[(l1 == 0) & (design.ids < columns.layout.size)] = np.inf
    return l1, design.per_coefficient(weight * factors * abs(variance))
