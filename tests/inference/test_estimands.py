"""Marginal means and effects, against averages of `predict` and against R's emmeans 1.8."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, linalg, special, stats

import glmfit
from glmfit import DataError, ModelError
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.estimands.averages import Averages
from glmfit.inference.estimands.effects import marginal_effects, marginal_means
from glmfit.inference.prediction.grouped import MixedPredictor
from tests.support import assert_close, dataset

BIRTHS = dataset("birthwt")
FORMULA = "low ~ smoke * race + poly(age, 2) + log(lwt) + ht"
ENDS = ["conf_low", "conf_high"]


@pytest.fixture(scope="module")
def fit():
    return glmfit.logit(FORMULA, BIRTHS)


def errors_of(fit, function):
    """The delta method, by differences of a function of a fit whose coefficients were moved."""
    model, v = fit._model, fit.cov_params().to_numpy()

    def moved(step):
        other = replace(model, coefficients=model.coefficients + step)
        return np.ravel(function(glmfit.Fit(other, fit._goodness, fit._fitted)))

    steps = 1e-3 * np.linalg.cholesky(v).T
    return np.linalg.norm([(moved(step) - moved(-step)) / 2e-3 for step in steps], axis=0)


def test_rows_run_through_by_then_at_then_the_variables(fit):
    def means(fit):
        return [
            fit.predict(rows.assign(age=age, smoke=smoke, ht=ht)).mean()
            for _, rows in BIRTHS.groupby("race")
            for age in (30, 20)
            for smoke in ("no", "yes")
            for ht in (0, 1)
        ]

    got = fit.marginal_means(["smoke", "ht"], at={"age": [30, 20]}, by="race")
    assert got.index.names == ["race", "age", "smoke", "ht"]
    assert got.index[5] == ("black", 20, "no", 1)
    assert list(got) == list(fit.tidy())
    assert_close(got["estimate"], means(fit))
    assert_close(got["std_error"], errors_of(fit, means), 1e-5)
    assert_close(fit.marginal_means()["estimate"], BIRTHS["low"].mean())


def test_each_row_says_what_it_is(fit):
    assert fit.marginal_effects(variables=["lwt", "ht", "race"], pairs="all").index.tolist() == [
        ("lwt", "slope"),
        ("ht", "1 - 0"),
        ("race", "other - black"),
        ("race", "white - black"),
        ("race", "white - other"),
    ]
    treated = fit.marginal_effects(variables="smoke", by="smoke", comparison="ratio")
    smokers = BIRTHS[BIRTHS["smoke"] == "yes"]
    ratio = fit.predict(smokers).mean() / fit.predict(smokers.assign(smoke="no")).mean()
    assert_close(treated.loc[("yes", "smoke", "yes / no"), "estimate"], ratio)


def test_ratios_in_a_model_with_no_interaction_are_its_own():
    fit = glmfit.glm("days ~ eth + age + x", dataset("quine").assign(x=np.arange(146)), "poisson")
    assert_close(fit.marginal_effects(comparison="ratio"), fit.rate_ratios()[1:])


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("I(bwt * 1e6)", "gamma", "inverse"),
        ("bwt", "inverse_gaussian", None),
        ("bwt", "quasipoisson", "sqrt"),
        ("low", "binomial", "cloglog"),
        ("race", "multinomial", None),
        ("cut(bwt, c(0, 2500, 3200, 6000))", "ordinal", "probit"),
    ],
)
def test_slopes_are_those_of_the_predictions(response, family, link):
    fit = glmfit.glm(f"{response} ~ age + ns(lwt, df=2) * smoke", BIRTHS, family, link=link)

    def slopes(fit):
        def mean(x, step):
            return fit.predict(BIRTHS.assign(**{x: BIRTHS[x] + step})).mean()

        return np.ravel([(mean(x, 1e-3) - mean(x, -1e-3)) / 2e-3 for x in ("age", "lwt")])

    got = fit.marginal_effects(variables=["age", "lwt"])
    assert_close(got["estimate"], slopes(fit), 1e-5)
    assert_close(got["std_error"], errors_of(fit, slopes), 1e-4)


def test_balanced_means_are_those_of_emmeans(fit):
    means = fit.marginal_means("race", balanced=True)
    assert_close(means["estimate"], [0.683181030, 0.538551334, 0.350800902])
    assert_close(
        means.loc["black"],
        [0.683181030, 0.120651263, 1.378538952, 0.168036950, 0.419676947, 0.865408615],
    )
    options = {"balanced": True, "pairs": "all", "adjust": "tukey"}
    odds = fit.marginal_effects(variables="race", by="smoke", comparison="odds_ratio", **options)
    assert_close(
        odds.loc["yes", "race", "odds(white) / odds(black)"],
        [0.264437293, 0.197450804, -1.781413685, 0.1758112294, 0.0459522584, 1.52173330],
    )
    linear = glmfit.glm("bwt ~ race * smoke + lwt", BIRTHS)
    assert_close(
        linear.marginal_effects(variables="race", **options).iloc[1],
        [496.539167, 154.876245, 3.20603827, 0.00451163869, 130.55922643, 862.519107],
        1e-5,
    )
    trends = glmfit.glm("bwt ~ race * lwt + smoke * lwt + I(lwt^2)", BIRTHS).marginal_effects(
        variables="lwt", by="race", balanced=True
    )
    assert_close(trends["estimate"], [2.16724353, 6.82051626, 3.85039156], 1e-5)
    assert_close(trends["std_error"], [4.45894030, 3.60226831, 2.84095294], 1e-5)


def test_a_balanced_grid_crosses_only_the_factors_that_interact():
    random = np.random.default_rng(0)
    data = {f"f{j}": random.choice(list("abcde"), 400) for j in range(15)}
    terms = " + ".join(f"C({name}, Sum)" for name in data)
    fit = glmfit.glm(f"y ~ {terms}", data | {"y": random.normal(size=400)})
    assert_close(fit.marginal_means(balanced=True), fit.tidy()[:1])


@pytest.mark.parametrize("adjust", ["holm", "bonferroni", "tukey"])
def test_intervals_agree_with_adjusted_p_values(fit, adjust):
    raw = fit.marginal_effects(pairs="all")["p_value"].to_numpy()
    p = fit.marginal_effects(pairs="all", adjust=adjust)["p_value"].to_numpy()
    if adjust != "tukey":
        step = adjust == "holm"
        want = [max((len(p) - step * (raw < q).sum()) * q for q in raw[raw <= own]) for own in raw]
        assert_close(p, np.minimum(want, 1))
    for alpha in np.outer(p[p < 0.2], [0.99, 1.01]).ravel():
        table = fit.marginal_effects(alpha, pairs="all", adjust=adjust)
        assert (table[ENDS].prod(axis=1) > 0).tolist() == (p < alpha).tolist()


def test_an_offset_is_held_unless_its_column_is_set():
    data = dataset("insurance")
    given = glmfit.glm("claims ~ age", data, "poisson", exposure=data["holders"].to_numpy())
    written = glmfit.glm("claims ~ age + offset(log(holders))", data, "poisson")
    totals = data.groupby("age")[["claims", "holders"]].sum()
    rates = totals["claims"] / totals["holders"]
    assert_close(written.marginal_means("age")["estimate"], rates * data["holders"].mean())
    assert_close(written.marginal_means("age", at={"holders": 1})["estimate"], rates)
    for options in {}, {"data": data[["age"]]}, {"balanced": True}:
        assert_close(given.marginal_means("age", at={"exposure": 1}, **options)["estimate"], rates)
    with pytest.raises(DataError, match="at="):
        given.marginal_means("age", data=data)


def test_new_rows_may_be_lazy_and_the_model_loaded(tmp_path):
    data = BIRTHS.assign(w=BIRTHS["age"] % 3, site=np.arange(189) // 70)
    data.loc[:4, "lwt"] = np.nan
    fit = glmfit.logit("low ~ smoke * lwt + ht", data, freq_weights="w")
    fit.save(tmp_path / "model.json")
    loaded, new = glmfit.load(tmp_path / "model.json"), data.drop(columns="low")
    kept = new.dropna().assign(p=fit.predict)
    means = [np.average(rows["p"], weights=rows["w"]) for _, rows in kept.groupby("site")]
    for source in new, pl.from_pandas(new).lazy(), dd.from_pandas(new, npartitions=4):
        assert_close(loaded.marginal_effects(data=source), fit.marginal_effects())
        assert_close(loaded.marginal_means(by="site", data=source)["estimate"], means)
        balanced = loaded.marginal_means("smoke", data=source, balanced=True)
        assert_close(balanced, fit.marginal_means("smoke", balanced=True))
    assert fit.marginal_effects(variables="lwt", data=new.assign(lwt=1)).index[0][1] == "slope"


def test_chunks_of_large_data_add_up(fit):
    many = pd.concat([BIRTHS] * 400, ignore_index=True).sort_values("race")
    assert_close(fit.marginal_effects(by="race", data=many), fit.marginal_effects(by="race"), 1e-5)


def test_an_empty_cell_spoils_only_what_needs_it():
    data = BIRTHS[(BIRTHS["race"] != "other") | (BIRTHS["smoke"] == "no")]
    with pytest.warns(glmfit.AliasingWarning):
        fit = glmfit.logit("low ~ race * smoke", data)
    rest = glmfit.logit("low ~ race * smoke", data[data["race"] != "other"])
    for balanced in False, True:
        options = {"variables": "smoke", "by": "race", "balanced": balanced}
        effects = fit.marginal_effects(**options)
        assert effects.loc["other"].isna().all(axis=None)
        assert_close(effects.drop("other"), rest.marginal_effects(**options))
        means = fit.marginal_means("smoke", balanced=balanced)
        assert means["estimate"].isna().tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")
def test_a_separated_level_spoils_only_what_needs_it():
    data = BIRTHS.assign(site=np.where(np.arange(189) < 3, "tiny", "main"))
    fit = glmfit.logit("low ~ smoke + lwt + site", data)
    rest = glmfit.logit("low ~ smoke + lwt", data[3:])
    effects, columns = fit.marginal_effects(), ["estimate", "std_error"]
    assert_close(effects[columns][:2], rest.marginal_effects()[columns] * 186 / 189)
    assert_close(effects["estimate"].iloc[2], -rest.predict(data).mean())
    assert effects.iloc[2, 1:].isna().all()
    options = {"variables": "smoke", "balanced": True, "comparison": "odds_ratio"}
    assert_close(fit.marginal_effects(**options), rest.marginal_effects(**options), 1e-5)
    for x in [1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 5, 6]:
        step = glmfit.logit("y ~ x", {"x": x, "y": [0, 0, 0, 1, 1, 1]})
        assert step.marginal_effects().isna().all(axis=None)


@pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")
def test_separated_classes_have_the_effects_of_their_limit():
    data = dataset("womenlf").query("region != 'BC' or partic != 'parttime'")
    fit = glmfit.glm("partic ~ hincome + region", data, "multinomial")
    up, down = (fit.predict(data.assign(hincome=data["hincome"] + h)) for h in (1e-4, -1e-4))
    slopes = fit.marginal_effects(variables="hincome")
    assert_close(slopes["estimate"], (up - down).mean() / 2e-4, 1e-5)
    assert (slopes["std_error"] > 0).all()
    means = fit.marginal_means("region")
    assert means.index[means["std_error"].isna()].tolist() == [("BC", "parttime")]


@pytest.mark.parametrize("origin", [0, -9, 1e6])
def test_an_infinite_mean_on_the_boundary_has_no_average(origin, tmp_path):
    data = {"x": np.add([0, 1, 2, 3, 4, 9], origin), "y": [0.3, 0.5, 3, 8, 40, 30]}
    with pytest.warns(glmfit.BoundaryWarning):
        fit = glmfit.glm("y ~ x", data, "inverse_gaussian", link="inverse")
    assert fit.marginal_effects().isna().all(axis=None)
    means = fit.marginal_means(at={"x": np.add([2, 9, 10], origin)})
    assert means["estimate"].isna().tolist() == [False, True, True]
    assert fit.marginal_means(by="x")["estimate"].isna().tolist() == [False] * 5 + [True]
    fit.save(tmp_path / "fit.json")
    for model in fit, glmfit.load(tmp_path / "fit.json"):
        assert np.isposinf(model.predict(data)).tolist() == [False] * 5 + [True]
        assert model.predictions({"x": [origin + 9]})["estimate"].item() == np.inf
    np.testing.assert_allclose(fit.fittedvalues, fit.predict(data), 1e-6)
    np.testing.assert_allclose(fit.resid_deviance.iloc[-1], -(30**-0.5), 1e-6)
    assert abs(fit.resid_pearson.iloc[-1]) < 1e-3


class RandomSlope:
    """A standard deviation of s |x|, with s = 3 known to within 0.5."""

    def __init__(self, model):
        root = linalg.block_diag(model.uncertainty.covariance.left, 0.5)
        self.uncertainty = replace(
            model.uncertainty, covariance=Covariance(np.zeros(3), root, root)
        )

    def sd(self, rows):
        return 3 * abs(rows.numbers[0]), abs(rows.numbers[0])[None]


def test_means_are_integrated_over_random_effects():
    fit = glmfit.logit("low ~ x", BIRTHS.assign(x=BIRTHS["lwt"] / 100))
    predictor = MixedPredictor(fit._model)
    predictor.latent = RandomSlope(fit._model)
    averages = Averages(predictor, None, {"x": [1.2]}, [], False)

    def mean(b, x=1.2):
        def given(z):
            return special.expit(b[0] + (b[1] + b[2] * z) * x) * stats.norm.pdf(z)

        return integrate.fixed_quad(given, -9, 9, n=400)[0]

    b, v = np.append(fit.params, 3), predictor.latent.uncertainty.covariance.to_dense()
    for got, f in (
        (marginal_means(averages, None, None, 0.05), mean),
        (
            marginal_effects(averages, None, None, "difference", "reference", None, 0.05),
            lambda b: (mean(b, 1.2001) - mean(b, 1.1999)) / 2e-4,
        ),
    ):
        gradient = np.array([(f(b + h) - f(b - h)) / 2e-4 for h in 1e-4 * np.eye(3)])
        assert_close(got.iloc[0, :2], [f(b), np.sqrt(gradient @ v @ gradient)], 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "rase"}, "Did you mean 'race'"),
        ({"variables": 3}, "name of a column"),
        ({"at": {"race": "green"}}, "no level 'green'"),
        ({"at": {"weight": 1}}, "lacks"),
        ({"at": {"age": []}}, "one or more"),
        ({"at": {"age": np.nan}}, "missing"),
        ({"at": {"lwt": -1}}, "lwt"),
        ({"at": {"age": "old"}}, "age"),
        ({"at": ["age"]}, "dict"),
        ({"by": "bwt"}, "data="),
        ({"by": "age", "balanced": True}, "use at="),
        ({"data": BIRTHS[:0]}, "no complete row"),
        ({"data": BIRTHS.drop(columns="age")}, "no column 'age'"),
        ({"data": BIRTHS.assign(race="green")}, "never saw"),
        ({"at": {"age": range(10_000), "lwt": range(1, 10_000)}}, "too many"),
    ],
)
def test_bad_arguments_are_explained(fit, options, message):
    for method in fit.marginal_means, fit.marginal_effects:
        with pytest.raises(glmfit.GlmfitError, match=message):
            method(**options)


def test_what_has_no_meaning_is_refused(fit):
    with pytest.raises(ModelError, match="has no levels"):
        fit.marginal_means("age")
    with pytest.raises(ModelError, match="variables='age'"):
        fit.marginal_effects("age")
    with pytest.raises(ModelError, match="Only a probability"):
        glmfit.glm("bwt ~ smoke", BIRTHS).marginal_effects(comparison="odds_ratio")


def test_intervals_for_several_classes_are_made_on_the_logit_scale():
    two, one = (glmfit.glm("smoke ~ lwt", BIRTHS, family) for family in ("multinomial", "binomial"))
    for kind in "response", "link":
        assert_close(two.predictions(kind=kind).filter(like="yes:"), one.predictions(kind=kind))


@pytest.mark.parametrize("at", [100, 103])
def test_a_step_has_no_slope_at_any_one_value(at):
    with pytest.raises(ModelError, match="changes in steps"):
        glmfit.logit("low ~ floor(lwt / 10)", BIRTHS).marginal_effects(at={"lwt": at})
    smooth = glmfit.glm("bwt ~ log(lwt / 100)", BIRTHS)
    assert_close(smooth.marginal_effects(at={"lwt": at})["estimate"], smooth.params.iloc[1] / at)


def test_means_of_one_sign_have_a_ratio():
    below, above, across = (
        glmfit.glm(f"I({y}) ~ smoke", BIRTHS).marginal_effects(comparison="ratio")
        for y in ("-bwt", "bwt", "bwt - 3000")
    )
    assert_close(below, above)
    assert across.isna().all(axis=None)
