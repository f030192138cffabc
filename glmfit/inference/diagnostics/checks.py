"""Collinearity and overdispersion."""

import numpy as np
import pandas as pd
from scipy import special

from glmfit.calculus import Program, derivative
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.model import Model

NEAREST = 1e-8  # an expected count


def variance_inflation(model: Model) -> pd.DataFrame:
    """Fox and Monette's generalized VIF: det(R_term) det(R_others) / det(R), as in R's car."""
    uncertainty = model.require_uncertainty("Variance inflation")
    covariance = uncertainty.covariance.to_dense()
    slopes = model.is_listed & ~model.is_intercept & np.isfinite(model.std_errors)
    errors = model.std_errors[slopes]
    correlation = covariance[np.ix_(slopes, slopes)] / errors / errors[:, None]
    if not uncertainty.trusts_likelihood and (np.linalg.eigvalsh(correlation) < 1e-8).any():
        raise ModelError(
            "The robust covariance is singular, as with fewer clusters than coefficients, so it "
            "cannot show collinearity. Call vif() on a fit with classical errors."
        )
    inverse = np.linalg.inv(correlation)

    rows = {}
    for term in model.spec.parametric:
        own = np.ix_(*[model.in_term(term)[slopes]] * 2)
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
    model.require_no_sampling_weights("overdispersion_test()")
    likelihood, glm = estimate.likelihood, model.response.as_glm("overdispersion_test()")
    family = glm.family
    if not glm.is_of_counts:
        raise ModelError(
            f"The {family.name} family has no fixed dispersion to exceed. Its estimate is `scale`."
        )
    if estimate.random:
        wider = "a fit that adds a random intercept for each row, as (1 | row)"
        if glm.kind == "binary":
            wider += ", on cbind(successes, failures): 0/1 outcomes cannot show overdispersion"
        if family.known_as == "poisson":
            wider = "a negative binomial fit"
        estimate.require_unpenalized("overdispersion_test()", f"glmfit.anova() with {wider}")
    variance = family.variance_expr
    slope = derivative(variance) / variance  # dV/dμ
    program = Program(variance, slope, derivative(slope) / variance)
    b, (low, high) = estimate.coefficients, family.mean_range

    def sums(rows: Rows) -> tuple[float, ...]:
        counted = likelihood.weights(rows)
        rows = rows if counted.all() else rows.select(np.flatnonzero(counted))
        eta, repeats = likelihood.eta(rows, b), rows.repeats
        mean, natural, prior = glm.mean(eta), glm.natural(eta), rows.priors
        v, v_slope, v_bend = program.run(natural)
        pearson = repeats @ (prior * (rows.t - mean) ** 2 / np.maximum(v, np.finfo(float).tiny))
        # Nearer to an edge, a row's two terms would cancel. What they leave has reached its limit.
        if (is_near := prior * v < NEAREST).any():
            inside = np.clip(mean, low + NEAREST / prior, high - NEAREST / prior)
            mean = np.where(is_near, inside, mean)
            v, v_slope, v_bend = program.run(np.where(is_near, family.link(mean), natural))
        residual = rows.t - mean
        excess = repeats @ (residual * (prior * residual - v_slope) / v)
        spread = float(repeats @ np.maximum(2 + v_bend / prior, 0))
        mixed = float(np.count_nonzero(~np.isin(rows.t, family.reachable_edges)))
        return pearson, excess, spread, repeats.sum(), mixed

    pearson, excess, spread, count, mixed = likelihood.data.total(sums)
    df = count - min(model.rank, model.is_finite.sum() + estimate.finite_effects)
    if not mixed or not spread > 1e-6 * count or df <= 0:
        raise ModelError(
            "0/1 outcomes, or a saturated model, cannot show overdispersion. Group the rows "
            "as cbind(successes, failures), or cluster the errors."
        )
    z = (excess - df) / np.sqrt(spread * df / count)
    return pd.DataFrame([{"dispersion": pearson / df, "statistic": z, "p_value": special.ndtr(-z)}])
