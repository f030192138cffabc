"""Analysis of deviance: term by term within a fit, and between nested fits."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.data import Training
from glmfit.errors import BoundaryWarning, ModelError, warn
from glmfit.fitting import Estimate
from glmfit.formula.parsing.groupings import Term
from glmfit.inference.hypotheses import wald
from glmfit.inference.hypotheses.integrated import by_wald
from glmfit.inference.hypotheses.refits import refits_of
from glmfit.inference.model import Model
from glmfit.support.arrays import Array

BETTER_WITHOUT = (
    "A smaller model fits better than a larger one that holds it, so the larger is at only a local "
    "peak, and its tests do not hold. Fit it from the smaller one's estimates, with start=, or "
    "choose another link."
)


def by_term(
    model: Model, training: Training, estimate: Estimate, full_deviance: float, kind: int
) -> pd.DataFrame:
    """Each term after those before it (type 1), or after all that do not contain it (type 2)."""
    if kind not in (1, 2):
        raise ModelError(
            f"type={kind!r} is not known. Use 1 for terms in order, or 2 for each after all that "
            "do not contain it. For a term within an interaction, use marginal_effects()."
        )
    require_maximum_likelihood(model)
    terms = [term for term in model.spec.columns.terms if term]
    # The terms that are left out of the larger of each pair of models.
    omitted = [
        frozenset(terms[k + 1 :] if kind == 1 else (t for t in terms if set(term) < set(t)))
        for k, term in enumerate(terms)
    ]

    if not estimate.is_tested_by_deviance:
        return by_wald(model, dict(zip(terms, omitted, strict=True)))

    def columns(without: frozenset[Term]) -> Array:
        # In order, a column stays aliased. Otherwise, what it depends on may be left out.
        kept = _columns_without(model, without)
        return kept & estimate.likelihood.design.layout.kept if kind == 1 else kept

    @cache
    def refit(without: frozenset[Term]) -> tuple[float, float]:
        return _refit(model, estimate, columns(without)) if without else (full_deviance, model.rank)

    fits = [(*refit(out | {term}), *refit(out)) for term, out in zip(terms, omitted, strict=True)]
    before, rank_before, after, ranks = np.reshape(fits, (-1, 4)).T
    names = [model.spec.formula.term_name(term) for term in terms]
    results = table(model, names, before - after, ranks - rank_before, after, ranks)
    for k, without in enumerate(omitted if model.has_robust_errors else ()):
        larger = model
        if without:
            with np.errstate(all="ignore"):
                found = refits_of(estimate).maximum(columns(without))
                larger = Model.of(training, found, model.errors)
        _test_robustly(results, k, larger, terms[k])
    return results


def drop_one(model: Model, estimate: Estimate, full_deviance: float) -> pd.DataFrame:
    """Each term that no interaction contains is left out in turn."""
    require_maximum_likelihood(model)
    terms = model.spec.columns.terms
    interactions = [set(term) for term in terms if len(term) > 1]
    tested = [t for t in terms if t and not any(set(t) < other for other in interactions)]
    if not estimate.is_tested_by_deviance:
        return by_wald(model, dict.fromkeys(tested, frozenset()))
    fits = [_refit(model, estimate, _columns_without(model, [term])) for term in tested]
    deviances, ranks = np.array(fits).reshape(-1, 2).T
    # R's drop1 estimates the dispersion from the deviance, and its anova from Pearson's statistic.
    estimated = model.response.estimates_dispersion
    scale = full_deviance / (model.df_resid or np.nan) if estimated else 1.0
    names = [model.spec.formula.term_name(term) for term in tested]
    results = table(
        model, names, deviances - full_deviance, model.rank - ranks, deviances, ranks, scale
    )
    for k, term in enumerate(tested if model.has_robust_errors else ()):
        _test_robustly(results, k, model, term)
    return results


def _columns_without(model: Model, terms: Iterable[Term]) -> Array:
    kept = np.ones(model.spec.layout.size, dtype=bool)
    for term in terms:
        kept[model.spec.columns.terms[term]] = False
    return kept


def _test_robustly(results: pd.DataFrame, row: int, model: Model, term: Term) -> None:
    """Robust errors are for when the likelihood is in doubt, so use Wald's test instead."""
    own, test = model.in_term(term) & ~model.is_aliased, (np.nan, np.nan)
    if own.any() and own.sum() == results["df"].iloc[row] and model.is_finite[own].all():
        forms = sparse.eye_array(len(own), format="csr")[own]
        test = wald.joint(model.require_uncertainty("A Wald test"), model.coefficients[own], forms)
    results.iloc[row, -2:] = test


def between(models: Sequence[Model], deviances: Array, llfs: Array) -> pd.DataFrame:
    """Each model against the one before it, which is nested in it."""
    for model in models:
        model.require_trusted_likelihood(
            "A likelihood-ratio test", "wald_test() or drop1() on the larger fit"
        )
    # Deviances at different values of theta cannot be compared, but likelihoods can.
    largest = models[-1].response
    changes = 2 * np.diff(llfs) if largest.estimated or largest.further else -np.diff(deviances)
    df = np.array([large.parameters - small.parameters for small, large in pairwise(models)])
    names = [model.spec.formula.text for model in models[1:]]
    ranks = np.array([model.rank for model in models[1:]])
    return table(models[-1], names, changes, df, deviances[1:], ranks).rename_axis("model")


def at_boundaries(results: pd.DataFrame, models: Sequence[Model]) -> pd.DataFrame:
    """Where one family is the limit of the next, the statistic is an even mixture of two
    chi-squares (Self and Liang, 1987).
    """
    is_limit = [small.response.name == large.response.limit for small, large in pairwise(models)]
    statistic, df, p = results["statistic"], results["df"], results["p_value"]
    fewer = np.where(df > 1, wald.chi_square_or_f(statistic, df - 1, np.inf), 0)
    return results.assign(p_value=p.mask(is_limit, (p + fewer) / 2))


def table(
    model: Model,
    names: list[str],
    change: Array,
    df: Array,
    left: Array,
    ranks: Array,
    scale: float | None = None,
) -> pd.DataFrame:
    df, unit = np.asarray(df, int), model.scale if scale is None else scale
    noise = 1e-3 * unit + 1e-9 * np.max(abs(left) + abs(change), initial=0)  # as in an exact fit
    if not model.response.is_concave and (change < -noise).any():
        warn(BETTER_WITHOUT, BoundaryWarning)
    change = np.where(df > 0, np.maximum(change, 0), 0.0)
    is_f = model.response.estimates_dispersion
    with np.errstate(all="ignore"):
        statistic = change / unit
        columns = {
            "df": df,
            "deviance": change,
            "df_resid": np.asarray(model.nobs - ranks, int),
            "resid_deviance": left,
            "statistic": statistic / df if is_f else statistic,
            "p_value": wald.chi_square_or_f(statistic, df, model.df_resid if is_f else np.inf),
        }
    return pd.DataFrame(columns, pd.Index(names, name="term"))


def require_maximum_likelihood(model: Model) -> None:
    if model.penalty:
        raise ModelError(
            "Deviances can be compared only between unpenalized fits. For Firth's fit, use "
            "conf_int(method='profile') or wald_test(); for an elastic net, cross-validation."
        )


def _refit(model: Model, estimate: Estimate, kept: Array) -> tuple[float, int]:
    with np.errstate(all="ignore"):
        return refits_of(estimate).deviance_and_rank(kept, model.scale if model.scale > 0 else 1.0)
