"""Ratios and their intervals, a row for each, in bands by term."""

import math
from itertools import groupby

import numpy as np
lazy from matplotlib.axes import Axes

from glmfit.plots.drawing import GUIDE, axes, plain
from glmfit.report.paper import REFERENCE, Entry
from glmfit.support.optional import require

ROW, CHARACTER, MOST_HEIGHT = 0.25, 0.075, 60  # inches


def forest(ax: Axes | None, entries: list[Entry], label: str, unnamed: str) -> Axes:
    """Blocks, such as classes, share the rows and differ in colour. The first may be `unnamed`."""
    blocks = list(dict.fromkeys(entry.block for entry in entries))
    terms = {term: k for k, term in enumerate(dict.fromkeys(entry.term for entry in entries))}
    shown = sorted({e.reads: e for e in entries}.values(), key=lambda entry: terms[entry.term])
    row_of = {entry.reads: row for row, entry in enumerate(shown)}
    bases = {e.reads for e in entries}.difference(e.reads for e in entries if e.value != REFERENCE)
    labels = [entry.label + f" ({REFERENCE})" * (entry.reads in bases) for entry in shown]
    height = 1 + ROW * max(1, 0.7 * len(blocks)) * len(shown)
    legend = 0.8 + CHARACTER * max(map(len, blocks)) if len(blocks) > 1 else 0
    width = 4.5 + CHARACTER * max(map(len, labels)) + legend
    ax = axes(ax, label, "", (width, min(height, MOST_HEIGHT)))

    for k, block in enumerate(blocks):
        shift = (k - (len(blocks) - 1) / 2) * 0.7 / len(blocks)
        own = [entry for entry in entries if entry.block == block and entry.value != REFERENCE]
        _series(ax, own, [row_of[entry.reads] + shift for entry in own], plain(block or unnamed))
    rows = sorted(row_of[reads] for reads in bases)
    ax.plot([1] * len(rows), rows, "o", color="0.4", markerfacecolor="white", markersize=5)
    ax.axvline(1, **GUIDE | {"zorder": 1})
    for k, (_, term) in enumerate(groupby(range(len(shown)), lambda row: shown[row].term)):
        if k % 2 == 0:
            rows = list(term)
            ax.axhspan(rows[0] - 0.5, rows[-1] + 0.5, color="0.95", linewidth=0, zorder=0)

    ax.set_xscale("log")
    ax.margins(x=0.15 if ax.texts else 0.05)
    _ratio_ticks(ax)
    ax.set_yticks(range(len(shown)), list(map(plain, labels)))
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if len(blocks) > 1:
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _series(ax: Axes, entries: list[Entry], rows: list[float], name: str) -> None:
    values = [{} if isinstance(entry.value, str) else entry.value for entry in entries]
    estimate, low, high = (
        np.array([value.get(name, math.nan) for value in values])
        for name in ("estimate", "conf_low", "conf_high")
    )
    at, finite = np.array(rows), np.isfinite(estimate) & (estimate > 0)
    (points,) = ax.plot(estimate[finite], at[finite], "o", markersize=5, label=name)
    colour = points.get_color()
    ax.hlines(at[finite], low[finite], high[finite], color=colour, linewidth=1.4)
    for k in np.flatnonzero(~finite):
        reason = entries[k].value if not values[k] else "undetermined"
        text = {0: "← 0", np.inf: "∞ →"}.get(estimate[k], str(reason))
        x, side = (0.01, "left") if estimate[k] == 0 else (0.99, "right")
        ax.text(x, at[k], text, ha=side, va="center", c=colour, transform=ax.get_yaxis_transform())


def _ratio_ticks(ax: Axes) -> None:
    ticker = require("matplotlib.ticker", "Plotting")
    decades = np.ptp(np.log10(ax.get_xlim()))
    spaced = ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,), numticks=8)
    even = ticker.MaxNLocator(7, steps=[1, 2, 2.5, 5, 10])
    ax.xaxis.set_major_locator(spaced if decades > 0.8 else even)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
