"""Which errors are the default, their degrees of freedom, and those that cannot be estimated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmfit
from glmfit import ModelError
from tests.support import assert_close, seeds, simulated


@pytest.mark.parametrize(
    ("formula", "family", "weights", "is_robust"),
    [
        ("y ~ x", "binomial", "z", True),
        ("y ~ x", "binomial", "w", False),
        ("I(z / 5) ~ x", "binomial", None, True),
        ("I(k / 30) ~ x", "binomial", "w", False),
        ("cost ~ x", "poisson", None, True),
        ("I(over * 1.5) ~ x", "negative_binomial", None, True),
        ("count ~ x", "poisson", "z", True),
        ("I(count / z) ~ x", "poisson", "z", False),
        ("count ~ x", "quasipoisson", "z", False),
        ("cost ~ x", "gaussian", "z", False),
        ("grade ~ x", "ordinal", "z", True),
        ("grade ~ x", "multinomial", "w", False),
    ],
)
def test_errors_are_robust_where_counts_are_not_counts(data, formula, family, weights, is_robust):
    fit = glmfit.glm(formula, data, family, weights=weights)
    chosen = "HC0" if is_robust else "classical"
    assert_close(fit.bse, glmfit.glm(formula, data, family, weights=weights, cov_type=chosen).bse)
    assert ("not counts" in " ".join(str(fit.summary()).split())) == is_robust


def test_clusters_give_t_and_f_tests(data):
    fit = glmfit.logit("y ~ x + h", data, cov_type="cluster", groups="k")
    df = data.k.nunique() - 1
    assert_close(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), df))
    assert_close(fit.conf_int()[1], fit.params + stats.t.ppf(0.975, df) * fit.bse)
    test = fit.drop1().loc["h"]
    assert_close(test.p_value, stats.f.sf(test.statistic, 2, df))


@pytest.mark.parametrize("seed", seeds(12))
def test_an_error_is_missing_just_where_one_cluster_decides_the_estimate(seed):
    random = np.random.default_rng(seed)
    data = simulated(int(random.integers(300, 900)), seed, levels=random.choice([3, 8, 70]))
    data["alone"] = data.index == 5
    data["treated"] = (data.k == data.k[0]) * (data.z > 2) * 1.0
    terms = random.choice(["g", "g + alone", "treated + h", "g + treated", "h + factor(k)"])
    groups = [None, "g", "k"][seed % 3]
    cov_type = "cluster" if groups else random.choice(["HC0", "HC3"])
    fit = glmfit.glm(f"value ~ x + {terms}", data, cov_type=str(cov_type), groups=groups)

    columns = [np.ones(len(data)), data.x]
    for term in terms.split(" + "):
        values = data[term.removeprefix("factor(").removesuffix(")")]
        columns += [values == level for level in np.unique(values)[1:]]
    X, keys = np.array(columns, float).T, data[groups] if groups else data.index
    unknown = np.zeros(X.shape[1], dtype=bool)
    suspects = np.unique(keys) if groups else np.flatnonzero((X * np.linalg.pinv(X).T).sum(1) > 0.9)
    for key in suspects:
        values, vectors = np.linalg.eigh(X[keys != key].T @ X[keys != key])
        unknown |= (abs(vectors[:, values < 1e-8]) > 1e-6).any(axis=1)
    assert fit.bse.isna().tolist() == unknown.tolist()
    assert ("No robust error" in str(fit.summary())) == unknown.any()


def test_a_saved_model_keeps_its_degrees_of_freedom_and_its_gaps(data, tmp_path):
    fit = glmfit.logit("y ~ x + g", data, cov_type="cluster", groups="g")
    fit.save(tmp_path / "model.json")
    loaded = glmfit.load(tmp_path / "model.json")
    assert loaded.tidy().equals(fit.tidy())
    assert np.isnan(loaded.t_test("Intercept + x").std_error).all()


def test_what_would_mislead_is_refused(data):
    with pytest.raises(ModelError, match="confidence level"):
        glmfit.logit("y ~ x", data).conf_int(0.95)
    with pytest.raises(ModelError, match="0/1 outcomes"):
        glmfit.logit("y ~ h", data, weights="k").overdispersion_test()
    with pytest.raises(ModelError, match="cov_type='classical'"):
        glmfit.logit("y ~ x", data, weights="z").conf_int(method="profile")


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cov_type": "cluster", "groups": "k"}])
@pytest.mark.parametrize("alike", "ab")
def test_responses_that_happen_to_agree_give_no_error_of_zero(alike, options, tmp_path):
    data = pd.DataFrame({"g": [*"abc"] * 4, "k": np.arange(12) // 3, "y": np.arange(12) ** 2 % 7})
    data.loc[data.g == alike, "y"] = 3
    fit = glmfit.glm("y ~ g", data, "poisson", **options)
    fit.save(tmp_path / "fit.json")
    for each in (fit, glmfit.load(tmp_path / "fit.json")):
        assert each.predictions(data).std_error.isna().tolist() == (data.g == alike).tolist()
        assert each.bse.isna().tolist() == [alike == "a", False, False]


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cov_type": "cluster", "groups": "k"}])
def test_a_level_with_little_spread_keeps_its_error(options, tmp_path):
    data = pd.DataFrame({"g": [*"abc"] * 20, "k": np.arange(60) // 20})
    data["y"] = np.random.default_rng(0).normal(0, np.where(data.g == "a", 2e-4, 1))
    fit = glmfit.glm("y ~ g", data, **options)
    alone = glmfit.glm("y ~ 1", data[data.g == "a"], **options)
    fit.save(tmp_path / "fit.json")
    for each in (fit, glmfit.load(tmp_path / "fit.json")):
        assert_close(each.bse["Intercept"], alone.bse["Intercept"])
