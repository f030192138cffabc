"""The likelihood of a single linear predictor, whose rows have plain working weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from glmfit.design import Design, Information, Rows
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.rank import LinearPredictor, is_sound, least_squares, orthogonalize
from glmfit.response_models import LinkedFamily
from glmfit.solvers import Point
from glmfit.support.arrays import Array, Matrix


class FirstSteps(NamedTuple):
    """Where one step of IRLS leads, with the working weights of the responses themselves."""

    from_responses: Array
    from_constant: Array
    value_of_constant: float  # which either has to beat


@dataclass(frozen=True, eq=False)
class GlmLikelihood(Likelihood):
    design: Design
    response: LinkedFamily

    def weights(self, rows: Rows) -> Array:
        escaped = self.escaped(rows)
        return rows.weights if escaped is None else rows.weights * ~escaped

    def is_sound(self, information: Information) -> bool:
        return is_sound(self.design, information.dense)

    def reconditioned(self, b: Array) -> tuple[Self, Array]:
        def weights(rows: Rows) -> Array:
            return np.asarray(self.terms(rows, self.eta(rows, b), "expected").information)

        design, _ = orthogonalize(self.design, self.data, weights, self.fixed)
        if design is self.design:
            return self, b
        return self.replace(design=design), design.from_plain(self.design.to_plain(b))

    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        is_risky = self.response.margins(rows.t, change) <= 0
        return abs(change) * is_risky, abs(eta - self.central_eta)

    def null_space(self, escaping: Callable[[Rows], Array]) -> Matrix:
        return orthogonalize(self.design, self.data, lambda rows: rows.repeats * ~escaping(rows))[1]

    @cached_property
    def central_eta(self) -> float:
        """The linear predictor of about the mean response."""
        return self.response.central_eta(self.data.totals.mean, self.data.totals.rows)

    @property
    def central_weight(self) -> float:
        return float(self.response.weight_and_slope(self.central_eta))

    @property
    def start_fits_mean(self) -> bool:
        return self.response.can_reach(self.data.totals.mean)

    def start(self) -> Array:
        design, data = self.design, self.data
        eta, totals = self.central_eta, data.totals
        if design.layout.constant is None:
            return least_squares(design, data, lambda rows: np.full(rows.count, eta) - rows.offsets)
        plain = np.zeros(design.size)
        plain[design.position[design.layout.constant]] = eta - totals.offset / totals.weight
        return np.asarray(design.from_plain(plain))

    @property
    def starts_from_responses(self) -> bool:
        """Whether the responses are a better start than their mean. Single trials are not."""
        totals = self.data.totals
        is_proportion = np.isfinite(self.response.family.mean_range).all()
        is_single_trials = is_proportion and totals.weight <= 4 * totals.rows
        return not (is_single_trials or self.is_quadratic)

    def starts(self) -> list[Array]:
        constant = self.start()
        return [self._first_steps(constant).from_responses, constant]

    def first_point(self) -> Point:
        constant = self.start()
        if self.starts_from_responses:
            own, stepped, value_of_constant = self._first_steps(constant)
            # The responses' step is biased, and pays only where the means lie far apart.
            scale = abs(self.central_eta) if self.response.is_bounded else 1.0
            point = self(stepped if (abs(own - stepped) < scale).all() else own, "expected")
            if point.is_feasible and not point.value < value_of_constant:
                return point
        point = self(constant, "expected")
        return point if point.is_feasible else self(self._pushed_inside(constant), "expected")

    def _first_steps(self, constant: Array) -> FirstSteps:
        design = self.design
        z = design.spread(constant)

        def sums(rows: Rows) -> tuple[Array, Array, Array, float]:
            block = design.block(rows)
            eta = self.predictor(block, rows, z)
            own = self._own_eta(rows, eta)
            terms = self.terms(rows, own, "expected")
            weights = np.asarray(terms.information)
            pull = block.transposed(terms.score + weights * (own - eta))
            flat = self.terms(rows, eta, None)
            return block.gram(weights), pull, block.transposed(flat.score), flat.value

        gram, pull, score, value = self.data.total(sums, design.layout.table)
        solve = design.information(gram).factorization.solve
        own, stepped = (constant + solve(design.collect(side)) for side in (pull, score))
        return FirstSteps(own, stepped, value)

    def _own_eta(self, rows: Rows, eta: Array) -> Array:
        """The link of each row's response, like that of R's `mustart`, or else this η.

        A count is shrunk towards the mean at this η, by a conjugate prior worth one event.
        """
        family, mean = self.response, rows.t
        if not self.response.estimates_dispersion:
            prior = family.mean(eta)
            shrunk = mean + (prior - mean) / (1 + rows.weights * family.family.variance(prior))
            mean = np.where(mean == np.rint(mean), shrunk, mean)
        own, (low, high) = family.link(mean), family.domain
        return np.where((low < own) & (own < high), own, eta)

    def _pushed_inside(self, coefficients: Array) -> Array:
        """Move the rows whose η is out of bounds inside them, by least squares on those rows."""
        low, high = self.response.domain if self.response.is_bounded else (-30.0, 30.0)
        room = abs(min(self.central_eta - low, high - self.central_eta))
        for attempt in range(60):
            margin = room * 0.5 * 0.7**attempt

            def excess(rows: Rows, b: Array = coefficients, margin: float = margin) -> Array:
                eta = self.eta(rows, b)
                return np.clip(eta, low + margin, high - margin) - eta

            def weights(rows: Rows, excess: LinearPredictor = excess) -> Array:
                return rows.repeats * (1e-6 + (excess(rows) != 0))

            coefficients = coefficients + least_squares(self.design, self.data, excess, weights)
            if self(coefficients).is_feasible:
                break
        return coefficients
