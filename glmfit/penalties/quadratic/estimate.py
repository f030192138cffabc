"""An estimate whose random or smooth terms were integrated out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmfit.calculus import Program, derivative
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array


@dataclass(frozen=True, eq=False)
class IntegratedEstimate(Estimate):
    variance: Callable[[Rows], Array] | None = None  # of η, given the variance parameters

    @property
    def scale(self) -> float:
        if not self.likelihood.response.estimates_dispersion:
            return 1.0
        return self.random.dispersion if self.random else super().scale / (1 + self._skew)

    @cached_property
    def _skew(self) -> float:
        """The mean of (y - μ) V'/V, by which Fletcher (2012) steadies the dispersion."""
        likelihood, glm = self.likelihood, self.likelihood.response.as_glm("The dispersion")
        variance = glm.family.variance_expr
        slope = Program(derivative(variance) / variance**2)

        def total(rows: Rows) -> float:
            eta = likelihood.eta(rows, self.coefficients)
            return float(
                np.nansum(rows.repeats * (rows.t - glm.mean(eta)) * slope.run(glm.natural(eta))[0])
            )

        return (
            0.0 if likelihood.is_quadratic else max(likelihood.data.total(total) / self.nobs, -0.9)
        )

    @property
    def marginal_llf(self) -> float | None:
        """Smooths alone are reported by their likelihood and degrees of freedom, as in mgcv."""
        return self.marginal.llf if self.random and self.marginal else None

    @property
    def is_restricted(self) -> bool:
        has_smooths = self.marginal is not None and self.marginal.weights.size > 0
        return self.random is not None and self.random.method == "REML" and not has_smooths

    @property
    def is_tested_by_deviance(self) -> bool:
        return False

    def constant_errors(self) -> dict[str, float]:
        assert self.marginal is not None
        return self.marginal.std_errors

    def require_unpenalized(self, purpose: str, instead: str) -> None:
        raise ModelError(f"{purpose} does not allow for random or smooth terms. Use {instead}.")

    def squared_bias(self) -> list[tuple[Array, Array]]:
        """As in the posterior V: V S V = V - V X'WX V for the penalty S (Marra and Wood, 2012)."""
        assert self.marginal is not None
        u = self.inverse_information()[1]
        return [(u, self.scale * (u - u @ (u.T @ (self.marginal.information @ u))))]

    def held_variance(self, purpose: str) -> Callable[[Rows], Array | float]:
        if (variance := self.variance) is None:
            return super().held_variance(purpose)
        design = self.likelihood.design.single
        diagonal, root = map(design.on_cells, self.inverse_information())
        return lambda rows: variance(rows)[0, 0] - design.quadratic(rows, diagonal, root, root)
