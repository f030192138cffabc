"""Hypotheses as typed, such as `a = b, 2 * c = 1`."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from glmfit.errors import ModelError, suggestion
from glmfit.formula.parsing.syntax import NUMBER
from glmfit.support.arrays import Array


def parse(hypotheses: Any, names: list[str]) -> tuple[list[str], Array, Array]:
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
