"""A whole fit, from a data frame to estimates and standard errors."""

import subprocess
import sys
from dataclasses import replace

import numpy as np

from benchmarks.harness import Race
from benchmarks.workloads import diamonds, flights, simulate


def fit_glmfit(w, **options):
    import glmfit

    options = {"family": w.family, "link": w.link, **options}
    return glmfit.glm(w.formula, w.data, offset=w.offset, weights=w.weights, **options)


def model_statsmodels(w):
    import statsmodels.api as sm

    links = sm.families.links
    link = {"logit": links.Logit, "probit": links.Probit, "log": links.Log}[w.link]()
    family = getattr(sm.families, w.family.capitalize())(link)
    offset, weights = (name and w.data[name] for name in (w.offset, w.weights))
    return sm.GLM.from_formula(w.formula, w.data, family=family, offset=offset, var_weights=weights)


def ours(w, **options):
    def call():
        fit = fit_glmfit(w, **options)
        return (fit.params[w.numbers[0]], fit.bse)[0]

    import glmfit  # noqa: F401 (so that importing is not counted as memory)

    return call


def statsmodels(w, **options):
    def call():
        fit = model_statsmodels(w).fit(**options)
        return (fit.params[w.numbers[0]], fit.bse)[0]

    return call


def glum(w):
    from glum import GeneralizedLinearRegressor

    def call():
        formula = w.formula.partition("~")[2] if w.interactions else None
        model = GeneralizedLinearRegressor(
            family=w.family,
            alpha=0,
            drop_first=True,
            robust=False,
            expected_information=True,
            formula=formula,
        )
        offset, weights = (name and w.data[name].to_numpy() for name in (w.offset, w.weights))
        x = w.data[w.numbers + w.factors]
        x = x if formula else x.astype(dict.fromkeys(w.factors, "category"))
        model.fit(x, w.data["y"].to_numpy(), weights, offset, store_covariance_matrix=True)
        return model.coef_[0]

    return call


def rustystats(w):
    import polars as pl
    import rustystats as rs

    data = pl.from_pandas(w.data) if hasattr(w.data, "iloc") else w.data
    terms = {name: {"type": "linear"} for name in w.numbers}
    terms |= {name: {"type": "categorical"} for name in w.factors}

    def call():
        fit = rs.glm_dict(
            "y", terms, data, family=w.family, offset=w.offset, weights=w.weights
        ).fit()
        return (fit.params[list(fit.feature_names).index(w.numbers[0])], fit.bse())[0]

    return call


def pyfixest(w):
    """It absorbs the factors, so gives no errors for them."""
    import pyfixest as pf

    formula = f"y ~ {' + '.join(w.numbers)} | {' + '.join(w.factors)}"
    return lambda: pf.feglm(formula, w.data, family=w.link, vcov="iid").coef()[w.numbers[0]]


def sklearn(w):
    """It gives no standard errors."""
    from scipy import sparse
    from sklearn import linear_model
    from sklearn.preprocessing import OneHotEncoder

    options = {"solver": "newton-cholesky", "tol": 1e-6}

    def call():
        x, y = w.data[w.numbers].to_numpy(), w.data["y"].to_numpy()
        weights = w.weights and w.data[w.weights].to_numpy()
        if w.factors:
            codes = np.column_stack(
                [w.data[name].astype("category").cat.codes for name in w.factors]
            )
            x = sparse.hstack([x, OneHotEncoder(drop="first").fit_transform(codes)], "csr")
        if w.offset:
            weights = np.exp(w.data[w.offset].to_numpy())
            y = y / weights
        if w.family == "binomial":
            model = linear_model.LogisticRegression(alpha=0, **options)
        else:
            model = getattr(linear_model, f"{w.family.capitalize()}Regressor")(alpha=0, **options)
        return model.fit(x, y, weights).coef_.flat[0]

    return call


def race(about, setup, *peers):
    return Race(about, setup, {"glmfit": ours} | {peer.__name__: peer for peer in peers})


GENERAL = glum, rustystats, sklearn
MAIN = {
    "tiny": race(
        "500 rows, 3 numbers, 4 levels", lambda s: simulate(s, 500, 3, [4]), *GENERAL, statsmodels
    ),
    "medium": race(
        "30k rows, 8 numbers, 17 levels",
        lambda s: simulate(s, 30_000, 8, [5, 12]),
        *GENERAL,
        pyfixest,
        statsmodels,
    ),
    "narrow": race("3M rows, 8 numbers", lambda s: simulate(s, 3_000_000, 8), *GENERAL),
    "dense": race("1M rows, 50 numbers", lambda s: simulate(s, 1_000_000, 50), *GENERAL),
    "wide": race("100k rows, 400 numbers", lambda s: simulate(s, 100_000, 400), *GENERAL),
    "claims": race(
        "Poisson, 1M rows, 4 numbers, 201 levels",
        lambda s: simulate(s, 1_000_000, 4, [2, 6, 8, 11, 12, 22, 40, 100], "poisson"),
        *GENERAL,
    ),
    "severity": race(
        "Gamma, 500k rows, 10 numbers, 48 levels",
        lambda s: simulate(s, 500_000, 10, [6, 12, 30], "gamma"),
        *GENERAL,
    ),
    "flights": race("327k real flights, five factors", lambda s: flights(), *GENERAL, pyfixest),
    "levels": race(
        "1M rows, 5 numbers, 3,020 levels",
        lambda s: simulate(s, 1_000_000, 5, [20, 3000]),
        sklearn,
        pyfixest,
    ),
}


