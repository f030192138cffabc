"""`glm` and `logit`."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from glmfit.api.fit import Fit
from glmfit.api.procedure import Procedure, fitting
from glmfit.data import read
from glmfit.errors import AliasingWarning, BoundaryWarning, SeparationWarning, warn
from glmfit.families import Link
from glmfit.fitting import History
from glmfit.report.summary import aliasing_message, separation_message
from glmfit.solvers import Solver
from glmfit.support.progress import progress_bar


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    missing: str = "drop",
    solver: str | Solver = "irls",
    start: Any = None,
    penalty: Any = None,
    cov_type: str = "classical",
    groups: Any = None,
    progress: bool | str = "auto",
) -> Fit:
    """Fit a generalized linear model.

    Args:
        formula: An R formula, such as `"low ~ age + race * smoke"`.
        data: A pandas, Polars or Arrow table, or a dict of columns. Beyond memory: a Polars
            LazyFrame, a pyarrow Dataset or a Dask DataFrame.
        family: "binomial", "gaussian", "poisson", "gamma", "inverse_gaussian", "quasibinomial",
            "quasipoisson", "negative_binomial", "multinomial" or "ordinal"; or a
            `NegativeBinomial`, a `Tweedie` or any `ExponentialFamily`.
        link: "logit", "probit", "cloglog", "cauchit", "log", "identity", "inverse", "sqrt",
            "inverse_squared", or a `Link`. By default, R's for the family.
        weights: R's prior weights. This and the next three take a column's name, or one value for
            each row.
        freq_weights: How many times each row occurs.
        offset: Added to the linear predictor.
        exposure: Its logarithm is added to the linear predictor, under a log or cloglog link.
        event: The response label that counts as 1. By default True, 1, or the second level.
        missing: "drop" the rows with missing values, or "raise" an error.
        solver: "irls", "newton" or "gradient"; or an `IRLS`, `Newton` or `GradientAscent`.
        start: Starting coefficients, in the order of `params`. No model needs them.
        penalty: "firth", an `ElasticNet` or an `ElasticNetCV`.
        cov_type: "classical", "HC0", "HC1", "HC2", "HC3", or "cluster".
        groups: The clusters, for `cov_type="cluster"`, or to keep whole in `ElasticNetCV`'s folds.
        progress: Show a progress bar. "auto" shows one for long fits in terminals and notebooks.

    Raises:
        FormulaError: The formula cannot be read, or names what does not exist.
        DataError: The data do not suit the model.
        ModelError: An argument is invalid.
        ConvergenceError: The solver stopped short of the optimum.

    >>> import glmfit
    >>> data = {"dose": [1, 2, 3, 4], "count": [2, 3, 7, 12]}
    >>> glmfit.glm("count ~ dose", data, "poisson").params.round(3).to_dict()
    {'Intercept': -0.011, 'dose': 0.628}
    """
    procedure = Procedure.of(family, link, solver, start, penalty, cov_type)
    request = procedure.request(
        formula,
        caller_names(),
        missing,
        event,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        exposure=exposure,
        groups=groups,
    )
    with progress_bar(progress) as advance, fitting() as names:
        fit = procedure.fit(read(data, request), History(advance), names)
    model = fit._model
    if model.dependencies is not None:
        warn(aliasing_message(model), AliasingWarning)
    if model.cone:
        warn(separation_message(model), SeparationWarning)
    if model.boundary:
        warn(model.boundary, BoundaryWarning)
    return fit


def logit(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a logistic regression: `glm` with `family="binomial"`, and all its other options.

    >>> import glmfit
    >>> data = {"x": range(1, 11), "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]}
    >>> float(glmfit.logit("y ~ x", data).params["x"].round(4))
    0.5437
    """
    return glm(formula, data, "binomial", **options)


def caller_names() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package, for a formula to use."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("glmfit."):
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)
