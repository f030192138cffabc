"""Saying the same thing in another way changes no result, on awkward random problems."""

import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, gammaln, ndtr, ndtri

import glmfit
from glmfit.inference.diagnostics.residuals import available
from tests.support import seeds

ODD_NAMES = [
    *(
        "body mass|a:b|x^2|a + b|1st|é μ|class|TRUE|log|I|np|C|weights|fitted|hat|estimate".split(
            "|"
        )
    ),
    *("a~b", "p|q", "(x)", "it's", 'say "x"', "%in%", "a.b", "x[0]", "#n", "a,b", "*", "^a$", " "),
]
TERMS = [
    "{x} + {z} + {g} + {flag}",
    "{x} + {g} * log({z})",
    "{x} + ns({z}, df=3) + {flag}",
    "{x} + poly({z}, 2) + {g}",
    "{x} + scale({z}) * {flag} + {g}",
]
MODELS = [
    ("binomial", "logit"),
    ("poisson", "log"),
    ("gaussian", "identity"),
    ("gamma", "log"),
    ("binomial", "probit"),
    ("negative_binomial", "log"),
    ("multinomial", "logit"),
    ("ordinal", "logit"),
    ("binomial", "cloglog"),
    ("quasipoisson", "log"),
    ("inverse_gaussian", "log"),
]
ROLES = ("weights", "freq_weights", "offset", "groups")


@dataclass(frozen=True)
class Problem:
    formula: str  # with each column's name in braces
    data: pd.DataFrame
    options: dict

    def fit(self, names=None):
        names = names or {name: name for name in self.data}
        formula = self.formula.format(**{old: f"`{new}`" for old, new in names.items()})
        roles = {role: names[self.options[role]] for role in ROLES if role in self.options}
        data = self.data.rename(columns=names)
        return glmfit.glm(formula, data, **self.options | roles), data


