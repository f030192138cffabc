"""Exponential families with a predictor for every parameter, from their b, T and a."""

from functools import cached_property

import numpy as np

from glmfit.calculus import (
    Expr,
    X,
    compose,
    derivative,
    functions,
    of_data,
    substitute,
    trace,
)
from glmfit.errors import ModelError
from glmfit.families import LINKS, ExponentialFamily, Link, VectorFamily
from glmfit.families.links import REALS
from glmfit.families.measures import Measure
from glmfit.response_models.interface import SavedForm
from glmfit.response_models.linked import LinkedFamily
from glmfit.response_models.traced import Guess, TracedModel, Y
from glmfit.support.arrays import Array


class MeanAndDispersion(TracedModel):
    """log b(y, φ) + (θ T(y) - a(θ)) / φ, with a predictor for φ if the family estimates it."""

    def __init__(self, glm: LinkedFamily) -> None:
        self.glm, self.name, self.constants = glm, glm.name, glm.constants
        self.support, self.is_discrete = glm.family.support, glm.is_discrete
        self.parameters = {"mean": glm.link}
        if glm.estimates_dispersion:
            self.parameters = {**self.parameters, "dispersion": "log"}
            self.divides_dispersion = True
        if not glm.has_likelihood:
            raise ModelError(
                f"The {glm.name} family has no likelihood, by which to fit more than its mean. "
                "Choose one that has, such as 'negative_binomial' or 'tweedie'."
            )

    @property
    def family(self) -> ExponentialFamily:
        return self.glm.family

    @property
    def has_best_fit(self) -> bool:
        return not self.further

    @cached_property
    def domains(self) -> list[tuple[float, float]]:
        return [self.glm.domain, REALS][: self.predictors]

    @cached_property
    def _log_dispersion(self) -> Expr:
        return self.symbols[1] if self.further else 0 * X

    def _at_natural(self, expr: Expr) -> Expr:
        return compose(compose(expr, self.glm.natural_expr), self.symbols[0])

    @cached_property
    def log_density_expr(self) -> Expr:
        family, phi = self.family, functions.exp(self._log_dispersion)
        if family.known_as == "gaussian":  # where y²/φ would cancel the rest
            squares = (Y - self.mean_exprs[0]) ** 2 * functions.exp(-self._log_dispersion)
            return -(squares + self._log_dispersion) / 2 - functions.LOG_ROOT_TWO_PI
        assert family.log_base_measure
        if self.further:
            base = trace(family.log_base_measure, f"log b(y, phi) of {self.name!r}", (Y, X))
        else:
            base = of_data(family.log_base_measure, Y)
        t = Y if family.known_as else of_data(family.statistic, Y)
        exponent = t * self._at_natural(X) - self._at_natural(family.partition_expr)
        return compose(base + exponent / X, phi)

    @cached_property
    def mean_exprs(self) -> tuple[Expr, ...]:
        return (compose(self.link.mean_expr, self.symbols[0]),)

    @cached_property
    def variance_expr(self) -> Expr:
        return self._at_natural(self.family.variance_expr) * functions.exp(self._log_dispersion)

    def statistic(self, y: Array) -> Array:
        return super().statistic(y) if self.glm.is_of_counts else y

    def observed(self, t: Array) -> Array:
        return self.glm.statistic(t)

    def allows(self, y: Array, t: Array) -> Array:
        return self.glm.allows(y, self.observed(y)) & ~np.isnan(t)

    def describe_support(self) -> str:
        return self.glm.describe_support()

    def deviance_residuals(self, t: Array, eta: Array) -> Array:
        first, precision = self._as_glm(eta, np.ones(len(t)))
        return self.glm.deviance_residuals(self.observed(t), first) * np.sqrt(precision)

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        return self.glm.tail(y, *self._as_glm(eta, precision), upper, strictly)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        return self.glm.sample(*self._as_glm(eta, precision), random)

    def _as_glm(self, eta: Array, weight: Array) -> tuple[Array, Array]:
        """Its η, and the precision."""
        eta = self.finite(eta)
        return eta[0], weight * np.exp(-eta[1]) if self.further else np.ones(len(weight))

    def saved(self) -> SavedForm:
        return self.glm.saved()


class NaturalParameters(TracedModel):
    """log b(y) + η · T(y) - a(η). A bounded parameter has a link that keeps it in its domain.

    The mean is that of y if y is a component of T(y). Otherwise it is the mean of each component.
    """

    def __init__(self, family: VectorFamily) -> None:
        if family.log_base_measure is None:
            raise ModelError(f"To be fitted, the {family.name} family needs log b(y). Declare it.")
        self._family, self.name, self.support = family, family.name, family.support
        self.is_discrete = bool(family.measure and family.measure.is_discrete)
        self.parameters = dict(
            zip(family.parameters, map(_onto, family.natural_domain), strict=True)
        )
        y = np.array([0.25, 0.75, 2.0])
        self._own = np.flatnonzero((family.statistic(y) == y).all(axis=1)).tolist()[:1]
        if not self._own:
            self._own = list(range(family.size))
            self.outcomes = tuple(f"T{k + 1}" for k in self._own)

    @property
    def family(self) -> VectorFamily:  # type: ignore[override]
        return self._family

    @property
    def measure(self) -> Measure:
        return self.family.measure or super().measure

    def _linked(self, expr: Expr) -> Expr:
        pairs = zip(self.symbols, self.links.values(), strict=True)
        return substitute(expr, {eta: compose(link.mean_expr, eta) for eta, link in pairs})

    @cached_property
    def log_density_expr(self) -> Expr:
        family = self.family
        assert family.log_base_measure
        expr = of_data(family.log_base_measure, Y) - family.partition_expr
        for k, eta in enumerate(self.symbols):
            expr += eta * of_data(lambda y, k=k: family.statistic(y)[k], Y)  # type: ignore[misc]
        return self._linked(expr)

    @cached_property
    def mean_exprs(self) -> tuple[Expr, ...]:
        a = self.family.partition_expr
        return tuple(self._linked(derivative(a, self.symbols[k])) for k in self._own)

    @cached_property
    def variance_expr(self) -> Expr:
        if len(self._own) > 1:
            raise self.lacks("A Pearson residual", "y among the components of T(y)")
        eta = self.symbols[self._own[0]]
        return self._linked(derivative(derivative(self.family.partition_expr, eta), eta))

    def statistic(self, y: Array) -> Array:
        is_allowed = self.family.allows(y, self.family.statistic(y))
        return y if is_allowed.all() else np.where(is_allowed, y, np.nan)

    def observed(self, t: Array) -> Array:
        return self.family.statistic(t)[self._own] if len(self._own) > 1 else t

    def describe_support(self) -> str:
        return self.family.describe_support()

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        natural = self.family.link(self.family.statistic(sample).mean(axis=1))
        eta = [float(link(value)) for link, value in zip(self.links.values(), natural, strict=True)]
        return [dict(enumerate(eta)) if np.isfinite(eta).all() else {}]


def _onto(domain: tuple[float, float]) -> Link:
    low, high = domain
    if np.isfinite(domain).all():
        mean, name = low + (high - low) * functions.sigmoid(X), f"logit on ({low:g}, {high:g})"
    elif np.isfinite(low):
        mean, name = low + functions.exp(X), f"log above {low:g}"
    elif np.isfinite(high):
        mean, name = high - functions.exp(X), f"log below {high:g}"
    else:
        return LINKS["identity"]
    link = Link.from_mean(name, mean)
    return LINKS.get(link.known_as or "", link)
