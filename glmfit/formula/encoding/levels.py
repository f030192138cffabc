"""A factor's levels: surveyed, frozen, matched against new data, and given contrasts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import contrasts
from scipy.linalg import hessenberg

from glmfit.design import UNSEEN, Coding
from glmfit.errors import DataError, FormulaError, listing, suggestion
from glmfit.support.arrays import Array, Label
from glmfit.tables.values import MIDNIGHT, Factor, code_type, label, sort_key

MOST_LEVELS = 100_000
MOST_CONTRASTED_LEVELS = 2000
MOST_REMEMBERED_LEVELS = 100


@dataclass(frozen=True)
class Seen:
    """The levels of a factor in some rows. Those of two sets of rows add up."""

    used: list[Label]
    like: Factor  # with no rows and no levels
    orders: frozenset[tuple[Label, ...]] = frozenset()  # as each batch declared them

    @classmethod
    def of(cls, factor: Factor, rows: Array | None) -> Seen:
        used = factor.used(rows)
        orders = frozenset([tuple(factor.levels)] if factor.origin == "declared" else [])
        return cls(used, replace(factor, codes=np.zeros(0), levels=()), orders)

    def __add__(self, other: Seen) -> Seen:
        used = list(dict.fromkeys(self.used + other.used))
        return Seen(used, self.like if self.used else other.like, self.orders | other.orders)

    @cached_property
    def declared(self) -> tuple[Label, ...]:
        """The one order that has every level and that every batch agrees with, or else ()."""
        longest = max(self.orders, key=len, default=())
        rank = {level: k for k, level in enumerate(longest)}
        if not all(level in rank for level in chain(self.used, *self.orders)):
            return ()
        agree = all(rank[a] < rank[b] for order in self.orders for a, b in pairwise(order))
        return longest if agree else ()

    @property
    def is_ranked(self) -> bool:
        """An unordered category whose levels are merely sorted was given no order by anyone."""
        is_default = self.like.is_nominal and list(self.declared) == sorted(
            self.declared, key=sort_key
        )
        return bool(self.declared) and not is_default

    def in_order(self, name: str) -> list[Label]:
        if self.declared:
            used = set(self.used)
            levels = [level for level in self.declared if level in used]
        else:
            mixed = len(set(map(type, self.used))) > 1
            levels = sorted(self.used, key=sort_key if mixed else None)
        if self.like.reference is not None:
            levels.insert(0, levels.pop(_reference(self.like.reference, levels, name)))
        # Plain text, now that a level such as interaction()'s has no more use for its rank.
        return [str(level) if isinstance(level, str) else level for level in levels]


class Contrast(NamedTuple):
    """Any coding but the comparison with a reference level."""

    matrix: list[list[float]]
    suffixes: list[str]


@dataclass(frozen=True, eq=False)
class Levels:
    labels: list[Label]
    reference: int = 0
    contrast: Contrast | None = None
    is_logical: bool = False

    @classmethod
    def freeze(cls, name: str, seen: Seen) -> Levels:
        if seen.like.origin == "logical":
            return cls([False, True], is_logical=True)
        if len(seen.used) > MOST_LEVELS:
            raise too_many_levels(name, len(seen.used))
        labels, chosen = seen.in_order(name), seen.like.contrast
        if len(labels) < 2:
            raise DataError(
                f"{name} has only one level, {labels[0]!r}, in the rows used, so it can have no "
                "effect. Remove it from the formula."
            )
        if chosen is None:
            return cls(labels)
        chosen = contrasts.PolyContrasts if isinstance(chosen, str) and chosen == "poly" else chosen
        chosen = chosen() if callable(chosen) else chosen
        if isinstance(chosen, contrasts.TreatmentContrasts):
            base: Any = chosen.base
            if not isinstance(base, str | int | float):
                return cls(labels, len(labels) - 1 if type(chosen) is contrasts.SASContrasts else 0)
            by_position = base not in labels and base in range(-len(labels), len(labels))
            return cls(
                labels, int(base) % len(labels) if by_position else position(base, labels, name)
            )
        return cls(labels, contrast=_contrast(name, chosen, labels))

    @property
    def size(self) -> int:
        """How many codes there are."""
        return len(self.labels)

    @property
    def key(self) -> Hashable | None:
        """Equal for levels that give the same columns. None if they are not worth remembering."""
        if self.contrast or not len(self.labels) == self.size <= MOST_REMEMBERED_LEVELS:
            return None
        return repr(self.labels), self.reference, self.is_logical

    def coding(self, reduced: bool) -> tuple[Coding, list[str]]:
        """The contrast matrix, and what each of its columns adds to the factor's name."""
        count = len(self.labels)
        if reduced and self.contrast:
            matrix = np.array(self.contrast.matrix)
            level, column = matrix.nonzero()
            entries = level, column, matrix[level, column]
            return Coding(len(matrix), matrix.shape[1], *entries), self.contrast.suffixes
        level = column = np.arange(count - reduced)
        if not reduced:
            suffixes = [f"[{text}]" for text in self.labels]
        else:
            level = level + (level >= self.reference)
            suffixes = [""] * 2 if self.is_logical else [f"[T.{text}]" for text in self.labels]
            del suffixes[self.reference]
        return Coding(count, len(column), level, column, np.ones(len(column))), suffixes

    @cached_property
    def _positions(self) -> dict[Label, int]:
        """By value, and failing that by spelling: the text "3" is the level 3, and the reverse."""
        spelled: dict[Label, int] = {
            str(spelling): k
            for k, text in enumerate(self.labels)
            for spelling in (_respelled(text), text)
        }
        return spelled | {text: k for k, text in enumerate(self.labels)}

    def match(self, factor: Factor) -> Array:
        """Codes into these levels: -1 for a missing value, and UNSEEN for another level."""
        if factor.levels == self.labels or (self.is_logical and factor.origin == "logical"):
            return factor.codes
        known = self._positions
        codes = [known[x] if x in known else known.get(str(x), UNSEEN) for x in factor.levels]
        return factor.lookup(np.array(codes, code_type(len(self.labels))), -1)


