"""The process's share of memory and cores, LAPACK's integers, and versions of numba that have not been tested."""

import ctypes
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from regselect.kernels import jit, pipeline
from regselect.linalg import lapack
from regselect.runtime import jobs, memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "5000"}),
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max", "jobs/memory.max": "5000", "memory.max": "9000"}),
        ("4:cpu,memory:/slurm/7\n0::/", {"memory/slurm/7/memory.limit_in_bytes": "5000"}),
        ("4:memory:/docker/outside", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_memory_limit_is_the_lowest_of_the_control_groups(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    assert memory.memory_limit() == 5000


@pytest.mark.parametrize(
    ("share", "n_jobs", "threads"),
    [("", None, 6), ("2", None, 2), ("3,1", -2, 2), ("64", None, 6), ("1", 4, 4), ("x", -1, 6)],
)
def test_threads_keep_to_the_quota_and_to_a_workers_share(monkeypatch, share, n_jobs, threads):
    monkeypatch.setattr(jobs.joblib, "cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    with jobs.job(n_jobs):
        assert jobs.threads() == threads


@pytest.mark.parametrize("integer", [ctypes.c_int32, ctypes.c_int64])
def test_lapack_gets_integers_of_its_own_width(monkeypatch, integer):
    @ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
    def routine(*addresses):
        """As `ilaver`, it writes a number to its first argument. Its status is its second."""
        second = integer.from_address(addresses[1]).value
        integer.from_address(addresses[0]).value = 3
        integer.from_address(addresses[2]).value = second

    monkeypatch.setattr(lapack, "_routine", lambda name, count: routine)
    monkeypatch.setattr(lapack, "integer_type", lapack.integer_type.__wrapped__)
    assert np.dtype(lapack.integer_type()).itemsize == ctypes.sizeof(integer)
    assert lapack.call("any", 0, -7) == -7


@pytest.fixture
def run_kernel(tmp_path):
    """Run a kernel in a new process, after some set-up. It prints the value, and whether anything was compiled."""
    package = tmp_path / "kernels"
    package.mkdir()
    shutil.copy(jit.__file__, package)
    shutil.copy(pipeline.__file__, package)
    (package / "use.py").write_text("from .jit import kernel\nfrom .aid import aid\n@kernel\ndef use(): return aid()")

    def run(value, setup):
        (package / "aid.py").write_text(f"from .jit import helper\n@helper\ndef aid(): return {value}")
        code = f"import numba; {setup}; from kernels import jit, use; print(use.use(), jit.compile_seconds() > 0)"
        environment = {name: x for name, x in os.environ.items() if not name.startswith("NUMBA")}
        command = [sys.executable, "-B", "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)
        return done.stdout.strip() or done.stderr.splitlines()[-1]

    return run


UNTESTED = "numba.__version__ = '0.99.0'; del numba.core.codegen.JITCodeLibrary"


@pytest.mark.parametrize("setup", ["pass", UNTESTED], ids=["this numba", "an untested numba"])
def test_a_changed_helper_or_a_damaged_cache_compiles_again(run_kernel, tmp_path, setup):
    assert [run_kernel(1, setup), run_kernel(22, setup)] == ["1 True", "22 True"]
    for ending in ("nbi", "nbc"):
        for file in tmp_path.rglob(f"*.{ending}"):
            file.write_bytes(file.read_bytes()[:20])
        assert run_kernel(22, setup) == "22 True"
    assert run_kernel(22, setup) == "22 False"


def test_a_full_disk_is_no_error_but_a_changed_cache_is_not_taken_for_a_damaged_file(run_kernel):
    full = "numba.core.caching.IndexDataCacheFile.save = lambda *_: open('/', 'w')"
    assert run_kernel(1, full) == "1 True"
    assert run_kernel(1, "del numba.core.caching.Cache._load_overload").startswith("AttributeError")
