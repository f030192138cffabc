"""Average marginal effects, by variable: through every term that the variable is part of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmfit.data import Training
from glmfit.design import Design, Rows
from glmfit.errors import ModelError
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.frame import numeric_columns
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array
from glmfit.tables.values import Column, Factor, Label, logical

JUMP = 3e-3  # a change over one step, relative to the size of the values
STEP = 1e-5  # of central differences, relative to the size of the variable


@dataclass(frozen=True)
class Input:
    """A column of the data, or a factor such as cut(x, 3), as something that can be changed."""

    name: str
    column: str | None  # None if only the factor `variables[0]` is set, not what it is made from
    variables: tuple[int, ...]  # those that change with it
    levels: list[Label] | None = None  # the reference first
    is_logical: bool = False
    is_number: bool = False


def inputs(spec: Spec) -> Iterator[Input]:
    variables = spec.recipe.variables
    users: dict[str, list[int]] = {}
    for v, variable in enumerate(variables):
        for column in variable.expression.columns:
            users.setdefault(column, []).append(v)
    listed = set()
    for column, using in users.items():
        factors = [v for v in using if isinstance(spec.encodings[v], Levels)]
        plain = [v for v in factors if variables[v].expression.relabels]
        if plain:
            yield _factor(spec, plain[0], column, using)
            continue
        if numbers := [v for v in using if v not in factors]:
            yield Input(column, column, tuple(numbers))
        yield from (_factor(spec, v, None, [v]) for v in factors if v not in listed)
        listed.update(factors)


def _factor(spec: Spec, v: int, column: str | None, using: list[int]) -> Input:
    levels = spec.levels(v)
    labels = list(levels.labels)
    labels.insert(0, labels.pop(levels.reference))
    return Input(spec.recipe.variables[v].name, column, tuple(using), labels, levels.is_logical)


def values_at(
    spec: Spec, table: Table, values: list[Column], changed: Input, to: Any
) -> list[Column]:
    """The formula's variables, with an input set to a level or to an array of numbers."""
    if changed.levels is not None:
        if changed.is_logical:
            to = logical(np.full(table.count, to))
        elif changed.column and isinstance(table.columns[changed.column], np.ndarray):
            to = np.full(table.count, to)
        else:
            to = Factor(np.zeros(table.count, np.int8), [to], "sorted")
    values = list(values)
    for v in changed.variables:
        variable = spec.recipe.variables[v]
        values[v] = variable.evaluate(table.replacing(changed.column, to)) if changed.column else to
    return values


def marginal_effects(model: Model, training: Training, alpha: float) -> pd.DataFrame:
    model.response.as_glm("marginal_effects()")
    effects = _Effects(model, _binary_as_factors(list(inputs(model.spec)), training))
    sums = training.total(effects.sums) / training.source.totals.weight
    estimates, gradients = sums[:, 0], np.zeros((len(sums), len(model.coefficients)))
    gradients[:, model.design.columns] = sums[:, 1:]
    if model.dependencies is not None:  # an effect that an aliased column bears on is unknown
        bearing = abs(gradients @ model.dependencies)
        estimates[(bearing > 1e-6 * (abs(gradients) @ abs(model.dependencies))).any(axis=1)] = (
            np.nan
        )
    errors = np.full(len(sums), np.nan)
    df: Array | float = np.inf
    if model.uncertainty:
        errors, df = model.uncertainty.std_errors_of(gradients), model.uncertainty.df_of(gradients)
    errors[np.isnan(estimates)] = np.nan
    table = wald.table(estimates, errors, effects.names, df, alpha)
    return table if model.uncertainty else table[["estimate"]]


def _binary_as_factors(changed: list[Input], training: Training) -> list[Input]:
    """A number that is only ever 0 or 1 has no slope, so its effect is the difference."""

    def others(table: Table, rows: Rows) -> Array:
        columns = (table.columns[x.name] if x.levels is None else None for x in changed)
        return np.array(
            [not isinstance(x, np.ndarray) or bool(((x != 0) & (x != 1)).any()) for x in columns],
            int,
        )

    pairs = zip(changed, training.total(others), strict=True)
    return [x if other else replace(x, levels=[0, 1], is_number=True) for x, other in pairs]


