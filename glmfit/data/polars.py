"""A Polars LazyFrame as batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from glmfit.data.batches import unreadable
from glmfit.data.streams import Streamed

# Polars remembers the size of a file, and panics if it has shrunk.
READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class PolarsBatches(Streamed[pl.DataFrame]):
    def __init__(self, frame: pl.LazyFrame) -> None:
        self.frame = frame.clone()
        try:
            self.names = tuple(frame.collect_schema().names())
            self._plan = frame.explain(optimized=False).splitlines()
        except READ_ERRORS as error:
            raise unreadable(error, "the query, or its first file") from error
        self.keeps_order = _keeps_order(self._plan)

    def _select(self, columns: Sequence[str]) -> pl.LazyFrame:
        """In their stored order: Polars buffers twice as much to reorder them."""
        return self.frame.select(pl.nth(sorted(map(self.names.index, columns))))

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        with self._naming_files(columns):
            yield from self._select(columns).collect_batches(chunk_size=rows, lazy=True)

    def head(self, columns: Sequence[str], rows: int) -> pl.DataFrame:
        with self._naming_files(columns):
            return self._select(columns).head(rows).collect()

    def lazy(
        self, like: pl.DataFrame, frames: Callable[[], Iterator[pl.DataFrame]]
    ) -> pl.LazyFrame:
        def source(
            columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            for frame in frames():
                frame = frame.cast(like.schema)[:most]
                chosen = frame if predicate is None else frame.filter(predicate)
                yield chosen if columns is None else chosen.select(columns)
                if most is not None and (most := most - len(frame)) == 0:
                    return

        return register_io_source(source, schema=like.schema)

    @contextmanager
    def _naming_files(self, columns: Sequence[str]) -> Iterator[None]:
        """Polars does not say which file failed, so look for one that fails in the same way."""
        try:
            yield
        except READ_ERRORS as error:
            for first, files in _scans(self._plan):
                for file in files:
                    if _failure(first, file, columns) == _cause(error):
                        raise unreadable(error, str(file)) from error
            raise unreadable(error) from error


def _keeps_order(plan: list[str]) -> bool:
    """The plan lists the last step first. It does not show whether a join is to keep its order."""
    for step in map(str.strip, plan):
        if step.startswith("SORT BY"):
            return True
        if "maintain_order: false" in step or step.endswith("JOIN:") or ".unique()" in step:
            return False
    return True


def _scans(plan: list[str]) -> Iterator[tuple[Path, list[Path]]]:
    """Each scan's first file, and those around it. The plan counts them, but names only a few."""
    for step in plan:
        if listed := step.partition("Parquet SCAN [")[2].removesuffix("]"):
            named, _, others = listed.partition(", ... ")
            first, *rest = map(Path, named.split(", "))
            files, count = [first, *rest], 1 + int(others.split()[0]) if others else 0
            keys = sum("=" in folder for folder in first.parent.parts)
            for depth, folder in enumerate(first.parents[: keys + 2]):
                if len(files) < count:
                    files = sorted(folder.glob("*/" * depth + f"*{first.suffix}"))
            yield first, files


def _failure(first: Path, file: Path, columns: Sequence[str]) -> str | None:
    """What goes wrong when a file is read to its last page, as the first one would be."""
    with suppress(*READ_ERRORS):
        schema = pl.scan_parquet(first, glob=False).collect_schema()
        used = [name for name in columns if name in schema] or schema.names()
        scan = pl.scan_parquet(file, glob=False, schema=schema)
        try:
            scan.select(pl.col(used).hash().max()).collect(engine="streaming")
        except READ_ERRORS as error:
            return _cause(error)
    return None


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0]
