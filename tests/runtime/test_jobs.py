import _thread
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from regselect import SelectionError, compare, select
from regselect.runtime import jobs, memory

from ..helpers import numeric, same_fit


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 2, "cv": 3}])
def test_ctrl_c_stops_a_search_that_would_take_years_and_leaves_no_thread(ctrl_c, options):
    frame = numeric(n=400, p=150, true=0)
    select("y ~ .", frame.iloc[:, -25:], "best")
    before, timer = set(threading.enumerate()), threading.Timer(0.4, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        select("y ~ .", frame, "best", all_sizes=True, time_limit=None, **options)
    timer.join()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("Best subset", lambda **x: select("y ~ .", numeric(p=20), "best", **x)),
        ("Cross-validation", lambda **x: select("y ~ .", numeric(), "lasso", **x)),
        ("Stability", lambda **x: select("y ~ .", numeric(), **x).stability(3)),
        ("Inference", lambda **x: select("y ~ .", numeric(), **x).inference()),
        ("Reading", lambda **x: select("y ~ .", dd.from_pandas(numeric(), 3), **x)),
        ("Comparison", lambda **x: compare("y ~ .", numeric(), ["forward"], **x)),
    ],
)
def test_a_bar_appears_only_once_the_work_has_run_long(capsys, monkeypatch, label, call):
    monkeypatch.setattr(jobs, "QUIET_SECONDS", 1e9)
    call()
    assert label not in capsys.readouterr().err
    monkeypatch.setattr(jobs, "QUIET_SECONDS", 0)
    call(progress=False)
    assert capsys.readouterr() == ("", "")
    call()
    assert label in capsys.readouterr().err


def test_concurrent_callers_agree_and_blas_gets_its_threads_back():
    frame, before = numeric(n=300, p=30), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: select("y ~ .", frame, "best", cv=3), range(3)))
    same_fit(fits[0], fits[2])
    assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before


def test_optional_libraries_are_not_imported_until_used():
    code = (
        "import sys, regselect; str(regselect.select('Salary ~ .', regselect.datasets.load_hitters()));"
        "print(sorted({'matplotlib', 'dask', 'sklearn', 'tqdm'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_call_that_ends_last_restores_blas_whichever_began_first():
    entered, leave = threading.Event(), threading.Event()

    def second():
        with jobs.job():
            entered.set()
            leave.wait()

    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as pool:
        before = limits()
        with jobs.job():
            other = pool.submit(second)
            entered.wait()
        during = limits()
        leave.set()
        other.result()
        assert (during, limits()) == ({1}, before)
        with threadpool_limits(1):  # the user's own limits are heeded again
            assert limits() == {1}


def test_a_job_too_large_for_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 8e9)
    frame = numeric(n=200_000, p=2).assign(g=np.arange(200_000) % 300, h=np.arange(200_000) % 211)
    for call in [
        lambda: select("y ~ C(g) * C(h)", frame),
        lambda: select("y ~ .", numeric(), "best", nbest=10**8),
        lambda: select("y ~ .", numeric()).stability(10**10),
    ]:
        with pytest.raises(SelectionError, match=r"needs about [\d,.]+ GB of memory, and there are 8.0 GB"):
            call()


def test_ctrl_c_does_not_wait_for_a_call_that_cannot_hear_it(ctrl_c):
    released, ended = threading.Event(), threading.Event()

    def deaf():
        _thread.interrupt_main()
        released.wait(60)
        ended.set()

    with pytest.raises(KeyboardInterrupt), jobs.job():
        jobs.interruptibly(deaf)
    assert not ended.is_set()
    released.set()


def test_idle_threads_help_within_an_item():
    meeting = threading.Barrier(4, timeout=60)
    with jobs.job(4):
        found = jobs.each(lambda i: jobs.each(lambda j: (i, j, meeting.wait())[:2], range(3 - 2 * i)), range(2))
    assert found == [[(0, 0), (0, 1), (0, 2)], [(1, 0)]]


def test_threads_raise_the_error_that_one_would():
    later = threading.Event()

    def fail(i):
        later.set() if i else later.wait(60)
        raise ValueError(f"item {i}")

    with jobs.job(2), pytest.raises(ValueError, match="item 0"):
        jobs.each(fail, range(2))


@pytest.mark.parametrize(
    ("seconds", "in_kernels", "on_pool", "threads"),
    [(0.002, 0, 0, 1), (0.002, 0.001, 0, 2), (0.1, 0, 0, 8), (0.002, 0, 0.1, 8)],
)
def test_reruns_get_the_threads_that_they_can_keep_busy(monkeypatch, seconds, in_kernels, on_pool, threads):
    spent = {"wall": 0.0, "kernels": 0.0}
    monkeypatch.setattr(jobs, "clock", lambda: spent["wall"])
    monkeypatch.setattr(jobs, "unlocked_seconds", lambda: spent["kernels"])

    def rerun():
        spent.update(wall=seconds, kernels=in_kernels)
        jobs._local.job.pool_seconds += on_pool

    with jobs.job(8):
        with jobs.paced_by(rerun):
            assert jobs.threads() == threads
        assert jobs.threads() == 8
