import pickle

import numpy as np
import pytest
from scipy import special, stats

import glmfit
from glmfit import ExponentialFamily, ModelError
from glmfit.families import categorical
from tests.support import assert_close

REALS, NEGATIVE, POSITIVE = (-np.inf, np.inf), (-np.inf, 0), (0, np.inf)


def normal(log_partition=lambda a, b: -(a**2) / (4 * b) - np.log(-2 * b) / 2, **options):
    options = {"natural_domain": [REALS, NEGATIVE], **options}
    return ExponentialFamily(
        "normal", lambda y: -np.log(2 * np.pi) / 2, lambda y: (y, y**2), log_partition, **options
    )


def beta():
    return ExponentialFamily(
        name="beta",
        log_base_measure=lambda y: -np.log(y * (1 - y)),
        sufficient_statistic=lambda y: [np.log(y), np.log1p(-y)],
        log_partition=lambda eta: special.betaln(eta[0], eta[1]),
        natural_domain=[POSITIVE, POSITIVE],
        parameters=["alpha", "beta"],
    )


def test_the_normal_has_its_moments_density_and_link():
    family, random = pickle.loads(pickle.dumps(normal())), np.random.default_rng(0)
    s = np.exp(random.uniform(-8, 8, 200))
    m = s * random.normal(0, 20, 200)
    eta, mean = [m / s**2, -0.5 / s**2], [m, m**2 + s**2]
    assert_close(family.mean(eta), mean, 1e-12)
    covariance = [[s**2, 2 * m * s**2], [2 * m * s**2, 2 * s**4 + 4 * m**2 * s**2]]
    assert_close(family.covariance(eta), covariance, 1e-12)
    assert_close(family.link(mean), eta, 1e-8)
    assert_close(family.log_density(m + s, eta), stats.norm.logpdf(m + s, m, s), 1e-9)
    assert np.isnan(family.link([2, 3])).all()  # a negative variance
    assert np.isnan(family.mean([1, 1])).all()


def test_the_link_of_the_beta_is_its_maximum_likelihood_estimate():
    family, random = beta(), np.random.default_rng(1)
    y = random.beta(0.7, 4, 500)
    eta = family.link(family.statistic(y).mean(axis=1))
    assert_close(eta, stats.beta.fit(y, floc=0, fscale=1)[:2], 1e-6)
    wide = np.exp(random.uniform(-4, 7, (2, 300)))
    assert_close(family.link(family.mean(wide)), wide, 1e-7)
    density = family.density(np.outer(eta, np.ones(500)))
    assert_close(family.measure.tail(density, y, False, False), stats.beta.cdf(y, *eta))
    y = np.array([0, 0.5, 1, 2])
    assert family.allows(y, family.statistic(y)).tolist() == [False, True, False, False]


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_the_multinomial_array_form_is_the_derived_softmax(classes):
    derived, random = categorical(classes), np.random.default_rng(2)
    x, y = random.normal(size=200), random.integers(0, classes, 200)
    fit = glmfit.glm("y ~ x", {"x": x, "y": y}, "multinomial")
    design = np.array([np.ones(200), x])
    eta = fit.params.to_numpy().reshape(-1, 2) @ design
    assert_close(np.transpose(fit.fittedvalues)[1:], derived.mean(eta), 1e-12)
    assert_close(fit.llf, derived.log_density(y, eta).sum(), 1e-12)
    assert_close((derived.statistic(y) - derived.mean(eta)) @ design.T, 0, atol=1e-7)
    information = np.einsum("jkn,an,bn->jakb", derived.covariance(eta), design, design)
    assert_close(np.linalg.inv(fit.cov_params()).ravel(), information.ravel(), 1e-6)
    assert_close(derived.link(derived.mean(eta)), eta, 1e-8)


def test_the_softmax_keeps_its_digits_far_out():
    family, eta = categorical(4), [900.0, 600.0, -5.0]
    assert_close(family.mean(eta), special.softmax([0, *eta])[1:], 1e-12)
    assert np.isnan(family.link([0.5, 0.0, 0.2])).all()


def test_derivations_show_the_softmax_and_its_inverse():
    softmax = str(categorical(3).derivation())
    assert "exp(η1)/(exp(η1) + exp(η2) + 1)" in softmax
    assert "log(μ1/(-μ1 - μ2 + 1))" in softmax
    steps = normal().derivation()
    at = {symbol: {"mu1": 2, "mu2": 5}[symbol.name] for symbol in steps.link.free_symbols}
    assert_close(list(steps.link.subs(at)), [2, -0.5])
    assert steps.variance.subs(at).tolist() == [[1, 4], [4, 18]]
    assert r"\nabla" in steps._repr_latex_()
    assert "polygamma(0, alpha)" in str(beta().derivation())
    assert beta().derivation().link is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_partition": lambda a, b: a**2 / (4 * b) - np.log(-b)}, "not convex"),
        ({"log_partition": lambda a, b: np.exp(a + b)}, "not strictly convex"),
        ({"log_partition": lambda a, b: -(a**2) / (4 * b) - np.log(-b) / 2}, "does not total 1"),
        ({"log_partition": lambda a, b, c: a}, "with 2 parameters"),
        ({"log_partition": lambda eta: eta[2]}, "with 2 parameters"),
        ({"natural_domain": [REALS, REALS]}, "undefined"),
        ({"natural_domain": NEGATIVE}, "one .low, high. for each"),
        ({"parameters": ["a", "a"]}, "different"),
        ({"dispersion": "estimated"}, "no dispersion"),
    ],
)
def test_bad_declarations_are_refused(options, message):
    with pytest.raises(ModelError, match=message):
        normal(**options)
