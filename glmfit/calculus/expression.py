"""Expressions in named symbols. Sums and products are kept flat, so that like terms cancel."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


class Expr:
    """An immutable node, equal to any other of the same structure."""

    def __init__(self, key: Hashable, children: Iterable[Expr] = ()) -> None:
        self._key = (type(self), key)
        self._hash = hash(self._key)
        self.children = tuple(children)
        self.symbols: frozenset[Expr] = frozenset().union(*(c.symbols for c in self.children))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr) and self._hash == other._hash and self._key == other._key
        )

    def rebuilt(self, children: Iterable[Expr]) -> Expr:
        """The same operation on other operands."""
        return self

    def walk(self, seen: set[Expr] | None = None) -> Iterator[Expr]:
        """Every node once, operands first."""
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            for child in self.children:
                yield from child.walk(seen)
            yield self

    def __add__(self, other: Expr | float) -> Expr:
        return linear([(self, 1.0), (as_expr(other), 1.0)])

    def __sub__(self, other: Expr | float) -> Expr:
        return linear([(self, 1.0), (as_expr(other), -1.0)])

    def __rsub__(self, other: float) -> Expr:
        return as_expr(other) - self

    def __neg__(self) -> Expr:
        return linear([(self, -1.0)])

    def __mul__(self, other: Expr | float) -> Expr:
        return product([(self, 1.0), (as_expr(other), 1.0)])

    def __truediv__(self, other: Expr | float) -> Expr:
        return product([(self, 1.0), (as_expr(other), -1.0)])

    def __rtruediv__(self, other: float) -> Expr:
        return as_expr(other) / self

    def __pow__(self, power: float) -> Expr:
        return product([(self, float(power))])

    __radd__ = __add__
    __rmul__ = __mul__


class Symbol(Expr):
    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(name)
        self.symbols = frozenset([self])

    def __reduce__(self) -> tuple[object, ...]:  # hashes differ between processes
        return Symbol, (self.name,)


class Constant(Expr):
    def __init__(self, value: float) -> None:
        self.value = float(value)
        super().__init__(self.value)

    def __reduce__(self) -> tuple[object, ...]:
        return Constant, (self.value,)


class Sum(Expr):
    """constant + the sum of coefficient * term."""

    def __init__(self, constant: float, terms: dict[Expr, float]) -> None:
        self.constant, self.terms = constant, terms
        super().__init__((constant, frozenset(terms.items())), terms)

    def rebuilt(self, children: Iterable[Expr]) -> Expr:
        return linear(zip(children, self.terms.values(), strict=True), self.constant)

    def __reduce__(self) -> tuple[object, ...]:
        return Sum, (self.constant, self.terms)


class Product(Expr):
    """The product of base ** power."""

    def __init__(self, factors: dict[Expr, float]) -> None:
        self.factors = factors
        super().__init__(frozenset(factors.items()), factors)

    def rebuilt(self, children: Iterable[Expr]) -> Expr:
        return product(zip(children, self.factors.values(), strict=True))

    def __reduce__(self) -> tuple[object, ...]:
        return Product, (self.factors,)


@dataclass(frozen=True)
class Function:
    """A named function. Its rules are in `functions`; `compute` evaluates it on arrays."""

    name: str
    compute: Callable[..., ArrayLike]

    def __call__(self, *arguments: Expr | float) -> Expr:
        operands = [as_expr(argument) for argument in arguments]
        values = [operand.value for operand in operands if isinstance(operand, Constant)]
        if len(values) < len(operands):
            return Call(self, operands)
        with np.errstate(all="ignore"):
            return Constant(np.asarray(self.compute(*values)).item())


class Call(Expr):
    def __init__(self, function: Function, arguments: Iterable[Expr]) -> None:
        self.function = function
        arguments = tuple(arguments)
        super().__init__((function, arguments), arguments)

    def rebuilt(self, children: Iterable[Expr]) -> Expr:
        return self.function(*children)

    def __reduce__(self) -> tuple[object, ...]:
        return Call, (self.function, self.children)


X = Symbol("x")  # the argument of a function of one variable


def as_expr(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else Constant(value)


def as_sum(expr: Expr) -> tuple[float, dict[Expr, float]]:
    if isinstance(expr, Constant):
        return expr.value, {}
    return (expr.constant, expr.terms) if isinstance(expr, Sum) else (0.0, {expr: 1.0})


def as_product(expr: Expr) -> tuple[float, dict[Expr, float]]:
    constant, terms = as_sum(expr)
    if not terms:
        return constant, {}
    if constant or len(terms) > 1:
        return 1.0, {expr: 1.0}
    ((term, coefficient),) = terms.items()
    return coefficient, term.factors if isinstance(term, Product) else {term: 1.0}


def argument_of(function: Function, expr: Expr) -> Expr | None:
    """u, if the expression is function(u)."""
    return expr.children[0] if isinstance(expr, Call) and expr.function == function else None


def linear(parts: Iterable[tuple[Expr, float]], constant: float = 0.0) -> Expr:
    """constant + the sum of weight * part."""
    collected: dict[Expr, float] = {}
    for part, weight in parts:
        offset, terms = as_sum(part)
        constant += weight * offset if offset else 0.0
        for term, coefficient in terms.items():
            collected[term] = collected.get(term, 0.0) + weight * coefficient
    collected = {term: coefficient for term, coefficient in collected.items() if coefficient}
    if not collected:
        return Constant(constant)
    if not constant and list(collected.values()) == [1.0]:
        return next(iter(collected))
    return Sum(constant, collected)


def product(parts: Iterable[tuple[Expr, float]]) -> Expr:
    """The product of part ** power."""
    scale = 1.0
    collected: dict[Expr, float] = {}
    for part, power in parts:
        coefficient, factors = as_product(part)
        if factors and not power.is_integer():
            # A root spreads over a product only where no sign can be lost.
            lone_odd_factor = len(factors) == 1 and next(iter(factors.values())) % 2 != 0
            if coefficient < 0 or not lone_odd_factor:
                coefficient = abs(coefficient)
                factors = {linear([(part, 1 / coefficient)]): 1.0}
        with np.errstate(all="ignore"):
            scale *= float(np.float64(coefficient) ** power)
        for base, exponent in factors.items():
            collected[base] = collected.get(base, 0.0) + exponent * power
    for base, power in list(collected.items()):
        if not power.is_integer() and collected.get(-base, 0.5).is_integer():
            scale *= -1 if collected[-base] % 2 else 1
            collected[base] += collected.pop(-base)
    collected = {base: power for base, power in collected.items() if power}
    if not collected or not scale:
        return Constant(scale)
    lone = list(collected.values()) == [1.0]
    return linear([(next(iter(collected)) if lone else Product(collected), scale)])


def transform(
    expr: Expr, rule: Callable[[Expr], Expr], replacements: Mapping[Symbol, Expr] | None = None
) -> Expr:
    """Apply a rule to every node, operands first, with other things in some symbols' places."""
    done: dict[Expr, Expr] = dict((replacements or {}).items())

    def visit(node: Expr) -> Expr:
        if node not in done:
            children = tuple(map(visit, node.children))
            done[node] = rule(node if children == node.children else node.rebuilt(children))
        return done[node]

    return visit(expr)


def oriented(expr: Expr) -> tuple[Expr, bool]:
    """Whichever of u and -u leads with a positive coefficient, and whether that is -u."""
    flipped = next(iter(as_sum(expr)[1].values()), 1.0) < 0
    return (-expr if flipped else expr), flipped
