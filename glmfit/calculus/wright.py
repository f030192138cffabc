"""Wright's function W(z, α) = Σ exp(jz) / (j! Γ(jα)), over j = 1, 2, and so on."""

import numpy as np
from scipy import special

from glmfit.calculus.polygamma import log_gamma_derivative
from glmfit.support.arrays import Array

NEGLIGIBLE = 1e-17
MOST_STEPS = 200


def log_and_derivatives(z: Array | float, alpha: Array | float) -> Array:
    """log W, its gradient in (z, α), and its Hessian's upper triangle, along a new first axis.

    The terms are summed outwards from the largest. Where they spread over many j, every so
    many will do: the trapezoidal rule is exact to rounding on so smooth a bell.
    """
    shape = np.broadcast(z, alpha).shape
    z = np.broadcast_to(z, shape).ravel()
    peak = np.rint(np.exp((z - alpha * np.log(alpha)) / (1 + alpha)).clip(1, 1e15))
    stride = np.floor(np.sqrt(peak / (1 + alpha)) / 2).clip(1)
    peak = np.where(np.isnan(peak), 1, peak)
    table = None
    if not np.ndim(alpha) and peak.max(initial=0) < 5 * len(peak):  # cheaper than each row's own
        table = _parts(np.arange(2 * peak.max(initial=1) + 100), alpha)

    def parts(j: Array, at: Array | slice) -> Array:
        if table is not None:
            return table.take(j.astype(np.intp), axis=1, mode="clip")
        return _parts(j, np.ravel(alpha)[at] if np.ndim(alpha) else alpha)

    top, sums = parts(peak, slice(None)), np.zeros((6, len(z)))
    sums[0], sums[5] = 1, top[2]
    for side in (1, -1):
        at = np.arange(len(z))
        for step in range(1, MOST_STEPS):
            if not (at := at[peak[at] + side * step * stride[at] >= 1]).size:
                break
            at_ = at if len(at) < len(z) else slice(None)
            gap = side * step * stride[at_]
            log, slope, bend = parts(peak[at_] + gap, at_)
            term, slope = np.exp(gap * z[at_] + log - top[0, at_]), slope - top[1, at_]
            factors = 1, gap, slope, gap * gap, gap * slope, slope * slope + bend
            for total, factor in zip(sums, factors, strict=True):
                total[at_] += term * factor
            at = at[term > NEGLIGIBLE]
    j, slope, jj, j_slope, bend = sums[1:] / sums[0]
    value = peak * z + top[0] + np.log(stride * sums[0])
    values = value, peak + j, top[1] + slope, jj - j * j, j_slope - j * slope, bend - slope**2
    return np.reshape(values, (6, *shape))


def _parts(j: Array, alpha: Array | float) -> Array:
    """-log(j! Γ(jα)), and its two derivatives in α."""
    log, slope, bend = (log_gamma_derivative(k, np.maximum(j, 1) * alpha) for k in range(3))
    return -np.array([special.gammaln(j + 1) + log, j * slope, j * j * bend])
