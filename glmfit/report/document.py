"""A titled table with facts above and below it, as text, HTML, Markdown or LaTeX."""

from __future__ import annotations

import html
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

WIDTH = 80
Facts = Sequence[tuple[str, str]]

LATEX_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*`"},  # else a row that starts with one alters \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True, repr=False)
class Document:
    """Prints as text, and shows as HTML in a notebook. Labels from the data always stay text."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    above: Facts = ()
    below: Facts = ()
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        from wcwidth import wcswidth

        indent = 2 + max((len(name) for name, _ in (*self.above, *self.below)), default=0)

        def facts(pairs: Facts) -> str:
            return "\n".join(_wrapped(name.ljust(indent), _visible(text)) for name, text in pairs)

        table = self._table("plain", _visible).split("\n") if self.rows else []
        if table:
            table.insert(1, "-" * max(map(wcswidth, table)))
        notes = "\n".join(_wrapped("", _visible(note)) for note in self.notes)
        parts = _visible(self.title), facts(self.above), "\n".join(table), facts(self.below), notes
        return "\n\n".join(filter(None, parts))

    def as_html(self) -> str:
        def facts(pairs: Facts) -> str:
            lines = (f"<b>{_html(name)}:</b> {_html(text)}" for name, text in pairs)
            return f"<p>{'<br>'.join(lines)}</p>" * bool(pairs)

        parts = [
            f"<p><strong>{_html(self.title)}</strong></p>" * bool(self.title),
            facts(self.above),
            self._table("unsafehtml", _html) * bool(self.rows),
            facts(self.below),
            *(f"<p>{_html(note)}</p>" for note in self.notes),
        ]
        # The classes keep a notebook from reading $ as the start of mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">\n'
            + "\n".join(filter(None, parts))
            + "\n</div>"
        )

    def as_markdown(self) -> str:
        def facts(pairs: Facts) -> str:
            return "\n".join(f"- {_markdown(name)}: {_markdown(text)}" for name, text in pairs)

        title = f"**{_markdown(self.title)}**" * bool(self.title)
        table = self._table("pipe", _markdown) * bool(self.rows)
        parts = title, facts(self.above), table, facts(self.below), *map(_markdown, self.notes)
        return "\n\n".join(filter(None, parts))

    def as_latex(self) -> str:
        def facts(pairs: Facts) -> str:
            lines = (rf"\textbf{{{_latex(name)}:}} {_latex(text)}" for name, text in pairs)
            return (r"\noindent " + " \\\\\n".join(lines)) * bool(pairs)

        title = rf"\noindent\textbf{{{_latex(self.title)}}}" * bool(self.title)
        table = self._table("latex_raw", _latex) * bool(self.rows)
        parts = title, facts(self.above), table, facts(self.below), *map(_latex, self.notes)
        return "\n\n".join(filter(None, parts))

    def _table(self, style: str, escape: Callable[[str], str]) -> str:
        from tabulate import tabulate

        return tabulate(
            [[escape(cell) for cell in row] for row in self.rows],
            [escape(header) for header in self.headers],
            style,
            disable_numparse=True,
            colalign=["left", *["right"] * (len(self.headers) - 1)] if self.rows else None,
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _visible(text: str) -> str:
    """With line breaks and terminal codes spelled out."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def _html(text: str) -> str:
    return html.escape(_visible(text)).replace("$", "<span>$</span>")


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#!@^{}]|:(?=//)|(?<=www)\.", r"\\\g<0>", _visible(text))
    return html.escape(escaped, quote=False)


def _latex(text: str) -> str:
    escaped = "".join(LATEX_ESCAPES.get(mark, mark) for mark in _visible(text))
    return re.sub(r"^-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", escaped))


def _wrapped(label: str, text: str) -> str:
    from wcwidth import wcswidth

    # Wide characters take two columns, so allow for as many of them as any line could hold.
    extra = min(wcswidth(text) - len(text), (WIDTH - len(label)) // 2)
    lines = textwrap.wrap(
        text, WIDTH - len(label) - extra, break_long_words=False, break_on_hyphens=False
    )
    return label + ("\n" + " " * len(label)).join(lines)


def number(value: float, decimals: int = 4) -> str:
    """Fixed decimals where they show three digits, and an exponent elsewhere."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value:+}"
    if value == 0 or 10.0 ** (2 - decimals) <= abs(value) < 10:
        return f"{value + 0:.{decimals}f}"
    if 10 <= abs(value) < 1e7:
        return f"{value:.{max(decimals + 1 - len(str(int(abs(value)))), 0)}f}"
    return (
        f"{value:.{decimals + 1}f}" if 10.0 ** (1 - decimals) <= abs(value) < 1 else f"{value:.2e}"
    )


def aligned(values: Iterable[float]) -> list[str]:
    """With the same decimals, enough to show three digits of the smallest that fits."""
    values = list(map(float, values))
    sizes = [abs(value) for value in values if 1e-4 <= abs(value) < 1e7] or [1.0]
    needed, whole = 2 - math.floor(math.log10(min(sizes))), len(str(int(max(sizes))))
    decimals = min(max(needed, 5 - whole, 0), 8 - whole, 6)
    return [
        f"{value + 0:.{decimals}f}"
        if value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e7
        else f"{value:.2e}"
        if math.isfinite(value)
        else number(value)
        for value in values
    ]


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else "" if math.isnan(value) else f"{value:.4f}"
