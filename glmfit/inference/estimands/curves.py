"""Predictions along one variable, with the others at typical values, and the data about them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmfit.data import Training
from glmfit.design import Rows
from glmfit.errors import ModelError, suggestion
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.prediction.exposure import exposure_of
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array, Label, even_sample
from glmfit.tables.values import Column, from_pandas, label, sort_key, to_pandas

POINTS = 200
SAMPLE = 20_000
MOST_CURVES, MOST_STYLES = 12, 4  # colours; and where classes take those, kinds of line
OFFSETS = ("offset", "exposure")
MOST_BINS, ROWS_PER_BIN, RUG = 12, 20, 500


class Curve(NamedTuple):
    """Both are indexed by the variable: by floats if it is continuous, and else by text."""

    predicted: pd.DataFrame
    observed: pd.Series


class Effect(NamedTuple):
    curves: dict[tuple[Label, ...], Curve]  # by class and level of `by`, where there are such
    rug: Array  # values that the variable takes, if it is continuous
    is_rate: bool
    held: dict[str, object]  # the other columns that move the curves, at their values


@dataclass(frozen=True)
class _Axis:
    """The values at which a column is set. If it has `edges`, they bin its rows."""

    name: str
    values: list[Label]
    edges: Array | None = None

    @property
    def bins(self) -> int:
        return len(self.values) if self.edges is None else len(self.edges) + 1

    @property
    def index(self) -> pd.Index:
        return pd.Index(list(map(str, self.values)) if self.edges is None else self.values)

    def bin_of(self, column: Column) -> Array:
        """-1 for a row that is in none."""
        series = to_pandas(column, floats=False)
        if self.edges is not None:
            return self.edges.searchsorted(series.to_numpy(float))
        codes, found = pd.factorize(series)
        found = found.to_numpy() if found.dtype.kind == "f" else found  # a float32 stays one
        places = {value: k for k, value in enumerate(self.values)}
        return np.array([*(places.get(label(value), -1) for value in found), -1])[codes]


def effect_curves(
    predictor: Predictor, training: Training, variable: str, by: str | None, alpha: float
) -> Effect:
    model = predictor.model
    spec, outcomes = model.spec, model.response.outcomes
    names = spec.recipe.columns(for_prediction=True)
    for name in (name for name in (variable, by) if name is not None and name not in names):
        raise ModelError(f"The model does not use a column {name!r}. {suggestion(name, names)}")
    if by == variable:
        raise ModelError(f"by={by!r} is the variable of the plot. Name another, or leave it out.")
    data = _sample(training, names, variable)
    across = None if by is None else _across(spec, data[by], by)
    groups: list[Label | None] = list(across.values) if across else [None]
    if len(groups) > (MOST_STYLES if len(outcomes) > 1 else MOST_CURVES):
        raise ModelError(f"by={by!r} would draw too many curves to tell apart. Leave it out.")
    along = _along(spec, data[variable], variable, len(groups))

    typical = {name: _typical(spec, data[name], name) for name in names}
    exposure = spec.recipe.roles.get("exposure")
    if exposure and not _is_predictor(spec, exposure):
        typical[exposure] = 1.0
    held = {name: x for name, x in typical.items() if name not in (variable, by)}
    shows_groups = _groups_by(spec, variable) or _groups_by(spec, by)
    drawn = predictor if shows_groups else predictor.for_typical_group()
    if drawn is not predictor:
        held = {k: x for k, x in held.items() if _is_predictor(spec, k) or not _groups_by(spec, k)}
        held = {"random effects": 0} | held
    curves: dict[tuple[Label, ...], Curve] = {}
    classes = [(outcome,) for outcome in outcomes] if len(outcomes) > 1 else [()]
    for group, sums in zip(groups, _binned(predictor, training, along, across), strict=True):
        table = _grid(typical | ({by: group} if by else {}), along)
        volume = exposure_of(spec.encode_new(table)[0], model.response)
        frames = [
            frame.set_axis(along.index).div(1.0 if volume is None else volume, axis=0)
            for frame in _predicted(drawn, table, alpha)
        ]
        own = map(Curve, frames, _observed(predictor, along, frames, sums), strict=True)
        keys = [key if group is None else (*key, group) for key in classes]
        curves.update(zip(keys, own, strict=True))
    if all(curve.predicted["estimate"].isna().all() for curve in curves.values()):
        raise ModelError(
            f"The fit does not determine predictions along {variable} with the other variables "
            "held still. Remove an aliased or separating term: summary() names them."
        )
    if volume is not None:  # a rate is free of the offsets
        offsets = {name for x in spec.formula.offsets for name in x.columns}
        offsets |= {name for role, name in spec.recipe.roles.items() if role in OFFSETS}
        held = {k: x for k, x in held.items() if _is_predictor(spec, k) or k not in offsets}
    rug = np.zeros(0) if along.edges is None else np.sort(data[variable].to_numpy(float))
    rug = np.r_[rug[:1], rug[even_sample(len(rug), RUG)], rug[-1:]]
    return Effect(curves, rug, volume is not None, held)


def _grid(held: dict[str, object], along: _Axis) -> Table:
    values = {name: [value] * len(along.values) for name, value in held.items()}
    columns = {name: pd.Series(x) for name, x in (values | {along.name: along.values}).items()}
    return Table({name: from_pandas(x) for name, x in columns.items()}, len(along.values))


def _sample(training: Training, names: list[str], variable: str) -> pd.DataFrame:
    """Rows spread evenly over the data, and those at the ends of the variable."""
    share = SAMPLE / training.source.count

    def sample(table: Table, rows: Rows) -> list[pd.DataFrame]:
        positions = [even_sample(table.count, int(share * table.count) + 1)]
        if isinstance(x := table.columns[variable], np.ndarray):
            positions.append(np.array([x.argmin(), x.argmax()]))
        few = table.select(np.unique(np.concatenate(positions)))
        return [pd.DataFrame({name: to_pandas(few.columns[name], floats=False) for name in names})]

    return pd.concat(training.total(sample), ignore_index=True)


def _levels(spec: Spec, x: pd.Series, name: str) -> list[Label] | None:
    """In the formula's order, but with a level that relevel() moved back in its place."""
    factors = (
        (expression, levels.labels)
        for expression, levels in zip(spec.formula.variables, spec.encodings, strict=True)
        if isinstance(levels, Levels) and expression.relabels and expression.columns == (name,)
    )
    expression, labels = next(factors, (None, None))
    is_label = _groups_by(spec, name) and not _is_predictor(spec, name)
    if labels is None and x.dtype.kind in "fiu" and x.nunique() > 2 and not is_label:
        return None
    levels = labels or list(map(label, x.dropna().unique()))
    if isinstance(x.dtype, pd.CategoricalDtype):
        places = {label(level): k for k, level in enumerate(x.dtype.categories)}
        natural = sorted(levels, key=lambda level: places.get(level, len(places)))
    else:
        natural = sorted(levels, key=sort_key)
    was_moved = levels[1:] == [level for level in natural if level != levels[0]]
    return natural if expression is None or (expression.calls("relevel") and was_moved) else levels


