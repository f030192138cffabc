"""Unordered classes, by the softmax."""

from itertools import combinations

import numpy as np

from glmfit.design import Coefficients, Layout
from glmfit.errors import ModelError
from glmfit.families.links import LINKS, Link
from glmfit.response_models.interface import Curvature, Signs
from glmfit.response_models.several import Classes
from glmfit.support.arrays import Array, Label, Matrix


class Multinomial(Classes):
    """The family whose T(y) indicates the class and whose a(η) is log-sum-exp, in array form.

    Its mean a'(η) is the softmax, and its variance a''(η) is diag(μ) - μμ'. The first class has
    η = 0, and a row of η only in a limit, where it may be -inf.
    """

    name, kind, link = "multinomial", "classes", LINKS["logit"]
    title = "Multinomial logistic regression"

    def __init__(self, link: str | Link | None = None) -> None:
        if link not in (None, "logit"):
            raise ModelError("The multinomial family has only its own link. Leave link= out.")

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        return [Coefficients(np.arange(layout.size), unit) for unit in np.eye(self.predictors)]

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return [f"{label}:{column}" for label in self.outcomes[1:] for column in columns]

    def headed(self, columns: list[str]) -> list[tuple[str, str]]:
        first, *others = self.outcomes
        return [(f"{label} against {first}", column) for label in others for column in columns]

    def penalized_coefficients(self, layout: Layout) -> list[Coefficients]:
        """As in glmnet, the first class has its own too, so that none is special."""
        first = Coefficients(np.arange(layout.size), -np.ones(self.predictors))
        return [first] * (self.predictors > 1) + self.coefficients(layout)

    def add_offset(self, eta: Array, offset: Array) -> None:
        # It would move every class alike. Zeros and NaN only mark the rows that have no level.
        if offset.ndim == 1 and np.nan_to_num(offset).any():
            raise ModelError("An offset has no meaning for a multinomial response. Remove it.")
        eta += offset

    @property
    def effect_shape(self) -> tuple[int, ...]:
        return self.shape

    def effect_names(self, columns: list[str]) -> list[str]:
        return [f"{label}:{column}" for column in columns for label in self.outcomes[1:]]

    def link_of_shares(self, shares: Array) -> Array:
        return np.log(shares[1:] / shares[0])

    def _of_every_class(self, eta: Array) -> Array:
        return eta if len(eta) > self.predictors else np.vstack([0 * eta[0], eta])

    def _softmax(self, eta: Array, escaped: Array | None = None) -> tuple[Array, Array, Array]:
        """η less its largest entry, a(η) less the same, and a'(η)."""
        eta = self._of_every_class(eta)
        eta = eta if escaped is None else np.where(escaped, -np.inf, eta)
        eta = eta - eta.max(axis=0)
        mean = np.exp(eta)
        total = mean.sum(axis=0)
        mean /= total
        return eta, np.log(total), mean

    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Curvature]:
        eta, partition, mean = self._softmax(eta, escaped)
        log_p = eta.take(t * len(t) + np.arange(len(t))) - partition
        score = self.observed(t)[1:] - mean[1:]
        return log_p, score, lambda a, b: mean[a + 1] * ((a == b) - mean[b + 1])

    def mean(self, eta: Array) -> Array:
        return self._softmax(eta)[2]

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        mean = self.mean(eta)
        return mean[outcome] * (np.eye(len(mean))[1:, outcome, None] - mean[1:])

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        eta = self._of_every_class(eta)
        return dict(zip(self.outcomes, eta - eta[0], strict=True))

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        raise self.lacks("A quantile residual", "an order among the classes")

    def margins(self, t: Array, eta: Array) -> Array:
        """A row gains as its own class's η outruns each other's."""
        eta = self._of_every_class(eta)
        return np.take_along_axis(eta, t[None], 0) - eta

    def shortfall(self, t: Array, eta: Array) -> Array:
        return self.mean(eta)

    def at_limit(self, t: Array, eta: Array, escaped: Array) -> Array:
        return self._softmax(eta, escaped)[0]

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Matrix], signs: Signs) -> Array:
        """A class that another outruns has probability 0. Those that are left must keep pace."""
        eta, forms = self._of_every_class(eta), [0 * forms[0], *forms]
        pairs = {(a, b): signs(forms[a] - forms[b]) for a, b in combinations(range(len(forms)), 2)}
        outrun = np.zeros((len(forms), len(rows)), dtype=bool)
        for (a, b), sign in pairs.items():
            outrun[a] |= sign < 0
            outrun[b] |= sign > 0
        unknown = np.any(
            [np.isnan(s) & ~outrun[a] & ~outrun[b] for (a, b), s in pairs.items()], axis=0
        )
        eta[:, rows] = np.where(unknown, np.nan, np.where(outrun, -np.inf, eta[:, rows]))
        return eta
