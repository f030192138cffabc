"""Cumulative link models for ordered classes (McCullagh, 1980)."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from glmfit.calculus import Program, derivative, functions, stabilize
from glmfit.design import Coefficients, Layout
from glmfit.errors import FormulaError, check_choice
from glmfit.families.links import LINKS, REALS, Link
from glmfit.response_models.interface import Curvature
from glmfit.response_models.several import Classes
from glmfit.support.arrays import Array, Label

UNDERFLOWING = 1e-250


class Ordinal(Classes):
    """P(Y <= k) = F(η[k]), with η[k] = cut[k] - x'β. As in R's polr, information is observed."""

    name, kind = "ordinal", "ordered"

    def __init__(self, link: str | Link | None = None) -> None:
        name = link.known_as if isinstance(link, Link) else link or "logit"
        check_choice("link", name, ("logit", "probit", "cloglog"))
        self.link = LINKS[str(name)]
        cdf = self.link.mean_expr
        density = derivative(cdf)
        self._program = Program(cdf, stabilize(1 - cdf), density, derivative(density))

    @property
    def title(self) -> str:
        return "Proportional odds regression" if self.link is LINKS["logit"] else super().title

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [*((k, k) for k in range(self.predictors)), *pairwise(range(self.predictors))]

    @property
    def _cuts(self) -> list[str]:
        return [f"{lower}|{upper}" for lower, upper in pairwise(self.outcomes)]

    def coefficients(self, layout: Layout) -> list[Coefficients]:
        if layout.intercept is None:
            raise FormulaError(
                "An ordinal model's cut points are its intercept. Remove `0 +` or `- 1`, and write "
                "any absorbed groups as factors."
            )
        slopes = Coefficients(np.arange(1, layout.size), -np.ones(self.predictors))
        cuts = (Coefficients(layout.intercepts, unit) for unit in np.eye(self.predictors))
        return [slopes, *cuts]

    def coefficient_names(self, columns: list[str]) -> list[str]:
        return [*columns[1:], *self._cuts]

    def headed(self, columns: list[str]) -> list[tuple[str, str]]:
        return [*(("", name) for name in columns[1:]), *(("Cut points", c) for c in self._cuts)]

    def add_offset(self, eta: Array, offset: Array) -> None:
        eta -= offset

    def link_of_shares(self, shares: Array) -> Array:
        return self.link(shares.cumsum()[:-1])

    def row_terms(
        self, t: Array, eta: Array, escaped: Array | None
    ) -> tuple[Array, Array, Curvature]:
        lower, upper = _ends(t, eta)
        if escaped is not None:
            lower[escaped[0]], upper[escaped[1]] = REALS
        p, (low, low_slope), (high, high_slope) = self._between(lower, upper)
        log_p, is_class = np.log(p), self.observed(t)
        low, low_slope, high, high_slope = low / p, low_slope / p, high / p, high_slope / p
        if (far := np.flatnonzero(p < UNDERFLOWING)).size:
            in_logs = self._far_out(lower[far], upper[far])
            log_p[far], low[far], low_slope[far], high[far], high_slope[far] = in_logs
        low_curve, high_curve = low**2 + low_slope, high**2 - high_slope

        def information(a: int, b: int) -> Array:
            if a != b:
                return -low * high * is_class[b]
            return is_class[a] * high_curve + is_class[a + 1] * low_curve

        return log_p, is_class[:-1] * high - is_class[1:] * low, information

    def _between(self, lower: Array, upper: Array) -> tuple[Array, list[Array], list[Array]]:
        """F(upper) - F(lower) from the nearer tail, and F' and F'' at each end."""
        (below, above, *low), (under, over, *high) = (self._program.run(x) for x in (lower, upper))
        for values in (*low, *high):
            values[np.isnan(values)] = 0  # 0 * inf, at an infinite end
        return np.where(below < 0.5, under - below, above - over), low, high

    def _far_out(self, lower: Array, upper: Array) -> list[Array]:
        """log p, and F' / p and F'' / p at each end, where p itself would underflow."""
        (below, above, *low), (under, over, *high) = map(self._logs.stacked, (lower, upper))
        more, less = np.where(lower < 0, [under, below], [above, over])
        log_p = more + np.log1p(-np.exp(less - more))
        parts = [log_p]
        for log_density, its_slope in (low, high):
            share = np.nan_to_num(np.exp(log_density - log_p))  # 0, at an infinite end
            parts += [share, np.where(share > 0, share * its_slope, 0)]
        return parts

    @cached_property
    def _logs(self) -> Program:
        cdf = self.link.mean_expr
        logs = [stabilize(functions.log(each)) for each in (cdf, 1 - cdf, derivative(cdf))]
        return Program(*logs, derivative(logs[-1]))

    def mean(self, eta: Array) -> Array:
        p = np.array([self._between(*ends)[0] for ends in pairwise(_padded(eta))])
        return np.where(np.isnan(eta).any(axis=0), np.nan, p)

    def mean_gradient(self, eta: Array, outcome: int = 0) -> Array:
        _, (low, _), (high, _) = self._between(*_padded(eta)[outcome : outcome + 2])
        gradient = np.zeros((self.predictors + 2, eta.shape[1]))
        gradient[outcome], gradient[outcome + 1] = -low, high
        return gradient[1:-1]

    def link_scale(self, eta: Array) -> dict[Label, Array]:
        return dict(zip(self._cuts, eta, strict=True))

    def tail(self, y: Array, eta: Array, precision: Array, upper: bool, strictly: bool) -> Array:
        cut = _ends(self.statistic(y), eta)[upper == strictly]
        return self._program.run(cut)[upper]

    def margins(self, t: Array, eta: Array) -> Array:
        """A row gains as the cut below its class falls, and as the cut above it rises."""
        lower, upper = _ends(t, eta, (0, 0))
        return np.array([-lower, upper])

    def shortfall(self, t: Array, eta: Array) -> Array:
        lower, upper = _ends(t, eta)
        return np.array([self._program.run(lower)[0], self._program.run(upper)[1]])

    def at_limit(self, t: Array, eta: Array, escaped: Array) -> Array:
        below = np.arange(self.predictors)[:, None] < t
        return np.where(below & escaped[0], -np.inf, np.where(~below & escaped[1], np.inf, eta))


def _padded(eta: Array, outer: tuple[float, float] = REALS) -> Array:
    return np.pad(eta, [(1, 1), (0, 0)], constant_values=[outer, (0, 0)])


def _ends(t: Array, eta: Array, outer: tuple[float, float] = REALS) -> tuple[Array, Array]:
    """The η below each row's class, and the η above it."""
    padded, at = _padded(eta, outer), t * len(t) + np.arange(len(t))
    return padded.take(at), padded.take(at + len(t))
