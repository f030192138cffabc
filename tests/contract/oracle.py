"""Models worked out the slow way, from densities and finite differences, with nothing of glmfit's.

A model gives each row's `mean` and `log_density` as functions of the coefficients. `Oracle` derives
the rest, and a subclass overrides whatever its model defines otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

HUGE = 1e3  # stands for an infinite coefficient


def jacobian(function, at, step=1e-5):
    """Central differences, along a new last axis."""
    moves = step * np.eye(len(at))
    return np.stack([function(at + h) - function(at - h) for h in moves], -1) / (2 * step)


def hessian(function, at, step=1e-4):
    return jacobian(lambda b: jacobian(function, b, step), at, step)


def slope(function, at, step=1e-5):
    """Of an elementwise function."""
    return (function(at + step) - function(at - step)) / (2 * step)


def maximize(function, start, free):
    """Over the `free` coefficients: BFGS, and Newton's steps for the last digits."""

    def placed(values):
        b = start.copy()
        b[free] = values
        return b

    def loss(values):
        return np.nan_to_num(-function(placed(values)), nan=1e9, posinf=1e9)

    found = optimize.minimize(loss, start[free], tol=1e-3)
    values, curvature = found.x, hessian(loss, found.x)
    for _ in range(2):
        values = values - np.linalg.solve(curvature, jacobian(loss, values))
    return placed(values)


@dataclass(frozen=True)
class Law:
    """A response's distribution, given its mean and its precision: weight over dispersion."""

    log_density: Callable
    variance: Callable
    bounds: Callable | None = None  # P(Y < y) and P(Y <= y)
    has_likelihood: bool = True
    has_dispersion: bool = False
    power: float | None = None

    @classmethod
    def of_counts(cls, distribution, arguments, variance):
        def log_density(y, mu, w):
            return distribution.logpmf(np.round(w * y), *arguments(mu, w))

        def bounds(y, mu, w):
            return [distribution.cdf(np.round(w * y) - k, *arguments(mu, w)) for k in (1, 0)]

        return cls(log_density, variance, bounds)

    @classmethod
    def of_amounts(cls, distribution, arguments, variance):
        return cls(
            lambda y, mu, w: distribution.logpdf(y, *arguments(mu, w)),
            variance,
            lambda y, mu, w: [distribution.cdf(y, *arguments(mu, w))] * 2,
            has_dispersion=True,
        )

    def quasi(self):
        return replace(self, bounds=None, has_likelihood=False, has_dispersion=True)


def negative_binomial(theta):
    return Law.of_counts(
        stats.nbinom, lambda mu, w: (w * theta, theta / (theta + mu)), lambda mu: mu + mu**2 / theta
    )


def tweedie(power, most=60):
    """A Poisson number of gamma amounts, up to the most."""

    def parts(mu, w):
        n = np.arange(1, most)[:, None]
        rate, shape = w * mu ** (2 - power) / (2 - power), n * (2 - power) / (power - 1)
        return rate, stats.poisson.pmf(n, rate), (shape, 0, (power - 1) * mu ** (power - 1) / w)

    def log_density(y, mu, w):
        rate, chances, gamma = parts(mu, w)
        return np.log(np.where(y > 0, (chances * stats.gamma.pdf(y, *gamma)).sum(0), np.exp(-rate)))

    def bounds(y, mu, w):
        rate, chances, gamma = parts(mu, w)
        below = np.exp(-rate) + (chances * stats.gamma.cdf(y, *gamma)).sum(axis=0)
        return below * (y > 0), below

    return Law(log_density, lambda mu: mu**power, bounds, has_dispersion=True, power=power)


