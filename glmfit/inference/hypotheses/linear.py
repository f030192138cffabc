"""Wald tests and intervals for linear combinations of the coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from glmfit.errors import ModelError, listing
from glmfit.inference.hypotheses import equations, wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def combinations(model: Model, hypotheses: Any, alpha: float) -> pd.DataFrame:
    """One row for each: its left side less its right, tested against zero."""
    names, estimates, covariance = _estimates(model, hypotheses)
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
    return wald.table(estimates, errors, names, model.df_inference, alpha)


def joint_test(model: Model, hypotheses: Any) -> pd.DataFrame:
    names, estimates, covariance = _estimates(model, hypotheses)
    chi_square, df = wald.chi_square(estimates, covariance), len(names)
    if np.isnan(chi_square):
        raise ModelError(
            "Some of these hypotheses follow from the others or contradict them, or there are "
            "fewer clusters than hypotheses. Leave some out."
        )
    row = {
        "statistic": chi_square if np.isinf(model.df_inference) else chi_square / df,
        "df": df,
        "p_value": float(wald.chi_square_or_f(chi_square, df, model.df_inference)),
    }
    return pd.DataFrame([row], pd.Index([", ".join(names)], name="hypothesis"))


def _estimates(model: Model, hypotheses: Any) -> tuple[list[str], Array, Array]:
    covariance = model.require_covariance("A Wald test")
    names, values, forms, is_linear = equations.evaluate(
        hypotheses, model.names.tolist(), model.coefficients
    )
    if (unusable := forms.any(axis=0) & ~model.is_finite).any():
        raise ModelError(
            f"{listing(model.names[unusable])} cannot be tested, having no finite estimate. "
            "Use drop1() or conf_int(method='profile')."
        )
    if not forms.any(axis=1).all():
        raise ModelError("A hypothesis involves no coefficient. Write it as in 'a = b' or 'a = 0'.")
    if not is_linear:
        raise ModelError("A hypothesis is not linear. Write it as in 'a = b, 2 * c = 1'.")
    return names, values, covariance.of_forms(forms)
