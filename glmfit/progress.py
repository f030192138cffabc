"""The progress bar of a long fit."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from glmfit.errors import ModelError

QUIET_SECONDS = 2.0


@contextmanager
def progress_bar(setting: bool | str) -> Iterator[Callable[..., None]]:
    """Gives `advance(total=None)`. "auto" stays silent in logs, and until a fit has proved long."""
    if setting not in (True, False, "auto"):
        raise ModelError(f"progress must be True, False or 'auto', not {setting!r}.")
    due = time.monotonic() + (
        QUIET_SECONDS if setting == "auto" else 0 if setting else float("inf")
    )
    bar: Any = None
    done = 0

    def advance(total: int | None = None) -> None:
        nonlocal bar, done
        done += 1
        if bar is not None:
            bar.update()
        elif time.monotonic() >= due:
            from tqdm.auto import tqdm  # slow to import, and most fits are over by now

            shown = setting is True or "ipykernel" in sys.modules
            bar = tqdm(
                desc="Fitting",
                total=total,
                initial=done,
                leave=False,
                disable=False if shown else None,
            )

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
