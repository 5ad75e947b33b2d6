"""Refusing a job that cannot fit in memory, before it starts; and reusing what folds free."""

import contextlib
import functools
from pathlib import Path

import numpy as np
import psutil

from ..errors import SelectionError

ALWAYS_FITS = 2**28  # bytes


def check_memory(size: float, what: str, remedy: str) -> None:
    """`size` is the bytes that `what` needs."""
    if size > ALWAYS_FITS and size > (limit := memory_limit()):
        raise SelectionError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB. {remedy}"
        )


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, unless a container or a ulimit allows fewer."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


@functools.cache
def keep_freed_memory() -> None:
    """Free one block of 30 MB, untouched. From then on, glibc keeps smaller ones for reuse.

    Otherwise each fold's arrays go back to the system, and the next pays a page fault for every 4 KB.
    """
    np.empty(30 * 2**20, dtype=np.uint8)
