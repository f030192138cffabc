"""Dependent and nearly dependent columns.

X'WX alone cannot tell the two apart, since squaring halves the digits. So a column that it finds
suspect is replaced by its residual on the others, computed row by row, and examined again. That
is Gram-Schmidt with reorthogonalization, spent only on the columns that need it.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from glmfit.chunks import Source
from glmfit.design import DenseInformation, Design, Predictors, Rows, predictors
from glmfit.support.arrays import Array, Matrix, to_dense

SOUND_PIVOT = 1e-7  # with less of a column's square unexplained, X'WX gives under 9 digits
GRAM_NOISE = 1e-12
ALIASED = 1e-11  # R's glm: a residual this small, relative to its column, is none
NEGLIGIBLE = 1e-8  # an entry of a dependency, relative to the largest
MOST_ROUNDS = 8

type RowWeights = Callable[[Rows], Array]
type LinearPredictor = Callable[[Rows], Array]  # X b in each row, without the offset


def is_sound(design: Design, information: DenseInformation) -> bool:
    """Whether this information shows the columns to be independent, and keeps their digits."""
    pivot = information.factorization.pivot
    if not design.size:
        return True
    if not pivot > SOUND_PIVOT:
        return False
    if pivot * design.least_spread**2 > 1e-18:
        return True
    residuals = np.sqrt(pivot * information.diag())
    return bool((residuals > ALIASED * design.model_norms(information)).all())


def gram(
    design: Predictors, data: Source, weights: Callable[[Rows], predictors.Weights]
) -> DenseInformation:
    sums = data.total(
        lambda rows: design.gram(design.block(rows), weights(rows)), design.layout.table
    )
    return design.information(sums)


def least_squares(
    design: Predictors,
    data: Source,
    target: LinearPredictor,
    weights: RowWeights = lambda rows: rows.repeats,
) -> Array:
    """The coefficients whose X b comes closest to a target."""

    def sums(rows: Rows) -> tuple[Array, Array]:
        block, w = design.block(rows), weights(rows)
        return design.gram(block, w), block.transposed(w * target(rows))

    table, products = data.total(sums, design.layout.table)
    return design.information(table).factorization.solve(design.collect(products))


def orthogonalize(
    design: Design, data: Source, weights: RowWeights, fixed: Array | None = None
) -> tuple[Design, Matrix]:
    """A well-conditioned design, and a basis of the combinations of columns that vanish.

    The basis is in the coordinates of the design given. Columns in `fixed` are left alone.
    """
    given, found = design, [sparse.csc_array((design.size, 0))]
    settled = np.zeros(design.size, dtype=bool) if fixed is None else fixed.copy()
    floor = None
    for _ in range(MOST_ROUNDS):
        information = _within_sections(design, gram(design, data, weights))
        squares = information.diag()
        floor = ALIASED * design.model_norms(information) if floor is None else floor
        empty = ~settled & (np.sqrt(abs(squares)) <= floor)
        found.append(design.to_plain(sparse.eye_array(design.size, format="csc")[:, empty]))
        settled |= empty
        information = information.without(settled)
        suspects, residuals, shares = regress_suspects(information, SOUND_PIVOT)

        vanishing = (shares + GRAM_NOISE) * squares[suspects] <= floor[suspects] ** 2
        likely = shares < GRAM_NOISE
        if (likely & ~vanishing).any():
            others = information.without(np.isin(np.arange(design.size), suspects))
            scaled = residuals[:, likely] / floor[suspects[likely]]
            vanishing |= likely & _all_vanish(design, data, weights, scaled, others, settled)
        found.append(sparse.csc_array(_tidy(design.to_plain(residuals[:, vanishing]))))
        settled[suspects[vanishing]] = True
        suspects, residuals = suspects[~vanishing], residuals[:, ~vanishing]
        if not suspects.size:
            break
        sizes = _largest(design, data, weights, residuals)
        floor[suspects] /= sizes
        design = design.replacing(suspects, residuals / sizes)
    return design, sparse.csc_array(given.from_plain(sparse.hstack(found, format="csc")))


def _within_sections(design: Design, information: DenseInformation) -> DenseInformation:
    """A column of one parameter is never explained by those of another."""
    if len(design.layout.sections) > 1:
        head, tail = np.split(design.layout.section_of[design.columns], [design.square_size])
        information.square *= head[:, None] == head
        information.cross *= tail[:, None] == head
    return information


def regress_suspects(
    information: DenseInformation, least_share: float
) -> tuple[Array, Array, Array]:
    """Columns that earlier ones nearly explain, their residuals, and the shares unexplained."""
    regression, schur = information.eliminated()
    norms = np.sqrt(information.square.diagonal())
    lower, shares = _cholesky_skipping(schur / norms / norms[:, None], least_share)
    good, suspects = np.flatnonzero(shares > least_share), np.flatnonzero(shares <= least_share)
    head = np.zeros((len(norms), len(suspects)))
    head[suspects, np.arange(len(suspects))] = 1
    if good.size and suspects.size:
        factor, projected = lower[np.ix_(good, good)], lower[np.ix_(suspects, good)]
        head[good] = -linalg.solve_triangular(factor, projected.T, lower=True, trans="T")
    head *= norms[suspects] / norms[:, None]
    return suspects, np.vstack([head, -regression @ head]), abs(shares[suspects])


def _cholesky_skipping(square: Array, least_share: float) -> tuple[Array, Array]:
    """The factor, with a column of zeros for each pivot that is too small, and all the pivots."""
    size = len(square)
    if not size:
        return square, np.zeros(0)
    lower, failed = lapack.dpotrf(square, lower=True)
    if not failed and lower.diagonal().min() ** 2 > least_share:
        return lower, lower.diagonal() ** 2
    if size == 1:
        return np.zeros((1, 1)), square[0]
    half, lower = size // 2, np.zeros((size, size))
    lower[:half, :half], first = _cholesky_skipping(square[:half, :half], least_share)
    good = np.flatnonzero(first > least_share)
    if good.size:
        factor = lower[np.ix_(good, good)]
        lower[half:, good] = linalg.solve_triangular(factor, square[good, half:], lower=True).T
    rest = square[half:, half:] - lower[half:, :half] @ lower[half:, :half].T
    lower[half:, half:], second = _cholesky_skipping(rest, least_share)
    return lower, np.concatenate([first, second])


def _all_vanish(
    design: Design,
    data: Source,
    weights: RowWeights,
    residuals: Array,
    others: DenseInformation,
    settled: Array,
) -> bool:
    """Whether the residuals have norms below 1, judged in one pass by a random blend of them."""
    z = design.spread(residuals @ np.random.default_rng(0).uniform(1, 2, residuals.shape[1]))

    def sums(rows: Rows) -> tuple[float, Array]:
        block = design.block(rows)
        blend = block.times(z)
        weighted = weights(rows) * blend
        return float(weighted @ blend), block.transposed(weighted)

    square, products = data.total(sums)
    products = design.collect(products) * ~settled
    return bool(square - products @ others.factorization.solve(products) <= 1)


def _largest(design: Design, data: Source, weights: RowWeights, combinations: Array) -> Array:
    spread = [design.spread(combination) for combination in combinations.T]

    def largest(rows: Rows) -> list[list[float]]:
        block, counted = design.block(rows), weights(rows) > 0
        return [[float(abs(block.times(z)[counted]).max(initial=0.0)) for z in spread]]

    return np.maximum(np.max(data.total(largest), axis=0), 1e-30)


def _tidy(vectors: Array) -> Array:
    sizes = abs(vectors).max(axis=0, initial=0.0)
    return np.where(abs(vectors) > NEGLIGIBLE * sizes, vectors / sizes, 0.0)


def echelon(basis: Matrix, order: Array) -> tuple[Matrix, Array]:
    """The same null space, where each vector ends, in this order, at an entry of its own.

    Those entries are the columns that R reports as aliased: the last of each dependent set.
    """
    basis = sparse.csc_array(basis)
    lone = np.diff(basis.indptr) == 1
    units = basis[:, lone].indices
    vectors = to_dense(basis[:, ~lone])
    vectors[units] = 0
    vectors = np.ascontiguousarray(_tidy(vectors).T)
    pivots = np.zeros(len(vectors), np.intp)
    for k, vector in enumerate(vectors):
        vector[:] = _tidy(vector)
        entries = np.flatnonzero(vector)
        pivot = pivots[k] = entries[order[entries].argmax()]
        vector /= vector[pivot]
        sharing = np.flatnonzero(vectors[:, pivot])
        sharing = sharing[sharing != k]
        vectors[np.ix_(sharing, entries)] -= np.outer(vectors[sharing, pivot], vector[entries])
    identity = sparse.eye_array(basis.shape[0], format="csc")
    reduced = sparse.hstack([identity[:, units], sparse.csc_array(_tidy(vectors.T))], format="csc")
    return reduced, np.concatenate([units, pivots])


def model_directions(design: Predictors, basis: Matrix) -> Matrix:
    """Working directions as model coefficients, without the entries that are only rounding."""
    to_model = sparse.csr_array(design.to_model)
    directions = sparse.csr_array(to_model @ basis)
    noise = 1e-11 * (abs(to_model) @ abs(basis))
    return sparse.csr_array(directions.multiply(abs(directions) > noise))
