"""The inverse of a monotone expression: in closed form where there is one, else by Newton."""

import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import functions as f
from glmfit.calculus.differentiation import Implicit, derivative
from glmfit.calculus.expression import Call, Expr, Product, Sum, X
from glmfit.calculus.program import Program
from glmfit.calculus.rewrite import stabilize
from glmfit.support.arrays import Array

type Domain = tuple[float, float]
MOST_STEPS = 200


def interior_points(domain: Domain, positions: ArrayLike | None = None) -> Array:
    """Map real positions, by default a moderate grid, into an open interval in the same order."""
    z = np.linspace(-4.03, 3.97, 41) if positions is None else np.asarray(positions, dtype=float)
    low, high = domain
    with np.errstate(over="ignore"):
        if np.isfinite(low) and np.isfinite(high):
            return np.asarray(low + (high - low) / (1 + np.exp(-z)))
        if np.isfinite(low) or np.isfinite(high):
            return np.asarray(low + np.exp(z) if np.isfinite(low) else high - np.exp(-z))
        return np.asarray(np.sinh(z / 2))


def limit(expr: Expr, domain: Domain, side: int) -> float:
    """The limit of an expression at the lower (0) or upper (1) end of its domain."""
    evaluate = Program(expr)
    direct = float(evaluate(domain[side]))
    if np.isfinite(direct):
        # Rounding keeps a pole finite, as that of the tangent at π/2.
        beside = domain[side] * (1 - 1e-12) or 1e-12 * (1 - 2 * side)
        is_pole = abs(direct) > 1e9 and abs(direct) > 2 * abs(evaluate(beside))
        return float(direct * np.inf) if is_pole else direct
    # A pole has no sign of its own, and 0 * inf has no value: judge by a geometric approach.
    approach = evaluate(interior_points(domain, (2 * side - 1) * np.arange(0.3, 200)))
    approach = approach[np.isfinite(approach)]
    approach = approach[: _until_noise(approach)]
    if len(approach) < 3:
        return direct
    gaps = np.diff(approach)
    settled = abs(gaps) <= 1e-11 * np.maximum.accumulate(abs(approach))[1:]
    if settled.any():
        return round(float(approach[1:][settled][0]), 9)
    ratio = gaps[-1] / gaps[-2]
    if np.isnan(direct) and 0 <= ratio < 0.9:
        return round(float(approach[-1] + gaps[-1] * ratio / (1 - ratio)), 5)
    return float(np.copysign(np.inf, approach[-1] - approach[0]))


def invert(expr: Expr, domain: Domain) -> Expr:
    """The inverse of an expression that is strictly monotone on the domain."""
    closed = closed_inverse(expr, domain)
    return closed or Implicit("inverse", _NewtonInverse(expr, domain), expr)(X)


def closed_inverse(expr: Expr, domain: Domain) -> Expr | None:
    x = interior_points(domain)[12:-12]
    if (closed := _unwrap(expr, X, x[0])) is None:
        return None
    closed = stabilize(closed)
    is_right_root = np.allclose(Program(closed)(Program(expr)(x)), x, rtol=1e-7)
    return closed if is_right_root else None


def _until_noise(values: Array) -> int:
    """How many values of a monotone sequence come before rounding turns it back."""
    steps = np.diff(values)
    steps[abs(steps) <= 1e-11 * abs(values[1:])] = 0
    turns = np.flatnonzero(np.sign(steps) * np.sign(steps[steps != 0][:1].sum()) < 0)
    return int(turns[0]) + 1 if turns.size else len(values)


def _unwrap(expr: Expr, value: Expr, near: float) -> Expr | None:
    """Solve expr = value by undoing one operation at a time, if x occurs only once."""
    if expr == X:
        return value
    if len(expr.children) != 1:
        return None
    (inner,) = expr.children
    if isinstance(expr, Sum):
        return _unwrap(inner, (value - expr.constant) / expr.terms[inner], near)
    if isinstance(expr, Product):
        root = value ** (1 / expr.factors[inner])
        is_negative = expr.factors[inner] % 2 == 0 and Program(inner)(near) < 0
        return _unwrap(inner, -root if is_negative else root, near)
    if isinstance(expr, Call) and expr.function in f.INVERSES:
        return _unwrap(inner, f.INVERSES[expr.function](value), near)
    return None


class _NewtonInverse:
    """Newton's method inside a bracket, which is read from a table and halved when a step fails."""

    def __init__(self, expr: Expr, domain: Domain) -> None:
        self._program = Program(expr, derivative(expr))
        reach = np.concatenate([np.linspace(0.01, 12, 300), 12 * 1.02 ** np.arange(1, 205)])
        x = np.unique(interior_points(domain, np.concatenate([-reach, reach])))
        y = self._program(x)
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        middle = int(abs(x - interior_points(domain, 0.0)).argmin())
        kept = slice(middle + 1 - _until_noise(y[middle::-1]), middle + _until_noise(y[middle:]))
        x, y = x[kept], y[kept]
        self._sign = np.sign(y[-1] - y[0])
        self._x, self._y = x, np.maximum.accumulate(self._sign * y)
        self._ends = [(limit(expr, domain, side), domain[side]) for side in (0, 1)]

    def __call__(self, targets: Array) -> Array:
        wanted = self._sign * np.ravel(targets)
        cell = np.clip(np.searchsorted(self._y, wanted), 1, len(self._y) - 1)
        low, high = self._x[cell - 1], self._x[cell]
        x = np.clip(np.interp(wanted, self._y, self._x), low, high)
        inside = (wanted >= self._y[0]) & (wanted <= self._y[-1])
        open_ = np.flatnonzero(inside)
        for _ in range(MOST_STEPS):
            if not open_.size:
                break
            now = x[open_]
            y, slope = self._program.run(now)
            excess = self._sign * y - wanted[open_]
            below = low[open_] = np.where(excess < 0, now, low[open_])
            above = high[open_] = np.where(excess > 0, now, high[open_])
            step = now - excess / (self._sign * slope)
            step = np.where((step > below) & (step < above), step, (below + above) / 2)
            moving = abs(excess) > 2e-16 * abs(y)
            x[open_] = np.where(moving, step, now)
            open_ = open_[moving & (abs(step - now) > 4e-16 * abs(now))]
        x[~inside] = np.nan
        for (value, end), side in zip(self._ends, (0, -1), strict=True):
            last, edge = self._y[side], self._sign * value
            x[wanted == edge] = end
            if abs(self._x[side] - end) < 1e-15:  # the rest of the way is lost in rounding
                x[(min(last, edge) < wanted) & (wanted < max(last, edge))] = end
        return x.reshape(np.shape(targets))
