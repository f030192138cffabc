"""An expression bound to the names that it uses, and to what it has learned."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts

from glmfit.errors import DataError, FormulaError, GlmfitError, advice
from glmfit.formula.parsing.syntax import Expression, column_uses, dotted_name
from glmfit.formula.parsing.terms import unknown_column
from glmfit.formula.transforms.arguments import NotNumericError
from glmfit.formula.transforms.interpreter import GapFinder, Interpreter
from glmfit.formula.transforms.legacy import LegacyGapFinder, LegacyInterpreter, TimeMatcher
from glmfit.formula.transforms.library import CONSTANTS, CONTRASTS, KNOWN, LEARNING, SUMMARY_METHODS
from glmfit.formula.transforms.state import TransformState, UnlearnedError
from glmfit.support.arrays import Array, Label, even_sample
from glmfit.tables.table import Table
from glmfit.tables.text import check_text
from glmfit.tables.values import (
    COLUMN_TYPES,
    Basis,
    Column,
    Factor,
    any_missing,
    as_written,
    is_missing,
    select,
    to_pandas,
)

MODULES = {"np": np, "numpy": np, "pd": pd}
LONGEST_CONSTANT = 10_000
# What a formula may take from the caller, besides functions.
SCALARS = (str, int, float, date, timedelta)
COLLECTIONS = (np.ndarray, np.generic, tuple, range, set, frozenset, list)
TABLES = (dict, frozendict, Contrasts)
CONSTANT_TYPES = SCALARS + COLLECTIONS + TABLES
# Functions with steps, at which it matters whether a float32 is 0.1 or 0.10000000149.
STEPS = "cut qcut floor ceiling ceil trunc round rint sign integer digitize".split()


@dataclass(eq=False)
class Variable:
    expression: Expression
    borrowed: dict[str, object] = field(default_factory=dict)  # from the caller's namespace
    learned: list[object] = field(default_factory=list)
    is_rowwise: bool = True  # false if a row's value depends on other rows, in a way not learned
    is_legacy: bool = False  # whether it comes from a version 1 file
    has_matched: bool = False  # whether that file shows that its one `%in%` matched some rows

    @classmethod
    def bind(
        cls, expression: Expression, caller: Mapping[str, object], names: tuple[str, ...]
    ) -> Variable:
        if expression.is_column:
            return cls(expression)
        called = {id(node.func) for node in ast.walk(expression.tree) if isinstance(node, ast.Call)}
        borrowed = {}
        for name, node in free_names(expression.tree):
            value = _resolve(name, caller, id(node) in called, names)
            if value is not KNOWN.get(name, node):
                borrowed[name] = value
        if not expression.columns:
            if constants := [name for name, value in borrowed.items() if not callable(value)]:
                raise unknown_column(constants[0], names)
            raise FormulaError(f"{expression.text!r} uses no column of the data. Remove it.")
        return cls(expression, borrowed)

    @property
    def name(self) -> str:
        return self.expression.text

    @property
    def may_learn(self) -> bool:
        """Whether it may still have something to learn."""
        return len(self.learned) < sum(
            _most_learned(call) for call in self._calls() if self._learns(call.func)
        )

    def _calls(self) -> Iterator[ast.Call]:
        return (node for node in ast.walk(self.expression.tree) if isinstance(node, ast.Call))

    def _learns(self, function: ast.expr) -> bool:
        name = dotted_name(function)
        if name is None:
            return getattr(function, "attr", "") in SUMMARY_METHODS
        return name in LEARNING and name not in self.borrowed

    @property
    def calls_unknown(self) -> bool:
        """Whether it calls a pandas method or the caller's function, which might do anything."""
        names = (dotted_name(call.func) for call in self._calls() if not self._learns(call.func))
        foreign = {name for name, value in self.borrowed.items() if not isinstance(value, np.ufunc)}
        return any(name is None or name in foreign for name in names)

    def evaluate(self, table: Table, is_whole: bool = False, counts: Array | None = None) -> Column:
        """`is_whole` says that the table is all the training data, so that it may be learned."""
        if self.expression.is_column:
            return table.columns[self.expression.columns[0]]
        if not self.is_rowwise:
            raise FormulaError(
                f"In {self.name}, a row's value depends on the other rows, so it cannot be "
                "computed for new data. Compute it as a column first, or use scale(), center(), "
                "mean() and the like, which remember the training data."
            )
        value = self._computed(table, TransformState(self.learned, is_whole, counts))
        if is_whole and self.calls_unknown:
            self.is_rowwise = self.agrees_on_parts(table, value)
        return value

    def agrees_on_parts(self, table: Table, value: Column) -> bool:
        """Whether a few rows by themselves get the values that they got among all."""
        several = even_sample(table.count, min(60, table.count - 1))[::-1]
        for rows in (several, *several[:: max(len(several) // 3, 1), None]):
            try:
                alone = self._computed(table.select(rows), TransformState(self.learned, False))
            except GlmfitError:
                return False
            if len(rows) and not _same(alone, select(value, rows)):
                return False
        return True

    def gaps(self, table: Table, value: Column) -> tuple[Array, Array]:
        """The rows that are missing in the data or by design, and those that got no level.

        In any other row, a missing value is a transform out of its domain.
        """
        missing = is_missing(value)
        if self.expression.is_column or not self.is_rowwise:
            return missing, np.zeros_like(missing)
        absent = missing & any_missing(table.columns[name] for name in self.expression.columns)
        rest = missing & ~absent
        if not rest.any():
            return absent, rest
        kind = LegacyGapFinder if self.is_legacy else GapFinder
        finder = kind(self._inputs(table), self.borrowed, TransformState(self.learned, False))
        self._run(finder, table)
        return absent | (rest & finder.blanked), rest & finder.unlabelled & ~finder.blanked

    @cached_property
    def has_steps(self) -> bool:
        steps = ast.Compare | ast.Mod | ast.FloorDiv
        if any(isinstance(node, steps) for node in ast.walk(self.expression.tree)):
            return True
        return any(self._may_step(call.func) for call in self._calls())

    def _may_step(self, function: ast.expr) -> bool:
        name = dotted_name(function)
        return name.split(".")[-1] in STEPS if name else not self._learns(function)

    def _inputs(self, table: Table) -> list[Column]:
        columns = [table.columns[name] for name in self.expression.columns]
        if self.is_legacy:
            return columns
        return [
            as_written(x) if isinstance(x, np.ndarray) and self.has_steps else x for x in columns
        ]

    def _computed(self, table: Table, state: TransformState) -> Column:
        legacy = TimeMatcher if self.has_matched else LegacyInterpreter
        kind = legacy if self.is_legacy else Interpreter
        return self._run(kind(self._inputs(table), self.borrowed, state), table)

    def _run(self, interpreter: Interpreter, table: Table) -> Column:
        try:
            with np.errstate(all="ignore"):
                value = interpreter.visit(self.expression.tree)
        except UnlearnedError, Warning:
            raise
        except NotNumericError as error:
            for name in self.expression.columns:
                check_column(table, name)
            raise DataError(f"Cannot compute {self.name}: {error}. Give it numbers.") from None
        except Exception as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise FormulaError(f"Cannot compute {self.name}: {cause}.") from (
                error if self.borrowed else None
            )
        with suppress(TypeError):  # what is made of constants alone has no length
            if isinstance(value, COLUMN_TYPES) and len(value) == table.count:
                return value
        raise FormulaError(f"{self.name} must give one value for each row, and does not.")


def check_column(table: Table, name: str) -> None:
    """Raise the error that explains a text column, if it holds numbers or the like."""
    column = table.columns[name]
    if isinstance(column, Factor) and column.origin == "text":
        check_text(name, column.levels, lambda labels: first_cell(table, column, labels))


def first_cell(table: Table, column: Factor, labels: set[Label]) -> str:
    row = column.lookup([level in labels for level in column.levels], False).argmax()
    return f"{column.levels[column.codes[row]]!r} in {table.row_name(row)}"


def _most_learned(call: ast.Call) -> int:
    """One thing, or for poly(x, z) one for each argument that uses a column."""
    if dotted_name(call.func) != "poly":
        return 1
    return max(1, sum(column_uses(argument) > 0 for argument in call.args))


def free_names(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.expr) and (name := dotted_name(node)):
        yield name, node
    else:
        for child in ast.iter_child_nodes(node):
            yield from free_names(child)


def is_redefined(name: str, caller: Mapping[str, object]) -> bool:
    """Whether the caller wrote a function of this name."""
    own = caller.get(name)
    return getattr(own, "__module__", None) == caller.get("__name__", "") and callable(own)


def _resolve(
    name: str, caller: Mapping[str, object], is_called: bool, names: tuple[str, ...]
) -> object:
    """What the caller wrote comes first, then the built-in names, then what the caller imported."""
    root, *attributes = name.split(".")
    if name in KNOWN:
        own = caller.get(name)
        is_number = isinstance(own, int | float | list | tuple | np.generic | np.ndarray)
        if is_called and not is_redefined(name, caller):
            return KNOWN[name]
        if not (is_called or is_number) and (name in CONSTANTS or name in CONTRASTS):
            return KNOWN[name]
        if not is_called and (own is None or callable(own)):
            raise unknown_column(name, names)
    try:
        start = caller[root] if root in caller else MODULES.get(root) or getattr(builtins, root)
        value = reduce(getattr, attributes, start)
    except AttributeError:
        if not is_called or (
            attributes and root not in caller and root not in (*MODULES, "as", "is")
        ):
            raise unknown_column(root if is_called else name, names) from None
        known = [other for other in KNOWN if "np." not in other or "np." in name]
        raise FormulaError(
            f"There is no function {name!r}. {advice('function', name, known)}"
        ) from None
    if callable(value) and (is_called or root in caller or attributes):
        return value
    return _constant(name, value, names)


def _constant(name: str, value: object, names: tuple[str, ...]) -> object:
    """A copy, so that the model does not change when the caller's variable does."""
    if isinstance(value, COLLECTIONS):
        listed = (
            as_written(np.asarray(value)).tolist()
            if isinstance(value, np.ndarray | np.generic)
            else list(value)
        )
        if np.size(np.asarray(listed, object)) <= LONGEST_CONSTANT:
            return listed
    elif value is None or isinstance(value, SCALARS):
        return value
    elif isinstance(value, TABLES):
        return deepcopy(dict(value) if isinstance(value, frozendict) else value)
    raise unknown_column(name, names)


def _same(first: Column, second: Column) -> bool:
    a, b = (np.asarray(to_pandas(column)) for column in (first, second))
    if isinstance(first, np.ndarray | Basis) and isinstance(second, np.ndarray | Basis):
        return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True))
    return bool((a.astype(str) == b.astype(str)).all())
