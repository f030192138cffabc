"""Marginal means and effects: averages of predictions, their contrasts, and the delta method."""

from collections.abc import Mapping
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmfit.errors import ModelError, check_alpha, check_choice
from glmfit.inference.estimands.averages import Averages, Key, check_count, gradient_size
from glmfit.inference.estimands.inputs import Input, Names, choices_at, chosen, inputs
from glmfit.inference.estimands.population import with_flags
from glmfit.inference.estimands.scenario import Scenario, numbers_of
from glmfit.inference.hypotheses import multiplicity, wald
from glmfit.inference.model import Model
from glmfit.inference.prediction.estimable import is_flat
from glmfit.inference.prediction.predictor import Predictor, mean_range, on_link_scale
from glmfit.support.arrays import Array
from glmfit.support.indexes import index_of

HOLDS = {"difference": "Marginal effect", "ratio": "Ratio", "odds_ratio": "Odds ratio"}
LABELS = {"difference": "{} - {}", "ratio": "{} / {}", "odds_ratio": "odds({}) / odds({})"}


def marginal_means(
    averages: Averages, variables: Names, at: Mapping[str, object] | None, alpha: float
) -> pd.DataFrame:
    check_alpha(alpha)
    model = averages.predictor.model
    choices = choices_at(model.spec, at)
    taken = {x.name for x in choices}
    xs = [x for x in chosen(model.spec, variables) if x.name not in taken]
    factors = {x: x.levels for x in xs if x.levels}
    for x in with_flags(xs, averages.populations(choices | factors)):
        if not x.levels:
            raise ModelError(
                f"{x.name} is a number, and has no levels. Give values for it, as in "
                f"at={{{x.name!r}: [1, 2]}}."
            )
        choices[x] = x.levels
    keys, means = averages.of(lambda scenario: [scenario.mean()], 1, choices)
    means = _with_limits(model, means.reshape(-1, means.shape[-1]))
    estimates, errors, df = _delta_method(averages.predictor, means, abs(means))
    table = wald.table(estimates, errors, range(len(means)), df, alpha)
    if averages.balanced:
        eta, spread = on_link_scale(model.response, estimates, errors)
        z = wald.statistics(eta, spread)
        table["statistic"], table["p_value"] = z, wald.p_values(z, df)
        margin = wald.critical_value(alpha, df) * spread
        table["conf_low"], table["conf_high"] = mean_range(model.response, eta, margin)
    table.attrs.update(holds="Marginal mean", alpha=alpha)
    return _labelled(model, table, averages.by, [x.column or x.name for x in choices], keys)


class PairOfSums(NamedTuple):
    """Of two of the sums, by position. A slope is one sum."""

    x: Input
    label: str
    pair: str  # what is compared, whichever way
    plain_name: str
    new: int
    old: int | None
    means: int = 2  # among which it is one pair


def marginal_effects(
    averages: Averages,
    variables: Names,
    at: Mapping[str, object] | None,
    comparison: str,
    pairs: str,
    adjust: str | None,
    alpha: float,
) -> pd.DataFrame:
    model = averages.predictor.model
    _check_options(model, comparison, pairs, adjust, alpha)
    choices = choices_at(model.spec, at)
    xs = list(inputs(model.spec)) if variables is None else chosen(model.spec, variables)
    taken = {x.name for x in choices}
    xs = with_flags(xs, averages.populations({x: v for x, v in choices.items() if x.levels}))
    xs = [x for x in xs if variables is not None or not (x.levels and x.name in taken)]
    if len(xs) == 1 and xs[0].levels and xs[0].name in taken:
        raise ModelError(
            f"A contrast sets {xs[0].name} to each of its levels, so at= cannot set it too. For "
            f"the effect among the rows that have each level, use by={xs[0].name!r}."
        )
    has_slopes = comparison == "difference"

    def sums(scenario: Scenario) -> list[Array]:
        found = []
        for x in xs:
            if x.levels:
                found += [scenario.setting({x: level}).mean() for level in x.levels]
            elif has_slopes:
                found.append(scenario.slope(x))
            else:
                above = scenario.setting({x: numbers_of(scenario.table, x) + 1})
                found += [scenario.mean(), above.mean()]
        return found or [scenario.mean()]

    if pairs == "all":
        count = sum(comb(len(x.levels), 2) for x in xs if x.levels)
        check_count(count * gradient_size(averages.predictor))
    contrasts = _contrasts(xs, comparison, pairs)
    keys, means = averages.of(sums, len(contrasts), choices)
    differences, sizes = _compared(model, means, contrasts, comparison)
    estimates, errors, df = _delta_method(averages.predictor, differences, sizes)
    table = wald.table(estimates, errors, range(len(estimates)), df, alpha)
    if adjust:
        levels = [c.means for c in contrasts for _ in model.response.outcomes]
        table = multiplicity.adjusted(table, adjust, np.tile(levels, len(keys)), df, alpha)
    table = table if has_slopes else wald.exponentiated(table)
    compared = {c.label: c.pair for c in contrasts}
    table.attrs.update(holds=HOLDS[comparison], alpha=alpha, pairs=compared)

    is_plain = variables is None and has_slopes and pairs == "reference" and keys == [()]
    if is_plain and len(model.response.outcomes) == 1:
        captions = {c.plain_name: (c.x.column or c.x.name, c.label) for c in contrasts}
        table.attrs["captions"] = captions
        return _labelled(model, table, [], ["term"], [(c.plain_name,) for c in contrasts])
    names = [*(x.column or x.name for x in choices), "term", "contrast"]
    rows = [(*key, c.x.column or c.x.name, c.label) for key in keys for c in contrasts]
    return _labelled(model, table, averages.by, names, rows)


