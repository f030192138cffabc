"""Lasso paths against glmnet and adelie, and one lasso on text against liblinear."""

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
from scipy import sparse, special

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


def documents(seed, rows=20_000, words=30_000, length=80):
    """Tf-idf of words whose frequencies follow Zipf's law. 300 common ones bear on the class."""
    from sklearn.feature_extraction.text import TfidfTransformer

    random, share = np.random.default_rng(seed), 1 / np.arange(10, words + 10)
    used = random.choice(words, rows * length, p=share / share.sum()).astype(np.int32)
    document = np.arange(rows, dtype=np.int32).repeat(length)
    counts = sparse.csr_array((np.ones(len(used)), (document, used)), (rows, words))
    x, b = TfidfTransformer().fit_transform(counts), np.zeros(words)
    b[random.choice(3000, 300, replace=False)] = random.normal(0, 8, 300)
    return x, (random.random(rows) < special.expit(x @ b)).astype(int)


def on_text(classifier):
    """The answer is the objective, at scikit-learn's default strength of C = 1."""

    def prepare(problem):
        x, y = problem

        def call():
            model = classifier(len(y)).fit(x, y)
            eta = model.decision_function(x)
            return (np.logaddexp(0, eta) - y * eta).sum() + abs(model.coef_).sum()

        return call

    return prepare


def our_classifier(rows):
    from glmfit.sklearn import GLMClassifier

    return GLMClassifier(alpha=1 / rows, l1_ratio=1, standardize=False)


def liblinear(rows):
    """It penalizes the intercept too, unless that is scaled up."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=100)


RACES = {
    "lasso, tall": race(100_000, 100),
    "lasso, wide": race(1000, 5000),
    "lasso, wide, defaults": race(1000, 5000, is_tightened=False),
    "lasso, factors": race(200_000, 10, [10, 40, 150]),
    "lasso, text": Race(
        "One alpha; 20,000 documents, 30,000 words",
        documents,
        {"glmfit": on_text(our_classifier), "liblinear": on_text(liblinear)},
    ),
}