def base(seed, rows=1_000_000):
    return simulate(seed, rows, 6, [8, 30])


def varied(about, change, *peers):
    return race(about, lambda seed: base(seed).changed(change), *(peers or (glum, sklearn)))


def overdispersed(seed):
    """Counts with θ = 2, and an amount that is the sum of so many gamma variables."""
    w, random = simulate(seed, 1_000_000, 6, [8, 30], "gamma"), np.random.default_rng(seed)
    counts = random.poisson(w.data.y)
    return w.changed(lambda d: d.assign(y=counts, amount=random.gamma(counts)))


def estimated_theta(w):
    import statsmodels.formula.api as smf

    return lambda: smf.negativebinomial(w.formula, w.data).fit(maxiter=500, disp=0).params["x0"]


def tweedie(w):
    import glmfit

    return ours(w, family=glmfit.Tweedie(1.4))


def with_polars(data):
    import polars as pl

    return pl.from_pandas(data)


def own_family(w):
    import glmfit

    family = glmfit.ExponentialFamily(
        "own", lambda y: 0.0, lambda y: y, lambda eta: np.log(1 + np.exp(eta))
    )
    return ours(w, family=family, link=None)


def script(imports, fit):
    data = "pandas.DataFrame({'x': range(200), 'g': list('abcd') * 50, 'y': [0, 1, 1, 0, 1] * 40})"
    command = [
        sys.executable,
        "-c",
        f"import pandas, {imports}; print({fit.format(data)}.summary())",
    ]
    return lambda _: lambda: subprocess.run(command, check=True, capture_output=True).returncode


VARIATIONS = {
    "base": race("1M rows, 6 numbers, 38 levels", base, glum, sklearn),
    "ten times": race("The same with 10M rows", lambda s: base(s, 10_000_000), glum),
    "sorted by y": varied("Base, sorted by the response", lambda d: d.sort_values("y")),
    "sorted by factor": varied("Base, sorted by a factor", lambda d: d.sort_values("f1")),
    "text": varied("Base, with text columns", lambda d: d.astype({"f0": "str", "f1": "str"})),
    "polars": varied("Base, in Polars", with_polars, rustystats),
    "missing": varied(
        "Base, with 5% of x1 missing",
        lambda d: d.assign(x1=d.x1.mask(d.index % 20 == 0)),
        statsmodels,
    ),
    "weights": race(
        "Base, with weights",
        lambda s: replace(base(s), weights="w").changed(lambda d: d.assign(w=1.0 + d.index % 3)),
        glum,
        sklearn,
    ),
    "probit": race(
        "Base, with the probit link",
        lambda s: replace(base(s), link="probit"),
        pyfixest,
        statsmodels,
    ),
    "negative binomial": Race(
        "Base's columns, with θ estimated",
        overdispersed,
        {"glmfit": lambda w: ours(w, family="negative_binomial"), "statsmodels": estimated_theta},
    ),
    "tweedie": Race(
        "Base's columns, with a power of 1.4",
        lambda s: overdispersed(s).changed(lambda d: d.assign(y=d.amount)),
        {"glmfit": tweedie, "glum": lambda w: glum(replace(w, family="tweedie(1.4)"))},
    ),
    "factor by factor": race(
        "Base + f0:f1", lambda s: replace(base(s), interactions=" + f0:f1"), glum
    ),
    "factor by number": race(
        "Base + f1:x1", lambda s: replace(base(s), interactions=" + f1:x1"), glum
    ),
    "factor by spline": race(
        "Base + f0 * bs(x5, df=5)",
        lambda s: replace(
            base(s), numbers=[f"x{j}" for j in range(5)], interactions=" + f0 * bs(x5, df=5)"
        ),
        statsmodels,
    ),
    "two large factors": race(
        "1M rows, two factors of 1,000 levels",
        lambda s: simulate(s, 1_000_000, 5, [1000, 1000]),
        sklearn,
        pyfixest,
    ),
    "one huge factor": race(
        "1M rows, 50,000 levels, many separated",
        lambda s: simulate(s, 1_000_000, 5, [50_000]),
        pyfixest,
    ),
    "diamonds": race("Gamma, 54k real prices, three factors", lambda s: diamonds(), *GENERAL),
    "own family": Race(
        "Base, with log(1 + exp(eta)) declared by the user",
        base,
        {"glmfit": own_family, "built-in": ours},
    ),
    "gradient ascent": Race(
        "100k rows, 20 numbers; the peer uses L-BFGS",
        lambda s: simulate(s, 100_000, 20),
        {
            "glmfit": lambda w: ours(w, solver="gradient"),
            "statsmodels": lambda w: statsmodels(w, method="lbfgs", max_start_irls=0, maxiter=1000),
        },
    ),
    "script": Race(
        "Start Python, import, fit 200 rows, print",
        lambda seed: None,
        {
            "glmfit": script("glmfit", "glmfit.logit('y ~ x + g', {})"),
            "statsmodels": script(
                "statsmodels.formula.api as smf", "smf.logit('y ~ x + g', {}).fit()"
            ),
        },
    ),
}
