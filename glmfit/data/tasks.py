"""Functions and sums over the parts of a Dask graph."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from uuid import uuid4

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed
from distributed import Future, default_client, futures_of

from glmfit.chunks import limit_threads
from glmfit.chunks.source import add_all
from glmfit.data.batches import ChangedError

FAN_IN = 16  # partial sums added by one task


class Kept:
    """Parts that are computed once, or in each pass once the client that kept them is gone."""

    def __init__(
        self, compute: Callable[[], list[Delayed]], first: list[Delayed] | None = None
    ) -> None:
        self._compute = compute
        self._parts = list(dask.persist(*(compute() if first is None else first)))
        self._futures = futures_of(self._parts)

    def parts(self) -> list[Delayed]:
        return self._parts if _are_alive(self._futures) else self._compute()

    def mapped(self, function: Callable[..., object]) -> Kept:
        compute = self._compute
        mapped = copy.copy(self)
        mapped._compute = lambda: each(function, compute())
        if _are_alive(self._futures):
            return Kept(mapped._compute, each(function, self._parts))
        return mapped


class Guarded(Delayed):  # type: ignore[misc]
    """Calls `guard` each time that it is about to be computed, before any task has run."""

    __slots__ = ("_guard",)

    def __init__(self, value: Delayed, guard: Callable[[], None]) -> None:
        super().__init__(value.key, value.dask)
        object.__setattr__(self, "_guard", guard)

    def __dask_optimize__(self, graph: object, keys: object, **options: object) -> object:
        self._guard()
        return Delayed.__dask_optimize__(graph, keys, **options)

    def __reduce__(self) -> tuple[object, ...]:
        return Guarded, (Delayed(self.key, self.dask), self._guard)


def require_alive(frame: dd.DataFrame) -> None:
    if not _are_alive(futures_of(frame)):
        raise ChangedError(
            "The frame was persisted on a Dask client that has been closed, restarted or replaced, "
            "so its rows are out of reach. Ask for this while that client is in use, or fit to a "
            "frame that is not persisted."
        )


def _are_alive(futures: Sequence[Future]) -> bool:
    return all(
        future.client is not None
        and future.client.status == "running"
        and future.client is default_client()
        and not future.cancelled()
        for future in futures
    )


def each(function: Callable[..., object], parts: Sequence[Delayed]) -> list[Delayed]:
    # Pickled once, and not hashed or searched for collections, as Dask would do for each task.
    run = dask.delayed(partial(_run, cloudpickle.dumps(function)), name=f"glmfit-{uuid4().hex}")
    return [run(part, dask_key_name=f"glmfit-{uuid4().hex}") for part in parts]


def total[T](function: Callable[..., T], parts: Sequence[Delayed]) -> T:
    """Added in a fixed tree, so that the sum does not depend on which worker finishes first."""
    sums = each(function, parts)
    while len(sums) > FAN_IN:
        groups = (sums[first : first + FAN_IN] for first in range(0, len(sums), FAN_IN))
        sums = [dask.delayed(_add, pure=False)(*group) for group in groups]
    return _add(*dask.compute(*sums))


def _run(pickled: bytes, part: object) -> object:
    with limit_threads(1), np.errstate(all="ignore"):  # Dask decides how many tasks share a machine
        return cloudpickle.loads(pickled)(part)


def _add[T](*parts: T) -> T:
    # Adding works in place, and Dask may need a task's inputs again.
    return add_all(map(copy.deepcopy, parts))
