"""Reading a model's random effects: their variances, their modes, and what they add to errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np
import pandas as pd
from scipy import special

from glmfit.design import UNSEEN, Rows
from glmfit.errors import ModelError, check_alpha
from glmfit.fitting.marginal import RandomEffects, VarianceComponent
from glmfit.inference.covariance import Covariance, Uncertainty
from glmfit.inference.covariance.mixed import uncertainty_given
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array

INTERVAL = ["estimate", "conf_low", "conf_high"]
# Of the error that a threshold on the link scale would give such a response.
LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
SINGULAR = 1 - 1e-9


def variance_components(model: Model, alpha: float) -> pd.DataFrame:
    check_alpha(alpha)
    rows, critical = [], wald.critical_value(alpha)
    each = prod(model.response.effect_shape)
    terms = zip(
        _terms(model, "variance_components()"), model.spec.formula.grouped.random, strict=True
    )
    for (group, names, levels, component), term in terms:
        variance, errors = component.covariance.diagonal(), component.errors
        spread = np.linalg.norm(errors.diagonal(axis1=1, axis2=2), axis=0)
        ends = _variance_interval(variance, spread, component.resolution, levels, alpha)
        for name, values in zip(names, np.sqrt([variance, *ends]).T, strict=True):
            rows.append((group, f"sd({name})", *values))
        for a, b in combinations(range(len(names)), 2):
            if a // each != b // each and not term.is_correlated:
                continue
            with np.errstate(all="ignore"):
                scale = np.sqrt(variance[a] * variance[b])
                r = component.covariance[a, b] / scale
                stretch = errors[:, a, a] / variance[a] + errors[:, b, b] / variance[b]
                margin = critical * np.linalg.norm(errors[:, a, b] / scale - r * stretch / 2)
                ends = np.tanh(
                    np.arctanh(r) + np.array([-1, 1]) * margin / (1 - r**2)
                )  # Fisher's z
            values = (np.sign(r), np.nan, np.nan) if abs(r) > SINGULAR else (r, *ends)
            rows.append((group, f"cor({names[a]}, {names[b]})", *values))
    return pd.DataFrame(rows, columns=["group", "term", *INTERVAL]).set_index(["group", "term"])


def residual_deviation(model: Model, alpha: float) -> Array:
    """A linear model's, and its interval, with the variance taken as a multiple of chi-square."""
    df = 2 / np.sum(_required(model, "").dispersion_errors ** 2)
    ends = df / special.chdtri(df, [alpha / 2, 1 - alpha / 2])
    return np.sqrt(model.scale * np.append(1, ends))


def _variance_interval(
    variance: Array, error: Array, resolution: Array, levels: int, alpha: float
) -> tuple[Array, Array]:
    """As in a balanced design, where the variance plus a constant is a multiple of chi-square.

    The constant is the one that gives this standard error. At a variance of 0, which has none, it
    is the resolution.
    """
    total = np.where(
        variance > 0, np.maximum(variance, error * np.sqrt((levels - 1) / 2)), resolution
    )
    with np.errstate(all="ignore"):
        df = np.where(variance > 0, 2 * (total / error) ** 2, levels - 1)
    low, high = (total * df / special.chdtri(df, tail) for tail in (alpha / 2, 1 - alpha / 2))
    return np.maximum(variance - total + low, 0), variance - total + high


def random_effects(model: Model, alpha: float) -> pd.DataFrame:
    parts, critical = [], wald.critical_value(alpha)
    for (group, names, _, component), modes in zip(
        _terms(model, "random_effects()"), model.effects, strict=True
    ):
        labels = model.spec.groups[modes.grouping].names
        estimate = modes.values.reshape(len(labels), -1).T.ravel()
        error = np.linalg.norm(component.conditional_roots, axis=2).T.ravel()
        parts.append(
            pd.DataFrame(
                {
                    "estimate": estimate,
                    "std_error": error,
                    "conf_low": estimate - critical * error,
                    "conf_high": estimate + critical * error,
                },
                pd.MultiIndex.from_product(
                    [[group], names, labels], names=["group", "term", "level"]
                ),
            )
        )
    return pd.concat(parts)


def intraclass_correlation(model: Model, mean_response: float, alpha: float) -> pd.DataFrame:
    """Nakagawa, Johnson and Schielzeth's (2017) adjusted one, on the link scale."""
    check_alpha(alpha)
    variances: dict[str, Array] = {}  # each with its resolution and its errors
    levels = {}
    for group, _, levels[group], component in _terms(model, "intraclass_correlation()"):
        variances[group] = variances.get(group, 0) + component.mean_variance
    random = _required(model, "")
    residual = _residual_variance(model, mean_response)
    total = sum(variances.values()) + residual * np.append([1, 0], random.dispersion_errors)
    rows = {}
    for group, own in variances.items():
        rest = total - own
        odds, resolution = own[:2] / rest[0]
        error = np.linalg.norm(own[2:] - odds * rest[2:]) / rest[0]
        values = np.array(
            [odds, *_variance_interval(odds, error, resolution, levels[group], alpha)]
        )
        rows[group] = values / (1 + values)
    return pd.DataFrame(rows, INTERVAL).T.rename_axis("group")


