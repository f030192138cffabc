"""The rows that an estimand averages over: the fit's own, new ones, or a balanced grid."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Protocol

import numpy as np
import pandas as pd

from glmfit.chunks import Memory
from glmfit.data.dispatch import WEIGHTS, batches_of
from glmfit.data.training import with_tables
from glmfit.design import Rows
from glmfit.errors import DataError, ModelError, suggestion
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.frame import loose_name, role_values
from glmfit.inference.estimands.inputs import Input, Setting, settable
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array, Label
from glmfit.support.forks import no_fork
from glmfit.tables.values import Column, Factor, factorize, from_pandas, select

MOST_GRID_ROWS = 1_000_000


class Population(Protocol):
    def total[T](self, function: Callable[[Table, Rows], T]) -> T:
        """The sum of a function over chunks of complete rows."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """They need no response, and have the fit's weights if they have those columns."""

    predictor: Predictor
    data: object
    by: Sequence[str]
    fixed: Setting  # columns that will be set, and so are not read

    def total[T](self, function: Callable[[Table, Rows], T]) -> T:
        predictor, spec, batches = self.predictor, self.predictor.model.spec, batches_of(self.data)
        source = Table.of(self.data) if batches is None else batches
        fixed = {x: to for x, to in self.fixed.items() if x.column and x.column not in self.by}
        columns = self._columns(source.names, {x.column for x in fixed})

        def on_table(table: Table) -> T | None:
            table = table.read(columns, keep=False)
            table.columns.update({str(x.column): x.filled(to, table) for x, to in fixed.items()})
            rows, unknown = spec.encode_new(table)
            spec.check_new(table)
            _weigh(spec, table, rows)
            with np.errstate(all="ignore"):
                missing = np.isnan(np.atleast_2d(predictor.linear(rows) + rows.weights)).any(axis=0)
            kept = np.flatnonzero(~(missing if unknown is None else missing | unknown))
            if len(kept) < rows.count:
                rows = rows.select(kept)
                rows.position = kept
            return with_tables(table, Memory(rows), function) if rows.count else None

        total = on_table(source) if isinstance(source, Table) else source.total(columns, on_table)
        if total is None:
            raise DataError("data= has no complete row. Check the columns that the model uses.")
        return total

    def _columns(self, names: Sequence[str], fixed: set[str | None]) -> list[str]:
        recipe, known = self.predictor.model.spec.recipe, settable(self.predictor.model.spec)
        needed = [name for name in recipe.columns(for_prediction=True) if name not in fixed]
        needed += [name for name in self.by if name not in known]
        for name in (name for name in needed if name not in names):
            for role in (role for role in recipe.roles if name == loose_name(role)):
                raise DataError(
                    f"The model was fitted with {role}= given as values, which data= lacks. "
                    f"Set it, as in at={{{role!r}: 1}}."
                )
            raise DataError(f"The new data have no column {name!r}. {suggestion(name, names)}")
        weights = [recipe.roles.get(role, "") for role in WEIGHTS] + _trial_columns(
            self.predictor.model.spec
        )
        return list(dict.fromkeys(needed + [n for n in weights if n in names])) or list(names[:1])


def _trial_columns(spec: Spec) -> list[str]:
    response = spec.formula.response
    return list(response.columns) if response.calls("cbind") else []


def _weigh(spec: Spec, table: Table, rows: Rows) -> None:
    recipe, trials = spec.recipe, _trial_columns(spec)
    weights = {
        role: role_values(table, role, name)
        for role, name in recipe.roles.items()
        if role in WEIGHTS and name in table.names
    }
    if trials and set(trials) <= set(table.names):
        weights["trials"] = np.asarray(spec.response.encode(recipe.response.evaluate(table))[1])
    rows.frequency = weights.get("freq_weights")
    rows.weight = np.prod(list(weights.values()), axis=0) if weights else None


def with_flags(xs: list[Input], populations: Sequence[Population]) -> list[Input]:
    """A number that is only ever 0 or 1 has no slope, so it is taken as a factor."""
    flags = [x for x in xs if x.levels is None and x.column and not x.moves_offset]
    for population in populations:
        columns = [str(x.column) for x in flags]

        def others(table: Table, rows: Rows, columns: list[str] = columns) -> Array:
            return np.array([not _is_flag(table.columns[name]) for name in columns], int)

        if flags:
            flags = [x for x, n in zip(flags, population.total(others), strict=True) if not n]
    return [replace(x, levels=[0, 1], is_flag=True) if x in flags else x for x in xs]


