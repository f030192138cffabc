"""The caller's table, whichever library it comes from, read one column at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from functools import partial
from typing import TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.stable.v2.typing import IntoDataFrame

from glmfit.chunks import in_order
from glmfit.errors import DataError
from glmfit.support.arrays import Array
from glmfit.tables import values
from glmfit.tables.columnar import from_narwhals
from glmfit.tables.values import Column

# Columns are copied when that costs next to nothing, or when nothing else keeps them from changing.
CHEAP_TO_COPY = 500_000
WORTH_THREADS = 100_000
MANY_COLUMNS, SHORT = 100, 5000


class Table:
    """Named columns of one length. Once read, only the `shared` ones can feel a later edit.

    That takes an edit behind their library's back, to a NumPy array that they were made from.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        count: int,
        index: pd.Index | None = None,
        first_row: int = 0,
    ) -> None:
        self.columns, self.count, self.index = dict(columns), count, index
        self.names = tuple(columns)
        self.first_row = first_row  # for messages, if this is one batch of many
        self.shared: list[str] = []
        self._reader: Callable[[str], tuple[Column, object]] | None = None
        self._frame: pd.DataFrame | None = None
        self._guards: list[object] = []  # while these live, an edit makes their library copy first

    @classmethod
    def of(cls, data: object) -> Table:
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.Series):
            is_row = data.index.inferred_type == "string" and data.name not in data.index
            data = _row(data) if is_row else data.to_frame()
        elif isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            data = {name: [row.get(name) for row in data] for name in names}
        if isinstance(data, pd.DataFrame):
            keys = data.columns.tolist()
            table = cls({}, len(data), data.index.view())
            table.names, table._frame = tuple(map(str, keys)), data
            table._reader = partial(_read_pandas, data, dict(zip(table.names, keys, strict=True)))
        elif isinstance(data, Mapping):
            table = cls._of_mapping(data)
        else:
            frame = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise DataError(
                    "data must be a pandas, Polars or Arrow table or a dict of columns, not "
                    f"{type(data).__name__}. Read a file with your own library first, as in "
                    "pandas.read_csv(path)."
                )
            table = cls({}, len(frame))
            table.names = tuple(frame.columns)
            table._reader = partial(_read_narwhals, frame)
        return table

    @classmethod
    def _of_mapping(cls, data: Mapping[Hashable, object]) -> Table:
        columns = {str(name): column for name, column in data.items()}
        indexes = [column.index for column in columns.values() if isinstance(column, pd.Series)]
        lengths = [len(c) for c in columns.values() if _is_sequence(c)]
        table = cls({}, lengths[0] if lengths else 1, indexes[0] if indexes else None)
        table.names = tuple(columns)
        table._reader = lambda name: (table._loose(columns[name], f"Column {name!r}"), None)
        return table

    def read(self, names: Iterable[str], keep: bool = True) -> Table:
        """A table of just these columns. Unless it is to be kept, they need not be protected."""
        names = list(dict.fromkeys(names))
        unread = [name for name in names if name not in self.columns]
        counts = Counter(self.names)
        for name in unread:
            if counts[name] > 1:
                raise DataError(f"{counts[name]} columns are named {name!r}. Rename or drop one.")
        table = Table({}, self.count, self.index, self.first_row)
        table.names, table._guards = tuple(names), self._guards.copy()
        if self._frame is not None and len(unread) > MANY_COLUMNS and self.count < SHORT:
            for columns, guard in _number_blocks(self._frame, self.names, set(unread)):
                table.columns.update(columns)
                table._guards.append(guard)
                table.shared += [] if guard is None else columns
            unread = [name for name in unread if name not in table.columns]
        if unread and self._reader:
            is_tall = self.count >= WORTH_THREADS and len(unread) <= MANY_COLUMNS
            mapper = in_order if is_tall else map
            cheap = self.count * len(unread) <= CHEAP_TO_COPY
            for name, (column, guard) in zip(unread, mapper(self._reader, unread), strict=True):
                is_guarded = guard is not None and not isinstance(column, pd.Series)
                if keep and (cheap or not is_guarded):
                    table.columns[name] = column.copy()
                else:
                    table.columns[name] = column
                    table._guards.append(guard)
                    table.shared.append(name)
        table.columns.update({name: self.columns[name] for name in names if name in self.columns})
        return table

    def attach(self, name: str, given: object, what: str) -> None:
        """Add a column from an argument that has one value per row."""
        self.columns[name] = self._loose(given, what).copy()
        self.names += (name,)

    def _loose(self, given: object, what: str) -> Column:
        if isinstance(given, pd.Series):
            return values.from_pandas(self._aligned(given, what))
        series = nw.from_native(given, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            column = from_narwhals(series)
        elif (
            isinstance(given, np.ma.MaskedArray) and given.ndim == 1 and values.is_long(given.data)
        ):
            column = values.from_pandas(pd.Series(given.tolist(), dtype=object))
        elif hasattr(given, "dictionary_encode"):  # an Arrow array in one piece
            column = values.from_pandas(pd.Series(pd.arrays.ArrowExtensionArray(given)))
        elif not _is_sequence(given):
            column = values.from_pandas(pd.Series([given] * self.count))
        elif getattr(given, "ndim", 1) != 1:
            raise DataError(f"{what} has shape {np.asarray(given).shape}. Give one value per row.")
        else:
            cells = pd.Series(given, copy=False)
            is_inferred = isinstance(given, list | tuple) and cells.dtype == float
            if is_inferred and values.has_long(cells.to_numpy()):  # rounded, if beside a None
                cells = pd.Series(given, dtype=object)
            column = values.from_pandas(cells)
        if len(column) != self.count:
            raise DataError(
                f"{what} has {len(column):,} values, but the data have {self.count:,} rows. "
                "Give one value per row, counting rows with missing values too."
            )
        return column

    def _aligned(self, series: pd.Series, what: str) -> pd.Series:
        index = pd.RangeIndex(self.count) if self.index is None else self.index
        if series.index.equals(index):
            return series
        if self.index is not None and series.index.is_unique and index.is_unique:
            positions = series.index.get_indexer(index)
            if (positions >= 0).all():
                return series.iloc[positions]
        raise DataError(
            f"{what} is a Series whose index does not match the rows of the data. Make it a column "
            "of the data, or pass .to_numpy() if its values are already in the rows' order."
        )

    def select(self, rows: slice | Array) -> Table:
        columns = {name: values.select(column, rows) for name, column in self.columns.items()}
        return Table(columns, len(range(self.count)[rows] if isinstance(rows, slice) else rows))

    def row_name(self, position: int | np.integer) -> str:
        name = self.first_row + position if self.index is None else self.index[position]
        return f"row {values.label(name)!r}"

    def labels(self, positions: Array | None) -> pd.Index:
        """The index for results on these rows."""
        index = self.index
        if index is None:
            index = pd.RangeIndex(self.first_row, self.first_row + self.count)
        return index.view() if positions is None else index[positions]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_guards": []}


def _row(cells: pd.Series) -> pd.DataFrame:
    index = None if cells.name is None else [cells.name]
    return pd.DataFrame([cells.array], index, cells.index, dtype=cells.dtype)


def _is_sequence(value: object) -> TypeGuard[Sized]:
    return (
        hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _read_pandas(
    frame: pd.DataFrame, keys: dict[str, Hashable], name: str
) -> tuple[Column, object]:
    series = frame[keys[name]]
    return values.from_pandas(series), series


def _number_blocks(
    frame: pd.DataFrame, names: tuple[str, ...], wanted: set[str]
) -> Iterator[tuple[dict[str, Column], object]]:
    """All of a type at once: for short columns, that is cheaper than a Series for each."""
    by_type = defaultdict(list)
    for j, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and names[j] in wanted:
            by_type[dtype].append(j)
    for chosen in by_type.values():
        part = frame.iloc[:, chosen]
        block = part.to_numpy().T
        shared = block.flags.c_contiguous and block.size > CHEAP_TO_COPY
        block = block if shared else np.array(block, order="C")
        columns = {names[j]: column for j, column in zip(chosen, block, strict=True)}
        yield columns, part if shared else None


def _read_narwhals(frame: nw.DataFrame[IntoDataFrame], name: str) -> tuple[Column, object]:
    series = frame.get_column(name)
    # An unordered dictionary's order means something only if it came from pandas categories.
    is_dictionary = series.implementation.is_pyarrow() and series.dtype == nw.Categorical
    metadata = frame.to_arrow().schema.pandas_metadata if is_dictionary else None
    declared = any(
        column["name"] == name and column["pandas_type"] == "categorical"
        for column in (metadata or {}).get("columns", [])
    )
    return from_narwhals(series, declared), series
