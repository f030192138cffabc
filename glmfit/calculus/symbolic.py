"""Expressions as SymPy objects, for display."""

import math
from collections.abc import Mapping
from typing import Any

from glmfit.calculus.expression import Call, Constant, Expr, Product, Sum
from glmfit.support.optional import require

type Symbolic = Any  # an expression or a matrix of SymPy's, which is optional and untyped


def to_sympy(expr: Expr, symbols: Mapping[Expr, Symbolic]) -> Symbolic:
    s = require("sympy", "derivation()")

    def log_gamma_derivative(order: Symbolic, u: Symbolic) -> Symbolic:
        return s.polygamma(order - 1, u) if order else s.loggamma(u)

    spellings = {
        "log1p": lambda u: s.log(1 + u),
        "softplus": lambda u: s.log(1 + s.exp(u)),
        "log_softplus": lambda u: s.log(s.log(1 + s.exp(u))),
        "sigmoid": lambda u: 1 / (1 + s.exp(-u)),
        "log1mexp": lambda u: s.log(1 - s.exp(u)),
        "log_cloglog_cdf": lambda u: s.log(1 - s.exp(-s.exp(u))),
        "cloglog_hazard": lambda u: s.exp(u) / (s.exp(s.exp(u)) - 1),
        "normal_cdf": lambda u: s.erfc(-u / s.sqrt(2)) / 2,
        "log_normal_cdf": lambda u: s.log(s.erfc(-u / s.sqrt(2)) / 2),
        "normal_quantile": lambda p: s.sqrt(2) * s.erfinv(2 * p - 1),
        "arctan": s.atan,
        "arcsin": s.asin,
        "arcsinh": s.asinh,
        "log_sum_exp": lambda *exponents: s.log(sum(map(s.exp, exponents))),
        "log_gamma_derivative": log_gamma_derivative,
        "gamma_rise": lambda k, u, n: log_gamma_derivative(k, u + n) - log_gamma_derivative(k, u),
        "absolute": s.Abs,
        "bessel_i": lambda order, u: s.besseli(order, u) * s.exp(-abs(u)),
        "branch": lambda u, above, below: s.Piecewise((above, u >= 0), (below, True)),
    }

    def number(value: float) -> Symbolic:
        square = s.Rational(value * value).limit_denominator(1000)
        if abs(square - value * value) <= 1e-14 * value * value:
            return s.sign(value) * s.sqrt(square)
        for k in (1, 2):  # as when tracing takes log(2) out of log(2 η)
            whole = round(math.exp(min(k * abs(value), 7)))
            if math.isclose(math.log(whole), k * abs(value), rel_tol=1e-14):
                return s.sign(value) * s.log(whole) / k
        return s.nsimplify(value, rational=True) if round(value, 6) == value else s.Float(value, 6)

    def convert(node: Expr) -> Symbolic:
        if isinstance(node, Constant):
            return number(node.value)
        if isinstance(node, Sum):
            terms = (number(k) * convert(term) for term, k in node.terms.items())
            return s.Add(number(node.constant), *terms)
        if isinstance(node, Product):
            return s.Mul(*(convert(base) ** number(power) for base, power in node.factors.items()))
        if isinstance(node, Call):
            name = node.function.name
            return (spellings.get(name) or getattr(s, name))(*map(convert, node.children))
        return symbols[node]

    return convert(expr)
