"""Evaluates an expression's syntax tree on columns. A missing value stays missing throughout."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import NoReturn, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmfit.formula.parsing.syntax import COLUMN, dotted_name
from glmfit.formula.transforms import methods
from glmfit.formula.transforms.arguments import NotNumericError, as_numbers
from glmfit.formula.transforms.library import KNOWN, LEARNING, SUMMARY_METHODS
from glmfit.formula.transforms.methods import Arguments, Options
from glmfit.formula.transforms.state import TransformState, UnlearnedError
from glmfit.support.arrays import Array
from glmfit.tables import values
from glmfit.tables.values import (
    COLUMN_TYPES,
    Basis,
    Column,
    Factor,
    any_missing,
    is_missing,
    logical,
)

type Operator = Callable[..., Array]
OPERATORS: dict[type, Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# These keep long integers exact.
INTEGER_OPERATORS = (operator.add, operator.sub, operator.floordiv, operator.mod)
# Methods that are about missing values, and so decide for themselves what is missing.
MISSING_AWARE = ("isna", "isnull", "notna", "notnull", "fillna", "nan_to_num", "where", "mask")


class Interpreter(ast.NodeVisitor):
    """Columns are the types in `values`; constants are plain Python."""

    def __init__(
        self, columns: list[Column], borrowed: dict[str, object], state: TransformState
    ) -> None:
        self.columns, self.borrowed, self.state = columns, borrowed, state
        self.count = len(columns[0])

    def generic_visit(self, node: ast.AST) -> NoReturn:
        raise TypeError(f"{type(node).__name__} is not allowed here")

    def visit_Constant(self, node: ast.Constant) -> object:
        return node.value

    def visit_List(self, node: ast.List | ast.Tuple) -> object:
        return [self.visit(item) for item in node.elts]

    visit_Tuple = visit_List  # noqa: N815

    def visit_Dict(self, node: ast.Dict) -> object:
        pairs = zip(node.keys, node.values, strict=True)
        return {self.visit(key): self.visit(value) for key, value in pairs if key}

    def visit_Name(self, node: ast.Name | ast.Attribute) -> object:
        name = dotted_name(node)
        if name is None:
            assert isinstance(node, ast.Name)
            return self.columns[int(node.id.removeprefix(COLUMN))]
        return self.borrowed[name] if name in self.borrowed else KNOWN[name]

    def visit_Attribute(self, node: ast.Attribute) -> object:
        if dotted_name(node):
            return self.visit_Name(node)
        owner = self._owner(node)
        if values.is_untyped(owner):
            return np.full(self.count, np.nan)
        return self._adopted(methods.attribute(owner, _path(node)), [owner], always_mask=True)

    def visit_Subscript(self, node: ast.Subscript) -> object:
        if isinstance(node.value, ast.Attribute) and node.value.attr == "str":
            owner = self.visit(node.value.value)
            return methods.call(owner, ("str", "__getitem__"), [self.visit(node.slice)], {})
        owner = self.visit(node.value)
        if isinstance(owner, COLUMN_TYPES):
            raise TypeError("a column cannot be indexed; filter the data instead")
        return owner[self.visit(node.slice)]

    def visit_Slice(self, node: ast.Slice) -> object:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_BinOp(self, node: ast.BinOp) -> object:
        operands = [self.visit(node.left), self.visit(node.right)]
        apply = self._operator(node.op)
        if any(map(values.is_untyped, operands)):
            return np.full(self.count, np.nan)
        if any(map(_is_temporal, operands)):
            if not all(map(_may_join_dates, operands)):
                raise NotNumericError("it does arithmetic on values that are not numbers or dates")
            return self._adopted(apply(*map(values.to_pandas, operands)), operands)
        if apply in INTEGER_OPERATORS and _need_exactness(operands):
            return self._adopted(apply(*map(_exact, operands)), operands, always_mask=True)
        return self._elementwise(apply, operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> object:
        operand = self.visit(node.operand)
        negates = isinstance(node.op, ast.Not | ast.Invert)
        return self._elementwise(np.logical_not if negates else self._operator(node.op), [operand])

    def visit_BoolOp(self, node: ast.BoolOp) -> object:
        """R's three-valued logic: FALSE & NA is FALSE, and TRUE | NA is TRUE."""
        operands = [as_numbers(self.visit(value)) for value in node.values]
        decisive = isinstance(node.op, ast.Or)
        decided = reduce(operator.or_, (abs(x) > 0 if decisive else x == 0 for x in operands))
        return logical(
            decided == decisive, reduce(operator.or_, map(np.isnan, operands)) & ~decided
        )

    def visit_Compare(self, node: ast.Compare) -> object:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        truths = map(self._compare, node.ops, operands[:-1], operands[1:], strict=True)
        is_membership = isinstance(node.ops[0], ast.In | ast.NotIn)  # which in R is never missing
        return self._adopted(reduce(operator.and_, truths), [] if is_membership else operands)

    def _compare(self, op: ast.cmpop, left: object, right: object) -> Array | bool:
        if isinstance(op, ast.In | ast.NotIn):
            members = right if isinstance(right, list) else [right]
            if not isinstance(left, COLUMN_TYPES):
                return (left in members) == isinstance(op, ast.In)
            self._check_comparable(left, members[0])
            return self._is_in(left, members) == isinstance(op, ast.In)
        apply, sides = self._operator(op), [left, right]
        if any(map(values.is_untyped, sides)):
            return np.zeros(self.count, bool)
        self._check_comparable(left, right)
        self._check_comparable(right, left)
        if _need_exactness(sides):
            return np.asarray(apply(*map(_exact, sides)), bool)
        if not any(isinstance(side, Factor) or _is_temporal(side) for side in sides):
            return apply(self._numbers(left), self._numbers(right))
        pair = [values.to_pandas(side) for side in sides]
        if isinstance(op, ast.Eq | ast.NotEq):
            pair = [s.astype(object) if getattr(s, "dtype", 0) == "category" else s for s in pair]
        return pd.Series(apply(*pair)).to_numpy(bool)

    def _is_in(self, column: Column, members: list[object]) -> Array:
        return methods.is_in(column, members)

    @staticmethod
    def _check_comparable(column: object, other: object) -> None:
        """Text never equals a number, so such a test would be false in every row."""
        if values.is_untyped(column):
            return
        is_text = isinstance(column, Factor) and all(isinstance(x, str) for x in column.levels[:9])
        if is_text and isinstance(other, int | float | np.ndarray):
            raise NotNumericError("it compares labels with numbers")
        if isinstance(column, np.ndarray) and isinstance(other, str):
            raise TypeError(f"it compares numbers with the text {other!r}")

    def visit_Call(self, node: ast.Call) -> object:
        name = dotted_name(node.func)
        owner: list[object] = []
        if name is None and isinstance(node.func, ast.Attribute):
            owner = [self._owner(node.func)]
            is_summary = len(_path(node.func)) == 1 and node.func.attr in SUMMARY_METHODS
            name = node.func.attr if is_summary else None
            function = LEARNING.get(name or "")
        else:
            function = self.visit(node.func)
        arguments = [*owner, *(self.visit(argument) for argument in node.args)]
        options = {str(option.arg): self.visit(option.value) for option in node.keywords}
        if function is None:
            if not (owner and isinstance(node.func, ast.Attribute)):
                raise TypeError("it calls something that is not a function")
            return self._method(_path(node.func), arguments, options)
        return self._function(function, name or "", arguments, options)

    def _function(
        self, function: Callable[..., object], name: str, arguments: Arguments, options: Options
    ) -> object:
        if function is LEARNING.get(name):
            return function(self.state, *arguments, **options)
        if isinstance(function, np.ufunc):
            # NumPy would write its result into a further argument.
            if len(arguments) != function.nin or "out" in options:
                raise TypeError(f"{name} takes {function.nin} argument{'s' * (function.nin > 1)}")
            if not options:
                return self._elementwise(function, arguments)
        inputs = _columns(arguments, options)
        if function is KNOWN.get(name):
            result = function(*arguments, **options)
            return result if inputs else _plain(result)
        result = function(
            *map(values.to_pandas, arguments),
            **{key: values.to_pandas(value) for key, value in options.items()},
        )
        if not inputs:
            return _plain(result)
        return self._adopted(result, [] if name.split(".")[-1] in MISSING_AWARE else inputs)

    def _method(self, path: tuple[str, ...], arguments: Arguments, options: Options) -> object:
        result = methods.call(arguments[0], path, arguments[1:], options)
        inputs = [] if path[-1] in MISSING_AWARE else _columns(arguments, options)
        return self._adopted(result, inputs, always_mask=True)

    def _owner(self, node: ast.Attribute) -> object:
        """The column whose pandas attribute this is, which may come through .str or .dt."""
        inner = node.value
        return self.visit(inner.value if _is_accessor(inner) else inner)

    @staticmethod
    def _operator(op: ast.AST) -> Operator:
        if type(op) not in OPERATORS:
            raise TypeError(f"the operator {type(op).__name__} is not allowed")
        return OPERATORS[type(op)]

    @staticmethod
    def _numbers(value: object) -> Array:
        if isinstance(value, list):
            raise TypeError(
                "a list from outside the data cannot stand for a column; add it to them"
            )
        return as_numbers(value)

    def _elementwise(self, function: Operator, operands: list[object]) -> object:
        if not any(isinstance(operand, COLUMN_TYPES) for operand in operands):
            value = _plain(function(*map(as_numbers, operands)))
            if type(value) is float and value.is_integer() and abs(value) < values.LONG:
                # Integers stay integers, so that they can be indices.
                return int(value) if all(type(x) is int for x in operands) else value
            return value
        result = function(*map(self._numbers, operands))
        return self._adopted(result, operands) if result.dtype == bool else result

    def _adopted(
        self,
        result: ArrayLike | pd.Series | Factor,
        inputs: list[object],
        always_mask: bool = False,
    ) -> object:
        """A foreign result as a column; or, if it sums the rows up, as it was in training."""
        inputs = _columns(inputs, {})
        column: Column
        if isinstance(result, Factor):
            column = result
        elif np.ndim(result) == 0 or (self.state.is_whole and np.shape(result)[0] != self.count):
            return self.state.remember(lambda: self._summary(result)) if inputs else _plain(result)
        elif np.ndim(result) == 2:
            names = getattr(result, "columns", range(np.shape(result)[1]))
            column = Basis(list(np.array(result, float).T.copy()), list(map(str, names)))
        else:
            column = values.from_pandas(pd.Series(result))
        # NaN > 2 is False in NumPy, and a function of it would pass for a known value.
        if inputs and (always_mask or isinstance(column, Factor)):
            return values.masked(column, any_missing(inputs))
        return column

    def _summary(self, result: object) -> object:
        if not self.state.is_whole:
            raise UnlearnedError(None)
        return _plain(result)


