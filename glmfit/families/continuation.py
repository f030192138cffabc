"""Series that stand in for a(η) where its formula, though right, cannot be computed."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from glmfit.calculus import Expr, Program, X, derivative, functions, interior_points, limit
from glmfit.calculus.expression import Product, as_sum, linear
from glmfit.support.arrays import Array

type Tail = tuple[float, Expr]  # where it starts, and how a(η) rises from there

NODES = chebyshev.chebpts1(16)  # an even number, so that none is at the hole
FROM_NODES = np.linalg.inv(chebyshev.chebvander(NODES, 15))
# The multiples of a point in a tail at which the mean is matched.
MULTIPLES = 2 ** (np.arange(-3, 4) / 2)


def across_holes(partition: Expr, domain: tuple[float, float]) -> Expr:
    """Bridge each removable singularity, as that of log((e^η - 1) / η) at 0, by a polynomial."""
    exact = Program(partition)
    divisors = {
        base
        for node in derivative(partition).walk()
        if isinstance(node, Product)
        for base, power in node.factors.items()
        if power < 0
    }
    for hole in sorted({-c / terms[X] for c, terms in map(as_sum, divisors) if set(terms) == {X}}):
        room = min(hole - domain[0], domain[1] - hole)
        for radius in (r for r in 2.0 ** np.arange(12, -21, -1) if r < room):
            with np.errstate(all="ignore"):
                series = FROM_NODES @ exact(hole + radius * NODES)
            if abs(series[-3:]).max() < 3e-15 * abs(series).max(initial=1) < np.inf:
                u = (X - hole) / radius
                near = linear((u**k, c) for k, c in enumerate(chebyshev.cheb2poly(series).tolist()))
                partition = functions.where_nonnegative(1 / 16 - u**2, near, partition)
                break
    return partition


def into_tails(partition: Expr, domain: tuple[float, float], ends: Array) -> Expr:
    """Follow a(η) to infinite η, where the formula would overflow or cancel.

    There the distribution crowds against an edge of T(y), which may be one of `ends`.
    """
    value, mean = Program(partition), derivative(partition)
    for side in np.flatnonzero(np.isinf(domain)).tolist():
        tail = _continuous_tail(mean, domain, side, ends) or _discrete_tail(mean, domain, side)
        if tail:
            start, rise = tail
            beyond = (X - start) * (2 * side - 1)
            partition = functions.where_nonnegative(beyond, float(value(start)) + rise, partition)
    return partition


def next_to_edge(mean: Expr, domain: tuple[float, float], side: int) -> tuple[float, float] | None:
    """An η at which T(y) is all but surely at its edge, and the step to its next value, if any.

    There only those two values matter, so the variance is the step times |μ - edge|.
    """
    edge = limit(mean, domain, side)
    eta = interior_points(domain, np.arange(-10, 60, 0.1) * (2 * side - 1))
    means, variances = Program(mean, derivative(mean)).stacked(eta)
    with np.errstate(all="ignore"):
        gap = abs(means - edge)
        near = np.flatnonzero(gap < max(1e-7 * abs(edge), 1e-12))
        if not near.size or near[0] < 3:
            return None
        earlier, step = (variances / gap)[near[0] - 3 : near[0] : 2]
    if not abs(earlier - step) < 0.01 * step:
        return None
    return float(eta[near[0] - 1]), float(Fraction(f"{step:.5g}").limit_denominator(1000))


def _discrete_tail(mean: Expr, domain: tuple[float, float], side: int) -> Tail | None:
    """The mean nears its edge geometrically."""
    is_lost = np.isnan(Program(mean)(domain[side]))
    if not (is_lost and (found := next_to_edge(mean, domain, side)) and found[1]):
        return None
    start, rate, edge = found[0], found[1] * (1 - 2 * side), limit(mean, domain, side)
    gap = float(Program(mean)(start)) - edge
    return start, edge * (X - start) + gap / rate * (functions.exp(rate * (X - start)) - 1)


def _continuous_tail(
    mean: Expr, domain: tuple[float, float], side: int, ends: Array
) -> Tail | None:
    """By Watson's lemma the mean is a series: edge + c₁/η + c₂/η² + ..., with c₁ < 0."""
    eta, formula = (2 * side - 1) * 2 ** np.arange(-20, 24, 0.5), Program(mean)
    eta = eta[(eta * MULTIPLES[0] > domain[0]) & (eta * MULTIPLES[0] < domain[1])]
    for start, rise in _tail_series(formula, eta, ends):
        if _holds_beyond(formula, Program(derivative(rise)), eta[eta / start > 1]):
            return start, rise
    return None


def _tail_series(mean: Program, eta: Array, ends: Array) -> Iterator[Tail]:
    """Points where the series fits the mean, best first."""
    means = mean(np.outer(MULTIPLES, eta))
    powers = polynomial.polyvander(1 / MULTIPLES, len(MULTIPLES) - 1)
    with np.errstate(all="ignore"):
        edges, slopes = np.linalg.inv(powers)[:2] @ means
        # Fits around neighbouring points should agree, on the scale of the log-likelihood.
        change = abs(np.diff(edges) * eta[1:]) + abs(np.diff(slopes * eta))
        doubt = change[:-1] + change[1:] + 1e-14 * abs(edges * eta)[:-2]
        fitting = np.flatnonzero((doubt < 3e-5) & ((slopes * eta)[:-2] < -1e-3))
    for k in fitting[doubt[fitting].argsort()]:
        start = float(eta[k])
        guesses = np.r_[ends, [round(edges[k], digits) for digits in range(17)], edges[k]]
        edge = float(guesses[abs((guesses - edges[k]) * start) <= 10 * doubt[k] + 1e-9][0])
        c = np.linalg.lstsq(powers[:, 1:], means[:, k] - edge, rcond=None)[0] * start
        rest = linear((1 - (start / X) ** j, c[j] / j) for j in range(1, len(c)))
        yield start, edge * (X - start) + c[0] * functions.log(X / start) + rest


@np.errstate(all="ignore")
def _holds_beyond(formula: Program, series: Program, eta: Array) -> bool:
    """Whether the two part ways only by the formula's fault: in noise, or all of a sudden."""
    gaps = abs((formula(eta) - series(eta)) * eta)
    k = int((~(gaps < 1e-3)).argmax())
    noise = np.ptp(formula(eta[k] * (1 + 1e-10 * np.arange(20)))) * abs(eta[k])
    return not (gaps[k] > max(1e-3, 100 * noise) and gaps[k] < 1e3 * gaps[max(k - 1, 0)])
