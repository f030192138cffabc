"""Conditional logistic regression: the likelihood of which rows of each set are its cases."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glmfit.chunks import Memory
from glmfit.design import Columns, DenseInformation, Design, Information, Layout, Rows
from glmfit.design.information import NO_INFORMATION, check_size
from glmfit.errors import DataError
from glmfit.fitting.conditional.matched_sets import SetBatch, batches, cumulants
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.rank import ALIASED, is_sound, orthogonalize
from glmfit.response_models import ResponseModel, RowTerms
from glmfit.solvers import Point
from glmfit.support.arrays import Array, Matrix


class Sets(Memory):
    """Rows in matched sets. They come as one chunk, so that no set is ever split."""

    def __init__(self, rows: Rows, grouping: int) -> None:
        super().__init__(rows)
        self.grouping, self.of = grouping, rows.groupings[grouping]
        trials = (rows.weights > 0) * (1.0 if rows.trials is None else rows.trials)
        counts = np.array([rows.y, 1 - rows.y]) * trials
        whole = np.rint(counts)
        if (abs(counts - whole) > 1e-6).any():
            raise DataError(
                "strata() needs whole numbers of cases and controls. Give a response of 0 and 1, "
                "or cbind(cases, controls)."
            )
        has_case, has_control = (np.bincount(self.of, count) > 0 for count in whole)
        self.is_present, self.is_informative = has_case | has_control, has_case & has_control
        self.cases, self.controls = whole.astype(np.intp) * self.is_informative[self.of]
        self.trials = np.maximum(trials, 1)
        self.weights = rows.weights / self.trials

    @cached_property
    def batches(self) -> list[SetBatch]:
        return list(batches(self.of, self.cases, self.controls))

    @cached_property
    def counted(self) -> Array:
        return self.cases + self.controls > 0

    def leaders(self, among: Array) -> Array:
        """One masked row of each set leads the others. A row outside the mask leads itself."""
        leader = np.zeros(len(self.is_present), np.intp)
        leader[self.of[among]] = np.flatnonzero(among)
        return np.where(among, leader[self.of], np.arange(self.count))

    def rivals(self, eta: Array) -> Array:
        """For a case, the control of its set with the highest η; for a control, the lowest case."""

        def highest(values: Array, among: Array) -> Array:
            top = np.full(len(self.is_present), -np.inf)
            np.maximum.at(top, self.of[among], values[among])
            row, at = np.zeros(len(top), np.intp), among & (values == top[self.of])
            row[self.of[at]] = np.flatnonzero(at)
            return row[self.of]

        is_case = self.cases > 0
        return np.where(is_case, highest(eta, self.controls > 0), highest(-eta, is_case))

    @cached_property
    def sides(self) -> Array:
        """1 for a row of cases alone, -1 for one of controls alone, and otherwise 0."""
        return np.sign(self.cases) - np.sign(self.controls)

    def chunks(self, table: int = 0) -> list[Rows]:
        return [self.rows]

    def total_of_samples(self, size: int, function: Callable[[Memory], object]) -> None:  # type: ignore[override]
        """A sample of rows would break up the sets."""

    def mapped(self, function: Callable[[Rows], Rows]) -> Sets:
        """The function may change the columns and the offset."""
        mapped = Sets.__new__(Sets)
        vars(mapped).update(vars(self), rows=function(self.rows))
        return mapped


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood(Likelihood):
    """Its columns are differences within sets, so one that is constant in each is plainly 0."""

    data: Sets
    design: Design
    _fitted: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, sets: Sets, layout: Layout, response: ResponseModel) -> ConditionalLikelihood:
        check_size(sets.count, layout.size, "The columns of a conditional likelihood")
        x, own = _columns(Design(layout), sets.rows), sets.rows.numbers.compacted().arrays
        x = x[np.argsort(Design(layout).columns)]
        sizes = abs(x).max(axis=1)
        x -= x[:, sets.leaders(sets.counted)]
        x[abs(x).max(axis=1) <= ALIASED * sizes] = 0  # differences that are only rounding
        # After the formula's own numbers, which a prediction for these rows still reads.
        numbers = Columns([*own, *x], slice(0, sets.count))
        sets = sets.mapped(lambda rows: replace(rows, numbers=numbers))
        differences = Layout({j: len(own) + j for j in range(len(x))}, [], len(x))
        return cls(sets, Design(differences, sets.extents), response)

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        eta, size = self.eta(self.data.rows, coefficients), self.design.size
        value, score, square = 0.0, np.zeros(size), np.zeros((size, size))
        for batch, change in zip(self._batches, self._changes, strict=True):
            weights = self.data.weights[batch.rows[0]]
            found = cumulants(batch, eta, change if information else change[:, :0], weights)
            value += found.log_probability @ weights
            score -= np.einsum("ijs,is->j", change, found.flipped * weights)
            square += found.covariance if information else 0
        known: Information = NO_INFORMATION
        if information and np.isfinite(value):
            dense = DenseInformation.of_square(square)
            known = dense if self.fixed is None else dense.without(self.fixed)
        if self.fixed is not None:
            score[self.fixed] = 0
        magnitude, kind = abs(value) + self.data.totals.weight, information and "expected"
        return Point(coefficients, float(value), score, known, magnitude, self._unit, 0.0, kind)

    def _by_row(self, eta: Array) -> tuple[Array, Array]:
        """Each trial's residual, and its share of the log-likelihood of its set."""
        rows, residuals, shares = [np.zeros(0, np.intp)], [np.zeros(0)], [np.zeros(0)]
        for batch in self._batches:
            length, count = batch.rows.shape
            found = cumulants(batch, eta, np.zeros((length, 0, count)), np.ones(count))
            is_real = abs(batch.sign)
            rows.append(batch.rows.ravel())
            residuals.append((-batch.sign * found.flipped).ravel())
            shares.append((is_real * found.log_probability / is_real.sum(axis=0)).ravel())
        residual, share = (
            np.bincount(np.concatenate(rows), np.concatenate(parts), len(eta)) / self.data.trials
            for parts in (residuals, shares)
        )
        return residual, share

    def terms(self, rows: Rows, eta: Array, kind: str | None) -> RowTerms:
        """The scores mean something only in their sums over whole sets."""
        if kind:
            raise self.response.lacks("A row's information", "")
        residual, share = self._by_row(eta)
        value = float(share @ rows.weights)
        return RowTerms(value, abs(value), residual * rows.weights, None)

    def unit_deviance(self, rows: Rows, coefficients: Array) -> Array:
        return -2 * self._by_row(self.eta(rows, coefficients))[1]

    def fitted_eta(self, rows: Rows, coefficients: Array) -> Array:
        """The log odds of being a case, given how many the set has, for any chunk of the rows."""
        whole, key = self.data.rows, coefficients.tobytes()
        if key not in self._fitted:
            residual = self._by_row(self.eta(whole, coefficients))[0]
            with np.errstate(divide="ignore"):
                self._fitted[key] = np.log((whole.y - residual) / (1 - whole.y + residual))
        if whole.position is None or rows.position is None:
            return self._fitted[key][rows.numbers.rows].copy()
        return self._fitted[key][whole.position.searchsorted(rows.position)]

    def fitted_mean(self, rows: Rows, eta: Array) -> Array:
        return np.where(rows.weights > 0, self.response.link.inverse(eta), np.nan)

    @property
    def units(self) -> int:
        return self.data.grouping

    @cached_property
    def _batches(self) -> list[SetBatch]:
        sets, escaped = self.data, self.escaped(self.data.rows)
        if escaped is None:
            return sets.batches
        return list(batches(sets.of, sets.cases * ~escaped, sets.controls * ~escaped))

    @cached_property
    def _changes(self) -> list[Array]:
        x = _columns(self.design, self.data.rows)
        return [
            np.ascontiguousarray((x.take(b.rows, axis=1) * b.sign).swapaxes(0, 1))
            for b in self._batches
        ]

    information_cost = 1.0
    start_fits_mean = False

    def start(self) -> Array:
        return np.zeros(self.design.size)

    def is_sound(self, information: Information) -> bool:
        return is_sound(self.design, information.dense)

    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        return abs(change), abs(eta)

    # Separation: a direction along which no control of a set rises above any of its cases.

    def margins(self, rows: Rows, eta: Array) -> Array:
        return self.data.sides * (eta - eta[self.data.rivals(eta)])

    def shortfall(self, rows: Rows, eta: Array) -> Array:
        return abs(self._by_row(eta)[0])

    def can_escape(self, rows: Rows) -> Array:
        return self.data.sides != 0

    def constraints(self, rows: Rows, escaping: Array, direction: Array) -> Matrix:
        x = _columns(self.design, rows)
        return (self.data.sides * (x - x[:, self.data.rivals(direction @ x)])).T[escaping]

    def null_space(self, escaping: Callable[[Rows], Array]) -> Matrix:
        rows = self.data.rows
        leaders = self.data.leaders(self.data.counted & ~escaping(rows))
        numbers = Columns([x - x[leaders] for x in rows.numbers.arrays], rows.numbers.rows)
        anchored = Memory(replace(rows, numbers=numbers))
        return orthogonalize(self.design, anchored, lambda rows: rows.repeats)[1]


def _columns(design: Design, rows: Rows) -> Array:
    """One to a row."""
    if not design.size:
        return np.zeros((0, rows.count))
    return design.block(rows).times(np.ascontiguousarray(design.spread(np.eye(design.size)).T))
