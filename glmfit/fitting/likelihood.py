"""The log-likelihood as a sum over chunks of rows: coefficients -> value, score, information."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import isfinite, prod
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from glmfit.chunks import Source
from glmfit.design import (
    NO_INFORMATION,
    Block,
    DenseInformation,
    Design,
    GroupEffects,
    Information,
    Predictors,
    Rows,
)
from glmfit.fitting.batches import shuffled_batches
from glmfit.fitting.cost import information_cost
from glmfit.response_models import ResponseModel, RowTerms
from glmfit.solvers import Objective, Point
from glmfit.solvers.objective import Minibatch
from glmfit.support.arrays import Array, Matrix

LONGEST_MOVE = 5.0  # of η in one step: a row's weight can change 150-fold over it


class Limit(NamedTuple):
    """A fit followed to infinity along a direction, where the rows that it moves drop out."""

    design: Predictors
    direction: Array  # as coefficients of cells
    threshold: float  # a margin above this is no rounding error


def linear_predictor(response: ResponseModel, block: Block, rows: Rows, z: Array) -> Array:
    """η = X b + offset."""
    eta = block.times(z)
    if rows.offset is not None:
        response.add_offset(eta, rows.offset)
    if rows.further_offsets is not None:
        eta[1:] += rows.further_offsets.T
    return eta


@dataclass(frozen=True, eq=False)
class Likelihood(Objective):
    """Up to terms that are free of the coefficients, and for a dispersion of 1."""

    data: Source
    design: Predictors
    response: ResponseModel
    limit: Limit | None = None
    fixed: Array | None = None  # a mask of the coefficients that stay where they are
    extra_terms: Callable[[RowTerms, Array, Array, str | None], RowTerms] | None = None
    effects: tuple[GroupEffects, ...] = ()  # held as they are, and no part of any submodel
    _constant: dict[str, Information] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        if information and self.is_canonical:
            information = "expected"
        known = self._constant.get(information or "", NO_INFORMATION)
        kind, z = None if known else information, self.design.spread(coefficients)

        def sums(rows: Rows) -> tuple[float, float, float, Array, Array | None]:
            block = self.design.block(rows)
            terms = self.terms(rows, self.predictor(block, rows, z), kind)
            w = terms.information if isfinite(terms.value) else None
            gram = None if w is None else self.design.gram(block, w)
            return terms.value, terms.magnitude, terms.pearson, block.transposed(terms.score), gram

        table = self.design.layout.table if kind else self.design.layout.cells
        value, magnitude, pearson, score, gram = self.data.total(sums, table)
        score = self.design.collect(score)
        if self.fixed is not None:
            score[self.fixed] = 0
        if gram is not None and np.isfinite(value):
            known = self.assemble(gram)
            if kind == "expected" and not isfinite(known.diag().sum()):  # it would pass for a peak
                value = -np.inf
            if kind == "expected" and self.has_constant_information:
                self._constant[kind] = known
        unit = pearson / self.data.totals.rows if self.response.estimates_dispersion else self._unit
        return Point(
            coefficients, float(value), score, known, magnitude, unit, pearson, information
        )

    def scores(self, part: Likelihood, points: list[Array]) -> Array:
        """The score at each of several points of a submodel, in one pass."""
        z = np.vstack(list(map(part.design.spread, points)))
        shape = len(points), *self.response.shape, -1

        def sums(rows: Rows) -> Array:
            etas = self.predictor(part.design.block(rows), rows, z)
            scores = [self.terms(rows, eta, None).score for eta in etas.reshape(shape)]
            return self.design.block(rows).transposed(np.vstack(scores)).reshape(shape)

        return np.array(list(map(self.design.collect, self.data.total(sums))))

    def predictor(self, block: Block, rows: Rows, z: Array) -> Array:
        eta = linear_predictor(self.response, block, rows, z)
        for part in self.effects:
            self.response.add_offset(eta, part.of(rows))
        return eta

    def eta(self, rows: Rows, coefficients: Array) -> Array:
        return self.predictor(self.design.block(rows), rows, self.design.spread(coefficients))

    def terms(self, rows: Rows, eta: Array, kind: str | None) -> RowTerms:
        terms = self.response.terms(
            rows.t, *self.response.weighted(rows, eta), kind, self.escaped(rows)
        )
        if self.extra_terms and np.isfinite(terms.value):
            return self.extra_terms(terms, eta, self.weights(rows), kind)
        return terms

    def unit_deviance(self, rows: Rows, coefficients: Array) -> Array:
        """Each row's, for each unit of its weight."""
        eta, weight = self.response.weighted(rows, self.eta(rows, coefficients))
        each = self.response.unit_deviance(rows.t, eta, self.escaped(rows))
        return each if weight is rows.weight else each / rows.priors

    def escaped(self, rows: Rows) -> Array | None:
        """The margins that the limit has sent to infinity."""
        if self.limit is None:
            return None
        design, direction, threshold = self.limit
        return self.margins(rows, design.block(rows).times(direction)) > threshold

    def margins(self, rows: Rows, eta: Array) -> Array:
        return self.response.margins(rows.t, eta)

    def shortfall(self, rows: Rows, eta: Array) -> Array:
        return self.response.shortfall(rows.t, eta)

    def can_escape(self, rows: Rows) -> Array:
        generic = np.sqrt(np.arange(2, 2 + prod(self.response.shape)))
        return (self._margins_at(rows, generic) != 0) & (rows.weights > 0)

    def margin_forms(self, rows: Rows) -> Callable[[int], Array]:
        """For a predictor, its multiple in each of the rows' margins."""
        units = np.eye(prod(self.response.shape))
        return lru_cache(2)(lambda k: self._margins_at(rows, units[k]))

    def constraints(self, rows: Rows, escaping: Array, direction: Array) -> Matrix:
        """The escaping margins, as linear forms in the coefficients, near this direction."""
        x = self.design.single.sparse(rows.select(escaping.nonzero()[-1]))
        forms = map(self.margin_forms(rows), range(prod(self.response.shape)))
        return self.design.from_predictors([sparse.diags_array(f[escaping]) @ x for f in forms])

    def _margins_at(self, rows: Rows, eta: Array) -> Array:
        """Where every row has this η."""
        every = np.multiply.outer(eta.reshape(self.response.shape), np.ones(rows.count))
        return self.margins(rows, every)

    def drifting(self, rows: Rows, eta: Array, change: Array) -> Array:
        """The margins that this step, from this η, suggests are infinite or on their way."""
        moving, fitted = self.margins(rows, change) > 0.1, self.shortfall(rows, eta) < 1e-4
        nominated, escaped = self.can_escape(rows) & (moving | fitted), self.escaped(rows)
        return nominated if escaped is None else nominated | escaped

    def fitted_eta(self, rows: Rows, coefficients: Array) -> Array:
        """η, which is infinite for the rows that have escaped."""
        eta, escaped = self.eta(rows, coefficients), self.escaped(rows)
        return eta if escaped is None else self.response.at_limit(rows.t, eta, escaped)

    def fitted_mean(self, rows: Rows, eta: Array) -> Array:
        """At `fitted_eta`."""
        return self.response.mean(eta)

    @property
    def units(self) -> int | None:
        """The grouping whose levels are the independent terms of the sum, if rows are not."""
        return None

    def weights(self, rows: Rows) -> Array:
        """The prior weights, with zeros where the limit has removed a whole row."""
        return rows.weights

    def safe_share(self, coefficients: Array, step: Array) -> float:
        """A trust region on the scale of η. It costs a pass only if the step is a long one."""
        # Working columns lie within [-1, 1], so a step's entries are on that scale already.
        is_short = abs(step).max(initial=0.0) <= LONGEST_MOVE
        if is_short or self.response.is_bounded or self.is_quadratic:
            return 1.0
        z, change = self.design.spread(coefficients), self.design.spread(step)

        def longest(rows: Rows) -> list[float]:
            block = self.design.block(rows)
            eta = self.predictor(block, rows, z)
            move, distance = self.risks(rows, eta, block.times(change))
            escaped = self.escaped(rows)
            counted = (rows.weights > 0) & ~(np.False_ if escaped is None else escaped)
            # A row that is far out may come all the way back, or go as far again.
            return [(counted * move / np.maximum(distance, LONGEST_MOVE)).max(initial=1.0)]

        return float(1 / max(self.data.total(longest)))

    def assemble(self, gram: Array) -> DenseInformation:
        information = self.design.information(gram)
        return information if self.fixed is None else information.without(self.fixed)

    def replace(self, **changes: object) -> Self:
        return replace(self, **changes)  # type: ignore[arg-type]

    def with_columns(self, columns: Design) -> Self:
        return type(self)(self.data, self.design.over(columns), self.response)

    def keeping(self, kept: Array) -> Self:
        """The submodel of the masked columns."""
        return self.with_columns(self.design.single.keeping(kept))

    def without_terms(self) -> Likelihood:
        """The submodel of any intercepts."""
        layout = self.design.layout
        return self.keeping(np.isin(np.arange(layout.size), layout.intercepts))

    @property
    def doubt(self) -> str | None:
        """Why it would misjudge how much these data say, as when counts are not counts."""
        totals = self.data.totals
        whole_weights = not totals.fractional_weights if totals.weighted else None
        return self.response.doubt(not totals.fractional_responses, whole_weights)

    @property
    def is_free(self) -> Array:
        return np.ones(self.design.size, dtype=bool) if self.fixed is None else ~self.fixed

    @cached_property
    def is_canonical(self) -> bool:
        return self.response.is_canonical and self.extra_terms is None

    @cached_property
    def has_constant_information(self) -> bool:
        return self.response.has_constant_information and self.extra_terms is None

    @property
    def is_quadratic(self) -> bool:
        """Whether one Newton step is exact from anywhere."""
        return self.is_canonical and self.has_constant_information

    @cached_property
    def information_cost(self) -> float:
        if self.has_constant_information:
            return 1.0
        grams = len(self.response.pairs) / prod(self.response.shape)
        return 1 + (information_cost(self.design.single, self.data) - 1) * grams

    @cached_property
    def _unit(self) -> float:
        return min(1.0, self.data.totals.weight / self.data.totals.rows)

    def support(self, information: Information) -> float:
        diag = information.diag()
        if not diag.size or not diag.min() > 0:
            return 1e-3
        rows = self.data.totals.rows * diag.min() / diag.max()
        return float(
            max(
                rows if self.response.estimates_dispersion else min(rows, diag.min() / self._unit),
                1e-3,
            )
        )

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Minibatch]:
        return shuffled_batches(self.data, self._score_of, size, random)

    def _score_of(self, rows: Rows, coefficients: Array) -> Array:
        terms = self.terms(rows, self.eta(rows, coefficients), None)
        score = self.design.collect(self.design.block(rows).transposed(terms.score))
        return score if self.fixed is None else score * ~self.fixed

    # What is done one way for a single predictor, and another way for several.

    @abstractmethod
    def start(self) -> Array:
        """Coefficients that give every row about the mean response."""

    @property
    @abstractmethod
    def start_fits_mean(self) -> bool:
        """Whether `start` is the null model's fit, given an intercept and no offset."""

    @property
    def starts_from_responses(self) -> bool:
        return False

    def starts(self) -> list[Array]:
        """All that are worth trying, where there may be several peaks."""
        return [self.start()]

    def has_one_peak(self, information: Information) -> bool:
        """Whether so many rows stand behind every coefficient that no few can make a peak."""
        return self.support(information) >= 1000

    @property
    def central_eta(self) -> float:
        """A typical linear predictor."""
        return 0.0

    @property
    def central_weight(self) -> float:
        """A typical row's information."""
        return 0.25

    def first_point(self) -> Point:
        """A feasible one if possible, with its information."""
        return self(self.start(), "expected")

    @abstractmethod
    def is_sound(self, information: Information) -> bool:
        """Whether this information shows the columns to be independent, and keeps their digits."""

    def reconditioned(self, b: Array) -> tuple[Self, Array]:
        """The same model and point, in columns that are well conditioned under its weights."""
        return self, b

    @abstractmethod
    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        """How far each row moves in a way that it may lose by, and how far out it is already."""

    @abstractmethod
    def null_space(self, escaping: Callable[[Rows], Array]) -> Matrix:
        """The directions that move no margin but the escaping ones."""
