import math
import pickle

import mpmath
import numpy as np
import pytest
from scipy import special

from glmfit import ModelError
from glmfit.calculus import Program, X, compose, derivative, invert, trace
from tests.support import assert_close

# Each is written once, for NumPy and for mpmath.
FUNCTIONS = [
    lambda m, x: m.log(1 + m.exp(x)),
    lambda m, x: m.log(m.exp(x) - 1),
    lambda m, x: m.log(3 + 2 * m.exp(x) + m.exp(2 * x)),
    lambda m, x: m.log(m.cosh(x)),
    lambda m, x: m.log(m.sinh(x) / x),
    lambda m, x: m.exp(x) / (1 + m.exp(x)),
    lambda m, x: m.sqrt(1 + x**2) * m.tanh(x),
    lambda m, x: x**x + 2**-x,
    lambda m, x: (2 * x) ** -1.5 * m.log(x**3),
    lambda m, x: -m.log(m.cos(x / 3)) + m.sin(x) * m.tan(x / 4),
    lambda m, x: m.exp(2 * m.log(x) - x) / m.sqrt(3 / x),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derivatives_are_exact(function):
    expr, points = trace(lambda x: function(np, x), "f"), [0.3, 1.1, 3.7]
    for order in range(4):
        with mpmath.workdps(40):
            want = [mpmath.diff(lambda x: function(mpmath, x), p, order) for p in points]
        assert_close(Program(expr)(points), want, 1e-10)
        expr = derivative(expr)


@pytest.mark.parametrize(
    ("ours", "exact"),
    [
        (special.gammaln, mpmath.loggamma),
        (special.log_ndtr, lambda x: mpmath.log(mpmath.ncdf(x))),
        (special.erf, mpmath.erf),
        (lambda x: np.log(special.i0(x)), lambda x: mpmath.log(mpmath.besseli(0, x))),
    ],
)
def test_special_functions(ours, exact):
    second = Program(derivative(derivative(trace(ours, "f"))))
    assert_close(second([0.4, 2.5]), [mpmath.diff(exact, x, 2) for x in (0.4, 2.5)], 1e-9)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda x: np.log(1 + np.exp(x)),
        lambda x: np.log1p(np.exp(x)),
        lambda x: np.logaddexp(x, 0),
        lambda x: x + np.log(1 + np.exp(-x)),
        lambda x: -np.log(1 - 1 / (1 + np.exp(-x))),
        lambda x: -special.log_expit(-x),
        lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
        lambda x: np.where(x > 0, x + np.log1p(np.exp(-x)), np.log1p(np.exp(x))),
    ],
)
def test_every_spelling_of_softplus_is_one_expression(spelling):
    assert trace(spelling, "f") == trace(lambda x: np.logaddexp(0, x), "f")


def test_composition_substitutes_once():
    assert compose(-1 / X, 1 / X) == -X


@pytest.mark.parametrize(
    "function", [np.exp, lambda x: x**3 + x, lambda x: -x - np.exp(x), special.ndtr]
)
def test_inverse_round_trip(function):
    inverse, x = invert(trace(function, "f"), (-np.inf, np.inf)), np.linspace(-20, 3, 50)
    assert_close(Program(inverse)(function(x)), x, 1e-12)


def test_the_inverse_takes_the_root_in_its_domain():
    assert_close(Program(invert(X**2, (-np.inf, 0)))(9.0), -3, 1e-14)


@pytest.mark.parametrize("function", [math.exp, np.floor, np.sum, np.asarray, lambda x: max(x, 0)])
def test_what_cannot_be_traced_is_explained(function):
    with pytest.raises(ModelError, match="f cannot be differentiated"):
        trace(function, "f")


def test_expressions_pickle():
    expr = derivative(trace(lambda x: np.log1p(np.exp(x)) * x**0.5, "f"))
    assert pickle.loads(pickle.dumps(expr)) == expr
