"""IRLS and Newton's method, which differ only in the information that they use."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from glmfit.design import Information
from glmfit.errors import methods_explain_keywords
from glmfit.solvers.objective import Iterate, Objective, Point, Solver, StalledError
from glmfit.solvers.steps import Secants, Stopping, line_search

CHEAP_INFORMATION = 1.2  # up to this cost, it is computed at every step
SLOW_PROGRESS = 0.15  # a decrement that shrinks by less always calls for fresh information
POOR_STEPS = 6  # on fresh expected information, after which the observed takes over


@methods_explain_keywords
@dataclass(frozen=True)
class IRLS(Solver):
    """Iteratively reweighted least squares: Newton's method with the expected information.

    On large data, steps reuse the last information for as long as they converge quickly, and the
    fit ends on an exact one. If the expected information proves a poor guide, as it does for a row
    far from its mean, the remaining steps use the observed.

    Args:
        tol: The bound on the Newton decrement per row behind the least known coefficient. Linear
            predictors are then settled to about its square root, before one last step.
        max_iter: The most steps to take before raising `ConvergenceError`.
    """

    tol: float = 1e-13
    max_iter: int = 200
    name = "IRLS"
    information: ClassVar[str] = "expected"

    def iterate(self, objective: Objective, start: Point, guide: Information) -> Iterator[Iterate]:
        point, secants = start, Secants(memory=8)
        is_hessian = objective.is_canonical or self.information == "observed"
        stopping = Stopping(self.tol, objective.support(guide), patience=3)
        if objective.information_cost <= CHEAP_INFORMATION and is_hessian != objective.is_canonical:
            point = self._definite(objective, objective(start.coefficients, self.information))
        information, blocked, poor = self.information, 0, 0
        for iteration in range(self.max_iter + 1):
            is_fresh = bool(point.information)
            if is_fresh:
                guide = point.information
                is_hessian = objective.is_canonical or point.kind == "observed"
                if is_hessian:
                    secants.forget()
            step = secants.direction(guide.factorization.solve, point.score)
            decrement = float(point.score @ step)
            stopping.record(decrement)
            settled = stopping.is_met(point, decrement, is_hessian)
            if settled and is_fresh:
                stopping.support = objective.support(guide)
                settled = stopping.is_met(point, decrement, is_hessian)
            if settled and is_fresh:
                if information != self.information:
                    point = objective(point.coefficients, self.information)
                yield Iterate(point, step, decrement, is_final=True)
                return
            yield Iterate(point, step, decrement)
            if iteration == self.max_iter:
                break

            # Information from where the decrement was d is off by a share whose square is about
            # d / scale, and each step with it shrinks the decrement by that factor.
            scale = 10 * stopping.support * point.unit
            rate = decrement / scale if is_fresh else stopping.ratio if iteration else 0.02
            rate = min(max(rate, 1e-30 if is_hessian else stopping.ratio), 1.0)
            cost = objective.information_cost
            refresh = (
                cost <= CHEAP_INFORMATION
                or (stopping.ratio > SLOW_PROGRESS and iteration > 0)
                or _is_due(decrement * rate / scale, rate, self.tol / 10, cost)
            )
            poor += is_fresh and (blocked > 0 or stopping.ratio > SLOW_PROGRESS)
            if poor > POOR_STEPS and not is_hessian:
                information, refresh = "observed", True
            before, kind = point, information if refresh else None
            point, length = line_search(objective, point, step, kind)
            if length < 1 and not point.information:  # the guide has proved poor
                point = objective(point.coefficients, information)
            point = self._definite(objective, point)
            # Far from the optimum the curvature changes too much to learn from.
            if decrement < point.unit * stopping.support or not refresh:
                secants.learn(before, point)
            blocked = blocked + 1 if length < 1 else 0
            if blocked > 2:
                secants.forget()
        raise StalledError(
            f"it reached its limit of {self.max_iter} iterations. Raise the limit, as in "
            f"solver=glmfit.{type(self).__name__}(max_iter={10 * self.max_iter}), or try "
            "other starting values."
        )

    @staticmethod
    def _definite(objective: Objective, point: Point) -> Point:
        """Far from the optimum, observed information can curve the wrong way. Expected cannot."""
        if point.kind == "observed" and not point.information.factorization.pivot > 0:
            return objective(point.coefficients, "expected")
        return point


def _is_due(error: float, rate: float, goal: float, cost: float) -> bool:
    """Whether the next point, with this relative decrement, is the best place for information."""
    if error <= goal or rate >= 1:
        return True

    def steps(start: float, factor: float) -> float:
        return math.ceil(math.log(goal / start) / math.log(factor)) if factor < 1 else math.inf

    without = steps(error, rate)
    later = (
        wait + steps(error * rate**wait, error * rate**wait) for wait in range(1, int(without))
    )
    now = steps(error, error)
    return now + cost - 1 < without and now < min(later, default=math.inf)


@methods_explain_keywords
@dataclass(frozen=True)
class Newton(IRLS):
    """Newton's method, with the observed information. Its settings are those of `IRLS`.

    Standard errors come from the expected information whatever the solver, as in R.
    """

    name = "Newton"
    information: ClassVar[str] = "observed"
