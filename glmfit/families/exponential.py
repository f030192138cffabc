"""A distribution declared by b(y), T(y) and a(η), from which everything else is derived."""

from collections.abc import Iterator, Sequence
from functools import cached_property, update_wrapper
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import (
    Expr,
    Program,
    X,
    closed_inverse,
    derivative,
    interior_points,
    invert,
    lift_branches,
    limit,
    trace,
)
from glmfit.errors import ModelError, check_choice
from glmfit.families.continuation import across_holes, into_tails, next_to_edge
from glmfit.families.declaration import ArrayFunction, Declaration, SufficientStatistic, interval
from glmfit.families.derivation import Derivation
from glmfit.families.distributions import Distribution, Numerical, with_variance
from glmfit.families.links import REALS, Link
from glmfit.families.measures import Lattice, LogDensity, Measure
from glmfit.families.vector import VectorFamily, components
from glmfit.support.arrays import Array

# Gauss-Legendre nodes and weights, moved to (0, 1).
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


class ExponentialFamily(Declaration):
    """The distributions p(y; η) = b(y) exp(η T(y) - a(η)).

    Args:
        name: What summaries call it.
        log_base_measure: log b(y); or log b(y, φ) if the dispersion φ is estimated; or None if
            there is no likelihood, only a mean and a variance.
        sufficient_statistic: T(y). The model is for its mean. If it is a tuple, η is a vector too.
        log_partition: a(η), which must be smooth and strictly convex. It may take a vector η as
            one argument, or as several.
        natural_domain: The open interval of η on which a(η) is finite; for a vector, one for each.
        support: The least and greatest y.
        dispersion: "fixed" at 1, or "estimated", when the exponent is (η T(y) - a(η)) / φ.
        default_link: The name of the link to use when none is given. None is the canonical link.
        parameters: The names of a vector η's components, by default eta1, eta2 and so on.

    The three functions are plain NumPy. A density that is shown not to total 1 is refused.

    >>> coin = ExponentialFamily(
    ...     "coin", lambda y: 0.0, lambda y: y, lambda eta: np.logaddexp(0, eta)
    ... )
    >>> float(coin.mean(0.0)), float(coin.variance(0.5)), float(coin.link(0.5))
    (0.5, 0.25, 0.0)
    """

    _known: Distribution | None = None  # the built-in distribution that this family is

    def __init__(
        self,
        name: str,
        log_base_measure: ArrayFunction | None,
        sufficient_statistic: SufficientStatistic,
        log_partition: ArrayFunction,
        natural_domain: ArrayLike = REALS,
        *,
        support: tuple[float, float] = REALS,
        dispersion: str = "fixed",
        default_link: str | None = None,
        parameters: Sequence[str] | None = None,
    ) -> None:
        check_choice("dispersion", dispersion, ("fixed", "estimated"))
        if parameters is not None:
            raise ModelError("parameters= is for a family whose T(y) is a tuple. Leave it out.")
        estimated = dispersion == "estimated"
        super().__init__(
            name, log_base_measure, sufficient_statistic, log_partition, support, estimated
        )
        self.natural_domain = domain = interval("natural_domain", natural_domain)
        self.default_link = default_link

        self._as_written = a = trace(log_partition, f"The log partition a(eta) of {name!r}")
        self._closed_link = closed_inverse(mean := derivative(a), domain)
        if self._closed_link is None:
            with np.errstate(all="ignore"):
                ends = self.statistic(np.array([*self.support, 0.0]))
            a = into_tails(across_holes(a, domain), domain, ends)
            mean = derivative(a)
        self.partition_expr, self.mean_expr, self.variance_expr = a, mean, derivative(mean)
        self._partition = Program(self.partition_expr)
        self._mean = Program(self.mean_expr)
        self._variance = Program(self.variance_expr)
        self._check_convex()
        if log_base_measure is not None and self._known is None:
            self._identify()

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        statistic = arguments[2] if len(arguments) > 2 else options.get("sufficient_statistic")
        if cls is not ExponentialFamily or statistic is None:
            return super().__new__(cls)
        is_vector = components(statistic, options.get("support", REALS)) is not None
        return VectorFamily(*arguments, **options) if is_vector else super().__new__(cls)

    update_wrapper(__new__, __init__, assigned=())  # so that help() shows the arguments

    def mean(self, eta: ArrayLike) -> Array:
        """E[T(y)] = a'(η)."""
        return self._mean(self._in_domain(eta))

    def link(self, mu: ArrayLike) -> Array:
        """The canonical link: the η at which a'(η) = μ."""
        mu, (low, high) = np.asarray(mu, dtype=float), self.mean_range
        eta = np.where((mu > low) & (mu < high), self._link(mu), np.nan)
        for edge, end in zip(self.mean_range, self.natural_domain, strict=True):
            eta[mu == edge] = end
        return eta[()]

    def variance(self, mu: ArrayLike) -> Array:
        """Var[T(y)] = a''(η) at the mean μ, for a dispersion of 1."""
        return self._variance(self.link(mu))

    def log_density(self, y: ArrayLike, eta: ArrayLike, dispersion: float = 1.0) -> Array:
        """log b(y) + (η T(y) - a(η)) / φ."""
        y, eta = np.broadcast_arrays(np.asarray(y, dtype=float), self._in_domain(eta))
        with np.errstate(all="ignore"):
            t = self.statistic(y)
            exponent = np.asarray(eta * t - self._partition(eta))
            for edge, (at_edge, _) in self._edges.items():
                exponent[t == edge] = at_edge(eta[t == edge])
            density = self.log_base(y, dispersion) + exponent / dispersion
        return np.where((y < self.support[0]) | (y > self.support[1]), -np.inf, density)[()]

    def deviance(self, y: ArrayLike, mu: ArrayLike) -> Array:
        """The unit deviance: twice the log-likelihood lost by a mean of μ instead of T(y)."""
        t, eta = np.broadcast_arrays(self.statistic(np.asarray(y, dtype=float)), self.link(mu))
        with np.errstate(all="ignore"):
            return self.unit_deviance(t.ravel(), eta.ravel()).reshape(t.shape)[()]

    def derivation(self) -> Derivation:
        """The algebra from a(η) to the link, in closed form. Needs SymPy."""
        return Derivation.of(self.name, self._as_written, self._closed_link)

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
        what = "y" if self._models_y else "T(y)"
        needs = f"It needs {what} in {opening}{low:g}, {high:g}{closing}"
        is_implied = self._models_y and self.support[0] <= low and high <= self.support[1]
        if is_implied or self.support == REALS:
            return f"{needs}."
        return f"{needs}, and y from {self.support[0]:g} to {self.support[1]:g}."

    @cached_property
    def response_kind(self) -> Literal["binary", "number"]:
        """Whether the response may be two labels, or must be numbers."""
        ends = np.array([0.0, 1.0])
        with np.errstate(all="ignore"):
            binary = self.reachable_edges == (0, 1) and np.array_equal(self.statistic(ends), ends)
        return "binary" if binary else "number"

    @property
    def distribution(self) -> Distribution | None:
        """Tail probabilities and draws: a built-in family's, if this is one, or else numerical."""
        if self._known or not self.measure:
            return self._known
        return Numerical(self.measure, self._density_at_mean, self.estimates_dispersion)

    @property
    def known_as(self) -> str | None:
        """The built-in family whose density this one has, however it is named or spelled."""
        return self._known.name if self._known else None

    @property
    def constants(self) -> dict[str, float]:
        """The numbers that pick it from a class of families, such as theta or power."""
        return {}

    @cached_property
    def spacing(self) -> float:
        """From an edge of T(y) to its next value: 1 for counts, and 0 if there is none."""
        if self._known or not self.reachable_edges:
            return float(bool(self._known and self._known.is_discrete))
        side = self.mean_range.index(self.reachable_edges[0])
        found = next_to_edge(self.mean_expr, self.natural_domain, side)
        return found[1] if found else 0.0

    @cached_property
    def link_expr(self) -> Expr:
        return self._closed_link or invert(self.mean_expr, self.natural_domain)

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
        if (rows := np.flatnonzero(interior)).size:
            half[rows] = self._divergence(t[rows], eta[rows])
        return 2 * np.maximum(half, 0)

    def _divergence(self, t: Array, eta: Array) -> Array:
        best = self._saturated(t)
        most = self._exponent(t, best)
        half = most - self._exponent(t, eta)
        # Where the difference has lost its digits, integrate a'' instead, if it is nearly level.
        close = np.flatnonzero(half < 1e-5 * (abs(most) + 2 * abs(t * best)))
        gap = eta[close] - best[close]
        variance = self._variance(best[close] + np.outer(_NODES, gap))
        integral = gap**2 * ((_WEIGHTS * (1 - _NODES)) @ variance)
        is_level = variance.max(axis=0) < 1.3 * variance.min(axis=0)
        half[close[is_level]] = integral[is_level]
        return np.where(np.isinf(eta), np.inf, half)

    def _saturated(self, t: Array) -> Array:
        """The η whose mean is T(y)."""
        best, (low, high) = np.asarray(self._link(t)), self.mean_range
        lost = t[np.isnan(best)]
        if (lost := lost[(lost > low) & (lost < high)]).size:
            raise ModelError(
                f"The {self.name} family has no deviance at T(y) = {lost[0]:g}: a(eta) loses its "
                "digits before its mean gets there. Rescale y, or write a(eta) in a form that "
                "does not overflow or cancel."
            )
        return best

    def _exponent(self, t: Array, eta: Array) -> Array:
        """t η - a(η). Near an edge both are huge, so what they share is cancelled by algebra."""
        exponent = np.asarray(t * eta - self._partition(eta))
        for edge, (at_edge, _) in self._edges.items():
            if edge:
                near = abs(t - edge) < 1e-3 * abs(edge)
                exponent[near] = (t[near] - edge) * eta[near] + at_edge(eta[near])
        return exponent

    def saturated_exponent(self, t: Array) -> Array:
        """The greatest value of t η - a(η)."""
        exponent = self._exponent(t, self._saturated(t))
        for edge, (_, at_best) in self._edges.items():
            exponent[t == edge] = at_best
        return exponent

    def saturated_llf(
        self, y: Array, weight: Array | float, trials: Array | None, dispersion: float
    ) -> Array:
        """Each row's log-likelihood when its mean equals its T(y)."""
        if self.log_base_measure is None:
            return np.full(y.shape, np.nan)
        llf = self._known.saturated_llf(y, weight, trials, dispersion) if self._known else None
        if llf is None:
            exponent = self.saturated_exponent(self.statistic(y))
            llf = weight * (self.log_base(y, dispersion) + exponent / dispersion)
        return llf

    def likelihood_dispersion(self, deviance: float, rows: float, weight: float) -> float:
        """The dispersion at which R evaluates the likelihood."""
        if not self.estimates_dispersion:
            return 1.0
        return deviance / (self._known.observations(rows, weight) if self._known else weight)

    def _identify(self) -> None:
        """Check that the density totals 1, and see whether it is a built-in one."""
        eta = interior_points(self.natural_domain, [0.3, -0.9, 1.4, -2.1, 2.6])
        self.measure = self._find_measure(eta)
        if self.measure and self.measure.low == 0:  # as for a Rayleigh or a half-normal
            self.support = (0.0, self.support[1])
        if self._models_y:
            self._known = with_variance(self._mean(eta), self._variance(eta))

    def _can_occur(self, y: Array) -> Array:
        """As η goes to infinity, the mean goes to the most extreme T(y)."""
        t, (low, high) = self.statistic(y), self.mean_range
        above = (t >= low) | np.isfinite(self.natural_domain[0])
        below = (t <= high) | np.isfinite(self.natural_domain[1])
        return np.asarray(np.isfinite(t) & above & below)

    def _measures(self, low: float, high: float) -> Iterator[Measure]:
        if self.spacing:
            steps = (self.reachable_edges[0], self.spacing) if self._models_y else ()
            yield Lattice(low, high, *steps)
        yield from super()._measures(low, high)

    def _density_at_mean(self, mean: Array, dispersion: Array | float) -> LogDensity:
        for edge, inwards in zip(self.mean_range, (1e-12, -1e-12), strict=True):
            mean = np.where(mean == edge, edge + inwards * np.clip(abs(edge), 1, 1e12), mean)
        return self.density(self.link(mean), dispersion)

    @cached_property
    def _models_y(self) -> bool:
        """Whether T(y) is y."""
        y = np.array([-1.5, 0.5, 2.0])
        with np.errstate(all="ignore"):
            return np.array_equal(self.statistic(y), y)

    @cached_property
    def _link(self) -> Program:
        return Program(self.link_expr)

    @cached_property
    def _edges(self) -> dict[float, tuple[Program, float]]:
        """For each finite end t of the mean's range: t η - a(η), simplified, and its supremum."""
        edges = {}
        for side, edge in enumerate(self.mean_range):
            if np.isfinite(edge):
                exponent = lift_branches(edge * X - self.partition_expr)
                edges[edge] = Program(exponent), limit(exponent, self.natural_domain, side)
        return edges

    def _in_domain(self, eta: ArrayLike) -> Array:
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
                "and that it does not cancel there, or restrict natural_domain."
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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """A built-in family stays the one object that it is."""
        if FAMILIES.get(self.name) is self:
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)


ExponentialFamily.register(VectorFamily)  # since its constructor makes those too

# The built-in families by name, which `builtin` fills in.
FAMILIES: dict[str, ExponentialFamily] = {}


def _built_in(name: str) -> ExponentialFamily:
    return FAMILIES[name]
