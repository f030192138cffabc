"""The oracle for a smooth of time under a canonical link, and the cells that it changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, stats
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
        kept, precision = ~self.terms.isin(omitted), self.best[1] / self.scale
        forms = np.linalg.solve(precision[np.ix_(kept, kept)], precision[kept])
        forms = forms[self.terms[kept] == term]
        gap, count = forms @ self.b, len(forms)
        chi_square = gap @ np.linalg.solve(forms @ self.covariance @ forms.T, gap)
        law = stats.f(count, self.df, scale=count) if self.has_dispersion else stats.chi2(count)
        return {"df": count, "p_value": law.sf(chi_square)}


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
