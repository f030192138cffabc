import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

import glmfit
from glmfit import ExponentialFamily, Link, ModelError, families
from glmfit.calculus import interior_points
from glmfit.families import LINKS
from glmfit.response_models import LinkedFamily
from tests.support import assert_close, assert_same_fit

EVERY = [
    *families.FAMILIES.values(),
    glmfit.NegativeBinomial(2.5),
    *map(glmfit.Tweedie, (1, 1.3, 2, 2.7)),
]
NEGATIVE = (-np.inf, 0)


def own(log_partition, domain=(-np.inf, np.inf), statistic=lambda y: y, base=lambda y: 0.0):
    return ExponentialFamily("own", base, statistic, log_partition, domain)


def slope(function, x):
    step = 1e-5 * abs(x)
    return (function(x + step) - function(x - step)) / (2 * step)


@pytest.mark.parametrize("family", EVERY, ids=repr)
def test_mean_variance_and_link_follow_from_the_partition(family):
    eta = interior_points(family.natural_domain, np.random.default_rng(0).uniform(-2, 2, 50))
    mean = family.mean(eta)
    assert_close(mean, slope(family.log_partition, eta))
    assert_close(family.variance(mean), slope(family.mean, eta))
    assert_close(family.link(mean), eta, 1e-12)
    assert_close(family.deviance(mean, mean), 0, atol=1e-25)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("family", EVERY, ids=repr)
def test_score_and_information_are_derivatives_under_every_link(family, link):
    linked = LinkedFamily.of(family, link)
    for mean in (0.2, 0.7):
        eta, t = np.array([linked.link(mean)]), np.array([0.4])

        def terms(eta, t=t, kind="observed"):
            return linked.terms(t, eta, None, kind)

        assert_close(terms(eta).score, slope(lambda x: terms(x).value, eta), 1e-5)
        assert_close(terms(eta).information, -slope(lambda x: terms(x).score, eta), 1e-5, 1e-8)
        assert_close(
            terms(eta, kind="expected").information, terms(eta, np.array([mean])).information
        )


@pytest.mark.parametrize(
    "family", [families.bernoulli, families.poisson, glmfit.NegativeBinomial(2.5)], ids=repr
)
def test_probabilities_sum_to_one(family):
    for mean in np.random.default_rng(1).uniform(0.05, 0.95, 5):
        assert_close(np.exp(family.log_density(np.arange(200), family.link(mean))).sum(), 1, 1e-12)


@pytest.mark.parametrize(
    "family", [families.gaussian, families.gamma, families.inverse_gaussian], ids=repr
)
def test_densities_integrate_to_one(family):
    for mean, dispersion in np.random.default_rng(2).uniform(0.3, 1, (3, 2)):
        eta = family.link(mean)
        area, _ = integrate.quad(
            lambda y, e=eta, d=dispersion: np.exp(family.log_density(y, e, d)), *family.support
        )
        assert_close(area, 1)


@pytest.mark.parametrize("family", [families.bernoulli, own(lambda eta: np.log(1 + np.exp(eta)))])
def test_bernoulli_tails(family):
    with mpmath.workdps(400):
        for eta in (-700, -40, 0.5, 40, 700):
            mean = 1 / (1 + mpmath.exp(-eta))
            assert_close(family.mean(eta), mean, 1e-14)
            assert_close(
                family.log_density([0, 1], eta), [mpmath.log(1 - mean), mpmath.log(mean)], 1e-14
            )
    assert_close(family.link(1e-200), -200 * np.log(10), 1e-15)
    assert_close(family.variance(1e-200), 1e-200, 1e-12)
    assert_close(family.deviance([0, 1], 1e-200), [2e-200, 400 * np.log(10)], 1e-12)
    assert family.link([0, 1]).tolist() == [-np.inf, np.inf]
    assert np.isnan(family.link(1.5))


def test_deviance_keeps_its_digits_near_zero():
    assert_close(families.gaussian.deviance(1e9 + 1, 1e9), 1, 1e-12)
    with mpmath.workdps(50):
        y, mu = mpmath.mpf(10**9), mpmath.mpf(10**9 + 30_000)
        assert_close(
            families.poisson.deviance(1e9, 1e9 + 3e4), 2 * (y * mpmath.log(y / mu) - y + mu), 1e-9
        )


def test_own_bernoulli_fits_like_the_built_in(births):
    family = own(lambda eta: np.log(1 + np.exp(eta)))
    assert_same_fit(
        glmfit.glm("smoke ~ age + race", births, family),
        glmfit.logit("smoke ~ age + race", births),
        1e-12,
    )


def test_own_family_with_a_restricted_domain_and_another_statistic(data):
    rayleigh = own(lambda eta: -np.log(-2 * eta), NEGATIVE, np.square, np.log)
    fit = glmfit.glm("cost ~ z + h", data, rayleigh)
    assert_close(fit.params, -glmfit.glm("I(cost^2) ~ z + h", data, "gamma").params)
    assert_close(
        fit.llf, stats.rayleigh.logpdf(data.cost, scale=np.sqrt(fit.fittedvalues / 2)).sum()
    )


def test_own_family_whose_link_has_no_closed_form(data):
    truncated = own(
        lambda eta: np.log(np.exp(np.exp(eta)) - 1), base=lambda y: -special.gammaln(y + 1)
    )
    positive = data[data["count"] > 0]
    fit = glmfit.glm("count ~ x", positive, truncated)
    rate = np.exp(fit.predict(kind="link"))
    assert_close(
        fit.llf, (stats.poisson.logpmf(positive["count"], rate) - np.log(-np.expm1(-rate))).sum()
    )
    assert_close([fit.resid_response.sum(), fit.resid_response @ positive.x], 0, atol=1e-8)
    shifted = glmfit.glm("count ~ z", positive, truncated, link="log")
    assert shifted.deviance < shifted.null_deviance


