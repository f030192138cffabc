"""A summary of some rows that any edit changes, but neither their order nor rounding error does.

A hash would not do: a query's sums and means differ in their last bits from one run to the next.
So each row is mapped to a point on a circle by a function that is continuous, but very steep.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmfit.support.arrays import Array
from glmfit.support.jit import kernel
from glmfit.tables.table import Table
from glmfit.tables.values import LONG, Column, Factor

# A float's bits are about its logarithm. Added to this, they are linear near zero instead.
FLOOR = 2.0**-10
FLOOR_BITS = np.float64(FLOOR).view(np.uint64)
MISSING = np.uint64(0x9E3779B97F4A7C15)
STEEPNESS = 1 << 19  # of a circle of 2⁶⁴, for a change in the last bit


@dataclass(frozen=True)
class Fingerprint:
    """Those of batches add up to that of the whole, except in `order`."""

    rows: int = 0
    content: float = 0.0
    order: float = 0.0

    @classmethod
    def of(cls, table: Table) -> Fingerprint:
        angles = np.zeros(table.count, np.uint64)
        for name, column in table.columns.items():
            slope = (STEEPNESS + zlib.crc32(name.encode()) % STEEPNESS) | 1
            _turn(angles, _as_floats(column), np.uint64(slope))
        return cls(table.count, *_sums(angles.view(np.int64)))

    def __add__(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint(self.rows + other.rows, self.content + other.content)

    def matches(self, other: Fingerprint, in_order: bool = False) -> bool:
        gap = abs(self.content - other.content) + in_order * abs(self.order - other.order)
        return self.rows == other.rows and gap <= 1e-7 + 1e-12 * self.rows


def _as_floats(column: Column) -> Array:
    if isinstance(column, Factor):
        return column.lookup(_hashed(np.array(list(map(str, column.levels)), object)), np.nan)
    if isinstance(column, np.ndarray) and (column.dtype.kind == "f" or column.itemsize < 8):
        return np.ascontiguousarray(column, float)
    series = pd.Series(column, copy=False)
    if series.dtype.kind not in "iuf":
        plain = series.map(str) if series.dtype == object else series  # a list has no hash
        hashes = pd.util.hash_pandas_object(plain, index=False).to_numpy()
        return np.where(series.isna(), np.nan, hashes >> 11)
    values = series.to_numpy(float, na_value=np.nan, copy=True)
    if (long := abs(values) >= LONG).any():  # identifiers, which a float would merge
        values[long] = _hashed(series[long].to_numpy(f"{series.dtype.kind}8"))
    return values


def _hashed(values: Array) -> Array:
    return (pd.util.hash_array(values, categorize=False) >> 11).astype(float)


@kernel
def _turn(angles: Array, x: Array, slope: np.uint64) -> None:
    for i in range(len(x)):
        size = np.float64(abs(x[i]) + FLOOR).view(np.uint64) - FLOOR_BITS
        angles[i] += slope * (size if x[i] >= 0 else ~size if x[i] < 0 else MISSING)


@kernel
def _sums(angles: Array) -> tuple[float, float]:
    content = order = 0.0
    for i in range(len(angles)):
        square = (angles[i] * 2.0**-63) ** 2  # continuous where the circle closes
        content += square
        order += square * (i * 40503 & 0xFFFF) * 2.0**-16
    return content, order
