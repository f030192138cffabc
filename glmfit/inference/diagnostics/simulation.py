"""New responses for the rows of a fit, drawn from the fitted model."""

import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd

from glmfit.chunks.source import Totals
from glmfit.design import Rows
from glmfit.errors import ModelError
from glmfit.fitting import Estimate
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def simulated(
    model: Model, estimate: Estimate, n: int, seed: int
) -> Callable[[Rows], dict[str, Array]]:
    if not isinstance(n, int | np.integer) or n < 1:
        raise ModelError(f"n is the number of sets to draw, a whole number from 1 up, not {n!r}.")
    likelihood, b, scale = estimate.likelihood, estimate.coefficients, model.scale
    response, totals, none = likelihood.response, likelihood.data.totals, np.zeros(0)
    response.sample(response.zero_eta(0), none, np.random.default_rng())  # refuses early
    if reason := likelihood.doubt:
        raise ModelError(
            f"There is no distribution to draw from, since {reason}. Resample the rows instead."
        )
    refuse_sampling_weights(model, totals, "simulate()")
    if not scale > 0:
        raise ModelError("The fit is exact, so it has no dispersion to draw with. Add rows.")
    are_shares = response.kind == "binary" and totals.weighted
    labels = None if are_shares else model.spec.response.labels

    def draws(rows: Rows) -> dict[str, Array]:
        used, eta = rows.priors > 0, likelihood.fitted_eta(rows, b)
        random = generator(seed, rows, rows.y + eta.round(6))
        values: Array = np.full((n, rows.count), np.nan)
        for each in values:
            each[used] = response.sample(eta[..., used], rows.priors[used] / scale, random)
        if labels is not None:
            values = pd.Index(labels).to_numpy()[np.nan_to_num(values).astype(np.intp)]
            values = values if used.all() else np.where(used, values, np.array(None))
        return {f"sim_{k}": each for k, each in enumerate(values, 1)}

    return draws


def refuse_sampling_weights(model: Model, totals: Totals, purpose: str) -> None:
    """Whole weights on whole responses could be trials, but robust errors say that they are not."""
    is_whole = model.response.is_discrete and not totals.fractional_responses
    has_weights = totals.weighted and "weights" in model.spec.recipe.roles
    if model.has_robust_errors and is_whole and has_weights:
        raise ModelError(
            f"{purpose} needs weights that are counts, and robust errors mark these as sampling "
            "weights. If rows stand for repeats, pass freq_weights=."
        )


def generator(seed: int, rows: Rows, values: Array) -> np.random.Generator:
    """A stream of the chunk's own, whichever thread or worker has it."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ModelError(f"seed must be a whole number from 0 up, not {seed!r}.")
    window = rows.numbers.rows
    first = window.start if isinstance(window, slice) else window[:1].sum()
    return np.random.default_rng([seed, first, zlib.crc32(values.tobytes())])
