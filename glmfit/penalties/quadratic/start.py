"""Where the search for the penalty's weights sets out: the fit without any penalized effects."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.refit import positions
from glmfit.formula import Spec
from glmfit.penalties.quadratic.elimination import Elimination, Placement
from glmfit.penalties.quadratic.groupings import Grouping
from glmfit.penalties.quadratic.parameters import Parameters, SmoothPenalty
from glmfit.penalties.quadratic.search import inverse_root
from glmfit.penalties.quadratic.sums import Sums, TaylorExpansion
from glmfit.support.arrays import Array


def penalty_diagonals(spec: Spec) -> Array:
    """A row for each λ, over the model's columns."""
    rows = [np.zeros((0, spec.layout.size))]
    for columns, diagonals in spec.penalties:
        rows.append(np.zeros((len(diagonals), spec.layout.size)))
        rows[-1][:, columns] = diagonals
    return np.vstack(rows)


def widened(plain: Estimate, is_penalized: Array) -> tuple[Likelihood, Array]:
    """The same likelihood and point, with the penalized columns at 0."""
    narrow = plain.likelihood
    if not is_penalized.any():
        return narrow, plain.coefficients
    few = narrow.design.single
    columns = few.keeping(few.layout.kept | is_penalized)
    if few.replaced.size:  # the columns that were nearly dependent stay replaced
        places = columns.position[few.columns]
        combinations = np.eye(columns.size)[:, places] @ few.combinations
        columns = columns.replacing(places[few.replaced], combinations)
    wide = narrow.with_columns(columns)
    shared = positions(wide.design.ids, narrow.design.ids)
    b, fixed = np.zeros(wide.design.size), np.zeros(wide.design.size, dtype=bool)
    b[shared], fixed[shared] = plain.coefficients, ~plain.is_free
    return wide.replace(limit=narrow.limit, fixed=fixed if fixed.any() else None), b


def penalty_of(
    likelihood: Likelihood, diagonals: Array, is_inner: bool, is_restricted: bool
) -> SmoothPenalty:
    """A spread that was found with the modes would take no account of how many those are (Neyman
    and Scott, 1948). So the further parameters are outer, but for their smooths.
    """
    design, columns = likelihood.design, likelihood.design.single.columns
    scaled = diagonals[:, columns] * design.single.column_scale[columns] ** 2
    is_outer = (columns >= design.layout.sections[0].stop) & ~scaled.any(axis=0)
    working_column = design.per_coefficient(np.arange(len(columns)))
    is_eligible = likelihood.is_free & ~is_outer[working_column]
    inner = np.flatnonzero(is_eligible & (is_inner or is_restricted))
    return SmoothPenalty(inner, scaled[:, working_column[inner]], is_restricted)


def arranged(data: Source, groupings: list[Grouping]) -> Source:
    """For many passes."""
    if groupings and data.in_memory:
        data = data.mapped(partial(_sorted_by, groupings[0].code))
    data.expect_many_passes()
    return data


def _sorted_by(grouping: int, rows: Rows) -> Rows:
    """Each group's rows are then a run, and a chunk holds few groups."""
    codes = rows.groupings[grouping]
    short = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # 16 bits get a radix sort
    rows = rows.select(np.argsort(short, kind="stable"))
    rows.compact()
    return rows


class ParameterStart(NamedTuple):
    """Of some parameters: values, and about the information in each, and in each with log φ."""

    values: Array
    information: Array
    coupling: Array


