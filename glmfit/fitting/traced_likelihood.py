"""The likelihood of a model with a formula for each parameter, which need not be concave."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from glmfit.chunks import Memory
from glmfit.design import DenseInformation, Information, Rows
from glmfit.design.predictors import Weights
from glmfit.design.rows import concatenate
from glmfit.fitting.rank import least_squares
from glmfit.fitting.stacked_likelihood import StackedLikelihood
from glmfit.response_models.traced import Guess, TracedModel
from glmfit.solvers import Point, StalledError
from glmfit.support.arrays import Array

SAMPLE = 500  # rows, on which the constants of a start are chosen
SPIKE = 22  # from the median: a spread 3e9 times smaller is taken for an exact fit
FAINT = 1e-10  # the weight of a row with no guess, which settles only what no other row does
FURTHEST = 60  # that such a constant is sought


@dataclass(frozen=True, eq=False)
class TracedLikelihood(StackedLikelihood):
    response: TracedModel

    information_cost = 1.0  # the rows' derivatives cost more than their sums
    start_fits_mean = False

    def assemble(self, gram: Array) -> DenseInformation:
        """Where the likelihood curves upwards, a step should still climb, so the negative
        eigenvalues change sign (Nocedal and Wright, 2006, section 3.4).
        """
        information = super().assemble(gram)
        if information.factorization.pivot > 0 or not np.isfinite(information.square).all():
            return information
        norms = np.sqrt(abs(information.diag()))
        scale = np.outer(*[np.where(norms > 0, norms, 1.0)] * 2)
        values, vectors = np.linalg.eigh(information.square / scale)
        if values[0] > -1e-10:
            return information
        return DenseInformation.of_square((vectors * abs(values)) @ vectors.T * scale)

    def safe_share(self, coefficients: Array, step: Array) -> float:
        """No step is safe up a spike, where a density narrows onto rows that it fits exactly."""
        if not self.response.has_best_fit and abs(step).max(initial=0.0) > 0.1:
            is_further = self.design.ids >= self.design.layout.size
            if np.ptp(np.append(coefficients[is_further], 0)) > SPIKE / 4:
                for k in self.data.total(partial(self._spikes, coefficients)):
                    raise StalledError(
                        f"the likelihood has no maximum. It grows without bound along "
                        f"{self.response.further[k]}, in rows that are fitted exactly, as a level "
                        "of one row is. Merge such levels, or shorten that parameter's formula."
                    )
        return super().safe_share(coefficients, step)

    def _spikes(self, coefficients: Array, rows: Rows) -> list[int]:
        """The further predictors that have rows far out, where ℓ still rises steadily."""
        eta, _ = self.response.weighted(rows, self.eta(rows, coefficients))
        gap = eta[1:] - np.median(eta[1:], axis=1, keepdims=True)
        is_far = (abs(gap) > SPIKE) & (rows.weights > 0)
        rise = self.response.row_terms(rows.t, eta, None)[1][1:] * np.sign(gap)
        return np.flatnonzero(np.where(is_far, rise - 0.2, 0).sum(axis=1) > 0).tolist()

    def has_one_peak(self, information: Information) -> bool:
        """A column's spread, and not only its rows, bears on `support`, so less of it will do."""
        return self.data.totals.rows >= 20_000 and self.support(information) >= 20

    def drifting(self, rows: Rows, eta: Array, change: Array) -> Array:
        eta, _ = self.response.weighted(rows, eta)
        return self.response.drifting(rows.t, eta, change, self.escaped(rows)) & (rows.weights > 0)

    def anchors(self, rows: Rows, escaping: Array) -> Weights:
        held, repeats = self.response.anchors(rows.t, escaping), rows.repeats
        return lambda a, b: held(a, b) * repeats

    def start(self) -> Array:
        return next(self._starts())

    def starts(self) -> list[Array]:
        return list(self._starts(1))

    def first_point(self) -> Point:
        for b in self._starts():
            if (point := self(b, "expected")).is_feasible:
                break
        return point

    @cached_property
    def _sample(self) -> Rows:
        def counted(memory: Memory) -> list[Rows]:
            rows = memory.rows.select(np.flatnonzero(memory.rows.weights))
            rows.compact()
            return [rows]

        rows = concatenate(self.data.total_of_samples(SAMPLE, counted))
        rows.is_large = False
        return rows

    def _starts(self, skipped: int = 0) -> Iterator[Array]:
        guesses = self.response.guesses(self.data.totals.mean, self._sample.t)
        return map(self._from_guess, guesses[skipped:])

    def _from_guess(self, guess: Guess) -> Array:
        """Least squares on the guessed predictors, and then the best constant for each other."""

        def target(rows: Rows) -> Array:
            eta = -self.eta(rows, np.zeros(self.design.size))  # the offsets
            for k, each in guess.items():
                eta[k] += each(rows.t) if callable(each) else each
            return eta

        def weights(rows: Rows) -> Array:
            return rows.repeats * np.where(np.isnan(target(rows).sum(axis=0)), FAINT, 1.0)

        b = least_squares(self.design, self.data, lambda rows: np.nan_to_num(target(rows)), weights)
        layout, column = self.design.layout, self.design.ids % self.design.layout.size
        for k, section in enumerate(layout.sections):
            if k not in guess and (constant := layout.constant_in(section)) is not None:
                b = b + self._best_shift(self.eta(self._sample, b), k) * np.isin(column, constant)
        return b

    def _best_shift(self, eta: Array, k: int) -> float:
        """In whole steps, while each gains more than 1, so as to stop short of any level limit."""
        rows, unit = self._sample, np.eye(len(eta))[k, :, None]
        eta, _ = self.response.weighted(rows, eta)

        def height(shift: int) -> float:
            (values,) = self.response.derivatives(rows.t, eta + shift * unit, ())
            return float(np.nan_to_num(values.sum(), nan=-np.inf)) - abs(shift)

        best, top = 0, height(0)
        for side in (1, -1):
            while abs(best) < FURTHEST and (trial := height(best + side)) > top:
                best, top = best + side, trial
        return best
