"""A formula frozen against its training data. It holds no rows, and encodes any table alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import cast

import numpy as np

from glmfit.design import UNSEEN, Columns, Design, Rows
from glmfit.design.blocks import SMALL_CELLS
from glmfit.errors import DataError, FormulaError, ModelError, listing, suggestion
from glmfit.formula.encoding.columns import Encoding, ModelColumns, columns_for
from glmfit.formula.encoding.frame import (
    PREDICTION_RULES,
    Frame,
    FrameSurvey,
    Recipe,
    check_finite,
    checked,
    describe_row,
    explained_missing,
    is_grouping,
    loose_name,
    numeric_columns,
    role_values,
)
from glmfit.formula.encoding.groups import Groups, Labelled
from glmfit.formula.encoding.levels import Levels, Seen
from glmfit.formula.encoding.response import Kind, Response
from glmfit.formula.encoding.smooths import Smooth, SmoothTerm, Total, frozen
from glmfit.formula.parsing.groupings import Grouped
from glmfit.formula.transforms.arguments import as_numbers
from glmfit.formula.transforms.smooths import Smoothed
from glmfit.formula.transforms.variable import Variable, check_column, first_cell
from glmfit.support.arrays import Array, Label, to_dense
from glmfit.tables.table import Table
from glmfit.tables.text import check_identifiers, check_text
from glmfit.tables.values import Basis, Column, Factor, as_factor, code_type

# When rows are dropped, up to this many numbers are copied; more are picked anew on each pass.
MOST_COPIED = 4_000_000


class Spec:
    def __init__(
        self,
        recipe: Recipe,
        encodings: Sequence[Encoding],
        response: Response,
        groups: Sequence[Groups] = (),
        bases: Mapping[int, Smooth] | None = None,
    ) -> None:
        self.recipe, self.encodings, self.response = recipe, encodings, response
        self.formula = recipe.formula
        self.bases = bases = bases or {}  # of the variables that are smooths
        differences = [v for v, basis in bases.items() if basis.by == "ordered"]
        self.columns = columns_for(recipe.formula, encodings, differences)
        self.smooths = [
            smooth
            for term, at in (self.columns.terms.items() if bases else ())
            if term and term[0] in bases
            for smooth in SmoothTerm.each(
                self.formula, term, bases[term[0]], at, encodings[term[-1]]
            )
        ]
        self.layout, self.names = self.columns.layout, self.columns.names
        self.groups = groups  # the levels of each grouping
        self.varying = [  # the columns of each random term
            ModelColumns(
                replace(self.formula, terms=term.terms, grouped=Grouped(), submodels=()), encodings
            )
            for term in self.formula.grouped.random
        ]
        has_offset = recipe.offsets or recipe.roles.keys() & {"offset", "exposure"}
        if not (self.names or has_offset or groups):
            raise FormulaError(
                f"{self.formula.text!r} has no coefficient to estimate. Add a term or an intercept."
            )

    @property
    def parametric(self) -> list[tuple[int, ...]]:
        """The terms, other than the intercept and smooths."""
        return [term for term in self.columns.terms if term and term[0] not in self.bases]

    @property
    def penalties(self) -> list[tuple[Array, Array]]:
        """For each smooth, its columns, and the diagonal of each of its penalties."""
        return [(smooth.columns, smooth.basis.penalties) for smooth in self.smooths]

    def refuse_smooths(self, who: str) -> None:
        for smooth in self.smooths:
            raise ModelError(
                f"{who} cannot choose the smoothness of {smooth.name}. Use glm(), or a fixed "
                "basis such as ns(x, df=5)."
            )

    @classmethod
    def freeze(
        cls,
        recipe: Recipe,
        survey: FrameSurvey,
        kind: Kind,
        event: object,
        frame: Frame | None = None,
        total: Total | None = None,
    ) -> Spec:
        """The frame, if the data are one, lets a message point to a row. Others need `total`."""
        if not survey.count:
            emptiest = getattr(frame, "emptiest", None)
            blame = f", most of all in {getattr(emptiest, 'name', emptiest)}" if emptiest else ""
            cause = f"each has a missing value{blame}" if survey.dropped else "the data have none"
            if recipe.subset and not survey.dropped:
                cause = f"none is in the subset {recipe.subset.name}"
            raise DataError(
                f"No rows are left to fit: {cause}. Check the columns that the model uses."
            )
        for variable, seen in zip(
            recipe.everything, [survey.response, *survey.variables], strict=False
        ):
            if (
                isinstance(seen, Seen)
                and seen.like.origin == "text"
                and variable.expression.is_column
            ):
                _check_labels(variable, seen, frame)
        for name, identifiers in survey.identifiers.items():
            in_formula = f"write factor({name}) or " * (name not in recipe.roles.values())
            way_out = f"To take them as they are, {in_formula}give the column a category dtype."
            check_identifiers(name, identifiers.distinct(), _locator(name, frame), way_out)
        encodings = [
            Levels.freeze(variable.name, seen) if isinstance(seen, Seen) else seen
            for variable, seen in zip(recipe.variables, survey.variables, strict=True)
        ]
        bases = frozen(
            recipe.formula,
            survey.variables,
            total or (lambda function: function(cast(Frame, frame))),
        )
        for v, basis in bases.items():
            encodings[v] = basis.labels
        groups = [
            seen.frozen([recipe.labels[k].name for k in grouping])
            for seen, grouping in zip(survey.groups, recipe.formula.grouped.groupings, strict=True)
        ]
        response = Response.freeze(recipe.response.name, kind, survey.response, event)
        return cls(recipe, encodings, response, groups, bases)

    def encode(self, frame: Frame) -> Rows:
        """The complete rows, with their response and weights."""
        rows, _ = self.predictors(frame.table, frame.values, frame.kept, labelled=frame.labelled)
        roles = frame.roles
        self.set_offsets(rows, frame.offsets, roles)
        rows.y, rows.trials = self.response.encode(frame.response)
        rows.frequency = roles.get("freq_weights")
        if keys := [x for role, x in roles.items() if is_grouping(role)]:
            rows.group = np.column_stack(keys)
        weights = [w for w in (roles.get("weights"), rows.frequency, rows.trials) if w is not None]
        rows.weight = reduce(np.multiply, weights) if weights else None
        if frame.kept is not None:
            rows = rows.select(frame.kept)
            rows.position, rows.codes = frame.kept, rows.codes.compacted()
            if rows.count * len(rows.numbers) <= MOST_COPIED:
                rows.numbers = rows.numbers.compacted()
        return rows

    def needed(
        self, names: Sequence[str], given: dict[str, object], with_response: bool = False
    ) -> list[str]:
        """The columns to read from new data. `given` holds values for roles such as the offset."""
        roles, given = self.recipe.roles, {role: v for role, v in given.items() if v is not None}
        for role in given.keys() - roles.keys():
            raise DataError(f"The model was fitted without {role}=, so leave it out here too.")
        kept = {role: name for role, name in roles.items() if role not in given}
        recipe = replace(self.recipe, roles=kept) if given else self.recipe
        needed = recipe.columns(not with_response)
        needed += [values for values in given.values() if isinstance(values, str)]
        for name in sorted(set(needed).difference(names)):
            for role in (role for role in roles if name == loose_name(role)):
                raise DataError(
                    f"The model was fitted with {role}= given as values. Pass {role}= here too, "
                    "with one value for each new row."
                )
            advice = suggestion(name, names)
            if self.formula.grouped.random and any(
                name in v.expression.columns for v in self.recipe.labels
            ):
                advice = (
                    "Add it, with any new label for a new group. To predict with random effects "
                    "of 0, pass random_effects=False."
                )
            raise DataError(f"The new data have no column {name!r}. {advice}")
        return list(dict.fromkeys(needed))

    def new_table(
        self, data: object, given: dict[str, object], with_response: bool = False
    ) -> Table:
        table = Table.of(data)
        table = table.read(self.needed(table.names, given, with_response), keep=False)
        supplied = {
            self.recipe.roles[role]: (role, v) for role, v in given.items() if v is not None
        }
        for name, (role, values) in supplied.items():
            if isinstance(values, str):
                table.columns[name] = table.columns[values]
            else:
                table.attach(name, values, role)
        return table

    def encode_new(self, table: Table, allow_unseen: bool = False) -> tuple[Rows, Array | None]:
        """Every row, and a mask of those that have no level. A missing number stays NaN."""
        recipe = self.recipe
        values = [checked(variable, variable.evaluate(table)) for variable in recipe.variables]
        if not allow_unseen:
            for variable, value in zip(recipe.variables, values, strict=True):
                _check_has_level(table, variable, value)
        rows, unknown = self.predictors(table, values, None, allow_unseen)
        roles = {
            role: role_values(table, role, name, PREDICTION_RULES)
            for role, name in recipe.roles.items()
            if role in ("offset", "exposure")
        }
        self.set_offsets(rows, [v.evaluate(table) for v in recipe.offsets], roles)
        return rows, unknown

    def set_offsets(self, rows: Rows, terms: Sequence[Column], roles: dict[str, Array]) -> None:
        """From the values of the formula's offsets, and from offset= and exposure=."""
        left, submodels = dict(enumerate(terms)), self.formula.submodels
        if any(submodel.offsets for submodel in submodels):
            rows.further_offsets = np.zeros((rows.count, len(submodels)))
            for total, submodel in zip(rows.further_offsets.T, submodels, strict=True):
                total += sum(as_numbers(left.pop(k)) for k in submodel.offsets)
        rows.offset = _total_offset(list(left.values()), roles)
        rows.exposure = roles.get("exposure")

    def check_new(self, table: Table) -> None:
        """Explain a prediction that is not finite, unless missing values do."""
        for variable in (*self.recipe.variables, *self.recipe.offsets):
            for x in numeric_columns(variable.evaluate(table)):
                no_exposure = np.isneginf(x) & (variable in self.recipe.offsets)
                check_finite(
                    table, variable, x, explained_missing(table, variable, x) | no_exposure
                )

    def predictors(
        self,
        table: Table,
        values: list[Column],
        kept: Array | None = None,
        allow_unseen: bool = False,
        labelled: list[Labelled] | None = None,
        groupings: tuple[Array, ...] = (),
    ) -> tuple[Rows, Array | None]:
        """Groups are read from the table, unless the rows come `labelled` or with their codes."""
        numbers: list[Array] = []
        codes, unknown = {}, None
        for v, (value, encoding) in enumerate(zip(values, self.encodings, strict=True)):
            if encoding == () and isinstance(value, np.ndarray):
                numbers.append(value)
            elif not isinstance(encoding, Levels):
                numbers += self._numbers(v, value, table)
            else:
                factor = as_factor(value)
                codes[v] = encoding.match(factor)
                if codes[v].min(initial=0) < 0:
                    used = slice(None) if kept is None else kept
                    if not allow_unseen and (codes[v][used] == UNSEEN).any():
                        raise self._unseen(v, factor, codes[v] == UNSEEN, table)
                    unknown = codes[v] < 0 if unknown is None else unknown | (codes[v] < 0)
                    codes[v] = np.maximum(codes[v], 0)
        rows = self._rows(self.columns, numbers, codes, table.count)
        if self.groups and not groupings:
            labelled = labelled or self.recipe.labelled(
                [variable.evaluate(table) for variable in self.recipe.labels]
            )
            groupings = self._groupings(table, labelled, kept, allow_unseen)
        if self.groups:
            rows.groupings = groupings
            rows.varying = tuple(
                _dense(Design(columns.layout), self._rows(columns, numbers, codes, table.count))
                for columns in self.varying
            )
        return rows, unknown

    def _rows(
        self, columns: ModelColumns, own: list[Array], codes: dict[int, Array], count: int
    ) -> Rows:
        numbers = own + [
            reduce(np.multiply, (own[j].astype(float, copy=False) for j in chosen))
            for chosen in columns.products
        ]
        crossed = [self._cross(factors, codes) for factors in columns.crossings]
        rows = Rows(count, Columns(numbers, slice(0, count)), Columns(crossed, slice(0, count)))
        rows.is_large = count * (columns.layout.cells + len(self.groups)) > SMALL_CELLS
        return rows

    def _groupings(
        self, table: Table, labelled: list[Labelled], kept: Array | None, allow_unseen: bool
    ) -> tuple[Array, ...]:
        """A new level is an error where effects are fixed, or if it is a slip for a known one."""
        codes = tuple(map(Groups.match, self.groups, labelled, strict=True))
        for g in () if allow_unseen else self.formula.grouped.absorbed:
            unseen = codes[g] == UNSEEN
            if (unseen if kept is None else unseen[kept]).any():
                strangers = labelled[g].labels[np.unique(labelled[g].codes[unseen])]
                name = self.formula.grouped.name(g)
                raise _unseen(name, strangers, self.groups[g].labels, unseen, table)
        for g in () if allow_unseen else range(len(codes)):
            if (new := np.flatnonzero(codes[g] == UNSEEN)).size:
                self._check_new_groups(g, table, new if kept is None else new[np.isin(new, kept)])
        return codes

    def _check_new_groups(self, g: int, table: Table, rows: Array) -> None:
        for part, k in enumerate(self.formula.grouped.groupings[g]):
            expression = self.recipe.labels[k].expression
            column = table.columns[expression.columns[0]] if expression.is_column else None
            if not (rows.size and isinstance(column, Factor) and column.origin == "text"):
                continue
            texts = list(map(str, column.used(rows)))
            for text, meant in self.groups[g].spellings[part].slips(texts).items():
                fault = f"differs from {meant!r} only in case, spaces or stray marks"
                raise DataError(
                    f"{expression.text} is {first_cell(table, column, {text})}, which "
                    f"{fault if meant else 'is blank'}. Correct it; or if it is a new group, give "
                    "it another label, or give the column a category dtype."
                )

    def _numbers(self, v: int, value: Column, table: Table) -> Sequence[Array]:
        variable, labels = self.recipe.variables[v], self.encodings[v]
        if isinstance(value, Smoothed) and v in self.bases:
            return list(self.bases[v].columns(value.columns))
        if isinstance(value, Basis) and tuple(value.labels) == labels:
            return value.columns
        if (
            isinstance(value, Factor)
            and not labels
            and (value.origin == "logical" or not value.levels)
        ):
            return [value.lookup(np.array(value.levels, float), np.nan)]
        for name in variable.expression.columns:
            check_column(table, name)
        raise DataError(f"{variable.name} was numeric in training, but is not here. Convert it.")

    def _cross(self, factors: tuple[int, ...], codes: dict[int, Array]) -> Array:
        if len(factors) == 1:
            return codes[factors[0]]
        sizes = [self.levels(v).size for v in factors]
        crossed: Array = codes[factors[0]].astype(code_type(prod(sizes)))
        for k, v in enumerate(factors[1:], 1):
            crossed += codes[v].astype(crossed.dtype) * prod(sizes[:k])
        return crossed

    def levels(self, v: int) -> Levels:
        encoding = self.encodings[v]
        assert isinstance(encoding, Levels)
        return encoding

    def _unseen(self, v: int, factor: Factor, unseen: Array, table: Table) -> DataError:
        strangers = [factor.levels[k] for k in np.unique(factor.codes[unseen])]
        name = self.recipe.variables[v].name
        return _unseen(name, strangers, self.levels(v).labels, unseen, table)


