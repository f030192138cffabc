"""Families that a user declares, held to SciPy's distributions and to the built-in families."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glmfit
from glmfit import ExponentialFamily, ModelError
from glmfit.calculus import interior_points
from tests.support import assert_close, assert_same_fit

NEGATIVE, POSITIVE = (-np.inf, 0), (0, np.inf)


def declare(log_base, log_partition, domain=(-np.inf, np.inf), t=lambda y: y, **options):
    return ExponentialFamily("own", log_base, t, log_partition, domain, **options)


def flat(y):
    return 0.0


def by_factorial(y):
    return -special.gammaln(y + 1)


def table(values, masses):
    return stats.rv_discrete(values=(values, masses / np.sum(masses)))


# Each family, and SciPy's distribution at a natural parameter.
OTHERS = {
    "geometric from 1": (
        lambda: declare(flat, lambda e: e - np.log(1 - np.exp(e)), NEGATIVE),
        lambda e: stats.geom(-np.expm1(e)),
    ),
    "zero-truncated poisson": (
        lambda: declare(by_factorial, lambda e: np.log(np.exp(np.exp(e)) - 1)),
        lambda e: table(np.arange(1, 60), stats.poisson.pmf(np.arange(1, 60), np.exp(e))),
    ),
    "zero-truncated negative binomial": (
        lambda: declare(np.log1p, lambda e: np.log((1 - np.exp(e)) ** -2 - 1), NEGATIVE),
        lambda e: table(np.arange(1, 60), stats.nbinom.pmf(np.arange(1, 60), 2, -np.expm1(e))),
    ),
    "logarithmic": (
        lambda: declare(lambda y: -np.log(y), lambda e: np.log(-np.log(1 - np.exp(e))), NEGATIVE),
        lambda e: stats.logser(np.exp(e)),
    ),
    "ten trials": (
        lambda: declare(lambda y: np.log(special.comb(10, y)), lambda e: 10 * np.logaddexp(0, e)),
        lambda e: stats.binom(10, special.expit(e)),
    ),
    "spin": (
        lambda: declare(lambda y: -np.log(2), lambda e: np.log(np.cosh(e))),
        lambda e: table([-1, 1], np.exp([-e, e])),
    ),
    "rayleigh": (
        lambda: declare(np.log, lambda e: -np.log(-2 * e), NEGATIVE, np.square),
        lambda e: stats.rayleigh(scale=(-2 * e) ** -0.5),
    ),
    "pareto": (
        lambda: declare(lambda y: -np.log(y), lambda e: -np.log(-e), NEGATIVE, np.log),
        lambda e: stats.pareto(-e),
    ),
    "laplace": (
        lambda: declare(flat, lambda e: np.log(-2 / e), NEGATIVE, np.abs),
        lambda e: stats.laplace(scale=-1 / e),
    ),
    "half-normal": (
        lambda: declare(flat, lambda e: np.log(-np.pi / 4 / e) / 2, NEGATIVE, np.square),
        lambda e: stats.halfnorm(scale=(-2 * e) ** -0.5),
    ),
    "gamma of unknown shape": (
        lambda: declare(lambda y: -y - np.log(y), special.gammaln, POSITIVE, np.log),
        stats.gamma,
    ),
    "narrow normal": (
        lambda: declare(lambda y: stats.norm.logpdf(y, 50, 0.1), lambda e: 50 * e + e**2 / 200),
        lambda e: stats.norm(50 + e / 100, 0.1),
    ),
    "wide normal": (
        lambda: declare(lambda y: stats.norm.logpdf(y, 0, 9), lambda e: 81 * e**2 / 2),
        lambda e: stats.norm(81 * e, 9),
    ),
    "continuous bernoulli": (
        lambda: declare(flat, lambda e: np.log(np.expm1(e) / e)),
        lambda e: stats.truncexpon(-e, scale=-1 / e),
    ),
    "truncated normal": (
        lambda: declare(stats.norm.logpdf, lambda e: e**2 / 2 + special.log_ndtr(e)),
        lambda e: stats.truncnorm(-e, np.inf, e),
    ),
    "von mises": (
        lambda: declare(
            flat, lambda e: np.log(2 * np.pi * special.i0(e)), t=np.cos, support=(-np.pi, np.pi)
        ),
        lambda e: stats.vonmises_line(e),
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_likelihood_tails_and_draws_are_those_of_the_distribution(name):
    make, truth = OTHERS[name]
    family, random = pickle.loads(pickle.dumps(make())), np.random.default_rng(0)
    position = 2.0 if name == "von mises" else -1.5
    eta = float(interior_points(family.natural_domain, position))
    y = truth(eta).rvs(size=300, random_state=random).astype(float)
    fit = glmfit.glm("y ~ 1", {"y": y}, family)
    fitted, ours = truth(fit.params.iloc[0]), family.distribution
    assert_close(family.mean(fit.params.iloc[0]), family.statistic(y).mean(), 1e-9)
    assert_close(fit.llf, (fitted.logpmf if ours.is_discrete else fitted.logpdf)(y).sum(), 1e-9)

    mean, ones = np.asarray(fit.fittedvalues), np.ones(len(y))
    tolerance = 1e-4 if name == "laplace" else 1e-6  # its density has a kink
    assert_close(ours.tail(y, mean, ones, False, False), fitted.cdf(y), tolerance)
    assert_close(ours.tail(y, mean, ones, True, True), fitted.sf(y), tolerance, 1e-14)
    assert stats.kstest(fit.resid_quantile(), "norm").pvalue > 0.001
    draws = ours.sample(np.full(2000, mean[0]), np.ones(2000), random)
    cuts = np.quantile(y, [0.1, 0.5, 0.9], method="lower")
    assert_close((draws[:, None] <= cuts).mean(axis=0), fitted.cdf(cuts), 0, 0.035)


EXACT = {
    "continuous bernoulli": lambda e: mpmath.log(mpmath.expm1(e) / e),
    "truncated normal": lambda e: e**2 / 2 + mpmath.log(mpmath.ncdf(e)),
    "von mises": lambda e: mpmath.log(2 * mpmath.pi * mpmath.besseli(0, e)),
}


@pytest.mark.parametrize("name", EXACT)
def test_moments_and_deviance_hold_where_the_formula_cancels_or_overflows(name):
    family, a = OTHERS[name][0](), EXACT[name]
    with mpmath.workdps(60):
        for eta in (-1e9, -1e5, -900, -30, -1e-9, 1e-4, 0.3, 50, 900, 1e7):
            _, mean, variance = mpmath.diffs(a, mpmath.mpf(eta), 2)
            assert_close(family.mean(eta), mean, 1e-6, 1e-14)
            assert_close(family.variance_at(np.array(eta)), variance, 1e-5)
            deviance = 2 * (a(mpmath.mpf(0.5)) - a(mpmath.mpf(eta)) - mean * (0.5 - eta))
            got = family.unit_deviance(np.array([float(mean)]), np.array([0.5]))
            assert_close(got, deviance, 1e-6)


@pytest.mark.parametrize("name", ["zero-truncated poisson", "logarithmic"])
def test_a_group_at_the_edge_is_fitted_exactly(name):
    family, data = OTHERS[name][0](), {"y": [2, 1, 4, 3, 1, 1, 1], "g": list("aaaabbb")}
    with pytest.warns(glmfit.SeparationWarning):
        fit = glmfit.glm("y ~ g", data, family)
    assert_close(fit.fittedvalues, [2.5] * 4 + [1] * 3)
    assert_close(fit.llf, family.log_density([2, 1, 4, 3], family.link(2.5)).sum(), 1e-11)
    assert np.isfinite(fit.resid_quantile()).all()
    assert_close(family.variance_at(np.array(-200.0)), np.exp(-200) / 2, 1e-6)


@pytest.mark.parametrize("name", ["rayleigh", "half-normal"])
def test_a_response_that_the_density_leaves_out_is_refused(name):
    with pytest.raises(glmfit.DataError, match="y from 0 to inf"):
        glmfit.glm("y ~ 1", {"y": [1.0, -2.0, 3.0]}, OTHERS[name][0]())


def test_a_pole_that_rounding_hides_is_no_edge():
    secant = declare(None, lambda e: -np.log(np.cos(e)), (-np.pi / 2, np.pi / 2))
    assert secant.mean_range == (-np.inf, np.inf)


@pytest.mark.parametrize("width", [1, 2])
def test_a_link_whose_poles_rounding_hides_can_separate(width):
    link = glmfit.Link("mine", lambda mu: width * np.tan(np.pi * (mu - 0.5)))
    data = {"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 1, 1, 0, 0]}
    with pytest.warns(glmfit.SeparationWarning):
        assert_close(glmfit.logit("y ~ x", data, link=link).params, [width, -np.inf])


def test_the_von_mises_derivation_is_a_ratio_of_bessel_functions():
    assert "besseli(1, η)/besseli(0, η)" in str(OTHERS["von mises"][0]().derivation())


ESTIMATED = {"dispersion": "estimated"}
BY_HAND = {
    "binomial": lambda: declare(lambda y: -np.log(2), lambda e: np.log((1 + np.exp(e)) / 2)),
    "quasibinomial": lambda: declare(None, lambda e: np.log1p(np.exp(e)), **ESTIMATED),
    "poisson": lambda: declare(lambda y: stats.poisson.logpmf(y, 1), np.expm1),
    "gaussian": lambda: declare(
        lambda y, phi: stats.norm.logpdf(y, 0, np.sqrt(phi)), lambda e: e * e / 2, **ESTIMATED
    ),
    "gamma": lambda: declare(
        lambda y, phi: (1 / phi - 1) * np.log(y) - np.log(phi) / phi - special.gammaln(1 / phi),
        lambda e: np.log(-1 / e),
        NEGATIVE,
        **ESTIMATED,
    ),
    "inverse_gaussian": lambda: declare(
        lambda y, phi: -0.5 * (np.log(2 * np.pi * phi * y**3) + 1 / (phi * y)),
        lambda e: -((-2 * e) ** 0.5),
        NEGATIVE,
        **ESTIMATED,
    ),
    glmfit.NegativeBinomial(1): lambda: declare(flat, lambda e: -np.log1p(-np.exp(e)), NEGATIVE),
}


@pytest.mark.parametrize("built_in", BY_HAND, ids=str)
def test_a_built_in_family_declared_by_hand_gives_the_same_results(data, built_in):
    is_share = "binomial" in built_in if isinstance(built_in, str) else False
    is_cost = built_in in ("gaussian", "gamma", "inverse_gaussian")
    response = "cbind(count, over)" if is_share else "cost" if is_cost else "count"
    options = {} if is_share else {"link": "log", "weights": "k"}
    ours, theirs = (
        glmfit.glm(f"{response} ~ x + h", data, family, **options)
        for family in (BY_HAND[built_in](), built_in)
    )
    assert_same_fit(ours, theirs)
    assert_close([ours.aic, ours.llnull], [theirs.aic, theirs.llnull])
    assert ours.family.known_as == theirs.family.known_as
    if theirs.family.distribution:
        assert_close(ours.resid_quantile(), theirs.resid_quantile(), atol=1e-7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: declare(lambda y: 1.0, lambda e: np.logaddexp(0, e)),
        lambda: declare(flat, np.exp),
        lambda: declare(lambda y: special.gammaln(y + 1), np.exp),
        lambda: declare(lambda y: 1 / special.gamma(y + 1), np.exp),
        lambda: declare(by_factorial, np.exp, support=(1, np.inf)),
        lambda: declare(lambda y: -(y**2) / 2, lambda e: e**2 / 2),
        lambda: declare(lambda y, phi: stats.norm.logpdf(y), lambda e: e**2 / 2, **ESTIMATED),
        lambda: declare(np.log, lambda e: -np.log(-e), NEGATIVE, np.square),
        lambda: declare(flat, lambda e: np.log(special.i0(e)), t=np.cos, support=(-np.pi, np.pi)),
    ],
)
def test_a_density_that_does_not_total_one_is_refused(make):
    with pytest.raises(ModelError, match="does not total 1"):
        make()


def test_a_base_measure_that_fails_on_arrays_is_explained():
    with pytest.raises(ModelError, match="fails on an array"):
        declare(flat, lambda e: e**2 / 2, **ESTIMATED)


def test_a_density_with_a_mass_at_its_edge_is_accepted():
    """The compound Poisson of power 1.5, whose b(y) is a Bessel function."""

    def log_base(y):
        root = np.sqrt(y)
        return np.where(y > 0, np.log(2 * special.ive(1, 4 * root) / root) + 4 * root, 0.0)

    family = declare(log_base, lambda e: -4 / e, NEGATIVE, support=POSITIVE)
    assert family.distribution is None
    assert_close(family.log_density(0, family.link(9.0)), -6)


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        (glmfit.families.gaussian, stats.norm(0.4, np.sqrt(0.5 / 3))),
        (glmfit.families.gamma, stats.gamma(6, scale=0.4 / 6)),
        (glmfit.families.inverse_gaussian, stats.invgauss(0.4 / 6, scale=6)),
        (glmfit.families.poisson, stats.poisson(1.2)),
        (glmfit.families.binomial, stats.binom(3, 0.4)),
        (glmfit.NegativeBinomial(2), stats.nbinom(6, 2 / 2.4)),
    ],
)
def test_a_weighted_row_is_an_average_of_observations(family, truth):
    ours, mean = family.distribution, np.full(20_000, 0.4)
    precision = np.full(20_000, 3 / (0.5 if family.estimates_dispersion else 1))
    y = ours.sample(mean, precision, np.random.default_rng(0))
    values = np.round(3 * y) if ours.is_discrete else y
    assert_close([values.mean(), values.std()], [truth.mean(), truth.std()], 0.03)
    assert_close(ours.tail(y, mean, precision, False, False), truth.cdf(values))
    assert_close(ours.tail(y, mean, precision, True, True), truth.sf(values))


def test_a_numerical_tail_divides_the_dispersion_by_the_weight():
    lognormal = declare(
        lambda y, phi: stats.lognorm.logpdf(y, np.sqrt(phi)),
        lambda e: e**2 / 2,
        t=np.log,
        **ESTIMATED,
    )
    y, weight = np.array([1e-4, 0.5, 3, 1e4]), np.array([1, 2, 0.5, 3])
    want = stats.norm.sf(np.log(y), 0.2, np.sqrt(0.7 / weight))
    assert_close(lognormal.distribution.tail(y, np.full(4, 0.2), weight / 0.7, True, True), want)


@pytest.mark.parametrize(
    ("formula", "family", "weights"),
    [
        ("hit ~ x", "binomial", "sampling"),
        ("I(hit / 2) ~ x", "binomial", None),
        ("cbind(count, 3) ~ x", "binomial", "k"),
        ("count ~ x", "poisson", "sampling"),
        ("I(count + 1) ~ x", "zero-truncated poisson", "k"),
    ],
)
def test_quantile_residuals_refuse_weights_that_are_not_counts(formula, family, weights):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=50), "count": random.poisson(2, 50), "k": 2})
    data = data.assign(hit=data["count"] % 2, sampling=random.uniform(2000, 9000, 50))
    family = OTHERS[family][0]() if family in OTHERS else family
    with pytest.raises(ModelError, match="weight"):
        glmfit.glm(formula, data, family, weights=weights).resid_quantile()
