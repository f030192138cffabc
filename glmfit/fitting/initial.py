"""First guesses at the coefficients: from the mean response, or from each row's own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting.rank import least_squares
from glmfit.support.arrays import Array

if TYPE_CHECKING:
    from glmfit.fitting.likelihood import Likelihood


@dataclass(frozen=True)
class Guesses:
    likelihood: Likelihood

    def constant(self) -> Array:
        """Coefficients that give every row about the mean response."""
        design, data = self.likelihood.design, self.likelihood.data
        eta, totals = self.likelihood.central_eta, data.totals
        if design.layout.constant is None:
            return least_squares(design, data, lambda rows: np.full(rows.count, eta) - rows.offsets)
        plain = np.zeros(design.size)
        plain[design.position[design.layout.constant]] = eta - totals.offset / totals.weight
        return np.asarray(design.from_plain(plain))

    @property
    def responses_tell_means(self) -> bool:
        """Whether the responses are a better start than their mean. Single trials are not."""
        totals = self.likelihood.data.totals
        is_proportion = np.isfinite(self.likelihood.family.family.mean_range).all()
        is_single_trials = is_proportion and totals.weight <= 4 * totals.rows
        return not (is_single_trials or self.likelihood.is_quadratic)

    def from_responses(self, constant: Array) -> tuple[Array, float]:
        """One step of IRLS from the responses themselves, and the value at the constant to beat."""
        likelihood, design = self.likelihood, self.likelihood.design
        z = design.spread(constant)

        def sums(rows: Rows) -> tuple[Array, Array, float]:
            block = design.block(rows)
            eta = likelihood.predictor(block, rows, z)
            own = self._own_eta(rows, eta)
            terms = likelihood.terms(rows, own, "expected")
            pull = block.transposed(terms.score + terms.information * (own - eta))
            return block.gram(terms.information), pull, likelihood.terms(rows, eta, None).value

        gram, pull, value = likelihood.data.total(sums, design.layout.table)
        return constant + design.information(gram).factorization.solve(design.collect(pull)), value

    def _own_eta(self, rows: Rows, eta: Array) -> Array:
        """The link of each row's response, like that of R's `mustart`, or else this η.

        A count is shrunk towards the mean at this η, by a conjugate prior worth one event.
        """
        family, mean = self.likelihood.family, rows.t
        if not self.likelihood.estimates_dispersion:
            prior = family.mean(eta)
            shrunk = mean + (prior - mean) / (1 + rows.weights * family.family.variance(prior))
            mean = np.where(mean == np.rint(mean), shrunk, mean)
        own, (low, high) = family.link(mean), family.domain
        return np.where((low < own) & (own < high), own, eta)


class ClassGuesses(Guesses):
    responses_tell_means = False

    def constant(self) -> Array:
        """Intercepts that give each class its share."""
        family, data, design = self.likelihood.family, self.likelihood.data, self.likelihood.design
        classes = family.classes
        totals = data.total(lambda rows: np.bincount(rows.t, rows.weights, len(classes)))
        if not totals.all():
            raise DataError(f"The class {classes[totals.argmin()]!r} has no weight. Drop its rows.")
        ids, size = design.ids, design.layout.size
        b = np.zeros(len(ids))
        if design.layout.intercept is not None:
            offset = family.offset_sign * data.totals.offset / data.totals.weight
            b[(ids % size == 0) & (ids >= size)] = family.intercepts(totals / totals.sum()) - offset
        return b
