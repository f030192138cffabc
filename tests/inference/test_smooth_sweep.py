"""On small, skewed and badly scaled problems, the restricted likelihood ends no lower than mgcv's.

Running this file, with R at hand, records mgcv's values for the seeds in use.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import glmfit
from tests.support import REFERENCE, seeds

RECORD, SEEDS = REFERENCE / "smooth_sweep.json", seeds(12)
TERMS = [
    "s(x, bs='cr')",
    "s(x, bs='cr', k=6) + s(z, bs='cr')",
    "g + s(x, bs='cr', k=5, by=g)",
    "te(x, z, k=4)",
    "s(x, bs='cc', k=7) + s(z, bs='cr', k=5)",
    "s(x, bs='cr', k=5, by=w)",
    "s(x, bs='cr', k=6) + te(x, z, k=3)",
]
FAMILIES = {
    "gaussian": (
        "gaussian()",
        "identity",
        lambda r, eta: r.normal(eta) * 10.0 ** r.integers(-6, 7),
    ),
    "binomial": ("binomial()", "logit", lambda r, eta: r.binomial(1, expit(eta))),
    "poisson": ("poisson()", "log", lambda r, eta: r.poisson(np.exp(eta + 0.5))),
    "gamma": ("Gamma('log')", "log", lambda r, eta: r.gamma(3, np.exp(eta))),
    "negative_binomial": ("nb()", "log", lambda r, eta: r.poisson(r.gamma(2, np.exp(eta)))),
}
# Adding log |X'X| / 2 over the unpenalized columns frees the criterion of their units.
MGCV = """
suppressMessages(library(mgcv)); setwd(commandArgs(TRUE))
cat(jsonlite::toJSON(lapply(jsonlite::read_json("calls"), function(call) tryCatch({
  d <- read.csv(call[[1]], stringsAsFactors = TRUE)
  fit <- gam(as.formula(call[[2]]), eval(parse(text = call[[3]])), d, method = "REML")
  x <- model.matrix(fit); total <- matrix(0, ncol(x), ncol(x)); free <- fit$nsdf
  for (s in fit$smooth) {
    own <- s$first.para:s$last.para; free <- free + s$null.space.dim
    for (S in s$S) total[own, own] <- total[own, own] + S / norm(S)
  }
  null <- eigen(total, TRUE)$vectors[, ncol(x) + 1 - seq_len(free), drop = FALSE]
  sum(log(svd(x %*% null)$d)) - unname(fit$gcv.ubre)
}, error = function(e) -1e300)), digits = I(10), auto_unbox = TRUE))
"""


def problem(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(40, 200)

    def column():
        u = random.random(rows)
        shape = [u, np.exp(5 * u), np.floor(14 * u), np.tan(3 * (u - 0.5))][random.integers(4)]
        return u, (shape + random.choice([0, 1e3])) * 10.0 ** random.integers(-4, 5)

    (u, x), (v, z) = column(), column()
    sizes = random.choice([0, 0.4, 1.2], 3)
    eta = sizes @ [np.sin(random.uniform(2, 10) * u), 2 * v - 1, np.cos(5 * u * v)]
    family, terms = list(FAMILIES)[seed % len(FAMILIES)], TERMS[seed % len(TERMS)]
    g, w = random.choice(["a", "b"], rows, p=[0.7, 0.3]), random.normal(1, 1, rows)
    data = pd.DataFrame({"y": FAMILIES[family][2](random, eta), "x": x, "z": z, "g": g, "w": w})
    return data, f"y ~ {terms}", family


def criterion(data, formula, family):
    fit = glmfit.glm(formula, data, family, link=FAMILIES[family][1])
    model, (training, estimate) = fit._model, fit._fitted
    is_free = ~model.is_aliased
    for columns, diagonals in model.spec.penalties:
        is_free[columns] &= ~diagonals.any(axis=0)
    x = model.design.sparse(training.source.rows).toarray()[:, model.design.position[is_free]]
    return estimate.marginal.llf + np.log(np.linalg.svd(x, compute_uv=False)).sum()


@pytest.mark.filterwarnings("ignore::glmfit.BoundaryWarning")  # of a θ that is infinite
@pytest.mark.parametrize("seed", SEEDS)
def test_no_lower_than_mgcv(seed):
    recorded = json.loads(RECORD.read_text())
    if str(seed) not in recorded:
        pytest.skip("mgcv's value has not been recorded")
    assert criterion(*problem(seed)) > recorded[str(seed)] - 1e-3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, calls = Path(name), {}
        for seed in SEEDS:
            data, formula, family = problem(seed)
            data.to_csv(folder / str(seed), index=False)
            calls[seed] = str(seed), formula, FAMILIES[family][0]
        (folder / "calls").write_text(json.dumps(calls))
        (folder / "script").write_text(MGCV)
        RECORD.write_bytes(subprocess.check_output(["Rscript", folder / "script", folder]) + b"\n")
