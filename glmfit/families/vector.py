"""Exponential families with a vector T(y), and so with several natural parameters."""

import inspect
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from glmfit.calculus import Program, Symbol, gradient, hessian, interior_points, trace
from glmfit.errors import ModelError, parameters_of
from glmfit.families.declaration import ArrayFunction, Declaration, SufficientStatistic, interval
from glmfit.families.derivation import Derivation
from glmfit.families.links import REALS
from glmfit.support.arrays import Array

MOST_PARAMETERS = 12
MOST_STEPS, MOST_HALVINGS = 200, 120


class VectorFamily(Declaration):
    """p(y; η) = b(y) exp(η · T(y) - a(η)): what `ExponentialFamily` makes if T(y) is a tuple.

    T(y), η and the mean have their `size` components along the first axis. `program.run(*eta)`
    gives a(η), then its gradient, then its Hessian's upper triangle row by row.
    """

    known_as = None  # it is never taken for a built-in family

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
        super().__init__(
            name, log_base_measure, sufficient_statistic, log_partition, support, False
        )
        if dispersion != "fixed" or default_link is not None:
            raise ModelError(
                "A family with a vector T(y) takes no dispersion= or default_link=. Make the "
                "spread one of its natural parameters."
            )
        self.size = components(sufficient_statistic, support) or 0
        if not 0 < self.size <= MOST_PARAMETERS:
            raise ModelError(
                f"T(y) of {name!r} has {self.size} components, and may have 1 to "
                f"{MOST_PARAMETERS}. For many classes, use family='multinomial'."
            )
        self.natural_domain = self._domains(natural_domain)
        self.parameters = self._names(parameters)

        self.symbols = eta = tuple(map(Symbol, self.parameters))
        subject = f"The log partition a(eta) of {name!r}, with {self.size} parameters,"
        self.partition_expr = a = trace(_of_each(log_partition), subject, eta)
        self.program = Program(a, *gradient(a, eta), *hessian(a, eta), inputs=eta)
        self._partition = Program(a, inputs=eta)

        probes = self._interior(np.random.default_rng(0).uniform(-2, 2, (self.size, 200)))
        self._check_convex(probes, subject)
        if log_base_measure is not None:
            self.measure = self._find_measure(probes[:, :6])

    def mean(self, eta: ArrayLike) -> Array:
        """E[T(y)] = ∇a(η)."""
        return self._moments(eta)[1]

    def covariance(self, eta: ArrayLike) -> Array:
        """Cov[T(y)] = ∇²a(η), along the first two axes."""
        return self._moments(eta)[2]

    def variance(self, mu: ArrayLike) -> Array:
        """The covariance at the mean μ."""
        return self.covariance(self.link(mu))

    @np.errstate(all="ignore")
    def link(self, mu: ArrayLike) -> Array:
        """The canonical link: the η at which ∇a(η) = μ, or NaN if there is none.

        It maximizes the concave η · μ - a(η), by Newton's method with step halving.
        """
        mu = self._stacked(mu)
        target = mu.reshape(self.size, -1)
        found, rows = np.full(target.shape, np.nan), np.flatnonzero(np.isfinite(target).all(0))
        eta = self._interior(np.full((self.size, len(rows)), 0.1))
        for _ in range(MOST_STEPS):
            if not rows.size:
                break
            wanted, (partition, mean, covariance) = target[:, rows], self._moments(eta)
            step = _solve(covariance, wanted - mean)
            decrement, terms = (step * (wanted - mean)).sum(0), eta * wanted
            rounding = 1e-15 * (1 + abs(terms).sum(0) + abs(partition))
            # Towards a mean on the edge of its range the gain vanishes, but the step does not.
            is_small = abs(step).max(0) <= 1e-4 * np.maximum(abs(eta).max(0), 1e-4)
            is_exact = (abs(wanted - mean) <= 1e-15 * abs(wanted)).all(0)
            done = (abs(decrement) < rounding) & (is_small | is_exact)
            found[:, rows[done]] = (eta + np.where(is_small, step, 0))[:, done]
            # A gain this small may be lost in a(η)'s own rounding, and needs no check.
            floor = terms.sum(0) - partition - 10 * rounding - 1e-6 * (decrement < 1e-6)
            for _ in range(MOST_HALVINGS):
                value = ((eta + step) * wanted).sum(0) - self._partition(*self._inside(eta + step))
                failed = ~(value >= floor + 0.1 * (step * (wanted - mean)).sum(0))
                if not (failed & np.isfinite(decrement)).any():
                    break
                step[:, failed] /= 2
            going = ~done & ~failed
            rows, eta = rows[going], (eta + step)[:, going]
        return found.reshape(mu.shape)

    @np.errstate(all="ignore")
    def log_density(self, y: ArrayLike, eta: ArrayLike) -> Array:
        """log b(y) + η · T(y) - a(η)."""
        y, *each = np.broadcast_arrays(np.asarray(y, dtype=float), *self._inside(eta))
        t = self.statistic(y)
        density = self.log_base(y, 1.0) + (t * each).sum(axis=0) - self._partition(*each)
        return np.where((y < self.support[0]) | (y > self.support[1]), -np.inf, density)[()]

    def derivation(self) -> Derivation:
        """The algebra from a(η) to the link, in closed form. Needs SymPy."""
        return Derivation.of_several(self.name, self.partition_expr, self.symbols)

    @np.errstate(all="ignore")
    def statistic(self, y: Array) -> Array:
        return np.array([np.broadcast_to(t, y.shape) for t in self.sufficient_statistic(y)], float)

    @np.errstate(all="ignore")
    def allows(self, y: Array, t: Array) -> Array:
        """Which responses, with these values of T(y), can occur."""
        possible = np.isfinite(t).all(axis=0) & (y >= self.support[0]) & (y <= self.support[1])
        if self.log_base_measure is not None:
            possible &= np.isfinite(self.log_base(y, 1.0))
        return np.asarray(possible & (self.measure.holds(y) if self.measure else True))

    def describe_support(self) -> str:
        what = "whole y" if self.measure and self.measure.is_discrete else "y"
        low, high = self.support
        return f"It needs {what} from {low:g} to {high:g}, with T(y) and log b(y) finite."

    def _moments(self, eta: ArrayLike) -> tuple[Array, Array, Array]:
        values = self.program.stacked(*self._inside(eta))
        values = np.where(np.isnan(values[0]), np.nan, values)
        covariance = np.empty((self.size, self.size, *values.shape[1:]))
        i, j = np.triu_indices(self.size)
        covariance[i, j] = covariance[j, i] = values[1 + self.size :]
        return values[0], values[1 : 1 + self.size], covariance

    def _stacked(self, vectors: ArrayLike) -> Array:
        if not np.iterable(vectors) or len(list(vectors)) != self.size:
            raise ModelError(
                f"The {self.name} family has {self.size} parameters. Give a value, or an array, "
                "for each."
            )
        return np.array(np.broadcast_arrays(*vectors), dtype=float)

    def _inside(self, eta: ArrayLike) -> Array:
        """η, with NaN for what lies outside the domain."""
        eta, (low, high) = self._stacked(eta).T, np.transpose(self.natural_domain)
        return np.where((eta > low) & (eta < high), eta, np.nan).T

    def _interior(self, positions: Array) -> Array:
        return np.array(list(map(interior_points, self.natural_domain, positions, strict=True)))

    def _domains(self, given: ArrayLike) -> tuple[tuple[float, float], ...]:
        given = [given] * self.size if given is REALS else given
        if (
            not np.iterable(given)
            or len(list(given)) != self.size
            or not all(map(np.iterable, given))
        ):
            raise ModelError(
                f"natural_domain must hold one (low, high) for each of the {self.size} components "
                f"of T(y), not {given!r}."
            )
        return tuple(interval("Each natural_domain", ends) for ends in given)

    def _names(self, given: Sequence[str] | None) -> tuple[str, ...]:
        if given is None:
            return tuple(f"eta{k + 1}" for k in range(self.size))
        names = tuple(given) if isinstance(given, tuple | list) else ()
        are_words = all(isinstance(name, str) and name.isidentifier() for name in names)
        if not (are_words and len(names) == len(set(names)) == self.size):
            raise ModelError(
                f"parameters must be a list of {self.size} different one-word names, one for each "
                f"component of T(y), not {given!r}."
            )
        return names

    def _check_convex(self, eta: Array, subject: str) -> None:
        partition, _, covariance = self._moments(eta)
        if (undefined := np.isnan(partition)).any():
            raise ModelError(
                f"{subject} is undefined at eta = {eta[:, undefined][:, 0].round(2).tolist()}. "
                "Give natural_domain one (low, high) for each parameter, within which it is finite."
            )
        finite = np.isfinite(covariance).all(axis=(0, 1))
        least = np.linalg.eigvalsh(_correlation(covariance[..., finite])[0])[:, 0]
        if least.min(initial=0) < -1e-7:
            at = eta[:, finite][:, least.argmin()].round(2).tolist()
            raise ModelError(
                f"{subject} is not convex: at eta = {at} its Hessian, the covariance of T(y), has "
                "a negative eigenvalue. Check its signs, or restrict natural_domain."
            )
        if (least > 1e-12).sum() < eta.shape[1] / 2:
            raise ModelError(
                f"{subject} is not strictly convex: some combination of T(y) does not vary, or "
                "some parameter is unused. Drop a component, as the first class is dropped."
            )


