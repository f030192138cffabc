"""Tests of whole terms, and of combinations that only a limit or an alias leaves finite."""

import numpy as np
import pandas as pd
import pytest

import glmfit
from glmfit import ModelError
from tests.support import assert_close, dataset

BIRTHS = dataset("birthwt")
SATISFACTION = "factor(sat, levels=['a_low', 'b_medium', 'c_high'])"


def test_type_two_tests_are_those_of_car():
    fit = glmfit.glm("bwt ~ race * smoke + lwt", BIRTHS, "gamma", link="log")
    table = fit.anova(type=2)
    assert_close(table["statistic"], [8.20770205, 12.70431845, 4.49832329, 1.49759846])
    assert_close(table["p_value"], [0.000386488162, 0.000466001238, 0.035282189414, 0.226409735415])
    with pytest.raises(ModelError, match="type=3"):
        fit.anova(type=3)


def test_a_term_stands_for_its_coefficients():
    fit = glmfit.glm("bwt ~ race * smoke + ns(age, df=3)", BIRTHS)
    for name, term in ("race:smoke",) * 2, ("ns(age, df=3)",) * 2, ("age", "ns(age, df=3)"):
        assert_close(fit.wald_test(name).loc[name, "p_value"], fit.drop1().loc[term, "p_value"])
    without = glmfit.anova(glmfit.glm("bwt ~ smoke + ns(age, df=3)", BIRTHS), fit)
    assert_close(fit.wald_test("race, race:smoke")["p_value"], without["p_value"])
    assert glmfit.glm("race ~ age", BIRTHS, "multinomial").wald_test("age")["df"].item() == 2


def test_a_combination_may_be_determined_where_its_coefficients_are_not():
    data = BIRTHS.assign(site=np.where(np.arange(189) < 3, "a", BIRTHS["smoke"]))
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.logit("low ~ site", data)
    rest = glmfit.logit("low ~ site", data[3:])
    assert_close(fit.t_test("exp(site[T.yes] - site[T.no])"), rest.t_test("exp(site[T.yes])"))
    with pytest.raises(ModelError, match="no finite estimate"):
        fit.t_test("site[T.yes] + site[T.no]")

    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.logit("low ~ age + lwt + both", BIRTHS.eval("both = age + lwt"))
    assert_close(fit.t_test("age + both"), glmfit.logit("low ~ age + lwt", BIRTHS).t_test("age"))
    with pytest.raises(ModelError, match="no finite estimate"):
        fit.t_test("age - both")


def test_proportional_odds():
    """From R's polr, and from optim on the likelihood with the term's slopes free."""
    data, formula = dataset("housing"), f"{SATISFACTION} ~ infl + type + cont"
    table = glmfit.glm(formula, data, "ordinal", freq_weights="freq").proportional_odds_test()
    assert_close(table["statistic"], [1.1064530118, 5.7337370529, 2.4445526593])
    assert table["df"].tolist() == [2, 3, 1]


def test_proportional_odds_of_one_factor_are_tested_against_the_multinomial():
    data = BIRTHS.assign(size=pd.qcut(BIRTHS["bwt"], 4))
    ordinal, free = (glmfit.glm("size ~ race", data, name) for name in ("ordinal", "multinomial"))
    assert_close(
        ordinal.proportional_odds_test().iloc[0, :2], [ordinal.deviance - free.deviance, 4]
    )


def test_with_robust_errors_the_cumulative_log_odds_ratios_are_compared():
    data = BIRTHS.assign(size=pd.qcut(BIRTHS["bwt"], 3))
    counts = pd.crosstab(data["smoke"], data["size"]).to_numpy()
    n = counts.sum(axis=1)
    p, q = counts.cumsum(axis=1).T[:2] / n
    gap = np.diff(np.log(q / (1 - q) * (1 - p) / p))
    variance = (1 / (p * (1 - p)) + 1 / (q * (1 - q)) - 2 / (q * (1 - p))) @ (1 / n)
    fit = glmfit.glm("size ~ smoke", data, "ordinal", cov_type="HC0")
    assert_close(fit.proportional_odds_test()["statistic"], gap**2 / variance)
