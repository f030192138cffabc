"""What the site's Markdown needs in order to read these pages, with no script or network.

Maths becomes MathML, a docstring's examples become code, and a bar in a table's cell loses the
backslash that GitHub needs.
"""

import html
import re
from textwrap import indent

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor
from markdown.preprocessors import Preprocessor

MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
CELL = re.compile(r"<td.*?</td>")
EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


def mathml(found):
    return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")


class IndentExamples(Preprocessor):
    def run(self, lines):
        return EXAMPLE.sub(lambda found: indent(found[0], "    "), "\n".join(lines)).split("\n")


class Rewrite(Postprocessor):
    def run(self, text):
        return CELL.sub(lambda cell: cell[0].replace(r"\|", "|"), MATHS.sub(mathml, text))


class SiteMarkdown(Extension):
    def extendMarkdown(self, md):  # noqa: N802
        # Last of all, when fenced code has been set aside.
        md.preprocessors.register(IndentExamples(md), "examples", priority=0)
        md.postprocessors.register(Rewrite(md), "rewrite", priority=0)
