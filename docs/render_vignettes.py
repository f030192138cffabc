"""Run each vignette as a notebook, and keep it with its output as Markdown in docs/vignettes.

Given the paths of some vignettes, it renders only those.
"""

import os
import shutil
import sys
from pathlib import Path

import jupytext
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import CoalesceStreamsPreprocessor, ExecutePreprocessor
from nbconvert.writers import FilesWriter

DOCS = Path(__file__).parent
RENDERED = DOCS / "vignettes"

# A page is to read the same on a slow machine: no progress bars, and a cell's output in one piece.
os.environ["TQDM_DISABLE"] = "1"

for script in map(Path, sys.argv[1:] or (DOCS.parent / "vignettes").glob("*.py")):
    figures = f"{script.stem}_files"
    names = {"unique_key": script.stem, "output_files_dir": figures}
    notebook = jupytext.read(script)
    for step in ExecutePreprocessor(), CoalesceStreamsPreprocessor():
        step.preprocess(notebook, {})
    page, resources = MarkdownExporter().from_notebook_node(notebook, names)
    shutil.rmtree(RENDERED / figures, ignore_errors=True)
    FilesWriter(build_directory=str(RENDERED)).write(page, resources, script.stem)
