"""Finding the file at fault, since the libraries that read many seldom say which it was."""

import glob
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from glmfit.errors import DataError

Inspect = Callable[[str], Mapping[str, Any] | None]  # a file's column types; None if it has no rows


def parquet_files(patterns: Iterable[str]) -> list[str]:
    """The local files that some paths, folders or patterns stand for."""
    files: list[Path] = []
    for pattern in patterns:
        for match in map(Path, sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207
            files += sorted(match.rglob("*")) if match.is_dir() else [match]
    return [str(file) for file in files if file.suffix in (".parquet", ".parq", ".pq")]


def check_files(files: Sequence[str], columns: Sequence[str], inspect: Inspect) -> None:
    """Raise for the first file that cannot be read, or whose columns differ from most files'."""
    schemas = {}
    for file in files:
        try:
            if (schema := inspect(file)) is not None:
                schemas[file] = schema
        except Exception as error:
            raise DataError(f"Cannot read {file}: {error}. Replace it, or leave it out.") from error
    for name in columns:
        kinds = {file: str(schema.get(name, "")) for file, schema in schemas.items()}
        usual = Counter(filter(None, kinds.values())).most_common(1)
        for file, kind in kinds.items():
            if usual and kind != usual[0][0]:
                found = f"holds {name!r} as {kind}" if kind else f"has no column {name!r}"
                raise DataError(
                    f"{file} {found}, where other files hold it as {usual[0][0]}. "
                    "Rewrite it to match, or leave it out."
                )


def unreadable(error: BaseException) -> DataError:
    return DataError(
        f"Cannot read the data: {error}. Check that every file is whole and has the same columns."
    )