def _check_options(
    model: Model, comparison: str, pairs: str, adjust: str | None, alpha: float
) -> None:
    if isinstance(alpha, str | list):
        raise ModelError(f"The first argument is alpha. Write variables={alpha!r}.")
    check_alpha(alpha)
    check_choice("comparison", comparison, LABELS)
    check_choice("pairs", pairs, ("reference", "all"))
    if adjust is not None:
        check_choice("adjust", adjust, multiplicity.METHODS)
        model.require_uncertainty("Adjusted p-values")
    is_share = model.response.mean_link.known_as in ("logit", "probit", "cloglog")
    if comparison == "odds_ratio" and model.response.kind == "number" and not is_share:
        raise ModelError("Only a probability has odds. For this family, use comparison='ratio'.")


def _contrasts(xs: list[Input], comparison: str, pairs: str) -> list[PairOfSums]:
    """A ratio in a number is that of one unit more."""
    contrasts, first = [], 0
    for x in xs:
        if not x.levels and comparison == "difference":
            contrasts.append(PairOfSums(x, "slope", "slope", x.name, first, None))
            first += 1
            continue
        more = f"({x.name} + 1)" if comparison == "ratio" else f"{x.name} + 1"
        levels = x.levels or [x.name, more]
        others = [k for k in range(len(levels)) if k != x.reference]
        everything = combinations([x.reference, *others], 2)
        for old, new in everything if pairs == "all" else ((x.reference, k) for k in others):
            label = LABELS[comparison].format(levels[new], levels[old])
            name = x.name if x.is_flag else f"{x.name}[T.{levels[new]}]"
            pair = f"{levels[new]} vs {levels[old]}" if x.levels else "1 more"
            contrasts.append(
                PairOfSums(x, label, pair, name, first + new, first + old, len(levels))
            )
        first += len(levels)
    return contrasts


def _compared(
    model: Model, means: Array, contrasts: list[PairOfSums], comparison: str
) -> tuple[Array, Array]:
    """The differences, of logs or log odds for a ratio, and the size of the terms in them."""
    means = _with_limits(model, means)
    new, old = means[:, [c.new for c in contrasts]], means[:, [c.old or 0 for c in contrasts]]
    is_slope = np.array([c.old is None for c in contrasts], dtype=bool)
    old[:, is_slope] = 0
    # Where every row is at its limit, the mean is a step, which has no slope.
    new[is_slope[:, None] & np.isnan(new).any(axis=-1)] = np.nan
    with np.errstate(all="ignore"):
        if comparison != "difference":
            sign = np.sign(old[..., 0])
            new, old = (_logarithm(x, sign, comparison == "odds_ratio") for x in (new, old))
        shape, sizes = (-1, means.shape[-1]), abs(new) + abs(old)
        sizes[:, is_slope] *= 100  # a central difference has fewer good digits than a mean
        return (new - old).reshape(shape), sizes.reshape(shape)


def _logarithm(means: Array, sign: Array, of_odds: bool) -> Array:
    """With its gradient. Two negative means have a ratio too."""
    mean = means[..., 0]
    rest = 1 - mean if of_odds else 1
    logs = means / (mean * rest)[..., None]
    logs[..., 0] = np.log(np.where(sign < 0, -mean, mean) / rest)
    return logs


def _with_limits(model: Model, means: Array) -> Array:
    """The delta method says nothing of a mean that separation has put at 0 or 1."""
    if model.cone or model.limits:
        means[~means[..., 1:].any(axis=-1), 1:] = np.nan
    return means


def _delta_method(
    predictor: Predictor, sums: Array, sizes: Array
) -> tuple[Array, Array, Array | float]:
    """Estimates, NaN unless the fit determines them, with their errors and degrees of freedom."""
    has_gradient = np.isfinite(sums).all(axis=1)
    noise = np.finfo(float).eps * np.nan_to_num(sizes[:, :1], posinf=0)
    gradients, sizes = (np.where(np.isfinite(x), x, 0)[:, 1:] for x in (sums, sizes))
    estimates = sums[:, 0].copy()
    for directions in predictor.model.undetermined:
        own = slice(directions.shape[0])
        estimates[~is_flat(gradients[:, own], directions, sizes[:, own], noise)] = np.nan
    errors, df = predictor.errors_of(gradients)
    is_known = has_gradient & np.isfinite(estimates)
    if predictor.model.uncertainty and np.isnan(errors[is_known]).any():
        predictor.explain_missing_errors()
    return estimates, np.where(is_known, errors, np.nan), df


def _labelled(
    model: Model, table: pd.DataFrame, by: list[str], names: list[str], keys: list[Key]
) -> pd.DataFrame:
    names = [f"{name} (observed)" if name in names else name for name in by] + names
    if len(outcomes := model.response.outcomes) > 1:
        names, keys = [*names, "class"], [(*key, label) for key in keys for label in outcomes]
    if not names:
        names, keys = ["term"], [("mean",)]
    table.index, *others = (index_of([key[k] for key in keys], n) for k, n in enumerate(names))
    if others:  # with levels in order of appearance, so that it counts as sorted
        codes, levels = zip(*(level.factorize() for level in (table.index, *others)), strict=True)
        table.index = pd.MultiIndex(levels, codes, names=names)
    return table if model.uncertainty else table[["estimate"]]