@dataclass(eq=False, kw_only=True)
class Oracle:
    data: dict  # of arrays: the rows used
    columns: dict  # for each column of the model matrix, its term and its function of the data
    observed: Callable  # the response, on the scale of its mean
    weights: Callable = lambda d: np.ones(len(d["x"]))
    repeats: Callable = lambda d: np.ones(len(d["x"]))
    errors: str = "classical"  # or HC0 to HC3, or the column of clusters
    infinite: dict = field(default_factory=dict)  # the sign of each separated coefficient

    classes = predictors = theta = power = alpha = None
    has_likelihood, has_dispersion, has_errors = True, False, True
    scale = 1.0
    population = property(lambda self: self)  # the model that marginal means are of
    absorbed = ()  # the names of coefficients that are not reported

    # What a model says for itself

    def link(self, b, d):
        raise NotImplementedError

    def mean(self, b, d):
        raise NotImplementedError

    def log_density(self, b, d, dispersion=1.0):
        raise NotImplementedError

    def saturated(self, d):
        return 0.0

    @cached_property
    def terms(self):
        """The term of each coefficient, by name. Intercepts have none."""
        return pd.Series({name: term for name, (term, _) in self.columns.items()})

    @property
    def start(self):
        return np.zeros(len(self.terms))

    # Estimates

    def matrix(self, d):
        return np.column_stack([column(d) for _, column in self.columns.values()]).astype(float)

    def llf_at(self, b, dispersion=1.0):
        return self.repeats(self.data) @ self.log_density(b, self.data, dispersion)

    def objective(self, b):
        return self.llf_at(b)

    def unit_deviance(self, b, d):
        return 2 * (self.saturated(d) - self.log_density(b, d))

    def deviance(self, b):
        return self.repeats(self.data) @ self.unit_deviance(b, self.data)

    def scores(self, b):
        return jacobian(lambda b: self.log_density(b, self.data), b)

    def independent(self, kept):
        """Those coefficients that are not aliased with earlier ones."""
        scores, kept = self.scores(self.start), np.array(kept)
        for j in np.flatnonzero(kept):
            earlier = scores[:, : j + 1][:, kept[: j + 1]]
            kept[j] = np.linalg.matrix_rank(earlier, 1e-6) == earlier.shape[1]
        return kept

    def refit(self, kept, objective=None):
        """The estimate with only some coefficients, and which of them are not aliased."""
        kept = self.independent(kept)
        start = self.start + HUGE * self.signs * kept
        return maximize(objective or self.llf_at, start, kept & (self.signs == 0)), kept

    @cached_property
    def signs(self):
        return np.array([self.infinite.get(name, 0) for name in self.terms.index])

    @cached_property
    def kept(self):
        return self.independent(np.ones(len(self.terms), bool))

    @cached_property
    def unidentified(self):
        """Those that are kept, and that an aliased one is a combination of."""
        scores, involved = self.scores(self.start), np.zeros(len(self.terms), bool)
        shares = np.linalg.lstsq(scores[:, self.kept], scores[:, ~self.kept])[0]
        involved[self.kept] = (abs(shares) > 1e-6).any(axis=1)
        return involved

    @cached_property
    def finite(self):
        return self.kept & (self.signs == 0)

    @cached_property
    def b(self):
        return self.refit(self.kept, self.objective)[0]

    @cached_property
    def null(self):
        return self.refit(self.terms == "")[0]

    @property
    def params(self):
        values = np.where(self.signs, np.copysign(np.inf, self.signs), self.b)
        return pd.Series(np.where(self.kept, values, np.nan), self.terms.index)

    # Counts

    @property
    def nobs(self):
        return int(self.repeats(self.data).sum())

    @property
    def rank(self):
        return int(self.kept.sum())

    @property
    def parameters(self):
        return self.rank + self.has_dispersion

    @property
    def df(self):
        """Of the t distribution behind tests and intervals."""
        if self.errors in self.data:
            return len(set(self.data[self.errors])) - 1
        is_t = self.has_dispersion and self.errors == "classical"
        return self.nobs - self.rank if is_t else np.inf

    def llf(self, b):
        dispersion = self.deviance(b) / self.nobs if self.has_dispersion else 1.0
        return self.llf_at(b, dispersion) if self.has_likelihood else np.nan

    # Uncertainty

    def information(self, b):
        return -hessian(self.llf_at, b)

    def bread(self, b, free):
        inverse, block = np.zeros((len(b), len(b))), np.ix_(free, free)
        inverse[block] = np.linalg.inv(self.information(b)[block])
        return inverse

    def covariance_at(self, b, free):
        bread, repeats = self.bread(b, free), self.repeats(self.data)
        if self.errors == "classical":
            return self.scale * bread
        scores = self.scores(b)
        if self.errors in self.data:
            sums = pd.DataFrame(repeats[:, None] * scores).groupby(self.data[self.errors]).sum()
            return bread @ (sums.T @ sums).to_numpy() @ bread * len(sums) / (len(sums) - 1)
        inflation = {
            "HC0": lambda: 1,
            "HC1": lambda: self.nobs / (self.nobs - free.sum()),
            "HC2": lambda: 1 / (1 - self.hat(b, free)),
            "HC3": lambda: 1 / (1 - self.hat(b, free)) ** 2,
        }[self.errors]()
        return bread @ (scores.T * repeats * inflation) @ scores @ bread

    @cached_property
    def covariance(self):
        return self.covariance_at(self.b, self.finite)

    def wald(self, estimate, error, index, alpha):
        table = pd.DataFrame({"estimate": estimate}, index)
        if not self.has_errors:
            return table
        margin = stats.t.isf(alpha / 2, self.df) * error
        return table.assign(
            std_error=error,
            statistic=estimate / error,
            p_value=2 * stats.t.sf(abs(estimate / error), self.df),
            conf_low=estimate - margin,
            conf_high=estimate + margin,
        )

    def delta(self, function, index, alpha):
        """Wald's table for a function of the coefficients."""
        gradient = jacobian(function, self.b, 1e-4)
        error = np.sqrt(((gradient @ self.covariance) * gradient).sum(axis=1))
        return self.wald(function(self.b), error, index, alpha)

    def profile_drop(self, j, value):
        """Twice the fall in the objective, over the scale, with coefficient j held at a value."""
        held = np.arange(len(self.b)) == j
        b = maximize(self.objective, np.where(held, value, self.b), self.finite & ~held)
        return 2 * (self.objective(self.b) - self.objective(b)) / self.scale


