"""Random small designs, against the same model with ordinary factors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmfit
from tests.support import seeds

FAMILIES = [
    ("gaussian", None),
    ("poisson", None),
    ("binomial", None),
    ("binomial", "probit"),
    ("gamma", "log"),
    ("negative_binomial", None),
    ("gamma", None),
]
ERRORS = ["classical", "HC1", "HC3", "cluster", "CR2"]


def problem(seed):
    """Sparse enough for levels to be disconnected, and for some to be predicted perfectly."""
    random = np.random.default_rng(seed)
    (family, link), cov_type = FAMILIES[seed % len(FAMILIES)], ERRORS[seed % len(ERRORS)]
    n, factors = random.integers(120, 250), "abc"[: random.integers(1, 4)]
    k = random.choice([7, 25])
    a = random.integers(random.choice([5, 15, 30, 60]), size=n)
    data = pd.DataFrame(
        {
            "a": a,
            "b": np.where(
                random.random(n) < random.choice([0.05, 1]), random.integers(k, size=n), a % k
            ),
            "c": random.integers(4, size=n),
            "x": random.normal(size=n) * 10.0 ** random.integers(-3, 4),
            "f": random.choice(list("uvw"), n),
            "w": random.choice([0, 1, 2], n, p=[0.05, 0.7, 0.25]) ** random.integers(2),
            "site": a // 2 if random.random() < 0.5 else random.integers(15, size=n),
            "o": random.normal(0, 0.01, n),
        }
    )
    eta = random.normal(0, 0.8, 60)[a] + 0.7 * data.b / k + 0.4 * data.x / data.x.std() - 0.7
    data["y"] = {
        "gaussian": lambda: eta + random.normal(size=n),
        "poisson": lambda: random.poisson(np.exp(eta)),
        "negative_binomial": lambda: random.poisson(np.exp(eta + 1) * random.gamma(1, 1, n)),
        "binomial": lambda: random.binomial(1, expit(eta)),
        "gamma": lambda: random.gamma(5, np.exp(eta / 3) / 5),
    }[family]()
    data["x"] += data.x.std() * random.choice([0, 100])
    terms = "x + f + offset(o)" + random.choice(["", " + I(a^2)"], p=[0.8, 0.2])
    options = {"link": link, "weights": "w", "cov_type": cov_type}
    options["groups"] = "site" if cov_type in ("cluster", "CR2") else None
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        ordinary = " + ".join(f"factor({name})" for name in factors)
        return data, [
            glmfit.glm(formula, data, family, **options)
            for formula in (f"y ~ {terms} | {' + '.join(factors)}", f"y ~ {ordinary} + {terms}")
        ]


def by_width(tidy):
    """An interval's end may lie next to 0, where its relative error says nothing."""
    return tidy.assign(
        conf_low=tidy.estimate - tidy.conf_low, conf_high=tidy.conf_high - tidy.estimate
    )


@pytest.mark.parametrize("seed", [*seeds(14), 2747])  # in which every row is separated
def test_the_fit_is_that_of_ordinary_factors(seed):
    data, (fit, ordinary) = problem(seed)
    tidy = ordinary.tidy().loc[fit.params.index]
    assert_allclose(fit.params, tidy.estimate, 1e-6, 1e-9)
    known = tidy.std_error.notna()
    assert_allclose(by_width(fit.tidy())[known], by_width(tidy)[known], 1e-5, 1e-9)
    measures = fit.glance().columns.drop("n_iter")
    assert_allclose(fit.glance()[measures], ordinary.glance()[measures], 1e-6)
    counted = data.w > 0
    assert_allclose(fit.fittedvalues[counted], ordinary.fittedvalues[counted], 1e-5, 1e-8)
    assert_allclose(fit.predict(data)[counted], fit.fittedvalues[counted], 1e-7, 1e-9)
    assert_allclose(fit.augment().hat, ordinary.augment().hat, 1e-5, 1e-8)

    shuffled = data.assign(b=data.b.to_numpy()[::-1], a=np.roll(data.a, 1))
    got, want = (each.predict(shuffled, "link") for each in (fit, ordinary))
    assert np.isfinite(got).tolist() == np.isfinite(want).tolist()
    assert_allclose(got[np.isfinite(got)], want[np.isfinite(got)], 1e-5, 1e-6)
