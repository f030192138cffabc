"""The built-in families, declared as a user would declare them."""

from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from glmfit.errors import ModelError, methods_explain_keywords
from glmfit.families import tweedie
from glmfit.families.distributions import (
    Binomial,
    Distribution,
    Gamma,
    GammaPoisson,
    InverseGaussian,
    Normal,
    Poisson,
)
from glmfit.families.exponential import FAMILIES, ExponentialFamily
from glmfit.families.vector import VectorFamily
from glmfit.support.arrays import Array

NEGATIVE = (-np.inf, 0.0)
NONNEGATIVE = (0.0, np.inf)


def _itself(y: Array) -> Array:
    return y


class KnownFamily(ExponentialFamily):
    """A family whose distribution is stated, which spares every import the search for it."""

    def __init__(self, name: str, distribution: Distribution, **declaration: Any) -> None:
        self._known = distribution
        super().__init__(name, sufficient_statistic=_itself, **declaration)


@methods_explain_keywords
class NegativeBinomial(KnownFamily):
    """Counts with variance μ + μ²/θ, for a known θ. `family="negative_binomial"` estimates θ."""

    theta: float

    def __init__(self, theta: float) -> None:
        if not (isinstance(theta, Real) and 0 < theta < np.inf):
            raise ModelError(
                f"theta must be a positive number, not {theta!r}. "
                "To estimate it, use family='negative_binomial'."
            )
        self.theta = theta = float(theta)
        super().__init__(
            "negative_binomial",
            GammaPoisson(theta),
            log_base_measure=lambda y: -np.log(y + theta) - betaln(y + 1, theta),
            log_partition=lambda eta: -theta * np.log(1 - np.exp(eta)),
            natural_domain=NEGATIVE,
            support=NONNEGATIVE,
            default_link="log",
        )

    @property
    def constants(self) -> dict[str, float]:
        return {"theta": self.theta}

    def __repr__(self) -> str:
        return f"NegativeBinomial(theta={self.theta:g})"


@methods_explain_keywords
class Tweedie(ExponentialFamily):
    """Variance φ μ^power, for a power of 1 or more. Between 1 and 2, y may be exactly 0.

    Only there does it have a likelihood. `family="tweedie"` estimates the power.
    """

    power: float

    def __init__(self, power: float) -> None:
        if not (isinstance(power, Real) and 1 <= power < np.inf):
            raise ModelError(
                f"The Tweedie power must be 1 or more, not {power!r}. "
                "For a power of 0, use family='gaussian'."
            )
        self.power = p = float(power)

        def log_partition(eta: Array) -> Array:
            if p in (1, 2):
                return np.exp(eta) if p == 1 else -np.log(-eta)
            return ((1 - p) * eta) ** ((2 - p) / (1 - p)) / (2 - p)

        if 1 < p < 2:
            self._known, self.spacing = tweedie.CompoundPoisson(p), 0.0
        super().__init__(
            "tweedie",
            log_base_measure=partial(tweedie.log_base_measure, power=p) if self._known else None,
            sufficient_statistic=_itself,
            log_partition=log_partition,
            natural_domain=(-np.inf, np.inf) if p == 1 else NEGATIVE,
            support=NONNEGATIVE,
            dispersion="estimated",
            default_link="log",
        )

    @property
    def constants(self) -> dict[str, float]:
        return {"power": self.power}

    def __repr__(self) -> str:
        return f"Tweedie(power={self.power:g})"


def categorical(classes: int) -> VectorFamily:
    """One of the classes 0, 1, ... Its a(η) is log-sum-exp, and so its mean is the softmax.

    >>> categorical(3).mean(np.log([2, 5])).round(3).tolist()
    [0.25, 0.625]
    """
    if not (isinstance(classes, Integral) and classes > 1):
        raise ModelError(f"categorical() takes a number of classes, 2 or more, not {classes!r}.")
    return VectorFamily(
        "categorical",
        log_base_measure=lambda y: 0.0,
        sufficient_statistic=lambda y: tuple(y == k for k in range(1, classes)),
        log_partition=lambda eta: np.log(1 + np.exp(eta).sum()),
        support=(0, classes - 1),
    )


bernoulli, binomial = (
    KnownFamily(
        name,
        Binomial(),
        log_base_measure=lambda y: 0.0,
        log_partition=lambda eta: np.logaddexp(0, eta),
        support=(0, 1),
    )
    for name in ("bernoulli", "binomial")
)

quasibinomial = ExponentialFamily(
    "quasibinomial",
    log_base_measure=None,
    sufficient_statistic=_itself,
    log_partition=binomial.log_partition,
    support=(0, 1),
    dispersion="estimated",
)

gaussian = KnownFamily(
    "gaussian",
    Normal(),
    log_base_measure=lambda y, phi: -(y**2) / (2 * phi) - np.log(2 * np.pi * phi) / 2,
    log_partition=lambda eta: eta**2 / 2,
    dispersion="estimated",
)

poisson = KnownFamily(
    "poisson",
    Poisson(),
    log_base_measure=lambda y: -gammaln(y + 1),
    log_partition=np.exp,
    support=NONNEGATIVE,
)

quasipoisson = ExponentialFamily(
    "quasipoisson",
    log_base_measure=None,
    sufficient_statistic=_itself,
    log_partition=np.exp,
    support=NONNEGATIVE,
    dispersion="estimated",
)

gamma = KnownFamily(
    "gamma",
    Gamma(),
    log_base_measure=lambda y, phi: np.log(y / phi) / phi - np.log(y) - gammaln(1 / phi),
    log_partition=lambda eta: -np.log(-eta),
    natural_domain=NEGATIVE,
    support=NONNEGATIVE,
    dispersion="estimated",
    default_link="inverse",
)

inverse_gaussian = KnownFamily(
    "inverse_gaussian",
    InverseGaussian(),
    log_base_measure=lambda y, phi: -1 / (2 * phi * y) - np.log(2 * np.pi * phi * y**3) / 2,
    log_partition=lambda eta: -np.sqrt(-2 * eta),
    natural_domain=NEGATIVE,
    support=NONNEGATIVE,
    dispersion="estimated",
    default_link="inverse_squared",
)

FAMILIES |= {
    family.name: family
    for family in (
        bernoulli,
        binomial,
        quasibinomial,
        gaussian,
        poisson,
        quasipoisson,
        gamma,
        inverse_gaussian,
    )
}