def _residual_variance(model: Model, mean: float) -> float:
    response = model.response
    link = response.link.known_as or ""
    if prod(response.effect_shape) > 1:
        raise ModelError(
            "The intraclass correlation needs one scale to share the variance on, and these "
            "effects have one for each class. Use variance_components()."
        )
    if response.kind != "number" and link in LATENT_VARIANCES:
        return LATENT_VARIANCES[link]
    glm = response.as_glm("The intraclass correlation")
    variance = model.scale * float(glm.family.variance(np.array(mean)))
    if link == "log":
        return float(np.log1p(variance / mean**2))
    return variance / float(glm.mean_gradient(glm.link(mean))) ** 2


def random_part(model: Model, rows: Rows, by_eta: Array) -> tuple[Array, Array]:
    """What z'b adds to a function of η: an error given the coefficients, and a gradient in them.

    A new group has the variance of all groups. Different groupings are taken as independent.
    """
    roots: dict[int, Array] = {}
    gradient = np.zeros((rows.count, len(model.coefficients)))
    slopes = by_eta.T @ model.response.effect_loadings
    for component, modes, columns in zip(
        _required(model, "").components, model.effects, rows.varying, strict=True
    ):
        z = (columns[:, :, None] * slopes[:, None]).reshape(rows.count, len(component.root))
        codes = rows.groupings[modes.grouping]
        is_new, codes = (codes == UNSEEN)[:, None], codes.clip(0)
        seen = np.einsum("na,nab->nb", z, component.conditional_roots[codes])
        roots[modes.grouping] = roots.get(modes.grouping, 0) + np.where(
            is_new, z @ component.root, seen
        )
        gradient += np.einsum("na,nap->np", z * ~is_new, component.sensitivities[codes])
    return np.linalg.norm(np.hstack(list(roots.values())), axis=1), gradient


@dataclass(frozen=True, eq=False)
class EffectDistribution:
    """The distribution of the random effects, as what an estimand averages over."""

    model: Model

    @property
    def random(self) -> RandomEffects:
        return _required(self.model, "")

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """Of the coefficients, and then of the variance parameters' independent errors."""
        shared, own = self.random.coefficient_errors, self.random.covariance_errors
        count, own_covariance = (
            len(shared),
            self.model.require_uncertainty("").covariance.to_dense(),
        )
        joint = np.block([[own_covariance, shared.T], [shared, np.eye(count)]])
        padded = None if own is None else np.pad(own, [(0, 0), (0, count), (0, count)])
        covariance = Covariance(np.zeros(len(joint)), joint, np.eye(len(joint)))
        return uncertainty_given(covariance, replace(self.random, covariance_errors=padded))

    def sd(self, rows: Rows) -> tuple[Array, Array]:
        """Of each row's random part, and its gradient, with a row for each variance parameter.

        With several effects of a column, it is the lower triangle of their Cholesky factor.
        """
        each = prod(self.model.response.effect_shape)
        variance, slopes = np.zeros((each, each, rows.count)), np.zeros(1)
        for component, z in zip(self.random.components, rows.varying, strict=True):
            root = np.tensordot(component.root.reshape(z.shape[1], each, -1), z, (0, 1))
            variance += np.einsum("acn,bcn->abn", root, root)
            errors = component.errors.reshape(-1, z.shape[1], each, z.shape[1], each)
            slopes = slopes + np.einsum("eiabn,ni->eabn", np.tensordot(errors, z, (3, 1)), z)
        return _cholesky(variance, slopes)


def _cholesky(matrix: Array, slopes: Array) -> tuple[Array, Array]:
    """Each row's lower triangle, column by column, and its slopes."""
    columns, changes, sizes = [], [], matrix.diagonal().T.copy()
    for size in sizes:
        pivot = np.sqrt(np.where(matrix[0, 0] > 1e-12 * size, matrix[0, 0], np.inf))
        column = matrix[0] / pivot
        change = (slopes[:, 0] - column * slopes[:, :1, 0] / (2 * pivot)) / pivot
        columns.append(column)
        changes.append(change)
        half = change[:, 1:, None] * column[1:]
        matrix = matrix[1:, 1:] - column[1:, None] * column[1:]
        slopes = slopes[:, 1:, 1:] - half - half.swapaxes(1, 2)
    return np.vstack(columns), np.concatenate(changes, axis=1)


def _required(model: Model, purpose: str) -> RandomEffects:
    if model.random is None:
        raise ModelError(f"{purpose} needs a random term, such as (1 | group), in the formula.")
    return model.random


def _terms(model: Model, purpose: str) -> Iterator[tuple[str, list[str], int, VarianceComponent]]:
    """Each random term's grouping, columns, number of levels, and variance component."""
    spec, grouped = model.spec, model.spec.formula.grouped
    components = _required(model, purpose).components
    for term, columns, component in zip(grouped.random, spec.varying, components, strict=True):
        names = model.response.effect_names(columns.names)
        yield grouped.name(term.grouping), names, len(spec.groups[term.grouping]), component
