"""What users of R and statsmodels reach for. The constants are R 4.2's."""

from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import glmfit
from glmfit.api.glm import Options
from glmfit.formula.parsing.terms import parse
from glmfit.formula.parsing.update import updated

BIRTHS, QUINE = map(glmfit.datasets.load, ("birthwt", "quine"))
FIT = glmfit.logit("low ~ lwt + race", BIRTHS)


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("y ~ a + b", ". ~ . + c", "y ~ a + b + c"),
        ("y ~ a + b", "~ . * c", "y ~ (a + b) * c"),
        ("y ~ a + b", "log(.) ~ c - .", "log(y) ~ c - (a + b)"),
        ("y ~ .", "c ~ . - c + I(a * .5)", "c ~ a + b + I(a * .5)"),
        ("y ~ a + b", ". ~ . - b", "y ~ a"),
        ("y ~ a", ". ~ . - `a`", "y ~ 1"),
        ("y ~ a - 1 + b", ". ~ . - a", "y ~ 1 - 1 + b"),
        ("y ~ 1 + a", ". ~ . - 1", "y ~ 1 + a - 1"),
        ("y ~ a + b + a:b", ". ~ . - b:a", "y ~ a + b"),
        ("y ~ a * b + b", ". ~ . - b", "y ~ a * b - b"),
        ("y ~ a * c + log(b)", ". ~ . - log( b )", "y ~ a * c"),
        ("y ~ a + (1 | b)", ". ~ . - (1|b)", "y ~ a"),
        ("y ~ a | b", ". ~ . | . - b", "y ~ a"),
        ("y ~ a | b", ". ~ . + c", "y ~ a + c | b"),
        ("y ~ a | b", ". ~ . | . + c", "y ~ a | b + c"),
        ("y ~ a + (1 | b)", ". ~ . + c; zero ~ . + a", "y ~ a + (1 | b) + c; zero ~ 1 + a"),
    ],
)
def test_a_dot_stands_for_what_was_there(old, new, want):
    assert updated(parse(old, ("y", "a", "b", "c")), new) == want


def test_cancelling_a_term_leaves_the_model_as_it_was():
    def terms(text):
        formula = parse(text, ("y", "a", "b", "c"))
        return {frozenset(formula.variables[v].text for v in term) for term in formula.terms}

    random = np.random.default_rng(0)
    pool = ["a", "`a`", "b", "a:b", "b:a", "a:a", "a * b", "(b + c)", "(a)", "log(a)", "1", "0"]
    for _ in range(1000):
        rest = "".join(random.choice([" + ", " - "]) + t for t in random.choice(pool, 5))
        assert terms(updated(parse("y ~ a", ("y", "a")), f"~ .{rest}")) == terms(f"y ~ a{rest}")
    assert FIT.update(". ~ . - race").formula == "low ~ lwt"


def test_update_keeps_the_arguments_and_the_meanings_of_names():
    def first(k=2):
        return glmfit.glm("bwt ~ I(lwt^k)", BIRTHS, "gamma", link="log", weights="age"), k

    (fit, _), k = first(), 3
    want = glmfit.glm("bwt ~ I(lwt^2) + ui", BIRTHS[k:], "gamma", link="log", weights="age")
    assert_allclose(fit.update(". ~ . + ui").update(data=BIRTHS[k:]).params, want.params)
    plain = fit.update(family="gaussian", weights=None)
    assert_allclose(plain.params, glmfit.glm("bwt ~ I(lwt^2)", BIRTHS).params)


def test_dfbeta_and_the_model_matrix():
    fit = glmfit.logit("low ~ lwt * smoke + race", BIRTHS, link="probit", weights=BIRTHS.ftv + 1)
    in_r = [-0.01834494844, -1.625762019e-05, 0.03426496315, 0.01046286246, 0.04621361715]
    assert_allclose(fit.dfbeta().iloc[-1, :5], in_r, 1e-5)
    assert_allclose(fit.model_matrix() @ fit.params, fit.predict(kind="link"))


def test_the_error_of_theta():
    """From theta.ml with eps = 1e-12, since glm.nb takes it a step early."""
    fit = glmfit.glm("days ~ eth + age", QUINE, "negative_binomial")
    assert_allclose([fit.theta, fit.theta_std_error], [1.2491427936, 0.1568656719], 1e-6)


def test_poisson_against_negative_binomial_is_a_test_on_the_boundary():
    poisson = glmfit.glm("ftv ~ age", BIRTHS, "poisson")
    wider = poisson.update(family="negative_binomial")
    test = glmfit.anova(wider, poisson)[["df", "statistic", "p_value"]].iloc[0]
    assert_allclose(test, [1, 8.393780617712, 0.001882534988], 1e-6)
    test = glmfit.anova(poisson.update(". ~ 1"), wider).iloc[0]
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, [1, 2]).mean())
    test = glmfit.anova(*(fit.update(". ~ . + (1 | race)") for fit in (poisson, wider))).iloc[0]
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, 1) / 2)
    with pytest.raises(glmfit.ModelError, match="not nested"):
        glmfit.anova(poisson, wider.update(". ~ lwt"))


