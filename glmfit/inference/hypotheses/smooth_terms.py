"""Whether a smooth is zero, by the two tests of Wood (Biometrika, 2013)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from glmfit.design import columns_of
from glmfit.fitting import Estimate
from glmfit.formula import Spec
from glmfit.inference.covariance import Covariance, Uncertainty
from glmfit.support.arrays import Array, to_dense

STEP = 0.02  # along the contour of a tail probability


class SmoothTest(NamedTuple):
    edf: float
    df: float  # of the test
    statistic: float  # chi-square, or F where the dispersion is estimated
    p_value: float


def smooth_tests(
    spec: Spec, estimate: Estimate, uncertainty: Uncertainty
) -> tuple[SmoothTest, ...]:
    if not spec.smooths:
        return ()
    marginal, likelihood = estimate.marginal, estimate.likelihood
    assert marginal is not None
    column = columns_of(likelihood.response.coefficients(spec.layout))
    kept = np.flatnonzero(~estimate.is_aliased)
    to_model = to_dense(likelihood.design.to_model)
    # X's columns in working coordinates: the transpose keeps the pivots clear of their units.
    to_working = np.linalg.inv(to_model[kept].T).T
    posterior = Covariance.inverse_information(estimate, estimate.scale)
    # These tests have their level given the smoothness, so they take no allowance for its choice.
    tested = (
        posterior.in_model(estimate) if uncertainty.trusts_likelihood else uncertainty.covariance
    )
    tests = []
    for smooth in spec.smooths:
        is_own = np.isin(column[kept], smooth.columns)
        own = kept[is_own]
        forms = sparse.eye_array(len(column), format="csr")[own].toarray()
        b, covariance = estimate.model_coefficients[own], tested.of_forms(forms)
        df, is_all_penalized = uncertainty.joint_df(forms), smooth.basis.penalties.any(axis=0).all()
        is_separated = (
            estimate.cone is not None and (estimate.cone.coefficient_signs[own] != 0).any()
        )
        if is_separated or not (np.isfinite(covariance).all() and covariance.any() and df > 0):
            test = (np.nan,) * 3
        elif is_all_penalized and uncertainty.trusts_likelihood and not estimate.random:
            pull = posterior @ to_model[own].T
            sampling = pull.T @ (marginal.information @ pull) / estimate.scale
            test = variance_test(b, covariance, sampling, df)
        else:
            gram = to_working[:, is_own].T @ (marginal.information @ to_working[:, is_own])
            test = wald_test(b, covariance, gram, marginal.edf1[own].sum(), df)
        tests.append(SmoothTest(float(marginal.edf[own].sum()), *map(float, test)))
    return tuple(tests)


def wald_test(
    b: Array, covariance: Array, gram: Array, rank: float, df: float
) -> tuple[float, float, float]:
    """The rank used, the statistic and the p-value of f'V⁻f, where f = Xb and `gram` is X'WX.

    V⁻ inverts the covariance of f in its first `rank` directions; the last may count in part.
    """
    squares, axes = linalg.eigh(gram)
    root = (axes * np.sqrt(np.maximum(squares, 0))).T
    variances, directions = linalg.eigh(root @ covariance @ root.T)
    seen = np.flatnonzero(variances > 1e-14 * variances[-1])[::-1]
    z = directions[:, seen].T @ root @ b / np.sqrt(variances[seen])
    rank = min(max(round(rank, 9), 1), len(seen))
    whole, part = int(rank), rank % 1
    statistics, weights = np.array([z[:whole] @ z[:whole]]), np.ones(whole)
    if part:  # the sign of the cross term is that of an eigenvector, so take both
        cross = np.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
        statistics = statistics + part * z[whole] ** 2 + np.array([cross, -cross])
        weights = np.append(weights[1:], (1 + part + np.sqrt(1 - part**2) * np.array([1, -1])) / 2)
    p_value = sum(tail(statistic, weights, df) for statistic in statistics) / len(statistics)
    return rank, statistics.mean() / (rank if np.isfinite(df) else 1), p_value


def variance_test(
    b: Array, covariance: Array, sampling: Array, df: float
) -> tuple[float, float, float]:
    """The same for a smooth that can shrink to nothing, where 0 is on the boundary.

    It refers b'V⁻¹b to its distribution when b has only its `sampling` covariance.
    """
    weights, directions = linalg.eigh(sampling, covariance)
    statistic, weights = np.sum((b @ directions) ** 2), weights[weights > 1e-12 * weights[-1]]
    p_value = tail(statistic, weights, df)
    return len(weights), statistic / (len(weights) if np.isfinite(df) else 1), p_value


def tail(x: float, weights: Array, df: float) -> float:
    """The chance that a weighted sum of χ²(1) variables, over χ²(df) / df, exceeds x.

    With M the moment generating function of the sum less x χ²(df) / df, that is the integral of
    M(s) / 2πis along a contour through the saddle point, where nothing cancels.
    """
    x, weights = x / weights.sum(), weights / weights.sum()
    if not x > 1e-30:
        return 1.0

    def log_moments(s: Array) -> Array:
        divisor = x * s if np.isinf(df) else df / 2 * special.log1p(2 * x * s / df)
        return -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - divisor

    # Left of the pole at 0, the integral is minus the lower tail.
    end = 0.5 / weights.max() if x > 1 else -min(df / 2, len(weights) + 2) / x
    grid = end * special.expit(np.linspace(-15, 15, 301))
    saddle = grid[np.argmin(log_moments(grid) - np.log(abs(grid)))]
    u, width = np.arange(STEP / 2, 40, STEP), min(abs(saddle), abs(end - saddle))
    bend = min(0.5, 2 / np.sqrt(len(weights)))  # damps the oscillation, short of the singularities
    s = saddle + width * (bend * (np.cosh(u) - 1) + 1j * np.sinh(u))
    slope = width * (bend * np.sinh(u) + 1j * np.cosh(u))
    integral = np.sum(np.exp(log_moments(s)) / s * slope).imag * STEP / np.pi
    return float(np.clip(integral + (saddle < 0), 0, 1))
