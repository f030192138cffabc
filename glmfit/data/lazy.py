"""Training on batches: a survey pass freezes the formula, and later passes add up as ever."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import cast

from glmfit.chunks import Memory
from glmfit.data.batches import Batches, Encode, Pinned, Result
from glmfit.data.learning import check_rowwise, learn
from glmfit.data.results import RowTable
from glmfit.data.training import Request, RowColumns, Training, encode, joined, with_tables
from glmfit.design import Rows
from glmfit.errors import DataError, ModelError
from glmfit.formula import Frame, Recipe, Spec, Table
from glmfit.formula.encoding.frame import FrameSurvey
from glmfit.formula.encoding.response import Kind
from glmfit.support.arrays import Array


class Lazy(Training):
    """No function that is sent to the batches may refer to `self`, which would be sent with it."""

    def __init__(self, batches: Batches, request: Request) -> None:
        request = request.on(batches.names)
        require_names(request.roles)
        recipe, family = request.recipe(batches.names), request.family
        if recipe.formula.grouped.strata is not None:
            raise ModelError(
                "strata() needs each set whole, so it cannot fit data that are read in batches. "
                "Collect the model's columns in memory first."
            )
        self.pinned = batches.pinned(recipe.columns())
        learn(recipe, self.pinned)
        survey = self.pinned.survey(partial(_survey, recipe, family.kind))
        survey = survey or FrameSurvey([], None, 0, 0)
        self.spec = spec = Spec.freeze(
            recipe, survey, family.kind, request.event, total=partial(_total, self.pinned, recipe)
        )
        self.encode: Encode = lambda table: encode(spec, Frame(spec.recipe, table), family)
        self.source, self.dropped = self.pinned.encoded(self.encode, survey.count), survey.dropped

    def per_row(self, function: RowColumns, with_data: bool = False) -> RowTable:
        encode = self.encode

        def results(table: Table) -> Result:
            rows = encode(table)
            return joined(Memory(rows), function), rows.position

        return self.pinned.map(results, with_data)

    def per_table(self, function: Callable[[Table], Mapping[Hashable, Array]]) -> RowTable:
        recipe = self.spec.recipe

        def results(table: Table) -> Result:
            kept = Frame(recipe, table).kept
            return function(table if kept is None else table.select(kept)), kept

        return self.pinned.map(results)

    def total[T](self, function: Callable[[Table, Rows], T]) -> T:
        return cast(T, self.pinned.total(partial(total_in_batch, self.encode, function)))

    def total_of_all[T](self, function: Callable[[Table], T]) -> T:
        return cast(T, self.pinned.total(function))


def total_in_batch[T](
    encode: Encode, function: Callable[[Table, Rows], T], table: Table
) -> T | None:
    rows = encode(table)
    return with_tables(table, Memory(rows), function) if rows.count else None


def require_names(roles: Mapping[str, object]) -> None:
    if loose := [role for role, value in roles.items() if not isinstance(value, str | None)]:
        raise DataError(
            f"For data that are read in batches, {loose[0]}= must be the name of a column."
        )


def _total(pinned: Pinned, recipe: Recipe, function: Callable[[Frame], Array]) -> Array:
    return cast(Array, pinned.total(lambda table: function(Frame(recipe, table))))


def _survey(recipe: Recipe, kind: Kind, table: Table) -> tuple[FrameSurvey, Array | None]:
    check_rowwise(recipe, table)
    frame = Frame(recipe, table)
    return frame.survey(kind), frame.kept
