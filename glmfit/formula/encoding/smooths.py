"""A smooth's basis and penalty: surveyed, frozen, centred, and evaluated on any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from glmfit.chunks import in_order
from glmfit.errors import DataError
from glmfit.formula.encoding.columns import Encoding
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.encoding.splines import Spline
from glmfit.formula.parsing.groupings import Term
from glmfit.formula.parsing.smooths import arguments
from glmfit.formula.parsing.syntax import Expression
from glmfit.formula.parsing.terms import Formula
from glmfit.formula.transforms.smooths import By, Margin, Smoothed
from glmfit.support.arrays import Array
from glmfit.tables.values import Basis
lazy from glmfit.formula.encoding.frame import Frame

type Total = Callable[[Callable[[Frame], Array]], Array]  # sums a function over all the rows
MOST_DISTINCT = 1_000_000
CACHED_NUMBERS = 50_000
LEAST_GAP = 1e-9  # between knots, as a share of their span


def distinct(x: Array) -> Array:
    """Sorted. Of very many, the ends and those of least hash, whatever batches they came in."""
    x = np.unique(x)
    if len(x) <= MOST_DISTINCT:
        return x
    hashes = pd.util.hash_array(x + 0.0)
    hashes[[0, -1]] = 0
    return x[hashes <= np.partition(hashes, MOST_DISTINCT - 1)[MOST_DISTINCT - 1]]


@dataclass(frozen=True)
class Distinct:
    """The values that a smooth's arguments take in some rows. Those of two sets of rows add up."""

    values: list[Array]
    margins: tuple[Margin, ...]
    by: By

    @classmethod
    def of(cls, value: Smoothed, rows: Array | None) -> Distinct:
        used = value.columns if rows is None else [x[rows] for x in value.columns]
        return cls([distinct(x) for x in used], value.margins, value.by)

    def __add__(self, other: Distinct) -> Distinct:
        pairs = zip(self.values, other.values, strict=True)
        return replace(self, values=[distinct(np.concatenate(pair)) for pair in pairs])


