"""Record what a plain NumPy function does to its arguments."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from glmfit.calculus import functions as f
from glmfit.calculus.expression import Constant, Expr, Function, Symbol, X
from glmfit.calculus.rewrite import lift_branches
from glmfit.errors import ModelError
from glmfit.support.arrays import Array


def _power(base: Expr, exponent: Expr) -> Expr:
    if isinstance(exponent, Constant):
        return base**exponent.value
    return f.exp(exponent * f.log(base))


def _absolute(u: Expr) -> Expr:
    return f.where_nonnegative(u, u, -u)


def _maximum(u: Expr, v: Expr) -> Expr:
    return f.where_nonnegative(u - v, u, v)


def _minimum(u: Expr, v: Expr) -> Expr:
    return f.where_nonnegative(u - v, v, u)


def _bessel(order: Expr | float, u: Expr) -> Expr:
    return f.bessel_i(order, u) * f.exp(_absolute(u))


# By the name of the ufunc, in NumPy or scipy.special.
UFUNCS: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda u: u,
    "reciprocal": lambda u: 1 / u,
    "power": _power,
    "float_power": _power,
    "square": lambda u: u**2,
    "sqrt": lambda u: u**0.5,
    "cbrt": lambda u: f.where_nonnegative(u, u ** (1 / 3), -((-u) ** (1 / 3))),
    "hypot": lambda u, v: (u**2 + v**2) ** 0.5,
    "exp": f.exp,
    "exp2": lambda u: f.exp(u * math.log(2)),
    "expm1": lambda u: f.exp(u) - 1,
    "exprel": lambda u: (f.exp(u) - 1) / u,
    "log": f.log,
    "log2": lambda u: f.log(u) / math.log(2),
    "log10": lambda u: f.log(u) / math.log(10),
    "log1p": f.log1p,
    "logaddexp": lambda u, v: u + f.softplus(v - u),
    "xlogy": lambda u, v: u * f.log(v),
    "xlog1py": lambda u, v: u * f.log1p(v),
    "cosh": lambda u: (f.exp(u) + f.exp(-u)) / 2,
    "sinh": lambda u: (f.exp(u) - f.exp(-u)) / 2,
    "tanh": lambda u: 2 * f.sigmoid(2 * u) - 1,
    "arctanh": lambda u: (f.log1p(u) - f.log1p(-u)) / 2,
    "arcsinh": f.arcsinh,
    "sin": f.sin,
    "cos": f.cos,
    "tan": f.tan,
    "arcsin": f.arcsin,
    "arccos": lambda u: math.pi / 2 - f.arcsin(u),
    "arctan": f.arctan,
    "absolute": _absolute,
    "fabs": _absolute,
    "maximum": _maximum,
    "minimum": _minimum,
    "expit": f.sigmoid,
    "log_expit": lambda u: -f.softplus(-u),
    "logit": f.INVERSES[f.sigmoid],
    "ndtr": f.normal_cdf,
    "log_ndtr": f.log_normal_cdf,
    "ndtri": f.normal_quantile,
    "erf": lambda u: 2 * f.normal_cdf(u * math.sqrt(2)) - 1,
    "erfc": lambda u: 2 * f.normal_cdf(-u * math.sqrt(2)),
    "gammaln": f.log_gamma,
    "loggamma": f.log_gamma,
    "gamma": lambda u: f.exp(f.log_gamma(u)),
    "betaln": lambda u, v: f.log_gamma(u) + f.log_gamma(v) - f.log_gamma(u + v),
    "psi": lambda u: f.log_gamma_derivative(1, u),
    "i0": lambda u: _bessel(0, u),
    "i1": lambda u: _bessel(1, u),
    "i0e": lambda u: f.bessel_i(0, u),
    "i1e": lambda u: f.bessel_i(1, u),
}
# Given u - v: what is tested for being >= 0, and whether the comparison holds where it is.
COMPARISONS: dict[str, Callable[[Expr], tuple[Expr, bool]]] = {
    "greater_equal": lambda gap: (gap, True),
    "less": lambda gap: (gap, False),
    "less_equal": lambda gap: (-gap, True),
    "greater": lambda gap: (-gap, False),
    "equal": lambda gap: (-f.absolute(gap), True),
    "not_equal": lambda gap: (-f.absolute(gap), False),
}


class UntraceableError(Exception):
    pass


@dataclass(frozen=True)
class Comparison:
    """The test `(excess >= 0) == holds`, which only np.where may read."""

    excess: Expr
    holds: bool
    is_exact: bool  # as for data. A smooth function may take either side of a tie.

    def choose(self, if_true: Expr, if_false: Expr) -> Expr:
        sides = (if_true, if_false) if self.holds else (if_false, if_true)
        exact = self.is_exact and self.excess.symbols
        return (f.branch if exact else f.where_nonnegative)(self.excess, *sides)

    def __bool__(self) -> NoReturn:
        raise UntraceableError("it branches with `if`, `max` or `min`; use np.where or np.maximum")


class Tracer(NDArrayOperatorsMixin):
    """Stands in for an array, and builds an expression instead of numbers."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Tracer | Comparison:
        name, operands = ufunc.__name__, [_expression(value) for value in inputs]
        if name in COMPARISONS:
            gap = operands[0] - operands[1]
            is_exact = name in ("equal", "not_equal") or X not in gap.symbols
            return Comparison(*COMPARISONS[name](gap), is_exact)
        if name not in UFUNCS or method != "__call__":
            raise UntraceableError(f"it calls {name}, which has no known derivative")
        return Tracer(UFUNCS[name](*operands))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[object],
        options: object,
    ) -> Tracer | float:
        name = function.__name__
        if name == "where" and isinstance(arguments[0], Comparison):
            _, above, below = arguments
            return Tracer(arguments[0].choose(_expression(above), _expression(below)))
        if name in ("zeros_like", "ones_like"):
            return float(name == "ones_like")
        if name == "i0":
            return Tracer(UFUNCS[name](self.expr))
        raise UntraceableError(f"it calls np.{name}, which has no known derivative")

    def __getattr__(self, name: str) -> Callable[[], Tracer]:
        """On an array of tracers, np.exp calls each one's `exp`."""
        if name not in UFUNCS:
            raise AttributeError(f"it uses .{name}, which has no known derivative")
        return lambda: Tracer(UFUNCS[name](self.expr))

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise UntraceableError("it converts its argument to an array; use the argument as it is")

    def __float__(self) -> NoReturn:
        raise UntraceableError("it converts its argument to a float; use np.exp, not math.exp")


def _expression(value: object) -> Expr:
    return value.expr if isinstance(value, Tracer) else Constant(cast(float, value))


def traceable(function: Function, *arguments: object) -> Tracer | ArrayLike:
    """One of the calculus's own functions, called on arrays or in a function that is traced."""
    if any(isinstance(argument, Tracer) for argument in arguments):
        return Tracer(function(*map(_expression, arguments)))
    return function.compute(*arguments)


def of_data(function: Callable[[Array], Array | float], data: Expr) -> Expr:
    """A function that is never differentiated, and so may be any code at all."""

    def compute(values: Array) -> Array:
        flat = function(np.atleast_1d(values)) + np.zeros(np.size(values))
        return flat.reshape(np.shape(values))

    return Function("of_data", compute)(data)


def trace(function: Callable[..., object], name: str, arguments: Sequence[Symbol] = (X,)) -> Expr:
    """The expression that a function computes. `name` says in an error which function it was."""
    try:
        return lift_branches(_expression(function(*map(Tracer, arguments))))
    except (UntraceableError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise ModelError(
            f"{name} cannot be differentiated: {error}. Write it with arithmetic and smooth "
            "elementwise functions of NumPy or scipy.special, such as np.exp and np.log1p."
        ) from None
