"""A formula's text becomes its response, variables and terms.

Each variable is first replaced by a placeholder. So formulaic does the term algebra without ever
seeing code, and names stay as the user typed them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from glmfit.errors import FormulaError, suggestion
from glmfit.formula.parsing.expansion import expand
from glmfit.formula.parsing.syntax import MOST_NESTING, NAME, NUMBER, STRING, Expression

PIECE = re.compile(
    rf"\s*(?:(?P<number>{NUMBER}(?!\w))|(?P<dot>\.(?![\w.]))|(?P<name>{NAME}|\w+|`[^`]*`)"
    r"|(?P<brace>(?=\{))|(?P<operator>%in%|\*\*|[-+*:/^()~])|(?P<other>\S))"
)
INSIDE = re.compile(rf"{STRING}|`[^`]*`|[\[\](){{}}]")
SUFFIX = re.compile(rf"\s*(?=[(\[])|\.{NAME}")
EXAMPLE = "as in 'y ~ x + group'"


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    variables: tuple[Expression, ...]  # in order of first appearance
    terms: tuple[tuple[int, ...], ...]  # of indices into those, as typed; () is the intercept
    offsets: tuple[Expression, ...]

    def term_name(self, term: tuple[int, ...]) -> str:
        return ":".join(self.variables[v].text for v in term) or "Intercept"


def parse(text: str, names: tuple[str, ...]) -> Formula:
    """`names` are the columns of the data."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first and must be text, {EXAMPLE}, not {type(text).__name__}."
        )
    return _parse(text, names)


@lru_cache(maxsize=128)
def _parse(text: str, names: tuple[str, ...]) -> Formula:
    known = frozenset(names)
    pieces = list(_pieces(text, known))
    if pieces.count("~") != 1 or "~" in (pieces[0], pieces[-1]):
        raise FormulaError(f"{text!r} needs a response, one ~ and some terms, {EXAMPLE}.")
    response = _response(text, pieces[: pieces.index("~")], known)

    numbers: dict[Expression, int] = {}
    algebra = []
    for piece in pieces[pieces.index("~") + 1 :]:
        if piece == ".":
            others = (Expression.column(name) for name in names if name not in response.columns)
            listed = "+".join(f"v{numbers.setdefault(other, len(numbers))}" for other in others)
            algebra.append(f"({listed})" if listed else "1")
        else:
            algebra.append(
                piece if isinstance(piece, str) else f"v{numbers.setdefault(piece, len(numbers))}"
            )
    everything = list(numbers)
    terms = expand(" ".join(algebra), text)

    offsets = [term for term in terms if any(everything[v].calls("offset") for v in term)]
    if any(len(term) > 1 for term in offsets):
        raise FormulaError(f"In {text!r}, offset() is part of an interaction. Add it with +.")
    if sum(expression.calls("offset") for expression in everything) > len(offsets):
        raise FormulaError(f"In {text!r}, an offset is subtracted. Write + offset(-x) instead.")
    terms = [term for term in terms if term not in offsets]
    used = sorted({v for term in terms for v in term})
    variables = tuple(everything[v] for v in used)
    if response in variables:
        raise FormulaError(f"The response {response.text!r} is also a predictor. Remove it.")
    for expression in (response, *everything):
        for name in (name for name in expression.columns if name not in known):
            raise unknown_column(name, names)
    renumbered = {v: k for k, v in enumerate(used)}
    return Formula(
        text,
        response,
        variables,
        tuple(tuple(renumbered[v] for v in term) for term in terms),
        tuple(everything[v] for (v,) in offsets),
    )


def unknown_column(name: str, names: tuple[str, ...]) -> FormulaError:
    advice = suggestion(name, names)
    if len(names) == 1 and re.search(r"[;\t|]", names[0]):
        advice = f"Their only column is {names[0]!r}: read the file with the right sep=."
    elif any(" " in other and name in other.split() for other in names):
        advice += " A name with spaces goes in backticks."
    return FormulaError(f"The data have no column {name!r}. {advice}")


def _response(text: str, pieces: list[str | Expression], names: frozenset[str]) -> Expression:
    if len(pieces) == 1 and isinstance(pieces[0], Expression):
        return pieces[0]
    # Left of the ~, operators are arithmetic.
    spelled = text[
        : next(m.start() for m in re.finditer(rf"{STRING}|`[^`]*`|~", text) if m[0] == "~")
    ]
    response = Expression.read(spelled.strip(), names)
    if "+" in pieces and all(isinstance(p, Expression) or p == "+" for p in pieces):
        raise FormulaError(
            f"{spelled.strip()!r} is ambiguous. Write cbind(successes, failures) for binomial "
            "counts, or I(a + b) for a sum."
        )
    return response


def _pieces(text: str, names: frozenset[str]) -> Iterator[str | Expression]:
    position = depth = 0
    while piece := PIECE.match(text, position):
        kind = piece.lastgroup or ""
        start, position = piece.start(kind), piece.end()
        if kind == "number" and piece[kind] in names and piece[kind] not in ("0", "1"):
            raise FormulaError(f"In {text!r}, put the column name `{piece[kind]}` in backticks.")
        if kind == "brace":
            position = _after_brackets(text, position)
            yield Expression.read(text[start + 1 : position - 1].strip(), names)
        elif kind == "name":
            while suffix := SUFFIX.match(text, position):
                attribute = suffix[0].startswith(".")
                position = suffix.end() if attribute else _after_brackets(text, suffix.end())
            bare = position == piece.end()
            name = text[start:position]
            yield Expression.column(name.strip("`")) if bare else Expression.read(name, names)
        elif kind == "other" and "~" in text[:start]:
            advice = (
                "glmfit has no random effects; add the grouping as a factor, or cluster the errors"
                if piece[kind] == "|"
                else "Put arithmetic or a comparison inside I(), and odd column names in backticks"
            )
            raise FormulaError(f"Cannot read {text!r} at {text[start:]!r}. {advice}.")
        else:
            depth += (piece[kind] == "(") - (piece[kind] == ")")
            _check_nesting(depth)
            yield piece[kind]


def _after_brackets(text: str, position: int) -> int:
    depth = 0
    for mark in INSIDE.finditer(text, position):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        _check_nesting(depth)
        if not depth:
            return mark.end()
    raise FormulaError(f"In {text!r}, the bracket at {text[position:]!r} is never closed.")


def _check_nesting(depth: int) -> None:
    if depth > MOST_NESTING:
        raise FormulaError(
            f"The formula nests brackets more than {MOST_NESTING} deep. Compute the inner part as "
            "a column."
        )
