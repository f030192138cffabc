"""The user's names for an estimator's formula, as R's formula keeps its environment.

An estimator is fitted far from where its formula was written: inside scikit-learn, as a clone, and
perhaps in another process.
"""

import re
import sys
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from types import FrameType, ModuleType

from glmfit.formula.transforms.library import CONSTANTS
from glmfit.formula.transforms.variable import CONSTANT_TYPES
from glmfit.support.scope import Scope

GO_BETWEENS = {"glmfit", "sklearn", "joblib", "concurrent", "multiprocessing", "threading", "runpy"}
BRACKET = re.compile(r"[({]")  # without one, a formula can name nothing but columns
NAME = re.compile(r"(?<![\w.])([^\W\d]\w*)\s*([(.]?)")


@dataclass(frozen=True)
class Environment:
    """The live variables of the frame that wrote a formula, or the values that it took along."""

    frame: FrameType | None = None
    values: Mapping[str, object] = field(default_factory=dict)

    def writing(self, formula: object) -> Environment:
        """This one, moved to the user who is now setting a formula."""
        moved = Environment(_user_frame() or self.frame, self.values)
        if isinstance(formula, str) and BRACKET.search(formula):
            return moved
        return Environment(None, moved._needed(""))  # so as not to keep the frame's data alive

    def names(self) -> Mapping[str, object]:
        """Its own, and then those of the user who is now fitting."""
        return ChainMap(self._own(), Scope.of(_user_frame()))

    def packed(self, formula: object, columns: Collection[str]) -> Environment:
        """With only what the formula may need, to be pickled."""
        needed = self._needed(formula if isinstance(formula, str) else "")
        values = {
            name: _Import(value.__name__) if isinstance(value, ModuleType) else value
            for name, value in needed.items()
            if name not in columns
        }
        return Environment(None, values)

    def _own(self) -> ChainMap[str, object]:
        return ChainMap(Scope.of(self.frame), dict(self.values))

    def _needed(self, formula: str) -> dict[str, object]:
        # A search may set other formulas later, where a lost T or pi would silently be R's.
        wanted = [(name, "") for name in (*CONSTANTS, "__name__")]
        wanted += NAME.findall(formula) if BRACKET.search(formula) else []
        own = self._own()
        return {
            name: own[name]
            for name, call_or_dot in wanted
            if name in own
            and (call_or_dot or isinstance(own[name], CONSTANT_TYPES) or callable(own[name]))
        }


@dataclass
class _Import:
    """Unpickles as a module, which cannot itself be pickled."""

    name: str

    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        return import_module, (self.name,)


def _user_frame() -> FrameType | None:
    """The nearest caller that is no go-between. A worker has none."""
    frame: FrameType | None = sys._getframe()
    while frame:
        spec = frame.f_globals.get("__spec__")  # which also names a module that runs as __main__
        module = spec.name if spec else frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in GO_BETWEENS:
            break
        frame = frame.f_back
    return frame
