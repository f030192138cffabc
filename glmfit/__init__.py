"""Generalized linear models from R formulas, with R's numbers."""

from typing import TYPE_CHECKING

from glmfit import datasets, errors, families, metrics
from glmfit.api.comparison import anova, table
from glmfit.api.fit import Fit
from glmfit.api.glm import glm, logit
from glmfit.api.loading import load
from glmfit.api.path import Path, path
from glmfit.chunks import limit_threads
from glmfit.errors import (
    AliasingWarning,
    BoundaryWarning,
    ConvergenceError,
    DataError,
    ExtrapolationWarning,
    FormulaError,
    GlmfitError,
    LoadError,
    MissingErrorWarning,
    ModelError,
    SeparationWarning,
)
from glmfit.families import ExponentialFamily, Link, NegativeBinomial, Tweedie
from glmfit.inference.covariance.survey import Survey
from glmfit.penalties import ElasticNet, ElasticNetCV
from glmfit.response_models import Hurdle, TracedModel, ZeroInflated
from glmfit.solvers import IRLS, GradientAscent, Newton

__version__ = "0.2.0"

__all__ = [
    "IRLS",
    "AliasingWarning",
    "BoundaryWarning",
    "ConvergenceError",
    "DataError",
    "ElasticNet",
    "ElasticNetCV",
    "ExponentialFamily",
    "ExtrapolationWarning",
    "Fit",
    "FormulaError",
    "GlmfitError",
    "GradientAscent",
    "Hurdle",
    "Link",
    "LoadError",
    "MissingErrorWarning",
    "ModelError",
    "NegativeBinomial",
    "Newton",
    "Path",
    "SeparationWarning",
    "Survey",
    "TracedModel",
    "Tweedie",
    "ZeroInflated",
    "anova",
    "datasets",
    "families",
    "glm",
    "limit_threads",
    "load",
    "logit",
    "metrics",
    "path",
    "table",
]

if not TYPE_CHECKING:  # to a type checker, it would make every name valid

    def __getattr__(name):
        raise errors.unknown_attribute("glmfit", name)
