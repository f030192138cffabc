"""A model's smooths: their table, and their curves."""

import numpy as np
import pandas as pd

from glmfit.data import Training
from glmfit.design import Rows
from glmfit.errors import ModelError, listing, suggestion
from glmfit.formula import Table
from glmfit.formula.encoding.frame import checked, numeric_columns
from glmfit.formula.encoding.smooths import SmoothTerm
from glmfit.inference.hypotheses import wald
from glmfit.inference.hypotheses.smooth_terms import SmoothTest
from glmfit.inference.model import Model
from glmfit.support.arrays import Array, even_sample
from glmfit.tables.values import Factor

CURVE_POINTS, SURFACE_POINTS = 200, 50
MOST_POINTS = 1000


def smooth_table(model: Model) -> pd.DataFrame:
    names = pd.Index([smooth.name for smooth in _required(model)])
    return pd.DataFrame(model.smooths, names, SmoothTest._fields)


def smooths_named(model: Model, name: str | None) -> list[SmoothTerm]:
    """One smooth, or all the copies of one with `by`, by its name or as it was typed."""
    smooths, variables = _required(model), model.spec.formula.variables
    found = [
        smooth for smooth in smooths if name in (None, smooth.name, variables[smooth.term[0]].text)
    ] or [
        smooth
        for smooth in smooths
        if smooth.name.startswith(f"{name}:") or (name,) == smooth.basis.arguments
    ]
    if len({smooth.term for smooth in found}) != 1:
        names = [smooth.name for smooth in smooths]
        advice = f"Name one of {listing(names)}." if found else suggestion(name, names)
        raise ModelError(
            f"The model has {'several smooths' if found else f'no smooth {name!r}'}. {advice}"
        )
    return found


def smooth_values(model: Model, smooth: SmoothTerm, alpha: float) -> pd.DataFrame:
    """The function by itself, on the link's scale, over a grid that spans its knots."""
    basis, own = smooth.basis, np.flatnonzero(np.isin(model.column, smooth.columns))
    if len(basis.splines) > 2 or len(own) > len(smooth.columns):
        raise ModelError(
            f"{smooth.name} has too many dimensions or classes to draw. Use plot.effect() instead."
        )
    points = CURVE_POINTS if len(basis.splines) == 1 else SURFACE_POINTS
    axes = [np.linspace(spline.knots[0], spline.knots[-1], points) for spline in basis.splines]
    grid = pd.MultiIndex.from_product(axes, names=basis.arguments)
    forms = np.zeros((len(grid), len(model.column)))
    forms[:, own] = basis.columns(list(grid.to_frame(allow_duplicates=True).to_numpy().T)).T
    uncertainty = model.require_uncertainty("A band")
    values, errors = forms @ model.coefficients, uncertainty.std_errors_of(forms)
    margin = wald.critical_value(alpha, uncertainty.df) * errors
    return pd.DataFrame(
        {"estimate": values, "conf_low": values - margin, "conf_high": values + margin},
        grid if len(axes) > 1 else grid.get_level_values(0),
    )


def smooth_points(training: Training, smooth: SmoothTerm) -> Array:
    """The arguments in an even sample of the rows that the smooth covers, a column for each."""
    spec, share = training.spec, MOST_POINTS / training.source.count

    def sample(table: Table, rows: Rows) -> list[Array]:
        variables = [spec.recipe.variables[v] for v in smooth.term]
        at = even_sample(table.count, int(share * table.count) + 1)
        table = table.select(at[rows.weights[at] > 0])
        arguments, *by = (checked(variable, variable.evaluate(table)) for variable in variables)
        points = np.column_stack(list(numeric_columns(arguments)))
        if by and isinstance(by[0], Factor):
            points = points[spec.levels(smooth.term[1]).match(by[0]) == smooth.level]
        return [points]

    return np.vstack(training.total(sample))


def _required(model: Model) -> list[SmoothTerm]:
    if not model.spec.smooths:
        raise ModelError("The model has no smooths. Add one to its formula, as in y ~ s(x).")
    return model.spec.smooths
