"""The options that every kernel is compiled with, and the notice that compiling has begun."""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Kernels work in their caller's arrays, so they need no reference counts (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk where that is possible."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it can write to
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """As `helper`, for a function so short that a call would cost more than its body."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


class _Notice(event.Listener):
    """Hears numba compile, which it does only when the cache on disk has missed."""

    def __init__(self) -> None:
        self.depth = 0
        self.began = 0.0
        self.seconds = 0.0

    def on_start(self, happening: Any) -> None:
        if self._ours(happening):
            if not self.began:
                print("regselect: compiling for this machine; later calls start at once.", file=sys.stderr)
            if not self.depth:
                self.began = time.perf_counter()
            self.depth += 1

    def on_end(self, happening: Any) -> None:
        if self._ours(happening):
            self.depth -= 1
            if not self.depth:
                self.seconds += time.perf_counter() - self.began

    @staticmethod
    def _ours(happening: Any) -> bool:
        return str(happening.data["dispatcher"].py_func.__module__).startswith(f"{__package__}.")


_notice = _Notice()
event.register("numba:compile", _notice)


def compile_seconds() -> float:
    return _notice.seconds + (time.perf_counter() - _notice.began if _notice.depth else 0.0)
