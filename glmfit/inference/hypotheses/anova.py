"""Analysis of deviance: term by term within a fit, and between nested fits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.data import Training
from glmfit.errors import ModelError
from glmfit.fitting import Estimate, maximize
from glmfit.fitting.refit import submodel
from glmfit.inference.goodness import deviance
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.solvers import IRLS
from glmfit.support.arrays import Array

Term = tuple[int, ...]


def sequential(
    model: Model,
    training: Training,
    estimate: Estimate,
    full_deviance: float,
) -> pd.DataFrame:
    """Each term is added to those before it."""
    require_maximum_likelihood(model)
    full, terms = estimate.likelihood, [term for term in model.spec.columns.terms if term]
    order, kept = np.arange(model.spec.layout.size), full.design.layout.kept
    ends = [model.spec.columns.terms[term] for term in terms]
    fits = [_refit(model, estimate, kept & (order < at.start)) for at in ends]
    deviances, ranks = map(np.array, zip(*fits, (full_deviance, model.rank), strict=True))
    names = [model.spec.formula.term_name(term) for term in terms]
    results = table(model, names, -np.diff(deviances), np.diff(ranks), deviances[1:], ranks[1:])
    for k, at in enumerate(() if _trusts_likelihood(model) else ends):
        with np.errstate(all="ignore"):
            so_far = maximize(full.keeping(kept & (order < at.stop)), IRLS())
            _test_robustly(results, k, Model.of(training, so_far, model.errors), terms[k])
    return results


def drop_one(model: Model, estimate: Estimate, full_deviance: float) -> pd.DataFrame:
    """Each term that no interaction contains is left out in turn."""
    require_maximum_likelihood(model)
    terms = model.spec.columns.terms
    interactions = [set(term) for term in terms if len(term) > 1]
    tested = [t for t in terms if t and not any(set(t) < other for other in interactions)]
    fits = []
    for term in tested:
        kept = np.ones(model.spec.layout.size, dtype=bool)
        kept[terms[term]] = False
        fits.append(_refit(model, estimate, kept))
    deviances, ranks = np.array(fits).reshape(-1, 2).T
    # R's drop1 estimates the dispersion from the deviance, and its anova from Pearson's statistic.
    estimated = model.response.estimates_dispersion
    scale = full_deviance / (model.df_resid or np.nan) if estimated else 1.0
    names = [model.spec.formula.term_name(term) for term in tested]
    results = table(
        model, names, deviances - full_deviance, model.rank - ranks, deviances, ranks, scale
    )
    for k, term in enumerate(() if _trusts_likelihood(model) else tested):
        _test_robustly(results, k, model, term)
    return results


def _trusts_likelihood(model: Model) -> bool:
    return model.require_uncertainty("A test").trusts_likelihood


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
    changes = 2 * np.diff(llfs) if models[0].response.estimated else -np.diff(deviances)
    df = np.array([large.rank - small.rank for small, large in pairwise(models)])
    names = [model.spec.formula.text for model in models[1:]]
    ranks = np.array([model.rank for model in models[1:]])
    return table(models[-1], names, changes, df, deviances[1:], ranks).rename_axis("model")


def table(
    model: Model,
    names: list[str],
    change: Array,
    df: Array,
    left: Array,
    ranks: Array,
    scale: float | None = None,
) -> pd.DataFrame:
    df = np.asarray(df, int)
    change = np.where(df > 0, np.maximum(change, 0), 0.0)
    is_f = model.response.estimates_dispersion
    with np.errstate(all="ignore"):
        statistic = change / (model.scale if scale is None else scale)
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
        likelihood, b = submodel(estimate, kept, model.scale if model.scale > 0 else 1.0)
    return deviance(likelihood, b), likelihood.design.size
