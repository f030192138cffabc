"""The information of slopes and effects together, applied from the rows' codes and weights.

    | X'WX  X'WD |
    | D'WX  D'WD |

The largest factor's block is diagonal, and is eliminated. Its Schur complement is solved by
preconditioned conjugate gradients (Hestenes and Stiefel, 1952), and is never formed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmfit.absorbed import loops
from glmfit.absorbed.levels import AbsorbedLevels
from glmfit.chunks import in_order
from glmfit.chunks.source import add_all
from glmfit.design import DenseInformation, Factorization, Information
from glmfit.support.arrays import Array
from glmfit.support.compiling import compiled

RIDGE = 1e-12  # of the diagonal, so that rounding cannot run away along directions that no row sees
# The share of its residual that a solve may leave.
FOR_A_STEP, FOR_ERRORS, FOR_RANK = (1e-4, 3e-2), 1e-8, 1e-12
ROWS_TO_SHARE, MOST_SHARES = 80_000, 4

type ByFactor = dict[int, Array]  # by its place among the levels


class Links(NamedTuple):
    """Rows that tie the levels of several factors together."""

    codes: list[Array]
    weights: Array
    is_large: bool

    def carry(self, outs: ByFactor, values: ByFactor) -> None:
        to, origin = (tuple(self.codes[k] for k in factors) for factors in (outs, values))
        sums, given = tuple(outs.values()), tuple(values.values())
        if self.is_large:
            compiled(loops.carry)(sums, to, self.weights, given, origin)
            return
        total = self.weights * sum(v[codes] for v, codes in zip(given, origin, strict=True))
        for out, codes in zip(sums, to, strict=True):
            out += np.bincount(codes, total, len(out))


@dataclass(frozen=True, eq=False)
class JointInformation(Information, Factorization):
    levels: AbsorbedLevels
    square: Array  # X'WX
    cross: Array  # D'WX
    totals: Array  # the diagonal of D'WD
    links: list[Links]
    tolerance: float | None = None

    @property
    def factorization(self) -> JointInformation:
        return self

    @cached_property
    def pivot(self) -> float:  # type: ignore[override]
        """Whether it is known to be semidefinite. Singular directions do it no harm."""
        signed = (self.totals, *(links.weights for links in self.links))
        return float(all(w.min(initial=0) >= 0 for w in signed))

    def of_effects(self, tolerance: float) -> JointInformation:
        """D'WD alone."""
        return replace(self, square=np.zeros((0, 0)), cross=self.cross[:, :0], tolerance=tolerance)

    def without(self, fixed: Array) -> JointInformation:
        """With the masked slopes cut off from the rest."""
        free = ~fixed[: len(self.square)]
        return replace(self, square=self.square * np.outer(free, free), cross=self.cross * free)

    def diag(self) -> Array:
        """With a harmless entry for a level or a column that has no weight."""
        diag = np.concatenate([self.square.diagonal(), self.totals])
        return np.where(diag > 0, diag, diag.max() or 1.0)

    def __matmul__(self, x: Array) -> Array:
        b, effects = np.split(x, [len(self.square)])
        first, *others = (effects[part] for part in self.levels.parts)
        given = dict(enumerate(others, 1))
        own = self.totals[: len(first)] * first + self._to_first(given)
        product = self.cross @ b + np.append(own, self._to_others({0: first, **given}))
        return np.append(self.square @ b + effects @ self.cross, product)

    def solve(self, right: Array) -> Array:
        """The slopes and the other factors' effects come first, from the Schur complement."""
        p, inverse = len(self.square), self._inverse
        slopes, first, others = np.split(right, [p, p + len(inverse)])
        own = first * inverse
        reduced = np.append(slopes - own @ self._first_cross, others - self._to_others({0: own}))
        tolerance = self.tolerance
        if tolerance is None:  # a long step need not be exact (Eisenstat and Walker, 1996)
            size = (first @ own + reduced @ self._precondition(reduced)) / self.totals.sum()
            tolerance = np.clip(np.sqrt(abs(size)), *FOR_A_STEP)
        x = conjugate_gradients(self._schur, self._precondition, reduced, tolerance)
        return np.concatenate([x[:p], own - self._regression(x), x[p:]])

    def _regression(self, x: Array) -> Array:
        """On the first factor, of the predictor that these slopes and other effects give."""
        b, effects = np.split(x, [len(self.square)])
        return (self._first_cross @ b + self._to_first(self._split(effects))) * self._inverse

    def _schur(self, x: Array) -> Array:
        b, effects = np.split(x, [len(self.square)])
        first, cross = -self._regression(x), self.cross[len(self._inverse) :]
        slopes = self.square @ b + first @ self._first_cross + effects @ cross
        others = cross @ b + self._to_others({0: first, **self._split(effects)})
        return np.append(slopes, others) + self._ridge * x

    def _split(self, others: Array) -> ByFactor:
        first, *parts = self.levels.parts
        ends = ((part.start - first.stop, part.stop - first.stop) for part in parts)
        return {k: others[start:stop] for k, (start, stop) in enumerate(ends, 1)}

    def _to_first(self, values: ByFactor) -> Array:
        return _carried(self.links, values, len(self._inverse), lambda out: {0: out})

    def _to_others(self, values: ByFactor, squared: bool = False) -> Array:
        return _carried(self.links, values, len(self._other_totals), self._split, squared)

    @cached_property
    def _precondition(self) -> Callable[[Array], Array]:
        """By the Schur complement's block for the slopes, and about its diagonal for the rest."""
        p, cross = len(self.square), self._first_cross
        within = self.square - cross.T @ (cross * self._inverse[:, None]) + np.diag(self._ridge[:p])
        slopes = DenseInformation.of_square(within).factorization
        explained = self._to_others({0: self._inverse}, squared=True)
        diagonal = abs(self._other_totals - explained) + self._ridge[p:]
        return lambda r: np.append(slopes.solve(r[:p]), r[p:] / diagonal)

    @cached_property
    def _ridge(self) -> Array:
        diag = np.concatenate([self.square.diagonal(), self._other_totals])
        return np.where(diag > 0, RIDGE * diag, 1.0)

    @cached_property
    def _inverse(self) -> Array:
        totals = self.totals[self.levels.parts[0]]
        return 1 / np.where(totals > 1e-300, totals, np.inf)

    @property
    def _first_cross(self) -> Array:
        return self.cross[self.levels.parts[0]]

    @property
    def _other_totals(self) -> Array:
        return self.totals[self.levels.parts[0].stop :]


def _carried(
    links: list[Links],
    values: ByFactor,
    size: int,
    split: Callable[[Array], ByFactor],
    squared: bool = False,
) -> Array:
    """Threads share the rows if there are enough of them to outweigh a copy of the sums each."""

    def sums(some: list[Links]) -> Array:
        out = np.zeros(size)
        outs = split(out)
        for each in some:
            (each._replace(weights=each.weights**2) if squared else each).carry(outs, values)
        return out

    rows = sum(len(each.weights) for each in links)
    shares = int(np.clip(rows // (4 * size + ROWS_TO_SHARE), 1, MOST_SHARES))
    return add_all(in_order(sums, [links[k::shares] for k in range(shares)]))


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    tolerance: float,
) -> Array:
    """Residuals are measured by the preconditioner, so that no column's units matter."""
    x, residual = np.zeros(len(right)), right
    direction = precondition(residual)
    size = float(residual @ direction)
    goal = tolerance**2 * size
    for _ in range(20 * len(right) + 100):
        if not size > goal:
            break
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            break
        x += size / curvature * direction
        residual = residual - size / curvature * product
        guess = precondition(residual)
        before, size = size, float(residual @ guess)
        direction = guess + size / before * direction
    return x
