"""An estimate with absorbed effects, for what depends on the effects' own uncertainty.

Each such thing needs only some directions of the effects. Those become further columns, which are
orthogonal to the partialled ones, and the rest of the effects stay where they are.
"""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from glmfit.absorbed.information import FOR_ERRORS, JointInformation
from glmfit.absorbed.joint import AT_ONCE
from glmfit.absorbed.levels import LevelSums
from glmfit.absorbed.partialled import PartialledDesign, PartialledLikelihood
from glmfit.chunks.source import CHUNK_ROWS
from glmfit.design import Design, PerRow, Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.support.arrays import Array, to_dense

MOST_COLUMNS, MOST_NUMBERS = 2000, 50_000_000
SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class AbsorbedEstimate(Estimate):
    likelihood: PartialledLikelihood
    _: KW_ONLY
    columns: PartialledDesign
    further: Array  # directions of the effects that are columns too, one to a row

    def held_variance(self, purpose: str) -> PerRow:
        levels, own = self.columns.joint.levels, self._inverse_totals
        across = self._across(0, purpose)

        def squares(rows: Rows, directions: Array) -> Array:
            total = np.zeros(rows.count)
            for some in np.split(directions, range(AT_ONCE, len(directions), AT_ONCE)):
                total += (levels.add_to(np.zeros((len(some), rows.count)), rows, some) ** 2).sum(0)
            return total

        def variance(rows: Rows) -> Array:
            return own[levels.codes(rows)[0]] + squares(rows, across) - squares(rows, self.further)

        return variance

    def across(self, cluster: PerRow, purpose: str) -> Estimate:
        """A factor within the clusters may stay absorbed (Pustejovsky and Tipton, 2018)."""
        across = self._across(next(iter(self._nested(cluster)), None), purpose)
        wide = self._with(across)
        own, design = self._weighted(self.further) @ across.T, wide.likelihood.design
        design.to_model = linalg.block_diag(to_dense(self.columns.to_model), own)
        return wide

    def for_forms(self, gradients: Array) -> tuple[Estimate, Array]:
        columns, information = self.columns, self._information
        slopes, levels, p = columns.joint.slopes, columns.joint.levels, columns.layout.size
        sizes = [len(part.values) for part in self.effects]
        parts = np.split(gradients[:, p:], np.cumsum(sizes)[:-1], axis=1)
        by_grouping = {own.grouping: part for own, part in zip(self.effects, parts, strict=True)}
        effects = np.hstack([by_grouping[grouping] for grouping in levels.groupings])
        working = np.column_stack([parts[0].sum(axis=1), gradients[:, :p]]) @ slopes.to_model
        forms = np.hstack([working, effects]) @ columns.in_joint.T / columns.column_scale
        self._check(len(effects), "A standard error for so many estimates")
        solved = np.array(list(map(information.solve, effects)))
        further = _orthonormal(solved, effects)
        return self._with(further), np.hstack([forms, effects @ further.T])

    def unseen_by(self, cluster: PerRow) -> Array:
        """Of the slopes whose columns are 0 outside one cluster, and of nested effects."""
        design, count = self.likelihood.design, len(self.further)
        alone = np.isin(design.columns, self._confined(cluster)) & self.is_free
        sizes = design.column_scale[design.columns] / np.sqrt(self.point.information.diag())
        slopes = np.zeros((self.columns.layout.size, alone.sum()))
        slopes[design.columns[alone], np.arange(alone.sum())] = sizes[alone]
        effects = np.zeros((count, 0))
        for k in self._nested(cluster)[:1] if count else ():
            part = self.columns.joint.levels.parts[k]
            sums = self._weighted(self.further)[:, part] * np.sqrt(self._inverse_totals[part])
            effects = np.asarray(np.linalg.qr(sums.T, mode="r")).T
        return linalg.block_diag(slopes, effects)

    def _confined(self, cluster: PerRow) -> Array:
        """The model's columns that are 0 outside one cluster. A sample clears most."""
        raw = Design(self.columns.joint.layout)

        def ends(rows: Rows) -> list[Array]:
            found, (at, column) = np.full((2, raw.size), np.nan), raw.sparse(rows).nonzero()
            counted = self.likelihood.weights(rows)[at] > 0
            for end, reduction in zip(found, (np.fmin, np.fmax), strict=True):
                reduction.at(end, column[counted], cluster(rows)[at[counted]])
            return [found]

        def confined(parts: list[Array]) -> Array:
            found = np.concatenate(parts)
            return raw.columns[~(np.fmin.reduce(found) < np.fmax.reduce(found))] - 1

        data = self.likelihood.data
        suspects = confined(data.total_of_samples(SAMPLE, lambda few: ends(few.rows)))
        return confined(data.total(ends)) if suspects.size else suspects

    @cached_property
    def _information(self) -> JointInformation:
        def weights(rows: Rows) -> Array:
            return np.asarray(self.terms(rows, "expected").information)

        return self.columns.joint.weighted_by(self.likelihood.data, weights).of_effects(FOR_ERRORS)

    @cached_property
    def _inverse_totals(self) -> Array:
        totals = self._information.totals
        return 1 / np.where(totals > 0, totals, np.inf)

    def _weighted(self, directions: Array) -> Array:
        """Each times D'WD."""
        return np.reshape([self._information @ row for row in directions], directions.shape)

    def _nested(self, cluster: PerRow) -> list[int]:
        """The factors each of whose levels lies in one cluster, the largest first."""
        levels = self.columns.joint.levels

        def sums(rows: Rows) -> LevelSums:
            u = np.sin(1e6 * cluster(rows))  # which differs widely between clusters
            return LevelSums(levels, rows, 1.0 * (rows.weights > 0), lambda: [[u**0, u, u**2]], 3)

        count, first, second = self.likelihood.data.total(sums).table.T
        varies = second * count - first**2 > 1e-10 * count**2
        return [k for k, part in enumerate(levels.parts) if not varies[part].any()]

    def _across(self, held: int | None, purpose: str) -> Array:
        """An orthonormal basis of what the other factors add to this one."""
        levels = self.columns.joint.levels
        own = slice(0) if held is None else levels.parts[held]
        others = np.delete(np.arange(levels.size), own)
        self._check(len(others), purpose)
        directions = np.zeros((len(others), levels.size))
        directions[np.arange(len(others)), others] = np.sqrt(self._inverse_totals[others])
        sums = self._weighted(directions)
        directions[:, own] = -sums[:, own] * self._inverse_totals[own]
        return _orthonormal(directions, sums, np.ones(len(others)))

    def _check(self, columns: int, purpose: str) -> None:
        longest = max(self.columns.joint.size, min(self.likelihood.data.count, CHUNK_ROWS))
        if columns > (most := min(MOST_COLUMNS, MOST_NUMBERS // longest)):
            raise ModelError(
                f"{purpose} would need {columns:,} columns for the absorbed effects, and the "
                f"limit here is {most:,}. Absorb fewer levels beside the largest factor's, or use "
                "cov_type='cluster' or 'HC1'."
            )

    def _with(self, further: Array) -> AbsorbedEstimate:
        """With these orthonormal directions as further columns, in place of any before."""
        narrow, count, size = self.likelihood, len(further), self.columns.size
        fixed = narrow.fixed
        fixed = None if fixed is None else np.append(fixed[:size], np.zeros(count, dtype=bool))
        likelihood = narrow.replace(design=self.columns.beside(further), fixed=fixed)
        b = np.append(narrow.design.to_plain(self.coefficients)[:size], np.zeros(count))
        point = likelihood(b, "expected")
        return replace(self, likelihood=likelihood, coefficients=b, point=point, further=further)


def _orthonormal(directions: Array, weighted: Array, norms: Array | None = None) -> Array:
    """Under D'WD, whose products with the directions, as far as they matter, are `weighted`."""
    gram = directions @ weighted.T
    norms = np.sqrt(abs(gram.diagonal())) if norms is None else norms
    scale = 1 / np.where(norms > 0, norms, np.inf)
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > 1e-9
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scale @ directions
