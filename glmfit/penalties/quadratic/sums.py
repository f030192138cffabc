"""The passes over rows: the likelihood to second order in all effects, and its third derivative."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.fitting import Likelihood
from glmfit.penalties.quadratic.groupings import Grouping
from glmfit.penalties.quadratic.pattern import Blocks, Pair, Pattern, Vector, binned, dot, plus
from glmfit.response_models import ResponseModel
from glmfit.response_models.interface import Curvature
from glmfit.support.arrays import Array, to_dense
from glmfit.support.forks import no_fork
lazy from glmfit.design.compiled import CompiledBlock

LARGE = 1e3  # the terms of a row's log-likelihood, as for counts in the hundreds


@dataclass
class Window:
    """Sums for a run of bins. A chunk of sorted rows then costs no more for there being many."""

    first: int
    values: Array
    count: int

    def whole(self) -> Array:
        if self.values.shape[-1] < self.count:
            whole = np.zeros((*self.values.shape[:-1], self.count))
            whole[..., self.first : self.first + self.values.shape[-1]] = self.values
            self.first, self.values = 0, whole
        return self.values

    def __add__(self, other: Window) -> Window:
        self.whole()[..., other.first : other.first + other.values.shape[-1]] += other.values
        return self


type Windows = tuple[Window, ...]


class Bins:
    """The level, or the cell, of each row of a chunk."""

    def __init__(self, index: Array, count: int) -> None:
        self.index, self.count, self.first = index.astype(np.intp), count, int(index.min())
        self.local = self.index - self.first
        self.length, steps = int(self.local.max()) + 1, np.diff(self.local, prepend=-1)
        is_in_runs = steps.min() >= 0 and steps.max() == 1 and 4 * self.length < len(index)
        self.starts = np.flatnonzero(steps) if is_in_runs else None
        self.runs = np.bincount(self.local)

    def sum(self, values: Array) -> Window:
        if self.starts is None:
            return Window(self.first, binned(self.local, values, self.length), self.count)
        return Window(self.first, np.add.reduceat(values, self.starts, axis=-1), self.count)

    def take(self, values: Array) -> Array:
        if self.starts is None:
            return values.take(self.index, axis=-1)
        return values[..., self.first : self.first + self.length].repeat(self.runs, axis=-1)


class PreparedRows:
    """What is read of some rows on every pass."""

    def __init__(self, sums: Sums, rows: Rows) -> None:
        self.each = sums.loadings.shape[1]  # effects of a column
        self.z = [_compact(grouping.columns(rows)) for grouping in sums.groupings]
        self.levels = [Bins(rows.groupings[each.code], each.levels) for each in sums.groupings]
        self.cells = {(j, j): bins for j, bins in enumerate(self.levels)}
        for (j, k), keys in sums.pattern.keys.items():
            found = keys.searchsorted(_keys(sums.groupings[j], sums.groupings[k], rows))
            self.cells[j, k] = Bins(found, len(keys))
        self.products = {(j, k): _compact(self.z[j][:, None] * self.z[k]) for j, k in self.cells}
        if self.z:
            self.columns = columns = sums.likelihood.design.single.cells
            self.slots, self.width = columns.slot_entries(rows), columns.layout.cells
            self.rows = rows.bare()

    @cached_property
    def x(self) -> Array:
        return self.columns.dense_part(self.rows)

    def times(self, effects: Vector) -> Iterator[Array]:
        """Each grouping's part of Z b, with a row for each of a column's effects."""
        for z, levels, b in zip(self.z, self.levels, effects, strict=False):
            yield _summed(z[:, None], levels.take(b).reshape(len(z), self.each, -1))

    def transposed(self, v: Array) -> Windows:
        pairs = zip(self.z, self.levels, strict=True)
        return tuple(levels.sum((z[:, None] * v).reshape(-1, z.shape[1])) for z, levels in pairs)

    def squares(self, w: Array) -> Windows:
        """Z'WZ for each pair of groupings, given each row's matrix over a column's effects."""
        return tuple(
            cells.sum((zz[:, None, :, None] * w[:, None]).reshape(len(zz) * len(w), -1, w.shape[2]))
            for zz, cells in zip(self.products.values(), self.cells.values(), strict=True)
        )

    def spread(self, pair: Pair, block: Array) -> Array:
        """Each row's z'Bz as a matrix over a column's effects, for a block of two groupings."""
        zz, each = self.products[pair], self.each
        by_column = block.reshape(len(zz), each, -1, each, block.shape[-1]).swapaxes(1, 2)
        taken = self.cells[pair].take(by_column.reshape(-1, each, each, block.shape[-1]))
        return _summed(zz.reshape(len(taken), 1, 1, -1), taken)

    def cross(self, j: int, w: Array) -> Window:
        """Z'WX for one grouping, as its columns by predictors by X's cells by levels."""
        levels, weighted = self.levels[j], (self.z[j][:, None, None] * w).reshape(-1, *w.shape[1:])
        sums = np.zeros((*weighted.shape[:2], self.width, levels.length))
        dense = sums[:, :, : self.columns.layout.slot_starts[0]]
        if self.rows.is_large and levels.starts is not None and dense.shape[2] > 1:
            for a, k in product(*map(range, weighted.shape[:2])):
                dense[a, k] = self._compiled.by_run(levels.runs, weighted[a, k])
        else:
            for cell, x in enumerate(self.x):
                dense[:, :, cell] = levels.sum(weighted * x).values
        for cells, x in self.slots:
            index = cells * levels.length + levels.local
            sums += binned(index, weighted * x, self.width * levels.length).reshape(sums.shape)
        return Window(levels.first, sums, levels.count)

    @cached_property
    def _compiled(self) -> CompiledBlock:
        with no_fork:
            from glmfit.design.compiled import CompiledBlock
        return CompiledBlock(self.columns, self.rows)

    def cross_times(self, j: int, coding: Array, block: Array) -> Array:
        """Each row's z'Bx for each predictor, where B is one grouping's block against X."""
        levels = self.levels[j]
        matrix = np.einsum(
            "pkc,apl->akcl", coding, block[..., levels.first :][..., : levels.length]
        )
        products = sum(
            matrix[:, :, c, levels.local] * x for c, x in [*enumerate(self.x), *self.slots]
        )
        return np.asarray(np.einsum("an,akn->kn", self.z[j], products))


