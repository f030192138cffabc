"""The worker threads, and how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial

import numpy as np

from glmfit.chunks.blas import keep_thread_serial
from glmfit.errors import ModelError

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads inside a `with` block. Results do not depend on the count."""
    if not isinstance(count, int) or count < 1:
        raise ModelError(f"The number of threads must be a whole number from 1 up, not {count!r}.")
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count() -> int:
    """The limit in force; else OMP_NUM_THREADS, which joblib and Dask set; else the cores."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return _limit.get() or (setting.isdecimal() and int(setting)) or os.process_cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    # Until glibc has seen a block this large freed, it unmaps every chunk's temporary arrays.
    np.empty(16 << 20, np.uint8)
    return ThreadPoolExecutor(threads, "glmfit", keep_thread_serial)


def in_order[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Map on all threads. Results come in order, so sums have the same bits on every run.

    The calling thread works too: one that only waited would still fight for the interpreter's lock.
    """
    threads = thread_count()
    # A helper may stay queued long after this call, so it reaches the data only through these.
    unclaimed, results = deque(enumerate(partial(function, item) for item in items)), {}

    def work_once() -> bool:
        try:
            position, task = unclaimed.popleft()
        except IndexError:
            return False
        results[position] = task()
        return True

    def assist() -> None:
        while work_once():
            pass

    helpers = [
        _pool(threads - 1).submit(copy_context().run, assist)
        for _ in range(min(threads, len(items)) - 1)
    ]
    try:
        for position in range(len(items)):
            while position not in results and work_once():
                pass
            if position not in results:
                for helper in helpers:
                    if not helper.cancel():  # else it was still queued behind another fit
                        helper.result()
            yield results.pop(position)
    finally:
        unclaimed.clear()


if hasattr(os, "register_at_fork"):  # a forked child has the pool, but none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
