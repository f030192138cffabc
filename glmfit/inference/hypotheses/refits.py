"""Fits of some of an estimate's columns, for tests and profiles. `kept` is a mask of them."""

from collections.abc import Callable
from dataclasses import dataclass

from glmfit.chunks import Source
from glmfit.fitting import Estimate, History, maximize
from glmfit.fitting.maximize import Search, independent
from glmfit.fitting.rank import LinearPredictor
from glmfit.fitting.refit import submodel
from glmfit.inference.goodness import deviance
from glmfit.solvers import IRLS, Newton
from glmfit.support.arrays import Array


@dataclass(frozen=True)
class Refits:
    """Where the likelihood's coefficients are all that is estimated."""

    estimate: Estimate
    likelihood_is_whole = True  # so a profile can be followed by steps in it alone

    def maximum(self, kept: Array) -> Estimate:
        return maximize(self.estimate.likelihood.keeping(kept), IRLS())

    def on_rows(self, kept: Array, data: Source, start: LinearPredictor | None) -> Estimate:
        """The same, for rows whose offsets hold another coefficient still."""
        likelihood = self.estimate.likelihood.replace(data=data).keeping(kept)
        rest, _, point, guide = independent(likelihood, start, pilot=False)
        return Search(rest, Newton(), History()).run(point, guide)

    def deviance_and_rank(self, kept: Array, dispersion: float) -> tuple[float, int]:
        likelihood, b = submodel(self.estimate, kept, dispersion)
        return deviance(likelihood, b), likelihood.design.size


@dataclass(frozen=True)
class EstimatorsRefits(Refits):
    """Where the likelihood holds some effects still, which only its estimator can fit again."""

    refit: Callable[[Array, Source], Estimate]
    likelihood_is_whole = False

    def maximum(self, kept: Array) -> Estimate:
        return self.refit(kept, self.estimate.likelihood.data)

    def on_rows(self, kept: Array, data: Source, start: LinearPredictor | None) -> Estimate:
        return self.refit(kept, data)

    def deviance_and_rank(self, kept: Array, dispersion: float) -> tuple[float, int]:
        found = self.maximum(kept)
        return deviance(found.likelihood, found.coefficients), found.rank


def refits_of(estimate: Estimate) -> Refits:
    return EstimatorsRefits(estimate, estimate.refit) if estimate.refit else Refits(estimate)