@cache
def problem(seed):
    """Skewed columns, a rare flag, uneven levels, gaps and weights. Some are separated."""
    random = np.random.default_rng(seed)
    family, link = MODELS[seed % len(MODELS)]
    n = random.choice([60, 150, 600, 2500], p=[0.3, 0.4, 0.2, 0.1])
    if seed % 50 == 49:  # enough for the compiled loops, and a start from a sample
        n = 70_000
    x = [random.normal(size=n), random.lognormal(size=n), random.standard_t(3, n)][random.choice(3)]
    z = random.lognormal(0, 0.7, n)
    g = random.permutation(
        np.append(random.choice(4, n - 12, p=[0.5, 0.3, 0.18, 0.02]), [*range(4)] * 3)
    )
    flag = random.permutation(n) < max(5, n // 30)
    eta = np.tanh(x / 2) + 0.3 * np.log(z) + random.normal(0, 0.4, 4)[g] + 0.5 * flag
    if family == "binomial":
        y = random.binomial(1, expit(eta - random.choice([0, 1.5])))
    elif family in ("multinomial", "ordinal"):
        y = np.digitize(eta + random.logistic(size=n), [-0.5, 1])
    elif family == "gaussian":
        y = 10 ** random.uniform(-3, 5) * (eta + random.standard_t(4, n))
    elif family in ("gamma", "inverse_gaussian"):
        y = 10 ** random.uniform(-1, 2) * random.gamma(8, np.exp(eta / 3))
    else:
        y = random.poisson(np.exp(eta + random.uniform(-1, 3)) * random.gamma(3, 1 / 3, n))
    x[random.choice(n, 2)] = np.nan
    columns = {
        "y": y,
        "x": x,
        "z": z,
        "g": np.array(list("abcd"))[g],
        "flag": flag,
        "w": random.choice(4, n, p=[0.03, 0.47, 0.3, 0.2]),
        "shift": random.normal(0, 0.2, n),
        "site": random.integers(25, size=n),
    }

    options = {"family": family, "link": link}
    if random.random() < 0.4:
        options["weights"] = "w"
    if link in ("log", "probit") and random.random() < 0.5:
        options["offset"] = "shift"
    ways = [{}, {}, {"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "site"}]
    if family in ("binomial", "poisson", "gaussian"):
        ways += [{"cov_type": "HC3"}, {"penalty": glmfit.ElasticNet(0.01, 0.5)}]
    if (family, link) == ("binomial", "logit"):
        ways += [{"penalty": "firth"}]
    options |= ways[random.choice(len(ways))]
    return Problem("{y} ~ " + random.choice(TERMS), pd.DataFrame(columns), options)


def results(problem, names=None):
    """Tables of numbers by name, with None for one that the model refuses."""
    with warnings.catch_warnings():
        for expected in (glmfit.SeparationWarning, glmfit.AliasingWarning, glmfit.BoundaryWarning):
            warnings.simplefilter("ignore", expected)
        fit, data = problem.fit(names)
    added = len(available(fit._model)) * len(fit._model.response.outcomes)  # to the data's columns
    asked = {
        "tidy": fit.tidy,
        "profile": lambda: fit.tidy(method="profile" if fit.nobs < 140 else "wald"),
        "glance": lambda: fit.glance().drop(columns="n_iter").assign(theta=fit.theta or 0),
        "marginal_effects": lambda: fit.marginal_effects().filter(["estimate", "std_error"]),
        "drop1": fit.drop1,
        "anova": fit.anova,
        "vif": fit.vif,
        "overdispersion_test": fit.overdispersion_test,
        "evaluate": lambda: fit.evaluate().measures,
        "fittedvalues": lambda: fit.fittedvalues,
        "predictions": lambda: fit.predictions(data, unseen="nan"),
        "augment": lambda: fit.augment().iloc[:, -added:],
    }
    found = {}
    for name, ask in asked.items():
        try:
            with warnings.catch_warnings():  # a fit may be on a local peak, as R's then is
                warnings.filterwarnings("ignore", "A smaller model fits better")
                found[name] = pd.DataFrame(ask()).astype(float)
        except glmfit.ModelError, glmfit.DataError:
            found[name] = None
    return found


@cache
def original(seed):
    return results(problem(seed))


def changed(found, names, change):
    return found | {name: change(found[name]) for name in names if found[name] is not None}


BY_ROW = ("fittedvalues", "predictions", "augment")


def assert_same(got, want):
    """To five digits, or six of a column's typical size where a value is near zero."""
    for name, table in want.items():
        assert (got[name] is None) == (table is None), name
        if table is None:
            continue
        assert got[name].shape == table.shape, name
        for found, (heading, values) in zip(got[name].to_numpy().T, table.items(), strict=True):
            typical = np.median([*abs(values[np.isfinite(values) & (values != 0)])] or 0)
            if heading == "p_value":  # which magnifies the error in its statistic
                found, values = (np.log(np.maximum(p, 1e-300)) for p in (found, values))
                typical = 1
            np.testing.assert_allclose(
                found, values, 1e-5, 1e-6 * typical, err_msg=f"{name}: {heading}"
            )


# Separated fits of several classes, a lasso that keeps nothing, profiles with steep sides, an event
# at a mean next to 0, and a robust error that is nearly void.
HARD = [1139, 1525, 1733, 1311, 3957, 4650, 5375, 5563, 9938, 9947]
each_seed = pytest.mark.parametrize("seed", [*seeds(len(MODELS)), *HARD])


@each_seed
def test_renaming_columns(seed):
    columns = problem(seed).data.columns
    odd = np.random.default_rng(seed).choice(ODD_NAMES, len(columns), replace=False).tolist()
    assert_same(results(problem(seed), dict(zip(columns, odd, strict=True))), original(seed))


@each_seed
def test_reordering_rows(seed):
    data = problem(seed).data
    data = data.sort_values(["y", "g"]) if seed % 2 else data.sample(frac=1, random_state=seed)
    got = results(replace(problem(seed), data=data))
    assert_same(changed(got, BY_ROW, pd.DataFrame.sort_index), original(seed))


@each_seed
def test_changing_a_unit_and_an_origin(seed):
    """Only the intercepts move, and the slopes in x by the ratio of the units."""
    random, data = np.random.default_rng(seed), problem(seed).data
    unit, origin = 10 ** random.uniform(-9, 9), random.choice([0, -3, 2000, 1e6])
    got = results(replace(problem(seed), data=data.assign(x=unit * (data["x"] + origin))))

    def slopes(table, unit=1.0):
        table = table[~table.index.get_level_values(0).str.contains(r"Intercept|\|")].copy()
        sized = table.columns.difference(["statistic", "p_value"])
        table.loc[table.index.get_level_values(0).str.fullmatch(r"(.*:)?`?x`?"), sized] *= unit
        return table

    tables = ("tidy", "profile", "marginal_effects")
    assert_same(
        changed(got, tables, lambda table: slopes(table, unit)),
        changed(original(seed), tables, slopes),
    )


@each_seed
def test_frequencies_are_repeated_rows(seed):
    """Knots and scales are learned from the rows as they are listed, so these terms have none."""
    plain = replace(problem(seed), formula="{y} ~ " + TERMS[seed % 2])
    data = plain.data.assign(times=np.random.default_rng(seed).integers(1, 4, len(plain.data)))
    counted = replace(plain, data=data, options=plain.options | {"freq_weights": "times"})
    repeated = data.loc[data.index.repeat(data["times"])]
    got = results(replace(plain, data=repeated))
    first_of_each = changed(got, BY_ROW, lambda table: table[~table.index.duplicated()])
    assert_same(first_of_each, results(counted))


def declared(name, log_base_measure, log_partition, **more):
    return glmfit.ExponentialFamily(
        f"my {name}", log_base_measure, lambda y: y, log_partition, **more
    )


POSITIVE = {"support": (0, np.inf)}
AMOUNTS = POSITIVE | {"natural_domain": (-np.inf, 0), "dispersion": "estimated"}
FAMILIES = {
    "binomial": declared(
        "coin", lambda y: 0.0, lambda eta: np.log(1 + np.exp(eta)), support=(0, 1)
    ),
    "poisson": declared("counts", lambda y: -gammaln(y + 1), np.exp, **POSITIVE),
    "quasipoisson": declared("quasi", None, np.exp, dispersion="estimated", **POSITIVE),
    "gaussian": declared(
        "normal",
        lambda y, phi: -(y * y / phi + np.log(2 * np.pi * phi)) / 2,
        lambda eta: eta * eta / 2,
        dispersion="estimated",
    ),
    "gamma": declared(
        "gamma",
        lambda y, phi: (1 / phi - 1) * np.log(y) - np.log(phi) / phi - gammaln(1 / phi),
        lambda eta: np.log(-1 / eta),
        **AMOUNTS,
    ),
    "inverse_gaussian": declared(
        "wald",
        lambda y, phi: -(1 / (phi * y) + np.log(2 * np.pi * phi) + 3 * np.log(y)) / 2,
        lambda eta: -((-2 * eta) ** 0.5),
        **AMOUNTS,
    ),
}
LINKS = {  # each way round
    "logit": (lambda mu: np.log(mu / (1 - mu)), lambda eta: 1 / (1 + np.exp(-eta))),
    "probit": (ndtri, ndtr),
    "cloglog": (lambda mu: np.log(-np.log(1 - mu)), lambda eta: 1 - np.exp(-np.exp(eta))),
    "log": (np.log, np.exp),
    "identity": (lambda mu: mu, lambda eta: eta),
}
DECLARABLE = [seed for seed in seeds(len(MODELS)) if MODELS[seed % len(MODELS)][0] in FAMILIES]


@pytest.mark.parametrize("seed", DECLARABLE)
def test_declaring_a_family_by_hand(seed):
    options = problem(seed).options
    options = options | {"family": FAMILIES[options["family"]]}
    assert_same(results(replace(problem(seed), options=options)), original(seed))


@pytest.mark.parametrize("seed", DECLARABLE)
def test_declaring_a_link_by_hand(seed):
    options = problem(seed).options
    forward, inverse = LINKS[options["link"]]
    link = glmfit.Link("mine", forward) if seed % 2 else glmfit.Link("mine", inverse=inverse)
    assert_same(results(replace(problem(seed), options=options | {"link": link})), original(seed))
