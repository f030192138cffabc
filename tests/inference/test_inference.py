import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmfit
from glmfit import DataError, ModelError
from tests.support import assert_close, dataset, simulated

CHI_SQUARE_95 = 3.841458820694124


def test_robust_errors(d):
    errors = [glmfit.glm("c ~ x", d, "poisson", cov_type=f"HC{k}").bse["x"] for k in range(4)]
    assert_close(errors, [0.04528116, 0.05062588, 0.05510261, 0.06964391])
    with pytest.raises(ModelError, match="go together"):
        glmfit.glm("c ~ x", d, groups="e")
    with pytest.raises(DataError, match="only one value"):
        glmfit.glm("c ~ x", d, cov_type="cluster", groups=["a"] * 10)


def test_clusters_may_be_labels_of_any_type(data):
    plain = glmfit.logit("y ~ x", data, cov_type="cluster", groups="k").bse
    for groups in (
        data.k.astype(str),
        data.k + 2**60,
        pd.to_datetime(data.k, unit="D"),
        data.k.astype("category"),
    ):
        assert_close(
            glmfit.logit("y ~ x", data, cov_type="cluster", groups=groups).bse, plain, 1e-12
        )


@pytest.mark.parametrize("rows", [400, 100_000])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("y", "binomial", "cloglog"),
        ("cost", "gamma", None),
        ("I(value + 1e6)", "gaussian", None),
        ("count", "poisson", "sqrt"),
    ],
)
def test_profile_ends_raise_the_deviance_by_the_quantile(rows, response, family, link):
    data = simulated(rows)
    fit = glmfit.glm(f"{response} ~ z + h", data, family, link=link)
    for end in fit.conf_int(method="profile").loc["z"]:
        held = glmfit.glm(f"{response} ~ h", data, family, link=link, offset=end * data.z)
        assert_close((held.deviance - fit.deviance) / fit.scale, CHI_SQUARE_95, 1e-5)


def test_profile_next_to_a_boundary():
    data = pd.DataFrame({"x": range(1, 11), "y": [0, 0, 0, 1, 0, 1, 1, 1, 1, 1]})
    with pytest.warns(glmfit.BoundaryWarning):  # noqa: PT031
        fit = glmfit.logit("y ~ x", data, link="log")
        for end in fit.conf_int(method="profile").loc["x"]:
            held = glmfit.logit("y ~ 1", data, link="log", offset=end * data.x)
            assert_close(held.deviance - fit.deviance, CHI_SQUARE_95, 1e-5)


def test_ratios(births):
    fit = glmfit.logit("low ~ age + smoke", births)
    ends = fit.odds_ratios(method="profile")[["conf_low", "conf_high"]]
    assert_close(ends, np.exp(fit.conf_int(method="profile")))
    counts = glmfit.glm("ftv ~ age", births, "poisson")
    assert_close(counts.rate_ratios()["estimate"], np.exp(counts.params))
    for other in (
        counts,
        glmfit.logit("low ~ age", births, link="probit"),
        glmfit.glm("bwt ~ age", births),
    ):
        with pytest.raises(ModelError, match="need a logit link"):
            other.odds_ratios()
    with pytest.raises(ModelError, match="confidence level"):
        fit.conf_int(95)


@pytest.mark.parametrize("rows", [400, 100_000])
def test_analysis_of_deviance_equals_refitting(rows):
    data = simulated(rows)
    terms = ["1", "x", "g", "k", "h", "x:h"]
    fits = [glmfit.logit("y ~ " + " + ".join(terms[: k + 1]), data) for k in range(len(terms))]
    assert_close(fits[-1].anova(), glmfit.anova(*fits[::-1]))
    dropped = fits[-1].drop1()
    assert dropped.index.tolist() == ["g", "k", "x:h"]
    assert_close(
        dropped.loc["k"].iloc[:2],
        glmfit.anova(glmfit.logit("y ~ g + x * h", data), fits[-1]).iloc[0, :2],
    )


def test_tests_count_only_what_is_not_aliased(births):
    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.logit("low ~ age + lwt + I(age + lwt) + smoke", births)
    assert fit.anova()["df"].tolist() == [1, 1, 0, 1]
    assert fit.drop1()["df"].tolist() == [0, 0, 0, 1]
    assert fit.marginal_effects()["estimate"].notna().all()
    assert fit.vif()["df"].tolist() == [1, 1, 0, 1]


