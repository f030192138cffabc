"""The functions that an expression may call, with their derivatives and inverses."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from scipy import special

from glmfit.calculus import polygamma, wright
from glmfit.calculus.expression import Constant, Expr, Function, oriented
from glmfit.support.arrays import Array

FAR = 40.0  # e^-FAR is lost beside 1


def _softplus(u: Array) -> Array:
    return np.logaddexp(0, u)


def _log_softplus(u: Array) -> Array:
    return np.log(_softplus(np.maximum(u, -FAR))) + np.minimum(u + FAR, 0)


def _logistic_density(u: Array) -> Array:
    return special.expit(u) * special.expit(-u)


def _log1mexp(u: Array) -> Array:
    return np.where(u > -math.log(2), np.log(-np.expm1(u)), np.log1p(-np.exp(u)))


def _exp_odds(u: Array) -> Array:
    return 1 / np.expm1(0.0 - u)


def _log_cloglog_cdf(u: Array) -> Array:
    return _log1mexp(-np.exp(np.maximum(u, -FAR))) + np.minimum(u + FAR, 0)


def _cloglog_hazard(u: Array) -> Array:
    rate = np.exp(np.clip(u, -FAR, FAR))
    return rate / np.expm1(rate)


def _cauchy_cdf(u: Array) -> Array:
    return np.arctan2(1, -u) / np.pi


def _cauchy_quantile(p: Array) -> Array:
    return np.where(p < 0.5, -1 / np.tan(np.pi * p), 1 / np.tan(np.pi * (1 - p)))


def _log_sum_exp(*exponents: Array) -> Array:
    return reduce(np.logaddexp, exponents)


def _branch(u: Array, above: Array, below: Array) -> Array:
    return np.where(u >= 0, above, below)


def _infinity(u: Array) -> Array:
    return np.copysign(np.inf, u)


def _log_tail(u: Array) -> Array:
    """log_ndtr is far slower, and needed only where the tail would underflow."""
    return special.log_ndtr(u) if np.any(u < -30) else np.log(special.ndtr(u))


def _item(k: float, items: Sequence[Array] | Array) -> Array:
    return items[int(k)]


def _log_wright(i: float, k: float, z: Array, alpha: Array) -> Array:
    return _item(WRIGHT_ORDERS[i, k], wright.log_and_derivatives(z, alpha))


exp = Function("exp", np.exp)
log = Function("log", np.log)
log1p = Function("log1p", np.log1p)
softplus = Function("softplus", _softplus)  # log(1 + e^u)
log_softplus = Function("log_softplus", _log_softplus)
sigmoid = Function("sigmoid", special.expit)
logistic_density = Function("logistic_density", _logistic_density)
log1mexp = Function("log1mexp", _log1mexp)  # log(1 - e^u)
exp_odds = Function("exp_odds", _exp_odds)  # e^u / (1 - e^u)
log_cloglog_cdf = Function("log_cloglog_cdf", _log_cloglog_cdf)  # log(1 - exp(-e^u))
cloglog_hazard = Function("cloglog_hazard", _cloglog_hazard)  # reversed: its density over its cdf
normal_cdf = Function("normal_cdf", special.ndtr)
log_normal_cdf = Function("log_normal_cdf", special.log_ndtr)
normal_quantile = Function("normal_quantile", special.ndtri)
cauchy_cdf = Function("cauchy_cdf", _cauchy_cdf)
cauchy_quantile = Function("cauchy_quantile", _cauchy_quantile)
sin = Function("sin", np.sin)
cos = Function("cos", np.cos)
tan = Function("tan", np.tan)
arctan = Function("arctan", np.arctan)
arcsin = Function("arcsin", np.arcsin)
arcsinh = Function("arcsinh", np.arcsinh)
log_sum_exp = Function("log_sum_exp", _log_sum_exp)
# The k-th derivative of log Γ at u, and its rise from u to u + n. The order k comes first.
log_gamma_derivative = Function("log_gamma_derivative", polygamma.log_gamma_derivative)
gamma_rise = Function("gamma_rise", polygamma.rise)
# The logarithm of Wright's function, differentiated i times in z and k in α: (i, k, z, α).
log_wright = Function("log_wright", _log_wright)
WRIGHT_ORDERS = {(0.0, 0.0): 0, (1, 0): 1, (0, 1): 2, (2, 0): 3, (1, 1): 4, (0, 2): 5}
bessel_i = Function("bessel_i", special.ive)  # of constant order, times e^-|u|
branch = Function("branch", _branch)  # the second argument where the first is >= 0, else the third
absolute = Function("absolute", np.absolute)
maximum = Function("maximum", np.maximum)
minimum = Function("minimum", np.minimum)
ceiling = Function("ceiling", np.ceil)
reciprocal = Function("reciprocal", np.reciprocal)  # which others multiply by, and do not divide
infinity = Function("infinity", _infinity)  # with the sign of u
log_normal_tail = Function("log_normal_tail", _log_tail)  # of a u that is not positive

item = Function("item", _item)  # of what a function gives several of
first_three = Function("first_three", polygamma.first_three)
wright_table = Function("wright_table", wright.log_and_derivatives)

# F(u) + F(-u) = 1
SYMMETRIC_CDFS = (sigmoid, normal_cdf, cauchy_cdf)
POSITIVE = (exp, logistic_density, *SYMMETRIC_CDFS)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def log_gamma(u: Expr) -> Expr:
    return log_gamma_derivative(0, u)


def where_nonnegative(u: Expr, above: Expr, below: Expr) -> Expr:
    """A branch whose test is spelled one way, so that all branches on u break ties alike."""
    if isinstance(u, Constant):
        return above if u.value >= 0 else below
    u, flipped = oriented(u)
    return branch(u, below, above) if flipped else branch(u, above, below)


# With respect to the last argument.
DERIVATIVES: dict[Function, Callable[..., Expr]] = {
    exp: exp,
    log: lambda u: 1 / u,
    log1p: lambda u: 1 / (1 + u),
    softplus: sigmoid,
    log_softplus: lambda u: exp(-softplus(-u) - log_softplus(u)),
    sigmoid: logistic_density,
    logistic_density: lambda u: logistic_density(u) * (1 - 2 * sigmoid(u)),
    log1mexp: lambda u: -exp_odds(u),
    exp_odds: lambda u: exp_odds(u) * (1 + exp_odds(u)),
    log_cloglog_cdf: cloglog_hazard,
    cloglog_hazard: lambda u: where_nonnegative(
        u + 8,  # below which 1 - h cancels, and the series in e^u is the more exact
        cloglog_hazard(u) * (1 - cloglog_hazard(u) - exp(u)),
        exp(u) * (exp(u) / 6 - 1 / 2),
    ),
    normal_cdf: lambda u: exp(-(u**2) / 2 - LOG_ROOT_TWO_PI),
    log_normal_cdf: lambda u: exp(-(u**2) / 2 - LOG_ROOT_TWO_PI - log_normal_cdf(u)),
    normal_quantile: lambda p: exp(normal_quantile(p) ** 2 / 2 + LOG_ROOT_TWO_PI),
    cauchy_cdf: lambda u: 1 / (math.pi * (1 + u**2)),
    cauchy_quantile: lambda p: math.pi * (1 + cauchy_quantile(p) ** 2),
    sin: cos,
    cos: lambda u: -sin(u),
    tan: lambda u: 1 + tan(u) ** 2,
    arctan: lambda u: 1 / (1 + u**2),
    arcsin: lambda u: (1 - u**2) ** -0.5,
    arcsinh: lambda u: (1 + u**2) ** -0.5,
    log_gamma_derivative: lambda k, u: log_gamma_derivative(k + 1, u),
    bessel_i: lambda v, u: (
        (bessel_i(v - 1, u) + bessel_i(v + 1, u)) / 2
        - where_nonnegative(u, bessel_i(v, u), -bessel_i(v, u))
    ),
}

INVERSES: dict[Function, Callable[[Expr], Expr]] = {
    exp: log,
    log: exp,
    log1p: lambda v: exp(v) - 1,
    softplus: lambda v: log(exp(v) - 1),
    log_softplus: lambda v: log(exp(exp(v)) - 1),
    sigmoid: lambda p: log(p) - log(1 - p),
    log1mexp: log1mexp,
    exp_odds: lambda v: -log(1 + 1 / v),
    log_cloglog_cdf: lambda v: log(-log1mexp(v)),
    normal_cdf: normal_quantile,
    normal_quantile: normal_cdf,
    cauchy_cdf: cauchy_quantile,
    cauchy_quantile: cauchy_cdf,
    tan: arctan,
    arctan: tan,
    arcsin: sin,
}


def _from_wright_table(i: Constant, k: Constant, z: Expr, alpha: Expr) -> Expr:
    """A third derivative is a central difference of the second ones."""
    if (i.value, k.value) in WRIGHT_ORDERS:
        return item(WRIGHT_ORDERS[i.value, k.value], wright_table(z, alpha))
    if i.value:
        above, below = (log_wright(i - 1, k, z + h, alpha) for h in (1e-4, -1e-4))
        return (above - below) / 2e-4
    above, below = (log_wright(i, k - 1, z, alpha * (1 + h)) for h in (1e-4, -1e-4))
    return (above - below) / (2e-4 * alpha)


def _size(u: Expr) -> Expr:
    return absolute(oriented(u)[0])


def _decay(u: Expr) -> Expr:
    return exp(-_size(u))


def _log_normal_tail(u: Expr) -> Expr:
    return log_normal_tail(-_size(u))


def _normal_tail(u: Expr) -> Expr:
    return exp(_log_normal_tail(u))


def _greater_share(u: Expr) -> Expr:
    return reciprocal(1 + _decay(u))


def _by_sign(switch: Expr, greater: Expr, lesser: Expr) -> Expr:
    """A branch with no jump for the processor to guess. `switch` lies above both, or below."""
    return minimum(greater, maximum(lesser, switch))


# How to compute a function from NumPy's SIMD routines, sharing work with its relatives.
EXPANSIONS: dict[Function, Callable[..., Expr]] = {
    log_wright: _from_wright_table,
    softplus: lambda u: maximum(u + log1p(_decay(u)), log1p(_decay(u))),
    log_softplus: lambda u: log(softplus(maximum(u, -FAR))) + minimum(u + FAR, 0),
    sigmoid: lambda u: _by_sign(ceiling(u), _greater_share(u), _decay(u) * _greater_share(u)),
    logistic_density: lambda u: _decay(u) * _greater_share(u) ** 2,
    normal_cdf: lambda u: _by_sign(ceiling(u), 1 - _normal_tail(u), _normal_tail(u)),
    log_normal_cdf: lambda u: _by_sign(infinity(u), log1p(-_normal_tail(u)), _log_normal_tail(u)),
}
