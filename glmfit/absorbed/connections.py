"""How the rows tie the levels together: the rank of D, and who never changes level."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmfit.absorbed import loops
from glmfit.absorbed.information import FOR_RANK, JointInformation, Links
from glmfit.absorbed.levels import AbsorbedLevels, LevelSums
from glmfit.chunks import Source
from glmfit.chunks.source import CHUNK_ROWS
from glmfit.design import Rows
from glmfit.design.effects import PRIME
from glmfit.errors import DataError
from glmfit.fitting.rank import RowWeights
from glmfit.support.arrays import Array
from glmfit.support.compiling import compiled

AT_ONCE, MOST_TRIALS, MOST_PROBES = 4, 64, 1024
COMPILED_FROM = 5000  # rows


class Span(NamedTuple):
    rank: int
    null: Array  # random effects that sum to 0 in every row, modulo the prime


class Stayers(NamedTuple):
    """Levels of the first factor whose rows all share their other levels, as one row each."""

    moves: Array  # a mask of the first factor's other levels
    codes: list[Array]


def codes_of(levels: AbsorbedLevels, data: Source, weights: RowWeights) -> list[Array]:
    """Of all the rows with weight."""

    def counted(rows: Rows) -> list[list[Array]]:
        kept = weights(rows) > 0
        return [[codes if kept.all() else codes[kept] for codes in levels.codes(rows)]]

    return list(map(np.concatenate, zip(*data.total(counted), strict=True)))


def stayers_of(levels: AbsorbedLevels, data: Source) -> Stayers | None:
    """None if they are too few to be worth setting apart."""
    if len(levels.parts) == 1:
        return None
    first, *others = codes_of(levels, data, lambda rows: rows.weights)
    homes = np.zeros((len(others), levels.parts[0].stop), np.int32)
    is_away = np.zeros(len(first), dtype=bool)
    for home, codes in zip(homes, others, strict=True):
        home[first] = codes
        is_away |= home[first] != codes
    if is_away.mean() > 0.5:
        return None
    moves = np.bincount(first[is_away], minlength=homes.shape[1]) > 0
    staying = np.flatnonzero(~moves).astype(np.int32)
    return Stayers(moves, [staying, *(home[staying] for home in homes)])


def span_of(levels: AbsorbedLevels, data: Source, weights: RowWeights) -> Span:
    """Of D's rows that have weight."""
    random = np.random.default_rng(0)
    if len(levels.parts) == 1:
        is_used = data.total(lambda rows: LevelSums(levels, rows, weights(rows))).table[:, 0] > 0
        return Span(int(is_used.sum()), 1 * ~is_used)
    codes = codes_of(levels, data, weights)
    if len(codes) > 2:
        links = np.column_stack(codes)
        del codes
        links += np.array([part.start for part in levels.parts], np.int32)
        return _by_peeling(links, levels.size) or _by_probing(links, levels, random)
    root = np.arange(levels.size, dtype=np.uint32)
    _fast(loops.connect, len(codes[0]))(root, codes[0], codes[1], levels.parts[1].start)
    null = random.integers(PRIME, size=levels.size)[root]
    null[levels.parts[1]] *= -1
    return Span(int(np.count_nonzero(root != np.arange(levels.size))), null)


def _fast[F: Callable[..., object]](loop: F, rows: int) -> F:
    return compiled(loop) if rows >= COMPILED_FROM else loop


def _in_pieces(links: Array) -> list[Array]:
    return np.split(links, range(CHUNK_ROWS, len(links), CHUNK_ROWS))


def _peeled(links: Array, size: int) -> tuple[Array, Array]:
    """See `loops.peel`."""
    count, width = links.shape
    starts = np.arange(0, links.size + 1, width, dtype=sparse.get_index_dtype(maxval=links.size))
    d = sparse.csr_array((np.ones(links.size, bool), links.ravel(), starts), (count, size)).tocsc()
    unknown, ready = np.full(count, width, np.int16), np.empty((2, count), np.int32)
    order, by = np.zeros((2, size), np.intp)
    _fast(loops.peel, count)(links, d.indptr, d.indices, unknown, ready, order, by)
    return order, by


