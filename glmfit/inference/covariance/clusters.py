"""The clusters of a fit, and their scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from glmfit.design import PerRow, Rows
from glmfit.design.information import check_size
from glmfit.errors import DataError
from glmfit.fitting import Estimate
from glmfit.inference.covariance.blind import blind_spots
from glmfit.inference.covariance.sandwich import Meat
from glmfit.inference.covariance.uncertainty import Blind
from glmfit.support.arrays import Array, Matrix, Sparse, to_dense


def ways_of(estimate: Estimate) -> int:
    """How many columns of groups= the rows have."""

    def width(rows: Rows) -> list[int]:
        assert rows.group is not None
        return [rows.group.shape[1]]

    return max(estimate.likelihood.data.total(width))


def crossing(ways: Sequence[int], rows: Rows) -> Array:
    """A key for each row, which it shares with those that are in its cluster in all these ways."""
    assert rows.group is not None
    key = rows.group[:, ways[0]]
    for way in ways[1:]:
        key = 3 * pd.util.hash_array(key + 0) + pd.util.hash_array(rows.group[:, way] + 0)
    return key


class Clusters:
    """The clusters that have a row with weight, numbered from 0."""

    def __init__(self, estimate: Estimate, keys: PerRow) -> None:
        def present(rows: Rows) -> list[Array]:
            return [pd.unique(keys(rows) if rows.weight is None else keys(rows)[rows.weight > 0])]

        self._estimate, self._keys = estimate, keys
        self._index = pd.Index(pd.unique(np.concatenate(estimate.likelihood.data.total(present))))
        self._index.get_indexer(self._index[:1])  # builds the hash table before threads share it
        self.keys, self.count = self._index.to_numpy(), len(self._index)

    def require_several(self) -> int:
        if self.count < 2:
            raise DataError("groups has only one value, and clustered errors need many. Check it.")
        return self.count

    def blind_spots(self, meat: Meat) -> Blind:
        u = np.random.default_rng(0).permutation(np.linspace(-1, 1, self.count))
        return blind_spots(self._estimate, meat, lambda rows: (own := u[self.of(rows)], own**2))

    def of(self, rows: Rows) -> Array:
        return np.maximum(self._index.get_indexer(self._keys(rows)), 0)

    def scores(self, factor: PerRow | None = None) -> Matrix:
        """Each cluster's, in working coordinates: dense, unless that would be large."""
        estimate, count = self._estimate, self.count
        design = estimate.likelihood.design
        columns = design.single
        check_size(design.size, min(design.size, count), "The clustered covariance")

        def sums(rows: Rows) -> tuple[tuple[Array, Matrix], ...]:
            cluster, scores = self.of(rows), np.atleast_2d(estimate.terms(rows).score)
            scores = scores * factor(rows) if factor else scores
            return tuple(columns.cells.sums_by(rows, score, cluster, count) for score in scores)

        parts = estimate.likelihood.data.total(
            sums, count * (1 + len(columns.layout.dense_numbers))
        )
        to_cells = columns.to_plain(sparse.eye_array(columns.size, format="csr"))
        to_cells = sparse.csr_array(columns.coding) @ to_cells

        def collected(dense: Array, rest: Sparse) -> Matrix:
            if count * columns.size <= 20_000_000 or not rest.nnz:
                return dense @ to_cells[: dense.shape[1]] + to_dense(rest @ to_cells)
            return sparse.csr_array(dense) @ to_cells[: dense.shape[1]] + rest @ to_cells

        return design.from_predictors([collected(*part) for part in parts])
