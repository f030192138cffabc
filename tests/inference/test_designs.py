"""Clusters in several ways, CR2 and surveys.

The numbers are R's, from sandwich 3.0, clubSandwich 0.5.8 and survey 4.1, on `simulate()`.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmfit
from glmfit import DataError, ModelError, Survey
from glmfit.inference.covariance import small_sample
from tests.support import seeds


def simulate(rows=150):
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, rows))
    site, area = (9 * random.random(rows) ** 2).astype(int), random.integers(3, size=rows)
    eta = x / 2 + random.normal(size=9)[site] / 2
    columns = {
        "x": np.where(np.arange(rows) % 40 == 3, np.nan, x),
        "z": z,
        "g": random.choice(list("uvw"), rows),
        "site": site,
        "year": random.integers(6, size=rows),
        "area": area,
        "size": 8 + 10 * area,
        "w": random.uniform(10, 90, rows),
        "y": 1 * (eta + random.logistic(size=rows) > 0),
        "count": random.poisson(np.exp(eta)),
        "value": eta + random.normal(size=rows),
    }
    return pd.DataFrame(columns)


DATA = simulate()
SURVEY = Survey("w", strata="area", clusters="year", population="size")
CR2 = {"cov_type": "CR2", "groups": "site"}
ROWS = Survey("w", strata="area")


def test_three_ways_are_repaired_as_in_r():
    ways = ["site", "year", "area"]
    fit = glmfit.glm("count ~ x + z + g", DATA, "poisson", cov_type="cluster", groups=ways)
    assert_allclose(fit.bse, [0.26695029, 0.10645835, 0.07004092, 0.28293814, 0.35695421], 1e-6)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), 2))
    assert "9 by 6 by 3 clusters" in str(fit.summary())
    assert "negative eigenvalues" in " ".join(str(fit.summary()).split())


def test_a_variance_that_is_repaired_to_nothing_gives_no_error():
    fit = glmfit.glm("count ~ z | g", DATA, "poisson", cov_type="cluster", groups=["year", "site"])
    assert fit.pvalues.isna().all()
    assert "several ways left no positive variance" in " ".join(str(fit.summary()).split())


def test_a_smooth_does_not_take_a_surveys_weights_for_counts():
    def edf(family, size):
        data = DATA.assign(w=size * (1 + DATA.index % 3))
        return glmfit.glm("count ~ s(z)", data, family, survey=Survey("w")).smooths().edf

    assert_allclose(edf("quasipoisson", 1e4), edf("quasipoisson", 1), 1e-3)
    with pytest.raises(ModelError, match="quasi family"):
        edf("poisson", 1e4)


@pytest.mark.parametrize(
    ("terms", "family", "options"),
    [
        ("", "negative_binomial", {}),
        ("", "quasipoisson", {}),
        ("", "poisson", {"survey": Survey(None, clusters="site")}),
        ("+ (1 | site)", "poisson", {}),
    ],
)
def test_firth_is_not_advised_where_it_is_refused(terms, family, options):
    data = DATA.assign(count=DATA["count"] * (DATA.g != "w"))
    with pytest.warns(glmfit.SeparationWarning, match="Merge rare levels"):
        glmfit.glm(f"count ~ g {terms}", data, family, **options)


def test_a_list_is_of_columns_or_of_labels():
    def errors(groups):
        return glmfit.glm("value ~ z", DATA, cov_type="cluster", groups=groups).bse

    assert_allclose(errors(DATA.g.map({"u": "x", "v": "z", "w": "g"}).tolist()), errors(["g"]))
    assert_allclose(errors([DATA.site, "year"]), errors(("site", "year")))
    assert_allclose(errors([DATA.area, "size"]), errors("area"))  # the same clusters twice
    with pytest.raises(glmfit.FormulaError, match="'yaer'"):
        errors(["site", "yaer"])


def test_an_effect_of_the_clusters_themselves_has_no_error():
    births = glmfit.datasets.load("birthwt")
    fit = glmfit.logit("low ~ race + lwt", births, cov_type="cluster", groups="race")
    assert fit.marginal_effects(variables="race").std_error.isna().all()


def test_few_clusters_point_to_cr2():
    fit = glmfit.glm("value ~ z", DATA, cov_type="cluster", groups="site")
    assert "CR2" in str(fit.summary())


@pytest.mark.parametrize("numbers_per_pass", [60, 10_000])
def test_cr2_is_clubsandwich(numbers_per_pass, monkeypatch):
    monkeypatch.setattr(small_sample, "NUMBERS_PER_PASS", numbers_per_pass)
    fit = glmfit.glm("value ~ x + z + g", DATA, **CR2)
    assert_allclose(fit.bse, [0.3876123, 0.13601644, 0.12040928, 0.2125606, 0.38920198], 1e-6)
    df = [4.091465766, 3.3522442502, 4.3274332894, 4.6718676371, 3.9773256301]
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), df))
    test = fit.wald_test(np.eye(5)[2:])
    assert_allclose(test[["statistic", "p_value"]], [[0.79242340845, 0.58768247624]])


def test_cr2_with_an_effect_for_each_cluster():
    fit = glmfit.glm("value ~ x + z + factor(site)", DATA, **CR2)
    assert_allclose(fit.pvalues[["x", "z"]], [0.0044599284977, 0.44958369701])
    assert fit.bse.drop(["x", "z"]).isna().all()


def test_cr2_counts_repeats():
    fit = glmfit.logit("y ~ x", DATA, freq_weights="year", **CR2)
    repeated = glmfit.logit("y ~ x", DATA.loc[DATA.index.repeat(DATA.year)], **CR2)
    assert_allclose(fit.tidy(), repeated.tidy(), 1e-6)


def test_a_domain_and_missing_values_keep_the_design():
    fit = glmfit.logit("y ~ x + g", DATA, survey=SURVEY, subset="z > 0.8")
    assert_allclose(fit.bse, [1.1386048861, 0.426051325, 1.6493166874, 1.7738067136], 1e-6)
    assert_allclose(fit.pvalues, [0.6159827, 0.70669699, 0.99945963, 0.36896282], 1e-6)
    fit = glmfit.glm("count ~ x + g", DATA, "poisson", survey=ROWS, subset="area > 0")
    assert_allclose(fit.pvalues, [0.1743412763, 0.008039085876, 0.82913336551, 0.29461302058], 1e-6)
    fit = glmfit.glm("value ~ x + g", DATA, survey=SURVEY)
    assert_allclose(fit.drop1().p_value["g"], 0.044163262956)


def test_a_survey_reports_nothing_that_the_size_of_its_weights_would_change():
    fit, other = (
        glmfit.glm("value ~ x", data, survey=SURVEY) for data in (DATA, DATA.assign(w=DATA.w * 9))
    )
    assert str(fit.summary()) == str(other.summary())
    assert str(glmfit.table([fit])) == str(glmfit.table([other]))
    assert np.isnan([fit.llf, fit.llnull, fit.aic, fit.bic, fit.pseudo_rsquared()]).all()
    with pytest.raises(ModelError, match="survey"):
        fit.resid_quantile()


def test_a_stratum_with_one_cluster_is_named_unless_it_was_certain():
    data = DATA.assign(year=DATA.year.where(DATA.g != "v", 0))
    with pytest.raises(DataError, match="g = 'v'"):
        glmfit.glm("value ~ x", data, survey=Survey("w", "g", "year"))
    data = data.assign(size=np.where(data.g == "v", 1, 12), share=np.where(data.g == "v", 1, 0.5))
    counted, shared = (
        glmfit.glm("value ~ x", data, survey=Survey("w", "g", "year", population))
        for population in ("size", "share")
    )
    assert_allclose(counted.tidy(), shared.tidy(), equal_nan=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"survey": Survey("w", "g", population="size")}, "size varies"),
        ({"survey": Survey("w", "area", population="size")}, "less than"),
        ({"survey": Survey("w", clusters="x")}, "x is missing"),
        ({"survey": ROWS, "weights": "w"}, "weights="),
        ({"survey": ROWS, "cov_type": "HC0"}, "cov_type="),
        ({"survey": "w"}, "glmfit.Survey"),
        ({"cov_type": "CR2", "groups": ["site", "year"]}, "one column"),
    ],
)
def test_a_design_that_cannot_be_is_refused(options, message):
    with pytest.raises(glmfit.GlmfitError, match=message):
        glmfit.glm("value ~ z", DATA, **options)


@pytest.mark.parametrize(
    "options",
    [
        CR2,
        {"cov_type": "cluster", "groups": ["site", "year"]},
        {"survey": SURVEY, "subset": "z > 0"},
        {"survey": Survey("w", "g"), "subset": "g != 'u'"},
    ],
)
def test_batches_and_files_keep_the_degrees_of_freedom(options, tmp_path):
    fit = glmfit.logit("y ~ x + z", DATA, **options)
    fit.save(tmp_path / "fit.json")
    lazy = pl.from_pandas(DATA).lazy(), dd.from_pandas(DATA, npartitions=3)
    others = [glmfit.logit(fit.formula, data, **options) for data in lazy]
    for other in (glmfit.load(tmp_path / "fit.json"), *others):
        assert_allclose(other.t_test("x - z"), fit.t_test("x - z"), 1e-6)
        assert_allclose(other.predictions(DATA), fit.predictions(DATA), 1e-6)


@pytest.mark.parametrize("seed", seeds(1))
def test_intervals_cover_with_ten_clusters(seed):
    """Of 250 intervals at 95%, the share that cover has a standard deviation of 1.4%."""
    random, site = np.random.default_rng(seed), np.arange(10).repeat(np.arange(15, 25))
    designs = CR2, {"survey": Survey("w", clusters="site")}
    covered = []
    for _ in range(250):
        x, noise = random.normal(size=(2, len(site))) + random.normal(size=(2, 10))[:, site] / 2
        data = {"x": x, "y": x + noise, "site": site, "w": random.uniform(1, 2, len(site))}
        ends = [glmfit.glm("y ~ x", data, **design).conf_int().loc["x"] for design in designs]
        covered.append([low < 1 < high for low, high in ends])
    assert_allclose(np.mean(covered, axis=0), 0.945, atol=0.04)


def test_a_singular_covariance_has_no_variance_inflation():
    fit = glmfit.glm("value ~ x + z + g", DATA, cov_type="cluster", groups="area")
    with pytest.raises(ModelError, match="fewer clusters than coefficients"):
        fit.vif()


def test_groups_in_a_formulas_spelling_get_advice():
    with pytest.raises(glmfit.FormulaError, match="combination as a column"):
        glmfit.glm("value ~ z", DATA, cov_type="cluster", groups="site^year")
