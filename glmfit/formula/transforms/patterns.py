"""Python's regular expressions backtrack and have no time limit, so their work is bounded first."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from math import inf
from typing import Any

from glmfit.tables.values import Factor

# Each open repeat multiplies the work by a label's length. This allows three on any label.
MOST_WAYS = 2e8
LONGEST = 100  # characters, at which longer labels are judged


def check_patterns(
    owner: object, path: tuple[str, ...], arguments: list[object], options: Mapping[str, object]
) -> None:
    """Refuse a call of a pandas method that could try too many ways to match one label."""
    if path == ("str", "contains"):
        names, is_regex = "pat case flags na regex", True
    elif path == ("str", "replace"):
        names, is_regex = "pat repl n case flags regex", False
    elif path == ("replace",):
        names, is_regex = "to_replace value", False
    else:
        return
    given = dict(zip(names.split(), arguments, strict=False), **options)
    if given.get("regex", is_regex) is False:
        return
    labels = owner.levels if isinstance(owner, Factor) else ()
    length = min(max(map(len, map(str, labels)), default=LONGEST), LONGEST)
    # The parser that `re` itself uses, since any other could read a pattern otherwise.
    parse = import_module("re._parser").parse
    for pattern in _texts([given.get(name) for name in ("pat", "to_replace", "regex")]):
        try:
            ways = (length + 1) * _ways(parse(pattern, given.get("flags", 0)), length)
        except OverflowError:
            ways = inf
        except re.PatternError as error:
            raise ValueError(f"in its pattern, {error}; for text, pass regex=False") from None
        if ways > MOST_WAYS:
            raise ValueError(
                "its pattern could take too long to match. Use at most three repeats such as * "
                "and +, and none around another or around |; or compute it as a column"
            )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict | Factor):  # a dict's keys are its patterns
        for item in value.levels if isinstance(value, Factor) else value:
            yield from _texts(item)


def _ways(sequence: Iterable[tuple[object, Any]], length: int) -> float:
    """At most how many paths a parsed pattern has through a text of that length."""
    total = 1.0
    for operation, parts in sequence:
        match str(operation):
            case "BRANCH":
                total *= sum(_ways(branch, length) for branch in parts[1])
            case "GROUPREF_EXISTS":
                total *= sum(_ways(branch or (), length) for branch in parts[1:])
            case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
                total *= _ways(parts[-1], length)
            case "ATOMIC_GROUP":
                total *= _ways(parts, length)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = parts
                each = _ways(body, length)
                if not body.getwidth()[0]:  # what may match nothing is not stopped by the text
                    total *= max(least, 1)
                total *= sum(each**k for k in range(least, min(most, least + length) + 1))
    return total
