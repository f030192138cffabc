"""Every kind of model. To add one, add a row to `KINDS`."""

import re
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.special import expit, ndtr

import glmfit
from tests.contract import mixed, oracle, smooths
from tests.contract.oracle import Law

MIXED = ("variance_components", "random_effects", "intraclass_correlation")
CLASSES = ["1 low", "2 mid", "3 top"]


def simulate(rows, seed):
    """The fourth row lacks x."""
    random = np.random.default_rng(seed)
    x, b, g = random.normal(size=rows), random.integers(2, size=rows), random.integers(3, size=rows)
    eta = 0.7 * x - 0.4 * b + 0.3 * g - 0.3 * x * b
    trials, time = random.integers(2, 9, rows), random.uniform(0.5, 3, rows)
    hits, y = random.binomial(trials, expit(eta)), random.binomial(1, expit(2 * eta))
    x[3] = np.nan
    columns = {
        "x": x,
        "b": b,
        "g": np.array(["u", "v", "w"])[g],
        "both": x + b,
        "sure": y * (random.random(rows) < 0.2),
        "w": random.uniform(0.5, 2, rows),
        "times": random.integers(1, 4, rows),
        "time": time,
        "site": random.integers(12, size=rows),
        "y": y,
        "hits": hits,
        "misses": trials - hits,
        "count": random.poisson(time * np.exp(eta)),
        "over": random.poisson(np.exp(eta + 1) * random.gamma(2, 0.5, rows)),
        "cost": random.gamma(4, np.exp(eta / 2) / 4),
        "claim": random.gamma(random.poisson(np.exp(eta))),
        "value": eta + random.normal(size=rows),
        "grade": np.array(CLASSES)[np.digitize(eta + random.logistic(size=rows), [-0.6, 0.8])],
    }
    columns["sparse"] = columns["over"] * (columns["w"] > 0.95)
    columns["share"] = columns["cost"] / (1 + columns["cost"])
    columns["wavy"] = columns["value"] + np.sin(3 * time)
    liking = [0 * x, eta + 1.5 * np.cos(columns["site"]), 1.5 * np.sin(columns["site"])]
    columns["choice"] = np.array(CLASSES)[(liking + random.gumbel(size=(3, rows))).argmax(axis=0)]
    return pd.DataFrame(columns).assign(sited=lambda d: d["value"] + np.cos(d["site"]))


def arrays(frame):
    return {name: np.array(column.tolist()) for name, column in frame.items()}


DATA, NEW = simulate(120, 1), simulate(30, 2)
USED = DATA.dropna()

TERMS = "x * b + g"
COLUMNS = {
    "Intercept": ("", lambda d: np.ones(len(d["x"]))),
    "x": ("x", lambda d: d["x"]),
    "b": ("b", lambda d: d["b"]),
    "g[T.v]": ("g", lambda d: d["g"] == "v"),
    "g[T.w]": ("g", lambda d: d["g"] == "w"),
    "x:b": ("x:b", lambda d: d["x"] * d["b"]),
}


def column(name):
    return lambda d: d[name]


def with_column(name):
    *main, interaction = COLUMNS.items()
    return dict([*main, (name, (name, column(name))), interaction])


# A kind that refuses all of the first cells also refuses the second.
IMPLIED = {
    ("odds_ratios", "rate_ratios"): {"ratios"},
    ("resid_working",): {"dfbeta", "rating_table"},
    ("cov_params",): {"dfbeta"},
}


@dataclass(eq=False)
class Kind:
    formula: str
    options: dict  # for `glm`
    names: tuple  # of the family and the link
    model: partial  # makes the oracle, given the data and by default `COLUMNS`
    refuses: set  # the cells that have no meaning for it; a method's name stands for all its cells
    expects: dict = field(default_factory=dict)  # by cell, a function to use instead of the usual
    warns: type | None = None
    by_source: dict = field(default_factory=dict)  # cells that only some sources refuse
    answers: set = field(default_factory=set)  # cells that it does not refuse, whatever is implied

    def __post_init__(self):
        if " | times" not in self.formula:
            self.refuses = self.refuses | {"fixed_effects"}
        if "|" in self.formula or "strata(" in self.formula:
            self.refuses = self.refuses | {"rating_table", "dfbeta"}
        if "(1 | " not in self.formula:
            self.refuses = self.refuses | set(MIXED)
        if self.names[0] in ("multinomial", "ordinal"):
            self.refuses = self.refuses | {"predict terms"}
        for causes, cells in IMPLIED.items():
            if self.refuses >= set(causes):
                self.refuses = self.refuses | (cells - self.answers)
        if not re.search(r"\bs\(", self.formula):
            self.refuses = self.refuses | {"smooths"}

    @cached_property
    def oracle(self):
        return self.model(**{"data": arrays(USED), "columns": COLUMNS} | self.model.keywords)


