"""A model from its records. Nothing in them is run, imported or looked up by name, other than
among the formula's built-in functions and what the caller hands over.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict, astuple
from scipy import sparse

from glmfit import response_models
from glmfit.design import Direction, GroupEffects
from glmfit.errors import LoadError
from glmfit.fitting.separation.cone import Cone
from glmfit.formula import Recipe, Response, Spec
from glmfit.formula.encoding.average import open_factors
from glmfit.formula.encoding.columns import Encoding
from glmfit.formula.encoding.groups import Groups
from glmfit.formula.encoding.levels import Contrast, Levels
from glmfit.formula.encoding.smooths import Smooth
from glmfit.formula.encoding.splines import Spline
from glmfit.formula.parsing.groupings import Grouped, RandomTerm
from glmfit.formula.parsing.syntax import Expression
from glmfit.formula.parsing.terms import Formula, Submodel
from glmfit.formula.transforms.legacy import is_one_membership
from glmfit.formula.transforms.library import KNOWN
from glmfit.formula.transforms.variable import Variable, free_names
from glmfit.inference.covariance import Covariance, Uncertainty
from glmfit.inference.covariance.pooled import Pooled
from glmfit.inference.covariance.satterthwaite import Satterthwaite
from glmfit.inference.covariance.uncertainty import Blind
from glmfit.inference.goodness import Measures
from glmfit.inference.hypotheses.smooth_terms import SmoothTest
from glmfit.inference.model import Model, TrainingAverages
from glmfit.response_models import ResponseModel, SavedForm
from glmfit.response_models.conditional import Conditional
from glmfit.storage import random_effects, schema
from glmfit.storage.schema import require
from glmfit.support.arrays import Matrix

type Own = Mapping[str, Any]  # the caller's functions, constants, family and link


def restored(saved: schema.SavedModel, own: Own) -> tuple[Model, Measures, pd.DataFrame | None]:
    """The model, its measures of fit, and its cross-validation table."""
    spec = _spec(saved, own)
    response = _response_model(saved, own)
    require(response.further == tuple(s[0] for s in saved.submodels), "a formula is amiss")
    response = response if spec.formula.grouped.strata is None else Conditional(response)
    require(response.kind == spec.response.kind, "its family has another response")
    names = response.coefficient_names(spec.names)
    require(_bare(names) == _bare(saved.names), "its formula gives other names")
    require(len(saved.smooths) == len(spec.smooths), "its formula gives other smooths")
    if saved.dependencies:
        require(saved.dependencies.holds_directions(len(spec.names)), "a dependency is amiss")
    groups = saved.groups or schema.Grouped()
    model = Model(
        spec=spec,
        response=response,
        coefficients=np.array(saved.coefficients),
        is_aliased=np.isin(np.arange(len(saved.names)), saved.aliased),
        uncertainty=_uncertainty(saved.uncertainty) if saved.uncertainty else None,
        dependencies=_sparse(saved.dependencies) if saved.dependencies else None,
        cone=_cone(saved.separation) if saved.separation else None,
        notes=saved.notes,
        smooths=tuple(map(SmoothTest._make, saved.smooths)),
        effects=tuple(_effects(part, spec, response.effect_shape) for part in groups.effects),
        limits=tuple(
            Direction(
                np.array(x.coefficients), tuple(_effects(y, spec) for y in x.effects), x.is_drift
            )
            for x in groups.limits
        ),
        averages=_averages(saved.averages, spec) if saved.averages else None,
        **asdict(saved.statistics),
    )
    _note_matches(model)
    model = random_effects.restored(saved.random, model) if saved.random else model
    table = saved.cross_validation
    return (
        model,
        Measures(**asdict(saved.measures)),
        table and pd.DataFrame(asdict(table)).set_index("alpha"),
    )


def _note_matches(model: Model) -> None:
    """Version 1 does not name its pandas, but a test that never matched would be aliased."""
    terms, aliased = model.spec.columns.terms, model.column[model.is_aliased]
    for v, variable in enumerate(model.spec.recipe.variables):
        if variable.is_legacy and () in terms and (at := terms.get((v,))):
            is_estimated = not ((at.start <= aliased) & (aliased < at.stop)).any()
            variable.has_matched = is_estimated and is_one_membership(variable.expression.tree)


def _bare(names: Sequence[str]) -> list[str]:
    """Version 1 did not put I() around a column that is named as another coefficient is."""
    return [name.replace("I(", "").replace("`", "").rstrip(")") for name in names]


def _averages(saved: schema.TrainingAverages, spec: Spec) -> TrainingAverages:
    factors = open_factors(spec)
    sizes = [len(spec.levels(v).labels) for v in factors]
    require(list(map(len, saved.shares)) == sizes, "its shares do not match its levels")
    require(len(saved.centres) == len(spec.columns.terms), "its centres do not match its terms")
    shares = dict(zip(factors, map(np.array, saved.shares), strict=True))
    return TrainingAverages(shares, np.array(saved.centres))


def _spec(saved: schema.SavedModel, own: Own) -> Spec:
    widths = [variable.least_width for variable in saved.variables]
    # Before they are expanded, which could take far more memory than the file does.
    least = sum(prod(widths[v] for v in term) for term in saved.every_term if term)
    require(least <= len(saved.names), "its terms have more columns than it has coefficients")
    response = _variable(saved.response, own)
    variables = [_variable(variable, own) for variable in saved.variables]
    offsets = [_variable(variable, own) for variable in saved.offsets]
    groups = saved.groups or schema.Grouped()
    labels = [_variable(variable, own) for variable in groups.labels]
    grouped = Grouped(
        tuple(variable.expression for variable in labels),
        tuple(grouping.labels for grouping in groups.groupings),
        groups.absorbed,
        tuple(map(RandomTerm._make, groups.random)),
        groups.strata,
    )
    formula = Formula(
        saved.formula,
        response.expression,
        tuple(variable.expression for variable in variables),
        saved.terms,
        tuple(variable.expression for variable in offsets),
        grouped,
        tuple(map(Submodel._make, saved.submodels)),
    )
    return Spec(
        Recipe(formula, response, variables, offsets, saved.roles, saved.drops_missing, labels),
        list(map(_encoding, saved.variables)),
        Response(response.name, saved.response.kind, saved.response.labels),
        [Groups.of(g.levels, [labels[k].name for k in g.labels]) for g in groups.groupings],
        {
            v: _smooth(variable.smooth)
            for v, variable in enumerate(saved.variables)
            if variable.smooth
        },
    )


def _smooth(saved: schema.Smooth) -> Smooth:
    splines = tuple(
        Spline(np.array(s.knots), s.is_cyclic, np.array(s.values), np.array(s.roughness))
        for s in saved.splines
    )
    return Smooth(saved.arguments, splines, saved.by, np.array(saved.centres))


def _effects(saved: schema.GroupEffects, spec: Spec, each: tuple[int, ...] = ()) -> GroupEffects:
    width = () if saved.varying is None else (len(spec.varying[saved.varying].names), *each)
    shape = (len(spec.groups[saved.grouping]), *width)
    require(0 < len(saved.values) == prod(shape), "the effects do not match their groups")
    unseen = np.nan if saved.unseen is None else saved.unseen
    return GroupEffects(saved.grouping, np.reshape(saved.values, shape), saved.varying, unseen)


def _variable(saved: schema.Variable, own: Own) -> Variable:
    if saved.is_column:
        return Variable(replace(Expression.column(*saved.columns), text=saved.text))
    # Reading checks the syntax and methods.
    expression = replace(
        Expression.read(saved.source or saved.text, saved.columns), text=saved.text
    )
    require(expression.columns, f"{saved.text} uses no column")
    if not saved.is_rowwise:  # it is never computed again
        return Variable(expression, is_rowwise=False)
    borrowed = {
        name: constant.value if constant.pairs is None else dict(constant.pairs)
        for name, constant in saved.constants.items()
    }
    for name, _ in free_names(expression.tree):
        if name not in borrowed and (name in saved.handed or name not in KNOWN):
            borrowed[name] = _handed(name, f"its formula uses {name}", own)
    return Variable(expression, borrowed, saved.learned, is_legacy=saved.is_legacy)


def _encoding(saved: schema.EncodedVariable) -> Encoding:
    if saved.levels is None:
        return saved.basis
    contrast = Contrast(**asdict(saved.contrast)) if saved.contrast else None
    return Levels(saved.levels, saved.reference, contrast, saved.is_logical)


def _response_model(model: schema.SavedModel, own: Own) -> ResponseModel:
    saved = model.family
    form = SavedForm(*(getattr(saved, name) for name in SavedForm._fields))
    response = response_models.restored(
        form, lambda name, part: _handed(name, f"its {part} is {name}", own), bool(model.submodels)
    ).with_labels(model.response.labels)
    _, values = response.probe(np.array(saved.probe.eta))
    if values.size != len(saved.probe.values) or not np.allclose(
        values.ravel(), saved.probe.values, rtol=1e-8, equal_nan=True
    ):
        raise LoadError(
            f"The family {saved.name!r} and link {saved.link!r} are not the ones that the model "
            "was fitted with: they give other means. Pass the originals."
        )
    return response


def _uncertainty(saved: schema.Uncertainty) -> Uncertainty:
    blind = Blind(*(_covariance(part) if part else None for part in (saved.blind, saved.floor)))
    covariance = _covariance(saved.covariance)
    own, kind = (saved.pooled, Pooled) if saved.pooled else (saved.satterthwaite, Satterthwaite)
    arrays: list[Any] = list(map(np.array, astuple(own))) if own else []
    own_df = kind(*arrays) if own else None
    return Uncertainty(covariance, saved.df, saved.cov_type, saved.description, blind, own_df)


def _handed(name: str, why: str, own: Own) -> Any:
    if name not in own:
        raise LoadError(
            f"The model cannot be loaded by itself: {why}, which is not built in, and a file never "
            f"holds code. If you trust it, hand it over: glmfit.load(path, {{{name!r}: ...}})."
        )
    return own[name]


def _covariance(saved: schema.Covariance) -> Covariance:
    left = np.array(saved.left) if saved.left else np.zeros((0, 0))
    right = np.array(saved.right) if saved.right else left
    return Covariance(np.array(saved.diagonal), left, right)


def _cone(saved: schema.Separation) -> Cone:
    signs = None if saved.signs is None else np.array(saved.signs, float)
    return Cone(_sparse(saved.basis), _sparse(saved.constraints), signs)


def _sparse(saved: schema.Sparse) -> Matrix:
    matrix = sparse.csr_array((saved.values, (saved.rows, saved.columns)), saved.shape, float)
    matrix.eliminate_zeros()
    return matrix
