"""Times regselect against its peers, and says whether each target is met.

python -m benchmarks.run [--only TEXT] [--seed N] [--peer-python PATH]
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from regselect import select

from .jobs import JOBS, MEAN_TARGETS, disagreement
from .peers import PEERS
from .timing import timed

HERE = Path(__file__).parent
CORES = 2
SERIAL_PEERS = ("lmSubsets", "lmSelect", "leaps", "step", "step_full", "grpreg", "dredge", "BAS")  # one core only
# These use threads or processes of their own, so BLAS gets one.
SELF_PARALLEL_PEERS = ("cv.glmnet", "cv.glmnet twice", "cv.ncvreg", "pls", "LassoCV", "ElasticNetCV", "BranchGLM")
MISSING = 3


def fold_labels(frame):
    return np.arange(len(frame)) % 10


def write_job(folder, frame, options):
    blocks = [
        frame[[name]] if pd.api.types.is_numeric_dtype(frame[name]) else pd.get_dummies(frame[name], drop_first=True)
        for name in frame.columns.drop("y")
    ]
    groups = np.repeat(np.arange(1, len(blocks) + 1), [block.shape[1] for block in blocks]).tolist()
    two_level = [j + 1 for j, block in enumerate(blocks) if block.shape[1] == 1 and block.dtypes.iloc[0].kind == "b"]
    np.column_stack([*(block.to_numpy(float) for block in blocks), frame["y"], fold_labels(frame)]).tofile(
        folder / "data.bin"
    )
    job = {"n": len(frame), "p": len(groups), "groups": groups, "two_level": two_level, **options}
    (folder / "job.json").write_text(json.dumps(job))


def run_peer(name, folder, threads, pythons=(sys.executable,), patience=None):
    """The peer's seconds and answer; no answer if it ran out of patience; None if it is not installed."""
    commands = [[python, "-m", "benchmarks.peers"] for python in pythons]
    if name not in PEERS:
        commands = [["Rscript", str(HERE / "peers.R")]] if shutil.which("Rscript") else []
    blas = str(1 if name in SELF_PARALLEL_PEERS else threads)
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": blas, "OMP_NUM_THREADS": blas}
    for command in commands:
        try:
            done = subprocess.run(
                [*command, name, str(folder), str(threads)],
                cwd=HERE.parent, env=environment, capture_output=True, text=True, timeout=patience,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return {"seconds": patience, "answer": None}
        if done.returncode == 0:
            return json.loads((folder / "answer.json").read_text())
        if done.returncode != MISSING:
            raise RuntimeError(f"{name} failed:\n{done.stderr}")
    return None


def run_ours(frame, options, threads):
    if options.get("cv") == "folds":
        options = {**options, "cv": 10}

    def call():
        fit = select("y ~ .", frame, n_jobs=threads, progress=False, **options)
        return fit.terms, fit.params, fit.path

    call()  # it may have to compile
    return timed(call)[0]


def verdict(ratio, target):
    return "met" if ratio >= target else "**missed**"


def measure(job, arguments):
    """A row of the table, and the ratio on all cores."""
    frame = job.make(arguments.seed)
    ours = {threads: run_ours(frame, job.options, threads) for threads in (CORES, 1)}
    same_folds = {"cv": fold_labels(frame)} if job.options.get("cv") == "folds" else {}
    fit = select("y ~ .", frame, progress=False, **{**job.options, **same_folds})
    theirs, missing, checks = {1: {}, CORES: {}}, [], []
    with tempfile.TemporaryDirectory() as folder:
        write_job(Path(folder), frame, job.options)
        for peer in job.peers:
            for threads in (1,) if peer in SERIAL_PEERS else (1, CORES):
                result = run_peer(
                    peer, Path(folder), threads, [sys.executable, *arguments.peer_python], arguments.patience
                )
                if result is None:
                    missing.append(f"{peer} missing")
                    break
                theirs[threads][peer] = result["seconds"]
                theirs[CORES][peer] = min(result["seconds"], theirs[CORES].get(peer, math.inf))
                if result["answer"] is not None:
                    checks.append(disagreement(peer, np.array(result["answer"]), fit, frame))
    if not theirs[1]:
        return [job.family, job.data, f"{ours[CORES]:.3g}", ", ".join(missing), "", "", "", "", ""], None
    peer = min(theirs[CORES], key=theirs[CORES].get)
    ratio, over = theirs[CORES][peer] / ours[CORES], "" if checks else "over "
    alone = min(theirs[1].values()) / ours[1]
    agreement = "not compared" if not checks else f"{max(difference for difference, _ in checks):.0e}"
    return [
        job.family,
        job.data,
        f"{ours[CORES]:.3g}",
        ", ".join([f"{peer} {over}{theirs[CORES][peer]:.3g}", *missing]),
        f"{over}{ratio:,.1f}",
        f"{over}{alone:,.1f}",
        f"{job.target:g}" + f"; {job.alone:g}" * bool(job.alone) if job.target else "10 ms",
        verdict(ratio, job.target) + f"; {verdict(alone, job.alone)}" * bool(job.alone)
        if job.target
        else verdict(0.01, ours[CORES]),
        agreement if all(difference <= allowed for difference, allowed in checks) else f"**differs: {agreement}**",
    ], ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose name or data holds this text")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated data")
    parser.add_argument("--patience", type=float, default=90, help="seconds after which a peer is stopped")
    parser.add_argument("--peer-python", action="append", default=[], help="another interpreter to look for peers in")
    arguments = parser.parse_args()
    print("| job | data | seconds | fastest peer, seconds | ratio | on one thread | target | | answers differ by |")
    print("|---|---|--:|---|--:|--:|--:|---|--:|")
    ratios = {}
    for job in JOBS:
        if arguments.only in f"{job.family} {job.data}":
            row, ratio = measure(job, arguments)
            print(f"| {' | '.join(row)} |", flush=True)
            ratios.setdefault(job.family, []).append(ratio)
    for family, target in MEAN_TARGETS.items():
        if all(ratios.get(family, [None])):
            mean = statistics.geometric_mean(ratios[family])
            print(f"| {family} | geometric mean | | | {mean:,.1f} | | {target} | {verdict(mean, target)} | |")


if __name__ == "__main__":
    main()
