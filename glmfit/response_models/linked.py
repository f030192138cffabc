"""A family under a link: each row's log-likelihood and its derivatives in the linear predictor.

With θ(η) the natural parameter, a row contributes ℓ = T(y) θ - a(θ). So its score is
(T(y) - μ) θ', its expected information μ' θ', and its observed information μ' θ' - (T(y) - μ) θ''.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from glmfit.calculus import Constant, Program, X, compose, derivative, interior_points
from glmfit.design import Coefficients, Layout
from glmfit.errors import ModelError, check_choice
from glmfit.families import NegativeBinomial, Tweedie
from glmfit.families.exponential import FAMILIES, ExponentialFamily
from glmfit.families.links import LINKS, REALS, Link
from glmfit.response_models.interface import ResponseModel, RowTerms, SavedForm
from glmfit.support.arrays import Array, Label

WITH_CONSTANTS: dict[str, Callable[..., ExponentialFamily]] = {
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}
TITLES: dict[tuple[str | None, str | None], str] = {
    ("binomial", "logit"): "Logistic regression",
    ("bernoulli", "logit"): "Logistic regression",
    ("binomial", "probit"): "Probit regression",
    ("gaussian", "identity"): "Linear regression",
    ("poisson", "log"): "Poisson regression",
}


class LinkedFamily(ResponseModel):
    """The generalized linear model proper, with one linear predictor."""

    separation_remedy = "Merge rare levels, or remove those terms."

    def __init__(self, family: ExponentialFamily, link: Link | None) -> None:
        self._family, self.given_link, self.name = family, link, family.name
        self.kind, self.estimates_dispersion = family.response_kind, family.estimates_dispersion
        self.has_likelihood, self.constants = family.log_base_measure is not None, family.constants
        self.link = link or LINKS.get(family.canonical_link.known_as or "", family.canonical_link)
        mean = self.link.mean_expr
        canonical = link is None or family.canonical_link.agrees_with(link)
        self.natural_expr = X if canonical else compose(family.link_expr, mean)
        slope = derivative(self.natural_expr)
        self.weight_expr = compose(derivative(mean) * slope, X)
        self.is_canonical = isinstance(slope, Constant)  # up to a constant factor
        self.has_constant_information = isinstance(self.weight_expr, Constant)

        first = self.natural_expr, compose(family.partition_expr, self.natural_expr), mean, slope
        self._programs = {
            None: Program(*first, *([self.weight_expr] if family.estimates_dispersion else [])),
            "expected": Program(*first, self.weight_expr),
            "observed": Program(*first, self.weight_expr, derivative(slope)),
        }
        self._programs["concave"] = self._programs["observed"]
        self.natural = Program(self.natural_expr)
        self.domain, self.infinite_edges = self._domain(), self._infinite_edges()
        self.can_separate = bool(self.infinite_edges)
        self.is_discrete = bool(family.distribution and family.distribution.is_discrete)

    @property
    def family(self) -> ExponentialFamily:
        return self._family

    @property
    def title(self) -> str:
        return TITLES.get((self.family.known_as, self.link.known_as), "Generalized linear model")

    @cached_property
    def weight_and_slope(self) -> Program:
        """The expected information of a row, and its derivative."""
        return Program(self.weight_expr, derivative(self.weight_expr))

    @cached_property
    def _third_order(self) -> Program:
        """The observed information's slope is w' + μ'θ'' - (T(y) - μ) θ'''."""
        mean, bend = self.link.mean_expr, derivative(derivative(self.natural_expr))
        if self.is_canonical:
            return Program(derivative(self.weight_expr))
        return Program(
            derivative(self.weight_expr) + derivative(mean) * bend, mean, derivative(bend)
        )

    @cached_property
    def _exponent(self) -> Program:
        return Program(self.natural_expr, compose(self.family.partition_expr, self.natural_expr))

    def row_values(self, t: Array, eta: Array) -> Array:
        theta, partition = self._exponent.run(eta)
        return np.asarray(t * theta - partition)

    def information_slopes(
        self, t: Array, eta: Array, weight: Array | None, escaped: Array | None = None
    ) -> Iterator[Array]:
        slope, *others = self._third_order.run(eta)
        slope = slope - (t - others[0]) * others[1] if others else np.broadcast_to(slope, t.shape)
        if escaped is not None or not np.isfinite(slope.sum()):
            slope = np.where(np.isfinite(slope) & (escaped is None or ~escaped), slope, 0)
        yield slope if weight is None else slope * weight

    def __reduce__(self) -> tuple[object, ...]:
        return _linked, (self.family, self.given_link)

    @staticmethod
    def of(family: ExponentialFamily, link: str | Link | None = None) -> LinkedFamily:
        return _linked(family, named_link(family.default_link if link is None else link))

    def _domain(self) -> tuple[float, float]:
        """The open interval of linear predictors whose mean the family can have."""
        low, high = self.link.predictor_domain
        if self.natural_expr == X:
            return self.family.natural_domain
        if self.family.mean_range == REALS:
            return low, high
        ends = self.link.at_edge(self.family.mean_range)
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

    def _infinite_edges(self) -> dict[float, float]:
        """The values of T(y) that an infinite η fits best, each with the sign of that η."""
        ends = {edge: self.link.at_edge(edge) for edge in self.family.reachable_edges}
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

    @cached_property
    def is_concave(self) -> bool:
        if self.is_canonical:
            return True
        grid = interior_points(self.domain, np.linspace(-3.1, 3.1, 8))
        t, eta = np.meshgrid(interior_points(self.family.mean_range, np.linspace(-9, 9, 7)), grid)
        observed, expected = (
            np.asarray(self.terms(t.ravel(), eta.ravel(), None, kind).information)
            for kind in ("observed", "expected")
        )
        return not (observed < -1e-6 * expected).any()

    @property
    def is_of_counts(self) -> bool:
        """Quasi families included."""
        return self.family.spacing > 0

    @property
    def suits_firth(self) -> bool:
        return not (self.estimates_dispersion or self.estimated or self.is_bounded)

    def statistic(self, y: Array) -> Array:
        return self.family.statistic(y)

    def allows(self, y: Array, t: Array) -> Array:
        return self.family.allows(y, t)

    def describe_support(self) -> str:
        return self.family.describe_support()

    def doubt(self, whole_responses: bool, whole_weights: bool | None) -> str | None:
        if self.estimates_dispersion or not self.is_of_counts:
            return None
        if whole_weights is None:
            return None if whole_responses else "the responses are not counts"
        if whole_weights or not (whole_responses or self.kind == "binary"):
            return None  # which includes rates, with their exposures as weights
        return "the weights are not counts"

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        return [Coefficients(np.arange(layout.size), np.ones(()))]

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return columns

    def mean(self, eta: Array | float) -> Array:
        return np.asarray(self.link.inverse(eta))

    def response_variance(self, eta: Array) -> Array:
        return self.family.variance_at(self.natural(eta))

    def deviance_residuals(self, t: Array, eta: Array) -> Array:
        return np.copysign(np.sqrt(self.unit_deviance(t, eta)), t - self.mean(eta))

    def class_probabilities(self, eta: Array) -> Array:
        theta = self.natural(eta)  # the logit, whose negative keeps the digits of 1 - p
        return np.array([self.family.mean(-theta), self.family.mean(theta)])

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        return self.link.inverse_slope(eta)

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        return {"estimate": eta}

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        if (distribution := self.family.distribution) is None:
            return super().tail(y, eta, precision, upper, strictly)
        return distribution.tail(y, self.mean(eta), precision, upper, strictly)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        if (distribution := self.family.distribution) is None:
            return super().sample(eta, precision, random)
        return distribution.sample(self.mean(eta), precision, random)

    def as_glm(self, purpose: str) -> LinkedFamily:
        return self

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        return self.family.saturated_llf(y, weight, trials, dispersion)

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        return float(self.family.likelihood_dispersion(deviance, rows, weight))

    def unit_deviance(self, t: Array, eta: Array, escaped: Array | None = None) -> Array:
        deviance = self.family.unit_deviance(t, self.natural(eta))
        lost = np.flatnonzero(~np.isfinite(deviance))
        deviance[lost[self.mean(eta[lost]) == t[lost]]] = 0.0
        return deviance if escaped is None else np.where(escaped, 0.0, deviance)

    def terms(
        self,
        t: Array,
        eta: Array,
        weight: Array | None,
        kind: str | None,
        escaped: Array | None = None,
    ) -> RowTerms:
        """Rows that do not count are moved to a harmless η, in place."""
        if escaped is not None:
            weight = ~escaped * (1.0 if weight is None else weight)
        if weight is not None and not weight.all():
            eta[weight == 0] = self.harmless_eta
        if self.is_bounded and not (
            self.domain[0] < eta.min(initial=np.inf) and eta.max(initial=-np.inf) < self.domain[1]
        ):
            return RowTerms(-np.inf, 0.0, np.zeros(t.shape), np.zeros(t.shape) if kind else None)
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
        slope: Array | float,
        information: Any = None,
        curvature: Array | float = 0.0,
    ) -> RowTerms:
        residual = t - mean
        score = residual if type(slope) is float and slope == 1 else residual * slope
        pearson = 0.0
        if self.estimates_dispersion:
            squares = score * score / information
            if (lost := np.flatnonzero(information < 1e-100)).size:  # both parts may underflow
                variance = np.fmax(self.family.variance_at(theta[lost]), np.finfo(float).tiny)
                squares[lost] = np.nan_to_num(residual[lost] ** 2 / variance)  # or overflow
            pearson = squares.sum() if weight is None else squares @ weight
        if kind is None:
            information = None
        elif kind != "expected" and not self.is_canonical:
            observed = information - residual * curvature
            information = np.maximum(observed, information / 100) if kind == "concave" else observed
        elif self.has_constant_information:
            information = np.full(t.shape, information, float)
        if weight is None:
            gain, cost = t @ theta, partition.sum()
        else:
            gain, cost = (weight * t) @ theta, weight @ partition
            score = score * weight
            information = None if information is None else information * weight
        return RowTerms(gain - cost, abs(gain) + abs(cost), score, information, pearson)

    def sides(self, t: Array) -> Array:
        """+1 or -1 for the rows that an infinite η would fit perfectly, and 0 for the others."""
        sides = np.zeros(t.shape)
        for edge, sign in self.infinite_edges.items():
            sides += sign * (t == edge)
        return sides

    def margins(self, t: Array, eta: Array) -> Array:
        return self.sides(t) * eta

    def strata(self, t: Array) -> Array:
        return (self.sides(t) + 1).astype(np.intp)

    def has_lone_stratum(self, counts: Array) -> bool:
        return self.can_separate and counts.sum() - max(counts[0], counts[2]) < 2

    def shortfall(self, t: Array, eta: Array) -> Array:
        return abs(t - self.mean(eta))

    def at_limit(self, t: Array, eta: Array, escaped: Array) -> Array:
        eta[escaped] = self.sides(t[escaped]) * np.inf
        return eta

    def saved(self) -> SavedForm:
        is_built_in = (
            self.family is FAMILIES.get(self.name) or type(self.family) in WITH_CONSTANTS.values()
        )
        form = SavedForm(self.name, self.link.name, not is_built_in, constants=dict(self.constants))
        if self.given_link is None:
            return form._replace(link_origin="derived")
        return form._replace(link_origin=link_origin(self.link))

    def probe(self, eta: Array | None = None) -> tuple[Array, Array]:
        eta = interior_points(self.domain, [-1.0, 0.3, 2.0]) if eta is None else eta
        return eta, np.concatenate([self.mean(eta), self.natural(eta)])


def link_origin(link: Link) -> Literal["built-in", "own"]:
    return "built-in" if link is LINKS.get(link.name) else "own"


def named_link(link: str | Link | None) -> Link | None:
    if link is None or isinstance(link, Link):
        return link
    check_choice("link", link, LINKS)
    return LINKS[link]


@lru_cache(maxsize=64)
def _linked(family: ExponentialFamily, link: Link | None) -> LinkedFamily:
    return LinkedFamily(family, link)
