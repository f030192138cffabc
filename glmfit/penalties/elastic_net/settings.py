"""What a user passes as `penalty=`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from glmfit.errors import ModelError, check_choice, methods_explain_keywords, suggestion
from glmfit.formula import Spec
from glmfit.support.arrays import Array


@methods_explain_keywords
@dataclass(frozen=True)
class ElasticNet:
    """glmnet's penalty: deviance / 2n + alpha (l1_ratio |b| + (1 - l1_ratio) b² / 2) is minimized.

    The sum is over the slopes b, by default of standardized columns. Estimates are on the original
    scale.

    Args:
        alpha: The strength, which glmnet calls lambda.
        l1_ratio: 1 for the lasso, 0 for ridge.
        factors: A multiplier for some terms or coefficients, by name; 0 leaves one unpenalized.
            As in glmnet, all are then rescaled to average 1.
        standardize: False penalizes the slopes in their columns' own units, which suits columns
            that share a unit, such as dummies.
    """

    alpha: float
    l1_ratio: float = 1.0
    _: KW_ONLY
    factors: Mapping[str, float] | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        check_range("alpha", self.alpha)
        check_range("l1_ratio", self.l1_ratio, 1)
        _check_standardize(self.standardize)


@methods_explain_keywords
@dataclass(frozen=True)
class ElasticNetCV:
    """`ElasticNet`, with the alpha whose held-out deviance is least.

    Args:
        l1_ratio: As for `ElasticNet`.
        folds: How many. Classes are shared out evenly among them. With `glm`'s `groups=`, each
            group stays within one.
        seed: Of the split.
        choice: "min", or "1se" for the largest alpha within a standard error of that.
        alphas: The candidates. By default as for `path`.
        factors: As for `ElasticNet`.
        standardize: As for `ElasticNet`.
    """

    l1_ratio: float = 1.0
    folds: int = 5
    seed: int = 0
    _: KW_ONLY
    choice: str = "min"
    alphas: Sequence[float] | None = None
    factors: Mapping[str, float] | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        check_range("l1_ratio", self.l1_ratio, 1)
        _check_standardize(self.standardize)
        check_choice("choice", self.choice, ("min", "1se"))
        for name, value, least in (("folds", self.folds, 2), ("seed", self.seed, 0)):
            if not isinstance(value, Integral) or value < least:
                raise ModelError(f"{name} must be a whole number from {least} up, not {value!r}.")


class PenaltyShape(NamedTuple):
    """All of a penalty but alpha, with a factor for each model column."""

    l1_ratio: float
    factors: Array
    standardize: bool

    @classmethod
    def of(
        cls, settings: ElasticNet | ElasticNetCV, columns: int, spec: Spec | None
    ) -> PenaltyShape:
        factors = _column_factors(spec, settings.factors) if spec else np.ones(columns)
        return cls(settings.l1_ratio, factors, settings.standardize)


def _check_standardize(value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ModelError(f"standardize must be True or False, not {value!r}.")


def check_range(name: str, value: object, most: float = np.inf) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= most and np.isfinite(float(value))):
        allowed = "0 or more" if np.isinf(most) else f"from 0 to {most}"
        raise ModelError(f"{name} must be a number {allowed}, not {value!r}.")


def checked_alphas(alphas: ArrayLike) -> Array:
    values = np.atleast_1d(alphas)
    for alpha in values:
        check_range("Each of alphas", alpha.item() if isinstance(alpha, np.generic) else alpha)
    if not values.size:
        raise ModelError("alphas is empty. Give some, or leave it out.")
    return values.astype(float)


def _column_factors(spec: Spec, factors: Mapping[str, float] | None) -> Array:
    """The penalty's multiplier for each model column."""
    values = np.ones(spec.layout.size)
    if factors:
        known: dict[str, int | slice | Array] = {name: j for j, name in enumerate(spec.names)}
        known |= {spec.formula.term_name(term): at for term, at in spec.columns.terms.items()}
        for name, factor in factors.items():
            if name not in known:
                raise ModelError(
                    f"factors names {name!r}, which is no term. {suggestion(name, known)}"
                )
            check_range(f"The factor of {name!r}", factor)
            values[known[name]] = factor
    return values
