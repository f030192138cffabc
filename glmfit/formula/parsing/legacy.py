"""The variables of files that 0.1.1 saved, which were read with Python's precedence."""

import re

from glmfit.formula.parsing.grammar import LETTER, STRING

AS_IN_PYTHON = {"%in%": " in ", "%%": "%", "%/%": "//"}
PIECE = re.compile(
    rf"{STRING}|`[^`]*`|(?P<range>[0-9]+:[0-9]+(?![\w.\]]))|{LETTER}+|%in%|%%|%/%", re.DOTALL
)


def respell(text: str) -> str:
    """A text that means now what this one meant then.

    `3 * k %% 2` was `(3 * k) %% 2`, as Python's `3 * k % 2` still is, and `-1:2` was `-(1:2)`.
    """
    return PIECE.sub(
        lambda piece: f"({piece[0]})" if piece["range"] else AS_IN_PYTHON.get(piece[0], piece[0]),
        text,
    )
