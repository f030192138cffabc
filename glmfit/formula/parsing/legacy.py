"""The variables of files that 0.1.1 saved, which were read by Python's parser."""

import ast
import re
import warnings

from glmfit.formula.parsing.grammar import LETTER, STRING

AS_IN_PYTHON = {"%in%": " in ", "%%": "%", "%/%": "//"}
PIECE = re.compile(
    rf"(?P<strings>(?:[rRuU]?{STRING}\s*)+)|(?P<comment>#[^\n]*)|`[^`]*`"
    rf"|(?P<range>[0-9]+:[0-9]+(?![\w.\]]))|{LETTER}+|%in%|%%|%/%",
    re.DOTALL,
)


def respell(text: str) -> str:
    """A text that means now what this one meant then.

    `3 * k %% 2` was `(3 * k) %% 2`, as Python's `3 * k % 2` still is, and `-1:2` was `-(1:2)`.
    """
    return PIECE.sub(_respelled, text)


def _respelled(piece: re.Match[str]) -> str:
    match piece.lastgroup:
        case "strings":  # adjacent, or in triple quotes
            try:
                with warnings.catch_warnings(action="ignore"):  # as in a pattern such as '\d'
                    return f"{ast.literal_eval(f'({piece[0]})')!r} "
            except SyntaxError, ValueError:  # left for the parser to explain
                return piece[0]
        case "comment":
            return ""
        case "range":
            return f"({piece[0]})"
    return AS_IN_PYTHON.get(piece[0], piece[0])
