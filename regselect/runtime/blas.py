"""Holding BLAS to one thread while a job runs, so that no sum depends on the thread count."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_holders: list[list[tuple[Any, int]]] = []  # for each thread inside, the process's limits before the first came


@contextmanager
def single_threaded() -> Iterator[None]:
    """Every thread that calls BLAS enters this. Limits that the process shares come back when the last one leaves."""
    with _lock:
        own = [(library, library.num_threads) for library in _libraries() if _is_per_thread(library)]
        shared = [(library, library.num_threads) for library in _libraries() if not _is_per_thread(library)]
        _holders.append(_holders[0] if _holders else shared)
        _set([(library, 1) for library in _libraries()])
    try:
        yield
    finally:
        with _lock:
            shared = _holders.pop()
            _set(own if _holders else own + shared)


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or (library.internal_api == "openblas" and library.threading_layer == "openmp")


def _set(limits: list[tuple[Any, int]]) -> None:
    for library, threads in limits:
        if library.num_threads != threads:
            library.set_num_threads(threads)
            # Until this thread lets go, threadpoolctl ignores every other thread's limits.
            OpenBLASController.clear_controlling_thread()
