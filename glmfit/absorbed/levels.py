"""The indicators D of all the absorbed levels, and sums over rows by level."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from glmfit.absorbed import loops
from glmfit.design import GroupEffects, Rows
from glmfit.support.arrays import Array
from glmfit.support.compiling import compiled

type LazyColumns = Callable[[], Iterable[Sequence[Array] | Array]]  # a few at a time


class AbsorbedLevels:
    """A vector of effects has one factor's after another's, and the largest factor's first."""

    def __init__(self, sizes: dict[int, int]) -> None:
        self._given = list(sizes)
        self.groupings = sorted(sizes, key=lambda grouping: -sizes[grouping])
        ends = np.cumsum([0, *(sizes[grouping] for grouping in self.groupings)]).tolist()
        self.parts = [slice(*pair) for pair in pairwise(ends)]
        self.size: int = ends[-1]

    def only(self, k: int) -> AbsorbedLevels:
        return AbsorbedLevels({self.groupings[k]: self.parts[k].stop - self.parts[k].start})

    def codes(self, rows: Rows) -> list[Array]:
        return [rows.groupings[grouping] for grouping in self.groupings]

    def add_to(self, eta: Array, rows: Rows, effects: Array) -> Array:
        """η + D α, in place; or that for each row of a matrix of effects."""
        codes = tuple(self.codes(rows))
        for out, own in zip(np.atleast_2d(eta), np.atleast_2d(effects), strict=True):
            values = tuple(np.ascontiguousarray(own[part]) for part in self.parts)
            if rows.is_large:
                compiled(loops.gather)(out, values, codes)
            else:
                out += sum(v.take(at, mode="clip") for v, at in zip(values, codes, strict=True))
        return eta

    def by_group(self, effects: Array) -> tuple[GroupEffects, ...]:
        """In the formula's order."""
        return tuple(
            GroupEffects(g, effects[self.parts[self.groupings.index(g)]]) for g in self._given
        )


class LevelSums:
    """D'WX over a chunk. Adding another's goes straight from its rows into this one's table.

    So a pass costs no more than its rows do, even where a chunk has fewer of them than levels.
    """

    def __init__(
        self,
        levels: AbsorbedLevels,
        rows: Rows,
        w: Array,
        columns: LazyColumns | None = None,
        width: int = 1,
    ) -> None:
        self._pending = (levels, rows, w, columns or (lambda: [[np.ones(rows.count)]]))
        self._shape = levels.size, width
        self._table: Array | None = None

    @property
    def table(self) -> Array:
        if self._table is None:
            self._table = self._added_to(np.zeros(self._shape))
            del self._pending
        return self._table

    def _added_to(self, table: Array) -> Array:
        if self._table is not None:
            return np.add(table, self._table, out=table)
        (levels, rows, w, columns), first = self._pending, 0
        w = np.require(w, float, ["C", "W"])
        starts, codes = tuple(part.start for part in levels.parts), tuple(levels.codes(rows))
        for some in columns():
            x = tuple(np.require(column, float, ["C", "W"]) for column in some)
            out = table[:, first : first + len(x)]
            if rows.is_large:
                compiled(loops.scatter)(out, starts, codes, w, x)
            else:
                for start, own in zip(starts, codes, strict=True):
                    np.add.at(out, start + own, (w * np.array(x)).T)
            first += len(x)
        return table

    def __iadd__(self, other: LevelSums) -> LevelSums:
        other._added_to(self.table)
        return self

    def __getstate__(self) -> dict[str, Array]:
        return {"_table": self.table}
