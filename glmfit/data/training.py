"""The rows of a fit, together with the table that they came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmfit.chunks import Memory, Source
from glmfit.data.edits import Checksums
from glmfit.data.results import RowTable
from glmfit.design import Extents, Rows
from glmfit.errors import DataError, listing
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.formula.encoding.frame import loose_name
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array
from glmfit.tables.values import label, to_pandas

type Named = Mapping[Any, Array]  # columns of results. Any, since a Mapping's keys are invariant
type RowColumns = Callable[[Rows], Named]


@dataclass(frozen=True)
class Request:
    """What the caller asked for, as far as it bears on reading the data."""

    formula: str
    caller: Mapping[str, object]
    roles: dict[str, object]
    missing: str
    event: object
    family: ResponseModel

    def on(self, names: tuple[str, ...]) -> Request:
        """For data with these columns, which tell a list of groups= from one label for each row."""
        ways = self.roles.get("groups")
        if not (isinstance(ways, list | tuple) and _are_columns(ways, names)):
            return self
        further = {f"groups[{k}]": way for k, way in enumerate(ways) if k}
        return replace(self, roles=self.roles | {"groups": ways[0]} | further)

    def recipe(self, names: tuple[str, ...]) -> Recipe:
        return Recipe.of(
            self.formula, names, self.caller, self.roles, self.missing, self.family.further
        )


def _are_columns(items: Sequence[object], names: tuple[str, ...]) -> bool:
    if not 0 < len(items) <= len(names) + 1:
        return False
    named = [item for item in items if isinstance(item, str)]
    is_distinct = len(set(named)) == len(named)
    return any(
        np.ndim(cast(ArrayLike, item)) == 1 or (is_distinct and item in names) for item in items
    )


class Training(ABC):
    spec: Spec
    source: Source
    dropped: int

    @abstractmethod
    def per_row(self, function: RowColumns, with_data: bool = False) -> RowTable:
        """A table of the function's columns, in the data's own form, for the rows used."""

    @abstractmethod
    def per_table(self, function: Callable[[Table], Named]) -> RowTable:
        """The same, for a function of the data's own columns."""

    @abstractmethod
    def total[T](self, function: Callable[[Table, Rows], T]) -> T:
        """The sum over chunks of a function that needs the data's own columns too."""

    @abstractmethod
    def total_of_all[T](self, function: Callable[[Table], T]) -> T:
        """The sum of a function over all the data, even the rows that are not used."""


class InMemory(Training):
    source: Memory

    def __init__(self, data: object, request: Request) -> None:
        table = Table.of(data)
        request = request.on(table.names)
        recipe = request.recipe(table.names)
        loose = {loose_name(r): (r, v) for r, v in request.roles.items() if not isinstance(v, str)}
        self.table = table.read(name for name in recipe.columns() if name not in loose)
        for name, (role, values) in loose.items():
            self.table.attach(name, values, role)

        frame, kind = Frame(recipe, self.table, is_whole=True), request.family.kind
        self.spec = Spec.freeze(recipe, frame.survey(kind), kind, request.event, frame)
        self.source = Memory(encode(self.spec, frame, request.family))
        self.dropped = frame.dropped
        if self.table.shared:
            self.source.check_shared = Checksums(frame).check
        if frame.kept is None and not (self.spec.columns.products or self.spec.smooths):
            own, extents = slice(self.spec.columns.own_numbers), frame.extents
            self.source.rows.numbers = frame.numbers.leading(own.stop)  # the same, but located
            self.source.extents = Extents(
                extents.low[own], extents.high[own], extents.total[own], extents.count
            )

    def per_row(self, function: RowColumns, with_data: bool = False) -> RowTable:
        columns = joined(self.source, function)
        if with_data:
            columns = beside(self._used(), columns)
        return as_pandas(columns, self.table.labels(self.source.rows.position))

    def per_table(self, function: Callable[[Table], Named]) -> RowTable:
        return as_pandas(function(self._used()), self.table.labels(self.source.rows.position))

    def _used(self) -> Table:
        kept = self.source.rows.position
        return self.table if kept is None else self.table.select(kept)

    def total[T](self, function: Callable[[Table, Rows], T]) -> T:
        return with_tables(self.table, self.source, function)

    def total_of_all[T](self, function: Callable[[Table], T]) -> T:
        return function(self.table)


def joined(source: Memory, function: RowColumns) -> Named:
    parts = source.total(lambda rows: [function(rows)])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_pandas(columns: Named, index: pd.Index) -> pd.DataFrame | pd.Series:
    """A frame, or a Series if there is one column."""
    if len(columns) == 1:
        (values,) = columns.values()
        if np.ma.is_masked(values):
            values = np.where(np.ma.getmaskarray(values), np.array(None), np.ma.getdata(values))
        return pd.Series(np.asarray(values), index, copy=False)
    return pd.DataFrame(dict(columns), index, copy=False)


def with_tables[T](table: Table, source: Memory, function: Callable[[Table, Rows], T]) -> T:
    def on_chunk(rows: Rows) -> T:
        where = rows.numbers.rows if rows.position is None else rows.position
        return function(table.select(where), rows)

    return source.total(on_chunk)


def beside(table: Table, results: Named) -> Named:
    """The table's columns and then the results."""
    names = unclashed_names(table.columns, results)
    columns = {names[name]: to_pandas(x, floats=False).array for name, x in table.columns.items()}
    return {**columns, **results}


def unclashed_names(names: Iterable[str], results: Iterable[Hashable]) -> dict[str, str]:
    """A name for each of the data's columns. One that has a result's name gives way."""
    renamed, taken = {}, set(results)
    for name in names:
        new = name
        while new in taken:
            new += "_data"
        renamed[name] = new
        taken.add(new)
    return renamed


def encode(spec: Spec, frame: Frame, family: ResponseModel) -> Rows:
    """The frame's complete rows, once the family is known to allow their responses."""
    rows = spec.encode(frame)
    with np.errstate(all="ignore"):
        rows.t = family.statistic(rows.y)
        if rows.count and (spec.response.labels is None or np.isnan(rows.y.sum())):
            _check_response(spec, frame, rows, family)
    return rows


def _check_response(spec: Spec, frame: Frame, rows: Rows, family: ResponseModel) -> None:
    y, t = rows.y, rows.t
    ends = np.array([y.min(), y.max()])
    if family.allows(ends, ends if t is y else np.array([t.min(), t.max()])).all():
        return
    refused = np.flatnonzero(~family.allows(y, t))
    first = frame.table.row_name(refused[0] if frame.kept is None else frame.kept[refused[0]])
    name = spec.response.name
    later = refused[1:5] if frame.kept is None else frame.kept[refused[1:5]]
    then = f" (then {', '.join(map(frame.table.row_name, later))})" if later.size else ""
    if rows.trials is not None:
        raise DataError(
            f"{name} has a negative count in {first}. Its columns are the successes and the "
            "failures, not the trials."
        )
    if spec.response.labels is not None:
        raise DataError(
            f"The response {name} has a label in {first} that is not among "
            f"{listing(spec.response.labels)}. Recode it, or drop the row."
        )
    raise DataError(
        f"The response {name} has values that the {family.name} family cannot have: "
        f"{listing(map(label, np.unique(y[refused])))}, in {len(refused):,} rows, first in "
        f"{first}{then}. {family.describe_support()} Drop those rows, or choose another family."
    )
