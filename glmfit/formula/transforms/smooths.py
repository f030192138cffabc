"""s() and te(): what a smooth is of, and how it was asked for. The encoding makes its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from glmfit.errors import advice
from glmfit.formula.transforms.arguments import as_count, as_vector
from glmfit.tables.values import Basis, Column, Factor

MOST_COLUMNS = 1000
type By = Literal["none", "number", "factor", "ordered"]


class Margin(NamedTuple):
    k: int
    is_default: bool  # and so may be lowered, to suit few distinct values
    is_cyclic: bool
    period: tuple[float, float] | None

    @property
    def least_k(self) -> int:
        return 3 + self.is_cyclic


@dataclass(frozen=True, eq=False)
class Smoothed(Basis):
    """Its columns are the arguments as they stand."""

    margins: tuple[Margin, ...] = ()
    by: By = "none"


def s(
    x: Column,
    *others: object,
    k: int | None = None,
    bs: str = "cr",
    by: Column | None = None,
    period: Sequence[float] | None = None,
    **unknown: object,
) -> Smoothed:
    _refuse(unknown)
    if others:
        raise TypeError("it smooths one column. Write te(x, z) for a surface, and name k= or by=")
    return _smoothed([x], k, 10, bs, by, period)


def te(
    *xs: Column,
    k: int | list[int] | None = None,
    bs: str | list[str] = "cr",
    by: Column | None = None,
    period: Sequence[float] | None = None,
    **unknown: object,
) -> Smoothed:
    _refuse(unknown)
    return _smoothed(xs, k, 5, bs, by, period)


def _refuse(keywords: Iterable[str]) -> None:
    for name in keywords:
        known = ("k", "bs", "by", "period")
        raise TypeError(f"{name}= is not known. {advice('smooth', name, known)}")


def _smoothed(
    xs: Sequence[Column],
    k: int | list[int] | None,
    default_k: int,
    bs: str | list[str],
    by: Column | None,
    period: Sequence[float] | None,
) -> Smoothed:
    sizes = k if isinstance(k, list) else [k] * len(xs)
    bases = bs if isinstance(bs, list) else [bs] * len(xs)
    if not 0 < len(xs) == len(sizes) == len(bases):
        raise ValueError("k and bs take one value, or one for each column that it smooths")
    if "re" in bases:
        raise ValueError("a random effect is written as (1 | g)")
    if not all(basis in ("cr", "cc") for basis in bases):
        raise ValueError("bs must be 'cr', a cubic regression spline, or 'cc', a cyclic one")
    ends = None if period is None else _ends(period, bases)
    margins = tuple(
        Margin(
            default_k if size is None else as_count(size, "k", MOST_COLUMNS),
            size is None,
            basis == "cc",
            ends if basis == "cc" else None,
        )
        for size, basis in zip(sizes, bases, strict=True)
    )
    for margin in margins:
        if margin.k < margin.least_k:
            raise ValueError(f"k must be at least {margin.least_k}")
    if prod(margin.k for margin in margins) > MOST_COLUMNS:
        raise ValueError(f"it would have more than {MOST_COLUMNS:,} columns; lower k")
    return Smoothed([as_vector(x) for x in xs], [""] * len(xs), margins, _kind(by))


def _ends(period: Sequence[float], bases: list[str]) -> tuple[float, float]:
    if "cc" not in bases:
        raise ValueError("only a cyclic smooth has a period; add bs='cc'")
    if np.shape(period) != (2,) or not -np.inf < period[0] < period[1] < np.inf:
        raise ValueError("period must be where the cycle starts and ends, as in c(0, 24)")
    return float(period[0]), float(period[1])


def _kind(by: Column | None) -> By:
    if isinstance(by, Factor):
        return "ordered" if isinstance(by.contrast, str) and by.contrast == "poly" else "factor"
    if by is not None and (isinstance(by, Basis) or np.ndim(by) != 1):
        raise TypeError("by must be one column, of labels or of numbers")
    return "none" if by is None else "number"


SMOOTHS = {"s": s, "te": te}
