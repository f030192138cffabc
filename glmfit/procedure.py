"""From the arguments of `glm` to a result: which estimator runs, and which covariance follows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmfit.arrays import Array
from glmfit.data import Training
from glmfit.design import Design
from glmfit.errors import ConvergenceError, DataError, ModelError, check_choice, listing
from glmfit.families import FAMILIES, ExponentialFamily, LinkedFamily
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.fitting.firth import firth
from glmfit.fitting.start import given
from glmfit.fitting.textbook import textbook_ascent
from glmfit.fitting.theta import estimate_theta
from glmfit.inference import sandwich
from glmfit.inference.covariance import Covariance, check_size
from glmfit.inference.goodness import Goodness, history_frame
from glmfit.inference.model import Model
from glmfit.result import Fit
from glmfit.solvers import SOLVERS, GradientAscent, Solver

MOST_SQUARE_COLUMNS = 10_000
ON_BOUNDARY = (
    "The optimum is on the boundary: some fitted means are at the edge of what the family allows. "
    "Standard errors and tests assume an optimum inside it, so read them with care, or choose a "
    "link that keeps the mean in range."
)
POISSON_LIMIT = (
    "The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson "
    "fit. Use family='poisson' or 'quasipoisson'."
)


@dataclass(frozen=True)
class Procedure:
    family: Any
    estimates_theta: bool
    solver: Solver
    start: Any
    penalty: Any
    cov_type: str

    @classmethod
    def of(
        cls, family: Any, link: Any, solver: Any, start: Any, penalty: Any, cov_type: str
    ) -> Procedure:
        check_choice("cov_type", cov_type, sandwich.COV_TYPES)
        if not isinstance(solver, Solver):
            check_choice("solver", solver, SOLVERS)
            solver = SOLVERS[solver]
        estimates_theta = isinstance(family, str) and family == "negative_binomial"
        linked = linked_family("poisson" if estimates_theta else family, link)
        return cls(linked, estimates_theta, solver, start, penalty, cov_type)

    def check_roles(self, roles: Mapping[str, Any]) -> None:
        if ("groups" in roles) != (self.cov_type == "cluster"):
            raise ModelError("groups= and cov_type='cluster' go together. Pass both, or neither.")
        if "exposure" in roles and self.family.link.name not in ("log", "cloglog"):
            raise ModelError(
                f"exposure= multiplies the mean, which takes a log link, not {self.family.link.name}. "
                "Pass link='log', or use offset=."
            )

    def fit(self, training: Training, history: History) -> Fit:
        likelihood = likelihood_of(training, self.family)
        names = likelihood.family.coefficient_names(training.spec.names)
        try:
            with np.errstate(all="ignore"):
                estimate = self._estimate(likelihood, training, names, history)
                model = self._model(training, estimate)
        except NotConvergedError as error:
            raise ConvergenceError(str(error), history_frame(error.history, names)) from None
        return Fit(model, Goodness(estimate), (training, estimate))

    def _estimate(
        self, likelihood: Likelihood, training: Training, names: list[str], history: History
    ) -> Estimate:
        _check_size(likelihood)
        start, solver = self._start(names), self.solver
        if isinstance(solver, GradientAscent) and solver.learning_rate is not None:
            if self.estimates_theta or self.penalty:
                raise ModelError(
                    "A fixed learning_rate fits neither a penalty nor theta. Leave it out."
                )
            return textbook_ascent(likelihood, solver, start, history)
        predictor = None
        if start is not None:
            raw = likelihood.with_columns(Design(likelihood.columns.layout)).design
            predictor = given(raw, raw.to_model.T @ start)
        if self.penalty == "firth":
            return firth(likelihood, solver, predictor, history)
        estimate = maximize(likelihood, solver, predictor, history)
        return estimate_theta(estimate, solver) if self.estimates_theta else estimate

    def _start(self, names: list[str]) -> Array | None:
        start = self.start
        if start is None:
            return None
        try:
            if isinstance(start, Mapping) or (
                isinstance(start, pd.Series) and start.index.dtype != int
            ):
                start = [start[name] for name in names]
            values = np.array(start, dtype=float)
        except (KeyError, ValueError, TypeError):
            values = np.zeros(0)
        if values.shape != (len(names),) or np.isinf(values).any():
            raise ModelError(
                f"start must hold {len(names)} finite numbers, one for each of {listing(names)}. "
                "Or leave it out: no model needs it."
            )
        return np.nan_to_num(values)  # so that an earlier fit's params will do, aliased or not

    def _model(self, training: Training, estimate: Estimate) -> Model:
        likelihood = estimate.likelihood
        family, nobs = likelihood.family, round(training.source.totals.observations)
        is_aliased = family.per_coefficient(~likelihood.columns.layout.kept, False)
        rank, scale = len(is_aliased) - int(is_aliased.sum()), 1.0
        if likelihood.estimates_dispersion:
            scale = float(estimate.point.pearson / (nobs - rank)) if nobs > rank else np.nan

        clusters = None
        if self.cov_type == "classical":
            covariance = Covariance.inverse_information(estimate, scale)
        elif self.cov_type == "cluster":
            covariance, clusters = sandwich.clustered(estimate)
        else:
            covariance = sandwich.heteroskedastic(estimate, self.cov_type, nobs, rank)
        theta = getattr(family.family, "theta", np.inf) if self.estimates_theta else None
        return Model(
            training.spec,
            family,
            estimate.model_coefficients,
            is_aliased,
            covariance.mapped(likelihood.design.to_model.__matmul__),
            scale,
            nobs,
            training.dropped,
            len(estimate.history.steps),
            self.solver.name,
            self.cov_type,
            clusters,
            theta=theta,
            dependencies=estimate.dependencies,
            cone=estimate.cone,
            boundary=ON_BOUNDARY
            if estimate.on_boundary
            else POISSON_LIMIT
            if theta == np.inf
            else None,
            notes=estimate.notes,
        )


def linked_family(family: Any, link: Any) -> Any:
    if not isinstance(family, ExponentialFamily):
        if isinstance(family, str) and family.lower() == "tweedie":
            raise ModelError("The Tweedie family needs its power: glmfit.Tweedie(power=1.5).")
        check_choice("family", family, [*FAMILIES, "negative_binomial"])
        family = FAMILIES[family]
    return LinkedFamily.of(family, link)


def likelihood_of(training: Training, family: Any) -> Likelihood:
    source = training.source
    if not source.totals.rows:
        raise DataError("Every row has a weight of zero, or no trials. Some must be positive.")
    return Likelihood(source, Design(training.spec.layout, source.extents), family)


def _check_size(likelihood: Likelihood) -> None:
    design = likelihood.design
    if design.square_size > MOST_SQUARE_COLUMNS:
        raise DataError(
            f"The model has {design.square_size:,} coefficients besides those of its largest "
            f"factor, and the limit without a penalty is {MOST_SQUARE_COLUMNS:,}. Remove ID columns, "
            "merge rare levels, or pass penalty=glmfit.ElasticNet(...)."
        )
    check_size(design.size, design.square_size, "The information matrix")
