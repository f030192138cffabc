"""Bernoulli rows conditioned on each set's number of cases, which is sufficient for its intercept.

That leaves an exponential family in η, whose outcomes are the ways to swap some k of a set's cases
with k of its controls. A recursion over the rows sums them all (Gail, Lubin and Rubinstein, 1981).
It works with the chance that each row is flipped from what was observed, so nothing overflows, and
nothing cancels as the fit nears perfection.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmfit.errors import DataError
from glmfit.support.arrays import Array

NUMBERS_AT_ONCE = 1 << 16  # rows times swaps, of sets that are worked on together
LEAST_TOGETHER = 64
MOST_NUMBERS = 50_000_000


class SetBatch(NamedTuple):
    """Sets of about one shape, a column each: `swaps` rows of the rarer outcome, then the other."""

    rows: Array
    sign: Array  # of the change in the row's y if it is flipped, and 0 for padding
    swaps: int


class Cumulants(NamedTuple):
    """Of one batch."""

    log_probability: Array  # of what was observed in each set
    flipped: Array  # the probability that each row has the other outcome
    covariance: Array  # of X'y, in a weighted sum over the sets


def batches(sets: Array, cases: Array, controls: Array) -> Iterator[SetBatch]:
    """Of the sets that have both outcomes. Each row counts some cases and some controls."""
    counts = np.array([np.bincount(sets, cases), np.bincount(sets, controls)], np.intp)
    few, many = counts.min(axis=0), counts.max(axis=0)
    if (1.0 * few * (few + many)).max() > MOST_NUMBERS:
        raise DataError(
            f"A set has {few.max():,} rows of each outcome or more, which is beyond the exact "
            "likelihood. Sets that large do not need it: absorb them, as in 'y ~ x | set'."
        )
    order = np.argsort(sets, kind="stable")
    members = np.concatenate([order.repeat(cases[order]), order.repeat(controls[order])])
    first = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
    used = np.flatnonzero(few)
    shapes = np.ceil(2 * np.log2(few[used])) * 100 + np.ceil(2 * np.log2(many[used]))
    for shape in np.unique(shapes):
        alike = used[shapes == shape]
        lengths = int(few[alike].max()), int(many[alike].max())
        size = lengths[0] * sum(lengths)
        step = max(NUMBERS_AT_ONCE // size, min(LEAST_TOGETHER, MOST_NUMBERS // 8 // size), 1)
        is_commoner = np.repeat([0, 1], lengths)[:, None]
        place = np.concatenate([np.arange(length) for length in lengths])[:, None]
        for some in np.split(alike, range(step, len(alike), step)):
            is_control = is_commoner ^ (counts[0, some] > counts[1, some])
            is_real = place < counts[is_control, some]
            rows = members[first[is_control, some] + place * is_real]
            yield SetBatch(rows, (2.0 * is_control - 1) * is_real, lengths[0])


def cumulants(batch: SetBatch, eta: Array, change: Array, weights: Array) -> Cumulants:
    """`change` is what flipping each row adds to X'y: rows by columns by sets."""
    log_odds, swaps = _balanced(batch, eta[batch.rows]), batch.swaps
    flip, stay = 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(log_odds))
    # The state is how many flips are unmatched. Each row of the rarer outcome can raise it by
    # one, and each of the others can lower it, so the first and last rows have few states.
    moves = [(slice(0, k + 1), slice(1, k + 2)) for k in range(swaps)]
    moves += [move[::-1] for move in [moves[-1]] * (len(flip) - 2 * swaps) + moves[::-1]]

    ending = np.zeros((swaps + 1, flip.shape[1]))  # the chance of getting from each state to 0
    ending[0], through = 1, []
    for i, (before, after) in reversed(list(enumerate(moves))):
        through.append(flip[i] * ending[after])
        ending *= stay[i]
        ending[before] += through[-1]

    # The chance of reaching each state, and then that times the mean change in X'y on the way.
    reached = np.zeros((swaps + 1, 1 + change.shape[1], flip.shape[1]))
    reached[0, 0], moments = 1, np.empty((len(flip), *reached.shape[1:]))
    for i, (before, after) in enumerate(moves):
        np.einsum("ks,kjs->js", through.pop(), reached[before], out=moments[i])
        moved = flip[i] * reached[before]
        moved[:, 1:] += moved[:, :1] * change[i]
        reached[: len(moved) + 1] *= stay[i]
        reached[after] += moved

    moments /= ending[0]
    flipped, mean = moments[:, 0], reached[0, 1:] / ending[0]
    partners = (flipped[:, None] * change + 2 * moments[:, 1:]) * weights
    products = (change @ partners.mT).sum(axis=0) - mean * weights @ mean.T
    unchanged = -(np.maximum(log_odds, 0) + np.log1p(np.exp(-abs(log_odds)))).sum(axis=0)
    return Cumulants(unchanged - np.log(ending[0]), flipped, (products + products.T) / 2)


def _balanced(batch: SetBatch, eta: Array) -> Array:
    """The log odds of each flip, under an intercept that makes the set's total a likely one.

    Any intercept gives the same result, but another could let the total's probability underflow.
    """
    sign, is_real = batch.sign, batch.sign != 0
    ranked, cases = np.sort(np.where(is_real, eta, -np.inf), axis=0), (sign < 0).sum(axis=0)
    middle = np.take_along_axis(ranked, np.array([-cases, -cases - 1]), axis=0).mean(axis=0)
    log_odds, rows = np.where(is_real, sign * (eta - middle), -np.inf), is_real.sum(axis=0)
    for _ in range(100 if len(sign) > 100 else 0):
        excess = (sign / (1 + np.exp(-log_odds))).sum(axis=0)  # of the expected cases
        if not abs(excess).max() > 10:
            break
        log_odds -= sign * (np.log1p(excess / cases) - np.log1p(-excess / (rows - cases)))
    return log_odds
