"""What a solver is given, and what it gives back."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

from glmfit.errors import ModelError
from glmfit.support.arrays import Array

Solve = Callable[[Array], Array]


@dataclass(eq=False, slots=True)
class Point:
    """The objective at some coefficients."""

    coefficients: Array
    value: float
    score: Array
    information: Any  # None unless asked for; `.factorization.solve` inverts it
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


class Objective(Protocol):
    @property
    def is_canonical(self) -> bool:
        """Whether the expected information is the negative Hessian."""

    @property
    def information_cost(self) -> float:
        """The work of an evaluation with information, over that of one without."""

    def __call__(self, coefficients: Array, information: str | None = None) -> Point:
        """With no information, or with the "expected", "observed" or "concave" kind."""

    def support(self, information: Any) -> float:
        """How many rows stand behind the coefficient that has fewest."""

    def safe_share(self, coefficients: Array, step: Array) -> float:
        """How much of a step, up to all of it, the curvature here can speak for."""


class Iterate(NamedTuple):
    point: Point
    step: Array  # proposed from here
    decrement: float  # score'step: twice the gain that the step promises
    is_final: bool = False


class StalledError(Exception):
    """The solver cannot go on. The message gives the cause and the remedy."""


class Solver(ABC):
    name: str
    tol: float | None
    max_iter: int

    @abstractmethod
    def iterate(self, objective: Objective, start: Point, guide: Any) -> Iterator[Iterate]:
        """Yield each point reached, the start first. `guide` approximates the information."""

    def __post_init__(self) -> None:
        require_positive("max_iter", self.max_iter, Integral)
        if self.tol is not None:
            require_positive("tol", self.tol)


def require_positive(name: str, value: Any, kind: type = Real) -> None:
    if not (isinstance(value, kind) and 0 < value < math.inf):  # type: ignore[operator]
        noun = "whole number" if kind is Integral else "number"
        raise ModelError(f"{name} must be a positive {noun}, not {value!r}.")
