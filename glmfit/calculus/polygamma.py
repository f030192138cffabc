"""The derivatives of log Γ, from Stirling's series."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from glmfit.support.arrays import Array

BERNOULLI = special.bernoulli(16)[2::2]
STIRLING_FROM = 10  # where the series has reached full precision
PLAIN_RISE_BELOW = 200
FEW = 100  # values, for which SciPy's one call beats many of NumPy's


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
    # Γ(u + 10) / Γ(u) is the product of u (u + 9) + c, over these c.
    q, slope = u * (u + 9), 2 * u + 9
    product, inverses, squares = q.copy(), 1 / q, 1 / (q * q)
    for c in (8, 14, 18, 20):
        factor = q + c
        product *= factor
        inverses += np.reciprocal(factor, out=factor)
        squares += np.square(factor, out=factor)
    x = u + STIRLING_FROM
    r, log = 1 / x, np.log(x)
    square = r * r

    def tail(k: int) -> Array:
        """The Bernoulli numbers' terms, over the first one's power of r."""
        last, *others = [c for c, _ in _series(k)][k : k + 7][::-1]
        total = np.full(u.shape, last)
        for coefficient in others:
            total *= square
            total += coefficient
        return total

    return [
        tail(0) * r + (x - 0.5) * log - x + math.log(2 * math.pi) / 2 - np.log(product),
        (tail(1) * r - 0.5) * r + log - slope * inverses,
        ((tail(2) * r + 0.5) * r + 1) * r + slope * slope * squares - 2 * inverses,
    ]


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
