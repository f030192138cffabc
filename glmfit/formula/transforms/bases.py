"""Centring, polynomials and splines, equal to R's. Each is fixed by the training data."""

from collections.abc import Sequence
from itertools import takewhile
from math import comb

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import BSpline

from glmfit.errors import ExtrapolationWarning, listing, warn
from glmfit.formula.transforms.arguments import as_count, as_vector
from glmfit.formula.transforms.state import TransformState
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork
from glmfit.tables.values import COLUMN_TYPES, Basis, Column

MOST_DEGREE = 25
MOST_DF = 1000
SLACK = 1e-4  # of the boundary knots' span; a marginal effect's differences step less far out
type Ends = Sequence[float | None]


def scale(
    state: TransformState, x: Column, center: float = True, scale: float = True, ddof: int = 1
) -> Array:
    x = as_vector(x)
    moments = state.moments(x)
    (mean,), (count, squares) = moments["centres"], moments["squares"]
    centre = mean if center is True else float(center)
    if scale is True:
        scale = np.sqrt((squares + count * (mean - centre) ** 2) / max(count - ddof, 1))
        if not scale > 1e-14 * abs(mean):
            raise ValueError("the column is constant, so it has no scale")
    return (x - centre) / (scale or 1.0)


def center(state: TransformState, x: Column) -> Array:
    return scale(state, x, scale=False)


def standardize(
    state: TransformState, x: Column, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Array:
    return scale(state, x, center, rescale, ddof)


def poly(
    state: TransformState, x: Column, *rest: object, degree: object = 1, raw: object = False
) -> Basis:
    """Of several columns, the products of their polynomials up to a total degree, as R's polym."""
    xs = [x, *takewhile(lambda other: isinstance(other, COLUMN_TYPES), rest)]
    settings = rest[len(xs) - 1 :]
    degree, raw = settings + (degree, raw)[len(settings) :]
    degree = as_count(degree, "degree", MOST_DEGREE)
    if comb(len(xs) + degree, degree) - 1 > MOST_DF:
        raise ValueError(f"it would have more than {MOST_DF:,} columns; lower its degree")
    products: dict[tuple[int, ...], Array | None] = {(): None}  # None is the constant 1
    for column in map(as_vector, xs):
        polynomials = _powers(column, degree) if raw else _orthogonal(state, column, degree)
        products = {
            (*powers, k): _times(before, polynomials[k - 1]) if k else before
            for k in range(degree + 1)
            for powers, before in products.items()
            if sum(powers) + k <= degree
        }
    named = {".".join(map(str, powers)): x for powers, x in products.items() if x is not None}
    return Basis(list(named.values()), list(named))


def _times(first: Array | None, second: Array) -> Array:
    return second if first is None else first * second


def _powers(x: Array, degree: int) -> list[Array]:
    return [x**power for power in range(1, degree + 1)]


def _orthogonal(state: TransformState, x: Array, degree: int) -> list[Array]:
    moments = state.moments(x, degree)
    centres, squares = moments["centres"], moments["squares"]
    if not all(
        squares[k + 1] > 1e-20 * squares[k] * squares[1] / squares[0] for k in range(degree)
    ):
        raise ValueError("degree must be less than the number of distinct values")
    before, current, columns = np.zeros(len(x)), np.ones(len(x)), []
    for k, centre in enumerate(centres):
        ratio = squares[k] / squares[k - 1] if k else 0.0
        before, current = current, (x - centre) * current - ratio * before
        columns.append(current / np.sqrt(squares[k + 1]))
    return columns


def bs(
    state: TransformState,
    x: Column,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    intercept: bool = False,
    boundary_knots: Ends | None = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """B-splines. Beyond the boundary knots, the end polynomials continue."""
    x, degree = as_vector(x), as_count(degree, "degree", MOST_DEGREE)
    first = 0 if intercept or include_intercept else 1
    ends = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
    knots = _knots(state, x, df, knots, ends, degree, degree + 1 - first)
    spline = _spline(knots, np.eye(len(knots) - degree - 1)[:, first:], degree)
    low, high = knots[[0, -1]]
    if (abs(x - (low + high) / 2) > (0.5 + SLACK) * (high - low)).any():
        warn(
            f"Some values lie beyond the boundary knots of bs(), {low:g} and {high:g}, where its "
            "end polynomials run wild. Widen Boundary.knots=, or use ns(), which goes on straight.",
            ExtrapolationWarning,
        )
    return Basis.numbered(np.ascontiguousarray(spline(x).T), first)


def ns(
    state: TransformState,
    x: Column,
    df: int | None = None,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    boundary_knots: Ends | None = None,
) -> Basis:
    """Natural cubic splines, which are straight beyond the boundary knots."""
    x, first = as_vector(x), 0 if intercept else 1
    knots = _knots(state, x, df, knots, boundary_knots or (None, None), 3, 2 - first)
    ends, splines = knots[[0, -1]], np.eye(len(knots) - 4)[:, first:]
    # The combinations of B-splines with no curvature at either end.
    straight = np.linalg.qr(_spline(knots, splines, 3)(ends, 2).T, mode="complete").Q[:, 2:]
    spline, inside = _spline(knots, splines @ straight, 3), np.clip(x, *ends)
    columns = spline(inside)
    beyond = np.flatnonzero(abs(x - inside) > 0)
    columns[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return Basis.numbered(np.ascontiguousarray(columns.T))


def _spline(knots: Array, coefficients: Array, degree: int) -> BSpline:
    """An inner knot tied with a boundary knot adds a B-spline that is 0 everywhere, as in R."""
    with no_fork:
        from scipy.interpolate import BSpline  # slow to import
    low, high = (np.count_nonzero(knots == end) - degree - 1 for end in knots[[0, -1]])
    return BSpline(
        knots[low : len(knots) - high], coefficients[low : len(coefficients) - high], degree
    )


def _knots(
    state: TransformState,
    x: Array,
    df: int | None,
    inner: ArrayLike | None,
    ends: Ends,
    degree: int,
    least_df: int,
) -> Array:
    count = 0 if df is None or inner is not None else as_count(df, "df", MOST_DF) - least_df
    if count < 0:
        raise ValueError(f"df must be at least {least_df}")
    low, high = (
        sign * np.inf if end is None else end for sign, end in zip((-1, 1), ends, strict=True)
    )
    within = x if np.isinf([low, high]).all() else np.where((x >= low) & (x <= high), x, np.nan)
    least, *quantiles, greatest = state.quantiles(within, np.linspace(0, 1, count + 2))
    low, high = least if np.isinf(low) else low, greatest if np.isinf(high) else high
    inner = np.sort(np.atleast_1d(np.asarray(quantiles if inner is None else inner, float)))
    if not low < high:
        raise ValueError(f"its boundary knots, {low:g} and {high:g}, leave no range between them")
    if len(inner) > MOST_DF:
        raise ValueError(f"it has more than {MOST_DF:,} knots")
    if not ((inner >= low) & (inner <= high)).all():
        raise ValueError(f"its knots {listing(inner, 12)} must lie between {low:g} and {high:g}")
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
