"""What a fit produces."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmfit.chunks import Source
from glmfit.design import Direction, GroupEffects, Rows, columns_of
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.marginal import Marginal, RandomEffects
from glmfit.fitting.separation.cone import Cone
from glmfit.response_models import RowTerms
from glmfit.solvers import Objective, Point
from glmfit.support.arrays import Array, Matrix


@dataclass(eq=False)
class History:
    """The point that each iteration reached."""

    on_iteration: Callable[..., object] = field(default=lambda total=None: None, repr=False)
    steps: list[tuple[Likelihood, Array, float]] = field(default_factory=list)
    # Each step's marginal log-likelihood and deviance, which its coefficients alone do not give.
    measures: list[tuple[float, float]] = field(default_factory=list)

    def record(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        self.steps.append((likelihood, coefficients, value))
        self.on_iteration()

    def branch(self) -> History:
        """A copy, for a search that may not be the one that is kept."""
        return History(self.on_iteration, self.steps.copy())

    def __getstate__(self) -> dict[str, object]:
        return {"steps": self.steps, "measures": self.measures}

    def conclude(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        """Fold a last, tiny step into the iteration before it."""
        self.steps[-1:] = [(likelihood, coefficients, value)]


class Method(NamedTuple):
    """How an estimate was made, for its summary."""

    solver: str = ""
    penalty: str | None = None
    alpha: float | None = None
    validation: pd.DataFrame | None = None  # the held-out losses by which alpha was chosen


@dataclass(frozen=True, eq=False)
class Estimate:
    likelihood: Likelihood
    coefficients: Array  # in working coordinates
    point: Point  # at or next to them, with the expected information
    history: History
    dependencies: Matrix | None = None  # directions that no row sees, in model coordinates
    cone: Cone | None = None  # directions that the likelihood rises along forever
    notes: tuple[str, ...] = ()
    on_boundary: bool = False
    method: Method = Method()  # noqa: RUF009
    penalized: Objective | None = None  # what was maximized, if not the likelihood
    degrees_of_freedom: int | None = None  # if not one for each coefficient
    effects: tuple[GroupEffects, ...] = ()  # which the likelihood holds at their estimates
    finite_effects: int = 0  # the degrees of freedom that they take in the rows that count
    limits: tuple[Direction, ...] = ()  # in place of the dependencies and the cone, for new rows
    # Where there are such effects: a fit of them and the masked columns, to these rows.
    refit: Callable[[Array, Source], Estimate] | None = None
    marginal: Marginal | None = None  # if a quadratic penalty's weights were estimated
    random: RandomEffects | None = None

    def replace(self, **changes: object) -> Estimate:
        return replace(self, **changes)  # type: ignore[arg-type]

    @cached_property
    def model_coefficients(self) -> Array:
        """Finite stand-ins, which are right wherever the data determine a prediction."""
        return np.asarray(self.likelihood.design.to_model @ self.coefficients)

    @cached_property
    def is_aliased(self) -> Array:
        layout = self.likelihood.design.layout
        runs = self.likelihood.response.coefficients(layout)
        return ~layout.kept[columns_of(runs)]

    @property
    def is_free(self) -> Array:
        """The working coefficients that separation has not made infinite."""
        return self.likelihood.is_free

    @property
    def rank(self) -> int:
        own = self.degrees_of_freedom
        return self.likelihood.design.size if own is None else own

    @property
    def nobs(self) -> int:
        return round(self.likelihood.data.totals.observations)

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @property
    def scale(self) -> float:
        if not self.likelihood.response.estimates_dispersion:
            return 1.0
        return float(self.point.pearson / self.df_resid) if self.df_resid > 0 else np.nan

    @property
    def marginal_llf(self) -> float | None:
        """The log-likelihood, if the deviance does not give it."""
        return None

    @property
    def is_restricted(self) -> bool:
        """Whether that is REML's."""
        return False

    @property
    def is_tested_by_deviance(self) -> bool:
        """Whether the deviance that a smaller model adds is a test of it."""
        return True

    def constant_errors(self) -> dict[str, float]:
        """Of those that the response model has `estimated`, such as θ."""
        return self.likelihood.response.std_errors(self)

    def require_unpenalized(self, purpose: str, instead: str) -> None:
        """Raise if random or smooth terms were integrated out."""

    def inverse_information(self) -> tuple[Array, Array]:
        """(d, U), where it is diag(d) + U U' among the free working coefficients."""
        diagonal, root = self.point.information.factorization.inverse_parts()
        if self.likelihood.fixed is None:
            return diagonal, root
        return diagonal * self.is_free, root * self.is_free[:, None]

    def squared_bias(self) -> list[tuple[Array, Array]]:
        """Pairs (L, R), where a robust covariance adds L R' for what a penalty shrinks away."""
        return []

    def held_variance(self, purpose: str) -> Callable[[Rows], Array | float]:
        """What fixed effects add to the variance of each row's η, for a dispersion of 1."""
        return lambda rows: 0.0

    def across(self, cluster: Callable[[Rows], Array], purpose: str) -> Estimate:
        """The same, with working columns for any fixed effects that cut across these clusters."""
        return self

    def unseen_by(self, cluster: Callable[[Rows], Array]) -> Array:
        """A root of the covariance within single clusters that absorbing effects has hidden."""
        return np.zeros((0, 0))

    def for_forms(self, gradients: Array) -> tuple[Estimate, Array]:
        """An estimate whose columns serve these gradients in the coefficients and fixed effects,
        and the gradients in its own coefficients.
        """
        return self, gradients

    def terms(self, rows: Rows, kind: str | None = None) -> RowTerms:
        return self.likelihood.terms(rows, self.likelihood.eta(rows, self.coefficients), kind)

    def total[T](self, function: Callable[[Array, Array, Array], T]) -> T:
        """The sum over chunks of a function of T(y), η and the weights, in the rows that count."""
        likelihood = self.likelihood

        def on_chunk(rows: Rows) -> T:
            eta, weights = likelihood.eta(rows, self.coefficients), likelihood.weights(rows)
            counted = slice(None) if weights.all() else weights > 0
            return function(rows.t[counted], eta[..., counted], weights[counted])

        return likelihood.data.total(on_chunk)
