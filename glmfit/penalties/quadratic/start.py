"""Where the search for the penalty's weights sets out: the fit without any penalized effects."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.refit import positions
from glmfit.formula import Spec
from glmfit.penalties.quadratic.elimination import Elimination, Placement
from glmfit.penalties.quadratic.groupings import Grouping
from glmfit.penalties.quadratic.parameters import Parameters, Penalty
from glmfit.penalties.quadratic.search import inverse_root
from glmfit.penalties.quadratic.sums import Expansion, Sums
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
    wide = narrow.keeping(narrow.design.layout.kept | is_penalized)
    shared = positions(wide.design.ids, narrow.design.ids)
    b, fixed = np.zeros(wide.design.size), np.zeros(wide.design.size, dtype=bool)
    b[shared], fixed[shared] = narrow.design.to_plain(plain.coefficients), ~plain.is_free
    return wide.replace(limit=narrow.limit, fixed=fixed if fixed.any() else None), b


def penalty_of(
    likelihood: Likelihood, diagonals: Array, is_inner: bool, is_restricted: bool
) -> Penalty:
    design, columns = likelihood.design, likelihood.design.single.columns
    scaled = diagonals[:, columns] * design.single.column_scale[columns] ** 2
    inner = np.flatnonzero(likelihood.is_free & (is_inner or is_restricted))
    return Penalty(
        inner, scaled[:, design.per_coefficient(np.arange(len(columns)))[inner]], is_restricted
    )


def arranged(data: Source, groupings: list[Grouping]) -> Source:
    """For many passes."""
    if groupings and data.in_memory:
        data = data.mapped(partial(_sorted_by, groupings[0].code))
    data.expect_many_passes()
    return data


def _sorted_by(grouping: int, rows: Rows) -> Rows:
    """Each group's rows are then a run, and a chunk holds few groups."""
    codes = rows.groupings[grouping]
    order = np.argsort(
        codes.astype(np.uint16) if codes.max(initial=0) < 2**16 else codes, kind="stable"
    )
    rows = rows.select(order)
    rows.compact()
    return rows


def first_guess(
    sums: Sums, at: Expansion, penalty: Penalty, dispersion: float
) -> tuple[Parameters, Array, Array]:
    """The parameters, their first values, and about the information in each."""
    own, totals = sums.pattern.own, sums.likelihood.data.totals
    has_dispersion = sums.likelihood.response.estimates_dispersion
    units, weights, information, coupling = [], [], [], []
    for j, grouping in enumerate(sums.groupings):
        known = np.einsum("aal->al", at.gram[j, j]).clip(0)
        units.append(known.mean(axis=1) ** -0.5)
        # The squared scores of the levels exceed their information by about sinh² t.
        excess = (at.score[j] ** 2).sum(axis=1) / known.sum(axis=1) / dispersion - 1
        spread = np.sqrt(np.maximum(excess, 0.5))
        spread *= np.minimum(1, 1 / (spread * units[-1] * np.sqrt(dispersion)) + has_dispersion)
        row, column = grouping.entries.nonzero()
        t = np.arcsinh(spread)
        weights.append(t[row] * (row == column))
        share = np.tanh(t)[column] ** 2 * np.where(row == column, 2, 1 / np.cosh(t)[row] ** 2)
        information.append(grouping.levels * share)
        coupling += list(grouping.levels * np.tanh(weights[-1]))

    # A smooth's unit is the standard deviation at which its last wiggle is half shrunk.
    ratios = np.ma.masked_equal(penalty.diagonals, 0) / at.gram[own, own][
        penalty.inner, penalty.inner, 0
    ].clip(1e-300)
    least = ratios.min(axis=1, keepdims=True) if ratios.size else np.ones((len(ratios), 1))
    penalty = penalty._replace(diagonals=np.asarray(penalty.diagonals / np.asarray(least)))
    weights.append(
        np.array(
            [np.arcsinh(np.exp(np.log(row.compressed()).mean() / 2)) for row in ratios / least]
        )
    )
    information.append(np.maximum(penalty.diagonals.astype(bool).sum(axis=1) / 2, 2))

    b = at.effects[-1][:, 0].copy()
    b[penalty.inner] = 0
    parameters = Parameters(sums, penalty, b, np.zeros((len(b), 0)), units)
    constants = parameters.first_constants()
    x = np.concatenate([*weights, constants, [np.log(dispersion)] * has_dispersion])
    information += [
        totals.observations * np.tanh(constants) ** 2,
        [totals.observations / 2] * has_dispersion,
    ]

    # Coefficients that are parameters are measured in about their standard errors.
    chosen = np.eye(len(b))[:, np.setdiff1d(np.flatnonzero(sums.likelihood.is_free), penalty.inner)]
    if count := chosen.shape[1]:
        factors = [*parameters.factors(x)[:-1], chosen]
        placement = Placement(sums.pattern, [factor.shape[1] for factor in factors])
        lower = Elimination(placement, at.gram, factors, np.zeros(count)).lower[-count:, -count:]
        scale = np.linalg.norm(lower, axis=1)[:, None]
        axes = (
            chosen @ (inverse_root(lower @ lower.T / scale / scale.T) / scale) * np.sqrt(dispersion)
        )
        parameters = replace(parameters, axes=axes)
    hessian = np.diag(np.concatenate([np.ones(count), *information]))
    if has_dispersion and coupling:
        at_random = slice(count, count + len(coupling))
        hessian[-1, at_random] = hessian[at_random, -1] = np.multiply(coupling, 0.9)
    return parameters, np.append(np.zeros(count), x), hessian
