"""Wilkinson and Rogers' (1973) algebra of terms, as R's `terms` does it, on a formula's tree."""

from collections.abc import Collection, Iterable
from itertools import product

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import Node, excerpt
from glmfit.formula.parsing.groupings import Grouped, RandomTerm, Term
from glmfit.formula.parsing.syntax import METHODS, Expression

MOST_TERMS = 50_000  # from one crossing
MOST_WORK = 2_000_000  # variables written into terms, all told

type TermSet = dict[Term, Term]  # in order: each with its variables sorted, and then as typed
NOTHING = Node("number", "0", 0, 0)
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
        self._negated: TermSet = {}
        self._work = 0
        self.grouped: list[Node] = []  # random terms and strata(), which are set aside

    def terms(self, node: Node) -> list[Term]:
        """In R's order, with () for the intercept."""
        self._has_intercept, self._negated = True, {}
        terms = self._expand(node, True)
        if not self._negated.keys().isdisjoint(terms):  # R would keep the term, in silence
            raise self._error("a - has nothing on its left to remove from. Write it as in a - b")
        return [()] * self._has_intercept + sorted(terms.values(), key=len)

    def _expand(self, node: Node, adds: bool) -> TermSet:
        """As in R, 0 and 1 are switches and not terms. `adds` is false after an odd number of -."""
        if _is_random(node) or _is_strata(node):
            self.grouped.append(node)
            if not adds:
                raise self._misplaced_group()
            return {}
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
            before = len(self.grouped)
            terms = self._power(node, adds) if node.joins("^") else self._combine(node, adds)
            if len(self.grouped) > before and not node.joins("+"):
                raise self._misplaced_group()
            return terms
        if node.joins("|"):
            raise self._error(
                "a | is out of place. Write y ~ x | a + b, with one bar, to absorb fixed effects, "
                "(1 | g) for random effects, or I(a | b) for 'or'"
            )
        if node.kind == "number" and node.text not in self._names:
            raise self._misplaced_number()
        if node.kind in ("prefix", "infix", "list", "string") and not node.joins("%%"):
            raise self._error(
                f"{excerpt(self._source[node.start : node.end])} is not a term. Put arithmetic or "
                "a comparison inside I(), and odd column names in backticks"
            )
        return self._single(node)

    def _single(self, node: Node) -> TermSet:
        return self._each([variable(node, self._source, self._names)])

    def _each(self, expressions: Iterable[Expression]) -> TermSet:
        numbers = self.variables
        terms = [(numbers.setdefault(expression, len(numbers)),) for expression in expressions]
        self._spend(len(terms))
        return {term: term for term in terms}

    def _combine(self, node: Node, adds: bool) -> TermSet:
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

    def _power(self, node: Node, adds: bool) -> TermSet:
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

    def _crossed(self, left: Collection[Term], right: Collection[Term]) -> TermSet:
        if len(left) * len(right) > MOST_TERMS:
            raise _too_many()
        self._spend(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)))
        crossed: TermSet = {}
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

    def _misplaced_group(self) -> FormulaError:
        return self._error(
            "a random term or strata() is crossed, nested or subtracted. Add it by itself, with +"
        )

    def _error(self, message: str) -> FormulaError:
        return FormulaError(f"In {excerpt(self._source)}, {message}.")


class GroupExpansion(Expansion):
    """The same algebra on labels, where a term is a grouping and, as in fixest, a^b is a:b."""

    def __init__(self, source: str, names: frozenset[str]) -> None:
        super().__init__(source, names, [])
        self._groupings: list[Term] = []

    def groupings(self, node: Node) -> list[int]:
        terms = self._expand(node, True).values()
        if self.grouped:
            raise self._misplaced_group()
        if not terms:
            raise self._error("no column names the groups. Write one, as in (1 | g) or y ~ x | g")
        self._groupings += [term for term in terms if term not in self._groupings]
        return list(map(self._groupings.index, terms))

    def found(self, absorbed: list[int], main: Expansion) -> Grouped:
        """With all that `main` set aside. The terms that vary are among its variables."""
        random, strata, aside = [], [], main.grouped.copy()
        for node in aside:
            if _is_strata(node):
                labels = node.parts[1:]
                strata += self.groupings(_crossing(node, labels) if labels else NOTHING)
                continue
            (bar,) = node.parts
            if not (terms := tuple(main.terms(bar.parts[0]))):
                raise self._error("a random term has nothing that varies. Write it as in (1 | g)")
            random += [RandomTerm(g, terms, bar.text == "|") for g in self.groupings(bar.parts[1])]
        if len(main.grouped) > len(aside):
            raise self._misplaced_group()
        if len(strata) > 1:
            raise self._error("there are several strata. Cross them, as in strata(a, b)")
        return Grouped(
            tuple(self.variables),
            tuple(self._groupings),
            tuple(absorbed),
            tuple(dict.fromkeys(random)),
            strata[0] if strata else None,
        )

    def _power(self, node: Node, adds: bool) -> TermSet:
        return self._combine(_crossing(node, node.parts), adds)

    def _single(self, node: Node) -> TermSet:
        if node.kind == "index":
            raise self._error("[ ] would absorb slopes, which glmfit does not. Add them as g:x")
        return super()._single(node)


def _crossing(node: Node, parts: tuple[Node, ...]) -> Node:
    return Node("infix", ":", node.start, node.end, parts, (":",) * (len(parts) - 1))


def _is_random(node: Node) -> bool:
    if node.kind != "group" or node.text != "(":
        return False
    return node.parts[0].operators in (("|",), ("||",)) and not _is_condition(node.parts[0])


def _is_strata(node: Node) -> bool:
    return node.kind == "call" and node.parts[0].text == "strata"


def split_absorbed(node: Node) -> tuple[Node, Node | None]:
    """The terms, and whatever follows a bar."""
    if node.operators == ("|",) and not _is_condition(node):
        return node.parts[0], node.parts[1]
    return node, None


def _extend(terms: TermSet, others: TermSet) -> None:
    for key, term in others.items():
        terms.setdefault(key, term)


def _merged(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys([*term for term in terms]))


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
