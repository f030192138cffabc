"""The penalized optimum among some of the coefficients, with the others held at zero."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from glmfit.design import NO_INFORMATION
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Driver, History, Likelihood, NotConvergedError
from glmfit.fitting.boundary import BEFORE_BARRIER, NEAR, STRENGTHS, Barrier, barriers, clearance
from glmfit.fitting.driver import Stop
from glmfit.fitting.refit import positions
from glmfit.solvers.objective import Iterate
from glmfit.solvers.proximal import Proximal, WarmStart
from glmfit.support.arrays import Array

MOST_ACTIVE = 10_000
STAGES = 5  # of the barrier. The weakest would leave too few digits in the score to check it by.
LAST_STAGE_ITERATIONS = 40


class WorkingSet:
    """Takes and gives vectors over all coefficients. `inside` is well within the link's range."""

    def __init__(self, full: Likelihood, columns: Array, b: Array, inside: Array) -> None:
        part = full if columns.all() else full.keeping(columns)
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
                "The link gives no valid mean with every penalized slope at zero. Add an intercept."
            )
        self.proximal = Proximal(part, start)
        self._barriers: list[Barrier] = []
        self._held_by: list[Barrier | None] = []  # for each solution whose score is yet to be asked

    def scores(self, points: list[Array]) -> list[Array]:
        """Of all the coefficients, at the last points that `solve` gave."""
        pairs, self._held_by = zip(self._held_by[-len(points) :], points, strict=True), []
        scores: list[Array] = []
        for barrier, run in groupby(pairs, key=itemgetter(0)):
            full = self._full.replace(extra_terms=barrier) if barrier else self._full
            scores.extend(full.scores(self._part, [b[self._at] for _, b in run]))
        return scores

    def solve(
        self,
        l1: Array,
        l2: Array,
        tolerance: float,
        history: History,
        warm_start: WarmStart | None = None,
    ) -> Array:
        l1, l2 = l1[self._at], l2[self._at]
        if warm_start:
            warm_start = WarmStart(warm_start.coefficients[self._at], warm_start.repeats)
        iterates = self.proximal.iterate(l1, l2, tolerance, warm_start)
        history.steps.clear()
        barrier = None
        if not self._part.response.is_bounded:
            self._b = self._follow(iterates, history)
        elif not self._stays_inside(iterates, history):
            barrier = self._follow_barriers(l1, l2, tolerance, history)
        self._held_by.append(barrier)
        b = np.zeros(len(self.members))
        b[self._at] = self._b
        return b

    def _follow(self, iterates: Iterator[Iterate], history: History) -> Array:
        stop: Stop[None] = Driver("The penalized fit", history).run(iterates, self._part)
        if self._barriers and clearance(self._part, stop.coefficients) <= 0:
            return stop.last.point.coefficients  # the last step, which is untried, crosses the edge
        return stop.coefficients

    def _stays_inside(self, iterates: Iterator[Iterate], history: History) -> bool:
        if clearance(self._part, self._b) > NEAR:
            with suppress(NotConvergedError):
                b = self._follow(islice(iterates, BEFORE_BARRIER), history)
                if clearance(self._part, b) > NEAR:
                    self._b = b
                    return True
        return False

    def _follow_barriers(
        self, l1: Array, l2: Array, tolerance: float, history: History
    ) -> Barrier | None:
        """An interior-point method. Returns the barrier under which b is optimal, if any."""
        skipped = int(len(self._barriers) > 2)  # the strongest would undo a warm start
        b = self._b + (0.01 if skipped else 0.1) * (self._inside - self._b)
        # Any floor under the curvature would make the last stages converge only linearly.
        kind = "observed" if self._part.response.is_concave else "concave"
        self._barriers = self._barriers or barriers(self._part, self.proximal.point.unit)[:STAGES]
        information = NO_INFORMATION
        for stage, barrier in enumerate(self._barriers[skipped:], 1 + skipped):
            held, before = self._part.replace(extra_terms=barrier), b
            start = held(b, None if information else kind)
            # With the stronger barrier's information, the first step lands near the new optimum.
            start.information = start.information or information
            solver = Proximal(held, start, kind)
            accuracy = 1e-4 if stage >= STAGES - 1 else 0.1
            iterates = solver.iterate(l1, l2, accuracy * STRENGTHS[stage - 1])
            try:
                limit = LAST_STAGE_ITERATIONS if stage == STAGES else None
                b = self._follow(islice(iterates, limit), history)
            except NotConvergedError:
                if stage < STAGES:
                    raise
                # At a tiny alpha, rounding in this barrier's curvature can exceed the model's own.
                self._barriers.pop()
            information = solver.guide
        last: Barrier | None = self._barriers[-1]
        # Rows that stayed put as the barrier weakened are not held by it, only nudged.
        if clearance(self._part, b) > clearance(self._part, before) / 2:
            solver = Proximal(self._part, self._part(b, kind), kind)
            with suppress(NotConvergedError):
                iterates = islice(solver.iterate(l1, l2, tolerance), BEFORE_BARRIER)
                b, last = self._follow(iterates, history), None
        self._b, self.proximal = b, Proximal(self._part, self._part(b, "expected"))
        return last
