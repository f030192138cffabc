"""Whether a smooth has too few knots: then its residuals keep a pattern between them."""

from math import prod
from typing import cast

import numpy as np
from scipy import special

from glmfit.data import Training
from glmfit.design import Rows
from glmfit.errors import listing
from glmfit.fitting import Estimate
from glmfit.formula import Spec, Table
from glmfit.formula.encoding.smooths import SmoothTerm
from glmfit.formula.transforms.arguments import as_numbers
from glmfit.inference.hypotheses.smooth_terms import SmoothTest
from glmfit.support.arrays import Array, even_sample
from glmfit.tables.values import Basis, Factor

MOST_ROWS = 20_000  # a pattern that takes more to see is too slight to matter
BINS = 4  # between two knots of a curve; a surface has half as many each way
LEVEL, LEVEL_IF_FULL = 0.001, 0.05  # it takes less evidence if the basis is nearly all in use
FULL = 0.9


def knot_notes(
    training: Training, estimate: Estimate, tests: tuple[SmoothTest, ...]
) -> tuple[str, ...]:
    """A score test of a step in each bin. Its variance is the model's or the rows' own, whichever
    is larger, so that neither skewed nor overdispersed residuals pass for a pattern.
    """
    if not tests:
        return ()
    spec, share, scale = training.spec, MOST_ROWS / training.source.count, estimate.scale
    likelihood = estimate.likelihood
    runs = likelihood.response.coefficients(spec.layout)

    def sums(table: Table, rows: Rows) -> tuple[Array, ...]:
        few = even_sample(rows.count, int(share * rows.count) + 1)
        table, rows = table.select(few), rows.select(few)
        terms = estimate.terms(rows, "expected")
        scores, w, found = np.atleast_2d(terms.score), terms.information, []
        assert w is not None
        for smooth in spec.smooths:
            own = next(run for run in runs if smooth.columns[0] in run.columns)
            k = int(abs(own.loadings).argmax())  # its linear predictor
            cell, count, by = _bins(spec, smooth, table)
            score, expected = by * scores[k], by**2 * scale * (w(k, k) if callable(w) else w)
            each = score, expected, score**2 / np.maximum(rows.repeats, 1)
            found.append(np.array([np.bincount(cell, values, count) for values in each]))
        return tuple(found)

    names = []
    for smooth, test, found in zip(spec.smooths, tests, training.total(sums), strict=True):
        total, variance = found[0], found[1:].max(axis=0)
        chi_squares = total[variance > 0] ** 2 / variance[variance > 0]
        df = len(chi_squares) - test.edf
        level = LEVEL_IF_FULL if test.edf > FULL * len(smooth.columns) else LEVEL
        if df > 1 and special.chdtrc(df, chi_squares.sum()) < level:
            names.append(smooth.name)
    note = (
        f"k looks too small in {listing(names)}: the residuals still have a pattern between the "
        "knots. Double k, and see whether the curve changes."
    )
    return (note,) if names else ()


def _bins(spec: Spec, smooth: SmoothTerm, table: Table) -> tuple[Array, int, Array | float]:
    """Each row's bin, the number of bins, and what multiplies the smooth in each row."""
    value, *by = (spec.recipe.variables[v].evaluate(table) for v in smooth.term)
    splines = smooth.basis.splines
    parts = BINS if len(splines) == 1 else BINS // 2
    places = [
        parts * np.interp(spline.wrapped(x), spline.knots, range(len(spline.knots)))
        for spline, x in zip(splines, cast(Basis, value).columns, strict=True)
    ]
    shape = [parts * (len(spline.knots) - 1) for spline in splines]
    bins = np.ravel_multi_index(tuple(np.array(places, int)), shape, mode="clip"), prod(shape)
    if smooth.level is not None:
        return *bins, spec.levels(smooth.term[1]).match(cast(Factor, by[0])) == smooth.level
    return *bins, as_numbers(by[0]) if by else 1.0
