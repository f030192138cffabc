"""Generalized linear models from R formulas, with R's numbers."""

from glmfit import datasets, families, metrics
from glmfit.api import glm, logit
from glmfit.comparison import anova, table
from glmfit.engine import limit_threads
from glmfit.errors import (
    AliasingWarning,
    BoundaryWarning,
    ConvergenceError,
    DataError,
    FormulaError,
    GlmfitError,
    LoadError,
    ModelError,
    SeparationWarning,
)
from glmfit.families import ExponentialFamily, Link, NegativeBinomial, Tweedie
from glmfit.loading import load
from glmfit.penalties import ElasticNet, ElasticNetCV
from glmfit.regularization import Path, path
from glmfit.result import Fit
from glmfit.solvers import IRLS, GradientAscent, Newton

__version__ = "0.1.1"

__all__ = [
    "IRLS",
    "AliasingWarning",
    "BoundaryWarning",
    "ConvergenceError",
    "DataError",
    "ElasticNet",
    "ElasticNetCV",
    "ExponentialFamily",
    "Fit",
    "FormulaError",
    "GlmfitError",
    "GradientAscent",
    "Link",
    "LoadError",
    "ModelError",
    "NegativeBinomial",
    "Newton",
    "Path",
    "SeparationWarning",
    "Tweedie",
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
