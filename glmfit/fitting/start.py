"""Where a fit begins: at a feasible point, and on large data at the fit to a sample."""

from functools import partial

import numpy as np

from glmfit.chunks import Memory
from glmfit.design import DenseInformation, Information, Predictors
from glmfit.errors import DataError
from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.prior import WithPrior
from glmfit.fitting.rank import LinearPredictor, least_squares
from glmfit.solvers import IRLS, Point
from glmfit.solvers.newton import CHEAP_INFORMATION
from glmfit.support.arrays import Array

PILOT_SHARE = 16
LEAST_PILOT_ROWS = 2000
TRUSTED_ROWS = 40  # of the sample, behind each coefficient, for its information to be a guide
WIDEST_LEVELS = 5.0  # in η. Levels further apart cannot stand in for those that a sample misses


def begin(
    likelihood: Likelihood, start: LinearPredictor | None, pilot: bool
) -> tuple[Point, Information]:
    """The first point, and the information there or a good guess at it."""
    if start is not None:
        point = likelihood(least_squares(likelihood.design, likelihood.data, start), "expected")
        if point.is_feasible:
            return point, point.information
    elif pilot and (begun := _from_sample(likelihood)):
        return begun
    point = likelihood.first_point()
    if not point.is_feasible:
        raise DataError(
            f"No coefficients give every row a mean that the {likelihood.response.name} "
            f"family can have under the {likelihood.response.link.name} link. Add an intercept, "
            "check the offset (exposure= takes the logarithm for you), or choose another link."
        )
    return point, point.information


def given(design: Predictors, coefficients: Array) -> LinearPredictor:
    z = design.spread(coefficients)
    return lambda rows: design.block(rows).times(z)


def _from_sample(likelihood: Likelihood) -> tuple[Point, Information] | None:
    data, design = likelihood.data, likelihood.design
    if not design.size or (likelihood.is_quadratic and data.in_memory):
        return None
    size = max(
        data.count // PILOT_SHARE, LEAST_PILOT_ROWS, 50 * design.square_size, 20 * design.size
    )
    sums = (
        data.total_of_samples(size, partial(_fit_sample, likelihood))
        if 4 * size <= data.count
        else None
    )
    if sums is None:
        return None
    ridged, pull, ridge, magnitude, weight = sums
    guide = ridged.plus_diagonal(-ridge)
    row = guide.diag().max() / size
    trusted = (
        likelihood.information_cost > CHEAP_INFORMATION
        and guide.diag().min() >= TRUSTED_ROWS * row
        and likelihood.is_sound(guide)
    )
    first = likelihood(ridged.factorization.solve(pull), None if trusted else "expected")
    growth = data.totals.weight / weight
    # Outliers that the sample missed can make its fit a poor start.
    if not first.is_feasible or first.magnitude > 10 * growth * magnitude:
        return None
    return first, guide.scaled(growth) if trusted else first.information


def _fit_sample(
    likelihood: Likelihood, rows: Memory
) -> tuple[DenseInformation, Array, Array, float, float] | None:
    """A quadratic that peaks at the sample's fit, found only as closely as sampling warrants."""
    sample = likelihood.replace(data=rows)
    try:
        point, guide = begin(sample, None, pilot=True)
        is_level = sample.design.is_indicator
        is_wide = abs(point.coefficients[is_level]).max(initial=0.0) > WIDEST_LEVELS
        if is_wide and sample.starts_from_responses and not sample.response.is_bounded:
            return None
        # A ridge keeps rare levels finite.
        ridge = guide.diag().max() / rows.totals.rows * np.where(is_level, 10, 1e-3)
        objective = WithPrior(sample, ridge * sample.start(), ridge)
        stop = Driver().run(
            IRLS().iterate(objective, objective.added_to(point), guide.dense.plus_diagonal(ridge)),
            until=lambda at, count: count == 11 or at.decrement < 10 * len(ridge) * at.point.unit,
        )
    except NotConvergedError, DataError:
        return None
    point = objective(stop.coefficients, "expected")
    if not point.is_feasible:
        return None
    return point.information.dense, point.pull, ridge, point.magnitude, rows.totals.weight
