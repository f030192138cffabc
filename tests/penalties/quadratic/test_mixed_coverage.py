"""95% intervals cover at about 95%. GLMFIT_SEEDS=0:500 narrows the margin.

Running this module prints the coverage and its Monte Carlo error, for any number of groups given.
"""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import glmfit
from tests.support import seeds

GROUPS, SIZE, SD = 40, 8, 0.9
DRAWS = {
    "gaussian": lambda r, eta: r.normal(eta),
    "binomial": lambda r, eta: r.binomial(1, expit(eta)),
    "poisson": lambda r, eta: r.poisson(np.exp(eta)),
}


def hits(family, seed, groups=GROUPS):
    """Of the slopes within and between groups, the standard deviation, and the groups' means."""
    random = np.random.default_rng(seed)
    g = np.append(np.arange(groups), random.integers(groups, size=groups * (SIZE - 1)))
    data = pd.DataFrame({"g": g, "x": random.normal(size=len(g)), "arm": g % 2})
    eta = 0.5 * data.x - 0.4 * data.arm + random.normal(0, SD, groups)[g]
    fit = glmfit.glm("y ~ x + arm + (1 | g)", data.assign(y=DRAWS[family](random, eta)), family)

    def covers(table, truth):
        return ((table.conf_low <= truth) & (truth <= table.conf_high)).to_numpy()

    means = covers(fit.predictions(data[:groups], "link"), eta[:groups]).mean()
    return [*covers(fit.tidy()[1:], [0.5, -0.4]), *covers(fit.variance_components(), SD), means]


@pytest.mark.parametrize("family", DRAWS)
def test_intervals_cover(family):
    found = np.array([hits(family, seed) for seed in seeds(10)], float)
    # A fair sample of a coverage between 93% and 96%.
    least, most = stats.binom.ppf([1e-3, 1 - 1e-3], len(found), [0.93, 0.96])
    assert least <= found.sum(axis=0).min() <= found.sum(axis=0).max() <= most, found.mean(axis=0)


if __name__ == "__main__":
    for family in DRAWS:
        found = [hits(family, seed, *map(int, sys.argv[1:])) for seed in seeds(10)]
        table = pd.DataFrame(found, columns=["within", "between", "sd", "means"], dtype=float)
        print(family, 100 * table.agg(["mean", "sem"]).round(4), sep="\n")
