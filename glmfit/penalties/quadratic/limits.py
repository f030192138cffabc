"""Where the likelihood is not concave, effects can make a limit or unmake one.

They may account for all of the extra zeros. Or they may account for the spread that hid those.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from glmfit.design import Rows
from glmfit.fitting import Estimate, NotConvergedError
from glmfit.fitting.refit import positions
from glmfit.fitting.separation.detection import separation_among
from glmfit.penalties.quadratic.pattern import Vector
from glmfit.penalties.quadratic.search import Height
from glmfit.penalties.quadratic.sums import Sums
from glmfit.support.arrays import Array

SLIGHT_GAIN = 1e-2
FLAT = 1e-3  # a curvature that goes with a standard error of over 20 on the scale of η
LONG_MOVE, AHEAD = 0.1, 15.0  # of a working coefficient


def best_of_limits(plain: Estimate, search: Callable[[Estimate], Estimate]) -> Estimate:
    """`search` sets out from an estimate without the effects, and may raise `_AtLimit`.

    Far out the likelihood is level, and a search cannot tell that it should come back. So one that
    ends at a limit is tried once more from inside it.
    """
    if plain.likelihood.response.is_concave:
        return search(plain)

    def followed(start: Estimate) -> tuple[Estimate, Estimate]:
        """The end, and the start of its limiting problem."""
        try:
            return search(start), start
        except _AtLimit as limit:
            start = limit.plain
        return followed(start)

    found, start = followed(_released(plain))
    if found.cone is None:
        return found
    b = found.coefficients[positions(found.likelihood.design.ids, start.likelihood.design.ids)]
    with suppress(NotConvergedError):
        rival, _ = followed(_released(start.replace(coefficients=b)))
        if rival.history.steps[-1][2] > found.history.steps[-1][2] + 1e-4:
            return rival
    return found


def _released(plain: Estimate) -> Estimate:
    """With each predictor that is at a limit begun afresh."""
    likelihood = plain.likelihood
    if plain.cone is None:
        return plain
    free, design = likelihood.replace(limit=None, fixed=None), likelihood.design
    starts = [section.start for section in design.layout.sections]
    section = np.searchsorted(starts, design.ids % design.layout.size, "right")
    b = np.where(np.isin(section, section[~plain.is_free]), free.start(), plain.coefficients)
    return plain.replace(likelihood=free, cone=None, coefficients=b)


class _AtLimit(Exception):  # noqa: N818
    """Ends a search, for one that sets out from this estimate of the limiting problem."""

    def __init__(self, plain: Estimate) -> None:
        self.plain = plain


@dataclass
class LimitDetector:
    """Under a concave likelihood, the fit without the effects has already found every limit."""

    plain: Estimate
    sums: Sums
    last: Height | None = None

    def on_step(self, at: Height) -> None:
        """Looks only if the gains dwindle while the steps do not."""
        last, self.last = self.last, at
        if last and (gain := at.value - last.value) < SLIGHT_GAIN:
            *random, b = at.expansion.effects
            step = b - last.expansion.effects[-1]
            if (length := abs(step).max(initial=0.0)) > LONG_MOVE:
                # With large counts, the sum levels off long before each row does.
                is_flat = abs(gain) + abs(at.gradient @ (at.x - last.x)) < FLAT * length**2
                ahead = np.where(abs(step) > length / 100, step, 0) * AHEAD / length
                self.look([*random, b + ahead * is_flat], step[:, 0])

    def look(self, effects: Vector, step: Array | None = None) -> None:
        """No penalized coefficient can be infinite, so the direction is among the others."""
        narrow, wide = self.plain.likelihood, self.sums.likelihood
        if wide.response.is_concave or not wide.response.can_separate:
            return
        change = wide.design.spread(0 * effects[-1][:, 0] if step is None else step)

        def drifting(rows: Rows) -> Array:
            eta = self.sums.eta(rows, effects)
            return wide.drifting(rows, eta, wide.design.block(rows).times(change))

        b = effects[-1][positions(wide.design.ids, narrow.design.ids), 0]
        if found := separation_among(narrow, drifting, b):
            limiting, cone = found
            raise _AtLimit(self.plain.replace(likelihood=limiting, cone=cone, coefficients=b))
