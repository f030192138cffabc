"""What a solver, or a covariance estimator, may ask of X'WX."""

from abc import ABC, abstractmethod
from typing import NoReturn

from glmfit.errors import ModelError
from glmfit.support.arrays import Array
lazy from glmfit.design.dense_information import DenseInformation

MOST_ENTRIES = 400_000_000


class Factorization(ABC):
    pivot: float
    """The least share of any column's squared norm that earlier columns leave unexplained, or 0 if
    the matrix is not positive definite."""

    @abstractmethod
    def solve(self, right: Array) -> Array:
        """For a vector, or for each column of a matrix."""

    def inverse_parts(self) -> tuple[Array, Array]:
        """(d, U), where the inverse is diag(d) + U U'."""
        raise NotImplementedError

    def log_determinant(self) -> float:
        raise NotImplementedError


class Information(ABC):
    @property
    @abstractmethod
    def factorization(self) -> Factorization: ...

    @abstractmethod
    def diag(self) -> Array: ...

    @abstractmethod
    def __matmul__(self, x: Array) -> Array: ...

    @property
    def dense(self) -> DenseInformation:
        """For what needs its entries."""
        raise NotImplementedError


class _NotAskedFor(Information):
    def __bool__(self) -> bool:
        return False

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("This point was evaluated without its information.")

    factorization, diag, __matmul__ = property(_refuse), _refuse, _refuse


NO_INFORMATION: Information = _NotAskedFor()


def check_size(height: int, width: int, what: str) -> None:
    if height * width > MOST_ENTRIES:
        raise ModelError(
            f"{what} would need a {height:,} by {width:,} table, and the limit is "
            f"{MOST_ENTRIES:,} entries. Merge the levels of the largest factors."
        )
