"""Derivatives and composition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations_with_replacement

from glmfit.calculus import functions as f
from glmfit.calculus.expression import (
    Call,
    Constant,
    Expr,
    Function,
    Product,
    Sum,
    Symbol,
    X,
    linear,
    transform,
)
from glmfit.calculus.rewrite import stabilize

STEP = 1e-5  # of a central difference


@dataclass(frozen=True)
class Implicit(Function):
    """The inverse of `forward`, where that has no closed form."""

    forward: Expr


def derivative(expr: Expr, variable: Symbol = X) -> Expr:
    @cache
    def d(node: Expr) -> Expr:
        if variable not in node.symbols:
            return Constant(0)
        if isinstance(node, Sum):
            return linear((d(term), k) for term, k in node.terms.items())
        if isinstance(node, Product):
            return linear((node / base * d(base), power) for base, power in node.factors.items())
        if not isinstance(node, Call):
            return Constant(1)
        if node.function == f.branch:
            test, above, below = node.children
            return d(above) if d(above) == d(below) else f.branch(test, d(above), d(below))
        return linear((slope * d(u), 1.0) for u, slope in _partials(node))

    return stabilize(d(expr))


def _partials(call: Call) -> list[tuple[Expr, Expr]]:
    """Each argument that can vary, with the function's derivative in it."""
    arguments = call.children
    if isinstance(call.function, Implicit):
        return [(arguments[0], 1 / compose(derivative(call.function.forward), call))]
    if call.function == f.log_sum_exp:
        return [(u, f.exp(u - call)) for u in arguments]
    if call.function == f.gamma_rise:
        order, u, n = arguments
        return [(u, f.gamma_rise(order + 1, u, n)), (n, f.log_gamma_derivative(order + 1, u + n))]
    if call.function == f.log_wright:
        i, k, z, alpha = arguments
        if i + k != Constant(2):
            return [
                (z, f.log_wright(i + 1, k, z, alpha)),
                (alpha, f.log_wright(i, k + 1, z, alpha)),
            ]
        # The series stops at second derivatives. Only Laplace's approximation wants a third.
        at = partial(f.log_wright, i, k)
        return [
            (z, (at(z + STEP, alpha) - at(z - STEP, alpha)) / (2 * STEP)),
            (alpha, (at(z, alpha * (1 + STEP)) - at(z, alpha * (1 - STEP))) / (2 * STEP * alpha)),
        ]
    return [(arguments[-1], f.DERIVATIVES[call.function](*arguments))]


def gradient(expr: Expr, variables: Sequence[Symbol]) -> list[Expr]:
    return [derivative(expr, variable) for variable in variables]


def hessian(expr: Expr, variables: Sequence[Symbol]) -> list[Expr]:
    """The upper triangle, row by row."""
    slopes = gradient(expr, variables)
    pairs = combinations_with_replacement(range(len(variables)), 2)
    return [derivative(slopes[i], variables[j]) for i, j in pairs]


def substitute(expr: Expr, replacements: Mapping[Symbol, Expr]) -> Expr:
    """Replace symbols, all at once."""
    return stabilize(transform(expr, lambda node: node, replacements))


def compose(outer: Expr, inner: Expr) -> Expr:
    """outer(inner(x))."""
    return substitute(outer, {X: inner})
