"""Profile-likelihood intervals: exact roots, with no interpolation."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from glmfit.data.batches import ChangedError
from glmfit.errors import BoundaryWarning, ConvergenceError, DataError, warn
from glmfit.fitting import Estimate, History, NotConvergedError
from glmfit.fitting.peaks import may_have_several_peaks
from glmfit.fitting.rank import LinearPredictor
from glmfit.fitting.start import given
from glmfit.inference.goodness import deviance
from glmfit.inference.hypotheses.crossing import (
    NOT_FOUND,
    UNBOUNDED,
    Peak,
    crossing,
    has_levelled_off,
)
from glmfit.inference.hypotheses.refits import refits_of
from glmfit.inference.hypotheses.wald import critical_value
from glmfit.inference.model import Model
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork

FAR_OUT = 100  # in tenths of η: an offset from which a refit with no start may not recover


def profile_intervals(model: Model, estimate: Estimate, alpha: float) -> Array:
    """Where the deviance has risen by the dispersion times a chi-square quantile."""
    estimate.require_unpenalized("A profile interval", "method='wald'")
    rise = critical_value(alpha) * np.sqrt(model.scale)
    if not rise > 0:  # an exact fit, or no residual degrees of freedom
        return np.column_stack([model.estimates + rise] * 2)
    ends = np.full((len(model.coefficients), 2), np.nan)
    with np.errstate(all="ignore"):
        profile = _Profile(model, estimate, rise)
        for j in np.flatnonzero(~model.is_aliased).tolist():
            for end, side in enumerate((-1, 1)):
                with suppress(ConvergenceError):
                    ends[j, end] = profile.end(j, side)
    if missing := np.isnan(ends[~model.is_aliased]).sum():
        warn(
            f"{missing} of the profile intervals' ends could not be found, and are NaN: the model "
            "cannot be refitted that far from its estimates. Use method='wald' for those.",
            BoundaryWarning,
        )
    return ends


class _Profile:
    def __init__(self, model: Model, estimate: Estimate, rise: float) -> None:
        self.model, self.estimate, self.rise = model, estimate, rise
        self.to_model = sparse.csr_array(estimate.likelihood.design.to_model)
        self.refits = refits_of(estimate)
        self.has_one_predictor = not model.response.shape  # so an offset can hold a coefficient

    @cached_property
    def _limiting(self) -> Peak:
        return Peak.of(self.estimate.likelihood, self.estimate)

    @cached_property
    def _whole(self) -> Peak:
        return Peak.of(self.estimate.likelihood.replace(limit=None, fixed=None), self.estimate)

    def end(self, j: int, side: int) -> float:
        model, likelihood, sign = self.model, self.estimate.likelihood, self.model.signs[j]
        if np.isnan(sign) or sign == side:
            return side * np.inf
        form = self.to_model[[j]].toarray()[0]
        if not self.has_one_predictor:
            return self._end_by_steps(j, side, form)
        is_usual = not sign and not self.estimate.on_boundary
        typical = 0.1 * abs(form).max() * abs(likelihood.central_eta or 1)
        unit = side * (model.std_errors[j] if is_usual else typical)
        # Refits find their own way along an edge, but may land on any of several peaks.
        has_edge = model.response.is_bounded and (model.response.is_concave or not is_usual)
        if sign or has_edge or not self.refits.likelihood_is_whole:
            return self._end_by_refits(j, unit, bool(sign))
        try:
            end = self._end_by_steps(j, side, form)
        except ConvergenceError:
            if self.estimate.penalized:  # a refit has no penalty
                raise
            return self._end_by_refits(j, unit, False)
        if np.isfinite(end) and self._may_have_higher_branch:
            with suppress(ConvergenceError):
                return self._end_by_refits(j, unit, False, (end - model.coefficients[j]) / unit)
        return end

    @cached_property
    def _may_have_higher_branch(self) -> bool:
        estimate = self.estimate
        information = estimate.point.information
        return not estimate.penalized and may_have_several_peaks(estimate.likelihood, information)

    def _end_by_steps(self, j: int, side: int, form: Array) -> float:
        fixed, is_infinite = self.estimate.likelihood.fixed, bool(self.model.signs[j])
        form = form if is_infinite or fixed is None else form * ~fixed
        peak = self._whole if is_infinite else self._limiting
        distance = crossing(peak, side * form, self.rise, self.model.scale, is_infinite)
        return self.model.coefficients[j] + side * distance

    def _end_by_refits(self, j: int, unit: float, is_infinite: bool, known: float = 0.0) -> float:
        """Slower, but each refit finds its own way along boundaries and through separation.

        Given an end that is `known`, in units, they go on from there if they find a higher peak.
        """
        with no_fork:
            from scipy.optimize import brentq
        likelihood, raw = self.estimate.likelihood, self.model.design
        others = likelihood.design.single.layout.kept & (np.arange(raw.size) != j)
        column, least = (
            raw.spread(1.0 * (raw.columns == j)),
            deviance(likelihood, self.estimate.coefficients),
        )

        origin = 0.0 if is_infinite else self.model.coefficients[j]
        far_fits: dict[float, Estimate] = {}

        def start(units: float) -> LinearPredictor | None:
            """On the way to an infinite estimate, the others grow in proportion."""
            if not far_fits or units > -FAR_OUT:
                return None
            nearest = min(far_fits, key=lambda solved: abs(solved - units))
            fit = far_fits[nearest]
            return given(fit.likelihood.design, fit.coefficients * units / nearest)

        @cache
        def excess(units: float) -> float:
            if not units and not is_infinite:
                return -self.rise
            z = (origin + units * unit) * column
            data = likelihood.data.mapped(
                lambda rows: replace(rows, offset=rows.offsets + raw.block(rows).times(z))
            )
            try:
                held = self.refits.on_rows(others, data, start(units))
            except ChangedError:
                raise
            except DataError:
                if likelihood.response.is_bounded:  # the parameter space ends first
                    return self.rise
                raise ConvergenceError(NOT_FOUND) from None
            except NotConvergedError as error:
                fall = _settled_deviance(error.history) - least
            else:
                fall = deviance(held.likelihood, held.coefficients) - least
                if units < -FAR_OUT and not held.cone:
                    far_fits[units] = held
            return float(np.sqrt(max(fall, 0)) - self.rise)

        if known and excess(known) > -1e-4 * self.rise:
            return origin + unit * known
        inside, outside = known, known + 2
        while excess(inside) > 0:
            inside, outside = 2 * inside - 2, inside
            if inside < -(UNBOUNDED**2):
                raise ConvergenceError(NOT_FOUND)
        while excess(outside) < 0:
            gain = (excess(outside) - excess(inside)) / self.rise
            if outside > UNBOUNDED or (not is_infinite and has_levelled_off(outside, gain)):
                return unit * np.inf
            inside, outside = outside, 2 * outside + 2
        root = brentq(excess, inside, outside, xtol=1e-15, rtol=1e-10)
        # A jump is where the refits lost one peak for another, and no crossing.
        if not (known or likelihood.response.is_concave) and abs(excess(root)) > 1e-3 * self.rise:
            raise ConvergenceError(NOT_FOUND)
        return origin + unit * root


def _settled_deviance(history: History) -> float:
    """Of a fit with no maximum, whose coefficients drift on after its deviance has stopped."""
    last = [deviance(likelihood, b) for likelihood, b, _ in history.steps[-2:]]
    if len(last) < 2 or not np.isclose(last[0], last[1], rtol=1e-7):
        raise ConvergenceError(NOT_FOUND)
    return last[-1]
