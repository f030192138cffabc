"""Holds BLAS to one thread while any fit needs the cores, and then restores it."""

import os
import threading
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from glmfit.support.forks import no_fork

type Limits = list[tuple[LibController, int]]


class _ThisThread(threading.local):
    depth = 0
    found: Limits


class _SerialBlas:
    """Some libraries have one limit for the process, which the last fit to end must restore.

    Others have one for each thread, which only that thread can restore.
    """

    def __init__(self) -> None:
        self._thread, self._threads = _ThisThread(), 0
        self._found: Limits = []

    def __enter__(self) -> None:
        thread = self._thread
        if not thread.depth:
            with no_fork:
                shared, own = _libraries()
                thread.found = _make_serial(own)
                if not self._threads:
                    self._found = _make_serial(shared)
                self._threads += 1
        thread.depth += 1

    def __exit__(self, *error: object) -> None:
        thread = self._thread
        thread.depth -= 1
        if not thread.depth:
            with no_fork:
                self._threads -= 1
                _set(thread.found if self._threads else thread.found + self._found)

    def after_fork(self) -> None:
        were_fitting, self._threads = self._threads, int(self._thread.depth > 0)
        if were_fitting and not self._threads:
            _set(self._found)


def keep_thread_serial() -> None:
    """For a worker thread of our own, whose limits need never be restored."""
    with no_fork:
        for library in _libraries()[1]:
            library.set_num_threads(1)


@cache
def _libraries() -> tuple[list[LibController], list[LibController]]:
    """Those whose limit is the process's, and those whose limit is the thread's."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    own = [
        library
        for library in libraries
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.info()["threading_layer"] == "openmp")
    ]
    return [library for library in libraries if library not in own], own


def _make_serial(libraries: list[LibController]) -> Limits:
    found = [(library, count) for library in libraries if (count := library.num_threads or 1) > 1]
    _set([(library, 1) for library, _ in found])
    return found


def _set(limits: Limits) -> None:
    """threadpoolctl heeds only the first thread that set a limit, unless told to forget it."""
    if limits:
        OpenBLASController.clear_controlling_thread(force=True)
        for library, count in limits:
            library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
