import multiprocessing
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import glmfit
from glmfit.chunks import blas, in_order, serial_blas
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


def test_a_helper_that_is_still_queued_keeps_no_data_alive():
    def outer(_):
        both_busy.wait()
        data = np.ones(2)
        alive = weakref.ref(data)
        assert list(in_order(data.take, [0, 1])) == [1, 1]
        del data
        was_freed = alive() is None
        both_busy.wait()
        return was_freed

    both_busy = threading.Barrier(2, timeout=60)
    with glmfit.limit_threads(2):
        assert list(in_order(outer, [0, 1])) == [True, True]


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


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def overlap(limits):
    """The limits in two threads of which the first to begin is the first to end, and afterwards."""
    with ThreadPoolExecutor(1) as other:
        with serial_blas:
            other.submit(serial_blas.__enter__).result()
            first = limits()
        second = other.submit(limits).result()
        other.submit(serial_blas.__exit__).result()
        return first, second, limits(), other.submit(limits).result()


def test_the_last_thread_to_end_restores_blas():
    with threadpool_limits(2):
        assert overlap(blas_threads) == ({1}, {1}, {2}, {2})


def test_each_thread_restores_a_limit_of_its_own(monkeypatch):
    class PerThread(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = PerThread()
    monkeypatch.setattr(blas, "_libraries", lambda: ([], [library]))
    assert overlap(lambda: library.num_threads) == (1, 1, 4, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_fits_and_compiles():
    import numba
    from numba.core.compiler_lock import global_compiler_lock

    compiling, forked = threading.Event(), threading.Event()

    def fit():
        with serial_blas:
            with global_compiler_lock:
                compiling.set()
                time.sleep(0.2)
            forked.wait(60)

    def in_child():
        os._exit(numba.njit(lambda: 1)() != 1 or blas_threads() != {2})

    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        other.submit(fit)
        compiling.wait()
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        forked.set()
        child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("progress", [True, "auto"])
def test_a_long_fit_needs_no_standard_error_stream(monkeypatch, data, progress):
    monkeypatch.setattr("glmfit.support.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert glmfit.logit("y ~ x", data, progress=progress).nobs == len(data)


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
        "heavy |= {'scipy.cluster', 'scipy.optimize', 'msgspec', 'tqdm', 'pyarrow.dataset'}; "
        "sys.exit(len(heavy & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
