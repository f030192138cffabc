"""A formula's text becomes its response, variables and terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from glmfit.errors import FormulaError, advice, listing, suggestion
from glmfit.formula.parsing.expansion import Expansion, GroupExpansion, split_absorbed, variable
from glmfit.formula.parsing.grammar import Node, Parser, excerpt, tokenize
from glmfit.formula.parsing.groupings import Grouped, Term
from glmfit.formula.parsing.smooths import with_smooths
from glmfit.formula.parsing.syntax import Expression

EXAMPLE = "as in 'y ~ x + group'"


class Submodel(NamedTuple):
    """The formula of a further parameter, as in `; zero ~ age`. It shares no variable."""

    parameter: str
    terms: tuple[Term, ...] = ((),)
    offsets: tuple[int, ...] = ()  # which of the formula's are its own


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    variables: tuple[Expression, ...]  # in order of first appearance
    terms: tuple[Term, ...]  # of indices into those, as typed; () is the intercept
    offsets: tuple[Expression, ...]
    grouped: Grouped = Grouped()  # noqa: RUF009
    submodels: tuple[Submodel, ...] = ()

    def term_name(self, term: Term) -> str:
        prefix = "".join(f"{part.parameter}:" for part in self.submodels if term in part.terms)
        return prefix + ":".join(self.variables[v].text for v in term) if term else "Intercept"


def parse(
    text: str, names: tuple[str, ...], further: tuple[str, ...] = (), smooths: tuple[str, ...] = ()
) -> Formula:
    """`names` are the columns of the data, and `further` the family's other parameters.

    `smooths` are the names of the functions that make one.
    """
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first and must be text, {EXAMPLE}, not {type(text).__name__}."
        )
    return _parse(text, names, further, smooths)


def parameters_in(text: object) -> list[str]:
    """Those that have a formula after a `;`."""
    if not isinstance(text, str) or ";" not in text:
        return []
    words = [token.text for token in tokenize(text)]
    triples = zip(words, words[1:], words[2:], strict=False)
    return [name for before, name, after in triples if (before, after) == (";", "~")]


def parse_condition(text: str, names: tuple[str, ...]) -> Expression:
    """An expression that stands by itself, such as `meals > 40`."""
    condition = Expression.read(text, frozenset(names))
    _check_columns([condition], names)
    return condition


@lru_cache(maxsize=128)
def _parse(
    text: str, names: tuple[str, ...], further: tuple[str, ...], smooths: tuple[str, ...]
) -> Formula:
    (left, right), *others = _sides(text, frozenset(names))
    if further and further[0] not in parameters_in(text):
        _check_bar(text, right, further[0])
    formula, given = with_smooths(_single(text, left, right, names), smooths), {}
    for parameter, right in others:
        name = text[parameter.start : parameter.end]
        if name not in further or name in given:
            choices = f"Its others are {listing(further)}" if further else "It has only a mean"
            choices += f". {advice('parameter', name, ())}".rstrip(". ")
            raise FormulaError(
                f"{name!r} has two formulas. Join them with +."
                if name in given
                else f"The family has no parameter {name!r} to take a formula. {choices}."
            )
        given[name] = with_smooths(_single(text, left, right, names), smooths)
    for name in further:
        formula = _joined(formula, name, given.get(name))
    return formula


def _check_bar(text: str, right: Node, parameter: str) -> None:
    """In pscl and betareg, the second parameter's terms follow a bar."""
    if bar := split_absorbed(right)[1]:
        terms = text[bar.start : bar.end]
        raise FormulaError(
            f"In glmfit, | absorbs fixed effects, which this family cannot do. To model its "
            f"{parameter}, write '; {parameter} ~ {terms}' in place of '| {terms}'. Add any groups "
            "as ordinary factors."
        )


def _joined(formula: Formula, parameter: str, own: Formula | None) -> Formula:
    """With a further parameter, which is a constant unless it has a formula of its own."""
    if own is None:
        return replace(formula, submodels=(*formula.submodels, Submodel(parameter)))
    if own.grouped.groupings:
        raise FormulaError(
            f"The formula for {parameter} takes no random or absorbed effects. Add "
            f"{own.grouped.name(0)} as an ordinary factor."
        )
    offsets = formula.offsets + own.offsets
    terms = tuple(tuple(v + len(formula.variables) for v in term) for term in own.terms)
    submodel = Submodel(parameter, terms, tuple(range(len(formula.offsets), len(offsets))))
    return replace(
        formula,
        variables=formula.variables + own.variables,
        offsets=offsets,
        submodels=(*formula.submodels, submodel),
    )


