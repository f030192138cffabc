"""An MkDocs hook that turns the maths into MathML, so that the site needs no script or network."""

import html
import re

from latex2mathml.converter import convert

MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    def mathml(found):
        return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

    return MATHS.sub(mathml, content)
