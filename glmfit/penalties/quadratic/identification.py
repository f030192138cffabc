"""Whether the data can tell the variance components apart.

They can if the covariance matrices that the components give the rows, Z E Z' for each unit matrix
E, are linearly independent, of one another and of the residual's.
"""

from typing import NoReturn

import numpy as np

from glmfit.design import Rows
from glmfit.errors import DataError, listing
from glmfit.penalties.quadratic.parameters import SmoothPenalty
from glmfit.penalties.quadratic.pattern import Blocks
from glmfit.penalties.quadratic.sums import Sums, TaylorExpansion, Window
from glmfit.support.arrays import Array

DEPENDENT, ROUNDING = 1e-11, 1e-13


def check_identified(sums: Sums, at: TaylorExpansion, penalty: SmoothPenalty) -> None:
    """`at` is the fit without any penalized effects."""
    is_separated = sums.groupings and sums.likelihood.limit
    can_be_exact = sums.likelihood.response.estimates_dispersion or is_separated
    if can_be_exact and abs(at.value) <= ROUNDING * at.magnitude:
        raise DataError(
            "The fixed terms fit the response exactly, which leaves no variance to estimate. "
            "Remove the random and smooth terms."
        )
    if sums.groupings:
        free = sums.likelihood.is_free
        free[penalty.inner[penalty.prior > 0]] = False
        _check_levels(sums, at.gram, free)
        _check_independent(sums, at.gram)


def _check_levels(sums: Sums, gram: Blocks, free: Array) -> None:
    """`free` masks the coefficients that no penalty holds."""
    groupings, own, likelihood = sums.groupings, sums.pattern.own, sums.likelihood
    response, totals = likelihood.response, likelihood.data.totals
    has_single_trials = response.kind != "number" and totals.weight <= totals.rows
    has_residual = response.estimates_dispersion or has_single_trials
    varies = _vary_within(sums) if has_residual else [True] * own
    for j, grouping in enumerate(groupings):
        if has_residual and grouping.levels >= totals.observations:
            _refuse(f"{grouping.name} has one row in each group", "the residual variation")
        if not varies[j]:
            _refuse(
                f"the response is constant within each level of {grouping.name}", "a perfect fit"
            )
        cross = gram[j, own][:, free]
        inverse = np.linalg.pinv(gram[own, own][..., 0][free][:, free], hermitian=True)
        share = np.einsum("apl,apl->a", inverse @ cross, cross) / np.einsum("aal->a", gram[j, j])
        if ((share > 1 - 1e-8) & (share < 1 + 1e-4)).any():  # more, if some rows curve upwards
            _refuse(f"the fixed terms already fit each level of {grouping.name}", "them")


def _vary_within(sums: Sums) -> Array:
    """For each grouping, whether any of its groups has two different responses."""

    def moments(rows: Rows) -> tuple[Window, ...]:
        t = rows.t - sums.likelihood.data.totals.mean
        powers = np.array([rows.weights, rows.weights * t, rows.weights * t * t])
        return tuple(levels.sum(powers) for levels in sums.chunk(rows).levels)

    each = [window.whole() for window in sums.total(moments)]
    return np.array(
        [
            (count * square - total**2 > 1e-14 * count * square).any()
            for count, total, square in each
        ]
    )


def _check_independent(sums: Sums, gram: Blocks) -> None:
    groupings, own, likelihood = sums.groupings, sums.pattern.own, sums.likelihood
    response, totals = likelihood.response, likelihood.data.totals
    bases = [_basis(grouping.entries) for grouping in groupings]
    ends = np.cumsum([0, *map(len, bases)])
    products = np.zeros((ends[-1] + 1,) * 2)  # the last is the residual's
    for (j, k), block in gram.items():
        if k < own:
            squares = np.tensordot(block, block, (2, 2))
            found = np.einsum("eac,abcd,fbd->ef", bases[j], squares, bases[k], optimize=True)
            products[ends[k] : ends[k + 1], ends[j] : ends[j + 1]] = found.T
        if j == k < own:
            products[-1, ends[j] : ends[j + 1]] = np.einsum("eab,abl->e", bases[j], block)
    products[-1, -1] = totals.observations
    size = len(products) - (not response.estimates_dispersion)
    norms = np.sqrt(products.diagonal()[:size] + 1e-300)
    spreads, directions = np.linalg.eigh(products[:size, :size] / norms / norms[:, None])
    if spreads[0] < DEPENDENT:
        involved = np.unique(
            ends.searchsorted(np.flatnonzero(abs(directions[:, 0]) > 1e-3), "right")
        )
        names = [*(grouping.name for grouping in groupings), "the residual"]
        causes = listing([names[j - 1] for j in involved])
        raise DataError(
            f"The data cannot identify the variances of {causes}: "
            "other values would give the rows the same covariance. A slope may be constant within "
            "groups, a group may have no more rows than effects, or two terms may group the rows "
            "alike. Remove a random term or a slope."
        )


def _basis(entries: Array) -> Array:
    """A symmetric unit matrix for each entry."""
    units = np.eye(entries.size)[entries.ravel()].reshape(-1, *entries.shape)
    return np.asarray(units + units.swapaxes(1, 2))


def _refuse(cause: str, rival: str) -> NoReturn:
    raise DataError(
        f"The data cannot identify a variance: {cause}, so its random effects cannot be told from "
        f"{rival}. Remove that random term."
    )
