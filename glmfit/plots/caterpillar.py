"""Random effects in order of size, with their intervals."""

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from glmfit.errors import ModelError, listing
from glmfit.plots.drawing import GUIDE, axes, plain
from glmfit.support.arrays import even_sample

MOST_NAMED, MOST_DRAWN = 50, 2000


def caterpillar(
    ax: Axes | None, effects: pd.DataFrame, group: str | None, term: str | None, alpha: float
) -> Axes:
    chosen = []
    for name, given in (("group", group), ("term", term)):
        known = effects.index.unique(0).tolist()
        if given is not None and given not in known:
            raise ModelError(
                f"{name}={given!r} has no random effects. Use one of {listing(known)}."
            )
        chosen.append(known[0] if given is None else given)
        effects = effects.xs(chosen[-1])
    count = len(effects)
    ranks = np.union1d(even_sample(count, MOST_DRAWN), [0, count - 1])
    shown, is_named = effects.sort_values("estimate").iloc[ranks], count <= MOST_NAMED
    ax = axes(
        ax,
        f"Random effect: {chosen[1]} ({100 * (1 - alpha):g}% interval)",
        chosen[0] if is_named else f"{chosen[0]}, by rank",
        (5.5, max(1.2 + 0.17 * count * is_named, 3.8)),
    )
    ax.hlines(ranks + 1, shown["conf_low"], shown["conf_high"], linewidth=1 if is_named else 0.3)
    colour, size = ("C0", 4) if is_named else ("k", 1)
    ax.plot(shown["estimate"], ranks + 1, "o", color=colour, markersize=size)
    ax.axvline(0, **GUIDE)
    if is_named:
        ax.set_yticks(ranks + 1, list(map(plain, shown.index)))
    return ax
