"""An additive logistic model against mgcv's bam, which rounds each predictor to a grid."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import Race

BAM = """
suppressMessages(library(mgcv)); a <- commandArgs(TRUE)
d <- as.data.frame(matrix(readBin(a[1], "double", 1e8), ncol = 6, byrow = TRUE))
names(d) <- c("z", "a", "b", "c", "e", "y")
f <- y ~ z + s(a, bs = "cr") + s(b, bs = "cr") + s(c, bs = "cr") + s(e, bs = "cr")
seconds <- replicate(2, system.time(
    fit <<- bam(f, binomial, d, discrete = TRUE, nthreads = as.integer(a[2])))[[3]])
cat(min(seconds), coef(fit)[["z"]])
"""


def simulate(seed, rows=500_000):
    """A wave, a bowl, a step and a line."""
    random = np.random.default_rng(seed)
    d = pd.DataFrame(random.uniform(-1, 1, (rows, 5)), columns=list("zabce"))
    eta = 0.3 * d.z + np.cos(3 * d.a) + d.b**2 + np.tanh(4 * d.c) / 2 + 0.2 * d.e - 1
    return d.assign(y=random.binomial(1, expit(eta)).astype(float))


def ours(data):
    import glmfit

    return lambda: glmfit.logit("y ~ z + s(a) + s(b) + s(c) + s(e)", data).tidy().estimate["z"]


def bam(data):
    def call():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data.to_numpy().tofile(folder / "rows")
            (folder / "script").write_text(BAM)
            command = ["Rscript", folder / "script", folder / "rows", str(os.cpu_count())]
            printed = subprocess.run(command, check=True, capture_output=True).stdout
        return dict(zip(("seconds", "answer"), map(float, printed.split()), strict=True))

    return call


RACES = {"additive": Race("500,000 rows, 4 smooths", simulate, {"glmfit": ours, "bam": bam})}
