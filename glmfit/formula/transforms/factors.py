"""Formula functions that make factors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmfit.errors import listing
from glmfit.formula.transforms.arguments import as_count, as_vector
from glmfit.formula.transforms.state import TransformState
from glmfit.support.arrays import Array, Label
from glmfit.tables.values import (
    MIDNIGHT,
    Basis,
    Column,
    Factor,
    code_type,
    combinations,
    factorize,
    label,
    sort_key,
)

MOST_BINS = 10_000
type Labels = Sequence[object]


def factor(
    x: Column, levels: Labels | None = None, labels: Labels | None = None, ordered: bool = False
) -> Factor:
    if isinstance(x, Basis) or not (isinstance(x, Factor) or np.ndim(x) == 1):
        raise TypeError("its first argument must be one column")
    made = x if isinstance(x, Factor) else _by_value(x)
    if made.origin == "logical" and labels is not None and levels is None:
        levels = made.levels
    if made.origin in ("text", "logical"):
        made = replace(made, origin="sorted")
    if levels is not None:
        positions = {level: k for k, level in enumerate(_distinct(levels, "levels"))}
        # A date may be listed with its midnight.
        places = [positions.get(x, positions.get(f"{x}{MIDNIGHT}", -2)) for x in made.levels]
        codes = made.lookup(places, -1)
        if (codes == -2).any():
            strays = [made.levels[k] for k in np.unique(made.codes[codes == -2])]
            raise ValueError(f"levels= leaves out {listing(strays)}; add them, or drop their rows")
        made = Factor(codes.astype(code_type(len(positions))), list(positions), "declared")
    if labels is not None:
        if levels is None or len(labels) != len(made.levels):
            raise ValueError("labels= needs levels=, and a different label for each level")
        made = replace(made, levels=_distinct([*labels], "labels"))
    return replace(made, contrast="poly") if ordered else made


def _by_value(x: Array | pd.Series) -> Factor:
    """Durations and intervals are labelled as text, in which 10 days would come before 2."""
    made = factorize(x, "sorted")
    if pd.api.types.infer_dtype(x) not in ("timedelta64", "interval"):
        return made
    pairs = zip(made.levels, pd.factorize(x)[1], strict=True)
    return replace(made, levels=[_Ranked.of(str(text), (0, value)) for text, value in pairs])


def ordered(x: Column, levels: Labels | None = None, labels: Labels | None = None) -> Factor:
    return factor(x, levels, labels, ordered=True)


def with_contrast(
    x: Column, contrast: object = None, *, contrasts: object = None, levels: Labels | None = None
) -> Factor:
    return replace(factor(x, levels), contrast=contrasts if contrast is None else contrast)


def relevel(x: Column, ref: object) -> Factor:
    return replace(factor(x), reference=label(ref))


def _distinct(values: Labels, argument: str) -> list[Label]:
    counts = Counter(map(label, [values] if isinstance(values, str) else values))
    if repeated := [level for level, count in counts.items() if count > 1]:
        raise ValueError(f"{argument}= repeats {listing(repeated)}; give each only once")
    return list(counts)


class _Ranked(str):
    """A level that sorts by its rank, and after any other kind of level.

    So batches that hold different levels still agree on their order.
    """

    rank: tuple[object, ...]

    @classmethod
    def of(cls, text: str, rank: tuple[object, ...]) -> _Ranked:
        level = cls(text)
        level.rank = rank
        return level

    def __lt__(self, other: object) -> bool:
        return isinstance(other, _Ranked) and self.rank < other.rank

    def __gt__(self, other: object) -> bool:
        return not isinstance(other, _Ranked) or self.rank > other.rank


def add_na(x: Column, ifany: bool = False) -> Factor:
    """Missing values become a last level. Like any level, it is dropped if it is unused."""
    made = factor(x)
    if "NA" in made.levels:
        raise ValueError("it has a level 'NA' already; name another with x.fillna('missing')")
    levels = [*made.levels, _Ranked.of("NA", (np.inf,))]
    codes = made.lookup(np.arange(len(made.levels), dtype=code_type(len(levels))), len(made.levels))
    return replace(made, codes=codes, levels=levels)


def interaction(
    x: Column, *others: Column, drop: bool = True, sep: str = ".", lex_order: bool = False
) -> Factor:
    """One level for each combination that occurs. The first factor varies fastest, as in R."""
    parts = [factor(part) for part in (x, *others)]
    codes, rows = combinations([x.codes for x in parts], [len(x.levels) for x in parts])
    levels = []
    for cell in zip(*(part.codes[rows].tolist() for part in parts), strict=True):
        text = sep.join(str(part.levels[code]) for part, code in zip(parts, cell, strict=True))
        ranks = list(map(_rank, parts, cell, strict=True))
        levels.append(_Ranked.of(text, (0, ranks if lex_order else ranks[::-1])))
    if len(set(levels)) < len(levels):
        raise ValueError("two combinations are spelled alike; choose another sep=")
    return Factor(codes.astype(code_type(len(levels))), levels, "sorted")


def _rank(part: Factor, code: int) -> tuple[bool, object]:
    level = part.levels[code]
    return str(level) != str(part.reference), code if part.origin == "declared" else sort_key(level)


def cut(
    state: TransformState,
    x: Column,
    breaks: ArrayLike,
    labels: Labels | Literal[False] | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
) -> Factor | Array:
    """As in R, a value outside the breaks is missing."""
    x = as_vector(x)
    if np.ndim(breaks) == 0:
        low, high = state.quantiles(x, (0, 1))
        breaks = np.linspace(low, high, as_count(breaks, "breaks", MOST_BINS) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    breaks = np.sort(np.asarray(breaks, float))
    if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
        raise ValueError(f"its breaks {listing(breaks, 12)} must be two or more, and all differ")
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    codes[codes == len(breaks) - 1] = -1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    digits = as_count(dig_lab or 1, "dig.lab", 22)
    labels = _intervals(breaks, right, include_lowest, digits) if labels is None else labels
    if len(labels) != len(breaks) - 1:
        raise ValueError(f"it needs {len(breaks) - 1} different labels, one for each interval")
    return Factor(codes.astype(code_type(len(labels))), _distinct([*labels], "labels"), "declared")


def qcut(
    state: TransformState, x: Column, q: ArrayLike, labels: Labels | None = None
) -> Factor | Array:
    """Bins of about equal counts. The outer two are open, so every new value has a bin."""
    shares = (
        np.linspace(0, 1, as_count(q, "q", MOST_BINS) + 1) if np.ndim(q) == 0 else np.asarray(q)
    )
    inner = np.unique(state.quantiles(x, shares[1:-1]))
    return cut(state, x, [-np.inf, *inner, np.inf], labels)


def _intervals(breaks: Array, right: bool, include_lowest: bool, digits: int) -> list[str]:
    ends = [f"{end + 0:.{digits}g}".replace("inf", "Inf") for end in breaks]
    if len(set(ends)) < len(ends):
        return _intervals(breaks, right, include_lowest, digits + 1)
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest and right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return names
