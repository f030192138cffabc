"""What a fit by marginal likelihood has besides its coefficients.

The variance parameters' uncertainty is kept as independent *errors* of one standard deviation: an
array of them has, along its first axis, what each does to some quantity.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from glmfit.design import Information
from glmfit.support.arrays import Array

type Integration = Literal["REML", "ML", "Laplace"]  # where "ML" is exact, or by quadrature


class VarianceComponent(NamedTuple):
    """One random term. A root has a row for each of its columns, and terms that share a grouping
    share the columns of their roots."""

    root: Array  # of the effects' covariance
    errors: Array  # of that covariance
    resolution: Array  # for each column, the variance of a typical level's effect fitted alone
    mean_variance: Array  # of z'b over the rows; then its resolution, and then its errors
    conditional_roots: Array  # for each level, given the data and the coefficients
    sensitivities: Array  # the derivatives of each level's modes in the coefficients

    @property
    def covariance(self) -> Array:
        return self.root @ self.root.T

    @property
    def is_singular(self) -> bool:
        scaled = self.root / (np.linalg.norm(self.root, axis=1, keepdims=True) + 1e-300)
        return bool(np.linalg.matrix_rank(scaled, 1e-13) < len(scaled))


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """In the model's coordinates, with a component for each random term in the formula's order."""

    components: tuple[VarianceComponent, ...]
    method: Integration
    nodes: int  # of the quadrature, or 1
    dispersion: float
    dispersion_errors: Array  # of its logarithm
    parameters: float  # the variances and correlations, and the coefficients' degrees of freedom
    coefficient_errors: Array
    covariance_errors: Array | None  # of the coefficients' covariance, for Satterthwaite's t


class Marginal(NamedTuple):
    method: Integration
    llf: float
    information: Information  # X'WX in working coordinates, without the penalty
    edf: Array  # of each model coefficient: the diagonal of F = (X'WX + S)⁻¹X'WX
    edf1: Array  # that of 2F - F²
    std_errors: dict[str, float]  # of the family's estimated constants
    weights: Array  # each smooth's λ, in a unit at which its first wiggle is half shrunk
    diagonals: Array  # of the penalty that each multiplies, in working coordinates
