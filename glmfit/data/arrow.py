"""A pyarrow Dataset as batches."""

import atexit
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar
from weakref import WeakSet

import pyarrow as pa
import pyarrow.dataset as ds

from glmfit.data.batches import unreadable
from glmfit.data.files import READ_ERRORS, check_contents, check_schemas
from glmfit.data.hive import key_type
from glmfit.data.streams import Streamed


class ArrowBatches(Streamed[pa.Table]):
    def __init__(self, dataset: ds.Dataset) -> None:
        self.dataset, self.names = dataset, tuple(dataset.schema.names)
        self._schema = _with_plain_keys(dataset)
        self._checked: set[str] = set()

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        pending, count = [], 0
        # Arrow reads ahead by a number of batches, so ask for small ones and join them.
        options = {"batch_size": rows // 8, "batch_readahead": 1, "fragment_readahead": 1}
        with self._checking(columns):
            for batch in self.dataset.to_batches(
                columns=list(columns), **options, fragment_scan_options=self._scan_options()
            ):
                pending.append(batch)
                count += len(batch)
                if 8 * count > 7 * rows:
                    yield self._typed(pa.Table.from_batches(pending))
                    pending, count = [], 0
            if count:
                yield self._typed(pa.Table.from_batches(pending))

    def head(self, columns: Sequence[str], rows: int) -> pa.Table:
        with self._checking(columns):
            return self._typed(self.dataset.head(rows, columns=list(columns)))

    def lazy(self, like: pa.Table, frames: Callable[[], Iterator[pa.Table]]) -> ds.Scanner:
        """A Scanner, which can be read once."""
        batches = (batch for table in frames() for batch in table.cast(like.schema).to_batches())
        return ds.Scanner.from_batches(_Feed(batches), schema=like.schema)

    @contextmanager
    def _checking(self, columns: Sequence[str]) -> Iterator[None]:
        if not self._checked.issuperset(columns):
            check_schemas(self.dataset, columns)
            self._checked.update(columns)
        try:
            yield
        except READ_ERRORS as error:
            check_contents(self.dataset, columns)
            raise unreadable(error) from error

    def _scan_options(self) -> ds.FragmentScanOptions | None:
        """Without these, whole files of Parquet are buffered."""
        if not isinstance(getattr(self.dataset, "format", None), ds.ParquetFileFormat):
            return None
        return ds.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20
        )

    def _typed(self, table: pa.Table) -> pa.Table:
        fields = map(self._schema.field, table.column_names)
        return table.cast(pa.schema(fields, self._schema.metadata))


class _Feed:
    """Arrow reads ahead in a thread of its own, which must be out of Python when Python exits."""

    begun: ClassVar[WeakSet[_Feed]] = WeakSet()

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches, self._lock = batches, threading.Lock()

    def __iter__(self) -> _Feed:
        return self

    def __next__(self) -> pa.RecordBatch:
        with self._lock:
            self.begun.add(self)
            return next(self._batches)

    @classmethod
    def stop_all(cls) -> None:
        feeds = list(cls.begun)
        for feed in feeds:
            feed._batches = iter(())
            if feed._lock.acquire(timeout=5):  # a forked child may have it held for good
                feed._lock.release()
        if feeds:
            time.sleep(0.05)  # for the thread to hand over its last batch


atexit.register(_Feed.stop_all)


def _with_plain_keys(dataset: ds.Dataset) -> pa.Schema:
    """The schema, in which a key is no dictionary, and no longer said to be a pandas category."""
    schema, partitioning = dataset.schema, getattr(dataset, "partitioning", None)
    if partitioning is None:
        return schema
    keys = dict(zip(partitioning.schema.names, partitioning.dictionaries, strict=True))
    # A key has no dictionary if the user gave its type. Some datasets list every column here.
    keys = {name: values for name, values in keys.items() if values is not None}
    for name in keys.keys() & schema.names:
        schema = schema.set(schema.get_field_index(name), pa.field(name, key_type(keys[name])))
    if described := schema.pandas_metadata:
        described["columns"] = [c for c in described["columns"] if c["name"] not in keys]
        schema = schema.with_metadata(schema.metadata | {b"pandas": json.dumps(described)})
    return schema