def test_likelihood_ratio_tests_are_refused_unless_valid(data):
    small = glmfit.logit("y ~ x", data)
    assert glmfit.anova(small, glmfit.logit("y ~ poly(x, 3)", data))["df"].tolist() == [2]
    for other, message in [
        (glmfit.logit("y ~ z + h", data), "not nested"),
        (small, "not nested"),
        (glmfit.logit("y ~ x + h", data, offset="z"), "not nested"),
        (glmfit.logit("y ~ x + h", data.assign(x=data.z)), "not nested"),
        (glmfit.logit("y ~ x + z", data.assign(z=data.z.mask(data.k == 1))), "same rows"),
        (glmfit.logit("y ~ x + z", data, weights="w"), "same rows"),
        (glmfit.logit("y ~ x + z", data, link="probit"), "family or link"),
        (glmfit.logit("y ~ x + z", data, penalty="firth"), "unpenalized"),
    ]:
        with pytest.raises(glmfit.GlmfitError, match=message):
            glmfit.anova(small, other)


def test_negative_binomial_fits_are_compared_by_likelihood():
    small, large = (
        glmfit.glm(f, dataset("quine"), "negative_binomial")
        for f in ("days ~ eth", "days ~ eth + age")
    )
    assert_close(glmfit.anova(small, large)["deviance"], 2 * (large.llf - small.llf))


def test_wald_tests(births):
    fit = glmfit.logit("low ~ race + age + I(age^2) + smoke * lwt", births)
    b, v, names = fit.params, fit.cov_params(), ["race[T.other]", "race[T.white]"]
    joint = fit.wald_test("race[T.other] = race[T.white] = 0")
    statistic = b[names] @ np.linalg.solve(v.loc[names, names], b[names])
    assert_close(joint.iloc[0], [statistic, 2, stats.chi2.sf(statistic, 2)])
    assert_close(fit.wald_test(names), joint)
    assert_close(fit.t_test("I(age^2)").iloc[0], fit.tidy().loc["I(age^2)"])
    combined = fit.t_test("smoke[T.yes] + 1.2e2 * smoke[T.yes]:lwt = -1")
    assert_close(combined["estimate"], b["smoke[T.yes]"] + 120 * b["smoke[T.yes]:lwt"] + 1)
    for bad, message in [
        ("ages = 0", "Did you mean 'age'"),
        ("age = 0, age = 1", "contradict"),
        ("1 = 1", "no coefficient"),
    ]:
        with pytest.raises(ModelError, match=message):
            fit.wald_test(bad)
    linear = glmfit.glm("bwt ~ age + race", births)
    assert_close(linear.wald_test(names)["p_value"], linear.drop1().loc["race", "p_value"])


def test_marginal_effects_are_by_variable(d, data):
    assert glmfit.logit("y ~ x + I(x^2)", d).marginal_effects()[
        "estimate"
    ].to_dict() == pytest.approx({"x": 0.0814}, abs=1e-4)
    data["flag"] = data.k > 15
    fit = glmfit.glm(
        "count ~ ns(x, df=3) * h + log(z):factor(w) + flag + cut(k, c(0, 5, 30))", data, "poisson"
    )
    effects = fit.marginal_effects()["estimate"]

    def change(**columns):
        return (
            fit.predict(data.assign(**{n: v[1] for n, v in columns.items()}))
            - fit.predict(data.assign(**{n: v[0] for n, v in columns.items()}))
        ).mean()

    expected = {
        "x": change(x=(data.x - 1e-5, data.x + 1e-5)) / 2e-5,
        "h[T.v]": change(h="uv"),
        "h[T.w]": change(h="uw"),
        "z": change(z=(data.z - 1e-5, data.z + 1e-5)) / 2e-5,
        "factor(w)[T.2]": change(w=(1, 2)),
        "factor(w)[T.3]": change(w=(1, 3)),
        "flag": change(flag=(False, True)),
        "cut(k, c(0, 5, 30))[T.(5,30]]": change(k=(1, 9)),
    }
    assert effects.index.tolist() == list(expected)
    assert_close(effects, list(expected.values()))


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("y", "binomial", None),
        ("cbind(hits, k - hits)", "binomial", None),
        ("count", "poisson", None),
        ("over", "negative_binomial", None),
        ("cost", "gamma", "log"),
        ("value", "gaussian", None),
        ("wald", "inverse_gaussian", "log"),
    ],
)
def test_quantile_residuals_are_normal_under_the_model(response, family, link):
    data, random = simulated(5000), np.random.default_rng(1)
    data = data.assign(
        hits=random.binomial(data.k, stats.logistic.cdf(data.x)),
        wald=random.wald(np.exp(data.x / 3), 2),
    )
    fit = glmfit.glm(f"{response} ~ x + z + g + h", data, family, link=link)
    assert stats.kstest(fit.resid_quantile(), "norm").pvalue > 0.01
    assert fit.resid_quantile(3).equals(fit.resid_quantile(3))


