"""The benchmarks' data. Every frame has the response y."""

import itertools

import numpy as np
import pandas as pd


def frame(X, y):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]).assign(y=y)


def correlated(rng, n, p, rho):
    """Standard normal columns, with correlation rho^|i - j|."""
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    return X.T


def sparse(seed, n, p, rho=0.5, true=20, noise=1.0, latent=0):
    """`true` columns, placed at random, have a slope of one."""
    rng = np.random.default_rng([seed, n, p])
    X = correlated(rng, n, p, rho)
    if latent:
        X = X + rng.standard_normal((n, latent)) @ rng.standard_normal((latent, p))
    return frame(X, X[:, rng.permutation(p)[:true]].sum(axis=1) + noise * rng.standard_normal(n))


def outcomes(seed, n, p, family, rho=0.5, true=10, slope=0.5):
    """A binary or count response. `true` columns, placed at random, have slopes of alternating sign."""
    rng = np.random.default_rng([seed, n, p])
    X = correlated(rng, n, p, rho)
    linear = X[:, rng.permutation(p)[:true]] @ (slope * (-1.0) ** np.arange(true))
    if family == "poisson":
        return frame(X, rng.poisson(np.exp(0.4 * linear)) * 1.0)
    return frame(X, (rng.logistic(size=n) < linear) * 1.0)


def factors(seed, n, count, levels, true=10, noise=2.0):
    """Correlated factors, cut from normal columns."""
    rng = np.random.default_rng([seed, n, count])
    codes = (correlated(rng, n, count, 0.5).argsort(axis=0).argsort(axis=0) * levels) // n
    y = sum(rng.standard_normal(levels)[codes[:, j]] for j in rng.permutation(count)[:true])
    columns = {f"g{j}": pd.Categorical.from_codes(codes[:, j], list("abcdefghij"[:levels])) for j in range(count)}
    return pd.DataFrame(columns).assign(y=y + noise * rng.standard_normal(n))


def customers(seed, n, family="gaussian", levels=(2, 4, 7, 25), numbers=12):
    """Correlated numbers, and text factors whose levels are as unequal as real ones. A third of the terms matter."""
    rng = np.random.default_rng([seed, n, numbers])
    X = correlated(rng, n, numbers, 0.5)
    linear, columns = X[:, ::3] @ np.resize([0.4, -0.3], len(X.T[::3])), {}
    for j, count in enumerate(levels):
        shares = 1 / np.arange(1, count + 1)
        codes = rng.choice(count, n, p=shares / shares.sum())
        linear, columns[f"g{j}"] = linear + j % 2 * 0.4 * rng.standard_normal(count)[codes], codes.astype(str)
    draws = {
        "gaussian": lambda: linear + rng.standard_normal(n),
        "binomial": lambda: rng.logistic(size=n) < linear,
        "poisson": lambda: rng.poisson(np.exp(linear)),
        "negative_binomial": lambda: rng.poisson(np.exp(linear) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(linear) * rng.gamma(2, 0.5, n),
    }
    return frame(X, draws[family]() * 1.0).assign(**{name: np.char.add("level ", x) for name, x in columns.items()})


def many_levels(seed, levels, n, numbers=5):
    """Some numbers, and a factor g that matters, with at least one row of each level."""
    rng = np.random.default_rng([seed, levels, n])
    codes = rng.permutation(np.append(np.arange(levels), rng.integers(levels, size=n - levels)))
    data = sparse(seed, n, numbers, true=numbers // 2 + 1)
    return data.assign(g=pd.Categorical(codes), y=data["y"] + 2 * rng.standard_normal(levels)[codes])


def diabetes(columns):
    """Efron, Hastie, Johnstone and Tibshirani's quadratic model: 10 measurements, 9 squares and 45 products."""
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    squares = [X[:, j] ** 2 for j in range(10) if j != 1]  # column 1 is binary
    X = np.column_stack([X, *squares, *(X[:, i] * X[:, j] for i, j in itertools.combinations(range(10), 2))])
    return frame(((X - X.mean(axis=0)) / X.std(axis=0))[:, :columns], y)


def hitters():
    from regselect.datasets import load_hitters

    return load_hitters().dropna().rename(columns={"Salary": "y"})


def hitters_products():
    """Log salary, on the 19 standardised columns of Hitters and their 171 products."""
    players = hitters()
    X = pd.get_dummies(players.drop(columns="y"), drop_first=True).to_numpy(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    products = (X[:, i] * X[:, j] for i, j in itertools.combinations(range(19), 2))
    return frame(np.column_stack([X, *products]), np.log(players["y"].to_numpy()))
