"""Following a profile out from its peak by Newton's steps, to where it crosses a level."""

from dataclasses import dataclass

import numpy as np

from glmfit.design import Factorization, Information
from glmfit.errors import ConvergenceError
from glmfit.fitting import Estimate, Likelihood
from glmfit.fitting.refit import approach_supremum
from glmfit.inference.goodness import deviance
from glmfit.solvers import Modified, Objective, Point
from glmfit.support.arrays import Array

MOST_STEPS = 300
STEEPEST = 100  # times the fall that is sought. A guess that loses more is no start for a refit
UNBOUNDED = 1e6  # standard errors
NOT_FOUND = "A profile interval could not be found. Use method='wald'."


@dataclass(frozen=True)
class Peak:
    objective: Objective
    point: Point
    height: float
    likelihood: Likelihood | None  # to measure falls by the deviance, where values have cancelled
    deviance: float

    @classmethod
    def of(cls, likelihood: Likelihood, estimate: Estimate) -> Peak:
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


def crossing(peak: Peak, form: Array, rise: float, dispersion: float, is_infinite: bool) -> float:
    """How much the form can grow before sqrt(fall) is `rise`. That root is nearly linear in it."""
    guide = first_guide = _HeldInformation(peak.point.information, form)
    held = _Held(peak.objective, form, guide.direction)
    error = float(abs(form).max()) if is_infinite else np.sqrt(guide.variance * dispersion)
    last, here, root, is_level = peak.point, 0.0, 0.0, False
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
            if is_level:
                break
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
        # A level stretch may be only a shelf, so it is followed for as far as refits can go.
        if is_stride or high < np.inf:
            is_level = high == np.inf and has_levelled_off(here / error, (root - before) / rise)
        if here > UNBOUNDED * error:
            return np.inf
        furthest = 2 * max(error, abs(here))
        distance = here + np.clip(move, -furthest, furthest)
        if not low < distance < high:
            distance = (low + high) / 2 if np.isfinite(low + high) else here - furthest
    if is_level:
        return np.inf
    raise ConvergenceError(NOT_FOUND)


def has_levelled_off(errors: float, gain: float) -> bool:
    """Whether a profile, this far out, gained next to no share of its goal in a long stride.

    The inverse Gaussian's does so, since its deviance stays finite as the mean grows.
    """
    return errors > 10 and abs(gain) < 1e-3
