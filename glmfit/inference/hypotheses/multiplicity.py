"""P-values and intervals adjusted for the number of comparisons."""

import numpy as np
import pandas as pd

from glmfit.inference.hypotheses import wald
from glmfit.support.arrays import Array
from glmfit.support.forks import no_fork

METHODS = ("holm", "bonferroni", "tukey")


def adjusted(
    table: pd.DataFrame, method: str, levels: Array, df: Array | float, alpha: float
) -> pd.DataFrame:
    """An interval excludes zero just when its p-value is below alpha.

    `levels` is the number of means among which each row is a pair. Only Tukey's method reads it.
    """
    tested = table["p_value"].notna().to_numpy()
    estimate, error, t, p = table.to_numpy()[tested, :4].T
    df = np.broadcast_to(df, len(table))[tested]
    if not tested.any():
        return table
    if method == "tukey":
        p, critical = _tukey(t, p, levels[tested], df, alpha)
    else:
        p, divisors = _holm(p, alpha) if method == "holm" else (p * len(p), np.array(len(p)))
        critical = wald.critical_value(alpha, df, divisors)
    ends = estimate - critical * error, estimate + critical * error
    table = table.copy()
    table.loc[tested, "p_value":] = np.column_stack([np.minimum(p, 1), *ends])
    return table


def _holm(p: Array, alpha: float) -> tuple[Array, Array]:
    """Also what divides alpha at each one's step. The steps end at the first that stands."""
    order, remaining = np.argsort(p), np.arange(len(p), 0, -1)
    stepped = np.maximum.accumulate(p[order] * remaining)
    divisors = np.maximum(remaining, np.count_nonzero(stepped >= alpha))
    return stepped[np.argsort(order)], divisors[np.argsort(order)]


def _tukey(t: Array, p: Array, levels: Array, df: Array, alpha: float) -> tuple[Array, Array]:
    with no_fork:
        from scipy.stats import studentized_range  # slow to import

    kinds, kind = np.unique([levels, df], axis=1, return_inverse=True)
    critical = studentized_range.isf(alpha, *kinds)[kind.ravel()] / np.sqrt(2)
    tails = studentized_range.sf(np.sqrt(2) * abs(t), levels, df)
    # Far in the tail its quadrature has no digits left, and Bonferroni's bound is sharp.
    bound = p * levels * (levels - 1) / 2
    return np.where(bound < 1e-10, bound, np.clip(tails, p, bound)), critical
