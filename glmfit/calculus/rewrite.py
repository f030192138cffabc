"""Identities that keep digits: log(1 + exp(u)) becomes softplus(u), 1 - F(u) becomes F(-u)."""

import math
from collections.abc import Collection
from itertools import permutations

from glmfit.calculus import functions as f
from glmfit.calculus.expression import (
    Call,
    Constant,
    Expr,
    Product,
    Sum,
    argument_of,
    as_product,
    as_sum,
    linear,
    product,
    transform,
)

MOST_ROUNDS = 12


def stabilize(expr: Expr) -> Expr:
    """The same function, spelled so that it neither overflows nor cancels needlessly."""
    for _ in range(MOST_ROUNDS):
        expr, before = transform(expr, _rewrite), expr
        if expr == before:
            break
    return expr


def lift_branches(expr: Expr) -> Expr:
    """Simplify each side of every branch apart. A hand-stabilized function often has one side."""
    tests = (node.children[0] for node in expr.walk() if argument_of(f.branch, node))
    test = next(tests, None)
    if test is None:
        return stabilize(expr)

    def side(taken: int) -> Expr:
        def choose(node: Expr) -> Expr:
            return node.children[taken] if argument_of(f.branch, node) == test else node

        return lift_branches(transform(expr, choose))

    above, below = side(1), side(2)
    return above if above == below else f.branch(test, above, below)


def terms_in(expr: Expr, variables: Collection[Expr]) -> Expr:
    """Without the added terms that are free of these variables, on either side of a branch."""
    if (test := argument_of(f.branch, expr)) and test.symbols.isdisjoint(variables):
        return f.branch(test, *(terms_in(side, variables) for side in expr.children[1:]))
    terms = as_sum(expr)[1].items()
    return linear((term, k) for term, k in terms if not term.symbols.isdisjoint(variables))


def _rewrite(node: Expr) -> Expr:
    if isinstance(node, Sum):
        return _sum(node)
    if isinstance(node, Product):
        return _product(node)
    if not isinstance(node, Call):
        return node
    u = node.children[0]
    if node.function == f.exp:
        return _exp(u)
    if node.function == f.log:
        return _log(u)
    if node.function == f.log1p:
        return _log(_rewrite(1 + u))
    if node.function == f.gamma_rise and node.children[2] == Constant(0):
        return Constant(0)
    if node.function == f.log1mexp and (v := argument_of(f.softplus, -u)):
        return -f.softplus(-v)
    if node.function == f.log1mexp and _has_own_logarithm(-u):
        return f.log_cloglog_cdf(_log(-u))
    return node


def _has_own_logarithm(v: Expr) -> bool:
    """Whether log(v) can be computed where v itself underflows."""
    k, factors = as_product(v)
    is_known = (isinstance(u, Call) and u.function in (f.exp, f.softplus) for u in factors)
    return k > 0 and all(is_known)


def _sum(node: Sum) -> Expr:
    for term, k in node.terms.items():
        if not isinstance(term, Call):
            continue
        u = term.children[0]
        if term.function in f.SYMMETRIC_CDFS and node.constant == -k:
            return node - k * term + k - k * term.function(-u)
        if term.function == f.softplus:
            # softplus(u) = u + softplus(-u), where that cancels a term.
            reflected = node - k * term + k * u + k * f.softplus(-u)
            if len(as_sum(reflected)[1]) < len(node.terms):
                return reflected
    return _gamma_rise(node)


def _gamma_rise(node: Sum) -> Expr:
    """log Γ(u + n) - log Γ(u) as one function, and likewise for its derivatives."""
    gammas = [term for term in node.terms if argument_of(f.log_gamma_derivative, term)]
    for upper, lower in permutations(gammas, 2):
        (order, v), (other, u), k = upper.children, lower.children, node.terms[upper]
        # A constant in the lower argument marks a factorial, which is not what grows large.
        is_part = not as_sum(u)[0] and as_sum(u)[1].items() <= as_sum(v)[1].items()
        if order == other and node.terms[lower] == -k and is_part:
            return node - k * upper + k * lower + k * f.gamma_rise(order, u, v - u)
    return node


