"""Where rows come from. A fit only ever asks a source to add something up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from glmfit.chunks.blas import serial_blas
from glmfit.chunks.threads import in_order
from glmfit.design import Extents, Rows
from glmfit.errors import DataError
from glmfit.support.arrays import Array, even_sample

# Long enough to hide Python's overhead, short enough for a few vectors to stay in the cache.
CHUNK_ROWS = 1 << 16
CHUNK_NUMBERS = 1 << 20
PRODUCTS_TO_SHARE = 1 << 26  # in a Gram matrix that is worth a second thread, however few its rows
MOST_CONVERTED = 50_000_000  # numbers; more are converted anew on each pass


def add(total: Any, part: Any) -> Any:
    """Add numbers and arrays, join lists, and do so field by field for tuples. None is nothing."""
    if total is None or part is None:
        return part if total is None else total
    if type(total) is tuple:
        return tuple(add(*pair) for pair in zip(total, part, strict=True))
    total += part
    return total


def add_all[T](parts: Iterable[T]) -> T:
    return cast(T, reduce(add, parts, None))


def sample_positions(count: int, size: int) -> Array:
    """Short runs of rows, which are cheaper to fetch than single ones, spread over a table."""
    if size >= count:
        return np.arange(count)
    run = min(max(size // 1000, 1), 32)
    return (run * even_sample(count // run, max(size // run, 1))[:, None] + np.arange(run)).ravel()


class Totals(NamedTuple):
    rows: int  # that have weight
    observations: float  # the same, counting each as often as its frequency says
    weight: float
    statistic: float  # the weighted sum of T(y)
    offset: float  # likewise
    has_offset: int  # the number of rows with one
    weighted: int  # the number of rows with a prior weight or a number of trials
    fractional_responses: int
    fractional_weights: int

    @property
    def mean(self) -> float:
        return float(self.statistic / self.weight)

    @classmethod
    def of(cls, sums: tuple[float, ...]) -> Totals:
        if not sums[0]:
            raise DataError("Every row has a weight of zero, or no trials. Some must be positive.")
        return cls._make(sums)

    @staticmethod
    def sums(rows: Rows) -> tuple[float, ...]:
        weight, has_offset = rows.weight, rows.offset is not None

        def total(values: Array | None) -> float:
            if values is None:
                return 0.0
            return float(values.sum() if weight is None else values @ weight)

        counted = rows.count if weight is None else int(np.count_nonzero(weight))
        observations = counted if rows.frequency is None else rows.repeats.sum()
        total_weight = rows.count if weight is None else weight.sum()
        return (
            counted,
            observations,
            total_weight,
            total(rows.t),
            total(rows.offset),
            rows.count * has_offset,
            0 if weight is rows.frequency else rows.count,
            _fractional(rows.y if counted == rows.count else rows.y[rows.weights > 0]),
            0 if weight is rows.frequency else _fractional(rows.priors),
        )


def _fractional(values: Array) -> int:
    errors = np.rint(values)
    errors -= values
    return int(np.count_nonzero(abs(errors) > 1e-9 * abs(values))) if errors.any() else 0


class Source(ABC):
    count: int
    in_memory = False
    may_vanish = False  # whether the rows can be lost for good while a result is still in use

    @abstractmethod
    def total[T](self, function: Callable[[Rows], T], table: int = 0) -> T:
        """The sum of a function over all chunks. It must return arrays that are its own.

        `table` is about how many numbers it returns, and no fewer than the columns that it reads.
        A large table calls for long chunks.
        """

    @abstractmethod
    def total_of_samples[T](self, size: int, function: Callable[[Memory], T]) -> T:
        """The sum of a function over even samples of about this many rows in all.

        There is one sample for each place where rows are held.
        """

    @abstractmethod
    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        """The same source, with each whole batch of rows put through a function."""

    def in_fixed_order(self) -> Source:
        """The same source, for a function of a row's position. A pass in another order raises."""
        return self

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the rows were edited since the fit. A result calls this before it reads them."""

    def expect_many_passes(self) -> None:  # noqa: B027
        """A chance to trade memory for speed."""

    @cached_property
    def extents(self) -> Extents:
        return self.total(Extents.of)

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.total(Totals.sums))


class Memory(Source):
    in_memory = True
    check_shared: Callable[[], None] | None = None  # for columns that their owner can still edit

    def __init__(self, rows: Rows, chunk_rows: int = CHUNK_ROWS) -> None:
        self.rows, self.count, self.chunk_rows = rows, rows.count, chunk_rows
        self._chunks: dict[int, list[Rows]] = {}

    def chunks(self, table: int = 0) -> list[Rows]:
        """Chunks of equal length, which depends on the data and never on the number of threads."""
        rows = self.rows
        if not rows.is_large:
            return [rows]
        width = max(min(len(rows.numbers), table or len(rows.numbers)), 1)
        length = max(min(self.chunk_rows, CHUNK_NUMBERS // width), 512)
        length = max(length, min(table // 2, 4 * CHUNK_ROWS))
        pieces = -(-rows.count // length)
        products = rows.count * min(table, width**2)
        if rows.count >= CHUNK_ROWS // 4 or products >= PRODUCTS_TO_SHARE:
            pieces += pieces % 2
        if pieces not in self._chunks:
            rows.numbers.locate()  # now, or else each thread would
            ends = [rows.count * piece // pieces for piece in range(pieces + 1)]
            self._chunks[pieces] = [rows.select(slice(*cut)) for cut in pairwise(ends)]
        return self._chunks[pieces]

    def each[T](self, function: Callable[[Rows], T], table: int = 0) -> Iterator[T]:
        chunks = self.chunks(table)
        return map(function, chunks) if len(chunks) == 1 else in_order(function, chunks)

    @np.errstate(all="ignore")
    def total[T](self, function: Callable[[Rows], T], table: int = 0) -> T:
        if not self.rows.is_large:
            return function(self.rows)
        with serial_blas:
            return add_all(self.each(function, table))

    def total_of_samples[T](self, size: int, function: Callable[[Memory], T]) -> T:
        rows = self.rows.select(sample_positions(self.count, size))
        rows.compact(in_order if rows.count * len(rows.numbers) > 100_000 else map)
        return function(Memory(rows, self.chunk_rows))

    def mapped(self, function: Callable[[Rows], Rows]) -> Memory:
        mapped = Memory(function(self.rows), self.chunk_rows)
        mapped.check_shared = self.check_shared
        return mapped

    def check_unchanged(self) -> None:
        if self.check_shared:
            self.check_shared()

    def expect_many_passes(self) -> None:
        numbers = self.rows.numbers
        if self.rows.is_large and self.count * len(numbers) <= MOST_CONVERTED:
            self.rows.numbers = numbers.as_floats()
            self._chunks = {}

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_chunks": {}}
