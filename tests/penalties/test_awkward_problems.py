"""Any elastic net that has an optimum reaches it, as judged by the KKT conditions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.optimize import linprog

import glmfit
from tests.support import seeds

# The derivative in η of a row's log-likelihood.
SCORES = {
    ("gaussian", "identity"): lambda y, eta: y - eta,
    ("gaussian", "log"): lambda y, eta: (y - np.exp(eta)) * np.exp(eta),
    ("binomial", "logit"): lambda y, eta: np.where(y, special.expit(-eta), -special.expit(eta)),
    ("binomial", "probit"): lambda y, eta: (
        (2 * y - 1) * np.exp(stats.norm.logpdf(eta) - special.log_ndtr((2 * y - 1) * eta))
    ),
    ("binomial", "cloglog"): lambda y, eta: np.where(
        y, 1 / special.exprel(np.exp(eta.clip(max=10))), -np.exp(eta)
    ),
    ("binomial", "cauchit"): lambda y, eta: (
        (2 * y - 1) * stats.cauchy.pdf(eta) / stats.cauchy.cdf((2 * y - 1) * eta)
    ),
    ("binomial", "log"): lambda y, eta: np.where(y, 1, -1 / np.expm1(-eta)),
    ("poisson", "log"): lambda y, eta: y - np.exp(eta),
    ("poisson", "identity"): lambda y, eta: y / eta - 1,
    ("poisson", "sqrt"): lambda y, eta: 2 * y / eta - 2 * eta,
    ("gamma", "log"): lambda y, eta: y * np.exp(-eta) - 1,
    ("gamma", "inverse"): lambda y, eta: 1 / eta - y,
    ("gamma", "identity"): lambda y, eta: (y - eta) / eta**2,
    ("inverse_gaussian", "log"): lambda y, eta: (y * np.exp(-eta) - 1) * np.exp(-eta),
    ("inverse_gaussian", "inverse_squared"): lambda y, eta: (eta**-0.5 - y) / 2,
    ("tweedie", "log"): lambda y, eta: (y - np.exp(eta)) * np.exp(-eta / 2),
    ("negative_binomial", "log"): lambda y, eta: (y - np.exp(eta)) / (1 + np.exp(eta) / 2),
}
FAMILIES = {"tweedie": glmfit.Tweedie(1.5), "negative_binomial": glmfit.NegativeBinomial(2)}
SHAPES = [(30, 8), (40, 120), (60, 200), (100, 100), (300, 30), (3000, 10), (6000, 40)]
# Where an optimum can lie on or next to the edge η = 0, the side of it that is allowed.
INWARD = {
    ("binomial", "log"): -1,
    ("poisson", "identity"): 1,
    ("poisson", "sqrt"): 1,
    ("inverse_gaussian", "inverse_squared"): 1,
}


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    model: tuple[str, str]
    penalty: glmfit.ElasticNet
    offset: np.ndarray | None = None


def awkward(seed):
    random = np.random.default_rng(seed)
    family, _ = model = list(SCORES)[seed % len(SCORES)]
    rows, columns = SHAPES[random.integers(len(SHAPES))]
    x, kind = random.normal(size=(rows, columns)), random.integers(5)
    if kind == 1:  # skewed
        x = np.exp(random.uniform(1, 3) * x)
    elif kind == 2:  # rare flags, and sparse amounts
        x = (random.random(x.shape) < 3 / rows) * np.exp(x * (np.arange(columns) % 2))
        x[random.integers(rows, size=columns), np.arange(columns)] = 1
    elif kind == 3:  # nearly collinear
        x = x[:, :3] @ random.normal(size=(3, columns)) + 10 ** random.uniform(-3, -1) * x
    elif kind == 4:  # in all sorts of units
        x = (x + 30 * random.normal(size=columns)) * 10 ** random.uniform(-2, 2, columns)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    mean = np.exp((z[:, :3] @ random.normal(0, 0.8, 3)).clip(-3, 3))
    y = {
        "gaussian": mean * random.lognormal(0, 0.3, rows),
        "binomial": np.r_[0, 1, random.poisson(0.7 * mean[2:]) > 0],
        "poisson": random.poisson(mean * random.choice([1, 1, 100])),
        "gamma": random.gamma(2, mean / 2),
        "inverse_gaussian": random.wald(mean, 3),
        "tweedie": random.gamma(random.poisson(mean), 1),
        "negative_binomial": random.poisson(random.gamma(2, 5 * mean)),
    }[family]
    if family in ("gaussian", "gamma", "inverse_gaussian", "tweedie") and model[1] == "log":
        y *= random.choice([1, 1, 0.05, 20])
    weights = random.lognormal(0, random.choice([0, 0, 1, 2]), rows)
    alpha, ratio = 10.0 ** random.choice([-1, -2, -3, -4, -6, -6]), random.choice([1, 1, 0.5, 0])
    penalty = glmfit.ElasticNet(alpha, ratio, standardize=random.random() < 0.75)
    offset = random.normal(0, random.choice([0, 0, 0, 1]), rows)
    return Problem(x, 1.0 * y, weights, model, penalty, offset)


def kkt_violation(problem, params):
    """The largest, for standardized columns and weights that sum to 1."""
    x, y, weights, model, penalty, offset = problem
    weights, eta = weights / weights.sum(), params[0] + x @ params[1:] + offset
    spread = np.sqrt(weights @ (x - weights @ x) ** 2)
    z = np.column_stack([np.ones(len(y)), (x - weights @ x) / spread])
    b, unit = params * np.r_[1, spread], np.r_[0, spread ** (penalty.standardize - 1.0)]
    l1 = penalty.alpha * penalty.l1_ratio * unit
    with np.errstate(all="ignore"):
        gradient = (weights * SCORES[model](y, eta)) @ z
    gradient -= penalty.alpha * (1 - penalty.l1_ratio) * unit**2 * b + l1 * np.sign(b)
    slack, gap = l1 * (b == 0), 0.0
    if model in INWARD:
        distance, normals = INWARD[model] * eta, INWARD[model] * z
        assert distance.min() > -1e-9
        near = distance < 1e-2
        push = multipliers(gradient, slack, normals[near], distance[near])
        gradient, gap = gradient + push @ normals[near], push @ distance[near]
    return max((abs(gradient) - slack).max(), gap)


def multipliers(gradient, slack, normals, distance):
    """How hard the edge pushes back on each row, so as to leave the least violation."""
    left = np.column_stack(
        [np.vstack([normals.T, -normals.T, distance]), -np.ones(2 * len(slack) + 1)]
    )
    right = 1e4 * np.r_[slack - gradient, slack + gradient, 0]  # above the solver's tolerance
    return linprog(np.r_[0 * distance, 1], left, right).x[:-1].clip(0) / 1e4


def fitted(problem):
    x, y, weights, (family, link), penalty, offset = problem
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return glmfit.glm(
        "y ~ .",
        data,
        FAMILIES.get(family, family),
        link=link,
        weights=weights,
        offset=offset,
        penalty=penalty,
    )


@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")
@pytest.mark.parametrize("seed", seeds(34))
def test_the_kkt_conditions_hold(seed):
    problem = awkward(seed)
    assert (
        kkt_violation(problem, fitted(problem).params.to_numpy())
        < 1e-7 + problem.penalty.alpha / 1e4
    )


@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")
@pytest.mark.parametrize("seed", [2564, 7287, 7834])
def test_no_barrier_biases_an_optimum_just_inside_the_edge(seed):
    problem = awkward(seed)
    assert kkt_violation(problem, fitted(problem).params.to_numpy()) < 1e-8


@pytest.mark.parametrize("seed", seeds(4))
def test_they_hold_all_along_a_path(seed):
    problem = awkward(10**6 + 5 * seed)
    x, y, weights, (family, link), penalty, offset = problem
    path = glmfit.path(
        "y ~ .",
        pd.DataFrame(x).add_prefix("x").assign(y=y),
        FAMILIES.get(family, family),
        np.geomspace(0.5, penalty.alpha, 12),
        penalty.l1_ratio,
        standardize=penalty.standardize,
        tol=1e-20,
        link=link,
        weights=weights,
        offset=offset,
    )
    for alpha, params in zip(path.alphas, path.params.to_numpy(), strict=True):
        here = problem._replace(penalty=replace(penalty, alpha=alpha))
        assert kkt_violation(here, params) < 1e-7 + alpha / 1e4


@pytest.mark.parametrize("seed", seeds(3))
def test_they_hold_for_several_classes(seed):
    x, y, weights, _, penalty, _ = awkward(len(SCORES) * seed)
    y, alpha = np.searchsorted(np.quantile(y, [0.3, 0.7]), y), penalty.alpha
    penalty = glmfit.ElasticNet(alpha, l1_ratio=0.5 if seed % 2 else 1)
    fit = fitted(Problem(x, y, weights, ("multinomial", None), penalty))
    weights = weights / weights.sum()
    centred = x - weights @ x
    spread = np.sqrt(weights @ centred**2)
    residuals = np.eye(3)[y] - fit.fittedvalues.to_numpy()
    assert abs(weights @ residuals).max() < 1e-7
    # Each class's own slopes are the differences in `params`, plus the shift that costs least.
    slopes = np.vstack([0 * spread, fit.params.to_numpy().reshape(2, -1)[:, 1:] * spread])
    gradient = (weights * residuals.T) @ centred / spread
    own = np.sign(gradient) * (abs(gradient) - alpha * penalty.l1_ratio).clip(0)
    if penalty.l1_ratio < 1:
        own /= alpha * (1 - penalty.l1_ratio)
        assert abs(own - own[0] - slopes).max() * alpha < 1e-7
    else:
        signs = np.sign(slopes - np.median(slopes, axis=0))
        assert max(abs(own).max(), abs((gradient - alpha * signs) * signs).max()) < 1e-7
