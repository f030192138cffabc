"""A Dask DataFrame as batches. The work runs on whichever scheduler Dask is set to use."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from glmfit.data.arrow import file_types
from glmfit.data.batches import Batches, Results, as_table, yielding
from glmfit.data.files import check_files, parquet_files, unreadable
from glmfit.data.training import as_pandas
from glmfit.design import Rows
from glmfit.engine import Memory, Source, limit_threads
from glmfit.engine.source import add_all
from glmfit.errors import DataError
from glmfit.formula import Table

T = TypeVar("T")
FAN_IN = 16  # partial sums added by one task


class DaskBatches(Batches):
    is_remote = True

    def __init__(self, frame: Any) -> None:
        self.frame = frame.copy()
        self.names = tuple(map(str, frame.columns))

    def _select(self, columns: Sequence[str]) -> Any:
        return self.frame[[self.frame.columns[self.names.index(name)] for name in columns]]

    def total(self, columns: Sequence[str], function: Callable[[Table], T]) -> T:
        def on_partition(frame: pd.DataFrame) -> T | None:
            return function(as_table(frame)) if len(frame) else None

        try:
            return _total(on_partition, self._select(columns).to_delayed())
        except (DataError, pa.ArrowException, OSError, KeyError) as error:
            if (
                not isinstance(error, DataError)
                or "as text" in str(error)
                or "one type" in str(error)
            ):
                check_files(
                    self._files(),
                    columns,
                    lambda file: file_types(ds.ParquetFileFormat().make_fragment(pa.OSFile(file))),
                )
            raise error if isinstance(error, DataError) else unreadable(error) from None

    def _files(self) -> list[str]:
        readers = (node for node in self.frame.expr.walk() if "ReadParquet" in type(node).__name__)
        return parquet_files(str(path) for node in readers for path in np.atleast_1d(node.path))

    def encoded(
        self, columns: Sequence[str], encode: Callable[[Table], Rows], count: int
    ) -> Source:
        def on_partition(frame: pd.DataFrame) -> Memory | None:
            rows = encode(as_table(frame)) if len(frame) else None
            return Memory(rows) if rows and rows.count else None

        return Partitions(_each(on_partition, self._select(columns).to_delayed()), count)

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

    def sample(self, size: int) -> Source:
        share = size / self.count
        return self._derived(lambda part: part.sample(int(share * part.count) + 1))

    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        return self._derived(lambda part: part.mapped(function))

    def _derived(self, function: Callable[[Memory], Memory]) -> Source:
        source = Partitions(_each(lambda part: part and function(part), self.parts), 0)
        source.count = source.total(lambda rows: rows.count)
        return source

    def __getstate__(self) -> dict[str, Any]:  # a task must not bring every partition along
        return {**self.__dict__, "parts": []}


def _each(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    # Pickled once, and not hashed or searched for collections, as Dask would do for each task.
    pickled = dask.delayed(cloudpickle.dumps(function), pure=False, traverse=False)
    return [dask.delayed(_run, pure=False)(pickled, part) for part in parts]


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
