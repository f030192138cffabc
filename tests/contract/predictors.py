"""The kinds with a formula for each parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from scipy.special import expit

import glmfit
from tests.contract import cells, oracle
from tests.contract.kinds import DECLARED, GAMMA, NEW, ROBUST, TERMS, Kind, column


@dataclass(eq=False, kw_only=True)
class Several(oracle.Oracle):
    """The parameters after the first have a slope in x, unless they are reported as constants."""

    links: dict  # the inverse of each parameter's
    distribution: Callable  # of the parameters: an object like those below
    constants: tuple = ()  # the last of them

    is_binary, law = False, None
    predictors = property(lambda self: [name for name in self.links if name not in self.constants])
    absorbed = property(lambda self: [f"{name}:Intercept" for name in self.constants])
    theta = property(lambda self: self.constant("theta"))
    power = property(lambda self: self.constant("power"))

    def constant(self, name):
        if name in self.constants:
            return self.links[name](self.params[f"{name}:Intercept"])
        return None

    @cached_property
    def terms(self):
        terms = {name: term for name, (term, _) in self.columns.items()}
        for name in self.predictors[1:]:
            terms |= {f"{name}:Intercept": "", f"{name}:x": f"{name}:x"}
        return pd.Series(terms | dict.fromkeys(self.absorbed, ""))

    def independent(self, kept):
        return np.array(kept)

    def link(self, b, d):
        lines = b[6 : len(b) - len(self.constants)].reshape(-1, 2)
        return np.column_stack([self.matrix(d) @ b[:6], *(a + c * d["x"] for a, c in lines)])

    def at(self, b, d):
        etas = [*self.link(b, d).T, *b[len(b) - len(self.constants) :]]
        values = {name: self.links[name](eta) for name, eta in zip(self.links, etas, strict=True)}
        if "dispersion" in values:
            values["dispersion"] = values["dispersion"] / self.weights(d)
        return self.distribution(*values.values())

    def mean(self, b, d):
        return self.at(b, d).mean

    def log_density(self, b, d, dispersion=1.0):
        return self.at(b, d).log_density(self.observed(d))

    @cached_property
    def pearson(self):
        fitted = self.at(self.b, self.data)
        return (self.observed(self.data) - fitted.mean) / np.sqrt(fitted.variance())

    @property
    def bounds(self):
        return self.at(self.b, self.data).bounds(self.observed(self.data))


class Amounts:
    """One of SciPy's continuous distributions."""

    def log_density(self, y):
        return self.law.logpdf(y, *self.shapes)

    def variance(self):
        return self.law.var(*self.shapes)

    def bounds(self, y):
        return [self.law.cdf(y, *self.shapes)] * 2


class Beta(Amounts):
    law = stats.beta

    def __init__(self, mean, precision):
        self.mean, self.shapes = mean, (mean * precision, (1 - mean) * precision)

    def saturated(self, y):
        """The mean that suits each y best, and the log-density there."""

        def score(mean, y, phi):
            return (
                special.logit(y) - special.digamma(mean * phi) + special.digamma(phi - mean * phi)
            )

        precision = sum(self.shapes)
        mean = [
            optimize.brentq(score, 1e-9, 1 - 1e-9, row) for row in zip(y, precision, strict=True)
        ]
        return mean, Beta(np.array(mean), precision).log_density(y)


class Weibull(Amounts):
    law = stats.weibull_min

    def __init__(self, scale, shape):
        self.mean, self.shapes = scale * special.gamma(1 + 1 / shape), (shape, 0, scale)

    def saturated(self, y):
        best = Weibull(y, self.shapes[0])
        return best.mean, best.log_density(y)


class Dispersed:
    """A GLM's law, at each row's own precision."""

    def __init__(self, law, mean, precision=1.0):
        self.law, self.mean, self.precision = law, mean, precision

    def log_density(self, y):
        return self.law.log_density(y, self.mean, self.precision)

    def variance(self):
        return self.law.variance(self.mean) / self.precision

    def bounds(self, y):
        return self.law.bounds(y, self.mean, self.precision)

    def saturated(self, y):
        return y, self.law.log_density(y, y, self.precision)


def gamma(mean, dispersion):
    return Dispersed(GAMMA, mean, 1 / dispersion)


def negative_binomial(mean, theta):
    return Dispersed(oracle.negative_binomial(theta), mean)


def tweedie(mean, dispersion, power):
    return Dispersed(oracle.tweedie(power, 30), mean, 1 / dispersion)


