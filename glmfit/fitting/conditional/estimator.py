"""The estimator for strata(): maximum likelihood, given each set's number of cases."""

from dataclasses import dataclass

import numpy as np

from glmfit.chunks import Memory
from glmfit.errors import DataError, ModelError
from glmfit.fitting.conditional.likelihood import ConditionalLikelihood, Sets
from glmfit.fitting.estimate import Estimate, History
from glmfit.fitting.estimator import Estimator, MaximumLikelihood
from glmfit.fitting.likelihood import Likelihood
from glmfit.formula import Spec
from glmfit.response_models.conditional import Conditional
from glmfit.solvers import IRLS


@dataclass(frozen=True)
class ConditionalMaximum(Estimator):
    inner: Estimator
    grouping: int

    def __post_init__(self) -> None:
        if not (isinstance(self.inner, MaximumLikelihood) and isinstance(self.inner.solver, IRLS)):
            raise ModelError("strata() takes no penalty, and no gradient solver. Leave that out.")

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        response, data = Conditional(likelihood.response), likelihood.data
        assert isinstance(data, Memory)
        sets = Sets(data.rows, self.grouping)
        _check(sets)
        conditional = ConditionalLikelihood.of(sets, likelihood.design.layout, response)
        estimate = self.inner.fit(conditional, history, spec)
        count, idle = sets.is_present.sum(), (sets.is_present & ~sets.is_informative).sum()
        lacking = f", with {idle:,} lacking a case or a control and so giving no information"
        note = f"Matched sets: {count:,}{lacking if idle else ''}."
        return estimate.replace(notes=(note, *estimate.notes))


def _check(sets: Sets) -> None:
    rows, leaders = sets.rows, sets.leaders(sets.counted)
    if rows.frequency is not None:
        raise ModelError(
            "With strata(), freq_weights= could repeat either rows or sets. Give whole sets "
            "weights=, or count like rows of a set as cbind(cases, controls)."
        )
    if not sets.is_informative.any():
        raise DataError("No set of strata() has both a case and a control. Check its column.")
    if not np.allclose(sets.weights, sets.weights[leaders], rtol=1e-12, atol=0):
        raise DataError(
            "With strata(), weights are those of whole sets, but they vary within one. Give each "
            "row its set's weight, and count like rows as cbind(cases, controls)."
        )
    if rows.group is not None and np.any(rows.group != rows.group[leaders]):
        raise DataError("A set of strata() lies in several clusters. Give groups= of whole sets.")
