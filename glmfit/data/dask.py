"""A Dask DataFrame as batches. The work runs on whichever scheduler Dask is set to use."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from dask.sizeof import sizeof

from glmfit.chunks import Memory, Source, limit_threads
from glmfit.chunks.source import Totals, add_all
from glmfit.data.arrow import file_types
from glmfit.data.batches import Batches, Results, as_table
from glmfit.data.files import check_files, parquet_files, unreadable
from glmfit.data.training import as_pandas, yielding
from glmfit.design import Extents, Rows
from glmfit.errors import DataError
from glmfit.formula import Table
from glmfit.formula.encoding.frame import MixedTypesError

T = TypeVar("T")
# Dask's workers ask the system afresh for every array from 128 kB, so keep vectors below that.
CHUNK_ROWS = 16_000
LEAST_SAMPLE = 2000
FAN_IN = 16  # partial sums added by one task


class DaskBatches(Batches):
    is_remote = True

    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy()
        self.names = tuple(map(str, frame.columns))
        self._held: list[Any] = []

    def _select(self, columns: Sequence[str]) -> Any:
        if set(columns) == set(self.names):
            return self.frame
        return self.frame[[self.frame.columns[self.names.index(name)] for name in columns]]

    def _tables(self, columns: Sequence[str]) -> list[Any]:
        return self._held or _each(as_table, self._select(columns).to_delayed())

    def hold(self, columns: Sequence[str]) -> None:
        with self._naming_files(columns):
            self._held = list(dask.persist(*self._tables(columns)))

    def total(self, columns: Sequence[str], function: Callable[[Table], T]) -> T:
        with self._naming_files(columns):
            return _total(lambda t: function(t) if t.count else None, self._tables(columns))

    @contextmanager
    def _naming_files(self, columns: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except (MixedTypesError, pa.ArrowException, OSError, KeyError) as error:
            parquet = ds.ParquetFileFormat()
            check_files(
                self._files(), columns, lambda f: file_types(parquet.make_fragment(pa.OSFile(f)))
            )
            raise error if isinstance(error, DataError) else unreadable(error) from None

    def _files(self) -> list[str]:
        readers = (node for node in self.frame.expr.walk() if "ReadParquet" in type(node).__name__)
        return parquet_files(str(path) for node in readers for path in np.atleast_1d(node.path))

    def encoded(
        self, columns: Sequence[str], encode: Callable[[Table], Rows], count: int
    ) -> Source:
        def on_partition(table: Table) -> Memory | None:
            rows = encode(table) if table.count else None
            return Memory(rows, CHUNK_ROWS) if rows and rows.count else None

        source = Partitions(_each(on_partition, self._tables(columns)), count)
        source.extents, sums = source.total(lambda rows: (Extents.of(rows), Totals.sums(rows)))
        source.totals = Totals.of(sums)
        return source

    def map(self, columns: Sequence[str], function: Results, with_data: bool = False) -> Any:
        def results(frame: pd.DataFrame) -> Any:
            with limit_threads(1):
                values, kept = function(as_table(frame))
            frame = frame if kept is None else frame.iloc[kept]
            if not with_data:
                return as_pandas(values, frame.index)
            return frame.rename(columns=yielding(frame.columns, values)).assign(**values)

        selected = self._select(columns)
        meta = results(
            selected.partitions[0].map_partitions(lambda part: part.head(1000)).compute()
        )
        return selected.map_partitions(results, meta=meta.iloc[:0], enforce_metadata=False)


class Partitions(Source):
    """Encoded rows that stay on the workers. If one dies, Dask encodes its share again."""

    def __init__(self, parts: list[Any], count: int) -> None:
        self.parts, self.count = list(dask.persist(*parts)), count

    def total(self, function: Callable[[Rows], T], table: int = 0) -> T:
        return _total(lambda part: part and part.total(function, table), self.parts)

    def total_of_samples(self, size: int, function: Callable[[Memory], T]) -> T:
        share = size / self.count

        def on_sample(part: Memory) -> T:
            return part.total_of_samples(max(int(share * part.count), LEAST_SAMPLE), function)

        return _total(lambda part: part and on_sample(part), self.parts)

    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        return Partitions(
            _each(lambda part: part and part.mapped(function), self.parts), self.count
        )

    def __getstate__(self) -> dict[str, Any]:  # a task must not bring every partition along
        return {**self.__dict__, "parts": []}


def _each(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    # Pickled once, and not hashed or searched for collections, as Dask would do for each task.
    run = dask.delayed(partial(_run, cloudpickle.dumps(function)), name=f"glmfit-{uuid4().hex}")
    return [run(part, dask_key_name=f"glmfit-{uuid4().hex}") for part in parts]


@sizeof.register(Table)  # type: ignore[untyped-decorator]
@sizeof.register(Memory)  # type: ignore[untyped-decorator]
def _size(held: Table | Memory) -> int:
    """Dask would take them for tiny, and send them to whichever worker was idle."""
    width = (
        len(held.names)
        if isinstance(held, Table)
        else len(held.rows.numbers) + len(held.rows.codes) + 1
    )
    return 8 * held.count * width


def _run(pickled: bytes, part: Any) -> Any:
    with limit_threads(1), np.errstate(all="ignore"):  # Dask decides how many tasks share a machine
        return cloudpickle.loads(pickled)(part)


def _total(function: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
    """Added in a fixed tree, so that the sum does not depend on which worker finishes first."""
    sums = _each(function, parts)
    while len(sums) > FAN_IN:
        groups = (sums[first : first + FAN_IN] for first in range(0, len(sums), FAN_IN))
        sums = [dask.delayed(_add, pure=False)(*group) for group in groups]
    return _add(*dask.compute(*sums))


def _add(*parts: Any) -> Any:
    # Adding works in place, and Dask may need a task's inputs again.
    first, *rest = [part for part in parts if part is not None] or [None]
    return add_all([copy.deepcopy(first), *rest])
