"""The penalized optimum among some of the coefficients, with the others held at zero."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from glmfit.errors import DataError, ModelError
from glmfit.fitting import History, Likelihood, NotConvergedError
from glmfit.fitting.boundary import BEFORE_BARRIER, NEAR, STRENGTHS, Barrier, barriers, clearance
from glmfit.fitting.refit import positions
from glmfit.solvers import StalledError
from glmfit.solvers.objective import Iterate
from glmfit.solvers.proximal import Proximal, WarmStart
from glmfit.support.arrays import Array

MOST_ACTIVE = 10_000
STAGES = 5  # of the barrier. The weakest would leave too few digits in the score to check it by.


class WorkingSet:
    """Takes and gives vectors over all coefficients. `inside` is well within the link's range."""

    def __init__(self, full: Likelihood, columns: Array, b: Array, inside: Array) -> None:
        part = full if columns.all() else full.with_columns(full.columns.keeping(columns))
        if part.design.square_size > MOST_ACTIVE:
            raise ModelError(
                f"At this alpha more than {MOST_ACTIVE:,} coefficients are in play, which is the "
                "limit. Raise alpha or l1_ratio, or use l1_ratio=0."
            )
        self._full, self._part = full, part
        self._at = positions(full.design.ids, part.design.ids)
        self.members = np.zeros(len(b), dtype=bool)
        self.members[self._at] = True
        self._b, self._inside = b[self._at], inside[self._at]
        start = part(self._b, "expected")
        if not start.is_feasible:
            raise DataError(
                "The link gives no valid mean with every slope at zero. Add an intercept."
            )
        self.proximal = Proximal(part, start)
        self._barriers: list[Barrier] = []

    def scores(self, points: list[Array]) -> Array:
        """Of all the coefficients, at points that `solve` gave."""
        full = self._full.replace(extra_terms=self._barriers[-1]) if self._barriers else self._full
        return full.scores(self._part, [b[self._at] for b in points])

    def solve(
        self,
        l1: Array,
        l2: Array,
        tolerance: float,
        history: History,
        warm_start: WarmStart | None = None,
    ) -> Array:
        l1, l2 = l1[self._at], l2[self._at]
        warm_start = warm_start and warm_start._replace(
            coefficients=warm_start.coefficients[self._at]
        )
        iterates = self.proximal.iterate(l1, l2, tolerance, warm_start)
        history.steps.clear()
        try:
            if not self._part.family.is_bounded:
                self._b = self._follow(iterates, history)
            elif not self._stays_inside(iterates, history):
                self._follow_barrier(l1, l2, history)
        except StalledError as error:
            raise NotConvergedError(
                f"The penalized fit did not converge: {error}", history
            ) from None
        b = np.zeros(len(self.members))
        b[self._at] = self._b
        return b

    def _follow(self, iterates: Iterator[Iterate], history: History) -> Array:
        for count, (point, step, _, is_final) in enumerate(iterates):
            if count:
                history.record(self._part, point.coefficients, point.value)
            if is_final:
                return point.coefficients + step
        raise StalledError("it was cut short.")

    def _stays_inside(self, iterates: Iterator[Iterate], history: History) -> bool:
        if clearance(self._part, self._b) > NEAR:
            with suppress(StalledError):
                b = self._follow(islice(iterates, BEFORE_BARRIER), history)
                if clearance(self._part, b) > NEAR:
                    self._b = b
                    return True
        return False

    def _follow_barrier(self, l1: Array, l2: Array, history: History) -> None:
        b = 0.9 * self._b + 0.1 * self._inside
        self._barriers = self._barriers or barriers(self._part, self.proximal.point.unit)[:STAGES]
        information = None
        for barrier, strength in zip(self._barriers, STRENGTHS, strict=False):
            held = self._part.replace(extra_terms=barrier)
            start = held(b, None if information else "concave")
            # With the stronger barrier's information, the first step lands near the new optimum.
            start.information = start.information or information
            solver = Proximal(held, start, is_stiff=True)
            accuracy = 1e-4 if barrier is self._barriers[-1] else 0.1
            b = self._follow(solver.iterate(l1, l2, accuracy * strength), history)
            information = solver.guide
        self._b, self.proximal = b, Proximal(self._part, self._part(b, "expected"))
