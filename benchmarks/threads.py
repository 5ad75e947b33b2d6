"""The gain from all of this machine's cores, and the serial share that it implies. python -m benchmarks.threads"""

import os
from functools import partial

from regselect import select

from .problems import diabetes, hitters, sparse
from .run import verdict
from .timing import timed

CORES = len(os.sched_getaffinity(0))
TARGET_CORES = 16
ROUNDS = 3  # the best counts, since the cost of fresh memory varies widely on a virtual machine
LARGE, TALL = partial(sparse, 1, 20_000, 3000, true=50, noise=2), partial(sparse, 1, 1_000_000, 100, noise=2)
JOBS = [
    ("best, every size, diabetes, 60 columns", partial(diabetes, 60), {"method": "best", "all_sizes": True}, 10),
    ("forward, 20,000 x 3,000", LARGE, {}, 6),
    ("lasso, 20,000 x 3,000", LARGE, {"method": "lasso"}, 8),
    ("ridge by leave-one-out, 20,000 x 3,000", LARGE, {"method": "ridge", "cv": "loo"}, 6),
    ("forward, 1,000,000 x 100", TALL, {}, 5),
    ("lasso, 1,000,000 x 100", TALL, {"method": "lasso"}, 5),
    ("stability after the lasso, Hitters", hitters, {"method": "lasso"}, 1),
]


def seconds(name, data, options, threads):
    call = partial(select, "y ~ .", data, n_jobs=threads, progress=False, **options)
    return timed(call().stability if name.startswith("stability") else call)[0]


def main():
    print(f"| job | one thread, seconds | on {CORES} | gain | serial share | target on {TARGET_CORES} | |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, make, options, target in JOBS:
        data = make()
        rounds = [[seconds(name, data, options, threads) for threads in (1, CORES)] for _ in range(ROUNDS)]
        one, every = map(min, zip(*rounds))
        serial = (every / one - 1 / CORES) / (1 - 1 / CORES)  # by Amdahl's law, so it counts waiting on memory too
        outcome = verdict(round(one / every, 1), target) if CORES >= TARGET_CORES else "too few cores"
        print(
            f"| {name} | {one:.3g} | {every:.3g} | {one / every:.2f} | {serial:.0%} | {target} | {outcome} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