def _by_peeling(links: Array, size: int) -> Span | None:
    """Solves D α = 0 by structured Gaussian elimination (LaMacchia and Odlyzko, 1990).

    A row with one unknown level fixes that level, and where there is none a level is left free.
    Each fixed level adds one to the rank. The other rows constrain the free levels, and the rank of
    those constraints is that of their residuals under enough random values. Arithmetic modulo a
    prime is exact, however long the chains of substitution. None if the constraints are many.
    """
    (order, by), substitute = _peeled(links, size), _fast(loops.substitute, len(links))

    def solutions(seed: int) -> Array:
        values = np.random.default_rng(seed).integers(PRIME, size=(size, AT_ONCE))
        substitute(values, links, order, by)
        return values

    def sketch(seed: int, height: int) -> Array:
        """Random sums of the rows' residuals, which have their rank if there are enough sums."""
        values, mixed = solutions(seed), np.zeros((height, AT_ONCE), np.int64)
        for k, piece in enumerate(_in_pieces(links)):
            residuals = np.asarray(sum(values.take(codes, axis=0) for codes in piece.T)) % PRIME
            if residuals.any():
                drawn = np.random.default_rng([1, k + 1]).integers(
                    2**8 * height, size=3 * len(piece)
                )
                entries = 1 + drawn % 2**8, drawn // 2**8, np.arange(0, len(drawn) + 1, 3)
                mixed += sparse.csc_array(entries, (height, len(piece))) @ residuals % PRIME
        return mixed % PRIME

    trials = AT_ONCE
    while trials <= MOST_TRIALS:
        seeds = range(trials // AT_ONCE)
        rank, blend = _kernel(np.hstack([sketch(seed, 4 * trials + 64) for seed in seeds]))
        if rank < trials:
            terms = zip(seeds, blend.reshape(len(seeds), -1), strict=True)
            null = sum((solutions(seed) * some % PRIME).sum(axis=1) for seed, some in terms)
            return Span(int((by >= 0).sum()) + rank, np.asarray(null) % PRIME)
        trials *= 4
    return None


def _by_probing(links: Array, levels: AbsorbedLevels, random: np.random.Generator) -> Span:
    """For rows that are linked at random. Few directions of the null space are left once the rows
    that have a level to themselves are gone, and projections of random vectors find them all.
    """

    def null_vector(links: Array) -> Array:
        totals = np.bincount(links.ravel(), minlength=levels.size).astype(float)
        codes = [codes - part.start for codes, part in zip(links.T, levels.parts, strict=True)]
        rows, none = [Links(codes, np.ones(len(links)), True)], np.zeros((levels.size, 0))
        gram = JointInformation(levels, none[:0], none, totals, rows, FOR_RANK)
        v = random.normal(size=levels.size)
        return v - gram.solve(gram @ v)

    core, rank = links, 0
    while (own := (np.bincount(core.ravel())[core] == 1).any(axis=1)).any():
        core, rank = core[~own], rank + int(own.sum())
    used = np.unique(core)
    buckets, weights = (
        random.integers(4 * MOST_PROBES, size=len(used)),
        random.normal(size=len(used)),
    )
    sketches: list[Array] = []
    while len(sketches) < MOST_PROBES:
        for _ in range(len(sketches) // 4 + len(levels.parts)):
            sketches.append(np.bincount(buckets, weights * null_vector(core)[used], 1))
        if (nullity := np.linalg.matrix_rank(np.array(sketches), rtol=1e-7)) < len(sketches):
            return Span(rank + len(used) - int(nullity), 1e5 * null_vector(links))
    raise DataError(
        "The absorbed factors are too many and too thinly linked for their degrees of freedom to "
        "be counted. Absorb at most two large factors, or drop the levels that have few rows."
    )


def _kernel(matrix: Array) -> tuple[int, Array]:
    """Modulo the prime: its rank, and if that is not full, a blend of its columns that is 0."""
    height, width = matrix.shape
    columns = np.vstack([matrix, np.eye(width, dtype=np.int64)]).T.copy()
    for rank, column in enumerate(columns):
        if not column[:height].any():  # the columns are random, so no later one adds to the rank
            return rank, column[height:]
        pivot = np.flatnonzero(column)[0]
        later = columns[rank + 1 :]
        later[:] = (later * column[pivot] - later[:, [pivot]] * column) % PRIME
    return width, np.zeros(width, np.int64)
