"""Exact calculus on plain NumPy functions.

A function is traced into an expression, rewritten so that it keeps its digits in the tails,
differentiated or inverted, and compiled back into whole-array NumPy calls.
"""

from glmfit.calculus.differentiation import compose, derivative, gradient, hessian, substitute
from glmfit.calculus.expression import Constant, Expr, Symbol, X
from glmfit.calculus.inverse import closed_inverse, interior_points, invert, limit
from glmfit.calculus.program import Program
from glmfit.calculus.rewrite import lift_branches, stabilize, terms_in
from glmfit.calculus.trace import of_data, trace, traceable

__all__ = [
    "Constant",
    "Expr",
    "Program",
    "Symbol",
    "X",
    "closed_inverse",
    "compose",
    "derivative",
    "gradient",
    "hessian",
    "interior_points",
    "invert",
    "lift_branches",
    "limit",
    "of_data",
    "stabilize",
    "substitute",
    "terms_in",
    "trace",
    "traceable",
]
