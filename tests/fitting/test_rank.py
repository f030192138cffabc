import mpmath
import numpy as np
import pandas as pd
import pytest

import glmfit
from glmfit import AliasingWarning
from tests.support import assert_close, simulated


def aliased_fit(*arguments, **options):
    with pytest.warns(AliasingWarning) as warned:
        fit = glmfit.glm(*arguments, **options)
    assert len(warned) == 1
    return fit


@pytest.mark.parametrize(
    "extra",
    [
        lambda x: x,
        lambda x: 3 - 0.1 * x,
        lambda x: 0 * x + 7,
        lambda x: 0 * x,
        lambda x: (x + 0.1) - x,
    ],
)
@pytest.mark.parametrize("solver", ["irls", "gradient", glmfit.GradientAscent(0.01)])
def test_the_later_column_is_aliased(d, extra, solver):
    fit = aliased_fit("y ~ x + other", d.assign(other=extra(d.x)), "binomial", solver=solver)
    plain = glmfit.logit("y ~ x", d)
    assert fit.aliased == ["other"]
    assert_close(fit.params, [*plain.params, np.nan], 1e-5)
    assert_close(fit.bse, [*plain.bse, np.nan], 1e-5)
    assert (fit.df_resid, fit.df_model) == (plain.df_resid, plain.df_model)


def test_more_columns_than_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 13))).add_prefix("x")
    fit = aliased_fit("x12 ~ .", data)
    assert fit.aliased == [f"x{j}" for j in range(5, 12)]
    assert fit.df_resid == 0
    assert_close(fit.fittedvalues, data.x12)


@pytest.mark.parametrize("terms", ["region + g", "g + region", "size + g", "g + size + x"])
def test_a_factor_nested_in_a_large_one(terms):
    data = simulated(20_000, levels=200)
    number = data.g.str[1:].astype(int)
    data = data.assign(region=pd.Categorical(number % 5), size=np.sqrt(number))
    fit = aliased_fit(f"count ~ {terms}", data, "poisson")
    expected = {
        "region + g": [f"g[T.g{k:04}]" for k in range(196, 200)],
        "g + region": [f"region[T.{k}]" for k in range(1, 5)],
        "size + g": ["g[T.g0199]"],
        "g + size + x": ["size"],
    }
    assert fit.aliased == expected[terms]
    plain = glmfit.glm("count ~ g" + " + x" * ("x" in terms), data, "poisson")
    assert_close(fit.predict(data), plain.fittedvalues)


def test_an_empty_cell_predicts_nan_only_there(data):
    data = data[~((data.g == "g0001") & (data.h == "v"))]
    fit = aliased_fit("value ~ g * h", data)
    assert fit.aliased == ["g[T.g0001]:h[T.v]"]
    predicted = fit.predict({"g": ["g0001", "g0001"], "h": ["v", "w"]})
    assert_close(predicted, [np.nan, data.query("g == 'g0001' and h == 'w'").value.mean()])


def test_a_broken_dependency_predicts_nan(d):
    fit = aliased_fit("c ~ x + twice", d.assign(twice=2 * d.x), "poisson")
    predicted = fit.predictions({"x": [20, 20], "twice": [40, 41]})
    assert_close(
        predicted.iloc[0], glmfit.glm("c ~ x", d, "poisson").predictions({"x": [20]}).iloc[0]
    )
    assert predicted.iloc[1].isna().all()


def test_an_ill_conditioned_polynomial_keeps_its_digits():
    year = np.arange(1950.0, 2021)
    y = np.sin(year / 9) + np.random.default_rng(0).normal(0, 0.1, len(year))
    fit = glmfit.glm("y ~ poly(year, 4, raw=TRUE)", {"year": year, "y": y})
    with mpmath.workdps(80):
        x = mpmath.matrix([[mpmath.mpf(t) ** k for k in range(5)] for t in year])
        inverse = (x.T * x) ** -1
        assert_close(fit.params, list(inverse * x.T * mpmath.matrix(y)))
        assert_close(fit.bse, [mpmath.sqrt(fit.scale * inverse[k, k]) for k in range(5)])


def test_nearly_equal_columns_are_kept():
    data = simulated(50_000).assign(
        x=lambda frame: frame.x.round(3), z=lambda frame: frame.z.round(2)
    )
    fit = glmfit.logit("y ~ x + near + g", data.assign(near=data.x + data.z / 2**22))
    plain = glmfit.logit("y ~ x + z + g", data)
    assert_close(fit.tvalues["near"], plain.tvalues["z"])


def test_extreme_weights_keep_their_digits(data):
    weights = np.where(np.arange(len(data)) == 0, 1e12, 1)
    fit = glmfit.glm("value ~ x + z", data, weights=weights)
    x = np.column_stack([np.ones(len(data)), data.x, data.z]) * np.sqrt(weights)[:, None]
    assert_close(fit.params, np.linalg.lstsq(x, data.value * np.sqrt(weights))[0])
    assert_close(fit.bse, np.sqrt(fit.scale * (np.linalg.pinv(x) ** 2).sum(axis=1)))


def test_an_exact_fit_and_a_large_mean(d):
    assert_close(glmfit.glm("I(3 * x + 1) ~ x", d).params, [1, 3], 1e-12)
    plain, shifted = (glmfit.glm("c ~ x", d.assign(c=d.c + k)) for k in (0, 1e9))
    assert_close(
        [shifted.bse["x"], shifted.deviance, shifted.llf],
        [plain.bse["x"], plain.deviance, plain.llf],
    )
