"""What a newcomer from R is told, and whether following it works."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmfit
from glmfit import Hurdle, ZeroInflated, glm


@pytest.fixture(scope="module")
def data():
    random, g = np.random.default_rng(0), np.arange(400) % 20
    x, effect = random.normal(size=400), random.normal(size=20)[g]
    counts = random.negative_binomial(2, 0.4, 400)
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "row": range(400),
            "y": effect + random.normal(size=400),
            "share": random.beta(2, 3, 400),
            "wins": random.binomial(10, random.beta(2, 2, 400)),
            "inflated": counts * (random.random(400) < 0.7),
            "deflated": np.where(g < 10, np.maximum(counts, 1), counts),
            "narrow": random.binomial(8, 0.5, 400) * (random.random(400) < 0.7),
        }
    )


@pytest.mark.parametrize("terms", ["g", "1", "x + g"])
@pytest.mark.parametrize(
    ("y", "family", "parameter"),
    [
        ("inflated", ZeroInflated(), "zero"),
        ("inflated", Hurdle(), "zero"),
        ("share", "beta", "precision"),
    ],
)
def test_a_bar_points_to_the_second_formula(data, y, family, parameter, terms):
    with pytest.raises(glmfit.FormulaError) as error:
        glm(f"{y} ~ x | {terms}", data, family)
    assert f"'; {parameter} ~ {terms}'" in str(error.value)


@pytest.mark.parametrize(
    ("formula", "options", "remedy"),
    [
        ("y ~ x | g | row", {}, r"a \+ b"),
        ("y ~ ti(x, g)", {}, r"te\(x, z\)"),
        ("y ~ x + cluster(g)", {}, "groups="),
        ("y ~ i(g)", {}, r"factor\(x\)"),
        ("y ~ s(x, df=4)", {}, r"k=.*ns\(x, df=4\)"),
        ("y ~ te(x, g, m=2)", {}, "Choose from 'k'"),
        ("y ~ x", {"REML": False}, "method='ML'"),
        ("y ~ x", {"nAGQ": 1}, "method='Laplace'"),
        ("y ~ x", {"random": "~1|g"}, r"\(1 \| g\)"),
        ("y ~ x", {"ziformula": "~x"}, "zero ~ z"),
        ("y ~ x", {"family": "zip"}, "ZeroInflated.*Hurdle"),
        ("inflated ~ x; zero ~ x", {"family": "poisson"}, "ZeroInflated.*Hurdle"),
    ],
)
def test_a_peers_spelling_is_translated(data, formula, options, remedy):
    with pytest.raises(glmfit.GlmfitError, match=remedy):
        glm(formula, data, **options)


def test_a_peers_attribute_is_translated(data):
    fit, components = glm("y ~ x + (1 | g)", data), "variance_components"
    for theirs, ours in {
        "ranef": "random_effects",
        "VarCorr": components,
        "cov_re": components,
    }.items():
        with pytest.raises(AttributeError, match=ours):
            getattr(fit, theirs)


def test_overdispersion_in_a_mixed_model_is_sought_as_its_family_allows(data):
    with pytest.raises(glmfit.ModelError, match="negative binomial"):
        glm("inflated ~ x + (1 | g)", data, "poisson").overdispersion_test()
    fit = glm("cbind(wins, 10 - wins) ~ x + (1 | g)", data, "binomial")
    with pytest.raises(glmfit.ModelError, match=r"\(1 \| row\)"):
        fit.overdispersion_test()
    assert glmfit.anova(fit, fit.update(". ~ . + (1 | row)")).p_value.iloc[-1] < 1e-6


@pytest.mark.parametrize(
    ("formula", "family", "said", "unsaid"),
    [
        ("deflated ~ x", ZeroInflated, "no extra zeros.*plain negative_binomial", "theta|Merge"),
        ("narrow ~ x", ZeroInflated, "infinite theta.*'poisson'", "extra zeros|Merge"),
        ("narrow ~ x", Hurdle, "infinite theta.*'poisson'", "Those rows|Merge"),
        ("deflated ~ x; zero ~ I(g < 10)", Hurdle, "have none.*Merge", "theta|above 1"),
    ],
)
def test_each_limit_gets_its_own_advice(data, formula, family, said, unsaid):
    with pytest.warns(glmfit.SeparationWarning, match=f"^(?!.*({unsaid})).*{said}"):
        glm(formula, data, family("negative_binomial"))


def test_a_tweedie_power_is_told_the_end_that_it_reached():
    y = np.random.default_rng(0).gamma(1, size=300) ** 2
    with pytest.warns(glmfit.SeparationWarning, match=r"range, 1.99, calls for the gamma\.$"):
        glm("y ~ 1", {"y": y}, "tweedie")


def test_a_linear_mixed_model_shows_its_residual_deviation(data):
    """In a balanced design, it and its interval are those of the mean square within groups."""
    fit, within = glm("y ~ (1 | g)", data), data.groupby("g").y.var().mean()
    expected = np.sqrt(within * np.append(1, 380 / stats.chi2.isf([0.025, 0.975], 380)))
    (line,) = (line for line in str(fit.summary()).splitlines() if "Residual, sd" in line)
    np.testing.assert_allclose(np.array(line.split()[2:], float), expected, atol=1e-4)
    assert f"Residual: sd = {expected[0]:.3g}" in str(glmfit.table(fit))
    assert "Residual" not in str(glm("inflated ~ (1 | g)", data, "poisson").summary())


def test_a_table_tells_two_kinds_of_zero_apart_and_gives_theta(data):
    fits = [glm("inflated ~ x", data, kind("negative_binomial")) for kind in (ZeroInflated, Hurdle)]
    text = str(glmfit.table(fits))
    assert "(1) zero: the chance of an extra zero" in text
    assert "(2) zero: the chance of any zero" in text
    (line,) = (line for line in text.splitlines() if line.startswith("Theta"))
    np.testing.assert_allclose(np.array(line.split()[1:], float), [f.theta for f in fits], 1e-4)
