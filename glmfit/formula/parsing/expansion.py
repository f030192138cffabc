"""Term algebra and full-rank structure, by formulaic, on variables named v0, v1 and so on."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import product
from operator import mul
from typing import Any

import pandas as pd
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Operator, OrderedSet

from glmfit.errors import FormulaError

MOST_TERMS = 50_000
MOST_FACTORS_IN_TERM = 8

Term = tuple[int, ...]
Scope = tuple[tuple[int, bool], ...]  # each variable, and whether its first level is left out


def _limited(combine: Callable[..., Any]) -> Callable[..., Any]:
    def limited(left: Any, right: Any) -> Any:
        if len(left) * len(right) > MOST_TERMS:
            raise FormulaError(
                f"The formula expands to more than {MOST_TERMS:,} terms. Cross fewer variables."
            )
        return combine(left, right)

    return limited


@_limited
def _crossed(left: Any, right: Any) -> Any:
    return OrderedSet(a * b for a, b in product(left, right))


def _power(terms: Any, exponent: Any) -> Any:
    """One crossing at a time: formulaic's own enumerates every ordering at once."""
    crossed = terms
    for _ in range(min(int(str(next(iter(exponent)))), len(terms)) - 1):
        crossed = _crossed(crossed, terms)
    return crossed


class _LimitedOperators(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Operator]:
        operators = super().operators
        for operator in operators:
            if operator.symbol in ("^", "**"):
                operator._to_terms = _power
            elif operator.symbol == "in":  # formulaic's would add the main effect, as / does
                operator._to_terms = lambda inner, outer: _crossed(inner, [reduce(mul, outer)])
            elif operator.symbol in ("*", ":") and operator._to_terms:
                operator._to_terms = _limited(operator._to_terms)
        return operators


_PARSER = DefaultFormulaParser(operator_resolver=_LimitedOperators())


def expand(algebra: str, text: str) -> list[Term]:
    """The terms in R's order. `text` is the formula as typed, for messages."""
    powerless = re.sub(r"(\^|\*\*) [1-9]\d*(?![.\de])", "", algebra)
    if re.search(r"\^|\*\*|(?<![\dv])(?![01](?![\d.e]))[\d.]", powerless):
        raise FormulaError(
            f"{text!r} has a number among its terms. Put arithmetic inside I(), as in I(2 * x)."
        )
    if re.search(r"v\d+ (\^|\*\*)", algebra):
        raise FormulaError(
            f"In {text!r}, ^ crosses a variable with itself, which changes nothing. "
            "For a power, write I(x^2)."
        )
    short, runs = _abbreviated(algebra)
    terms = _terms(short, text)
    if any(len(term) > 1 and (v,) in runs for term in terms for v in term):
        # A long sum takes quadratic time unless it is bracketed.
        return _terms(re.sub(r"(?<=\+) ?(v\d+(?: ?\+ ?v\d+){99}) ?(?=\+)", r"(\1)", algebra), text)
    return [each for term in terms for each in runs.get(term, [term])]


def _abbreviated(algebra: str) -> tuple[str, dict[Term, list[Term]]]:
    """With the first of each run of summands that appear nowhere else standing in for them all."""
    counts, runs = Counter(re.findall(r"v\d+", algebra)), {}

    def first_of(run: re.Match[str]) -> str:
        terms: list[Term] = [(int(v),) for v in re.findall(r"\d+", run[2])]
        runs[terms[0]] = terms
        return f"{run[1]}v{terms[0][0]}"

    marked = re.sub(r"v\d+", lambda v: v[0] if counts[v[0]] > 1 else v[0].upper(), algebra)
    return re.sub(r"([\d)] ?\+ ?)(V\d+(?: ?\+ ?V\d+)+)(?= ?\+)", first_of, marked).lower(), runs


def _terms(algebra: str, text: str) -> list[Term]:
    try:
        terms: Any = Formula(algebra, _parser=_PARSER)
        return [tuple(int(f.expr[1:]) for f in term.factors if f.expr != "1") for term in terms]
    except FormulaError:
        raise
    except (FormulaicError, ValueError, TypeError, StopIteration):
        raise FormulaError(
            f"Cannot read {text!r}: an operator or a bracket is missing or out of place. "
            "Join terms with +, and put a column name with spaces in backticks."
        ) from None


@lru_cache(maxsize=128)
def structure(terms: tuple[Term, ...], factors: frozenset[int]) -> dict[Term, list[Scope]]:
    """The blocks of columns that a term adds to those before it, unless it is just its product."""
    scopes: dict[Term, list[Scope]] = {}
    # Terms of numbers alone matter only as the margins of terms with factors.
    margins = {frozenset(term) - factors for term in terms if not factors.isdisjoint(term)}
    involved = [term for term in terms if margins and frozenset(term) - factors in margins]
    if any(len(factors & set(term)) > MOST_FACTORS_IN_TERM for term in involved):
        raise FormulaError(
            f"A term crosses more than {MOST_FACTORS_IN_TERM} factors. Cross fewer of them."
        )
    if involved:
        variables = {v for term in involved for v in term}
        stand_in = pd.DataFrame(
            {f"v{v}": pd.Categorical([0, 1]) if v in factors else [0.0, 1.0] for v in variables}
        )
        spelled = [":".join(f"v{v}" for v in term) or "1" for term in involved]
        built: Any = Formula(spelled, _ordering="none").get_model_matrix(stand_in, output="numpy")
        for term, found in zip(involved, built.model_spec.structure, strict=True):
            scopes[term] = [
                tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
                for scoped in found.scoped_terms
            ]
    return scopes
