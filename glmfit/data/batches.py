"""A table that is too large to hold, seen as a sequence of small ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from glmfit.chunks.source import add_all
from glmfit.data.training import yielding
from glmfit.formula import Table
from glmfit.support.arrays import Array
from glmfit.support.progress import report_rows

T = TypeVar("T")
# Gives result columns, and the positions of the rows that they are for, or None for all.
Results = Callable[[Table], tuple[Mapping[Any, Array], Array | None]]

BATCH_NUMBERS = 2_000_000


class Batches(ABC):
    names: tuple[str, ...]
    is_remote = False  # whether rows stay in other processes

    def hold(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Keep these columns at hand from now on, if there is room for them somewhere."""

    @abstractmethod
    def total(self, columns: Sequence[str], function: Callable[[Table], T]) -> T:
        """The sum of a function over the batches, in their order; None if there are none."""

    @abstractmethod
    def map(self, columns: Sequence[str], function: Results, with_data: bool = False) -> Any:
        """A lazy table of the function's results, of the same kind as the source."""


class Streamed(Batches):
    """Read on this machine, one batch ahead of the work."""

    @abstractmethod
    def read(self, columns: Sequence[str]) -> Iterator[Any]:
        """Eager frames."""

    def total(self, columns: Sequence[str], function: Callable[[Table], T]) -> T:
        with closing(self._tables(columns)) as tables:  # so that an error stops the reader
            return add_all(map(function, tables))

    def _tables(self, columns: Sequence[str]) -> Generator[Table]:
        def converted() -> Iterator[Table]:
            first_row = 0
            for frame in self.read(columns):
                if len(frame):
                    yield as_table(frame, first_row)
                first_row += len(frame)

        tables = converted()
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(next, tables, None)
            while (table := upcoming.result()) is not None:
                upcoming = reader.submit(next, tables, None)
                yield table
                report_rows(table.first_row + table.count)


def batch_rows(columns: Sequence[str]) -> int:
    return int(np.clip(BATCH_NUMBERS // len(columns), 1000, 1 << 18))


def as_table(frame: Any, first_row: int = 0) -> Table:
    table = Table.of(frame)
    table.first_row = first_row
    return table.read(table.names, keep=False)


def results_frame(frame: Any, function: Results, with_data: bool) -> Any:
    """A function's results on a Polars or Arrow batch, as a batch of the same kind."""
    columns, kept = function(as_table(frame))
    frame = nw.from_native(frame, eager_only=True)
    plain = {str(name): np.ma.getdata(x) for name, x in columns.items()}
    plain = {name: x.astype(str) if x.dtype == object else x for name, x in plain.items()}
    results = nw.from_dict(plain, backend=frame.implementation)
    for name, x in columns.items():
        if np.ma.is_masked(x):  # a class that is not known
            known = nw.new_series("known", ~np.ma.getmaskarray(x), backend=frame.implementation)
            results = results.with_columns(known).select(nw.when("known").then(name))
    if with_data:
        frame = (frame if kept is None else frame[kept]).rename(yielding(frame.columns, plain))
        results = frame.with_columns(*results.iter_columns())
    return results.to_native()
