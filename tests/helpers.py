"""Data, and oracles that share no code with the package."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
import statsmodels.formula.api as smf

SUBSET = ["best", "forward", "backward", "hybrid"]
SPARSE = ["lasso", "elastic_net", "group_lasso", "relaxed_lasso"]
METHODS = [*SUBSET, *SPARSE, "ridge", "pcr", "pls"]


def close(actual, expected, rtol=1e-8, atol=0.0):
    """NumPy's own check passes on arrays that are empty or all NaN, which would hide a result that is missing."""
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    assert not np.isnan(actual).all() and not np.isnan(expected).all(), "there is nothing to compare"
    np.testing.assert_allclose(actual, expected, rtol, atol)


def same_fit(a, b, rtol=1e-8):
    assert a.terms == b.terms
    assert list(a.params.index) == list(b.params.index)
    assert a.nobs == b.nobs
    close(a.params, b.params, rtol, rtol * 1e-3 * b.params.abs().max())
    close(a.rss, b.rss, rtol)


def numeric(seed=0, n=80, p=6, rho=0.4, true=3, noise=1.0):
    """Columns x0, x1, ... with a common factor, and a response y that the first few explain."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    y = X[:, :true] @ (2.0 * (-0.7) ** np.arange(min(true, p))) + noise * rng.standard_normal(n)
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(p)]).assign(y=y)


def mixed(seed=0, n=90):
    """Three numbers and two factors, of three and two levels."""
    rng = np.random.default_rng([seed, 1])
    frame = numeric(seed, n, 3, true=2).assign(g=rng.choice(list("abc"), n), h=rng.choice(["no", "yes"], n))
    return frame.assign(y=frame["y"] + 2.5 * (frame["g"] == "b"))


def tangled(seed):
    """A small problem with some of: factors, interactions, empty cells, aliases, near-collinearity and weights."""
    rng = np.random.default_rng([seed, 2])
    frame = mixed(seed, int(rng.integers(35, 70)))
    n = len(frame)
    frame["total"] = frame["x0"] + frame["x1"] + frame["x2"]
    frame["twin"] = frame["x0"] + 10.0 ** rng.integers(-6, -1) * rng.standard_normal(n)
    frame["is_b"] = (frame["g"] == "b") * 1.0
    frame["k"] = np.where(frame["g"] == "a", "p", rng.choice(["q", "r"], n))
    if rng.random() < 0.4:
        frame.loc[frame["g"] == "c", "h"] = "no"
    frame["y"] += rng.normal() * frame["total"] + rng.normal() * frame["x1"] * (frame["g"] == "c")
    extras = [["total"], ["twin"], ["is_b"], ["k"], ["h", "g:h"], ["x1:g"], ["x0:x2"]]
    terms = ["x0", "x1", "x2", "g", *itertools.chain(*(extras[i] for i in sorted(rng.permutation(7)[:3])))]
    include = [str(rng.choice(terms[:4]))] if rng.random() < 0.3 else []
    return frame, terms, include, rng.uniform(0.3, 3, n) if rng.random() < 0.4 else None


def reference(frame, terms, weights=None):
    """statsmodels' fit of y on the terms, with aliased columns removed."""
    X = np.asarray(patsy.dmatrix(" + ".join(["1", *terms]), frame))
    U, singular, _ = np.linalg.svd(X, full_matrices=False)
    basis = U[:, singular > 1e-11 * singular[0]]
    return sm.WLS(frame["y"].to_numpy(), basis, 1.0 if weights is None else weights, hasconst=True).fit()


def hierarchical(terms, include=()):
    """Every subset of the terms that has `include`, and the margins of its interactions."""
    for size in range(len(terms) + 1):
        for subset in itertools.combinations(terms, size):
            margins = {part for term in subset for part in term.split(":") if part in terms}
            if margins <= set(subset) and set(include) <= set(subset):
                yield subset


def refitted(fit, frame, **names):
    """statsmodels' own fit of `fit.formula`, on the rows that were used."""
    scope = patsy.EvalEnvironment([{"np": np, **names}])
    return smf.ols(fit.formula, frame.loc[fit.resid.index], eval_env=scope).fit()


def exact_least_squares(X, y):
    """The intercept, slopes and RSS, in rational arithmetic."""
    rows = [[Fraction(1), *map(Fraction, x), Fraction(v)] for x, v in zip(np.asarray(X).tolist(), list(y))]
    k = len(rows[0])
    A = [[sum(row[i] * row[j] for row in rows) for j in range(k)] for i in range(k)]
    for i, other in itertools.product(range(k - 1), range(k)):
        if other != i:
            ratio = A[other][i] / A[i][i]
            A[other] = [a - ratio * b for a, b in zip(A[other], A[i])]
    return [float(A[i][-1] / A[i][i]) for i in range(k - 1)], float(A[-1][-1])
