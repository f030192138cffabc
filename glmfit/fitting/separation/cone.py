"""The recession cone of a separated likelihood: the directions along which it rises forever.

A linear form tends to +∞ if it is positive on the whole cone. By Farkas' lemma, that is so just
when it is a nonnegative combination of the constraints, and so lies in the dual cone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glmfit.support.arrays import Array, Matrix, Sparse
from glmfit.support.forks import no_fork

TOLERANCE = 1e-8
FEW_FORMS, BATCH = 30, 2000
TIGHT_PER_DIMENSION = 6
SCREENING_ROUNDS, STEPS_PER_ROUND = 10, 10


@dataclass(frozen=True, eq=False)
class Cone:
    """The directions `basis @ c` for all c with `constraints @ c > 0`."""

    basis: Sparse  # columns of model coefficients
    constraints: Sparse
    exact_signs: Array | None = None  # of the coefficients, if this only encloses the true cone

    @classmethod
    def of(cls, basis: Matrix, constraints: Matrix) -> Cone:
        """In coordinates where as many constraints as possible bound a single one."""
        basis, constraints = sparse.csc_array(basis), sparse.csr_array(constraints)
        alone = np.diff(basis.indptr) == 1
        lone_entries = sparse.csr_array(constraints @ sparse.diags_array(alone.astype(float)))
        lone_entries.eliminate_zeros()
        rows = np.flatnonzero(np.diff(lone_entries.indptr) == 1)
        columns, first = np.unique(lone_entries[rows].indices, return_index=True)
        rows = rows[first]
        if rows.size and not alone.all():
            shape = basis.shape[1], len(rows)
            placing = sparse.csr_array(
                (1 / lone_entries[rows].data, (columns, np.arange(len(rows)))), shape=shape
            )
            change = sparse.eye_array(shape[0]) - placing @ (constraints - lone_entries)[rows]
            basis, constraints = product(basis, change), constraints @ change
        constraints = distinct(cleaned(constraints, TOLERANCE))
        single = np.diff(constraints.indptr) == 1
        agreeing = constraints @ sparse.diags_array(_known_signs(constraints[single]))
        implied = (agreeing > 0).sum(axis=1) == np.diff(constraints.indptr)
        return cls(sparse.csr_array(basis), constraints[single | ~implied])

    @cached_property
    def _duals(self) -> list[tuple[Array, DualCone]]:
        """The cone is a product, of half-lines and of one cone for each set of tied coordinates."""
        by_column = sparse.csc_array(self.constraints)
        several = self.constraints[np.diff(self.constraints.indptr) > 1]
        return [(tied, DualCone(touching(by_column[:, tied])[1])) for tied in linked(several)]

    @cached_property
    def coefficient_signs(self) -> Array:
        return self.signs(self.basis, exact=True) if self.exact_signs is None else self.exact_signs

    def has_ray(self, direction: Array) -> bool:
        """Whether a direction of the coefficients, or its opposite, is in the cone's closure."""
        with no_fork:
            from scipy.sparse.linalg import lsqr, norm
        lengths = norm(self.basis, axis=0)
        c = lsqr(self.basis @ sparse.diags_array(1 / lengths), direction, 0, 1e-14, 1e-14, 1e14)[0]
        c /= lengths
        slopes = self.constraints @ c
        slopes = slopes[abs(slopes) > 1e-6 * abs(slopes).max(initial=0)]
        return np.allclose(self.basis @ c, direction, atol=1e-6) and len(set(np.sign(slopes))) == 1

    def signs(self, forms: Matrix, exact: bool = False) -> Array:
        """For linear forms in c: +1 or -1 where the cone fixes the sign, 0 for a zero, else NaN."""
        forms = cleaned(forms, 0.0 if exact else TOLERANCE)
        constraints = self.constraints
        single = np.diff(constraints.indptr) == 1
        coupled = np.zeros(forms.shape[1], dtype=bool)
        coupled[constraints[~single].indices] = True
        known = _known_signs(constraints[single])
        oriented = forms @ sparse.diags_array(known * ~coupled)
        free = abs(forms) @ ((known == 0) & ~coupled) > 0
        can_rise = ((oriented > 0).sum(axis=1) > 0) | free
        can_fall = ((oriented < 0).sum(axis=1) > 0) | free

        by_column = sparse.csc_array(forms)
        for columns, dual in self._duals:
            rows, asked = touching(by_column[:, columns])
            can_fall[rows] |= ~dual.contains(asked)
            can_rise[rows] |= ~dual.contains(-asked)
        return np.where(can_rise & can_fall, np.nan, 1.0 * can_rise - can_fall)


def cleaned(values: Matrix, tolerance: float) -> Sparse:
    """Without the entries that are rounding errors, and with each row's largest entry of size 1."""
    values = sparse.csr_array(values, copy=True)
    values.data[abs(values.data) <= tolerance] = 0
    values.eliminate_zeros()
    lengths = np.diff(values.indptr)
    if values.nnz:
        largest = np.maximum.reduceat(abs(values.data), values.indptr[:-1][lengths > 0])
        values.data /= largest.repeat(lengths[lengths > 0])
    return values


def product(left: Sparse, right: Sparse) -> Sparse:
    """Of sparse matrices, with exact zeros where the terms cancel."""
    entries = left @ right
    return entries.multiply(abs(entries) > 1e-11 * (abs(left) @ abs(right)))


def distinct(rows: Sparse) -> Sparse:
    """The different nonzero rows, told apart by a random projection."""
    keys = (rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1])).round(12)
    first = np.unique(np.where(np.diff(rows.indptr) > 0, keys, np.inf), return_index=True)[1]
    first = first[np.diff(rows.indptr)[first] > 0]
    return rows[np.sort(first)]


