"""A variable from a version 1 file, computed as it was when its coefficients were estimated."""

import ast
from functools import reduce

import numpy as np
import pandas as pd

from glmfit.formula.parsing.syntax import RELABELLERS, column_uses, dotted_name
from glmfit.formula.transforms import methods
from glmfit.formula.transforms.arguments import as_numbers
from glmfit.formula.transforms.interpreter import MISSING_AWARE, GapFinder, Interpreter
from glmfit.formula.transforms.methods import Arguments, Options
from glmfit.support.arrays import Array
from glmfit.tables import values
from glmfit.tables.columnar import STORED_IN_UTC
from glmfit.tables.values import COLUMN_TYPES, Column

# These give what they gave, and keep today's limits on time and memory.
UNCHANGED = ("str", "replace", "shift", *methods.ARITHMETIC)


class LegacyInterpreter(Interpreter):
    """Numbers are float64 unless they become labels, and methods are pandas' own."""

    _labelled: ast.AST | None = None  # the node whose value is about to become labels

    def visit(self, node: ast.AST) -> object:
        is_labelled = node is self._labelled
        if isinstance(node, ast.Call):
            self._labelled = _labelled_by(node)
        value = super().visit(node)
        if isinstance(value, pd.Series):
            if value.attrs.get(STORED_IN_UTC):
                value = value.dt.tz_convert(None)
                value.attrs = {}
            return as_numbers(value) if values.holds_integers(value) else value
        if isinstance(value, np.ndarray) and not (is_labelled and values.holds_integers(value)):
            return as_numbers(value)
        return value

    def _is_in(self, column: Column, members: list[object]) -> Array:
        return values.to_pandas(column).isin(members).to_numpy()

    def _method(self, path: tuple[str, ...], arguments: Arguments, options: Options) -> object:
        owner, *rest = arguments
        is_plain = isinstance(owner, COLUMN_TYPES) and not values.is_untyped(owner)
        if path[0] in UNCHANGED or values.has_labels(owner) or not is_plain:
            return super()._method(path, arguments, options)
        series = values.to_pandas(owner)
        if path == ("astype",):
            target = pd.api.types.pandas_dtype(rest[0] if rest else options.get("dtype"))
            if getattr(target, "itemsize", 0) > methods.LONGEST_LABEL:
                raise TypeError(f"the type {target} is too wide")
            if isinstance(owner, np.ndarray):  # 2.0 was spelled "2"
                factor = values.factorize(owner, "sorted")
                series = pd.Series(factor.lookup(np.array(factor.levels, object), np.nan))
        result = reduce(getattr, path, series)(
            *map(values.to_pandas, rest), **{k: values.to_pandas(x) for k, x in options.items()}
        )
        inputs = [] if path[-1] in MISSING_AWARE else [*arguments, *options.values()]
        return self._adopted(result, inputs, always_mask=True)


class LegacyGapFinder(GapFinder, LegacyInterpreter):
    pass


class TimeMatcher(LegacyInterpreter):
    """Matches times with text, as `isin` did in pandas 2 and does not in pandas 3."""

    def _is_in(self, column: Column, members: list[object]) -> Array:
        if _are_times_and_text(column, members):
            return methods.is_in(column, members)
        return super()._is_in(column, members)

    def _method(self, path: tuple[str, ...], arguments: Arguments, options: Options) -> object:
        if path == ("isin",) and _are_times_and_text(*arguments, *options.values()):
            return Interpreter._method(self, path, arguments, options)
        return super()._method(path, arguments, options)


def is_one_membership(tree: ast.AST) -> bool:
    """Whether it reads the data through a single `%in%` or `isin`, and in no other way."""
    tested = [
        node.left if isinstance(node, ast.Compare) else node.value
        for node in ast.walk(tree)
        if (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn))
        or (isinstance(node, ast.Attribute) and node.attr == "isin")
    ]
    return len(tested) == 1 and column_uses(tested[0]) == column_uses(tree)


def _are_times_and_text(column: object, members: object) -> bool:
    are_times = isinstance(column, pd.Series) and column.dtype.kind in "mM"
    return are_times and isinstance(members, list) and set(map(type, members)) == {str}


def _labelled_by(call: ast.Call) -> ast.AST | None:
    if isinstance(call.func, ast.Attribute) and call.func.attr == "astype":
        return call.func.value
    return call.args[0] if call.args and dotted_name(call.func) in RELABELLERS else None
