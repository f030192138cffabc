"""The range and rough centre of each numeric column."""

from dataclasses import dataclass

import numpy as np

from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, to_dense
from glmfit.support.forks import no_fork


@dataclass
class Extents:
    """Extents of two sets of rows add up to those of their union. A NaN makes the total NaN."""

    low: Array
    high: Array
    total: Array
    count: int
    checksum: Array | None = None  # of large data only

    @classmethod
    def of(cls, rows: Rows) -> Extents:
        if rows.sparse is not None:
            x = rows.sparse_columns
            low, high = (to_dense(end(axis=0)).ravel() for end in (x.min, x.max))
            # Centring fills a column, so claim a mean of zero unless it is full already.
            return cls(low, high, x.sum(axis=0) * (low * high > 0), rows.count)
        if rows.is_large:
            return _in_one_pass(rows)
        width = len(rows.numbers)
        values = np.array([rows.numbers[j] for j in range(width)], float).reshape(width, rows.count)
        return cls(values.min(axis=1), values.max(axis=1), values.sum(axis=1), rows.count)

    def __add__(self, other: Extents) -> Extents:
        return Extents(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.total + other.total,
            self.count + other.count,
            None
            if self.checksum is None or other.checksum is None
            else self.checksum + other.checksum,
        )

    @property
    def mean(self) -> Array:
        return np.minimum(np.maximum(self.total / self.count, self.low), self.high)


def _in_one_pass(rows: Rows) -> Extents:
    """Apart from `Extents.of`, which Dask pickles with its globals, and so must name no lock."""
    with no_fork:
        from glmfit.design import kernels
    width = len(rows.numbers)
    addresses, _alive = rows.numbers.floats(np.arange(width))
    ends, total = np.empty((2, width)), np.empty(width)
    checksum, window = np.empty(width, np.uint64), rows.numbers.rows
    first = window.start if isinstance(window, slice) else 0
    kernels.extents(addresses, first, rows.count, ends.view(np.int64), total, checksum)
    return Extents(ends[0], ends[1], total, rows.count, checksum)
