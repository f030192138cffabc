"""95% intervals cover at about 95%. GLMFIT_SEEDS=0:500 narrows the margin."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import glmfit
from tests.support import seeds

GROUPS, SIZE, SD = 40, 8, 0.9
DRAWS = {
    "gaussian": lambda r, eta: r.normal(eta),
    "binomial": lambda r, eta: r.binomial(1, expit(eta)),
    "poisson": lambda r, eta: r.poisson(np.exp(eta)),
}


def hits(family, seed):
    """Of the slopes within and between groups, the standard deviation, and the groups' means."""
    random = np.random.default_rng(seed)
    g = np.append(np.arange(GROUPS), random.integers(GROUPS, size=GROUPS * (SIZE - 1)))
    data = pd.DataFrame({"g": g, "x": random.normal(size=len(g)), "arm": g % 2})
    eta = 0.5 * data.x - 0.4 * data.arm + random.normal(0, SD, GROUPS)[g]
    fit = glmfit.glm("y ~ x + arm + (1 | g)", data.assign(y=DRAWS[family](random, eta)), family)

    def covers(table, truth):
        return ((table.conf_low <= truth) & (truth <= table.conf_high)).to_numpy()

    means = covers(fit.predictions(data[:GROUPS], "link"), eta[:GROUPS]).mean()
    return [*covers(fit.tidy()[1:], [0.5, -0.4]), *covers(fit.variance_components(), SD), means]


@pytest.mark.parametrize("family", DRAWS)
def test_intervals_cover(family):
    found = np.array([hits(family, seed) for seed in seeds(15)], float)
    print(family, found.mean(axis=0))
    margin = 0.02 + 3 * np.sqrt(0.95 * 0.05 / len(found))
    np.testing.assert_allclose(found.mean(axis=0), 0.95, atol=margin)
    assert abs(found.mean() - 0.95) < 0.6 * margin
