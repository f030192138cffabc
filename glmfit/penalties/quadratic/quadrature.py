"""Adaptive Gauss-Hermite quadrature over one scalar random effect (Liu and Pierce, 1994).

Each group's nodes are centred on its conditional mode and scaled by its curvature there. The
gradient is the posterior mean of the score (Fisher's identity).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from glmfit.design import Rows
from glmfit.penalties.quadratic.laplace import ROUNDING, Laplace
from glmfit.penalties.quadratic.parameters import STEP
from glmfit.penalties.quadratic.search import Height, VarianceSearch, newton_step
from glmfit.penalties.quadratic.sums import Sums, Window
from glmfit.support.arrays import Array

NODES = (5, 7, 11, 17, 27, 43, 69, 111, 179)
AGREEMENT = 2e-4  # of two rules' optima on the scale of η; the finer is many times closer


@dataclass(frozen=True, eq=False)
class Quadrature:
    laplace: Laplace
    nodes: int
    error: float = 0.0  # of the value, which the gradient does not follow

    def __call__(self, x: Array, near: Height, tolerance: float) -> Height:
        parameters = self.laplace.parameters
        if (
            modes := self.laplace.modes(x, near.expansion, np.inf if tolerance > 1 else 1e-6)
        ) is None:
            return near._replace(x=x, value=-np.inf)
        phi, b, factors = (
            parameters.dispersion(x),
            parameters.coefficients(x),
            modes.curvature.factors,
        )
        points, weights = special.roots_hermitenorm(self.nodes)
        width = np.sqrt(np.minimum(modes.curvature.first[0], 1))  # no wider than the prior
        u = modes.u[0] + np.sqrt(phi) * width * points[:, None]
        effects = factors[0] * u
        prior = (
            (np.log(weights / weights.sum()) + points**2 / 2)[:, None]
            + np.log(width)
            - u**2 / (2 * phi)
        )

        def integral(x: Array) -> tuple[float, Array, Array]:
            sums = parameters.sums_at(x)
            given = sums.total(partial(_values, sums, b, effects)).whole() / phi
            peak = (joint := given + prior).max(axis=0)
            total = (joint := np.exp(joint - peak)).sum(axis=0)
            return (
                (peak + np.log(total)).sum() + parameters.saturated(x)[0] - sums.quick_level,
                joint / total,
                given,
            )

        (value, posterior, given), sums = integral(x), parameters.sums_at(x)
        if not np.isfinite(value):
            return near._replace(x=x, value=-np.inf)
        is_heavy = posterior > 1e-30  # where it is not, the score may overflow
        effects = np.where(is_heavy, effects, modes.expansion.effects[0])
        score, in_sd = sums.total(partial(_scores, sums, b, effects, posterior, u))
        effects = factors[0] * u
        in_constants = [
            integral(x + step)[0] - integral(x - step)[0] for step in parameters.nudges(x)
        ]
        expected = posterior[is_heavy] @ given[is_heavy]
        gradient = parameters.gradient(
            x,
            sums.likelihood.design.collect(score) / phi,
            [np.full((1, 1), in_sd / phi), factors[1]],
            np.divide(in_constants, 2 * STEP),
            parameters.saturated(x)[1] - expected + factors[0].item() * in_sd / (2 * phi),
        )
        noise = ROUNDING * modes.expansion.magnitude / phi + self.error + 1e-10
        return Height(x, value, gradient, noise, modes.expansion, True)


def integrated_peak(
    laplace: Laplace, search: VarianceSearch, at: Height, hessian: Array
) -> tuple[Height, Array, int]:
    """From Laplace's optimum, with more nodes until that no longer moves it."""
    parameters, at = laplace.parameters, Quadrature(laplace, NODES[0])(at.x, at, 0.0)
    for nodes in NODES[1:]:
        coarse, at = at, Quadrature(laplace, nodes)(at.x, at, 0.0)
        error = abs(at.value - coarse.value)
        coefficients, *others = parameters.split(
            newton_step(hessian, at.gradient - coarse.gradient)
        )
        distance = abs(np.concatenate([parameters.axes @ coefficients, *others])).max()
        if nodes < NODES[-1] and (distance > AGREEMENT or error > 1e-5 * abs(at.value)):
            continue
        climb = replace(search, marginal=Quadrature(laplace, nodes, error))
        start, (at, hessian) = at, climb.peak(at._replace(noise=at.noise + error), hessian)
        if abs(parameters.split(at.x - start.x).weights).max() < 0.1:  # or the rule is in doubt
            break
    return at, hessian, nodes


def _values(sums: Sums, b: Array, effects: Array, rows: Rows) -> Window:
    """Each group's log-likelihood at each node."""
    chunk, fixed = sums.chunk(rows), sums.likelihood.eta(rows, b)
    (levels,) = chunk.levels
    each = [
        levels.sum(sums.values(rows, sums.shifted(rows, fixed, [node[None]]), is_quick=True))
        for node in effects
    ]
    return replace(
        each[0], values=np.nan_to_num([node.values for node in each], nan=-np.inf, neginf=-np.inf)
    )


def _scores(
    sums: Sums, b: Array, effects: Array, posterior: Array, u: Array, rows: Rows
) -> tuple[Array, float]:
    """The posterior mean of the score in the coefficients, and in the standard deviation."""
    likelihood, chunk = sums.likelihood, sums.chunk(rows)
    (levels,), ((z,),) = chunk.levels, chunk.z
    fixed = likelihood.eta(rows, b)
    mean, in_sd = np.zeros(fixed.shape), 0.0
    for node, share, spherical in zip(effects, posterior, u, strict=True):
        score = likelihood.terms(rows, sums.shifted(rows, fixed, [node[None]]), None).score
        score = score * levels.take(share)
        mean += score
        in_sd += (sums.along(score)[0] * z) @ levels.take(spherical)
    return likelihood.design.block(rows).transposed(mean), in_sd