class GapFinder(Interpreter):
    """Also notes the rows that an expression makes missing on purpose, unlike log(-1)."""

    def __init__(
        self, columns: list[Column], borrowed: dict[str, object], state: TransformState
    ) -> None:
        super().__init__(columns, borrowed, state)
        self.blanked = np.zeros(self.count, bool)  # given NA, as by ifelse(x < 0, NA, x)
        self.unlabelled = np.zeros(self.count, bool)  # given no level, as beyond cut()'s breaks

    def _function(
        self, function: Callable[..., object], name: str, arguments: Arguments, options: Options
    ) -> object:
        result = super()._function(function, name, arguments, options)
        if not isinstance(result, COLUMN_TYPES):
            return result
        if name not in LEARNING and any(map(_is_na, (*arguments, *options.values()))):
            filled = super()._function(
                function,
                name,
                [0.0 if _is_na(x) else x for x in arguments],
                {key: 0.0 if _is_na(x) else x for key, x in options.items()},
            )
            self.blanked |= is_missing(result) & ~is_missing(filled)
        elif isinstance(result, Factor) or function is LEARNING["cut"]:
            self.unlabelled |= _new_gaps(result, _columns(arguments, options))
        return result

    def _method(self, path: tuple[str, ...], arguments: Arguments, options: Options) -> object:
        result = super()._method(path, arguments, options)
        if not isinstance(result, COLUMN_TYPES):
            return result
        if path[-1] in ("where", "mask") or _is_na([arguments, options]):
            self.blanked |= _new_gaps(result, arguments[:1])
        elif isinstance(result, Factor):
            self.unlabelled |= _new_gaps(result, _columns(arguments, options))
        return result


