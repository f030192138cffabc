"""Rows with some inputs set, and the sums over them of the mean and of its slopes.

A sum has a row for each outcome: the value, and then its gradient in the parameters.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmfit.design import Columns, Rows
from glmfit.errors import ModelError
from glmfit.formula import Table
from glmfit.formula.encoding.frame import checked, numeric_columns
from glmfit.inference.estimands.inputs import Input, Setting
from glmfit.inference.estimands.means import STEP, IntegratedMeans, Means
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array
from glmfit.tables.values import Column

JUMP = 3e-3  # a change over one step, relative to the size of the values


class Linear(NamedTuple):
    """Predictors by rows, and the gradient in the parameters of any weighted sum of them."""

    values: Array
    gradient_of: Callable[[Array], Array]


@dataclass(eq=False)
class Scenario:
    predictor: Predictor
    table: Table
    rows: Rows
    values: list[Column]  # of the formula's variables
    grid: Array | None = None  # weights by which η is averaged into a single row

    @classmethod
    def of(
        cls, predictor: Predictor, table: Table, rows: Rows, grid: Array | None = None
    ) -> Scenario:
        variables = predictor.model.spec.recipe.variables
        return cls(predictor, table, rows, [checked(v, v.evaluate(table)) for v in variables], grid)

    def select(self, positions: Array) -> Scenario:
        rows = self.rows.select(positions)
        rows.compact()
        return Scenario.of(self.predictor, self.table.select(positions), rows)

    def setting(self, changes: Setting) -> Scenario:
        """Only the variables that change are evaluated again."""
        if not changes:
            return self
        spec, values = self.predictor.model.spec, list(self.values)
        filled = {x: x.filled(to, self.table) for x, to in changes.items()}
        columns = {x.column: to for x, to in filled.items() if x.column}
        table = Table(self.table.columns | columns, self.table.count)
        for x in sorted(changes, key=lambda x: x.column is None):
            for v in x.variables:
                variable = spec.recipe.variables[v]
                values[v] = checked(variable, variable.evaluate(table)) if x.column else filled[x]
        regroups = any(columns.keys() & v.expression.columns for v in spec.recipe.labels)
        groupings = () if regroups else self.rows.groupings
        changed, unknown = spec.predictors(table, values, groupings=groupings)

        rows = self.rows
        if unknown is not None or any(x.moves_offset for x in changes):
            rows, _ = spec.encode_new(table)
        rows = replace(changed, offset=rows.offset, further_offsets=rows.further_offsets)
        rows.weight, rows.is_large = self.rows.weight, self.rows.is_large
        return Scenario(self.predictor, table, rows, values, self.grid)

    def mean(self) -> Array:
        values = self._weighted(self._means.at(self._eta)).sum(axis=1)
        if not np.isfinite(values).all():
            self.predictor.model.spec.check_new(self.table)
        return np.column_stack([values, list(map(self._linear.gradient_of, self._gradients))])

    def slope(self, x: Input) -> Array:
        """By the chain rule: the mean's gradient in η, times dη/dx."""
        if (own := self._lone_coefficients(x)) is not None:
            model, (firsts, seconds) = self.predictor.model, self._moments
            runs = np.repeat(range(len(model.runs)), [len(run.columns) for run in model.runs])
            loadings = np.column_stack([np.atleast_1d(model.runs[k].loadings) for k in runs[own]])
            change = loadings @ model.coefficients[own]
            gradients = change @ seconds
            gradients[:, own] += firsts @ loadings
            return np.column_stack([firsts @ change, gradients])
        tangent, sums = self._tangent(x), []
        for outcome, gradient in enumerate(self._gradients):
            total = tangent.gradient_of(gradient) + self._bend(outcome, tangent.values)
            sums.append(np.append(np.vdot(gradient, tangent.values), total))
        return np.array(sums)

    @cached_property
    def _means(self) -> Means:
        return (IntegratedMeans if self.predictor.latent else Means)(self.predictor.model.response)

    @cached_property
    def _linear(self) -> Linear:
        predictor, rows = self.predictor, self.rows
        eta = predictor.linear(rows)
        if (predictor.model.cone or predictor.model.limits) and self.grid is None:
            eta = predictor.limiting(rows, eta)
        fixed = Linear(eta, lambda v: predictor.gradient(rows, v))
        return self._completed(fixed, self._sd)

    @property
    def _sd(self) -> tuple[Array, Array] | None:
        """Of each row's random part, or of its average over the grid, with the gradient."""
        rows, latent = self.rows, self.predictor.latent
        if self.grid is not None:
            means = (np.broadcast_to(self.grid @ z, z.shape) for z in rows.varying)
            rows = replace(rows, varying=tuple(means))
        return latent.sd(rows) if latent else None

    def _completed(self, fixed: Linear, sd: tuple[Array, Array] | None) -> Linear:
        """With the random effects' σ as last predictors, and averaged over any grid."""
        values, grid = np.atleast_2d(fixed.values), self.grid

        def gradient_of(v: Array) -> Array:
            v = v if grid is None else v * grid
            if sd is None:
                return fixed.gradient_of(v)
            count = len(sd[0])
            return np.append(fixed.gradient_of(v[:-count]), np.tensordot(sd[1], v[-count:]))

        values = np.vstack([values, sd[0]]) if sd else values
        return Linear(values if grid is None else values @ grid[:, None], gradient_of)

    @cached_property
    def _eta(self) -> Array:
        """NaN at or past an edge where the mean is infinite, as with an inverse link."""
        model, eta = self.predictor.model, self._linear.values
        for edge, inward in model.poles:
            eta = np.where(inward * (eta[0] - edge) > model.margin, eta, np.nan)
        return eta

    def _weighted(self, values: Array) -> Array:
        return values if self.rows.weight is None else values * self.rows.weight

    @property
    def _gradients(self) -> Iterator[Array]:
        return (self._weighted(self._means.gradient(self._eta, k)) for k in self._means.outcomes)

    def _bend(self, outcome: int, direction: Array) -> Array:
        curvature = self._means.curvature(self._eta, outcome, direction)
        return self._linear.gradient_of(self._weighted(curvature))

    def _lone_coefficients(self, x: Input) -> Array | None:
        """Those of a variable that enters once and untransformed, so that dη/dx is constant."""
        model, v = self.predictor.model, x.variables[0]
        is_column = model.spec.formula.variables[v].is_column
        if x.variables[1:] or self.predictor.latent or not is_column:
            return None
        is_lone = [term for term in model.spec.columns.terms if v in term] == [(v,)]
        return np.flatnonzero(model.in_term((v,))) if is_lone else None

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """For each outcome and predictor, the sum of dμ/dη and its gradient."""
        firsts = np.array([gradient.sum(axis=1) for gradient in self._gradients])
        units = np.eye(firsts.shape[1])[:, :, None]
        return firsts, np.array([[self._bend(k, u) for u in units] for k in self._means.outcomes])

    def _tangent(self, x: Input) -> Linear:
        """dη/dx, from central differences of the columns that hold x."""
        predictor, model = self.predictor, self.predictor.model
        column = numbers_of(self.table, x)
        # A step that shrinks with x stays inside the domain of log(x) and the like.
        size = float((np.ptp(column) and column.std()) or abs(column).max() or 1)
        step = np.where(column == 0, STEP * size, STEP * np.minimum(abs(column), size))
        step = np.maximum(
            step, np.maximum(np.minimum(abs(column) / 100, 1e-8 * size), 1e-13 * abs(column))
        )
        above, below = (self.setting({x: column + sign * step}) for sign in (1, -1))
        width = (column + step) - (column - step)
        for v in x.variables:
            self._check_smooth(v, x, step, above.values[v], below.values[v])

        pairs = zip(above.rows.numbers.arrays, below.rows.numbers.arrays, strict=True)
        numbers = [high if high is low else (high - low) / width for high, low in pairs]
        rows = replace(above.rows, numbers=Columns(numbers, above.rows.numbers.rows))
        terms = [term for term in model.spec.columns.terms if set(term) & set(x.variables)]
        held = np.any([model.in_term(term) for term in terms], axis=0)
        change = predictor.product(rows, held * model.coefficients)
        held = np.pad(held, (0, sum(len(part.values) for part in model.fixed_effects)))
        fixed = Linear(change, lambda v: held * predictor.gradient(rows, v))
        high, low = above._sd, below._sd
        if high is None or low is None:
            return self._completed(fixed, None)
        return self._completed(fixed, ((high[0] - low[0]) / width, (high[1] - low[1]) / width))

    def _check_smooth(self, v: int, x: Input, step: Array, above: Column, below: Column) -> None:
        """A jump, unlike a slope, is no smaller over a shorter step."""
        variable, high = self.predictor.model.spec.recipe.variables[v], _stacked(above)
        change = abs(high - _stacked(below)).max()
        has_steps = change == 0 and (variable.has_steps or np.ptp(high, axis=1).any())
        if change > JUMP * abs(high).max():
            column = numbers_of(self.table, x)
            ends = (self.setting({x: column + way * step / 8}).values[v] for way in (1, -1))
            has_steps = abs(np.subtract(*map(_stacked, ends))).max() > change / 2
        if has_steps:
            raise ModelError(
                f"{variable.name} changes in steps, so it has no slope in {x.name}. Make a factor "
                f"of it, as with I({x.name} > 5), cut() or factor(), to compare its levels."
            )


def _stacked(value: Column) -> Array:
    return np.array(list(numeric_columns(value)), float)


def numbers_of(table: Table, x: Input) -> Array:
    column = table.columns[x.name]
    if not isinstance(column, np.ndarray):
        raise ModelError(
            f"{x.name} is neither a number nor a factor of the model, so it has no marginal "
            "effect. Compute the term that uses it as a column."
        )
    return column.astype(float)
