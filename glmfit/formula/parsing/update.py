"""R's `update.formula`: a dot stands for what was there."""

from itertools import pairwise, zip_longest

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import CLOSERS, tokenize
from glmfit.formula.parsing.terms import Formula


def updated(old: Formula, new: str) -> str:
    """What follows a `|` or a `;` is kept, unless the new formula has such a part too."""
    if not isinstance(new, str) or len(_split(_split(new, ";")[0], "~")) != 2:
        raise FormulaError(f"update() takes a formula with one ~, as in '. ~ . + x', not {new!r}.")
    (old_mean, *old_others), (new_mean, *new_others) = _split(old.text, ";"), _split(new, ";")
    (old_left, old_right), (new_left, new_right) = _split(old_mean, "~"), _split(new_mean, "~")
    columns = " + ".join(v.text for v in old.variables if v.is_column) or "1"
    old_parts = _split(_filled(old_right, columns), "|")  # its own dot meant the data's columns
    parts = zip_longest(_split(new_right, "|"), old_parts, fillvalue=".")
    right = " | ".join(_filled(*pair) for pair in parts)
    others = {_split(part, "~")[0]: _split(part, "~")[-1] for part in old_others}
    for part in new_others:
        name, terms = _split(part, "~")[0], _split(part, "~")[-1]
        others[name] = _filled(terms, others.get(name, "1"))
    mean = f"{_filled(new_left or '.', old_left)} ~ {right}"
    return "; ".join([mean, *(f"{name} ~ {terms}" for name, terms in others.items())])


def _split(text: str, symbol: str) -> list[str]:
    """At each such symbol outside brackets."""
    depth, cuts = 0, [-1]
    for token in tokenize(text):
        depth += (token.text in CLOSERS) - (token.text in CLOSERS.values())
        if token.text == symbol and not depth:
            cuts.append(token.start)
    return [text[start + 1 : end].strip() for start, end in pairwise([*cuts, len(text)])]


def _filled(text: str, dot: str) -> str:
    """With brackets only where they could matter."""
    tokens = list(tokenize(text))
    texts = ["(", *(token.text for token in tokens), ")"]
    is_atom = len(list(tokenize(dot))) == 1
    for k in reversed(range(len(tokens))):
        if tokens[k].text == ".":
            is_bare = is_atom or (texts[k] == "(" and texts[k + 2] in "+-)")
            filling = dot if is_bare else f"({dot})"
            text = text[: tokens[k].start] + filling + text[tokens[k].end :]
    return text
