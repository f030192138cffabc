"""Boundaries, starts, theta and Firth's penalty."""

import numpy as np
import pytest
from scipy import optimize, stats

import glmfit
from glmfit import BoundaryWarning
from tests.support import assert_close, assert_same_fit, dataset, simulated


def test_gamma_with_the_inverse_link_needs_no_start():
    fit = glmfit.glm("y ~ x", {"x": range(1, 7), "y": [1, 1, 1, 2, 50, 3]}, "gamma")
    assert_close(fit.params, [0.40300127, -0.06161019])


@pytest.mark.parametrize("solver", ["irls", "newton", "gradient"])
def test_log_binomial_on_the_boundary(solver):
    x, y = np.arange(1, 11), np.array([0, 0, 0, 1, 0, 1, 1, 1, 1, 1])
    with pytest.warns(BoundaryWarning):
        fit = glmfit.logit("y ~ x", {"x": x, "y": y}, link="log", solver=solver)
    slope = optimize.brentq(
        lambda b: (x - 10) @ y - ((x - 10) / np.expm1(-b * (x - 10) + y)) @ (1 - y),
        0.01,
        2,
        xtol=1e-14,
    )
    assert_close(fit.params, [-10 * slope, slope])
    assert "boundary" in str(fit.summary())


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_identity_poisson_on_the_boundary(repeats):
    x, y = np.tile(np.arange(6), repeats), np.tile([0, 0, 1, 4, 6, 9], repeats)
    with pytest.warns(BoundaryWarning):
        fit = glmfit.glm("y ~ x", {"x": x, "y": y}, "poisson", link="identity")
    assert_close(fit.params, [0, y.sum() / x.sum()], atol=1e-7)


def test_boundary_and_separation_together(data):
    data["y"] = np.select([data.h == "v", data.h == "w"], [0, 1], data.y)
    with pytest.warns(BoundaryWarning), pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.logit("y ~ h", data, link="log")
    assert_close(fit.fittedvalues, data.groupby("h").y.transform("mean"), atol=1e-7)


def test_an_offset_that_puts_the_usual_start_out_of_bounds(data):
    fit = glmfit.glm("cost ~ z", data, "gamma", link="identity", offset=-20 * data.z)
    assert_close(
        fit.params - [0, 20], glmfit.glm("cost ~ z", data, "gamma", link="identity").params
    )


def test_an_impossible_model_is_explained(data):
    with pytest.raises(glmfit.DataError, match="Add an intercept"):
        glmfit.glm("cost ~ 0 + x", data, "gamma", link="identity")


@pytest.mark.parametrize("order", ["y", "g", "x"])
def test_sorted_large_data(order):
    data = simulated(120_000, levels=40)
    assert_same_fit(
        glmfit.logit("y ~ x + g", data.sort_values(order)), glmfit.logit("y ~ x + g", data)
    )


def test_an_outlier_that_a_sample_misses():
    data = simulated(200_000)
    data.loc[77_777, ["x", "count"]] = 5000, 0
    fit = glmfit.glm("count ~ x + g", data, "poisson")
    assert_close(fit.resid_response @ data.x / len(data), 0, atol=1e-9)


def test_theta_maximizes_the_likelihood():
    data = simulated(40_000)
    fit = glmfit.glm("over ~ x + g", data, "negative_binomial", weights="w")

    def llf(theta):
        return data.w @ stats.nbinom.logpmf(data.over, theta, theta / (theta + fit.fittedvalues))

    assert_close([fit.llf, fit.history["llf"].iloc[-1]], llf(fit.theta), 1e-10)
    assert llf(fit.theta) > max(llf(fit.theta * 1.0001), llf(fit.theta / 1.0001))


def test_underdispersed_counts_give_the_poisson_limit():
    data = {"x": range(8), "y": [3, 3, 4, 4, 4, 5, 5, 5]}
    with pytest.warns(BoundaryWarning, match="theta is infinite"):
        fit = glmfit.glm("y ~ x", data, "negative_binomial")
    assert fit.theta == np.inf
    assert_same_fit(fit, glmfit.glm("y ~ x", data, "poisson"))


