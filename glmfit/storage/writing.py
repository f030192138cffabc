"""A model as records, none of which holds a training row."""

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.chunks import Source
from glmfit.design import GroupEffects
from glmfit.errors import ModelError
from glmfit.fitting.separation.cone import Cone
from glmfit.formula.encoding.columns import Encoding
from glmfit.formula.encoding.levels import Levels
from glmfit.formula.encoding.smooths import Smooth
from glmfit.formula.transforms.variable import Variable
from glmfit.inference.covariance import Covariance, Uncertainty
from glmfit.inference.covariance.pooled import Pooled
from glmfit.inference.covariance.satterthwaite import Satterthwaite
from glmfit.inference.goodness import Measures
from glmfit.inference.model import Model, TrainingAverages
from glmfit.response_models import ResponseModel
from glmfit.storage import random_effects, schema
from glmfit.storage.disclosure import without_rows
from glmfit.support.arrays import Matrix

SHORT = 100  # so many values are a summary, however few the rows


def described(
    model: Model,
    measures: Measures,
    validation: pd.DataFrame | None,
    source: Source | None = None,
) -> schema.SavedModel:
    """`source` has the training rows, unless the model was loaded."""
    model = without_rows(model, source)
    spec, recipe, most = model.spec, model.spec.recipe, max(SHORT, model.nobs // 2)
    statistics = {name: getattr(model, name) for name in schema.Statistics.__struct_fields__}
    return schema.SavedModel(
        formula=spec.formula.text,
        family=_family(model.response),
        response=schema.Response(
            **_variable(recipe.response, most), kind=spec.response.kind, labels=spec.response.labels
        ),
        variables=[
            schema.EncodedVariable(
                **_variable(variable, most),
                **_encoding(spec.encodings[v]),
                smooth=_smooth(spec.bases[v]) if v in spec.bases else None,
            )
            for v, variable in enumerate(recipe.variables)
        ],
        terms=spec.formula.terms,
        submodels=tuple((name, terms, at) for name, terms, at in spec.formula.submodels),
        offsets=[schema.Variable(**_variable(variable, most)) for variable in recipe.offsets],
        roles=recipe.roles,
        drops_missing=recipe.drops_missing,
        names=model.names.tolist(),
        coefficients=model.coefficients.tolist(),
        aliased=np.flatnonzero(model.is_aliased).tolist(),
        uncertainty=_uncertainty(model.uncertainty) if model.uncertainty else None,
        dependencies=None if model.dependencies is None else _sparse(model.dependencies),
        separation=_separation(model.cone) if model.cone else None,
        statistics=schema.Statistics(**statistics),
        measures=schema.Measures(**vars(measures)),
        notes=model.notes,
        random=random_effects.described(model.random) if model.random else None,
        averages=_averages(model.averages) if model.averages else None,
        smooths=[test[:] for test in model.smooths],
        groups=_groups(model, most) if spec.groups else None,
        cross_validation=None
        if validation is None
        else schema.Validation(**validation.reset_index().to_dict("list")),
    )


def _groups(model: Model, most: int) -> schema.Grouped:
    spec, grouped = model.spec, model.spec.formula.grouped
    return schema.Grouped(
        [schema.Variable(**_variable(variable, most)) for variable in spec.recipe.labels],
        [
            schema.Groups(labels, [part.tolist() for part in groups.parts])
            for labels, groups in zip(grouped.groupings, spec.groups, strict=True)
        ],
        grouped.absorbed,
        tuple((*term,) for term in grouped.random),
        grouped.strata,
        list(map(_effects, model.effects)),
        [
            schema.Direction(coefficients.tolist(), list(map(_effects, effects)), is_drift)
            for coefficients, effects, is_drift in model.limits
        ],
    )


def _effects(part: GroupEffects) -> schema.GroupEffects:
    unseen = None if np.isnan(part.unseen) else part.unseen
    return schema.GroupEffects(part.grouping, part.values.ravel().tolist(), part.varying, unseen)


def _averages(averages: TrainingAverages) -> schema.TrainingAverages:
    return schema.TrainingAverages(
        [x.tolist() for x in averages.shares.values()], averages.centres.tolist()
    )


def _family(response: ResponseModel) -> schema.ProbedFamily:
    probe = schema.Probe(*(values.ravel().tolist() for values in response.probe()))
    return schema.ProbedFamily(probe=probe, **response.saved()._asdict())


def _uncertainty(uncertainty: Uncertainty) -> schema.Uncertainty:
    own, blind = uncertainty.satterthwaite, uncertainty.blind
    if isinstance(own, Satterthwaite) and np.isfinite(own.unknowns):
        own = Pooled.of_clusters(own)
    arrays = [x.tolist() for x in vars(own).values() if isinstance(x, np.ndarray)] if own else []
    return schema.Uncertainty(
        _covariance(uncertainty.covariance),
        float(uncertainty.df),
        uncertainty.cov_type,
        uncertainty.description,
        _covariance(blind.directions) if blind.directions else None,
        _covariance(blind.floor) if blind.floor else None,
        schema.Satterthwaite(*arrays) if isinstance(own, Satterthwaite) else None,
        schema.Pooled(*arrays) if isinstance(own, Pooled) else None,
    )


def _variable(variable: Variable, most: int) -> dict[str, schema.Plain]:
    """More than `most` values are taken for a column of the data, and are not written."""
    expression = variable.expression
    fields: dict[str, schema.Plain] = {"text": variable.name, "columns": expression.columns}
    fields |= {"is_column": expression.is_column, "is_rowwise": variable.is_rowwise}
    if not expression.is_column and expression.source != expression.text:
        fields["source"] = expression.source
    if not variable.is_rowwise:
        return fields
    if any(_size(learned) > most for learned in variable.learned):
        raise ModelError(
            f"{variable.name} remembers more of the training data than a saved model may hold: "
            f"at most {most:,} numbers or labels at a time. Compute it as a column first."
        )
    constants = {
        name: schema.Borrowed(pairs=[*value.items()])
        if isinstance(value, dict)
        else schema.Borrowed(value)
        for name, value in variable.borrowed.items()
        if (_size([*value.items()]) / 2 if isinstance(value, dict) else _size(value)) <= most
    }
    handed = [name for name in variable.borrowed if name not in constants]
    fields |= {"learned": variable.learned, "constants": constants, "handed": handed}
    return fields | {"is_legacy": variable.is_legacy}


def _size(value: object) -> float:
    """How many values JSON would hold, or infinity if it cannot hold this."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return 1 if isinstance(value, str | int | float | np.number | None) else np.inf


def _encoding(encoding: Encoding) -> dict[str, schema.Plain]:
    if not isinstance(encoding, Levels):
        return {"basis": encoding}
    return {
        "levels": encoding.labels,
        "reference": encoding.reference,
        "contrast": encoding.contrast and schema.Contrast(*encoding.contrast),
        "is_logical": encoding.is_logical,
    }


def _smooth(basis: Smooth) -> schema.Smooth:
    splines = [
        schema.Spline(s.knots.tolist(), s.is_cyclic, s.values.tolist(), s.roughness.tolist())
        for s in basis.splines
    ]
    return schema.Smooth(basis.arguments, splines, basis.by, basis.centres.tolist())


def _covariance(covariance: Covariance) -> schema.Covariance:
    right = None if covariance.right is covariance.left else covariance.right.tolist()
    return schema.Covariance(covariance.diagonal.tolist(), covariance.left.tolist(), right)


def _separation(cone: Cone) -> schema.Separation:
    signs: schema.Plain = [None if np.isnan(s) else int(s) for s in cone.coefficient_signs]
    return schema.Separation(_sparse(cone.basis), _sparse(cone.constraints), signs)


def _sparse(matrix: Matrix) -> schema.Sparse:
    entries = sparse.coo_array(matrix)
    return schema.Sparse(entries.shape, *(x.tolist() for x in (*entries.coords, entries.data)))
