"""Wald tests and intervals for linear combinations of the coefficients."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from glmfit.errors import ModelError, listing, suggestion
from glmfit.formula.parsing.syntax import NUMBER
from glmfit.inference.hypotheses import wald
from glmfit.inference.model import Model
from glmfit.support.arrays import Array


def combinations(model: Model, hypotheses: Any, alpha: float) -> pd.DataFrame:
    """One row for each: its left side less its right, tested against zero."""
    names, estimates, covariance = _estimates(model, hypotheses)
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
    return wald.table(estimates, errors, names, model.df_inference, alpha)


def joint_test(model: Model, hypotheses: Any) -> pd.DataFrame:
    names, estimates, covariance = _estimates(model, hypotheses)
    chi_square, df = wald.chi_square(estimates, covariance), len(names)
    if np.isnan(chi_square):
        raise ModelError(
            "Some of these hypotheses follow from the others or contradict them, or there are "
            "fewer clusters than hypotheses. Leave some out."
        )
    row = {
        "statistic": chi_square if np.isinf(model.df_inference) else chi_square / df,
        "df": df,
        "p_value": float(wald.chi_square_or_f(chi_square, df, model.df_inference)),
    }
    return pd.DataFrame([row], pd.Index([", ".join(names)], name="hypothesis"))


def _estimates(model: Model, hypotheses: Any) -> tuple[list[str], Array, Array]:
    covariance = model.require_covariance("A Wald test")
    names, forms, values = _parse(hypotheses, model.names.tolist())
    if (unusable := forms.any(axis=0) & ~model.is_finite).any():
        raise ModelError(
            f"{listing(model.names[unusable])} cannot be tested, having no finite estimate. "
            "Use drop1() or conf_int(method='profile')."
        )
    if not forms.any(axis=1).all():
        raise ModelError("A hypothesis involves no coefficient. Write it as in 'a = b' or 'a = 0'.")
    return names, forms @ model.coefficients - values, covariance.of_forms(forms)


def _parse(hypotheses: Any, names: list[str]) -> tuple[list[str], Array, Array]:
    texts = [hypotheses] if isinstance(hypotheses, str) else list(hypotheses)
    if not texts or not all(isinstance(text, str) for text in texts):
        forms = np.atleast_2d(np.asarray(hypotheses, float))
        if forms.shape[1:] != (len(names),):
            raise ModelError(
                f"A matrix of hypotheses needs {len(names)} columns, one per coefficient."
            )
        return [f"c{k}" for k in range(len(forms))], forms, np.zeros(len(forms))

    # Names hold any symbols, so swap them for plain ones, longest first, before parsing.
    text = ", ".join(texts)
    used = sorted((name for name in names if name in text), key=len, reverse=True)
    known = "|".join(map(re.escape, used)) or "(?!)"
    pieces = (
        rf"`?(?P<name>{known})`?(?![\w.\[(:])|(?P<number>{NUMBER})"
        r"|[-+*/=(),\s]|(?P<unknown>[^-+*/=,]+)"
    )

    def plain(piece: re.Match[str]) -> str:
        if piece["unknown"]:
            name = piece["unknown"].strip()
            raise ModelError(f"There is no coefficient {name!r}. {suggestion(name, names)}")
        if piece["number"]:
            return np.format_float_positional(float(piece["number"]), trim="0")
        return f"b{used.index(piece['name'])}" if piece["name"] else piece[0]

    parts = re.sub(pieces, plain, text).replace("==", "=").split(",")
    # A chain a = b = c is two hypotheses, and a sign after = needs brackets.
    equations = [
        (left.strip(), right.strip())
        for part in parts
        for left, right in pairwise(part.split("=") if "=" in part else [part, "0"])
    ]
    try:
        spelled = [f"({left}) - ({right})" for left, right in equations]
        parsed = LinearConstraints.from_spec(spelled, [f"b{k}" for k in range(len(used))])
    except (FormulaicError, RuntimeError, ValueError, ZeroDivisionError):
        raise ModelError(
            f"Cannot read {text!r} as linear hypotheses, such as 'a = b, 2 * c = 1'."
        ) from None
    forms = np.zeros((len(equations), len(names)))
    forms[:, [names.index(name) for name in used]] = parsed.constraint_matrix
    labels = [re.sub(r"b(\d+)", lambda m: used[int(m[1])], " = ".join(pair)) for pair in equations]
    return labels, forms, np.asarray(parsed.constraint_values, float)
