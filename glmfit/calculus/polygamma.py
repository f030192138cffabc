"""The derivatives of log Γ, from Stirling's series."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from glmfit.support.arrays import Array
from glmfit.support.compiling import compiled

BERNOULLI = special.bernoulli(16)[2::2]
STIRLING_FROM = 10  # where the series has reached full precision
PLAIN_RISE_BELOW = 200
FEW = 100  # values, for which SciPy's one call beats many of NumPy's
MANY = 30_000  # values, from which a compiled loop is worth loading numba for


def log_gamma_derivative(order: float, u: Array) -> Array:
    """log Γ(u), digamma, trigamma and so on. SciPy's zeta is slow, so long arrays avoid it."""
    k = int(order)
    if k < 2:
        return np.asarray(special.psi(u) if k else special.gammaln(u))
    factor = (-1) ** k * math.factorial(k - 1)
    if np.size(u) < FEW or u.min() <= 0:
        return np.asarray(factor * special.zeta(k, u))
    r = 1 / (u + STIRLING_FROM)
    square, total = r * r, np.zeros(u.shape)
    for coefficient, _ in reversed(list(_series(k))[2:]):
        total += coefficient / factor
        total *= square
    total += 1 / (k - 1) + r / 2
    total *= r ** (k - 1)
    for step in range(STIRLING_FROM):  # Γ(u + 1) = u Γ(u)
        r = 1 / (u + step)
        total += math.prod([r] * (k - 1), start=r)
    return np.asarray(factor * total)


def first_three(u: Array) -> list[Array]:
    """log Γ, digamma and trigamma together, which on a long array costs what one does alone."""
    if np.size(u) < 10 * FEW or not 1e-100 < u.min() <= u.max() < 1e15:
        return [log_gamma_derivative(k, u) for k in range(3)]
    if u.size < MANY:
        product, value, slope, curvature = _without_logs(u)
    else:
        parts = np.empty((4, u.size))
        compiled(_each_without_logs, _without_logs)(np.require(u.ravel(), float, "W"), *parts)
        product, value, slope, curvature = parts.reshape(4, *u.shape)
    log = np.log(u + STIRLING_FROM)
    value += (u + (STIRLING_FROM - 0.5)) * log
    value -= np.log(product)
    slope += log
    return [value, slope, curvature]


def _without_logs(u: Array) -> tuple[Array, Array, Array, Array]:
    """Γ(u + 10) / Γ(u), and the terms of the first three that are rational in u."""
    q, rate = u * (u + 9), 2 * u + 9
    product, inverses, squares = q, 1 / q, 1 / (q * q)
    for c in (8, 14, 18, 20):  # that ratio is the product of q + c, over these and 0
        inverse = 1 / (q + c)
        product, inverses, squares = product * (q + c), inverses + inverse, squares + inverse**2
    x = u + STIRLING_FROM
    r = 1 / x
    square = r * r
    first, second, third = TAILS[0, 0] * square, TAILS[0, 1] * square, TAILS[0, 2] * square
    for j in range(1, 7):
        first = (first + TAILS[j, 0]) * square
        second = (second + TAILS[j, 1]) * square
        third = (third + TAILS[j, 2]) * square
    return (
        product,
        first * x - x + math.log(2 * math.pi) / 2,
        second - r / 2 - rate * inverses,
        (third + r / 2 + 1) * r + rate * rate * squares - 2 * inverses,
    )


def _each_without_logs(u: Array, product: Array, value: Array, slope: Array, bend: Array) -> None:
    for i in range(len(u)):
        product[i], value[i], slope[i], bend[i] = _without_logs(u[i])


def rise(order: float, u: Array, n: Array) -> Array:
    """How much that derivative grows from u to u + n, without cancelling when u is large."""
    k = int(order)
    if not np.ndim(u) and np.size(n) >= FEW and n.min() >= 0 and (most := n.max()) < n.size / 2:
        counts = n.astype(np.intp)
        if (counts == n).all():  # each count is worked on once
            return rise(k, u, np.arange(most + 1)).take(counts)
    plain = np.asarray(log_gamma_derivative(k, u + n) - log_gamma_derivative(k, u))
    if np.all(u < PLAIN_RISE_BELOW):
        return plain
    large = np.minimum(u, u + n) >= PLAIN_RISE_BELOW
    u, n = (np.broadcast_to(values, plain.shape)[large] for values in (u, n))
    growth = np.log1p(n / u)
    total = (u + n - 0.5) * growth + n * (np.log(u) - 1) if k == 0 else growth * (k == 1)
    for coefficient, power in _series(k):
        if power <= k + 7:
            total = total + coefficient * u**-power * np.expm1(-power * growth)
    plain[large] = total
    return plain


def _series(k: int) -> Iterator[tuple[float, float]]:
    """The terms c / u^p of the k-th derivative's series, as (c, p), leaving out logarithms."""
    sign = (-1) ** k
    if k >= 2:
        yield sign * math.factorial(k - 2), k - 1.0
    if k >= 1:
        yield sign * math.factorial(k - 1) / 2, float(k)
    for j, bernoulli in enumerate(BERNOULLI, 1):
        power = 2 * j + k - 1
        yield sign * bernoulli * math.factorial(power - 1) / math.factorial(2 * j), float(power)


# The Bernoulli numbers' coefficients in each of the first three, from the highest power down.
TAILS = np.transpose([[c for c, _ in _series(k)][k : k + 7][::-1] for k in range(3)]).copy()
