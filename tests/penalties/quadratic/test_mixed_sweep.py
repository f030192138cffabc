"""On small, unbalanced and badly scaled problems, the likelihood ends no lower than R's.

Running this file, with R at hand, records lme4's and glmmTMB's values for the seeds in use.
"""

import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import glmfit
from tests.support import REFERENCE, seeds

RECORD, SEEDS = REFERENCE / "mixed_sweep.json", seeds(8)
TERMS = [
    "(1 | g)",
    "(1 + x | g)",
    "(x || g)",
    "(1 | g) + (1 | h)",
    "(1 | h/g)",
    "(1 + x + z | g)",
    "(1 + x | g) + (1 | h)",
]
FAMILIES = {
    "gaussian": (
        "lmer(f, d)",
        lambda r, eta: r.normal(eta * r.choice([1, 30])) * 10.0 ** r.integers(-4, 5),
    ),
    "binomial": ("glmer(f, d, binomial, tight)", lambda r, eta: r.binomial(1, expit(eta))),
    "poisson": ("glmer(f, d, poisson, tight)", lambda r, eta: r.poisson(np.exp(eta / 2))),
    "gamma": ("glmmTMB(f, d, Gamma('log'))", lambda r, eta: r.gamma(3, np.exp(eta / 2))),
    "negative_binomial": (
        "glmmTMB(f, d, nbinom2)",
        lambda r, eta: r.poisson(r.gamma(4, np.exp(eta / 2))),
    ),
}
SCRIPT = """
suppressMessages({library(lme4); library(glmmTMB)}); setwd(commandArgs(TRUE))
tight <- glmerControl(tolPwrss = 1e-12, calc.derivs = FALSE)
cat(jsonlite::toJSON(lapply(jsonlite::read_json("calls"), function(call) tryCatch({
  d <- transform(read.csv(call[[1]]), g = factor(g), h = factor(h)); f <- as.formula(call[[2]])
  fit <- suppressWarnings(suppressMessages(eval(parse(text = call[[3]]))))
  if (inherits(fit, "glmmTMB")) -fit$fit$objective else as.numeric(logLik(fit))
}, error = function(e) -1e300)), digits = I(12), auto_unbox = TRUE))
"""


def problem(seed):
    random = np.random.default_rng(seed)
    term, family = TERMS[seed % 7], list(FAMILIES)[seed % 5]
    levels, others = random.integers(7, 25), random.integers(3, 6)
    rows, shares = levels * random.integers(4, 10), random.lognormal(size=levels)
    g = np.append(np.arange(levels), random.choice(levels, rows - levels, p=shares / shares.sum()))
    h = g % others if "/" in term else random.integers(others, size=rows)
    (x, z), sd = random.normal(size=(2, rows)), random.choice([0, 0.1, 0.5, 1, 2], 3)
    level, slope = random.normal(size=(2, levels))[:, g]
    eta = 0.3 + 0.5 * x + sd[0] * level + ("x" in term) * sd[1] / 2 * slope * x
    eta += ("h" in term) * sd[2] * random.normal(size=others)[h]
    x = (x + random.choice([0, 0, 5, 200])) * 10.0 ** random.choice([0, 0, -3, 3])
    data = pd.DataFrame({"y": FAMILIES[family][1](random, eta), "x": x, "z": z, "g": g, "h": h})
    return f"y ~ x + {term}", data, family


@pytest.mark.parametrize("seed", SEEDS)
def test_ends_no_lower_than_r(seed):
    formula, data, family = problem(seed)
    options = {"link": "log"} if family == "gamma" else {}
    with warnings.catch_warnings(action="ignore", category=glmfit.BoundaryWarning):  # θ = ∞
        fit = glmfit.glm(
            formula, data, family, method="REML" if family == "gaussian" else "Laplace", **options
        )
    assert np.isfinite(fit.bse).all()
    assert fit.llf > json.loads(RECORD.read_text()).get(str(seed), -np.inf) - 1e-5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, calls = Path(name), []
        for seed in SEEDS:
            formula, data, family = problem(seed)
            data.to_csv(folder / str(seed), index=False)
            calls.append([str(seed), formula, FAMILIES[family][0]])
        (folder / "calls").write_text(json.dumps(calls))
        (folder / "script").write_text(SCRIPT)
        done = subprocess.run(
            ["Rscript", folder / "script", folder], check=True, capture_output=True
        )
    known = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    RECORD.write_text(
        json.dumps(known | dict(zip(map(str, SEEDS), json.loads(done.stdout), strict=True))) + "\n"
    )
