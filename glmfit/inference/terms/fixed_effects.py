"""The absorbed effects, as a table."""

import pandas as pd

from glmfit.errors import ModelError
from glmfit.inference.model import Model


def fixed_effects(model: Model) -> pd.DataFrame:
    if not model.fixed_effects:
        raise ModelError("The model absorbs no effects. Name some after a bar, as in y ~ x | firm.")
    tables = {}
    for part in model.fixed_effects:
        levels = model.spec.groups[part.grouping].names
        name = model.spec.formula.grouped.name(part.grouping)
        tables[name] = pd.DataFrame({"estimate": part.values}, levels)
    return pd.concat(tables, names=["term", "level"])