class Zeros:
    """Negative binomial counts, or with no θ, Poisson ones."""

    def __init__(self, is_hurdle, mu, zero, theta=None):
        self.own = (
            partial(stats.nbinom.pmf, n=theta, p=theta / (theta + mu))
            if theta
            else partial(stats.poisson.pmf, mu=mu)
        )
        self.is_hurdle, self.theta = is_hurdle, theta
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

    def saturated(self, y):
        """A zero is certain, and so is a 1 past a hurdle. The best mean of any other count is y."""

        def best(k):
            if k <= self.is_hurdle:
                return 0.0

            def at(mu):
                return Zeros(self.is_hurdle, mu, 0.0, self.theta)

            return at(optimize.brentq(lambda mu: at(mu).mean - k, 1e-3, k + 1)).log_density(k)

        return y, np.array(list(map(best, y)))


def glance(o):
    measures = cells.glance(o) | {"df_model": (o.terms != "").sum(), "scale": scale(o)}
    if (o.observed(o.data) % 1).any():  # a density has no ceiling to measure against
        measures |= {"mcfadden_rsquared": np.nan, "deviance_explained": np.nan}
    return measures


def scale(o):
    return np.nan if "dispersion" in o.predictors else o.constant("dispersion") or 1.0


def resid_quantile(o):
    low, high = o.bounds

    def judge(residuals):
        p = special.ndtr(pd.DataFrame(residuals).iloc[:, -1].to_numpy())
        np.testing.assert_allclose(p, np.clip(p, low, high), 1e-4, equal_nan=False)

    return judge


def resid_deviance(o):
    y, fitted = o.observed(o.data), o.at(o.b, o.data)
    mean, best = fitted.saturated(y)
    return cells.by_row(np.sign(mean - fitted.mean) * np.sqrt(2 * (best - fitted.log_density(y))))


def ratios(o, link):
    """Of the parameters under that link, but for those that only spread the response."""
    table = cells.ratios(o)
    first, *others = o.predictors
    parts = [table[:6]] * (o.links[first] is link) + [table[6:]] * (
        "zero" in others and link is expit
    )
    return pd.concat(parts)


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
    "scale": scale,
    "rate_ratios": partial(ratios, link=np.exp),
    "odds_ratios": partial(ratios, link=expit),
    "resid_quantile": resid_quantile,
    "resid_deviance": resid_deviance,
    "augment": partial(
        cells.plain_columns,
        columns=(cells.fitted, cells.resid_response, cells.resid_pearson, resid_deviance),
    ),
    "predictions": lambda o: o.delta(lambda b: o.mean(b, cells.FRESH), NEW.index, 0.1).iloc[:, :2],
    "anova marginal": anova_marginal,
    "theta_std_error": theta_std_error,
}
REFUSED = {"predict class", "plot roc", "resid_working", "overdispersion_test"}


def several(response, distribution, constants=(), **links):
    fields = {"distribution": distribution, "links": links, "constants": constants}
    return partial(Several, observed=column(response), **fields)


def bounded_power(eta):
    return 1.01 + 0.98 * expit(eta)


# fmt: off
KINDS = {
    "zero_inflated": Kind(
        f"sparse ~ {TERMS}; zero ~ x", {"family": glmfit.ZeroInflated("negative_binomial")},
        ("zero_inflated_negative_binomial", "log"),
        several(
            "sparse", partial(Zeros, False), ("theta",), count=np.exp, zero=expit, theta=np.exp
        ),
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
    "estimated_power": Kind(
        f"claim ~ {TERMS}", {"family": "tweedie"}, ("tweedie", "log"),
        several(
            "claim", tweedie, ("dispersion", "power"),
            mean=np.exp, dispersion=np.exp, power=bounded_power,
        ),
        REFUSED | {"odds_ratios"}, EXPECTATIONS, answers={"rating_table"},
    ),
    "weighted_dispersion": Kind(
        f"cost ~ {TERMS}; dispersion ~ x", {"family": "gamma", "link": "log", "weights": "w"},
        ("gamma", "log"),
        partial(several("cost", gamma, mean=np.exp, dispersion=np.exp), weights=column("w")),
        REFUSED | {"odds_ratios"}, EXPECTATIONS,
    ),
    "varying_theta": Kind(
        f"over ~ {TERMS}; theta ~ x", {"family": "negative_binomial"}, ("negative_binomial", "log"),
        several("over", negative_binomial, mean=np.exp, theta=np.exp),
        REFUSED | {"odds_ratios"}, EXPECTATIONS,
    ),
    "own_model": Kind(
        f"cost ~ {TERMS}; shape ~ x", {"family": DECLARED["weibull"]}, ("weibull", "log"),
        several("cost", Weibull, scale=np.exp, shape=np.exp),
        REFUSED | {"odds_ratios"}, EXPECTATIONS,
    ),
}
# fmt: on