GAUSSIAN = Law.of_amounts(stats.norm, lambda mu, w: (mu, w**-0.5), np.ones_like)
GAMMA = Law.of_amounts(stats.gamma, lambda mu, w: (w, 0, mu / w), np.square)
WALD = Law.of_amounts(stats.invgauss, lambda mu, w: (mu / w, 0, w), lambda mu: mu**3)
BINOMIAL = Law.of_counts(stats.binom, lambda mu, w: (w, mu), lambda mu: mu * (1 - mu))
POISSON = Law.of_counts(stats.poisson, lambda mu, w: (w * mu,), lambda mu: mu)
FRACTIONAL = Law(lambda y, mu, w: y * np.log(mu) - mu - special.gammaln(y + 1), lambda mu: mu)
TWEEDIE = oracle.tweedie(1.5)


def softplus(eta):
    return np.log1p(np.exp(eta))


GEOMETRIC = glmfit.ExponentialFamily(
    "geometric",
    log_base_measure=lambda y: 0.0,
    sufficient_statistic=lambda y: y,
    log_partition=lambda eta: -np.log(1 - np.exp(eta)),
    natural_domain=(-np.inf, 0),
    support=(0, np.inf),
)
SOFTPLUS = glmfit.Link("softplus", inverse=softplus)


class Weibull(glmfit.TracedModel):
    name, support, parameters = "weibull", (0, np.inf), {"scale": "log", "shape": "log"}

    def log_density(self, y, scale, shape):
        return np.log(shape / scale) + (shape - 1) * np.log(y / scale) - (y / scale) ** shape

    def expectation(self, scale, shape):
        return scale * special.gamma(1 + 1 / shape)

    def variance(self, scale, shape):
        return scale**2 * special.gamma(1 + 2 / shape) - self.expectation(scale, shape) ** 2


# What a saved file cannot hold.
DECLARED = {"geometric": GEOMETRIC, "softplus": SOFTPLUS, "weibull": Weibull()}


def one(response, law, inverse_link, model=oracle.OnePredictor, **more):
    return partial(model, observed=column(response), law=law, inverse_link=inverse_link, **more)


def binary(inverse_link=expit, **more):
    return one("y", BINOMIAL, inverse_link, is_binary=True, **more)


def grades(model, response="grade", **more):
    return partial(
        model, observed=lambda d: d[response][:, None] == CLASSES, classes=CLASSES, **more
    )


def trials(d):
    return d["hits"] + d["misses"]


def shares(law):
    grouped = {"observed": lambda d: d["hits"] / trials(d), "weights": trials}
    return partial(binary(), law=law, **grouped)


NUMBERS = {"predict class", "plot roc", "odds_ratios"}
AMOUNTS = NUMBERS | {"overdispersion_test"}
SINGLE_TRIALS = {"rate_ratios", "overdispersion_test"}
NO_CDF = {"resid_quantile", "simulate"}
ROBUST = {"conf_int profile"}
PENALIZED = {"anova", "drop1"}
NO_ERRORS = PENALIZED | {"cov_params", "conf_int", "predictions", "t_test", "wald_test", "vif"}
SEVERAL = {
    "actual_vs_expected",
    *("resid_pearson resid_deviance resid_working".split()),
    *("overdispersion_test", "rate_ratios", "plot roc", "plot residuals"),
}

ABSORBING = f"{TERMS} | times + I(site %% 2)"
WITH_FACTORS = {name: own for name, own in COLUMNS.items() if name != "Intercept"} | {
    "Intercept": COLUMNS["Intercept"],
    "times 2": ("", lambda d: d["times"] == 2),
    "times 3": ("", lambda d: d["times"] == 3),
    "odd site": ("", lambda d: d["site"] % 2),
}

WITHOUT_ROWS = {"saved": {"predictions"}, "dask": {"predictions"}}

LOGISTIC, LOGIT = {"family": "binomial"}, ("binomial", "logit")

