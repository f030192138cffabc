"""Likelihoods that are not concave, where a climb ends on whichever peak its start leads to."""

from collections.abc import Callable, Iterator

from glmfit.design import Information
from glmfit.errors import BoundaryWarning, warn
from glmfit.fitting.driver import Driver, NotConvergedError
from glmfit.fitting.estimate import Estimate, History
from glmfit.fitting.likelihood import Likelihood
from glmfit.solvers import Iterate, Point
from glmfit.solvers.steps import rounding
from glmfit.support.arrays import Array

SCORING_STEPS = 25  # R's limit
LOCAL_PEAK = (
    "These estimates are only a local peak: the likelihood rises higher elsewhere, with no maximum "
    "in reach. Choose another link."
)

type Climb = Callable[[Point, Information, History], Estimate]


def may_have_several_peaks(likelihood: Likelihood, guide: Information) -> bool:
    if likelihood.response.is_concave:
        return False
    return not likelihood.has_one_peak(guide)


def highest_peak(
    likelihood: Likelihood, climb: Climb, point: Point, guide: Information, history: History
) -> Estimate:
    """Climb from the point, and from wherever plain Fisher scoring leads if that is elsewhere."""
    peaks: list[Estimate] = []
    failures: list[NotConvergedError] = []

    def attempt(point: Point, guide: Information, history: History) -> None:
        try:
            peaks.append(climb(point, guide, history))
        except NotConvergedError as error:
            failures.append(error)

    attempt(point, guide, history)
    for b in likelihood.starts():
        if rival := _elsewhere(likelihood, b, peaks):
            attempt(rival, rival.information, History(history.on_iteration))
    if not peaks:
        raise failures[0]
    top = max(peak.point.value for peak in peaks)
    best = next(peak for peak in peaks if not is_below(peak.point, top))
    if any(
        is_below(best.point, step[2]) for error in failures for step in error.history.steps[-1:]
    ):
        warn(LOCAL_PEAK, BoundaryWarning)
        return best.replace(notes=(LOCAL_PEAK,))
    return best


def is_below(point: Point, value: float) -> bool:
    """By more than two climbs of one peak would differ."""
    return point.value < value - 1e-7 * point.unit - rounding(point)


def is_near(point: Point, peak: Point) -> bool:
    """Whether the point is on the slope of the peak, within a tenth of a standard error of it."""
    gap = point.coefficients - peak.coefficients
    is_level = peak.value - peak.unit / 100 < point.value and not is_below(peak, point.value)
    return is_level and gap @ (peak.information @ gap) < peak.unit / 100


def _elsewhere(likelihood: Likelihood, b: Array, peaks: list[Estimate]) -> Point | None:
    """The highest point that scoring meets on its way from b, unless it heads for a known peak."""
    known = [peak.point for peak in peaks if peak.likelihood.design is likelihood.design]
    path: list[Point] = []

    def has_arrived(iterate: Iterate, _: int) -> bool:
        path.append(iterate.point)
        return any(is_near(iterate.point, peak) for peak in known)

    start = likelihood(b, "expected")
    if likelihood.is_canonical:  # scoring is then Newton's method, and is better damped
        return start if start.is_feasible else None
    if not start.is_feasible or Driver().run(_scoring(likelihood, start), until=has_arrived).cause:
        return None
    return max(path, key=lambda point: point.value)


def _scoring(likelihood: Likelihood, point: Point) -> Iterator[Iterate]:
    """Fisher scoring as R's glm does it. With no line search, it can leap a valley or a pole."""
    for count in range(SCORING_STEPS + 1):
        step = point.information.factorization.solve(point.score)
        decrement = float(point.score @ step)
        is_final = count == SCORING_STEPS or not decrement > 1e-9 * point.unit
        yield Iterate(point, step, decrement, is_final)
        trials = (likelihood(point.coefficients + step / 2**k, "expected") for k in range(25))
        point = next((trial for trial in trials if trial.is_feasible), point)
