"""A fitted model without its data: all that prediction and Wald inference need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmfit.design import Design
from glmfit.errors import ModelError
from glmfit.fitting.separation.cone import Cone
from glmfit.formula import Spec
from glmfit.inference.covariance.matrix import Covariance
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    family: Any  # a LinkedFamily, or one of the families of several classes
    coefficients: Array  # finite, with 0 for an aliased one
    is_aliased: Array
    rank: int  # the free coefficients; for a penalized fit, those that are not zero
    covariance: Covariance | None  # None for a penalized fit
    scale: float
    nobs: int
    dropped: int
    n_iter: int
    solver: str = ""
    cov_type: str = "classical"
    clusters: int | None = None
    penalty: str | None = None  # a description
    alpha: float | None = None
    theta: float | None = None  # if it was estimated
    dependencies: Matrix = None  # directions that no training row sees, a column each
    cone: Cone | None = None
    boundary: str | None = None  # a description, if the optimum is on one
    notes: tuple[str, ...] = ()

    @cached_property
    def names(self) -> pd.Index[str]:
        return pd.Index(self.family.coefficient_names(self.spec.names))

    @cached_property
    def design(self) -> Design:
        """The model's own columns, unscaled."""
        return Design(self.spec.layout)

    @cached_property
    def signs(self) -> Array:
        """0 for a finite estimate, the sign of an infinite one, or NaN if that is undetermined."""
        if self.cone is None:
            return np.zeros(len(self.coefficients))
        return self.cone.coefficient_signs

    @cached_property
    def is_finite(self) -> Array:
        return ~self.is_aliased & (self.signs == 0)

    @cached_property
    def estimates(self) -> Array:
        estimates = np.where(self.is_aliased, np.nan, self.coefficients)
        infinite = self.signs != 0
        estimates[infinite] = self.signs[infinite] * np.inf
        return estimates

    @cached_property
    def std_errors(self) -> Array:
        if self.covariance is None:
            return np.full(len(self.coefficients), np.nan)
        return np.where(self.is_finite, np.sqrt(self.covariance.variances()), np.nan)

    @property
    def parameters(self) -> int:
        return self.rank + int(self.family.family.estimates_dispersion) + (self.theta is not None)

    @cached_property
    def is_intercept(self) -> Array:
        """A cut point counts as one."""
        layout = self.spec.layout
        return self.family.per_coefficient(np.arange(layout.size) == layout.intercept, True)

    @property
    def df_model(self) -> int:
        return self.rank - int(self.is_intercept.sum())

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @property
    def df_inference(self) -> float:
        """Of the t distribution behind tests and intervals: infinite for a z test."""
        uses_t = self.family.family.estimates_dispersion and self.cov_type == "classical"
        return self.df_resid if uses_t else np.inf

    def require_covariance(self, purpose: str) -> Covariance:
        if self.covariance is None:
            raise ModelError(
                f"{purpose} would mislead for a penalized fit, whose estimates are shrunk and "
                "selected. Fit without the penalty, preferably on other data."
            )
        return self.covariance

    def require_one_predictor(self, purpose: str) -> None:
        if self.family.classes is not None:
            raise ModelError(
                f"{purpose} is not offered for the {self.family.family.name} family. "
                "Compare predict() on chosen rows, or use evaluate()."
            )
