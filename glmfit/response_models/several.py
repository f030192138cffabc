"""What the response models with several linear predictors share."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from glmfit.errors import DataError
from glmfit.response_models.interface import Curvature, ResponseModel, RowTerms, SavedForm
from glmfit.support.arrays import Array, Label


class SeveralPredictors(ResponseModel):
    @property
    def predictors(self) -> int:
        return self.shape[0]

    @abstractmethod
    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Curvature]:
        """Each row's log-likelihood, score and observed information."""

    def terms(
        self,
        t: Array,
        eta: Array,
        weight: Array | None,
        kind: str | None,
        escaped: Array | None = None,
    ) -> RowTerms:
        llf, score, entry = self.row_terms(t, eta, escaped)

        def weighted(values: Array) -> Array:
            return values if weight is None else np.where(weight > 0, values, 0) * weight

        llf, total_weight = weighted(llf), len(t) if weight is None else weight.sum()
        information = (lambda a, b: weighted(entry(a, b))) if kind else None
        return RowTerms(llf.sum(), total_weight + abs(llf).sum(), weighted(score), information)

    def risks(self, t: Array, eta: Array, change: Array) -> tuple[Array, Array]:
        """How far a step goes in each way that a row may lose by, and how far out it is."""
        return abs(change), abs(eta)

    def unit_deviance(self, t: Array, eta: Array, escaped: Array | None = None) -> Array:
        return -2 * self.row_terms(t, eta, escaped)[0]


class Classes(SeveralPredictors):
    """A response of labels, whose mean is each one's probability. T(y) is the label's number."""

    is_canonical = can_separate = True

    def with_labels(self, labels: Sequence[Label] | None) -> Self:
        model = copy.copy(self)
        model.outcomes = tuple(labels or ())
        model.shape = (len(model.outcomes) - 1,)
        return model

    def statistic(self, y: Array) -> Array:
        return y.astype(np.intp)

    def observed(self, t: Array) -> Array:
        return t == np.arange(len(self.outcomes))[:, None]

    def strata(self, t: Array) -> Array:
        return t

    def has_lone_stratum(self, counts: Array) -> bool:
        return bool((counts == 1).any())

    def constant_eta(self, mean: Array) -> Array:
        """The predictors of these shares of the classes, to start from."""
        if not mean.all():
            raise DataError(
                f"The class {self.outcomes[int(mean.argmin())]!r} has no weight. Drop its rows."
            )
        return self.link_of_shares(mean)

    @abstractmethod
    def link_of_shares(self, shares: Array) -> Array: ...

    def risks(self, t: Array, eta: Array, change: Array) -> tuple[Array, Array]:
        return -self.margins(t, change), abs(self.margins(t, eta))

    def doubt(self, whole_responses: bool, whole_weights: bool | None) -> str | None:
        return "the weights are not counts of rows" if whole_weights is False else None

    def saved(self) -> SavedForm:
        return SavedForm(self.name, self.link.name)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        return (self.mean(eta).cumsum(axis=0)[:-1] < random.random(eta.shape[1])).sum(axis=0)
