"""Loops that are compiled when large data first need them, so that small fits never load numba."""

from collections.abc import Callable
from functools import cache

from glmfit.support.forks import no_fork


@cache
def compiled[F: Callable[..., object]](loop: F, *called: Callable[..., object]) -> F:
    """`called` are the plain functions that the loop calls."""
    with no_fork:
        from numba.extending import register_jitable

        from glmfit.support.jit import OPTIONS, kernel
    for function in called:
        register_jitable(inline="always", **OPTIONS)(function)
    return kernel(loop)
