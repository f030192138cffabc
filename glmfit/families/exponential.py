"""A distribution declared by b(y), T(y) and a(η), from which everything else is derived."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from glmfit.calculus import (
    Expr,
    Program,
    X,
    derivative,
    interior_points,
    invert,
    limit,
    stabilize,
    trace,
)
from glmfit.errors import ModelError, check_choice
from glmfit.families.derivation import Derivation
from glmfit.families.links import REALS, Link
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

# Gauss-Legendre nodes and weights, moved to (0, 1).
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


class ExponentialFamily:
    """The distributions p(y; η) = b(y) exp(η T(y) - a(η)).

    Args:
        name: What summaries call it.
        log_base_measure: log b(y); or log b(y, φ) if the dispersion φ is estimated; or None if
            there is no likelihood, only a mean and a variance.
        sufficient_statistic: T(y). The model is for its mean.
        log_partition: a(η), which must be smooth and strictly convex.
        natural_domain: The open interval of η on which a(η) is finite.
        support: The least and greatest y.
        dispersion: "fixed" at 1, or "estimated", when the exponent is (η T(y) - a(η)) / φ.
        default_link: The name of the link to use when none is given. None is the canonical link.

    The three functions are plain NumPy.

    >>> coin = ExponentialFamily(
    ...     "coin", lambda y: 0.0, lambda y: y, lambda eta: np.logaddexp(0, eta)
    ... )
    >>> float(coin.mean(0.0)), float(coin.variance(0.5)), float(coin.link(0.5))
    (0.5, 0.25, 0.0)
    """

    def __init__(
        self,
        name: str,
        log_base_measure: Callable[..., Any] | None,
        sufficient_statistic: Callable[[Any], Any],
        log_partition: Callable[[Any], Any],
        natural_domain: tuple[float, float] = REALS,
        *,
        support: tuple[float, float] = REALS,
        dispersion: str = "fixed",
        default_link: str | None = None,
    ) -> None:
        check_choice("dispersion", dispersion, ("fixed", "estimated"))
        if len(natural_domain) != 2 or not natural_domain[0] < natural_domain[1]:
            raise ModelError(f"natural_domain must be (low, high), not {natural_domain!r}.")
        self.name = name
        self.constants = {key: vars(self)[key] for key in ("theta", "power") if key in vars(self)}
        self.log_base_measure = log_base_measure
        self.sufficient_statistic = sufficient_statistic
        self.log_partition = log_partition
        self.natural_domain = (float(natural_domain[0]), float(natural_domain[1]))
        self.support = support
        self.estimates_dispersion = dispersion == "estimated"
        self.default_link = default_link

        self.partition_expr = trace(log_partition, f"The log partition a(eta) of {name!r}")
        self.mean_expr = derivative(self.partition_expr)
        self.variance_expr = derivative(self.mean_expr)
        self._partition = Program(self.partition_expr)
        self._mean = Program(self.mean_expr)
        self._variance = Program(self.variance_expr)
        self._check_convex()

    def mean(self, eta: Any) -> Any:
        """E[T(y)] = a'(η)."""
        return self._mean(self._in_domain(eta))

    def link(self, mu: Any) -> Any:
        """The canonical link: the η at which a'(η) = μ."""
        mu, (low, high) = np.asarray(mu, dtype=float), self.mean_range
        eta = np.where((mu > low) & (mu < high), self._link(mu), np.nan)
        for edge, end in zip(self.mean_range, self.natural_domain, strict=True):
            eta[mu == edge] = end
        return eta[()]

    def variance(self, mu: Any) -> Any:
        """Var[T(y)] = a''(η) at the mean μ, for a dispersion of 1."""
        return self._variance(self.link(mu))

    def log_density(self, y: Any, eta: Any, dispersion: float = 1.0) -> Any:
        """log b(y) + (η T(y) - a(η)) / φ."""
        y, eta = np.broadcast_arrays(np.asarray(y, dtype=float), self._in_domain(eta))
        with np.errstate(all="ignore"):
            t = self.statistic(y)
            exponent = np.asarray(eta * t - self._partition(eta))
            for edge, (at_edge, _) in self._edges.items():
                exponent[t == edge] = at_edge(eta[t == edge])
            density = self.log_base(y, dispersion) + exponent / dispersion
        return np.where((y < self.support[0]) | (y > self.support[1]), -np.inf, density)[()]

    def deviance(self, y: Any, mu: Any) -> Any:
        """The unit deviance: twice the log-likelihood lost by a mean of μ instead of T(y)."""
        t, eta = np.broadcast_arrays(self.statistic(np.asarray(y, dtype=float)), self.link(mu))
        with np.errstate(all="ignore"):
            return self.unit_deviance(t.ravel(), eta.ravel()).reshape(t.shape)[()]

    def derivation(self) -> Derivation:
        """The algebra from a(η) to the link, in closed form. Needs SymPy."""
        return Derivation.of(self.name, self.partition_expr, self.link_expr)

    def statistic(self, y: Array) -> Array:
        """T(y), as floats."""
        t = np.asarray(self.sufficient_statistic(y), dtype=float)
        return t if t.shape == y.shape else np.broadcast_to(t, y.shape)

    def variance_at(self, eta: Array) -> Array:
        return np.asarray(self._variance(eta))

    def allows(self, y: Array, t: Array) -> Array:
        """Which responses, with these values of T(y), can occur."""
        low, high = self.mean_range
        possible = (t > low) & (t < high)
        for edge in self.reachable_edges:
            possible |= t == edge
        return possible & (y >= self.support[0]) & (y <= self.support[1])

    def describe_support(self) -> str:
        low, high = self.mean_range
        opening = "[" if low in self.reachable_edges else "("
        closing = "]" if high in self.reachable_edges else ")"
        probe = np.array([0.5, 2.0])
        what = "y" if np.array_equal(self.statistic(probe), probe) else "T(y)"
        return f"It needs {what} in {opening}{low:g}, {high:g}{closing}."

    @cached_property
    def response_kind(self) -> str:
        """Whether the response may be two labels, or must be numbers."""
        ends = np.array([0.0, 1.0])
        with np.errstate(all="ignore"):
            binary = self.reachable_edges == (0, 1) and np.array_equal(self.statistic(ends), ends)
        return "binary" if binary else "number"

    def log_base(self, y: Array, dispersion: Any) -> Any:
        if self.log_base_measure is None:
            return np.nan
        if self.estimates_dispersion:
            return self.log_base_measure(y, dispersion)
        return self.log_base_measure(y)

    @cached_property
    def link_expr(self) -> Expr:
        return invert(self.mean_expr, self.natural_domain)

    @cached_property
    def canonical_link(self) -> Link:
        return Link.from_mean("canonical", self.mean_expr, self.natural_domain)

    @cached_property
    def mean_range(self) -> tuple[float, float]:
        """The open interval of means."""
        low, high = (limit(self.mean_expr, self.natural_domain, side) + 0.0 for side in (0, 1))
        return low, high

    @cached_property
    def reachable_edges(self) -> tuple[float, ...]:
        """The ends of the mean's range that T(y) can equal, as a Poisson count can be 0."""
        return tuple(edge for edge, (_, best) in self._edges.items() if np.isfinite(best))

    def unit_deviance(self, t: Array, eta: Array) -> Array:
        """2 [sup (t η' - a(η')) - (t η - a(η))], for vectors of T(y) and natural parameters."""
        half = np.zeros(t.shape)
        interior = np.ones(t.shape, dtype=bool)
        for edge, (at_edge, best) in self._edges.items():
            rows = np.flatnonzero(t == edge)
            half[rows] = best - at_edge(eta[rows])
            interior[rows] = False
        for edge, end in zip(self.mean_range, self.natural_domain, strict=True):
            half[(t == edge) & (eta == end)] = 0.0
        rows = np.flatnonzero(interior)
        half[rows] = self._divergence(t[rows], eta[rows])
        return 2 * np.maximum(half, 0)

    def _divergence(self, t: Array, eta: Array) -> Array:
        best = self._link(t)
        gap, partition = eta - best, self._partition(eta)
        half = partition - self._partition(best) - t * gap
        # Where the difference has lost its digits, integrate a'' instead.
        close = np.flatnonzero(half < 1e-5 * (abs(partition) + abs(t * best)))
        path = best[close] + np.outer(_NODES, gap[close])
        half[close] = gap[close] ** 2 * ((_WEIGHTS * (1 - _NODES)) @ self._variance(path))
        return np.where(np.isinf(eta), np.inf, half)

    def saturated_exponent(self, t: Array) -> Array:
        """The greatest value of t η - a(η)."""
        best = self._link(t)
        exponent = t * best - self._partition(best)
        for edge, (_, at_best) in self._edges.items():
            exponent[t == edge] = at_best
        return np.asarray(exponent)

    def saturated_llf(self, y: Array, weight: Any, trials: Any, dispersion: float) -> Array:
        """Each row's log-likelihood when its mean equals its T(y)."""
        exponent = self.saturated_exponent(self.statistic(y))
        return np.asarray(weight * (self.log_base(y, dispersion) + exponent / dispersion))

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        """The dispersion at which R evaluates the likelihood."""
        return deviance / weight if self.estimates_dispersion else 1.0

    @cached_property
    def _link(self) -> Program:
        return Program(self.link_expr)

    @cached_property
    def _edges(self) -> dict[float, tuple[Program, float]]:
        """For each finite end t of the mean's range: t η - a(η), simplified, and its supremum."""
        edges = {}
        for side, edge in enumerate(self.mean_range):
            if np.isfinite(edge):
                exponent = stabilize(edge * X - self.partition_expr)
                edges[edge] = Program(exponent), limit(exponent, self.natural_domain, side)
        return edges

    def _in_domain(self, eta: Any) -> Array:
        eta, (low, high) = np.asarray(eta, dtype=float), self.natural_domain
        return np.where((eta >= low) & (eta <= high), eta, np.nan)

    def _check_convex(self) -> None:
        eta = interior_points(self.natural_domain, np.linspace(-6.013, 5.987, 241))
        mean, variance = self._mean(eta), self._variance(eta)
        subject = f"The log partition a(eta) of {self.name!r}"
        # Overflow far out is harmless; no value at all marks the end of the domain.
        undefined = np.isnan(self._partition(eta))
        if undefined.any():
            raise ModelError(
                f"{subject} is undefined at eta = {eta[undefined][0]:.3g}. "
                "Give the interval on which it is finite, as natural_domain=(low, high)."
            )
        concave = variance < -1e-9 * abs(mean)
        if concave.any() or np.mean(variance > 0) < 0.75:
            raise ModelError(
                f"{subject} is not strictly convex: at eta = {eta[np.nanargmin(variance)]:.3g} its "
                f"second derivative, the variance, is {np.nanmin(variance):.3g}. Check its sign, "
                "or restrict natural_domain."
            )
        # The mean rises by the integral of the variance, unless a(η) has a kink.
        steps = np.diff(eta)
        with np.errstate(all="ignore"):
            rise = steps * (_WEIGHTS @ self._variance(eta[:-1] + np.outer(_NODES, steps)))
            kinks = abs(np.diff(mean) - rise) > 0.3 * rise + 1e-7 * (1 + abs(mean[1:]))
        if kinks.any():
            raise ModelError(
                f"{subject} cannot be differentiated near eta = {eta[1:][kinks][0]:.2g}, where it "
                "has a kink or a pole. Make it smooth, or restrict natural_domain."
            )

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A built-in family stays the one object that it is. Others may hold lambdas."""
        if FAMILIES.get(self.name) is self:
            return _built_in, (self.name,)
        return _restored, (type(self), cloudpickle.dumps(vars(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


# The built-in families by name, which `builtin` fills in.
FAMILIES: dict[str, ExponentialFamily] = {}


def _built_in(name: str) -> ExponentialFamily:
    return FAMILIES[name]


@lru_cache(maxsize=16)  # a worker is sent the same family with every task
def _restored(kind: type[ExponentialFamily], state: bytes) -> ExponentialFamily:
    family = kind.__new__(kind)
    vars(family).update(cloudpickle.loads(state))
    return family
