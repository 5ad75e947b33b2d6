"""Do the intervals of inference() cover? python -m benchmarks.coverage [INTERVALS]

Each method is run on fresh data (100 x 10, noise sd 1, estimated) until each of six scenarios has given its
share of the intervals. An interval's target is the coefficient of the true mean's projection on the chosen
columns. The p-values are judged where that target is zero because every true predictor was chosen.
"""

import itertools
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import statsmodels.api as sm

from regselect import select

from .problems import correlated, frame

METHODS = {
    "best, AIC": {"method": "best", "criterion": "aic"},
    "forward, BIC": {"method": "forward"},
    "backward, AIC": {"method": "backward", "criterion": "aic"},
    "hybrid, AIC": {"method": "hybrid", "criterion": "aic"},
    "lasso, AIC": {"method": "lasso", "criterion": "aic"},
    "forward, 5-fold": {"method": "forward", "cv": 5},
    "lasso, 5-fold": {"method": "lasso", "cv": 5},
}
SCENARIOS = list(itertools.product([0.0, 0.7], [0.0, 0.2, 1.0]))  # the correlation, and the three true slopes


def simulate(label, rho, slope, wanted):
    rng, rows = np.random.default_rng([list(METHODS).index(label), int(10 * rho), int(10 * slope)]), []
    while len(rows) < wanted:
        X = correlated(rng, 100, 10, rho)
        mean = slope * X[:, [0, 3, 6]].sum(axis=1)
        data = frame(X, mean + rng.standard_normal(100))
        fit = select("y ~ .", data, n_jobs=1, progress=False, **METHODS[label])
        if not fit.terms:
            continue
        chosen = sm.add_constant(data[fit.terms])
        target, ordinary = sm.OLS(mean, chosen).fit().params, sm.OLS(data["y"], chosen).fit()
        kinds = {
            "valid": fit.inference()[["p_value", "lower", "upper"]],
            "ordinary": pd.concat([ordinary.pvalues, ordinary.conf_int()], axis=1),
        }
        for name in fit.terms:
            row = {"label": label, "scenario": f"rho {rho}, slope {slope}"}
            for kind, table in kinds.items():
                p, lower, upper = table.loc[name]
                row[f"{kind} covers"], row[f"{kind} width"] = lower <= target[name] <= upper, upper - lower
                row[f"{kind} rejects"] = float(p < 0.05) if abs(target[name]) < 1e-10 else np.nan
            rows.append(row)
    return pd.DataFrame(rows)


def main(intervals):
    print("| method | intervals | cover | ordinary | true zeros | with p < 0.05 | ordinary | median width | ordinary |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    results = []
    with ProcessPoolExecutor() as pool:
        for label in METHODS:
            runs = [pool.submit(simulate, label, *scenario, intervals / len(SCENARIOS)) for scenario in SCENARIOS]
            results.append(rows := pd.concat(run.result() for run in runs))
            cells = [
                f"{len(rows):,}",
                *(f"{rows[f'{kind} covers'].mean():.1%}" for kind in ("valid", "ordinary")),
                f"{rows['valid rejects'].count():,}",
                *(f"{rows[f'{kind} rejects'].mean():.1%}" for kind in ("valid", "ordinary")),
                *(f"{rows[f'{kind} width'].median():.2f}" for kind in ("valid", "ordinary")),
            ]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
    print(pd.concat(results).groupby("scenario")[["valid covers", "ordinary covers"]].mean().round(3))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
