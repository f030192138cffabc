"""One pass over a population: the averages of some sums, within groups and under settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.errors import DataError, ModelError, suggestion
from glmfit.formula import Table
from glmfit.inference.estimands.inputs import Choices, Setting, absorbed_factors, settable
from glmfit.inference.estimands.population import NewRows, Population, balanced_grid, with_flags
from glmfit.inference.estimands.scenario import Scenario
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array, Label
from glmfit.tables.values import Basis, Factor, factorize, sort_key

MOST_NUMBERS = 100_000_000  # in the gradients of all the estimates
MOST_GROUPS = 10_000

type Key = tuple[Label, ...]
type Summand = Callable[[Scenario], Sequence[Array]]


@dataclass(frozen=True, eq=False)
class Averages:
    """What to average over. `training` is None for a loaded model."""

    predictor: Predictor
    training: Population | None
    data: object
    by: list[str]
    balanced: bool

    def __post_init__(self) -> None:
        grouped = self.predictor.model.spec.formula.grouped
        for g in {term.grouping for term in grouped.random}:
            if all(set(grouped.labels[k].columns) <= set(self.by) for k in grouped.groupings[g]):
                raise ModelError(
                    f"Means by {grouped.name(g)} would average away each group's own effect. "
                    "For single groups, use predictions() or random_effects()."
                )

    def populations(self, choices: Choices) -> list[Population]:
        """The rows to average over, and then the fit's if those are others."""
        own = [self.training] if self.training else []
        if self.data is None:
            return own
        return [NewRows(self.predictor, self.data, self.by, _first(choices)), *own]

    def of(self, sums: Summand, count: int, choices: Choices) -> tuple[list[Key], Array]:
        """Each group with each setting, and for each the averages of `count` sums."""
        size = count * prod(map(len, choices.values())) * gradient_size(self.predictor)
        check_count(size)
        if self.balanced:
            return self._on_grid(sums, size, choices)
        predictor, by, settings = self.predictor, self.by, _settings(choices)

        def on_chunk(table: Table, rows: Rows) -> _Groups:
            found = _Groups(size)
            for key, rank, group in _split(Scenario.of(predictor, table, rows), by, size):
                totals = np.array([sums(group.setting(setting)) for setting in settings])
                found.totals[key] = group.rows.weights.sum(), totals
                found.ranks[key] = rank
            return found

        groups = self.populations(choices)[0].total(on_chunk)
        if not groups.totals:
            raise DataError("No row has both a weight and a value of by=, so there is no average.")
        keys = sorted(groups.totals, key=groups.ranks.__getitem__)
        means = np.concatenate([groups.totals[key][1] / groups.totals[key][0] for key in keys])
        return [(*key, *values) for key in keys for values in product(*choices.values())], means

    def _on_grid(self, sums: Summand, size: int, choices: Choices) -> tuple[list[Key], Array]:
        """A grid has no groups, so `by` sets its factors."""
        spec, groups = self.predictor.model.spec, {}
        known, taken = settable(spec) | absorbed_factors(spec), {x.name for x in choices}
        xs = [known[name] for name in self.by if name in known]
        for x in with_flags(xs, self.populations(choices)):
            if x.levels and x.name not in taken:
                groups[x] = x.levels
        if len(groups) < len(self.by):
            raise ModelError(
                "With balanced=True, by= takes factors of the model that are not set already. "
                "For a number, use at=."
            )
        check_count(size * prod(map(len, groups.values())))
        choices = groups | choices
        table, grid = balanced_grid(spec, self.populations(choices), _first(choices))
        with np.errstate(all="ignore"):
            base = Scenario.of(self.predictor, table, spec.encode_new(table)[0], grid)
            means = np.array([sums(base.setting(setting)) for setting in _settings(choices)])
        return list(product(*choices.values())), means


def gradient_size(predictor: Predictor) -> int:
    model = predictor.model
    levels = sum(len(part.values) for part in model.fixed_effects)
    return len(model.response.outcomes) * (1 + len(model.coefficients) + levels)


def check_count(numbers: int, groups: int = 1) -> None:
    if numbers * groups > MOST_NUMBERS or groups > MOST_GROUPS:
        raise ModelError(
            f"That is too many estimates. The limits are {MOST_GROUPS:,} groups, and "
            f"{MOST_NUMBERS:,} for estimates times coefficients. Name fewer in variables=, at= "
            "or by=."
        )


def _first(choices: Choices) -> Setting:
    return {x: values[0] for x, values in choices.items()}


def _settings(choices: Choices) -> list[Setting]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


type Rank = tuple[tuple[int, tuple[bool, Label]], ...]


class _Groups:
    """Each group's weight and sums, and its place in the order. Those of two chunks add up."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.totals: dict[Key, tuple[float, Array]] = {}
        self.ranks: dict[Key, Rank] = {}

    def __add__(self, other: _Groups) -> _Groups:
        both = _Groups(self.size)
        both.totals = self.totals | other.totals
        both.ranks = self.ranks | other.ranks
        check_count(self.size, len(both.totals))
        for key in self.totals.keys() & other.totals.keys():
            (w, a), (v, b) = self.totals[key], other.totals[key]
            both.totals[key] = w + v, a + b
        return both


def _split(whole: Scenario, by: list[str], size: int) -> Iterator[tuple[Key, Rank, Scenario]]:
    """Rows with no weight, or with no value to group by, are left out."""
    counted = whole.rows.weights > 0
    if not by:
        if counted.any():
            yield (), (), whole if counted.all() else whole.select(np.flatnonzero(counted))
        return
    factors = [_grouping(whole, name) for name in by]
    kept = np.flatnonzero(np.all([counted, *(f.codes >= 0 for f in factors)], axis=0))
    groups = pd.Series(kept).groupby([f.codes[kept] for f in factors])
    check_count(size, groups.ngroups)
    for positions in (kept[at] for at in groups.indices.values()):
        codes = [int(f.codes[positions[0]]) for f in factors]
        key = tuple(f.levels[code] for f, code in zip(factors, codes, strict=True))
        places = [code * (f.origin == "declared") for f, code in zip(factors, codes, strict=True)]
        yield key, tuple(zip(places, map(sort_key, key), strict=True)), whole.select(positions)


def _grouping(scenario: Scenario, name: str) -> Factor:
    """A factor of the model has its levels in the model's order."""
    spec, columns = scenario.predictor.model.spec, scenario.table.columns
    x = settable(spec).get(name)
    if x and x.levels:
        v = next(v for v in x.variables if spec.recipe.variables[v].name == x.name)
        value = scenario.values[v]
        assert isinstance(value, Factor)
        return Factor(spec.levels(v).match(value), x.levels, "declared")
    if name not in columns:
        raise ModelError(
            f"The fit keeps only the model's columns, and {name!r} is not one. To group by it, "
            f"pass data= too. {suggestion(name, [*columns, *settable(spec)])}"
        )
    column = columns[name]
    assert not isinstance(column, Basis)
    return column if isinstance(column, Factor) else factorize(column, "sorted")
