"""Times the jobs that have no peer against release 0.1.0, which is taken from git and run beside this checkout.

python -m benchmarks.corners [--only TEXT]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import regselect

from .problems import customers, diabetes, hitters, many_levels, sparse
from .timing import timed

RELEASE, ROOT = "906c2cd", Path(__file__).parents[1]
select = partial(regselect.select, "y ~ .", progress=False)


@dataclass(frozen=True)
class Corner:
    """Each callable makes the data, and returns the call to time."""

    name: str
    call: Callable
    target: float | None = None  # the least gain over the release; with `against`, the most times as long
    against: tuple[str, Callable] | None = None
    is_released: bool = True


def selecting(make, method="forward", **options):
    return lambda: partial(select, make(), method, **options)


def inferring(make, method, terms=None, **options):
    """Of the last so many chosen `terms` that are numbers, or of all."""

    def call():
        fit = select(make(), method, **options)
        numbers = [term for term in fit.terms if term[0] == "x"]
        return partial(fit.inference, **({"terms": numbers[-terms:]} if terms else {}))

    return call


LEVELS, HUGE, EFFECTS = (
    partial(many_levels, 1, 2000, 10_000),
    partial(sparse, 1, 5000, 20_000),
    partial(many_levels, 1, 200, 4000, 20),
)
RELEASED = (
    "forward",
    "backward",
    "hybrid",
    "ridge",
    "lasso",
    "elastic_net",
    "group_lasso",
    "relaxed_lasso",
    "pcr",
    "pls",
)
EVERY_SIZE = {"all_sizes": True, "time_limit": None}
CORNERS = [
    Corner("forward, 1,000 x 4,000", selecting(partial(sparse, 1, 1000, 4000)), 5),
    Corner("forward, 5,000 x 20,000", selecting(HUGE), 3, ("`max_size=50`", selecting(HUGE, max_size=50))),
    *(Corner(f"{method}, a factor of 2,000 levels", selecting(LEVELS, method), 5) for method in RELEASED),
    Corner("best, a factor of 2,000 levels", selecting(LEVELS, "best"), is_released=False),
    Corner("forward, a factor of 5,000 levels", selecting(partial(many_levels, 1, 5000, 25_000)), is_released=False),
    Corner("inference after the lasso, Hitters", inferring(hitters, "lasso"), 5),
    Corner("inference after the lasso, 500 x 50", inferring(partial(sparse, 1, 500, 50, true=10), "lasso"), 5),
    *(
        Corner(
            f"inference for one term after {method}, 200 fixed effects",
            inferring(EFFECTS, method, 1, include="g"),
            20,
            ("the fit", selecting(EFFECTS, method, include="g")),
        )
        for method in ("forward", "best", "lasso")
    ),
    Corner("inference after the group lasso, 500 x 46", inferring(partial(customers, 1, 500), "group_lasso")),
    Corner("best, every size, diabetes, 64 columns", selecting(partial(diabetes, 64), "best", **EVERY_SIZE), 2),
    Corner(
        "best, every size, 500 x 72, pure noise",
        selecting(partial(sparse, 1, 500, 72, true=0), "best", **EVERY_SIZE),
        2,
    ),
]


def seconds(make):
    return timed(make())[0]


def warm_up():
    """Compile, or load, every kernel."""
    for method in (*RELEASED, "best"):
        select(many_levels(0, 5, 200), method)
    select(many_levels(0, 260, 5000))
    select(sparse(0, 30, 60), "lasso")
    select(sparse(0, 300, 56, true=0), "best", **EVERY_SIZE)


def released_seconds(names):
    """From a process that finds the release's package first, and then these benchmarks."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "archive", "-o", f"{folder}/release.tar", RELEASE, "regselect"], cwd=ROOT, check=True)
        subprocess.run(["tar", "xf", "release.tar"], cwd=folder, check=True)
        code = f"from benchmarks.corners import *; print_seconds({names!r})"
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        lines = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    return dict(zip(names, map(float, lines.split())))


def print_seconds(names):
    warnings.simplefilter("ignore")
    warm_up()
    for corner in CORNERS:
        if corner.name in names:
            print(seconds(corner.call))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    corners = [corner for corner in CORNERS if parser.parse_args().only in corner.name]
    released = released_seconds([corner.name for corner in corners if corner.is_released and not corner.against])
    warnings.simplefilter("ignore")
    warm_up()
    print("| job | seconds | against | ratio | target | |\n|---|--:|---|--:|--:|---|")
    for corner in corners:
        ours, cells = seconds(corner.call), ["", ""]
        if corner.against:
            other = seconds(corner.against[1])
            cells, is_met = (
                [f"{corner.against[0]}, {other:.3g}", f"{ours / other:.1f} as long"],
                ours / other <= corner.target,
            )
        elif corner.is_released:
            other = released[corner.name]
            cells, is_met = [f"0.1.0, {other:.3g}", f"{other / ours:.1f}"], other / ours >= (corner.target or 0)
        verdict = [f"{corner.target:g}", "met" if is_met else "**missed**"] if corner.target else ["", ""]
        print(f"| {' | '.join([corner.name, f'{ours:.3g}', *cells, *verdict])} |", flush=True)


if __name__ == "__main__":
    main()
