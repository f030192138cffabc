"""Lasso paths against glmnet and adelie: at their default settings, and at equal accuracy."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Race
from benchmarks.workloads import simulate

ACCURACY = 1e-6  # the objective's excess over its minimum, at the worst alpha
PEERS_TOLERANCE = 1e-7  # the default of both

# Each reads x, y and the alphas, writes the coefficients as b, and prints its least time.
GLMNET = """
a <- commandArgs(TRUE); read <- function(name) readBin(file.path(a[1], name), "double", 1e9)
y <- read("y"); x <- matrix(read("x"), length(y)); alphas <- read("alphas"); tol <- as.numeric(a[2])
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
if (mean(x == 0) > 0.5) x <- as(x, "CsparseMatrix")
seconds <- replicate(3, system.time(
    fit <<- glmnet(x, y, "binomial", lambda = alphas, thresh = tol))[[3]])
writeBin(as.vector(as.matrix(coef(fit))), file.path(a[1], "b"))
cat(min(seconds))
"""
ADELIE = """
import os, sys, time, adelie, numpy as np
y, x, alphas = (np.fromfile(f"{sys.argv[1]}/{name}") for name in ("y", "x", "alphas"))
x, tol = x.reshape(-1, len(y)).T, float(sys.argv[2])
mean, spread = x.mean(0), x.std(0)
x = np.asfortranarray((x - mean) / spread)
times = []
for threads in (1, os.cpu_count()) * 2:
    start = time.perf_counter()
    fit = adelie.grpnet(x, adelie.glm.binomial(y), lmda_path=alphas, early_exit=False,
                        tol=tol, irls_tol=tol, n_threads=threads, progress_bar=False)
    times.append(time.perf_counter() - start)
slopes = fit.betas.toarray() / spread
np.column_stack([fit.intercepts - slopes @ mean, slopes]).tofile(f"{sys.argv[1]}/b")
print(min(times))
"""


@dataclass
class Problem:
    data: pd.DataFrame

    def __post_init__(self):
        import glmfit

        self.x = pd.get_dummies(self.data.drop(columns="y"), drop_first=True).to_numpy(float)
        self.y = self.data.y.to_numpy()
        exact = glmfit.path("y ~ .", self.data, "binomial", tol=1e-16)
        self.alphas = exact.alphas
        self.least = self.objectives(exact.params.to_numpy())

    def objectives(self, b):
        eta = b[:, :1] + b[:, 1:] @ self.x.T
        loss = (np.logaddexp(0, eta) - self.y * eta).mean(axis=1)
        return loss + self.alphas * (abs(b[:, 1:]) @ self.x.std(axis=0))

    def result(self, seconds, b):
        objectives = self.objectives(b)
        excess = float(abs(objectives - self.least).max())
        return {"seconds": seconds, "answer": objectives[-1], "excess": excess}


def ours(problem):
    import glmfit

    def call():
        times = []
        for spaces in range(1, 8):  # a new text each time, so that no parsing is remembered
            start = time.perf_counter()
            path = glmfit.path("y ~ ." + " " * spaces, problem.data, "binomial")
            times.append(time.perf_counter() - start)
        result = problem.result(float(np.median(times)), path.params.to_numpy())
        assert result["excess"] <= ACCURACY
        return result

    return call


def peer(program, script, is_tightened):
    def run(problem, folder, tolerance):
        command = [program, folder / "script", folder, str(tolerance)]
        seconds = float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])
        return problem.result(seconds, np.fromfile(folder / "b").reshape(len(problem.alphas), -1))

    def call(problem):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file, values in (("y", problem.y), ("x", problem.x.T), ("alphas", problem.alphas)):
                values.tofile(folder / file)
            (folder / "script").write_text(script)
            results = (run(problem, folder, PEERS_TOLERANCE / 2**k) for k in count())
            return next(each for each in results if each["excess"] <= ACCURACY or not is_tightened)

    return lambda problem: lambda: call(problem)


def race(rows, numbers, levels=(), is_tightened=True):
    shape = f"{rows:,} rows, {numbers:,} numbers" + f", {sum(levels)} levels" * bool(levels)
    return Race(
        shape if is_tightened else "The same, with the peers at their defaults",
        lambda seed: Problem(simulate(seed, rows, numbers, levels).data),
        {
            "glmfit": ours,
            "glmnet": peer("Rscript", GLMNET, is_tightened),
            "adelie": peer(os.environ.get("ADELIE_PYTHON", sys.executable), ADELIE, is_tightened),
        },
    )


RACES = {
    "lasso, tall": race(100_000, 100),
    "lasso, wide": race(1000, 5000),
    "lasso, wide, defaults": race(1000, 5000, is_tightened=False),
    "lasso, factors": race(200_000, 10, [10, 40, 150]),
}
