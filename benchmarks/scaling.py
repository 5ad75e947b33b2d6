"""How time and memory grow, what starting costs, and the calls around select. python -m benchmarks.scaling"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from itertools import product
from pathlib import Path

from regselect import compare, select

from .problems import factors, hitters, sparse
from .run import run_peer, write_job
from .timing import timed

FIRST_CALL = "import regselect as r; print(r.select('Salary ~ .', r.datasets.load_hitters(), {!r}, family={!r}))"
WIDE_CALL = """
import regselect
from benchmarks.problems import sparse
regselect.select("y ~ .", sparse(0, 200, 50_000), {!r}, progress=False)
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6)
"""


def report(what, value, limit=None, unit="x"):
    verdict = "" if limit is None else "met" if value <= limit else "**missed**"
    print(f"| {what} | {value:.3g}{unit} | {'' if limit is None else f'{limit:g}{unit}'} | {verdict} |", flush=True)


def seconds(call, *args, **options):
    call(*args, **options)
    return timed(lambda: call(*args, **options))[0]


def python(code, **environment):
    command, root = [sys.executable, "-c", code], Path(__file__).parents[1]
    return subprocess.run(command, env=os.environ | environment, cwd=root, check=True, capture_output=True).stdout


def fastest(call, *args, **options):
    """The best of ten calls. On a virtual machine, a gigabyte of fresh memory can cost a second."""
    return min(timeit.repeat(lambda: call(*args, **options), number=1, repeat=10))


def tall():
    small, large = sparse(0, 100_000, 100), sparse(0, 1_000_000, 100)
    for method in ("forward", "lasso"):
        once = fastest(select, "y ~ .", large, method, criterion="bic")
        tenfold = fastest(select, "y ~ .", large, method, cv=10)
        report(f"{method}, 1,000,000 x 100: 10-fold CV against one path", tenfold / once, 2)
        report(
            f"{method} by CV: 1,000,000 rows against 100,000",
            tenfold / fastest(select, "y ~ .", small, method, cv=10),
            12,
        )
    tracemalloc.start()
    select("y ~ .", large, "lasso")
    report(
        "lasso by CV, 1,000,000 x 100: memory allocated against the frame",
        tracemalloc.get_traced_memory()[1] / large.memory_usage().sum(),
        2,
    )
    tracemalloc.stop()


def limited():
    for n, p in [(2000, 500), (200, 5000)]:
        frame = sparse(0, n, p, noise=3)
        limits = {"penalty_factor": {f"x{j}": 0.5 + j % 3 for j in range(0, p, 10)}, "bounds": (-0.2, 0.8)}
        ratio = fastest(select, "y ~ .", frame, "lasso", **limits) / fastest(select, "y ~ .", frame, "lasso")
        report(f"lasso by CV, {n:,} x {p:,}: with factors and bounds against without", ratio, 1.2)


def wide():
    methods = ("ridge", "lasso", "elastic_net", "group_lasso", "relaxed_lasso", "pcr", "pls")
    peaks = {method: float(python(WIDE_CALL.format(method))) for method in methods}
    worst = max(peaks, key=peaks.get)
    report(f"200 x 50,000 by CV: the process's peak memory, for the hungriest method ({worst})", peaks[worst], 1, " GB")


def starting():
    ratio = fastest(python, FIRST_CALL.format("forward", "gaussian")) / fastest(python, "import statsmodels.api")
    report("a new process's first summary against `import statsmodels.api`", ratio, 1.5)
    methods = ["forward", "best", "average", "lasso", "group_lasso", "ridge", "pls"]  # the others share their kernels
    for family, method in [*product(["gaussian"], methods), *product(["gamma"], methods[:-1])]:  # as do the families
        with tempfile.TemporaryDirectory() as empty:
            began = time.perf_counter()
            python(FIRST_CALL.format(method, family), NUMBA_CACHE_DIR=empty)
            report(f"the first call ever, {family} {method}", time.perf_counter() - began, 6, " s")


def after_selection():
    frame, six = hitters(), ["best", "forward", "ridge", "lasso", "pcr", "pls"]
    with tempfile.TemporaryDirectory() as folder:
        write_job(Path(folder), frame, {})
        step = run_peer("step_full", Path(folder), 1)
    if step is None:
        print("| inference, stability and compare against R's step() | R missing | | |")
        return
    fit = select("y ~ .", frame)
    calls = {
        "`inference()`": fit.inference,
        "`stability()`": fit.stability,
        "six-method `compare`": lambda: compare("y ~ .", frame, six),
    }
    for name, call in calls.items():
        report(f"{name} on Hitters against one call of R's `step()`", seconds(call) / step["seconds"], 20)
    for method in ("best", "lasso"):
        report(
            f"`inference()` after {method}, against the same",
            seconds(select("y ~ .", frame, method, progress=False).inference) / step["seconds"],
        )


def around():
    frame = factors(0, 2000, 7, 3, true=4)
    report(
        "best, every size, 7 three-level factors and their 21 interactions",
        seconds(select, "y ~ .^2", frame, "best", all_sizes=True),
        unit=" s",
    )
    frame = sparse(0, 200_000, 100).assign(g=factors(0, 200_000, 1, 10, true=1)["g0"].astype(str))
    fit = select("y ~ .", frame, include="g")
    calls = {
        "`predict`": lambda: fit.predict(frame),
        "`predict`, one row": lambda: fit.predict(frame[:1]),
        '`choose("aic")`': lambda: fit.choose("aic"),
        "`summary()`": fit._repr_html_,
    }
    for name, call in calls.items():
        report(f"{name}, 200,000 x 100 and a text factor", 1e3 * seconds(call), unit=" ms")


if __name__ == "__main__":
    print("| what | measured | limit | |\n|---|--:|--:|---|")
    for part in (tall, limited, wide, starting, after_selection, around):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
