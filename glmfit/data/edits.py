"""Notices edits to columns in memory that are too large to copy, and so stay shared."""

import numpy as np

from glmfit.design import Columns
from glmfit.errors import DataError, listing
from glmfit.formula import Frame
from glmfit.formula.encoding.frame import extents_of
from glmfit.support.arrays import Array
from glmfit.tables.values import Factor


class Checksums:
    """They come free with the extents, except for level codes and the inputs of transforms."""

    def __init__(self, frame: Frame) -> None:
        table, found = frame.table, frame.extents.checksum
        places = map(_place, frame.numbers.arrays)
        known = {} if found is None else dict(zip(places, found.tolist(), strict=True))
        self._count = table.count
        self._numbers: dict[str, Array] = {}
        self._others: dict[str, Array] = {}
        for name in table.shared:
            column = table.columns[name]
            array = column.codes if isinstance(column, Factor) else np.asarray(column)
            (self._numbers if _place(array) in known else self._others)[name] = array
        self._original = [known[_place(x)] for x in self._numbers.values()] + self._of_others()

    def check(self) -> None:
        now = _of_numbers(list(self._numbers.values()), self._count) + self._of_others()
        names = zip([*self._numbers, *self._others], self._original, now, strict=True)
        if edited := [name for name, before, after in names if before != after]:
            raise DataError(
                f"The data have changed since the fit, in {listing(edited)}: an array that the "
                "table shares its memory with was edited. Fit again, or fit to a copy."
            )

    def _of_others(self) -> list[object]:
        return [_of_bytes(array) for array in self._others.values()]


def _place(array: Array) -> tuple[object, ...]:
    return array.ctypes.data, array.strides, array.dtype


def _of_numbers(arrays: list[Array], count: int) -> list[object]:
    found = extents_of(Columns(arrays, slice(0, count)), count, is_large=True).checksum
    return [] if found is None else found.tolist()


def _of_bytes(array: Array) -> object:
    raw = np.ascontiguousarray(array).view(np.uint8)
    words = len(raw) // 8
    return _of_numbers([raw[: 8 * words].view(float)], words), raw[8 * words :].tobytes()
