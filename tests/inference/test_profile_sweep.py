"""Profile intervals of small, nearly separated fits, against plain refits at each end."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit, log_ndtr

import glmfit
from tests.support import seeds


def tame_exp(eta):
    """e^η and two derivatives, going on as a parabola where no optimum has any row."""
    z, beyond = np.exp(np.minimum(eta, 12)), np.maximum(eta - 12, 0)
    return np.array([z * (1 + beyond + beyond**2 / 2), z * (1 + beyond), z])


def logit(y, eta):
    return -log_expit((2 * y - 1) * eta), expit(eta) - y, expit(eta) * expit(-eta)


def probit(y, eta):
    u = (2 * y - 1) * eta
    ratio = np.exp(stats.norm.logpdf(u) - log_ndtr(u))
    return -log_ndtr(u), (1 - 2 * y) * ratio, (ratio * (ratio + u)).clip(0, 1)


def cloglog(y, eta):
    z = np.exp(eta.clip(-40, 6))
    ratio = z / np.expm1(z)
    event = [-np.log(-np.expm1(-z)) - np.minimum(eta + 40, 0), -ratio, ratio * (ratio + z - 1)]
    return np.where(y == 1, event, tame_exp(eta))


def poisson(y, eta):
    return tame_exp(eta) - [y * eta, y, 0 * y]


def gamma(y, eta):
    return tame_exp(np.log(y) - eta) * [[1], [-1], [1]] + [eta, 1 + 0 * y, 0 * y]


MODELS = [  # with each row's loss, and its two derivatives
    ("binomial", "logit", logit),
    ("binomial", "probit", probit),
    ("binomial", "cloglog", cloglog),
    ("poisson", "log", poisson),
    ("gamma", "log", gamma),
]


def least_loss(rows, y, x, offset):
    """By Levenberg and Marquardt's method, from zero."""
    x = np.linalg.qr(x)[0]
    eta, damping = offset - x @ (x.T @ offset), 1.0
    loss, slope, curve = rows(y, eta)
    for _ in range(5000):
        step = np.linalg.lstsq(x.T * (curve + damping) @ x, x.T @ slope, rcond=None)[0]
        trial = rows(y, eta - x @ step)
        if trial[0].sum() < loss.sum():
            eta, (loss, slope, curve), damping = eta - x @ step, trial, damping / 4
        elif damping > 1e6:
            break
        else:
            damping = max(8 * damping, 1e-30)
    return loss.sum()


@pytest.mark.parametrize("seed", [*seeds(10), 272, 2122, 3796])  # steep sides, and a flat top
def test_the_deviance_has_risen_by_the_quantile_at_each_end(seed):
    random, (family, link, rows) = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    n = random.choice([25, 40, 70])
    x, z, flag = random.standard_t(2, n), random.lognormal(0, 1, n), random.permutation(n) < 4
    eta = np.tanh(x) + 0.5 * np.log(z) + flag - random.choice([0, 1.5])
    y = {
        "binomial": random.binomial(1, expit(eta)),
        "poisson": random.poisson(np.exp(eta)),
        "gamma": random.gamma(1, np.exp(eta)),
    }[family]
    y[:2] = (1, 0) if family != "gamma" else y[:2]
    formula = "y ~ x + flag + " + random.choice(["z", "poly(z, 2)", "ns(z, df=3)"])
    with warnings.catch_warnings(action="ignore", category=glmfit.SeparationWarning):
        data = pd.DataFrame({"y": y, "x": x, "z": z, "flag": flag})
        fit = glmfit.glm(formula, data, family, link=link)
    ends, columns = fit.conf_int(method="profile").to_numpy(), fit.model_matrix().to_numpy(float)

    least = least_loss(rows, y, columns, np.zeros(n))
    for j, end in zip(*np.nonzero(~np.isinf(ends)), strict=True):
        held = least_loss(rows, y, np.delete(columns, j, axis=1), ends[j, end] * columns[:, j])
        assert 2 * (held - least) / fit.scale == pytest.approx(stats.chi2.isf(0.05, 1), abs=1e-3)
