"""Tests and intervals from estimates and their standard errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from glmfit.errors import check_alpha
from glmfit.inference.covariance.uncertainty import BLIND_COEFFICIENT, Uncertainty
from glmfit.support.arrays import Array, Matrix
from glmfit.support.indexes import index_of

COLUMNS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
USUAL_ALPHAS = (0.05, 0.1, 0.01, 0.2, 0.5, 0.005, 0.001)


def p_values(statistics: Array, df: Array | float) -> Array:
    """Two-sided, from Student's t, or the normal if df is infinite."""
    is_normal = np.isinf(df).all()
    return 2 * (
        special.ndtr(-abs(statistics)) if is_normal else special.stdtr(df, -abs(statistics))
    )


def critical_value(alpha: float, df: Array | float = np.inf, tests: Array | int = 1) -> Array:
    check_alpha(alpha)
    tail = alpha / 2 / tests
    return -(special.ndtri(tail) if np.isinf(df).all() else special.stdtrit(df, tail))


def statistics(estimates: Array, std_errors: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(estimates / std_errors)


def table(
    estimates: Array, std_errors: Array, names: Sequence[object], df: Array | float, alpha: float
) -> pd.DataFrame:
    z, margin = statistics(estimates, std_errors), critical_value(alpha, df) * std_errors
    return pd.DataFrame(
        np.column_stack(
            [estimates, std_errors, z, p_values(z, df), estimates - margin, estimates + margin]
        ),
        index_of(names, "term"),
        index_of(COLUMNS),
        copy=False,
    )


def alpha_of(table: pd.DataFrame) -> float | None:
    """The usual alpha, if any, at which every interval is the one that its row's error gives.

    That is on the estimate's own scale, or on that of its logarithm or its log odds.
    """
    rows = table.reindex(columns=COLUMNS).apply(pd.to_numeric, errors="coerce")
    rows = rows.dropna(subset=["conf_low", "conf_high"], how="all")
    x, error, t, p, *ends = rows.to_numpy(float, na_value=np.nan).T
    with np.errstate(all="ignore"):
        is_normal = np.isnan(p) | np.isclose(p, p_values(t, np.inf), 1e-12, 0)
        df = np.where(is_normal, np.inf, special.stdtridf(p / 2, -abs(t)))
        reaches = [
            abs(ends - x) / error,
            abs(np.log(ends / x)) * x / error,
            abs(special.logit(ends) - special.logit(x)) * x * (1 - x) / error,
        ]
    for alpha in USUAL_ALPHAS if len(rows) else ():
        critical = np.where(is_normal, critical_value(alpha), critical_value(alpha, df))
        if np.isclose(reaches, critical, 1e-7, 0).all(axis=1).any(axis=0).all():
            return alpha
    return None


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """Ratios, with errors by the delta method. The tests remain those of the coefficients."""
    ratios = table.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for name in ratios.columns.intersection(["estimate", "conf_low", "conf_high"]):
            ratios[name] = np.exp(table[name].to_numpy())
        if "std_error" in ratios:
            ratios["std_error"] *= ratios["estimate"]
    return ratios


def joint(uncertainty: Uncertainty, estimates: Array, forms: Matrix) -> tuple[float, float]:
    """Wald's chi-square or F, and its p-value. Both are NaN if the covariance is singular."""
    errors = uncertainty.std_errors_of(forms, BLIND_COEFFICIENT)
    if not (errors > 0).all():
        return np.nan, np.nan
    correlation = uncertainty.covariance.of_forms(forms) / errors / errors[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if not values.min() > 1e-12:
        return np.nan, np.nan
    df = uncertainty.joint_df(forms)
    if not df > 0:
        return np.nan, np.nan
    statistic = float((vectors.T @ (estimates / errors)) ** 2 @ (1 / values))
    statistic *= uncertainty.joint_factor(len(values), df)
    p_value = float(chi_square_or_f(statistic, len(values), df))
    return statistic if np.isinf(df) else statistic / len(values), p_value


def chi_square_or_f(statistic: Array | float, df: Array | int, df_denominator: float) -> Array:
    """The p-value of a chi-square statistic, or of F = statistic / df for an estimated scale."""
    with np.errstate(all="ignore"):
        statistic = np.where(np.asarray(df) > 0, np.maximum(statistic, 0), np.nan)
        if np.isinf(df_denominator):
            return special.chdtrc(df, statistic)
        return special.fdtrc(df, df_denominator, statistic / df)
