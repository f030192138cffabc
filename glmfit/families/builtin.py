"""The built-in families, declared as a user would declare them."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from glmfit.errors import ModelError
from glmfit.families.exponential import FAMILIES, ExponentialFamily
from glmfit.support.arrays import Array

NEGATIVE = (-np.inf, 0.0)
NONNEGATIVE = (0.0, np.inf)


def _itself(y: Any) -> Any:
    return y


class Binomial(ExponentialFamily):
    """The share of successes in Bernoulli trials, whose number is the prior weight."""

    def __init__(self, name: str, quasi: bool = False) -> None:
        super().__init__(
            name,
            log_base_measure=None if quasi else lambda y: 0.0,
            sufficient_statistic=_itself,
            log_partition=lambda eta: np.logaddexp(0, eta),
            support=(0, 1),
            dispersion="estimated" if quasi else "fixed",
        )

    def saturated_llf(self, y: Array, weight: Any, trials: Any, dispersion: float) -> Array:
        llf = np.zeros(y.shape) + self.log_base(y, dispersion)
        mixed = (y > 0) & (y < 1)
        if mixed.any():
            weight = np.broadcast_to(weight, y.shape)[mixed]
            n, share = weight if trials is None else trials[mixed], y[mixed]
            log_orderings = -np.log1p(n) - betaln(n * share + 1, n * (1 - share) + 1)
            llf[mixed] += weight * (self.saturated_exponent(share) + log_orderings / n)
        return np.asarray(llf)


class Gaussian(ExponentialFamily):
    """As in R, a prior weight divides a row's variance, instead of multiplying its likelihood."""

    def saturated_llf(self, y: Array, weight: Any, trials: Any, dispersion: float) -> Array:
        return np.asarray(self.log_base(np.zeros(y.shape), dispersion / weight))

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        return deviance / rows


class NegativeBinomial(ExponentialFamily):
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
            log_base_measure=lambda y: -np.log(y + theta) - betaln(y + 1, theta),
            sufficient_statistic=_itself,
            log_partition=lambda eta: -theta * np.log(1 - np.exp(eta)),
            natural_domain=NEGATIVE,
            support=NONNEGATIVE,
            default_link="log",
        )

    def __repr__(self) -> str:
        return f"NegativeBinomial(theta={self.theta:g})"


class Tweedie(ExponentialFamily):
    """Variance φ μ^power, for a power of 1 or more. Between 1 and 2, y may be exactly 0.

    As in R, there is no log-likelihood: b(y, φ) has no closed form.
    """

    power: float

    def __init__(self, power: float) -> None:
        if not (isinstance(power, Real) and 1 <= power < np.inf):
            raise ModelError(
                f"The Tweedie power must be 1 or more, not {power!r}. "
                "For a power of 0, use family='gaussian'."
            )
        self.power = p = float(power)

        def log_partition(eta: Any) -> Any:
            if p in (1, 2):
                return np.exp(eta) if p == 1 else -np.log(-eta)
            return ((1 - p) * eta) ** ((2 - p) / (1 - p)) / (2 - p)

        super().__init__(
            "tweedie",
            log_base_measure=None,
            sufficient_statistic=_itself,
            log_partition=log_partition,
            natural_domain=(-np.inf, np.inf) if p == 1 else NEGATIVE,
            support=NONNEGATIVE,
            dispersion="estimated",
            default_link="log",
        )

    def __repr__(self) -> str:
        return f"Tweedie(power={self.power:g})"


bernoulli = Binomial("bernoulli")
binomial = Binomial("binomial")
quasibinomial = Binomial("quasibinomial", quasi=True)

gaussian = Gaussian(
    "gaussian",
    log_base_measure=lambda y, phi: -(y**2) / (2 * phi) - np.log(2 * np.pi * phi) / 2,
    sufficient_statistic=_itself,
    log_partition=lambda eta: eta**2 / 2,
    dispersion="estimated",
)

poisson = ExponentialFamily(
    "poisson",
    log_base_measure=lambda y: -gammaln(y + 1),
    sufficient_statistic=_itself,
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

gamma = ExponentialFamily(
    "gamma",
    log_base_measure=lambda y, phi: np.log(y / phi) / phi - np.log(y) - gammaln(1 / phi),
    sufficient_statistic=_itself,
    log_partition=lambda eta: -np.log(-eta),
    natural_domain=NEGATIVE,
    support=NONNEGATIVE,
    dispersion="estimated",
    default_link="inverse",
)

inverse_gaussian = ExponentialFamily(
    "inverse_gaussian",
    log_base_measure=lambda y, phi: -1 / (2 * phi * y) - np.log(2 * np.pi * phi * y**3) / 2,
    sufficient_statistic=_itself,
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
