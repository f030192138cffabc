"""A Dask DataFrame as batches. The work runs on whichever scheduler Dask is set to use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import cast

import dask
import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import futures_of
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import FileSystem
lazy from dask.dataframe.dask_expr._expr import Expr

from glmfit.chunks import Memory, Source, limit_threads
from glmfit.chunks.source import Totals
from glmfit.data import tasks
from glmfit.data.batches import (
    PROBE_ROWS,
    Batches,
    Encode,
    Pinned,
    Results,
    Surveyor,
    as_table,
    changed,
    unreadable,
)
from glmfit.data.files import READ_ERRORS, check_contents, check_schemas
from glmfit.data.fingerprint import Fingerprint
from glmfit.data.hive import key_type
from glmfit.data.training import as_pandas, unclashed_names
from glmfit.design import Extents, Rows
from glmfit.errors import DataError, listing
from glmfit.formula import Table
from glmfit.formula.encoding.frame import MixedTypesError

# Dask's workers ask the system afresh for every array from 128 kB, so keep vectors below that.
CHUNK_ROWS = 16_000
LEAST_SAMPLE = 2000
SUFFIXES = (".parquet", ".parq", ".pq")
type Partition = tuple[Memory | None, Fingerprint]  # its complete rows, and what they came from


class DaskBatches(Batches):
    def __init__(self, frame: dd.DataFrame) -> None:
        self.frame = frame.copy()
        self.names = tuple(map(str, frame.columns))
        self.as_table = partial(_as_table, _keys(frame))
        self._checked: set[str] = set()

    def select(self, columns: Sequence[str]) -> dd.DataFrame:
        tasks.require_alive(self.frame)
        if set(columns) == set(self.names):
            return self.frame
        return self.frame[[self.frame.columns[self.names.index(name)] for name in columns]]

    def tables(self, columns: Sequence[str]) -> list[Delayed]:
        return tasks.each(self.as_table, self.select(columns).to_delayed())

    def total[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        with self.naming_files(columns):
            return tasks.total(partial(_if_any, function), self.tables(columns))

    def map(
        self,
        columns: Sequence[str],
        function: Results,
        with_data: bool = False,
        check: Delayed | None = None,
    ) -> dd.DataFrame | dd.Series:
        """No result is computed before the check is."""
        to_table = self.as_table

        def results(frame: pd.DataFrame, checked: None = None) -> pd.DataFrame | pd.Series:
            with limit_threads(1):
                values, kept = function(to_table(frame))
            frame = frame if kept is None else frame.iloc[kept]
            if not with_data:
                return as_pandas(values, frame.index)
            named = {str(name): x for name, x in values.items()}
            return frame.rename(columns=unclashed_names(frame.columns, named)).assign(**named)

        selected = self.select(columns)
        with self.naming_files(columns):
            probe = selected.partitions[0].map_partitions(pd.DataFrame.head, PROBE_ROWS).compute()
        meta = results(probe).iloc[:0]
        return selected.map_partitions(results, check, meta=meta, enforce_metadata=False)

    def pinned(self, columns: Sequence[str]) -> Pinned:
        return PinnedPartitions(self, columns)

    @contextmanager
    def naming_files(self, columns: Sequence[str]) -> Iterator[None]:
        if not self._checked.issuperset(columns):
            for dataset, read, _ in _datasets(self.select(columns)):
                check_schemas(dataset, _typed(dataset, read))
            self._checked.update(columns)
        try:
            yield
        except (MixedTypesError, KeyError, *READ_ERRORS) as error:
            for dataset, read, absent in _datasets(self.select(columns)):
                _require_none_lost([name for name in absent if repr(name) in str(error)])
                check_schemas(dataset, read)
                check_contents(dataset, read)
            raise error if isinstance(error, DataError) else unreadable(error) from None


class PinnedPartitions(Pinned):
    def __init__(self, data: DaskBatches, columns: Sequence[str]) -> None:
        self.data, self.columns = data, columns
        self._expected = Fingerprint()
        with data.naming_files(columns):
            self._tables = tasks.Kept(partial(data.tables, columns))

    def preview[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        with self.data.naming_files(self.columns):
            return tasks.total(partial(_if_any, function), self._tables.parts())

    def survey[T](self, function: Surveyor[T]) -> T | None:
        found, self._expected = self._pass(
            partial(_with_fingerprint, lambda table: function(table)[0]), self._tables
        )
        return found

    def encoded(self, encode: Encode, count: int) -> Source:
        def in_chunks(table: Table) -> Memory | None:
            rows = encode(table)
            return Memory(rows, CHUNK_ROWS) if rows.count else None

        source = Partitions(self, self._tables.mapped(partial(_with_fingerprint, in_chunks)), count)
        source.extents, sums = source.total(lambda rows: (Extents.of(rows), Totals.sums(rows)))
        source.totals = Totals.of(sums)
        return source

    def total[T](self, function: Callable[[Table], T]) -> T | None:
        return self.checked(partial(_with_fingerprint, function), self._tables)

    def map(self, function: Results, with_data: bool = False) -> dd.DataFrame | dd.Series:
        """Dask may split the rows anew in each computation, so only the whole can be checked."""
        with self.blaming_changes():
            with self.data.naming_files(self.columns):
                parts = tasks.each(Fingerprint.of, self.data.tables(self.columns))
            check = dask.delayed(partial(_require, self._expected), pure=False)(*parts)
            frame = self.data.select(self.columns)
            keys = {name for _, _, absent in _datasets(frame) for name in absent}
            guarded = tasks.Guarded(check, partial(_require_columns, frame, keys))
            return self.data.map(self.columns, function, with_data, guarded)

    def verify(self) -> None:
        _require(self._expected, self.data.total(self.columns, Fingerprint.of) or Fingerprint())

    def checked[T](self, function: Callable[..., tuple[T, Fingerprint]], kept: tasks.Kept) -> T:
        """Parts are read again from the files if their worker or their client is lost."""
        with self.blaming_changes():
            result, found = self._pass(function, kept)
        _require(self._expected, found)
        return result

    def _pass[T](
        self, function: Callable[..., tuple[T, Fingerprint]], kept: tasks.Kept
    ) -> tuple[T, Fingerprint]:
        with self.data.naming_files(self.columns):
            return tasks.total(function, kept.parts())


class Partitions(Source):
    """Encoded rows that stay on the workers. If one dies, Dask encodes its share again."""

    def __init__(self, pinned: PinnedPartitions, kept: tasks.Kept, count: int) -> None:
        self._pinned, self._kept, self.count = pinned, kept, count
        self.may_vanish = bool(futures_of(pinned.data.frame))

    def total[T](self, function: Callable[[Rows], T], table: int = 0) -> T:
        return self._over_parts(lambda part: part.total(function, table))

    def total_of_samples[T](self, size: int, function: Callable[[Memory], T]) -> T:
        share = size / self.count
        return self._over_parts(
            lambda part: part.total_of_samples(max(int(share * part.count), LEAST_SAMPLE), function)
        )

    def _over_parts[T](self, function: Callable[[Memory], T]) -> T:
        return cast(T, self._pinned.checked(partial(_on_part, function), self._kept))

    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        kept = self._kept.mapped(partial(_on_part, lambda part: part.mapped(function)))
        return Partitions(self._pinned, kept, self.count)

    def __getstate__(self) -> dict[str, object]:  # a task must not bring every partition along
        return {**self.__dict__, "_pinned": None, "_kept": None}


def _if_any[T](function: Callable[[Table], T], table: Table) -> T | None:
    return function(table) if table.count else None


def _with_fingerprint[T](
    function: Callable[[Table], T], table: Table
) -> tuple[T | None, Fingerprint]:
    return _if_any(function, table), Fingerprint.of(table)


def _on_part[T](function: Callable[[Memory], T], part: Partition) -> tuple[T | None, Fingerprint]:
    rows, fingerprint = part
    return None if rows is None else function(rows), fingerprint


def _require(expected: Fingerprint, *found: Fingerprint) -> None:
    if not sum(found, Fingerprint()).matches(expected):
        raise changed()


def _require_columns(frame: dd.DataFrame, keys: set[str]) -> None:
    """Dask's reader would fail on its own terms. The `keys` of folders never were in a file."""
    found = []
    with suppress(DataError, OSError):  # a remote scheduler may not reach the files
        found = [each for each in _datasets(frame) if each[0].files]
    for dataset, read, absent in found:
        _require_none_lost([name for name in absent if name not in keys])
        try:
            check_schemas(dataset, _typed(dataset, read))
        except DataError as error:
            raise changed(f" {error}") from None


