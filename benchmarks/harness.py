"""Times one contender in this process, or a whole race in a process for each."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MEMORY_LIMIT = 16 << 30
TIME_LIMIT = 400
TIMED_OUT = 124  # the exit status of `timeout`
# These do not run on glmfit's Python and Polars, so they run in the one that PEER_PYTHON names.
APART = ("glum", "rustystats", "marginaleffects")
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


@dataclass
class Race:
    """Each contender takes the setup's result, and returns the call to time.

    That call returns a number which all contenders should agree on, or None. One that runs in
    another program returns a dict with its own `seconds` and that `answer`.
    """

    about: str
    setup: Callable
    contenders: dict[str, Callable]


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(race, contender, seed):
    """The median of the runs after the first, and the peak memory above the loaded data."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    warnings.simplefilter("ignore")
    call = race.contenders[contender](race.setup(seed))
    Path("/proc/self/clear_refs").write_text("5")
    before, times = megabytes("VmRSS"), []
    while not times or (len(times) < 50 and sum(times[1:]) < 1.5 and times[-1] < 8):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if isinstance(answer, dict):
            return {"megabytes": None, **answer}
    return {
        "seconds": statistics.median(times[1:] or times),
        "megabytes": megabytes("VmHWM") - before,
        "answer": None if answer is None else float(answer),
    }


def run(suite, name, contender, seed):
    """A result, or the reason why there is none."""
    python = PEER_PYTHON if contender in APART else sys.executable
    command = [python, "-m", "benchmarks", suite, "--race", name, "--child", contender]
    # These would hold BLAS to an older processor's kernels, or make Python compile at each start.
    slowing = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(slowing)}
    # `timeout` also stops what the contender started, such as R, which would slow the next one.
    limited = ["timeout", str(TIME_LIMIT), *command, "--seed", str(seed)]
    done = subprocess.run(limited, env=environment, capture_output=True, text=True)
    if done.returncode == TIMED_OUT:
        return f"over {TIME_LIMIT} s"
    if done.returncode:
        return (done.stderr.strip().splitlines() or ["crashed"])[-1][:120]
    return json.loads(done.stdout.splitlines()[-1])
