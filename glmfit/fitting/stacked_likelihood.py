"""The likelihood of several linear predictors: the same sum, over a stack of them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmfit.design import Information, Rows, StackedDesign
from glmfit.design.predictors import Weights
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.rank import SOUND_PIVOT, gram, regress_suspects
from glmfit.response_models import SeveralPredictors
from glmfit.response_models.several import Classes
from glmfit.support.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class StackedLikelihood(Likelihood):
    design: StackedDesign
    response: SeveralPredictors

    def is_sound(self, information: Information) -> bool:
        is_spread = self.design.single.least_spread > 1e-5
        return is_spread and information.factorization.pivot > SOUND_PIVOT

    def risks(self, rows: Rows, eta: Array, change: Array) -> tuple[Array, Array]:
        return self.response.risks(rows.t, eta, change)

    @abstractmethod
    def anchors(self, rows: Rows, escaping: Array) -> Weights:
        """Weights whose Gram matrix vanishes along just the directions of `null_space`."""

    def null_space(self, escaping: Callable[[Rows], Array]) -> Matrix:
        information = gram(self.design, self.data, lambda rows: self.anchors(rows, escaping(rows)))
        squares = information.diag()
        empty = squares <= 1e-22 * squares.max(initial=0.0)
        residuals = regress_suspects(information.without(empty), 1e-11)[1]
        units = sparse.eye_array(len(empty), format="csc")[:, empty]
        return sparse.hstack([units, sparse.csc_array(residuals)], format="csc")


@dataclass(frozen=True, eq=False)
class ClassLikelihood(StackedLikelihood):
    response: Classes

    def start(self) -> Array:
        response, totals, layout = self.response, self.data.totals, self.design.layout
        sums = self.data.total(lambda rows: response.observed(rows.t) @ rows.weights)
        eta, b = response.constant_eta(sums / totals.weight), np.zeros(self.design.size)
        if totals.has_offset:
            response.add_offset(eta[:, None], np.array([-totals.offset / totals.weight]))
        if layout.intercept is not None:
            run, column = np.divmod(self.design.ids, layout.size)
            b[(column == layout.intercept) & (run >= 0)] = eta
        return b

    @property
    def start_fits_mean(self) -> bool:
        return self.response.is_canonical

    def anchors(self, rows: Rows, escaping: Array) -> Weights:
        form, anchored = self.margin_forms(rows), rows.repeats * ~escaping
        return lambda a, b: (anchored * form(a) * form(b)).sum(axis=0)