def _respelled(level: Label) -> Label:
    """Models saved by 0.1.1 hold a date with its midnight, and a float32 with all its digits."""
    if isinstance(level, float) and abs(level) < 2**24 and float(np.float32(level)) == level:
        return label(np.float32(level))
    return level.removesuffix(MIDNIGHT) if isinstance(level, str) else level


def position(level: Label, labels: list[Label], name: str) -> int:
    spellings: list[list[Label]] = [labels, list(map(str, labels))]
    for spelling in spellings:
        if level in spelling:
            return spelling.index(level)
    raise FormulaError(
        f"{name} has no level {level!r} in the rows used. {suggestion(level, labels)}"
    )


def _reference(ref: Label, labels: list[Label], name: str) -> int:
    """In R, a number is a position counted from 1, but here it looks like a level."""
    if type(ref) is not int or not 1 <= ref <= len(labels):
        return position(ref, labels, name)
    if str(ref) in map(str, labels) and str(labels[ref - 1]) != str(ref):
        raise FormulaError(
            f"In {name}, ref={ref} could mean the level {ref} or, as in R, level number {ref}, "
            f"which is {labels[ref - 1]}. Put the level in quotes."
        )
    return ref - 1


def too_many_levels(name: str, count: int) -> DataError:
    return DataError(
        f"{name} has {count:,} levels, and the limit is {MOST_LEVELS:,}. If it identifies rows, "
        "remove it; otherwise merge its rare levels."
    )


def _contrast(name: str, chosen: Any, labels: list[Label]) -> Contrast:
    if len(labels) > MOST_CONTRASTED_LEVELS:
        raise FormulaError(
            f"{name} has {len(labels):,} levels, and contrasts other than Treatment are limited "
            f"to {MOST_CONTRASTED_LEVELS:,}. Use the default."
        )
    try:
        if not isinstance(chosen, contrasts.Contrasts):
            chosen = contrasts.CustomContrasts(chosen)
        if isinstance(chosen, contrasts.PolyContrasts):
            matrix = _orthogonal_polynomials(chosen.scores, len(labels))
        else:
            matrix = chosen.get_coding_matrix(labels).to_numpy(float)
        spelling, fields = chosen.get_factor_format(labels), chosen.get_coding_column_names(labels)
        return Contrast(matrix.tolist(), [spelling.format(name="", field=f) for f in fields])
    except ValueError, TypeError, IndexError:
        raise FormulaError(
            f"The contrast in {name} must be Treatment, Sum, Helmert, Diff or Poly, or a matrix "
            f"with a row for each of the levels {listing(labels)}."
        ) from None


def _orthogonal_polynomials(scores: Sequence[float] | None, count: int) -> Array:
    """Degrees 1 and up, by Householder reduction of the bordered diagonal matrix of the scores.

    Powers and the three-term recurrence both lose all accuracy with many levels.
    """
    x = np.arange(count, dtype=float) if scores is None else np.array(scores, float)
    if len(np.unique(x)) != count or x.shape != (count,):
        raise ValueError("each level needs a score of its own")
    bordered = np.diag(np.append(0, (x - x.mean()) / np.ptp(x)))
    bordered[0, 1:] = bordered[1:, 0] = 1
    jacobi, q = hessenberg(bordered, calc_q=True)
    return (q[1:, 1:] * np.cumprod(np.sign(jacobi.diagonal(-1))))[:, 1:]
