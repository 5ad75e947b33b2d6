"""How a call runs: its threads, its progress bar, and how Ctrl-C reaches every thread."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from ..arrays import Floats
from ..errors import check_choice, check_integer
from ..kernels.jit import compile_seconds
from . import blas

T = TypeVar("T")
U = TypeVar("U")

QUIET_SECONDS = 2.0
# Below this much work an item, threads spend longer passing the interpreter lock around than they save.
THREADED_SECONDS = 0.001
MOST_SCRATCH = 2**18


def clock() -> float:
    """Seconds from an arbitrary start, not counting time spent compiling."""
    return time.perf_counter() - compile_seconds()


@dataclass
class _Job:
    threads: int
    progress: bool | None
    start: float = field(default_factory=clock)
    cancelled: bool = False
    bar: "_Bar | None" = None


class _Bar:
    """Counts finished items, and draws itself once the job has run long enough."""

    def __init__(self, job: _Job, label: str, total: int | None, unit: str) -> None:
        self.job = job
        self.options = {"desc": label, "total": total, "unit": f" {unit}", "unit_scale": total is None}
        self.done = 0
        self.shown: Any = None
        self.lock = threading.Lock()

    def advance(self, amount: int = 1) -> None:
        job = self.job
        with self.lock:
            self.done += amount
            if self.shown is not None:
                self.shown.update(amount)
            elif job.progress or (job.progress is None and clock() - job.start > QUIET_SECONDS):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # without ipywidgets, tqdm warns and then prints text
                    from tqdm.auto import tqdm
                self.shown = tqdm(initial=self.done, leave=False, miniters=0, **self.options)


class _Local(threading.local):
    job: _Job | None = None
    pooled = False
    buffer = np.empty(0)


_local = _Local()


@contextmanager
def job(n_jobs: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Run the block as one job. Inside another job, it is part of that one."""
    if _local.job is not None:
        yield
        return
    check_choice("progress", progress, (None, True, False))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        n_jobs = cores
    elif isinstance(n_jobs, Integral) and n_jobs < 0:  # as in joblib, -1 is every core and -2 is all but one
        n_jobs = max(1, cores + 1 + n_jobs)
    check_integer("n_jobs", n_jobs, 1)
    _local.job = _Job(n_jobs, progress)
    try:
        with blas.single_threaded():
            yield
    finally:
        _local.job = None


def scratch(shape: tuple[int, int]) -> Floats:
    """An array to use until this thread's next call. Fresh memory would cost a page fault for every 4 KB."""
    size = shape[0] * shape[1]
    if size > MOST_SCRATCH:
        return np.empty(shape)
    if len(_local.buffer) < size:
        _local.buffer = np.empty(MOST_SCRATCH)
    return _local.buffer[:size].reshape(shape)


def threads() -> int:
    """How many threads the caller may use: one, if it is itself on a pool."""
    return 1 if _local.job is None or _local.pooled else _local.job.threads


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
    bar = current.bar = _Bar(current, label, total, unit)
    try:
        yield bar.advance
    finally:
        current.bar = None
        if bar.shown is not None:
            bar.shown.close()


def each(
    function: Callable[[T], U],
    items: Sequence[T],
    *,
    threaded: bool = True,
    label: str | None = None,
    unit: str = "fits",
) -> list[U]:
    """``[function(item) for item in items]``, on the job's threads."""
    if len(items) == 1 and label is None:
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))  # shared: each thread takes the next position

    with tracking(label, len(items), unit) as advance:

        def drain() -> None:
            for position in pending:
                checkpoint()
                results[position] = function(items[position])
                advance(1)

        size = min(threads(), len(items)) if threaded else 1
        if size > 1:
            _on_pool(drain, size)
        else:
            drain()
    return results


def each_timed(function: Callable[[int], U], count: int, label: str, unit: str) -> list[U]:
    """As `each`, over range(count). The first call's time decides whether threads are worth using."""
    with tracking(label, count, unit) as advance:

        def counted(i: int) -> U:
            result = function(i)
            advance(1)
            return result

        began = clock()
        first = [counted(0)] if count else []
        return first + each(counted, range(1, count), threaded=clock() - began > 20 * THREADED_SECONDS)


def _on_pool(task: Callable[[], None], size: int) -> None:
    current = _local.job
    assert current is not None
    errors: list[BaseException] = []

    def run() -> None:
        _local.job, _local.pooled = current, True
        try:
            with blas.single_threaded():
                task()
        except BaseException as error:
            errors.append(error)
            current.cancelled = True

    with ThreadPoolExecutor(size) as pool:
        try:
            futures = [pool.submit(run) for _ in range(size)]
            while wait(futures, timeout=0.1).not_done:
                if current.bar is not None:
                    current.bar.advance(0)
        except BaseException:
            current.cancelled = True
            raise
    if errors:
        current.cancelled = False
        raise errors[0]
