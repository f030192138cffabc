"""From the arguments of `glm` to a result: which estimator runs on which likelihood."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmfit.api.fit import Fit
from glmfit.chunks import serial_blas
from glmfit.data import Request, Training
from glmfit.design import Design
from glmfit.errors import ConvergenceError, DataError, ModelError, check_choice, listing
from glmfit.families import FAMILIES, ExponentialFamily, LinkedFamily
from glmfit.families.multiclass import MULTICLASS, Multiclass
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError, maximize
from glmfit.fitting.firth import firth
from glmfit.fitting.multiclass import likelihood_for
from glmfit.fitting.start import given
from glmfit.fitting.textbook import textbook_ascent
from glmfit.fitting.theta import estimate_theta, refitting
from glmfit.inference.conclusion import conclude
from glmfit.inference.covariance.matrix import check_size
from glmfit.inference.covariance.sandwich import COV_TYPES
from glmfit.inference.goodness import Goodness, history_frame
from glmfit.penalties import (
    CrossValidation,
    ElasticNet,
    ElasticNetCV,
    PathSolver,
    PenaltyShape,
    cross_validate,
)
from glmfit.penalties.elastic_net.settings import checked_alphas
from glmfit.solvers import SOLVERS, GradientAscent, Solver
from glmfit.support.arrays import Array

MOST_SQUARE_COLUMNS = 10_000


@contextmanager
def fitting() -> Iterator[list[str]]:
    """Around any fit. Gives a list for the coefficients' names, which a failure will need."""
    names: list[str] = []
    try:
        with serial_blas, np.errstate(all="ignore"):
            yield names
    except NotConvergedError as error:
        raise ConvergenceError(str(error), history_frame(error.history, names)) from None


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
        cls,
        family: Any,
        link: Any,
        solver: Any = "irls",
        start: Any = None,
        penalty: Any = None,
        cov_type: str = "classical",
    ) -> Procedure:
        check_choice("cov_type", cov_type, COV_TYPES)
        if not isinstance(solver, Solver):
            check_choice("solver", solver, SOLVERS)
            solver = SOLVERS[solver]
        if isinstance(penalty, ElasticNet) and penalty.alpha == 0:
            penalty = None
        estimates_theta = isinstance(family, str) and family == "negative_binomial"
        linked = linked_family("poisson" if estimates_theta else family, link)
        procedure = cls(linked, estimates_theta, solver, start, penalty, cov_type)
        procedure._check()
        return procedure

    @property
    def is_net(self) -> bool:
        return isinstance(self.penalty, ElasticNet | ElasticNetCV)

    @property
    def is_textbook(self) -> bool:
        return isinstance(self.solver, GradientAscent) and self.solver.learning_rate is not None

    def _check(self) -> None:
        if not (self.penalty is None or self.is_net or self.penalty == "firth"):
            raise ModelError(
                f"penalty={self.penalty!r} is not known. Use 'firth', glmfit.ElasticNet(alpha, "
                "l1_ratio) or glmfit.ElasticNetCV()."
            )
        if self.is_net and (
            self.cov_type != "classical" or self.solver != SOLVERS["irls"] or self.start is not None
        ):
            raise ModelError(
                "An elastic net has its own solver and no standard errors. Leave out solver=, "
                "start= and cov_type=."
            )
        if self.is_textbook and (self.estimates_theta or self.penalty):
            raise ModelError(
                "A fixed learning_rate fits neither a penalty nor theta. Leave it out."
            )
        if self.penalty == "firth" and (
            self.estimates_theta or getattr(self.solver, "batch_size", None)
        ):
            raise ModelError(
                "penalty='firth' takes neither batch_size nor an estimated theta. Leave out the "
                "one, or fix the other with NegativeBinomial(theta)."
            )

    def request(
        self, formula: str, caller: Mapping[str, Any], missing: str, event: Any, **roles: Any
    ) -> Request:
        roles = {role: value for role, value in roles.items() if value is not None}
        has_folds = isinstance(self.penalty, ElasticNetCV)
        if ("groups" in roles) != (self.cov_type == "cluster") and not has_folds:
            raise ModelError(
                "groups= and cov_type='cluster' go together. Pass both, or neither. Alone, groups= "
                "serves only the folds of an ElasticNetCV."
            )
        if "exposure" in roles and self.family.link.known_as not in ("log", "cloglog"):
            raise ModelError(
                "exposure= multiplies the mean, which takes a log link, not "
                f"{self.family.link.name}. Pass link='log', or use offset=."
            )
        return Request(formula, caller, roles, missing, event, self.family.family)

    def likelihood(self, training: Training) -> Likelihood:
        family, source = self.family, training.source
        if isinstance(family, Multiclass):
            family = family.with_classes(training.spec.response.labels or [])
        return likelihood_for(source, Design(training.spec.layout, source.extents), family)

    def fit(self, training: Training, history: History, names: list[str]) -> Fit:
        likelihood = self.likelihood(training)
        names += likelihood.family.coefficient_names(training.spec.names)
        validation, alpha = None, None
        if self.is_net:
            estimate, alpha, validation = self._net(likelihood, training, history)
        else:
            estimate = self._maximum(likelihood, self._start(names), history)
        model = conclude(
            training, estimate, None if self.is_net else self.cov_type, self.estimates_theta
        )
        model = replace(
            model,
            solver="coordinate descent" if self.is_net else self.solver.name,
            penalty=self._describe_penalty(alpha),
            alpha=alpha,
        )
        return Fit(model, Goodness(estimate), (training, estimate), validation)

    def _maximum(self, likelihood: Likelihood, start: Array | None, history: History) -> Estimate:
        check_width(likelihood)
        if self.is_textbook:
            assert isinstance(self.solver, GradientAscent)
            return textbook_ascent(likelihood, self.solver, start, history)
        predictor = None
        if start is not None:
            raw = likelihood.with_columns(Design(likelihood.columns.layout)).design
            predictor = given(raw, raw.to_model.T @ start)
        if self.penalty == "firth":
            return firth(likelihood, self.solver, predictor, history)
        estimate = maximize(likelihood, self.solver, predictor, history)
        return (
            estimate_theta(estimate, refitting(self.solver)) if self.estimates_theta else estimate
        )

    def _net(
        self, likelihood: Likelihood, training: Training, history: History
    ) -> tuple[Estimate, float, CrossValidation | None]:
        settings, validation = self.penalty, None
        shape = PenaltyShape.of(settings, training.spec)

        def fit_at(alpha: float, net: PathSolver) -> Estimate:
            def refit(_: Estimate, family: Any) -> Estimate:
                return PathSolver(likelihood.replace(family=family), shape).fit(alpha, history)

            estimate = net.fit(alpha, history)
            return estimate_theta(estimate, refit) if self.estimates_theta else estimate

        net = PathSolver(likelihood, shape)
        if isinstance(settings, ElasticNet):
            return fit_at(settings.alpha, net), settings.alpha, None
        chooser = net
        if self.estimates_theta:  # alphas are compared at the theta of a lightly penalized fit
            family = fit_at(net.largest_alpha / 100, net).likelihood.family
            chooser = PathSolver(likelihood.replace(family=family), shape)
        alphas = (
            chooser.default_alphas() if settings.alphas is None else checked_alphas(settings.alphas)
        )
        trial = likelihood.replace(family=chooser.likelihood.family)
        validation = cross_validate(trial, settings, shape, alphas, history.on_iteration)
        alpha = validation.alpha_min if settings.choice == "min" else validation.alpha_1se
        return fit_at(alpha, net), alpha, validation

    def _describe_penalty(self, alpha: float | None) -> str | None:
        if alpha is None:
            return self.penalty and "Firth's (Jeffreys' prior)"
        ratio = self.penalty.l1_ratio
        name = {0: "ridge", 1: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
        if isinstance(self.penalty, ElasticNetCV):
            return (
                f"{name}, alpha {alpha:.4g} ({self.penalty.choice} of {self.penalty.folds} folds)"
            )
        return f"{name}, alpha {alpha:.4g}"

    def _start(self, names: list[str]) -> Array | None:
        start = self.start
        if start is None:
            return None
        try:
            named = isinstance(start, pd.Series) and start.index.dtype.kind != "i"
            if named or isinstance(start, Mapping):
                start = [start[name] for name in names]
            values = np.array(start, dtype=float)
        except (KeyError, ValueError, TypeError):
            values = np.zeros(0)
        if values.shape != (len(names),):
            raise ModelError(
                f"start must hold {len(names)} numbers, one for each of {listing(names)}. "
                "Or leave it out: no model needs it."
            )
        return np.where(np.isfinite(values), values, 0.0)  # so any earlier fit's params will do


def linked_family(family: Any, link: Any) -> Any:
    if not isinstance(family, ExponentialFamily):
        if isinstance(family, str) and family.lower() == "tweedie":
            raise ModelError("The Tweedie family needs its power: glmfit.Tweedie(power=1.5).")
        check_choice("family", family, [*FAMILIES, "negative_binomial", *MULTICLASS])
        if family in MULTICLASS:
            return MULTICLASS[family](link)
        family = FAMILIES[family]
    return LinkedFamily.of(family, link)


def check_width(likelihood: Likelihood) -> None:
    design = likelihood.design
    if design.square_size > MOST_SQUARE_COLUMNS:
        raise DataError(
            f"The model has {design.square_size:,} coefficients besides those of its largest "
            f"factor, and the limit without a penalty is {MOST_SQUARE_COLUMNS:,}. Remove ID "
            "columns, merge rare levels, or add an elastic-net penalty."
        )
    check_size(design.size, design.square_size, "The information matrix")
