"""Predictions along one variable, with the others held at typical values."""

from typing import Any

import numpy as np
import pandas as pd

from glmfit.data import Training
from glmfit.design import Rows
from glmfit.errors import ModelError, suggestion
from glmfit.formula import Table
from glmfit.inference.estimands.effects import inputs
from glmfit.inference.prediction import Predictor
from glmfit.support.arrays import Array, spread
from glmfit.tables.values import Column, from_pandas, label, to_pandas

POINTS = 200
SAMPLE = 20_000
MOST_CURVES = 12


def effect_curves(
    predictor: Predictor, training: Training, variable: str, by: str | None, alpha: float
) -> dict[Any, pd.DataFrame]:
    """A frame for each level of `by`, or for each class, indexed by the variable's values."""
    spec = predictor.model.spec
    names = spec.recipe.columns(for_prediction=True)
    for name in (name for name in (variable, by) if name is not None and name not in names):
        raise ModelError(f"The model does not use a column {name!r}. {suggestion(name, names)}")
    share = SAMPLE / training.source.count

    def sample(table: Table, rows: Rows) -> list[pd.DataFrame]:
        positions = [spread(table.count, int(share * table.count) + 1)]
        if isinstance(x := table.columns[variable], np.ndarray):
            positions.append(np.array([x.argmin(), x.argmax()]))
        few = table.select(np.unique(np.concatenate(positions)))
        return [pd.DataFrame({name: to_pandas(few.columns[name], floats=False) for name in names})]

    data = pd.concat(training.total(sample))
    levels = {x.column: x.levels for x in inputs(spec) if x.column and x.levels}

    def is_number(name: str) -> bool:
        return name not in levels and data[name].dtype.kind in "fiu"

    def choices(name: str, quantiles: Any) -> list[Any]:
        if not is_number(name) or data[name].nunique() <= 2:
            return list(levels.get(name) or sorted(map(label, data[name].unique())))
        if quantiles is None:
            return np.linspace(data[name].min(), data[name].max(), POINTS).tolist()
        found = data[name].quantile(quantiles, "nearest").unique()
        return list(map(label, found.round(2 - int(np.log10(np.ptp(found) or 1)))))

    grid = choices(variable, None)
    typical = {
        n: data[n].quantile(0.5, "lower") if is_number(n) else data[n].mode()[0] for n in names
    }
    groups = [None] if by is None else choices(by, [0.25, 0.5, 0.75])
    if len(groups) > (1 if len(predictor.model.response.outcomes) > 1 else MOST_CURVES):
        raise ModelError(f"by={by!r} would draw too many curves to tell apart. Leave it out.")
    index = pd.Index(grid if len(grid) == POINTS and is_number(variable) else list(map(str, grid)))

    curves: dict[Any, dict[Any, Array]] = {}
    for group in groups:
        values = {n: [typical[n] if n != by else group] * len(grid) for n in names} | {
            variable: grid
        }
        columns: dict[str, Column] = {n: from_pandas(pd.Series(v)) for n, v in values.items()}
        table = Table(columns, len(grid))
        if len(predictor.model.response.outcomes) > 1:
            curves = {
                c: {"estimate": p} for c, p in predictor.predict(table, "response", "raise").items()
            }
        elif predictor.model.uncertainty:
            curves[group] = predictor.predictions(table, "response", alpha, "raise")
        else:
            curves[group] = predictor.predict(table, "response", "raise")
    return {group: pd.DataFrame(curve, index) for group, curve in curves.items()}
