"""Stratified folds for cross-validation: of rows, or of whole groups if the rows have them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from glmfit.design import Rows
from glmfit.errors import DataError
from glmfit.fitting import Likelihood
from glmfit.response_models import ResponseModel
from glmfit.support.arrays import Array

STRATA = 256  # more than there can be classes


def split(likelihood: Likelihood, folds: int, seed: int) -> Callable[[Rows, int], Array]:
    """A function that gives the share of each row's weight that lies in a fold."""
    response = likelihood.response

    def survey(rows: Rows) -> tuple[Array, list[pd.DataFrame]]:
        strata = _strata(rows, response)
        counts = np.bincount(strata, rows.repeats, STRATA)
        if rows.group is None:
            return counts, []
        if rows.group.shape[1] > 1:
            raise DataError("Folds can keep only one kind of group whole. Give groups= one column.")
        pairs = pd.DataFrame({"group": rows.group[:, 0], "stratum": strata})
        return counts, [pairs[strata > 0].drop_duplicates()]

    counts, parts = likelihood.data.total(survey)
    if not parts:
        _check(response, counts[1:], counts[1:].sum(), folds, "row")
        return partial(_share_by_row, response, folds, seed)
    pairs = pd.concat(parts).drop_duplicates()
    counts = np.bincount(pairs["stratum"], minlength=STRATA)
    # A group goes by its rarest stratum, so that the few which hold a rare class are dealt evenly.
    rarity = counts.argsort(kind="stable").argsort()[pairs["stratum"]]
    rarest = pairs.assign(rarity=rarity).groupby("group")["rarity"].min()
    _check(response, counts[1:], len(rarest), folds, "group")
    fold_of = _deal(rarest.to_numpy(), folds, np.random.default_rng(seed))
    return partial(_share_by_group, rarest.index.to_numpy(), fold_of)


def _strata(rows: Rows, response: ResponseModel) -> Array:
    """Weightless rows are 0."""
    return np.where(rows.weights > 0, response.strata(rows.t) + 1, 0)


def _deal(strata: Array, folds: int, random: np.random.Generator) -> Array:
    """The fold of each item, dealt like cards: shuffled, and one stratum after another."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order].astype(np.uint8), kind="stable")]
    fold_of = np.empty(len(strata), np.intp)
    fold_of[order] = np.arange(len(strata)) % folds
    return fold_of


def _share_by_row(response: ResponseModel, folds: int, seed: int, rows: Rows, fold: int) -> Array:
    random = np.random.default_rng(seed)
    share = 1.0 * (_deal(_strata(rows, response), folds, random) == fold)
    if rows.frequency is not None:  # the repeats of a row go their own ways
        many = np.flatnonzero(rows.frequency > 1)
        counts = rows.frequency[many].astype(np.int64)
        share[many] = random.multinomial(counts, np.full(folds, 1 / folds))[:, fold] / counts
    return share


def _share_by_group(keys: Array, fold_of: Array, rows: Rows, fold: int) -> Array:
    """`keys` are sorted. A weightless row's may be absent, and then any fold will do."""
    assert rows.group is not None
    return 1.0 * (fold_of.take(keys.searchsorted(rows.group[:, 0]), mode="clip") == fold)


def _check(response: ResponseModel, counts: Array, total: float, folds: int, unit: str) -> None:
    """`counts` are of the units, rows or groups, that hold each stratum."""
    if total < folds:
        raise DataError(f"{total:.0f} {unit}s cannot make {folds} folds. Lower folds.")
    if response.has_lone_stratum(counts):
        raise DataError(
            f"One class of the response has a single {unit}, so some fold would have to train "
            f"without it. Get more such {unit}s, or fix alpha with ElasticNet(alpha)."
        )