class TaylorExpansion(NamedTuple):
    """The log-likelihood about some effects, for a dispersion of 1."""

    effects: Vector
    value: float
    magnitude: float  # of the terms that cancel in it
    score: Vector
    gram: Blocks
    height: float  # the size of the value where the rows were read

    def moved(self, pattern: Pattern, effects: Vector) -> TaylorExpansion:
        """As far as the second order tells."""
        step = plus(effects, self.effects, -1)
        score = plus(self.score, pattern.times(self.gram, step), -1)
        value = self.value + dot(step, plus(self.score, score)) / 2
        return self._replace(effects=effects, value=value, score=score)


@dataclass(frozen=True, eq=False)
class Sums:
    likelihood: Likelihood
    groupings: Sequence[Grouping]
    pattern: Pattern
    level: float = 0.0  # what a likelihood's own value exceeds that of `values` by
    quick_level: float = 0.0  # likewise for the sum of quick values
    is_precise: bool = False  # whether that value cancels too much to be used

    @classmethod
    def of(cls, likelihood: Likelihood, groupings: Sequence[Grouping]) -> Sums:
        pairs = list(combinations(range(len(groupings)), 2))

        def distinct(rows: Rows) -> tuple[list[Array], ...]:
            return tuple([pd.unique(_keys(groupings[j], groupings[k], rows))] for j, k in pairs)

        found = likelihood.data.total(distinct) if pairs else ()
        keys = [np.sort(pd.unique(np.concatenate(parts))) for parts in found]
        levels = [grouping.levels for grouping in groupings]
        return cls(likelihood, groupings, Pattern(levels, dict(zip(pairs, keys, strict=True))))

    def levelled(self, at: TaylorExpansion) -> tuple[Sums, TaylorExpansion]:
        """With values measured from the saturated model's."""
        if self.sums_deviance:
            return self, at
        if at.magnitude > LARGE * self.likelihood.data.count:
            precise = replace(self, is_precise=True)
            return precise, precise.expand(at.effects, "expected")

        def both(rows: Rows) -> tuple[float, float]:
            eta = self.eta(rows, at.effects)
            return self.values(rows, eta).sum(), self.values(rows, eta, is_quick=True).sum()

        value, quick = self.total(both)
        levelled = replace(self, level=at.value - value, quick_level=quick - value)
        return levelled, at._replace(value=value)

    def under(self, response: ResponseModel) -> Sums:
        if response is self.likelihood.response:
            return self
        return replace(self, likelihood=self.likelihood.replace(response=response))

    def chunk(self, rows: Rows) -> PreparedRows:
        owner, chunk = rows.scratch.get("effects", (None, None))
        if owner is not self.pattern:
            chunk = PreparedRows(self, rows)
            rows.scratch["effects"] = self.pattern, chunk
        return chunk

    @cached_property
    def loadings(self) -> Array:
        """Predictors by a column's effects."""
        response = self.likelihood.response
        return response.effect_loadings if self.groupings else np.zeros((prod(response.shape), 1))

    def eta(self, rows: Rows, effects: Vector) -> Array:
        return self.shifted(rows, self.likelihood.eta(rows, effects[-1][:, 0]), effects)

    def shifted(self, rows: Rows, fixed: Array, effects: Vector) -> Array:
        eta, response = fixed.copy(), self.likelihood.response
        for part in self.chunk(rows).times(effects):
            response.add_offset(eta, part.reshape(*response.effect_shape, -1))
        return eta

    def along(self, values: Array) -> Array:
        """A derivative in the predictors, as that in each of a column's effects."""
        return np.atleast_2d(values) if len(self.loadings) == 1 else self.loadings.T @ values

    def values(self, rows: Rows, eta: Array, is_quick: bool = False) -> Array:
        """Each row's log-likelihood, less the saturated one unless it `is_quick`."""
        response = self.likelihood.response
        eta, weight = response.weighted(rows, eta)
        if is_quick and not self.sums_deviance:
            each = response.row_values(rows.t, eta)
        else:
            each = response.unit_deviance(rows.t, eta, self.likelihood.escaped(rows)) / -2
        return each if weight is None else np.where(weight > 0, each, 0) * weight

    @property
    def sums_deviance(self) -> bool:
        """Whether each pass works out `values`, as no fixed `level` would give them."""
        response = self.likelihood.response
        return bool(
            self.is_precise
            or response.estimates_dispersion
            or response.estimated
            or self.likelihood.limit
        )

    def expand(self, effects: Vector, kind: str = "observed") -> TaylorExpansion:
        likelihood, design, own = self.likelihood, self.likelihood.design, self.pattern.own
        kind = "expected" if likelihood.is_canonical else kind

        def on_chunk(rows: Rows) -> tuple[float, float, Array, Array, Windows, Windows, Windows]:
            chunk, block, eta = self.chunk(rows), design.block(rows), self.eta(rows, effects)
            value, magnitude, score, information, _ = likelihood.terms(rows, eta, kind)
            assert information is not None
            if self.sums_deviance and np.isfinite(value):
                value = self.values(rows, eta).sum()
                magnitude = abs(value) + np.linalg.norm(score * eta) / 10
            fixed = value, magnitude, block.transposed(score), design.gram(block, information)
            if not own:
                return *fixed, (), (), ()
            pulls = np.array([self._applied(information, a[:, None]) for a in self.loadings.T])
            return (
                *fixed,
                chunk.transposed(self.along(score)),
                chunk.squares(self.along(pulls)),
                tuple(chunk.cross(j, pulls) for j in range(own)),
            )

        value, magnitude, score, square, scores, cells, crosses = self.total(on_chunk)
        gram = {pair: sums.whole() for pair, sums in zip(self._pairs, cells, strict=True)}
        for j, cross in enumerate(crosses):
            coded = np.tensordot(self._coding, cross.whole(), ((1, 2), (1, 2)))
            gram[j, own] = coded.swapaxes(0, 1)
        gram[own, own] = design.information(square).dense.to_dense()[..., None]
        return TaylorExpansion(
            effects, value - self.level, magnitude, self._vector(scores, score), gram, abs(value)
        )

    def variances(self, covariance: Blocks, rows: Rows) -> Array:
        """Each row's covariance matrix of its predictors, given that of the effects."""
        design, own, a = self.likelihood.design.single, self.pattern.own, self.loadings
        chunk, found = self.chunk(rows), np.zeros((len(a), len(a), rows.count))
        for j, k in chunk.cells:
            part = chunk.spread((j, k), covariance[j, k])
            part = part if j == k else part + part.swapaxes(0, 1)
            found += part if len(a) == 1 else np.einsum("ka,lb,abn->kln", a, a, part, optimize=True)
        if not covariance[own, own].any():
            return found
        for j, k in np.ndindex(own, chunk.each):
            block = covariance[j, own][k :: chunk.each]
            half = a[:, k, None, None] * chunk.cross_times(j, self._coding, block)
            found += half + half.swapaxes(0, 1)
        coding = self._coding.transpose(1, 2, 0)
        for j, k in np.ndindex(found.shape[:2]):
            found[j, k] += design.quadratic(
                rows, np.zeros(1), coding[j] @ covariance[own, own][..., 0], coding[k]
            )
        return found

    def determinant_slope(self, effects: Vector, covariance: Blocks) -> Vector:
        """The gradient of -log |H| / 2 in the effects: leverage times the third derivative."""
        likelihood, design = self.likelihood, self.likelihood.design

        def on_chunk(rows: Rows) -> tuple[Windows, Array]:
            chunk, leverage = self.chunk(rows), self.variances(covariance, rows)
            eta, escaped = self.eta(rows, effects), likelihood.escaped(rows)
            weighted = likelihood.response.weighted(rows, eta)
            slopes = likelihood.response.information_slopes(rows.t, *weighted, escaped)
            parts = (
                self._applied(*pair) for pair in zip(slopes, leverage, strict=True) if pair[1].any()
            )
            pull = sum(parts, np.zeros(leverage.shape[1:])).reshape(eta.shape) / -2
            return chunk.transposed(self.along(pull)), design.block(rows).transposed(pull)

        return self._vector(*self.total(on_chunk))

    def total[T](self, on_chunk: Callable[[Rows], T]) -> T:
        return self.likelihood.data.total(on_chunk, self.likelihood.design.layout.table)

    def _vector(self, random: Sequence[Window], cells: Array) -> Vector:
        return [*(sums.whole() for sums in random), self.likelihood.design.collect(cells)[:, None]]

    def _applied(self, information: Array | Curvature, vectors: Array) -> Array:
        """Each row's matrix over the predictors, times a vector."""
        if not callable(information):
            return information * vectors
        parts: list[Array | float] = [0.0] * len(vectors)
        for a, b in self.likelihood.response.pairs:
            entry = information(a, b)
            for near, far in {(a, b), (b, a)}:
                parts[near] = parts[near] + entry * vectors[far]
        return np.array(parts)

    @cached_property
    def _pairs(self) -> list[Pair]:
        return [*((j, j) for j in range(self.pattern.own)), *self.pattern.keys]

    @cached_property
    def _coding(self) -> Array:
        """Coefficients by predictors by cells."""
        design = self.likelihood.design
        parts = map(to_dense, design.by_predictor(np.eye(design.size)))
        return np.array([design.single.on_cells(part) for part in parts]).transpose(2, 0, 1)


def _compact(columns: Array) -> Array:
    """An intercept's, which are constant, then take no room in the cache."""
    first = columns[..., :1].copy()
    return np.broadcast_to(first, columns.shape) if (columns == first).all() else columns


def _summed(left: Array, right: Array) -> Array:
    """The sum of products along the first axis. `right` is overwritten."""
    right *= left
    return right[0] if len(right) == 1 else right.sum(axis=0)


def _keys(first: Grouping, second: Grouping, rows: Rows) -> Array:
    return rows.groupings[first.code].astype(np.int64) * second.levels + rows.groupings[second.code]
