"""Agreement with statsmodels, on its datasets and on random models."""

import warnings

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glmfit
from tests.support import assert_close, simulated

REAL = {
    "spector": "GRADE ~ GPA + TUCE + PSI",
    "anes96": "vote ~ logpopul + TVnews + selfLR + age + C(educ) + income",
    "fair": "I(1 * (affairs > 0)) ~ rate_marriage + age + yrs_married + C(occupation)",
    "modechoice": "choice ~ ttme + invc + invt + gc + hinc",
}
SOLVERS = ["irls", "newton", "gradient", glmfit.GradientAscent(batch_size=64, seed=1)]


@pytest.mark.parametrize("solver", SOLVERS, ids=["irls", "newton", "gradient", "batches"])
@pytest.mark.parametrize("name", REAL)
def test_logit_on_real_data(name, solver):
    data = getattr(sm.datasets, name).load_pandas().data
    ours = glmfit.logit(REAL[name], data, solver=solver)
    theirs = smf.logit(REAL[name], data).fit(disp=False, tol=1e-13)
    order = theirs.params.rename(lambda term: term.replace(".0]", "]")).index.get_indexer(
        ours.params.index
    )
    assert_close(ours.params, theirs.params.iloc[order])
    assert_close(ours.bse, theirs.bse.iloc[order])
    assert_close(ours.odds_ratios()["estimate"], np.exp(theirs.params.iloc[order]))
    assert_close(ours.conf_int(), theirs.conf_int().iloc[order], atol=1e-8)
    assert_close(
        [ours.llf, ours.llnull, ours.aic, ours.bic],
        [theirs.llf, theirs.llnull, theirs.aic, theirs.bic],
    )
    assert_close(ours.pseudo_rsquared("mcf"), theirs.prsquared)


VARIABLES = [
    "x",
    "z",
    "k",
    "g",
    "h",
    "np.log(z)",
    "C(w)",
    "C(h, contr.sum)",
    "C(g, contr.helmert)",
    "poly(z, 2)",
    "bs(z, df=4)",
    "scale(x)",
]
MODELS = {
    "y": ("binomial", None, sm.families.Binomial()),
    "count": ("poisson", None, sm.families.Poisson()),
    "cost": ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
    "value": ("gaussian", None, sm.families.Gaussian()),
}
DTYPES = {
    "x": ["float64", "Float64", "object", "double[pyarrow]"],
    "k": ["int8", "uint16", "int64", "Int64", "float32"],
    "g": ["object", "string", "category", "string[pyarrow]"],
}


def random_formula(random, response):
    chosen = {}
    for variable in random.permutation(VARIABLES):  # one use of each column keeps the rank full
        column = variable if len(variable) == 1 else variable.split("(")[1][0]
        chosen.setdefault(column, str(variable))
    a, b, c, d = list(chosen.values())[:4]
    shapes = [
        f"{a} + {b} + {c}",
        f"{a} * {b} + {c}",
        f"{a} / {b} + {d}",
        f"({a} + {b} + {c})**2",
        f"{a} + {b}:{c}",
    ]
    return f"{response} ~ {random.choice(shapes)}{random.choice(['', '', ' - 1'])}"


@pytest.mark.parametrize("seed", range(80))
def test_random_models_match_the_dense_matrix(seed):
    random = np.random.default_rng(seed)
    data = simulated(30_000 if seed % 10 == 0 else 1500, seed)
    response = str(random.choice(list(MODELS)))
    family, link, their_family = MODELS[response]
    formula = random_formula(random, response)
    data["weight"] = random.integers(1, 4, len(data)) if seed % 2 else 1
    dense = formulaic.model_matrix(formula, data).rhs
    data.loc[random.integers(len(data), size=9), [response]] = np.nan
    data.loc[random.integers(len(data), size=9), "weight"] = np.nan
    rows = data.dropna().index
    with warnings.catch_warnings(action="ignore"):
        theirs = sm.GLM(
            data.loc[rows, response],
            pd.DataFrame(dense).loc[rows],
            their_family,
            var_weights=data.loc[rows, "weight"],
        )
        theirs = theirs.fit(tol=1e-12, tol_criterion="params", maxiter=60)

    typed = data.astype({name: random.choice(choices) for name, choices in DTYPES.items()})
    ours = glmfit.glm(formula, typed, family, link=link, weights="weight")
    assert sorted(ours.params.index) == sorted(theirs.params.index)
    assert_close((ours.params - theirs.params) / theirs.bse, 0, atol=1e-6)
    assert_close(ours.bse[theirs.bse.index], theirs.bse)
    assert_close(ours.deviance, theirs.deviance)
    assert_close(ours.predict(typed)[rows], theirs.fittedvalues, atol=1e-8)


def test_multinomial_matches():
    data = sm.datasets.anes96.load_pandas().data
    ours = glmfit.glm("PID ~ selfLR + age + educ", data, "multinomial", cov_type="HC0")
    theirs = smf.mnlogit("PID ~ selfLR + age + educ", data).fit(
        disp=False, tol=1e-13, cov_type="HC0"
    )
    assert_close(ours.params, theirs.params.to_numpy().T.ravel())
    assert_close(ours.bse, theirs.bse.to_numpy().T.ravel())
