"""Effects by group, which enter the linear predictor beside the columns' coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmfit.design.rows import UNSEEN, Rows
from glmfit.support.arrays import Array

PRIME = 2**31 - 1


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """A value for each level of a grouping; or a row of them, to multiply some varying columns.

    A third axis is for a response that takes several effects of each column.
    """

    grouping: int  # in `Rows.groupings`
    values: Array
    varying: int | None = None  # in `Rows.varying`
    unseen: float = np.nan  # what a level gets that the fit never saw

    def of(self, rows: Rows) -> Array:
        codes = rows.groupings[self.grouping]
        found = self.values.take(codes, axis=0, mode="clip")
        if codes.min(initial=0) < 0:
            found[codes < 0] = np.nan
            found[codes == UNSEEN] = self.unseen
        if self.varying is None:
            return found
        return np.einsum("ij...,ij->...i", found, rows.varying[self.varying])

    def sums(self, rows: Rows, v: Array) -> Array:
        """Of v, within each level."""
        codes = rows.groupings[self.grouping]
        return np.bincount(np.maximum(codes, 0), v * (codes >= 0), len(self.values))


class Direction(NamedTuple):
    """Of the coefficients and effects, that the fit either drifts along forever or cannot see.

    It moves a row if the change in η, to the nearest whole number, is no multiple of `PRIME`.
    """

    coefficients: Array
    effects: tuple[GroupEffects, ...]
    is_drift: bool = False


def with_effects(rows: Rows, effects: Sequence[GroupEffects]) -> Rows:
    """The same rows, with the effects added to their offset."""
    if not effects:
        return rows
    shifted = rows.select(slice(0, rows.count))
    with np.errstate(invalid="ignore"):
        shifted.offset = np.asarray(sum((part.of(rows) for part in effects), rows.offsets))
    return shifted