def _is_predictor(spec: Spec, name: str) -> bool:
    return any(name in x.columns for x in spec.formula.variables)


def _groups_by(spec: Spec, name: str | None) -> bool:
    return any(name in x.columns for x in spec.formula.grouped.labels)


def _typical(spec: Spec, x: pd.Series, name: str) -> object:
    return x.mode()[0] if _levels(spec, x, name) else x.quantile(0.5, "lower")


def _along(spec: Spec, x: pd.Series, name: str, groups: int) -> _Axis:
    if levels := _levels(spec, x, name):
        return _Axis(name, levels)
    shares = np.linspace(0, 1, 1 + np.clip(len(x) // groups // ROWS_PER_BIN, 2, MOST_BINS))[1:-1]
    grid = np.linspace(x.min(), x.max(), POINTS).tolist()
    return _Axis(name, grid, np.unique(x.quantile(shares, "lower").to_numpy(float)))


def _across(spec: Spec, x: pd.Series, name: str) -> _Axis:
    """A number is set at its quartiles, and each row goes with the nearest."""
    if levels := _levels(spec, x, name):
        return _Axis(name, levels)
    found = np.asarray(x.quantile([0.25, 0.5, 0.75], "nearest").unique())
    found = np.unique(found.round(2 - int(np.log10(np.ptp(found) or 1))))
    return _Axis(name, list(map(label, found)), (found[1:] + found[:-1]) / 2)


def _predicted(predictor: Predictor, table: Table, alpha: float) -> list[pd.DataFrame]:
    """A frame for each outcome, with a band if the model has errors."""
    outcomes = predictor.model.response.outcomes
    if not predictor.model.uncertainty:
        means = predictor.predict(table, "response", "raise")
        return [pd.DataFrame({"estimate": mean}) for mean in means.values()]
    columns = predictor.predictions(table, "response", alpha, "raise")
    prefixes = [f"{outcome}:" for outcome in outcomes] if len(outcomes) > 1 else [""]
    names = ("estimate", "conf_low", "conf_high")
    return [pd.DataFrame({name: columns[prefix + name] for name in names}) for prefix in prefixes]


def _binned(predictor: Predictor, training: Training, along: _Axis, across: _Axis | None) -> Array:
    """By group and bin: the weight, and the totals of the variable, the response and its fit."""
    response, groups = predictor.model.response, across.bins if across else 1

    def sums(table: Table, rows: Rows) -> Array:
        x = table.columns[along.name]
        bins = along.bin_of(x)
        group = across.bin_of(table.columns[across.name]) if across else 0
        exposure = exposure_of(rows, response)
        volume = np.ones(rows.count) if exposure is None else exposure
        fitted = response.mean(predictor.limiting(rows, predictor.linear(rows)))
        position = volume if along.edges is None else volume * to_pandas(x).to_numpy(float)
        values = np.vstack([volume, position, response.observed(rows.t), fitted])
        kept = (bins >= 0) & (group >= 0) & (rows.weights > 0) & np.isfinite(values).all(axis=0)
        cells, weighted = (group * along.bins + bins)[kept], values[:, kept] * rows.weights[kept]
        return np.array([np.bincount(cells, row, groups * along.bins) for row in weighted], float)

    return training.total(sums).reshape(-1, groups, along.bins).swapaxes(0, 1)


def _observed(
    predictor: Predictor, along: _Axis, frames: list[pd.DataFrame], sums: Array
) -> list[pd.Series]:
    """For each outcome: the levels' own means, or along a number its binned partial residuals.

    Those are the curve, moved by what the fit misses on the link scale. Raw means would stray from
    a right curve wherever other variables go with this one.
    """
    seen = sums[0] > 0
    means = sums[1:, seen] / sums[0, seen]
    at, (observed, fitted) = means[0], np.split(means[1:], 2)
    if along.edges is None:
        return [pd.Series(own, along.index[seen]) for own in observed]
    curve = np.array([np.interp(at, frame.index, frame["estimate"]) for frame in frames])
    link = predictor.model.response.link
    with np.errstate(all="ignore"):
        if len(curve) > 1:
            moved = curve * observed / fitted
            moved /= moved.sum(axis=0)
        else:
            moved = np.atleast_2d(link.inverse(link(curve) + link(observed) - link(fitted)))
    return [pd.Series(own, at) for own in moved]
