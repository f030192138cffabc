"""Sums and integrals of a density of y, for many rows at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from glmfit.calculus import interior_points
from glmfit.errors import ModelError
from glmfit.support.arrays import Array

# log p(y) for the rows with these numbers, which broadcast against y. It is never NaN.
type LogDensity = Callable[[Array, Array], Array]

NEGLIGIBLE = 36  # this far below its peak, a log-density adds nothing to a float
REACH = 7.2  # the position at which y is e^±670
BATCH = 2**17  # values of the density held at once
MOST_TERMS = 2**20
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


class Measure(ABC):
    """What a density is summed or integrated over."""

    low: float
    high: float
    is_discrete: bool

    @abstractmethod
    def holds(self, y: Array) -> Array:
        """Which of these values it covers."""

    @abstractmethod
    def total(self, log_density: LogDensity, row: int) -> tuple[float, float]:
        """Bounds on one row's whole probability."""

    @abstractmethod
    def tail(self, log_density: LogDensity, y: Array, upper: bool, strictly: bool) -> Array:
        """Each row's probability below its y, or above it, with y itself unless `strictly`."""

    @abstractmethod
    def sample(self, log_density: LogDensity, count: int, random: np.random.Generator) -> Array:
        """One draw for each row."""


@dataclass(frozen=True)
class Interval(Measure):
    """Integrates in u, under the double exponential substitution of Takahasi and Mori (1974)."""

    low: float
    high: float
    is_discrete = False

    def holds(self, y: Array) -> Array:
        return (y >= self.low) & (y <= self.high)

    def point(self, u: Array) -> Array:
        return interior_points((self.low, self.high), np.sinh(u))

    def position(self, y: Array) -> Array:
        """The inverse of `point`."""
        ends = [sign * np.log(np.maximum(sign * (y - end), 0)) for sign, end in self._ends()]
        z = sum(ends) if ends else 2 * np.arcsinh(y)
        return np.asarray(np.clip(np.arcsinh(z), -REACH, REACH))

    def _ends(self) -> list[tuple[int, float]]:
        return [(sign, end) for sign, end in ((1, self.low), (-1, self.high)) if np.isfinite(end)]

    def _in_u(self, log_density: LogDensity) -> LogDensity:
        def substituted(u: Array, rows: Array) -> Array:
            z, ends = np.sinh(u), self._ends()
            if len(ends) == 2:
                log_slope = np.log((self.high - self.low) / 4) - 2 * np.log(np.cosh(z / 2))
            else:
                log_slope = ends[0][0] * z if ends else np.log(np.cosh(z / 2) / 2)
            return np.asarray(log_density(self.point(u), rows) + log_slope + np.log(np.cosh(u)))

        return substituted

    def total(self, log_density: LogDensity, row: int) -> tuple[float, float]:
        integrand, rows = self._in_u(log_density), np.array([row])
        low, high = _window(integrand, rows, -REACH, REACH, points=1025)
        u, step = np.linspace(low[0], high[0], 4097, retstep=True)
        logs = integrand(u, rows)
        values = np.exp(np.minimum(logs, 300))
        total = step * values.sum()
        error = 3 * abs(total - 2 * step * values[::2].sum())
        # A density may still be large where y runs out of digits, as at a pole at 1.
        known = values[logs > -np.inf]
        unreached = 10 * (known[0] + known[-1]) if known.size else 0.0
        return total - min(error, total / 2), total + error + unreached

    @np.errstate(all="ignore")
    def tail(self, log_density: LogDensity, y: Array, upper: bool, strictly: bool) -> Array:
        integrand, start, pending = self._in_u(log_density), self.position(y), np.arange(len(y))
        low, high = _window(integrand, pending, *((start, REACH) if upper else (-REACH, start)))
        tails = np.zeros(len(y))
        for panels in 2 ** np.arange(2, 9):  # Gauss-Legendre on ever more, until the sum settles
            nodes = ((np.arange(panels)[:, None] + (NODES + 1) / 2) / panels).ravel()
            before, weights = tails[pending], np.tile(WEIGHTS / (2 * panels), panels)
            for batch in _batches(np.full(len(pending), len(nodes))):
                rows = pending[batch]
                width = high[rows] - low[rows]
                u = low[rows, None] + np.outer(width, nodes)
                tails[rows] = width * (np.exp(integrand(u, rows[:, None])) @ weights)
            pending = pending[abs(tails[pending] - before) > 1e-7 * before]
        return np.minimum(tails, 1)

    @np.errstate(all="ignore")
    def sample(self, log_density: LogDensity, count: int, random: np.random.Generator) -> Array:
        integrand, cells, u = self._in_u(log_density), 512, np.empty(count)
        for rows in _batches(np.full(count, cells)):
            low, high = _window(integrand, rows, -REACH, REACH)
            width = (high - low) / cells
            middles = low[:, None] + np.outer(width, np.arange(cells) + 0.5)
            cell = _choose(np.exp(integrand(middles, rows[:, None])), random)
            u[rows] = low + width * (cell + random.random(len(rows)))
        return self.point(u)


