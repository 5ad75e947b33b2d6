"""The options that every kernel is compiled with, and the notice that compiling has begun."""

import contextlib
import functools
import gc
import hashlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

from .pipeline import HelperCompiler, KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])

# Kernels work in their caller's arrays, so they need no reference counts (_nrt).
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = _OPTIONS | {"pipeline_class": HelperCompiler, "no_cpython_wrapper": True}
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
HANDOVER_SECONDS = 3e-5  # what it costs to pass the interpreter lock to another thread, and get it back


class _Unlocked:
    seconds = 0.0


def unlocked_seconds() -> float:
    """Roughly, the time so far in kernels that another thread could have spent in Python."""
    return _Unlocked.seconds


class _Cache(caching.FunctionCache):
    """numba's cache on disk, in which a damaged file is a miss and a full disk is no error."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own also imports all that compiling needs, which takes a third of a second."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk where that is possible."""
    # numba stamps the cache with the kernel's own file alone, so it would miss a change to a helper in another.
    function.__qualname__ += f"_{_SOURCES[:12]}"
    compiled = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # numba found no folder that it can write to
        compiled._cache = _Cache(function)

    @functools.wraps(function)
    def entry(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = compiled(*arguments)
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
