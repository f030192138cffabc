"""Exact calculus on plain NumPy functions of one variable.

A function is traced into an expression, rewritten so that it keeps its digits in the tails,
differentiated or inverted, and compiled back into whole-array NumPy calls.
"""

from glmfit.algebra.calculus import compose, derivative
from glmfit.algebra.expression import Constant, Expr, X
from glmfit.algebra.inverse import interior_points, invert, limit
from glmfit.algebra.program import Program
from glmfit.algebra.rewrite import stabilize
from glmfit.algebra.trace import trace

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
