"""A fit remembers the call that made it, as in R, so that it can be made again with changes."""

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps

from glmfit.errors import ModelError, check_keywords, parameters_of
from glmfit.formula import Recipe
from glmfit.formula.parsing.update import updated
from glmfit.support.scope import Scope
lazy from glmfit.api.fit import Fit

_inherited: ContextVar[dict[str, object]] = ContextVar("inherited")


@dataclass(frozen=True)
class Invocation:
    function: Callable[..., Fit]
    arguments: dict[str, object]

    def again(self, recipe: Recipe, formula: str | None, changes: dict[str, object]) -> Fit:
        """The old formula's functions and constants keep their meanings, wherever this is run."""
        arguments = self.arguments | changes
        if "data" not in arguments:
            raise ModelError("A pickled fit does not keep the whole table. Pass data= to update().")
        if formula is not None:
            arguments["formula"] = updated(recipe.formula, formula)
            arguments["start"] = changes.get("start")
        if "family" in changes:
            arguments["link"] = changes.get("link")
        token = _inherited.set({k: x for v in recipe.everything for k, x in v.borrowed.items()})
        try:
            return self.function(**arguments)
        finally:
            _inherited.reset(token)

    def without_data(self) -> Invocation:
        return replace(self, arguments={k: x for k, x in self.arguments.items() if k != "data"})


def remembered[**P](function: Callable[P, Fit]) -> Callable[P, Fit]:
    names = [each.name for each in parameters_of(function)]

    @wraps(function)
    def remembering(*args: P.args, **kwargs: P.kwargs) -> Fit:
        check_keywords(kwargs, names)
        fit = function(*args, **kwargs)
        vars(fit)["_call"] = Invocation(remembering, dict(zip(names, args, strict=False)) | kwargs)
        return fit

    return remembering


def caller_names() -> Mapping[str, object]:
    """The variables of the nearest caller outside this package, for a formula to use."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("glmfit."):
        frame = frame.f_back
    return Scope.of(frame).new_child(_inherited.get({}))
