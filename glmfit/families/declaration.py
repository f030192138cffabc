"""What every declared family has: b(y), T(y) and a(η), and a density that must sum to 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import SupportsIndex

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import Program, interior_points
from glmfit.errors import ModelError
from glmfit.families.measures import Interval, Lattice, LogDensity, Measure
from glmfit.support.arrays import Array

type ArrayFunction = Callable[..., Array | float]  # in plain NumPy
type SufficientStatistic = Callable[[Array], Array | Sequence[Array]]
TOLERANCE = 1e-4  # of the total probability, which lets a constant be written to five digits


class Declaration(ABC):
    """`measure` is what the density was found to sum or integrate to 1 over, if anything."""

    _partition: Program
    measure: Measure | None = None

    def __init__(
        self,
        name: str,
        log_base_measure: ArrayFunction | None,
        sufficient_statistic: SufficientStatistic,
        log_partition: ArrayFunction,
        support: tuple[float, float],
        estimates_dispersion: bool,
    ) -> None:
        self.name = name
        self.log_base_measure = log_base_measure
        self.sufficient_statistic = sufficient_statistic
        self.log_partition = log_partition
        self.support = interval("support", support)
        self.estimates_dispersion = estimates_dispersion

    @abstractmethod
    def statistic(self, y: Array) -> Array:
        """T(y), as floats."""

    def log_base(self, y: Array, dispersion: Array | float) -> Array | float:
        if self.log_base_measure is None:
            return np.nan
        arguments = (y, dispersion) if self.estimates_dispersion else (y,)
        return np.asarray(self.log_base_measure(*arguments), dtype=float)

    def density(self, eta: Array, dispersion: Array | float = 1.0) -> LogDensity:
        """The log-densities of rows with these natural parameters, as a `Measure` takes them."""
        eta = np.atleast_2d(eta)
        partition = self._partition(*eta)

        def log_density(y: Array, rows: Array) -> Array:
            phi = dispersion[rows] if isinstance(dispersion, np.ndarray) else dispersion
            t = self.statistic(y).reshape(len(eta), *y.shape)
            exponent = (eta[:, rows] * t).sum(axis=0) - partition[rows]
            value = self.log_base(y, phi) + exponent / phi
            return np.where(value < np.inf, value, -np.inf)

        return log_density

    def _can_occur(self, y: Array) -> Array:
        """Whether T(y) is a value that a(η) allows for."""
        return np.asarray(np.isfinite(self.statistic(y)).reshape(-1, len(y)).all(axis=0))

    def _measures(self, low: float, high: float) -> Iterator[Measure]:
        """What the density might be meant on, likeliest first. A wide one totals 1 on several."""
        yield Interval(low, high)
        yield Lattice(low, high)
        if low < 0 < high and self.support[0] == -np.inf:
            yield Interval(0.0, high)
            yield Lattice(0.0, high)

    @np.errstate(all="ignore")
    def _find_measure(self, eta: Array) -> Measure | None:
        """Refuse a density whose total, at these η, is shown to miss 1 on every measure."""
        dispersions = (1.0, 0.6) if self.estimates_dispersion else (1.0,)
        trials = [(self.density(eta, phi), k) for phi in dispersions for k in range(eta.shape[-1])]
        try:
            low, high = self._extent()
            totals = {
                measure: np.array([measure.total(*trial) for trial in trials])
                for measure in self._measures(low, high)
            }
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            if isinstance(error, ModelError):
                raise
            raise ModelError(
                f"log b(y) or T(y) of {self.name!r} fails on an array of y: {error}. Write them "
                "with NumPy or scipy.special, let log b take (y, phi) if the dispersion is "
                "estimated, and give the least and greatest y as support=(low, high)."
            ) from None
        for measure, bounds in totals.items():
            if _may_be_one(bounds) and (abs(bounds - 1).max(axis=1) < 100 * TOLERANCE).any():
                return measure
        # The ends may have probabilities of their own, as 0 has under a Tweedie distribution.
        ends = np.array([end for end in (low, high) if np.isfinite(end)])
        atoms = [[np.exp(density(ends, np.array([k]))).sum()] for density, k in trials]
        if any(map(_may_be_one, [*totals.values(), totals[Interval(low, high)] + atoms])):
            return None
        sums, integrals = (totals[kind(low, high)][:, 0] for kind in (Lattice, Interval))
        k = int(np.minimum(abs(sums - 1), abs(integrals - 1)).argmax())
        at = ", ".join(f"{value:.3g}" for value in np.atleast_2d(eta)[:, k % eta.shape[-1]])
        raise ModelError(
            f"The density of {self.name!r} does not total 1. At eta = {at}, for y from "
            f"{round(low, 9) + 0:g} to {round(high, 9) + 0:g}, it sums to {sums[k]:.5g} over whole "
            f"numbers and integrates to {integrals[k]:.5g}. Check a(eta), support=, and that "
            "log_base_measure is the logarithm of b(y), with its constants, and -inf where y "
            "cannot occur. For a mean and a variance with no likelihood, pass None."
        )

    def _extent(self) -> tuple[float, float]:
        """The ends of the part of the support where b(y) and T(y) make sense."""

        def is_possible(y: Array) -> Array:
            possible = self._can_occur(y)
            possible[possible] = np.isfinite(self.log_base(y[possible], 1.0))
            return possible

        def last_step(inside: float, outside: float) -> float:
            for _ in range(10):
                y = np.linspace(inside, outside, 65)
                k = np.flatnonzero(is_possible(y)[:-1]).max(initial=0)
                inside, outside = y[k], y[k + 1]
            return float(round(inside, 12) if round(inside, 12) == round(outside, 12) else inside)

        sizes = np.r_[0:100, np.logspace(-9, 15, 97)]
        y = np.unique(np.r_[-sizes, sizes, interior_points(self.support)])
        y = y[(y >= self.support[0]) & (y <= self.support[1])]
        found = np.flatnonzero(is_possible(y))
        if not found.size:
            raise ModelError(
                f"No y in the support of {self.name!r} has a finite log b(y), and a T(y) that "
                "a(eta) allows. Check their signs, and support=."
            )
        first, last = found[[0, -1]]
        return (
            last_step(y[first], y[first - 1]) if first else self.support[0],
            last_step(y[last], y[last + 1]) if last + 1 < len(y) else self.support[1],
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return _restored, (type(self), cloudpickle.dumps(vars(self)))  # which may hold lambdas

    def __repr__(self) -> str:
        return f"ExponentialFamily({self.name!r})"


def interval(name: str, ends: ArrayLike) -> tuple[float, float]:
    try:
        low, high = np.asarray(ends, dtype=float)
        if low < high:
            return float(low), float(high)
    except TypeError, ValueError:
        pass
    raise ModelError(f"{name} must be (low, high), not {ends!r}.")


def _may_be_one(bounds: Array) -> bool:
    return not ((bounds[:, 0] > 1 + TOLERANCE) | (bounds[:, 1] < 1 - TOLERANCE)).any()


@lru_cache(maxsize=16)  # a worker is sent the same family with every task
def _restored(kind: type[Declaration], state: bytes) -> Declaration:
    family = object.__new__(kind)
    vars(family).update(cloudpickle.loads(state))
    return family
