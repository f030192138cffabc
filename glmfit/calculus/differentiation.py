"""Derivatives and composition."""

from dataclasses import dataclass

from glmfit.calculus import functions as f
from glmfit.calculus.expression import (
    Call,
    Constant,
    Expr,
    Function,
    Product,
    Sum,
    X,
    linear,
    transform,
)
from glmfit.calculus.rewrite import stabilize


@dataclass(frozen=True)
class Implicit(Function):
    """The inverse of `forward`, where that has no closed form."""

    forward: Expr


def derivative(expr: Expr) -> Expr:
    return stabilize(_differentiate(expr))


def compose(outer: Expr, inner: Expr) -> Expr:
    """outer(inner(x))."""
    return stabilize(transform(outer, lambda node: node, inner))


def _differentiate(expr: Expr) -> Expr:
    if isinstance(expr, Sum):
        return linear((_differentiate(term), k) for term, k in expr.terms.items())
    if isinstance(expr, Product):
        return linear(
            (expr / base * _differentiate(base), power) for base, power in expr.factors.items()
        )
    if not isinstance(expr, Call):
        return Constant(expr == X)
    if expr.function == f.branch:
        test, above, below = expr.children
        return f.branch(test, _differentiate(above), _differentiate(below))
    if isinstance(expr.function, Implicit):
        outer = 1 / compose(derivative(expr.function.forward), expr)
    else:
        outer = f.DERIVATIVES[expr.function](*expr.children)
    return outer * _differentiate(expr.children[-1])
