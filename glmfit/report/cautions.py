"""What a reader must know before trusting the numbers. Warnings, summaries and tables share it."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
from scipy import sparse

from glmfit.errors import AliasingWarning, BoundaryWarning, SeparationWarning, listing, warn
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.covariance.clustered import REPAIRED
from glmfit.inference.model import Model
from glmfit.inference.terms.labels import Caption, captions, column_captions, variable_names
from glmfit.support.arrays import Array

MOST_NAMED = 40  # terms in a dependency, and dependencies in a message
MOST_BASES_TRIED = 20
USE_FIRTH = "For finite estimates, use Firth's method: penalty='firth'."


def warn_about(model: Model) -> None:
    """The cautions that are grave enough to be given as soon as the model is fitted."""
    if model.dependencies is not None and _is_aliasing_felt(model):
        warn(_aliasing_message(model), AliasingWarning)
    if model.cone:
        warn(_separation_message(model), SeparationWarning)
    if model.boundary:
        warn(model.boundary, BoundaryWarning)


def cautions(model: Model) -> list[str]:
    aliasing = [_aliasing_message(model)] if _is_aliasing_felt(model) else []
    separation = [_separation_message(model)] if model.cone else []
    boundary = [model.boundary] if model.boundary else []
    return [*aliasing, *separation, *_blind_message(model), *boundary, *model.notes]


def overdispersion_caution(model: Model, deviance: float) -> list[str]:
    """Only where it is gross. `overdispersion_test()` is the finer check."""
    response, df = model.response, model.df_resid
    is_poisson = not response.further and response.family.known_as == "poisson"
    is_trusted = model.uncertainty and model.uncertainty.trusts_likelihood
    if not (is_poisson and is_trusted and df >= 1 and deviance > 3 * df + 10):
        return []
    other = "" if model.random else ", or a robust cov_type such as 'HC1' or 'cluster'"
    return [
        f"The deviance is {deviance / df:,.0f} times its df. Poisson counts vary less than these, "
        f"so the errors are likely too small. Use family='negative_binomial'{other}."
    ]


def _is_aliasing_felt(model: Model) -> bool:
    """Smooths that share a straight line lose nothing when one of them gives it up."""
    felt = model.is_aliased.any() and (model.is_aliased | is_unidentified(model))[model.is_listed]
    return bool(np.any(felt))


def is_unidentified(model: Model) -> Array:
    """The estimates that are finite only because an aliased one was set to 0."""
    if model.dependencies is None:
        return np.zeros(len(model.column), dtype=bool)
    return (abs(model.dependencies).sum(axis=1) > 0)[model.column] & model.is_finite


def _aliasing_message(model: Model) -> str:
    columns = column_captions(model.spec)
    unidentified = np.unique(model.column[is_unidentified(model)])
    absorbed = ["the absorbed effects"] * bool(model.fixed_effects)
    empty = (
        "0 in every row" if model.spec.formula.grouped.strata is None else "constant within sets"
    )
    sentences = [
        f"{listing(aliased)} {'is' if len(aliased) == 1 else 'are'} "
        + (
            "determined by " + " and ".join([listing(terms, MOST_NAMED)] * bool(terms) + absorbed)
            if terms or absorbed
            else empty
        )
        for terms, aliased in _dependencies(model, columns, unidentified).items()
    ]
    more = ["and more"] * (len(sentences) > MOST_NAMED)
    message = (
        f"Aliased: {'; '.join(sentences[:MOST_NAMED] + more)}. An aliased column is left out, and "
        "its estimate is NaN."
    )
    if not unidentified.size:
        return message
    terms = dict.fromkeys(columns[j].term for j in unidentified)
    return (
        f"{message} Estimates for {listing(terms, MOST_NAMED)} are then not identified: they vary "
        "with the column left out, so their tests mean nothing. Remove a term, or merge levels."
    )


def _dependencies(
    model: Model, columns: list[Caption], unidentified: Array
) -> dict[tuple[str, ...], list[str]]:
    """The aliased columns, under the terms of the columns that they are combinations of."""
    aliased = np.unique(model.column[model.is_aliased]).tolist()
    others: dict[int, set[int]] = {j: set() for j in aliased}
    if model.dependencies is not None:
        directions = sparse.csc_array(model.dependencies)
        for start, stop in pairwise(directions.indptr):
            involved = set(directions.indices[start:stop].tolist())
            for j in involved & others.keys():
                others[j] |= involved - {j}
    # A saved model keeps only the pieces of a dependency that would disclose a row.
    pieces = set(unidentified.tolist()).difference(*others.values())
    found: dict[tuple[str, ...], list[str]] = {}
    for j, partners in others.items():
        terms = tuple(dict.fromkeys(columns[k].term for k in sorted(partners or pieces)))
        found.setdefault(terms, []).append(str(columns[j]))
    return found


def _separation_message(model: Model) -> str:
    has_more = model.spec.groups or model.spec.smooths or model.has_sampling_weights
    takes_firth = model.response.suits_firth and not has_more
    return " ".join(
        [
            f"{model.response.separation_cause}, so there is no finite estimate for "
            f"{_listed(model, model.signs != 0)}. Any others come from the remaining rows.",
            *([] if model.fixed_effects else _extreme_references(model)),
            USE_FIRTH if takes_firth else model.response.remedy_at(_limits(model)),
        ]
    )


def _limits(model: Model) -> dict[str, int]:
    limits = {}
    for name, section in zip(model.response.links, model.spec.layout.sections, strict=False):
        own = np.isin(model.column, section)
        if (signs := model.signs[own]).any():
            is_constant = model.is_intercept[own].all() and abs(signs[0]) == 1
            limits[name] = int(signs[0]) if is_constant else 0
    return limits


def _extreme_references(model: Model) -> Iterator[str]:
    spec, terms, sections = model.spec, model.spec.columns.terms, model.spec.layout.sections
    factors = {
        term[0]: levels
        for term in terms
        if len(term) == 1 and isinstance(levels := spec.encodings[term[0]], Levels)
    }
    for v, levels in factors.items():
        own = model.in_term((v,))
        if levels.contrast or not (model.signs[own] != 0).all():
            continue
        constant = spec.layout.constant_in(next(s for s in sections if terms[v,].start in s))
        if constant is None or not _recedes(model, 1.0 * np.isin(model.column, constant) - own):
            continue
        others = [level for k, level in enumerate(levels.labels) if k != levels.reference]
        tried = islice(enumerate(others, terms[v,].start), MOST_BASES_TRIED)
        base = next((level for j, level in tried if not _recedes(model, model.column == j)), None)
        name = variable_names(spec)[v]
        level = f"{name}: {levels.labels[levels.reference]}"
        yield (
            f"The reference level {level!r} has only extreme responses, such as all 0 or all 1, so "
            "no comparison with it is finite."
        )
        if base is not None and len(others) > 1:
            expression = spec.formula.variables[v]
            column = name if name.isidentifier() else f"`{name}`"
            factor = column if expression.relabels else expression.text
            yield f"Choose another base, as with relevel({factor}, ref={str(base)!r})."


def _recedes(model: Model, indicator: Array) -> bool:
    """Whether the likelihood rises forever as the rows that these columns indicate move alone."""
    assert model.cone is not None
    sizes = [len(run.columns) for run in model.runs]
    move = indicator * np.repeat([np.sign(run.loadings.sum()) for run in model.runs], sizes)
    # They move in all the predictors at once, or in any one that has its own run of every column.
    run = np.repeat(np.arange(len(sizes)), sizes)
    needed = model.column[indicator != 0]
    alone = (k for k, own in enumerate(model.runs) if np.isin(needed, own.columns).all())
    return model.cone.has_ray(move) or any(model.cone.has_ray(move * (run == k)) for k in alone)


def _blind_message(model: Model) -> list[str]:
    unknown = model.is_finite & np.isnan(model.std_errors)
    if not (model.uncertainty and unknown.any() and model.uncertainty.blind.least()):
        return []
    cause = (
        "clustering in several ways left no positive variance. Cluster in fewer ways."
        if REPAIRED in model.uncertainty.description
        else "each rests on a single row or cluster, or on rows that all agree, so the residuals "
        "cannot show how it varies."
    )
    return [f"No robust error for {_listed(model, unknown)}: {cause}"]


def _listed(model: Model, mask: Array) -> str:
    return listing(
        str(caption) for caption, kept in zip(captions(model), mask, strict=True) if kept
    )
