"""R's `update.formula`: a dot stands for what was there."""

from itertools import pairwise, zip_longest
from typing import NamedTuple

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import CLOSERS, Node, Parser, tokenize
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
    terms, *groups = (_cancelled(_filled(*pair)) for pair in parts)
    right = " | ".join([terms, *(part for part in groups if part != "1")])
    others = {_split(part, "~")[0]: _split(part, "~")[-1] for part in old_others}
    for part in new_others:
        name, own = _split(part, "~")[0], _split(part, "~")[-1]
        others[name] = _cancelled(_filled(own, others.get(name, "1")))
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


def _cancelled(text: str) -> str:
    """Without any term that is added and later subtracted, so that `a + z - z` reads `a`."""
    if "-" not in text or not (tree := Parser(text, tokenize(text), (), False).tree()).joins("+"):
        return text
    kept: list[_Summand] = []
    for sign, node in zip(("+", *tree.operators), tree.parts, strict=True):
        own = _Summand(sign, text[node.start : node.end], _factors(text, node))
        if sign == "-" and any(own.cancels(other) for other in kept):
            kept = [other for other in kept if not own.cancels(other)]
            if not any(own.may_be_in(other) for other in kept):
                continue
        kept.append(own)
    if len(kept) == len(tree.parts):
        return text
    joined = " ".join(f"{own.sign} {own.text}" for own in kept)
    return joined[2:] if joined.startswith("+") else f"1 {joined}".strip()


class _Summand(NamedTuple):
    sign: str
    text: str
    factors: frozenset[str] | None  # if it is a single term

    def cancels(self, other: _Summand) -> bool:
        return other.sign == "+" and self.factors is not None and self.factors == other.factors

    def may_be_in(self, other: _Summand) -> bool:
        """As z is in a * z."""
        names = ({t.text.strip("`") for t in tokenize(x.text)} - set("():") for x in (self, other))
        return other.factors is None and bool(set.intersection(*names))


def _factors(text: str, node: Node) -> frozenset[str] | None:
    """Those of one term, such as a:log(b) or (1 | g), without their spaces."""
    parts = node.parts if node.joins(":") else (node,)
    is_random = node.kind == "group" and node.parts[0].joins("|")
    if not is_random and any(part.kind not in ("name", "quoted", "call") for part in parts):
        return None
    spellings = (tokenize(text[part.start : part.end]) for part in parts)
    return frozenset(" ".join(token.text.strip("`") for token in own) for own in spellings)
