"""The parts of a formula that put rows in groups: `| a + b^c`, `(1 + x | g)` and `strata(set)`."""

from dataclasses import dataclass
from typing import NamedTuple

from glmfit.errors import ModelError
from glmfit.formula.parsing.syntax import Expression

type Term = tuple[int, ...]


class RandomTerm(NamedTuple):
    grouping: int
    terms: tuple[Term, ...]  # whose coefficients vary, written as the formula's own are
    is_correlated: bool


@dataclass(frozen=True)
class Grouped:
    """A grouping is known by its place in `groupings`, and a label by its place in `labels`."""

    labels: tuple[Expression, ...] = ()
    groupings: tuple[Term, ...] = ()  # the labels that each one crosses
    absorbed: tuple[int, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    strata: int | None = None

    def name(self, grouping: int) -> str:
        return ":".join(self.labels[k].text for k in self.groupings[grouping])

    @property
    def spans_intercept(self) -> bool:
        return bool(self.absorbed) or self.strata is not None

    def refuse(self, subject: str) -> None:
        """Raise if there are any groups, on behalf of what cannot fit them."""
        if self.strata is not None:  # whose sets, as a factor, would bias the estimates
            raise ModelError(
                f"{subject} cannot fit strata() here. Use glmfit.logit, with no penalty and no "
                "other grouped terms."
            )
        if self.groupings:
            raise ModelError(
                f"{subject} cannot fit {'random' if self.random else 'absorbed'} effects. Add "
                f"{self.name(0)} as an ordinary factor."
            )
