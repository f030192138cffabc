"""Separation where there are effects: levels that are predicted perfectly, and any other kind."""

from dataclasses import replace

import numpy as np

from glmfit.absorbed.information import FOR_RANK
from glmfit.absorbed.joint import JointLikelihood
from glmfit.absorbed.levels import LevelSums
from glmfit.absorbed.partialled import Flat
from glmfit.design import NO_INFORMATION, DenseInformation, Rows
from glmfit.fitting import Estimate
from glmfit.fitting.maximize import Restart, Search
from glmfit.fitting.separation.detection import MOST_ROUNDS, DriftDetector, Nomination
from glmfit.solvers import Iterate, Point, Solver
from glmfit.support.arrays import Array

SLOW = 12  # iterations
STILL = 1e-5  # a row's move in η, along a direction in which the fit drifts by about 1 a step


def without_perfect_levels(joint: JointLikelihood) -> JointLikelihood:
    """Sets aside each level whose rows all gain from one infinite effect, such as all zeros.

    That may leave other levels so. Theirs must go to infinity more slowly, where the two meet.
    """
    levels, response, slopes = joint.design.levels, joint.response, joint.design.slopes.size
    drift, limiting = np.zeros(levels.size), joint

    def sums(rows: Rows) -> LevelSums:
        counted, sides = 1.0 * (limiting.weights(rows) > 0), response.sides(rows.t)
        return LevelSums(levels, rows, counted, lambda: [[counted, sides]], 2)

    while response.can_separate:
        count, sides = joint.data.total(sums).table.T
        signs = np.sign(sides) * (abs(sides) == count)
        if not signs.any():
            break
        drift = (len(levels.parts) - 1) * drift + np.sign(drift) + signs
        limiting = joint.replace(drifts=(np.concatenate([np.zeros(slopes), drift]),))
        if len(response.infinite_edges) == 1:
            break
    return limiting


class JointSearch(Search):
    """It proves separation as `find_separation` does, but with no basis of the null space."""

    likelihood: JointLikelihood

    def run_from(self, start: Point) -> Estimate:
        """Every step has its own information, so the start's, with a weight for each row, is let go
        after the first. Of a guide, only the diagonal is then read.
        """
        self._start = start
        return self.run(start, DenseInformation.of_diagonal(start.information.diag()))

    def _review(
        self, solver: Solver, drift: DriftDetector, most: int | None, iterate: Iterate, count: int
    ) -> Restart | bool | None:
        if iterate.point is not self._start:
            self._start.information = NO_INFORMATION
        is_due = drift.has_cause(iterate) or iterate.is_final
        restart = self._separated(iterate) if is_due else None
        return restart or (self._pinned(iterate) if count == SLOW else None) or count == most

    def _pinned(self, iterate: Iterate) -> Restart | None:
        """A column that the effects all but absorb makes for steps that never shrink."""
        joint = self.likelihood
        flat = Flat.of(joint, joint.design.layout.kept[1:])
        if iterate.is_final or len(flat.pivots) <= (
            0 if joint.fixed is None else joint.fixed.sum()
        ):
            return None
        return Restart(joint.holding(flat.pivots), None, flat.pinned(iterate.point.coefficients))

    def _separated(self, iterate: Iterate) -> Restart | None:
        joint, b = self.likelihood, iterate.point.coefficients
        if not joint.response.can_separate:
            return None
        step, z = joint.design.spread(iterate.step), joint.design.spread(b)

        def drifting(rows: Rows) -> Array:
            eta = joint.design.block(rows).times(z) + rows.offsets
            is_fitted = joint.response.shortfall(rows.t, eta) < 1e-6
            is_open = (joint.response.sides(rows.t) != 0) & (joint.weights(rows) > 0)
            return is_open & (is_fitted | (joint.moves(rows, step) > 0.1))

        for guess in (iterate.step, b) if _count(joint, drifting) else ():
            if (drift := _recession(joint, drifting, guess)) is not None:
                return Restart(joint.replace(drifts=(*joint.drifts, drift)), None, b)
        return None


def _count(joint: JointLikelihood, nominated: Nomination) -> int:
    return joint.data.total(lambda rows: int(nominated(rows).sum()))


def _recession(joint: JointLikelihood, nominated: Nomination, guess: Array) -> Array | None:
    """A direction near the guess in which some nominated rows gain, and no other row moves."""
    for _ in range(MOST_ROUNDS):
        direction = _sparing(joint, nominated, guess) / (2 * STILL)
        z = joint.design.spread(direction)

        def gaining(rows: Rows, nominated: Nomination = nominated, z: Array = z) -> Array:
            return nominated(rows) & (joint.moves(rows, z) > 0.5)

        def counts(rows: Rows, gaining: Nomination = gaining, z: Array = z) -> tuple[int, int]:
            moved = (abs(joint.design.block(rows).times(z)) > 0.01) & (joint.weights(rows) > 0)
            return int(moved.sum()), int(gaining(rows).sum())

        moved, gained = joint.data.total(counts)
        if moved == gained or not gained:
            return direction if gained else None
        nominated = gaining
    return None


def _sparing(joint: JointLikelihood, nominated: Nomination, direction: Array) -> Array:
    """Less what it does to the rows that are not nominated."""

    def spared(rows: Rows) -> Array:
        return 1.0 * ((joint.weights(rows) > 0) & ~nominated(rows))

    information = joint.design.weighted_by(joint.data, spared)
    return direction - replace(information, tolerance=FOR_RANK).solve(information @ direction)
