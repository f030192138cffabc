"""From a response model, columns and rows to estimates, even where there are none."""

from glmfit.fitting.choice import likelihood_for
from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.estimate import Estimate, History, Method
from glmfit.fitting.estimator import Estimator, MaximumLikelihood
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import maximize

__all__ = [
    "Driver",
    "Estimate",
    "Estimator",
    "History",
    "Likelihood",
    "MaximumLikelihood",
    "Method",
    "NotConvergedError",
    "likelihood_for",
    "maximize",
]