def _product(node: Product) -> Expr:
    exponent: list[tuple[Expr, float]] = []
    others: list[tuple[Expr, float]] = []
    for base, power in node.factors.items():
        if u := argument_of(f.exp, base):
            exponent.append((u, power))
        elif power < 0 and (pair := _constant_and_exponential(base)) and min(pair[:2]) > 0:
            c, k, u = pair  # 1 / (c + k e^u) is a sigmoid
            others.append((f.sigmoid(-u - math.log(k / c)) / c, -power))
        else:
            others.append((base, power))
    u = linear(exponent)
    if (f.sigmoid(-u), 1.0) in others:
        return product([*others, (f.sigmoid(-u), -1.0), (f.sigmoid(u), 1.0)])
    return product([*others, (f.exp(u), 1.0)])


def _constant_and_exponential(expr: Expr) -> tuple[float, float, Expr] | None:
    """(c, k, u), if the expression is c + k exp(u)."""
    constant, terms = as_sum(expr)
    if len(terms) == 1:
        ((term, k),) = terms.items()
        if u := argument_of(f.exp, term):
            return constant, k, u
    return None


def _exp(u: Expr) -> Expr:
    powers = {
        term: (base, k)
        for term, k in as_sum(u)[1].items()
        if (base := argument_of(f.log, term)) is not None
    }
    rest = u - linear((term, k) for term, (_, k) in powers.items())
    return product(powers.values()) * f.exp(rest)


def _log(v: Expr) -> Expr:
    constant, terms = as_sum(v)
    if len(terms) + bool(constant) > 1:
        return _log_of_sum(constant, terms)
    if isinstance(v, Call):
        u = v.children[0]
        known = {
            f.exp: u,
            f.softplus: f.log_softplus(u),
            f.sigmoid: -f.softplus(-u),
            f.logistic_density: -f.softplus(u) - f.softplus(-u),
            f.normal_cdf: f.log_normal_cdf(u),
        }
        return known.get(v.function, f.log(v))
    k, factors = as_product(v)
    if not k:
        return f.log(v)
    positive = {
        base: power
        for base, power in factors.items()
        if (isinstance(base, Call) and base.function in f.POSITIVE) or not power.is_integer()
    }
    rest = {base: power for base, power in factors.items() if base not in positive}
    sign = math.copysign(1, k)
    logs = [(f.log(base), power) for base, power in positive.items()]
    if len(rest) == 1 and next(iter(rest.values())) % 2:
        ((base, power),) = rest.items()
        logs.append((f.log(sign * base), power))
    else:
        logs.append((f.log(sign * product(rest.items())), 1.0))
    return linear(logs, math.log(abs(k)))


def _log_of_sum(constant: float, terms: dict[Expr, float]) -> Expr:
    exponents = [(_exponent(term), k) for term, k in terms.items()]
    logs = [(u + math.log(abs(k)), k) for u, k in exponents if u is not None]
    if len(logs) == len(terms):
        if constant:
            logs.insert(0, (f.log(abs(constant)), constant))
        added = [u for u, k in logs if k > 0]
        removed = [u for u, k in logs if k < 0]
        if added:
            total = _log_sum_exp(added)
            return total + f.log1mexp(_log_sum_exp(removed) - total) if removed else total
    if constant > 0:
        return math.log(constant) + f.log1p(linear(terms.items()) / constant)
    return f.log(linear(terms.items(), constant))


def _exponent(term: Expr) -> Expr | None:
    """The logarithm of e^u, or of a power of 1 ± e^u."""
    if isinstance(term, Product) and len(term.factors) == 1:
        ((base, power),) = term.factors.items()
        if (parts := _constant_and_exponential(base)) and parts[0] > 0:
            return power * _log(base)
    return argument_of(f.exp, term)


def _log_sum_exp(exponents: list[Expr]) -> Expr:
    if len(exponents) > 2 and len({symbol for u in exponents for symbol in u.symbols}) > 1:
        return f.log_sum_exp(*exponents)  # whose gradient, the softmax, needs no subtraction
    total = exponents[0]
    for u in exponents[1:]:
        total += f.softplus(u - total)
    return total
