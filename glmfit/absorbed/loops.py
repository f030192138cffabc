"""Loops over rows that NumPy cannot fuse. They are compiled, for large data only."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from glmfit.design.effects import PRIME
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork

F = TypeVar("F", bound=Callable[..., object])


@cache
def compiled(function: F) -> F:
    with no_fork:
        from glmfit.support.jit import kernel  # small fits never import numba
    return kernel(function)


def scatter(out: Array, level: Array, w: Array, x: Array) -> None:
    """Adds w x to the row of `out` for each row's level. `x` is columns by rows."""
    for i in range(len(w)):
        for j in range(len(x)):
            out[level[i], j] += w[i] * x[j, i]


def carry(out: Array, to: Array, w: Array, values: Array, origin: Array) -> None:
    """Adds w times the value at one of each row's levels to `out` at another."""
    for i in range(len(w)):
        out[to[i]] += w[i] * values[origin[i]]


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
