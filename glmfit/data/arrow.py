"""A pyarrow Dataset as batches."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from glmfit.data.batches import Results, Streamed, batch_rows, results_frame
from glmfit.data.files import check_files, unreadable


class ArrowBatches(Streamed):
    def __init__(self, dataset: Any) -> None:
        self.dataset, self.names = dataset, tuple(dataset.schema.names)
        self._files = getattr(dataset, "files", [])
        self._checked: set[str] = set()

    def read(self, columns: Sequence[str]) -> Iterator[Any]:
        if not self._checked.issuperset(columns):  # Arrow would fill a missing column with nulls
            check_files(self._files, columns, self._present)
            self._checked.update(columns)
        rows, pending, count = batch_rows(columns), [], 0
        # Arrow reads ahead by a number of batches, so ask for small ones and join them.
        options = {"batch_size": rows // 8, "batch_readahead": 1, "fragment_readahead": 1}
        try:
            for batch in self.dataset.to_batches(
                columns=list(columns), **options, **self._scan_options()
            ):
                pending.append(batch)
                count += len(batch)
                if 8 * count > 7 * rows:
                    yield self._table(pending)
                    pending, count = [], 0
            if count:
                yield self._table(pending)
        except (pa.ArrowException, OSError) as error:
            check_files(self._files, columns, self._types)
            raise unreadable(error) from error

    def _scan_options(self) -> dict[str, Any]:
        """Without these, whole files of Parquet are buffered."""
        if not isinstance(getattr(self.dataset, "format", None), ds.ParquetFileFormat):
            return {}
        return {
            "fragment_scan_options": ds.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20
            )
        }

    def _table(self, batches: list[Any]) -> Any:
        return pa.Table.from_batches(batches).replace_schema_metadata(self.dataset.schema.metadata)

    def _fragment(self, file: str) -> Any:
        return self.dataset.format.make_fragment(file, self.dataset.filesystem)

    def _present(self, file: str) -> Any:
        fragment = self._fragment(file)
        names = fragment.physical_schema.names
        if set(names) < set(self.names) and not fragment.count_rows():
            return None
        return {name: self.dataset.schema.field(name).type for name in names if name in self.names}

    def _types(self, file: str) -> Any:
        return file_types(self._fragment(file))

    def map(self, columns: Sequence[str], function: Results, with_data: bool = False) -> Any:
        """A Scanner, which can be read once."""
        frames = self.read(columns)
        first = next(frames, None) or self.dataset.head(0, columns=list(columns))
        results = (results_frame(frame, function, with_data) for frame in frames)
        first = results_frame(first, function, with_data)
        tables = chain([first], (table.cast(first.schema) for table in results))
        batches = (batch for table in tables for batch in table.to_batches())
        return ds.Scanner.from_batches(batches, schema=first.schema)


def file_types(fragment: Any) -> Any:
    """A file's column types, once all of it has been read; None if it has no rows."""
    rows = sum(len(batch) for batch in fragment.to_batches())
    return {field.name: field.type for field in fragment.physical_schema} if rows else None
