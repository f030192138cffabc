"""A smooth's values drawn as curves with bands, or as a surface."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from glmfit.errors import ModelError
from glmfit.plots import drawing
from glmfit.support.arrays import Array


def draw(ax: Axes | None, frames: Mapping[str, pd.DataFrame], points: Mapping[str, Array]) -> Axes:
    """Each frame is indexed by the arguments. Several are the copies of one smooth.

    `points` are the arguments in some rows, for a rug.
    """
    (name, frame), *others = frames.items()
    if frame.index.nlevels == 1:
        label = "Effect on the linear predictor" if others else name
        return _curves(drawing.axes(ax, str(frame.index.name), label), frames, points)
    if others:
        raise ModelError(f"Surfaces cannot be drawn over one another. Name one, such as {name!r}.")
    return _surface(ax, frame, name, points.get(name))


def _curves(ax: Axes, frames: Mapping[str, pd.DataFrame], points: Mapping[str, Array]) -> Axes:
    for name, frame in frames.items():
        (line,) = ax.plot(frame.index, frame["estimate"], label=drawing.plain(name))
        band = frame["conf_low"], frame["conf_high"]
        ax.fill_between(frame.index, *band, facecolor=line.get_color(), alpha=0.18)
        if name in points:
            drawing.rug(ax, points[name][:, 0], line.get_color() if len(frames) > 1 else "0.3")
    ax.axhline(0, **drawing.GUIDE)
    if len(frames) > 1:
        ax.legend(frameon=False)
    return ax


def _surface(ax: Axes | None, frame: pd.DataFrame, name: str, points: Array | None) -> Axes:
    """Dotted where the interval includes 0."""
    across, up = map(str, frame.index.names)
    ax = drawing.axes(ax, across, up)
    values, low, high = (frame[each].unstack(0) for each in ("estimate", "conf_low", "conf_high"))
    grid, most = (values.columns, values.index), abs(frame["estimate"]).max()
    filled = ax.contourf(*grid, values, 12, cmap="RdBu_r", vmin=-most, vmax=most)
    ax.contourf(*grid, np.minimum(-low, high), [0, np.inf], colors="none", hatches=[".."])
    if points is not None:
        ax.scatter(points[:, 0], points[:, 1], 9, "white", edgecolors="0.15", linewidths=0.6)
        ax.set(xlim=values.columns[[0, -1]], ylim=values.index[[0, -1]])
    ax.figure.colorbar(filled, ax=ax, label=drawing.plain(f"{name}, dotted where it may be 0"))
    return ax
