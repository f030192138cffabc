"""What a summary shows after the coefficients. A new part of a model adds itself to `SECTIONS`."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from glmfit.inference.model import Model
from glmfit.inference.smooths import smooth_table
from glmfit.report.document import Facts


class Section(NamedTuple):
    """A frame, whose columns that `tidy()` also has are printed alike, and facts to go under it."""

    title: str
    frame: pd.DataFrame | None = None
    facts: Facts = ()


def absorbed(model: Model, alpha: float) -> list[Section]:
    name = model.spec.formula.grouped.name
    facts = [(name(own.grouping), f"{len(own.values):,} levels") for own in model.fixed_effects]
    return [Section("Absorbed effects", facts=facts)] if facts else []


def smooths(model: Model, alpha: float) -> list[Section]:
    if not model.smooths:
        return []
    return [Section("Smooths", smooth_table(model).drop(columns="df"))]


# Each is given the model and alpha, and gives nothing if the model has no such part.
SECTIONS: list[Callable[[Model, float], list[Section]]] = [smooths, absorbed]
