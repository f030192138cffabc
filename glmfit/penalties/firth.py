"""Firth's bias reduction: the likelihood times Jeffreys' prior, sqrt(det X'WX)."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from glmfit.design import Information, Rows
from glmfit.errors import ModelError
from glmfit.fitting.driver import Driver, NotConvergedError, Stop
from glmfit.fitting.estimate import Estimate, History, Method
from glmfit.fitting.estimator import MaximumLikelihood, check_width
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import independent
from glmfit.fitting.peaks import is_below, is_near
from glmfit.fitting.rank import LinearPredictor
from glmfit.formula import Spec
from glmfit.solvers import IRLS, Iterate, Modified, Point, Solver
from glmfit.support.arrays import Array

FEW_ROWS = 100  # behind some coefficient: with more, every leverage is slight
STEEP = 3.0  # a working slope: what it adds to η in the furthest row
MOST_RIVALS = 8


class Jeffreys(Modified):
    """Its information is X'W(1 + h)X, with h the leverage, which is close to its Hessian.

    Asked for the observed, it puts the likelihood's own curvature in place of X'WX.
    """

    is_canonical, information_cost = False, 1.0

    def __init__(self, likelihood: Likelihood) -> None:
        self.inner = self.likelihood = likelihood

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        return self.penalized(self.likelihood(coefficients, "expected"), information)

    def penalized(self, point: Point, information: str | None = None) -> Point:
        likelihood, design = self.likelihood, self.likelihood.design.single
        glm = likelihood.response.as_glm("Firth's penalty")
        if not point.is_feasible or not point.information.factorization.pivot > 0:
            point.value = -np.inf
            return point
        factorization = point.information.factorization
        diagonal, root = map(design.on_cells, factorization.inverse_parts())
        z = design.spread(point.coefficients)
        # Leverages of about p / n change the curvature too little to pay for.
        small = likelihood.support(point.information) < FEW_ROWS
        is_observed = information == "observed" and not likelihood.is_canonical

        def sums(rows: Rows) -> tuple[Array, Array | None]:
            block = design.block(rows)
            eta = likelihood.predictor(block, rows, z)
            variance = design.quadratic(rows, diagonal, root, root) * rows.weights
            weight, slope = map(np.nan_to_num, glm.weight_and_slope.run(eta))
            gram = None
            if small or is_observed:
                expected = rows.weights * weight
                own = (
                    likelihood.terms(rows, eta, "concave").information if is_observed else expected
                )
                gram = block.gram(expected * variance * weight + own)
            return block.transposed(variance * slope / 2), gram

        adjustment, gram = likelihood.data.total(sums, design.layout.table)
        point.penalty = -factorization.log_determinant() / 2
        point.value -= point.penalty
        point.magnitude += design.size / factorization.pivot
        point.score = point.score + design.collect(adjustment)
        point.information = point.information if gram is None else design.information(gram)
        return point

    def support(self, information: Information) -> float:
        return max(self.likelihood.support(information), 1.0)


@dataclass(frozen=True)
class Firth(MaximumLikelihood):
    """Firth (1993), "Bias reduction of maximum likelihood estimates"."""

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        glm = likelihood.response.as_glm("penalty='firth'")
        if not glm.suits_firth:
            raise ModelError(
                "penalty='firth' needs a family of fixed dispersion and theta, and a link that "
                "keeps its mean in range, such as binomial with logit or poisson with log."
            )
        check_width(likelihood)
        found = _maximize(likelihood, self.solver, self._predictor(likelihood, spec), history)
        return found.replace(method=Method(self.solver.name, "Firth's (Jeffreys' prior)"))


def _maximize(
    likelihood: Likelihood, solver: Solver, start: LinearPredictor | None, history: History
) -> Estimate:
    likelihood, dependencies, point, _ = independent(likelihood, start, pilot=True)
    objective = Jeffreys(likelihood)
    point = objective(point.coefficients) if not point.information else objective.penalized(point)
    if not point.is_feasible:
        point = objective(likelihood.start())

    def climb(point: Point, history: History) -> tuple[Stop[None], History]:
        iterates = solver.iterate(objective, point, point.information)
        return Driver("Firth's fit", history).run(iterates, likelihood), history

    stop, history = climb(point, history)
    has_one_peak = likelihood.support(stop.last.point.information) >= FEW_ROWS
    for rivals in () if has_one_peak or start is not None else (_released, _held_down):
        for rival in rivals(objective, stop.last.point):
            with suppress(NotConvergedError):
                other = climb(rival, History(history.on_iteration))
                if is_below(stop.last.point, other[0].last.point.value):
                    stop, history = other
    point = likelihood(stop.coefficients, "expected")
    history.conclude(likelihood, point.coefficients, point.value)
    return Estimate(
        likelihood, point.coefficients, point, history, dependencies, penalized=objective
    )


# The prior rewards keeping a row of high leverage uncertain. That makes one peak where the row
# holds a slope down, and another where the other rows have their way.


def _held_down(objective: Jeffreys, peak: Point) -> list[Point]:
    """The peak with a steep slope set to 0, for each one that the other rows barely insist on."""
    b, (diagonal, root) = peak.coefficients, peak.information.factorization.inverse_parts()
    variance = diagonal + (root**2).sum(axis=1)
    is_steep = (abs(b) > STEEP) & ~objective.likelihood.design.is_indicator
    doubtful = np.flatnonzero(is_steep & (b**2 < 16 * variance))[:MOST_RIVALS]
    points = (objective(b * (np.arange(len(b)) != j)) for j in doubtful)
    return [point for point in points if point.is_feasible]


def _released(objective: Jeffreys, peak: Point) -> list[Point]:
    """Points on the way to the unpenalized fit that may belong to another peak."""
    likelihood = objective.likelihood
    path: list[Array] = []

    def has_settled(iterate: Iterate, count: int) -> bool:
        path.append(iterate.point.coefficients)
        return count == 25 or (iterate.decrement < 0.1 and bool((abs(iterate.step) < 1).all()))

    start = likelihood(peak.coefficients, "expected")
    with suppress(NotConvergedError):
        Driver().run(IRLS().iterate(likelihood, start, start.information), until=has_settled)
    points = [point for point in map(objective, path[1:]) if point.is_feasible]
    # A climb that sets out further along the path than a dip ends beyond it, as does the last.
    heights = [peak.value, *(point.value for point in points)]
    rises = [point for point, before in zip(points, heights, strict=False) if point.value > before]
    ends = {*points[-1:], *sorted(rises, key=lambda point: point.value)[-1:]}
    return [point for point in points if point in ends and not is_near(point, peak)]
