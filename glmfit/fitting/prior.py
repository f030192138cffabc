"""An objective with a quadratic term added: a ridge, or what earlier batches of rows said."""

from dataclasses import dataclass
from typing import Any

from glmfit.design import Information
from glmfit.solvers import Point
from glmfit.support.arrays import Array


@dataclass
class WithPrior:
    """Adds pull'b - b'Pb / 2, where the precision P is a diagonal or a whole `Information`."""

    objective: Any
    pull: Array
    precision: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name)

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        return self.added_to(self.objective(coefficients, information))

    def added_to(self, point: Point) -> Point:
        b, is_matrix = point.coefficients, isinstance(self.precision, Information)
        push = self.precision @ b if is_matrix else self.precision * b
        point.penalty = float(b @ (push / 2 - self.pull))
        point.value -= point.penalty
        point.magnitude += abs(b) @ abs(push)
        point.score = point.score + self.pull - push
        if (own := point.information) is not None:
            point.information = (
                own + self.precision if is_matrix else own.plus_diagonal(self.precision)
            )
        return point
