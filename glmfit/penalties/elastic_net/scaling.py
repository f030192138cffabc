"""A penalty on the slopes, standardized or not, as one on the working coefficients."""

import numpy as np

from glmfit.design import Design, Rows
from glmfit.fitting import Likelihood, likelihood_for
from glmfit.penalties.elastic_net.settings import PenaltyShape
from glmfit.support.arrays import Array


def penalized_likelihood(likelihood: Likelihood) -> Likelihood:
    """In columns centred against the intercept alone, so that each slope is only rescaled."""
    single = likelihood.design.single
    columns = Design(single.layout, single.extents, centres_slopes=False)
    return likelihood_for(likelihood.data, columns, likelihood.response, penalized=True)


def column_moments(likelihood: Likelihood) -> Array:
    """The weighted sums of the working columns, and of their squares."""
    columns = likelihood.design.single

    def sums(rows: Rows) -> tuple[Array, Array]:
        block = columns.block(rows)
        return block.transposed(rows.weights), block.squares(rows.weights)

    first, second = likelihood.data.total(sums)
    return np.array([columns.collect(first), columns.collect_squares(second)])


def strengths(
    likelihood: Likelihood, moments: Array, weight: float, shape: PenaltyShape
) -> tuple[Array, Array]:
    """The multipliers of |b| and b² / 2 in the log-likelihood, for an alpha of 1.

    An infinite multiplier of |b| pins a redundant coefficient to zero.
    """
    columns, design = likelihood.design.single, likelihood.design
    slopes = np.arange(columns.layout.size) != columns.layout.intercept
    factors = shape.factors * slopes
    factors = (factors * slopes.sum() / (factors.sum() or 1))[columns.columns]
    mean, square = moments / weight
    variance = square - mean**2
    constant = variance <= 1e-13 * square + (1e-11 * columns.column_centre[columns.columns]) ** 2
    sd = np.sqrt(np.where(constant, 0, variance))
    unit = sd if shape.standardize else columns.column_scale[columns.columns]
    l1 = weight * factors * unit
    redundant = _redundant(columns, constant, square == 0, is_free=l1 == 0)
    l1 = design.per_coefficient(np.where(redundant, np.inf, l1))
    l1[(l1 == 0) & (design.ids < 0)] = np.inf  # only a penalty could identify these
    return l1, design.per_coefficient(weight * factors * unit**2)


def _redundant(columns: Design, constant: Array, empty: Array, is_free: Array) -> Array:
    """The constant columns that add nothing, since unpenalized ones already give a constant."""
    stand_ins = np.flatnonzero(constant & is_free & ~empty)[:1]  # for a missing intercept
    own = columns.layout.constant
    if own is not None and is_free[columns.position[own]].all():
        stand_ins = columns.position[own]
    redundant = constant & bool(stand_ins.size)
    redundant[stand_ins] = False
    return redundant | empty