def linked(links: Sparse) -> list[Array]:
    """The sets of columns that the rows of a sparse matrix tie together."""
    if not links.nnz:
        return []
    with no_fork:
        from scipy.sparse.csgraph import connected_components
    _, group = connected_components(abs(links.T) @ abs(links))
    return [np.flatnonzero(group == label) for label in np.unique(group[links.indices])]


def _known_signs(singles: Sparse) -> Array:
    signs = np.zeros(singles.shape[1])
    signs[singles.indices] = np.sign(singles.data)
    return signs


def touching(columns: Sparse) -> tuple[Array, Array]:
    """The rows that have an entry in these sparse columns, and those rows, dense."""
    rows = np.unique(columns.indices)
    return rows, sparse.csr_array(columns)[rows].toarray()


class DualCone:
    """The nonnegative combinations of the rows of `generators`.

    Each answer has one of Farkas' two certificates: the combination, or a direction on which
    every generator is nonnegative and the form is negative.
    """

    def __init__(self, generators: Array) -> None:
        self.generators = generators

    @cached_property
    def centre(self) -> Array:
        """The direction of greatest margin, by Lawson and Hanson's least distance programming."""
        count, size = self.generators.shape
        amounts, _ = nnls(np.column_stack([self.generators, np.ones(count)]), np.eye(size + 1)[-1])
        centre = amounts @ self.generators
        return centre / (np.linalg.norm(centre) or 1.0)

    @cached_property
    def margins(self) -> Array:
        return self.generators @ self.centre

    @cached_property
    def by_tightness(self) -> Array:
        """Scaled to a margin of 1, a generator of high leverage is likely to be a face."""
        if not self.margins.min() > 0:
            return np.arange(len(self.generators))
        scaled = self.generators / self.margins[:, None]
        return np.argsort(-(np.linalg.qr(scaled).Q ** 2).sum(axis=1), kind="stable")

    @property
    def _tight(self) -> Array:
        return self.by_tightness[: TIGHT_PER_DIMENSION * self.generators.shape[1]]

    def contains(self, forms: Array) -> Array:
        forms = forms / np.linalg.norm(forms, axis=1, keepdims=True)
        inside, open_ = np.zeros(len(forms), dtype=bool), np.arange(len(forms))
        if len(forms) > FEW_FORMS and self.margins.min() > 0:
            batches = np.array_split(forms, -(-len(forms) // BATCH))
            found = np.concatenate([self._screened(batch) for batch in batches])
            inside, open_ = found > 0, np.flatnonzero(found == 0)
        while open_.size:  # a certificate for one form often settles others
            first, open_ = open_[0], open_[1:]
            used, residual = self._projected(forms[first])
            rest, distance = forms[open_], np.linalg.norm(residual)
            if distance < TOLERANCE:
                amounts = np.maximum(rest @ np.linalg.pinv(used), 0)
                settled = (abs(amounts @ used - rest) < TOLERANCE).all(axis=1)
                inside[first] = inside[open_[settled]] = True
            else:
                settled = rest @ residual > TOLERANCE * distance
            open_ = open_[~settled]
        return inside

    def _projected(self, form: Array) -> tuple[Array, Array]:
        """The generators of the nearest point, and the residual. The working set only grows."""
        working = self._tight
        while True:
            generators = self.generators[working]
            amounts, distance = nnls(generators, form)
            residual = form - amounts @ generators
            wanted = np.setdiff1d(np.flatnonzero(self.generators @ residual > 0), working)
            if distance < TOLERANCE or not wanted.size:
                return generators[amounts > 0], residual
            working = np.concatenate([working, wanted])

    def _screened(self, forms: Array) -> Array:
        """1 for a form inside, -1 for one outside, and 0 where no certificate turned up.

        Douglas-Rachford splitting, for all forms at once, between the amounts of the tight
        generators that add up to the form and the amounts that are nonnegative.
        """
        tight = self.generators[self._tight] / self.margins[self._tight, None]
        inverse = np.linalg.pinv(tight)
        found = np.where(forms @ self.centre < -TOLERANCE, -1, 0)
        open_ = np.flatnonzero(found == 0)
        z = forms[open_] @ inverse
        for _ in range(SCREENING_ROUNDS):
            asked = forms[open_]
            for _ in range(STEPS_PER_ROUND):
                positive = np.maximum(z, 0)
                z = positive + (asked - abs(z) @ tight) @ inverse
            amounts = np.maximum(z, 0)
            directions = (amounts @ tight - asked) @ (inverse @ inverse.T)
            amounts = np.maximum(amounts - directions @ tight.T, 0)
            is_inside = abs(amounts @ tight - asked).max(axis=1) < TOLERANCE / 100
            found[open_[is_inside]] = 1
            open_ = open_[~is_inside]
            z, asked, directions = (x[~is_inside] for x in (z, asked, directions))
            # Enough of the centre makes any direction one of recession.
            shortfall = (directions @ self.generators.T / self.margins).min(axis=1)
            directions -= np.outer(np.minimum(shortfall, 0), self.centre)
            slopes = (asked * directions).sum(axis=1)
            is_outside = slopes < -TOLERANCE * np.linalg.norm(directions, axis=1)
            found[open_[is_outside]] = -1
            open_, z = open_[~is_outside], z[~is_outside]
            if not open_.size:
                break
        return found


def nnls(rows: Array, target: Array) -> tuple[Array, float]:
    """The nonnegative amounts of the rows that come nearest the target, and the distance left."""
    with no_fork:
        from scipy import optimize
    return optimize.nnls(rows.T, target, maxiter=50 * len(rows) + 100)
