"""Run each vignette as a notebook, and keep it with its output as Markdown in docs/vignettes.

Given the paths of some vignettes, it renders only those.
"""

import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
RENDERED = DOCS / "vignettes"
# Otherwise a slow cell's output comes in pieces, which differ from run to run.
WHOLE = "--ExecutePreprocessor.coalesce_streams=True"


def run(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


for script in map(Path, sys.argv[1:] or (DOCS.parent / "vignettes").glob("*.py")):
    shutil.rmtree(RENDERED / f"{script.stem}_files", ignore_errors=True)
    notebook = RENDERED / f"{script.stem}.ipynb"
    run("jupytext", "--quiet", "--to", "notebook", "--output", notebook, script)
    run("nbconvert", "--log-level", "ERROR", "--execute", WHOLE, "--to", "markdown", notebook)
    notebook.unlink()
