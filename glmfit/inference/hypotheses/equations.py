"""Hypotheses as typed, such as `a = b, 2 * c = 1`, and their values and gradients."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from glmfit.errors import FormulaError, ModelError, suggestion
from glmfit.formula.parsing.grammar import Node, Parser, excerpt, token_at
from glmfit.support.arrays import Array

type RealFunction = Callable[[float], float]
# Each with its derivative.
FUNCTIONS: dict[str, tuple[RealFunction, RealFunction]] = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, lambda x: 1 / x),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "log2": (np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: np.cos(x) ** -2),
    "atan": (np.arctan, lambda x: 1 / (1 + x**2)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "plogis": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qlogis": (special.logit, lambda p: 1 / (p * (1 - p))),
    "pnorm": (special.ndtr, lambda x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)),
    "qnorm": (special.ndtri, lambda p: np.exp(special.ndtri(p) ** 2 / 2) * np.sqrt(2 * np.pi)),
}
ARITHMETIC = frozenset(("+", "-", "*", "/", "^", "**"))
type NamesByTerm = Mapping[str, list[str]]  # the names of each one's coefficients
NO_TERMS: NamesByTerm = frozendict()


class Equations(NamedTuple):
    """Each one's left side less its right, at the estimates."""

    labels: list[str]
    values: Array
    gradients: Array  # a row for each equation, and a column for each coefficient


def evaluate(
    hypotheses: Iterable[str] | ArrayLike,
    names: list[str],
    estimates: Array,
    terms: NamesByTerm = NO_TERMS,
) -> Equations:
    """From text, or from a matrix whose rows are linear combinations."""
    is_several = isinstance(hypotheses, Iterable) and not isinstance(hypotheses, str)
    items = [*hypotheses] if is_several else [hypotheses]  # type: ignore[misc]
    texts = [item for item in items if isinstance(item, str)]
    if texts and len(texts) == len(items) and getattr(hypotheses, "ndim", 1) < 2:
        return _read(", ".join(texts), names, estimates, terms)
    try:
        forms = np.atleast_2d(np.asarray(hypotheses, float))
    except TypeError, ValueError:
        forms = np.zeros(0)
    if forms.shape[1:] != (len(names),) or not np.isfinite(forms).all():
        raise ModelError(
            f"Hypotheses are text, or a matrix of numbers. A matrix needs {len(names)} columns, "
            "one per coefficient."
        )
    return Equations([f"c{k}" for k in range(len(forms))], forms @ estimates, forms)


def _read(source: str, names: list[str], estimates: Array, terms: NamesByTerm) -> Equations:
    positions = {name: j for j, name in enumerate(names)}
    known = {*names, *terms}
    try:
        trees = Parser(source, _tokenize(source, known), known, True).trees()
    except FormulaError as error:
        raise ModelError(f"{error} Write hypotheses as in 'a = b, 2 * c = 1'.") from None
    evaluator = _Evaluator(source, positions, estimates)
    labels, values, gradients = [], [], []
    for tree in trees:
        for left, right in _sides(tree, positions, terms):
            with np.errstate(all="ignore"):
                value, gradient = evaluator.at(left)
                if right:
                    value, gradient = evaluator.apply("-", (value, gradient), evaluator.at(right))
            labels.append(f"{_label(left, source)} = {_label(right, source) if right else 0}")
            values.append(value)
            gradients.append(np.zeros(len(names)) + gradient)
            if not np.isfinite([value, gradients[-1].sum()]).all():
                raise ModelError(
                    f"{excerpt(labels[-1])} has no finite value or slope at the estimates. Write "
                    "it another way."
                )
    return Equations(labels, np.array(values), np.array(gradients))


