"""Training on batches: a survey pass freezes the formula, and later passes add up as ever."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from glmfit.chunks import Memory, Source
from glmfit.chunks.source import Totals, sample_positions
from glmfit.data.batches import Batches, Streamed
from glmfit.data.learning import check_rowwise, learn
from glmfit.data.training import PerRow, Request, Training, encode, joined, with_tables
from glmfit.design import Extents, Rows
from glmfit.design.rows import concatenate
from glmfit.errors import DataError
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.formula.encoding.frame import Survey
from glmfit.support.arrays import Array
from glmfit.support.caching import cached_property

T = TypeVar("T")
SAMPLE_NUMBERS = 8_000_000


class Lazy(Training):
    def __init__(self, batches: Batches, spec: Spec, family: Any) -> None:
        self.batches, self.spec, self.columns = batches, spec, spec.recipe.columns()
        self.encode = partial(_encode, spec, family)

    @classmethod
    def surveyed(cls, batches: Batches, request: Request) -> Lazy:
        require_names(request.roles)
        recipe = request.recipe(batches.names)
        kind, columns = request.family.response_kind, recipe.columns()
        batches.hold(columns)
        learn(recipe, batches)
        sample = None if batches.is_remote else _Sample(SAMPLE_NUMBERS // len(columns))
        survey = batches.total(columns, partial(_survey, recipe, kind, sample)) or Survey(
            [], None, 0, 0
        )
        spec = Spec.freeze(recipe, survey, kind, request.event)
        training = cls(batches, spec, request.family)
        training.dropped = survey.dropped
        if sample is None:
            training.source = batches.encoded(columns, training.encode, survey.count)  # type: ignore[attr-defined]
        else:
            few = Memory(
                concatenate([training.encode(sample.tables.pop(0)) for _ in sample.tables[:]])
            )
            assert isinstance(batches, Streamed)
            is_all = few.count == survey.count
            training.source = (
                few if is_all else Stream(batches, columns, training.encode, survey.count, few)
            )
        return training

    def per_row(self, function: PerRow, with_data: bool = False) -> Any:
        encode = self.encode

        def results(table: Table) -> tuple[Mapping[Any, Array], Array | None]:
            rows = encode(table)
            return joined(Memory(rows), function), rows.position

        return self.batches.map(self.columns, results, with_data)

    def per_table(self, function: Callable[[Table], Mapping[Any, Array]]) -> Any:
        recipe = self.spec.recipe

        def results(table: Table) -> tuple[Mapping[Any, Array], Array | None]:
            kept = Frame(recipe, table).kept
            return function(table if kept is None else table.select(kept)), kept

        return self.batches.map(self.columns, results)

    def total(self, function: Callable[[Table, Rows], T]) -> T:
        encode = self.encode

        def on_batch(table: Table) -> Any:
            rows = encode(table)
            return with_tables(table, Memory(rows), function) if rows.count else None

        return self.batches.total(self.columns, on_batch)


def require_names(roles: Mapping[str, Any]) -> None:
    for role in (role for role, value in roles.items() if not isinstance(value, str | None)):
        raise DataError(f"For data that are read in batches, {role}= must be the name of a column.")


def _encode(spec: Spec, family: Any, table: Table) -> Rows:
    return encode(spec, Frame(spec.recipe, table), family)


def _survey(recipe: Recipe, kind: Any, sample: _Sample | None, table: Table) -> Survey:
    check_rowwise(recipe, table)
    frame = Frame(recipe, table)
    if sample and frame.count:
        sample.add(table, np.arange(table.count) if frame.kept is None else frame.kept)
    return frame.survey(kind)


class _Sample:
    """An even share of the rows seen so far, which is halved whenever there are too many."""

    def __init__(self, most: int) -> None:
        self.tables: list[Table] = []
        self._most, self._share = most, 1.0

    def add(self, table: Table, kept: Array) -> None:
        self.tables.append(
            table.select(kept[sample_positions(len(kept), int(self._share * len(kept)) + 1)])
        )
        if sum(table.count for table in self.tables) > self._most + 2 * len(self.tables):
            self._share /= 2
            for k, few in enumerate(self.tables):
                self.tables[k] = few.select(np.arange(0, few.count, 2))


class Stream(Source):
    """Rows that are read and encoded anew on each pass."""

    def __init__(
        self,
        batches: Streamed,
        columns: list[str],
        encode: Callable[[Table], Rows],
        count: int,
        few: Memory,
    ) -> None:
        self.batches, self.columns, self.encode = batches, columns, encode
        self.count, self.few = count, few

    def total(self, function: Callable[[Rows], T], table: int = 0) -> T:
        def on_batch(batch: Table) -> tuple[T, Any] | None:
            rows = self.encode(batch)
            return (Memory(rows).total(function, table), Totals.sums(rows)) if rows.count else None

        result, sums = self.batches.total(self.columns, on_batch) or (None, None)
        # The first pass gives the totals, and the others must find them unchanged.
        totals = Totals.of(sums) if sums else None
        if totals is None or not np.allclose(
            vars(self).setdefault("totals", totals), totals, rtol=1e-9, atol=1e-9 * totals.weight
        ):
            raise DataError(
                "The data changed between passes. Keep the files as they are until you are done "
                "with the fit, and seed any sampling in the query."
            )
        return result  # type: ignore[return-value]

    @cached_property
    def extents(self) -> Extents:
        """They only condition the arithmetic, so the sample's will do."""
        return self.few.extents

    def total_of_samples(self, size: int, function: Callable[[Memory], T]) -> T:
        return function(self.few)  # all of it, since a closer start may save a pass

    def mapped(self, function: Callable[[Rows], Rows]) -> Source:
        def encode(table: Table) -> Rows:
            return function(self.encode(table))

        return Stream(self.batches, self.columns, encode, self.count, self.few.mapped(function))
