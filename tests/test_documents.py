"""The examples in the manual and the README, and the vignettes."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import glmfit
from tests.support import assert_close

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>>" in page.read_text("utf-8")
]
VIGNETTES = sorted(ROOT.glob("vignettes/*.py"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_give_the_output_shown(page):
    blocks = re.findall(r"```python\n(>>>.*?)\s*```", page.read_text("utf-8"), re.DOTALL)
    text = "\n".join(blocks).replace("\n\n", "\n<BLANKLINE>\n")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert results.attempted
    assert not results.failed


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"- (\S+\.md)", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert {ROOT / "docs" / page for page in listed} == set(ROOT.glob("docs/**/*.md"))


def test_every_public_name_is_in_the_reference():
    listed = re.findall(r"::: glmfit\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert set(glmfit.__all__) - set(listed) == {"families"}  # which families.md describes


@pytest.mark.parametrize("script", VIGNETTES, ids=lambda script: script.stem)
def test_vignettes_run_from_any_folder_and_are_rendered(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    names = runpy.run_path(str(script))
    assert not list(tmp_path.iterdir())
    rendered = (ROOT / "docs" / "vignettes" / f"{script.stem}.md").read_text("utf-8")
    assert "Warning:" not in rendered
    for line in script.read_text("utf-8").splitlines():
        assert line.startswith("# %%") or line.lstrip("# ") in rendered
    if script.stem == "1_first_fit":  # which says that statsmodels gives the same numbers
        for both in names["estimates"], names["errors"]:
            assert_close(both["glmfit"], both["statsmodels"], atol=1e-7)
