"""Results as tables and a chart, and their place in the manual."""

import math
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from benchmarks.harness import APART, PEER_PYTHON

DOCS = Path(__file__).parent.parent / "docs"
PACKAGES = "numpy numba pandas polars pyarrow dask statsmodels scikit-learn pyfixest dask-glm"
VERSIONS = """
import importlib.metadata, platform, sys
found = (f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:])
print(f"Python {platform.python_version()} with {', '.join(found)}", end="")
"""
AGREEMENT = 5e-3


@dataclass
class Row:
    name: str
    about: str
    ours: dict | None
    peer: str | None  # the fastest of those that agree with glmfit
    theirs: dict | None

    @classmethod
    def of(cls, name, about, results):
        finished = {each: result for each, result in results.items() if isinstance(result, dict)}
        ours = finished.pop("glmfit", None)
        agreeing = [each for each, result in finished.items() if ours and agree(ours, result)]
        peer = min(agreeing, key=lambda each: finished[each]["seconds"], default=None)
        return cls(name, about, ours, peer, finished.get(peer))

    @property
    def lead(self):
        return self.theirs and self.theirs["seconds"] / self.ours["seconds"]


def agree(ours, theirs):
    answers = ours["answer"], theirs["answer"]
    return None in answers or math.isclose(*answers, rel_tol=AGREEMENT, abs_tol=1e-5)


def duration(result):
    if not result:
        return ""
    seconds = float(f"{result['seconds']:.3g}")
    return f"{seconds:g} s" if seconds >= 1 else f"{1000 * seconds:g} ms"


def progress(name, results):
    def described(result):
        if isinstance(result, str):
            return result
        excess = f", excess {result['excess']:.1e}" if "excess" in result else ""
        return f"{duration(result)} ({result['answer']}{excess})"

    return "\n".join(f"{name}: {each}: {described(result)}" for each, result in results.items())


def table(rows):
    cells = [
        [
            row.name,
            row.about,
            duration(row.ours),
            f"{row.ours['megabytes']:,.0f} MB" if row.ours and row.ours["megabytes"] else "",
            f"{row.peer}, {duration(row.theirs)}" if row.peer else "",
            f"{row.lead:.1f}x" if row.lead else "",
        ]
        for row in rows
    ]
    headers = ["Race", "What", "glmfit", "Memory", "Fastest peer", "Lead"]
    return tabulate(cells, headers, "github", disable_numparse=True)


def machine():
    described = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", described)
    vectors = "with AVX-512" if "avx512f" in described else "without AVX-512"
    ours, theirs = (
        subprocess.check_output([python, "-c", VERSIONS, *names], text=True)
        for python, names in ((sys.executable, PACKAGES.split()), (PEER_PYTHON, APART))
    )
    return (
        f"{processor[1] if processor else platform.machine()} {vectors}, "
        f"{os.cpu_count()} cores, {platform.system()}. {ours}. {theirs}."
    )


def write(suite, rows):
    page = DOCS / "performance.md"
    text = page.read_text()
    for marker, content in ((suite, table(rows)), ("machine", machine())):
        pattern = rf"(<!-- {marker} -->\n).*?(<!-- end -->)"
        text = re.sub(pattern, lambda m, c=content: f"{m[1]}\n{c}\n\n{m[2]}", text, flags=re.DOTALL)
    page.write_text(text)
    if suite == "fits":
        chart([row for row in rows if row.lead])


def chart(rows):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    bars = ax.barh([row.name for row in rows], [row.lead for row in rows], height=0.65)
    ax.bar_label(bars, [f" {row.lead:.1f}x {row.peer}" for row in rows], fontsize=9)
    ax.axvline(1, color="0.3", linewidth=0.8, zorder=0)
    ax.set(
        xlabel="The fastest peer's time over glmfit's",
        xlim=(0, 1.25 * max(row.lead for row in rows)),
    )
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.png", dpi=130)
