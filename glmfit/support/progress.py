"""The progress bar of a long fit."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from glmfit.errors import ModelError

QUIET_SECONDS = 2.0

_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def progress_bar(setting: bool | str) -> Iterator[Callable[..., None]]:
    """Gives `advance(total=None)`. "auto" stays silent in logs, and until a fit has proved long."""
    if setting not in (True, False, "auto"):
        raise ModelError(f"progress must be True, False or 'auto', not {setting!r}.")
    bar = _Bar(setting)
    token = _current.set(bar)
    try:
        yield bar.advance
    finally:
        _current.reset(token)
        if bar.shown is not None:
            bar.shown.close()


def report_rows(count: int) -> None:
    """How far a pass over the disk has come."""
    if (bar := _current.get()) and bar.is_open():
        bar.shown.set_postfix_str(f"{count:,} rows into this pass")


class _Bar:
    def __init__(self, setting: bool | str) -> None:
        self.setting, self.done = setting, 0
        self.due = time.monotonic() + QUIET_SECONDS * (setting == "auto")
        self.shown: Any = None

    def is_open(self) -> bool:
        if self.shown is None and self.setting and time.monotonic() >= self.due:
            from tqdm.auto import tqdm  # slow to import, and most fits are over by now

            always = self.setting is True or "ipykernel" in sys.modules
            self.shown = tqdm(
                desc="Fitting", initial=self.done, leave=False, disable=False if always else None
            )
        return self.shown is not None

    def advance(self, total: int | None = None) -> None:
        if self.is_open():
            self.shown.total = total
            self.shown.update()
        self.done += 1
