"""A fitted model without its data: all that prediction and Wald inference need."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.data import Training
from glmfit.design import (
    Coefficients,
    Design,
    Direction,
    GroupEffects,
    Predictors,
    columns_of,
    predictors_of,
)
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.fitting.boundary import typical_room
from glmfit.fitting.marginal import RandomEffects
from glmfit.fitting.separation.cone import Cone
from glmfit.formula import Spec
from glmfit.formula.parsing.terms import parameters_in
from glmfit.inference.covariance import CovarianceEstimator, Uncertainty
from glmfit.inference.diagnostics.knots import knot_notes
from glmfit.inference.hypotheses.smooth_terms import SmoothTest, smooth_tests
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array, Matrix
from glmfit.support.indexes import index_of

ON_EDGE = 1e-7  # the distance at which a barrier leaves η, relative to the typical one
ON_BOUNDARY = (
    "The optimum is on the boundary: some fitted means are at the edge of what the family allows. "
    "Any standard errors and tests assume an optimum inside it, so read them with care, or choose "
    "a link that keeps the mean in range."
)


class TrainingAverages(NamedTuple):
    """Over the training rows."""

    shares: dict[int, Array]  # of each factor's levels in the weight, or in the exposure
    centres: Array  # of each term's part of η


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    response: ResponseModel
    coefficients: Array  # finite, with 0 for an aliased one
    is_aliased: Array
    rank: float  # the degrees of freedom that the coefficients take
    uncertainty: Uncertainty | None  # if the estimator has any that is honest
    scale: float
    nobs: int
    dropped: int
    n_iter: int
    solver: str
    penalty: str | None = None  # a description
    alpha: float | None = None
    dependencies: Matrix | None = None  # directions that no training row sees, a column each
    cone: Cone | None = None
    boundary: str | None = None  # a description, if the optimum is on one
    margin: float = 0.0  # how near to that boundary a linear predictor counts as on it
    notes: tuple[str, ...] = ()
    errors: CovarianceEstimator | None = None  # what gave the uncertainty, for any refit
    effects: tuple[GroupEffects, ...] = ()  # by group, and not among the coefficients
    smooths: tuple[SmoothTest, ...] = ()  # one for each of the spec's
    limits: tuple[Direction, ...] = ()  # for new rows, in place of the dependencies and the cone
    random: RandomEffects | None = None
    averages: TrainingAverages | None = None  # once they have been asked for

    @classmethod
    def of(
        cls, training: Training, estimate: Estimate, errors: CovarianceEstimator | None
    ) -> Model:
        likelihood, uncertainty = estimate.likelihood, errors(estimate) if errors else None
        smooths = smooth_tests(training.spec, estimate, uncertainty) if uncertainty else ()
        return cls(
            spec=training.spec,
            response=likelihood.response,
            coefficients=estimate.model_coefficients + 0.0,
            is_aliased=estimate.is_aliased,
            rank=estimate.rank,
            uncertainty=uncertainty,
            scale=errors.scale(estimate) if errors else estimate.scale,
            nobs=estimate.nobs,
            dropped=training.dropped,
            n_iter=len(estimate.history.steps),
            solver=estimate.method.solver,
            penalty=estimate.method.penalty,
            alpha=estimate.method.alpha,
            dependencies=estimate.dependencies,
            cone=estimate.cone,
            boundary=ON_BOUNDARY if estimate.on_boundary else likelihood.response.boundary,
            margin=ON_EDGE * typical_room(likelihood) if estimate.on_boundary else 0.0,
            notes=estimate.notes + knot_notes(training, estimate, smooths),
            errors=errors,
            effects=estimate.effects,
            smooths=smooths,
            limits=estimate.limits,
            random=estimate.random,
        )

    @cached_property
    def runs(self) -> list[Coefficients]:
        return self.response.coefficients(self.spec.layout)

    @cached_property
    def names(self) -> pd.Index:
        return index_of(self.response.coefficient_names(self.spec.names))

    @cached_property
    def column(self) -> Array:
        """The model column that each coefficient multiplies."""
        return columns_of(self.runs)

    @cached_property
    def is_listed(self) -> Array:
        """No table of estimates has a smooth's coefficients, nor those of the `constants`."""
        hidden = np.zeros(self.spec.layout.size, dtype=bool)
        for smooth in self.spec.smooths:
            hidden[smooth.columns] = True
        hidden[list(self._constant_columns.values())] = True
        return ~hidden[self.column]

    @cached_property
    def _constant_columns(self) -> dict[str, int]:
        """Of the parameters that, like θ, are given as constants unless they have a formula."""
        unlisted = set(self.response.optional).difference(parameters_in(self.spec.formula.text))
        sections = zip(self.response.further, self.spec.layout.sections[1:], strict=True)
        return {name: section.start for name, section in sections if name in unlisted}

    @cached_property
    def constants(self) -> dict[str, float]:
        """Such as θ, whether fixed or estimated."""
        return dict(self.response.constants) | {
            name: float(self.response.links[name].inverse(self.estimates[j]))
            for name, j in self._constant_columns.items()
        }

    @cached_property
    def constant_errors(self) -> dict[str, float]:
        """Of those that were estimated together with the coefficients."""
        links = self.response.links
        return {
            name: float(self.std_errors[j] * links[name].inverse_slope(self.coefficients[j]))
            for name, j in self._constant_columns.items()
        }

    def constant_error(self, name: str, estimate: Estimate) -> float | None:
        """However the constant was estimated, or None if it was not."""
        if name in self.constant_errors:
            return self.constant_errors[name]
        if (error := estimate.constant_errors().get(name)) is not None:
            self.require_trusted_likelihood(f"The error of {name}", "a bootstrap")
        return error

    @cached_property
    def listed(self) -> pd.Index:
        return self.names[self.is_listed] if not self.is_listed.all() else self.names

    def in_term(self, term: tuple[int, ...]) -> Array:
        at = self.spec.columns.terms[term]
        return (self.column >= at.start) & (self.column < at.stop)

    @cached_property
    def design(self) -> Design:
        """The model's own columns, unscaled."""
        return Design(self.spec.layout)

    @cached_property
    def predictors(self) -> Predictors:
        return predictors_of(self.design, self.runs, self.response.pairs)

    def by_predictor(self, b: Matrix) -> list[Matrix]:
        """Columns of coefficients, as those of each linear predictor's model columns."""
        parts = self.predictors.by_predictor(sparse.csr_array(self.predictors.to_model).T @ b)
        return [sparse.csr_array(self.design.to_model) @ part for part in parts]

    @cached_property
    def fixed_effects(self) -> list[GroupEffects]:
        """A gradient has an entry for each of their levels, after those for the coefficients."""
        return [own for own in self.effects if own.grouping in self.spec.formula.grouped.absorbed]

    @cached_property
    def undetermined(self) -> list[Matrix]:
        """Columns of directions, along which a function must be flat to have an estimate."""
        if not self.fixed_effects:
            return [x for x in (self.dependencies, self.cone and self.cone.basis) if x is not None]
        return [
            np.concatenate([coefficients, *(part.values for part in effects)])[:, None]
            for coefficients, effects, is_drift in self.limits
            if coefficients.any() and not is_drift
        ]

    @cached_property
    def poles(self) -> list[tuple[float, int]]:
        """Finite edges of η where the mean is infinite, each with its inward direction."""
        edges = zip(self.response.domain, (1, -1), strict=True)
        with np.errstate(all="ignore"):
            return [
                (edge, inward)
                for edge, inward in edges
                if np.isfinite(edge) and np.isinf(self.response.mean(np.array([edge]))).any()
            ]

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
        errors = self.uncertainty.std_errors() if self.uncertainty else np.nan
        return np.where(self.is_finite, errors, np.nan)

    def listed_covariance(self) -> Array:
        """NaN for whatever has no standard error."""
        matrix = self.require_uncertainty("A covariance matrix").covariance.to_dense()
        unknown, shown = np.isnan(self.std_errors), self.is_listed
        matrix[unknown] = matrix[:, unknown] = np.nan
        return matrix if shown.all() else matrix[np.ix_(shown, shown)]

    @cached_property
    def df_inference(self) -> Array | float:
        """Of each coefficient's t test: infinite for a z test."""
        return self.uncertainty.df_of(None) if self.uncertainty else np.inf

    @property
    def parameters(self) -> float:
        own = self.random.parameters if self.random else self.rank
        return own + self.response.estimates_dispersion + len(self.response.estimated)

    @property
    def is_intercept(self) -> Array:
        """A cut point counts as one."""
        return np.isin(self.column, self.spec.layout.intercepts)

    @property
    def df_model(self) -> float:
        return self.rank - int(self.is_intercept.sum()) - bool(self.fixed_effects)

    @property
    def df_resid(self) -> float:
        return self.nobs - self.rank

    @property
    def dispersion(self) -> float:
        """However it was estimated. NaN if it has a formula, and so differs between rows."""
        varies = "dispersion" in self.response.further
        return self.constants.get("dispersion", np.nan if varies else self.scale)

    @property
    def scale_origin(self) -> str:
        """How an estimated `scale` was found."""
        return "within groups" if self.random else "Fletcher" if self.smooths else "Pearson"

    @property
    def is_restricted(self) -> bool:
        """Whether its likelihood is REML's."""
        return self.random is not None and self.random.method == "REML" and not self.spec.smooths

    @property
    def has_related_rows(self) -> bool:
        """Whether the rows come in clusters or groups, and so are not independent."""
        return bool(self.random or (self.uncertainty and self.uncertainty.has_related_rows))

    @property
    def has_robust_errors(self) -> bool:
        return self.uncertainty is not None and not self.uncertainty.trusts_likelihood

    @property
    def has_sampling_weights(self) -> bool:
        """Then the weighted likelihood only estimates the population's, and is not the data's."""
        return self.uncertainty is not None and self.uncertainty.has_sampling_weights

    def require_no_sampling_weights(self, purpose: str) -> None:
        if self.has_sampling_weights:
            raise ModelError(
                f"{purpose} would take a survey's weights for the precision of its rows. To check "
                "the model, fit it without survey=."
            )

    def require_uncertainty(self, purpose: str) -> Uncertainty:
        if self.uncertainty is None:
            raise ModelError(
                f"{purpose} would mislead for a penalized fit, whose estimates are shrunk and "
                "selected. Fit without the penalty, preferably on other data."
            )
        return self.uncertainty

    def require_no_groups(self, purpose: str) -> None:
        if self.spec.groups:
            raise ModelError(
                f"{purpose} covers only a formula's ordinary terms, and this one also groups by "
                f"{self.spec.formula.grouped.name(0)}. Fit that as a factor."
            )

    def require_trusted_likelihood(self, purpose: str, instead: str) -> None:
        uncertainty = self.require_uncertainty(purpose)
        if not uncertainty.trusts_likelihood:
            raise ModelError(
                f"{purpose} trusts the likelihood, and errors of cov_type={uncertainty.cov_type!r} "
                f"do not. Use {instead}"
                + ("." if self.has_sampling_weights else ", or fit with cov_type='classical'.")
            )
