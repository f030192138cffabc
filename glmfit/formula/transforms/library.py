"""The functions and constants that every formula knows."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import pandas as pd
from formulaic.transforms import contrasts
from numpy.typing import ArrayLike
from scipy import special

from glmfit.formula.transforms import bases, factors
from glmfit.formula.transforms.arguments import as_count, as_numbers, as_vector
from glmfit.formula.transforms.smooths import SMOOTHS
from glmfit.formula.transforms.state import TransformState
from glmfit.support.arrays import Array, Label
from glmfit.tables.text import PLAIN_NUMBER
from glmfit.tables.values import (
    COLUMN_TYPES,
    Basis,
    Column,
    Factor,
    from_pandas,
    has_labels,
    is_long,
    is_missing,
    logical,
    masked,
    to_pandas,
)


def _mean(state: TransformState, x: Column, na_rm: bool = True) -> float:
    return state.moments(x)["centres"][0]


def _sum(state: TransformState, x: Column, na_rm: bool = True) -> float:
    moments = state.moments(x)
    return moments["centres"][0] * moments["squares"][0]


def _variance(state: TransformState, x: Column, na_rm: bool = True, ddof: int = 1) -> float:
    count, squares = state.moments(x)["squares"]
    return squares / (count - ddof)


def _sd(state: TransformState, x: Column, na_rm: bool = True, ddof: int = 1) -> float:
    return float(np.sqrt(_variance(state, x, ddof=ddof)))


def _quantile(
    state: TransformState, x: Column, probs: ArrayLike = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True
) -> float | list[float]:
    shares = np.atleast_1d(np.asarray(probs, float))
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("its probabilities must be between 0 and 1")
    quantiles = state.quantiles(x, shares)
    return quantiles if np.ndim(probs) else quantiles[0]


def _quantile_at(share: float) -> Callable[..., object]:
    return lambda state, x, na_rm=True: _quantile(state, x, share)


def _combine(*parts: object) -> list[object]:
    return [item for part in parts for item in (part if isinstance(part, list) else [part])]


def _seq(start: float, to: float, by: float = 1, length_out: int | None = None) -> list[float]:
    if any(isinstance(end, COLUMN_TYPES) for end in (start, to)):
        raise TypeError("a range runs between two numbers; to cross factors, use interaction(a, b)")
    if length_out is not None:
        return np.linspace(start, to, as_count(length_out, "length.out", 100_000)).tolist()
    by = by if start <= to else -abs(by)
    steps = as_count(int((to - start) / by + 1e-10) + 1, "its length", 100_000)
    return [start + by * step for step in range(steps)]


def _log(x: Column, base: float | None = None) -> Array:
    return np.log(as_numbers(x)) / (1 if base is None else np.log(base))


def _round(x: Column, digits: int = 0) -> Array:
    return np.round(as_numbers(x), int(digits))


def _extreme(choose: np.ufunc, *values: object) -> Array:
    return reduce(choose, map(as_numbers, values))


def _clip(x: Column, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> Array:
    return np.clip(as_numbers(x), lower, upper)


def _ifelse(test: Column, yes: object, no: object) -> Column:
    test = as_vector(test)
    chosen = np.where(test != 0, _branch(yes), _branch(no))
    return masked(from_pandas(pd.Series(chosen)), np.isnan(test))


def _branch(value: object) -> Array:
    """Text and long integers stay as they are, and all else becomes floats."""
    if isinstance(value, Factor) and value.origin == "logical":
        return as_numbers(value)
    is_kept = isinstance(value, str | Factor) or is_long(value)
    return np.asarray(to_pandas(value), object if is_kept else float)


def _as_numeric(x: Column) -> Array:
    if has_labels(x):
        texts = (str(level).strip() for level in x.levels)
        if x.origin != "text" or not all(map(PLAIN_NUMBER.fullmatch, texts)):
            raise TypeError(
                "labels have no one numeric value; give each its score with .map({...})"
            )
        return x.lookup([float(level) for level in x.levels], np.nan)
    return as_numbers(x)


def _cbind(*columns: object) -> Basis:
    return Basis.numbered(np.broadcast_arrays(*map(as_numbers, columns)))


def _treatment(reference: Label | None = None, *, base: Label | None = None) -> contrasts.Contrasts:
    chosen = base if reference is None else reference
    return contrasts.TreatmentContrasts(*([] if chosen is None else [chosen]))


# These take the state first, and learn from the training data.
LEARNING: dict[str, Callable[..., object]] = {
    "scale": bases.scale,
    "center": bases.center,
    "standardize": bases.standardize,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "cut": factors.cut,
    "qcut": factors.qcut,
    "sd": _sd,
    "std": _sd,
    "var": _variance,
    "mean": _mean,
    "sum": _sum,
    "quantile": _quantile,
    "median": _quantile_at(0.5),
    "min": _quantile_at(0),
    "max": _quantile_at(1),
}
SUMMARY_METHODS = ("std", "var", "mean", "sum", "quantile", "median", "min", "max")
LEARNING |= {
    f"np.{nan}{name}": partial(LEARNING[name], ddof=0) if name in ("std", "var") else LEARNING[name]
    for name in SUMMARY_METHODS
    for nan in ("", "nan")
}

AS_IN_NUMPY = "exp expm1 log1p log2 log10 sqrt abs sign sin cos tan tanh floor trunc".split()
ELEMENTWISE: dict[str, Callable[..., object]] = {
    **{name: getattr(np, name) for name in AS_IN_NUMPY},
    **{f"np.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    "ceiling": np.ceil,
    "atan": np.arctan,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
    "log": _log,
    "round": _round,
    "np.round": _round,
    "np.clip": _clip,
    "pmin": partial(_extreme, np.minimum),
    "pmax": partial(_extreme, np.maximum),
    "ifelse": _ifelse,
    "np.where": _ifelse,
    "is.na": lambda x: logical(is_missing(x)),
    "np.isnan": lambda x: logical(is_missing(x)),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: x if is_long(x) else np.trunc(_as_numeric(x)),
    "I": lambda x: x,
    "offset": as_numbers,
    "cbind": _cbind,
    "c": _combine,
    "seq": _seq,
    "factor": factors.factor,
    "as.factor": factors.factor,
    "ordered": factors.ordered,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "addNA": factors.add_na,
    "C": factors.with_contrast,
}

CONTRASTS: dict[str, Callable[..., object]] = {
    "Treatment": _treatment,
    "contr.treatment": _treatment,
    "contr.SAS": contrasts.SASContrasts,
    **dict.fromkeys(("Sum", "contr.sum"), contrasts.SumContrasts),
    **dict.fromkeys(("Helmert", "contr.helmert"), contrasts.HelmertContrasts),
    **dict.fromkeys(("Poly", "contr.poly"), contrasts.PolyContrasts),
    **dict.fromkeys(("Diff", "contr.diff"), contrasts.DiffContrasts),
}

CONSTANTS: dict[str, object] = {
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "NULL": None,
    "NA": np.nan,
    "Inf": np.inf,
    "pi": np.pi,
    "np.inf": np.inf,
    "np.pi": np.pi,
    "np.e": np.e,
    "np.nan": np.nan,
    "float": float,
    "int": int,
    "str": str,
    "bool": bool,
}
KNOWN: dict[str, object] = {**LEARNING, **ELEMENTWISE, **SMOOTHS, **CONTRASTS, **CONSTANTS}
