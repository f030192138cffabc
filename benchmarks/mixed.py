"""Random effects against GPBoost, glmmTMB and lme4, with standard errors. The answer is a slope."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.designs import in_r
from benchmarks.harness import Race


class Design(NamedTuple):
    family: str
    rows: int
    columns: int
    levels: tuple[int, ...]
    varying: str = "1"

    @property
    def formula(self):
        random = [f"({self.varying} | g{k})" for k in range(len(self.levels))]
        return "y ~ " + " + ".join([*(f"x{j}" for j in range(self.columns)), *random])

    def simulate(self, seed):
        random = np.random.default_rng(seed)
        data = pd.DataFrame(random.normal(size=(self.rows, self.columns))).add_prefix("x")
        eta = data @ np.linspace(0.3, -0.2, self.columns) - 0.2
        for k, count in enumerate(self.levels):
            sizes = random.gamma(1.5, size=count)
            g = data[f"g{k}"] = random.choice(count, self.rows, p=sizes / sizes.sum())
            level, slope = random.normal(size=(2, count))[:, g]
            eta += 0.5 * level + 0.2 * slope * data.x0 * (self.varying != "1")
        if self.family == "gaussian":
            return data.assign(y=random.normal(eta))
        is_count = self.family == "poisson"
        return data.assign(
            y=random.poisson(np.exp(eta)) if is_count else random.binomial(1, expit(eta))
        )


def ours(design, method, data):
    import glmfit

    return lambda: (
        glmfit.glm(design.formula, data, design.family, method=method).tidy().estimate["x0"]
    )


def gpboost(design, data):
    """Its slopes are uncorrelated with its intercepts."""
    import gpboost

    slopes = {"group_rand_coef_data": data[["x0"]], "ind_effect_group_rand_coef": [1]}

    def call():
        model = gpboost.GPModel(
            group_data=data.filter(regex="^g"),
            likelihood=design.family.replace("binomial", "bernoulli_logit"),
            **(slopes if design.varying != "1" else {}),
        )
        model.fit(data.y, data.filter(regex="^x").assign(constant=1.0))
        return np.asarray(model.get_coef(std_err=True))[0, 0]

    return call


def race(about, design):
    is_linear = design.family == "gaussian"
    call = (
        f"lmer({design.formula}, d)"
        if is_linear
        else f"glmmTMB({design.formula}, d, {design.family})"
    )
    contenders = {
        "glmfit": partial(ours, design, "REML" if is_linear else "Laplace"),
        "gpboost": partial(gpboost, design),
        **in_r("lme4" if is_linear else "glmmTMB", call, "unlist(fixef(fit))[[2]]"),
    }
    return Race(about, design.simulate, contenders)


GROUPS = Design("binomial", 300_000, 5, (10_000,))
RACES = {
    "groups": race("Logistic, 300,000 rows, 10,000 intercepts", GROUPS),
    "quadrature": Race(
        "The same by adaptive quadrature, the default",
        GROUPS.simulate,
        {"glmfit": partial(ours, GROUPS, "ML")},
    ),
    "slopes": race(
        "Poisson, 100,000 rows, 2,000 intercepts and slopes",
        Design("poisson", 100_000, 3, (2000,), "1 + x0"),
    ),
    "crossed": race(
        "Logistic, 100,000 rows, 3,000 by 300 groups", Design("binomial", 100_000, 3, (3000, 300))
    ),
    "lectures": race(
        "Gaussian, 73,000 rows, 3,000 by 1,100 by 14 groups",
        Design("gaussian", 73_000, 1, (3000, 1100, 14)),
    ),
}
