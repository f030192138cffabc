"""Learning from one batch at a time.

Past batches are remembered by the quadratic approximation of their log-likelihood, which is exact
for a linear model. Each new batch is fitted together with that.
"""

from contextlib import suppress
from itertools import islice

import numpy as np

from glmfit.chunks import Source
from glmfit.design import DenseInformation, Rows
from glmfit.errors import DataError
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.prior import WithPrior
from glmfit.fitting.rank import least_squares
from glmfit.fitting.start import given
from glmfit.penalties.elastic_net.scaling import column_moments, strengths
from glmfit.penalties.elastic_net.settings import PenaltyShape
from glmfit.solvers import Modified, Point
from glmfit.solvers.proximal import Proximal
from glmfit.support.arrays import Array

MOST_CORRELATED = 1000  # coefficients; of more, only the information's diagonal is kept
MOST_STEPS = 20


class Online:
    def __init__(
        self, likelihood: Likelihood, coefficients: Array | None = None, point: Point | None = None
    ) -> None:
        """The likelihood fixes the columns. Coefficients, if given, are its fit, to go on from."""
        self._template = likelihood.replace(data=None)
        size = likelihood.design.size
        self._pull = np.zeros(size)
        self._precision: DenseInformation | None = None
        self._origin = np.zeros(size) if coefficients is None else coefficients
        self._moments = np.zeros((2, likelihood.design.single.size))
        self._weight = self._rows = 0.0
        self.coefficients = self.model_coefficients = self._origin
        if coefficients is not None:
            self._count(likelihood)
            if point is None or not point.information or size > MOST_CORRELATED:
                point = _BatchLikelihood(likelihood)(coefficients, "expected")
            self._remember(point, np.zeros(size))

    @classmethod
    def after(cls, likelihood: Likelihood, estimate: Estimate) -> Online:
        """Goes on from a fit. A column that it left out may yet be needed."""
        fitted, b = estimate.likelihood, estimate.coefficients
        if not fitted.design.single.replaced.size and fitted.design.layout.kept.all():
            online = cls(fitted, b, estimate.point)
        else:
            eta = given(fitted.design, b)
            online = cls(likelihood, least_squares(likelihood.design, likelihood.data, eta))
        online.model_coefficients = estimate.model_coefficients
        return online

    def update(self, data: Source, alpha: float, shape: PenaltyShape) -> None:
        likelihood = self._template.replace(data=data)
        if not self._rows:
            with suppress(DataError):  # a first batch may lack a class
                self.coefficients = self._origin = likelihood.start()
        self._count(likelihood)
        l1_ratio = shape.l1_ratio
        l1, l2 = strengths(likelihood, self._moments, self._weight, shape)
        l1, l2 = np.where(np.isinf(l1), np.inf, alpha * l1_ratio * l1), alpha * (1 - l1_ratio) * l2
        ridge = self._weak_ridge(likelihood)
        precision = ridge if self._precision is None else self._precision.plus_diagonal(ridge)
        pull = self._pull + ridge * self._origin
        objective = WithPrior(_BatchLikelihood(likelihood), pull, precision)
        start = objective(self.coefficients, "expected")
        if not start.is_feasible:  # the batch has rows that the link cannot reach from here
            start = objective(likelihood.start(), "expected")
        iterates = Proximal(objective, start).iterate(l1, l2, 1e-8)
        *_, last = islice(iterates, MOST_STEPS)
        self.coefficients = last.point.coefficients + last.step * last.is_final
        self.model_coefficients = likelihood.design.to_model @ self.coefficients
        self._remember(last.point, ridge)

    def _weak_ridge(self, likelihood: Likelihood) -> Array:
        """Worth a fraction of one row, it keeps the first few batches from being separated."""
        mean, square = self._moments / self._weight
        variance = square - mean**2
        size = np.where(variance > 1e-13 * square, variance, square)  # a constant has its size
        row = likelihood.central_weight * (0.4 if likelihood.response.can_separate else 1e-6)
        return likelihood.design.per_coefficient(row * self._weight / self._rows * size)

    def _count(self, likelihood: Likelihood) -> None:
        self._moments = self._moments + column_moments(likelihood)
        self._weight += likelihood.data.totals.weight
        self._rows += likelihood.data.totals.rows

    def _remember(self, point: Point, ridge: Array) -> None:
        """The quadratic about this point of all batches so far, without the weak ridge."""
        self._precision = point.information.dense.plus_diagonal(-ridge)
        self._pull = point.pull - ridge * self._origin


class _BatchLikelihood(Modified):
    """A batch's likelihood, with only the diagonal of its information if the columns are many."""

    # So that every point has the expected information, which is what is remembered.
    information_cost, is_canonical = 1.0, True

    def __init__(self, likelihood: Likelihood) -> None:
        self.inner = self.likelihood = likelihood

    def __call__(self, b: Array, information: str | None = None) -> Point:
        likelihood, columns = self.likelihood, self.likelihood.design.single
        if len(b) <= MOST_CORRELATED or not information:
            return likelihood(b, information)

        def sums(rows: Rows) -> Array:
            w = likelihood.terms(rows, likelihood.eta(rows, b), "expected").information
            if callable(w):
                w = np.max([w(k, k) for k in range(*likelihood.response.shape)], axis=0)
            return columns.block(rows).squares(np.asarray(w))

        point = likelihood(b)
        diagonal = columns.collect_squares(likelihood.data.total(sums))
        point.information = DenseInformation.of_diagonal(
            likelihood.design.per_coefficient(diagonal)
        )
        return point
