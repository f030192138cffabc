"""Small factors taken together as one, whose levels are the combinations of theirs.

A row then costs one look-up for them all, and the sums for each factor are margins of the table.
"""

from bisect import insort
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import numpy as np
from scipy import sparse

from glmfit.design.layout import Layout
from glmfit.support.arrays import Array, Sparse

ENTRIES_PER_ROW = 4  # in a table of cross-products that is still quick to clear and to add up
LEAST_LOOKUPS = 1 << 16  # in a chunk, for the saving to pay for the margins


@dataclass(frozen=True)
class Joint:
    """A layout's slots in groups. Its cells are the layout's, with each group's for its slots'."""

    slot_starts: tuple[int, ...]
    groups: tuple[tuple[int, ...], ...]
    has_diagonal: bool

    @staticmethod
    def of(layout: Layout, rows: int) -> Joint:
        slots, diagonal = layout.slots, layout.diagonal_slot
        pays = rows * len(slots) >= LEAST_LOOKUPS
        plain = tuple(pays and slot.number is None and slot is not diagonal for slot in slots)
        room = ENTRIES_PER_ROW << rows.bit_length()
        return _joined(tuple(layout.slot_starts.tolist()), plain, diagonal is not None, room)

    def shape(self, group: tuple[int, ...]) -> list[int]:
        return [self.slot_starts[s + 1] - self.slot_starts[s] for s in group]

    @cached_property
    def starts(self) -> Array:
        return np.cumsum([self.slot_starts[0], *(prod(self.shape(group)) for group in self.groups)])

    @cached_property
    def table(self) -> tuple[int, int]:
        """All its cells, by those before the diagonal slot's."""
        return int(self.starts[-1]), int(self.starts[-1 - self.has_diagonal])

    @cached_property
    def places(self) -> Array:
        """Each slot's group, and how many of that group's cells lie between two of its levels."""
        places = np.zeros((len(self.slot_starts) - 1, 2), np.intp)
        for g, group in enumerate(self.groups):
            for k, s in enumerate(group):
                places[s] = g, prod(self.shape(group[k + 1 :]))
        return places

    @cached_property
    def is_apart(self) -> bool:
        return len(self.groups) == len(self.slot_starts) - 1

    @cached_property
    def _margins(self) -> Sparse:
        """The layout's cells by these, with a 1 where the one holds the other."""
        own, joint = [np.arange(self.starts[0])], [np.arange(self.starts[0])]
        for start, group in zip(self.starts, self.groups, strict=False):
            for s, levels in zip(group, np.indices(self.shape(group)), strict=True):
                own.append(self.slot_starts[s] + levels.ravel())
                joint.append(start + np.arange(levels.size))
        places = np.concatenate(own), np.concatenate(joint)
        return sparse.csr_array((np.ones(len(places[0])), places))

    @cached_property
    def _members(self) -> Sparse:
        return sparse.csr_array(self._margins.T)

    @cached_property
    def _square_margins(self) -> Sparse:
        return self._margins[: self.slot_starts[-1 - self.has_diagonal], : self.table[1]]

    def spread(self, z: Array) -> Array:
        """The coefficient of each of these cells, from those of the layout's."""
        return z if self.is_apart else self._members @ z

    def collect(self, sums: Array) -> Array:
        return sums if self.is_apart else self._margins @ sums

    def collect_table(self, lower: Array) -> Array:
        """The layout's cross-products, from these. Both are on and below the diagonal."""
        if self.is_apart:
            return lower
        lower[np.diag_indices(self.table[1])] /= 2  # as the transpose will add it again
        table = (self._square_margins @ (self._margins @ lower).T).T
        square = table[: table.shape[1]]
        square[:] = np.tril(square + square.T)
        return np.ascontiguousarray(table)


@lru_cache(maxsize=16)
def _joined(
    starts: tuple[int, ...], is_plain: tuple[bool, ...], diagonal: bool, room: int
) -> Joint:
    """The two smallest groups of plain factors are made one, for as long as there is room."""
    plain: list[tuple[int, tuple[int, ...]]]
    plain = sorted((starts[s + 1] - starts[s], (s,)) for s in np.flatnonzero(is_plain).tolist())
    square, beyond = starts[-1 - diagonal], starts[-1] - starts[-1 - diagonal]
    while len(plain) > 1:
        (levels, group), (others, other) = plain[:2]
        more = levels * others - levels - others
        if more > 0 and (square + more) * (square + more + beyond) > room:
            break
        square += more
        del plain[:2]
        insort(plain, (levels * others, group + other))
    joined = [group for _, group in plain if len(group) > 1]
    apart = sorted(set(range(len(is_plain))).difference(*joined))
    return Joint(starts, (*joined, *zip(apart)), diagonal)