def _single(text: str, left: Node, right: Node, names: tuple[str, ...]) -> Formula:
    known = frozenset(names)
    response = _response(left, text, known)
    right, bar = split_absorbed(right)
    groups = GroupExpansion(text, known)
    absorbed = groups.groupings(bar) if bar else []
    taken = {name for expression in (response, *groups.variables) for name in expression.columns}
    expansion = Expansion(text, known, [name for name in names if name not in taken])
    terms = expansion.terms(right)
    grouped = groups.found(absorbed, expansion)
    terms = [term for term in terms if term or not grouped.spans_intercept]
    varying = [term for random in grouped.random for term in random.terms]
    everything = list(expansion.variables)

    is_offset = {v for v, expression in enumerate(everything) if expression.calls("offset")}
    offsets = [term for term in terms if not is_offset.isdisjoint(term)]
    if any(len(term) > 1 for term in offsets):
        raise FormulaError(f"In {text!r}, offset() is part of an interaction. Add it with +.")
    if any(is_offset.intersection(term) for term in varying):
        raise FormulaError(f"In {text!r}, offset() is inside a random term. Move it out.")
    if len(is_offset) > len(offsets):
        raise FormulaError(f"In {text!r}, an offset is subtracted. Write + offset(-x) instead.")
    terms = [term for term in terms if is_offset.isdisjoint(term)]
    used = sorted({v for term in terms + varying for v in term})
    variables = tuple(everything[v] for v in used)
    if response in variables or response in grouped.labels:
        raise FormulaError(f"The response {response.text!r} is also a predictor. Remove it.")
    _check_columns([response, *everything, *grouped.labels], names)
    renumbered = {v: k for k, v in enumerate(used)}

    def renumber(terms: Iterable[Term]) -> tuple[Term, ...]:
        return tuple(tuple(renumbered[v] for v in term) for term in terms)

    random = tuple(term._replace(terms=renumber(term.terms)) for term in grouped.random)
    return Formula(
        text,
        response,
        variables,
        renumber(terms),
        tuple(everything[v] for (v,) in offsets),
        replace(grouped, random=random),
    )


def _sides(text: str, names: frozenset[str]) -> list[tuple[Node, ...]]:
    """Of each formula."""
    tokens = list(tokenize(text))
    symbols = [token.text for token in tokens]
    if "~" in symbols[1:] and symbols[-1] != "~":
        tree = Parser(text, iter(tokens), names, in_expression=False).tree()
        formulas = tree.parts if tree.joins(";") else (tree,)
        if all(formula.operators == ("~",) for formula in formulas):
            return [formula.parts for formula in formulas]
        if formulas[0].operators == ("~",):
            raise FormulaError(
                f"In {excerpt(text)}, each ; needs a parameter and its formula after it, as in "
                "'y ~ x; zero ~ z'."
            )
    raise FormulaError(f"{excerpt(text)} needs a response, one ~ and some terms, {EXAMPLE}.")


def _response(node: Node, text: str, names: frozenset[str]) -> Expression:
    """Left of the ~, operators are arithmetic."""
    if set(node.operators) == {"+"} and all(
        part.kind in ("name", "quoted", "call") for part in node.parts
    ):
        raise FormulaError(
            f"{text[node.start : node.end]!r} is ambiguous. Write cbind(successes, failures) for "
            "binomial counts, or I(a + b) for a sum."
        )
    return variable(node, text, names)


def _check_columns(expressions: list[Expression], names: tuple[str, ...]) -> None:
    known = frozenset(names)
    for expression in expressions:
        for name in expression.columns:
            if name not in known:
                raise unknown_column(name, names)


def unknown_column(name: str, names: tuple[str, ...]) -> FormulaError:
    advice = suggestion(name, names)
    if len(names) == 1 and re.search(r"[;\t|]", names[0]):
        advice = f"Their only column is {names[0]!r}: read the file with the right sep=."
    elif any(" " in other and name in other.split() for other in names):
        advice += " A name with spaces goes in backticks."
    elif set(re.split(r"\s*[:^+]\s*", name)) <= set(names):
        advice = "Add their combination as a column. To cluster in several ways, pass a list."
    return FormulaError(f"The data have no column {name!r}. {advice}")
