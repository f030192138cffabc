"""A Markdown extension that shows the pages as GitHub does, with no script or network.

Maths becomes MathML, and a bar in a table's cell loses the backslash that escaped it.
"""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor

MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
CELL = re.compile(r"<td.*?</td>")


def mathml(found):
    return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")


class Rewrite(Postprocessor):
    def run(self, text):
        return CELL.sub(lambda cell: cell[0].replace(r"\|", "|"), MATHS.sub(mathml, text))


class LikeGitHub(Extension):
    def extendMarkdown(self, md):  # noqa: N802
        md.postprocessors.register(Rewrite(md), "like_github", priority=0)
