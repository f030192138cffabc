"""Counts with more zeros, or fewer, than their family gives. Any count family will do."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from glmfit.calculus import Constant, Expr, Symbol, functions, stabilize, substitute
from glmfit.errors import ModelError
from glmfit.families import Link
from glmfit.response_models.choice import Family, response_model, traced
from glmfit.response_models.interface import Curvature, SavedForm
from glmfit.response_models.traced import FAR, FLAT, Guess, TracedModel, Y
from glmfit.support.arrays import Array

ZERO = Symbol("zero")
LOG_ZERO, LOG_NOT_ZERO = -functions.softplus(-ZERO), -functions.softplus(ZERO)


class TwoParts(TracedModel):
    """P(y) is c times the counts' own for y > 0, and the rest falls on 0."""

    prefix: str
    zero_means: str
    is_discrete = True

    def __init__(self, counts: Family = "poisson", link: str | Link | None = None) -> None:
        self._given, self.counts = counts, traced(response_model(counts, link))
        if not self.counts.is_of_counts or "zero" in self.counts.links:
            raise ModelError(
                f"{type(self).__name__} takes a family of counts 0, 1, 2 and so on, such as "
                f"'poisson' or 'negative_binomial', and {self.counts.name} is not one."
            )
        (_, link), *others = self.counts.links.items()
        self.parameters = {"count": link, "zero": "logit", **dict(others)}
        self.name, self.support = f"{self.prefix}_{self.counts.name}", (0.0, np.inf)
        self.optional, self.constants = self.counts.optional, self.counts.constants
        self.limit = self.counts.limit and f"{self.prefix}_{self.counts.limit}"
        self.meanings = {"zero": self.zero_means}

    def with_link(self, link: str | Link) -> Self:
        return type(self)(self._given, link)

    def saved(self) -> SavedForm:
        return self.counts.saved()._replace(zeros=self.prefix)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return (self.counts.symbols[0], ZERO, *self.counts.symbols[1:])

    @cached_property
    def domains(self) -> list[tuple[float, float]]:
        return [self.counts.domains[0], (-np.inf, np.inf), *self.counts.domains[1:]]

    @cached_property
    def log_own_zero(self) -> Expr:
        """The counts' own log P(0)."""
        return substitute(self.counts.log_density_expr, {Y: Constant(0)})

    @property
    @abstractmethod
    def log_zero(self) -> Expr: ...

    @property
    @abstractmethod
    def log_factor(self) -> Expr:
        """log c."""

    @cached_property
    def log_density_expr(self) -> Expr:
        positive = self.log_factor + self.counts.log_density_expr
        return stabilize(functions.branch(-Y, self.log_zero, positive))

    @cached_property
    def mean_exprs(self) -> tuple[Expr, ...]:
        return (stabilize(functions.exp(self.log_factor) * self.counts.mean_exprs[0]),)

    @cached_property
    def variance_expr(self) -> Expr:
        own, mean = self.counts.mean_exprs[0], self.mean_exprs[0]
        return mean * (self.counts.variance_expr / own + own - mean)

    def finite(self, eta: Array) -> Array:
        """Where a zero is certain, the counts' parameters do not matter, even if unknown."""
        is_moot = (eta[1] == np.inf) & (np.arange(len(eta)) != 1)[:, None]
        return super().finite(np.where(is_moot, self._ordinary(1), eta))

    def mean(self, eta: Array) -> Array:
        return np.where(eta[1] == np.inf, 0.0, super().mean(eta))

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        return np.where(eta[1] == np.inf, 0.0, super().mean_gradient(eta))

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        """The counts' own, with zeros told by least squares, and then with few or most of them."""
        own = [
            {k + (k > 0): guess for k, guess in each.items()}
            for each in self.counts.guesses(
                sample[sample > 0].mean() if sample.any() else 1, sample
            )
        ]
        by_row = {1: lambda y: np.where(y == 0, 1.5, -2.5)}
        return [own[0] | by_row, own[-1] | by_row, own[0] | {1: -2.5}, own[-1] | {1: 0.0}]

    def saturated_eta(self, t: Array, eta: Array) -> Array:
        """Both parts make the mean, so a row's own fit also knows whether it is a zero."""
        eta = eta.copy()
        eta[1] = np.where(t == 0, FAR, -FAR)
        return super().saturated_eta(t, eta)

    def of_counts(self, eta: Array) -> Array:
        return np.delete(self.finite(eta), 1, axis=0)

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        k = y - (upper != strictly)  # the last count of the lower tail
        log_zero, log_factor, log_own = self.evaluate(
            (self.log_zero, self.log_factor, self.log_own_zero), eta
        )
        own = self.counts.tail(np.maximum(k, 0), self.of_counts(eta), precision, True, True)
        above = np.exp(log_factor) * own
        if upper:
            return np.where(k < 0, 1.0, above)
        # The counts' lower tail keeps its digits, unless it is nearly all at 0.
        own = self.counts.tail(np.maximum(k, 0), self.of_counts(eta), precision, False, False)
        below = np.exp(log_zero) + np.exp(log_factor) * np.maximum(own - np.exp(log_own), 0)
        return np.select([k < 0, k == 0, log_own < -1], [0.0, np.exp(log_zero), below], 1 - above)


