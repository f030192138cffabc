"""First-order ascent: every step is built from gradients alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import NoReturn

import numpy as np

from glmfit.design import Information
from glmfit.errors import methods_explain_keywords
from glmfit.solvers.objective import (
    Iterate,
    Objective,
    Point,
    Solver,
    StalledError,
    require_positive,
)
from glmfit.solvers.steps import Secants, Stopping, line_search, rounding
from glmfit.support.arrays import Array

SCALE_FREE_TOL = 1e-18
TEXTBOOK_TOL = 1e-8


@methods_explain_keywords
@dataclass(frozen=True)
class GradientAscent(Solver):
    """Gradient ascent.

    By default there is nothing to tune: each gradient is divided by its column's variance, and
    corrected by the gradients before it (L-BFGS).

    Args:
        learning_rate: Take the textbook step on the raw columns instead, θ += rate X'(y - h), from
            zeros or `start`.
        batch_size: Step on shuffled batches of this many rows. An iteration is one pass over all
            rows. A batch's gradient is corrected by its gradient at the start of the pass (SVRG),
            so the steps settle at the optimum instead of wandering around it.
        seed: Of the shuffling.
        tol: With a learning rate, stop when θ moves by less than this in Euclidean norm (default
            1e-8). Otherwise as for `IRLS` (default 1e-18).
        max_iter: The most iterations to take before raising `ConvergenceError`.
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    seed: int = 0
    tol: float | None = None
    max_iter: int = 100_000

    @property
    def name(self) -> str:
        if self.batch_size is not None:
            return "stochastic gradient ascent"
        return "L-BFGS" if self.learning_rate is None else "gradient ascent"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning_rate is not None:
            require_positive("learning_rate", self.learning_rate)
        if self.batch_size is not None:
            require_positive("batch_size", self.batch_size, Integral)

    def iterate(self, objective: Objective, start: Point, guide: Information) -> Iterator[Iterate]:
        if self.learning_rate is not None:
            yield from self._textbook(objective, start, self.learning_rate)
        elif self.batch_size is not None:
            yield from self._batched(objective, start, 1 / guide.diag())
        else:
            yield from self._corrected(objective, start, 1 / guide.diag())

    def _textbook(self, objective: Objective, point: Point, rate: float) -> Iterator[Iterate]:
        random, losses = np.random.default_rng(self.seed), 0
        for _ in range(self.max_iter):
            step = self._pass(objective, point, rate, random)
            yield Iterate(point, step, np.inf)
            before, point = point, objective(point.coefficients + step)
            losses += point.value < before.value - rounding(before)
            if not point.is_feasible or (losses > 1000 and self.batch_size is None):
                raise StalledError(
                    f"learning_rate={rate:g} overshoots, so the log-likelihood falls. Lower it, or "
                    "leave it out and the step is chosen for you."
                )
            if np.linalg.norm(step) < (self.tol or TEXTBOOK_TOL):
                yield Iterate(point, np.zeros(len(step)), np.inf, is_final=True)
                return
        yield Iterate(point, np.zeros(len(point.score)), np.inf)
        change = "Lower learning_rate" if losses else "Scale the columns, raise learning_rate"
        self._give_up(f"{change} or leave it out")

    def _corrected(self, objective: Objective, point: Point, scale: Array) -> Iterator[Iterate]:
        secants, stopping = Secants(memory=30), Stopping(self.tol or SCALE_FREE_TOL, 1.0, 30)
        for iteration in range(self.max_iter + 1):
            step = secants.direction(lambda score: scale * score, point.score, rescale=True)
            decrement = float(point.score @ step)
            stopping.record(decrement)
            settled = stopping.is_met(point, decrement, quadratic=True)
            yield Iterate(point, step, decrement, settled)
            if settled:
                return
            if iteration < self.max_iter:
                before, (point, _) = point, line_search(objective, point, step, None)
                secants.learn(before, point)
        self._give_up("Use solver='irls'")

    def _batched(self, objective: Objective, point: Point, scale: Array) -> Iterator[Iterate]:
        random, rate = np.random.default_rng(self.seed), 1 / len(scale)
        stopping = Stopping(self.tol or SCALE_FREE_TOL, 1.0, 100)
        for _ in range(self.max_iter + 1):
            decrement = float(point.score @ (scale * point.score))
            stopping.record(decrement)
            if stopping.is_met(point, decrement, quadratic=True):
                yield Iterate(point, np.zeros(len(scale)), decrement, is_final=True)
                return
            step = self._pass(objective, point, rate * scale, random)
            while not np.isfinite(step).all() or point.score @ step <= 0:
                rate /= 2
                step = self._pass(objective, point, rate * scale, random)
            yield Iterate(point, step, float(point.score @ step))
            point, length = line_search(objective, point, step, None)
            rate *= 1.2 if length == 1 else 0.5
        self._give_up("Use solver='irls'")

    def _pass(
        self, objective: Objective, point: Point, rate: Array | float, random: np.random.Generator
    ) -> Array:
        """How far one pass over the rows moves the coefficients."""
        if self.batch_size is None:
            return np.asarray(rate * point.score)
        step = np.zeros(len(point.score))
        for share, score in objective.batches(self.batch_size, random):
            correction = share * point.score - score(point.coefficients)
            step = step + rate * (score(point.coefficients + step) + correction)
        return step

    def _give_up(self, remedy: str) -> NoReturn:
        raise StalledError(
            f"it reached its limit of {self.max_iter} iterations. {remedy}, or raise max_iter."
        )