def _unseen(
    name: str, strangers: Iterable[object], known: Iterable[object], unseen: Array, table: Table
) -> DataError:
    return DataError(
        f"{name} has levels that the fit never saw: {listing(strangers)}, first in "
        f"{table.row_name(unseen.argmax())}. It knows {listing(known)}. Recode them. Fit.predict "
        "can give NaN for them instead, with unseen='nan', or a factor's average effect, with "
        "unseen='average'."
    )


def _dense(design: Design, rows: Rows) -> Array:
    """The model's columns, in its order."""
    return to_dense(design.sparse(rows))[:, design.position]


def _check_has_level(table: Table, variable: Variable, value: Column) -> None:
    """A new value beyond the breaks of cut() is as unknown to the fit as a new label is."""
    if variable.expression.is_column or variable.is_legacy:  # which has always predicted NaN there
        return
    if not (isinstance(value, Factor) or variable.has_steps):
        return
    absent, unlabelled = variable.gaps(table, value)
    if unlabelled.any():
        row = describe_row(table, variable, unlabelled.argmax())
        raise DataError(
            f"{variable.name} has no level for {row} ({unlabelled.sum():,} in all): the fit never "
            "saw such a value. Widen the breaks, or recode it. Fit.predict can give NaN for such "
            "rows instead, with unseen='nan'."
        )
    if isinstance(value, Factor):
        check_finite(table, variable, value, absent)


def _check_labels(variable: Variable, seen: Seen, frame: Frame | None) -> None:
    name = variable.expression.columns[0]
    dropped = cast(Factor, frame.table.columns[name]).levels if frame and frame.dropped else ()
    check_text(name, seen.used, _locator(name, frame), dropped)


def _locator(name: str, frame: Frame | None) -> Callable[[set[Label]], str]:
    if frame is None:
        return lambda labels: repr(min(labels))
    return partial(first_cell, frame.table, cast(Factor, frame.table.columns[name]))


def _total_offset(terms: Sequence[Column], roles: dict[str, Array]) -> Array | None:
    parts = [as_numbers(term) for term in terms]
    parts += [roles["offset"]] if "offset" in roles else []
    if "exposure" in roles:
        with np.errstate(divide="ignore"):
            parts.append(np.log(roles["exposure"]))
    return reduce(np.add, parts) if parts else None
