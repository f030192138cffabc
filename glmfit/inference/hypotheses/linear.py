"""Wald tests and intervals for smooth functions of the coefficients, by the delta method."""

from typing import Any

import numpy as np
import pandas as pd

from glmfit.errors import ModelError, listing
from glmfit.inference.covariance.uncertainty import BLIND_COEFFICIENT
from glmfit.inference.hypotheses import equations, wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def combinations(model: Model, hypotheses: Any, alpha: float) -> pd.DataFrame:
    """One row for each: its left side less its right, tested against zero."""
    uncertainty = model.require_uncertainty("A Wald test")
    names, estimates, forms = _estimates(model, hypotheses)
    errors, df = uncertainty.std_errors_of(forms, BLIND_COEFFICIENT), uncertainty.df_of(forms)
    return wald.table(estimates, errors, names, df, alpha)


def joint_test(model: Model, hypotheses: Any) -> pd.DataFrame:
    uncertainty = model.require_uncertainty("A Wald test")
    names, estimates, forms = _estimates(model, hypotheses)
    statistic, p_value = wald.joint(uncertainty, estimates, forms)
    if np.isnan(statistic):
        raise ModelError(
            "Some of these hypotheses follow from the others or contradict them, or there are too "
            "few clusters to test them. Leave some out."
        )
    row = {"statistic": statistic, "df": len(names), "p_value": p_value}
    return pd.DataFrame([row], pd.Index([", ".join(names)], name="hypothesis"))


def _estimates(model: Model, hypotheses: Any) -> tuple[list[str], Array, Array]:
    names, values, forms, _ = equations.evaluate(
        hypotheses, model.names.tolist(), model.coefficients
    )
    if (unusable := forms.any(axis=0) & ~model.is_finite).any():
        raise ModelError(
            f"{listing(model.names[unusable])} cannot be tested, having no finite estimate. "
            "Use drop1() or conf_int(method='profile')."
        )
    if not forms.any(axis=1).all():
        raise ModelError("A hypothesis involves no coefficient. Write it as in 'a = b' or 'a = 0'.")
    return names, values, forms
