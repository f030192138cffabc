"""The built-in models of several parameters, written as a user would write them."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy import special

from glmfit.families import LINKS, Link
from glmfit.families.links import POSITIVE
from glmfit.families.tweedie import CompoundPoisson, log_base_measure
from glmfit.response_models.interface import SavedForm
from glmfit.response_models.linked import link_origin, named_link
from glmfit.response_models.traced import Guess, TracedModel
from glmfit.support.arrays import Array


class BuiltIn(TracedModel):
    default_link: ClassVar[str]
    other_links: ClassVar[Mapping[str, str | Link]]

    def __init__(self, link: str | Link | None = None) -> None:
        self.parameters = {"mean": named_link(link) or LINKS[self.default_link], **self.other_links}

    def expectation(self, mean: Array, *others: Array) -> Array:
        return mean

    def saved(self) -> SavedForm:
        return SavedForm(self.name, self.link.name, link_origin=link_origin(self.link))


class Beta(BuiltIn):
    """Shares, by their mean and precision (Ferrari and Cribari-Neto, 2004)."""

    name, title, support = "beta", "Beta regression", (0.0, 1.0)
    default_link, other_links = "logit", {"precision": "log"}

    def log_density(self, y: Array, mean: Array, precision: Array) -> Array:
        a, b = mean * precision, (1 - mean) * precision
        # Γ(a) = Γ(1 + a) / a takes out the pole, near which derivatives overflow.
        log_poles = np.log(mean) + np.log(1 - mean) + 2 * np.log(precision)
        log_gammas = special.gammaln(1 + a) + special.gammaln(1 + b) - special.gammaln(precision)
        log_beta = log_gammas - log_poles
        return a * np.log(y) + b * np.log1p(-y) - log_beta - np.log(y) - np.log1p(-y)

    def variance(self, mean: Array, precision: Array) -> Array:
        return mean * (1 - mean) / (1 + precision)

    def describe_support(self) -> str:
        return (
            "It needs y strictly between 0 and 1. With exact 0s or 1s, model the mean alone by "
            "family='quasibinomial', or shrink y to (y * (n - 1) + 0.5) / n."
        )

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        return (special.betaincc if upper else special.betainc)(*self._shapes(eta), y)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        return random.beta(*self._shapes(eta))

    def _shapes(self, eta: Array) -> tuple[Array, Array]:
        mean, precision = self.values(eta)
        return mean * precision, (1 - mean) * precision


class MeanAndTheta(BuiltIn):
    """The negative binomial, with a predictor for θ."""

    name, support, is_discrete, optional = "negative_binomial", POSITIVE, True, ("theta",)
    default_link, other_links = "log", {"theta": "log"}
    limit = "poisson"

    def limit_advice(self, parameter: str, sign: int) -> str:
        if parameter != "theta" or sign < 0:
            return ""
        if sign:
            return "An infinite theta is the Poisson, so write 'poisson' for 'negative_binomial'."
        return "Where theta is infinite, the counts are Poisson."

    def log_density(self, y: Array, mean: Array, theta: Array) -> Array:
        base = special.gammaln(y + theta) - special.gammaln(theta) - special.gammaln(y + 1)
        log_odds = np.log(mean) - np.log(theta)
        return base + y * log_odds - (y + theta) * np.logaddexp(0, log_odds)

    def variance(self, mean: Array, theta: Array) -> Array:
        return mean + mean**2 / theta

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        first, *others = super().guesses(average, sample)
        return [first, *({**other, 1: -1.0} for other in others)]

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        (mean, theta), least = self.values(eta), y + (upper == strictly)  # of the upper tail
        incomplete = special.betainc if upper else special.betaincc
        return np.where(least > 0, incomplete(least, theta, mean / (mean + theta)), upper)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        mean, theta = self.values(eta)
        return random.poisson(random.gamma(theta, mean / theta)) * 1.0


class EstimatedPower(BuiltIn):
    """The Tweedie, whose power is kept within the same bounds as in mgcv's `tw`."""

    name, support, is_discrete, optional = "tweedie", POSITIVE, True, ("dispersion", "power")
    title = "Tweedie regression"
    default_link, has_best_fit, divides_dispersion = "log", False, True
    other_links = {  # noqa: RUF012
        "dispersion": "log",
        "power": Link(
            "logit on (1.01, 1.99)",
            inverse=lambda eta: 1.01 + 0.98 * special.expit(eta),
            domain=(-np.inf, np.inf),
        ),
    }

    def limit_advice(self, parameter: str, sign: int) -> str:
        if parameter != "power":
            return ""
        ends = {-1: "1.01, calls for the Poisson", 1: "1.99, calls for the gamma"}
        end = ends.get(sign, "1.01 or 1.99, calls for the Poisson or the gamma")
        return f"A power at the end of its range, {end}."

    def log_density(self, y: Array, mean: Array, dispersion: Array, power: Array) -> Array:
        exponent = y * mean ** (1 - power) / (1 - power) - mean ** (2 - power) / (2 - power)
        return log_base_measure(y, dispersion, power) + exponent / dispersion

    def variance(self, mean: Array, dispersion: Array, power: Array) -> Array:
        return dispersion * mean**power

    def deviance_residuals(self, t: Array, eta: Array) -> Array:
        """In closed form, since near a power of 2 a zero's best mean underflows long before."""
        mean, dispersion, power = self.values(eta)
        own = np.where(t > 0, t, mean)
        first, second = (
            special.boxcox(own / mean, k - power) * mean ** (k - power) for k in (1, 2)
        )
        gain = np.where(t > 0, t * first - second, mean ** (2 - power) / (2 - power))
        return np.copysign(np.sqrt(2 * np.maximum(gain, 0) / dispersion), t - mean)

    def statistic(self, y: Array) -> Array:
        return y

    def describe_support(self) -> str:
        return "It needs y of 0 or more."

    def guesses(self, average: float, sample: Array) -> list[Guess]:
        return [{**guess, 2: 0.0} for guess in super().guesses(average, sample)[:1]]

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        mean, dispersion, power = self.values(eta)
        return CompoundPoisson(power).tail(y, mean, precision / dispersion, upper, strictly)

    def sample(self, eta: Array, precision: Array, random: np.random.Generator) -> Array:
        mean, dispersion, power = self.values(eta)
        return CompoundPoisson(power).sample(mean, precision / dispersion, random)
