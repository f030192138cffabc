"""A formula's variables evaluated on one table, and the one mask of rows that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from glmfit.chunks import Memory
from glmfit.design import Columns, Extents, Rows
from glmfit.design.blocks import SMALL_CELLS
from glmfit.errors import DataError, check_choice
from glmfit.formula.encoding import response
from glmfit.formula.encoding.groups import Groups, Identifiers, Labelled
from glmfit.formula.encoding.levels import MOST_LEVELS, Seen, too_many_levels
from glmfit.formula.encoding.smooths import Distinct
from glmfit.formula.parsing.syntax import Expression
from glmfit.formula.parsing.terms import Formula, parse, parse_condition, unknown_column
from glmfit.formula.transforms.arguments import NotNumericError, as_numbers
from glmfit.formula.transforms.smooths import SMOOTHS, Smoothed
from glmfit.formula.transforms.variable import Variable, check_column, is_redefined
from glmfit.support.arrays import Array
from glmfit.tables.table import Table
from glmfit.tables.values import (
    LONG,
    Basis,
    Column,
    Factor,
    as_factor,
    as_floats,
    has_long,
    holds_integers,
    is_missing,
)

# What the column in each role must satisfy, and how to say so.
type Rules = Mapping[str, tuple[Callable[[Array], Array], str]]
RULES: Rules = {
    "weights": (lambda x: x >= 0, "cannot be negative"),
    "freq_weights": (
        lambda x: (x >= 0) & (x == np.floor(x)),
        "count rows, so must be whole numbers from 0 up; for other weights use weights=",
    ),
    "exposure": (lambda x: x > 0, "must be above 0; drop the rows that had no exposure"),
}
PREDICTION_RULES = {"exposure": RULES["weights"]}
DESIGN = ("strata", "clusters")  # the roles that a survey adds


@dataclass(eq=False)
class Recipe:
    """Everything that turns a table into rows, short of the levels."""

    formula: Formula
    response: Variable
    variables: list[Variable]
    offsets: list[Variable]
    roles: dict[str, str] = field(default_factory=dict)  # the columns of weights, offset and such
    drops_missing: bool = True
    labels: list[Variable] = field(default_factory=list)  # of groups
    subset: Variable | None = None  # its role holds its text, which need not name a column

    @classmethod
    def of(
        cls,
        text: str,
        names: tuple[str, ...],
        caller: Mapping[str, object],
        roles: Mapping[str, object],
        missing: str,
        further: tuple[str, ...] = (),
    ) -> Recipe:
        """A role given as values, not by name, is expected in the column `loose_name(role)`."""
        check_choice("missing", missing, ("drop", "raise"))
        smooths = tuple(name for name in SMOOTHS if not is_redefined(name, caller))
        formula = parse(text, names, further, smooths)
        for role, name in roles.items():
            if isinstance(name, str) and name not in names and role != "subset":
                raise unknown_column(name, names)
        recipe = cls(
            formula,
            Variable.bind(formula.response, caller, names),
            [Variable.bind(expression, caller, names) for expression in formula.variables],
            [Variable.bind(expression, caller, names) for expression in formula.offsets],
            {role: v if isinstance(v, str) else loose_name(role) for role, v in roles.items()},
            missing == "drop",
            [Variable.bind(expression, caller, names) for expression in formula.grouped.labels],
        )
        if (condition := recipe.roles.get("subset")) is not None:
            is_column = condition in (*names, loose_name("subset"))
            read = Expression.column(condition) if is_column else parse_condition(condition, names)
            recipe.subset = Variable.bind(read, caller, names)
        for role in (role for role, given in roles.items() if not isinstance(given, str)):
            if any(loose_name(role) in v.expression.columns for v in recipe.everything):
                raise DataError(
                    f"{role}= takes the column name {loose_name(role)!r}. Rename yours."
                )
        return recipe

    @property
    def everything(self) -> list[Variable]:
        return [self.response, *self.variables, *self.offsets, *self.labels]

    def labelled(self, values: Sequence[Column]) -> list[Labelled]:
        """The rows in each grouping, from the values of the labels."""
        each = [Labelled.of(v.name, x) for v, x in zip(self.labels, values, strict=True)]
        groupings = self.formula.grouped.groupings
        return [Labelled.crossing([each[k] for k in grouping]) for grouping in groupings]

    @property
    def with_subset(self) -> list[Variable]:
        return [*self.everything, *filter(None, [self.subset])]

    def columns(self, for_prediction: bool = False) -> list[str]:
        variables = self.everything[1:] if for_prediction else self.with_subset
        roles = [
            name
            for role, name in self.roles.items()
            if role in ("offset", "exposure") or not (for_prediction or role == "subset")
        ]
        return list(
            dict.fromkeys([name for v in variables for name in v.expression.columns] + roles)
        )


def loose_name(role: str) -> str:
    return f"({role})"


def is_grouping(role: str) -> bool:
    """Whether its column holds labels, of which it matters only which are alike."""
    return role.startswith("groups") or role in DESIGN


class Frame:
    """`kept` holds the positions of the complete rows, or is None if that is all of them."""

    def __init__(self, recipe: Recipe, table: Table, is_whole: bool = False) -> None:
        self.recipe, self.table = recipe, table
        self.roles = {
            role: role_values(table, role, name, {})
            for role, name in recipe.roles.items()
            if role != "subset"
        }
        counts = self.roles.get("freq_weights")
        measured = (recipe.response, *recipe.variables, *recipe.offsets)
        evaluated = [checked(v, v.evaluate(table, is_whole, counts)) for v in measured]
        labels = [v.evaluate(table, is_whole, counts) for v in recipe.labels]
        self.labelled = recipe.labelled(labels)
        chosen = _chosen(recipe.subset, table, is_whole, counts) if recipe.subset else None
        outside = None if chosen is None else chosen == 0
        for role, x in self.roles.items():
            inside = x if outside is None else np.where(outside, np.nan, x)
            _check_role(table, role, recipe.roles[role], inside, RULES)
        self.response = evaluated[0]
        self.values = evaluated[1 : 1 + len(recipe.variables)]
        self.offsets = evaluated[1 + len(recipe.variables) :]

        # Predictors come first, so that their extents can serve the design as well.
        owners: list[Variable | str] = [
            *recipe.variables,
            *recipe.offsets,
            recipe.response,
            *self.roles,
        ]
        values = [*self.values, *self.offsets, self.response, *self.roles.values()]
        # Not a list of pairs: thousands of those would set off the garbage collector.
        numbers, owner_of = [], []
        suspects: list[tuple[Variable | str, Column]] = []
        for owner, value in zip(owners, values, strict=True):
            for x in numeric_columns(value):
                numbers.append(x)
                owner_of.append(owner)
            if isinstance(value, Factor) and value.codes.min(initial=0) < 0:
                suspects.append((owner, value))
        suspects += [
            (v, x) for v, x in zip(recipe.labels, labels, strict=True) if is_missing(x).any()
        ]
        self.numbers = Columns(numbers, slice(0, table.count))
        self.extents = extents_of(self.numbers, table.count)
        broken = np.flatnonzero(~np.isfinite(self.extents.total))
        suspects = [*((owner_of[j], numbers[j]) for j in broken), *suspects]
        suspects += [] if chosen is None else [("subset", chosen)]
        self.kept, self.dropped = self._complete_rows(suspects, outside) if suspects else (None, 0)
        if counts is not None and not counts.all():  # a row repeated no times is not in the data
            positions = np.arange(table.count) if self.kept is None else self.kept
            self.kept = positions[counts[positions] > 0]
        self.count = table.count if self.kept is None else len(self.kept)

    def _complete_rows(
        self, suspects: list[tuple[Variable | str, Column]], outside: Array | None
    ) -> tuple[Array | None, int]:
        missing = np.zeros(self.table.count, dtype=bool)
        for owner, column in suspects:
            absent = explained_missing(self.table, owner, column)
            absent = absent if outside is None else absent & ~outside
            if not self.recipe.drops_missing and absent.any():
                raise DataError(
                    f"{getattr(owner, 'name', owner)} is missing in {absent.sum():,} rows, first "
                    f"in {self.table.row_name(absent.argmax())}. Fill them, or pass missing='drop'."
                )
            missing |= absent
        unused = missing if outside is None else missing | outside
        for owner, column in suspects:
            check_finite(self.table, owner, column, unused)
        self.emptiest = (
            max(suspects, key=lambda pair: is_missing(pair[1]).sum())[0] if missing.all() else None
        )
        return (np.flatnonzero(~unused) if unused.any() else None), int(missing.sum())

    def survey(self, kind: response.Kind, keeps_declared: bool = False) -> FrameSurvey:
        seen: list[Seen | Distinct | tuple[str, ...]] = []
        for variable, value in zip(self.recipe.variables, self.values, strict=True):
            if isinstance(value, Smoothed):
                seen.append(Distinct.of(value, self.kept))
                continue
            if not isinstance(value, Factor):
                seen.append(tuple(value.labels) if isinstance(value, Basis) else ())
                continue
            levels = Seen.of(value, self.kept)
            if keeps_declared and value.origin == "declared":
                levels = replace(levels, used=list(value.levels))
            seen.append(levels)
            if len(levels.used) > MOST_LEVELS:
                check_column(self.table, variable.expression.columns[0])
                raise too_many_levels(variable.name, len(levels.used))
        outcome = response.survey(self.response, self.kept, kind)
        groups = [rows.seen(self.kept) for rows in self.labelled]
        return FrameSurvey(seen, outcome, self.count, self.dropped, groups, self._identifiers())

    def _identifiers(self) -> dict[str, Identifiers]:
        """Of each text column that labels groups."""
        recipe, found = self.recipe, {}
        named = [("", v.expression.columns[0]) for v in recipe.labels if v.expression.is_column]
        for role, name in (*named, *recipe.roles.items()):
            column = self.table.columns[name] if not role or is_grouping(role) else None
            if isinstance(column, Factor) and column.origin == "text":
                # A survey's design counts the rows outside the fit too.
                rows = np.flatnonzero(column.codes >= 0) if role in DESIGN else self.kept
                found[name] = Identifiers((cast(list[str], column.used(rows)),))
        return found


class MixedTypesError(DataError):
    pass


@dataclass
class FrameSurvey:
    """What must be known of all the rows before any can be encoded. Surveys of batches add up."""

    variables: list[Any]  # a factor's levels, a smooth's values, or the labels of other columns
    response: Any
    count: int
    dropped: int
    groups: list[Groups] = field(default_factory=list)
    identifiers: dict[str, Identifiers] = field(default_factory=dict)

    def __add__(self, other: FrameSurvey) -> FrameSurvey:
        dropped = self.dropped + other.dropped
        identifiers = self.identifiers | {
            name: self.identifiers.get(name, Identifiers()) + theirs
            for name, theirs in other.identifiers.items()
        }
        if not self.count or not other.count:
            full = self if self.count else other
            return replace(full, dropped=dropped, identifiers=identifiers)
        pairs = [
            *zip(self.variables, other.variables, strict=True),
            (self.response, other.response),
        ]
        if any(type(a) is not type(b) for a, b in pairs):
            raise MixedTypesError(
                "A column holds numbers in some parts of the data and labels in others. "
                "Give it one type throughout."
            )
        *variables, outcome = (a if a is None or type(a) is tuple else a + b for a, b in pairs)
        groups = [a + b for a, b in zip(self.groups, other.groups, strict=True)]
        count = self.count + other.count
        return FrameSurvey(variables, outcome, count, dropped, groups, identifiers)


def numeric_columns(value: Column) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Basis):
        yield from value.columns


def checked(variable: Variable, value: Column) -> Column:
    if isinstance(value, pd.Series):
        if holds_integers(value) or value.isna().all():
            return as_floats(value) if holds_integers(value) else np.full(len(value), np.nan)
        name = variable.name
        kind = pd.api.types.infer_dtype(value)
        if "date" in kind or "time" in kind or kind == "period":
            raise DataError(
                f"{name} holds dates or times, which have no one numeric meaning. Make a number of "
                f"it, such as days since the first, or a factor, such as factor({name}.dt.year)."
            )
        raise DataError(f"{name} holds {kind} values. Convert it to numbers or to text labels.")
    return value


def _chosen(subset: Variable, table: Table, is_whole: bool, counts: Array | None) -> Array:
    """1 for a row that meets the condition, 0 for one that does not, and NaN if that is unknown."""
    with suppress(NotNumericError):
        chosen = as_numbers(checked(subset, subset.evaluate(table, is_whole, counts)))
        if ((chosen == 0) | (chosen == 1) | np.isnan(chosen)).all():
            return chosen
    raise DataError(
        f"subset= must be true or false in each row, and {subset.name} is not. Give a condition, "
        "such as 'age > 40', or a mask."
    )


def role_values(table: Table, role: str, name: str, rules: Rules = RULES) -> Array:
    column = table.columns[name]
    if is_grouping(role):
        return _group_keys(column)
    try:
        values: Array = np.ascontiguousarray(as_numbers(column))
    except NotNumericError:
        check_column(table, name)
        raise DataError(f"{role} must be numbers, and {name} is not. Convert it.") from None
    _check_role(table, role, name, values, rules)
    return values


def _check_role(table: Table, role: str, name: str, values: Array, rules: Rules) -> None:
    if role in rules:
        rule, remedy = rules[role]
        broken = ~rule(values) & ~np.isnan(values)
        if broken.any():
            row = broken.argmax()
            subject = role if name == loose_name(role) else f"{role} ({name})"
            raise DataError(
                f"{subject} is {values[row]:g} in {table.row_name(row)}, but {role} {remedy}."
            )


def _group_keys(column: Column) -> Array:
    """A float for each label that is the same in every batch, with NaN for a missing one."""
    if isinstance(column, np.ndarray) and column.dtype != np.float32 and not has_long(column):
        return column.astype(float)
    assert not isinstance(column, Basis)
    factor = as_factor(column)
    hashes = pd.util.hash_array(np.array(list(map(str, factor.levels)), object), categorize=False)
    keys = (hashes >> 2).view(float)
    short = [k for k, x in enumerate(factor.levels) if not isinstance(x, str) and abs(x) < LONG]
    keys[short] = [factor.levels[k] for k in short]
    return factor.lookup(keys, np.nan)


def explained_missing(table: Table, owner: Variable | str, column: Column) -> Array:
    """The rows that are missing because the data are, or because a factor has no level for them."""
    return (
        is_missing(column) if isinstance(owner, str) else np.logical_or(*owner.gaps(table, column))
    )


def check_finite(table: Table, owner: Variable | str, column: Column, ignored: Array) -> None:
    numbers = column if isinstance(column, np.ndarray) else None
    broken = (is_missing(column) if numbers is None else ~np.isfinite(numbers)) & ~ignored
    if broken.any():
        row = broken.argmax()
        value = "undefined" if numbers is None else numbers[row]
        raise DataError(
            f"{getattr(owner, 'name', owner)} is {value} in {describe_row(table, owner, row)} "
            f"({broken.sum():,} in all). Drop such rows, make them missing, or transform the "
            "column another way."
        )


def describe_row(table: Table, owner: Variable | str, row: np.intp) -> str:
    """Its name, and the cells that a transform was given there."""
    inputs = (
        () if isinstance(owner, str) or owner.expression.is_column else owner.expression.columns
    )
    cells = []
    for name in inputs:
        column = table.columns[name]
        if isinstance(column, np.ndarray):
            cells.append(f", where {name} is {column[row]:g}")
        elif isinstance(column, Factor) and column.codes[row] >= 0:
            cells.append(f", where {name} is {column.levels[column.codes[row]]!r}")
    return table.row_name(row) + "".join(cells[:2])


def extents_of(numbers: Columns, count: int, is_large: bool = False) -> Extents:
    if not count or not numbers:
        low, high, total = np.zeros((3, len(numbers)))
        return Extents(low, high, total, count)
    rows = Rows(count, numbers, Columns([], numbers.rows))
    rows.is_large = is_large or count * len(numbers) > SMALL_CELLS
    return Memory(rows).extents
