"""Refusing a job that cannot fit in memory, before it starts; and reusing what folds free."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from ..errors import SelectionError

ALWAYS_FITS = 2**28  # bytes
MEMBERSHIPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")


def check_memory(size: float, what: str, remedy: str) -> None:
    """`size` is the bytes that `what` needs."""
    if size > ALWAYS_FITS and size > (limit := memory_limit()):
        raise SelectionError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB. {remedy}"
        )


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, unless a container or a ulimit allows fewer."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # a group with no limit has no file, or says "max"
            limits.append(int(file.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _limit_files() -> Iterator[Path]:
    """Where Linux may keep a memory limit: in the process's control group, or in any group that holds that one."""
    if not MEMBERSHIPS.exists():
        return
    for line in MEMBERSHIPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            top, name = CONTROL_GROUPS, "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            top, name = CONTROL_GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            yield top / folder / name


@functools.cache
def keep_freed_memory() -> None:
    """Free one block of 30 MB, untouched. From then on, glibc keeps smaller ones for reuse.

    Otherwise each fold's arrays go back to the system, and the next pays a page fault for every 4 KB.
    """
    np.empty(30 * 2**20, dtype=np.uint8)
