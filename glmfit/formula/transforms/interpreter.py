"""Evaluates an expression's syntax tree on columns. A missing value stays missing throughout."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from glmfit.formula.parsing.syntax import COLUMN, dotted_name
from glmfit.formula.transforms.library import KNOWN, LEARNING, SUMMARY_METHODS
from glmfit.formula.transforms.scope import NotNumericError, Scope, UnlearnedError, as_numbers
from glmfit.tables import values
from glmfit.tables.values import COLUMN_TYPES, Basis, Column, Factor, is_missing, logical

OPERATORS: dict[type, Callable[..., Any]] = {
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
# Methods that are about missing values, and so decide for themselves what is missing.
MISSING_AWARE = ("isna", "isnull", "notna", "notnull", "fillna", "nan_to_num", "where", "mask")


class Interpreter(ast.NodeVisitor):
    """Columns are the types in `values`; constants are plain Python."""

    def __init__(self, columns: list[Column], borrowed: dict[str, Any], scope: Scope) -> None:
        self.columns, self.borrowed, self.scope = columns, borrowed, scope
        self.count = len(columns[0])

    def generic_visit(self, node: ast.AST) -> Any:
        raise TypeError(f"{type(node).__name__} is not allowed here")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_List(self, node: ast.List | ast.Tuple) -> Any:
        return [self.visit(item) for item in node.elts]

    visit_Tuple = visit_List  # noqa: N815

    def visit_Dict(self, node: ast.Dict) -> Any:
        pairs = zip(node.keys, node.values, strict=True)
        return {self.visit(key): self.visit(value) for key, value in pairs if key}

    def visit_Name(self, node: ast.Name | ast.Attribute) -> Any:
        name = dotted_name(node)
        if name is None:
            assert isinstance(node, ast.Name)
            return self.columns[int(node.id.removeprefix(COLUMN))]
        return self.borrowed[name] if name in self.borrowed else KNOWN[name]

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if dotted_name(node):
            return self.visit_Name(node)
        owner, member = self._member(node)
        return self._adopted(member, [owner], always_mask=True)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if isinstance(node.value, ast.Attribute) and node.value.attr == "str":
            owner, text = self._member(node.value)
            return self._adopted(text[self.visit(node.slice)], [owner], always_mask=True)
        owner = self.visit(node.value)
        if isinstance(owner, COLUMN_TYPES):
            raise TypeError("a column cannot be indexed; filter the data instead")
        return owner[self.visit(node.slice)]

    def visit_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        operands = [self.visit(node.left), self.visit(node.right)]
        apply = self._operator(node.op)
        if any(isinstance(operand, pd.Series) for operand in operands):  # dates
            return self._adopted(apply(*map(values.to_pandas, operands)), operands)
        return self._elementwise(apply, operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.visit(node.operand)
        negates = isinstance(node.op, ast.Not | ast.Invert)
        return self._elementwise(np.logical_not if negates else self._operator(node.op), [operand])

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        """R's three-valued logic: FALSE & NA is FALSE, and TRUE | NA is TRUE."""
        operands = [as_numbers(self.visit(value)) for value in node.values]
        decisive = isinstance(node.op, ast.Or)
        decided = reduce(operator.or_, (abs(x) > 0 if decisive else x == 0 for x in operands))
        return logical(
            decided == decisive, reduce(operator.or_, map(np.isnan, operands)) & ~decided
        )

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        truths = map(self._compare, node.ops, operands, operands[1:])
        is_membership = isinstance(node.ops[0], ast.In | ast.NotIn)  # which in R is never missing
        return self._adopted(reduce(operator.and_, truths), [] if is_membership else operands)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.In | ast.NotIn):
            members = right if isinstance(right, list) else [right]
            self._check_comparable(left, members[0])
            return values.to_pandas(left).isin(members).to_numpy() == isinstance(op, ast.In)
        apply = self._operator(op)
        self._check_comparable(left, right)
        self._check_comparable(right, left)
        if not any(isinstance(side, Factor | pd.Series) for side in (left, right)):
            return apply(self._numbers(left), self._numbers(right))
        sides = [values.to_pandas(side) for side in (left, right)]
        if isinstance(op, ast.Eq | ast.NotEq):
            sides = [s.astype(object) if getattr(s, "dtype", 0) == "category" else s for s in sides]
        return apply(*sides).to_numpy(bool)

    @staticmethod
    def _check_comparable(column: Any, other: Any) -> None:
        """Text never equals a number, so such a test would be false in every row."""
        is_text = isinstance(column, Factor) and all(isinstance(x, str) for x in column.levels[:9])
        if is_text and isinstance(other, int | float | np.ndarray):
            raise NotNumericError("it compares labels with numbers")
        if isinstance(column, np.ndarray) and isinstance(other, str):
            raise TypeError(f"it compares numbers with the text {other!r}")

    def visit_Call(self, node: ast.Call) -> Any:
        name = dotted_name(node.func)
        owner: list[Any] = []
        if name is None and isinstance(node.func, ast.Attribute):
            if node.func.attr in SUMMARY_METHODS and not _is_accessor(node.func.value):
                owner, name = [self.visit(node.func.value)], node.func.attr
                function = LEARNING[name]
            else:
                *owner, function = self._member(node.func)
        else:
            function = self.visit(node.func)
        arguments = [self.visit(argument) for argument in node.args]
        options = {str(option.arg): self.visit(option.value) for option in node.keywords}

        if function is LEARNING.get(name or ""):
            return function(self.scope, *owner, *arguments, **options)
        if isinstance(function, np.ufunc) and not options:
            return self._elementwise(function, arguments)
        if function is KNOWN.get(name or ""):
            result = function(*arguments, **options)
            is_constant = not any(
                isinstance(x, COLUMN_TYPES) for x in (*arguments, *options.values())
            )
            return _plain(result) if is_constant else result

        inputs = [x for x in (*owner, *arguments, *options.values()) if isinstance(x, COLUMN_TYPES)]
        result = function(
            *map(values.to_pandas, arguments),
            **{key: values.to_pandas(value) for key, value in options.items()},
        )
        if not inputs:
            return _plain(result)
        if getattr(node.func, "attr", "") in MISSING_AWARE:
            inputs = []
        return self._adopted(result, inputs, always_mask=bool(owner))

    def _member(self, node: ast.Attribute) -> tuple[Any, Any]:
        """A column and its pandas attribute, which may come through .str or .dt."""
        if _is_accessor(node.value):
            assert isinstance(node.value, ast.Attribute)
            owner, accessor = self._member(node.value)
            return owner, getattr(accessor, node.attr)
        owner = self.visit(node.value)
        if node.attr == "astype" and isinstance(owner, np.ndarray):
            # So that 2 is spelled "2" whether or not a missing value has made floats of the column.
            numbers = values.factorize(owner, "sorted")
            return owner, pd.Series(numbers.lookup(np.array(numbers.levels, object), np.nan)).astype
        return owner, getattr(values.to_pandas(owner), node.attr)

    @staticmethod
    def _operator(op: ast.AST) -> Callable[..., Any]:
        if type(op) not in OPERATORS:
            raise TypeError(f"the operator {type(op).__name__} is not allowed")
        return OPERATORS[type(op)]

    @staticmethod
    def _numbers(value: Any) -> Any:
        if isinstance(value, list):
            raise TypeError(
                "a list from outside the data cannot stand for a column; add it to them"
            )
        return as_numbers(value)

    def _elementwise(self, function: Callable[..., Any], operands: list[Any]) -> Any:
        if not any(isinstance(operand, COLUMN_TYPES) for operand in operands):
            value = _plain(function(*map(as_numbers, operands)))
            is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
            # Integers stay integers, so that they can be indices.
            return int(value) if is_whole and all(type(x) is int for x in operands) else value
        result = function(*map(self._numbers, operands))
        return self._adopted(result, operands) if result.dtype == bool else result

    def _adopted(self, result: Any, inputs: list[Any], always_mask: bool = False) -> Any:
        """A foreign result as a column; or, if it sums the rows up, as it was in training."""
        inputs = [x for x in inputs if isinstance(x, COLUMN_TYPES)]
        if np.ndim(result) == 0 or (self.scope.is_whole and len(result) != self.count):
            return self.scope.remember(lambda: self._summary(result)) if inputs else _plain(result)
        column: Column
        if np.ndim(result) == 2:
            names = getattr(result, "columns", range(np.shape(result)[1]))
            column = Basis(list(np.array(result, float).T.copy()), list(map(str, names)))
        else:
            column = values.from_pandas(pd.Series(result))
        # NaN > 2 is False in NumPy, and a function of it would pass for a known value.
        if inputs and (always_mask or isinstance(column, Factor)):
            return values.masked(column, reduce(operator.or_, map(is_missing, inputs)))
        return column

    def _summary(self, result: Any) -> Any:
        if not self.scope.is_whole:
            raise UnlearnedError(None)
        return _plain(result)


def _is_accessor(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt")


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic | pd.Series) else value
