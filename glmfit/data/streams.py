"""Batches that are read on this machine, anew in each pass."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame

from glmfit.chunks import Memory, Source
from glmfit.chunks.source import Totals, add_all, sample_positions
from glmfit.data.batches import (
    PROBE_ROWS,
    Batches,
    Encode,
    Pinned,
    Result,
    Results,
    Surveyor,
    as_table,
    changed,
)
from glmfit.data.fingerprint import Fingerprint
from glmfit.data.results import RowTable
from glmfit.data.training import unclashed_names
from glmfit.design import Extents, Rows
from glmfit.design.rows import concatenate
from glmfit.errors import DataError
from glmfit.formula import Table
from glmfit.support.arrays import Array
from glmfit.support.progress import report_rows

BATCH_NUMBERS = 2_000_000
SAMPLE_NUMBERS = 8_000_000


class Batch(NamedTuple):
    frame: IntoDataFrame
    table: Table  # the frame's columns that the model uses


# Given the columns to read, which include those that the model uses.
type Reader = Callable[[Sequence[str]], Generator[Batch]]


class Streamed[Native: IntoDataFrame](Batches):
    keeps_order = True  # from one reading to the next

    @abstractmethod
    def read(self, columns: Sequence[str], rows: int) -> Iterator[Native]:
        """Frames of about this many rows."""

    @abstractmethod
    def head(self, columns: Sequence[str], rows: int) -> Native:
        """One frame of the first rows."""

    @abstractmethod
    def lazy(self, like: Native, frames: Callable[[], Iterator[Native]]) -> RowTable:
        """A lazy table of some frames, with the types of the one given."""

    def total[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        return _total(self.batches(columns, columns), function)

    def map(self, columns: Sequence[str], function: Results) -> RowTable:
        return self.results(columns, function, False, lambda read: self.batches(read, columns))

    def pinned(self, columns: Sequence[str]) -> Pinned:
        return PinnedStream(self, columns)

    def batches(self, read: Sequence[str], used: Sequence[str]) -> Generator[Batch]:
        """Read one batch ahead of the work."""

        def converted() -> Iterator[Batch]:
            first_row = 0
            for frame in self.read(read, int(np.clip(BATCH_NUMBERS // len(read), 1000, 1 << 18))):
                if len(frame):
                    yield _batch(frame, used, first_row)
                first_row += len(frame)

        batches = converted()
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(next, batches, None)
            while (batch := upcoming.result()) is not None:
                upcoming = reader.submit(next, batches, None)
                yield batch
                report_rows(batch.table.first_row + batch.table.count)

    def results(
        self, columns: Sequence[str], function: Results, with_data: bool, reader: Reader
    ) -> RowTable:
        """Results in no fixed order could be matched with no row, so they come with their rows."""
        read = columns if self.keeps_order else self.names
        with_data = with_data or not self.keeps_order

        def frame_of(batch: Batch) -> Native:
            return _results_frame(batch, function, with_data).to_native()

        like = frame_of(_batch(self.head(read, PROBE_ROWS), columns))
        return self.lazy(like, lambda: map(frame_of, reader(read)))


class PinnedStream(Pinned):
    def __init__[Native: IntoDataFrame](
        self, data: Streamed[Native], columns: Sequence[str]
    ) -> None:
        self.data, self.columns = data, columns
        self._sample = _Sample(SAMPLE_NUMBERS // len(columns))
        self._expected: list[Fingerprint] = []

    def preview[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        return self.data.total(columns, function)

    def survey[T](self, function: Surveyor[T]) -> T | None:
        def noting(table: Table) -> T:
            self._expected.append(Fingerprint.of(table))
            found, kept = function(table)
            self._sample.add(table, np.arange(table.count) if kept is None else kept)
            return found

        return self.data.total(self.columns, noting)

    def encoded(self, encode: Encode, count: int) -> Source:
        tables = self._sample.tables
        rows = concatenate([encode(tables.pop(0)) for _ in range(len(tables))])
        if rows.count < count:
            return Stream(self, encode, count, Memory(rows))
        return Memory(rows if self.data.keeps_order else _sorted(rows))

    def total[T](self, function: Callable[[Table], T], in_order: bool = False) -> T | None:
        with self.blaming_changes():
            return _total(self._checked(self.columns, in_order), function)

    def map(self, function: Results, with_data: bool = False) -> RowTable:
        def blamed(table: Table) -> Result:
            with self.blaming_changes():
                return function(table)

        def reader(read: Sequence[str]) -> Generator[Batch]:
            with self.blaming_changes():
                yield from self._checked(read, self.data.keeps_order)

        with self.blaming_changes():
            return self.data.results(self.columns, blamed, with_data, reader)

    def verify(self) -> None:
        _total(self._checked(self.columns, False), lambda table: None)

    def _checked(self, read: Sequence[str], in_order: bool) -> Generator[Batch]:
        """In order, each batch is checked before it is used. Otherwise, all are at the end."""
        expected, found = iter(self._expected), Fingerprint()
        with closing(self.data.batches(read, self.columns)) as batches:
            for batch in batches:
                fingerprint = Fingerprint.of(batch.table)
                if in_order and not fingerprint.matches(next(expected, Fingerprint()), True):
                    raise DataError(
                        "The order of the rows changed between passes, and folds and values for "
                        "each row depend on it. Keep the files as they are, and give a query one "
                        "order: sort it by a unique key, or pass maintain_order."
                    )
                found += fingerprint
                yield batch
        if not found.matches(sum(self._expected, Fingerprint())):
            raise changed()


@dataclass(eq=False)
class Stream(Source):
    """Rows that are read and encoded anew on each pass."""

    pinned: PinnedStream
    encode: Encode
    count: int
    few: Memory
    in_order: bool = False

    def total[T](self, function: Callable[[Rows], T], table: int = 0) -> T:
        def on_batch(batch: Table) -> tuple[T, tuple[float, ...] | None] | None:
            rows = self.encode(batch)
            if not rows.count:
                return None
            return Memory(rows).total(function, table), Totals.sums(rows) if is_first else None

        is_first = "totals" not in vars(self)  # which come with the first pass, to save one
        result, sums = self.pinned.total(on_batch, self.in_order) or (None, (0,))
        if sums:
            self.totals = Totals.of(sums)
        return cast(T, result)

    @cached_property
    def extents(self) -> Extents:
        """They only condition the arithmetic, so the sample's will do."""
        return self.few.extents

    def total_of_samples[T](self, size: int, function: Callable[[Memory], T]) -> T:
        return function(self.few)  # all of it, since a closer start may save a pass

    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        def encode(table: Table) -> Rows:
            return function(self.encode(table))

        return replace(self, encode=encode, few=self.few.mapped(function))

    def in_fixed_order(self) -> Source:
        return replace(self, in_order=True)


