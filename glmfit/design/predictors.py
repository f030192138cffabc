"""What a likelihood asks of its columns, however many linear predictors they serve."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmfit.design.blocks import Block
from glmfit.design.dense_information import DenseInformation
from glmfit.design.layout import Layout
from glmfit.design.rows import Rows
from glmfit.support.arrays import Array, Matrix
lazy from glmfit.design.design import Design

type Gram = Any  # sums that only the design that made them reads
type Pairs = Sequence[tuple[int, int]]
type Weights = Array | Callable[[int, int], Array]  # of each row; or that, for a pair of predictors


class Coefficients(NamedTuple):
    """A run of coefficients: the columns that they multiply, and how they enter each predictor.

    The loadings have the shape of one row's η, so for a single predictor they are a scalar.
    """

    columns: Array
    loadings: Array


def columns_of(runs: Sequence[Coefficients]) -> Array:
    """The model column that each coefficient multiplies."""
    return np.concatenate([run.columns for run in runs])


class Predictors(Protocol):
    """Coefficients are in working coordinates, and a block's are those of its cells."""

    size: int
    square_size: int  # those outside the largest factor's diagonal block
    ids: Array  # what each coefficient is, in any submodel; modulo the layout's size, its column

    @property
    def single(self) -> Design:
        """The columns of one predictor."""

    @property
    def layout(self) -> Layout: ...

    @property
    def to_model(self) -> Matrix: ...

    @property
    def is_indicator(self) -> Array: ...

    def to_plain(self, b: Array) -> Array:
        """The same predictors, as coefficients of the columns before any was replaced."""

    def from_plain(self, b: Array) -> Array: ...

    def over(self, columns: Design) -> Predictors:
        """The same predictors, on other columns."""

    def per_coefficient(self, per_working_column: Array) -> Array: ...

    def block(self, rows: Rows) -> Block: ...

    def spread(self, b: Array) -> Array: ...

    def collect(self, sums: Array) -> Array: ...

    def gram(self, block: Block, w: Weights) -> Gram:
        """The sums over a block that `information` makes X'WX of."""

    def information(self, gram: Gram) -> DenseInformation: ...

    def outer(self, score: Array, divisor: Array | float) -> Weights:
        """Weights for the Gram matrix of the rows' scores."""

    def by_predictor(self, b: Matrix) -> list[Matrix]:
        """Columns of coefficients, as those of each predictor's columns."""

    def from_predictors(self, sums: list[Matrix]) -> Matrix:
        """Rows of sums over each predictor's columns, as sums for the coefficients."""