@dataclass(frozen=True)
class Lattice(Measure):
    """The values origin + k step from low to high, for whole k."""

    low: float
    high: float
    origin: float = 0.0
    step: float = 1.0
    is_discrete = True

    def holds(self, y: Array) -> Array:
        nearest = self.origin + self.step * np.round((y - self.origin) / self.step)
        return np.isclose(nearest, y, 1e-9, 1e-6) & Interval(self.low, self.high).holds(y)

    def total(self, log_density: LogDensity, row: int) -> tuple[float, float]:
        rows = np.array([row])
        first, count = self._span(log_density, rows, -np.inf, np.inf, points=1025)
        total = float(self._terms(log_density, rows, first, np.minimum(count, MOST_TERMS)).sum())
        return total, total if count[0] <= MOST_TERMS else np.inf

    @np.errstate(all="ignore")
    def tail(self, log_density: LogDensity, y: Array, upper: bool, strictly: bool) -> Array:
        k = np.round((y - self.origin) / self.step)
        if not self.holds(y).all():
            raise ModelError(
                f"This family has probabilities only at steps of {self.step:g}, and some responses "
                "lie between them. Use resid_deviance."
            )
        ends = (k + strictly, np.inf) if upper else (-np.inf, k - strictly)
        tails = np.empty(len(y))
        for rows, _, terms in self._all_terms(log_density, len(y), *ends):
            tails[rows] = terms.sum(axis=1)
        return np.minimum(tails, 1)

    @np.errstate(all="ignore")
    def sample(self, log_density: LogDensity, count: int, random: np.random.Generator) -> Array:
        k = np.empty(count)
        for rows, first, terms in self._all_terms(log_density, count, -np.inf, np.inf):
            k[rows] = first + _choose(terms, random)
        return self.origin + self.step * k

    def _all_terms(
        self, log_density: LogDensity, size: int, least: Array | float, most: Array | float
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of rows, each row with its first k and its probabilities from there on."""
        first, count = self._span(log_density, np.arange(size), least, most)
        if count.max(initial=0) > MOST_TERMS:
            raise ModelError(
                f"Some row's probability is spread over more than {MOST_TERMS:,} values, too many "
                "to sum. Use a continuous family."
            )
        for rows in _batches(count):
            yield rows, first[rows], self._terms(log_density, rows, first[rows], count[rows])

    def _span(
        self,
        log_density: LogDensity,
        rows: Array,
        least: Array | float,
        most: Array | float,
        points: int = 33,
    ) -> tuple[Array, Array]:
        """The first k that matters from `least` to `most`, and how many do."""
        lowest = np.ceil((self.low - self.origin) / self.step - 1e-6)
        highest = np.floor((self.high - self.origin) / self.step + 1e-6)
        least, most = np.maximum(least, lowest), np.minimum(most, highest)
        line = Interval(lowest - 0.4, highest + 0.4)

        def at(k: Array, rows: Array) -> Array:
            return log_density(self.origin + self.step * np.round(k), rows)

        ends = line.position(least - 0.3), line.position(most + 0.3)
        low, high = _window(lambda u, rows: at(line.point(u), rows), rows, *ends, points)
        first, last = map(np.round, _window(at, rows, line.point(low), line.point(high), points))
        return first, np.where(least <= most, last - first + 1, 0)

    def _terms(self, log_density: LogDensity, rows: Array, first: Array, count: Array) -> Array:
        steps = np.arange(max(count.max(), 1))
        y = self.origin + self.step * (first[:, None] + steps)
        y = np.clip(y, self.low, self.high)
        return np.where(steps < count[:, None], np.exp(log_density(y, rows[:, None])), 0.0)


def _window(
    log_value: LogDensity, rows: Array, start: Array | float, stop: Array | float, points: int = 33
) -> tuple[Array, Array]:
    """Narrow each row's range, by ever finer grids, to where its value is not negligible."""
    low, high = (np.array(np.broadcast_to(end, rows.shape), float) for end in (start, stop))
    for part in _batches(np.full(len(rows), points)):
        for _ in range(15):
            step = (high[part] - low[part]) / (points - 1)
            grid = low[part, None] + np.outer(step, np.arange(points))
            values = log_value(grid, rows[part, None])
            matters = values >= values.max(axis=1, keepdims=True) - NEGLIGIBLE
            below = np.maximum(matters.argmax(axis=1) - 1, 0)
            above = np.maximum(matters[:, ::-1].argmax(axis=1) - 1, 0)
            high[part] = low[part] + step * (points - 1 - above)
            low[part] += step * below
            part = part[below + above > points / 2]
            if not part.size:
                break
    return low, high


def _batches(widths: Array) -> Iterator[Array]:
    """Rows of like width, few enough at a time that a table of them is small."""
    order, done = np.argsort(-widths, kind="stable"), 0
    while done < len(order):
        rows = order[done : done + max(1, int(BATCH // max(widths[order[done]], 1)))]
        done += len(rows)
        yield rows


def _choose(masses: Array, random: np.random.Generator) -> Array:
    """A column of each row, with chances in proportion to its entries."""
    cumulative = masses.cumsum(axis=1)
    level = random.random((len(masses), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative <= level).sum(axis=1))
