"""Data and checks that several test files share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

REFERENCE = Path(__file__).parent / "reference"


def dataset(name):
    return pd.read_csv(REFERENCE / "data" / f"{name}.csv")


def ten_rows():
    """The logistic slope of y on x is 0.5437."""
    return pd.DataFrame(
        {
            "x": np.arange(1, 11),
            "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1],
            "c": [1, 0, 3, 2, 6, 4, 9, 7, 15, 12],
            "e": [1, 2, 1, 3, 2, 4, 3, 5, 4, 6],
        }
    )


def simulated(rows, seed=0, levels=4):
    """Predictors of every kind, and a response for each kind of family."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=rows), random.uniform(1, 5, rows)
    g, h = random.integers(levels, size=rows), random.integers(3, size=rows)
    eta = 0.6 * x - 0.2 * z + random.normal(0, 0.3, levels)[g] + 0.2 * h
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "k": random.integers(1, 30, rows),
            "g": np.array([f"g{level:04}" for level in range(levels)])[g],
            "h": np.array(["u", "v", "w"])[h],
            "w": random.integers(1, 4, rows),
            "y": (random.random(rows) < expit(eta)).astype(int),
            "count": random.poisson(np.exp(eta + 1)),
            "over": random.poisson(np.exp(eta + 1) * random.gamma(2, 0.5, rows)),
            "cost": random.gamma(3, np.exp(eta) / 3),
            "value": eta + random.normal(size=rows),
            "grade": np.digitize(eta + random.logistic(size=rows), [-1, 0, 1]),
        }
    )


def assert_close(got, want, rtol=1e-6, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol, atol)


def assert_same_fit(got, want, rtol=1e-6, names=True):
    if names:
        assert list(got.params.index) == list(want.params.index)
    for name in ("params", "bse", "deviance"):
        assert_close(getattr(got, name), getattr(want, name), rtol, 1e-12)


def seeds(count):
    """A few seeds for a sweep. GLMFIT_SEEDS=100:1100 runs those instead."""
    first, _, last = os.environ.get("GLMFIT_SEEDS", f"0:{count}").partition(":")
    return range(int(first), int(last))