class ZeroInflated(TwoParts):
    """Counts mixed with extra zeros, whose chance is the parameter `zero` (Lambert, 1992).

    Args:
        counts: "poisson", "negative_binomial", or any other family of counts.
        link: That of the counts' mean.
    """

    prefix, title = "zero_inflated", "Zero-inflated regression"
    zero_means = "the chance of an extra zero, beyond those that the counts give"
    log_factor = LOG_NOT_ZERO

    def limit_advice(self, parameter: str, sign: int) -> str:
        if parameter != "zero" or sign > 0:
            return self.counts.limit_advice(parameter, sign)
        there = "There" if sign else "Where zero tends to 0 there"
        return f"{there} are no extra zeros, and the plain {self.counts.name} family will do."

    @property
    def log_zero(self) -> Expr:
        either = LOG_NOT_ZERO + functions.log_sum_exp(ZERO, self.log_own_zero)
        # Only an extra zero can have a huge mean, whose square would overflow in the derivatives.
        return functions.where_nonnegative(self.log_own_zero + 1e100, either, LOG_ZERO)

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        """A zero far out in a predictor flattens the counts' slope, unless zeros are left out."""
        guesses = super().guesses(average, sample)
        if not callable(of_count := guesses[0].get(0)):
            return guesses
        return [*guesses, {**guesses[0], 0: lambda y: np.where(y > 0, of_count(y), np.nan), 1: -1}]

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        counts = self.counts.sample(self.of_counts(eta), precision, random)
        return counts * (random.logistic(size=len(counts)) > eta[1])


class Hurdle(TwoParts):
    """A zero with the chance `zero`, and otherwise a count truncated at 1 (Mullahy, 1986).

    Args:
        counts: "poisson", "negative_binomial", or any other family of counts.
        link: That of the counts' mean, before the truncation.
    """

    prefix, title = "hurdle", "Hurdle regression"
    zero_means = "the chance of any zero, since the counts start at 1"
    log_zero = LOG_ZERO

    def limit_advice(self, parameter: str, sign: int) -> str:
        if parameter == "zero":
            whole = {-1: "There are no zeros, so only the counts are fitted.", 1: "All are zeros."}
            return whole.get(sign, "Those rows are all zeros, or have none.")
        if parameter == "theta" and sign < 0:
            return "As theta and the mean fall to 0, the counts tend to a logarithmic series."
        return self.counts.limit_advice(parameter, sign)

    def remedy_at(self, limits: Mapping[str, int]) -> str:
        are_ones = "count" in limits and limits.get("theta", 1) > 0
        return "Those rows have no count above 1. " * are_ones + super().remedy_at(limits)

    @property
    def log_factor(self) -> Expr:
        return LOG_NOT_ZERO - functions.log1mexp(self.log_own_zero)

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        return super().guesses(average, sample)[:2]  # the zeros' part is concave

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        """The least count whose upper tail is below a uniform draw, by doubling and bisection."""
        level = 1 - random.random(len(precision))
        low, high = np.full(len(level), -1.0), np.full(len(level), np.inf)
        while (at := np.flatnonzero(high - low > np.maximum(1, 1e-15 * low))).size:
            trial = np.minimum(2 * low[at] + 2, np.floor((low[at] + high[at]) / 2))
            is_low = self.tail(trial, eta[:, at], precision[at], True, True) >= level[at]
            low[at[is_low]], high[at[~is_low]] = trial[is_low], trial[~is_low]
        return high

    # If the mean and θ fall to 0 together, the truncated negative binomial tends to Fisher's
    # logarithmic series, which depends on their ratio. That must be kept.

    def _in_series(self, signs: Array) -> Array:
        return (signs[0] < 0) & (signs[-1] < 0) & (self.further == ("zero", "theta"))

    def pushed(self, eta: Array, signs: Array) -> Array:
        pushed, both = super().pushed(eta, signs), self._in_series(signs)
        pushed[0, both], pushed[-1, both] = (eta[0] - eta[-1])[both] - FAR, -FAR
        return pushed

    def drifting(self, t: Array, eta: Array, change: Array, escaped: Array | None) -> Array:
        drifting, score = super().drifting(t, eta, change, escaped), self.row_terms(t, eta, None)[1]
        falling = drifting[self.predictors :]
        is_level = (t > 0) & (abs(score[0] + score[-1]) * 10 < FLAT) & (change[-1] < 0.1)
        both = self._in_series(eta + 3) & is_level & ~falling[0]
        falling[0] |= both
        falling[-1] |= both
        return drifting

    def anchors(self, t: Array, escaping: Array) -> Curvature:
        held, both = super().anchors(t, escaping), self._in_series(-1 * escaping[self.predictors :])
        ratio = np.eye(self.predictors)[0] - np.eye(self.predictors)[-1]
        return lambda a, b: held(a, b) + both * ratio[a] * ratio[b]