def _new_gaps(result: Column, inputs: list[Column]) -> Array:
    return is_missing(result) & ~any_missing(inputs)


def _is_na(value: object) -> bool:
    """Whether it is NA, or a list or dict of constants that has one."""
    if isinstance(value, list | dict):
        return any(map(_is_na, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, float) and np.isnan(value))


def _columns(arguments: Arguments, options: Options) -> list[Column]:
    return [x for x in (*arguments, *options.values()) if isinstance(x, COLUMN_TYPES)]


def _is_temporal(operand: object) -> bool:
    return isinstance(operand, pd.Series) and not values.holds_integers(operand)


def _may_join_dates(operand: object) -> bool:
    if isinstance(operand, pd.Series):
        return operand.dtype != object or values.holds_integers(operand)
    return not values.has_labels(operand)


def _need_exactness(operands: list[object]) -> bool:
    are_whole = all(type(x) is int or values.holds_integers(x) for x in operands)
    return are_whole and any(map(values.is_long, operands))


def _exact(operand: object) -> Array | int:
    """Python's integers, which neither round nor overflow. A missing one is 1 for the moment."""
    if isinstance(operand, int):
        return operand
    return pd.Series(operand).to_numpy(object, na_value=1)


def _is_accessor(node: ast.expr) -> TypeGuard[ast.Attribute]:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt")


def _path(node: ast.Attribute) -> tuple[str, ...]:
    return (node.value.attr, node.attr) if _is_accessor(node.value) else (node.attr,)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic | pd.Series) else value
