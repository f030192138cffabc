"""Predictors for models whose groups have effects beside the coefficients: absorbed or random."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from glmfit.design import PerRow, Rows
from glmfit.design.effects import PRIME
from glmfit.errors import MissingErrorWarning, ModelError, warn
from glmfit.fitting import Estimate
from glmfit.formula import Spec
from glmfit.inference.diagnostics.leverage import eta_variance
from glmfit.inference.model import Model
from glmfit.inference.prediction.predictor import Predictor, errors_under
from glmfit.inference.terms.random_effects import EffectDistribution, random_part
from glmfit.support.arrays import Array, Matrix

MOST_ROBUST_ROWS = 500


def predictor_for(
    model: Model, estimate: Estimate | None = None, is_recoded: bool = False
) -> Predictor:
    """`is_recoded` if the model's spec codes rows otherwise than the estimate's did."""
    if model.fixed_effects:
        return AbsorbedPredictor(model, estimate, is_recoded)
    return MixedPredictor(model) if model.random else Predictor(model)


def without_idle_labels(predictor: Predictor) -> Predictor:
    """Where groups have no effects to add, as with strata(), new rows need not name theirs."""
    model, spec = predictor.model, predictor.model.spec
    if model.effects or not spec.groups:
        return predictor
    spec = Spec(replace(spec.recipe, labels=[]), spec.encodings, spec.response, (), spec.bases)
    return Predictor(replace(model, spec=spec))


class MixedPredictor(Predictor):
    """Rows are predicted at their groups' conditional modes."""

    latent: EffectDistribution

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.latent = EffectDistribution(model)

    @cached_property
    def averaged(self) -> Predictor:
        """Averages integrate over the random effects, and so leave out their modes."""
        return MixedPredictor(replace(self.model, effects=()))

    def for_typical_group(self) -> Predictor:
        return Predictor(replace(self.model, effects=(), random=None))

    def errors_of(self, gradients: Array) -> tuple[Array, Array | float]:
        return errors_under(self.latent.uncertainty, gradients)

    def _delta_method(self, rows: Rows, by_eta: Array) -> tuple[Array, Array | float]:
        return self._by_forms(rows, by_eta, self.model.require_uncertainty("Standard errors"))

    def _forms(self, rows: Rows, by_eta: Array) -> tuple[Matrix, Array | float]:
        own, following = random_part(self.model, rows, by_eta)
        return super()._forms(rows, by_eta)[0] + following, own


class AbsorbedPredictor(Predictor):
    """The effects have no stored covariance, so their errors need the estimate, with its rows."""

    def __init__(self, model: Model, estimate: Estimate | None, is_recoded: bool) -> None:
        super().__init__(model)
        self._estimate, self._is_recoded = estimate, is_recoded

    def gradient(self, rows: Rows, v: Array) -> Array:
        levels = (part.sums(rows, v[0]) for part in self.model.fixed_effects)
        return np.concatenate([super().gradient(rows, v), *levels])

    def limiting(self, rows: Rows, eta: Array) -> Array:
        """The first direction that moves a row decides."""
        is_open = np.isfinite(rows.offsets) & np.ones(rows.count, dtype=bool)
        for coefficients, effects, is_drift in self.model.limits:
            move = self.product(rows, coefficients) + sum(part.of(rows) for part in effects)
            moved = is_open & (np.rint(move) % PRIME != 0)
            eta[moved] = move[moved] * np.inf if is_drift else np.nan
            is_open &= ~moved
        return eta

    def errors_of(self, gradients: Array) -> tuple[Array, Array | float]:
        model, size = self.model, len(self.model.coefficients)
        has_levels = gradients[:, size:].any(axis=1)
        if has_levels.any() and self._estimate and model.errors:
            with np.errstate(all="ignore"):
                wider, gradients = self._estimate.for_forms(gradients)
                uncertainty = model.errors(wider)
            return errors_under(uncertainty, gradients)
        errors, df = super().errors_of(gradients[:, :size])
        return np.where(has_levels, np.nan, errors), df

    def explain_missing_errors(self) -> None:
        if self._estimate:
            super().explain_missing_errors()
            return
        warn(
            "Errors that involve the absorbed effects are NaN, since they need the training rows, "
            "which a saved model does not hold. Fit the model again.",
            MissingErrorWarning,
        )

    def _delta_method(self, rows: Rows, by_eta: Array) -> tuple[Array, Array | float]:
        estimate, own = self._estimate, self.model.require_uncertainty("Standard errors")
        if estimate is None or not estimate.likelihood.data.in_memory:
            raise ModelError(
                "The errors of absorbed effects need the training rows in memory, which a saved "
                "model or lazy data do not give. Use predict(), or fit to a table in memory."
            )
        if not rows.count:
            return np.zeros(0), own.df
        if own.trusts_likelihood and not self._is_recoded:
            return np.sqrt(estimate.scale * self._eta_variance(rows)), own.df
        if rows.count > MOST_ROBUST_ROWS:
            raise ModelError(
                "With absorbed effects, and robust errors or unseen='average', each prediction's "
                f"error takes a solve of its own, so the limit is {MOST_ROBUST_ROWS} rows. Pass "
                "fewer, or use predict()."
            )
        each = (
            self.gradient(rows.select(slice(i, i + 1)), np.ones((1, 1))) for i in range(rows.count)
        )
        return self.errors_of(np.nan_to_num(list(each), posinf=0, neginf=0))

    @cached_property
    def _eta_variance(self) -> PerRow:
        assert self._estimate is not None
        return eta_variance(self._estimate, "predictions()")
