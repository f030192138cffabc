"""Random effects and smooths: coefficients under a quadratic penalty, integrated out."""

from glmfit.penalties.quadratic.estimator import METHODS, MarginalLikelihood

__all__ = ["METHODS", "MarginalLikelihood"]
