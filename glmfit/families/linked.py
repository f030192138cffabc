"""A family under a link: each row's log-likelihood and its derivatives in the linear predictor.

With θ(η) the natural parameter, a row contributes ℓ = T(y) θ - a(θ). So its score is
(T(y) - μ) θ', its expected information μ' θ', and its observed information μ' θ' - (T(y) - μ) θ''.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from glmfit.calculus import Constant, Program, X, compose, derivative, interior_points
from glmfit.errors import ModelError, check_choice
from glmfit.families.exponential import ExponentialFamily
from glmfit.families.links import LINKS, REALS, Link
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property


class RowTerms(NamedTuple):
    """What a chunk of rows contributes, with prior weights applied."""

    value: float  # the sum of ℓ; not finite where some η is infeasible
    magnitude: float  # of the terms that cancel in that sum
    score: Array  # dℓ/dη
    information: Any  # -d²ℓ/dη², or its expectation
    pearson: float  # the sum of squared Pearson residuals, if the dispersion is estimated


class LinkedFamily:
    classes = None  # there is one linear predictor, not one for each class
    offset_sign = 1

    def __init__(self, family: ExponentialFamily, link: Link | None) -> None:
        self.family, self.given_link = family, link
        self.link = link or LINKS.get(family.canonical_link.known_as or "", family.canonical_link)
        mean = self.link.mean_expr
        canonical = link is None or family.canonical_link.agrees_with(link)
        self.natural_expr = X if canonical else compose(family.link_expr, mean)
        slope = derivative(self.natural_expr)
        self.weight_expr = compose(derivative(mean) * slope, X)
        self.is_canonical = isinstance(slope, Constant)  # up to a constant factor
        self.has_constant_weight = isinstance(self.weight_expr, Constant)

        first = self.natural_expr, compose(family.partition_expr, self.natural_expr), mean, slope
        self._programs = {
            None: Program(*first, *([self.weight_expr] if family.estimates_dispersion else [])),
            "expected": Program(*first, self.weight_expr),
            "observed": Program(*first, self.weight_expr, derivative(slope)),
        }
        self._programs["concave"] = self._programs["observed"]
        self.natural = Program(self.natural_expr)
        self.mean_slope = Program(derivative(mean))

    @cached_property
    def mean_bend(self) -> Program:
        return Program(derivative(derivative(self.link.mean_expr)))

    @cached_property
    def weight_and_slope(self) -> Program:
        """The expected information of a row, and its derivative."""
        return Program(self.weight_expr, derivative(self.weight_expr))

    def __reduce__(self) -> tuple[Any, ...]:
        return _linked, (self.family, self.given_link)

    @staticmethod
    def of(family: ExponentialFamily, link: str | Link | None = None) -> "LinkedFamily":
        link = family.default_link if link is None else link
        if link is not None and not isinstance(link, Link):
            check_choice("link", link, LINKS)
            link = LINKS[link]
        return _linked(family, link)

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The open interval of linear predictors whose mean the family can have."""
        low, high = self.link.predictor_domain
        if self.natural_expr == X:
            return self.family.natural_domain
        if self.family.mean_range == REALS:
            return low, high
        ends = self.link(self.family.mean_range)
        means = interior_points(self.family.mean_range)
        inner = self.link(means)
        inner = inner[np.isfinite(inner)]
        if len(inner) < 2:
            raise ModelError(
                f"The {self.link.name} link gives no mean that the {self.family.name} family can "
                "have. Choose another link."
            )
        first, last = ends if inner[0] < inner[-1] else ends[::-1]
        return float(np.fmax(first, low)), float(np.fmin(last, high))

    @cached_property
    def is_bounded(self) -> bool:
        return self.domain != REALS

    @cached_property
    def infinite_edges(self) -> dict[float, float]:
        """The values of T(y) that an infinite η fits best, each with the sign of that η."""
        ends = {edge: self.link(edge) for edge in self.family.reachable_edges}
        return {edge: float(np.sign(eta)) for edge, eta in ends.items() if np.isinf(eta)}

    def can_reach(self, mean: float) -> bool:
        return bool(self.domain[0] < self.link(mean) < self.domain[1])

    def central_eta(self, mean: float, rows: int) -> float:
        """The linear predictor of a mean response, or of a mean near it if that has none."""
        eta = self.link(mean)
        if self.domain[0] < eta < self.domain[1]:
            return float(eta)
        eta = self.link(mean + (self.mean(self.harmless_eta) - mean) / (2 * rows))
        return float(eta) if self.domain[0] < eta < self.domain[1] else self.harmless_eta

    @cached_property
    def harmless_eta(self) -> float:
        return float(interior_points(self.domain, 0.3))

    def sides(self, t: Array) -> Array:
        """+1 or -1 for the rows that an infinite η would fit perfectly, and 0 for the others."""
        sides = np.zeros(t.shape)
        for edge, sign in self.infinite_edges.items():
            sides += sign * (t == edge)
        return sides

    def mean(self, eta: Any) -> Array:
        return np.asarray(self.link.inverse(eta))

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return columns

    def per_coefficient(self, per_column: Array, otherwise: Any) -> Array:
        return per_column

    def by_predictor(self, coefficients: Any, columns: int) -> list[Any]:
        return [coefficients]

    def in_the_limit(self, eta: Array, rows: Array, forms: list[Any], signs: Any) -> Array:
        """η, with these rows sent to infinity as the signs of their forms say."""
        eta[rows] = signs(forms[0]) * np.inf
        return eta

    def unit_deviance(self, t: Array, eta: Array) -> Array:
        deviance = self.family.unit_deviance(t, self.natural(eta))
        lost = np.flatnonzero(~np.isfinite(deviance))
        deviance[lost[self.mean(eta[lost]) == t[lost]]] = 0.0
        return deviance

    def terms(self, t: Array, eta: Array, weight: Array | None, kind: str | None) -> RowTerms:
        """The rows' terms, with no information, or with the "expected" or "observed" kind.

        The "concave" kind is the observed, kept positive in every row.
        """
        if self.is_bounded and not (
            self.domain[0] < eta.min(initial=np.inf) and eta.max(initial=-np.inf) < self.domain[1]
        ):
            return RowTerms(-np.inf, 0.0, np.zeros(t.shape), kind and np.zeros(t.shape), 0.0)
        values = self._programs[kind].run(eta)
        terms = self._combine(t, weight, kind, *values)
        overflowed = not self.is_canonical and not np.isfinite(terms.value + terms.score.sum())
        if overflowed or (any(self.infinite_edges) and terms.magnitude > 1e3 * len(t)):
            # Far into a tail, T(y) θ and a(θ) are both huge, and would drown the other rows.
            exact = (values[2] == t) & (self.sides(t) != 0)
            values = [np.where(exact, 0.0, value) for value in values]
            values[1][exact] = -self.family.saturated_exponent(t[exact])
            terms = self._combine(np.where(exact, 0.0, t), weight, kind, *values)
        return terms

    def _combine(
        self,
        t: Array,
        weight: Array | None,
        kind: str | None,
        theta: Array,
        partition: Array,
        mean: Array,
        slope: Any,
        information: Any = None,
        curvature: Any = 0.0,
    ) -> RowTerms:
        residual = t - mean
        score = residual if type(slope) is float and slope == 1 else residual * slope
        pearson = 0.0
        if self.family.estimates_dispersion:
            squares = score * score / information
            if (lost := np.flatnonzero(information < 1e-100)).size:  # both parts may underflow
                variance = np.fmax(self.family.variance_at(theta[lost]), np.finfo(float).tiny)
                squares[lost] = residual[lost] ** 2 / variance
            pearson = squares.sum() if weight is None else squares @ weight
        if kind is None:
            information = None
        elif kind != "expected" and not self.is_canonical:
            observed = information - residual * curvature
            information = np.maximum(observed, information / 100) if kind == "concave" else observed
        elif self.has_constant_weight:
            information = np.full(t.shape, information, float)
        if weight is None:
            gain, cost = t @ theta, partition.sum()
        else:
            gain, cost = (weight * t) @ theta, weight @ partition
            score = score * weight
            information = None if information is None else information * weight
        return RowTerms(gain - cost, abs(gain) + abs(cost), score, information, pearson)


@lru_cache(maxsize=64)
def _linked(family: ExponentialFamily, link: Link | None) -> LinkedFamily:
    return LinkedFamily(family, link)