@dataclass(eq=False, kw_only=True)
class OnePredictor(Oracle):
    law: Law
    inverse_link: Callable
    offset: Callable = lambda d: 0.0
    intercept: float = 0.0  # to start from
    is_binary: bool = False

    has_likelihood = property(lambda self: self.law.has_likelihood)
    has_dispersion = property(lambda self: self.law.has_dispersion)
    power = property(lambda self: self.law.power)

    @property
    def bounds(self):
        """P(Y < y) and P(Y <= y)."""
        d = self.data
        return self.law.bounds(self.observed(d), self.mean(self.b, d), self.weights(d) / self.scale)

    @property
    def start(self):
        return np.where(self.terms == "", self.intercept, 0.0)

    def link(self, b, d):
        return self.matrix(d) @ b + self.offset(d)

    def mean(self, b, d):
        return self.inverse_link(self.link(b, d))

    def log_density(self, b, d, dispersion=1.0):
        return self.law.log_density(self.observed(d), self.mean(b, d), self.weights(d) / dispersion)

    def saturated(self, d):
        return self.law.log_density(self.observed(d), self.observed(d), self.weights(d))

    def precision(self, b):
        """Of each row's response, without the dispersion. A row that is certain has no part."""
        variance = self.law.variance(self.mean(b, self.data))
        return np.where(variance > 0, self.weights(self.data) / variance, 0)

    def working_weights(self, b):
        return self.precision(b) * slope(self.inverse_link, self.link(b, self.data), 1e-4) ** 2

    def information(self, b):
        X = self.matrix(self.data)
        return (X.T * self.repeats(self.data) * self.working_weights(b)) @ X

    def hat(self, b, free):
        X = self.matrix(self.data)
        return self.working_weights(b) * ((X @ self.bread(b, free)) * X).sum(axis=1)

    @cached_property
    def pearson(self):
        residuals = self.observed(self.data) - self.mean(self.b, self.data)
        return residuals * np.sqrt(self.precision(self.b))

    @cached_property
    def scale(self):
        chi_square = self.repeats(self.data) @ self.pearson**2
        return chi_square / (self.nobs - self.rank) if self.has_dispersion else 1.0


