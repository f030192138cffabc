"""Conditional logistic regression, against a sum over every way to place each set's cases."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmfit
from tests.support import seeds

FORMULA = "y ~ x + z + strata(set)"


def simulate(seed, sets=40):
    random = np.random.default_rng(seed)
    own = random.permutation(np.arange(sets).repeat(random.integers(1, 9, sets)))
    x, z, noise = random.normal(size=(3, len(own)))
    y = x / 2 + random.normal(size=sets)[own] + noise > 0
    return pd.DataFrame({"y": 1 * y, "x": x, "z": 1 * (z > 0), "set": own, "w": 1 + own % 3})


def enumerated(data, b):
    """Each set's log-likelihood, score and information."""
    found = []
    for _, rows in data.groupby("set"):
        x, y = rows[["x", "z"]].to_numpy(), rows.y.to_numpy()
        sums = np.array([x[list(c)].sum(axis=0) for c in combinations(range(len(y)), y.sum())])
        p = special.softmax(sums @ b)
        gaps = sums - p @ sums
        value = y @ x @ b - special.logsumexp(sums @ b)
        found.append((value, y @ x - p @ sums, gaps.T * p @ gaps))
    return map(np.array, zip(*found, strict=True))


@pytest.mark.parametrize("seed", seeds(3))
def test_it_is_the_exact_likelihood(seed):
    data = simulate(seed)
    fit = glmfit.logit(FORMULA, data)
    values, scores, information = enumerated(data, fit.params.to_numpy())
    bread = np.linalg.inv(information.sum(axis=0))
    assert_allclose(scores.sum(axis=0), 0, atol=1e-7)
    assert_allclose(fit.llf, values.sum())
    assert_allclose(fit.cov_params(), bread, 1e-6)
    robust = glmfit.logit(FORMULA, data, cov_type="HC0")
    assert_allclose(robust.cov_params(), bread @ scores.T @ scores @ bread, 1e-6)
    assert_allclose(fit.fittedvalues.groupby(data.set).sum(), data.groupby("set").y.sum())
    assert f"{(data.groupby('set').y.nunique() == 1).sum()} lack" in str(fit.summary())


def test_matched_pairs_give_the_ratio_of_discordant_pairs():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [51, 7, 20, 30], axis=0)
    data = {"x": exposed.ravel(), "y": [1, 0] * 108, "pair": np.arange(108).repeat(2)}
    fit = glmfit.logit("y ~ x + strata(pair)", data)
    assert_allclose([np.exp(fit.params["x"]), fit.bse["x"] ** 2], [51 / 7, 1 / 51 + 1 / 7])


def test_one_large_table_gives_fishers_conditional_estimate():
    table = np.array([[90, 30], [1500, 2400]])
    data = {"x": [1, 0], "cases": table[0], "controls": table[1], "set": [1, 1]}
    fit = glmfit.logit("cbind(cases, controls) ~ x + strata(set)", data)
    law = stats.nchypergeom_fisher(table.sum(), 1590, 120, np.exp(fit.params["x"]))
    assert_allclose([law.mean(), law.var(), law.logpmf(90) - fit.llf],
                    [90, fit.bse["x"] ** -2, np.log(special.comb([1590, 2430], table[0])).sum()],
                    1e-6)  # fmt: skip


def test_a_weight_repeats_its_set():
    data = simulate(0)
    copies = pd.concat([data[data.w > k].eval(f"set = set + {100 * k}") for k in range(3)])
    weighted, repeated = glmfit.logit(FORMULA, data, weights="w"), glmfit.logit(FORMULA, copies)
    assert_allclose(weighted.tidy(method="profile"), repeated.tidy(method="profile"), 1e-6)
    assert "HC0" in str(glmfit.logit(FORMULA, data, weights=data.w / 7).summary())


def test_nested_fits_need_the_same_sets():
    data = simulate(0).eval("pool = set // 2")
    small, large = glmfit.logit("y ~ x + strata(set)", data), glmfit.logit(FORMULA, data)
    assert_allclose(glmfit.anova(small, large).deviance, large.anova().deviance["z"])
    with pytest.raises(glmfit.GlmfitError):
        glmfit.anova(glmfit.logit("y ~ x + strata(pool)", data), large)


def test_what_the_sets_determine_is_aliased():
    data = simulate(0).eval("age = set * 0.1 + x - x").eval("later = x + age")
    with pytest.warns(glmfit.AliasingWarning, match="'age' is constant within"):
        fit = glmfit.logit("y ~ age + x + z + later + strata(set)", data)
    assert fit.aliased == ["age", "later"]
    assert_allclose(fit.tidy().dropna(), glmfit.logit(FORMULA, data).tidy(), 1e-6)


def test_separation_leaves_the_other_rows_to_fit():
    data = simulate(1)
    is_sure = (data.y == 1) & (data.index % 4 == 0)
    data["sure"] = is_sure + data.w
    with pytest.warns(glmfit.SeparationWarning, match="sure"):
        fit = glmfit.logit(f"{FORMULA} + sure", data)
    rest = glmfit.logit(FORMULA, data[~is_sure])
    assert fit.params["sure"] == np.inf
    assert_allclose(fit.tidy()[:2], rest.tidy(), 1e-6)
    low, high = fit.conf_int(method="profile").loc["sure"]
    held = glmfit.logit(FORMULA, data, offset=low * data.sure)
    assert_allclose([held.deviance - fit.deviance, high], [stats.chi2.isf(0.05, 1), np.inf], 1e-5)


@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning", "ignore::glmfit.AliasingWarning")
@pytest.mark.parametrize("seed", seeds(25))
def test_separation_is_found_just_where_a_linear_program_finds_it(seed):
    data = simulate(seed, sets=4)
    pairs = data[data.y == 1].merge(data[data.y == 0], on="set")
    gaps = pairs[["x_x", "z_x"]].to_numpy() - pairs[["x_y", "z_y"]].to_numpy()
    if len(gaps):
        best = optimize.linprog(-gaps.sum(axis=0), -gaps, np.zeros(len(gaps)), bounds=(-1, 1))
        assert bool(glmfit.logit(FORMULA, data).separated) == (best.fun < -1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "binomial"),
        ({"link": "probit"}, "logit"),
        ({"penalty": "firth"}, "penalty"),
        ({"weights": "exp_x"}, "whole sets"),
        ({"freq_weights": "w"}, "either rows or sets"),
        ({"cov_type": "cluster", "groups": "z"}, "several clusters"),
        ({"cov_type": "HC3"}, "intercept"),
        ({"survey": glmfit.Survey("w")}, "survey"),
        ({"subset": "y == set % 2"}, "both a case and a control"),
        ({"data": pl.from_pandas(simulate(0)).lazy()}, "strata.. needs each set whole"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    usual = {"data": simulate(0).eval("exp_x = exp(x)"), "family": "binomial"}
    with pytest.raises(glmfit.GlmfitError, match=message):
        glmfit.glm(FORMULA, **usual | options)
