"""How a call runs: its threads, its progress bar, and how Ctrl-C reaches every thread.

Work is always cut into the same pieces, and only who does each depends on the threads. So no answer does.
"""

import contextvars
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

import joblib
import numpy as np

from ..arrays import Floats
from ..errors import check_choice, check_integer
from ..kernels.jit import unlocked_seconds
from . import blas
from .memory import keep_freed_memory
from .progress import Bar, clock

T = TypeVar("T")
U = TypeVar("U")

QUIET_SECONDS = 2.0
# Below this much work an item, threads spend longer passing the interpreter lock around than they save.
THREADED_SECONDS = 0.001
PATIENCE = 0.4  # seconds for threads to stop after Ctrl-C. One that is inside LAPACK stops later, unwatched
MOST_SCRATCH = 2**18
UNLIMITED = sys.maxsize


class _Job:
    def __init__(self, threads: int, progress: bool | None) -> None:
        self.threads, self.cancelled = threads, False
        self.bar: Bar | None = None
        self.bar_due = clock() + (QUIET_SECONDS if progress is None else 0.0 if progress else math.inf)
        self.pool: ThreadPoolExecutor | None = None
        self.running: set[Future] = set()
        self.pool_seconds = 0.0  # of processor time
        self.lock = threading.Lock()

    def submit(self, task: Callable[[], T], pooled: bool = True) -> "Future[T]":
        most = UNLIMITED if _local.most == UNLIMITED else 1

        def run() -> T:
            _local.job, _local.pooled, _local.most, began = self, pooled, most, time.thread_time()
            with blas.single_threaded():
                result = task()
            with self.lock:
                self.pool_seconds += time.thread_time() - began
            return result

        with self.lock:
            self.pool = self.pool or ThreadPoolExecutor(self.threads + 1)  # one may stand in for the caller's
            future = self.pool.submit(contextvars.copy_context().run, run)
        if pooled:
            self.running.add(future)
            future.add_done_callback(self.running.discard)
        return future

    def watch(self, futures: list[Future]) -> None:
        """Wait, and keep the bar's clock going. Ctrl-C ends the wait, and cancels the job."""
        try:
            while wait(futures, timeout=0.1).not_done:
                if bar := self.bar:
                    bar.advance(0)
        except BaseException:
            self.cancelled = True
            if wait(futures, timeout=PATIENCE).not_done and self.pool is not None:
                self.pool.shutdown(wait=False)
                self.pool = None
            raise


class _Local(threading.local):
    job: _Job | None = None
    pooled = False  # whether this thread has one item of many
    most = UNLIMITED  # the threads that its work can keep busy
    labelled = 0  # the items of all its labelled loops so far, which in a rerun are the folds
    buffer = np.empty(0)


_local = _Local()


def available_cores() -> int:
    """This process's share of the cores.

    joblib knows the affinity mask and a container's quota. Its workers, and Dask's, are told their share in
    OMP_NUM_THREADS, which may list a number for each level of nesting.
    """
    cores = joblib.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(share)) if share.isdecimal() and int(share) > 0 else cores


