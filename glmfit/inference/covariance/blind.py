"""Directions of the coefficients that a single row or cluster informs.

Their residuals are zero by construction, so a sandwich would report no uncertainty along them.
Give each cluster a random number u. Then X d vanishes outside one cluster, or is a sum of such,
just when U X d is in the span of X, and three Gram matrices tell where that holds.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import linalg

from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.matrix import Covariance
from glmfit.inference.covariance.sandwich import Meat
from glmfit.inference.covariance.uncertainty import Blind
from glmfit.support.arrays import Array

type Draw = Callable[[Rows], tuple[Array, Array]]  # the mean of u over a row's repeats, and of u²
NOISE, FAINT = 1e-9, 4e-12


def blind_spots(estimate: Estimate, meat: Meat, draw: Draw) -> Blind:
    found = _among_columns(estimate, meat, draw)
    root = estimate.unseen_by(lambda rows: draw(rows)[0])
    if not root.size:
        return found
    root = root * np.sqrt(_blind_scale(estimate, meat))
    return Blind.sum([Blind(Covariance(np.zeros(len(root)), root, root)), found])


def _blind_scale(estimate: Estimate, meat: Meat) -> float:
    """Pearson's dispersion if there is one: unlike the meat's, it is the same in any columns."""

    def pearson(rows: Rows) -> float:
        terms = estimate.terms(rows, "expected")
        information = np.asarray(terms.information)
        return float((terms.score**2 / np.where(information > 0, information, np.inf)).sum())

    with suppress(ModelError):
        estimate.likelihood.response.as_glm("Pearson's dispersion")
        shown = estimate.likelihood.data.total(pearson) / max(estimate.df_resid, 1)
        return max(_unit(estimate), shown)
    return max(_unit(estimate), _dispersion(estimate, meat))


def _unit(estimate: Estimate) -> float:
    """One observation's squared score under the model, however its repeats are listed."""
    likelihood, totals = estimate.likelihood, estimate.likelihood.data.totals
    if likelihood.response.estimates_dispersion:
        return estimate.point.pearson / totals.observations
    return min(1.0, totals.weight / totals.observations)


def _dispersion(estimate: Estimate, meat: Meat) -> float:
    """As the residuals show it, which may be far above what the family allows."""
    ratios = (meat.diag() / estimate.point.information.diag())[estimate.is_free]
    seen = ratios[ratios > NOISE * ratios.max(initial=0)]
    return float(np.median(seen)) if seen.size else 0.0


def _among_columns(estimate: Estimate, meat: Meat, draw: Draw) -> Blind:
    likelihood, information = estimate.likelihood, estimate.point.information
    design, free = likelihood.design, estimate.is_free
    if not free.any():
        return Blind()
    ratios = meat.diag()[free] / information.diag()[free]
    scale = max(_dispersion(estimate, meat), 1e-3 * _unit(estimate), 1e-300)
    if meat.has_full_rank(free) and ratios.min() > NOISE * scale and estimate.df_resid:
        return Blind()

    def sums(rows: Rows) -> tuple[Array, ...]:
        counted = 1.0 * (likelihood.weights(rows) > 0)
        return tuple(design.gram(design.block(rows), counted * u) for u in (1, *draw(rows)))

    grams = likelihood.data.total(sums, design.layout.table)
    plain, first, second = map(likelihood.assemble, grams)
    # The largest factor's levels are judged one by one, and otherwise only as their sum.
    square = design.square_size
    levels = free & (np.arange(design.size) >= square)
    spread = second.diag() / plain.diag() - (first.diag() / plain.diag()) ** 2
    alone = levels & (spread < 1e-13)
    basis = np.column_stack([np.eye(design.size, square) * free[:, None], levels])
    basis = basis[:, basis.any(axis=0)]
    moved = first @ basis
    outside = basis.T @ (second @ basis) - moved.T @ plain.factorization.solve(moved)
    metric = basis.T @ (plain @ basis)
    if estimate.df_resid:  # with few rows to spare, U X d can fall in the span by chance
        weight = information.diag()[free].sum() / plain.diag()[free].sum()
        outside += basis.T @ (meat @ basis) / (scale * weight)
    found = basis @ linalg.eigh(outside, metric, subset_by_value=(-np.inf, NOISE))[1]
    # Residuals may also vanish by chance, as in a level whose rows agree. That is no error of 0.
    floor = Covariance.inverse_information(estimate, FAINT * scale).in_model(estimate)
    if not found.size and not alone.any():
        return Blind(floor=floor)
    scale = max(_blind_scale(estimate, meat), 1e-300)
    root = linalg.cholesky(found.T @ (information @ found), lower=True)
    root = np.sqrt(scale) * linalg.solve_triangular(root, found.T, lower=True).T
    own = Covariance(scale * alone / information.diag(), root, root)
    return Blind(own.in_model(estimate), floor)


def draw_by_row(rows: Rows) -> tuple[Array, Array]:
    u = np.random.default_rng(0).uniform(-1, 1, rows.count)
    return u, u**2 + (rows.repeats > 1)
