"""A Polars LazyFrame as batches."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from glmfit.data.batches import Results, Streamed, batch_rows, results_frame
from glmfit.data.files import check_files, parquet_files, unreadable

PROBE_ROWS = 1000


class PolarsBatches(Streamed):
    def __init__(self, frame: pl.LazyFrame) -> None:
        self.frame = frame.clone()
        with self._naming_files(()):
            self.names = tuple(frame.collect_schema().names())

    def _select(self, columns: Sequence[str]) -> pl.LazyFrame:
        """In their stored order: Polars buffers twice as much to reorder them."""
        return self.frame.select(pl.nth(sorted(map(self.names.index, columns))))

    def read(self, columns: Sequence[str]) -> Iterator[Any]:
        with self._naming_files(columns):
            yield from self._select(columns).collect_batches(
                chunk_size=batch_rows(columns), lazy=True
            )

    def map(self, columns: Sequence[str], function: Results, with_data: bool = False) -> Any:
        selected = self._select(columns)
        with self._naming_files(columns):
            schema = results_frame(selected.head(PROBE_ROWS).collect(), function, with_data).schema
        return selected.map_batches(
            lambda batch: results_frame(batch, function, with_data).cast(schema),
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    @contextmanager
    def _naming_files(self, columns: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            check_files(self._files(), columns, _inspect)
            raise unreadable(error) from error

    def _files(self) -> list[str]:
        """Polars has no list of a query's files, but their paths stand in its serialized plan."""
        try:
            plan = self.frame.serialize()
        except pl.exceptions.PolarsError:
            return []
        # MessagePack: the key "inner", then a short or a long string's length, then the string.
        found = re.finditer(rb"\xa5inner(?:([\xa0-\xbf])|\xd9(.))", plan, re.DOTALL)
        ends = ((m.end(), m[1][0] - 0xA0 if m[1] else m[2][0]) for m in found)
        return parquet_files(plan[at : at + size].decode(errors="replace") for at, size in ends)


def _inspect(file: str) -> Any:
    frame = pl.scan_parquet(file)
    frame.select(pl.all().hash().max()).collect(engine="streaming")  # reads every page
    return frame.collect_schema()
