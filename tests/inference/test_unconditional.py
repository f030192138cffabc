"""Errors that allow for the choice of smoothness. GLMFIT_SEEDS=0:400 narrows the margins.

Running this module prints the coverage and its Monte Carlo error.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special

import glmfit
from glmfit.inference.covariance.unconditional import _added_root
from tests.support import assert_close, seeds, simulated

DATA = simulated(200)


@pytest.mark.parametrize("weight", [0.05, 3.0, 1e18])
def test_one_weight_adds_the_spread_of_the_refits(weight):
    """With one column that the estimate shrinks more than is usual, nothing is clipped."""
    random, scale = np.random.default_rng(0), 2.0
    x = random.normal(size=(30, 4)) / 5
    gram, pull = x.T @ x, x.T @ (x[:, 3] * (40 if weight < 1 else 4) + random.normal(size=30))
    others, own = np.array([0, 0, 0.7, 0.01]), np.array([0, 0, 0, 1.5])

    def refit(weight):
        covariance = np.linalg.inv(gram + np.diag(others + weight * own))
        height = np.linalg.slogdet(covariance)[1] + np.log(others[3] + weight * own[3])
        return covariance @ pull, scale * covariance, height + pull @ covariance @ pull / scale

    t = np.linspace(0, np.arcsinh(weight**-0.5) + 5, 2001)[1::2]
    b, covariances, heights = map(np.array, zip(*map(refit, np.sinh(t) ** -2), strict=True))
    chances, (best, given, _) = special.softmax(heights / 2), refit(weight)
    want = np.tensordot(chances, covariances, 1) - given + (b - best).T * chances @ (b - best)
    root = _added_root(gram, pull, others, own, weight, scale)
    assert_close(root @ root.T, want, 1e-4)


def coverage(height, cov_type, seed):
    """The share of the rows whose true logit is in its 95% interval."""
    random = np.random.default_rng(seed)
    d = pd.DataFrame({"x": random.random(200)})
    eta = height * np.sin(6 * d.x)
    d["y"] = random.binomial(1, special.expit(eta))
    ends = glmfit.logit("y ~ s(x)", d, cov_type=cov_type).predictions(d, "link")
    return eta.between(ends.conf_low, ends.conf_high).mean()


def test_a_weak_curve_is_covered():
    """About half of these are taken for lines. Given the smoothness, 87% are covered."""
    covered = [coverage(0.5, "unconditional", seed) for seed in seeds(60)]
    assert abs(np.mean(covered) - 0.95) < 3 * 0.1 / np.sqrt(len(covered))  # one fit's sd is 0.1


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("value ~ h + te(x, z, k=4)", "gaussian"),
        ("cost ~ h + s(x, by=h, k=5) + s(z, bs='cc')", "gamma"),
        ("over ~ s(x) + s(z)", "negative_binomial"),
        ("value ~ s(x); dispersion ~ s(z)", "gaussian"),
        ("grade ~ s(x)", "ordinal"),
        ("grade ~ s(x, k=5)", "multinomial"),
    ],
)
def test_only_the_errors_change_and_none_shrinks(formula, family, tmp_path):
    link = "log" if family == "gamma" else None
    given = glmfit.glm(formula, DATA, family, link=link)
    fit = given.update(cov_type="unconditional")
    fit.save(tmp_path / "fit.json")
    before, after, loaded = (
        each.predictions(DATA).filter(like="std_error").to_numpy()
        for each in (given, fit, glmfit.load(tmp_path / "fit.json"))
    )
    assert (after >= before * (1 - 1e-9)).all()
    assert 1.01 < (after / before).mean() < 1.6
    assert_close(loaded, after)
    assert_close(fit.smooths(), given.smooths())
    assert_close(fit.params, given.params)
    assert "cov_type='unconditional'" in " ".join(str(given.summary()).split())


def test_units_do_not_matter():
    first, second = (
        glmfit.glm("value ~ s(x) + s(z)", d, cov_type="unconditional").predictions().std_error
        for d in (DATA, DATA.assign(value=DATA.value * 1e5, x=DATA.x * 1e-4 + 7))
    )
    assert_close(second, first * 1e5, 1e-4)


def test_separated_rows_are_left_out():
    d = DATA.assign(sure=(DATA.y == 1) & (DATA.k < 5))
    with pytest.warns(glmfit.SeparationWarning):
        given, fit = (
            glmfit.logit("y ~ sure + s(z)", d, cov_type=t) for t in (None, "unconditional")
        )
    ratio = (fit.predictions().std_error / given.predictions().std_error)[~d.sure]
    assert ratio.between(1, 2.5).all()


def test_it_needs_a_smooth():
    with pytest.raises(glmfit.ModelError, match="has no smooth"):
        glmfit.logit("y ~ x", DATA, cov_type="unconditional")


if __name__ == "__main__":
    for height, cov_type in product((0, 0.5, 1.5), ("classical", "unconditional")):
        found = pd.Series([100 * coverage(height, cov_type, seed) for seed in seeds(60)])
        print(height, cov_type, f"{found.mean():.1f} ± {found.sem():.1f}")
