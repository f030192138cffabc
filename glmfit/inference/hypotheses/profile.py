"""Profile-likelihood intervals: exact roots, with no interpolation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from glmfit.data.batches import ChangedError
from glmfit.design import Factorization, Information
from glmfit.errors import BoundaryWarning, ConvergenceError, DataError, warn
from glmfit.fitting import Estimate, History, Likelihood, NotConvergedError
from glmfit.fitting.rank import LinearPredictor
from glmfit.fitting.refit import approach_supremum
from glmfit.fitting.start import given
from glmfit.inference.goodness import deviance
from glmfit.inference.hypotheses.refits import refits_of
from glmfit.inference.hypotheses.wald import critical_value
from glmfit.inference.model import Model
from glmfit.solvers import Modified, Objective, Point
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property
from glmfit.support.forks import no_fork

MOST_STEPS = 300
STEEPEST = 100  # times the fall that is sought. A guess that loses more is no start for a refit
UNBOUNDED = 1e6  # standard errors
FAR_OUT = 100  # in tenths of η: an offset from which a refit with no start may not recover
NOT_FOUND = "A profile interval could not be found. Use method='wald'."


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
    def _limiting(self) -> _Peak:
        return _Peak.of(self.estimate.likelihood, self.estimate)

    @cached_property
    def _whole(self) -> _Peak:
        return _Peak.of(self.estimate.likelihood.replace(limit=None, fixed=None), self.estimate)

    def end(self, j: int, side: int) -> float:
        model, likelihood, sign = self.model, self.estimate.likelihood, self.model.signs[j]
        if np.isnan(sign) or sign == side:
            return side * np.inf
        form = self.to_model[[j]].toarray()[0]
        steps_suffice = self.refits.likelihood_is_whole and not (sign or model.response.is_bounded)
        if self.has_one_predictor and not steps_suffice:
            is_usual = not sign and not self.estimate.on_boundary
            unit = (
                model.std_errors[j]
                if is_usual
                else 0.1 * abs(form).max() * abs(likelihood.central_eta or 1)
            )
            return self._end_by_refits(j, side * unit, bool(sign))
        form = form if sign or likelihood.fixed is None else form * ~likelihood.fixed
        peak = self._whole if sign else self._limiting
        try:
            distance = _crossing(peak, side * form, self.rise, model.scale, bool(sign))
        except ConvergenceError:
            if not self.has_one_predictor or self.estimate.penalized:  # a refit has no penalty
                raise
            return self._end_by_refits(j, side * model.std_errors[j], False)
        return model.coefficients[j] + side * distance

    def _end_by_refits(self, j: int, unit: float, is_infinite: bool) -> float:
        """Slower, but each refit finds its own way along boundaries and through separation."""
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
            nearest = min(far_fits, key=lambda known: abs(known - units))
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

        inside, outside = 0.0, 2.0
        while excess(inside) > 0:
            inside, outside = 2 * inside - 2, inside
            if inside < -(UNBOUNDED**2):
                raise ConvergenceError(NOT_FOUND)
        while excess(outside) < 0:
            gain = (excess(outside) - excess(inside)) / self.rise
            if outside > UNBOUNDED or (not is_infinite and _has_levelled_off(outside, gain)):
                return unit * np.inf
            inside, outside = outside, 2 * outside + 2
        return origin + unit * brentq(excess, inside, outside, xtol=1e-15, rtol=1e-10)


def _has_levelled_off(errors: float, gain: float) -> bool:
    """Whether a profile, this far out, gained next to no share of its goal in a long stride.

    The inverse Gaussian's does so, since its deviance stays finite as the mean grows.
    """
    return errors > 10 and gain < 1e-3


def _settled_deviance(history: History) -> float:
    """Of a fit with no maximum, whose coefficients drift on after its deviance has stopped."""
    last = [deviance(likelihood, b) for likelihood, b, _ in history.steps[-2:]]
    if len(last) < 2 or not np.isclose(last[0], last[1], rtol=1e-7):
        raise ConvergenceError(NOT_FOUND)
    return last[-1]


@dataclass(frozen=True)
class _Peak:
    objective: Objective
    point: Point
    height: float
    likelihood: Likelihood | None  # to measure falls by the deviance, where values have cancelled
    deviance: float

    @classmethod
    def of(cls, likelihood: Likelihood, estimate: Estimate) -> _Peak:
        b = estimate.coefficients
        chosen = estimate.penalized or likelihood
        point = chosen(b, "observed")
        if not point.information.factorization.pivot > 0:
            point = chosen(b, "expected")
        cancels = point.magnitude > point.unit * max(1e7, 1e3 * likelihood.data.count)
        if estimate.penalized or (likelihood is estimate.likelihood and not cancels):
            return cls(chosen, point, point.value, None, 0.0)
        return cls(chosen, point, point.value, likelihood, deviance(estimate.likelihood, b))

    def fall(self, point: Point, step: Array, decrement: float) -> float:
        """Twice the log-likelihood lost."""
        if self.likelihood is None:
            return 2 * (self.height - point.value) - decrement
        return deviance(self.likelihood, point.coefficients + step) - self.deviance


class _Held(Modified):
    """An objective with one linear form of the coefficients held still."""

    def __init__(self, inner: Objective, form: Array, direction: Array) -> None:
        super().__init__(inner)
        self.form, self.direction = form, direction
        self.level = 0.0  # of the form
        self.slope = 0.0  # of the objective along the direction, at the last point evaluated

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        slip = self.form @ coefficients - self.level  # by rounding, in a long step
        point = self.inner(coefficients - slip * self.direction, information)
        self.slope = float(point.score @ self.direction)
        point.score = point.score - self.slope * self.form
        if point.information:
            point.information = _HeldInformation(point.information, self.form)
        return point


class _HeldInformation(Information, Factorization):
    def __init__(self, information: Information, form: Array) -> None:
        self._information, self._free, self._form = information, information.factorization, form
        self.pivot = self._free.pivot
        along = self._free.solve(form)
        self.variance = float(form @ along)
        self.direction = along / self.variance  # the cheapest way to raise the form by 1

    @property
    def factorization(self) -> Factorization:
        return self

    def diag(self) -> Array:
        return self._information.diag()

    def __matmul__(self, x: Array) -> Array:
        return self._information @ x

    def solve(self, right: Array) -> Array:
        step = self._free.solve(right)
        return step - (self._form @ step) * self.direction


def _crossing(peak: _Peak, form: Array, rise: float, dispersion: float, is_infinite: bool) -> float:
    """How much the form can grow before sqrt(fall) is `rise`. That root is nearly linear in it."""
    guide = first_guide = _HeldInformation(peak.point.information, form)
    held = _Held(peak.objective, form, guide.direction)
    error = float(abs(form).max()) if is_infinite else np.sqrt(guide.variance * dispersion)
    last, here, root = peak.point, 0.0, 0.0
    low, high = -np.inf if is_infinite else 0.0, np.inf
    distance = 0.0 if is_infinite else rise * np.sqrt(guide.variance)
    for _ in range(MOST_STEPS):
        kind = "expected" if held.information_cost <= 1 else None
        held.level = float(form @ peak.point.coefficients) + distance
        point = held(last.coefficients + (distance - here) * guide.direction, kind)
        if not point.is_feasible or last.value - point.value > STEEPEST * rise**2:
            distance = (here + distance) / 2
            continue
        try:
            point, step, decrement, _ = approach_supremum(
                held, point, point.information or guide, dispersion
            )
        except ConvergenceError:
            if last is peak.point:
                raise
            # Under separation, each refit takes the other coefficients further out.
            last, here, guide = peak.point, 0.0, first_guide
            continue
        is_stride, before = distance > 1.5 * here and not is_infinite, root
        last, here = point, distance
        guide = point.information if isinstance(point.information, _HeldInformation) else guide
        root = np.sqrt(max(peak.fall(point, step, decrement), 0))
        low, high = (here, high) if root < rise else (low, here)
        move = (rise - root) * root / -held.slope if held.slope < 0 < root else np.inf
        is_close = abs(rise - root) < 1e-3 * rise  # as `error` is no measure of a flat top
        if is_close and abs(move) < 1e-4 * min(error, np.sqrt(guide.variance * dispersion)):
            return float(here + move)
        if high - low < 1e-9 * min(error, abs(here) or error):
            return here
        is_level = is_stride and _has_levelled_off(here / error, (root - before) / rise)
        if here > UNBOUNDED * error or (is_level and high == np.inf):
            return np.inf
        furthest = 2 * max(error, abs(here))
        distance = here + np.clip(move, -furthest, furthest)
        if not low < distance < high:
            distance = (low + high) / 2 if np.isfinite(low + high) else here - furthest
    raise ConvergenceError(NOT_FOUND)
