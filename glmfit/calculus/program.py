"""Expressions compiled to a straight line of whole-array NumPy calls."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import functions as f
from glmfit.calculus.expression import Call, Constant, Expr, Product, Sum, Symbol, X, argument_of
from glmfit.support.arrays import Array

# A function, the slots of its operands, and the slot of its result.
type Step = tuple[Callable[..., object], tuple[int, ...], int]


class Program:
    """Evaluates several expressions at once, computing what they share only once."""

    def __init__(self, *outputs: Expr, inputs: Sequence[Symbol] = (X,)) -> None:
        compiler = _Compiler(inputs, outputs)
        self._outputs = [compiler.slot(output) for output in outputs]
        self._constants, self._steps = compiler.values[len(inputs) :], compiler.steps
        self._plans: dict[tuple[bool, ...], list[tuple[Step, tuple[int, ...]]]] = {}

    def run(self, *inputs: Array | float) -> list[Array]:
        """Each output, at inputs that are scalars or else float64 arrays of one shape.

        What depends on no array is computed once, and comes as a scalar. Inputs are not copied.
        Floating-point warnings are the caller's to silence.
        """
        arrays = tuple([getattr(x, "ndim", 0) > 0 for x in inputs])
        if arrays not in self._plans:
            self._plans[arrays] = _reusing_memory(self._steps, arrays, self._outputs)
        values: list[Any] = [*inputs, *self._constants]
        read = values.__getitem__
        for (function, operands, result), spent in self._plans[arrays]:
            if spent and type(function) is np.ufunc:
                values[result] = function(*map(read, operands), out=values[spent[0]])
            else:
                values[result] = function(*map(read, operands))
            for slot in spent:
                values[slot] = None
        return list(map(read, self._outputs))

    def __call__(self, *inputs: ArrayLike) -> Array:
        """The first output, in the shape that the inputs broadcast to."""
        return self.stacked(*inputs)[0]

    @np.errstate(all="ignore")
    def stacked(self, *inputs: ArrayLike) -> Array:
        """Every output, along a new first axis."""
        arrays = [np.asarray(x, dtype=float) for x in inputs]
        arrays = list(np.broadcast_arrays(*arrays)) if len(arrays) > 1 else arrays
        result = np.empty((len(self._outputs), arrays[0].size))
        for k, output in enumerate(self.run(*map(np.ndarray.ravel, arrays))):
            result[k] = output
        return result.reshape(len(result), *arrays[0].shape)


class _Compiler:
    def __init__(self, inputs: Sequence[Symbol], outputs: Sequence[Expr]) -> None:
        self._outputs = outputs
        self.values: list[float | None] = [None] * len(inputs)
        self.steps: list[Step] = []
        self._slots: dict[Hashable, int] = {symbol: slot for slot, symbol in enumerate(inputs)}

    @cached_property
    def _nodes(self) -> set[Expr]:
        seen: set[Expr] = set()
        return {node for output in self._outputs for node in output.walk(seen)}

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
        assert isinstance(expr, Call), "a symbol is missing from the inputs"
        if expr.function == f.log_gamma_derivative:
            order, u = expr.children
            three = [f.log_gamma_derivative(k, u) for k in range(3)]
            if expr in three and f.log_gamma_derivative(2, u) in self._nodes:
                return self.slot(f.item(order, f.first_three(u)))
        if expr.function in f.EXPANSIONS:
            return self.slot(f.EXPANSIONS[expr.function](*expr.children))
        return self._emit(expr.function.compute, *map(self.slot, expr.children))

    def _emit(self, function: Callable[..., object], *operands: int) -> int:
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
    steps: Sequence[Step], is_array: Sequence[bool], outputs: Sequence[int]
) -> list[tuple[Step, tuple[int, ...]]]:
    """Each step with the temporary arrays that it reads last, so that they can be overwritten."""
    inputs = {slot for slot, array in enumerate(is_array) if array}
    arrays = set(inputs)
    last_reader: dict[int, int] = {}
    for _, operands, result in steps:
        last_reader |= dict.fromkeys(operands, result)
        if arrays.intersection(operands):
            arrays.add(result)
    temporaries = arrays - inputs - set(outputs)
    return [
        (step, tuple(s for s in step[1] if s in temporaries and last_reader[s] == step[2]))
        for step in steps
    ]
