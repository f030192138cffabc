"""The Tweedie distribution for powers between 1 and 2: a Poisson number of gamma amounts."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special

from glmfit.calculus import functions, traceable
from glmfit.families.distributions import Distribution
from glmfit.support.arrays import Array

MOST_TERMS = 500


def log_base_measure(y: Array, dispersion: Array | float, power: Array | float) -> Array:
    """log b(y, φ), by the series of Dunn and Smyth (2005)."""
    shape = (2 - power) / (power - 1)
    log_y = np.log(np.where(y > 0, y, 1.0))
    z = shape * (log_y - np.log(power - 1)) - (1 + shape) * np.log(dispersion) - np.log(2 - power)
    return np.where(y > 0, traceable(functions.log_wright, 0, 0, z, shape) - log_y, 0.0)


@dataclass(frozen=True, eq=False)
class CompoundPoisson(Distribution):
    power: Array | float

    @property
    def is_discrete(self) -> bool:
        """At 0."""
        return True

    def _parts(self, mean: Array, precision: Array) -> list[Array]:
        """The mean number of amounts, and their shape and scale."""
        p = self.power
        rate, scale = precision * mean ** (2 - p) / (2 - p), (p - 1) * mean ** (p - 1) / precision
        return list(np.broadcast_arrays(rate, (2 - p) / (p - 1), scale))

    def tail(self, y: Array, mean: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        rate, shape, scale = self._parts(mean, precision)
        # The numbers of amounts that matter lie between the usual one and that which gives y.
        likeliest = self._parts(y, precision)[0]
        least, most = np.minimum(rate, likeliest), np.maximum(rate, likeliest)
        first = np.maximum(np.floor(least - 9 * np.sqrt(least)), 1)
        span = most + 9 * np.sqrt(most) + 12 - first
        stride = np.floor(np.maximum(np.sqrt(least / (1 + shape)) / 2, span / MOST_TERMS)).clip(1)
        incomplete, total = special.gammaincc if upper else special.gammainc, np.zeros(len(y))
        for step in range(2 * MOST_TERMS):
            if not (at := np.flatnonzero((step * stride < span) & (y > 0))).size:
                break
            n = first[at] + step * stride[at]
            chance = np.exp(special.xlogy(n, rate[at]) - rate[at] - special.gammaln(n + 1))
            total[at] += stride[at] * chance * incomplete(n * shape[at], y[at] / scale[at])
        if upper:
            return np.where(y > 0, total.clip(0, 1), -np.expm1(-rate) if strictly else 1.0)
        return np.minimum(total + np.exp(-rate) * ((y > 0) | (not strictly)), 1)

    def sample(self, mean: Array, precision: Array, random: Generator) -> Array:
        rate, shape, scale = self._parts(mean, precision)
        return random.gamma(random.poisson(rate) * shape, scale)