# fmt: off
KINDS = {
    "gaussian": Kind(
        f"value ~ {TERMS}", {}, ("gaussian", "identity"),
        one("value", GAUSSIAN, np.positive), AMOUNTS | {"rate_ratios"},
    ),
    "weights": Kind(
        f"value ~ {TERMS}", {"weights": "w"}, ("gaussian", "identity"),
        one("value", GAUSSIAN, np.positive, weights=column("w")), AMOUNTS | {"rate_ratios"},
    ),
    "logistic": Kind(f"y ~ {TERMS}", LOGISTIC, LOGIT, binary(), SINGLE_TRIALS),
    "probit": Kind(
        f"y ~ {TERMS}", LOGISTIC | {"link": "probit"}, ("binomial", "probit"),
        binary(ndtr), SINGLE_TRIALS | {"odds_ratios"},
    ),
    "cbind": Kind(
        f"cbind(hits, misses) ~ {TERMS}", LOGISTIC, LOGIT, shares(BINOMIAL), {"rate_ratios"},
    ),
    "exposure": Kind(
        f"count ~ {TERMS}", {"family": "poisson", "exposure": "time"}, ("poisson", "log"),
        one("count", POISSON, np.exp, offset=lambda d: np.log(d["time"])), NUMBERS,
    ),
    "gamma": Kind(
        f"cost ~ {TERMS}", {"family": "gamma", "link": "log"}, ("gamma", "log"),
        one("cost", GAMMA, np.exp), AMOUNTS,
    ),
    "inverse_gaussian": Kind(
        f"cost ~ {TERMS}", {"family": "inverse_gaussian", "link": "log"},
        ("inverse_gaussian", "log"), one("cost", WALD, np.exp), AMOUNTS,
    ),
    "quasipoisson": Kind(
        f"over ~ {TERMS}", {"family": "quasipoisson"}, ("quasipoisson", "log"),
        one("over", POISSON.quasi(), np.exp), NUMBERS | NO_CDF,
    ),
    "quasibinomial": Kind(
        f"cbind(hits, misses) ~ {TERMS}", {"family": "quasibinomial"}, ("quasibinomial", "logit"),
        shares(BINOMIAL.quasi()), NO_CDF | {"rate_ratios"},
    ),
    "tweedie": Kind(
        f"claim ~ {TERMS}", {"family": glmfit.Tweedie(1.5)}, ("tweedie", "log"),
        one("claim", TWEEDIE, np.exp), AMOUNTS,
    ),
    "fixed_theta": Kind(
        f"over ~ {TERMS}", {"family": glmfit.NegativeBinomial(3)}, ("negative_binomial", "log"),
        one("over", None, np.exp, oracle.FixedTheta, theta=3), NUMBERS,
    ),
    "estimated_theta": Kind(
        f"over ~ {TERMS}", {"family": "negative_binomial"}, ("negative_binomial", "log"),
        one("over", None, np.exp, oracle.EstimatedTheta), NUMBERS,
    ),
    "multinomial": Kind(
        f"grade ~ {TERMS}", {"family": "multinomial"}, ("multinomial", "logit"),
        grades(oracle.Multinomial), SEVERAL | {"resid_quantile"},
    ),
    "ordinal": Kind(
        f"grade ~ {TERMS}", {"family": "ordinal"}, ("ordinal", "logit"),
        grades(oracle.Ordinal, cdf=expit), SEVERAL,
    ),
    "declared": Kind(
        f"over ~ {TERMS}", {"family": GEOMETRIC, "link": SOFTPLUS},
        ("geometric", "softplus"),
        one("over", oracle.negative_binomial(1), softplus), NUMBERS | {"rate_ratios"},
    ),
    "frequencies": Kind(
        f"cost ~ {TERMS}", {"family": "gamma", "link": "log", "freq_weights": "times"},
        ("gamma", "log"), one("cost", GAMMA, np.exp, repeats=column("times")), AMOUNTS,
    ),
    "hc1": Kind(
        f"y ~ {TERMS}", LOGISTIC | {"link": "probit", "cov_type": "HC1"}, ("binomial", "probit"),
        binary(ndtr, errors="HC1"), SINGLE_TRIALS | ROBUST | {"odds_ratios"},
    ),
    "hc3": Kind(
        f"cost ~ {TERMS}", {"family": "gamma", "link": "log", "cov_type": "HC3"}, ("gamma", "log"),
        one("cost", GAMMA, np.exp, errors="HC3"), AMOUNTS | ROBUST,
    ),
    "fractional_counts": Kind(
        f"cost ~ {TERMS}", {"family": "poisson"}, ("poisson", "log"),
        one("cost", FRACTIONAL, np.exp, errors="HC0"), NUMBERS | ROBUST | NO_CDF,
    ),
    "clusters": Kind(
        f"over ~ {TERMS}", {"family": "poisson", "cov_type": "cluster", "groups": "site"},
        ("poisson", "log"), one("over", POISSON, np.exp, errors="site"), NUMBERS | ROBUST,
    ),
    "clustered_ordinal": Kind(
        f"grade ~ {TERMS}",
        {"family": "ordinal", "link": "probit", "cov_type": "cluster", "groups": "site"},
        ("ordinal", "probit"),
        grades(oracle.Ordinal, cdf=ndtr, errors="site"), SEVERAL | ROBUST | {"odds_ratios"},
    ),
    "firth": Kind(
        f"y ~ {TERMS}", LOGISTIC | {"penalty": "firth"}, LOGIT,
        binary(model=oracle.Firth), SINGLE_TRIALS | PENALIZED,
    ),
    "elastic_net": Kind(
        f"y ~ {TERMS}", LOGISTIC | {"penalty": glmfit.ElasticNet(0.06, 0.7)}, LOGIT,
        binary(model=oracle.Net, alpha=0.06, l1_ratio=0.7), SINGLE_TRIALS | NO_ERRORS,
    ),
    # The larger alpha removes every slope, so it loses however the folds fall.
    "cross_validated": Kind(
        f"over ~ {TERMS}", {"family": "poisson", "penalty": glmfit.ElasticNetCV(alphas=[9, 0.1])},
        ("poisson", "log"), one("over", POISSON, np.exp, oracle.Net, alpha=0.1),
        NUMBERS | NO_ERRORS, {"cross_validation": lambda o: (0.1, [9, 0.1])},
    ),
    "linear_mixed": Kind(
        f"sited ~ {TERMS} + (1 | site)", {}, ("gaussian", "identity"),
        one("sited", GAUSSIAN, np.positive, mixed.Mixed), AMOUNTS | ROBUST | {"rate_ratios"},
        mixed.expectations(arrays(NEW)),
    ),
    "poisson_mixed": Kind(
        f"over ~ {TERMS} + (1 | site)", {"family": "poisson", "method": "Laplace"},
        ("poisson", "log"), one("over", POISSON, np.exp, mixed.Mixed), AMOUNTS | ROBUST,
        mixed.expectations(arrays(NEW)),
    ),
    "multinomial_mixed": Kind(
        f"choice ~ {TERMS} + (1 | site)", {"family": "multinomial"}, ("multinomial", "logit"),
        grades(mixed.MixedClasses, "choice"),
        SEVERAL | ROBUST | {"resid_quantile", "intraclass_correlation"},
        mixed.expectations(arrays(NEW)),
    ),
    "additive": Kind(
        f"wavy ~ {TERMS} + s(time, k=5)", {}, ("gaussian", "identity"),
        one("wavy", GAUSSIAN, np.positive, smooths.Smooth), AMOUNTS | ROBUST | {"rate_ratios"},
        smooths.EXPECTATIONS,
    ),
    "poisson_additive": Kind(
        f"count ~ {TERMS} + s(time, k=5)", {"family": "poisson"}, ("poisson", "log"),
        one("count", POISSON, np.exp, smooths.Smooth), NUMBERS | ROBUST, smooths.EXPECTATIONS,
    ),
    "unconditional": Kind(
        f"count ~ {TERMS} + s(time, k=5)", {"family": "poisson", "cov_type": "unconditional"},
        ("poisson", "log"), one("count", POISSON, np.exp, smooths.Unconditional), NUMBERS | ROBUST,
        smooths.EXPECTATIONS,
    ),
    "absorbed": Kind(
        f"count ~ {ABSORBING}", {"family": "poisson"}, ("poisson", "log"),
        one("count", POISSON, np.exp, oracle.Absorbed, columns=WITH_FACTORS), NUMBERS,
        by_source=WITHOUT_ROWS,
    ),
    "absorbed_hc3": Kind(
        f"cost ~ {ABSORBING}", {"family": "gamma", "link": "log", "cov_type": "HC3"},
        ("gamma", "log"),
        one("cost", GAMMA, np.exp, oracle.Absorbed, columns=WITH_FACTORS, errors="HC3"),
        AMOUNTS | ROBUST, by_source=WITHOUT_ROWS,
    ),
    "aliased": Kind(
        f"y ~ {TERMS} + both", LOGISTIC, LOGIT, binary(columns=with_column("both")), SINGLE_TRIALS,
        warns=glmfit.AliasingWarning,
    ),
    "separated": Kind(
        f"y ~ {TERMS} + sure", LOGISTIC, LOGIT,
        binary(columns=with_column("sure"), infinite={"sure": 1}),
        SINGLE_TRIALS, warns=glmfit.SeparationWarning,
    ),
}
# fmt: on
