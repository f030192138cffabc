"""Exponential families and links. Nothing here sees a design matrix."""

from glmfit.families.builtin import (
    NegativeBinomial,
    Tweedie,
    bernoulli,
    binomial,
    categorical,
    gamma,
    gaussian,
    inverse_gaussian,
    poisson,
    quasibinomial,
    quasipoisson,
)
from glmfit.families.exponential import FAMILIES, ExponentialFamily
from glmfit.families.links import LINKS, Link
from glmfit.families.vector import VectorFamily

__all__ = [
    "FAMILIES",
    "LINKS",
    "ExponentialFamily",
    "Link",
    "NegativeBinomial",
    "Tweedie",
    "VectorFamily",
    "bernoulli",
    "binomial",
    "categorical",
    "gamma",
    "gaussian",
    "inverse_gaussian",
    "poisson",
    "quasibinomial",
    "quasipoisson",
]
