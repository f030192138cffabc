"""The model as a tariff or a scorecard: a base, and a table of multipliers for each term.

It is read off the linear predictor, so it is the same under any contrasts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.data import Training
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.average import level_codes
from glmfit.formula.encoding.levels import MOST_LEVELS, Levels
from glmfit.formula.parsing.groupings import Term
from glmfit.inference.covariance.uncertainty import BLIND_COEFFICIENT
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.inference.prediction.estimable import moves_along
from glmfit.inference.prediction.exposure import volume_of
from glmfit.inference.terms.ratios import ratio_name
from glmfit.report.evaluation import Scored, with_rates
from glmfit.report.grouping import Bands
from glmfit.support.arrays import Array, Label, Matrix
from glmfit.tables.values import Column, Factor

BASE = "(base)"


@dataclass
class Axis:
    """A factor, or the bands of a number, which moves all the variables that are made from it."""

    name: str
    variables: list[int]
    is_column: bool  # and not the one variable's own value
    labels: list[Label]
    base: int = 0
    bands: Bands | None = None

    def numbers(self, spec: Spec, table: Table) -> Array:
        variable = spec.recipe.variables[self.variables[0]]
        values = table.columns[self.name] if self.is_column else variable.evaluate(table)
        if not isinstance(values, np.ndarray):
            raise ModelError(
                f"{variable.name} has several columns, and is not made from one number, so it has "
                "no bands to rate. Use predict(kind='terms')."
            )
        return values

    def values(self, spec: Spec, codes: Array) -> dict[int, Column]:
        if self.bands is None:
            return {self.variables[0]: Factor(codes, self.labels, "declared")}
        x = self.bands.typical[codes]
        table, variables = Table({self.name: x}, len(x)), spec.recipe.variables
        return {v: variables[v].evaluate(table) if self.is_column else x for v in self.variables}


def rating_table(
    model: Model,
    training: Training,
    collect: Callable[[Rows], list[Scored]],
    alpha: float,
    bins: int,
) -> pd.DataFrame:
    _require_one_predictor(model)
    model.require_no_groups("rating_table()")
    axes = _axes(model, training, bins)
    axis_of = {v: a for a, axis in enumerate(axes) for v in axis.variables}
    crossed = (tuple(dict.fromkeys(axis_of[v] for v in term)) for term in model.spec.formula.terms)
    terms = sorted({frozenset(term): term for term in [(), *crossed]}.values(), key=len)
    if (size := max(prod(_shape(axes, term)) for term in terms)) > MOST_LEVELS:
        raise ModelError(
            f"A term would have {size:,} rows, and the limit is {MOST_LEVELS:,}. Pass fewer bins."
        )
    totals = training.total(partial(_totals, model.spec, axes, terms, collect))
    table = with_rates(pd.concat(totals, ignore_index=True)).drop(columns=["actual", "expected"])
    table = table.rename(columns={"predicted": "fitted"})
    table["value"] = np.concatenate([_typical(axes, term) for term in terms])
    effects = _effects(model, sparse.vstack(list(_forms(model, axes, terms)), "csr"), alpha)
    if ratio_name(model.response):
        table = table.join(np.exp(effects).rename(columns={"effect": "relativity"}))
    table = table.join(effects[effects.columns.difference(table.columns, sort=False)])
    labels = [
        (":".join(axes[a].name for a in term) or BASE, ":".join(map(str, cell)))
        for term in terms
        for cell in product(*(axes[a].labels for a in term))
    ]
    return table.set_axis(pd.MultiIndex.from_tuples(labels, names=["term", "level"]))


def with_points(table: pd.DataFrame, points: float, odds: float, double: float) -> pd.DataFrame:
    """A score of `points` at `odds` to 1 against the event, and `double` more at twice those."""
    if not (np.isfinite([points, odds, double]).all() and odds > 0 and double):
        raise ModelError("A scorecard needs finite points, odds above 0, and a nonzero double.")
    slope, is_base = double / np.log(2), np.arange(len(table)) == 0
    return table.assign(points=is_base * (points - slope * np.log(odds)) - slope * table["effect"])


def _require_one_predictor(model: Model) -> None:
    """Further parameters may be constants that leave the mean alone, as a Tweedie's power does."""
    response, parts = model.response, model.spec.formula.submodels
    if parts and not any(any(part.terms) for part in parts):
        eta = np.full((*response.shape, 1), 0.5)
        if np.allclose(response.mean(eta), response.link.inverse(eta[0])):
            return
    response.as_glm("rating_table()")