def _sides(
    tree: Node, names: Collection[str], terms: NamesByTerm
) -> Iterable[tuple[Node, Node | None]]:
    """A chain a = b = c is two hypotheses, and a lone a is a = 0. A term is its coefficients."""
    for left, right in pairwise(tree.parts) if tree.joins("=") else [(tree, None)]:
        name = left.text[1:-1]
        if left.kind == "quoted" and name in terms and name not in names:
            yield from ((left._replace(text=f"`{own}`"), right) for own in terms[name])
        else:
            yield left, right


def _tokenize(source: str, names: Collection[str]) -> Iterator[Node]:
    """A coefficient's name is one token, whatever symbols it holds. The longest wins."""
    lengths = sorted({len(name) for name in names} - {0}, reverse=True)

    def coefficient(start: int, quote: str) -> Node | None:
        first = start + len(quote)
        for end in (first + length for length in lengths if first + length <= len(source)):
            after = source[end : end + 1]
            is_whole = after == quote if quote else not (after.isalnum() or after in ("_", *".[(:"))
            if is_whole and source[first:end] in names:
                return Node("quoted", f"`{source[first:end]}`", start, end + len(quote))
        return None

    position = 0
    while token := token_at(source, position):
        token = coefficient(token.start, "`" * (token.text[0] == "`")) or token
        yield token._replace(text="=") if token.text == "==" else token
        position = token.end


def _label(node: Node, source: str) -> str:
    """As typed, with names unquoted and numbers in full."""
    if node.kind == "number":
        return np.format_float_positional(float(node.text), trim="0")
    if node.kind == "quoted":
        return node.text[1:-1]
    label, position = "", node.start
    for part in node.parts:
        label += source[position : part.start] + _label(part, source)
        position = part.end
    return label + source[position : node.end]


# A value and its gradient, which for a constant is the number 0.
type Dual = tuple[float, Array | float]


class _Evaluator:
    """Forward-mode differentiation of a tree."""

    def __init__(self, source: str, positions: dict[str, int], estimates: Array) -> None:
        self._source, self._positions, self._estimates = source, positions, estimates

    def at(self, node: Node) -> Dual:
        if node.kind == "number":
            return np.float64(node.text), 0.0
        if node.kind == "quoted" and (j := self._positions.get(node.text[1:-1])) is not None:
            return self._estimates[j], np.eye(1, len(self._estimates), j)[0]
        if node.kind == "group":
            return self.at(node.parts[0])
        if node.kind == "prefix" and node.text in ARITHMETIC:
            return self.apply(node.text, (0.0, 0.0), self.at(node.parts[0]))
        if node.kind == "infix" and ARITHMETIC.issuperset(node.operators):
            result = self.at(node.parts[0])
            for symbol, operand in zip(node.operators, node.parts[1:], strict=True):
                result = self.apply(symbol, result, self.at(operand))
            return result
        callee = node.parts[0].text.removeprefix("np.") if node.kind == "call" else ""
        if callee in FUNCTIONS and len(node.parts) == 2:
            (f, slope), (u, du) = FUNCTIONS[callee], self.at(node.parts[1])
            return f(u), slope(u) * du if np.ndim(du) else 0.0
        text = self._source[node.start : node.end]
        if node.kind in ("infix", "prefix") and not node.joins(":"):
            raise ModelError(
                f"Cannot read {excerpt(text)}. Write hypotheses as in 'a = b, 2 * c = 1'."
            )
        name = text.strip("`")
        raise ModelError(
            f"There is no coefficient {excerpt(name)}. {suggestion(name, self._positions)}"
        )

    def apply(self, symbol: str, left: Dual, right: Dual) -> Dual:
        (u, du), (v, dv) = left, right
        if symbol == "+":
            return u + v, du + dv
        if symbol == "-":
            return u - v, du - dv
        if symbol == "*":
            return u * v, du * v + u * dv
        if symbol == "/":
            return u / v, (du - u / v * dv) / v
        by_base = v * u ** (v - 1) * du if np.ndim(du) else 0.0
        return u**v, by_base + (u**v * np.log(u) * dv if np.ndim(dv) else 0.0)
