"""Errors and warnings. Every message gives the cause and the remedy."""

import difflib
import inspect
import re
import sys
import warnings
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd

from glmfit.spellings import PEER_SPELLINGS


class GlmfitError(Exception):
    """The base of every error that glmfit raises."""


class FormulaError(GlmfitError, ValueError):
    """The formula cannot be read, or names something that does not exist."""


class DataError(GlmfitError, ValueError):
    """The data do not suit the model."""


class ModelError(GlmfitError, ValueError):
    """A family, link or setting is invalid, or the model does not offer what was asked of it."""


class UnknownArgumentError(ModelError, TypeError):
    """A keyword argument does not exist."""


class UnknownAttributeError(GlmfitError, AttributeError):
    """An attribute does not exist."""


class LoadError(GlmfitError, ValueError):
    """A saved model is damaged, is too new, or needs a function that was not handed over."""


class ConvergenceError(GlmfitError):
    """The solver stopped short of the optimum. `history` has one row per iteration."""

    def __init__(self, message: str, history: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        self.history = pd.DataFrame() if history is None else history

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (*self.args, self.history)


class SeparationWarning(UserWarning):
    """Some rows are predicted perfectly, so some estimates are infinite."""


class AliasingWarning(UserWarning):
    """Some columns depend on earlier ones, so their coefficients cannot be estimated."""


class BoundaryWarning(UserWarning):
    """The optimum lies on the edge of the parameter space."""


class ExtrapolationWarning(UserWarning):
    """A spline is evaluated beyond its boundary knots."""


class MissingErrorWarning(UserWarning):
    """Some estimates have a standard error of NaN."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first line outside this package, which is the one that the user wrote."""
    package = str(Path(__file__).parent)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, for a message."""
    items = list(items)
    shown = (repr(item.item() if isinstance(item, np.generic) else item) for item in items[:most])
    return ", ".join(shown) + f" and {len(items) - most:,} more" * (len(items) > most)


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the user's own names, such as columns or levels."""
    names = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=3, cutoff=0.5)
    if nearest:
        return f"Did you mean {' or '.join(repr(names[key]) for key in nearest)}?"
    return f"Choose from {listing(names.values(), 12)}." if names else "There is none to choose."


def advice(kind: str, name: object, known: Iterable[str]) -> str:
    """For a wrong name of a method, where the nearest right one may be another method entirely.

    So only a peer's spelling is translated, and only a slip of the fingers is corrected.
    """
    known, spelled = list(known), _bare(name if isinstance(name, str) else type(name).__name__)
    for theirs, ours in PEER_SPELLINGS.get(kind, {}).items():
        if spelled in map(_bare, theirs.split()):
            return f"In glmfit, {ours}."
    same = [item for item in known if _bare(item) == spelled]
    for item in same or (item for item in known if _is_slip(spelled, _bare(item))):
        return f"Did you mean {item!r}?"
    return f"Choose from {listing(known, 24)}." if known else ""


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _is_slip(typed: str, meant: str) -> bool:
    """Two letters swapped; or in a long word, one letter off past the first."""
    pairs = range(len(typed) - 1)
    if any(typed[:k] + typed[k + 1] + typed[k] + typed[k + 2 :] == meant for k in pairs):
        return True
    near = difflib.SequenceMatcher(None, typed, meant).get_matching_blocks()
    longest = max(len(typed), len(meant))
    return longest >= 6 and typed[:1] == meant[0] and sum(b.size for b in near) >= longest - 1


def check_keywords(given: Iterable[str], known: Collection[str], kind: str = "argument") -> None:
    for name in (name for name in given if name not in known):
        remedy = advice(kind, name, known) or "Leave it out."
        raise UnknownArgumentError(f"{name}= is not known. {remedy}") from None


def parameters_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Annotations stay text: their names may be undefined, or from a library that is absent."""
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())


def explains_keywords[**P, T](function: Callable[P, T], name: str = "") -> Callable[P, T]:
    """Keywords are looked at only once a call has failed, so a correct one pays nothing for it."""

    @wraps(function)
    def explaining(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except TypeError:
            own = parameters_of(function)
            if all(p.kind != p.VAR_KEYWORD for p in own):
                known = [p.name for p in own if p.name != "self" and p.kind != p.VAR_POSITIONAL]
                check_keywords(kwargs, known, f"{name or function.__name__}()")
            raise

    return explaining


def methods_explain_keywords[T](cls: type[T]) -> type[T]:
    """`explains_keywords` for a class's constructor and public methods."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, explains_keywords(method, cls.__name__ * (name == "__init__")))
    return cls


def unknown_attribute(owner: str, name: str) -> AttributeError:
    return UnknownAttributeError(f"{owner} has no {name!r}. {advice(owner, name, ())}".strip())


def check_alpha(alpha: object) -> None:
    """Above a half, it is a confidence level given by mistake."""
    if not (isinstance(alpha, float | np.floating) and 0 < alpha <= 0.5):
        raise ModelError(
            f"alpha is 1 less the confidence level, above 0 and up to 0.5. For 95% it is 0.05, "
            f"not {alpha!r}."
        )


def check_choice(argument: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"{argument}={value!r} is not known. {advice(argument, value, choices)}")
