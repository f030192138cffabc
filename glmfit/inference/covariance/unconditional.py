"""The covariance of a fit with smooths, averaged over how smooth they might be.

Wood, Pya and Säfken (2016) expand in log λ, which adds almost nothing where a smooth is shrunk to a
line, and that is where most is missing. So each λ is summed over a grid instead, with the others
held, under IRLS's last working model. The prior is flat in t, where λ is 1 / sinh² t.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.classical import Classical
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.uncertainty import Uncertainty
from glmfit.support.arrays import Array

POINTS, BEYOND = 400, 5.0  # the grid runs from 0 to this far past the estimate of t


class Unconditional(Classical):
    def __call__(self, estimate: Estimate) -> Uncertainty:
        if (marginal := estimate.marginal) is None:
            raise ModelError(
                "cov_type='unconditional' allows for the choice of smoothness, and the formula has "
                "no smooth. Leave it out."
            )
        free, weights = estimate.is_free, marginal.weights
        information = marginal.information @ np.eye(len(free))[:, free]
        pull = (information @ estimate.coefficients[free] + estimate.point.score)[free]
        diagonals = marginal.diagonals[:, free]
        given = Covariance.inverse_information(estimate, estimate.scale)
        roots = [given.left]
        for k in np.flatnonzero(diagonals.any(axis=1)):
            others = np.delete(weights, k) @ np.delete(diagonals, k, axis=0)
            added = _added_root(
                information[free], pull, others, diagonals[k], weights[k], estimate.scale
            )
            roots.append(np.zeros((len(free), added.shape[1])))
            roots[-1][free] = added
        root = np.asarray(np.linalg.qr(np.hstack(roots).T, mode="r")).T
        return replace(
            super().__call__(estimate),
            covariance=Covariance(given.diagonal, root, root).in_model(estimate),
            cov_type="unconditional",
            description="allowing for the choice of smoothness",
        )


def _added_root(
    information: Array, pull: Array, others: Array, diagonal: Array, weight: float, scale: float
) -> Array:
    """Of what one λ adds to the coefficients' mean squared error. `pull` is X'Wz.

    All is measured from a λ of at most 1, since the data are lost in rounding beside a huge one.
    """
    base, own = min(weight, 1.0), np.flatnonzero(diagonal)
    penalty_root = np.zeros((len(diagonal), len(own)))
    penalty_root[own, np.arange(len(own))] = np.sqrt(base * diagonal[own])
    precision = linalg.cho_factor(information + np.diag(others + base * diagonal))
    solved = linalg.cho_solve(precision, penalty_root)
    shrinkage, axes = np.linalg.eigh(penalty_root.T @ solved)
    shrinkage, directions = shrinkage.clip(1e-12, 1), solved @ axes
    z = pull @ directions

    t = (np.arange(POINTS) + 0.5) / POINTS * (np.arcsinh(weight**-0.5) + BEYOND)
    weights = np.append(np.sinh(t) ** -2, weight)[:, None]
    stiffening = 1 - shrinkage + weights / base * shrinkage
    lost = (weights / base - 1) / stiffening  # of the variance in each direction
    determinants = np.log((others[own] + weights * diagonal[own]) / stiffening).sum(axis=1)
    chances = special.softmax((determinants - lost @ z**2 / scale)[:-1] / 2)
    regained = lost[-1] - lost[:-1]
    # A smoother curve would vary less, but no interval is made narrower for that.
    spread = np.diag(np.sqrt(scale * np.maximum(chances @ regained, 0)))
    moves = np.sqrt(chances)[:, None] * regained * z
    return directions @ np.asarray(np.linalg.qr(np.vstack([spread, moves]), mode="r")).T
