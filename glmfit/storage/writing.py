"""A model as plain lists and dicts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.calculus import interior_points
from glmfit.families import FAMILIES, LINKS, NegativeBinomial, Tweedie
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.transforms.variable import Variable
from glmfit.inference.model import Model
from glmfit.support.arrays import Matrix

PLAIN_FIELDS = (
    "rank", "scale", "nobs", "dropped", "n_iter", "solver", "cov_type", "clusters", "penalty",
    "alpha", "theta", "boundary",
)  # fmt: skip


def to_document(
    model: Model, measures: dict[str, float], validation: pd.DataFrame | None
) -> dict[str, Any]:
    spec, covariance = model.spec, model.covariance
    cone = model.cone and model.cone.without_redundancy()
    return {
        "formula": spec.formula.text,
        "family": _family(model.family),
        "response": {
            **_variable(spec.recipe.response),
            "kind": spec.response.kind,
            "labels": spec.response.labels,
        },
        "variables": [
            {**_variable(variable), **_encoding(encoding)}
            for variable, encoding in zip(spec.recipe.variables, spec.encodings, strict=True)
        ],
        "terms": spec.formula.terms,
        "offsets": [_variable(variable) for variable in spec.recipe.offsets],
        "roles": spec.recipe.roles,
        "drops_missing": spec.recipe.drops_missing,
        "names": model.names.tolist(),
        "coefficients": model.coefficients.tolist(),
        "aliased": np.flatnonzero(model.is_aliased).tolist(),
        "covariance": covariance
        and {
            "diagonal": covariance.diagonal.tolist(),
            "left": covariance.left.tolist(),
            "right": None if covariance.right is covariance.left else covariance.right.tolist(),
        },
        "dependencies": None if model.dependencies is None else _sparse(model.dependencies),
        "separation": cone
        and {"basis": _sparse(cone.basis), "constraints": _sparse(cone.constraints)},
        "statistics": {name: getattr(model, name) for name in PLAIN_FIELDS},
        "measures": measures,
        "notes": model.notes,
        "cross_validation": None
        if validation is None
        else validation.reset_index().to_dict("list"),
    }


def _family(linked: Any) -> dict[str, Any]:
    family, link = linked.family, linked.link
    described: dict[str, Any] = {"name": family.name, "own": False, "link": link.name}
    if type(family) is NegativeBinomial:
        described["theta"] = family.theta
    elif type(family) is Tweedie:
        described["power"] = family.power
    elif not linked.classes and family is not FAMILIES.get(family.name):
        described["own"] = True
    if linked.classes:
        return described
    # So that loading can tell whether it was handed the same family and link.
    eta = interior_points(linked.domain, [-1.0, 0.3, 2.0])
    probes = {"mean": linked.mean(eta).tolist(), "natural": linked.natural(eta).tolist()}
    origin = (
        "derived"
        if linked.given_link is None
        else "built-in"
        if link is LINKS.get(link.name)
        else "own"
    )
    return {**described, "link_origin": origin, "probe": {"eta": eta.tolist(), **probes}}


def _variable(variable: Variable) -> dict[str, Any]:
    constants = {name: _constant(value) for name, value in variable.borrowed.items()}
    return {
        "text": variable.name,
        "columns": variable.expression.columns,
        "is_column": variable.expression.is_column,
        "learned": variable.learned,
        "is_rowwise": variable.is_rowwise,
        "constants": {name: value for name, value in constants.items() if value is not None},
        "handed": [name for name, value in constants.items() if value is None],
    }


def _constant(value: Any) -> dict[str, Any] | None:
    """None for what must be handed to `load`."""
    plain = list(map(list, value.items())) if isinstance(value, dict) else value
    return {"pairs" if isinstance(value, dict) else "value": plain} if _is_plain(plain) else None


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, list)
        else isinstance(value, str | int | float | None)
    )


def _encoding(encoding: Levels | tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(encoding, Levels):
        return {"basis": encoding}
    return {
        "levels": encoding.labels,
        "reference": encoding.reference,
        "contrast": encoding.contrast and encoding.contrast._asdict(),
        "is_logical": encoding.is_logical,
    }


def _sparse(matrix: Matrix) -> dict[str, Any]:
    entries = sparse.coo_array(matrix)
    return {
        "shape": list(map(int, entries.shape)),
        "rows": entries.row.tolist(),
        "columns": entries.col.tolist(),
        "values": entries.data.tolist(),
    }
