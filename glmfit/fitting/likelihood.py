"""The log-likelihood as a sum over chunks of rows: coefficients -> value, score, information."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from glmfit.chunks import Source
from glmfit.design import Block, Design, Information, Rows
from glmfit.families.linked import RowTerms
from glmfit.fitting.batches import Batch, shuffled_batches
from glmfit.fitting.cost import information_cost
from glmfit.fitting.initial import Guesses
from glmfit.fitting.rank import is_sound, orthogonalize
from glmfit.fitting.separation.escape import Escapes
from glmfit.solvers import Point
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property

LONGEST_MOVE = 5.0  # of η in one step: a row's weight can change 150-fold over it


class Limit(NamedTuple):
    """A fit followed to infinity along a direction, where the rows that it moves drop out."""

    design: Any
    direction: Array  # as coefficients of cells
    threshold: float  # a margin above this is no rounding error


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Up to terms that are free of the coefficients, and for a dispersion of 1."""

    data: Source
    design: Design
    family: Any  # a LinkedFamily
    limit: Limit | None = None
    fixed: Array | None = None  # a mask of the coefficients that stay where they are
    extra_terms: Callable[[RowTerms, Array, Array, str | None], RowTerms] | None = None
    _constant: dict[str, Information] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        if information and self.is_canonical:
            information = "expected"
        known = self._constant.get(information or "")
        kind, z = None if known else information, self.design.spread(coefficients)

        def sums(rows: Rows) -> tuple[Any, ...]:
            block = self.design.block(rows)
            terms = self.terms(rows, self.predictor(block, rows, z), kind)
            gram = None if terms.information is None else block.gram(terms.information)
            return terms.value, terms.magnitude, terms.pearson, block.transposed(terms.score), gram

        table = self.design.layout.table if kind else self.design.layout.cells
        value, magnitude, pearson, score, gram = self.data.total(sums, table)
        score = self.design.collect(score)
        if self.fixed is not None:
            score[self.fixed] = 0
        if kind and np.isfinite(value):
            known = self.assemble(gram)
            if kind == "expected" and self.has_constant_information:
                self._constant[kind] = known
        unit = pearson / self.data.totals.rows if self.estimates_dispersion else self._unit
        return Point(
            coefficients, float(value), score, known, magnitude, unit, pearson, information
        )

    def scores(self, part: Likelihood, points: list[Array]) -> Array:
        """The score at each of several points of a submodel, in one pass."""
        z = np.array(list(map(part.design.spread, points)))

        def sums(rows: Rows) -> Array:
            etas = self.predictor(part.design.block(rows), rows, z)
            scores = [self.terms(rows, eta, None).score for eta in etas]
            return self.design.block(rows).transposed(np.array(scores))

        return np.array(list(map(self.design.collect, self.data.total(sums))))

    def predictor(self, block: Block, rows: Rows, z: Array) -> Array:
        eta = block.times(z)
        if rows.offset is not None:
            eta += rows.offset
        return eta

    def eta(self, rows: Rows, coefficients: Array) -> Array:
        return self.predictor(self.design.block(rows), rows, self.design.spread(coefficients))

    def fitted_eta(self, rows: Rows, coefficients: Array) -> Array:
        """η, which is infinite for the rows that have escaped."""
        eta = self.eta(rows, coefficients)
        if self.limit:
            escaped = self.escaped(rows)
            eta[escaped] = self.family.sides(rows.t[escaped]) * np.inf
        return eta

    def unit_deviance(self, rows: Rows, eta: Array) -> Array:
        return self.family.unit_deviance(rows.t, eta)

    def outer(self, score: Array, divisor: Any) -> Any:
        """Weights for the Gram matrix of the rows' scores."""
        return score**2 / divisor

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        """Rows of sums over each predictor's columns, as sums for the coefficients."""
        return sums[0]

    def terms(self, rows: Rows, eta: Array, kind: str | None) -> RowTerms:
        """Rows that do not count are moved to a harmless η, in place."""
        weight = self.weight(rows)
        if weight is not None and not weight.all():
            eta[weight == 0] = self.family.harmless_eta
        terms: RowTerms = self.family.terms(rows.t, eta, weight, kind)
        if self.extra_terms and np.isfinite(terms.value):
            return self.extra_terms(terms, eta, rows.weights if weight is None else weight, kind)
        return terms

    def weight(self, rows: Rows) -> Array | None:
        """The prior weights, with zeros where the limit has removed a row."""
        return rows.weights * ~self.escaped(rows) if self.limit else rows.weight

    def safe_share(self, coefficients: Array, step: Array) -> float:
        """A trust region on the scale of η. It costs a pass only if the step is a long one."""
        # Working columns lie within [-1, 1], so a step's entries are on that scale already.
        is_short = abs(step).max(initial=0.0) <= LONGEST_MOVE
        if is_short or self.family.is_bounded or self.is_quadratic:
            return 1.0
        z, change = self.design.spread(coefficients), self.design.spread(step)

        def longest(rows: Rows) -> list[float]:
            block = self.design.block(rows)
            eta = self.predictor(block, rows, z)
            move, distance = self.escapes.risks(rows, eta, block.times(change))
            counted = (rows.weights > 0) & ~(self.escaped(rows) if self.limit else np.False_)
            # A row that is far out may come all the way back, or go as far again.
            return [(counted * move / np.maximum(distance, LONGEST_MOVE)).max(initial=1.0)]

        return float(1 / max(self.data.total(longest)))

    def assemble(self, gram: Array) -> Information:
        information = self.design.information(gram)
        return information if self.fixed is None else information.without(self.fixed)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def columns(self) -> Design:
        """The design of one linear predictor."""
        return self.design

    def with_columns(self, design: Design) -> Self:
        return type(self)(self.data, design, self.family)

    @cached_property
    def central_eta(self) -> float:
        """The linear predictor of about the mean response."""
        totals = self.data.totals
        return float(self.family.central_eta(totals.statistic / totals.weight, totals.rows))

    @property
    def guesses(self) -> Guesses:
        return Guesses(self)

    @property
    def escapes(self) -> Escapes:
        return Escapes(self)

    def start(self) -> Array:
        return self.guesses.constant()

    def is_sound(self, information: Information) -> bool:
        return is_sound(self.design, information)

    def reconditioned(self, b: Array) -> tuple[Self, Array]:
        """The same model and point, in columns that are well conditioned under its weights."""

        def weights(rows: Rows) -> Array:
            return np.asarray(self.terms(rows, self.eta(rows, b), "expected").information)

        design, _ = orthogonalize(self.design, self.data, weights, self.fixed)
        if design is self.design:
            return self, b
        return self.replace(design=design), design.from_plain(self.design.to_plain(b))

    @cached_property
    def is_canonical(self) -> bool:
        return bool(self.family.is_canonical) and self.extra_terms is None

    @cached_property
    def estimates_dispersion(self) -> bool:
        return bool(self.family.family.estimates_dispersion)

    @cached_property
    def has_constant_information(self) -> bool:
        return bool(self.family.has_constant_weight) and self.extra_terms is None

    @property
    def is_quadratic(self) -> bool:
        """Whether one Newton step is exact from anywhere."""
        return self.is_canonical and self.has_constant_information

    @cached_property
    def information_cost(self) -> float:
        return 1.0 if self.has_constant_information else information_cost(self.design, self.data)

    @cached_property
    def _unit(self) -> float:
        return min(1.0, self.data.totals.weight / self.data.totals.rows)

    def support(self, information: Information) -> float:
        diag = information.diag()
        if not diag.size or not diag.min() > 0:
            return 1e-3
        rows = self.data.totals.rows * diag.min() / diag.max()
        return float(
            max(rows if self.estimates_dispersion else min(rows, diag.min() / self._unit), 1e-3)
        )

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Batch]:
        return shuffled_batches(self.data, self._score_of, size, random)

    def _score_of(self, rows: Rows, coefficients: Array) -> Array:
        terms = self.terms(rows, self.eta(rows, coefficients), None)
        score = self.design.collect(self.design.block(rows).transposed(terms.score))
        return score if self.fixed is None else score * ~self.fixed

    def escaped(self, rows: Rows) -> Array:
        assert self.limit is not None
        design, direction, threshold = self.limit
        return self.escapes.margins(rows, design.block(rows).times(direction)) > threshold
