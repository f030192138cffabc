"""What a solver is given, and what it gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from glmfit.design import Information
from glmfit.errors import ModelError
from glmfit.support.arrays import Array

type Solve = Callable[[Array], Array]
type Minibatch = tuple[float, Callable[[Array], Array]]  # its share of the rows, and its score


@dataclass(eq=False, slots=True)
class Point:
    """The objective at some coefficients."""

    coefficients: Array
    value: float
    score: Array
    information: Information  # false unless asked for
    magnitude: float  # of the terms summed in `value`, which sets its rounding error
    unit: float  # the size of one row's squared score in the metric of its information
    pearson: float = 0.0
    kind: str | None = None  # of the information
    penalty: float = 0.0  # what has been taken off `value`

    @property
    def is_feasible(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.score.sum())

    @property
    def pull(self) -> Array:
        """The score at zero of the quadratic about this point. Those of several points add up."""
        return self.score + self.information @ self.coefficients


class Objective(ABC):
    @property
    @abstractmethod
    def is_canonical(self) -> bool:
        """Whether the expected information is the negative Hessian."""

    @property
    @abstractmethod
    def information_cost(self) -> float:
        """The work of an evaluation with information, over that of one without."""

    @abstractmethod
    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        """With no information, or with the "expected", "observed" or "concave" kind."""

    @abstractmethod
    def support(self, information: Information) -> float:
        """How many rows stand behind the coefficient that has fewest."""

    @abstractmethod
    def safe_share(self, coefficients: Array, step: Array) -> float:
        """How much of a step, up to all of it, the curvature here can speak for."""

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Minibatch]:
        raise ModelError("This model cannot be fitted in batches. Leave out batch_size.")


class Modified(Objective):
    """Another objective with something added or held. It steps as that one does."""

    def __init__(self, inner: Objective) -> None:
        self.inner = inner

    @property
    def is_canonical(self) -> bool:
        return self.inner.is_canonical

    @property
    def information_cost(self) -> float:
        return self.inner.information_cost

    def support(self, information: Information) -> float:
        return self.inner.support(information)

    def safe_share(self, coefficients: Array, step: Array) -> float:
        return self.inner.safe_share(coefficients, step)


class Iterate(NamedTuple):
    point: Point
    step: Array  # proposed from here
    decrement: float  # score'step: twice the gain that the step promises
    is_final: bool = False


class StalledError(Exception):
    """The solver cannot go on. The message gives the cause and the remedy."""


class Solver(ABC):
    tol: float | None
    max_iter: int

    @property
    @abstractmethod
    def name(self) -> str:
        """Of the method, as summaries and errors give it."""

    @abstractmethod
    def iterate(self, objective: Objective, start: Point, guide: Information) -> Iterator[Iterate]:
        """Yield each point reached, the start first. `guide` approximates the information."""

    def __post_init__(self) -> None:
        require_positive("max_iter", self.max_iter, Integral)
        if self.tol is not None:
            require_positive("tol", self.tol)


def require_positive(name: str, value: float, kind: type = Real) -> None:
    if not (isinstance(value, kind) and 0 < value < math.inf):
        noun = "whole number" if kind is Integral else "number"
        raise ModelError(f"{name} must be a positive {noun}, not {value!r}.")
