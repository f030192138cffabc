"""Gradient ascent exactly as taught: a fixed learning rate on the raw columns."""

from dataclasses import dataclass

import numpy as np

from glmfit.design import Design
from glmfit.errors import ModelError
from glmfit.fitting.driver import Driver, NotConvergedError, Stop
from glmfit.fitting.estimate import Estimate, History, Method
from glmfit.fitting.estimator import MaximumLikelihood, check_width
from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.maximize import maximize
from glmfit.formula import Spec
from glmfit.solvers import IRLS, Solver
from glmfit.support.arrays import Array, to_dense

SEPARATED = (
    "the data are separated, so the log-likelihood has no maximum to reach. Leave out "
    "learning_rate to see which estimates are infinite, and what to do about them."
)


@dataclass(frozen=True)
class TextbookAscent(MaximumLikelihood):
    """The estimates are where the ascent stops. An IRLS fit tells only how good a place that is."""

    def fit(self, likelihood: Likelihood, history: History, spec: Spec | None = None) -> Estimate:
        if likelihood.response.estimated:
            raise ModelError("A fixed learning_rate cannot estimate theta. Leave it out.")
        check_width(likelihood)
        found = _ascend(likelihood, self.solver, self._values(likelihood, spec), history)
        return found.replace(method=Method(self.solver.name))


def _ascend(
    likelihood: Likelihood, solver: Solver, start: Array | None, history: History
) -> Estimate:
    best = maximize(likelihood, IRLS())
    likelihood = best.likelihood.with_columns(best.likelihood.design.single)
    raw = likelihood.with_columns(Design(likelihood.design.single.layout))
    selection = to_dense(raw.design.to_model).T
    to_raw = np.linalg.lstsq(selection.T, to_dense(likelihood.design.to_model))[0]

    point = raw(np.zeros(len(to_raw)) if start is None else selection @ start)
    if not point.is_feasible:  # zeros give no valid mean under this link
        point = raw(to_raw @ likelihood.start())
    driver = Driver("Gradient ascent", history)
    try:
        stop: Stop[None] = driver.run(solver.iterate(raw, point, point.information), raw)
    except NotConvergedError as error:
        raise (driver.failure(SEPARATED) if best.cone else error) from None
    if best.cone:
        return best.replace(history=history)

    b = np.linalg.solve(to_raw, stop.last.point.coefficients)
    point = likelihood(b, "expected")
    dispersion = best.point.unit if likelihood.response.estimates_dispersion else 1.0
    short = np.sqrt(2 * max(best.point.value - point.value, 0) / dispersion)
    note = f"Gradient ascent stopped about {short:.2g} standard errors short of the maximum."
    notes = (note,) if short > 0.01 else ()
    return best.replace(coefficients=b, point=point, history=history, notes=notes)
