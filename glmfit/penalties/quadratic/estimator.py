"""The penalty's weights, and the coefficients, that maximize the marginal likelihood."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from glmfit.design.information import check_size
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Estimate, Estimator, History, Likelihood, MaximumLikelihood
from glmfit.fitting.driver import Driver
from glmfit.fitting.marginal import Integration
from glmfit.formula import Spec
from glmfit.penalties.quadratic.groupings import groupings_of
from glmfit.penalties.quadratic.identification import check_identified
from glmfit.penalties.quadratic.laplace import Laplace
from glmfit.penalties.quadratic.parameters import Penalty
from glmfit.penalties.quadratic.posterior import Posterior
from glmfit.penalties.quadratic.quadrature import integrated_peak
from glmfit.penalties.quadratic.search import Height, Search, newton_step
from glmfit.penalties.quadratic.start import first_guess, penalty_diagonals, sorted_by, widened
from glmfit.penalties.quadratic.sums import Sums
from glmfit.solvers import StalledError
from glmfit.support.arrays import Array

METHODS = get_args(Integration)
FEW_ROWS = 20_000  # up to which a likelihood may be lopsided, and is cheap to look at twice
VAGUE = 0.15  # the standard error of a weight, from which another peak is worth looking for
ZERO = 1e-5


@dataclass(frozen=True)
class MarginalLikelihood(Estimator):
    method: str | None = None

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        assert spec is not None
        if spec.formula.grouped.random:
            _check_response(likelihood)
        groupings, diagonals = groupings_of(spec, likelihood.data), penalty_diagonals(spec)
        check_size(sum(g.levels * g.width for g in groupings), likelihood.design.size, "Z'WX")
        is_penalized = diagonals.any(axis=0)
        narrow = likelihood.keeping(~is_penalized) if is_penalized.any() else likelihood
        plain = MaximumLikelihood().fit(narrow, History(history.on_iteration))
        if not plain.scale > 0:
            raise DataError(
                "The fixed terms fit the response exactly, which leaves no variance to estimate. "
                "Remove the random and smooth terms."
            )
        likelihood, b = widened(plain, is_penalized)
        design, data = likelihood.design, likelihood.data
        if groupings and data.in_memory:
            data = data.mapped(partial(sorted_by, groupings[0].code))
        data.expect_many_passes()
        sums = Sums.of(likelihood.replace(data=data), groupings)

        # Where they shift no determinant, or a smooth is among them, they are found with the modes.
        is_linear = likelihood.is_quadratic or is_penalized.any()
        method = self.method or ("REML" if is_linear else "ML")
        is_free = np.ones(len(b), dtype=bool) if likelihood.fixed is None else ~likelihood.fixed
        is_inner = is_free & (is_linear or method == "REML")
        diagonals = (
            diagonals[:, design.single.columns]
            * design.single.column_scale[design.single.columns] ** 2
        )
        diagonals = _per_coefficient(likelihood, diagonals)
        penalty = Penalty(np.flatnonzero(is_inner), diagonals[:, is_inner], method == "REML")

        zero = [np.zeros((each.width, each.levels)) for each in groupings]
        sums, expansion = sums.levelled(sums.expand([*zero, b[:, None]], "expected"))
        if groupings:
            check_identified(sums, expansion.gram, is_free & ~diagonals.any(axis=0))
        parameters, x, guess = first_guess(
            sums, expansion, penalty, is_free & ~is_inner, plain.scale
        )
        laplace, reach = Laplace(parameters), np.ones(len(x))
        parameters.split(reach).coefficients[:] = np.inf

        def record(at: Height) -> None:
            history.record(likelihood, at.expansion.effects[-1][:, 0], at.value)
            history.measures.append((at.value, -2 * at.expansion.value))

        search = Search(laplace, reach, data.count <= FEW_ROWS, record)
        is_scalar = [each.width for each in groupings] == [1] and not likelihood.response.is_bounded
        try:
            start = Height(x, -np.inf, np.zeros(len(x)), 0.0, expansion)
            at, hessian = _highest(laplace, search, start, guess)
            if method == "ML" and is_scalar and not is_linear:
                at, hessian, nodes = integrated_peak(laplace, search, at, hessian)
            else:
                (at, hessian), nodes = search.peak(at, hessian), 1
        except StalledError as error:
            raise Driver("The fit", history).failure(str(error)) from None
        step = newton_step(hessian, at.gradient)
        x = at.x + step * (at.gradient @ step < 1e-3)
        for part in parameters.split(x)[1:3]:
            part[abs(part) < ZERO] = 0
        posterior = Posterior(
            laplace, at._replace(x=x, value=at.value + at.gradient @ (x - at.x) / 2), hessian, nodes
        )
        return posterior.estimate(plain.replace(likelihood=likelihood, history=history))


def _highest(laplace: Laplace, search: Search, start: Height, guess: Array) -> tuple[Height, Array]:
    """Near the best of the peaks, which may be several if the data say little of some weight."""
    split = laplace.parameters.split

    def climb(search: Search, x: Array, near: Height) -> tuple[Height, Array]:
        if not np.isfinite((at := laplace(x, near, 0.1)).value):
            raise StalledError(
                "the conditional modes lie on the edge of what the family allows. Choose a link "
                "that keeps the mean in range."
            )
        return search.approach(at, guess, 1e-5)

    best, hessian = climb(search, start.x, start)
    errors = split(np.sqrt(abs(np.linalg.pinv(hessian).diagonal()))).weights
    is_vague = (errors > VAGUE) | (abs(split(best.x).weights) < 0.1)
    for k in np.flatnonzero(is_vague & (split(start.x).weights != 0) & search.is_small):
        for t in (0.1, split(start.x).weights[k] + 2):
            x = best.x.copy()
            if abs(abs(split(x).weights[k]) - t) < 0.5:
                continue
            split(x).weights[k] = t
            with suppress(StalledError):
                if (rival := climb(replace(search, on_step=lambda at: None), x, best))[
                    0
                ].value > best.value + 1e-4:
                    best, hessian = rival
    return best, hessian


def _per_coefficient(likelihood: Likelihood, diagonals: Array) -> Array:
    """Penalties over the working columns, as those of the coefficients."""
    design = likelihood.design
    return (
        np.reshape([design.per_coefficient(row) for row in diagonals], (-1, design.size))
        if len(diagonals)
        else np.zeros((0, design.size))
    )


def _check_response(likelihood: Likelihood) -> None:
    response, totals = likelihood.response, likelihood.data.totals
    if not response.has_likelihood:
        raise ModelError(
            f"Random effects need a likelihood, which the {response.name} family does not have. "
            "For extra variation, use 'negative_binomial' or add a random effect for each row."
        )
    if response.kind == "classes":
        raise ModelError(
            "A multinomial model would need a random effect for each class. Fit a binomial model "
            "for each class against the first, or use cov_type='cluster'."
        )
    whole_weights = not totals.fractional_weights if totals.weighted else None
    if reason := response.doubt(not totals.fractional_responses, whole_weights):
        raise DataError(
            f"Random effects rest on the {response.name} likelihood, and {reason}. Pass counts, or "
            "drop the random terms and use cov_type='cluster'."
        )
