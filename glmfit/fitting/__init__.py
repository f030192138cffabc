"""From a family, a design and rows to estimates, including the cases where there are none."""

from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.estimate import Estimate, History
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import maximize

__all__ = ["Driver", "Estimate", "History", "Likelihood", "NotConvergedError", "maximize"]
