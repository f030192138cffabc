"""Cubic regression splines (Wood, Generalized Additive Models, 2017, sections 5.3.1 and 5.3.2).

A spline is given by its values β at the knots. Its second derivatives δ there solve Bδ = Dβ, and
its roughness is ∫f''² = β'D'B⁻¹Dβ. The unit of x is the span of the knots.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmfit.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Spline:
    """A basis of functions that go on straight beyond the knots, or if cyclic start again."""

    knots: Array
    is_cyclic: bool
    values: Array  # a column for each function; a cycle's last knot is its first, and has no row
    roughness: Array  # of each function; that of a combination b is the sum of roughness * b²

    @classmethod
    def at(cls, knots: Array, is_cyclic: bool) -> Spline:
        """The penalty's orthonormal eigenvectors: the constant, any line, then ever rougher."""
        b, d = _continuity(knots, is_cyclic)
        size, free = d.shape[1], 1 if is_cyclic else 2
        lines = np.vander((knots[:size] - knots[0]) / np.ptp(knots), free, increasing=True)
        values = np.linalg.qr(lines, mode="complete").Q
        root = np.linalg.solve(np.linalg.cholesky(b), d)
        _, singular, rotation = np.linalg.svd(root @ values[:, free:], full_matrices=False)
        values[:, free:] = values[:, free:] @ rotation[::-1].T
        values *= np.where(values[-1] < 0, -1, 1)
        return cls(knots, is_cyclic, values, np.append(np.zeros(free), singular[::-1] ** 2))

    def __call__(self, x: Array) -> Array:
        """A row for each function.

        Each is a sum of its changes over the intervals, which are cubics in how much of the
        interval x has passed. That takes a matrix product, and no search for x's own interval.
        """
        knots, x = self.knots, self.wrapped(x)
        terms = np.empty((3 * len(knots), len(x)))
        passed, squares, cubes = terms[3:].reshape(3, -1, len(x))
        np.subtract(x, knots[:-1, None], out=passed)
        passed *= 1 / np.diff(knots)[:, None]
        terms[:3] = np.ones(len(x)), np.minimum(passed[0], 0), np.maximum(passed[-1] - 1, 0)
        passed.clip(0, 1, out=passed)
        np.multiply(passed, passed, out=squares)
        np.multiply(passed, squares, out=cubes)
        return self._coefficients @ terms

    def wrapped(self, x: Array) -> Array:
        return self.knots[0] + (x - self.knots[0]) % np.ptp(self.knots) if self.is_cyclic else x

    @cached_property
    def _coefficients(self) -> Array:
        """Of 1, of the two overshoots, and of the first three powers of each share passed."""
        beta, h = self.values, np.diff(self.knots)[:, None] / np.ptp(self.knots)
        delta = np.linalg.solve(*_continuity(self.knots, self.is_cyclic)) @ beta
        delta[:, self.roughness == 0] = 0
        if self.is_cyclic:
            beta, delta = np.vstack([beta, beta[0]]), np.vstack([delta, delta[0]])
        else:
            delta = np.pad(delta, [(1, 1), (0, 0)])
        square, cube = h**2 * delta[:-1] / 2, h**2 * np.diff(delta, axis=0) / 6
        line = np.diff(beta, axis=0) - square - cube
        last_slope = line[-1] + 2 * square[-1] + 3 * cube[-1]
        return np.vstack([beta[0], line[0], last_slope, line, square, cube]).T.copy()


def _continuity(knots: Array, is_cyclic: bool) -> tuple[Array, Array]:
    """B and D, which make the slope continuous at each knot that has an interval on both sides."""
    h, size = np.diff(knots)[:, None] / np.ptp(knots), len(knots) - is_cyclic
    start = np.eye(size)[: len(h)]  # of each interval
    end = np.roll(start, 1, axis=1)
    b = ((start + end).T @ (h * (start + end)) + start.T @ (h * start) + end.T @ (h * end)) / 6
    d = (start - end).T @ ((end - start) / h)
    return (b, d) if is_cyclic else (b[1:-1, 1:-1], d[1:-1])
