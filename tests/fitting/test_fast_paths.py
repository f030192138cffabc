"""Each fast path against a plain dense Newton fit, on awkward large data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import glmfit
from glmfit.design import Columns, Design, Layout, Rows, blocks
from glmfit.design.compiled import CompiledBlock
from glmfit.fitting import start
from glmfit.sklearn import GLMRegressor
from tests.support import seeds

ROWS = 40_000
FAMILIES = ["binomial", "poisson", "gamma", "multinomial"]
TROUBLES = ["rare flag", "sparse amount", "uneven weights", "heavy tail", "wide means"]


def awkward(seed, family, trouble):
    """The table, and its model matrix. It is sorted by the factor for every other seed."""
    random = np.random.default_rng([seed, FAMILIES.index(family), TROUBLES.index(trouble)])
    x = random.normal(size=(ROWS, 12))
    levels = 8 if family == "multinomial" else random.integers(66, 80)  # enough to be eliminated
    g, rare = random.integers(levels, size=ROWS), random.choice(ROWS, 24, replace=False)
    g = np.sort(g) if seed % 2 else g
    is_wide = trouble == "wide means" and family in ("poisson", "gamma")
    eta = 0.5 * x[:, 0] + random.uniform(-1, 16 if is_wide else 1, levels)[g]
    if trouble in ("rare flag", "sparse amount"):
        x[:, 1] = 0
        x[rare, 1] = 1 if trouble == "rare flag" else random.lognormal(0, 2, len(rare))
    if trouble == "heavy tail":
        x[:, 1] = random.lognormal(0, 2.5, ROWS)
    if family in ("poisson", "gamma"):
        y = random.gamma(2, np.exp(eta) / 2)
        y = random.poisson(y) if family == "poisson" else y
    else:
        slopes = [0, 1] if family == "binomial" else [0, 1, -1]
        y = (np.outer(eta, slopes) + random.gumbel(size=(ROWS, len(slopes)))).argmax(axis=1)
        y[rare[: len(slopes)]] = range(len(slopes))  # so that no class is separated
    w = random.lognormal(0, 2.5, ROWS) if trouble == "uneven weights" else np.ones(ROWS)
    data = pd.DataFrame(x).add_prefix("x").assign(g=pd.Categorical(g), y=y, w=w)
    return data, np.column_stack([np.ones(ROWS), x, np.eye(levels)[g, 1:]])


def row_terms(family, y, eta):
    """Each row's log-likelihood, score and curvature, with a last axis for the predictors."""
    if family in ("binomial", "multinomial"):
        log_p = special.log_softmax(np.pad(eta, [(0, 0), (1, 0)]), axis=1)
        p, unit = np.exp(log_p[:, 1:]), np.eye(log_p.shape[1])
        curvature = p[:, :, None] * (unit[1:, 1:] - p[:, None])
        return log_p[np.arange(len(y)), y], unit[y, 1:] - p, curvature
    y, mean = y[:, None], np.exp(eta)
    if family == "poisson":
        return (y * eta - mean)[:, 0], y - mean, mean[:, :, None]
    return (-y / mean - eta)[:, 0], y / mean - 1, (y / mean)[:, :, None]


def information(x, weights):
    each = range(weights.shape[1])
    return np.block([[x.T * weights[:, a, b] @ x for b in each] for a in each])


def dense_newton(family, x, data):
    """The coefficients, and their errors at a dispersion of 1."""
    y, w = data.y.to_numpy(), data.w.to_numpy()
    b = np.zeros((2 if family == "multinomial" else 1, x.shape[1]))
    if family in ("poisson", "gamma"):
        b[0] = np.linalg.solve(x.T @ x, x.T @ np.log(y + 0.5))
    for _ in range(100):
        value, score, curvature = row_terms(family, y, x @ b.T)
        score = (score.T * w @ x).ravel()
        step = np.linalg.solve(information(x, curvature * w[:, None, None]), score)
        decrement, step = score @ step, step.reshape(b.shape)
        while decrement > 1e-2 and not w @ (row_terms(family, y, x @ (b + step).T)[0] - value) > 0:
            step /= 2
        b += step
        if decrement < 1e-12:
            expected = np.ones_like(curvature) if family == "gamma" else curvature
            covariance = np.linalg.inv(information(x, expected * w[:, None, None]))
            return b.ravel(), np.sqrt(covariance.diagonal())
    raise AssertionError("The reference did not converge.")


def fitted(family, data):
    formula = "y ~ " + " + ".join(data.columns.drop(["y", "w"]))
    link = "log" if family == "gamma" else None
    return glmfit.glm(formula, data, family, link=link, weights="w", cov_type="classical")


@pytest.mark.parametrize("seed", seeds(20))
@pytest.mark.parametrize("has_factor", [True, False])
def test_the_fit_is_that_of_dense_newton(seed, has_factor):
    family, trouble = FAMILIES[seed // 5 % 4], TROUBLES[seed % 5]
    data, x = awkward(seed, family, trouble)
    if not has_factor:
        data, x = data.drop(columns="g"), x[:, :13]
    fit = fitted(family, data)
    with np.errstate(over="ignore", invalid="ignore"):
        b, errors = dense_newton(family, x, data)
    np.testing.assert_allclose((fit.params - b) / errors, 0, atol=1e-5)
    np.testing.assert_allclose(fit.bse, errors * np.sqrt(fit.scale), rtol=1e-5)
    assert fit.n_iter <= 25


@pytest.mark.parametrize("seed", seeds(4))
def test_a_sparse_matrix_fits_as_the_dense_one_does(seed):
    """Its entries are out of order and some are repeated. One column is full, and so is centred."""
    random, rows, columns = np.random.default_rng(seed), 4000, 200
    cells = random.integers(columns, size=(rows, 30))
    values = random.normal(size=cells.shape)
    cells[:, 0], values[:, 0] = 0, 50 + values[:, 0]
    x = sparse.csr_array((values.ravel(), cells.ravel(), 30 * np.arange(rows + 1)))
    assert x.nnz > 2 * blocks.SMALL_ENTRIES
    y, weights = random.poisson(np.exp(x[:, 1:9].sum(axis=1) / 4)), random.uniform(0, 2, rows)
    fits = [
        GLMRegressor("poisson", alpha=0.01 * (seed % 2), l1_ratio=1).fit(each, y, weights)
        for each in (x, x.toarray())
    ]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-9)

    # A wrong X'WX would only slow those fits.
    nothing = Columns([], slice(0, rows))
    block = Design(Layout.of_numbers(columns, True)).block(Rows(rows, nothing, nothing, sparse=x))
    dense = np.column_stack([np.ones(rows), x.toarray()])
    np.testing.assert_allclose(block.gram(weights), np.tril(dense.T * weights @ dense), atol=1e-7)


def test_the_sweep_takes_every_fast_path(monkeypatch):
    pilots, grams = [], []
    from_sample, gram = start._from_sample, CompiledBlock.gram

    def noting_pilot(likelihood):
        pilots.append((likelihood, from_sample(likelihood)))
        grams.clear()
        return pilots[-1][1]

    monkeypatch.setattr(start, "_from_sample", noting_pilot)
    monkeypatch.setattr(CompiledBlock, "gram", lambda own, w: grams.append(len(w)) or gram(own, w))
    fit = fitted("binomial", awkward(0, "binomial", "wide means")[0])
    likelihood, pilot = pilots[-1]
    assert pilot is not None
    assert 0 < sum(grams) < fit.n_iter * ROWS  # compiled, and reused between iterations
    assert likelihood.design.square_size < likelihood.design.size  # the factor is eliminated