def _is_flag(x: Column) -> bool:
    if isinstance(x, Factor):
        return x.origin == "logical"
    return isinstance(x, np.ndarray) and all(((p == 0) | (p == 1)).all() for p in (x[:9], x))


def balanced_grid(
    spec: Spec, populations: Sequence[Population], fixed: Setting
) -> tuple[Table, Array]:
    """Rows, and weights that average η over all combinations of levels (Searle et al., 1980).

    Only factors that interact need be crossed. Each such set adds its mean departure from a base
    row, which is the first.
    """
    values: dict[str, Sequence[object]] = {x.column: [to] for x, to in fixed.items() if x.column}
    free = {x.column: x for x in settable(spec).values() if x.column and x.column not in values}
    xs = with_flags(list(free.values()), populations)
    values |= {str(x.column): x.levels for x in xs if x.levels}
    grouped = spec.formula.grouped
    crossed = [[grouped.labels[k] for k in grouped.groupings[g]] for g in grouped.absorbed]
    labels = {name for some in crossed for expression in some for name in expression.columns}
    values |= _typical(populations[0], [str(x.column) for x in xs if not x.levels], labels)
    read = {name for v in (*spec.formula.variables, *spec.formula.offsets) for name in v.columns}
    for name in values.keys() - read - labels:  # random groups, which are integrated out
        values[name] = values[name][:1]

    with no_fork:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import
    joined = DisjointSet(name for name in values if len(values[name]) > 1)
    terms = [*spec.columns.terms, *(term for part in grouped.random for term in part.terms)]
    for term in crossed + [[spec.formula.variables[v] for v in term] for term in terms]:
        names = [name for expression in term for name in expression.columns if name in joined]
        for name in names:
            joined.merge(names[0], name)
    crossings = [sorted(names) for names in joined.subsets()]
    shapes = [[len(values[name]) for name in names] for names in crossings]
    count = 1 + sum(map(prod, shapes))
    if count > MOST_GRID_ROWS:
        raise ModelError(
            f"A balanced grid would have {count:,} rows, and the limit is {MOST_GRID_ROWS:,}. "
            "Fix some factors with at=, or leave balanced= out."
        )
    codes, weights = {name: np.zeros(count, np.intp) for name in values}, [1.0 - len(shapes)]
    for names, shape in zip(crossings, shapes, strict=True):
        for name, own in zip(names, np.indices(shape), strict=True):
            codes[name][len(weights) : len(weights) + own.size] = own.ravel()
        weights += [1 / prod(shape)] * prod(shape)
    columns = {name: select(from_pandas(pd.Series(values[name])), codes[name]) for name in values}
    return Table(columns, count), np.array(weights)


def _typical(
    population: Population, names: list[str], labels: set[str]
) -> dict[str, Sequence[object]]:
    """The mean of each number, and the levels of any other column."""

    def sums(table: Table, rows: Rows) -> tuple[float, Array, Counter[tuple[str, Label]]]:
        repeats, totals = rows.repeats, np.zeros(len(names))
        seen: Counter[tuple[str, Label]] = Counter()
        for j, name in enumerate(names):
            x = table.columns[name]
            x = factorize(x, "sorted") if name in labels and isinstance(x, np.ndarray) else x
            if isinstance(x, np.ndarray):
                totals[j] = repeats @ x
            elif isinstance(x, Factor):
                seen.update((name, level) for level in x.used(np.flatnonzero(x.codes >= 0)))
            else:
                raise ModelError(f"{name} is neither a number nor a factor. Set it with at=.")
        return repeats.sum(), totals, seen

    if not names:
        return {}
    count, totals, seen = population.total(sums)
    for name in (name for name, total in zip(names, totals, strict=True) if np.isnan(total)):
        raise ModelError(f"{name} has missing values, and so no mean. Set it with at=.")
    return {
        name: [level for owner, level in seen if owner == name] or [total / count]
        for name, total in zip(names, totals, strict=True)
    }
