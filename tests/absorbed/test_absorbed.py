"""What the sweep does not reach: hard designs, separation, refusals and other sources."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

import glmfit
from glmfit.absorbed import connections
from glmfit.design import blocks
from glmfit.formula.encoding import spec

pytestmark = pytest.mark.filterwarnings("ignore::glmfit.SeparationWarning")


def panel(seed=0, units=30, periods=6):
    random = np.random.default_rng(seed)
    a, b = np.indices((units, periods)).reshape(2, -1)
    x, effect = random.normal(size=len(a)), random.normal(0, 0.7, units)[a]
    eta = 0.4 * x + effect + 0.1 * b
    columns = {"a": a, "b": b, "x": x, "z": effect, "f": random.choice(list("uv"), len(a))}
    columns |= {"count": random.poisson(np.exp(eta)), "event": random.binomial(1, expit(eta - 1))}
    return pd.DataFrame(columns | {"y": eta + random.normal(size=len(a)), "w": 1 + a % 3})


def both(response, terms, data, *arguments, **options):
    formulas = f"{response} ~ {terms} | a + b", f"{response} ~ factor(a) + factor(b) + {terms}"
    return [glmfit.glm(formula, data, *arguments, **options) for formula in formulas]


def assert_same_slopes(fit, ordinary, rtol=1e-6):
    assert_allclose(fit.tidy(), ordinary.tidy().loc[fit.params.index], rtol, 1e-12)
    assert (fit.df_resid, fit.nobs) == (ordinary.df_resid, ordinary.nobs)
    assert_allclose(fit.deviance, ordinary.deviance, rtol)


def test_a_chain_of_firms_with_few_movers():
    random, workers, firms = np.random.default_rng(0), 3000, 300
    home = np.arange(workers) % firms
    later = np.where(np.arange(workers) < firms - 1, home + 1, home)  # one mover to each link
    data = pd.DataFrame({"a": np.tile(np.arange(workers), 3), "b": np.r_[home, home, later]})
    data["x"] = random.normal(size=len(data)) + data.b / 10
    data["y"] = data.x + data.b + random.normal(size=len(data))
    fit = glmfit.glm("y ~ x | a + b", data)
    a, b = (
        sparse.csc_array(pd.get_dummies(data[name], sparse=True).sparse.to_coo()) for name in "ab"
    )
    x = sparse.hstack([sparse.csc_array(data[["x"]].to_numpy()), a, b[:, 1:]], "csc", float)
    solve = splu((x.T @ x).tocsc()).solve
    assert_allclose(fit.params, solve(x.T @ data.y)[0], 1e-8)
    assert_allclose(fit.bse**2 / fit.scale, solve(np.eye(1, x.shape[1])[0])[0], 1e-7)
    assert_allclose(fit.fittedvalues, x @ solve(x.T @ data.y), atol=1e-6)
    assert fit.df_resid == len(data) - x.shape[1]


@pytest.mark.parametrize("trials", [connections.MOST_TRIALS, 0], ids=["peeling", "probing"])
@pytest.mark.parametrize(
    "groups", ["i^t + j^t + i^j", "i + j + I(i + j)", "i + j + t + u", "u + v + i^j"]
)
@pytest.mark.parametrize("share", [1, 0.5, 0.25])
def test_the_rank_of_three_or_more_factors(groups, share, trials, monkeypatch):
    monkeypatch.setattr(connections, "MOST_TRIALS", trials)
    random = np.random.default_rng(1)
    data = pd.DataFrame(np.indices((7, 7, 4)).reshape(3, -1).T, columns=list("ijt"))
    data = data.assign(u=random.integers(40, size=196), v=random.integers(30, size=196))
    data = data.assign(y=random.normal(size=196)).sample(frac=share, random_state=0)
    labels = [data.eval(g.replace("^", "* 10 +").lstrip("I")) for g in groups.split(" + ", 2)]
    labels = labels if "t + u" not in groups else [data[name] for name in "ijtu"]
    d = np.hstack([pd.get_dummies(label, dtype=float) for label in labels])
    assert glmfit.glm(f"y ~ 1 | {groups}", data).df_resid == len(d) - np.linalg.matrix_rank(d)


def test_the_compiled_loops_agree_with_numpy(monkeypatch):
    data = panel().assign(c=lambda d: (d.a + d.b) % 4)
    formula, options = "count ~ x + f | a + b + c", {"cov_type": "cluster", "groups": "a"}
    small = glmfit.glm(formula, data, "poisson", **options)
    for module, name in (
        (spec, "SMALL_CELLS"),
        (blocks, "SMALL_CELLS"),
        (connections, "COMPILED_FROM"),
    ):
        monkeypatch.setattr(module, name, 0)
    assert_same_slopes(glmfit.glm(formula, data, "poisson", **options), small, 1e-7)


def test_perfectly_predicted_groups_are_set_aside_and_counted(tmp_path):
    data = panel()
    data.loc[data.a.isin([3, 4]), "count"] = 0
    fit = glmfit.glm("count ~ x | a + b", data, "poisson")
    empty = (data.groupby("a")["count"].sum() == 0).sum()
    assert f"Set aside: {6 * empty} of the rows" in str(fit.summary())
    assert f"{empty} of the groups" in " ".join(str(fit.summary()).split())
    assert not fit.separated
    assert (fit.fixed_effects().estimate["a"][[3, 4]] == -np.inf).all()
    fit.save(tmp_path / "fit.json")
    for each in (fit, glmfit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(data), fit.fittedvalues)
        assert (each.predict(data)[data.a == 3] == 0).all()


def test_effects_are_those_of_ordinary_factors():
    fit, ordinary = both("y", "x", panel())
    effects, params = fit.fixed_effects().estimate, ordinary.params
    assert_allclose(effects["a"], params["Intercept"] + np.r_[0, params.filter(like="(a)")])
    assert_allclose(effects["b"], np.r_[0, params.filter(like="(b)")], atol=1e-12)


def test_sets_of_levels_that_only_zeros_connect():
    data = panel(1)
    first, early = data.a < 10, data.b < 3
    data.loc[first & ~early, "count"] = 0
    data = data[first | ~early]
    fit, ordinary = both("count", "x", data, "poisson")
    assert_same_slopes(fit, ordinary)
    assert_allclose(fit.predict(data), ordinary.fittedvalues, 1e-6)
    assert (fit.fittedvalues[first & ~early] == 0).all()


def test_a_slope_that_separates_only_with_the_effects():
    data = panel(2)
    data["s"] = data.z + data.b + ((data["count"] == 0) & (data.x > 0))
    data["inside"] = data.x * (data.a == 5)
    data.loc[data.a == 5, "count"] = 0
    with pytest.warns(glmfit.SeparationWarning):
        fit, ordinary = both("count", "x + s + inside", data, "poisson")
    assert_allclose(fit.params[1:], [-np.inf, np.nan])
    assert fit.separated == ["s", "inside"]
    assert_same_slopes(fit, ordinary)


def test_an_absorbed_slope_is_aliased_by_name():
    data = panel()
    with pytest.warns(glmfit.AliasingWarning, match="'z' is determined by the absorbed effects"):
        fit = glmfit.glm("y ~ z + x | a + b", data)
    assert fit.aliased == ["z"]
    assert_allclose(fit.predict(data), glmfit.glm("y ~ x | a + b", data).fittedvalues)
    assert fit.predict(data.assign(z=data.z + 1)).isna().all()
    assert fit.marginal_effects().estimate.isna().tolist() == [True, False]


@pytest.mark.parametrize("noise", [1e-4, 1e-5, 1e-6, 1e-7, 1e-9, 1e-11])
@pytest.mark.filterwarnings("ignore::glmfit.AliasingWarning")
def test_a_column_that_is_all_but_absorbed(noise):
    data = panel().assign(near=lambda d: d.z + d.b + noise * d.y)
    fit = glmfit.glm("count ~ near + x | a + b", data, "poisson")
    assert bool(fit.aliased) == (noise < 2e-6)
    same = glmfit.glm(f"count ~ {'' if fit.aliased else 'y + '}x | a + b", data, "poisson")
    assert_allclose(fit.tidy().loc["x"], same.tidy().loc["x"], 1e-6)
    assert_allclose(fit.fittedvalues, same.fittedvalues, 1e-4)


def test_small_binary_groups_point_to_strata():
    assert "strata(" in str(glmfit.logit("event ~ x | a", panel()).summary())
    assert "strata(" not in str(glmfit.logit("event ~ x | a", panel(periods=40)).summary())
    assert "strata(" not in str(glmfit.glm("count ~ x | a", panel(), "poisson").summary())


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "cluster", "groups": ["a", "b"]},
        {"survey": glmfit.Survey("w", clusters="w")},
        {"freq_weights": "w", "cov_type": "HC2"},
        {"subset": "x > -1", "link": "sqrt", "offset": "w"},
        {"link": "identity"},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")
def test_other_options(options):
    fit, ordinary = both("count", "x + f", panel(3, 12), "poisson", **options)
    assert_allclose(fit.params, ordinary.params[fit.params.index], 1e-5)
    assert_allclose(fit.deviance, ordinary.deviance, 1e-7)
    if "link" not in options and "groups" not in options:
        assert_allclose(fit.bse, ordinary.bse[fit.params.index], 1e-6)


def test_one_treated_cluster_has_no_robust_error():
    data = panel().assign(treated=lambda d: 1 * (d.a == 0) * (d.b > 2))
    fit, ordinary = both("y", "x + treated", data, cov_type="cluster", groups="a")
    assert fit.bse.isna().tolist() == [False, True]
    assert_same_slopes(fit, ordinary)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster", "CR2"])
@pytest.mark.parametrize("response", ["count", "event"])
def test_estimands_count_the_effects_errors(response, cov_type):
    groups = "a" if cov_type in ("cluster", "CR2") else None
    family = "poisson" if response == "count" else "binomial"
    fits = both(response, "x + f", panel(), family, cov_type=cov_type, groups=groups)
    for ask in (
        lambda fit: fit.marginal_effects(variables=["x", "f"]),
        lambda fit: fit.marginal_means("f", at={"b": 2}),
    ):
        assert_allclose(*(ask(fit)[["estimate", "std_error", "conf_low"]] for fit in fits), 1e-5)


def test_a_balanced_mean_weighs_numbered_levels_equally():
    fits = both("y", "x + f", panel().sample(frac=0.7, random_state=0))
    assert_allclose(*(fit.marginal_means("f", balanced=True) for fit in fits), 1e-6)


def test_nested_fits_are_compared():
    data = panel()
    small = glmfit.glm("y ~ x | a", data)
    fit, ordinary = both("y", "x + f", data)
    want = glmfit.anova(glmfit.glm("y ~ x + factor(a)", data), ordinary)
    assert_allclose(glmfit.anova(small, fit), want, 1e-6)
    with pytest.raises(glmfit.ModelError, match="not nested"):
        glmfit.anova(glmfit.glm("y ~ x | b", data), glmfit.glm("y ~ x + f | a", data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: glmfit.logit("event ~ x | a", d, penalty="firth"), "no penalty="),
        (lambda d: glmfit.glm("f ~ x | a", d.assign(f=d.b), "multinomial"), "single linear"),
        (lambda d: glmfit.path("y ~ x + f | a", d), "absorbed effects"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(glmfit.ModelError, match=message):
        call(panel())


def test_two_large_ordinary_factors_point_here():
    data = pd.DataFrame({"a": np.arange(30_000) // 2, "b": np.arange(30_000) % 15_000, "y": 1.0})
    with (
        pytest.warns(UserWarning, match=r"x \| factor\(a\) \+ factor\(b\)"),
        pytest.raises(glmfit.DataError, match="absorb"),
    ):
        glmfit.glm("y ~ factor(a) + factor(b)", data)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_mean_that_rests_on_the_clusters_own_effects_has_no_error_in_any_unit(unit):
    data = panel().assign(count=lambda d: unit * d["count"])
    for fit in both("count", "x + f", data, "poisson", cov_type="cluster", groups="a"):
        assert fit.marginal_means("f").std_error.isna().all()


def test_the_history_of_an_estimated_theta_ends_at_the_fit():
    data = panel()
    data["count"] *= 1 + 3 * (data.index % 5 == 0)
    last = glmfit.glm("count ~ x | a", data, "negative_binomial").history.iloc[-1]
    dummies = glmfit.glm("count ~ x + factor(a)", data, "negative_binomial")
    assert_allclose([last.llf, last.deviance], [dummies.llf, dummies.deviance], 1e-6)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_no_rows_have_no_predictions(cov_type):
    data = panel()
    found = glmfit.glm("y ~ x | a", data, cov_type=cov_type).predictions(data[:0])
    assert found.shape == (0, 4)


@pytest.mark.parametrize("cov_type", ["cluster", "CR2"])
def test_the_same_errors_are_unknown_as_with_ordinary_factors(cov_type):
    data = panel(periods=20)
    slopes = np.random.default_rng(1).normal(size=30)[data.a]  # which clustered errors show
    fits = both("y", "x", data.assign(y=data.y + slopes * data.x), cov_type=cov_type, groups="a")
    grid = np.linspace(-3, 3, 61)
    for ask in (
        lambda fit: fit.marginal_means(at={"x": grid}),
        lambda fit: fit.predictions(pd.DataFrame({"x": 3 * grid, "a": 3, "b": 2})),
    ):
        errors = []
        for fit in fits:
            with pytest.warns(glmfit.MissingErrorWarning, match="cluster's own intercept"):
                errors.append(ask(fit).std_error)
        assert 0 < errors[0].isna().sum() < len(grid)
        assert_allclose(*errors, 1e-5)


def test_a_loaded_model_says_why_it_has_no_errors(tmp_path):
    glmfit.glm("y ~ x + f | a", panel()).save(tmp_path / "fit.json")
    with pytest.warns(glmfit.MissingErrorWarning, match="training rows"):
        means = glmfit.load(tmp_path / "fit.json").marginal_means("f", data=panel())
    assert means.std_error.isna().all()


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_a_new_level_of_an_ordinary_factor_has_an_error(cov_type):
    fits = both("count", "x * f", panel(), "poisson", cov_type=cov_type)
    new = panel().head(3).assign(f=["u", "new", "v"])
    found, want = (fit.predictions(new, unseen="average") for fit in fits)
    assert_allclose(found, want, 1e-6, equal_nan=False)
