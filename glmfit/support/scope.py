"""A caller's variables, as its own code would see them."""

from collections import ChainMap
from types import FrameType, LazyImportType


class Scope(ChainMap[str, object]):
    """Outside its own module, an unused `lazy import` is only a placeholder."""

    @classmethod
    def of(cls, frame: FrameType | None) -> Scope:
        return cls(frame.f_locals, frame.f_globals) if frame else cls()

    def __getitem__(self, name: str) -> object:
        value = super().__getitem__(name)
        return value.resolve() if isinstance(value, LazyImportType) else value
