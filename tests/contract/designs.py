"""The kinds whose rows are not independent: CR2, surveys and matched sets."""

from copy import copy
from functools import cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special
from scipy.special import expit

import glmfit
from tests.contract import kinds, oracle
from tests.contract.cells import CELLS, plain_columns, tail
from tests.contract.kinds import COLUMNS, LOGISTIC, LOGIT, ROBUST, TERMS, Kind, column, one


def inverse_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**-0.5 @ vectors.T


class CR2(oracle.OnePredictor):
    """From the rows' own hat matrix."""

    df = np.inf  # until a table says what it tests

    def wald(self, estimate, error, index, alpha, gradients=None):
        tested = copy(self)
        tested.df = self.df_of(np.eye(len(self.b)) if gradients is None else gradients)
        return oracle.Oracle.wald(tested, estimate, error, index, alpha)

    def delta(self, function, index, alpha):
        gradients = oracle.jacobian(function, self.b, 1e-4)
        error = np.sqrt(((gradients @ self.covariance) * gradients).sum(axis=1))
        return self.wald(function(self.b), error, index, alpha, gradients)

    def hotelling(self, term, null=0):
        own = (self.terms == term).to_numpy()
        gap, (df, factor) = self.b[own] - null, self.joint(np.eye(len(own))[own], self.b, self.kept)
        chi_square = gap @ np.linalg.solve(self.covariance[np.ix_(own, own)], gap)
        return tail(factor * chi_square, len(gap), df)

    def _corrected(self, b, free):
        """The residual maker, and for each cluster what turns all residuals into its influence."""
        X = self.matrix(self.data) * np.sqrt(self.working_weights(b))[:, None]
        influence = self.bread(b, free) @ X.T
        residual, maps = np.eye(len(X)) - X @ influence, []
        for own in self.data["site"] == np.unique(self.data["site"])[:, None]:
            root = inverse_root(residual[np.ix_(own, own)])
            maps.append(influence[:, own] @ root @ np.eye(len(X))[own])
        return residual, np.array(maps)

    def covariance_at(self, b, free):
        residuals = (self.observed(self.data) - self.mean(b, self.data)) * self.precision(b) ** 0.5
        parts = self._corrected(b, free)[1] @ residuals
        return parts.T @ parts

    def joint(self, forms, b, free):
        """The degrees of freedom of the Wishart that has the same mean and total variance."""
        residual, maps = self._corrected(b, free)
        p = forms @ maps @ residual
        p = inverse_root((p @ p.mT).sum(axis=0)) @ p
        pairs, q = np.einsum("gsi,hti->stgh", p, p), len(forms)
        variance = np.einsum("stgh,tsgh", pairs, pairs) + np.einsum("ssgh,ttgh", pairs, pairs)
        wishart = q * (q + 1) / variance
        return wishart - q + 1, (wishart - q + 1) / wishart

    def df_of(self, gradients):
        usable = (g.any() and np.isfinite(g).all() for g in gradients)
        each = zip(gradients, usable, strict=True)
        return np.array([self.joint(g[None], self.b, self.finite)[0] if u else 1 for g, u in each])


class Surveyed(oracle.OnePredictor):
    """Sites are clusters within the strata of `times`, and a weight is `w`."""

    has_likelihood = False
    df = property(lambda self: len(set(zip(*self._units, strict=True))) - 3 + 1 - self.rank)
    _units = property(lambda self: [self.data["times"], self.data["site"]])

    def covariance_at(self, b, free):
        sampled = pd.MultiIndex.from_frame(kinds.DATA[["times", "site"]]).unique()
        totals = pd.DataFrame(self.scores(b)).groupby(self._units).sum()
        strata = totals.reindex(sampled, fill_value=0).groupby(level=0)
        meat = sum(len(own) * own.cov().to_numpy() for _, own in strata)
        return self.bread(b, free) @ meat @ self.bread(b, free)


class Matched(oracle.Oracle):
    """Each set's likelihood is a sum over all outcomes that have its number of cases."""

    @cached_property
    def _sets(self):
        sets, y = [], self.observed(self.data)
        for rows in pd.DataFrame(self.data).groupby(["site", "times"]).indices.values():
            outcomes = np.array(list(product((0, 1), repeat=len(rows))))
            sets.append((rows, outcomes[outcomes.sum(axis=1) == y[rows].sum()]))
        return sets

    def link(self, b, d):
        return self.matrix(d) @ b

    def mean(self, b, d):
        eta, mean = self.link(b, d), np.zeros(len(d["x"]))
        for rows, outcomes in self._sets:
            mean[rows] = special.softmax(outcomes @ eta[rows]) @ outcomes
        return mean

    def log_density(self, b, d, dispersion=1.0):
        eta = self.link(b, d)
        shares = self.observed(d) * eta
        for rows, outcomes in self._sets:
            shares[rows] -= np.log(np.exp(outcomes @ eta[rows]).sum()) / len(rows)
        return shares

    def refit(self, kept, objective=None):
        return super().refit(kept, objective) if kept.any() else (self.start, np.array(kept))


WEIGHTED = oracle.Law(lambda y, mu, w: w * np.log(np.where(y, mu, 1 - mu)), lambda mu: mu - mu**2)
SLOPES = {name: own for name, own in COLUMNS.items() if name != "Intercept"}
NO_INTERCEPTS = {
    *("predict rows", "predict class", "simulate", "actual_vs_expected"),
    *("predictions", "evaluate", "plot", "marginal_means", "marginal_effects"),
    *("resid_pearson", "resid_deviance", "resid_working", "resid_quantile"),
}


def without(name, columns):
    return lambda o: CELLS[name].expect(o).drop(columns=columns)


# Each row is tested in a fit of its own, whose degrees of freedom are not the oracle's.
DEVIANCES = {name: without(name, "p_value") for name in ("anova", "anova marginal")}
HOTELLING = DEVIANCES | {
    "wald_test": lambda o: {name: [x] for name, x in o.hotelling("g", [0, 1]).items()},
    "drop1": lambda o: pd.DataFrame(map(o.hotelling, ["g", "x:b"]), ["g", "x:b"]),
}
INFLUENCE = ["std_resid_deviance", "std_resid_pearson", "cooks_distance"]

# fmt: off
KINDS = {
    "cr2": Kind(
        f"over ~ {TERMS}", {"family": "poisson", "cov_type": "CR2", "groups": "site"},
        ("poisson", "log"), one("over", kinds.POISSON, np.exp, CR2, errors="CR2"),
        kinds.NUMBERS | ROBUST, HOTELLING,
    ),
    "survey": Kind(
        f"y ~ {TERMS}", LOGISTIC | {"survey": glmfit.Survey("w", "times", "site")}, LOGIT,
        one("y", WEIGHTED, expit, Surveyed, is_binary=True, weights=column("w"), errors="survey"),
        kinds.SINGLE_TRIALS | ROBUST | kinds.NO_CDF,
        DEVIANCES | {"augment": without("augment", INFLUENCE)},
    ),
    "matched": Kind(
        f"y ~ {TERMS} + strata(site, times)", LOGISTIC, LOGIT,
        partial(Matched, observed=column("y"), columns=SLOPES), kinds.SINGLE_TRIALS | NO_INTERCEPTS,
        {"predict": None, "augment": plain_columns},  # only that predict is refused
    ),
}
# fmt: on
