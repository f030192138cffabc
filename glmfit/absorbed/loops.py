"""Loops over rows that NumPy cannot fuse. They are compiled, for large data only."""

import numpy as np

from glmfit.design.effects import PRIME
from glmfit.support.arrays import Array


def gather(eta: Array, values: tuple[Array, ...], codes: tuple[Array, ...]) -> None:
    """Adds the values at each row's levels. A row that has no level gets any."""
    for i in range(len(eta)):
        total = eta[i]
        for k in range(len(codes)):
            total += values[k][min(np.uint32(codes[k][i]), np.uint32(len(values[k]) - 1))]
        eta[i] = total


def scatter(
    out: Array, starts: tuple[int, ...], codes: tuple[Array, ...], w: Array, x: tuple[Array, ...]
) -> None:
    """Adds w times each column of x to the rows of `out` for each row's levels."""
    for i in range(len(w)):
        weight = w[i]
        for k in range(len(codes)):
            level = np.uint32(starts[k] + codes[k][i])
            for j in range(len(x)):
                out[level, j] += weight * x[j][i]


def carry(
    outs: tuple[Array, ...],
    to: tuple[Array, ...],
    w: Array,
    values: tuple[Array, ...],
    origin: tuple[Array, ...],
) -> None:
    """Adds w times the sum of the values at some of each row's levels to `outs` at others."""
    for i in range(len(w)):
        total = 0.0
        for k in range(len(origin)):
            total += values[k][np.uint32(origin[k][i])]
        total *= w[i]
        for k in range(len(to)):
            outs[k][np.uint32(to[k][i])] += total


def connect(root: Array, first: Array, second: Array, shift: int) -> None:
    """Points each level at the least one that rows connect it to, by union-find with path halving.

    The second factor's levels come `shift` after the first's.
    """
    for i in range(len(first)):
        a, b = root[first[i]], root[second[i] + shift]
        while a != b:
            a, b = max(a, b), min(a, b)
            above = root[a]
            root[a] = b if above == a else root[above]
            a = root[a]
        root[first[i]] = root[second[i] + shift] = a
    for level in range(len(root)):
        root[level] = root[root[level]]


def peel(
    links: Array, starts: Array, rows: Array, unknown: Array, ready: Array, order: Array, by: Array
) -> None:
    """An order of the levels, and for each a row whose other levels come earlier, or else -1.

    Level g is in `rows[starts[g]:starts[g + 1]]`. `unknown` counts each row's levels not yet in
    the order, and `ready` has room for two lists of rows: those with one left, and with two.
    """
    width, placed, scanned = links.shape[1], 0, 0
    is_placed = by > 0
    ones = twos = taken = 0
    while placed < len(order):
        row, level = -1, -1
        if ones:
            ones -= 1
            row = ready[0, ones]
        elif taken < twos:
            row = ready[1, taken]
            taken += 1
        else:
            level, scanned = scanned, scanned + 1
        for k in range(width if row >= 0 else 0):
            if not is_placed[links[row, k]]:
                level = links[row, k]
        if level < 0 or is_placed[level]:
            continue
        is_placed[level], order[placed] = True, level
        by[placed] = row if row >= 0 and unknown[row] == 1 else -1
        placed += 1
        for at in range(starts[level], starts[level + 1]):
            row = rows[at]
            unknown[row] -= 1
            if unknown[row] == 1:
                ready[0, ones] = row
                ones += 1
            elif unknown[row] == 2:
                ready[1, twos] = row
                twos += 1


def substitute(values: Array, links: Array, order: Array, by: Array) -> None:
    """Gives each level that has a row the values that make that row's sum 0, modulo the prime."""
    for at in range(len(order)):
        for j in range(values.shape[1] if by[at] >= 0 else 0):
            total = values[order[at], j]
            for level in links[by[at]]:
                total -= values[level, j]
            values[order[at], j] = total % PRIME