@dataclass(eq=False, kw_only=True)
class FixedTheta(OnePredictor):
    theta: float = 1.0
    law: Law = None

    def __post_init__(self):
        self.law = negative_binomial(self.theta)


class EstimatedTheta(FixedTheta):
    """As in R's glm.nb, θ counts as a parameter, and is then held at its estimate."""

    def __post_init__(self):
        def joint(v):
            self.law = negative_binomial(np.exp(v[-1]))
            return self.llf_at(v[:-1])

        start = np.append(self.start, 0)
        self.theta = np.exp(maximize(joint, start, np.ones(len(start), bool))[-1])
        super().__post_init__()

    parameters = property(lambda self: self.rank + 1)


class Absorbed(OnePredictor):
    """With ordinary factors, whose columns follow the others and belong to no term."""

    absorbed = property(lambda self: list(self.terms.index[self.terms == ""]))

    @cached_property
    def null(self):
        return self.refit(self.terms.index == "Intercept")[0]


class Firth(OnePredictor):
    """For the logit link."""

    def objective(self, b):
        X, mu = self.matrix(self.data), self.mean(b, self.data)
        return self.llf_at(b) + np.linalg.slogdet((X.T * mu * (1 - mu)) @ X)[1] / 2


@dataclass(eq=False, kw_only=True)
class Net(OnePredictor):
    alpha: float = 0.0
    l1_ratio: float = 1.0

    has_errors = False
    rank = property(lambda self: np.count_nonzero(self.b))

    @cached_property
    def b(self):
        """glmnet's objective, by coordinate descent on quadratic approximations."""
        spread, b = self.matrix(self.data).std(axis=0), self.start
        lasso = self.nobs * self.alpha * self.l1_ratio * spread
        ridge = self.nobs * self.alpha * (1 - self.l1_ratio) * spread**2
        for _ in range(15):
            bend = self.information(b)
            target = jacobian(self.llf_at, b) + bend @ b
            for j in list(range(len(b))) * 40:
                pull = target[j] - bend[j] @ b + bend[j, j] * b[j]
                b[j] = np.sign(pull) * max(abs(pull) - lasso[j], 0) / (bend[j, j] + ridge[j])
        return b


@dataclass(eq=False, kw_only=True)
class Classes(Oracle):
    """`observed` and `mean` have a column for each class."""

    classes: list = None

    def log_density(self, b, d, dispersion=1.0):
        return self.weights(d) * np.log((self.observed(d) * self.mean(b, d)).sum(axis=1))


class Multinomial(Classes):
    @cached_property
    def terms(self):
        columns = self.columns.items()
        return pd.Series({f"{k}:{name}": t for k in self.classes[1:] for name, (t, _) in columns})

    predictors = property(lambda self: self.classes)

    def link(self, b, d):
        return self.matrix(d) @ np.insert(b.reshape(len(self.classes) - 1, -1), 0, 0, axis=0).T

    def mean(self, b, d):
        return special.softmax(self.link(b, d), axis=1)


@dataclass(eq=False, kw_only=True)
class Ordinal(Classes):
    cdf: Callable

    predictors = property(lambda self: [f"{a}|{b}" for a, b in pairwise(self.classes)])

    @cached_property
    def terms(self):
        slopes = {name: term for name, (term, _) in self.columns.items() if term}
        return pd.Series(slopes | dict.fromkeys(self.predictors, ""))

    @property
    def start(self):
        return np.cumsum(self.terms.to_numpy() == "", dtype=float)

    def link(self, b, d):
        slopes, cuts = np.split(b, [len(self.columns) - 1])
        return cuts - (self.matrix(d)[:, 1:] @ slopes)[:, None]

    def mean(self, b, d):
        return np.diff(self.cdf(self.link(b, d)), prepend=0, append=1)

    @property
    def bounds(self):
        p, is_own = self.mean(self.b, self.data), self.observed(self.data)
        return (p.cumsum(axis=1) - p)[is_own], p.cumsum(axis=1)[is_own]
