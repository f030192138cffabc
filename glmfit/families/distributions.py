"""Tail probabilities and draws of y, given its mean and precision.

The precision is the prior weight over the dispersion. A row of prior weight w is the average of w
observations, so a weighted count is a rate, and a weighted binomial response a share.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from glmfit.errors import ModelError
from glmfit.families.measures import LogDensity, Measure
from glmfit.support.arrays import Array


class Distribution(ABC):
    """Its methods take vectors of one length, with precisions above 0."""

    name: ClassVar[str | None] = None  # of the built-in family that has it

    @property
    def is_discrete(self) -> bool:
        return False

    @abstractmethod
    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        """The probability below y, or above it, with that of y itself unless `strictly`."""

    @abstractmethod
    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        """One response for each row."""

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array | None:
        """Where R's log-likelihood at a mean of y is not the weight times the log-density."""
        return None

    def observations(self, rows: float, weight: float) -> float:
        """What R divides the deviance by, for the dispersion in the likelihood."""
        return weight


class Normal(Distribution):
    """As in R, a prior weight divides a row's variance, instead of multiplying its likelihood."""

    name = "gaussian"

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        gap = mean - y if upper else y - mean
        return np.asarray(special.ndtr(gap * np.sqrt(precision)))

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        return random.normal(mean, precision**-0.5)

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        return np.full(y.shape, -np.log(2 * np.pi * dispersion / weight) / 2)

    def observations(self, rows: float, weight: float) -> float:
        return rows


class Gamma(Distribution):
    name = "gamma"

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        incomplete = special.gammaincc if upper else special.gammainc
        return np.asarray(incomplete(precision, precision * y / mean))

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        return random.gamma(precision, mean / precision)


class InverseGaussian(Distribution):
    name = "inverse_gaussian"

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        root, sign = np.sqrt(precision / y), -1 if upper else 1
        mirrored = np.exp(2 * precision / mean + special.log_ndtr(-root * (y / mean + 1)))
        return np.asarray(special.ndtr(sign * root * (y / mean - 1)) + sign * mirrored)

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        return random.wald(mean, precision)


class Counts(Distribution):
    """The count K is the weight times y."""

    @property
    def is_discrete(self) -> bool:
        return True

    @abstractmethod
    def count_tail(self, k: Array, mean: Array, precision: Array, upper: bool) -> Array:
        """P(K > k), or P(K <= k)."""

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        k = np.round(precision * y)
        off = np.flatnonzero(abs(precision * y - k) > 1e-9 * k)
        # A rate may have been rounded to a few digits. A whole y was not.
        rounded = np.isclose(k[off], precision[off] * y[off], 1e-3, 0.01) & (y[off] % 1 != 0)
        if not rounded.all():
            raise ModelError(
                "Quantile residuals need whole counts, and weight times y is not whole. Sampling "
                "weights and fractional responses have no distribution. Use resid_deviance."
            )
        k = k if upper == strictly else k - 1
        p, some = np.full(len(k), float(upper)), np.flatnonzero(k >= 0)
        p[some] = self.count_tail(k[some], mean[some], precision[some], upper)
        return p


class Poisson(Counts):
    name = "poisson"

    def count_tail(self, k: Array, mean: Array, precision: Array, upper: bool) -> Array:
        return np.asarray((special.pdtrc if upper else special.pdtr)(k, precision * mean))

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        return np.asarray(random.poisson(precision * mean) / precision)


@dataclass(frozen=True)
class GammaPoisson(Counts):
    theta: float
    name = "negative_binomial"

    def count_tail(self, k: Array, mean: Array, precision: Array, upper: bool) -> Array:
        incomplete = special.betainc if upper else special.betaincc
        return np.asarray(incomplete(k + 1, precision * self.theta, mean / (mean + self.theta)))

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        rate = random.gamma(precision * self.theta, mean / self.theta)
        return np.asarray(random.poisson(rate) / precision)


class Binomial(Counts):
    """The share of successes in Bernoulli trials, whose number is the prior weight."""

    name = "binomial"

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        return super().tail(y, mean, _trials(precision), upper, strictly)

    def count_tail(self, k: Array, mean: Array, precision: Array, upper: bool) -> Array:
        above = np.where(k < precision, mean, 0.0)
        p, many = above if upper else 1 - above, np.flatnonzero((precision != 1) & (k < precision))
        incomplete = special.betainc if upper else special.betaincc
        p[many] = incomplete(k[many] + 1, (precision - k)[many], mean[many])
        return p

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        trials = _trials(precision)
        return np.asarray(random.binomial(trials.astype(np.int64), mean) / trials)

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        llf, mixed = np.zeros(y.shape), (y > 0) & (y < 1)
        if mixed.any():
            weight = np.broadcast_to(weight, y.shape)[mixed]
            n, share = weight if trials is None else trials[mixed], y[mixed]
            log_orderings = -np.log1p(n) - special.betaln(n * share + 1, n * (1 - share) + 1)
            entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
            llf[mixed] = weight * (log_orderings / n - entropy)
        return llf


def _trials(weight: Array) -> Array:
    trials = np.round(weight)
    if (abs(weight - trials) > 1e-9 * weight).any():
        raise ModelError(
            "These binomial weights are not whole, so they are not counts of trials, and y has no "
            "distribution to draw from or take quantile residuals in. Use resid_deviance."
        )
    return trials


@dataclass(frozen=True)
class Numerical(Distribution):
    """From a density alone, which is given as a function of means and dispersions."""

    measure: Measure
    density: Callable[[Array, Array | float], LogDensity]
    has_dispersion: bool

    @property
    def is_discrete(self) -> bool:
        return self.measure.is_discrete

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        return self.measure.tail(self._weighted(mean, precision), y, upper, strictly)

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        return self.measure.sample(self._weighted(mean, precision), len(mean), random)

    def _weighted(self, mean: Array, precision: Array) -> LogDensity:
        if (precision == 1).all():
            return self.density(mean, 1.0)
        if not self.has_dispersion:
            raise ModelError(
                "This family's density is that of one observation, so a row with a prior weight "
                "has no known distribution. If rows stand for repeats, pass freq_weights=."
            )
        return self.density(mean, 1 / (precision if np.ptp(precision) else precision[0]))


def with_variance(mean: Array, variance: Array) -> Distribution | None:
    """The distribution of this variance function, which no other exponential family shares."""
    known: list[tuple[Distribution, Array]] = [(Normal(), np.ones(len(mean)))]
    if mean.min() > 0:
        known += [(Binomial(), mean * (1 - mean)), (Poisson(), mean)]
        known += [(Gamma(), mean**2), (InverseGaussian(), mean**3)]
        if (excess := variance.max() - mean.max()) > 0:
            theta = float(f"{mean.max() ** 2 / excess:.11g}")
            known.append((GammaPoisson(theta), mean + mean**2 / theta))
    return next((found for found, theirs in known if np.allclose(variance, theirs, 1e-9, 0)), None)
