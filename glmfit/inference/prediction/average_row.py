"""What predictions may ask about the average training row. It is found only when they do."""

from dataclasses import replace

import numpy as np

from glmfit.design import Rows, with_effects
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.formula import Table
from glmfit.formula.encoding.average import averaging, level_weights, open_factors
from glmfit.inference.model import Model, TrainingAverages
from glmfit.inference.prediction.exposure import volume_of
from glmfit.inference.prediction.grouped import predictor_for
from glmfit.inference.prediction.predictor import Predictor
from glmfit.support.arrays import Array, Label

GROUPS, CONSTANT = "(groups)", "(constant)"


def with_averages(model: Model, estimate: Estimate) -> Model:
    spec, design, likelihood = model.spec, model.design, estimate.likelihood

    def sums(rows: Rows) -> tuple[tuple[Array, ...], tuple[Array, ...], Array, float]:
        volume = volume_of(rows, model.response)
        repeats = np.ones(rows.count) if rows.frequency is None else rows.frequency
        return (
            level_weights(spec, rows, volume * (likelihood.weights(rows) > 0)),
            level_weights(spec, rows, volume),
            design.cells.of(rows).transposed(repeats),
            repeats.sum(),
        )

    # Rows that separation has removed are left out, or one empty level would make all infinite.
    finite, everything, cells, count = likelihood.data.total(sums)
    weights = [own if own.any() else full for own, full in zip(finite, everything, strict=True)]
    shares = {v: w / w.sum() for v, w in zip(open_factors(spec), weights, strict=True)}
    centres = np.zeros(len(spec.columns.terms))
    has_intercept = spec.layout.intercept is not None or spec.formula.grouped.spans_intercept
    if has_intercept and _has_terms(model):
        means = design.to_model @ design.collect(cells) / count * model.coefficients
        centres[:] = [means[at].sum() for at in spec.columns.terms.values()]
    return replace(model, averages=TrainingAverages(shares, centres))


def averaging_predictor(model: Model, estimate: Estimate | None) -> Predictor:
    """One to which every level is known."""
    shares = _required(model, "unseen='average'").shares
    return predictor_for(replace(model, spec=averaging(model.spec, shares)), estimate, True)


def term_shares(
    model: Model, predictor: Predictor, table: Table, unseen: str
) -> dict[Label, Array]:
    """R's `type = "terms"`: centred on the training rows if there is an intercept.

    A term with an infinite estimate has no centre, and is NaN. Of several formulas, the terms are
    those of the first.
    """
    if not _has_terms(model):
        raise model.response.lacks("kind='terms'", "one mean for each row")
    terms, design = model.spec.columns.terms, predictor.design
    centres = dict(zip(terms, _required(model, "kind='terms'").centres, strict=True))
    first, slopes = model.spec.layout.sections[0], {}
    for term in (term for term, at in terms.items() if term and at.start in first):
        own = model.in_term(term)
        slopes[term] = design.spread((own * model.coefficients)[design.columns])
        centres[term] += np.nan if model.signs[own].any() else 0.0
    constant = sum(centres[term] for term in slopes)
    constant += model.coefficients[terms.get((), slice(0))].sum()
    constant += np.nan if model.signs[first].any() else 0.0
    effects = predictor.model.effects

    def columns(rows: Rows, eta: Array) -> Array:
        block = design.block(rows)
        shares = [block.times(z) - centres[term] for term, z in slopes.items()]
        if effects:
            shares.append(with_effects(replace(rows, offset=None), effects).offset)
        unknown = np.isnan(np.atleast_2d(eta)[0])
        return np.where(unknown, np.nan, [*shares, np.full(rows.count, constant)])

    names = [*map(model.spec.formula.term_name, slopes), *[GROUPS] * bool(effects), CONSTANT]
    return dict(zip(names, predictor.apply(table, unseen, columns), strict=True))


def _has_terms(model: Model) -> bool:
    """Whether each column has one coefficient, as it need not where there are classes."""
    return len(model.response.outcomes) == 1 and len(model.coefficients) == model.spec.layout.size


def _required(model: Model, purpose: str) -> TrainingAverages:
    if model.averages is None:
        raise ModelError(
            f"{purpose} needs averages over the training rows, which files saved by glmfit 0.1 "
            "do not hold. Fit the model again, and save that."
        )
    return model.averages
