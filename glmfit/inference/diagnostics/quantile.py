"""Dunn and Smyth's randomized quantile residuals, which are standard normal under the model."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from glmfit import families
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def quantile_residuals(
    model: Model, estimate: Estimate, seed: int
) -> Callable[[Rows], dict[str, Array]]:
    likelihood, b, scale = estimate.likelihood, estimate.coefficients, model.scale
    tail, is_discrete = _tail_function(model.response.as_glm("resid_quantile()").family)

    def residuals(rows: Rows) -> dict[str, Array]:
        y, mean = rows.y, likelihood.response.mean(likelihood.fitted_eta(rows, b))
        prior = rows.priors
        first = (
            rows.numbers.rows.start
            if isinstance(rows.numbers.rows, slice)
            else rows.numbers.rows[:1].sum()
        )
        share = np.random.default_rng([seed, first, zlib.crc32(y.tobytes())]).random(rows.count)
        values = np.full(rows.count, np.nan)
        # Work from the nearer tail, whose probability keeps its digits.
        for upper in (False, True):
            at = np.flatnonzero(((y > mean) == upper) & (prior > 0))
            arguments = y[at], mean[at], prior[at] / scale, upper
            p = tail(*arguments, True)
            if is_discrete:
                p = p + share[at] * (tail(*arguments, False) - p)
            values[at] = -special.ndtri(p) if upper else special.ndtri(p)
        return {"resid_quantile": values}

    return residuals


def _tail_function(family: Any) -> tuple[Callable[..., Array], bool]:
    """P(Y beyond y), or at or beyond it, given y, μ, the precision, the side and `strictly`."""
    if isinstance(family, families.NegativeBinomial):

        def negative_binomial(k: Array, mu: Array, w: Array, upper: bool) -> Array:
            size, p = w * family.theta, mu / (mu + family.theta)
            return special.betainc(k + 1, size, p) if upper else special.betaincc(k + 1, size, p)

        return _of_counts(negative_binomial), True
    known = {
        families.gaussian: (_gaussian, False),
        families.gamma: (_gamma, False),
        families.inverse_gaussian: (_inverse_gaussian, False),
        families.poisson: (_of_counts(_poisson), True),
        families.binomial: (_of_counts(_binomial), True),
        families.bernoulli: (_of_counts(_binomial), True),
    }
    if family not in known:
        raise ModelError(
            f"Quantile residuals need a distribution function, which the {family.name} family does "
            "not have. Use resid_deviance."
        )
    return known[family]


def _of_counts(tail: Callable[[Array, Array, Array, bool], Array]) -> Callable[..., Array]:
    """From P(K > k) or P(K <= k), where the count K is the weight times y."""

    def beyond(y: Array, mu: Array, w: Array, upper: bool, strictly: bool) -> Array:
        k = np.round(w * y)
        if not np.allclose(k, w * y, rtol=1e-3, atol=0.01):
            raise ModelError(
                "Quantile residuals need whole counts: weight times y. Use resid_deviance."
            )
        k = k if upper == strictly else k - 1
        p, some = np.full(len(k), float(upper)), np.flatnonzero(k >= 0)
        p[some] = tail(k[some], mu[some], w[some], upper)
        return p

    return beyond


def _poisson(k: Array, mu: Array, w: Array, upper: bool) -> Array:
    return special.pdtrc(k, w * mu) if upper else special.pdtr(k, w * mu)


def _binomial(k: Array, mu: Array, w: Array, upper: bool) -> Array:
    above = np.where(k < w, mu, 0.0)
    p, many = above if upper else 1 - above, np.flatnonzero((w != 1) & (k < w))
    p[many] = (special.betainc if upper else special.betaincc)(k[many] + 1, (w - k)[many], mu[many])
    return p


def _gaussian(y: Array, mu: Array, precision: Array, upper: bool, strictly: bool) -> Array:
    return special.ndtr(-abs(y - mu) * np.sqrt(precision))


def _gamma(y: Array, mu: Array, shape: Array, upper: bool, strictly: bool) -> Array:
    return (special.gammaincc if upper else special.gammainc)(shape, shape * y / mu)


def _inverse_gaussian(y: Array, mu: Array, shape: Array, upper: bool, strictly: bool) -> Array:
    root, sign = np.sqrt(shape / y), -1 if upper else 1
    mirrored = np.exp(2 * shape / mu + special.log_ndtr(-root * (y / mu + 1)))
    return special.ndtr(sign * root * (y / mu - 1)) + sign * mirrored
