"""One or several fits side by side, as a table for a paper."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from glmfit.report.document import Document, number

STARS = (0.05, 0.01, 0.001)
MEASURES = {"nobs": "Observations", "llf": "Log-likelihood", "deviance": "Deviance", "aic": "AIC"}


def side_by_side(
    columns: Mapping[str, tuple[pd.DataFrame, Mapping[str, float]]],
    intervals: bool,
    stars: bool,
    decimals: int,
    labels: Mapping[str, str],
    note: str,
) -> Document:
    """Each column is a tidy table of coefficients and the measures of its fit."""

    def spelled(value: float) -> str:
        plain = value == 0 or 10.0**-decimals <= abs(value) < 1e7
        return f"{value:.{decimals}f}" if plain else number(value, decimals)

    def cells(row: Mapping[str, float] | None) -> tuple[str, str]:
        if row is None:
            return "", ""
        estimate = spelled(row["estimate"])
        if np.isnan(row.get("std_error", np.nan)):
            return estimate, ""
        estimate += "*" * sum(row["p_value"] < level for level in STARS) * stars
        if intervals:
            return estimate, f"[{spelled(row['conf_low'])}, {spelled(row['conf_high'])}]"
        return estimate, f"({spelled(row['std_error'])})"

    tables = [
        dict(zip(table.index, table.to_dict("records"), strict=True))
        for table, _ in columns.values()
    ]
    rows = []
    for term in dict.fromkeys(term for table in tables for term in table):
        estimates, below = zip(*(cells(table.get(term)) for table in tables), strict=True)
        rows += [[labels.get(term, term), *estimates], *[["", *below]] * any(below)]
    for name, title in MEASURES.items():
        values = [measures[name] for _, measures in columns.values()]
        if np.isfinite(values).any():
            spec = ",.0f" if name == "nobs" else ",.1f"
            rows.append([title, *(format(v, spec) if np.isfinite(v) else "" for v in values)])
    legend = " " + ", ".join(f"{'*' * k}p<{level}" for k, level in enumerate(STARS, 1)) + "."
    return Document("", ["", *columns], rows, notes=[note + legend * stars])
