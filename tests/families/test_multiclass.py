import numpy as np
import pandas as pd
import pytest

import glmfit
from tests.support import assert_close, assert_same_fit, dataset, simulated

FAMILIES = ["multinomial", "ordinal"]


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_two_classes_are_the_logistic_fit(data, cov_type):
    options = {
        "cov_type": cov_type,
        "groups": "k" if cov_type == "cluster" else None,
        "weights": "w",
    }
    logistic = glmfit.logit("y ~ x + g", data, **options)
    assert_same_fit(glmfit.glm("y ~ x + g", data, "multinomial", **options), logistic, names=False)
    ordinal = glmfit.glm("y ~ x + g", data, "ordinal", **options)
    assert_close(ordinal.params, [*logistic.params[1:], -logistic.params.iloc[0]])
    assert_close(ordinal.bse, np.roll(logistic.bse, -1))


@pytest.mark.parametrize("solver", ["newton", "gradient", glmfit.GradientAscent(batch_size=100)])
@pytest.mark.parametrize("family", FAMILIES)
def test_solvers_agree(data, family, solver):
    assert_same_fit(
        glmfit.glm("grade ~ x + h", data, family, solver=solver),
        glmfit.glm("grade ~ x + h", data, family),
        1e-5,
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_large_data_equal_their_frequency_table(family):
    data = simulated(60_000).assign(x=lambda frame: frame.x.round())
    table = data.groupby(["grade", "x", "g"]).size().reset_index(name="n")
    large = glmfit.glm("grade ~ x + g", data, family, cov_type="HC0")
    assert_same_fit(
        large, glmfit.glm("grade ~ x + g", table, family, freq_weights="n", cov_type="HC0")
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_reports(data, family):
    fit = glmfit.glm("grade ~ x + h", data, family)
    probabilities = fit.predict(data)
    assert list(probabilities) == [0, 1, 2, 3]
    assert_close(probabilities.sum(axis=1), 1)
    assert_close(probabilities, fit.fittedvalues)
    assert (fit.predict(data, "class") == probabilities.idxmax(axis=1)).all()
    assert_close(fit.evaluate().log_loss, -fit.llf / len(data))
    assert_close(fit.anova()["deviance"].sum(), fit.null_deviance - fit.deviance)
    assert_close(
        fit.drop1()["deviance"].iloc[-1],
        glmfit.anova(glmfit.glm("grade ~ x", data, family), fit)["deviance"],
    )
    assert_close(fit.conf_int(method="profile"), fit.conf_int(), atol=0.05)
    assert_close(fit.odds_ratios()["estimate"].iloc[1], np.exp(fit.params.iloc[1]))
    assert "Classes" in str(fit.summary())
    assert glmfit.glm("grade ~ x + h", data, family, start=fit.params).n_iter == 1
    assert_close(fit.augment().filter(like=":fitted"), fit.fittedvalues)
    with pytest.raises(glmfit.ModelError, match="one mean for each row"):
        _ = fit.resid_deviance


def test_multinomial_separation_is_the_limit_of_the_rest():
    data = dataset("womenlf")
    data = data[~((data.region == "BC") & (data.partic == "parttime"))]
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("partic ~ region", data, "multinomial")
    assert fit.separated == ["parttime:region[T.BC]"]
    assert fit.params["parttime:region[T.BC]"] == -np.inf
    shares = pd.crosstab(data.region, data.partic, normalize="index")
    assert_close(fit.predict({"region": shares.index}), shares, atol=1e-9)
    assert_close(fit.fittedvalues, shares.loc[data.region], atol=1e-9)


def test_a_level_without_the_reference_class_keeps_its_other_shares():
    data = dataset("womenlf")
    data = data[~((data.region == "BC") & (data.partic == "fulltime"))]
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("partic ~ region", data, "multinomial")
    assert (fit.params[fit.separated] == np.inf).all()
    shares = pd.crosstab(data.region, data.partic, normalize="index")
    assert_close(fit.predict({"region": shares.index}), shares, atol=1e-9)


def test_ordinal_separation(data):
    data.loc[data.h == "w", "grade"] = 3
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("grade ~ x + h", data, "ordinal")
    rest = glmfit.glm("grade ~ x + h", data[data.h != "w"], "ordinal")
    assert fit.params["h[T.w]"] == np.inf
    assert_close(fit.params.drop("h[T.w]"), rest.params)
    assert_close(fit.bse.drop("h[T.w]"), rest.bse)
    assert fit.predict({"x": [0], "h": ["w"]}).iloc[0].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("family", FAMILIES)
def test_complete_separation_and_aliasing(family, data):
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("y ~ x", {"x": range(9), "y": [0, 0, 0, 1, 1, 1, 2, 2, 2]}, family)
    assert fit.deviance == 0
    assert fit.predict({"x": [-5, 4, 20]}, "class").tolist() == [0, 1, 2]
    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.glm("grade ~ x + I(2 * x)", data, family)
    assert_close(fit.params.dropna(), glmfit.glm("grade ~ x", data, family).params)


def test_ordinal_text_needs_an_order(data):
    data["rating"] = np.array(["poor", "fair", "good", "great"])[data.grade]
    with pytest.raises(glmfit.DataError, match="no evident order"):
        glmfit.glm("rating ~ x", data, "ordinal")
    fit = glmfit.glm(
        "factor(rating, levels=c('poor', 'fair', 'good', 'great')) ~ x", data, "ordinal"
    )
    assert_same_fit(fit, glmfit.glm("grade ~ x", data, "ordinal"), names=False)
    assert fit.params.index[1] == "poor|fair"


def test_ordinal_offset_is_a_fixed_slope(data):
    fit = glmfit.glm("grade ~ x + z", data, "ordinal")
    held = glmfit.glm("grade ~ x", data, "ordinal", offset=data.z * fit.params["z"])
    assert_close(held.params, fit.params.drop("z"))


def test_without_an_intercept_the_null_model_has_equal_classes(data):
    fit = glmfit.glm("grade ~ x - 1", data, "multinomial")
    assert fit.null_deviance == pytest.approx(2 * len(data) * np.log(data.grade.nunique()))
    assert "x" in fit.anova().index


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize("terms", ["x + h", "h + (1 | g)"])
def test_a_row_with_no_level_is_predicted_nan(family, terms):
    data = simulated(200)
    fit = glmfit.glm(f"grade ~ {terms}", data, family)
    new = data[:3].assign(h=[None, "new", data.h[2]])
    got = fit.predict(new, unseen="nan")
    assert got[:2].isna().all(axis=None)
    assert_close(got[2:], fit.predict(data[2:3]))
