"""What an estimand can set: a column of the data, through every term that it is part of."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from glmfit.errors import ModelError, suggestion
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.frame import loose_name
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.parsing.smooths import arguments
from glmfit.support.arrays import Label
from glmfit.tables.values import Column, Factor, from_pandas, label, select

type Names = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class Input:
    """A column of the data, or a factor such as cut(x, 3), as something that can be changed."""

    name: str
    column: str | None  # None if only the factor `variables[0]` is set, not what it is made from
    variables: tuple[int, ...]  # those that change with it
    levels: list[Label] | None = None
    reference: int = 0
    is_flag: bool = False  # True and False, or 0 and 1
    moves_offset: bool = False

    def filled(self, value: object, table: Table) -> Column:
        """A column that has one value in every row."""
        like = table.columns.get(self.column or "")
        if isinstance(value, np.ndarray):
            return value
        if isinstance(like, Factor) and value in like.levels:
            code = np.full(table.count, like.levels.index(value), like.codes.dtype)
            return Factor(code, like.levels, like.origin, is_nominal=like.is_nominal)
        if isinstance(like, pd.Series):
            return pd.Series([value] * table.count).astype(like.dtype)
        if self.levels is None and isinstance(value, Real) and not isinstance(value, bool):
            return np.full(table.count, value, float)
        return select(from_pandas(pd.Series([value])), np.zeros(table.count, np.intp))


type Setting = Mapping[Input, object]
type Choices = dict[Input, list[Label]]


def inputs(spec: Spec) -> Iterator[Input]:
    """Those that have an effect, in the formula's order."""
    variables = spec.recipe.variables
    listed = set()
    for column, using in _users(spec).items():
        factors = [v for v in using if isinstance(spec.encodings[v], Levels)]
        plain = [v for v in factors if variables[v].expression.relabels]
        if plain:
            yield _factor(spec, plain[0], column, using)
            continue
        if numbers := [v for v in using if v not in factors]:
            yield Input(column, column, tuple(numbers))
        for v in (v for v in factors if v not in listed):  # several formulas may have the same one
            twins = [u for u in factors if variables[u].expression == variables[v].expression]
            yield _factor(spec, v, None, twins)
            listed.update(twins)


def _users(spec: Spec) -> dict[str, list[int]]:
    users: dict[str, list[int]] = {}
    for v, variable in enumerate(spec.recipe.variables):
        # A smooth's `by` is a variable of its own.
        parts = arguments(variable.expression)[0] if v in spec.bases else [variable.expression]
        for column in dict.fromkeys(column for part in parts for column in part.columns):
            users.setdefault(column, []).append(v)
    return users


def _factor(spec: Spec, v: int, column: str | None, using: list[int]) -> Input:
    name, levels = spec.recipe.variables[v].name, spec.levels(v)
    return Input(name, column, tuple(using), levels.labels, levels.reference, levels.is_logical)


def settable(spec: Spec) -> dict[str, Input]:
    """By name: each factor, and each column that a prediction reads, an offset's included."""
    recipe, users = spec.recipe, _users(spec)
    in_offset = {column for offset in recipe.offsets for column in offset.expression.columns}
    in_offset.update(recipe.roles.values())
    roles = {loose_name(role): role for role in recipe.roles}
    found = {
        roles.get(column, column): Input(
            roles.get(column, column),
            column,
            tuple(users.get(column, ())),
            moves_offset=column in in_offset or column not in users,
        )
        for column in recipe.columns(for_prediction=True)
    }
    factors = [x for x in inputs(spec) if x.levels]
    return found | {name: x for x in factors for name in (x.name, x.column or x.name)}


def absorbed_factors(spec: Spec) -> dict[str, Input]:
    """The columns that only label absorbed effects, each with its levels."""
    grouped, users = spec.formula.grouped, _users(spec)
    found: dict[str, Input] = {}
    for g in grouped.absorbed:
        for k, part in zip(grouped.groupings[g], spec.groups[g].parts, strict=True):
            if grouped.labels[k].relabels and (name := grouped.labels[k].columns[0]) not in users:
                levels = list(map(label, part.unique()))
                found.setdefault(name, Input(name, name, (), levels, moves_offset=True))
    return found


def _refuse_idle_label(spec: Spec, name: str) -> None:
    """Setting a column would change nothing if it only labels groups that an average leaves out."""
    formula, grouped = spec.formula, spec.formula.grouped
    absorbed = [grouped.labels[k] for g in grouped.absorbed for k in grouped.groupings[g]]
    if any(name in x.columns for x in (*formula.variables, *formula.offsets, *absorbed)):
        return
    if any(name in x.columns for x in grouped.labels):
        raise ModelError(
            f"{name} labels groups whose own effects are no part of a marginal mean or effect, so "
            f"it cannot be set. For single groups, use predictions() on rows that have that {name}"
            + (", or random_effects()." if grouped.random else ", with kind='link'.")
        )


def as_names(argument: str, names: Names) -> list[str]:
    is_several = isinstance(names, Iterable) and not isinstance(names, str | Mapping)
    listed = [] if names is None else list(names) if is_several else [names]
    texts = [name for name in listed if isinstance(name, str)]
    if len(texts) < len(listed):
        raise ModelError(f"{argument}= takes the name of a column, or a list of names.")
    return list(dict.fromkeys(texts))


def chosen(spec: Spec, names: Names) -> list[Input]:
    """A column's name stands for every input that is made from it."""
    known: dict[str, list[Input]] = {}
    for x in inputs(spec):
        columns = [x.column] if x.column else spec.formula.variables[x.variables[0]].columns
        for name in dict.fromkeys([*columns, x.name]):
            known.setdefault(name, []).append(x)
    listed = as_names("variables", names)
    if not known.keys() >= set(listed):
        known = {name: [x] for name, x in absorbed_factors(spec).items()} | known
    for name in (name for name in listed if name not in known):
        _refuse_idle_label(spec, name)
        if name in settable(spec):
            raise ModelError(f"{name} has no term of its own. Set it, as in at={{{name!r}: ...}}.")
        raise ModelError(f"The model has no variable {name!r}. {suggestion(name, known)}")
    return list(dict.fromkeys(x for name in listed for x in known[name]))


def choices_at(spec: Spec, at: Mapping[str, object] | None) -> Choices:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise ModelError("at= takes a dict of a value or values, as in at={'age': [20, 30]}.")
    known, choices = settable(spec), {}
    for name, given in at.items():
        if name not in known:
            raise ModelError(f"at= sets {name!r}, which the model lacks. {suggestion(name, known)}")
        _refuse_idle_label(spec, name)
        is_several = pd.api.types.is_list_like(given)
        values = list(given) if is_several and isinstance(given, Iterable) else [given]
        if not values or not all(map(_is_value, values)):
            raise ModelError(f"at= needs one or more values for {name}, none missing or infinite.")
        if known[name] in choices:
            raise ModelError(f"at= sets {known[name].name} under two names. Leave one out.")
        choices[known[name]] = [_level(known[name], label(value)) for value in values]
    return choices


def _is_value(value: object) -> bool:
    return pd.api.types.is_scalar(value) and pd.notna(value) and value not in (np.inf, -np.inf)


def _level(x: Input, value: Label) -> Label:
    if x.levels is None:
        return value
    for level in x.levels:
        if level == value or str(level) == str(value):
            return level
    raise ModelError(f"{x.name} has no level {value!r}. {suggestion(value, x.levels)}")
