"""The ways to the marginal likelihood's highest peak."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmfit.penalties.quadratic.laplace import Laplace
from glmfit.penalties.quadratic.parameters import Parameters
from glmfit.penalties.quadratic.quadrature import integrated_peak
from glmfit.penalties.quadratic.search import Height, VarianceSearch, newton_step
from glmfit.solvers import StalledError
from glmfit.support.arrays import Array

FEW_ROWS = 20_000  # up to which a likelihood may be lopsided, and is cheap to look at twice
VAGUE = 0.15  # the standard error of a weight, from which another peak is worth looking for
NEAR = 1e-3  # a Newton decrement, from which one step with the true Hessian is enough
ZERO = 1e-5
MOST_TURNS, MOST_RIVALS = 10, 6


class Optimum(NamedTuple):
    at: Height
    hessian: Array
    nodes: int = 1


def optimum(
    laplace: Laplace, start: Height, guess: Array, is_exact: bool, record: Callable[[Height], None]
) -> Optimum:
    """By quadrature if the integral `is_exact`. `guess` approximates the Hessian."""
    parameters, reach = laplace.parameters, np.ones(len(start.x))
    parameters.split(reach).coefficients[:] = np.inf
    is_small = parameters.sums.likelihood.data.count <= FEW_ROWS
    search = VarianceSearch(laplace, reach, is_small, record, parameters.safe_share)
    if is_exact:
        with suppress(StalledError):  # Laplace's formula has poles if the curvature can vanish
            start, guess = _highest(laplace, search, start, guess)
        if _is_sharp(parameters, start):
            found = Optimum(*search.peak(start, guess))
        else:
            found = Optimum(*integrated_peak(laplace, search, start, guess))
    elif search.is_small or parameters.sums.groupings or not parameters.needs_no_rows:
        found = Optimum(*search.peak(*_highest(laplace, search, start, guess)))
    else:
        start, guess = _working_peak(laplace, search, start, guess)
        found = Optimum(*search.approach(search.at(start.x, start, 0.1), guess, NEAR))

    at, step = found.at, newton_step(found.hessian, found.at.gradient)
    x = at.x + step * (at.gradient @ step < NEAR)
    for spreads in parameters.split(x)[1:3]:
        spreads[abs(spreads) < ZERO] = 0
    return found._replace(at=at._replace(x=x, value=at.value + at.gradient @ (x - at.x) / 2))


def _is_sharp(parameters: Parameters, at: Height) -> bool:
    """Whether some group is so large that quadrature would only add rounding error."""
    sharpness = at.expansion.gram[0, 0].max() * parameters.factors(at.x)[0].item() ** 2
    return bool(at.rounding * np.sqrt(sharpness) > 1e-5)


def _highest(
    laplace: Laplace, search: VarianceSearch, start: Height, guess: Array
) -> tuple[Height, Array]:
    """Near the best of the peaks, which may be several if the data say little of some weight."""
    split, aside = laplace.parameters.split, replace(search, on_step=lambda at: None)
    best, hessian = search.approach(search.at(start.x, start, 0.1), guess, 1e-5)
    first, errors = split(start.x).weights, split(abs(np.linalg.pinv(hessian).diagonal())).weights
    is_vague = (errors > VAGUE**2) | (abs(split(best.x).weights) < 0.1)
    doubtful = np.flatnonzero(is_vague & (first != 0) & search.is_small)
    for k in doubtful[np.argsort(-errors[doubtful])[:MOST_RIVALS]]:
        for t in (0.1, first[k] + 2):
            x = best.x.copy()
            if abs(abs(split(x).weights[k]) - t) < 0.5:
                continue
            split(x).weights[k] = t
            with suppress(StalledError):
                rival = aside.approach(search.at(x, best, 0.1), guess, 1e-2)
                if abs(abs(split(rival[0].x).weights[k]) - abs(split(best.x).weights[k])) > 0.3:
                    rival = aside.approach(*rival, 1e-5)  # as it is not just on its way back
                if rival[0].value > best.value + 1e-4:
                    best, hessian = rival
    return best, hessian


def _working_peak(
    laplace: Laplace, search: VarianceSearch, at: Height, hessian: Array
) -> tuple[Height, Array]:
    """Performance iteration (Gu, 1992): the optimum of each of IRLS's working models in turn.

    That takes one pass a turn, and with many rows ends next to the true optimum.
    """
    working, sums = Laplace(laplace.parameters, is_working=True), laplace.parameters.sums
    quick = replace(search, marginal=working, is_small=True, on_step=lambda at: None)
    before, (at, hessian) = at.expansion, _highest(working, quick, at, hessian)
    for _ in range(0 if sums.likelihood.is_quadratic else MOST_TURNS):
        if at.expansion.value - before.value < 1e-3 * abs(before.value):
            break
        if not (expansion := sums.expand(at.expansion.effects)).value > before.value:
            return at._replace(expansion=before), hessian
        before, at = expansion, quick.at(at.x, at._replace(expansion=expansion), 0.0)
        at, hessian = quick.approach(at, hessian, NEAR)
    return quick.peak(at, hessian)