class _Sample:
    """An even share of the rows seen so far, which is halved whenever there are too many."""

    def __init__(self, most: int) -> None:
        self.tables: list[Table] = []
        self._most, self._share = most, 1.0

    def add(self, table: Table, kept: Array) -> None:
        if not len(kept):
            return
        self.tables.append(
            table.select(kept[sample_positions(len(kept), int(self._share * len(kept)) + 1)])
        )
        if sum(table.count for table in self.tables) > self._most + 2 * len(self.tables):
            self._share /= 2
            for k, few in enumerate(self.tables):
                self.tables[k] = few.select(np.arange(0, few.count, 2))


def _total[T](batches: Generator[Batch], function: Callable[[Table], T]) -> T | None:
    with closing(batches):  # so that an error stops the reader
        return add_all(function(batch.table) for batch in batches)


def _sorted(rows: Rows) -> Rows:
    """In an order that depends only on their values, and so is the same in every fit."""
    keys = [*rows.numbers.arrays, *rows.codes.arrays, rows.y, rows.weight, rows.offset]
    keys += rows.groupings
    rows = rows.select(np.lexsort([key for key in keys if key is not None]))
    rows.compact()
    return rows


def _batch(frame: IntoDataFrame, used: Sequence[str], first_row: int = 0) -> Batch:
    return Batch(frame, as_table(frame, first_row, used))


def _results_frame[Native: IntoDataFrame](
    batch: Batch, function: Results, with_data: bool
) -> nw.DataFrame[Native]:
    columns, kept = function(batch.table)
    frame = nw.from_native(batch.frame, eager_only=True)
    plain = {str(name): np.ma.getdata(x) for name, x in columns.items()}
    plain = {name: x.astype(str) if x.dtype == object else x for name, x in plain.items()}
    results = nw.from_dict(plain, backend=frame.implementation)
    for name, x in columns.items():
        if np.ma.is_masked(x):  # a class that is not known
            known = nw.new_series("known", ~np.ma.getmaskarray(x), backend=frame.implementation)
            results = results.with_columns(known).select(nw.when("known").then(str(name)))
    if with_data:
        frame = frame if kept is None else frame[kept]
        frame = frame.rename(unclashed_names(frame.columns, plain))
        results = frame.with_columns(*results.iter_columns())
    return results
