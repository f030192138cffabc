"""What a summary shows after the coefficients. A new part of a model adds itself to `SECTIONS`."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from glmfit.formula import Spec
from glmfit.inference.model import Model
from glmfit.inference.terms.random_effects import residual_deviation, variance_components
from glmfit.inference.terms.smooths import smooth_table
from glmfit.report.document import Facts

RESIDUAL = ("Residual", "sd")


class Section(NamedTuple):
    """A frame, whose columns that `tidy()` also has are printed alike, and facts to go under it."""

    title: str
    frame: pd.DataFrame | None = None
    facts: Facts = ()


def absorbed(model: Model, alpha: float) -> list[Section]:
    facts = [_levels(model.spec, own.grouping) for own in model.fixed_effects]
    return [Section("Absorbed effects", facts=facts)] if facts else []


def smooths(model: Model, alpha: float) -> list[Section]:
    if not model.smooths:
        return []
    return [Section("Smooths", smooth_table(model).drop(columns="df"))]


def random_terms(model: Model, alpha: float) -> list[Section]:
    if (random := model.random) is None:
        return []
    spec, method = model.spec, str(random.method).replace("Laplace", "ML")
    frame = variance_components(model, alpha)
    if random.nodes > 1:
        method += f", by adaptive quadrature on {random.nodes} nodes"
    elif not (model.response.is_canonical and model.response.has_constant_information):
        method += ", by Laplace's approximation"
    else:
        method += ", with Satterthwaite's t"
        if model.response.estimates_dispersion:
            frame.loc[RESIDUAL, :] = residual_deviation(model, alpha)
    counts = [", ".join(_levels(spec, g)) for g in range(len(spec.groups))]
    facts = [("Groups", "; ".join(counts)), ("Method", method)]
    if any(own.is_singular for own in random.components):
        facts.append(("Singular", "the best estimate is a variance of 0 or a correlation of ±1"))
    return [Section("Random effects", frame, facts)]


def _levels(spec: Spec, grouping: int) -> tuple[str, str]:
    return spec.formula.grouped.name(grouping), f"{len(spec.groups[grouping]):,} levels"


# Each is given the model and alpha, and gives nothing if the model has no such part.
SECTIONS: list[Callable[[Model, float], list[Section]]] = [smooths, random_terms, absorbed]
