"""Maximizers. Each sees only "coefficients -> value, score, information"."""

from glmfit.solvers.gradient import GradientAscent
from glmfit.solvers.newton import IRLS, Newton
from glmfit.solvers.objective import Iterate, Modified, Objective, Point, Solver, StalledError

SOLVERS: dict[str, Solver] = {"irls": IRLS(), "newton": Newton(), "gradient": GradientAscent()}

__all__ = [
    "IRLS",
    "SOLVERS",
    "GradientAscent",
    "Iterate",
    "Modified",
    "Newton",
    "Objective",
    "Point",
    "Solver",
    "StalledError",
]