def first_guess(
    sums: Sums, at: TaylorExpansion, penalty: SmoothPenalty, dispersion: float
) -> tuple[Parameters, Array, Array]:
    """The parameters, their first values, and about the Hessian."""
    likelihood, own, b = sums.likelihood, sums.pattern.own, at.effects[-1][:, 0].copy()
    b[penalty.inner] = 0
    units = [np.einsum("aal->al", at.gram[j, j]).clip(0).mean(axis=1) ** -0.5 for j in range(own)]
    penalty, smooths = _smooth_guess(penalty, at.gram[own, own][..., 0].diagonal()[penalty.inner])
    parameters = Parameters(sums, penalty, b, np.zeros((len(b), 0)), units)
    constants, rows = parameters.first_constants(), likelihood.data.totals.observations
    log_dispersion = np.log([dispersion] * likelihood.response.estimates_dispersion)
    guesses = [
        *(_random_guess(sums, j, at.score[j], unit, dispersion) for j, unit in enumerate(units)),
        smooths,
        ParameterStart(constants, rows * np.tanh(constants) ** 2, 0 * constants),
        ParameterStart(log_dispersion, rows / 2 + 0 * log_dispersion, 0 * log_dispersion),
    ]
    x, information, coupling = map(np.concatenate, zip(*guesses, strict=True))
    hessian = np.diag(information)
    if log_dispersion.size:
        hessian[-1, :-1] = hessian[:-1, -1] = coupling[:-1]
    axes = _axes(parameters, x, at) * np.sqrt(dispersion)
    count = axes.shape[1]
    hessian = linalg.block_diag(np.eye(count), hessian)
    return replace(parameters, axes=axes), np.append(np.zeros(count), x), hessian


def _random_guess(
    sums: Sums, j: int, scores: Array, unit: Array, dispersion: float
) -> ParameterStart:
    """In a balanced design, the levels' squared scores are cosh² t times their information."""
    grouping = sums.groupings[j]
    spread = np.sqrt(np.maximum((scores**2).mean(axis=1) * unit**2 / dispersion - 1, 0.5))
    if not sums.likelihood.response.estimates_dispersion:  # a score overshoots under a log link
        spread = np.minimum(spread, 1 / unit)
    t, (row, column) = np.arcsinh(spread), grouping.entries.nonzero()
    values = t[row] * (row == column)
    share = np.tanh(t[column]) ** 2 * np.where(row == column, 2, np.cosh(t[row]) ** -2)
    return ParameterStart(values, grouping.levels * share, 0.9 * grouping.levels * np.tanh(values))


def _smooth_guess(
    penalty: SmoothPenalty, information: Array
) -> tuple[SmoothPenalty, ParameterStart]:
    """With each penalty in the unit at which its first wiggle is half shrunk. The guess is the
    value that half shrinks a middling one.
    """
    # A predictor that is at its limit in every row has no information, and any unit will do.
    information = np.where(abs(information) > 1e-15 * information.max(initial=0), information, 1)
    ratios = [row[row > 0] / abs(information[row > 0]) for row in penalty.diagonals]
    units = np.array([own.min() for own in ratios])
    t = np.arcsinh([np.exp(np.log(own / own.min()).mean() / 2) for own in ratios])
    guess = ParameterStart(t, np.maximum(list(map(len, ratios)), 4) / 2, 0 * t)
    return penalty._replace(diagonals=penalty.diagonals / units[:, None]), guess


def _axes(parameters: Parameters, x: Array, at: TaylorExpansion) -> Array:
    """For the coefficients that are parameters: a root of about their covariance."""
    sums, is_outer = parameters.sums, parameters.sums.likelihood.is_free
    is_outer[parameters.penalty.inner] = False
    chosen = np.eye(len(is_outer))[:, is_outer]
    if not (count := chosen.shape[1]):
        return chosen
    information = chosen.T @ at.gram[sums.pattern.own, sums.pattern.own][..., 0] @ chosen
    if sums.groupings:
        factors = [*parameters.factors(x)[:-1], chosen]
        placement = Placement(sums.pattern, [factor.shape[1] for factor in factors])
        joint = Elimination(placement, at.gram, factors, np.zeros(count))
        lower = joint.lower[-count:, -count:]
        information = lower @ lower.T if joint.is_definite else information
    scale = np.sqrt(abs(information.diagonal()))[:, None]
    return np.asarray(chosen @ (inverse_root(information / scale / scale.T) / scale))
