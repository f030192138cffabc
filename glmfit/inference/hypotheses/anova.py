"""Analysis of deviance: term by term within a fit, and between nested fits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.data import Training
from glmfit.errors import ModelError
from glmfit.fitting import Estimate, maximize
from glmfit.fitting.refit import submodel
from glmfit.inference.conclusion import conclude
from glmfit.inference.goodness import deviance
from glmfit.inference.hypotheses.wald import chi_square, chi_square_or_f
from glmfit.inference.model import Model
from glmfit.solvers import IRLS
from glmfit.support.arrays import Array


def sequential(
    model: Model, training: Training, estimate: Estimate, full_deviance: float
) -> pd.DataFrame:
    """Each term is added to those before it."""
    require_maximum_likelihood(model)
    terms = {term: at for term, at in model.spec.columns.terms.items() if term}
    kept = estimate.likelihood.columns.layout.kept
    order = np.arange(len(kept))
    fits = [_refit(model, estimate, kept & (order < at.start)) for at in terms.values()]
    deviances, ranks = map(np.array, zip(*fits, (full_deviance, model.rank), strict=True))
    names = [model.spec.formula.term_name(term) for term in terms]
    results = table(
        model,
        names,
        -np.diff(deviances),
        np.diff(ranks),
        deviances[1:],
        model.nobs - ranks[1:],
        model.scale,
    )
    full = estimate.likelihood
    for k, at in enumerate(terms.values() if model.cov_type != "classical" else ()):
        with np.errstate(all="ignore"):
            so_far = maximize(
                full.with_columns(full.columns.keeping(kept & (order < at.stop))), IRLS()
            )
            _test_robustly(results, k, conclude(training, so_far, model.cov_type, False), at)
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
    estimated = model.family.family.estimates_dispersion
    scale = full_deviance / (model.df_resid or np.nan) if estimated else 1.0
    names = [model.spec.formula.term_name(term) for term in tested]
    results = table(
        model,
        names,
        deviances - full_deviance,
        model.rank - ranks,
        deviances,
        model.nobs - ranks,
        scale,
    )
    for k, term in enumerate(tested if model.cov_type != "classical" else ()):
        _test_robustly(results, k, model, terms[term])
    return results


def _test_robustly(results: pd.DataFrame, row: int, model: Model, term: slice) -> None:
    """Robust errors are asked for when the likelihood is in doubt, so use Wald's test instead."""
    columns = np.zeros(model.spec.layout.size, dtype=bool)
    columns[term] = True
    own, statistic = model.family.per_coefficient(columns, False) & ~model.is_aliased, np.nan
    if own.any() and own.sum() == results["df"].iloc[row] and model.is_finite[own].all():
        forms = sparse.eye_array(len(own), format="csr")[own]
        covariance = model.require_covariance("A Wald test").of_forms(forms)
        statistic = chi_square(model.coefficients[own], covariance)
    results.iloc[row, -2:] = statistic, float(chi_square_or_f(statistic, own.sum(), np.inf))


def between(models: Sequence[Model], deviances: Array, llfs: Array) -> pd.DataFrame:
    """Each model against the one before it, which is nested in it."""
    if any(model.cov_type != "classical" for model in models):
        raise ModelError(
            "A likelihood-ratio test trusts the likelihood, which robust errors do not. Use "
            "wald_test() or drop1() on the larger fit, or fit with classical errors."
        )
    # Deviances at different values of theta cannot be compared, but likelihoods can.
    changes = 2 * np.diff(llfs) if models[0].theta is not None else -np.diff(deviances)
    df = [large.rank - small.rank for small, large in pairwise(models)]
    names = [model.spec.formula.text for model in models[1:]]
    df_resid = [model.df_resid for model in models[1:]]
    return table(
        models[-1], names, changes, df, deviances[1:], df_resid, models[-1].scale
    ).rename_axis("model")


def table(
    model: Model, names: list[str], change: Array, df: Any, left: Array, df_left: Any, scale: float
) -> pd.DataFrame:
    df = np.asarray(df, int)
    change = np.where(df > 0, np.maximum(change, 0), 0.0)
    is_f = model.family.family.estimates_dispersion
    with np.errstate(all="ignore"):
        statistic = change / scale
        columns = {
            "df": df,
            "deviance": change,
            "df_resid": np.asarray(df_left, int),
            "resid_deviance": left,
            "statistic": statistic / df if is_f else statistic,
            "p_value": chi_square_or_f(statistic, df, model.df_resid if is_f else np.inf),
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
