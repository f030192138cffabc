"""Predicted curves with their bands, and the data beside them."""

import math
import textwrap

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.typing import ColorType

from glmfit.inference.estimands.curves import Effect
from glmfit.plots.drawing import axes, plain, rug
from glmfit.tables.values import label

CHARACTER, LINE, MOST_WIDTH = 0.078, 0.19, 20  # inches, for tick labels
SMALL_CHARACTER, NO_BREAK, MOST_HELD = 0.065, "\N{NO-BREAK SPACE}", 8
DASHES, MARKERS = ("-", "--", ":", "-."), "os^D"
HANDLE, MARGIN, MOST_LABEL = 0.8, 0.8, 60  # inches beside a legend's text and the axes; characters


def curves(ax: Axes | None, effect: Effect, x: str, y: str, legend: str) -> Axes:
    count, index = len(effect.curves), next(iter(effect.curves.values())).predicted.index
    is_continuous = index.dtype.kind == "f"
    width = 6.5 if is_continuous else np.clip(2.5 + 1.1 * LINE * len(index), 6.5, MOST_WIDTH)
    texts = [plain(", ".join(map(str, key)) or "Predicted") for key in effect.curves]
    texts = [textwrap.fill(text, MOST_LABEL, drop_whitespace=False) for text in texts]
    texts.append("Observed, adjusted" if is_continuous else "Observed, crude")
    columns = _legend_columns(texts, ax.bbox.width / ax.figure.dpi if ax else width - MARGIN)
    ax = axes(ax, x, y, (width, 4 + LINE * math.ceil(len(texts) / columns)))
    # A key's first part picks the colour, and any second the kind of line or marker.
    kinds = list(dict.fromkeys(key[1:] for key in effect.curves))
    colours: dict[object, ColorType] = {}
    handles = []
    for k, (name, (frame, observed)) in enumerate(effect.curves.items()):
        shift = (k - (count - 1) / 2) * 0.6 / count
        at = index.to_numpy() if is_continuous else np.arange(len(index)) + shift
        style = (DASHES if is_continuous else MARKERS)[kinds.index(name[1:])]
        colour = colours.get(name[:1])
        (line,) = ax.plot(at, frame["estimate"], style, color=colour, markersize=5, label=texts[k])
        handles.append(line)
        colour = colours[name[:1]] = line.get_color()
        if "conf_low" in frame and is_continuous:
            ax.fill_between(at, frame["conf_low"], frame["conf_high"], fc=colour, alpha=0.18)
        elif "conf_low" in frame:
            ax.vlines(at, frame["conf_low"], frame["conf_high"], color=colour)
        where = observed.index if is_continuous else at[index.isin(observed.index)] + 0.2 / count
        ax.scatter(where, observed, 16, "none", edgecolors=colour, linewidths=0.8)
    key = ax.scatter([], [], 16, "none", edgecolors="0.3", lw=0.8, label=texts[-1])
    rug(ax, effect.rug)
    ax.legend(
        handles=[*handles, key],
        title=plain(legend) if legend else None,
        frameon=False,
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
    )
    if not is_continuous:
        _level_ticks(ax, list(map(plain, index)))
    if effect.held:
        _caption(ax, "Held fixed", _held_phrases(effect.held))
    frames = [curve.predicted for curve in effect.curves.values() if "conf_low" in curve.predicted]
    if any((own["conf_low"].isna() & own["estimate"].notna()).any() for own in frames):
        _caption(ax, "Gaps", ["no interval where the standard error is unknown"])
    return ax


def _legend_columns(texts: list[str], width: float) -> int:
    """As many as fit in so many inches, up to four. Matplotlib fills each before the next."""
    sizes = HANDLE + CHARACTER * np.minimum(list(map(len, texts)), MOST_LABEL)
    for count in range(min(len(texts), 4), 1, -1):
        if sum(part.max() for part in np.array_split(sizes, count)) <= width:
            return count
    return 1


def _held_phrases(held: dict[str, object]) -> list[str]:
    def spelled(x: object) -> object:
        if isinstance(x, float | np.floating):
            return f"{x:.4g}" if abs(float(x)) < 1000 else f"{x:.0f}"
        return label(x)

    phrases = [plain(f"{name} = {spelled(x)}") for name, x in list(held.items())[:MOST_HELD]]
    return phrases + [f"{len(held) - MOST_HELD} more at typical values"] * (len(held) > MOST_HELD)


def _caption(ax: Axes, heading: str, phrases: list[str]) -> None:
    """Under the axis, and under that of any other curve that is drawn here."""
    unbroken = ", ".join(phrase.replace(" ", NO_BREAK) for phrase in phrases)
    width = max(int(ax.bbox.width / ax.figure.dpi / SMALL_CHARACTER), 30)
    text = textwrap.fill(f"{heading}: {unbroken}", width).replace(NO_BREAK, " ")
    earlier = [own for own in ax.texts if own.get_gid() == "held"]
    if text not in (own.get_text() for own in earlier):
        ax.annotate(
            text,
            (0.5, 0),
            (0, -4),
            earlier[-1] if earlier else ax.xaxis.label,
            "offset points",
            ha="center",
            va="top",
            color="0.35",
            fontsize="small",
            gid="held",
        )


def _level_ticks(ax: Axes, labels: list[str]) -> None:
    """Wrapped if that keeps them apart, or else upright, and then thinned."""
    room = ax.bbox.width / ax.figure.dpi / len(labels)
    characters = max(int(room / CHARACTER), 1)
    wrapped = [textwrap.wrap(text, characters, break_long_words=False) or [""] for text in labels]
    if all(len(lines) <= 3 and max(map(len, lines)) <= characters for lines in wrapped):
        ax.set_xticks(range(len(labels)), list(map("\n".join, wrapped)))
    else:
        step = int(np.ceil(0.85 * LINE / room))
        ax.set_xticks(range(0, len(labels), step), labels[::step], rotation=90)
    ax.set_xlim(-0.5, len(labels) - 0.5)
