"""Collinearity and overdispersion."""

import numpy as np
import pandas as pd
from scipy import special

from glmfit.calculus import Program, derivative
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.families import Tweedie
from glmfit.fitting import Estimate
from glmfit.inference.model import Model


def variance_inflation(model: Model) -> pd.DataFrame:
    """Fox and Monette's generalized VIF: det(R_term) det(R_others) / det(R), as in R's car."""
    covariance = model.require_covariance("Variance inflation").to_dense()
    terms, everything = model.spec.columns.terms, np.arange(model.spec.layout.size)
    term_of = np.full(len(everything), -1)
    for k, (term, columns) in enumerate(terms.items()):
        term_of[columns] = k if term else -1
    term_of = model.family.per_coefficient(term_of, -1)
    slopes = (term_of >= 0) & model.is_finite
    errors = model.std_errors[slopes]
    correlation = covariance[np.ix_(slopes, slopes)] / errors / errors[:, None]
    inverse = np.linalg.inv(correlation)

    rows = {}
    for k, term in enumerate(terms):
        if term:
            own = np.ix_(*[term_of[slopes] == k] * 2)
            df = own[0].size
            log_gvif = np.linalg.slogdet(correlation[own])[1] + np.linalg.slogdet(inverse[own])[1]
            inflation = np.exp([log_gvif, log_gvif / (2 * df)]) if df else [np.nan] * 2
            rows[model.spec.formula.term_name(term)] = inflation[0], df, inflation[1]
    headings = ["gvif", "df", "se_inflation"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), headings)


def overdispersion(model: Model, estimate: Estimate) -> pd.DataFrame:
    """Pearson's statistic with Farrington's correction, which holds for small counts too.

    A row adds (y - μ)²/V - (y - μ) V'/V - 1, which has mean 0 and variance 2 + V''.
    """
    model.require_one_predictor("overdispersion_test()")
    likelihood, family = estimate.likelihood, model.family.family
    if not family.reachable_edges or isinstance(family, Tweedie):
        raise ModelError(
            f"The {family.name} family has no fixed dispersion to exceed. Its estimate is `scale`."
        )
    variance = family.variance_expr
    slope = derivative(variance) / variance  # dV/dμ
    program = Program(variance, slope, derivative(slope) / variance)
    b = estimate.coefficients

    def sums(rows: Rows) -> tuple[float, ...]:
        weight = likelihood.weight(rows)
        rows = rows if weight is None else rows.select(np.flatnonzero(weight))
        eta, repeats = likelihood.eta(rows, b), rows.repeats
        v, v_slope, v_bend = program.run(likelihood.family.natural(eta))
        residual, prior = rows.t - likelihood.family.mean(eta), rows.priors
        pearson = repeats @ (prior * residual**2 / v)
        spread = repeats @ np.maximum(2 + v_bend / prior, 0)
        return pearson, repeats @ (residual * v_slope / v), spread, repeats.sum()

    pearson, skew, spread, count = likelihood.data.total(sums)
    df = count - model.is_finite.sum()
    if not spread > 1e-6 * count or df <= 0:
        raise ModelError(
            "Single 0/1 outcomes, or a saturated model, cannot show overdispersion. Group the rows "
            "as cbind(successes, failures), or cluster the errors."
        )
    z = (pearson - skew - df) / np.sqrt(spread * df / count)
    return pd.DataFrame([{"dispersion": pearson / df, "statistic": z, "p_value": special.ndtr(-z)}])
