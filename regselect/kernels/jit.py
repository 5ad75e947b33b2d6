"""The decorators that compile kernels with numba, and the notice that compiling has begun.

This module uses only numba's documented interface. On the versions of numba that have been tested, `pipeline` replaces
parts of the compiler and the cache with quicker ones.
"""

import functools
import gc
import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

TESTED_VERSIONS = ("0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
USES_OWN_PIPELINE = ".".join(numba.__version__.split(".")[:2]) in TESTED_VERSIONS
HANDOVER_SECONDS = 3e-5  # what it costs to pass the interpreter lock to another thread, and get it back

_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_HELPER_OPTIONS = dict(_KERNEL_OPTIONS)
if USES_OWN_PIPELINE:
    from . import pipeline

    _KERNEL_OPTIONS |= pipeline.KERNEL_OPTIONS
    _HELPER_OPTIONS |= pipeline.HELPER_OPTIONS

# What reading a cache file raises if the file was cut short or overwritten.
_DAMAGED_FILE = (EOFError, pickle.UnpicklingError, UnicodeDecodeError)


def _digest() -> str:
    """A fingerprint of every kernel's source, and of how they are compiled."""
    digest = hashlib.sha256(bytes([USES_OWN_PIPELINE]))
    for file in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _digest()


class _Unlocked:
    seconds = 0.0


def unlocked_seconds() -> float:
    """Roughly, the time so far in kernels that another thread could have spent in Python."""
    return _Unlocked.seconds


def _dispatcher(function: Callable[..., Any]) -> Any:
    """numba's compiled form of a function, with a cache on disk if there is a folder that it can write to."""
    try:
        if not USES_OWN_PIPELINE:
            return numba.njit(cache=True, **_KERNEL_OPTIONS)(function)
        return pipeline.with_cache(numba.njit(**_KERNEL_OPTIONS)(function), function)
    except RuntimeError:
        return numba.njit(**_KERNEL_OPTIONS)(function)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk where that is possible."""
    # numba stamps the cache with the kernel's own file alone, so it would miss a change to a helper in another.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = _dispatcher(function)

    def call(*arguments: Any) -> Any:
        """No kernel raises these errors itself. They come from the cache, before the kernel has run."""
        nonlocal compiled
        try:
            try:
                return compiled(*arguments)
            except _DAMAGED_FILE:
                compiled.recompile()  # this empties the cache
                return compiled(*arguments)
        except OSError:  # the disk is full, or the cache is another user's
            if not compiled.signatures:
                compiled = numba.njit(**_KERNEL_OPTIONS)(function)
            return compiled(*arguments)

    @functools.wraps(function)
    def entry(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = call(*arguments)
        _Unlocked.seconds += max(time.perf_counter() - began - HANDOVER_SECONDS, 0.0)
        return result

    overload(entry, jit_options=_HELPER_OPTIONS, strict=False)(lambda *arguments: function)
    return cast(F, entry)


def helper(function: F) -> F:
    """Compile a function that only kernels call. Unlike njit, this does not compile it again for each constant."""
    return cast(F, register_jitable(**_HELPER_OPTIONS)(function))


def inlined(function: F) -> F:
    """As `helper`, for a function so short that a call would cost more than its body."""
    return cast(F, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


def by_state(functions: dict[type, Any]) -> Any:
    """A helper that runs the function for the class of its first argument, and compiles only that one."""

    def either(*arguments: Any) -> Any:
        return functions[type(arguments[0])](*arguments)

    overload(either, jit_options=_HELPER_OPTIONS, strict=False)(lambda state, *rest: functions[state.instance_class])
    return either


class _Notice(event.Listener):
    """Hears numba compile, which it does only when the cache on disk has missed."""

    def __init__(self) -> None:
        self.depth = 0
        self.began = 0.0
        self.seconds = 0.0
        self.was_collecting = False

    def on_start(self, happening: Any) -> None:
        if self._ours(happening):
            if not self.began:
                print("regselect: compiling for this machine; later calls start at once.", file=sys.stderr)
            if not self.depth:
                self.began, self.was_collecting = time.perf_counter(), gc.isenabled()
                gc.disable()  # numba makes millions of objects, and each collection would visit them all
            self.depth += 1

    def on_end(self, happening: Any) -> None:
        if self._ours(happening):
            self.depth -= 1
            if not self.depth:
                self.seconds += time.perf_counter() - self.began
                if self.was_collecting:
                    gc.enable()

    @staticmethod
    def _ours(happening: Any) -> bool:
        return str(happening.data["dispatcher"].py_func.__module__).startswith(f"{__package__}.")


_notice = _Notice()
event.register("numba:compile", _notice)


def compile_seconds() -> float:
    return _notice.seconds + (time.perf_counter() - _notice.began if _notice.depth else 0.0)
