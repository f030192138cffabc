"""Rows in groups: by the levels of a factor, or by bands of a number."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmfit import metrics
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.formula import Table
from glmfit.report.evaluation import Scored, with_rates
from glmfit.support.arrays import Array, Label
from glmfit.tables.values import Column, Factor, label, to_pandas

MISSING = "(missing)"


class Bands(NamedTuple):
    """Each value by itself if there are few, or else ranges of about equal weight."""

    tops: Array  # the greatest value in each
    labels: list[Label]
    typical: Array  # the weighted median of each

    @classmethod
    def of(cls, values: Array, weights: Array, bins: int) -> Bands:
        metrics.check_bins(bins)
        distinct, codes = np.unique(values, return_inverse=True)
        if len(distinct) <= bins:
            return cls(distinct, list(map(label, distinct)), distinct)
        weights = np.bincount(codes, weights)
        last = np.flatnonzero(np.diff(metrics.bin_codes(distinct, weights, bins), append=bins))
        first, below = np.append(0, last[:-1] + 1), np.append(0, weights.cumsum())
        middle = np.searchsorted(below[1:], (below[first] + below[last + 1]) / 2).clip(first, last)
        ends = _spelled(distinct[np.append(first, last)]).reshape(2, -1)
        labels = [low if low == high else f"{low} to {high}" for low, high in ends.T.tolist()]
        return cls(distinct[last], labels, distinct[middle])

    def codes(self, values: Array) -> Array:
        return np.searchsorted(self.tops, values)


def _spelled(values: Array) -> Array:
    """With enough digits that no two ranges have one name."""
    if values.dtype.kind != "f":
        return np.array([str(label(value)) for value in values])
    for digits in range(4, 18):
        texts = np.array([str(label(float(f"{x:.{digits}g}"))) for x in values])
        if len(set(texts)) == len(set(values)):
            break
    return np.where(values % 1 == 0, [str(label(x)) for x in values], texts)


type Collected = tuple[list[Scored], tuple[list[pd.Series], ...]]


def column_names(by: str | Sequence[str]) -> list[str]:
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise ModelError("by= takes the name of a column of the data, or a list of names.")
    return list(dict.fromkeys(map(str, names)))


def collector_by(
    collect: Callable[[Rows], list[Scored]], by: Sequence[str]
) -> Callable[[Table, Rows], Collected]:
    def beside(table: Table, rows: Rows) -> Collected:
        used = np.flatnonzero(rows.weights)
        return collect(rows), tuple([_series(table.columns[name]).iloc[used]] for name in by)

    return beside


def _series(column: Column) -> pd.Series:
    if isinstance(column, Factor) and column.origin == "logical":  # which may have missing values
        column = replace(column, origin="declared")
    return to_pandas(column, floats=False)


def actual_vs_expected(collected: Collected | None, by: Sequence[str], bins: int) -> pd.DataFrame:
    """Of the groups that occur."""
    scored, columns = collected or ([], ())
    rows = Scored.joined(scored)
    grouped = [_groups(parts, rows.volume, bins) for parts in columns]
    sizes = [len(labels) for _, labels in grouped]
    codes, found = pd.factorize(np.ravel_multi_index([c for c, _ in grouped], sizes), sort=True)
    table, cells = with_rates(rows.totals(codes)), np.unravel_index(found, sizes)
    table["ratio"] = table["actual"] / table["expected"]
    labels = [pd.Index(names).take(at) for (_, names), at in zip(grouped, cells, strict=True)]
    index = pd.MultiIndex.from_arrays(labels, names=by)
    return table.set_axis(index if len(by) > 1 else labels[0].rename(*by))


def _groups(parts: Sequence[pd.Series], weights: Array, bins: int) -> tuple[Array, list[Label]]:
    column = pd.concat(parts, ignore_index=True)
    known = column.notna().to_numpy()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiuM" and known.any():
        values = column[known].to_numpy()
        bands, codes = Bands.of(values, weights[known], bins), np.zeros(len(column), np.intp)
        codes[known], labels = bands.codes(values), bands.labels
    else:
        codes, levels = pd.factorize(column, sort=True)
        labels = list(levels)
    return np.where(known, codes, len(labels)), labels + [MISSING] * (not known.all())