def components(statistic: SufficientStatistic, support: tuple[float, float]) -> int | None:
    """How many T(y) has, or None if it is a scalar."""
    with np.errstate(all="ignore"):
        try:
            t = statistic(interior_points(interval("support", support)))
        except (TypeError, AttributeError) as error:
            raise ModelError(
                f"T(y) fails on an array of y: {error}. Write it with NumPy, as in lambda y: y."
            ) from None
    return len(t) if isinstance(t, tuple) or np.ndim(t) == 2 else None


def _of_each(partition: ArrayFunction) -> ArrayFunction:
    """A function of each parameter, from one that may take them as one vector."""
    required = [each for each in parameters_of(partition) if each.default is each.empty]
    if len(required) != 1 or required[0].kind is inspect.Parameter.VAR_POSITIONAL:
        return partition
    return lambda *eta: partition(np.fromiter(eta, object))


def _correlation(covariance: Array) -> tuple[Array, Array]:
    """A stack of matrices scaled to a diagonal of ±1, and the scales. Rows come first."""
    matrices = np.moveaxis(covariance, -1, 0)
    scale = np.sqrt(abs(np.diagonal(matrices, axis1=1, axis2=2)))
    scale = np.where(scale > 0, scale, 1.0)
    return matrices / scale[:, :, None] / scale[:, None], scale


def _solve(covariance: Array, vectors: Array) -> Array:
    matrices, scale = _correlation(covariance)
    matrices += 1e-15 * np.eye(len(vectors))  # one singular matrix would stop them all
    return np.asarray(np.linalg.solve(matrices, (vectors.T / scale)[..., None])[..., 0] / scale).T
