"""One row far out in a predictor, as a code for a missing value puts it, against likelihoods
that are written in logarithms throughout.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit, gammaln, log_expit, log_ndtr

import glmfit
from tests.support import seeds

ROWS = 20_000  # enough to hold the slope up, so that the far row's η is in the hundreds


def log_cloglog(u):
    return np.where(u < -40, u, np.log(-np.expm1(-np.exp(u))))


TAILS = {  # log F and log(1 - F)
    "logit": (log_expit, lambda u: log_expit(-u)),
    "probit": (log_ndtr, lambda u: log_ndtr(-u)),
    "cloglog": (log_cloglog, lambda u: -np.exp(u)),
    "loglog": (lambda u: -np.exp(-u), lambda u: log_cloglog(-u)),
}


def binary(link):
    below, above = TAILS[link]
    return lambda y, x, a, b: np.where(y == 1, below(a + b * x), above(a + b * x))


def ordinal(link):
    below, above = TAILS[link]

    def values(y, x, b, *cuts):
        lower, upper = (cut - b * x for cut in cuts)
        more, less = np.where(lower < 0, [below(upper), below(lower)], [above(lower), above(upper)])
        return np.choose(y, [below(lower), more + np.log1p(-np.exp(less - more)), above(upper)])

    return values


def negative_binomial(y, x, a, b, log_theta):
    theta, u = np.exp(log_theta), a + b * x - log_theta
    return gammaln(y + theta) - gammaln(theta) + y * log_expit(u) + theta * log_expit(-u)


def hurdle(y, x, a, b, zero, log_theta):
    u = a + b * x - log_theta
    log_rate = log_theta + np.where(u < -40, u, np.log(-log_expit(-u)))
    truncated = negative_binomial(y, x, a, b, log_theta) - log_cloglog(log_rate)
    return np.where(y == 0, log_expit(zero), log_expit(-zero) + truncated)


def beta(y, x, a, b, log_precision):
    total = gammaln(np.exp(log_precision))
    for share, eta in ((y, a + b * x), (1 - y, -a - b * x)):
        log_shape = log_precision + log_expit(eta)
        shape = np.exp(log_shape)
        total = total + shape * np.log(share) + log_shape - gammaln(1 + shape)
    return total


def tweedie(y, x, a, b):
    return -2 * np.where(y > 0, y * np.exp(-(a + b * x) / 2), 0) - 2 * np.exp((a + b * x) / 2)


LOGLOG = glmfit.Link("loglog", lambda mu: -np.log(-np.log(mu)))
MODELS = {  # the response, the family, the link, and each row's log-likelihood
    **{link: ("event", "binomial", link, binary(link)) for link in ("logit", "probit", "cloglog")},
    "loglog": ("event", "binomial", LOGLOG, binary("loglog")),
    **{
        f"ordinal {link}": ("grade", "ordinal", link, ordinal(link))
        for link in ("logit", "probit", "cloglog")
    },
    "negative binomial": ("count", "negative_binomial", None, negative_binomial),
    "hurdle": ("count", glmfit.Hurdle("negative_binomial"), None, hurdle),
    "beta": ("share", "beta", None, beta),
    "tweedie": ("count", glmfit.Tweedie(1.5), None, tweedie),
}


def with_far_row(seed, far, own=1):
    random = np.random.default_rng(seed)
    x = random.normal(size=ROWS)
    grade = np.digitize(x + random.logistic(size=ROWS), [-1, 1])
    columns = {
        "event": 1 * (grade > 0),
        "grade": grade,
        "count": random.poisson(np.exp(0.6 * x) * random.gamma(2, 0.5, ROWS)),
        "share": random.beta(9 * expit(0.6 * x), 9 * expit(-0.6 * x)).clip(1e-9, 1 - 1e-9),
        "amount": random.gamma(5, np.exp(0.6 * x) / 5),
    }
    data = pd.DataFrame(columns).assign(x=x)
    data.loc[0] = own, own, own, 0.5, 1.0, far
    return data


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_at_the_peak(name, seed):
    response, family, link, row_values = MODELS[name]
    most = 1200 if response == "count" and seed % 2 == 0 else 2200  # so that no mean overflows
    far = (-1) ** seed * np.random.default_rng(seed).uniform(most / 2, most)
    data = with_far_row(seed, far, own=(seed + 1) // 2 % 2)
    fit = glmfit.glm(f"{response} ~ x", data, family, link=link)
    found = np.r_[fit.params, [np.log(fit.theta)] if fit.theta else []]

    def loss(b):
        return -row_values(data[response].to_numpy(), data.x.to_numpy(), *b).sum()

    with np.errstate(all="ignore"):
        simplex = np.vstack([found, found + 1e-4 * np.eye(len(found))])
        options = {"initial_simplex": simplex, "maxfev": 60}
        best = optimize.minimize(loss, found, method="Nelder-Mead", options=options)
        assert loss(found) - best.fun < 1e-6
    assert np.isfinite([fit.deviance, *fit.bse]).all()
    assert fit.n_iter < 40


@pytest.mark.parametrize("far", [999, 9999])
@pytest.mark.parametrize("counts", ["poisson", "negative_binomial"])
def test_a_far_zero_is_an_extra_one(counts, far):
    """It is as surely so at 60, where it is too near to make a peak of its own."""
    data = with_far_row(0, far, own=0)[:200]
    data = data.assign(count=data["count"] * (np.arange(200) % 3 > 0))
    fit, near = (
        glmfit.glm("count ~ x", rows, glmfit.ZeroInflated(counts))
        for rows in (data, data.assign(x=data.x.clip(upper=60)))
    )
    np.testing.assert_allclose(fit.tidy(), near.tidy(), rtol=1e-4)


@pytest.mark.parametrize("own", [0, 1])
@pytest.mark.parametrize("far", [-99, -2000])
@pytest.mark.parametrize("theta", [2.0, np.inf])
def test_a_mean_next_to_zero_adds_its_limit_to_the_test_of_overdispersion(theta, far, own):
    data = with_far_row(0, far, own)
    family = glmfit.NegativeBinomial(theta) if theta < np.inf else "poisson"
    fit = glmfit.glm("count ~ x", data, family)
    y, mean, df = data["count"][1:], fit.fittedvalues[1:], fit.df_resid
    each = (y - mean) * (y - mean - 1 - 2 * mean / theta) / (mean + mean**2 / theta)
    z = (each.sum() + (-1 - 2 / theta if own else 1) - df) / np.sqrt((2 + 2 / theta) * df)
    assert fit.overdispersion_test()["statistic"].item() == pytest.approx(z)


def test_firth_settles_where_the_expected_information_is_a_poor_guide():
    data = with_far_row(0, 1150, own=0)
    x, y = np.column_stack([np.ones(ROWS), data.x]), data.event.to_numpy()

    def loss(b):
        eta = x @ b
        weights = np.exp(-(eta**2) - log_ndtr(eta) - log_ndtr(-eta))
        return -log_ndtr((2 * y - 1) * eta).sum() - np.linalg.slogdet(x.T * weights @ x)[1] / 2

    fit = glmfit.glm("event ~ x", data, "binomial", link="probit", penalty="firth")
    assert loss(fit.params) - optimize.minimize(loss, fit.params, method="Nelder-Mead").fun < 1e-6
    assert fit.n_iter < 25


def test_a_mean_whose_square_overflows_leaves_a_dispersion():
    data = with_far_row(0, 1000)
    fit, rest = (
        glmfit.glm("amount ~ x", rows, "inverse_gaussian", link="log") for rows in (data, data[1:])
    )
    np.testing.assert_allclose(fit.bse, rest.bse, rtol=1e-4)


def test_a_mean_beyond_floating_point_is_refused_long_before_the_limit():
    with pytest.raises(glmfit.ConvergenceError, match="such as 9999") as caught:
        glmfit.glm("amount ~ x", with_far_row(0, 2000), "gamma", link="log")
    assert len(caught.value.history) < glmfit.IRLS().max_iter / 3
