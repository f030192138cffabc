"""What a fit produces."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmfit.fitting.likelihood import Likelihood
from glmfit.fitting.separation.cone import Cone
from glmfit.solvers import Point
from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property


@dataclass(eq=False)
class History:
    """The point that each iteration reached."""

    on_iteration: Callable[..., object] = field(default=lambda total=None: None, repr=False)
    steps: list[tuple[Likelihood, Array, float]] = field(default_factory=list)

    def record(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        self.steps.append((likelihood, coefficients, value))
        self.on_iteration()

    def __getstate__(self) -> dict[str, object]:
        return {"steps": self.steps}

    def conclude(self, likelihood: Likelihood, coefficients: Array, value: float) -> None:
        """Fold a last, tiny step into the iteration before it."""
        self.steps[-1:] = [(likelihood, coefficients, value)]


@dataclass(frozen=True, eq=False)
class Estimate:
    likelihood: Likelihood
    coefficients: Array  # in working coordinates
    point: Point  # at or next to them, with the expected information
    history: History
    dependencies: Matrix = None  # directions that no row sees, as columns of model coefficients
    cone: Cone | None = None  # directions that the likelihood rises along forever
    notes: tuple[str, ...] = ()
    on_boundary: bool = False
    is_firth: bool = False

    def replace(self, **changes: Any) -> Estimate:
        return replace(self, **changes)

    @cached_property
    def model_coefficients(self) -> Array:
        """Finite stand-ins, which are right wherever the data determine a prediction."""
        return np.asarray(self.likelihood.design.to_model @ self.coefficients)
