"""Estimators: from a likelihood to an estimate. The plain one is maximum likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmfit.design import Design
from glmfit.design.information import check_size
from glmfit.errors import DataError, ModelError, listing
from glmfit.fitting.estimate import Estimate, History, Method
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import Search, maximize
from glmfit.fitting.rank import LinearPredictor
from glmfit.fitting.start import given
from glmfit.formula import Spec
from glmfit.response_models import ResponseModel
from glmfit.solvers import IRLS, Newton, Solver
from glmfit.support.arrays import Array

MOST_SQUARE_COLUMNS = 10_000

type Start = Sequence[float] | Array | Mapping[str, float] | pd.Series


class Estimator(ABC):
    has_errors = True  # whether a covariance of its estimates would be honest
    takes_groups = False  # whether it has a use for groups= of its own

    @abstractmethod
    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        """The spec gives the names that any settings refer to."""


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    solver: Solver = IRLS()  # noqa: RUF009
    start: Start | None = None

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        check_width(likelihood)
        start, solver = self._predictor(likelihood, spec), self.solver

        def refit(response: ResponseModel, last: Estimate | None) -> Estimate:
            if last is None:
                return maximize(likelihood.replace(response=response), solver, start, history)
            # Near the optimum and under any link, the observed information converges fastest.
            warm = Newton(solver.tol, solver.max_iter) if isinstance(solver, IRLS) else solver
            nearby = last.likelihood.replace(response=response)
            point = nearby(last.coefficients, "expected")
            found = Search(nearby, warm, last.history.branch(), last.cone).run(
                point, point.information
            )
            return found.replace(dependencies=last.dependencies)

        return likelihood.response.fit(refit).replace(method=Method(solver.name))

    def _values(self, likelihood: Likelihood, spec: Spec | None) -> Array | None:
        """The start, as model coefficients."""
        start = self.start
        if start is None or spec is None:
            return None
        names = likelihood.response.coefficient_names(spec.names)
        # Estimates such as a constant θ are not in `params`, and start at 0.
        unlisted = [f"{name}:Intercept" for name in likelihood.response.optional]
        everything = names
        if isinstance(start, Sized) and len(start) < len(names):
            names = [name for name in names if name not in unlisted]
        try:
            is_named = isinstance(start, pd.Series) and start.index.dtype.kind != "i"
            if is_named or isinstance(start, Mapping):
                start = pd.Series(start)[names]
            values = np.array(start, dtype=float)
        except KeyError, ValueError, TypeError:
            values = np.zeros(0)
        if values.shape != (len(names),):
            raise ModelError(
                f"start must hold {len(names)} numbers, one for each of {listing(names)}. "
                "Or leave it out: no model needs it."
            )
        values = pd.Series(values, names).reindex(everything).to_numpy() if unlisted else values
        return np.where(np.isfinite(values), values, 0.0)  # so any earlier fit's params will do

    def _predictor(self, likelihood: Likelihood, spec: Spec | None) -> LinearPredictor | None:
        if (values := self._values(likelihood, spec)) is None:
            return None
        raw = likelihood.design.over(Design(likelihood.design.layout))
        return given(raw, raw.to_model.T @ values)


def check_width(likelihood: Likelihood) -> None:
    design = likelihood.design
    if design.square_size > MOST_SQUARE_COLUMNS:
        raise DataError(
            f"The model has {design.square_size:,} coefficients besides those of its largest "
            f"factor, and the limit without a penalty is {MOST_SQUARE_COLUMNS:,}. Remove ID "
            "columns, merge rare levels, absorb large factors as in y ~ x | a + b, or add an "
            "elastic-net penalty."
        )
    check_size(design.size, design.square_size, "The information matrix")
