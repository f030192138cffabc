"""The elastic net as an estimator: at one alpha, or at the one that cross-validation chooses."""

from dataclasses import dataclass

import numpy as np

from glmfit.fitting import Estimate, Estimator, History, Likelihood, Method
from glmfit.formula import Spec
from glmfit.penalties.elastic_net.path import PathSolver
from glmfit.penalties.elastic_net.settings import (
    ElasticNet,
    ElasticNetCV,
    PenaltyShape,
    checked_alphas,
)
from glmfit.penalties.elastic_net.validation import cross_validate
from glmfit.response_models import ResponseModel


@dataclass(frozen=True)
class Penalized(Estimator):
    settings: ElasticNet
    has_errors = False

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        shape = PenaltyShape.of(self.settings, likelihood.design.layout.size, spec)
        return _fit_at(self.settings.alpha, likelihood, shape, history)


@dataclass(frozen=True)
class CrossValidated(Estimator):
    settings: ElasticNetCV
    has_errors, takes_groups = False, True

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        settings, trial = self.settings, likelihood
        shape = PenaltyShape.of(settings, likelihood.design.layout.size, spec)
        if likelihood.response.estimated:  # alphas are compared at a lightly penalized fit's theta
            light = PathSolver(likelihood, shape).largest_alpha / 100
            fitted = _fit_at(light, likelihood, shape, history).likelihood
            trial = likelihood.replace(response=fitted.response)
        alphas = (
            PathSolver(trial, shape).default_alphas()
            if settings.alphas is None
            else checked_alphas(settings.alphas)
        )
        validation = cross_validate(trial, settings, shape, alphas, history.on_iteration)
        alpha = validation.alpha_min if settings.choice == "min" else validation.alpha_1se
        estimate = _fit_at(alpha, likelihood, shape, history)
        penalty = f"{estimate.method.penalty} ({settings.choice} of {settings.folds} folds)"
        method = estimate.method._replace(penalty=penalty, validation=validation.table)
        return estimate.replace(method=method)


def _fit_at(
    alpha: float, likelihood: Likelihood, shape: PenaltyShape, history: History
) -> Estimate:
    def refit(response: ResponseModel, _: Estimate | None) -> Estimate:
        return PathSolver(likelihood.replace(response=response), shape).fit(alpha, history.branch())

    estimate, ratio = likelihood.response.fit(refit), shape.l1_ratio
    name = {0.0: "ridge", 1.0: "lasso"}.get(ratio, f"elastic net, l1_ratio {ratio:g}")
    return estimate.replace(
        method=Method("coordinate descent", f"{name}, alpha {alpha:.4g}", alpha),
        degrees_of_freedom=int(np.count_nonzero(estimate.model_coefficients)),
    )
