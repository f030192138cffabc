import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmfit
from glmfit import DataError, ModelError
from tests.support import assert_close, simulated


@pytest.mark.parametrize(
    ("formula", "options"),
    [("c ~ x + offset(log(e))", {}), ("c ~ x", {"exposure": "e"}), ("c ~ x", {"offset": "log_e"})],
)
def test_offsets_are_evaluated_again(d, formula, options):
    d["log_e"] = np.log(d.e)
    fit = glmfit.glm(formula, d, "poisson", **options)
    assert fit.predict(d).iloc[-1] == pytest.approx(15.987, abs=1e-3)
    assert_close(fit.predict(d.assign(e=2 * d.e, log_e=np.log(2 * d.e))), 2 * fit.fittedvalues)
    assert_close(fit.predict(), fit.fittedvalues)


def test_an_offset_given_as_values_is_needed_again(d):
    fit = glmfit.glm("c ~ x", d, "poisson", exposure=d.e.to_numpy())
    with pytest.raises(DataError, match="Pass exposure= here too"):
        fit.predict(d)
    assert_close(fit.predict(d, exposure=d.e), fit.fittedvalues)
    assert_close(fit.predict(d, exposure="e"), fit.predict(d, exposure=1) * d.e)
    with pytest.raises(DataError, match="without offset"):
        fit.predict(d, exposure=1, offset=1)


def test_levels_are_matched_by_value(data):
    fit = glmfit.logit("y ~ w + h", data.astype({"w": "category"}))
    expected = fit.predict(data)
    for new in (
        data.assign(h=pd.Categorical(data.h, ["w", "zz", "v", "u"])),
        data.astype({"w": float}),
        data.astype({"w": str}),
        data[(data.h == "w") & (data.w == 3)],
    ):
        assert_close(fit.predict(new), expected[new.index], 1e-14)


def test_unseen_and_missing_values(data):
    fit = glmfit.logit("y ~ x + h", data)
    new = pd.DataFrame({"x": [0, np.nan, 0, 0], "h": ["u", "u", None, "q"]}, index=list("abcd"))
    with pytest.raises(DataError, match=r"h has levels.*'q'.*row 'd'"):
        fit.predict(new)
    assert fit.predict(new, unseen="nan").isna().to_dict() == {
        "a": False,
        "b": True,
        "c": True,
        "d": True,
    }
    assert fit.predictions(new, unseen="nan").iloc[1:].isna().all(axis=None)
    assert fit.predict(new, "class", unseen="nan").isna().sum() == 3
    assert fit.predict({"x": [None], "h": [None]}).isna().all()
    assert len(fit.predict(new.head(0))) == 0


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"h": ["u"]}, "no column 'z'"),
        ({"z": ["1"], "h": ["u"]}, "numbers as text"),
        ({"z": [-1], "h": ["u"]}, "nan in row 0"),
        ({"z": [np.inf], "h": ["u"]}, "inf in row 0"),
    ],
)
def test_bad_new_data(data, new, message):
    with pytest.raises(DataError, match=message):
        glmfit.logit("y ~ log(z) + h", data).predict(new)


def test_intervals_are_made_on_the_link_scale(data):
    fit = glmfit.glm("cost ~ z", data, "gamma")
    link, response = fit.predictions(data, "link", alpha=0.1), fit.predictions(data, alpha=0.1)
    assert_close(link.conf_high - link.estimate, stats.t.ppf(0.95, fit.df_resid) * link.std_error)
    assert_close(response[["conf_low", "conf_high"]], 1 / link[["conf_high", "conf_low"]])


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "cluster"])
@pytest.mark.parametrize("groups", ["k", "row"])
def test_errors_with_many_levels_equal_the_dense_ones(cov_type, groups):
    data = simulated(20_000, levels=90).assign(row=lambda frame: frame.index // 3)
    fit = glmfit.logit(
        "y ~ x + g + h", data, cov_type=cov_type, groups=groups if cov_type == "cluster" else None
    )
    x = np.column_stack(
        [np.ones(len(data)), data.x, pd.get_dummies(data[["g", "h"]], drop_first=True)]
    )
    covariance = np.linalg.inv(x.T * (fit.fittedvalues * (1 - fit.fittedvalues)).to_numpy() @ x)
    scores = pd.DataFrame(x * fit.resid_response.to_numpy()[:, None])
    if cov_type == "cluster":
        scores = scores.groupby(data[groups]).sum()
        scores *= np.sqrt(len(scores) / (len(scores) - 1))
    if cov_type != "classical":
        covariance = covariance @ (scores.T @ scores).to_numpy() @ covariance
    assert_close(fit.cov_params(), covariance, atol=1e-9)
    assert_close(fit.predictions(data, "link").std_error ** 2, (x @ covariance * x).sum(axis=1))


def test_the_four_residuals(d):
    fit = glmfit.glm("c ~ x", d, "poisson", weights="e")
    mu = fit.fittedvalues
    assert_close(fit.resid_response, d.c - mu)
    assert_close(fit.resid_working, (d.c - mu) / mu)
    assert_close(fit.resid_pearson, (d.c - mu) * np.sqrt(d.e / mu))
    assert_close((fit.resid_deviance**2).sum(), fit.deviance)
    assert list(fit.augment())[:4] == ["c", "x", "e", "fitted"]
    with pytest.raises(ModelError):
        fit.predict(d, "class")
