"""The progress bar of a long fit."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from tqdm import tqdm  # not tqdm.auto, which warns in a notebook without widgets

from glmfit.errors import ModelError
from glmfit.support.forks import no_fork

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
        bar.close()


def report_rows(count: int) -> None:
    """How far a pass over the disk has come."""
    if bar := _current.get():
        bar.draw(lambda shown: shown.set_postfix_str(f"{count:,} rows into this pass"))


class _Bar:
    def __init__(self, setting: bool | str) -> None:
        self.setting, self.done = setting, 0
        self.due = time.monotonic() + QUIET_SECONDS * (setting == "auto")
        self.shown: tqdm | None = None

    def draw(self, change: Callable[[tqdm], object]) -> None:
        if not self.setting or time.monotonic() < self.due:
            return
        with no_fork:  # tqdm has a lock
            if self.shown is None and self._has_viewer():
                self.shown = tqdm(desc="Fitting", initial=self.done, leave=False)
            if self.shown is not None:
                change(self.shown)

    def _has_viewer(self) -> bool:
        stream = sys.stderr  # None under pythonw and in some services
        if stream is None or getattr(stream, "closed", False):
            return False
        is_terminal = hasattr(stream, "isatty") and stream.isatty()
        return self.setting is True or is_terminal or "ipykernel" in sys.modules

    def advance(self, total: int | None = None) -> None:
        def step(shown: tqdm) -> None:
            shown.total = total
            shown.update()

        self.draw(step)
        self.done += 1

    def close(self) -> None:
        if self.shown is not None:
            with no_fork:
                self.shown.close()