@pytest.mark.parametrize(
    ("log_partition", "message"),
    [
        (lambda eta: -(eta**2), "not strictly convex"),
        (np.sin, "not strictly convex"),
        (lambda eta: 2 * eta, "not strictly convex"),
        (np.abs, "not strictly convex"),
        (lambda eta: eta**2 + abs(eta), "kink"),
        (lambda eta: -np.log(-eta), "natural_domain"),
        (np.floor, "cannot be differentiated"),
    ],
)
def test_bad_partitions_are_refused(log_partition, message):
    with pytest.raises(ModelError, match=message):
        own(log_partition)


def test_derivation_is_closed_form():
    import sympy

    steps = families.bernoulli.derivation()
    (mu,) = steps.link.free_symbols
    assert sympy.simplify(steps.variance - mu * (1 - mu)) == 0
    assert "η = log(μ/(1 - μ))" in str(steps)
    assert r"\log" in steps._repr_latex_()
    assert "no closed form" in str(own(lambda eta: eta**2 + np.exp(eta), base=None).derivation())
    for family in EVERY:
        steps = family.derivation()
        assert_close(steps.variance.subs("mu", 0.3).subs(mu, 0.3), family.variance(0.3), 1e-5)


@pytest.mark.parametrize(
    ("link", "name"),
    [
        (Link("mine", lambda mu: np.log(mu / (1 - mu))), "logit"),
        (Link("mine", inverse=lambda eta: np.exp(eta) / (1 + np.exp(eta))), "logit"),
        (Link("mine", lambda mu: np.log(-np.log(1 - mu))), "cloglog"),
        (Link("mine", special.ndtri), "probit"),
        (Link("mine", inverse=lambda eta: 0.5 + np.arctan(eta) / np.pi), "cauchit"),
    ],
)
def test_own_link_from_one_function(births, link, name):
    assert_same_fit(*(glmfit.logit("low ~ age + lwt", births, link=each) for each in (link, name)))
    assert link.known_as == name


def test_a_link_is_known_by_what_it_does_and_not_by_its_name(births):
    logit, log = Link("mine", lambda p: -np.log(1 / p - 1)), Link("mine", np.log)
    assert_close(
        glmfit.logit("low ~ lwt", births, link=logit).odds_ratios(),
        glmfit.logit("low ~ lwt", births).odds_ratios(),
    )
    ours, theirs = (
        glmfit.glm("ftv ~ age", births, "poisson", link=link, exposure="lwt")
        for link in (log, "log")
    )
    assert_close(ours.rate_ratios(), theirs.rate_ratios())
    with pytest.raises(ModelError, match="need a logit link"):
        glmfit.logit("low ~ lwt", births, link=Link("logit", special.ndtri)).odds_ratios()
    for other in (Link("log", np.log2), Link("sqrt", inverse=np.square, domain=NEGATIVE)):
        assert other.known_as is None


def test_means_that_underflow_count_in_the_dispersion():
    time = np.r_[np.linspace(0, 5, 30), np.linspace(300, 900, 10)]
    y = 8 * np.exp(-time) + np.random.default_rng(3).normal(0, 0.2, 40)
    fit = glmfit.glm("y ~ time", {"time": time, "y": y}, link="log")
    assert_close(fit.scale, np.sum((y - fit.fittedvalues) ** 2) / 38)


def test_own_link_with_no_closed_inverse(data):
    link = Link("blend", lambda mu: mu + np.log(mu))
    fit = glmfit.glm("count ~ x", data, "poisson", link=link)
    mu = fit.fittedvalues
    assert_close(mu + np.log(mu), fit.params.iloc[0] + fit.params.iloc[1] * data.x, 1e-10)
    assert_close(((data["count"] - mu) / (mu + 1)).sum(), 0, atol=1e-7)


def test_bad_links_and_parameters_are_refused(d):
    for make in (
        lambda: Link("wavy", lambda mu: np.sin(50 * mu)),
        lambda: Link("neither"),
        lambda: glmfit.Tweedie(0.5),
        lambda: glmfit.NegativeBinomial(-1),
        lambda: glmfit.glm("y ~ x", d, "binomal"),
        lambda: glmfit.logit("y ~ x", d, link="probt"),
    ):
        with pytest.raises(ModelError):
            make()


def test_a_family_with_a_vector_statistic_is_an_instance_too():
    three = ExponentialFamily(
        "three classes",
        lambda y: 0.0,
        lambda y: (y == 1, y == 2),
        lambda a, b: np.log(1 + np.exp(a) + np.exp(b)),
        support=(0, 2),
    )
    assert isinstance(three, ExponentialFamily)
    assert_close(glmfit.glm("y ~ 1", {"y": [0, 1, 1, 2, 2, 2]}, three).params, np.log([2, 3]))


def test_a_link_with_no_closed_inverse_has_a_mean_far_out():
    link = glmfit.Link("skewed", lambda mu: np.log(mu) - 2 * np.log(1 - mu))
    assert link.inverse([-2000, 100, 2000]).tolist() == [0, 1, 1]
    logit = glmfit.Link("mine", lambda mu: np.log(mu / (1 - mu)))
    assert logit.inverse_slope(100.0) == pytest.approx(np.exp(-100), rel=1e-12, abs=0)
