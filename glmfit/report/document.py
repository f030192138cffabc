"""A titled table with facts above and below it, as text, HTML, Markdown or LaTeX."""

import html
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from glmfit.inference.terms.labels import TIMES

WIDTH = 80
type Facts = Sequence[tuple[str, str]]

LATEX_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*`"},  # else a row that starts with one alters \\
    "\\": r"\textbackslash{}",
    "×": r"$\times$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True, repr=False)
class Document:
    """Prints as text, and shows as HTML in a notebook. Labels from the data always stay text.

    A row of one cell is a heading for the rows after it. `sections` follow the table.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    above: Facts = ()
    below: Facts = ()
    notes: Sequence[str] = ()
    sections: Sequence[Document] = ()

    def as_text(self) -> str:
        indent = 2 + max((len(name) for name, _ in (*self.above, *self.below)), default=0)

        def facts(pairs: Facts) -> str:
            return "\n".join(_wrapped(name.ljust(indent), _plain(text)) for name, text in pairs)

        notes = "\n".join(_wrapped("", _plain(note)) for note in self.notes)
        parts = _plain(self.title), facts(self.above), self._text_table()
        sections = (section.as_text() for section in self.sections)
        return "\n\n".join(filter(None, [*parts, *sections, facts(self.below), notes]))

    def as_html(self) -> str:
        def facts(pairs: Facts) -> str:
            lines = (f"<b>{_html(name)}:</b> {_html(text)}" for name, text in pairs)
            return f"<p>{'<br>'.join(lines)}</p>" * bool(pairs)

        parts = [
            f"<p><strong>{_html(self.title)}</strong></p>" * bool(self.title),
            facts(self.above),
            self._table("unsafehtml", _html, "<b>{}</b>"),
            *(section.as_html() for section in self.sections),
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
        parts = title, facts(self.above), self._table("pipe", _markdown, "**{}**")
        sections = (section.as_markdown() for section in self.sections)
        notes = map(_markdown, self.notes)
        return "\n\n".join(filter(None, [*parts, *sections, facts(self.below), *notes]))

    def as_latex(self) -> str:
        def facts(pairs: Facts) -> str:
            lines = (rf"\textbf{{{_latex(name)}:}} {_latex(text)}" for name, text in pairs)
            return (r"\noindent " + " \\\\\n".join(lines)) * bool(pairs)

        title = rf"\noindent\textbf{{{_latex(self.title)}}}" * bool(self.title)
        parts = title, facts(self.above), self._table("latex_raw", _latex, r"\textbf{{{}}}")
        sections = (section.as_latex() for section in self.sections)
        notes = map(_latex, self.notes)
        return "\n\n".join(filter(None, [*parts, *sections, facts(self.below), *notes]))

    def _text_table(self) -> str:
        """Not by tabulate, which strips the spaces that keep starred numbers in line."""
        from wcwidth import wcswidth

        if not self.rows:
            return ""
        rows = [list(map(_plain, row)) for row in (self.headers, *self.rows)]
        widths = [max(map(wcswidth, cells)) for cells in zip_longest(*rows, fillvalue="")]
        lines: list[str] = []
        for row in rows:
            gaps = [
                " " * (width - wcswidth(cell)) for width, cell in zip(widths, row, strict=False)
            ]
            right_aligned = map(str.__add__, gaps[1:], row[1:], strict=True)
            line = "  ".join([row[0] + gaps[0], *right_aligned]).rstrip()
            lines += ["", line] if len(row) == 1 and len(lines) > 1 else [line]
        lines.insert(1, "-" * max(map(wcswidth, lines)))
        return "\n".join(lines)

    def _table(self, style: str, escape: Callable[[str], str], bold: str) -> str:
        from tabulate import tabulate

        if not self.rows:
            return ""
        rest = len(self.headers) - 1
        return tabulate(
            [
                list(map(escape, row)) if row[1:] else [bold.format(escape(row[0])), *[""] * rest]
                for row in self.rows
            ],
            [escape(header) for header in self.headers],
            style,
            disable_numparse=True,
            colalign=["left", *["right"] * rest],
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


def _plain(text: str) -> str:
    """A terminal may have only ASCII."""
    return _visible(text).replace(TIMES, " * ")


def _html(text: str) -> str:
    return html.escape(_visible(text)).replace("$", "<span>$</span>")


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#!@^{}]|:(?=//)|(?<=www)\.", r"\\\g<0>", _visible(text))
    return html.escape(escaped, quote=False)


def _latex(text: str) -> str:
    escaped = "".join(LATEX_ESCAPES.get(mark, mark) for mark in _visible(text))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", escaped))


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
        return f"{value:z.{decimals}f}"
    if 10 <= abs(value) < 1e7:
        return f"{value:.{max(decimals + 1 - len(str(int(abs(value)))), 0)}f}"
    return (
        f"{value:.{decimals + 1}f}" if 10.0 ** (1 - decimals) <= abs(value) < 1 else f"{value:.2e}"
    )


def aligned(*columns: Iterable[float]) -> list[list[str]]:
    """With the same decimals, enough to show three digits of the smallest row that fits.

    The numbers in a row, such as the ends of an interval, all have an exponent or none does.
    """
    rows = list(zip(*(map(float, column) for column in columns), strict=True))
    sizes = [max(map(abs, filter(math.isfinite, row)), default=0.0) for row in rows]
    fitting = [size for size in sizes if 1e-4 <= size < 1e7] or [1.0]
    needed, whole = 2 - math.floor(math.log10(min(fitting))), len(str(int(max(fitting))))
    decimals = min(max(needed, 5 - whole, 0), 8 - whole, 6)
    forms = [
        f".{decimals}f" if size == 0 or 10.0 ** (1 - decimals) <= size < 1e7 else ".2e"
        for size in sizes
    ]
    return [
        [spelled(row[k], form) for row, form in zip(rows, forms, strict=True)]
        for k in range(len(columns))
    ]


def spelled(value: float, form: str) -> str:
    """What rounds to zero has no sign."""
    return format(value, "z" + form) if math.isfinite(value) else number(value)


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else "" if math.isnan(value) else f"{value:.4f}"


def index_text(key: object) -> str:
    """An entry of a frame's index, which may have several levels."""
    return ", ".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key)
