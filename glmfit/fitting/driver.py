"""The one loop that runs a solver: it records each iteration, and explains a stall."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from glmfit.fitting.estimate import History
from glmfit.fitting.likelihood import Likelihood
from glmfit.solvers import Iterate, StalledError
from glmfit.support.arrays import Array


class Stop[Cause](NamedTuple):
    """Where a solver ended."""

    last: Iterate
    iterations: int
    cause: Cause | None = None  # what `until` gave, if that is why

    @property
    def coefficients(self) -> Array:
        """After the step that was proposed last."""
        return self.last.point.coefficients + self.last.step


class NotConvergedError(Exception):
    """Raised inside a fit; the caller adds names to make a ConvergenceError of it."""

    def __init__(self, message: str, history: History, stop: Stop[None] | None = None) -> None:
        super().__init__(message)
        self.history, self.stop = history, stop


@dataclass(frozen=True)
class Driver:
    subject: str = "The fit"  # of the sentence that reports a failure
    history: History = field(default_factory=History)

    def run[Cause](
        self,
        iterates: Iterable[Iterate],
        likelihood: Likelihood | None = None,
        until: Callable[[Iterate, int], Cause | None] = lambda iterate, count: None,
    ) -> Stop[Cause]:
        """Follow a solver to its last iterate, or until there is cause to stop.

        Given the likelihood whose coefficients they are, the iterations go into the history.
        """
        stop: Stop[None] | None = None
        try:
            for count, iterate in enumerate(iterates):
                stop, point = Stop(iterate, count), iterate.point
                if count and likelihood:
                    self.history.record(likelihood, point.coefficients, point.value + point.penalty)
                if (cause := until(iterate, count)) or iterate.is_final:
                    return Stop(iterate, count, cause)
        except StalledError as error:
            raise self.failure(str(error), stop) from None
        raise self.failure("its solver ended before a final iterate.", stop)

    def failure(self, reason: str, stop: Stop[None] | None = None) -> NotConvergedError:
        return NotConvergedError(f"{self.subject} did not converge: {reason}", self.history, stop)
