"""How loops are compiled. Importing this imports numba, which small fits never need."""

from collections.abc import Callable
from typing import cast

import numba

OPTIONS: dict[str, object] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile on first use, and keep the result on disk where that is possible."""
    try:
        return cast(F, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(F, numba.njit(**OPTIONS)(function))


def inlined[F: Callable[..., object]](function: F) -> F:
    """For a piece that kernels share, and that is too short to be worth a call."""
    return cast(F, numba.njit(inline="always")(function))
