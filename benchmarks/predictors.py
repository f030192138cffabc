"""Zero-inflated, hurdle and beta models, against statsmodels and R."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.designs import in_r
from benchmarks.harness import Race

ROWS = 200_000
NAMES = [f"x{j}" for j in range(8)]
TERMS = " + ".join(NAMES)


def simulate(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(ROWS, 8)), columns=NAMES)
    eta, precision = data @ random.normal(0, 0.15, 8), np.exp(2 + 0.3 * data.x1)
    counts = random.negative_binomial(2, 2 / (2 + np.exp(1 + eta)))
    return data.assign(
        y=counts * (random.random(ROWS) > expit(data.x1 - 0.5 * data.x2 - 1)),
        share=random.beta(expit(eta) * precision, expit(-eta) * precision),
    )


def race(about, formula, family, peer, in_r_too):
    """`family` is a function of glmfit, and `peer` of the data, their columns, and two of those."""

    def ours(data):
        import glmfit

        return lambda: glmfit.glm(formula, data, family(glmfit)).bse["x0"]

    def statsmodels(data):
        x = data[NAMES].assign(one=1.0)
        return lambda: peer(data, x, x[["one", "x1", "x2"]])

    contenders = {"glmfit": ours, "statsmodels": statsmodels} | in_r_too
    return Race(f"{ROWS:,} rows, {about}", simulate, contenders)


def inflated(data, x, z):
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP

    return ZeroInflatedNegativeBinomialP(data.y, x, z).fit(maxiter=500, disp=0).bse["x0"]


def hurdle(data, x, z):
    """Its zeros are a censored Poisson on all the columns, so there is no answer to compare."""
    from statsmodels.discrete.truncated_model import HurdleCountModel

    HurdleCountModel(data.y, x).fit(disp=0).cov_params()


def beta(data, x, z):
    from statsmodels.othermod.betareg import BetaModel

    return BetaModel(data.share, x, exog_precision=z).fit(maxiter=500, disp=0).bse["x0"]


def pscl(call):
    fitted = call.format(formula=f"y ~ {TERMS} | x1 + x2")
    return in_r("pscl", fitted, 'sqrt(vcov(fit)["count_x0", "count_x0"])')


RACES = {
    "zero-inflated": race(
        "negative binomial",
        f"y ~ {TERMS}; zero ~ x1 + x2",
        lambda glmfit: glmfit.ZeroInflated("negative_binomial"),
        inflated,
        pscl('zeroinfl({formula}, d, dist = "negbin")'),
    ),
    "hurdle": race(
        "Poisson",
        f"y ~ {TERMS}; zero ~ x1 + x2",
        lambda glmfit: glmfit.Hurdle("poisson"),
        hurdle,
        pscl("hurdle({formula}, d)"),
    ),
    "beta": race(
        "with a varying precision",
        f"share ~ {TERMS}; precision ~ x1 + x2",
        lambda glmfit: "beta",
        beta,
        in_r("betareg", f"betareg(share ~ {TERMS} | x1 + x2, d)"),
    ),
}
