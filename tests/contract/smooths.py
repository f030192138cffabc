"""The oracle for a smooth of time under a canonical link, and the cells that it changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats
from scipy.interpolate import CubicSpline

from tests.contract.mixed import TERM_TESTS
from tests.contract.oracle import OnePredictor

KNOTS = 5


@dataclass(eq=False, kw_only=True)
class Smooth(OnePredictor):
    """The last coefficients are the spline's values at the knots, less that at the first."""

    absorbed = tuple(f"knot {j}" for j in range(1, KNOTS))

    def __post_init__(self):
        knots = np.quantile(self.data["time"], np.linspace(0, 1, KNOTS))
        spline = CubicSpline(knots, np.eye(KNOTS)[:, 1:], bc_type="natural")
        centres = spline(self.data["time"]).mean(axis=0)

        def basis(d):
            inside = np.clip(d["time"], knots[0], knots[-1])
            return spline(inside) + (d["time"] - inside)[:, None] * spline(inside, 1) - centres

        self.parametric, self.basis = self.columns, basis
        self.columns = self.columns | dict.fromkeys(self.absorbed, ("", None))
        nodes, weights = np.polynomial.legendre.leggauss(2)
        half = np.diff(knots)[:, None] / 2
        bends = spline((knots[:-1, None] + half * (1 + nodes)).ravel(), 2)
        self.roughness = np.pad(bends.T * (half * weights).ravel() @ bends, (6, 0))

    def matrix(self, d):
        return np.column_stack([*(f(d) for _, f in self.parametric.values()), self.basis(d)])

    def penalized(self, log_weight):
        """The coefficients, their precision, and the restricted likelihood with φ profiled out."""
        x, y, penalty = (
            self.matrix(self.data),
            self.observed(self.data),
            np.exp(log_weight) * self.roughness,
        )
        b = np.zeros(x.shape[1])
        for _ in range(9):
            mean = self.inverse_link(x @ b)
            precision = x.T * self.law.variance(mean) @ x + penalty
            b = b + np.linalg.solve(precision, x.T @ (y - mean) - penalty @ b)
        loss = self.deviance(b) + b @ penalty @ b
        loss = (len(y) - 7) * np.log(loss) if self.has_dispersion else loss
        return b, precision, (KNOTS - 2) * log_weight - np.linalg.slogdet(precision)[1] - loss

    @cached_property
    def best(self):
        def rise(t):
            return self.penalized(t + 1e-3)[2] - self.penalized(t - 1e-3)[2]

        return self.penalized(optimize.brentq(rise, -8, 4))

    b = cached_property(lambda self: self.best[0])
    shares = cached_property(lambda self: np.linalg.solve(self.best[1], self.information(self.b)))
    rank = property(lambda self: np.trace(self.shares))
    null = cached_property(lambda self: self.refit(self.terms.index == "Intercept")[0])

    def bread(self, b, free):
        return np.linalg.inv(self.best[1])

    @property
    def smooths(self):
        """Its test is held to mgcv's in tests/inference."""
        squares = self.shares @ self.shares
        return {"edf": [self.rank - 6], "df": [2 * self.rank - np.trace(squares) - 6]}

    def test_of(self, term, omitted):
        """Wald's, of the term's estimates in the model that lacks others."""
        kept, precision = ~self.terms.isin(omitted), np.linalg.inv(self.covariance)
        forms = np.linalg.solve(precision[np.ix_(kept, kept)], precision[kept])
        forms = forms[self.terms[kept] == term]
        gap, count = forms @ self.b, len(forms)
        chi_square = gap @ np.linalg.solve(forms @ self.covariance @ forms.T, gap)
        law = stats.f(count, self.df, scale=count) if self.has_dispersion else stats.chi2(count)
        return {"df": count, "p_value": law.sf(chi_square)}


class Unconditional(Smooth):
    """Adds the mean squared error over refits of the last working model, at every weight λ."""

    @property
    def unit(self):
        """The λ that half shrinks the first wiggle, among the knots' values, at a straight line."""
        less_first = np.eye(KNOTS)[1:] - np.eye(KNOTS)[0]
        values, vectors = np.linalg.eigh(less_first.T @ self.roughness[6:, 6:] @ less_first)
        wiggles = self.basis(self.data) @ less_first @ vectors[:, 2:]
        return max(self.working_weights(self.penalized(20)[0]) @ wiggles**2 / values[2:])

    @cached_property
    def covariance(self):
        information, given = self.information(self.b), np.linalg.inv(self.best[1])
        pull = self.best[1] @ self.b
        t = np.linspace(0, 12, 601)[1::2]  # in which the prior is flat
        weights = self.unit / np.sinh(t) ** 2
        inverses = np.linalg.inv(information + weights[:, None, None] * self.roughness)
        heights = (KNOTS - 2) * np.log(weights) + np.linalg.slogdet(inverses)[1]
        chances = special.softmax((heights + inverses @ pull @ pull / self.scale) / 2)
        moves = inverses @ pull - self.b
        gains, axes = linalg.eigh(np.tensordot(chances, inverses, 1) - given, given)
        gained = given @ axes * gains.clip(0) @ (given @ axes).T  # no interval is made narrower
        return self.scale * (given + gained) + moves.T * chances @ moves


def vif(o):
    """Among the parametric terms."""
    at = np.arange(1, 6)
    inflation = np.linalg.inv(o.covariance[np.ix_(at, at)]).diagonal() * o.covariance.diagonal()[at]
    return lambda table: np.testing.assert_allclose(
        table.gvif[["x", "b", "x:b"]], inflation[[0, 1, 4]], 2e-5
    )


def dfbeta(o):
    x, y, mean = o.matrix(o.data), o.observed(o.data), o.mean(o.b, o.data)
    residual = np.sign(y - mean) * np.sqrt(o.unit_deviance(o.b, o.data))
    pull = np.sqrt(o.working_weights(o.b)) * residual / (1 - o.hat(o.b, o.finite))
    changes = pd.DataFrame(x @ np.linalg.inv(o.best[1]) * pull[:, None], columns=o.terms.index)
    return changes[list(o.parametric)].to_dict("list")


EXPECTATIONS = TERM_TESTS | {"vif": vif, "dfbeta": dfbeta}
