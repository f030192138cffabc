"""Encoded rows: columns of numbers, columns of level codes, and what each row knows about y."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glmfit.support.arrays import Array, Sparse

type Mapper = Callable[[Callable[[int], Array], range], Iterable[Array]]
FLOAT = np.dtype(float)
UNSEEN = -2  # the code of a level that the fit never saw; that of a missing one is -1
SEVERAL_PER_ROW = ("groupings", "varying")
PER_ROW = (
    "y",
    "t",
    "weight",
    "offset",
    "exposure",
    "further_offsets",
    "frequency",
    "trials",
    "group",
    "position",
)


class Columns:
    """Some rows of several long arrays. Nothing is copied or converted until it is read."""

    def __init__(
        self, arrays: list[Array], rows: slice | Array, addresses: list[Array] | None = None
    ) -> None:
        self.arrays, self.rows = arrays, rows
        self._addresses = [] if addresses is None else addresses  # shared by all windows

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, column: int) -> Array:
        array = self.arrays[column]
        return array[self.rows] if isinstance(self.rows, slice) else array.take(self.rows)

    def select(self, rows: slice | Array) -> Columns:
        if not isinstance(self.rows, slice):
            return Columns(self.arrays, self.rows[rows], self._addresses)
        first = self.rows.start
        if isinstance(rows, slice):
            return Columns(
                self.arrays, slice(first + rows.start, first + rows.stop), self._addresses
            )
        return Columns(self.arrays, first + rows, self._addresses)

    def compacted(self, mapper: Mapper = map) -> Columns:
        """These rows only, copied if they were picked out."""
        count = self.rows.stop - self.rows.start if isinstance(self.rows, slice) else len(self.rows)
        return Columns(list(mapper(self.__getitem__, range(len(self)))), slice(0, count))

    def as_floats(self) -> Columns:
        """The same, copied where that lets the kernels read them in place."""
        if isinstance(self.rows, slice) and self.locate().all():
            return self
        return self.compacted(
            lambda read, every: (np.ascontiguousarray(read(j), float) for j in every)
        )

    def leading(self, count: int) -> Columns:
        return Columns(self.arrays[:count], self.rows, [found[:count] for found in self._addresses])

    def locate(self) -> Array:
        """The address of each whole array, or 0 unless it is contiguous float64."""
        if not self._addresses:
            self._addresses.append(np.array(list(map(_address, self.arrays)), np.intp))
        return self._addresses[0]

    def floats(self, columns: Array) -> tuple[Array, list[Array]]:
        """The address of each column as contiguous float64, and the copies that must outlive it."""
        if isinstance(self.rows, slice):
            addresses = self.locate()[columns]
            unusable = np.flatnonzero(addresses == 0)
            addresses += 8 * self.rows.start
        else:
            addresses, unusable = np.empty(len(columns), np.intp), np.arange(len(columns))
        copies = [np.ascontiguousarray(self[column], float) for column in columns[unusable]]
        addresses[unusable] = [copy.ctypes.data for copy in copies]
        return addresses, copies

    def __reduce__(self) -> tuple[object, ...]:  # addresses mean nothing in another process
        return Columns, (self.arrays, self.rows)


def _address(array: Array) -> int:
    usable = array.dtype == FLOAT and (flags := array.flags).c_contiguous and flags.aligned
    return array.ctypes.data if usable else 0


@dataclass(eq=False)
class Rows:
    count: int
    numbers: Columns
    codes: Columns
    y: Array = None  # type: ignore[assignment]  # only rows to predict have no response
    t: Array = None  # type: ignore[assignment]  # T(y)
    weight: Array | None = None  # prior weight x frequency x trials
    offset: Array | None = None
    exposure: Array | None = None  # its logarithm is already in the offset
    frequency: Array | None = None
    trials: Array | None = None  # of a cbind() response
    group: Array | None = None  # the keys of the row's clusters, with a column for each way
    position: Array | None = None  # in the table that it came from, if rows were dropped
    further_offsets: Array | None = None  # a column for each predictor after the first
    groupings: tuple[Array, ...] = ()  # the row's level in each of the formula's groupings
    varying: tuple[Array, ...] = ()  # for each random term, a matrix of the columns that it has
    sparse: Sparse = None  # a CSR matrix that stands in for `numbers`
    is_large: bool = False  # or part of data that is, and so worth the compiled kernels
    scratch: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def select(self, rows: slice | Array) -> Rows:
        """The rows at these positions, or in a slice with both ends given."""
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        selected = Rows(count, self.numbers.select(rows), self.codes.select(rows))
        selected.is_large = self.is_large
        for name in (*PER_ROW, "sparse"):
            values = getattr(self, name)
            if name == "t" and values is self.y:
                selected.t = selected.y
            elif values is not None:
                setattr(selected, name, values[rows])
        for name in SEVERAL_PER_ROW:
            if arrays := getattr(self, name):
                setattr(selected, name, tuple(values[rows] for values in arrays))
        return selected

    def bare(self) -> Rows:
        """Only their columns, for what is kept in `scratch` and so must not refer back to it."""
        return Rows(self.count, self.numbers, self.codes, is_large=self.is_large)

    def compact(self, mapper: Mapper = map) -> None:
        """Hold a copy of just these rows, which is quicker to read again."""
        self.numbers, self.codes = self.numbers.compacted(mapper), self.codes.compacted()

    @property
    def sparse_columns(self) -> Sparse:
        """`sparse` as a CSC matrix."""
        if "columns" not in self.scratch:
            self.scratch["columns"] = self.sparse.tocsc()
            self.scratch["columns"].sum_duplicates()
        return self.scratch["columns"]

    @property
    def weights(self) -> Array:
        return np.ones(self.count) if self.weight is None else self.weight

    @property
    def priors(self) -> Array:
        """The weight of each of a row's repeats."""
        return self.weights if self.frequency is None else self.weights / self.frequency

    @property
    def offsets(self) -> Array | float:
        return 0.0 if self.offset is None else self.offset

    @property
    def repeats(self) -> Array:
        """How many observations each row stands for: none if its weight is zero."""
        counted = (self.weights > 0).astype(float)
        return counted if self.frequency is None else counted * self.frequency

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "scratch": {}}


def concatenate(parts: list[Rows]) -> Rows:
    def joined(columns: list[Columns]) -> Columns:
        arrays = [np.concatenate([part[j] for part in columns]) for j in range(len(columns[0]))]
        return Columns(arrays, slice(0, count))

    count = sum(part.count for part in parts)
    rows = Rows(count, joined([p.numbers for p in parts]), joined([p.codes for p in parts]))
    for name in PER_ROW:
        if name != "position" and getattr(parts[0], name) is not None:
            setattr(rows, name, np.concatenate([getattr(part, name) for part in parts]))
    for name in SEVERAL_PER_ROW:
        each = zip(*(getattr(part, name) for part in parts), strict=True)
        setattr(rows, name, tuple(map(np.concatenate, each)))
    rows.is_large = len(parts) > 1 or parts[0].is_large
    return rows


type PerRow = Callable[[Rows], Array]  # gives a value for each row of a chunk
