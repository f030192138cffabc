"""Responses of several classes. Each has one linear predictor fewer than it has classes.

Arrays have a row for each predictor or class, and a column for each row of data.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import combinations, combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from glmfit.calculus import Program, derivative, stabilize
from glmfit.errors import ModelError, check_choice
from glmfit.families.linked import RowTerms
from glmfit.families.links import LINKS, REALS, Link
from glmfit.support.arrays import Array, Matrix


class Multiclass(ABC):
    """Both the family and its link. `classes` is empty until the data are read."""

    name: str
    response_kind: str
    link: Link
    offset_sign: int
    classes: tuple[Any, ...] = ()

    estimates_dispersion = is_bounded = has_constant_weight = False
    is_canonical = infinite_edges = log_base_measure = True

    @property
    def family(self) -> Self:
        return self

    @property
    def predictors(self) -> int:
        return len(self.classes) - 1

    def with_classes(self, classes: list[Any]) -> Self:
        family = copy.copy(self)
        family.classes = tuple(classes)
        return family

    def statistic(self, y: Array) -> Array:
        """The class's number, which stands for T(y), its vector of indicators."""
        return y.astype(np.intp)

    def allows(self, y: Array, t: Array) -> Array:
        return ~np.isnan(y)

    def saturated_llf(self, y: Array, weight: Any, trials: Any, dispersion: float) -> Array:
        return np.zeros(len(y))

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        return 1.0

    def terms(
        self, t: Array, eta: Array, weight: Array | None, kind: str | None, escaped: Array | None
    ) -> RowTerms:
        """The information is a function from a pair of predictors to each row's entry."""
        log_p, score, entry = self.row_terms(t, eta, escaped)
        if weight is None:
            value, information = log_p.sum(), entry
        else:
            value, score = (
                np.where(weight > 0, log_p, 0) @ weight,
                np.where(weight > 0, score, 0) * weight,
            )

            def information(a: int, b: int) -> Array:
                return np.where(weight > 0, entry(a, b), 0) * weight

        return RowTerms(
            value,
            len(t) * (1 if weight is None else weight.mean()) - value,
            score,
            kind and information,
            0.0,
        )

    @abstractmethod
    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Callable[[int, int], Array]]:
        """Each row's log-probability, score and information, with some of its `forms` infinite."""

    @abstractmethod
    def forms(self, t: Array) -> tuple[Array, Array]:
        """The differences η[plus] - η[minus] that a row gains from. Index -1 stands for 0."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The probability of each class."""

    def __repr__(self) -> str:
        return self.name


class Multinomial(Multiclass):
    """The exponential family whose T(y) indicates the class, and whose a(η) is log-sum-exp.

    Its mean a'(η) is the softmax, and its variance a''(η) is diag(μ) - μμ'. The first class has
    η = 0, which `mean` supplies if it is left out.
    """

    name, response_kind, offset_sign = "multinomial", "classes", 0

    def __init__(self, link: Any = None) -> None:
        if link not in (None, "logit"):
            raise ModelError("The multinomial family has only its own link. Leave link= out.")
        self.link = LINKS["logit"]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.predictors), 2))

    def _softmax(self, eta: Array, escaped: Array | None = None) -> tuple[Array, Array, Array]:
        """η less its largest entry, a(η) less the same, and a'(η)."""
        if len(eta) < len(self.classes):
            eta = np.concatenate([np.zeros((1, eta.shape[1])), eta])
        eta = eta if escaped is None else np.where(escaped, -np.inf, eta)
        eta = eta - eta.max(axis=0)
        mean = np.exp(eta)
        total = mean.sum(axis=0)
        mean /= total
        return eta, np.log(total), mean

    def mean(self, eta: Array) -> Array:
        return self._softmax(eta)[2]

    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Callable[[int, int], Array]]:
        eta, partition, mean = self._softmax(eta, escaped)
        score = (t == np.arange(1, len(mean))[:, None]) - mean[1:]
        log_p = eta.take(t * len(t) + np.arange(len(t))) - partition
        return log_p, score, lambda a, b: mean[a + 1] * ((a == b) - mean[b + 1])

    def forms(self, t: Array) -> tuple[Array, Array]:
        plus, minus = np.broadcast_arrays(t - 1, np.arange(-1, self.predictors)[:, None])
        return plus, minus

    def shortfall(self, t: Array, eta: Array) -> Array:
        return self.mean(eta)

    def at_limit(self, t: Array, eta: Array, escaped: Array | None) -> Array:
        return self._softmax(eta, escaped)[0]

    def intercepts(self, shares: Array) -> Array:
        return np.log(shares[1:] / shares[0])

    def link_scale(self, eta: Array) -> dict[Any, Array]:
        return dict(zip(self.classes, eta - eta[0], strict=True))

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return [f"{label}:{column}" for label in self.classes[1:] for column in columns]

    def per_coefficient(self, per_column: Array, otherwise: Any) -> Array:
        return np.tile(per_column, self.predictors)

    def by_predictor(self, coefficients: Matrix, columns: int) -> list[Matrix]:
        parts = [coefficients[k * columns : (k + 1) * columns] for k in range(self.predictors)]
        return [0 * parts[0], *parts]

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Matrix], signs: Any) -> Array:
        """A class that another outruns has probability 0. Those that are left must keep pace."""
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


