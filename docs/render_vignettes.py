"""Run each vignette as a notebook, and keep it with its output as Markdown in docs/vignettes."""

import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
RENDERED = DOCS / "vignettes"


def run(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


shutil.rmtree(RENDERED, ignore_errors=True)
RENDERED.mkdir()
for script in sorted((DOCS.parent / "vignettes").glob("*.py")):
    notebook = RENDERED / f"{script.stem}.ipynb"
    run("jupytext", "--quiet", "--to", "notebook", "--output", notebook, script)
    run("nbconvert", "--log-level", "ERROR", "--execute", "--to", "markdown", notebook)
    notebook.unlink()
