"""Selection on Parquet files far larger than the workers' memory. python -m benchmarks.out_of_core [ROWS]

The default, 22 million x 50, writes 9 GB to a temporary folder.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

from regselect import select

from .problems import correlated, frame

PARTITION = 100_000
REPEATS = 3


def write(number, folder):
    rng = np.random.default_rng(number)
    X = correlated(rng, PARTITION, 50, 0.5)
    part = frame(X, X[:, ::5].sum(axis=1) + 3 * rng.standard_normal(PARTITION))
    part.to_parquet(Path(folder) / f"{number:04}.parquet", index=False, use_dictionary=False)


def peak_gigabytes():
    """The process's peak resident memory since the last call, on Linux."""
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak.split()[1]) / 1e6


def measure(client, job, data):
    client.run(peak_gigabytes)
    times = []
    for _ in range(REPEATS):
        while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
            time.sleep(0.05)  # or a repeat would be handed the last one's result
        began = time.perf_counter()
        job(data)
        times.append(time.perf_counter() - began)
    return statistics.median(times), max(client.run(peak_gigabytes).values())


def main(rows):
    jobs = {
        "read and sum the columns": lambda data: data.sum().compute(),
        "forward": lambda data: select("y ~ .", data, "forward", progress=False),
        "forward, 10-fold": lambda data: select("y ~ .", data, "forward", cv=10, progress=False),
        "lasso, 10-fold": lambda data: select("y ~ .", data, "lasso", cv=10, progress=False),
    }
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="1GB", host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        client.gather(client.map(write, range(rows // PARTITION), folder=folder))
        files = sorted(map(str, Path(folder).iterdir()))
        jobs["lasso, 10-fold"](dd.read_parquet(files[:4]))  # the workers import and compile
        print("| rows | Parquet, GB | job | seconds | against reading | a worker's peak memory, GB |")
        print("|--:|--:|---|--:|--:|--:|")
        for some in (files[: len(files) // 10], files):
            size = sum(Path(name).stat().st_size for name in some) / 1e9
            results = {name: measure(client, job, dd.read_parquet(some)) for name, job in jobs.items()}
            for name, (taken, peak) in results.items():
                ratio = taken / results["read and sum the columns"][0]
                print(
                    f"| {len(some) * PARTITION:,} | {size:.1f} | {name} | {taken:.2f} | {ratio:.2f} | {peak:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 22_000_000)
