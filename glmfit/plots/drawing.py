"""Frames drawn with matplotlib. Nothing here knows a model."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.typing import ColorType

from glmfit.support.arrays import Array, even_sample
from glmfit.support.optional import require


class LineStyle(TypedDict):
    color: str
    linewidth: float
    linestyle: str
    zorder: int


GUIDE: LineStyle = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
MOST_LABELLED_PATHS = 10


def plain(text: object) -> str:
    """Text that matplotlib takes neither for mathematics nor for a hidden legend entry."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def axes(ax: Axes | None, x: str, y: str, size: tuple[float, float] = (5.5, 3.8)) -> Axes:
    if ax is None:
        _, ax = require("matplotlib.pyplot", "Plotting").subplots(
            figsize=size, layout="constrained"
        )
    assert ax is not None
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plain(x), ylabel=plain(y))
    return ax


def rug(ax: Axes, x: Array, colour: ColorType = "0.3") -> None:
    ax.vlines(x, 0, 0.02, colour, lw=0.5, alpha=0.5, transform=ax.get_xaxis_transform())


def roc(ax: Axes | None, curve: pd.DataFrame, label: str) -> Axes:
    ax = axes(ax, "False positive rate", "True positive rate", (4.2, 4.2))
    curve = curve.iloc[np.r_[0, even_sample(len(curve), 5000), -1]]
    ax.plot(curve["false_positive_rate"], curve["true_positive_rate"], label=plain(label))
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    ax.legend(loc="lower right", frameon=False)
    return ax


def calibration(ax: Axes | None, table: pd.DataFrame, what: str, label: str) -> Axes:
    ax = axes(
        ax, f"Predicted {what}", f"Observed {what}".replace("probability", "share"), (4.2, 4.2)
    )
    (line,) = ax.plot(
        table["predicted"], table["observed"], "o-", markersize=4, linewidth=1, label=plain(label)
    )
    if "conf_low" in table:
        ends = table["conf_low"], table["conf_high"]
        ax.vlines(table["predicted"], *ends, color=line.get_color(), alpha=0.4, linewidth=1)
    ax.axline((table["predicted"].iloc[0],) * 2, slope=1, **GUIDE)
    if label:
        ax.legend(frameon=False)
    return ax


def lift(ax: Axes | None, table: pd.DataFrame, what: str) -> Axes:
    bins = f"Bins of about equal {table.columns[1]}, by predicted {what}"
    ax = axes(ax, bins, what.capitalize())
    ax.bar(table.index, table["observed"], color="C0", alpha=0.5, label="Observed")
    ax.plot(table.index, table["predicted"], "o-", color="C1", markersize=4, label="Predicted")
    ax.axhline(table["actual"].sum() / table.iloc[:, 1].sum(), **GUIDE, label="All rows")
    ax.set_xticks(table.index[:: 1 + len(table) // 21])
    ax.legend(frameon=False)
    return ax


def _dots(ax: Axes, x: Array, y: Array, sizes: Array | float = 12) -> None:
    ax.scatter(
        x, y, s=sizes, alpha=0.6 if len(x) < 2000 else 0.25, linewidths=0, rasterized=len(x) > 2000
    )


def residuals(
    ax: Axes | None, fitted: Array, values: Array, trend: pd.DataFrame, label: str
) -> Axes:
    ax = axes(ax, "Fitted mean", label)
    _dots(ax, fitted, values)
    ax.plot(trend["predicted"], trend["observed"], color="C3", linewidth=1.2, label="Binned mean")
    ax.axhline(0, **GUIDE)
    ax.legend(frameon=False)
    return ax


def quantiles(ax: Axes | None, normal: Array, values: Array, label: str) -> Axes:
    ax = axes(ax, "Normal quantile", label, (4.2, 4.2))
    _dots(ax, normal, values)
    ax.axline((0, 0), slope=1, **GUIDE)
    return ax


def leverage(ax: Axes | None, hat: Array, values: Array, cooks: Array) -> Axes:
    ax = axes(ax, "Leverage (area shows Cook's distance)", "Standardized Pearson residual")
    _dots(ax, hat, values, 6 + 200 * np.nan_to_num(cooks / (np.nanmax(cooks) or 1)))
    ax.axhline(0, **GUIDE)
    return ax


def rootogram(ax: Axes | None, table: pd.DataFrame, name: str) -> Axes:
    ax, roots = axes(ax, name, "Square root of frequency"), table**0.5
    bottom = roots["expected"] - roots["observed"]
    ax.bar(table.index, roots["observed"], bottom=bottom, color="C0", alpha=0.5, label="Observed")
    ax.plot(table.index, roots["expected"], "o-", color="C1", markersize=3, label="Expected")
    ax.axhline(0, **GUIDE)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def convergence(ax: Axes | None, gaps: pd.Series, solver: str) -> Axes:
    ax = axes(ax, "Iteration", "Log-likelihood still to gain")
    gaps = gaps[gaps > 0]
    ax.plot(gaps.index, gaps, "o-" if len(gaps) < 40 else "-", markersize=4, label=solver)
    if len(gaps):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def paths(ax: Axes | None, coefficients: pd.DataFrame) -> Axes:
    """A line for each column, over the index of alphas. The largest are named."""
    ax = axes(ax, "Penalty, alpha", "Standardized coefficient", (6.5, 3.8))
    sizes = coefficients.abs().max()
    named = sizes[sizes > 0].nlargest(MOST_LABELLED_PATHS).index
    ax.plot(coefficients.loc[:, sizes > 0].drop(columns=named), color="0.8", linewidth=0.6)
    for name in named:
        ax.plot(coefficients[name], label=plain(name))
    ax.axhline(0, **GUIDE)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    if len(named):
        ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    return ax


def cross_validation(ax: Axes | None, table: pd.DataFrame, marks: Mapping[str, float]) -> Axes:
    ax = axes(ax, "Penalty, alpha", "Held-out deviance per row")
    mean, error = table["deviance"], table["std_error"]
    (line,) = ax.plot(mean)
    ax.fill_between(
        table.index, mean - error, mean + error, color=line.get_color(), alpha=0.18, linewidth=0
    )
    for style, (name, alpha) in zip(("--", ":"), marks.items(), strict=True):
        ax.axvline(alpha, color="0.3", linewidth=1, linestyle=style, label=name)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    ax.legend(frameon=False)
    return ax
