"""Random effects as records, and back. Arrays are flat, and the formula gives their shapes."""

from dataclasses import replace
from math import prod

import numpy as np

from glmfit.fitting.marginal import RandomEffects, VarianceComponent
from glmfit.inference.covariance.mixed import uncertainty_given
from glmfit.inference.model import Model
from glmfit.storage import schema
from glmfit.support.arrays import Array


def described(random: RandomEffects) -> schema.RandomEffects:
    spread = random.covariance_errors
    return schema.RandomEffects(
        [schema.VarianceComponent(*map(_flat, component)) for component in random.components],
        random.method,
        random.nodes,
        random.dispersion,
        _flat(random.dispersion_errors),
        random.parameters,
        _flat(random.coefficient_errors),
        None if spread is None else _flat(spread),
    )


def restored(saved: schema.RandomEffects, model: Model) -> Model:
    """The model, with these."""
    spec, size = model.spec, len(model.coefficients)
    terms, count = spec.formula.grouped.random, len(saved.dispersion_errors)
    schema.require(0 < len(terms) == len(saved.components), "a random term is missing")
    places = [(own.grouping, own.varying) for own in model.effects]
    schema.require(places == [(t.grouping, k) for k, t in enumerate(terms)], "modes are missing")
    widths = [len(model.response.effect_names(columns.names)) for columns in spec.varying]
    components = []
    for term, width, own in zip(terms, widths, saved.components, strict=True):
        levels = len(spec.groups[term.grouping])
        shared = sum(w for t, w in zip(terms, widths, strict=True) if t.grouping == term.grouping)
        components.append(
            VarianceComponent(
                _shaped(own.root, width, shared),
                _shaped(own.errors, count, width, width),
                _shaped(own.resolution, width),
                _shaped(own.mean_variance, 2 + count),
                _shaped(own.conditional_roots, levels, width, shared),
                _shaped(own.sensitivities, levels, width, size),
            )
        )
    spread = saved.covariance_errors
    random = RandomEffects(
        tuple(components),
        saved.method,
        saved.nodes,
        saved.dispersion,
        np.array(saved.dispersion_errors),
        saved.parameters,
        _shaped(saved.coefficient_errors, count, size),
        None if spread is None else _shaped(spread, count, size, size),
    )
    covariance = model.require_uncertainty("Random effects").covariance
    return replace(model, random=random, uncertainty=uncertainty_given(covariance, random))


def _flat(values: Array) -> list[float]:
    return values.ravel().tolist()


def _shaped(values: list[float], *shape: int) -> Array:
    schema.require(len(values) == prod(shape), "the random effects do not match their terms")
    return np.reshape(values, shape)
