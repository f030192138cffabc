import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import glmfit
from glmfit import SeparationWarning
from tests.support import assert_close, simulated

QUASI = {"x": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]}


def separated_fit(*arguments, **options):
    with pytest.warns(SeparationWarning, match="no finite estimate") as warned:
        fit = glmfit.glm(*arguments, **options)
    assert len(warned) == 1
    assert warned[0].filename == __file__
    return fit


@pytest.mark.parametrize(
    "solver", ["irls", "newton", "gradient", glmfit.GradientAscent(batch_size=3)]
)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_quasi_complete(link, solver):
    fit = separated_fit("y ~ x", QUASI, "binomial", link=link, solver=solver)
    assert fit.separated == ["x"]
    assert fit.params["x"] == np.inf
    assert np.isnan(fit.bse["x"])
    assert_close(fit.fittedvalues, [0.5] * 4 + [1] * 3, 1e-8)
    assert_close(fit.predict({"x": [-1, 0, 0.2]}), [0, 0.5, 1], 1e-8)
    assert_close(fit.deviance, 8 * np.log(2))


def test_complete_separation_determines_only_what_it_can():
    fit = separated_fit("y ~ x", {"x": [-3, -2, -1, 1, 2], "y": [0, 0, 0, 1, 1]}, "binomial")
    assert_close(fit.params, [np.nan, np.inf])
    assert fit.separated == ["Intercept", "x"]
    assert_close(fit.predict({"x": [-9, -1, 0, 1, np.nan]}), [0, 0, np.nan, 1, np.nan])
    assert fit.deviance == 0
    assert "+inf" in str(fit.summary())


def test_a_saturated_fit_is_not_separated():
    fit = glmfit.glm("y ~ g", {"g": ["a", "b", "c"], "y": [3, 5, 9]}, "poisson")
    assert (fit.separated, fit.df_resid) == ([], 0)
    assert_close(fit.fittedvalues, [3, 5, 9])


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_a_slight_overlap_is_not_separation(overlap):
    fit = glmfit.logit("y ~ x", {"x": [1, 2, 3 + overlap, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]})
    assert np.isfinite(fit.bse).all()
    assert_close(fit.resid_response.sum(), 0, atol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("points", [[-1e4, 1e4], [-100, 999_999_999]])
def test_a_far_point_is_not_separation(d, link, points):
    far = pd.concat([d, pd.DataFrame({"x": points, "y": [0, 1]})])
    assert_close(
        glmfit.logit("y ~ x", far, link=link).params, glmfit.logit("y ~ x", d, link=link).params
    )


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", glmfit.Tweedie(1.5)])
def test_a_level_of_zero_counts(data, family):
    data.loc[data.h == "v", "over"] = 0
    fit = separated_fit("over ~ x + h", data, family)
    assert fit.params["h[T.v]"] == -np.inf
    assert_close(
        fit.params.drop("h[T.v]"), glmfit.glm("over ~ x + h", data[data.h != "v"], family).params
    )


@pytest.mark.parametrize("reference_is_pure", [False, True])
def test_pure_levels_among_thousands(reference_is_pure):
    data = simulated(60_000, levels=3000)
    data.loc[data.g.isin(["g0007", "g2500", *["g0000"] * reference_is_pure]), "y"] = 0
    data.loc[data.g == "g0011", "y"] = 1
    fit = separated_fit("y ~ x + g", data, "binomial")
    shares = data.groupby("g").y.transform("mean")
    rest = glmfit.logit("y ~ x + g", data[shares.between(0, 1, "neither")])
    assert_close(
        [fit.params["x"], fit.bse["x"], fit.deviance],
        [rest.params["x"], rest.bse["x"], rest.deviance],
    )
    assert_close(fit.predict(data), rest.fittedvalues.reindex(data.index).fillna(shares))
    assert fit.params["g[T.g0011]"] == np.inf
    assert_close(
        fit.params[["g[T.g0007]", "Intercept"]],
        [np.nan, -np.inf] if reference_is_pure else [-np.inf, rest.params["Intercept"]],
    )


def test_complete_separation_of_large_data():
    data = simulated(100_000).assign(y=lambda frame: frame.x + frame.z > 3)
    fit = separated_fit("y ~ x + z", data, "binomial")
    assert fit.params.tolist() == [-np.inf, np.inf, np.inf]
    assert (fit.predict(data) == data.y).all()


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_linear_programming(seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(6, 25), random.integers(1, 6)
    x = random.integers(-1, 2, (rows, width)) if seed % 2 else random.normal(size=(rows, width))
    y = np.append([0, 1], x[2:] @ random.normal(0, 2, width) + random.logistic(size=rows - 2) > 0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = glmfit.logit("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y))
    kept = ~fit.params.index.isin(fit.aliased)
    margins = (np.column_stack([np.ones(rows), x]) * (2 * y - 1)[:, None])[:, kept]

    def can_rise(form):
        return linprog(-form, -margins, np.zeros(rows), bounds=(-1, 1)).fun < -1e-7

    assert (fit.resid_response == 0).tolist() == [can_rise(row) for row in margins]
    for unit, estimate in zip(np.eye(kept.sum()), fit.params[kept], strict=True):
        expected = {(True, True): "nan", (True, False): "inf", (False, True): "-inf"}
        assert expected.get((can_rise(unit), can_rise(-unit))) == (
            None if np.isfinite(estimate) else str(estimate)
        )


def test_inference_after_separation(data):
    data.loc[data.h == "v", "y"] = 1
    fit = separated_fit("y ~ x + h", data, "binomial", cov_type="HC3")
    rest = glmfit.logit("y ~ x + h", data[data.h != "v"], cov_type="HC3")
    assert_close(fit.bse.dropna(), rest.bse)
    fit, rest = (
        separated_fit("y ~ x + h", data, "binomial"),
        glmfit.logit("y ~ x + h", data[data.h != "v"]),
    )
    intervals = fit.conf_int(method="profile")
    assert_close(intervals.drop("h[T.v]"), rest.conf_int(method="profile"))
    low, high = intervals.loc["h[T.v]"]
    held = glmfit.logit("y ~ x + I(h == 'w')", data, offset=low * (data.h == "v"))
    assert_close([held.deviance - fit.deviance, high], [3.841458821, np.inf])
    assert_close(fit.anova()["deviance"].sum(), fit.null_deviance - fit.deviance)
    assert fit.augment()["hat"].sum() == pytest.approx(3)


def test_separation_is_found_when_the_solver_stalls_on_it():
    x = [-0.22, 2, 2.79, -0.12, 1.16, -0.73, -1.73, 2.3, 0.02, -0.49]
    data = {"x": x, "g": list("cbbcaabcca"), "y": [0, 1, 1, 1, 1, 0, 0, 1, 1, 1]}
    assert separated_fit("y ~ x + g", data, "binomial", link="probit").params["x"] == np.inf
