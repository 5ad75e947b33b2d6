"""Do the intervals cover? python -m benchmarks.coverage [--intervals N] [--only TEXT]

Each set-up is run on fresh data until each of six scenarios has given its share of the intervals. An interval's
target is the coefficient of the true mean's projection on the chosen columns. The p-values are judged where that
target is zero because every true predictor was chosen.
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm

from regselect import select

from .problems import correlated, frame

FORWARD = {"method": "forward", "criterion": "aic"}
# The options, the rows and columns, and the errors.
SETUPS = {
    "best, AIC": ({"method": "best", "criterion": "aic"}, 100, 10, "normal"),
    "forward, BIC": ({"method": "forward"}, 100, 10, "normal"),
    "backward, AIC": ({"method": "backward", "criterion": "aic"}, 100, 10, "normal"),
    "hybrid, AIC": ({"method": "hybrid", "criterion": "aic"}, 100, 10, "normal"),
    "lasso, AIC": ({"method": "lasso", "criterion": "aic"}, 100, 10, "normal"),
    "forward, 5-fold": ({"method": "forward", "cv": 5}, 100, 10, "normal"),
    "lasso, 5-fold": ({"method": "lasso", "cv": 5}, 100, 10, "normal"),
    "unequal variances, 200 x 6": (FORWARD, 200, 6, "unequal"),
    "80 clusters of 5, 400 x 6": (FORWARD, 400, 6, "clustered"),
    "10 clusters of 20, 200 x 4": (FORWARD, 200, 4, "few clusters"),
    "20 unequal clusters, 400 x 6": (FORWARD, 400, 6, "unequal clusters"),
    "heavy tails (t, 3 df), 100 x 10": (FORWARD, 100, 10, "heavy"),
    "14 x 6": (FORWARD, 14, 6, "normal"),
}
CLUSTERS = {"clustered": 80, "few clusters": 10, "unequal clusters": 20}
SCENARIOS = list(itertools.product([0.0, 0.7], [0.0, 0.2, 1.0]))  # the correlation, and the three true slopes


def draw(rng, n, p, rho, errors):
    """The columns, the noise, and any groups."""
    X, noise = correlated(rng, n, p, rho), rng.standard_normal(n)
    if errors in CLUSTERS:  # half of each variance is the cluster's
        count = CLUSTERS[errors]
        groups = np.arange(n) * count // n
        if errors == "unequal clusters":  # two rows each, and the rest in lognormal shares
            shares = rng.lognormal(0, 1.2, count)
            groups = np.repeat(np.arange(count), 2 + rng.multinomial(n - 2 * count, shares / shares.sum()))
        shared = correlated(rng, count, p, rho)[groups], rng.standard_normal(count)[groups]
        return (X + shared[0]) / 2**0.5, (noise + shared[1]) / 2**0.5, groups
    if errors == "unequal":
        noise *= np.square(X).mean(axis=1)
    return X, rng.standard_t(3, n) / 3**0.5 if errors == "heavy" else noise, None


def simulate(label, rho, slope, wanted):
    rng, rows = np.random.default_rng([list(SETUPS).index(label), int(10 * rho), int(10 * slope)]), []
    options, n, p, errors = SETUPS[label]
    while len(rows) < wanted:
        X, noise, groups = draw(rng, n, p, rho, errors)
        mean = slope * X[:, [0, p // 3, 2 * p // 3]].sum(axis=1)
        data = frame(X, mean + noise)
        fit = select("y ~ .", data, groups=groups, n_jobs=1, progress=False, **options)
        if not fit.terms:
            continue
        chosen = sm.add_constant(data[fit.terms])
        target, ordinary = sm.OLS(mean, chosen).fit().params, sm.OLS(data["y"], chosen).fit()
        kinds = {"default": fit.inference(), "ordinary": pd.concat([ordinary.pvalues, ordinary.conf_int()], axis=1)}
        if options["method"] == "forward" and "cv" not in options:  # the others take too long to do twice
            kinds["nonrobust"] = fit.inference(cov="nonrobust")
        for name in fit.terms:
            row = {}
            for kind, table in kinds.items():
                p_value, lower, upper = table.loc[name] if kind == "ordinary" else table.loc[name, "p_value":"upper"]
                row[f"{kind} covers"], row[f"{kind} width"] = lower <= target[name] <= upper, upper - lower
                row[f"{kind} rejects"] = float(p_value < 0.05) if abs(target[name]) < 1e-10 else np.nan
            rows.append(row)
    return pd.DataFrame(rows)


def conditional(pool, intervals, only):
    if not (labels := [label for label in SETUPS if only in f"conditional {label}"]):
        return
    print("| set-up | cover | nonrobust | ordinary | zeros with p < 0.05 | ordinary | width | nonrobust | ordinary |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for label in labels:
        runs = [pool.submit(simulate, label, *scenario, intervals / len(SCENARIOS)) for scenario in SCENARIOS]
        rows, kinds = pd.concat(run.result() for run in runs), ("default", "nonrobust", "ordinary")
        cells = [
            *(f"{rows[f'{kind} covers'].mean():.1%}" if f"{kind} covers" in rows else "" for kind in kinds),
            *(f"{rows[f'{kind} rejects'].mean():.1%}" for kind in kinds[::2]),
            *(f"{rows[f'{kind} width'].median():.2f}" if f"{kind} width" in rows else "" for kind in kinds),
        ]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def strong_confounders(rng, p):
    """Five confounders are strong for the treatment, and weak for the response."""
    X = correlated(rng, 200, p, 0.5)
    confounding = X[:, :15:3].sum(axis=1)
    treatment = confounding + rng.standard_normal(200)
    return frame(X, 0.5 * treatment + 0.12 * confounding + rng.standard_normal(200)).assign(d=treatment), {}, 0.5


def weak_confounders(rng):
    """Ten confounders are each too weak for a strict rule to keep, and the errors have heavy tails."""
    X = rng.standard_normal((1000, 20))
    confounding = X[:, :10].sum(axis=1)
    treatment = 0.1 * confounding + rng.standard_t(3, 1000)
    return frame(X, 0.15 * confounding + rng.standard_t(3, 1000)).assign(d=treatment), {}, 0.0


def panel(rng):
    """One confounder acts within 40 groups, whose own effects hide it between them."""
    groups = np.repeat(np.arange(40), 10)
    X, unit = rng.standard_normal((400, 5)), rng.standard_normal(40)[groups]
    treatment = X[:, 0] + rng.standard_normal(400)
    response = X[:, 0] + rng.standard_normal(400)
    X[:, 0] += 2 * unit
    data = frame(X, response).assign(d=treatment, g=pd.Categorical(groups))
    return data, {"include": ["d", "g"], "groups": groups}, 0.0


def few_clusters(rng):
    """The treatment is given to whole groups, of very unequal sizes, and so is the confounder."""
    groups = np.repeat(np.arange(20), np.maximum(10 * rng.lognormal(0, 1.2, 20), 2).astype(int))
    X = rng.standard_normal((len(groups), 5))
    X[:, 0] = rng.standard_normal(20)[groups]
    treatment = X[:, 0] + rng.standard_normal(20)[groups]
    noise = rng.standard_normal(20)[groups] + rng.standard_normal(len(groups))
    return frame(X, 0.3 * X[:, 0] + noise).assign(d=treatment), {"groups": groups}, 0.0


# Each gives a frame, the options that it needs, and the treatment's true effect.
CONFOUNDED = {
    "five strong confounders, 200 x 50": partial(strong_confounders, p=50),
    "five strong confounders, 200 x 300": partial(strong_confounders, p=300),
    "ten weak confounders, 1,000 x 20": weak_confounders,
    "fixed effects and 40 clusters, 400 x 5": panel,
    "20 unequal clusters, treated whole": few_clusters,
}


def treated(method, label, seed):
    data, options, effect = CONFOUNDED[label](np.random.default_rng([seed, list(CONFOUNDED).index(label)]))
    fit = select("y ~ .", data, method, n_jobs=1, progress=False, **{"include": "d"} | options)
    chosen = pd.get_dummies(data[fit.terms], drop_first=True, dtype=float)
    ordinary = sm.OLS(data["y"], sm.add_constant(chosen)).fit().conf_int().loc["d"]
    double = fit.inference(how="double", terms="d").loc["d", "lower":"upper"]
    return [low <= effect <= high for low, high in (double, ordinary)]


def predicted(method, n, p, seed):
    rng = np.random.default_rng([seed, n, p])
    X = correlated(rng, n + 500, p, 0.7)
    data = frame(X, X[:, :15:3].sum(axis=1) + 2 * rng.exponential(size=n + 500))
    table = select("y ~ .", data[:n], method, n_jobs=1, progress=False).predict(data[n:], "prediction")
    return data["y"][n:].between(table["lower"], table["upper"]).mean()


def others(pool, runs, only):
    if only in "double selection":
        print("\n| double selection | forward | ordinary | lasso | ordinary |\n|---|--:|--:|--:|--:|")
        for label in CONFOUNDED:
            shares = [
                pool.map(treated, [method] * runs, [label] * runs, range(runs)) for method in ("forward", "lasso")
            ]
            cells = (f"{share:.1%}" for hits in shares for share in np.mean(list(hits), axis=0))
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
    if only in "prediction":
        print("\n| new rows within the prediction interval | 200 x 20 | 60 x 200 |\n|---|--:|--:|")
        for method in ("forward", "ridge", "lasso", "elastic_net", "mcp", "pcr", "pls"):
            shares = [
                pool.map(predicted, [method] * 100, [n] * 100, [p] * 100, range(100)) for n, p in [(200, 20), (60, 200)]
            ]
            print(f"| {method} | {' | '.join(f'{np.mean(list(share)):.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--intervals", type=int, default=1500, help="for each set-up")
    parser.add_argument("--only", default="", help='a set-up, "conditional", "double" or "prediction"')
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with ProcessPoolExecutor() as pool:
        conditional(pool, arguments.intervals, arguments.only)
        others(pool, arguments.intervals // 3, arguments.only)