class Ordinal(Multiclass):
    """Cumulative links: P(Y <= k) = F(η[k]), with η[k] = cut[k] - x'β.

    Its information is always the observed kind, as in R's polr.
    """

    name, response_kind, offset_sign = "ordinal", "ordered", -1

    def __init__(self, link: Any = None) -> None:
        check_choice("link", link or "logit", ("logit", "probit", "cloglog"))
        self.link = LINKS[link or "logit"]
        cdf = self.link.mean_expr
        density = derivative(cdf)
        self._program = Program(cdf, stabilize(1 - cdf), density, derivative(density))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [*((k, k) for k in range(self.predictors)), *pairwise(range(self.predictors))]

    def _between(self, lower: Array, upper: Array) -> tuple[Array, list[Array], list[Array]]:
        """F(upper) - F(lower) from the nearer tail, and F' and F'' at each end."""
        (below, above, *low), (under, over, *high) = (self._program.run(x) for x in (lower, upper))
        for values in (*low, *high):
            values[np.isnan(values)] = 0  # 0 * inf, at an infinite end
        return np.where(below < 0.5, under - below, above - over), low, high

    def _padded(self, eta: Array) -> Array:
        return np.pad(eta, [(1, 1), (0, 0)], constant_values=[REALS, (0, 0)])

    def mean(self, eta: Array) -> Array:
        p = np.array([self._between(*ends)[0] for ends in pairwise(self._padded(eta))])
        return np.where(np.isnan(eta).any(axis=0), np.nan, p)

    def _ends(self, t: Array, eta: Array) -> tuple[Array, Array]:
        padded, at = self._padded(eta), t * len(t) + np.arange(len(t))
        return padded.take(at), padded.take(at + len(t))

    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Callable[[int, int], Array]]:
        lower, upper = self._ends(t, eta)
        if escaped is not None:
            lower[escaped[0]], upper[escaped[1]] = REALS
        p, (low, low_slope), (high, high_slope) = self._between(lower, upper)
        low, high, is_class = low / p, high / p, t == np.arange(len(self.classes))[:, None]
        low_curve, high_curve = low**2 + low_slope / p, high**2 - high_slope / p

        def information(a: int, b: int) -> Array:
            if a != b:
                return -low * high * is_class[b]
            return is_class[a] * high_curve + is_class[a + 1] * low_curve

        return np.log(p), is_class[:-1] * high - is_class[1:] * low, information

    def forms(self, t: Array) -> tuple[Array, Array]:
        none = np.full(len(t), -1)
        return np.array([none, np.where(t < self.predictors, t, -1)]), np.array([t - 1, none])

    def shortfall(self, t: Array, eta: Array) -> Array:
        lower, upper = self._ends(t, eta)
        return np.array([self._program.run(lower)[0], self._program.run(upper)[1]])

    def at_limit(self, t: Array, eta: Array, escaped: Array | None) -> Array:
        if escaped is None:
            return eta
        below = np.arange(self.predictors)[:, None] < t
        return np.where(below & escaped[0], -np.inf, np.where(~below & escaped[1], np.inf, eta))

    def intercepts(self, shares: Array) -> Array:
        return np.asarray(self.link(shares.cumsum()[:-1]))

    @property
    def _cuts(self) -> list[str]:
        return [f"{lower}|{upper}" for lower, upper in pairwise(self.classes)]

    def link_scale(self, eta: Array) -> dict[Any, Array]:
        return dict(zip(self._cuts, eta, strict=True))

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return [*columns[1:], *self._cuts]

    def per_coefficient(self, per_column: Array, otherwise: Any) -> Array:
        return np.append(per_column[1:], [otherwise] * self.predictors)

    def by_predictor(self, coefficients: Matrix, columns: int) -> list[Matrix]:
        join = sparse.vstack if sparse.issparse(coefficients) else np.concatenate
        slopes, cuts = coefficients[: columns - 1], coefficients[columns - 1 :]
        return [join([cuts[k : k + 1], -slopes]) for k in range(self.predictors)]

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Matrix], signs: Any) -> Array:
        found = np.array([signs(form) for form in forms])
        eta[:, rows] = np.where(found == 0, eta[:, rows], found * np.inf)
        return eta


MULTICLASS: dict[str, Callable[[Any], Multiclass]] = {
    "multinomial": Multinomial,
    "ordinal": Ordinal,
}
