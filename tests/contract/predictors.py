"""The kinds with a formula for each parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.special import expit

import glmfit
from tests.contract import cells, oracle
from tests.contract.kinds import NEW, ROBUST, TERMS, Kind, column


@dataclass(eq=False, kw_only=True)
class Several(oracle.Oracle):
    """The second parameter has a slope in x, and any third is a constant θ."""

    links: dict  # the inverse of each parameter's
    distribution: Callable  # of the parameters: an object like SciPy's

    is_binary, law = False, None
    predictors = property(lambda self: list(self.links)[:2])
    absorbed = property(lambda self: ["theta:Intercept"] * ("theta" in self.links))
    theta = property(lambda self: np.exp(self.b[-1]) if self.absorbed else None)

    @cached_property
    def terms(self):
        second = self.predictors[1]
        first = {name: term for name, (term, _) in self.columns.items()}
        others = {f"{second}:Intercept": "", f"{second}:x": f"{second}:x"}
        return pd.Series(first | others | dict.fromkeys(self.absorbed, ""))

    def independent(self, kept):
        return np.array(kept)

    def link(self, b, d):
        return np.column_stack([self.matrix(d) @ b[:6], b[6] + b[7] * d["x"]])

    def at(self, b, d):
        etas = zip(self.links.values(), [*self.link(b, d).T, *b[8:]], strict=True)
        return self.distribution(*(inverse(eta) for inverse, eta in etas))

    def mean(self, b, d):
        return self.at(b, d).mean

    def log_density(self, b, d, dispersion=1.0):
        return self.at(b, d).log_density(self.observed(d))

    @cached_property
    def pearson(self):
        fitted = self.at(self.b, self.data)
        return (self.observed(self.data) - fitted.mean) / np.sqrt(fitted.variance())


class Beta:
    def __init__(self, mean, precision):
        self.mean, self.shapes = mean, (mean * precision, (1 - mean) * precision)

    def log_density(self, y):
        return stats.beta.logpdf(y, *self.shapes)

    def variance(self):
        return stats.beta.var(*self.shapes)

    def bounds(self, y):
        return [stats.beta.cdf(y, *self.shapes)] * 2


class Zeros:
    """Negative binomial counts, or with no θ, Poisson ones."""

    def __init__(self, is_hurdle, mu, zero, theta=None):
        self.own = (
            partial(stats.nbinom.pmf, n=theta, p=theta / (theta + mu))
            if theta
            else partial(stats.poisson.pmf, mu=mu)
        )
        self.factor = (1 - zero) / (1 - self.own(0) if is_hurdle else 1)
        self.mean, self.zero = self.factor * mu, 1 - self.factor * (1 - self.own(0))

    def chance(self, y):
        return np.where(y == 0, self.zero, self.factor * self.own(y))

    def log_density(self, y):
        return np.log(self.chance(y))

    def variance(self):
        y = np.arange(1000)[:, None]
        return ((y - self.mean) ** 2 * self.chance(y)).sum(axis=0)

    def bounds(self, y):
        k = np.arange(y.max() + 1)[:, None]
        return [(self.chance(k) * taken).sum(axis=0) for taken in (k < y, k <= y)]


def glance(o):
    measures = cells.glance(o) | {"df_model": (o.terms != "").sum()}
    if o.distribution is Beta:  # a density has no ceiling to measure against
        measures |= {"mcfadden_rsquared": np.nan, "deviance_explained": np.nan}
    return measures


def resid_quantile(o):
    low, high = o.at(o.b, o.data).bounds(o.observed(o.data))

    def judge(residuals):
        p = special.ndtr(pd.DataFrame(residuals).iloc[:, -1].to_numpy())
        np.testing.assert_allclose(p, np.clip(p, low, high), 1e-4, equal_nan=False)

    return judge


def anova_marginal(o):
    """The interaction contains no term of another parameter."""
    terms, rows = [term for term in o.terms.unique() if term], []
    for term in terms:
        kept = (o.terms != "x:b") | (term not in ("x", "b"))
        rows.append(cells.compared(o, term, o.refit(kept & (o.terms != term)), o.refit(kept), 1))
    return pd.DataFrame(rows, terms)


def theta_std_error(o):
    return o.theta and o.theta * np.sqrt(o.covariance[-1, -1])


EXPECTATIONS = {
    "glance": glance,
    "df_model": lambda o: glance(o)["df_model"],
    "pseudo_rsquared": lambda o: [
        cells.pseudo_rsquared(o)[0],
        *map(glance(o).get, ("mcfadden_rsquared", "deviance_explained")),
    ],
    "rate_ratios": lambda o: cells.ratios(o)[:6],
    "odds_ratios": lambda o: cells.ratios(o)[:6] if o.distribution is Beta else cells.ratios(o)[6:],
    "resid_quantile": resid_quantile,
    "augment": lambda o: cells.fitted(o).to_frame("fitted").assign(resid_pearson=o.pearson),
    "predictions": lambda o: o.delta(lambda b: o.mean(b, cells.FRESH), NEW.index, 0.1).iloc[:, :2],
    "anova marginal": anova_marginal,
    "theta_std_error": theta_std_error,
}
REFUSED = {"predict class", "plot roc", "resid_deviance", "resid_working", "overdispersion_test"}


def several(response, distribution, **links):
    return partial(Several, observed=column(response), distribution=distribution, links=links)


# fmt: off
KINDS = {
    "zero_inflated": Kind(
        f"sparse ~ {TERMS}; zero ~ x", {"family": glmfit.ZeroInflated("negative_binomial")},
        ("zero_inflated_negative_binomial", "log"),
        several("sparse", partial(Zeros, False), count=np.exp, zero=expit, theta=np.exp),
        REFUSED, EXPECTATIONS,
    ),
    "clustered_hurdle": Kind(
        f"sparse ~ {TERMS}; zero ~ x",
        {"family": glmfit.Hurdle("poisson"), "cov_type": "cluster", "groups": "site"},
        ("hurdle_poisson", "log"),
        partial(several("sparse", partial(Zeros, True), count=np.exp, zero=expit), errors="site"),
        REFUSED | ROBUST, EXPECTATIONS,
    ),
    "beta": Kind(
        f"share ~ {TERMS}; precision ~ x", {"family": "beta"}, ("beta", "logit"),
        several("share", Beta, mean=expit, precision=np.exp), REFUSED | {"rate_ratios"},
        EXPECTATIONS,
    ),
}
# fmt: on
