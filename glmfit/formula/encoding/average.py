"""A level that the fit never saw, coded as the weighted average of those that it did."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from glmfit.design import UNSEEN, Coding, Rows
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.encoding.spec import Spec
from glmfit.support.arrays import Array
from glmfit.tables.values import Factor


@dataclass(frozen=True, eq=False, kw_only=True)
class WithAverage(Levels):
    """One more level, and no more columns. Interactions average with it, as they cross codings."""

    shares: Array
    unseen: Array  # levels that have a label, and are averaged all the same

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def coding(self, reduced: bool) -> tuple[Coding, list[str]]:
        (levels, width, level, column, value), suffixes = super().coding(reduced)
        average = np.bincount(column, value * self.shares[level], width)
        used = np.flatnonzero(average)
        level = np.append(level, np.full(len(used), levels))
        entries = level, np.append(column, used), np.append(value, average[used])
        return Coding(levels + 1, width, *entries), suffixes

    def match(self, factor: Factor) -> Array:
        codes = super().match(factor).astype(np.int32)
        return np.where(np.isin(codes, [UNSEEN, *self.unseen]), len(self.shares), codes)


def averaging(spec: Spec, weights: Mapping[int, Array], weightless_too: bool = False) -> Spec:
    """The same columns, for data that may have new levels. `weights` are by factor and level."""
    encodings = list(spec.encodings)
    for v, weight in weights.items():
        seen = spec.levels(v)
        encodings[v] = WithAverage(
            *(getattr(seen, field.name) for field in fields(Levels)),
            shares=weight / weight.sum(),
            unseen=np.flatnonzero((weight == 0) & weightless_too),
        )
    return Spec(spec.recipe, encodings, spec.response, spec.groups, spec.bases)


def level_codes(spec: Spec, rows: Rows) -> dict[int, Array]:
    """Of each factor. Rows hold those of crossed factors, with the first varying fastest."""
    codes: dict[int, Array] = {}
    for factors, k in spec.columns.crossings.items():
        if not codes.keys() >= set(factors):
            sizes = [spec.levels(v).size for v in factors]
            codes.update(zip(factors, np.unravel_index(rows.codes[k], sizes, "F"), strict=True))
    return codes


def level_weights(spec: Spec, rows: Rows, weights: Array) -> tuple[Array, ...]:
    """The total weight of each level, for each of the `open_factors`."""
    codes = level_codes(spec, rows)
    return tuple(
        np.bincount(codes[v], weights, len(spec.levels(v).labels)) for v in open_factors(spec)
    )


def open_factors(spec: Spec) -> list[int]:
    """Those that can have a new level."""
    factors = {v for crossed in spec.columns.crossings for v in crossed}
    return sorted(v for v in factors if not spec.levels(v).is_logical)
