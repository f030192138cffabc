"""Fits of which only the height matters, as in a test or a profile. They start warm."""

from contextlib import suppress

import numpy as np

from glmfit.design import Information
from glmfit.errors import ConvergenceError, DataError
from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.estimate import Estimate, History
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import Search, independent, maximize
from glmfit.fitting.peaks import may_have_several_peaks
from glmfit.solvers import IRLS, Iterate, Newton, Objective, Point
from glmfit.support.arrays import Array

# A value is then within half this of its supremum, even if separation keeps that out of reach.
SMALL_DECREMENT = 1e-10


def approach_supremum(
    objective: Objective, point: Point, guide: Information, dispersion: float
) -> Iterate:
    """Climb until the value has settled, whether or not the coefficients have."""
    iterates = Newton(tol=1e-30, max_iter=500).iterate(objective, point, guide)
    try:
        return (
            Driver()
            .run(iterates, until=lambda at, _: at.decrement <= SMALL_DECREMENT * dispersion)
            .last
        )
    except NotConvergedError:
        raise ConvergenceError(
            "A refit of the model did not converge. Use Wald tests and intervals instead."
        ) from None


def submodel(estimate: Estimate, kept: Array, dispersion: float) -> tuple[Likelihood, Array]:
    """The likelihood of the masked columns alone, and where it peaks."""
    likelihood = estimate.likelihood.keeping(kept)
    # A smaller model may peak somewhere else entirely.
    if likelihood.response.further:
        return _afresh(likelihood) or _nearest_peak(estimate, likelihood, dispersion)
    is_doubtful = may_have_several_peaks(estimate.likelihood, estimate.point.information)
    if not (is_doubtful and (afresh := _afresh(likelihood))):
        return _nearest_peak(estimate, likelihood, dispersion)
    peaks = [afresh]
    with suppress(ConvergenceError, NotConvergedError):
        peaks.append(_nearest_peak(estimate, likelihood, dispersion))
    return max(peaks, key=lambda peak: peak[0](peak[1]).value)


def _nearest_peak(
    estimate: Estimate, likelihood: Likelihood, dispersion: float
) -> tuple[Likelihood, Array]:
    point = _wald_start(estimate, likelihood)
    if point is None:
        likelihood, _, point, guide = independent(likelihood, None, pilot=True)
    else:
        guide = point.information
    if likelihood.response.is_bounded:
        found = Search(likelihood, Newton(), History()).run(point, guide)
        return found.likelihood, found.coefficients
    try:
        last = approach_supremum(likelihood, point, guide, dispersion)
    except ConvergenceError:  # as when one separated row overflows while another still gains
        if afresh := _afresh(likelihood):
            return afresh
        raise
    return likelihood, last.point.coefficients + last.step


def _afresh(likelihood: Likelihood) -> tuple[Likelihood, Array] | None:
    with suppress(NotConvergedError):
        found = maximize(likelihood, IRLS())
        return found.likelihood, found.coefficients
    return None


def null_model(full: Likelihood) -> tuple[Likelihood, Array] | None:
    """It keeps the offset, and any intercepts."""
    null = full.without_terms()
    if null.design.size and not full.data.totals.has_offset and null.start_fits_mean:
        return null, null.start()
    try:
        fitted = maximize(null, IRLS(), pilot=False)
    except DataError, NotConvergedError:  # no intercept, and η = 0 gives no valid mean
        return None
    return fitted.likelihood, fitted.coefficients


def _wald_start(estimate: Estimate, likelihood: Likelihood) -> Point | None:
    """The peak of the full fit's quadratic approximation, if that is near enough to trust."""
    full, information = estimate.likelihood, estimate.point.information.dense
    shared = np.isin(full.design.ids, likelihood.design.ids)
    if estimate.cone or full.design.single.replaced.size or shared.sum() < likelihood.design.size:
        return None
    b = information.without(~shared).factorization.solve(
        information @ estimate.coefficients * shared
    )
    change = estimate.coefficients - b
    predicted = change @ (information @ change) / 2
    if predicted > estimate.point.unit * full.data.count / 200:  # a sample's fit is closer
        return None
    point = likelihood(b[positions(full.design.ids, likelihood.design.ids)], "expected")
    near = point.is_feasible and estimate.point.value - point.value <= 2 * predicted + 1e-6
    return point if near and likelihood.is_sound(point.information) else None


def positions(ids: Array, wanted: Array) -> Array:
    order = np.argsort(ids)
    return order[np.searchsorted(ids, wanted, sorter=order)]
