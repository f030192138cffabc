"""Screening changes the work of a wide path, and never its result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import glmfit
from glmfit.fitting import NotConvergedError
from glmfit.penalties.elastic_net.path import PathSolver
from glmfit.penalties.elastic_net.screening import Forecast
from tests.penalties.test_net import assert_optimal
from tests.support import assert_close

MEANS = {"binomial": expit, "poisson": np.exp, "gaussian": lambda eta: eta}


def wide(family="binomial", rows=250, columns=1200, seed=0):
    """Neighbouring columns are alike, so that they often take each other's place."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns + 3))
    x = x[:, 3:] + x[:, 2:-1] + x[:, 1:-2] + 10 * random.normal(size=columns)
    eta = (x - x.mean(axis=0))[:, ::100] @ random.normal(0, 0.2, len(x[0, ::100]))
    y = random.poisson(np.exp(eta / 2))
    y = {"binomial": y > 0, "multinomial": y.clip(0, 2), "ordinal": y.clip(0, 2)}.get(family, y)
    return pd.DataFrame(x).add_prefix("x").assign(y=1.0 * y)


def matrix(data):
    return np.column_stack([np.ones(len(data)), data.drop(columns="y")])


@pytest.mark.parametrize("is_misled", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_every_alpha_is_optimal(seed, is_misled, monkeypatch):
    if is_misled:  # no score is expected to grow
        monkeypatch.setattr(
            Forecast, "score_after", lambda forecast, steps: 0 * forecast.last.score
        )
    family, ratio = list(MEANS)[seed % 3], [1, 0.6][seed % 2]
    data = wide(family, seed=seed)
    x, weights = matrix(data), np.random.default_rng(seed).uniform(0.5, 2, len(data))
    path = glmfit.path("y ~ .", data, family, l1_ratio=ratio, weights=weights, tol=1e-20)
    for alpha, b in zip(path.alphas, path.params.to_numpy(), strict=True):
        assert_optimal(x, weights, data.y.to_numpy() - MEANS[family](x @ b), b, alpha, ratio)


def test_the_default_tolerance_is_close_in_the_objective():
    data = wide()
    x, y = matrix(data), data.y.to_numpy()

    def objective(path):
        eta, slopes = path.params.to_numpy() @ x.T, abs(path.params.to_numpy()) @ x.std(axis=0)
        return (np.logaddexp(0, eta) - y * eta).mean(axis=1) + path.alphas * slopes

    usual, exact = (glmfit.path("y ~ .", data, "binomial", tol=tol) for tol in (None, 1e-20))
    assert_close(objective(usual), objective(exact), 0, 1e-6)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "ordinal"])
def test_uneven_alphas_with_factors_hold_the_single_fits(family):
    data = wide(family, 400, 700)
    data["g"], data["h"] = (pd.Categorical(np.arange(400) % levels) for levels in (80, 3))
    alphas = [0.05, 9, 0.049, 0.049, 0.1, 0.03, 0.048, 0.031]
    path = glmfit.path("y ~ . + h:x1", data, family, alphas, 0.9, tol=1e-20)
    for alpha, b in zip(alphas, path.params.to_numpy(), strict=True):
        single = glmfit.glm("y ~ . + h:x1", data, family, penalty=glmfit.ElasticNet(alpha, 0.9))
        assert_close(b, single.params, atol=1e-7)


@pytest.mark.parametrize(
    "holder",
    [
        lambda data: data.astype("float32"),
        lambda data: data.astype(dict.fromkeys(data.columns[::3], "int16")),
        lambda data: pd.concat([data[:5].assign(x7=np.nan), data]),
        pl.from_pandas,
        lambda data: pl.from_pandas(data).lazy(),
    ],
)
def test_every_holder_gives_the_same_path(holder):
    data, alphas = wide().round(), np.geomspace(0.12, 0.04, 12)
    plain, held = (
        glmfit.path("y ~ .", each, "binomial", alphas, tol=1e-20) for each in (data, holder(data))
    )
    assert_close(held.params, plain.params, atol=1e-7)
    assert_close(held.deviance, plain.deviance)


def test_cross_validation_keeps_every_alpha_before_one_that_fails(monkeypatch):
    alphas, solve = np.geomspace(0.12, 0.06, 12), PathSolver._solve

    def failing(solver, forecast, alpha, tol):
        if alpha < alphas[8]:
            raise NotConvergedError("No.", solver.history)
        return solve(solver, forecast, alpha, tol)

    monkeypatch.setattr(PathSolver, "_solve", failing)
    fit = glmfit.logit("y ~ .", wide(), penalty=glmfit.ElasticNetCV(alphas=alphas))
    assert np.isfinite(fit.cross_validation.table["deviance"]).tolist() == [True] * 9 + [False] * 3
