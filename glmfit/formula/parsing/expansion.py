"""Wilkinson and Rogers' (1973) algebra of terms, as R's `terms` does it, on a formula's tree."""

from collections.abc import Collection, Iterable
from itertools import chain, product

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import Node, excerpt
from glmfit.formula.parsing.syntax import METHODS, Expression

MOST_TERMS = 50_000  # from one crossing
MOST_WORK = 2_000_000  # variables written into terms, all told

Term = tuple[int, ...]
Terms = dict[Term, Term]  # in order: each with its variables sorted, and then as typed
ALGEBRA = frozenset(("+", "-", "*", "/", ":", "%in%", "^", "**"))


def variable(node: Node, source: str, names: frozenset[str]) -> Expression:
    """A name by itself is a column, even if it is also that of a function or a constant."""
    owner, _, last = node.text.rpartition(".")
    if node.kind == "name" and (node.text in names or not (owner and last in METHODS)):
        return Expression.column(node.text)
    if node.kind == "number" and node.text in names:
        raise FormulaError(f"In {excerpt(source)}, put the column name `{node.text}` in backticks.")
    is_braced = node.kind == "group" and node.text == "{"
    return Expression.of(node.parts[0] if is_braced else node, source, names)


class Expansion:
    """`others` are the columns that `.` stands for."""

    def __init__(self, source: str, names: frozenset[str], others: list[str]) -> None:
        self._source, self._names, self._others = source, names, others
        self.variables: dict[Expression, int] = {}  # numbered by first appearance
        self._has_intercept = True
        self._negated: Terms = {}
        self._work = 0

    def terms(self, node: Node) -> list[Term]:
        """In R's order, with () for the intercept."""
        if node.joins("|"):
            raise self._error(
                "| would absorb fixed effects, which glmfit does not. Add them as factors with +"
            )
        terms = self._expand(node, True)
        if not self._negated.keys().isdisjoint(terms):  # R would keep the term, in silence
            raise self._error("a - has nothing on its left to remove from. Write it as in a - b")
        return [()] * self._has_intercept + sorted(terms.values(), key=len)

    def _expand(self, node: Node, adds: bool) -> Terms:
        """As in R, 0 and 1 are switches and not terms. `adds` is false after an odd number of -."""
        if node.kind == "group" and node.text == "(":
            (inner,) = node.parts
            return self._single(inner) if _is_condition(inner) else self._expand(inner, adds)
        if node.kind == "number" and node.text in ("0", "1"):
            self._has_intercept = adds == (node.text == "1")
            return {}
        if node.kind == "name" and node.text == ".":
            return self._each(map(Expression.column, self._others))
        if node.kind == "prefix" and node.text == "+":
            return self._expand(node.parts[0], adds)
        if node.kind == "prefix" and node.text == "-":
            self._negated |= self._expand(node.parts[0], not adds)
            return {}
        if node.kind == "infix" and ALGEBRA.issuperset(node.operators):
            return self._power(node, adds) if node.joins("^") else self._combine(node, adds)
        if node.joins("|"):
            raise self._error(
                "| asks for random effects, and glmfit has none. Add the grouping as a factor, or "
                "cluster the errors; for 'or', write I(a | b)"
            )
        if node.kind == "number" and node.text not in self._names:
            raise self._misplaced_number()
        if node.kind in ("prefix", "infix", "list", "string") and not node.joins("%%"):
            raise self._error(
                f"{excerpt(self._source[node.start : node.end])} is not a term. Put arithmetic or "
                "a comparison inside I(), and odd column names in backticks"
            )
        return self._single(node)

    def _single(self, node: Node) -> Terms:
        return self._each([variable(node, self._source, self._names)])

    def _each(self, expressions: Iterable[Expression]) -> Terms:
        numbers = self.variables
        terms = [(numbers.setdefault(expression, len(numbers)),) for expression in expressions]
        self._spend(len(terms))
        return {term: term for term in terms}

    def _combine(self, node: Node, adds: bool) -> Terms:
        terms = self._expand(node.parts[0], adds)
        for symbol, operand in zip(node.operators, node.parts[1:], strict=True):
            others = self._expand(operand, adds != (symbol == "-"))
            if symbol == "+":
                _extend(terms, others)
            elif symbol == "-":
                for key in others:
                    terms.pop(key, None)
            elif (others and not terms) or (terms and not others and symbol == ":"):
                # R would drop the other side too, in silence.
                raise self._error(f"one side of {symbol} has no variable. Remove that side")
            elif symbol == ":":
                terms = self._crossed(terms.values(), others.values())
            elif symbol == "%in%":
                terms = self._crossed(terms.values(), [_merged(others.values())])
            elif symbol == "/":
                _extend(terms, self._crossed([_merged(terms.values())], others.values()))
            else:
                crossed = self._crossed(terms.values(), others.values())
                _extend(terms, others)
                _extend(terms, crossed)
        return terms

    def _power(self, node: Node, adds: bool) -> Terms:
        base, exponent = map(_unbracketed, node.parts)
        order = float(exponent.text) if exponent.kind == "number" else 0.0
        if order < 1 or not order.is_integer():
            raise self._misplaced_number()
        terms = crossed = self._expand(node.parts[0], adds)
        if base.kind == "number" or (len(terms) == 1 and base.text != "."):
            raise self._error(
                "^ crosses a variable with itself, which changes nothing. For a power, write I(x^2)"
            )
        for _ in range(min(int(order), len(terms)) - 1):
            crossed = self._crossed(terms.values(), crossed.values())
        return crossed

    def _crossed(self, left: Collection[Term], right: Collection[Term]) -> Terms:
        if len(left) * len(right) > MOST_TERMS:
            raise _too_many()
        self._spend(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)))
        crossed: Terms = {}
        for term in map(_merged, product(left, right)):
            crossed.setdefault(tuple(sorted(term)), term)
        return crossed

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK:
            raise _too_many()

    def _misplaced_number(self) -> FormulaError:
        return self._error(
            "a number or a power is out of place among the terms. Put arithmetic inside I(), as in "
            "I(2 * x)"
        )

    def _error(self, message: str) -> FormulaError:
        return FormulaError(f"In {excerpt(self._source)}, {message}.")


def _extend(terms: Terms, others: Terms) -> None:
    for key, term in others.items():
        terms.setdefault(key, term)


def _merged(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys(chain.from_iterable(terms)))


def _unbracketed(node: Node) -> Node:
    return _unbracketed(node.parts[0]) if node.kind == "group" and node.text == "(" else node


def _is_condition(node: Node) -> bool:
    """Whether it is plainly true or false. So `a > 0 | b > 0` is, and `a | b` is not."""
    if node.joins("|"):
        return all(_is_condition(_unbracketed(part)) for part in node.parts)
    return node.joins("==") or node.joins("&") or (node.kind == "prefix" and node.text == "!")


def _too_many() -> FormulaError:
    return FormulaError(
        f"The formula expands to more than {MOST_TERMS:,} terms, or to very long ones. Cross fewer "
        "variables."
    )