def test_simulated_responses_have_the_fitted_distribution_and_labels():
    fit = glmfit.glm("days ~ 1", QUINE, "negative_binomial")
    draws, mean = fit.simulate(200, seed=1), QUINE.days.mean()
    assert_allclose(draws.to_numpy().var(), mean + mean**2 / fit.theta, 0.05)
    pd.testing.assert_frame_equal(draws, fit.simulate(200, seed=1))
    assert set(glmfit.logit("smoke ~ lwt", BIRTHS).simulate()) == {"no", "yes"}
    with pytest.raises(glmfit.ModelError, match="weights are not counts"):
        glmfit.glm("ftv ~ 1", BIRTHS, "poisson", weights=BIRTHS.age / 7).simulate()


@pytest.mark.parametrize("method", ["simulate", "resid_quantile"])
def test_whole_sampling_weights_are_not_trials(method):
    fit = glmfit.logit("low ~ lwt", BIRTHS, weights="age", cov_type="HC0")
    with pytest.raises(glmfit.ModelError, match="sampling weights"):
        getattr(fit, method)()


@pytest.mark.parametrize(
    ("link", "name", "scale"),
    [("log", "Risk ratio", lambda p: p), ("cloglog", "Hazard ratio", lambda p: np.log1p(-p))],
)
def test_ratios_are_named_by_their_link(link, name, scale):
    table = glmfit.logit("low ~ ui", BIRTHS, link=link).ratios()
    without, with_it = scale(BIRTHS.groupby("ui").low.mean())
    assert table.columns.name == name
    assert_allclose(table.estimate["ui"], with_it / without)


def fitted(formula="ftv ~ age", **options):
    return glmfit.glm(formula, BIRTHS, **options)


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: FIT.fit(), "leave out .fit"),
        (lambda: glmfit.ols, "every model is glm"),
        (lambda: FIT.coef_, "params"),
        (lambda: FIT.get_margeff(), "marginal_effects"),
        (lambda: fitted(family="Gamma"), "family='gamma'"),
        (lambda: fitted(family=sm.families.Poisson()), "family='poisson'"),
        (lambda: fitted(family="poison"), "Did you mean 'poisson'"),
        (lambda: fitted(link=sm.families.links.Log()), "'log'"),
        (lambda: fitted(var_weights="age"), "use weights="),
        (lambda: FIT.update(wieghts="age"), "Did you mean 'weights'"),
        (lambda: fitted("ftv ~ rcs(age, 4)"), r"ns\(x"),
        (lambda: fitted(cov_type="CR3"), "Choose from"),
        (lambda: fitted(cov_type="HC4"), "Choose from"),
        (lambda: fitted(link="loglog"), "Choose from"),
        (lambda: fitted(family="quasi"), "Choose from"),
    ],
)
def test_a_peers_spelling_is_translated_and_no_other_method_is_offered(mistake, remedy):
    with pytest.raises(glmfit.GlmfitError, match=remedy):
        mistake()


def test_unknown_names_are_still_pythons_errors():
    assert not hasattr(FIT, "coef")
    with pytest.raises(TypeError):
        fitted(maxiter=5)


def test_logit_is_typed_with_every_keyword_of_glm():
    keywords = get_type_hints(glmfit.glm)
    for name in "formula", "data", "family", "return":
        del keywords[name]
    assert get_type_hints(Options) == keywords


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: FIT.predict(BIRTHS, type="response"), "use kind="),
        (lambda: FIT.predictions(newdata=BIRTHS), "use data="),
        (lambda: FIT.predict(BIRTHS, re_form="NA"), "random_effects=False"),
        (lambda: FIT.predict(BIRTHS, alpha=0.1), "Choose from 'data', 'kind'"),
        (lambda: FIT.marginal_means(type="response"), "response's scale"),
        (lambda: FIT.drop1(test="Chisq"), "Leave it out"),
        (lambda: FIT.plot.effect("lwt", aplha=0.1), "Did you mean 'alpha'"),
        (lambda: glmfit.Survey(weights="pw", ids="dnum"), "use clusters="),
        (lambda: glmfit.IRLS(maxiter=5), "Did you mean 'max_iter'"),
        (lambda: glmfit.ElasticNet(lambda_=0.1), "Choose from 'alpha'"),
        (lambda: glmfit.anova(FIT, FIT, test="Chisq"), "Leave it out"),
    ],
)
def test_a_peers_argument_to_a_method_gets_its_remedy(call, remedy):
    with pytest.raises(glmfit.ModelError, match=remedy):
        call()


def test_another_type_error_is_left_as_it_is():
    with pytest.raises(TypeError, match="missing 1 required"):
        FIT.t_test(alpha=0.1)


def test_a_family_explains_statsmodels_keywords():
    with pytest.raises(glmfit.ModelError, match="1 over statsmodels' alpha"):
        glmfit.NegativeBinomial(alpha=0.5)
    with pytest.raises(glmfit.ModelError, match="power="):
        glmfit.Tweedie(var_power=1.5)
