"""Absorbed fixed effects, against R's fixest and pyfixest: Poisson fits with clustered errors."""

import numpy as np
import pandas as pd

from benchmarks.designs import in_r
from benchmarks.harness import Race


def trade(seed, countries=100, years=20):
    """Flows between pairs of countries, some of which sign an agreement along the way."""
    random = np.random.default_rng(seed)
    i, j, t = np.indices((countries, countries, years)).reshape(3, -1)
    size = random.normal(0, 1.5, (countries, 1)) + random.normal(0, 0.2, (countries, years))
    affinity = random.normal(size=(countries, countries))
    agreement = t > random.integers(3 * years, size=affinity.shape)[i, j]
    mean = np.exp(size[i, t] + size[j, t] + affinity[i, j] + 0.3 * agreement)
    y = random.gamma(2, mean / 2) * (random.random(len(t)) > 0.15)
    columns = {"a": i * years + t, "b": j * years + t, "c": i * countries + j}
    return pd.DataFrame(columns | {"x0": 1.0 * agreement, "y": y})[i != j].reset_index(drop=True)


def jobs(seed, moving, workers=100_000, firms=10_000, years=20):
    """Each year, this share of the workers goes to a firm chosen at random."""
    random = np.random.default_rng(seed)
    spell = np.cumsum(random.random((workers, years)) < moving, axis=1)
    firm = np.take_along_axis(random.integers(firms, size=(workers, years + 1)), spell, 1).ravel()
    worker = np.arange(workers).repeat(years)
    effects = random.normal(0, 0.6, workers)[worker] + random.normal(0, 0.6, firms)[firm]
    x = random.normal(size=(3, len(firm))) + 0.3 * effects
    y = random.poisson(np.exp([0.3, -0.2, 0.1] @ x + effects))
    columns = {"a": worker, "c": firm, "y": y} | {f"x{k}": each for k, each in enumerate(x)}
    return pd.DataFrame(columns).sample(frac=1, random_state=seed, ignore_index=True)


def race(about, setup, formula):
    def ours(data):
        import glmfit

        options = {"cov_type": "cluster", "groups": "c"}
        return lambda: glmfit.glm(formula, data, "poisson", **options).bse["x0"]

    def pyfixest(data):
        import pyfixest as pf

        options = {"vcov": {"CRV1": "c"}, "ssc": pf.ssc(k_adj=False)}
        return lambda: pf.fepois(formula, data, **options).se()["x0"]

    call = f"fepois({formula}, d, ~c, ssc = ssc(K.adj = FALSE), nthreads = 0)"
    return Race(about, setup, {"glmfit": ours, "pyfixest": pyfixest} | in_r("fixest", call))


PANEL = "2 million rows, 100,000 workers and 10,000 firms"
RACES = {
    "gravity": race("198,000 rows, three factors, 13,900 levels", trade, "y ~ x0 | a + b + c"),
    "panel": race(PANEL, lambda seed: jobs(seed, 1), "y ~ x0 + x1 + x2 | a + c"),
    "few movers": race(
        f"{PANEL}; 1% move each year", lambda seed: jobs(seed, 0.01), "y ~ x0 + x1 + x2 | a + c"
    ),
}
