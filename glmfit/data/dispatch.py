"""Chooses how to read a table by its type."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

from glmfit.chunks import Memory
from glmfit.data.batches import Batches
from glmfit.data.lazy import Lazy, require_names, total_in_batch
from glmfit.data.results import RowTable
from glmfit.data.training import InMemory, Request, Training, as_pandas, encode, with_tables
from glmfit.design import Rows
from glmfit.errors import DataError, ModelError, check_keywords, suggestion
from glmfit.formula import Frame, Spec, Table
from glmfit.formula.encoding.frame import loose_name
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork
from glmfit.tables.values import to_pandas

WEIGHTS = ("weights", "freq_weights")
BACK_ENDS = {
    ("polars", "LazyFrame"): ("polars", "PolarsBatches"),
    ("pyarrow", "Dataset"): ("arrow", "ArrowBatches"),
    ("dask", "DataFrame"): ("dask", "DaskBatches"),
}


def batches_of(data: object) -> Batches | None:
    """None for data in memory. A library is imported only if the data are its own."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    for kind, (module, name) in BACK_ENDS.items():
        if kind in kinds:
            with no_fork:
                back_end = getattr(import_module(f"glmfit.data.{module}"), name)
            return back_end(data)
    return None


def read(data: object, request: Request) -> Training:
    batches = batches_of(data)
    return InMemory(data, request) if batches is None else Lazy(batches, request)


def map_new(
    data: object,
    spec: Spec,
    given: dict[str, object],
    function: Callable[[Table], Mapping[Hashable, Array]],
) -> RowTable:
    """A function's columns for every row of new data."""
    batches = batches_of(data)
    if batches is None:
        table = spec.new_table(data, given)
        return as_pandas(function(table), table.labels(None))
    require_names(given)
    columns = spec.needed(batches.names, given) or batches.names[:1]
    return batches.map(columns, lambda table: (function(spec.new_table(table, given)), None))


def total_new[T](
    data: object,
    spec: Spec,
    family: ResponseModel,
    given: dict[str, object],
    function: Callable[[Table, Rows], T],
    further: Sequence[str] = (),
) -> tuple[T | None, int]:
    """A function's sum over the complete rows of new data with a response, and the rows dropped.

    Its table has the `further` columns.
    """
    check_keywords(given, (*WEIGHTS, "offset", "exposure"))
    batches = batches_of(data)
    source = Table.of(data) if batches is None else batches
    _require_columns(further, source.names)
    # Weights are optional here: the fit's are used if the new data have their column.
    roles = {
        role: name
        for role, name in spec.recipe.roles.items()
        if role in ("offset", "exposure") or (role in WEIGHTS and name in source.names)
    }
    roles |= {role: loose_name(role) for role in WEIGHTS if given.get(role) is not None}
    spec = copy.copy(spec)
    spec.recipe = replace(spec.recipe, roles=roles, subset=None)

    def on_table(table: Table) -> tuple[T | None, int]:
        frame = Frame(spec.recipe, spec.new_table(table, given, with_response=True))
        rows = encode(spec, frame, family)
        table = table.read(further, keep=False)
        return with_tables(table, Memory(rows), function) if rows.count else None, frame.dropped

    if isinstance(source, Table):
        return on_table(source)
    require_names(given)
    columns = dict.fromkeys([*spec.needed(source.names, given, True), *further])
    return source.total(list(columns), on_table) or (None, 0)


def total_beside[T](
    training: Training, data: object, further: Sequence[str], function: Callable[[Table, Rows], T]
) -> T | None:
    """`training.total`, with further columns of the data that it was read from."""
    used = training.spec.recipe.columns()
    unread = [name for name in further if name not in used]
    if not unread:
        return training.total(function)
    if data is None:
        raise ModelError(f"A pickled fit does not keep the column {unread[0]!r}. Pass the data.")
    if isinstance(training, Lazy) and (batches := batches_of(data)):
        _require_columns(unread, batches.names)
        training.pinned.verify()
        return batches.total([*used, *unread], partial(total_in_batch, training.encode, function))
    assert isinstance(training, InMemory)
    then, now = training.table, Table.of(data)
    _require_columns(unread, now.names)
    now = now.read([name for name in used if name in now.names] + unread, keep=False)
    kept = then.columns.keys() & now.columns.keys()
    if not all(to_pandas(now.columns[k]).equals(to_pandas(then.columns[k])) for k in kept):
        raise DataError("The data were edited after the fit. Pass them as data=, or fit again.")
    return with_tables(Table(then.columns | now.columns, then.count), training.source, function)


def _require_columns(wanted: Sequence[str], names: tuple[str, ...]) -> None:
    for name in wanted:
        if name not in names:
            raise DataError(f"The data have no column {name!r}. {suggestion(name, names)}")
