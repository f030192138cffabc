"""Oracles for a random intercept by site under a canonical link, and the cells they change."""

from copy import copy
from dataclasses import fields
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from tests.contract.oracle import Multinomial, OnePredictor, hessian, jacobian, maximize, slope

ALPHA, SITES = 0.1, np.arange(12)


class Mixed(OnePredictor):
    """By Laplace's formula, or with a dispersion by REML. `v` is log sd², and then any log φ."""

    b = cached_property(lambda self: self.best[0])
    v = cached_property(lambda self: self.best[1])
    scale = cached_property(lambda self: np.exp(self.v[1:].sum()))
    parameters = property(lambda self: self.rank + len(self.v))
    z = cached_property(lambda self: 1.0 * (self.data["site"][:, None] == SITES))

    def modes(self, b, v):
        """And their precisions."""
        u, fixed, phi = np.zeros(12), self.matrix(self.data) @ b, np.exp(v[1:].sum())
        for _ in range(12):
            mean = self.inverse_link(fixed + self.z @ u)
            precision = self.law.variance(mean) @ self.z / phi + np.exp(-v[0])
            u += ((self.observed(self.data) - mean) @ self.z / phi - u / np.exp(v[0])) / precision
        return u, precision

    def marginal(self, b, v):
        u, precision = self.modes(b, v)
        mean = self.inverse_link(self.matrix(self.data) @ b + self.z @ u)
        rows = self.law.log_density(self.observed(self.data), mean, np.exp(-v[1:].sum()))
        return rows.sum() - (u**2 / np.exp(v[0]) + np.log(precision) + v[0]).sum() / 2

    def least_squares(self, v):
        x = self.matrix(self.data)
        spread = np.exp(v[0]) * self.z @ self.z.T + np.exp(v[1]) * np.eye(len(x))
        weighted = np.linalg.solve(spread, x).T
        covariance = np.linalg.inv(weighted @ x)
        return covariance @ weighted @ self.observed(self.data), covariance

    def restricted(self, v):
        b, covariance = self.least_squares(v)
        return self.marginal(b, v) + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2

    @cached_property
    def best(self):
        """The coefficients, v, the log-likelihood, and the covariance of the first two."""
        if self.has_dispersion:
            v = maximize(self.restricted, np.zeros(2), np.ones(2, bool))
            (b, own), joint = self.least_squares(v), np.zeros((8, 8))
            joint[:6, :6], joint[6:, 6:] = own, np.linalg.inv(-hessian(self.restricted, v, 1e-3))
            return b, v, self.restricted(v), joint

        def height(x):
            return self.marginal(x[:6], x[6:])

        x = maximize(height, np.append(self.start, -2), np.ones(7, bool))
        return x[:6], x[6:], height(x), np.linalg.inv(-hessian(height, x, 3e-4))

    covariance = cached_property(lambda self: self.best[3][:6, :6])

    def link(self, b, d):
        """The modes follow the coefficients. The null model has none."""
        effects = 0 if b is self.null else self.modes(b, self.v)[0][d["site"]]
        return self.matrix(d) @ b + effects

    @cached_property
    def null(self):
        level = maximize(self._constant_llf, np.ones(1), np.ones(1, bool))
        return np.where(self.terms == "", level, 0.0)

    def _constant_llf(self, eta):
        return self.law.log_density(self.observed(self.data), self.inverse_link(eta), 1.0).sum()

    def llf(self, b):
        if b is self.null:
            return np.nan if self.has_dispersion else self.llf_at(b)
        return self.best[2]

    def hat(self, b, free):
        both, w = np.hstack([self.matrix(self.data), self.z]), self.working_weights(b)
        prior = np.diag(np.append(np.zeros(6), np.full(12, self.scale / np.exp(self.v[0]))))
        return w * (both @ np.linalg.inv(both.T * w @ both + prior) * both).sum(axis=1)

    def df_of(self, forms):
        """Satterthwaite's."""
        if not self.has_dispersion:
            return np.full(len(forms), np.inf)

        def variances(v):
            return (forms[:, :6] @ self.least_squares(v)[1] * forms[:, :6]).sum(axis=1)

        slopes = jacobian(variances, self.v)
        return 2 * variances(self.v) ** 2 / (slopes @ self.best[3][6:, 6:] * slopes).sum(axis=1)

    def wald(self, estimate, error, index, alpha, forms=None):
        df = self.df_of(np.eye(6) if forms is None else forms)
        margin = stats.t.isf(alpha / 2, df) * error
        columns = {"estimate": estimate, "std_error": error, "statistic": estimate / error}
        columns["p_value"] = 2 * stats.t.sf(abs(estimate / error), df)
        return pd.DataFrame(columns, index).assign(
            conf_low=estimate - margin, conf_high=estimate + margin
        )

    def delta(self, function, index, alpha, more=0.0):
        forms = jacobian(function, self.b, 1e-4)
        error = np.sqrt((forms @ self.covariance * forms).sum(axis=1) + more)
        return self.wald(function(self.b), error, index, alpha, forms)

    def joint(self, forms, gap):
        """Wald's test, with lmerTest's degrees of freedom."""
        covariance = forms @ self.covariance @ forms.T
        chi_square, count = gap @ np.linalg.solve(covariance, gap), len(gap)
        if not self.has_dispersion:
            return {
                "df": count,
                "statistic": chi_square,
                "p_value": stats.chi2.sf(chi_square, count),
            }
        each = self.df_of(np.linalg.eigh(covariance)[1].T @ forms)
        mean, f = (each / (each - 2)).sum(), chi_square / count
        return {
            "df": count,
            "statistic": f,
            "p_value": stats.f.sf(f, count, 2 * mean / (mean - count)),
        }

    def test_of(self, term, omitted):
        """Of the term's estimates in the model that lacks others, by generalized least squares."""
        kept, information = ~self.terms.isin(omitted), np.linalg.inv(self.covariance)
        forms = np.linalg.solve(information[np.ix_(kept, kept)], information[kept])
        forms = forms[self.terms[kept] == term]
        return self.joint(forms, forms @ self.b)

    @cached_property
    def population(self):
        """The same model, with v among its coefficients and means that are averaged over sites."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(30)

        def mean(x, d):
            eta = (self.matrix(d) @ x[:6])[:, None] + np.exp(x[6] / 2) * nodes
            return self.inverse_link(eta) @ weights / weights.sum()

        whole = copy(self)
        whole.b, whole.covariance, whole.mean = np.append(self.b, self.v), self.best[3], mean
        return whole

    def predictions(self, d, index):
        given = 1 / self.modes(self.b, self.v)[1][d["site"]]
        eta = self.delta(lambda b: self.link(b, d), index, ALPHA, given)
        table = self.inverse_link(eta[["estimate", "conf_low", "conf_high"]])
        return table.assign(std_error=eta.std_error * slope(self.inverse_link, eta.estimate))

    @property
    def variance_components(self):
        return {"estimate": np.exp(self.v[:1] / 2)}

    @property
    def random_effects(self):
        u, precision = self.modes(self.b, self.v)
        return {"estimate": u, "std_error": precision**-0.5}

    @property
    def intraclass_correlation(self):
        mean = self.observed(self.data).mean()
        residual = self.scale if self.has_dispersion else np.log1p(1 / mean)
        return {"estimate": 1 / (1 + residual / np.exp(self.v[:1]))}


class MixedClasses(Multinomial):
    """Of three classes, by Laplace's formula. `v` is the Cholesky factor of a site's effects."""

    b = cached_property(lambda self: self.best[:12])
    v = cached_property(lambda self: self.best[12:])
    parameters = property(lambda self: self.rank + 3)
    covariance = cached_property(lambda self: self.whole_covariance[:12, :12])
    z = cached_property(lambda self: 1.0 * (self.data["site"] == SITES[:, None]))
    x = cached_property(lambda self: self.matrix(self.data))
    y = cached_property(lambda self: self.observed(self.data))
    null = cached_property(lambda self: Multinomial.refit(self.plain, self.terms == "")[0])
    plain = property(lambda self: Multinomial(**{f.name: vars(self)[f.name] for f in fields(self)}))
    test_of = Mixed.test_of
    joint = Mixed.joint

    @staticmethod
    def root(v):
        return np.array([[0, 0], [v[0], 0], v[1:]])

    def modes(self, b, v):
        """Each row's η, and each site's spherical modes and their precision."""
        u, root = np.zeros((12, 2)), self.root(v)
        fixed = self.x @ np.append(np.zeros(6), b).reshape(3, 6).T
        for _ in range(30):
            eta = fixed + self.z.T @ u @ root.T
            p = np.exp(eta) / np.exp(eta).sum(axis=1, keepdims=True)
            spread = (self.z @ p)[:, None] * np.eye(3) - self.z[:, None] * p.T @ p
            precision = np.eye(2) + root.T @ spread @ root
            step = np.linalg.solve(precision, (self.z @ (self.y - p) @ root - u)[..., None])[..., 0]
            if abs(step).max() < 1e-13:
                break
            u = u + step / max(abs(step).max(), 1)
        return eta, u, precision

    def height(self, x):
        eta, u, precision = self.modes(x[:12], x[12:])
        rows = eta[self.y].sum() - np.log(np.exp(eta).sum(axis=1)).sum()
        return rows - ((u**2).sum() + np.linalg.slogdet(precision)[1].sum()) / 2

    @cached_property
    def best(self):
        return maximize(self.height, np.append(self.start, [1, 0, 1]), np.ones(15, bool))

    @cached_property
    def whole_covariance(self):
        return np.linalg.inv(-hessian(self.height, self.best, 5e-4))

    def link(self, b, d):
        """The modes follow the coefficients. The null model has none."""
        effects = 0 if b is self.null else self.modes(b, self.v)[1][d["site"]] @ self.root(self.v).T
        return super().link(b, d) + effects

    def independent(self, kept):
        return np.array(kept)

    def llf(self, b):
        return self.llf_at(b) if b is self.null else self.height(self.best)

    @cached_property
    def given(self):
        """The covariance of each site's effects on the three classes, given the coefficients."""
        root = self.root(self.v)
        return root @ np.linalg.solve(self.modes(self.b, self.v)[2], root.T)

    @cached_property
    def population(self):
        """The same model, with v among its coefficients and means that are averaged over sites."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(24)
        grid = np.stack(np.meshgrid(nodes, nodes)).reshape(2, -1)
        weights = np.outer(weights, weights).ravel() / weights.sum() ** 2

        def mean(x, d):
            odds = np.exp(Multinomial.link(self, x[:12], d))
            by_node = np.exp(self.root(x[12:]) @ grid)
            return odds * (weights / (odds @ by_node) @ by_node.T)

        whole = copy(self)
        whole.b, whole.covariance, whole.mean = self.best, self.whole_covariance, mean
        return whole

    def predictions(self, d, index):
        p, parts = self.mean(self.b, d), []
        for k, label in enumerate(self.classes):
            table = self.delta(lambda b, k=k: self.mean(b, d)[:, k], index, ALPHA)
            slopes = p[:, [k]] * (np.eye(3)[k] - p)
            own = np.einsum("na,nab,nb->n", slopes, self.given[d["site"]], slopes)
            table = table[["estimate"]].assign(std_error=np.sqrt(table.std_error**2 + own))
            parts.append(table.add_prefix(f"{label}:"))
        return pd.concat(parts, axis=1)

    @property
    def variance_components(self):
        first, second = abs(self.v[0]), np.hypot(*self.v[1:])
        return {"estimate": [first, second, self.v[0] * self.v[1] / first / second]}

    @property
    def random_effects(self):
        effects = self.root(self.v) @ self.modes(self.b, self.v)[1].T
        variances = self.given.diagonal(axis1=1, axis2=2).T
        return {"estimate": effects[1:].ravel(), "std_error": variances[1:].ravel() ** 0.5}


def tests(omitted):
    return lambda o: pd.DataFrame([o.test_of(*pair) for pair in omitted.items()], list(omitted))


TERM_TESTS = {
    "anova": tests({"x": ["b", "g", "x:b"], "b": ["g", "x:b"], "g": ["x:b"], "x:b": []}),
    "anova marginal": tests({"x": ["x:b"], "b": ["x:b"], "g": [], "x:b": []}),
    "drop1": tests({"g": [], "x:b": []}),
}


def expectations(new):
    """Where a mixed model's answer is not the one that the usual cell works out."""

    def wald_test(o):
        of_g = np.eye(len(o.b))[o.terms == "g"][-2:]
        return pd.DataFrame([o.joint(of_g, of_g @ o.b - [0, 1])]).to_dict("list")

    return {
        "predictions": lambda o: o.predictions(new, range(len(new["x"]))),
        **TERM_TESTS,
        "wald_test": wald_test,
    }
