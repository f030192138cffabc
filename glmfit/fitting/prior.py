"""An objective with a quadratic term added: a ridge, or what earlier batches of rows said."""

from glmfit.design import DenseInformation
from glmfit.solvers import Modified, Objective, Point
from glmfit.support.arrays import Array


class WithPrior(Modified):
    """Adds pull'b - b'Pb / 2, where the precision P is a diagonal or a whole matrix."""

    def __init__(self, inner: Objective, pull: Array, precision: Array | DenseInformation) -> None:
        super().__init__(inner)
        self.pull, self.precision = pull, precision

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        return self.added_to(self.inner(coefficients, information))

    def added_to(self, point: Point) -> Point:
        b, precision, own = point.coefficients, self.precision, point.information
        if isinstance(precision, DenseInformation):
            push, point.information = precision @ b, own and own.dense + precision
        else:
            push, point.information = precision * b, own and own.dense.plus_diagonal(precision)
        point.penalty = float(b @ (push / 2 - self.pull))
        point.value -= point.penalty
        point.magnitude += float(abs(b) @ abs(push))
        point.score = point.score + self.pull - push
        return point
