"""Best subset where a proof is slow or out of reach, and prints the tables of docs/speed.md.

python -m benchmarks.beyond_proof [--seed N]
"""

import argparse
import time
import warnings

import numpy as np

from regselect import SelectionWarning, select

from .problems import diabetes, factors, hitters, hitters_products, sparse


def call(frame, method="best", formula="y ~ .", **options):
    began = time.perf_counter()
    fit = select(formula, frame, method, progress=False, **options)
    return fit, time.perf_counter() - began


def lowest(fit):
    return fit.path.groupby("model_size")["rss"].min()


def abess_rss(frame, sizes):
    from abess import LinearRegression

    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    chosen = (LinearRegression(support_size=[size]).fit(X, y).coef_ != 0 for size in sizes)
    designs = (np.column_stack([np.ones(len(y)), X[:, columns]]) for columns in chosen)
    return np.array([np.sum((y - Z @ np.linalg.lstsq(Z, y, rcond=None)[0]) ** 2) for Z in designs])


def against_peers(seed):
    print("| data | seconds | forward's RSS, most above ours | abess's, least and most above ours |\n|---|--:|--:|--:|")
    problems = {"Hitters and its products, 263 x 190": hitters_products(), "diabetes, 442 x 64": diabetes(64)}
    for n, p, rho, latent in [
        *[(100, 1000, 0.5, 0), (100, 1000, 0.9, 0), (200, 5000, 0.5, 0), (80, 300, 0, 5), (150, 150, 0.95, 0)],
        *[(500, 200, 0.8, 0), (300, 500, 0, 10), (1000, 1000, 0.7, 0), (5000, 300, 0.99, 0)],
    ]:
        name = f"{n:,} x {p:,}, " + (f"{latent} latent factors" if latent else f"AR({rho})")
        problems[name] = sparse(seed, n, p, rho, true=10, noise=2, latent=latent)
    for name, frame in problems.items():
        fit, seconds = call(frame, all_sizes=True, max_size=30, time_limit=3)
        ours, forward = lowest(fit)[1:], lowest(call(frame, "forward", max_size=30)[0])[1:]
        try:
            excess = abess_rss(frame, ours.index) / ours - 1
            theirs = f"{excess.min():z.1%} to {excess.max():.0%}"
        except ImportError:
            theirs = "missing"
        print(f"| {name} | {seconds:.1f} | {(forward / ours).max() - 1:.0%} | {theirs} |", flush=True)


def against_proofs(seed):
    print("\n| data | proof, seconds | local search, seconds | sizes at the optimum |\n|---|--:|--:|--:|")
    for name, frame in {
        "diabetes, 442 x 64": diabetes(64),
        "500 x 74, AR(0.5), pure noise": sparse(seed, 500, 74, true=0),
        "300 x 76, AR(0.9), 15 true": sparse(seed, 300, 76, rho=0.9, true=15, noise=3),
        "600 rows, 54 three-level factors": factors(seed, 600, 54, 3, true=5, noise=4),
    }.items():
        (proven, slow), (found, quick) = (call(frame, all_sizes=True, time_limit=limit) for limit in (None, 0))
        share = np.mean(lowest(found) <= lowest(proven) * (1 + 1e-9))
        print(f"| {name} | {slow:.0f} | {quick:.2f} | {share:.0%} |", flush=True)


def with_defaults(seed):
    print("\n| with defaults | seconds |\n|---|--:|")
    for name, seconds in {
        "best, `log(Salary) ~ .^2` on Hitters": call(hitters(), formula="log(y) ~ .^2")[1],
        "best, 100 x 1,000": call(sparse(seed, 100, 1000, true=5))[1],
        "best, 5,000 x 1,000": call(sparse(seed, 5000, 1000, noise=3))[1],
        "average, 500 x 50": call(sparse(seed, 500, 50, true=8, noise=3), "average")[1],
    }.items():
        print(f"| {name} | {seconds:.2g} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=7, help="of the simulated data")
    warnings.simplefilter("ignore", SelectionWarning)
    for small in (sparse(0, 50, 20), sparse(0, 20, 25), factors(0, 200, 8, 3)):  # so that nothing timed has to compile
        call(small, time_limit=0), call(small, max_size=2), call(small, "average", max_size=8)
    for table in (against_peers, against_proofs, with_defaults):
        table(parser.parse_args().seed)
