"""Tests and intervals from estimates and their standard errors."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmfit.errors import ModelError
from glmfit.support.arrays import Array


def p_values(statistics: Array, df: float) -> Array:
    """Two-sided, from Student's t, or the normal if df is infinite."""
    tail = special.ndtr(-abs(statistics)) if np.isinf(df) else special.stdtr(df, -abs(statistics))
    return np.asarray(2 * tail)


def critical_value(alpha: float, df: float = np.inf) -> float:
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise ModelError(f"alpha must be between 0 and 1, such as 0.05 for 95%, not {alpha!r}.")
    return -float(special.ndtri(alpha / 2) if np.isinf(df) else special.stdtrit(df, alpha / 2))


def statistics(estimates: Array, std_errors: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(estimates / std_errors)


def table(estimates: Array, std_errors: Array, names: Any, df: float, alpha: float) -> pd.DataFrame:
    z, margin = statistics(estimates, std_errors), critical_value(alpha, df) * std_errors
    return pd.DataFrame(
        np.column_stack(
            [estimates, std_errors, z, p_values(z, df), estimates - margin, estimates + margin]
        ),
        pd.Index(names, name="term"),
        ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"],
    )


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Ratios, with errors by the delta method. The tests remain those of the coefficients."""
    ratios = table.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for name in ratios.columns.intersection(["estimate", "conf_low", "conf_high"]):
            ratios[name] = np.exp(table[name].to_numpy())
        if "std_error" in ratios:
            ratios["std_error"] *= ratios["estimate"]
    return ratios


def chi_square(estimates: Array, covariance: Array) -> float:
    """Wald's statistic, or NaN if the covariance is singular."""
    errors = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / errors / errors[:, None])
    return (
        float((vectors.T @ (estimates / errors)) ** 2 @ (1 / values))
        if values.min() > 1e-12
        else np.nan
    )


def chi_square_or_f(statistic: Any, df: Any, df_denominator: float) -> Any:
    """The p-value of a chi-square statistic, or of F = statistic / df for an estimated scale."""
    with np.errstate(all="ignore"):
        statistic = np.where(np.asarray(df) > 0, np.maximum(statistic, 0), np.nan)
        if np.isinf(df_denominator):
            return special.chdtrc(df, statistic)
        return special.fdtrc(df, df_denominator, statistic / df)
