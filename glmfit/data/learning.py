"""Finds the means and knots of a formula's transforms from all the batches, never from one."""

from functools import partial

from glmfit.data.batches import Pinned
from glmfit.data.sketches import Sketch, sketch
from glmfit.errors import DataError, FormulaError
from glmfit.formula import Recipe, Table
from glmfit.formula.encoding.frame import role_values
from glmfit.formula.transforms.state import UnlearnedError
from glmfit.formula.transforms.statistics import Quantiles, Statistic
from glmfit.formula.transforms.variable import Variable
from glmfit.support.arrays import Array

# The statistic that a variable needs next, from each batch, and a sketch of the values it is of.
type Need = tuple[list[Statistic], Sketch]
type Pending = dict[Variable, Array | None]  # with the brackets of its quantiles, once known


def learn(recipe: Recipe, batches: Pinned) -> None:
    """A pass for each round of learning, and one more for quantiles of many distinct values."""
    pending: Pending = {v: None for v in recipe.with_subset if v.may_learn}
    repeats = recipe.roles.get("freq_weights")
    while pending:
        asked = pending.copy()
        columns = [name for variable in asked for name in variable.expression.columns]
        columns += [repeats] if repeats else []
        found = batches.preview(list(dict.fromkeys(columns)), partial(_needs, asked, repeats))
        for variable, need in zip(asked, found or [None] * len(asked), strict=True):
            if need is None:
                del pending[variable]
                continue
            (statistic, *_), summary = need
            if not summary.values:
                raise DataError(f"Cannot compute {variable.name}: all its values are missing.")
            if summary.slack and isinstance(statistic, Quantiles):
                pending[variable] = summary.brackets(statistic)
                continue
            variable.learned.append(statistic(*summary.joined()))
            pending[variable] = None
            if not variable.may_learn:
                del pending[variable]


def _needs(asked: Pending, repeats: str | None, table: Table) -> tuple[Need | None, ...]:
    counts = role_values(table, "freq_weights", repeats) if repeats else None
    return tuple(_next_need(v, table, counts, brackets) for v, brackets in asked.items())


def _next_need(
    variable: Variable, table: Table, counts: Array | None, brackets: Array | None
) -> Need | None:
    try:
        variable.evaluate(table, counts=counts)
    except UnlearnedError as need:
        if need.statistic is None:
            raise _not_rowwise(variable) from None
        return [need.statistic], sketch(need.statistic, need.values, need.counts, brackets)
    return None


def check_rowwise(recipe: Recipe, table: Table) -> None:
    """Refuse a user's function whose value in one row depends on the others in the batch."""
    for variable in recipe.with_subset:
        if variable.calls_unknown:
            try:
                agrees = variable.agrees_on_parts(table, variable.evaluate(table))
            except UnlearnedError:
                agrees = False
            if not agrees:
                raise _not_rowwise(variable)


def _not_rowwise(variable: Variable) -> FormulaError:
    return FormulaError(
        f"{variable.name} cannot be computed chunk by chunk, because a row's value depends on "
        "other rows. Compute it as a column first, or use scale(), mean(), quantile() and the like."
    )
