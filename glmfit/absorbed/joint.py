"""The likelihood of the slopes and the effects together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glmfit.absorbed.connections import Stayers
from glmfit.absorbed.information import JointInformation, Links
from glmfit.absorbed.levels import AbsorbedLevels, LevelSums
from glmfit.chunks import Source
from glmfit.design import Design, Direction, Information, Rows
from glmfit.fitting.glm_likelihood import GlmLikelihood
from glmfit.solvers import Point
from glmfit.support.arrays import Array, to_dense

AT_ONCE = 4  # columns
type JointGram = tuple[Array, LevelSums, list[Links]]


class JointDesign:
    """[X D], as a likelihood needs it. X has an intercept, so that it can be centred."""

    def __init__(self, slopes: Design, levels: AbsorbedLevels, stayers: Stayers | None) -> None:
        self.slopes, self.levels, self.stayers = slopes, levels, stayers
        self.layout, self.position = slopes.layout, slopes.position
        self.size = slopes.size + levels.size

    def block(self, rows: Rows) -> JointBlock:
        return JointBlock(self, rows)

    def spread(self, b: Array) -> Array:
        """For a vector, or for each row of a matrix."""
        p = self.slopes.size
        return np.concatenate([self.slopes.spread(b[..., :p].T).T, b[..., p:]], axis=-1)

    def collect(self, sums: tuple[Array, LevelSums]) -> Array:
        return np.concatenate([self.slopes.collect(sums[0]), sums[1].table[:, 0]])

    def gram(self, block: JointBlock, w: Array) -> JointGram:
        return block.gram(w)

    def information(self, gram: JointGram) -> JointInformation:
        square, sums, links = gram
        totals = sums.table[:, 0].copy()  # the intercept's
        if self.stayers:
            codes = self.stayers.codes
            links = [*links, Links(codes, totals[codes[0]], links[0].is_large)]
        square = self.slopes.information(square).to_dense()
        return JointInformation(self.levels, square, sums.table, totals, links)

    def weighted_by(self, data: Source, weights: Callable[[Rows], Array]) -> JointInformation:
        return self.information(data.total(lambda rows: self.block(rows).gram(weights(rows))))

    def from_plain(self, b: Array) -> Array:
        return b

    def in_model(self, b: Array) -> Direction:
        """The intercept goes to the first factor's effects."""
        slopes, effects = self.slopes.to_model @ b[: self.slopes.size], b[self.slopes.size :].copy()
        effects[self.levels.parts[0]] += slopes[0]
        return Direction(slopes[1:], self.levels.by_group(effects))

    @cached_property
    def units(self) -> Array:
        """Each column of X, as coefficients of cells."""
        return np.ascontiguousarray(to_dense(self.slopes.coding).T)


class JointBlock:
    def __init__(self, design: JointDesign, rows: Rows) -> None:
        self.design, self.rows, self.slopes = design, rows, design.slopes.block(rows)

    def times(self, z: Array) -> Array:
        cells = self.design.layout.cells
        eta = self.slopes.times(z[..., :cells])
        return self.design.levels.add_to(eta, self.rows, z[..., cells:])

    def transposed(self, v: Array) -> tuple[Array, LevelSums]:
        return self.slopes.transposed(v), LevelSums(self.design.levels, self.rows, v)

    def gram(self, w: Array) -> JointGram:
        design, rows = self.design, self.rows
        sums = LevelSums(design.levels, rows, w, self._columns, design.slopes.size)
        links = Links(design.levels.codes(rows), w, rows.is_large)
        if design.stayers:
            moving = np.flatnonzero(design.stayers.moves[links.codes[0]])
            links = Links([codes[moving] for codes in links.codes], w[moving], rows.is_large)
        return self.slopes.gram(w), sums, [links] * (len(links.codes) > 1)

    def _columns(self) -> Iterator[Array]:
        units = self.design.units
        return (self.slopes.times(units[j : j + AT_ONCE]) for j in range(0, len(units), AT_ONCE))


@dataclass(frozen=True, eq=False)
class JointLikelihood(GlmLikelihood):
    """It is followed to infinity along its `drifts`. A row that one moves by over ½ drops out."""

    design: JointDesign  # type: ignore[assignment]
    drifts: tuple[Array, ...] = ()

    information_cost = 1.0

    def moves(self, rows: Rows, direction: Array) -> Array:
        """How fast each row's margin grows."""
        return self.response.margins(rows.t, self.design.block(rows).times(direction))

    def escaped(self, rows: Rows) -> Array | None:
        if not self.drifts:
            return None
        drifts, escaped = rows.scratch.get("escaped", (None, None))
        if drifts is not self.drifts:
            escaped = np.logical_or.reduce([self.moves(rows, z) > 0.5 for z in self._spread_drifts])
            rows.scratch["escaped"] = self.drifts, escaped
        return escaped

    def first_point(self) -> Point:
        """Under a log link, a sweep of iterative proportional fitting is cheap and comes close."""
        if self.response.link.known_as != "log" or self.response.is_bounded:
            return super().first_point()
        b, design = self.start(), self.design
        for k, part in enumerate(design.levels.parts):
            z, factor = design.spread(b), design.levels.only(k)

            def sums(rows: Rows, z: Array = z, factor: AbsorbedLevels = factor) -> LevelSums:
                mean = np.exp(design.block(rows).times(z) + rows.offsets)
                return LevelSums(factor, rows, self.weights(rows), lambda: [[rows.t, mean]], 2)

            ratios = np.log(np.divide(*self.data.total(sums).table.T))
            b[design.slopes.size :][part] = np.nan_to_num(ratios, posinf=0, neginf=0)
        point = self(b, "expected")
        return point if point.is_feasible else super().first_point()

    def support(self, information: Information) -> float:
        """The decrement is a sum over the levels, so its bound grows with their number."""
        return max(super().support(information), self.design.levels.size / 100)

    def holding(self, slopes: Array) -> Self:
        return self.replace(fixed=np.isin(np.arange(self.design.size), slopes))

    def reconditioned(self, b: Array) -> tuple[Self, Array]:
        return self, b

    @cached_property
    def _spread_drifts(self) -> list[Array]:
        return list(map(self.design.spread, self.drifts))
