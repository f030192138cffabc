"""Chooses how to read a table by its type."""

from collections.abc import Callable, Mapping
from typing import Any

from glmfit.arrays import Array
from glmfit.data.training import InMemory, Request, Training, as_pandas
from glmfit.formula import Spec, Table


def read(data: Any, request: Request) -> Training:
    return InMemory(data, request)


def map_new(
    data: Any, spec: Spec, given: dict[str, Any], function: Callable[[Table], Mapping[Any, Array]]
) -> Any:
    """A function's columns for every row of new data."""
    table = spec.new_table(data, given)
    return as_pandas(function(table), table.labels(None))


def read_new(*a): ...
