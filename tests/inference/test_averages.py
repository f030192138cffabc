"""Levels never seen, and each term's part of a prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmfit

CARS, BIRTHS = map(glmfit.datasets.load, ("insurance", "birthwt"))


@pytest.mark.parametrize(
    "terms", ["group + age", "C(group, Sum) * age", "0 + group + group:district"]
)
def test_a_new_level_has_the_exposure_weighted_average_effect(terms, tmp_path):
    fit = glmfit.glm(f"claims ~ {terms}", CARS, "poisson", exposure="holders")
    shares = CARS.groupby("group").holders.sum() / CARS.holders.sum()
    average = sum(s * fit.predict(CARS.assign(group=g), "link") for g, s in shares.items())
    new = CARS.assign(group=CARS.group.where(CARS.index % 2 == 0, "electric"))
    want = np.exp(average).where(new.group == "electric", fit.fittedvalues)
    fit.save(tmp_path / "fit.json")
    for each in (fit, glmfit.load(tmp_path / "fit.json")):
        assert_allclose(each.predict(new, unseen="average"), want)
        assert_allclose(each.evaluate(new, unseen="average").mean_predicted, want.mean())
        assert each.predict(new.assign(group=None), unseen="average").isna().all()


@pytest.mark.parametrize("levels", [5, 80])
def test_the_error_of_a_new_level_is_that_of_the_average(levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(levels, size=900), "y": rng.normal(size=900)})
    fit = glmfit.glm("y ~ factor(g)", data)
    found = fit.predictions({"g": [-1]}, unseen="average").iloc[0]
    assert_allclose(found[:2], [data.y.mean(), np.sqrt(fit.scale / 900)])


@pytest.mark.parametrize(
    "terms",
    [
        "race + s(lwt, by=race, k=4)",
        "s(lwt, by=ordered(race), k=4)",
        "race + lwt | ftv",
        "race + (1 | age)",
    ],
)
def test_averages_carry_over_to_smooths_and_groups(terms):
    fit = glmfit.glm(f"bwt ~ {terms}", BIRTHS)
    shares = BIRTHS.race.value_counts(normalize=True)
    want = sum(s * fit.predict(BIRTHS.assign(race=g)) for g, s in shares.items())
    new = BIRTHS.assign(race="new")
    assert_allclose(fit.predict(new, unseen="average"), want)
    assert_allclose(fit.predict(new, "terms", unseen="average").sum(axis=1), want)


def test_several_classes_average_their_linear_predictors():
    fit = glmfit.glm("race ~ smoke + lwt", BIRTHS, "multinomial")
    shares = BIRTHS.smoke.value_counts(normalize=True)
    want = sum(s * fit.predict(BIRTHS.assign(smoke=g), "link") for g, s in shares.items())
    assert_allclose(fit.predict(BIRTHS.assign(smoke="vapes"), "link", unseen="average"), want)


def test_a_level_with_no_events_is_left_out_of_the_average():
    data = {"g": list("aabbbc"), "y": [1, 3, 4, 4, 4, 0]}
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("y ~ g", data, "poisson")
    assert_allclose(fit.predict({"g": ["z", "c"]}, unseen="average"), [2**0.4 * 4**0.6, 0])


def test_terms_are_rs():
    fit = glmfit.logit("low ~ lwt * smoke + race", BIRTHS, link="probit", weights=BIRTHS.ftv + 1)
    terms = fit.predict(kind="terms")
    assert list(terms) == ["lwt", "smoke", "race", "lwt:smoke", "(constant)"]
    in_r = [-0.75076588426, 0.029947855, 0.6140310235, -0.2639383187, -0.5752700023]
    assert_allclose(terms.iloc[0], in_r, 1e-6)
    assert_allclose(terms.sum(axis=1), fit.predict(kind="link"))


def test_terms_are_not_centred_without_an_intercept():
    fit = glmfit.glm("bwt ~ 0 + lwt", BIRTHS)
    assert_allclose(fit.predict(BIRTHS, "terms").lwt, fit.fittedvalues)


def herds():
    random = np.random.default_rng(0)
    herd, pen = np.indices((12, 8)).reshape(2, -1)
    y = random.normal(size=12)[herd] + random.normal(size=96)
    return pd.DataFrame({"y": y, "x": random.normal(size=96), "herd": herd, "pen": pen % 3})


@pytest.mark.parametrize("terms", ["x + (1 | herd)", "(1 | herd)", "x + (1 | herd:pen)"])
def test_a_random_grouping_cannot_be_set(terms):
    fit = glmfit.glm(f"y ~ {terms}", herds())
    for ask in (fit.marginal_means, fit.marginal_effects):
        for arguments in ({"at": {"herd": [1, 2]}}, {"variables": "herd"}):
            with pytest.raises(glmfit.ModelError, match=r"herd labels groups.*predictions\(\)"):
                ask(**arguments)


def test_a_factor_that_also_labels_random_groups_can_be_set():
    fit = glmfit.glm("y ~ factor(pen) + (1 | herd:pen)", herds())
    means = fit.marginal_means(at={"pen": [0, 1]}).estimate
    assert means[1] - means[0] == pytest.approx(fit.params.iloc[1])
    with pytest.raises(glmfit.ModelError, match="two names"):
        fit.marginal_means(at={"pen": 0, "factor(pen)": 1})
    with pytest.raises(glmfit.ModelError, match="cannot set it too"):
        fit.marginal_effects(variables="pen", at={"pen": [0, 1]})


@pytest.mark.parametrize("balanced", [False, True])
def test_an_absorbed_factor_has_the_means_and_contrasts_of_an_ordinary_one(balanced):
    formulas = "y ~ x | herd + pen", "y ~ x + factor(herd) + factor(pen)"
    fits = [glmfit.glm(formula, herds()) for formula in formulas]
    for ask in (
        lambda fit: fit.marginal_means("pen", balanced=balanced),
        lambda fit: fit.marginal_means(by="pen", balanced=balanced),
        lambda fit: fit.marginal_effects(variables="pen", balanced=balanced),
    ):
        pd.testing.assert_frame_equal(*map(ask, fits), rtol=1e-6)


def test_random_effects_can_be_left_out_only_by_asking():
    data = herds()
    fit, new = glmfit.glm("y ~ x + (1 | herd)", data), {"x": [0.0, 2.0]}
    with pytest.raises(glmfit.DataError, match="random_effects=False"):
        fit.predict(new)
    want = fit.t_test("Intercept, Intercept + 2 * x")[["estimate", "std_error"]]
    assert_allclose(fit.predictions(new, random_effects=False)[want.columns], want)
    fixed = fit.params["Intercept"] + fit.params["x"] * data.x
    assert_allclose(fit.predict(random_effects=False), fixed)
    assert_allclose(fit.predict(data, "terms", random_effects=False).sum(axis=1), fixed)
    with pytest.raises(glmfit.ModelError, match="no random effects"):
        glmfit.glm("y ~ x | herd", data).predict(data, random_effects=False)


def test_matched_sets_need_not_be_named_in_new_rows():
    fit = glmfit.logit("I(y > 0) ~ x + strata(herd)", herds())
    assert_allclose(fit.predict({"x": [2.0]}, "link"), 2 * fit.params)
    assert_allclose(fit.predictions({"x": [2.0]}, "link").std_error, 2 * fit.bse)


@pytest.mark.parametrize("further", ["", "; precision ~ x"])
def test_terms_are_those_of_the_first_formula(further):
    data = herds().assign(share=lambda d: 1 / (1 + np.exp(-d.y)))
    fit = glmfit.glm("share ~ x + factor(pen)" + further, data, "beta")
    terms = fit.predict(data, "terms")
    assert list(terms) == ["x", "factor(pen)", "(constant)"]
    assert_allclose(terms.x, fit.params["x"] * (data.x - data.x.mean()))
    assert_allclose(terms.sum(axis=1), fit.predict(data, "link").iloc[:, 0])