@dataclass(frozen=True, eq=False)
class Smooth:
    """The products of its splines' functions, in which each spline's penalty is diagonal.

    Unless it multiplies a number, it sums to 0 over the training rows: it lacks the constant, and
    its other columns are less their `centres`. By an ordered factor, the first level has no copy.
    """

    arguments: tuple[str, ...]
    splines: tuple[Spline, ...]
    by: By
    centres: Array

    @classmethod
    def freeze(cls, expression: Expression, seen: Distinct) -> Smooth:
        names = [argument.text for argument in arguments(expression)[0]]
        splines = tuple(
            Spline.at(_knots(x, margin, f"{name} in {expression.text}"), margin.is_cyclic)
            for name, x, margin in zip(names, seen.values, seen.margins, strict=True)
        )
        size = prod(len(spline.values) for spline in splines) - (seen.by != "number")
        return cls(tuple(names), splines, seen.by, np.zeros(size))

    @property
    def is_centred(self) -> bool:
        return self.by != "number"

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(str(j + 1) for j in range(len(self.centres)))

    @cached_property
    def penalties(self) -> Array:
        """The diagonal of each spline's penalty, a row each."""
        grids = np.meshgrid(*(spline.roughness for spline in self.splines), indexing="ij")
        return np.reshape(grids, (len(grids), -1))[:, int(self.is_centred) :]

    def columns(self, xs: Sequence[Array]) -> Array:
        """A row for each."""
        columns, centres = np.empty((len(self.labels), len(xs[0]))), self.centres[:, None]
        with np.errstate(all="ignore"):  # for rows that are to be dropped or refused
            self._by_tile(xs, lambda rows, tile: np.subtract(tile, centres, out=columns[:, rows]))
        return columns

    def totals(self, xs: Sequence[Array], counts: Array) -> Array:
        """The sum of each column before it is centred."""
        zeros = np.zeros(len(self.labels))
        return sum(self._by_tile(xs, lambda rows, tile: tile @ counts[rows]), zeros)

    def _by_tile(self, xs: Sequence[Array], use: Callable[[slice, Array], Array]) -> list[Array]:
        length = max(CACHED_NUMBERS // len(self.labels), 256)

        def on_tile(first: int) -> Array:
            rows = slice(first, first + length)
            margins = (spline(x[rows]) for spline, x in zip(self.splines, xs, strict=True))
            return use(rows, reduce(_products, margins)[int(self.is_centred) :])

        return list(in_order(on_tile, range(0, len(xs[0]), length)))


def frozen(formula: Formula, seen: Sequence[object], total: Total) -> dict[int, Smooth]:
    """Each variable that is a smooth. Centring them takes one more pass over the rows."""
    bases = {
        v: Smooth.freeze(formula.variables[v], values)
        for v, values in enumerate(seen)
        if isinstance(values, Distinct)
    }
    centred = {v: basis for v, basis in bases.items() if basis.is_centred}
    if not centred:
        return bases

    def sums(frame: Frame) -> Array:
        rows = slice(None) if frame.kept is None else frame.kept
        counts = frame.roles.get("freq_weights", np.ones(frame.table.count))[rows]
        each = (
            basis.totals(cast(Basis, frame.values[v])[rows].columns, counts)
            for v, basis in centred.items()
        )
        return np.concatenate([[counts.sum()], *each])

    ends = np.cumsum([1, *(len(basis.labels) for basis in centred.values())])
    count, *totals = np.split(total(sums), ends[:-1])
    return bases | {
        v: replace(centred[v], centres=own / count) for v, own in zip(centred, totals, strict=True)
    }


class SmoothTerm(NamedTuple):
    """One function in the model: a smooth, or its copy for one level of `by`."""

    name: str
    basis: Smooth
    columns: Array
    term: Term  # the smooth's variable, and then any `by`
    level: int | None = None

    @classmethod
    def each(
        cls, formula: Formula, term: Term, basis: Smooth, at: slice, by: Encoding
    ) -> list[SmoothTerm]:
        function = "te" if formula.variables[term[0]].calls("te") else "s"
        name = formula.term_name(term).replace(
            formula.variables[term[0]].text, f"{function}({', '.join(basis.arguments)})", 1
        )
        columns, size = np.arange(at.start, at.stop), len(basis.labels)
        rows = columns.reshape(size, -1).T if term[-1] < term[0] else columns.reshape(-1, size)
        if not isinstance(by, Levels):
            return [cls(name, basis, columns, term)]
        copies = enumerate(rows, basis.by == "ordered")
        return [cls(f"{name}[{by.labels[k]}]", basis, own, term, k) for k, own in copies]


def _products(left: Array, right: Array) -> Array:
    return (left[:, None] * right).reshape(-1, left.shape[1])


def _knots(x: Array, margin: Margin, name: str) -> Array:
    """At evenly spaced quantiles of the distinct values, which are given in order."""
    if margin.period:
        start, end = margin.period
        x = np.union1d(
            np.where((x < start) | (x > end), start + (x - start) % (end - start), x), margin.period
        )
    k = min(margin.k, len(x)) if margin.is_default else margin.k
    if len(x) < max(k, margin.least_k):
        raise DataError(
            f"{name} has only {len(x)} distinct value{'s' * (len(x) > 1)} in the rows used, too "
            + (
                "few to smooth. Enter it as a plain term or a factor."
                if len(x) < margin.least_k
                else f"few for k={k}. Lower k to {len(x)}, or leave it out."
            )
        )
    ranks = np.linspace(0, len(x) - 1, k)
    below = np.minimum(ranks.astype(int), len(x) - 2)
    share = ranks - below
    knots: Array = (1 - share) * x[below] + share * x[below + 1]
    if not np.diff(knots).min() > LEAST_GAP * np.ptp(knots):
        raise DataError(
            f"{name} has values too unevenly spread to smooth: they run from {x[0]:g} to "
            f"{x[-1]:g}, yet some knots all but coincide. Take its logarithm, or round it."
        )
    return knots
