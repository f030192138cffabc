"""A model from plain lists and dicts. Nothing in them is run, imported or looked up by name,
other than among the formula's built-in functions and what the caller hands over.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.errors import LoadError
from glmfit.families import FAMILIES, LINKS, LinkedFamily, NegativeBinomial, Tweedie
from glmfit.families.multiclass import MULTICLASS
from glmfit.fitting.separation.cone import Cone
from glmfit.formula import Recipe, Response, Spec
from glmfit.formula.encoding.levels import Contrast, Levels
from glmfit.formula.parsing.syntax import Expression
from glmfit.formula.parsing.terms import Formula
from glmfit.formula.transforms.library import KNOWN
from glmfit.formula.transforms.variable import Variable, free_names
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.goodness import MEASURES
from glmfit.inference.model import Model
from glmfit.storage.writing import PLAIN_FIELDS
from glmfit.support.arrays import Array, Matrix


def from_document(
    saved: dict[str, Any], own: Mapping[str, Any]
) -> tuple[Model, dict[str, float], pd.DataFrame | None]:
    """The model, its measures of fit, and its cross-validation table."""
    spec = _spec(saved, own)
    family = _family(saved["family"], spec.response.labels, own)
    names = family.coefficient_names(spec.names)
    if names != saved["names"]:
        raise ValueError("its coefficients are not those of its formula")
    size, stored, cone = len(names), saved["covariance"], saved["separation"]
    covariance = None
    if stored:
        left = _floats(stored["left"], size, -1)
        right = left if stored["right"] is None else _floats(stored["right"], *left.shape)
        covariance = Covariance(_floats(stored["diagonal"], size), left, right)
    model = Model(
        spec=spec,
        family=family,
        coefficients=_floats(saved["coefficients"], size),
        is_aliased=np.isin(np.arange(size), saved["aliased"]),
        covariance=covariance,
        dependencies=saved["dependencies"] and _sparse(saved["dependencies"], size),
        cone=cone and Cone(_sparse(cone["basis"], size), _sparse(cone["constraints"], size)),
        notes=tuple(saved["notes"]),
        **{name: saved["statistics"][name] for name in PLAIN_FIELDS},
    )
    validation = saved["cross_validation"] and pd.DataFrame(saved["cross_validation"]).set_index(
        "alpha"
    )
    return model, {name: float(saved["measures"][name]) for name in MEASURES}, validation


def _spec(saved: dict[str, Any], own: Mapping[str, Any]) -> Spec:
    response = _variable(saved["response"], own)
    variables, offsets = (
        [_variable(v, own) for v in saved[key]] for key in ("variables", "offsets")
    )
    formula = Formula(
        saved["formula"],
        response.expression,
        tuple(variable.expression for variable in variables),
        tuple(tuple(range(len(variables))[v] for v in term) for term in saved["terms"]),
        tuple(variable.expression for variable in offsets),
    )
    encodings = [
        tuple(v["basis"])
        if "basis" in v
        else Levels(
            v["levels"],
            v["reference"],
            v["contrast"] and Contrast(**v["contrast"]),
            v["is_logical"],
        )
        for v in saved["variables"]
    ]
    recipe = Recipe(formula, response, variables, offsets, saved["roles"], saved["drops_missing"])
    return Spec(
        recipe,
        encodings,
        Response(response.name, saved["response"]["kind"], saved["response"]["labels"]),
    )


def _variable(saved: dict[str, Any], own: Mapping[str, Any]) -> Variable:
    if saved["is_column"]:
        return Variable(Expression.column(*saved["columns"]))
    expression = Expression.read(saved["text"], saved["columns"])  # checks the syntax and methods
    borrowed = {
        name: dict(constant["pairs"]) if "pairs" in constant else constant["value"]
        for name, constant in saved["constants"].items()
    }
    for name, _ in free_names(expression.tree):
        if name not in borrowed and (name in saved["handed"] or name not in KNOWN):
            borrowed[name] = _handed(name, f"its formula uses {name}", own)
    return Variable(expression, borrowed, saved["learned"], saved["is_rowwise"])


def _family(saved: dict[str, Any], classes: Any, own: Mapping[str, Any]) -> Any:
    name, link = saved["name"], saved["link"]
    if saved["own"]:
        family = _handed(name, f"its family is {name}", own)
    elif name in MULTICLASS:
        return MULTICLASS[name](link).with_classes(classes)
    elif name in FAMILIES:
        family = FAMILIES[name]
    else:
        family = Tweedie(saved["power"]) if name == "tweedie" else NegativeBinomial(saved["theta"])
    if saved["link_origin"] == "own":
        linked = LinkedFamily(family, _handed(link, f"its link is {link}", own))
    else:
        linked = LinkedFamily(family, LINKS[link] if saved["link_origin"] == "built-in" else None)
    probe = saved["probe"]
    found = linked.mean(probe["eta"]), linked.natural(probe["eta"])
    if not np.allclose(found, (probe["mean"], probe["natural"]), rtol=1e-8, equal_nan=True):
        raise LoadError(
            f"The family {name!r} and link {link!r} are not the ones that the model was fitted "
            "with: they give other means. Pass the originals."
        )
    return linked


def _handed(name: str, why: str, own: Mapping[str, Any]) -> Any:
    if name not in own:
        raise LoadError(
            f"The model cannot be loaded by itself: {why}, which is not built in, and a file never "
            f"holds code. If you trust it, hand it over: glmfit.load(path, {{{name!r}: ...}})."
        )
    return own[name]


def _floats(values: Any, *shape: int) -> Array:
    return np.array(values, float).reshape(shape)


def _sparse(saved: dict[str, Any], size: int) -> Matrix:
    if saved["shape"][1] > size or saved["shape"][0] > max(size, len(saved["values"])):
        raise ValueError("a matrix in it is too large")
    entries = np.array(saved["values"], float), (saved["rows"], saved["columns"])
    return sparse.csr_array(entries, shape=tuple(saved["shape"]))
