import math
import pickle
from itertools import combinations_with_replacement, product

import mpmath
import numpy as np
import pytest
from scipy import special

from glmfit import ModelError
from glmfit.calculus import (
    Program,
    Symbol,
    X,
    closed_inverse,
    compose,
    derivative,
    invert,
    polygamma,
    substitute,
    trace,
)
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


A, B, C, Y = map(Symbol, "abcy")


def zero_inflated(eta, log_theta, logit_zero, y):
    theta, log_total = np.exp(log_theta), np.logaddexp(eta, log_theta)
    at_zero = theta * (log_theta - log_total)
    count = at_zero + y * (eta - log_total) - np.log(y + theta) - special.betaln(y + 1, theta)
    return np.where(y == 0, np.logaddexp(logit_zero, at_zero), count) - np.logaddexp(0, logit_zero)


def exact_zero_inflated(eta, log_theta, logit_zero, y):
    theta, zero = mpmath.exp(log_theta), 1 / (1 + mpmath.exp(-logit_zero))
    p = theta / (theta + mpmath.exp(eta))
    count = mpmath.binomial(y + theta - 1, y) * p**theta * (1 - p) ** y
    return mpmath.log(zero * (y == 0) + (1 - zero) * count)


@pytest.mark.parametrize("point", [(0.4, 1.1, -0.7), (2.0, -3.0, 5.0), (1.0, 16.0, -2.0)])
def test_partial_derivatives_to_the_third_order(point):
    exprs = {(): trace(zero_inflated, "f", (A, B, C, Y))}
    for order in (1, 2, 3):
        for path in combinations_with_replacement(range(3), order):
            exprs[path] = derivative(exprs[path[:-1]], (A, B, C)[path[-1]])
    program = Program(*exprs.values(), inputs=(A, B, C, Y))
    for y in (0, 4):
        with mpmath.workdps(30):
            want = [
                mpmath.diff(
                    lambda *at, y=y: exact_zero_inflated(*at, y), point, [*map(p.count, range(3))]
                )
                for p in exprs
            ]
        assert_close(program.stacked(*point, y), want, 1e-10, 1e-13)


def test_any_input_may_be_a_scalar():
    inputs, point = (A, B, C, Y), (0.4, 1.1, -0.7, 3.0)
    program = Program(trace(zero_inflated, "f", inputs), inputs=inputs)
    for is_array in product((False, True), repeat=4):
        given = [np.full(3, x) if array else x for x, array in zip(point, is_array, strict=True)]
        (value,) = program.run(*given)
        assert np.shape(value) == (3,) * any(is_array)
        assert_close(value, exact_zero_inflated(*point), 1e-13)
        assert all(np.all(x == was) for x, was in zip(given, point, strict=True))


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal", "not_equal"])
def test_comparisons_of_data_keep_their_ties(name):
    def choose(y):
        return np.where(getattr(np, name)(y, 1), y, -y - 1)

    y = np.arange(3.0)
    assert Program(trace(choose, "f", [Y]), inputs=[Y])(y).tolist() == choose(y).tolist()


def test_symbols_are_replaced_all_at_once():
    assert substitute(A / B, {A: B, B: A}) == B / A


@pytest.mark.parametrize("order", range(5))
def test_derivatives_of_log_gamma_and_their_rises(order):
    def exact(u):
        return mpmath.psi(order - 1, u) if order else mpmath.loggamma(u)

    u = np.geomspace(1e-4, 1e13, 120)
    with mpmath.workdps(40):
        want = [(exact(x), exact(x + 3) - exact(x)) for x in map(mpmath.mpf, u[::5])]
    assert_close(polygamma.log_gamma_derivative(order, u)[::5], [w[0] for w in want], 1e-13)
    assert_close(polygamma.rise(order, u, 3.0)[::5], [w[1] for w in want], 1e-12)


@pytest.mark.parametrize("size", [100, 2000, polygamma.MANY])
def test_the_first_three_together_are_right_at_any_length(size):
    u = np.geomspace(1e-4, 1e13, size)
    u.flags.writeable = False
    some = slice(None, None, size // 25)
    with mpmath.workdps(40):
        want = [(mpmath.loggamma(x), mpmath.psi(0, x), mpmath.psi(1, x)) for x in u[some]]
    for found, exact in zip(polygamma.first_three(u), np.array(want, float).T, strict=True):
        assert found[some] == pytest.approx(exact, rel=1e-13, abs=1e-14)


def test_the_logarithm_of_an_upper_tail_keeps_its_digits():
    survival = compose(trace(lambda p: np.log(1 - p), "f"), trace(special.ndtr, "f"))
    assert_close(Program(survival)([6.0, 30.0]), special.log_ndtr([-6.0, -30.0]), 1e-14)


@pytest.mark.parametrize("power", [-4, -2, 2])
def test_an_even_power_of_negative_numbers_has_a_closed_inverse(power):
    inverse, x = closed_inverse(3 * X**power, (-np.inf, 0)), np.array([-1e9, -2.0, -1e-9])
    assert_close(Program(inverse)(3 * x**power), x, 1e-14)


@pytest.mark.parametrize("reach", [1, 29.9, 200])
def test_the_normal_distribution_keeps_its_digits_in_both_tails(reach):
    x = reach * np.linspace(-1, 1, 41)
    for function in (special.ndtr, special.log_ndtr):
        np.testing.assert_allclose(Program(trace(function, "f"))(x), function(x), 1e-12, 1e-300)
