"""Profile-likelihood intervals: exact roots, with no interpolation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from glmfit.arrays import Array
from glmfit.errors import ConvergenceError
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.boundary import Barrier, typical_room
from glmfit.fitting.firth import Firth
from glmfit.fitting.refit import summit
from glmfit.inference.goodness import deviance
from glmfit.inference.model import Model
from glmfit.inference.wald import critical_value
from glmfit.solvers import Point

MOST_STEPS = 100
UNBOUNDED = 1e6  # standard errors


def profile_intervals(model: Model, estimate: Estimate, alpha: float) -> Array:
    """Where the deviance has risen by the dispersion times a chi-square quantile."""
    likelihood, b = estimate.likelihood, estimate.coefficients
    rise = critical_value(alpha) * np.sqrt(model.scale)
    to_model = sparse.csr_array(likelihood.design.to_model)
    ends = np.full((len(model.coefficients), 2), np.nan)
    if not rise > 0:  # an exact fit, or no residual degrees of freedom
        return ends + 0 if np.isnan(rise) else np.column_stack([model.estimates] * 2)
    with np.errstate(all="ignore"):
        finite = _Peak.of(likelihood, estimate)
        infinite = (
            _Peak.of(likelihood.replace(limit=None, fixed=None), estimate) if model.cone else finite
        )
        for j in np.flatnonzero(~model.is_aliased):
            form, sign = to_model[[j]].toarray()[0], model.signs[j]
            form = form if sign or likelihood.fixed is None else form * ~likelihood.fixed
            for end, side in enumerate((-1, 1)):
                if np.isnan(sign) or sign == side:
                    ends[j, end] = side * np.inf
                else:
                    distance = _crossing(
                        infinite if sign else finite, side * form, rise, model.scale, bool(sign)
                    )
                    ends[j, end] = (to_model[[j]] @ b)[0] + side * distance
    return ends


@dataclass(frozen=True)
class _Peak:
    objective: Any
    point: Point
    height: float
    likelihood: Likelihood | None  # to measure falls by the deviance, where values have cancelled
    deviance: float

    @classmethod
    def of(cls, likelihood: Likelihood, estimate: Estimate) -> _Peak:
        b, objective = estimate.coefficients, likelihood
        if likelihood.family.is_bounded:
            strength = 1e-10 * (estimate.point.unit if likelihood.estimates_dispersion else 1)
            barrier = Barrier(likelihood.family.domain, typical_room(likelihood), strength)
            objective = likelihood.replace(extra_terms=barrier)
        chosen: Any = Firth(likelihood) if estimate.is_firth else objective
        point = chosen(b, "observed")
        if not point.information.factorization.pivot > 0:
            point = chosen(b, "expected")
        cancels = point.magnitude > 1e7 * point.unit and not estimate.is_firth
        if likelihood is estimate.likelihood and not (
            cancels and point.magnitude > 1e3 * point.unit * likelihood.data.count
        ):
            return cls(chosen, point, point.value, None, 0.0)
        return cls(chosen, point, point.value, likelihood, deviance(estimate.likelihood, b))

    def fall(self, point: Point, step: Array, decrement: float) -> float:
        """Twice the log-likelihood lost."""
        if self.likelihood is None:
            return 2 * (self.height - point.value) - decrement
        return deviance(self.likelihood, point.coefficients + step) - self.deviance


class _Held:
    """An objective, or its information, with one linear form of the coefficients held still."""

    def __init__(self, inner: Any, form: Array, direction: Array) -> None:
        self.inner, self.form, self.direction = inner, form, direction
        self.slope = 0.0  # of the objective along the direction, at the last point evaluated

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        point: Point = self.inner(coefficients, information)
        self.slope = float(point.score @ self.direction)
        point.score = point.score - self.slope * self.form
        if point.information is not None:
            point.information = _HeldInformation(point.information, self.form)
        return point


class _HeldInformation:
    def __init__(self, information: Any, form: Array) -> None:
        self.diag, self.factorization = information.diag, self
        self._free, self._form = information.factorization, form
        self.pivot = self._free.pivot
        along = self._free.solve(form)
        self.variance = float(form @ along)
        self.direction = along / self.variance  # the cheapest way to raise the form by 1

    def solve(self, score: Array) -> Array:
        step = self._free.solve(score)
        return step - (self._form @ step) * self.direction


def _crossing(peak: _Peak, form: Array, rise: float, dispersion: float, is_infinite: bool) -> float:
    """How much the form can grow before sqrt(fall) is `rise`. That root is nearly linear in it."""
    guide = _HeldInformation(peak.point.information, form)
    held = _Held(peak.objective, form, guide.direction)
    error = float(abs(form).max()) if is_infinite else np.sqrt(guide.variance * dispersion)
    b, here = peak.point.coefficients, 0.0
    low, high = -np.inf if is_infinite else 0.0, np.inf
    distance = 0.0 if is_infinite else rise * np.sqrt(guide.variance)
    for _ in range(MOST_STEPS):
        kind = "expected" if held.information_cost <= 1 else None
        point = held(b + (distance - here) * guide.direction, kind)
        if not point.is_feasible:
            distance = (here + distance) / 2
            continue
        point, step, decrement, _ = summit(held, point, point.information or guide, dispersion)
        b, here, guide = point.coefficients, distance, point.information or guide
        root = np.sqrt(max(peak.fall(point, step, decrement), 0))
        low, high = (here, high) if root < rise else (low, here)
        move = (rise - root) * root / -held.slope if held.slope < 0 < root else np.inf
        if abs(move) < 1e-4 * min(error, np.sqrt(guide.variance * dispersion)):
            return float(here + move)
        if high - low < 1e-9 * error:
            return here
        if here > UNBOUNDED * error:
            return np.inf
        furthest = 2 * max(error, abs(here))
        distance = here + np.clip(move, -furthest, furthest)
        if not low < distance < high:
            distance = (low + high) / 2 if np.isfinite(low + high) else here - furthest
    if abs(distance - here) < 1e-6 * error:  # the parameter space ends first
        return here
    raise ConvergenceError("A profile interval could not be found. Use method='wald'.")
