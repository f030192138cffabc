"""The elastic net: one fit, a path of them, and the choice among them."""

from glmfit.penalties.elastic_net.path import PathSolver
from glmfit.penalties.elastic_net.settings import ElasticNet, ElasticNetCV, PenaltyShape
from glmfit.penalties.elastic_net.validation import CrossValidation, cross_validate

__all__ = [
    "CrossValidation",
    "ElasticNet",
    "ElasticNetCV",
    "PathSolver",
    "PenaltyShape",
    "cross_validate",
]
