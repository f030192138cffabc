"""Optima on the edge of the parameter space, such as a log-binomial probability of exactly 1.

A logarithmic barrier keeps the iterates inside, and is then shrunk to nothing.
"""

from dataclasses import dataclass

import numpy as np

from glmfit.design import Rows
from glmfit.fitting.likelihood import Likelihood
from glmfit.response_models import RowTerms
from glmfit.support.arrays import Array

BEFORE_BARRIER = 20  # iterations that a model with a boundary gets to converge without one
STRENGTHS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11)
NEAR, TOUCHING = 1e-6, 1e-9  # distances from the edge, relative to the typical one


@dataclass(frozen=True)
class Barrier:
    """Adds -strength * log(1 + room / distance) for each finite end of η's domain."""

    domain: tuple[float, float]
    room: float
    strength: float

    def __call__(self, terms: RowTerms, eta: Array, weight: Array, kind: str | None) -> RowTerms:
        value, score, information = terms.value, terms.score, terms.information
        weight = self.strength * weight
        for end, inward in zip(self.domain, (1, -1), strict=True):
            if np.isfinite(end):
                distance = inward * (eta - end)
                near, far = 1 / distance, 1 / (distance + self.room)
                value -= float(weight @ np.log1p(self.room * near))
                score = score + inward * weight * self.room * near * far
                if information is not None:
                    information = np.asarray(information) + weight * self.room * near * far * (
                        near + far
                    )
        return terms._replace(value=value, score=score, information=information)


def barriers(likelihood: Likelihood, unit: float) -> list[Barrier]:
    """One for each of the strengths. `unit` is that of a point near the optimum."""
    totals, room = likelihood.data.totals, typical_room(likelihood)
    scale = unit * totals.rows / totals.weight if likelihood.response.estimates_dispersion else 1.0
    return [Barrier(likelihood.response.domain, room, strength * scale) for strength in STRENGTHS]


def typical_room(likelihood: Likelihood) -> float:
    """The distance from the mean response to the nearest edge, on the scale of η."""
    (low, high), centre = likelihood.response.domain, likelihood.central_eta
    return float(min(centre - low, high - centre))


def clearance(likelihood: Likelihood, coefficients: Array) -> float:
    """The least distance of any row from the edge, relative to the typical one."""
    low, high = likelihood.response.domain

    def least(rows: Rows) -> list[float]:
        eta = likelihood.eta(rows, coefficients)[likelihood.weights(rows) > 0]
        return [np.minimum(eta - low, high - eta).min(initial=np.inf)]

    return min(likelihood.data.total(least)) / typical_room(likelihood)
