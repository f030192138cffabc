"""Exact calculus on plain NumPy functions of one variable.

A function is traced into an expression, rewritten so that it keeps its digits in the tails,
differentiated or inverted, and compiled back into whole-array NumPy calls.
"""

from glmfit.calculus.differentiation import compose, derivative
from glmfit.calculus.expression import Constant, Expr, X
from glmfit.calculus.inverse import interior_points, invert, limit
from glmfit.calculus.program import Program
from glmfit.calculus.rewrite import stabilize
from glmfit.calculus.trace import trace

__all__ = [
    "Constant",
    "Expr",
    "Program",
    "X",
    "compose",
    "derivative",
    "interior_points",
    "invert",
    "limit",
    "stabilize",
    "trace",
]
