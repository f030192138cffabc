"""Surveys against R's survey, and matched sets against R's survival."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Race

ROWS = 500_000
TERMS = "y ~ x0 + x1 + x2 + x3 + x4"
TIMED = """
library({package})
d <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time({{fit <- {call}; answer <- {answer}}})[["elapsed"]]
cat(seconds, format(answer, digits = 12))
"""


def simulate(seed, members, cases):
    """Sets of so many rows, and a sample of 2,000 clusters in 100 strata."""
    random = np.random.default_rng(seed)
    x, cluster = random.normal(size=(5, ROWS)), random.integers(2000, size=ROWS)
    risk = np.linspace(0.5, -0.3, 5) @ x + random.logistic(size=ROWS)
    ranks = risk.reshape(-1, members).argsort().argsort().ravel()
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(x)}).assign(
        y=1 * (ranks >= members - cases),
        set=np.arange(ROWS) // members,
        cluster=cluster,
        stratum=cluster // 20,
        w=random.uniform(50, 150, ROWS),
    )


def in_r(package, call, answer='sqrt(vcov(fit)["x0", "x0"])'):
    def run(data):
        with tempfile.TemporaryDirectory() as folder:
            script, table = Path(folder) / "race.R", Path(folder) / "data.csv"
            script.write_text(TIMED.format(package=package, call=call, answer=answer))
            data.to_csv(table, index=False)
            done = subprocess.run(["Rscript", script, table], check=True, capture_output=True)
        return dict(zip(("seconds", "answer"), map(float, done.stdout.split()), strict=True))

    return {package: lambda data: lambda: run(data)}


def ours(formula, **design):
    def prepare(data):
        import glmfit

        survey = glmfit.Survey(**design) if design else None
        return lambda: glmfit.logit(formula, data, survey=survey).bse["x0"]

    return {"glmfit": prepare}


def survey(clusters):
    design = f"svydesign(~{clusters or 1}, strata = ~stratum, weights = ~w, data = d)"
    return Race(
        f"{ROWS:,} rows in 100 strata" + " and 2,000 clusters" * bool(clusters),
        lambda seed: simulate(seed, 5, 1),
        ours(TERMS, weights="w", strata="stratum", clusters=clusters)
        | in_r("survey", f"svyglm({TERMS}, {design}, family = quasibinomial())"),
    )


def matched(members, cases):
    formula = f"{TERMS} + strata(set)"
    return Race(
        f"{ROWS:,} rows, matched {cases} to {members - cases}",
        lambda seed: simulate(seed, members, cases),
        ours(formula) | in_r("survival", f"clogit({formula}, d)"),
    )


RACES = {
    "survey, clusters": survey("cluster"),
    "survey, rows": survey(None),
    "strata, one case": matched(5, 1),
    "strata, several cases": matched(20, 5),
}
