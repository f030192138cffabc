"""Whether two fits can be compared by their likelihoods."""

from dataclasses import replace

import numpy as np

from glmfit.chunks import Memory
from glmfit.data import Training
from glmfit.data.training import InMemory, joined
from glmfit.design import Rows
from glmfit.errors import DataError, ModelError
from glmfit.fitting import Estimate
from glmfit.fitting.rank import least_squares
from glmfit.inference.model import Model

type FitParts = tuple[Model, Training, Estimate]


def check_nested(small: FitParts, large: FitParts) -> None:
    (a, a_data, _), (b, b_data, _) = small, large
    is_limit = a.response.name == b.response.limit and "theta" in b.constants
    is_within = is_limit or _family(a) == _family(b)
    if not is_within or not a.response.link.agrees_with(b.response.link):
        raise ModelError(
            "The fits differ in family or link, so they are not nested. Compare their AIC."
        )
    if _strata(a) != _strata(b):
        raise ModelError("The fits condition on different sets. Give both the same strata().")
    if not _same_rows(a_data, b_data):
        raise DataError(
            f"The fits do not use the same rows, responses and weights ({a.nobs:,} and {b.nobs:,} "
            "rows). Drop the rows with missing values first, and fit both to what is left."
        )
    if a.parameters == b.parameters or not _spans(large, small):
        raise ModelError(
            f"{a.spec.formula.text!r} is not nested in {b.spec.formula.text!r} as a smaller model, "
            "so a likelihood-ratio test does not apply. Compare their AIC."
        )


def _family(model: Model) -> tuple[object, ...]:
    response = model.response
    constants = response.constants.items()
    return response.name, {name: v for name, v in constants if name not in response.estimated}


def _same_rows(a: Training, b: Training) -> bool:
    if not (isinstance(a, InMemory) and isinstance(b, InMemory)):
        return a.source.count == b.source.count and np.allclose(
            a.source.totals[:4], b.source.totals[:4], rtol=1e-10, atol=0
        )
    first, second = a.source.rows, b.source.rows
    return np.array_equal(first.t, second.t) and np.array_equal(first.weights, second.weights)


def _spans(large: FitParts, small: FitParts) -> bool:
    """Whether the large model can reproduce a random linear predictor of the small one."""
    (a, a_data, a_fit), (b, b_data, b_fit) = small, large
    if not (isinstance(a_data, InMemory) and isinstance(b_data, InMemory)):
        return _has_terms_of(b, a)
    if a.spec.formula.grouped.spans_intercept or b.fixed_effects or b.response.further:
        return _has_terms_of(b, a)  # the columns are not the whole of the models
    own, design = a_fit.likelihood.design.single, b_fit.likelihood.design.single
    z = own.spread(np.random.default_rng(0).uniform(1, 2, own.size))
    eta = joined(a_data.source, lambda rows: {"": own.block(rows).times(z) + rows.offsets})[""]
    rows = b_data.source.rows
    source = Memory(replace(rows, y=eta - rows.offsets))
    z = design.spread(least_squares(design, source, lambda rows: rows.y, lambda rows: rows.repeats))

    def squares(rows: Rows) -> tuple[float, float]:
        return rows.repeats @ (rows.y - design.block(rows).times(z)) ** 2, rows.repeats @ rows.y**2

    left, total = source.total(squares)
    return bool(left <= 1e-14 * total)


def _has_terms_of(large: Model, small: Model) -> bool:
    """By the formulas alone. An absorbed grouping contains the terms in its own labels."""
    lacking = _terms(small) - _terms(large) | _absorbed(small)
    is_absorbed = all(any(term <= own for own in _absorbed(large)) for term in lacking)
    return is_absorbed and _offsets(small) == _offsets(large)


def _terms(model: Model) -> set[frozenset[object]]:
    formula = model.spec.formula
    parts = [((), formula.terms), *(((own.parameter,), own.terms) for own in formula.submodels)]
    found = {
        frozenset([*tag, *(formula.variables[v] for v in term)])
        for tag, terms in parts
        for term in terms
    }
    return found | {frozenset([name]) for name in model.response.estimated}


def _absorbed(model: Model) -> set[frozenset[object]]:
    grouped = model.spec.formula.grouped
    return {frozenset(grouped.labels[k] for k in grouped.groupings[g]) for g in grouped.absorbed}


def _strata(model: Model) -> str | None:
    grouped = model.spec.formula.grouped
    return None if grouped.strata is None else grouped.name(grouped.strata)


def _offsets(model: Model) -> tuple[object, ...]:
    roles, formula = model.spec.recipe.roles, model.spec.formula
    owners = {k: own.parameter for own in formula.submodels for k in own.offsets}
    offsets = {(owners.get(k), offset) for k, offset in enumerate(formula.offsets)}
    return offsets, roles.get("offset"), roles.get("exposure")
