"""A table that is too large to hold, seen as a sequence of small ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from glmfit.chunks import Source
from glmfit.data.results import RowTable
from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.formula import Table
from glmfit.support.arrays import Array

PROBE_ROWS = 1000  # enough to find the types of results
# Result columns, and the positions of the rows that they are for, or None for all.
type Result = tuple[Mapping[Hashable, Array], Array | None]
type Results = Callable[[Table], Result]
type Encode = Callable[[Table], Rows]
# Surveys a batch, and gives the positions of its complete rows, or None for all.
type Surveyor[T] = Callable[[Table], tuple[T, Array | None]]


class Batches(ABC):
    names: tuple[str, ...]

    @abstractmethod
    def total[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        """The sum of a function over the batches, in their order; None if there are none."""

    @abstractmethod
    def map(self, columns: Sequence[str], function: Results) -> RowTable:
        """A lazy table of the function's results, of the same library as the data."""

    @abstractmethod
    def pinned(self, columns: Sequence[str]) -> Pinned:
        """These columns, to be read many times."""


class Pinned(ABC):
    """The columns of a fit. Every pass after the survey finds the same rows, or raises."""

    @abstractmethod
    def preview[T](self, columns: Sequence[str], function: Callable[[Table], T]) -> T | None:
        """A sum before the survey, of a function that needs only some of the columns."""

    @abstractmethod
    def survey[T](self, function: Surveyor[T]) -> T | None:
        """A sum, in a pass that notes what the others must find."""

    @abstractmethod
    def encoded(self, encode: Encode, count: int) -> Source:
        """The `count` complete rows."""

    @abstractmethod
    def total[T](self, function: Callable[[Table], T]) -> T | None:
        """As for `Batches`."""

    @abstractmethod
    def map(self, function: Results, with_data: bool = False) -> RowTable:
        """As for `Batches`. It is checked whenever it is computed."""

    @abstractmethod
    def verify(self) -> None:
        """A pass that does nothing but check."""

    @contextmanager
    def blaming_changes(self) -> Iterator[None]:
        """An edit can cause any error before a pass ends, such as that of an unseen level."""
        try:
            yield
        except ChangedError:
            raise
        except DataError:
            try:
                self.verify()
            except ChangedError as change:
                raise change from None
            except DataError as error:
                raise changed(f" {error}") from None
            raise


class ChangedError(DataError):
    """The rows of a fit are no longer to be had."""


def changed(detail: str = "") -> ChangedError:
    return ChangedError(
        "The data changed after they were first read. Fit the model again, keep the files as they "
        f"are until you are done with the fit, and seed any sampling in the query.{detail}"
    )


def unreadable(error: BaseException, what: str = "the data") -> DataError:
    return DataError(
        f"Cannot read {what}: {error}. Check that every file is whole and has the same columns."
    )


def as_table(frame: object, first_row: int = 0, columns: Sequence[str] | None = None) -> Table:
    table = Table.of(frame)
    table.first_row = first_row
    return table.read(table.names if columns is None else columns, keep=False)
