"""Lasso paths, several classes, and the scikit-learn estimators."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Race
from benchmarks.workloads import simulate

# Each reads x, y and the alphas, and prints its seconds and the objective at the last alpha.
GLMNET = """
a <- commandArgs(TRUE); read <- function(name) readBin(file.path(a[1], name), "double", 1e9)
y <- read("y"); x <- matrix(read("x"), length(y)); alphas <- read("alphas")
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
spread <- sqrt(colMeans(x^2) - colMeans(x)^2)
if (mean(x == 0) > 0.5) x <- as(x, "CsparseMatrix")
seconds <- replicate(3, system.time(fit <<- glmnet(x, y, "binomial", lambda = alphas))[[3]])
last <- length(alphas)
cat(median(seconds), format(deviance(fit)[last] / 2 / length(y)
    + alphas[last] * sum(abs(fit$beta[, last]) * spread), digits = 12))
"""
ADELIE = """
import os, sys, time, adelie, numpy as np
y, x, alphas = (np.fromfile(f"{sys.argv[1]}/{name}") for name in ("y", "x", "alphas"))
x = x.reshape(-1, len(y)).T
x = np.asfortranarray((x - x.mean(0)) / x.std(0))
times = []
for threads in (1, os.cpu_count()) * 2:
    start = time.perf_counter()
    fit = adelie.grpnet(x, adelie.glm.binomial(y), lmda_path=alphas, early_exit=False,
                        n_threads=threads, progress_bar=False)
    times.append(time.perf_counter() - start)
b = fit.betas[-1].toarray()[0]
eta = x @ b + fit.intercepts[-1]
print(min(times), np.mean(np.logaddexp(0, eta) - y * eta) + alphas[-1] * abs(b).sum())
"""


def lasso(rows, numbers, levels=()):
    def setup(seed):
        import glmfit

        w = simulate(seed, rows, numbers, levels)
        x = pd.get_dummies(w.data.drop(columns="y"), drop_first=True).to_numpy(float)
        return w, x, glmfit.path("y ~ .", w.data, "binomial").alphas

    return Race(
        f"100 alphas, {rows:,} rows, {numbers:,} numbers"
        + f", {sum(levels)} levels" * bool(levels),
        setup,
        {
            "glmfit": our_path,
            "glmnet": other_program("Rscript", "-e", GLMNET),
            "adelie": other_program(os.environ.get("ADELIE_PYTHON", sys.executable), "-c", ADELIE),
        },
    )


def our_path(problem):
    import timeit

    import glmfit

    w, x, alphas = problem

    def fit():
        return glmfit.path("y ~ .", w.data, "binomial").params

    def call():
        b = fit().to_numpy()[-1]
        eta = b[0] + x @ b[1:]
        objective = np.mean(np.logaddexp(0, eta) - w.data.y * eta) + alphas[-1] * abs(
            b[1:]
        ) @ x.std(0)
        return {
            "seconds": float(np.median(timeit.repeat(fit, number=1, repeat=5))),
            "answer": objective,
        }

    return call


def other_program(*command):
    def call(problem):
        w, x, alphas = problem
        with tempfile.TemporaryDirectory() as folder:
            for name, values in (("y", w.data.y.to_numpy()), ("x", x.T), ("alphas", alphas)):
                values.tofile(Path(folder, name))
            script = Path(folder, "script")
            script.write_text(command[2])
            done = subprocess.run([command[0], script, folder], check=True, capture_output=True)
        return dict(zip(("seconds", "answer"), map(float, done.stdout.split()[-2:]), strict=True))

    return lambda problem: lambda: call(problem)


def our_classes(w):
    import glmfit

    def call():
        fit = glmfit.glm(w.formula, w.data, w.family)
        return (fit.params["x0" if w.family == "ordinal" else "4:x0"], fit.bse)[0]

    return call


def logistic_regression(solver, answer, **options):
    def prepare(w):
        from sklearn.linear_model import LogisticRegression

        def call():
            x = pd.get_dummies(w.data.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
            return answer(
                LogisticRegression(C=np.inf, solver=solver, max_iter=1000, **options)
                .fit(x, w.data.y)
                .coef_
            )

        return call

    return prepare


def mnlogit(w):
    import statsmodels.formula.api as smf

    return lambda: smf.mnlogit(w.formula, w.data).fit(disp=False).params.loc["x0"].iloc[-1]


def ordered_model(w):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    return lambda: (
        OrderedModel.from_formula(w.formula, w.data, distr="logit")
        .fit(method="bfgs", disp=False)
        .params["x0"]
    )


def estimator(make, method):
    def prepare(w):
        x, y = np.ascontiguousarray(w.data[w.numbers]), w.data.y.to_numpy()

        def call():
            model = make()
            if method == "fit":
                return model.fit(x, y).coef_[0, 0]
            for first in range(0, len(x), 1000):
                model.partial_fit(x[first : first + 1000], y[first : first + 1000], [0, 1])
            return None

        return call

    return prepare


def our_classifier():
    from glmfit.sklearn import GLMClassifier

    return GLMClassifier()


def their_classifier(name, **options):
    def make():
        from sklearn import linear_model

        return getattr(linear_model, name)(**options)

    return make


def last_against_first(coefficients):
    return coefficients[-1, 0] - coefficients[0, 0]


RACES = {
    "lasso, tall": lasso(100_000, 100),
    "lasso, wide": lasso(1000, 5000),
    "lasso, factors": lasso(200_000, 10, [10, 40, 150]),
    "multinomial": Race(
        "200k rows, 5 classes, 10 numbers, 17 levels",
        lambda seed: simulate(seed, 200_000, 10, [5, 12], "multinomial"),
        {
            "glmfit": our_classes,
            "scikit-learn": logistic_regression("newton-cholesky", last_against_first, tol=1e-6),
            "scikit-learn L-BFGS": logistic_regression("lbfgs", last_against_first),
            "statsmodels": mnlogit,
        },
    ),
    "ordinal": Race(
        "200k rows, 5 classes, 10 numbers",
        lambda seed: simulate(seed, 200_000, 10, (), "ordinal"),
        {"glmfit": our_classes, "statsmodels": ordered_model},
    ),
    **{
        f"GLMClassifier.fit, {size}": Race(
            f"An array of {rows:,} by 20",
            lambda seed, rows=rows: simulate(seed, rows, 20),
            {"glmfit": estimator(our_classifier, "fit")}
            | {
                f"scikit-learn {solver}": estimator(
                    their_classifier("LogisticRegression", C=np.inf, solver=solver), "fit"
                )
                for solver in ("lbfgs", "newton-cholesky")
            },
        )
        for size, rows in (("small", 1000), ("large", 1_000_000))
    },
    "partial_fit": Race(
        "200 batches of 1,000 by 20; the peer takes one gradient pass",
        lambda seed: simulate(seed, 200_000, 20),
        {
            "glmfit": estimator(our_classifier, "partial_fit"),
            "SGDClassifier": estimator(
                their_classifier("SGDClassifier", loss="log_loss"), "partial_fit"
            ),
        },
    ),
}
