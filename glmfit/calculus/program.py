"""Expressions compiled to a straight line of whole-array NumPy calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmfit.calculus import functions as f
from glmfit.calculus.expression import Call, Constant, Expr, Product, Sum, X, argument_of
from glmfit.support.arrays import Array

Step = tuple[Callable[..., Any], tuple[int, ...], int]  # function, operand slots, result slot


class Program:
    """Evaluates several expressions at once, computing what they share only once."""

    def __init__(self, *outputs: Expr) -> None:
        compiler = _Compiler()
        self._outputs = [compiler.slot(output) for output in outputs]
        self._initial = compiler.values
        self._steps = _reusing_memory(compiler.steps, self._outputs)

    def run(self, x: Array) -> list[Any]:
        """Each output at the float64 array x; a constant comes as a float, and x is not copied.

        Floating-point warnings are the caller's to silence.
        """
        values = self._initial.copy()
        values[0] = x
        for function, operands, result, spent in self._steps:
            arguments = [values[slot] for slot in operands]
            if spent and type(function) is np.ufunc:
                values[result] = function(*arguments, out=values[spent[0]])
            else:
                values[result] = function(*arguments)
            for slot in spent:
                values[slot] = None
        return [values[slot] for slot in self._outputs]

    def __call__(self, x: Any) -> Any:
        """The first output, in the shape of x."""
        x = np.asarray(x, dtype=float)
        result = np.empty(x.size)
        with np.errstate(all="ignore"):
            result[:] = self.run(x.ravel())[0]
        return result.reshape(x.shape)[()]


class _Compiler:
    def __init__(self) -> None:
        self.values: list[Any] = [None]
        self.steps: list[Step] = []
        self._slots: dict[Any, int] = {X: 0}

    def slot(self, expr: Expr) -> int:
        if expr not in self._slots:
            self._slots[expr] = self._compile(expr)
        return self._slots[expr]

    def _compile(self, expr: Expr) -> int:
        if isinstance(expr, Constant):
            self.values.append(expr.value)
            return len(self.values) - 1
        if isinstance(expr, Sum):
            return self._sum(expr)
        if isinstance(expr, Product):
            return self._product(expr)
        assert isinstance(expr, Call)
        if expr.function in f.EXPANSIONS:
            return self.slot(f.EXPANSIONS[expr.function](*expr.children))
        return self._emit(expr.function.compute, *map(self.slot, expr.children))

    def _emit(self, function: Callable[..., Any], *operands: int) -> int:
        if (function, operands) not in self._slots:
            self._slots[function, operands] = len(self.values)
            self.steps.append((function, operands, len(self.values)))
            self.values.append(None)
        return self._slots[function, operands]

    def _scaled(self, slot: int, k: float) -> int:
        return slot if k == 1 else self._emit(np.multiply, slot, self.slot(Constant(k)))

    def _sum(self, expr: Sum) -> int:
        constant, parts = expr.constant, []
        for term, k in sorted(expr.terms.items(), key=lambda item: item[1] < 0):
            if constant == -k and (u := argument_of(f.exp, term)):
                constant = 0.0
                parts.append((self._emit(np.expm1, self.slot(u)), k))
            else:
                parts.append((self.slot(term), k))
        total = self._scaled(*parts[0])
        for slot, k in parts[1:]:
            total = self._emit(np.add if k > 0 else np.subtract, total, self._scaled(slot, abs(k)))
        return self._emit(np.add, total, self.slot(Constant(constant))) if constant else total

    def _product(self, expr: Product) -> int:
        total = None
        for base, power in sorted(expr.factors.items(), key=lambda item: item[1] < 0):
            slot = self._power(self.slot(base), abs(power))
            if power < 0:
                above = self.slot(Constant(1)) if total is None else total
                total = self._emit(np.divide, above, slot)
            else:
                total = slot if total is None else self._emit(np.multiply, total, slot)
        assert total is not None
        return total

    def _power(self, slot: int, power: float) -> int:
        if power == 1:
            return slot
        if power == 0.5:
            return self._emit(np.sqrt, slot)
        if power in (1.5, 2, 2.5, 3):
            return self._emit(np.multiply, slot, self._power(slot, power - 1))
        return self._emit(np.power, slot, self.slot(Constant(power)))


def _reusing_memory(
    steps: Sequence[Step], outputs: Sequence[int]
) -> list[tuple[Callable[..., Any], tuple[int, ...], int, tuple[int, ...]]]:
    """Each step with the temporaries that it reads last, so that they can be overwritten."""
    temporaries = {result for _, _, result in steps} - set(outputs)
    last_reader = {slot: result for _, operands, result in steps for slot in operands}
    return [
        (
            function,
            operands,
            result,
            tuple(slot for slot in operands if slot in temporaries and last_reader[slot] == result),
        )
        for function, operands, result in steps
    ]
