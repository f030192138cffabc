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
AGREEMENT = 1.5  # the ratio within which estimates of the variance point to one peak

Tally = tuple[Array, Array]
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
    """From the Poisson fit, which is returned as it is if no finite θ does better.

    Groups that differ in their dispersion give the likelihood several peaks, of which the Poisson
    limit may be one. So where the rows disagree, the search also sets out from a small θ.
    """
    counts, (by_size, by_row, relative) = _tally(poisson), _moment_estimates(poisson)
    totals, steps = poisson.likelihood.data.totals, poisson.history.steps
    mean, peaks = totals.statistic / totals.weight, [(poisson, np.inf, list(steps))]

    def climb(theta: float, most: float) -> None:
        steps[:] = peaks[0][2]
        if found := _by_turns(poisson, refit, counts, np.log(theta), np.log(most)):
            peaks.append((*found, list(steps)))

    if by_size > 1e-10:
        climb(1 / by_size, POISSON_THETA * max(mean, 1))
    inflation = 1 + mean * np.maximum([1 / peaks[-1][1], by_size, by_row], 0)  # of the variance
    if inflation.max() <= AGREEMENT * inflation.min():
        best = peaks[-1]
    else:
        climb(1 / np.clip(relative, 0.01, 1e4), 100 * max(counts[0].max(), 10))
        best = max(peaks, key=lambda peak: round(_height(*peak[:2], counts), 6))
    estimate, _, steps[:] = best
    return estimate


def _by_turns(
    poisson: Estimate, refit: Refit, counts: Tally, log_theta: float, log_most: float
) -> tuple[Estimate, float] | None:
    """The peak that this θ leads to, and its own θ, unless that is beyond the most."""
    estimate, previous, link = poisson, np.inf, poisson.likelihood.family.link
    for _ in range(MOST_TURNS):
        before, log_theta = log_theta, _best_log_theta(estimate, counts, log_theta, log_most)
        if log_theta > log_most:
            return None
        change = abs(log_theta - before)
        if estimate is not poisson and (change < 1e-9 or previous <= change < 1e-5):
            return estimate, float(np.exp(before))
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


def _tally(estimate: Estimate) -> Tally:
    """The distinct counts and their weights, so that the digamma function is called on few."""

    def distinct(values: Array, weights: Array) -> tuple[Array, Array]:
        codes, values = pd.factorize(values)
        return values, np.bincount(codes, weights)

    parts = estimate.likelihood.data.total(lambda rows: [distinct(rows.t, rows.weights)])
    return distinct(*map(np.concatenate, zip(*parts, strict=True)))


def _moment_estimates(poisson: Estimate) -> Array:
    """Of 1/θ: with large means counting most, with rows counting alike, and as MASS starts."""

    def sums(rows: Rows) -> Array:
        weight, mean = _weights_and_means(poisson, rows)
        squares, evened = (rows.t - mean) ** 2, weight / (1 + mean) ** 2
        excess, means = squares - rows.t, mean**2
        relative = weight @ (squares / np.maximum(means, 1e-100))
        return np.array(
            [
                [weight @ excess, evened @ excess, relative],
                [weight @ means, evened @ means, weight.sum()],
            ]
        )

    return np.nan_to_num(np.divide(*poisson.likelihood.data.total(sums)))


def _height(estimate: Estimate, theta: float, counts: Tally) -> float:
    """The log-likelihood, less the sum of log y!."""
    values, weights = counts

    def sums(rows: Rows) -> float:
        weight, mean = _weights_and_means(estimate, rows)
        cost = mean if np.isinf(theta) else (rows.t + theta) * np.log1p(mean / theta)
        return float(weight @ (special.xlogy(rows.t * (weight > 0), mean) - cost))

    height = estimate.likelihood.data.total(sums)
    if np.isinf(theta):
        return height
    rising = special.gammaln(values + theta) - special.gammaln(theta) - values * np.log(theta)
    return float(height + weights @ rising)


def _best_log_theta(estimate: Estimate, counts: Tally, log_theta: float, log_most: float) -> float:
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
        if abs(step) < 1e-5 or log_theta > log_most + 1:
            break
    return log_theta
