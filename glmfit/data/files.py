"""Arrow casts each file to the first one's types, and fills a missing column with nulls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.dataset as ds

from glmfit.data.batches import unreadable
from glmfit.errors import DataError

READ_ERRORS = (pa.ArrowException, OSError)


def check_schemas(dataset: ds.Dataset, columns: Sequence[str]) -> None:
    """Raise for the first file with rows that lacks a column, or that a cast could falsify."""
    found = {}
    for file, fragment in _fragments(dataset):
        with _naming(file):
            # Text is parsed to the type wanted, and what does not parse is an error.
            is_text = isinstance(fragment.format, ds.CsvFileFormat | ds.JsonFileFormat)
            found[file] = fragment.physical_schema, is_text
    for name in columns:
        holders = {f for f, (schema, _) in found.items() if name in schema.names or f"{name}=" in f}
        wanted = dataset.schema.field(name).type
        for file, (schema, is_text) in found.items():
            if holders and file not in holders:
                fault = f"has no column {name!r}"
            elif name in schema.names and not (is_text or _fits(schema.field(name).type, wanted)):
                fault = f"holds {name!r} as {schema.field(name).type}"
            else:
                continue
            with _naming(file):
                has_rows = dict(_fragments(dataset))[file].count_rows()
            if has_rows:
                raise DataError(
                    f"{file} {fault}, but the dataset has it as {wanted}, by default from its "
                    f"first file, {next(iter(found))}. Rewrite one to match, or leave it out. "
                    "A pyarrow Dataset also takes a schema= that is wide enough for all."
                )


def check_contents(dataset: ds.Dataset, columns: Sequence[str]) -> None:
    """Raise for the first file that cannot be read to its end, since Arrow seldom says which."""
    for file, fragment in _fragments(dataset):
        with _naming(file):
            for _ in fragment.to_batches(schema=dataset.schema, columns=list(columns)):
                pass


def _fragments(dataset: ds.Dataset) -> Iterator[tuple[str, ds.FileFragment]]:
    """Made anew, because a dataset's own remember their files as they were."""
    if isinstance(dataset, ds.UnionDataset):
        for child in dataset.children:
            yield from _fragments(child)
    elif isinstance(dataset, ds.FileSystemDataset):
        for file in dataset.files:
            yield file, dataset.format.make_fragment(file, dataset.filesystem)


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise unreadable(error, file) from error


def _fits(held: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a cast either keeps each value as it is, or fails."""
    held, wanted = (k.value_type if pa.types.is_dictionary(k) else k for k in (held, wanted))
    if held == wanted:
        return True
    if pa.types.is_integer(wanted) and (pa.types.is_integer(held) or pa.types.is_floating(held)):
        return True
    if pa.types.is_timestamp(held) and pa.types.is_timestamp(wanted):
        return held.tz == wanted.tz
    if {held, wanted} <= {pa.string(), pa.large_string(), pa.string_view()}:
        return True
    try:
        schemas = [pa.schema({"": kind}) for kind in (held, wanted)]
        return pa.unify_schemas(schemas, promote_options="permissive") == schemas[1]
    except pa.ArrowException:
        return False
