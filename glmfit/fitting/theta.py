"""The negative binomial with its θ estimated, by turns with the coefficients."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from glmfit.design import Rows
from glmfit.families import LinkedFamily, NegativeBinomial
from glmfit.fitting.driver import NotConvergedError
from glmfit.fitting.estimate import Estimate
from glmfit.fitting.maximize import Search
from glmfit.solvers import IRLS, Newton, Solver
from glmfit.support.arrays import Array

MOST_TURNS = 100
POISSON_THETA = 1e7  # times the mean: beyond it, the extra variance is lost in rounding


Refit = Callable[[Estimate, LinkedFamily], Estimate]


def refitting(solver: Solver) -> Refit:
    """Maximum likelihood in another family, from the last estimate."""
    # The link is not canonical, so the observed information converges much faster.
    solver = Newton(solver.tol, solver.max_iter) if isinstance(solver, IRLS) else solver

    def refit(estimate: Estimate, family: LinkedFamily) -> Estimate:
        likelihood = estimate.likelihood.replace(family=family)
        point = likelihood(estimate.coefficients, "expected")
        found = Search(likelihood, solver, estimate.history, estimate.cone).run(
            point, point.information
        )
        return found.replace(dependencies=estimate.dependencies)

    return refit


def estimate_theta(poisson: Estimate, refit: Refit) -> Estimate:
    """From the Poisson fit, which is returned as it is if the counts show no extra variance."""
    estimate, counts = poisson, _tally(poisson)
    link, totals = poisson.likelihood.family.link, poisson.likelihood.data.totals
    excess, squares = _moments(poisson)
    if excess <= 1e-10 * squares:
        return poisson
    log_theta, previous = np.log(squares / excess), np.inf
    for _ in range(MOST_TURNS):
        before, log_theta = log_theta, _best_log_theta(estimate, counts, log_theta)
        if log_theta > np.log(POISSON_THETA * max(totals.statistic / totals.weight, 1)):
            return poisson
        change = abs(log_theta - before)
        if estimate is not poisson and (change < 1e-9 or previous <= change < 1e-5):
            return estimate
        family = LinkedFamily(NegativeBinomial(float(np.exp(log_theta))), link)
        estimate, previous = refit(estimate, family), change
    raise NotConvergedError(
        "The estimate of theta did not settle. Fix it, with family=glmfit.NegativeBinomial(theta).",
        estimate.history,
    )


def _weights_and_means(estimate: Estimate, rows: Rows) -> tuple[Array, Array]:
    likelihood = estimate.likelihood
    weight, mean = (
        likelihood.weight(rows),
        likelihood.family.mean(likelihood.eta(rows, estimate.coefficients)),
    )
    return (rows.weights, mean) if weight is None else (weight, np.where(weight > 0, mean, 0.0))


def _tally(estimate: Estimate) -> tuple[Array, Array]:
    """The distinct counts and their weights, so that the digamma function is called on few."""

    def distinct(values: Array, weights: Array) -> tuple[Array, Array]:
        codes, values = pd.factorize(values)
        return values, np.bincount(codes, weights)

    parts = estimate.likelihood.data.total(lambda rows: [distinct(rows.t, rows.weights)])
    return distinct(*map(np.concatenate, zip(*parts, strict=True)))


def _moments(estimate: Estimate) -> tuple[float, float]:
    def sums(rows: Rows) -> tuple[float, float]:
        weight, mean = _weights_and_means(estimate, rows)
        return weight @ ((rows.t - mean) ** 2 - rows.t), weight @ mean**2

    return estimate.likelihood.data.total(sums)


def _best_log_theta(estimate: Estimate, counts: tuple[Array, Array], log_theta: float) -> float:
    """Newton's method at fixed means, with steps of at most 1."""
    values, weights = counts
    for _ in range(50):
        theta = np.exp(log_theta)

        def sums(rows: Rows, theta: float = theta) -> tuple[float, float]:
            weight, mean = _weights_and_means(estimate, rows)
            total = theta + mean
            share = (mean - rows.t) / total
            return weight @ (share - np.log1p(mean / theta)), weight @ (
                (mean / theta - share) / total
            )

        slope, curvature = estimate.likelihood.data.total(sums)
        slope += weights @ (special.digamma(values + theta) - special.digamma(theta))
        curvature += weights @ (special.zeta(2, values + theta) - special.zeta(2, theta))
        curvature = slope + theta * curvature
        step = np.clip(-slope / curvature, -1, 1) if curvature < 0 else np.sign(slope)
        log_theta += step
        if abs(step) < 1e-5:
            break
    return log_theta
