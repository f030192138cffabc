"""A fork copies every lock but only one thread, so it must wait for those that a fit takes."""

# Hooks run latest first. Theirs take locks that an import needs, so must be registered before ours.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
from contextlib import ExitStack

# Hold this around a late import, and around any brief change to state that threads share.
no_fork = threading.RLock()
_held = ExitStack()


def _before() -> None:
    no_fork.acquire()
    numba_locks = sys.modules.get("numba.core.compiler_lock")
    if compiler := getattr(numba_locks, "global_compiler_lock", None):
        _held.enter_context(compiler)


def _after() -> None:
    _held.close()
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
