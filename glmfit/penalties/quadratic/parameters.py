"""What the marginal likelihood is a function of, as one vector with no bounds.

Each standard deviation is a unit times sinh(t): linear near 0, which is then an ordinary point, and
logarithmic once the data can tell the levels apart. A smooth's λ is the inverse of its square.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from glmfit.inference.goodness import saturated_llf
from glmfit.penalties.quadratic.pattern import dot
from glmfit.penalties.quadratic.sums import Sums
from glmfit.support.arrays import Array

STEP = 1e-3  # of a central difference in one of the family's constants
LEAST_VARIANCE = 1e-18  # of a smooth, in its unit, so that its λ is a number


class Parts(NamedTuple):
    """Of the vector, or of anything with an entry for each parameter."""

    coefficients: Array  # that are parameters, and not found with the modes
    weights: Array
    constants: Array  # of the family
    dispersion: Array  # log φ, if it is estimated


class SmoothPenalty(NamedTuple):
    """Of the model's own coefficients. Those that are `inner` are found with the modes."""

    inner: Array
    diagonals: Array  # a row for each λ, over the inner coefficients
    is_restricted: bool  # whether the unpenalized ones are integrated out too

    @property
    def prior(self) -> Array:
        return np.asarray(self.diagonals.any(axis=0), float)

    @property
    def flat(self) -> int:
        """How many coefficients are integrated out under a flat prior."""
        return int((self.prior == 0).sum()) * self.is_restricted


@dataclass(frozen=True, eq=False)
class Parameters:
    sums: Sums
    penalty: SmoothPenalty
    origin: Array  # the coefficients are origin + axes @ their parameters
    axes: Array
    units: Sequence[Array]  # of each row of each grouping's Λ
    _responses: dict[tuple[float, ...], Sums] = field(default_factory=dict, init=False)

    def split(self, x: Array) -> Parts:
        a, b, c = self._ends
        return Parts(x[:a], x[a:b], x[b:c], x[c:])

    def coefficients(self, x: Array) -> Array:
        return np.asarray(self.origin + self.axes @ self.split(x).coefficients)

    def safe_share(self, x: Array, step: Array) -> float:
        """Half as far as a plain fit would go, since this curvature is only a guess."""
        change = 2 * self.axes @ self.split(step).coefficients
        return self.sums.likelihood.safe_share(self.coefficients(x), change)

    def dispersion(self, x: Array) -> float:
        return np.exp(self.split(x).dispersion.sum())

    def factors(self, x: Array) -> list[Array]:
        """Λ for each set, where the effects are b = Λu and u is N(0, φI)."""
        values, factors = np.sinh(self.split(x).weights), []
        for mask, unit in zip(self._entries, self.units, strict=True):
            factor = np.zeros(mask.shape, x.dtype)
            factor[mask], values = values[: mask.sum()], values[mask.sum() :]
            factors.append(unit[:, None] * factor)
        inner, diagonals, _ = self.penalty
        precision = 1 / (values**2 + LEAST_VARIANCE) @ diagonals + (self.penalty.prior == 0)
        own = np.zeros((len(self.origin), len(inner)), x.dtype)
        own[inner, np.arange(len(inner))] = 1 / np.sqrt(precision)
        return [*factors, own]

    def smoothing(self, x: Array) -> tuple[Array, Array]:
        """Each smooth's λ, and the diagonal of its penalty over all the coefficients."""
        t = self.split(x).weights[sum(mask.sum() for mask in self._entries) :]
        diagonals = np.zeros((len(t), len(self.origin)))
        diagonals[:, self.penalty.inner] = self.penalty.diagonals
        return 1 / (np.sinh(t) ** 2 + LEAST_VARIANCE), diagonals

    def gradient(
        self, x: Array, score: Array, in_factors: list[Array], constants: Array, dispersion: float
    ) -> Array:
        """By the chain rule, with Λ's derivatives taken by a complex step."""
        moves = self.split(np.eye(len(x))).weights * 1e-30j
        weights = [
            dot([f.imag * 1e30 for f in self.factors(x + move)], in_factors) for move in moves
        ]
        last = [dispersion] * len(self.split(x).dispersion)
        return np.concatenate([score @ self.axes, weights, constants, last])

    def constants(self, x: Array) -> Array:
        """The family's. θ is the inverse of a variance, and is treated as one."""
        return np.asarray(self._theta_unit / np.sinh(self.split(x).constants) ** 2)

    def sums_at(self, x: Array) -> Sums:
        """Under the family's constants."""
        response = self.sums.likelihood.response
        if not response.estimated:
            return self.sums
        if (values := tuple(self.constants(x))) not in self._responses:
            named = dict(zip(response.estimated, values, strict=True))
            self._responses[values] = self.sums.under(response.trying_constants(named))
        return self._responses[values]

    def first_constants(self) -> Array:
        response = self.sums.likelihood.response
        thetas = np.array([response.constants[name] for name in response.estimated])
        return np.asarray(np.arcsinh(np.sqrt(self._theta_unit / thetas + 0.1)))

    def nudges(self, x: Array) -> Array:
        """A small step in each of the family's constants."""
        return self.split(STEP * np.eye(len(x))).constants

    @property
    def needs_no_rows(self) -> bool:
        """Whether the family's own parameters can be changed without a pass."""
        response = self.sums.likelihood.response
        return not response.estimated and (not response.estimates_dispersion or bool(self._line))

    def saturated(self, x: Array) -> tuple[float, float]:
        """What the rows' values leave out of the log-likelihood, and its derivative in log φ."""
        sums, log_dispersion = self.sums_at(x), self.split(x).dispersion
        if not log_dispersion.size:
            return (
                _saturated(sums, 0.0) if sums.likelihood.response.estimated else self._constant
            ), 0.0
        at = log_dispersion.item()
        if self._line:
            return self._line[0] + self._line[1] * at, self._line[1]
        below, value, above = (_saturated(sums, at + step) for step in (-STEP, 0, STEP))
        return value, (above - below) / (2 * STEP)

    @cached_property
    def _constant(self) -> float:
        return _saturated(self.sums, 0.0)

    @cached_property
    def _line(self) -> tuple[float, float] | None:
        """If that is linear in log φ: as for a Gaussian, or an extended quasi-likelihood."""
        likelihood = self.sums.likelihood
        half = likelihood.data.totals.observations / 2
        if not likelihood.response.has_likelihood:
            return -half * np.log(2 * np.pi), -half
        first, second = _saturated(self.sums, 0.0), _saturated(self.sums, 1.0)
        is_line = not likelihood.response.estimated and np.isclose(first - second, half, 1e-12, 0)
        return (first, -half) if is_line else None

    @cached_property
    def _theta_unit(self) -> float:
        """The θ at which a typical count has twice the Poisson variance."""
        return max(self.sums.likelihood.data.totals.mean, 0.1)

    @cached_property
    def _entries(self) -> list[Array]:
        return [grouping.entries for grouping in self.sums.groupings]

    @cached_property
    def _ends(self) -> Array:
        weights = sum(mask.sum() for mask in self._entries) + len(self.penalty.diagonals)
        return np.cumsum(
            [self.axes.shape[1], weights, len(self.sums.likelihood.response.estimated)]
        )


def _saturated(sums: Sums, log_dispersion: float) -> float:
    likelihood = sums.likelihood
    return likelihood.data.total(
        partial(saturated_llf, likelihood.response, np.exp(log_dispersion))
    )