@pytest.mark.parametrize("solver", ["irls", "gradient"])
def test_firth_adds_a_half_to_each_cell(solver):
    data = {"g": ["a", "b", "c"], "s": [0, 3, 7], "f": [5, 4, 0]}
    fit = glmfit.logit("cbind(s, f) ~ 0 + g", data, penalty="firth", solver=solver)
    assert_close(fit.params, np.log([0.5 / 5.5, 3.5 / 4.5, 7.5 / 0.5]))
    assert_close(
        glmfit.glm("s ~ 0 + g", data, "poisson", penalty="firth", solver=solver).params,
        np.log([0.5, 3.5, 7.5]),
    )


def test_firth_with_many_small_levels():
    data = simulated(4000, levels=1500)
    fit = glmfit.logit("y ~ g", data, penalty="firth")
    groups = data.groupby("g").y
    assert_close(fit.fittedvalues, (groups.transform("sum") + 0.5) / (groups.transform("size") + 1))


def test_firth_profile_intervals_are_roots_of_the_penalized_likelihood():
    data = dataset("endometrial")
    fit = glmfit.logit("hg ~ nv + pul + eh", data, penalty="firth")
    x = np.column_stack([np.ones(len(data)), data.nv, data.pul, data.eh])

    def loss(b):
        eta = x @ b
        information = x.T * stats.logistic.pdf(eta) @ x
        return 2 * (np.logaddexp(0, eta).sum() - data.hg @ eta) - np.linalg.slogdet(information)[1]

    for end in fit.conf_int(method="profile").loc["nv"]:
        held = optimize.minimize(
            lambda b, end=end: loss(np.insert(b, 1, end)),
            fit.params.drop("nv"),
            method="Nelder-Mead",
            tol=1e-10,
        )
        assert_close(held.fun - loss(fit.params.to_numpy()), 3.841458821)


def test_firth_is_refused_where_it_does_not_apply(data):
    with pytest.raises(glmfit.ModelError, match="fixed dispersion"):
        glmfit.glm("value ~ x", data, penalty="firth")


def test_a_whole_level_on_the_boundary():
    data = {"x": range(1, 7), "g": list("ababab"), "y": [1, 0, 2, 0, 1, 0]}
    with pytest.warns(BoundaryWarning):
        fit = glmfit.glm("y ~ x + g", data, "poisson", link="identity")
    assert_close(fit.fittedvalues, [4 / 3, 0] * 3, atol=1e-6)


@pytest.mark.parametrize("solver", ["irls", "newton", "gradient"])
def test_a_mean_that_the_link_only_approaches_is_no_optimum(d, solver):
    floored = glmfit.Link("floored", inverse=lambda eta: 0.25 + 0.75 / (1 + np.exp(-eta)))
    with pytest.raises(glmfit.ConvergenceError):
        glmfit.logit("y ~ x", d, link=floored, solver=solver)
    with pytest.raises(glmfit.ConvergenceError):
        glmfit.glm("I(c - 3) ~ I(x > 4)", d, link="log", solver=solver)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_means_of_many_magnitudes_take_few_iterations(unit):
    random = np.random.default_rng(0)
    codes = {name: random.integers(40, size=4000) for name in "abc"}
    eta = sum(random.normal(0, 2.5, 40)[code] for code in codes.values())
    y = unit * random.gamma(2, np.exp(eta) / 2)
    fit = glmfit.glm("y ~ C(a) + C(b) + C(c)", {**codes, "y": y}, "poisson")
    for code in codes.values():
        assert_close(np.bincount(code, fit.fittedvalues), np.bincount(code, y))
    assert fit.n_iter <= 10


@pytest.mark.parametrize("start", [None, [1, 0]])
def test_a_step_does_not_fling_a_small_group_far_past_its_mean(start):
    data = {"g": ["a"] * 4000 + ["b"] * 4, "y": [2, 4] * 2000 + [9000] * 4}
    fit = glmfit.glm("y ~ g", data, "gamma", link="log", start=start)
    assert_close(fit.params, np.log([3, 3000]))
    assert fit.n_iter <= 15


@pytest.mark.parametrize(("family", "most"), [("poisson", 3), ("gamma", 5)])
def test_weak_effects_lose_nothing_to_a_start_from_the_responses(family, most):
    random = np.random.default_rng(0)
    x = random.normal(size=500)
    y = random.gamma(1, 5 * np.exp(0.1 * x))
    fit = glmfit.glm("y ~ x", {"x": x, "y": np.ceil(y)}, family, link="log")
    assert fit.history["deviance"].iloc[0] < fit.deviance * (1 + 1e-6)
    assert fit.n_iter <= most
