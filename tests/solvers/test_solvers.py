import numpy as np
import pytest
from scipy.special import expit

import glmfit
from glmfit import IRLS, ConvergenceError, GradientAscent, Newton
from tests.support import assert_close, assert_same_fit, dataset

SOLVERS = ["irls", "newton", "gradient"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("start", [5, -30, 300])
def test_a_far_start_converges(solver, start):
    fit = glmfit.logit("y ~ 1", {"y": [1] * 10 + [0] * 5}, start=[start], solver=solver)
    assert_close(fit.params, np.log(2), 1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("times", "plus"), [(1e15, 0), (1e-15, 0), (1, 1e9), (1e200, 0)])
def test_the_scale_of_a_column_is_irrelevant(d, solver, times, plus):
    plain = glmfit.logit("y ~ x", d, solver=solver)
    fit = glmfit.logit("y ~ x", d.assign(x=d.x * times + plus), solver=solver)
    assert_close(fit.params["x"] * times, plain.params["x"], 1e-9)
    assert_close(fit.deviance, plain.deviance, 1e-9)
    assert (fit.aliased, fit.separated) == ([], [])


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("gamma", None), ("gamma", "identity"), ("inverse_gaussian", "log")],
)
def test_the_scale_of_the_response_is_irrelevant(family, link, scale):
    trees = dataset("trees")
    plain, fit = (
        glmfit.glm("volume ~ girth", trees.assign(volume=trees.volume * k), family, link=link)
        for k in (1, scale)
    )
    assert_close(fit.tvalues["girth"], plain.tvalues["girth"])


@pytest.mark.parametrize("solver", ["newton", "gradient"])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("y", "binomial", "probit"),
        ("y", "binomial", "cauchit"),
        ("cost", "gamma", None),
        ("cost", "gaussian", "log"),
        ("over", "negative_binomial", None),
        ("count", "poisson", "sqrt"),
    ],
)
def test_solvers_agree_under_any_link(data, solver, response, family, link):
    fits = (
        glmfit.glm(f"{response} ~ x + z + h", data, family, link=link, solver=s)
        for s in (solver, "irls")
    )
    assert_same_fit(*fits)


def test_history_has_a_row_for_each_iteration(births):
    fit = glmfit.logit("low ~ age + lwt", births)
    history = fit.history
    assert len(history) == fit.n_iter
    assert (history["llf"].diff().dropna() >= 0).all()
    assert_close(history.iloc[-1], [fit.llf, fit.deviance, *fit.params], 1e-12)
    x, b = (
        np.column_stack([np.ones(len(births)), births.age, births.lwt]),
        history.iloc[0, 2:].to_numpy(),
    )
    assert_close(history["llf"].iloc[0], births.low @ (x @ b) - np.logaddexp(0, x @ b).sum())


@pytest.mark.parametrize("start", [None, [1.0, -1.0]])
def test_a_learning_rate_gives_the_textbook_rule(d, start):
    x, theta, path = np.column_stack([np.ones(10), d.x]), np.array(start or [0.0, 0.0]), []
    while not path or np.linalg.norm(step) >= 1e-6:  # noqa: F821
        step = 0.01 * x.T @ (d.y - expit(x @ theta))
        path.append(theta := theta + step)
    fit = glmfit.logit("y ~ x", d, solver=GradientAscent(learning_rate=0.01, tol=1e-6), start=start)
    assert_close(fit.history[["Intercept", "x"]], path, 1e-10, 1e-14)
    assert_close(fit.params, theta, 1e-10)


def test_stopping_short_is_reported(d):
    fit = glmfit.logit("y ~ x", d, solver=GradientAscent(learning_rate=0.001, tol=1e-3))
    assert "short of the maximum" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("rate", [None, 0.005])
def test_batches_are_seeded_and_reach_the_optimum(d, rate):
    first, again, other = (
        glmfit.logit("y ~ x", d, solver=GradientAscent(rate, 3, seed, max_iter=20_000))
        for seed in (1, 1, 2)
    )
    assert first.history.equals(again.history)
    assert not first.history.head(1).equals(other.history.head(1))
    assert_close(first.params, glmfit.logit("y ~ x", d).params, 1e-5)


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (IRLS(max_iter=2), "max_iter"),
        (Newton(max_iter=2), "max_iter"),
        (GradientAscent(max_iter=2), "max_iter"),
        (GradientAscent(batch_size=4, max_iter=2), "max_iter"),
        (GradientAscent(learning_rate=1e-4, max_iter=2), "max_iter"),
        (GradientAscent(learning_rate=5.0), "overshoots"),
    ],
)
def test_failure_raises_with_the_history(d, solver, message):
    with pytest.raises(ConvergenceError, match=message) as raised:
        glmfit.logit("y ~ x", d, solver=solver)
    assert list(raised.value.history) == ["llf", "deviance", "Intercept", "x"]
    assert len(raised.value.history) == 2 or solver.max_iter > 2


def test_textbook_ascent_on_separated_data_names_the_cause():
    with pytest.raises(ConvergenceError, match="separated"):
        glmfit.logit(
            "y ~ x",
            {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]},
            solver=GradientAscent(0.1, max_iter=500),
        )


def test_bad_settings_are_refused(d):
    for make in (
        lambda: IRLS(tol=-1),
        lambda: Newton(max_iter=0),
        lambda: GradientAscent(learning_rate=0),
        lambda: GradientAscent(batch_size=1.5),
        lambda: glmfit.logit("y ~ x", d, solver="bfgs"),
        lambda: glmfit.logit("y ~ x", d, start=[0]),
    ):
        with pytest.raises(glmfit.ModelError):
            make()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "L-BFGS"),
        ({"learning_rate": 0.01}, "gradient ascent"),
        ({"batch_size": 50}, "stochastic gradient ascent"),
    ],
)
def test_the_summary_names_the_gradient_method_used(births, options, name):
    fit = glmfit.logit("low ~ smoke", births, solver=glmfit.GradientAscent(**options))
    assert f"  {name}, converged" in str(fit.summary())
