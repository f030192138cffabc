"""The left-hand side: which label is the event, and whether the family can have these values."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from glmfit.errors import DataError, ModelError, listing, suggestion
from glmfit.formula.encoding.levels import Levels, Seen
from glmfit.support.arrays import Array, Label
from glmfit.tables.values import Basis, Column, Factor, as_factor, as_written, factorize, label

type Kind = Literal["number", "binary", "classes", "ordered"]
MOST_CLASSES = 100
SHOWN = 7


class Range(NamedTuple):
    """A numeric response: its least and greatest values, and a few of those between them."""

    values: tuple[float, ...]

    def __add__(self, other: Range) -> Range:  # type: ignore[override]
        values = sorted({*self.values, *other.values})
        return Range(tuple(values[: SHOWN - 1] + values[SHOWN - 1 :][-1:]))


def survey(column: Column, rows: Array | None, kind: Kind) -> Seen | Range | None:
    if isinstance(column, np.ndarray) and kind in ("classes", "ordered"):
        column = factorize(column, "sorted")
    if isinstance(column, Factor):
        return Seen.of(column, rows)
    if not isinstance(column, np.ndarray) or kind != "binary":
        return None
    y = column if rows is None else column[rows]
    if not y.size:
        return Range(())
    low, high = y.min(), y.max()
    between = (y > low) & (y < high)
    others = as_written(y[between][:1000]).tolist() if between.any() else []
    return Range(tuple(as_written(np.array([low, high])).tolist())) + Range(tuple(others))


@dataclass(frozen=True)
class Response:
    """`labels` are the classes in order; for a binary response, the non-event and the event."""

    name: str
    kind: Kind
    labels: list[Label] | None = None

    @classmethod
    def freeze(cls, name: str, kind: Kind, seen: Seen | Range | None, event: object) -> Response:
        if event is not None and (kind != "binary" or seen is None):
            raise ModelError(
                f"event= is for a binomial response of two labels, which {name} is not."
            )
        if seen is None:
            if kind in ("classes", "ordered"):
                raise DataError(f"The response {name} must be one column of class labels.")
            return cls(name, kind)
        labels = seen.in_order(name) if isinstance(seen, Seen) else list(map(label, seen.values))
        if kind == "number":
            if isinstance(seen, Seen) and seen.like.origin != "logical":
                raise DataError(
                    f"The response {name} holds labels ({listing(labels)}), but this family needs "
                    "numbers. For labels, use family='binomial', 'multinomial' or 'ordinal'."
                )
            return cls(name, kind)
        shares = isinstance(seen, Range) and seen.values[0] >= 0 and seen.values[-1] <= 1
        if shares and event is None and not set(labels) <= {0, 1}:
            return cls(name, kind)
        if len(labels) < 2:
            raise DataError(
                f"The response {name} is {labels[0]!r} in every row used, so there is nothing to "
                "model. It needs at least two different values."
            )
        if kind == "binary":
            return cls(name, kind, _event_last(name, labels, event, isinstance(seen, Range)))
        assert isinstance(seen, Seen)
        _check_classes(name, kind, labels, seen)
        return cls(name, kind, labels)

    @property
    def event(self) -> str:
        """Of a binary response, as it reads in a summary or on an axis."""
        return f"{self.name} = {self.labels[1]}" if self.labels else f"a success in {self.name}"

    def encode(self, column: Column) -> tuple[Array, Array | None]:
        """y as floats, with NaN for what is missing or unknown, and the trials of a cbind()."""
        if isinstance(column, Basis):
            if self.kind != "binary" or len(column.columns) != 2:
                raise DataError(
                    f"The response {self.name} has {len(column.columns)} columns. Only a binomial "
                    "family takes more than one, as cbind(successes, failures)."
                )
            successes, failures = column.columns
            trials = successes + failures
            impossible = (successes < 0) | (failures < 0)
            return np.where(impossible, -1, successes / np.where(trials > 0, trials, 1)), trials
        if self.labels is None or (self.labels == [0, 1] and isinstance(column, np.ndarray)):
            if isinstance(column, Factor):
                try:
                    return column.lookup(np.array(column.levels, float), np.nan), None
                except ValueError:
                    raise DataError(
                        f"The response {self.name} was numeric in training, but here holds "
                        f"{listing(column.levels)}. Convert it."
                    ) from None
            return np.ascontiguousarray(column, float), None
        factor = as_factor(column)
        codes = Levels(self.labels).match(factor)
        return np.where(codes < 0, np.nan, codes), None


def _event_last(name: str, labels: list[Label], event: object, is_numeric: bool) -> list[Label]:
    if len(labels) > 2:
        remedy = (
            "For counts, write cbind(successes, failures), or use family='poisson'"
            if is_numeric
            else f"Choose one, as in I({name} == {labels[-1]!r}), or use family='multinomial'"
        )
        raise DataError(
            f"The response {name} has values such as {listing(labels[: SHOWN - 1])}, but a "
            f"binomial response has two labels, or proportions from 0 to 1. {remedy}."
        )
    if event is None:
        if is_numeric and labels not in ([0, 1], [-1, 1]):
            raise DataError(
                f"The response {name} is coded {labels[0]!r} and {labels[1]!r}, and either could "
                f"be the event. Say which, as in event={labels[1]!r}."
            )
        numbers = not any(isinstance(text, str) for text in labels)
        return labels[::-1] if numbers and labels in ([1, 0], [1, -1]) else labels
    if label(event) not in labels:
        raise DataError(f"event={event!r} is not a value of {name}. {suggestion(event, labels)}")
    return labels if label(event) == labels[1] else labels[::-1]


def _check_classes(name: str, kind: Kind, labels: list[Label], seen: Seen) -> None:
    if len(labels) > MOST_CLASSES:
        raise DataError(
            f"The response {name} has {len(labels):,} different values, and the limit is "
            f"{MOST_CLASSES} classes. Merge some, or model it as a number."
        )
    needs_order = kind == "ordered" and isinstance(labels[-1], str) and len(labels) > 2
    if needs_order and not seen.is_ranked and not _spell_their_order(labels):
        raise DataError(
            f"The labels of {name} have no evident order: {listing(labels)}. Give it, lowest "
            f"first, as in factor({name}, levels=[...]), or as an ordered category dtype."
        )


def _spell_their_order(labels: list[Label]) -> bool:
    """As "a_low" and "b_high" do, or "1 poor" and "2 fair", but not "L", "M" and "S"."""
    ranks = [re.match(r"(\d+|[A-Za-z])(?![A-Za-z\d])", str(text)) for text in labels]
    spelled = [rank[0].lower() for rank in ranks if rank]
    if len(spelled) < len(labels):
        return False
    if all(rank.isdigit() for rank in spelled):
        return all(int(a) < int(b) for a, b in pairwise(spelled))
    return spelled[:2] == ["a", "b"] and all(a < b for a, b in pairwise(spelled))
