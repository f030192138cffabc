import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import glmfit
from glmfit.chunks import in_order
from tests.support import simulated

DATA = simulated(150_000)


def fit_bits(_=None):
    fit = glmfit.logit("y ~ x + z + g * h", DATA)
    return fit.params.to_numpy().tobytes() + fit.bse.to_numpy().tobytes()


def test_bits_do_not_depend_on_the_number_of_threads():
    found = set()
    for threads in (1, 2, 5):
        with glmfit.limit_threads(threads):
            found.add(fit_bits())
    assert len(found) == 1


def test_concurrent_fits_agree_and_leave_blas_as_found():
    bits, before = fit_bits(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit_bits, range(8))) == {bits}
    assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    bits, context = fit_bits(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(fit_bits() != bits))
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_an_interrupt_stops_the_remaining_work():
    started = []

    def work(item):
        started.append(item)
        if item >= 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), glmfit.limit_threads(2):
        list(in_order(work, range(1000)))
    assert len(started) < 10


def test_a_small_fit_imports_nothing_heavy():
    script = (
        "import sys, glmfit; "
        "print(glmfit.logit('y ~ x', {'x': [1, 2, 3, 4], 'y': [0, 1, 0, 1]}).summary()); "
        "heavy = {'numba', 'scipy.stats', 'matplotlib', 'sympy', 'sklearn', 'polars', 'dask'}; "
        "sys.exit(len(heavy & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