def test_overdispersion_is_found_and_not_invented(data):
    assert (
        glmfit.glm("over ~ x + z + g + h", data, "poisson").overdispersion_test()["p_value"].item()
        < 1e-6
    )
    random, x = np.random.default_rng(0), np.linspace(-1, 1, 300)
    counts = (random.poisson(np.exp(x - 1)) for _ in range(300))
    z = [
        glmfit.glm("y ~ x", {"x": x, "y": y}, "poisson").overdispersion_test()["statistic"].item()
        for y in counts
    ]
    assert_close([np.mean(z), np.std(z)], [0, 1], atol=0.15)
    with pytest.raises(ModelError, match="0/1"):
        glmfit.logit("y ~ x", data).overdispersion_test()


def test_intervals_cover_at_their_level():
    random, trials, rows = np.random.default_rng(0), 600, 400
    x, groups = random.normal(size=rows), np.arange(rows) // 5
    p, mean = stats.logistic.cdf(0.7 * x - 0.5), np.exp(0.7 * x)

    def covers(ends, truth=0.7):
        return ends.iloc[0] < truth < ends.iloc[1]

    found = []
    for _ in range(trials):
        shared = random.gamma(4, 1 / 4, rows // 5)[groups]
        data = pd.DataFrame(
            {
                "x": x,
                "y": random.random(rows) < p,
                "cost": random.gamma(2, mean / 2),
                "fanned": random.normal(0.7 * x, 0.5 + abs(x)),
                "n": random.poisson(mean * shared),
                "g": groups,
            }
        )
        fit, ends = glmfit.logit("y ~ x", data), ["conf_low", "conf_high"]
        found.append(
            {
                "wald": covers(fit.conf_int().loc["x"]),
                "profile": covers(fit.conf_int(method="profile").loc["x"]),
                "effect": covers(fit.marginal_effects().loc["x", ends], (0.7 * p * (1 - p)).mean()),
                "prediction": covers(fit.predictions(data.head(1)).loc[0, ends], p[0]),
                "gamma": covers(
                    glmfit.glm("cost ~ x", data, "gamma", link="log").conf_int().loc["x"]
                ),
                "HC3": covers(glmfit.glm("fanned ~ x", data, cov_type="HC3").conf_int().loc["x"]),
                "cluster": covers(
                    glmfit.glm("n ~ x", data, "poisson", cov_type="cluster", groups="g")
                    .conf_int()
                    .loc["Intercept"],
                    0,
                ),
            }
        )
    # Three standard errors of a share of 0.95.
    assert_close(pd.DataFrame(found).mean(), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / trials))


@pytest.mark.parametrize(
    "term", ["as.numeric(x > 5)", "I(x %% 2)", "floor(x / 4.2)", "I(x * (x > 5))"]
)
def test_a_step_has_no_marginal_effect(d, term):
    with pytest.raises(ModelError, match="changes in steps"):
        glmfit.glm(f"c ~ {term}", d).marginal_effects()


def test_robust_fits_get_robust_tests(data):
    fit = glmfit.glm("over ~ x + h", data, "poisson", cov_type="HC1")
    joint = fit.wald_test("h[T.v], h[T.w]")["p_value"].item()
    assert_close([fit.drop1().loc["h", "p_value"], fit.anova().loc["h", "p_value"]], joint)
    first = glmfit.glm("over ~ x", data, "poisson", cov_type="HC1")
    assert_close(fit.anova().loc["x", "p_value"], first.pvalues["x"], 1e-5)
    for refused in (lambda: fit.conf_int(method="profile"), lambda: glmfit.anova(first, fit)):
        with pytest.raises(ModelError, match="trusts the likelihood"):
            refused()


@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")
def test_a_profile_that_runs_into_a_boundary():
    data = pd.DataFrame({"x": range(1, 9), "y": [0, 0, 2, 1, 1, 2, 0, 2]})
    fit = glmfit.glm("y ~ x", data, "poisson", link="sqrt")
    for end in fit.conf_int(method="profile").loc["Intercept"]:
        held = glmfit.glm("y ~ 0 + x", data, "poisson", link="sqrt", offset=end)
        assert_close(held.deviance - fit.deviance, CHI_SQUARE_95, 1e-5)