class _Effects:
    """Sums over rows of each effect, followed by its gradient in the coefficients."""

    def __init__(self, model: Model, changed: list[Input]) -> None:
        if model.cone:
            raise ModelError(
                "Marginal effects are undefined where estimates are infinite. "
                "Fit with penalty='firth'."
            )
        self.model, self.spec, self.design = model, model.spec, model.design
        self.z = self.design.spread(model.coefficients[self.design.columns])
        self.inputs = changed
        self.names = [
            name
            for x in self.inputs
            for name in (
                [x.name]
                if x.levels is None or x.is_logical or x.is_number
                else [f"{x.name}[T.{level}]" for level in x.levels[1:]]
            )
        ]

    def sums(self, table: Table, rows: Rows) -> Array:
        design, family = self.design, self.model.response.as_glm("")
        block = design.block(rows)
        eta = block.times(self.z) + rows.offsets
        slope, bend = (_weighted(rows, f(eta)) for f in (family.mean_gradient, family.mean_bend))
        total_slope, bends = slope.sum(), design.collect(block.transposed(bend))
        values = [variable.evaluate(table) for variable in self.spec.recipe.variables]
        sums = []
        for x in self.inputs:
            if x.levels is not None:
                reference, *others = (
                    self._mean_at(table, rows, values, x, level) for level in x.levels
                )
                sums += [other - reference for other in others]
            elif (j := self._lone_column(x)) is not None:
                gradient = self.model.coefficients[j] * bends
                gradient[design.position[j]] += total_slope
                sums.append(np.append(self.model.coefficients[j] * total_slope, gradient))
            else:
                change, gradient = self._derivative(table, values, x, slope)
                gradient += design.collect(block.transposed(bend * change))
                sums.append(np.append(slope @ change, gradient))
        return np.array(sums).reshape(-1, 1 + design.size)

    def _lone_column(self, x: Input) -> int | None:
        """The coefficient of a variable that enters once and untransformed."""
        terms, v = self.spec.columns.terms, x.variables[0]
        if len(x.variables) > 1 or not self.spec.recipe.variables[v].expression.is_column:
            return None
        return terms[v,].start if (v,) in terms and sum(v in term for term in terms) == 1 else None

    def _mean_at(
        self, table: Table, rows: Rows, values: list[Column], x: Input, level: Label
    ) -> Array:
        changed, _ = self.spec.predictors(table, values_at(self.spec, table, values, x, level))
        changed.is_large = rows.is_large
        block, family = self.design.block(changed), self.model.response.as_glm("")
        eta = block.times(self.z) + rows.offsets
        gradient = self.design.collect(block.transposed(_weighted(rows, family.mean_gradient(eta))))
        return np.append(_weighted(rows, family.mean(eta)).sum(), gradient)

    def _derivative(
        self, table: Table, values: list[Column], x: Input, slope: Array
    ) -> tuple[Array, Array]:
        """dη/dx in each row, and the sum of slope * dX/dx, from the terms that hold x."""
        column = table.columns[x.name]
        if not isinstance(column, np.ndarray):
            raise ModelError(
                f"{x.name} is neither a number nor a factor of the model, so it has no marginal "
                "effect. Compute the term that uses it as a column."
            )
        kept = np.zeros(self.spec.layout.size, dtype=bool)
        for term, at in self.spec.columns.terms.items():
            kept[at] = not set(term).isdisjoint(x.variables)
        design = Design(self.spec.layout.keeping(kept))
        z = design.spread(self.model.coefficients[design.columns])

        # A step that shrinks with x stays inside the domain of log(x) and the like.
        column = column.astype(float)
        size = float(column.std() or abs(column).max() or 1)
        step = np.where(column == 0, STEP * size, STEP * np.minimum(abs(column), size))
        step = np.maximum(
            step, np.maximum(np.minimum(abs(column) / 100, 1e-8 * size), 1e-13 * abs(column))
        )
        above, below = column + step, column - step
        change, gradient = np.zeros(table.count), np.zeros(self.design.size)
        sides = [values_at(self.spec, table, values, x, moved) for moved in (above, below)]
        for v in x.variables:
            _check_smooth(self.spec.recipe.variables[v].name, x.name, sides[0][v], sides[1][v])
        for sign, moved in zip((1, -1), sides, strict=True):
            rows, _ = self.spec.predictors(table, moved)
            block = design.block(rows)
            change += sign * block.times(z)
            sums = design.collect(block.transposed(slope / (above - below)))
            gradient[self.design.position[design.columns]] += sign * sums
        return change / (above - below), gradient


def _check_smooth(term: str, column: str, above: Column, below: Column) -> None:
    high, low = (np.array(list(numeric_columns(value))) for value in (above, below))
    change, varies = abs(high - low).max(), np.ptp(high, axis=1).any()
    if varies and (change == 0 or change > JUMP * abs(high).max()):
        raise ModelError(
            f"{term} changes in steps, so it has no slope in {column}. Make a factor of it, as "
            f"with I({column} > 5), cut() or factor(), and its levels will be compared."
        )


def _weighted(rows: Rows, values: Array) -> Array:
    return values if rows.weight is None else np.where(rows.weight > 0, rows.weight * values, 0.0)