def _require_none_lost(columns: list[str]) -> None:
    if columns:
        raise changed(f" The files no longer hold {listing(columns)}.") from None


def _typed(dataset: ds.Dataset, columns: list[str]) -> list[str]:
    """Dask gives a column that is empty in the first file its type from the others."""
    return [name for name in columns if dataset.schema.field(name).type != pa.null()]


def _size(held: Table | Memory) -> int:
    """Dask would take them for tiny, and send them to whichever worker was idle."""
    if isinstance(held, Table):
        return 8 * held.count * len(held.names)
    return 8 * held.count * (len(held.rows.numbers) + len(held.rows.codes) + 1)


sizeof.register((Table, Memory), _size)


def _parquet_readers(query: Expr) -> list[Expr]:
    return [step for step in query.walk() if type(step).__name__.startswith("ReadParquet")]


def _datasets(frame: dd.DataFrame) -> Iterator[tuple[ds.Dataset, list[str], list[str]]]:
    """The Parquet files behind a frame, and which of its columns they do and do not hold."""
    for reader in _parquet_readers(frame.expr.simplify()):
        system = reader.filesystem
        if isinstance(system, FileSystem):
            system = ArrowFSWrapper(system)
        if isinstance(system, fsspec.AbstractFileSystem):
            paths = system.expand_path(reader.path)
        else:
            options = reader.storage_options
            system, _, paths = fsspec.get_fs_token_paths(reader.path, storage_options=options)
        found = (file for path in paths for file in system.find(path))
        try:
            dataset = ds.dataset([f for f in found if f.endswith(SUFFIXES)], filesystem=system)
        except READ_ERRORS as error:
            raise unreadable(error) from error
        held = [name for name in reader.columns if name in dataset.schema.names]
        yield dataset, held, [name for name in reader.columns if name not in held]


def _keys(frame: dd.DataFrame) -> dict[str, pa.DataType]:
    """The columns that are still as Dask made them from the names of folders: known categories."""

    def categories(dtypes: pd.Series) -> Iterator[tuple[str, list[object]]]:
        for name, dtype in dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                yield name, dtype.categories.tolist()

    steps = _parquet_readers(frame.expr)
    made = [levels for step in steps for _, levels in categories(pd.Series(step.dtypes))]
    return {
        name: key_type(pa.array(levels))
        for name, levels in categories(frame.dtypes)
        if levels in made and frame[name].cat.known
    }


def _as_table(keys: Mapping[str, pa.DataType], frame: pd.DataFrame) -> Table:
    frame = frame.copy(deep=False)
    for name in keys.keys() & set(frame.columns):
        values = pa.array(frame[name]).dictionary_decode().cast(keys[name])
        frame[name] = values.to_pandas().array
    return as_table(frame)
