"""The directions along which a separated likelihood rises forever, and what they determine."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmfit.support.arrays import Array, Matrix
from glmfit.support.caching import cached_property
from glmfit.support.forks import no_fork

TOLERANCE = 1e-8
MOST_PRUNED = 2000


@dataclass(frozen=True, eq=False)
class Cone:
    """The directions `basis @ c` for all c with `constraints @ c > 0`."""

    basis: Matrix  # columns of model coefficients
    constraints: Matrix
    exact_signs: Array | None = None  # of the coefficients, if this only encloses the true cone

    @classmethod
    def of(cls, basis: Matrix, constraints: Matrix) -> "Cone":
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
            basis, constraints = basis @ change, constraints @ change
        constraints = distinct(cleaned(constraints, TOLERANCE))
        single = np.diff(constraints.indptr) == 1
        agreeing = constraints @ sparse.diags_array(_known_signs(constraints[single]))
        implied = (agreeing > 0).sum(axis=1) == np.diff(constraints.indptr)
        return cls(sparse.csr_array(basis), constraints[single | ~implied])

    def without_redundancy(self) -> "Cone":
        """With only the constraints that form the cone's faces."""
        constraints = self.constraints
        kept = np.diff(constraints.indptr) == 1
        by_column = sparse.csc_array(constraints)
        for columns in _coupled_groups(constraints):
            rows, generators = _touching(by_column[:, columns])
            faces: list[int] = []
            open_ = np.arange(len(rows))
            while open_.size:  # the tightest come first, and usually imply the rest
                faces, open_ = faces + open_[: len(columns)].tolist(), open_[len(columns) :]
                open_ = open_[~contains(generators[faces], generators[open_])]
            for face in faces.copy() if len(faces) <= MOST_PRUNED else ():
                others = [other for other in faces if other != face]
                if others and contains(generators[others], generators[[face]])[0]:
                    faces = others
            kept[rows[faces]] = True
        return Cone(self.basis, constraints[kept])

    @cached_property
    def coefficient_signs(self) -> Array:
        return self.signs(self.basis, exact=True) if self.exact_signs is None else self.exact_signs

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

        by_column = sparse.csc_array(forms), sparse.csc_array(constraints)
        for columns in _coupled_groups(constraints):
            (rows, asked), (_, generators) = (_touching(matrix[:, columns]) for matrix in by_column)
            can_fall[rows] |= ~contains(generators, asked)
            can_rise[rows] |= ~contains(generators, -asked)
        return np.where(can_rise & can_fall, np.nan, 1.0 * can_rise - can_fall)


def cleaned(values: Matrix, tolerance: float) -> Matrix:
    """Without the entries that are rounding errors, and with each row's largest entry of size 1."""
    values = sparse.csr_array(values, copy=True)
    values.data[abs(values.data) <= tolerance] = 0
    values.eliminate_zeros()
    lengths = np.diff(values.indptr)
    if values.nnz:
        largest = np.maximum.reduceat(abs(values.data), values.indptr[:-1][lengths > 0])
        values.data /= largest.repeat(lengths[lengths > 0])
    return values


def distinct(rows: Matrix) -> Matrix:
    """The different nonzero rows, told apart by a random projection."""
    keys = (rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1])).round(12)
    first = np.unique(np.where(np.diff(rows.indptr) > 0, keys, np.inf), return_index=True)[1]
    first = first[np.diff(rows.indptr)[first] > 0]
    return rows[np.sort(first)]


def _coupled_groups(constraints: Matrix) -> list[Array]:
    """The sets of coordinates that constraints tie together."""
    several = abs(constraints[np.diff(constraints.indptr) > 1])
    if not several.nnz:
        return []
    with no_fork:
        from scipy.sparse.csgraph import connected_components
    _, group = connected_components(several.T @ several)
    return [np.flatnonzero(group == label) for label in np.unique(group[several.indices])]


def _known_signs(singles: Matrix) -> Array:
    signs = np.zeros(singles.shape[1])
    signs[singles.indices] = np.sign(singles.data)
    return signs


def _touching(columns: Matrix) -> tuple[Array, Array]:
    rows = np.unique(columns.indices)
    return rows, sparse.csr_array(columns)[rows].toarray()


def contains(generators: Array, vectors: Array) -> Array:
    """Which vectors are nonnegative combinations of the generators; both are given as rows.

    Each one solved settles many: a success by the generators it used, a failure by its residual,
    which is a direction that separates it from the cone.
    """
    with no_fork:
        from scipy.optimize import nnls
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    inside, open_ = np.zeros(len(vectors), dtype=bool), np.arange(len(vectors))
    while open_.size:
        first, open_ = open_[0], open_[1:]
        amounts, distance = nnls(generators.T, vectors[first], maxiter=50 * len(generators) + 100)
        rest = vectors[open_]
        if distance < TOLERANCE:
            used = generators[amounts > 0]
            amounts = rest @ np.linalg.pinv(used)
            settled = (amounts >= 0).all(axis=1) & (abs(amounts @ used - rest) < TOLERANCE).all(
                axis=1
            )
            inside[first] = inside[open_[settled]] = True
        else:
            settled = rest @ (vectors[first] - amounts @ generators) > TOLERANCE * distance
        open_ = open_[~settled]
    return inside