@contextmanager
def job(n_jobs: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Run the block as one job. Inside another job, it is part of that one."""
    if _local.job is not None:
        yield
        return
    check_choice("progress", progress, (None, True, False))
    if n_jobs is None:
        n_jobs = available_cores()
    elif isinstance(n_jobs, Integral) and n_jobs < 0:  # as in joblib, -1 is every core and -2 is all but one
        n_jobs = max(1, available_cores() + 1 + n_jobs)
    check_integer("n_jobs", n_jobs, 1)
    keep_freed_memory()
    current = _local.job = _Job(n_jobs, progress)
    try:
        with blas.single_threaded():
            yield
    finally:
        _local.job = None
        if current.pool is not None:
            current.pool.shutdown()


def scratch(shape: tuple[int, int]) -> Floats:
    """An array to use until this thread's next call. Fresh memory would cost a page fault for every 4 KB."""
    size = shape[0] * shape[1]
    if size > MOST_SCRATCH:
        return np.empty(shape)
    if len(_local.buffer) < size:
        _local.buffer = np.empty(MOST_SCRATCH)
    return _local.buffer[:size].reshape(shape)


def threads() -> int:
    """How many threads the caller may count on: one, if it is itself on a pool."""
    return 1 if _local.job is None or _local.pooled else min(_local.job.threads, _local.most)


def stay_on_this_thread() -> None:
    """Do the rest of the job on the caller's thread alone."""
    if _local.job is not None:
        _local.job.threads = 1


def checkpoint() -> None:
    """Stop here if the job was interrupted. Long loops call this between slices of work."""
    current = _local.job
    if current is not None:
        if current.cancelled:
            raise KeyboardInterrupt
        if current.bar is not None and not _local.pooled:
            current.bar.advance(0)


@contextmanager
def tracking(label: str | None, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. Only the outermost labelled loop gets a bar."""
    current = _local.job
    if current is None or current.bar is not None or label is None or _local.pooled:
        yield lambda amount: None
        return
    bar = current.bar = Bar(current.bar_due, label, total, unit)
    try:
        yield bar.advance
    finally:
        current.bar = None
        bar.close()


def interruptibly(function: Callable[[], T]) -> T:
    """Call a function that may spend seconds inside one library call, where Ctrl-C would not be heard."""
    current = _local.job
    if current is None or threading.current_thread() is not threading.main_thread():
        return function()
    future = current.submit(function, pooled=False)
    current.watch([future])
    return future.result()


def each(
    function: Callable[[T], U],
    items: Sequence[T],
    *,
    threaded: bool = True,
    label: str | None = None,
    unit: str = "fits",
) -> list[U]:
    """``[function(item) for item in items]``, on the job's threads. Within an item, on those that are idle."""
    if len(items) == 1 and label is None:
        return [function(items[0])]
    _local.labelled += len(items) * (label is not None)
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    pending = iter(range(len(items)))
    lock = threading.Lock()  # without the interpreter lock, two threads could take the same position

    def take_position() -> int | None:
        with lock:
            return next(pending, None)

    with tracking(label, len(items), unit) as advance:

        def drain() -> None:
            while (position := take_position()) is not None:
                try:
                    checkpoint()
                    results[position] = function(items[position])
                    advance(1)
                except BaseException as error:
                    errors[position] = error
                if errors:
                    return

        _share(drain, len(items) if threaded else 1)
    if errors:  # every earlier item has run, so this is the error that one thread would meet
        raise errors[min(errors)]
    return results


def _share(task: Callable[[], None], most: int) -> None:
    """Run the same task on up to so many threads."""
    current, most = _local.job, min(most, _local.most)
    if current is None or min(most, current.threads) < 2:
        task()
    elif _local.pooled:
        helpers = [current.submit(task) for _ in range(min(most - 1, current.threads - len(current.running)))]
        task()
        wait([helper for helper in helpers if not helper.cancel()])
    else:
        current.watch([current.submit(task) for _ in range(min(most, current.threads))])


@contextmanager
def paced_by(rerun: Callable[[], object]) -> Iterator[None]:
    """Time one rerun of a selection, and keep the block to the threads that such reruns can use.

    A short search is mostly Python, so more threads would be slower than one; or than two, if kernels take a good part.
    """
    current, before, counted = _local.job, _local.most, _local.labelled
    assert current is not None
    began, pooled, unlocked = clock(), current.pool_seconds, unlocked_seconds()
    rerun()
    seconds = max(clock() - began, current.pool_seconds - pooled)
    searches = 3 + _local.labelled - counted  # preparing the rows and the choice take as long as two
    if seconds < 1.5 * THREADED_SECONDS * searches:
        _local.most = min(before, 2 if unlocked_seconds() - unlocked > seconds / 3 else 1)
    try:
        yield
    finally:
        _local.most = before


def each_rerun(function: Callable[[int], U], count: int, label: str, unit: str) -> list[U]:
    """As `each`, over range(count). The first call decides whether threads are worth using."""
    first: list[U] = []
    with tracking(label, count, unit) as advance:

        def counted(i: int) -> U:
            result = function(i)
            advance(1)
            return result

        with paced_by(lambda: first.append(counted(0))):
            return first + each(counted, range(1, count))