def _axes(model: Model, training: Training, bins: int) -> list[Axis]:
    spec = model.spec
    are_numbers = training.total(
        lambda table, rows: [{k for k, x in table.columns.items() if isinstance(x, np.ndarray)}]
    )[0]
    axes: list[Axis] = []
    numeric: dict[str, Axis] = {}
    for v in sorted({v for term in spec.formula.terms for v in term}):
        encoding, variable = spec.encodings[v], spec.recipe.variables[v]
        if isinstance(encoding, Levels):
            axes.append(Axis(variable.name, [v], False, encoding.labels, encoding.reference))
            continue
        column, *others = variable.expression.columns
        is_column = not others and column in are_numbers and variable.is_rowwise
        name = column if is_column else variable.name
        if name not in numeric:
            numeric[name] = Axis(name, [], is_column, [])
            axes.append(numeric[name])
        numeric[name].variables.append(v)

    def gathered(axis: Axis, table: Table, rows: Rows) -> list[Array]:
        volume = volume_of(rows, model.response)
        return [np.array([axis.numbers(spec, table), volume])[:, volume > 0]]

    for axis in numeric.values():  # one at a time, since each is held whole
        x, volume = np.hstack(training.total(partial(gathered, axis)))
        axis.bands = Bands.of(x, volume, bins)
        axis.labels = axis.bands.labels
        is_banded = isinstance(axis.labels[0], str)
        axis.base = (len(axis.labels) - 1) // 2 if is_banded else 0
    return axes


def _shape(axes: list[Axis], term: Term) -> list[int]:
    return [len(axes[a].labels) for a in term]


def _totals(
    spec: Spec,
    axes: list[Axis],
    terms: list[Term],
    collect: Callable[[Rows], list[Scored]],
    table: Table,
    rows: Rows,
) -> tuple[pd.DataFrame, ...]:
    (scored,), levels, used = collect(rows), level_codes(spec, rows), rows.weights > 0
    codes = [
        axis.bands.codes(axis.numbers(spec, table)) if axis.bands else levels[axis.variables[0]]
        for axis in axes
    ]

    def of_term(term: Term) -> pd.DataFrame:
        cells = np.zeros(used.sum(), np.intp)
        for a in term:
            cells = cells * len(axes[a].labels) + codes[a][used]
        return scored.totals(cells, prod(_shape(axes, term)))

    return tuple(map(of_term, terms))


def _cells(axes: list[Axis], term: Term) -> dict[int, Array]:
    shape = _shape(axes, term)
    return dict(zip(term, np.indices(shape).reshape(len(term), prod(shape)), strict=True))


def _typical(axes: list[Axis], term: Term) -> Array:
    """Where the relativities were taken, for a term that has one number."""
    cells = _cells(axes, term).items()
    found = [bands.typical[codes] for a, codes in cells if (bands := axes[a].bands)]
    return found[0] if len(found) == 1 else np.full(prod(_shape(axes, term)), np.nan)


def _subsets(term: Term) -> list[frozenset[int]]:
    return [frozenset(c) for size in range(len(term) + 1) for c in combinations(term, size)]


def _forms(model: Model, axes: list[Axis], terms: list[Term]) -> Iterator[Matrix]:
    """Each term's effects, as rows of weights on the coefficients.

    η is a sum of pure interactions, each 0 where any of its axes is at its base, which come by
    inclusion and exclusion. A term takes those of its own that no earlier term has.
    """
    spec, design = model.spec, model.design
    width = len(spec.names)  # each further parameter has one column, after the mean's
    of_mean = sparse.diags_array(1.0 * (np.arange(width) < width - len(spec.formula.submodels)))
    taken: set[frozenset[int]] = set()
    for term in terms:
        cells, count = _cells(axes, term), prod(_shape(axes, term))
        own = set(_subsets(term)) - taken
        taken |= own
        total = size = sparse.csr_array((count, width))
        for moved in _subsets(term):
            values: dict[int, Column] = {}
            for a, axis in enumerate(axes):
                values |= axis.values(spec, cells[a] if a in moved else np.full(count, axis.base))
            sign = sum((-1) ** len(pure - moved) for pure in own if moved <= pure)
            rows, _ = spec.predictors(Table({}, count), [values[v] for v in sorted(values)])
            x = design.sparse(rows) @ sparse.csr_array(design.to_model).T
            total, size = total + sign * x, size + abs(x)
        yield total.multiply(abs(total) > 1e-14 * size) @ of_mean


def _effects(model: Model, forms: Matrix, alpha: float) -> pd.DataFrame:
    """On the scale of the link: infinite or NaN where the data do not determine them."""
    effect = forms @ model.coefficients
    if model.cone is not None:
        signs = model.cone.signs(moves_along(forms, model.cone.basis))
        effect[signs != 0] = signs[signs != 0] * np.inf
    if model.dependencies is not None:
        effect[abs(moves_along(forms, model.dependencies)).sum(axis=1) > 0] = np.nan
    if (uncertainty := model.uncertainty) is None:
        return pd.DataFrame({"effect": effect})
    errors = uncertainty.std_errors_of(forms, BLIND_COEFFICIENT)
    margin = np.where(errors == 0, 0, wald.critical_value(alpha, uncertainty.df_of(forms)) * errors)
    margin[~np.isfinite(effect)] = np.nan
    return pd.DataFrame(
        {"effect": effect, "conf_low": effect - margin, "conf_high": effect + margin}
    )
