"""What a summary shows after the coefficients. A new part of a model adds itself to `SECTIONS`."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from glmfit.inference.model import Model
from glmfit.report.document import Facts


class Section(NamedTuple):
    """A frame, whose columns that `tidy()` also has are printed alike, and facts to go under it."""

    title: str
    frame: pd.DataFrame | None = None
    facts: Facts = ()


# Each is given the model and alpha, and gives nothing if the model has no such part.
SECTIONS: list[Callable[[Model, float], list[Section]]] = []
