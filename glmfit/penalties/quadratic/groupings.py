"""The random terms of a formula, gathered by grouping, in columns that are well conditioned."""

from typing import NamedTuple

import numpy as np

from glmfit.chunks import Source
from glmfit.design import Rows
from glmfit.errors import DataError, listing
from glmfit.formula import Spec
from glmfit.support.arrays import Array

MOST_CROSSED = 8_000  # effects outside the largest grouping, which have a dense matrix
MOST_WIDTH = 20


class GroupedTerm(NamedTuple):
    varying: int  # in Rows.varying
    columns: slice  # among its grouping's
    to_model: Array  # from the effects of orthonormal columns to those of the formula's
    is_correlated: bool


class Grouping(NamedTuple):
    code: int  # in Rows.groupings
    name: str
    levels: int
    terms: list[GroupedTerm]
    each: int  # effects of a column, which lie together and are always correlated

    @property
    def width(self) -> int:
        return self.terms[-1].columns.stop

    def columns(self, rows: Rows) -> Array:
        """z, as columns by rows."""
        own = np.s_[:: self.each, :: self.each]
        return np.vstack([t.to_model[own].T @ rows.varying[t.varying].T for t in self.terms])

    @property
    def entries(self) -> Array:
        """A mask of the entries of Λ that are parameters."""
        column = np.arange(self.width) // self.each
        mask = column[:, None] == column
        for term in self.terms:
            mask[term.columns, term.columns] |= term.is_correlated
        return np.tril(mask)


def groupings_of(spec: Spec, data: Source, each: int) -> list[Grouping]:
    """The largest comes first. A group has `each` effects of every column."""
    grouped = spec.formula.grouped
    found: dict[int, Grouping] = {}
    roots = data.total(_roots) if grouped.random else ()
    for k, ((code, _, is_correlated), parts) in enumerate(zip(grouped.random, roots, strict=True)):
        name, names = grouped.name(code), spec.varying[k].names
        grouping = found.setdefault(code, Grouping(code, name, len(spec.groups[code]), [], each))
        first = grouping.width if grouping.terms else 0
        root = _triangle(np.vstack([*parts, np.zeros((len(names),) * 2)]))
        norms = np.linalg.norm(root, axis=0)
        if (is_lost := abs(root.diagonal()) <= 1e-12 * norms).any():
            raise DataError(
                f"In the random term for {name}, {listing(np.array(names)[is_lost].tolist())} is "
                "zero or a combination of the other columns, so it has no variance. Remove it."
            )
        root = root * np.sign(root.diagonal())[:, None] if is_correlated else np.diag(norms)
        to_model = np.linalg.inv(root) * np.sqrt(data.totals.observations)
        to_model = np.kron(to_model, np.eye(each))
        grouping.terms.append(
            GroupedTerm(k, slice(first, first + len(to_model)), to_model, is_correlated)
        )
    groupings = sorted(found.values(), key=lambda each: -each.levels * each.width)
    _check_limits(groupings)
    return groupings


def _roots(rows: Rows) -> tuple[list[Array], ...]:
    """A triangular factor of each term's Z'Z, which keeps the digits that squaring would lose."""
    counted = slice(None) if rows.weight is None else rows.weight > 0
    root = 1.0 if rows.frequency is None else np.sqrt(rows.frequency[counted, None])
    return tuple([_triangle(z[counted] * root)] for z in rows.varying)


def _triangle(columns: Array) -> Array:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _check_limits(groupings: list[Grouping]) -> None:
    for grouping in groupings:
        if grouping.levels < 2:
            raise DataError(
                f"{grouping.name} has a single level, so there is no variance between its groups "
                "to estimate. Remove its random term."
            )
        if grouping.width > MOST_WIDTH:
            raise DataError(
                f"{grouping.width:,} coefficients vary by {grouping.name}, and the limit is "
                f"{MOST_WIDTH}. For a factor f, write (1 | g) + (1 | g:f), not (f | g)."
            )
    if (count := sum(each.levels * each.width for each in groupings[1:])) > MOST_CROSSED:
        raise DataError(
            f"The model has {count:,} random effects besides those of {groupings[0].name}, its "
            f"largest grouping, and the limit is {MOST_CROSSED:,}. Merge the rare levels of "
            f"{groupings[1].name}, or absorb the groupings as fixed effects, as in y ~ x | a + b."
        )
