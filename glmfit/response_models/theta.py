"""The negative binomial with its θ estimated, by turns with the coefficients."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from glmfit.design import Coefficients, Layout
from glmfit.errors import ConvergenceError
from glmfit.families import LINKS, Link, NegativeBinomial, poisson
from glmfit.response_models.interface import Fitted, ResponseModel, RowTerms, SavedForm
from glmfit.response_models.linked import LinkedFamily, named_link
from glmfit.support.arrays import Array, Label

MOST_TURNS = 100
POISSON_THETA = 1e7  # times the mean: beyond it, the extra variance is lost in rounding
AGREEMENT = 1.5  # the ratio within which estimates of the variance point to one peak
POISSON_LIMIT = (
    "The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson "
    "fit. Use family='poisson' or 'quasipoisson'."
)

type Tally = tuple[Array, Array]


class EstimatedTheta(LinkedFamily):
    """At an infinite θ, where every search starts, it is the Poisson."""

    estimated, limit = ("theta",), "poisson"

    def __init__(self, link: str | Link | None = None, theta: float = np.inf) -> None:
        family = poisson if theta == np.inf else NegativeBinomial(theta)
        super().__init__(family, named_link(link) or LINKS["log"])
        self.name, self.constants = "negative_binomial", {"theta": theta}
        self.boundary = POISSON_LIMIT if theta == np.inf else None

    def __reduce__(self) -> tuple[type, tuple[Link, float]]:
        return EstimatedTheta, (self.link, self.constants["theta"])

    def with_constants(self, constants: Mapping[str, float]) -> EstimatedTheta:
        return EstimatedTheta(self.link, float(constants["theta"]))

    def trying_constants(self, constants: Mapping[str, float]) -> ResponseModel:
        if self.link.known_as == "log" and 0 < constants["theta"] < np.inf:
            return ScaledGeometric(self.link, float(constants["theta"]))
        return self.with_constants(constants)

    def saved(self) -> SavedForm:
        return super().saved()._replace(own=False, estimated=self.estimated)

    def std_errors(self, fitted: Fitted) -> dict[str, float]:
        if np.isinf(theta := self.constants["theta"]):
            return {"theta": np.nan}
        return {
            "theta": float((-_derivatives(fitted, self.link, _tally(fitted), theta)[1]) ** -0.5)
        }

    def fit[F: Fitted](self, refit: Callable[[ResponseModel, F | None], F]) -> F:
        """Groups that differ in their dispersion give the likelihood several peaks, of which the
        Poisson limit may be one. So where the rows disagree, a search also starts at a small θ.
        """
        limit = refit(self, None)
        counts, (by_size, by_row, relative) = _tally(limit), _moment_estimates(limit, self.link)
        mean = float(np.average(counts[0], weights=counts[1]))
        peaks: list[tuple[F, float]] = [(limit, np.inf)]

        def climb(theta: float, most: float) -> None:
            """By turns with the coefficients, unless θ passes the most."""
            fitted, log_theta, previous = limit, np.log(theta), np.inf
            for _ in range(MOST_TURNS):
                before = log_theta
                log_theta = _best_log_theta(fitted, self.link, counts, log_theta, np.log(most))
                if log_theta > np.log(most):
                    return
                change = abs(log_theta - before)
                # Near the Poisson limit, the score in θ is a difference of nearly equal terms.
                noise = np.clip(1e-12 * np.exp(2 * log_theta), 1e-5, 0.1)
                if fitted is not limit and (change < 1e-9 or previous <= change < noise):
                    peaks.append((fitted, float(np.exp(before))))
                    return
                response = EstimatedTheta(self.link, float(np.exp(log_theta)))
                fitted, previous = refit(response, fitted), change
            raise ConvergenceError(
                "The estimate of theta did not settle. Fix it, with "
                "family=glmfit.NegativeBinomial(theta)."
            )

        if by_size > 1e-10:
            climb(1 / by_size, POISSON_THETA * max(mean, 1))
        inflation = 1 + mean * np.maximum([1 / peaks[-1][1], by_size, by_row], 0)  # of the variance
        if inflation.max() <= AGREEMENT * inflation.min():
            return peaks[-1][0]
        climb(1 / np.clip(relative, 0.01, 1e4), 100 * max(counts[0].max(), 10))
        return max(peaks, key=lambda peak: round(_height(peak[0], peak[1], self.link, counts), 6))[
            0
        ]


class ScaledGeometric(ResponseModel):
    """The same likelihood under a log link, with no expressions to derive for each θ.

    Up to log b(y), it is θ times that of y / θ where θ is 1 and the mean is μ / θ.
    """

    name, estimated, can_separate = "negative_binomial", ("theta",), True

    def __init__(self, link: Link, theta: float) -> None:
        self.link, self.constants = link, {"theta": theta}
        self._theta, self._shift, self._unit = theta, np.log(theta), _geometric()

    def with_constants(self, constants: Mapping[str, float]) -> EstimatedTheta:
        return EstimatedTheta(self.link, float(constants["theta"]))

    def _scaled(self, t: Array, eta: Array, weight: Array | None) -> tuple[Array, Array, Array]:
        weight = np.ones(len(t)) if weight is None else weight
        return t / self._theta, eta - self._shift, weight * self._theta

    def terms(
        self,
        t: Array,
        eta: Array,
        weight: Array | None,
        kind: str | None,
        escaped: Array | None = None,
    ) -> RowTerms:
        if weight is not None:
            eta[weight == 0] = 0  # as a linked family moves them out of harm's way
        return self._unit.terms(*self._scaled(t, eta, weight), kind, escaped)

    def information_slopes(
        self, t: Array, eta: Array, weight: Array | None, escaped: Array | None = None
    ) -> Iterator[Array]:
        return self._unit.information_slopes(*self._scaled(t, eta, weight), escaped)

    def unit_deviance(self, t: Array, eta: Array, escaped: Array | None = None) -> Array:
        return self._theta * self._unit.unit_deviance(t / self._theta, eta - self._shift, escaped)

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        theta = self._theta
        exponent = theta * self._unit.family.saturated_exponent(y / theta)
        return np.asarray(weight * (exponent - np.log(y + theta) - special.betaln(y + 1, theta)))

    def margins(self, t: Array, eta: Array) -> Array:
        return self._unit.margins(t, eta)

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        return self._unit.coefficients(layout)

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return columns

    def mean(self, eta: Array) -> Array:
        return self._unit.mean(eta)

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        return self._unit.mean_gradient(eta)

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        return self._unit.link_scale(eta)


@cache
def _geometric() -> LinkedFamily:
    return LinkedFamily(NegativeBinomial(1), LINKS["log"])


def _tally(fitted: Fitted) -> Tally:
    """The distinct counts and their weights, so that the digamma function is called on few."""

    def distinct(values: Array, weights: Array) -> Tally:
        codes, values = pd.factorize(values)
        return values, np.bincount(codes, weights)

    parts = fitted.total(lambda y, eta, weight: [distinct(y, weight)])
    values, weights = distinct(*map(np.concatenate, zip(*parts, strict=True)))
    return np.append(values, 0), np.append(weights, 1e-300)  # in case every row is separated


def _moment_estimates(limit: Fitted, link: Link) -> Array:
    """Of 1/θ: with large means counting most, with rows counting alike, and as MASS starts."""

    def sums(y: Array, eta: Array, weight: Array) -> Array:
        mean = link.inverse(eta)
        squares, evened = (y - mean) ** 2, weight / (1 + mean) ** 2
        excess, means = squares - y, mean**2
        relative = weight @ (squares / np.maximum(means, 1e-100))
        return np.array(
            [
                [weight @ excess, evened @ excess, relative],
                [weight @ means, evened @ means, weight.sum()],
            ]
        )

    return np.nan_to_num(np.divide(*limit.total(sums)))


def _height(fitted: Fitted, theta: float, link: Link, counts: Tally) -> float:
    """The log-likelihood, less the sum of log y!."""
    values, weights = counts

    def sums(y: Array, eta: Array, weight: Array) -> float:
        mean = link.inverse(eta)
        cost = mean if np.isinf(theta) else (y + theta) * np.log1p(mean / theta)
        return float(weight @ (special.xlogy(y, mean) - cost))

    if np.isinf(theta):
        return fitted.total(sums)
    rising = special.gammaln(values + theta) - special.gammaln(theta) - values * np.log(theta)
    return float(fitted.total(sums) + weights @ rising)


def _derivatives(fitted: Fitted, link: Link, counts: Tally, theta: float) -> tuple[float, float]:
    """The first two of the log-likelihood in θ, at fixed means."""
    values, weights = counts

    def sums(y: Array, eta: Array, weight: Array) -> tuple[float, float]:
        mean = link.inverse(eta)
        total = theta + mean
        share = (mean - y) / total
        return weight @ (share - np.log1p(mean / theta)), weight @ ((mean / theta - share) / total)

    slope, curvature = fitted.total(sums)
    slope += weights @ (special.digamma(values + theta) - special.digamma(theta))
    curvature += weights @ (special.zeta(2, values + theta) - special.zeta(2, theta))
    return slope, curvature


def _best_log_theta(
    fitted: Fitted, link: Link, counts: Tally, log_theta: float, log_most: float
) -> float:
    """Newton's method at fixed means, with steps of at most 1."""
    for _ in range(50):
        theta = np.exp(log_theta)
        slope, curvature = _derivatives(fitted, link, counts, theta)
        curvature = slope + theta * curvature
        step = np.clip(-slope / curvature, -1, 1) if curvature < 0 else np.sign(slope)
        log_theta += step
        if abs(step) < 1e-5 or log_theta > log_most + 1:
            break
    return log_theta
