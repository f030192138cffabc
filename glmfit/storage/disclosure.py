"""What a file may say about where predictions are undetermined, without giving a row away.

The faces of a recession cone are training rows, and so is the normal of a direction that only a
few rows pin down. Each is replaced by something coarser that leaves more undetermined, so a
prediction may become NaN but never becomes wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.fitting.separation.cone import (
    TOLERANCE,
    Cone,
    DualCone,
    cleaned,
    distinct,
    linked,
    nnls,
    product,
    touching,
)
from glmfit.formula.encoding.levels import Levels
from glmfit.inference.model import Model
from glmfit.inference.prediction.estimable import CANCELLED
from glmfit.support.arrays import Array, Sparse

MOST_BOXED = 64  # dimensions. A box in more would determine hardly any row
MOST_LEVERAGE = 0.9
GRID = 16  # the sides of a box are rounded outward, by up to this fraction of its width
SAMPLE = 500


def without_rows(model: Model, source: Source | None) -> Model:
    unknown, cone = [], model.cone
    if model.dependencies is not None:
        directions = sparse.csc_array(model.dependencies)
        telling = np.zeros(directions.shape[1], dtype=bool)
        if source is not None:
            telling = _Auditor(model, source, lambda b: [b]).telling(directions)
        unknown += [directions[:, ~telling], _pieces(directions[:, telling])]
    if cone is not None and cone.exact_signs is None:
        auditor = _Auditor(model, source, model.by_predictor)
        cone, withheld = _enclosed(cone, auditor)
        unknown += [distinct(sparse.csr_array(part.T)).T for part in auditor.split(withheld)]
    unknown = [part for part in unknown if part.shape[1]]
    return replace(model, cone=cone, dependencies=sparse.hstack(unknown) if unknown else None)


@dataclass(frozen=True)
class _Auditor:
    model: Model
    source: Source | None
    split: Callable[[Sparse], list[Sparse]]  # directions, as the columns of each linear predictor

    def are_cells(self, directions: Sparse) -> Array:
        """Which involve only the factors of one term, whose cells the model names anyway."""
        spec = self.model.spec
        involved = sum(abs(sparse.csr_array(part)) for part in self.split(directions))
        found = np.zeros(directions.shape[1], dtype=bool)
        for term in spec.columns.terms:
            if all(isinstance(spec.encodings[v], Levels) for v in term):
                outside = np.ones(spec.layout.size)
                for margin, columns in spec.columns.terms.items():
                    outside[columns] = not set(margin) <= set(term)
                found |= outside @ involved == 0
        return found

    def telling(self, directions: Sparse) -> Array:
        """Which give a row away: their entries have q sizes, and fewer than q rows fix those."""
        column, size = _sizes(directions)
        needed = np.bincount(column, minlength=directions.shape[1])
        telling = (needed > 1) & ~self.are_cells(directions)
        if self.source is not None and telling.any():
            generic = directions.copy()
            drawn = np.random.default_rng(0).uniform(1, 2, len(column))
            generic.data = np.sign(generic.data) * drawn[size]
            pair, needed = (directions[:, telling], generic[:, telling]), needed[telling]

            def pins(rows: Rows) -> Array:
                some = self._pins(rows.select(np.arange(min(rows.count, SAMPLE))), *pair)
                return some if (some >= needed).all() else self._pins(rows, *pair)

            telling[telling] = self.source.total(pins) < needed
        return telling

    def _pins(self, rows: Rows, directions: Sparse, generic: Sparse) -> Array:
        """How many rows each direction leaves still, but would move if its sizes were others."""
        design = self.model.design
        x = design.cells.sparse(rows) @ sparse.csr_array(design.coding)

        def moved(part: Sparse) -> Sparse:
            part = sparse.csr_array(part)[design.columns]
            return abs(x @ part) > CANCELLED * (abs(x) @ abs(part))

        pairs = zip(self.split(generic), self.split(directions), strict=True)
        return np.sum([(moved(any_) > moved(own)).sum(axis=0) for any_, own in pairs], axis=0)


def _sizes(directions: Sparse) -> tuple[Array, Array]:
    """The column of each distinct size within a column, and which of those sizes each entry has."""
    columns = np.arange(directions.shape[1]).repeat(np.diff(directions.indptr))
    order = np.lexsort((abs(directions.data), columns))
    columns, sizes = columns[order], abs(directions.data[order])
    is_new = (np.diff(columns, prepend=-1) > 0) | (np.diff(sizes, prepend=0) > 1e-11 * sizes)
    return columns[is_new], (is_new.cumsum() - 1)[np.argsort(order)]


def _pieces(directions: Sparse) -> Sparse:
    """Directions of only 0 and ±1 that span these, and more."""
    column, size = _sizes(directions)
    entries = np.sign(directions.data), (size, directions.indices)
    return distinct(sparse.csr_array(entries, (len(column), directions.shape[0]))).T


def _enclosed(cone: Cone, auditor: _Auditor) -> tuple[Cone, Sparse]:
    """A cone that holds this one, apart from some directions about which it says nothing."""
    basis, constraints = sparse.csc_array(cone.basis), cone.constraints
    is_plain = _are_plain(cone, auditor)
    plain, others = constraints[is_plain], constraints[~is_plain]
    others = others[Cone(basis, plain).signs(others, exact=True) != 1]
    suspect = abs(others).sum(axis=0) > 0
    suspect[~suspect] = auditor.telling(basis[:, ~suspect])

    constraints = sparse.vstack([plain, others], format="csc")
    shared = sparse.csr_array(basis)[np.unique(basis[:, suspect].indices)]
    blocks = linked(sparse.vstack([cleaned(shared, 0.0), constraints], format="csr"))
    kept, bases, bounds = np.ones(len(suspect), dtype=bool), [], []
    withheld = [sparse.csc_array((basis.shape[0], 0))]
    for block in (block for block in blocks if suspect[block].any()):
        kept[block], span = False, _canonical(basis[:, block])
        telling = auditor.telling(span)
        own = basis[:, block], touching(constraints[:, block])[1]
        outer = _over_cells(*own, auditor) or (None if telling.any() else _box(*own))
        if outer is None:
            withheld += [span[:, ~telling], _pieces(span[:, telling])]
        else:
            bases.append(outer.basis)
            bounds.append(outer.constraints)
    enclosing = Cone(
        sparse.hstack([basis[:, kept], *bases], format="csr"),
        distinct(sparse.block_diag([plain[:, kept], *bounds], format="csr")),
        cone.coefficient_signs,
    )
    return enclosing, sparse.hstack(withheld, format="csr")


def _are_plain(cone: Cone, auditor: _Auditor) -> Array:
    """The constraints that only give a sign, order two coefficients, or concern one term."""
    units = abs(cone.basis).max(axis=0).toarray().ravel()
    constraints = cleaned(cone.constraints @ sparse.diags_array(1 / units), 0.0)
    lengths = np.diff(constraints.indptr)
    orders = (lengths == 2) & (abs(constraints).sum(axis=1) > 2 - 1e-11)
    plain = (lengths == 1) | orders
    candidates = abs(constraints) @ ~auditor.are_cells(cone.basis) == 0
    plain[candidates] |= auditor.are_cells(abs(cone.basis) @ abs(constraints[candidates]).T)
    return plain


def _canonical(directions: Sparse) -> Sparse:
    """A basis of the same span in reduced echelon form, which shows nothing but that span."""
    rows, dense = touching(directions)
    units = abs(dense).max(axis=1, keepdims=True)
    orthonormal = np.linalg.qr(dense / units).Q
    pivots = linalg.qr(orthonormal.T, mode="r", pivoting=True)[1][: dense.shape[1]]
    reduced = orthonormal @ np.linalg.inv(orthonormal[pivots])
    reduced[abs(reduced) < 1e-12] = 0
    placing = sparse.eye_array(directions.shape[0], format="csc")[:, rows]
    return sparse.csc_array(placing @ sparse.csc_array(reduced * units / units[pivots].T))


def _over_cells(basis: Sparse, generators: Array, auditor: _Auditor) -> Cone | None:
    """The cone itself, if it is simplicial and each of its extreme rays concerns one term."""
    count, size = generators.shape
    if not 1 < size <= count <= SAMPLE:
        return None
    faces = generators
    for k in reversed(range(count)):
        others = np.delete(faces, k, axis=0)
        faces = others if len(faces) > size and nnls(others, faces[k])[1] < TOLERANCE else faces
    if len(faces) > size or np.linalg.cond(faces) > 1e4:
        return None
    inverse = np.linalg.inv(faces)
    rays = product(basis, sparse.csr_array(inverse * (abs(inverse) > 1e-11)))
    return Cone(rays, sparse.eye_array(size)) if auditor.are_cells(rays).all() else None


def _box(basis: Sparse, generators: Array) -> Cone | None:
    """The cone over a box, in coordinates that only the generators' moments decide.

    The first is along their mean, and each other lies between two multiples of the first. There
    is none if so few generators decide the moments that those would show one.
    """
    count, size = generators.shape
    if not 2 * size < count or size > MOST_BOXED:
        return None
    white, singular, turn = np.linalg.svd(generators, full_matrices=False)
    if singular[-1] < 1e-6 * singular[0] or (white**2).sum(axis=1).max() > MOST_LEVERAGE:
        return None
    whitening = turn.T / singular * np.sqrt(count)
    mean, directions = generators.mean(axis=0) @ whitening, touching(basis)[1] @ whitening
    frame, triangle = np.linalg.qr(np.column_stack([mean, directions.T]))
    change = whitening @ (frame * np.copysign(1, triangle.diagonal()))
    dual = DualCone(generators @ change)
    if not dual.margins.min() > 0:
        return None
    sides = np.zeros((2 * (size - 1), size))
    for j in range(1, size):
        pair = sides[2 * j - 2 : 2 * j]
        pair[:, j] = 1, -1
        reach = np.array([_least_multiple(dual, side[1:]) for side in pair])
        if not 0 < reach.sum() < np.inf:
            return None
        step = 2 ** np.floor(np.log2(reach.sum() / GRID))
        pair[:, 0] = step * np.ceil(reach / step + 0.25)
    return Cone(sparse.csr_array(basis @ change), cleaned(sides, 0.0))


def _least_multiple(dual: DualCone, rest: Array) -> float:
    """About the least t for which (t, rest) is in the dual cone, as least squares with a cost."""
    tight = dual.by_tightness[: max(SAMPLE, 10 * len(rest))]
    generators, margins = dual.generators[tight], dual.margins[tight]
    cost = 1e-6 * margins / np.median(margins)
    amounts, _ = nnls(np.column_stack([cost, generators[:, 1:]]), np.append(0, rest))
    reached = amounts @ generators
    return reached[0] if abs(reached[1:] - rest).max() < TOLERANCE / 10 else np.inf
