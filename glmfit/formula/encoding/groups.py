"""Columns used as labels. There may be millions, so they stay in arrays and are matched by hash."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from glmfit.design import UNSEEN
from glmfit.errors import DataError
from glmfit.support.arrays import Array, Label
from glmfit.tables.text import are_keys, essences
from glmfit.tables.values import (
    Basis,
    Column,
    Factor,
    as_written,
    combinations,
    has_long,
    labels_of,
)

MOST_GROUPS = 10_000_000


@dataclass(frozen=True, eq=False)
class Labelled:
    """Each row's code into some distinct labels, with -1 where it has none."""

    codes: Array
    labels: pd.Index  # a MultiIndex for a crossing

    @classmethod
    def of(cls, name: str, column: Column) -> Labelled:
        if isinstance(column, Basis):
            raise DataError(f"{name} has several columns, so it cannot label groups. Use one.")
        if isinstance(column, Factor):
            labels = pd.Index(column.levels)
            is_ranked = column.origin == "declared"
            return cls(column.codes, pd.CategoricalIndex(labels, labels) if is_ranked else labels)
        if isinstance(column, np.ndarray) and column.dtype.kind == "i" and len(column):
            low, high = int(column.min()), int(column.max())
            if high - low < len(column):  # they are codes already
                codes = np.subtract(column, low, dtype=np.int64).astype(np.int32)
                return cls(codes, pd.Index(np.arange(high - low + 1) + low))
        codes, found = pd.factorize(column)
        if isinstance(found, np.ndarray):
            found = as_written(found)
            is_whole = found.dtype.kind == "f" and not (found % 1).any() and not has_long(found)
            return cls(codes.astype(np.int32), pd.Index(found.astype(int) if is_whole else found))
        return cls(codes.astype(np.int32), pd.Index(labels_of(found)))

    @classmethod
    def crossing(cls, parts: Sequence[Labelled]) -> Labelled:
        """Only the combinations that occur."""
        if len(parts) == 1:
            return parts[0]
        crossed, example = combinations([x.codes for x in parts], [len(x.labels) for x in parts])
        levels, places = [part.labels for part in parts], [part.codes[example] for part in parts]
        return cls(crossed, pd.MultiIndex(levels, places, verify_integrity=False))

    def seen(self, rows: Array | None) -> Groups:
        """The groups of these rows, of which none is missing."""
        is_used = np.zeros(len(self.labels), dtype=bool)
        is_used[self.codes if rows is None else self.codes[rows]] = True
        return Groups(self.labels[is_used])


@dataclass(frozen=True, eq=False)
class Groups:
    """The levels of a grouping. Those of two sets of rows add up."""

    labels: pd.Index

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: Groups) -> Groups:
        return Groups(self.labels.append(other.labels).unique())

    def frozen(self, names: Sequence[str]) -> Groups:
        """In the order that a factor's levels would have."""
        if len(self) > MOST_GROUPS:
            raise DataError(
                f"{':'.join(names)} has {len(self):,} levels, and the limit is {MOST_GROUPS:,}. "
                "If it identifies rows, remove it; otherwise merge its rare levels."
            )
        parts = _parts(self.labels)
        order = np.lexsort([pd.factorize(part, sort=True)[0] for part in reversed(parts)])
        return Groups.of([np.asarray(part)[order] for part in parts], names)

    @classmethod
    def of(cls, parts: Sequence[Array | list[Label]], names: Sequence[str]) -> Groups:
        return cls(_joined([pd.Index(x, name=name) for x, name in zip(parts, names, strict=True)]))

    @property
    def parts(self) -> list[pd.Index]:
        """Each group's label in each of the columns that are crossed."""
        return _parts(self.labels)

    @property
    def names(self) -> pd.Index:
        """One label for each group, as in "a:b" for a crossing."""
        first, *crossed = self.parts
        return (
            first.astype(str).str.cat([x.astype(str) for x in crossed], ":") if crossed else first
        )

    @cached_property
    def spellings(self) -> list[Spellings]:
        return [Spellings(list(map(str, part.unique().tolist()))) for part in self.parts]

    def match(self, rows: Labelled) -> Array:
        """Codes into these levels: -1 for a missing value, and UNSEEN for another level."""
        own, given = self.labels, rows.labels
        places = own.get_indexer(given)
        if (unknown := places < 0).any() and _are_text(own) != _are_text(given):
            # As for a factor, the text "3" is the level 3, and the reverse.
            own, given = (_joined([x.astype(str) for x in _parts(y)]) for y in (own, given))
            if own.is_unique:
                places[unknown] = own.get_indexer(given[unknown])
        return np.append(np.where(places < 0, UNSEEN, places), -1).astype(np.int32).take(rows.codes)


class Spellings:
    """The labels that a fit saw in one column, to tell a new label from a slip for one of them."""

    def __init__(self, known: list[str]) -> None:
        self._known = set(known)
        for self._keeps_case in (are_keys(known), True):  # a fit may have told them apart by case
            self._meant = dict(zip(essences(known, self._keeps_case), known, strict=True))
            if len(self._meant) == len(known):
                break

    def slips(self, texts: Sequence[str]) -> dict[str, str | None]:
        """Each with the label that it resembles, or None if it is blank."""
        return {
            text: self._meant.get(essence)
            for text, essence in zip(texts, essences(texts, self._keeps_case), strict=True)
            if (essence in self._meant or not text.strip()) and text not in self._known
        }


@dataclass(frozen=True, eq=False)
class Identifiers:
    """The labels in a text column. Those of batches add up, and merge only as they double."""

    parts: tuple[Sequence[str], ...] = ()

    def __add__(self, other: Identifiers) -> Identifiers:
        both = Identifiers(self.parts + other.parts)
        sizes = [*map(len, both.parts), 0]
        return Identifiers((both.distinct(),)) if sum(sizes) > 2 * sizes[0] else both

    def distinct(self) -> Sequence[str]:
        return self.parts[0] if len(self.parts) == 1 else list(dict.fromkeys(chain(*self.parts)))


def _parts(labels: pd.Index) -> list[pd.Index]:
    return [labels.get_level_values(k) for k in range(labels.nlevels)]


def _joined(parts: list[pd.Index]) -> pd.Index:
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def _are_text(labels: pd.Index) -> list[bool]:
    return [any(isinstance(label, str) for label in part) for part in _parts(labels[:1])]
