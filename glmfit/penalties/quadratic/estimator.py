"""The penalty's weights, and the coefficients, that maximize the marginal likelihood."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import get_args

import numpy as np

from glmfit.design.information import check_size
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Estimate, Estimator, History, Likelihood, MaximumLikelihood
from glmfit.fitting.driver import Driver
from glmfit.fitting.marginal import Integration
from glmfit.formula import Spec
from glmfit.penalties.quadratic.groupings import Grouping, groupings_of
from glmfit.penalties.quadratic.identification import check_identified
from glmfit.penalties.quadratic.laplace import Laplace
from glmfit.penalties.quadratic.limits import LimitDetector, best_of_limits
from glmfit.penalties.quadratic.optimum import optimum
from glmfit.penalties.quadratic.posterior import Posterior
from glmfit.penalties.quadratic.search import Height
from glmfit.penalties.quadratic.start import (
    arranged,
    first_guess,
    penalty_diagonals,
    penalty_of,
    widened,
)
from glmfit.penalties.quadratic.sums import Sums
from glmfit.solvers import StalledError
from glmfit.support.arrays import Array

METHODS = get_args(Integration.__value__)
MOST_COEFFICIENTS = 2_000
BLURRED = 0.02  # the rounding error of a log-likelihood
PERFECT = 1e-8  # a share of the deviance


@dataclass(frozen=True)
class MarginalLikelihood(Estimator):
    method: str | None = None

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        assert spec is not None
        if spec.formula.grouped.random:
            _check_response(likelihood)
        _check_weights(likelihood)
        if likelihood.design.size > MOST_COEFFICIENTS:
            raise DataError(
                f"The model has {likelihood.design.size:,} coefficients, and the limit with random "
                f"or smooth terms is {MOST_COEFFICIENTS:,}. Make a large factor a random term."
            )
        groupings = groupings_of(spec, likelihood.data, prod(likelihood.response.effect_shape))
        diagonals = penalty_diagonals(spec)
        check_size(sum(g.levels * g.width for g in groupings), likelihood.design.size, "Z'WX")
        is_penalized = diagonals.sum(axis=0) > 0
        narrow = likelihood.keeping(~is_penalized) if is_penalized.any() else likelihood
        plain = MaximumLikelihood().fit(narrow, history)
        return best_of_limits(plain, partial(self._from, spec, groupings, diagonals))

    def _from(
        self, spec: Spec, groupings: list[Grouping], diagonals: Array, plain: Estimate
    ) -> Estimate:
        likelihood, b = widened(plain, diagonals.sum(axis=0) > 0)
        history = History(plain.history.on_iteration)

        # Where they shift no determinant, or a smooth is among them, they are found with the modes.
        is_linear = likelihood.is_quadratic or bool(diagonals.size)
        method = self.method or ("REML" if is_linear else "ML")
        penalty = penalty_of(likelihood, diagonals, is_linear, method == "REML")
        sums = Sums.of(likelihood.replace(data=arranged(likelihood.data, groupings)), groupings)
        zero = [np.zeros((each.width, each.levels)) for each in groupings]
        sums, expansion = sums.levelled(sums.expand([*zero, b[:, None]], "expected"))
        check_identified(sums, expansion, penalty)
        parameters, x, guess = first_guess(sums, expansion, penalty, plain.scale)
        limits = LimitDetector(plain, sums)

        def record(at: Height) -> None:
            history.record(likelihood, at.expansion.effects[-1][:, 0], at.value)
            history.measures.append((at.value, -2 * at.expansion.value))
            limits.on_step(at)

        is_scalar = [each.width for each in groupings] == [1] and not likelihood.response.is_bounded
        laplace, start = Laplace(parameters), Height(x, -np.inf, 0 * x, 0.0, expansion)
        try:
            found = optimum(
                laplace, start, guess, method == "ML" and is_scalar and not is_linear, record
            )
        except StalledError as error:
            raise Driver("The fit", history).failure(str(error)) from None
        limits.look(found.at.expansion.effects)
        is_perfect = abs(found.at.expansion.value) < PERFECT * abs(expansion.value)
        if is_perfect and likelihood.response.can_separate:
            raise DataError(
                "The random or smooth terms predict the response perfectly, so their variance has "
                "no finite estimate. Remove one, or add data."
            )
        if found.at.rounding > BLURRED:
            raise DataError(
                "The variation within groups is lost in rounding beside that between them, "
                "or beside the mean. Centre the response, or absorb the groups, as in y ~ x | g."
            )
        return Posterior(laplace, *found).estimate(
            plain.replace(likelihood=likelihood, history=history)
        )


def _check_response(likelihood: Likelihood) -> None:
    response = likelihood.response
    if not response.has_likelihood:
        raise ModelError(
            f"Random effects need a likelihood, which the {response.name} family does not have. "
            "For extra variation, use 'negative_binomial' or add a random effect for each row."
        )
    if reason := likelihood.doubt:
        raise DataError(
            f"Random effects rest on the {response.name} likelihood, and {reason}. Pass counts, or "
            "drop the random terms and use cov_type='cluster'."
        )


def _check_weights(likelihood: Likelihood) -> None:
    """Sampling weights would pass for many times the data, and so for evidence of every wiggle."""
    response, totals = likelihood.response, likelihood.data.totals
    are_large = totals.fractional_weights and totals.weight > 2 * totals.observations
    if are_large and response.doubt(not totals.fractional_responses, False):
        raise DataError(
            f"With the {response.name} family, a smooth would take these weights for counts, and "
            "fit the noise. Use a quasi family, or ns(x, 4)."
        )
