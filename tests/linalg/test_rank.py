"""Aliased and nearly dependent columns, against exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from regselect import select
from regselect.methods.subset import branches

from ..helpers import close, exact_least_squares


def clusters(seed, n=60):
    """Whole numbers in shuffled columns: several nearly dependent clusters, and some exact dependencies."""
    rng = np.random.default_rng(seed)

    def draw(size=1000):
        return rng.integers(-size, size, n) * 1.0

    def twins():
        base, gap = draw() * 10.0 ** rng.integers(2, 9), draw(10)
        return [base, base + gap], gap

    def powers():
        u = draw(6)
        return [(u + 10.0 ** rng.integers(1, 4)) ** k for k in (1, 2, 3)], u**3

    columns, y = [], draw(3)
    for _ in range(3):
        cluster, hidden = twins() if rng.random() < 0.7 or len(columns) > 4 else powers()
        columns, y = columns + cluster, y + np.round(rng.integers(0, 9) * hidden / hidden.std())
    if seed % 2:
        columns.append([columns[0] - columns[1], columns[-1].copy(), 3 * columns[2]][seed % 3])
    return pd.DataFrame(np.column_stack(columns)[:, rng.permutation(len(columns))]).add_prefix("x").assign(y=y)


class Exact:
    """The rank and RSS of any set of columns, in rational arithmetic."""

    def __init__(self, frame):
        values = frame.assign(one=1).astype("int64").astype(object)
        self.products = values.T.dot(values).map(Fraction)

    def __call__(self, terms):
        names = ["one", *terms, "y"]
        A, rank = self.products.loc[names, names].to_numpy(), -1
        for _ in names[:-1]:
            rank += A[0, 0] != 0
            A = A[1:, 1:] - (np.outer(A[1:, 0], A[0, 1:]) / A[0, 0] if A[0, 0] else 0)
        return rank, float(A[0, 0])


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    "options", [{}, {"method": "backward"}, {"method": "hybrid", "start": "full"}, {"method": "hybrid"}]
)
def test_every_step_has_the_exact_rank_and_rss_and_no_better_move(seed, options):
    frame = clusters(seed)
    exact, path = Exact(frame), select("y ~ .", frame, criterion="aic", **options).path
    for row in path.itertuples():
        close([row.model_size, row.rss], exact(row.terms), 1e-4)
    if options.get("method") != "hybrid":
        assert path["model_size"].max() == exact(frame.columns[:-1])[0]
    if options.get("method") == "backward":
        for before, after in itertools.pairwise(path.itertuples()):
            assert after.rss < 1.0001 * min(exact(set(before.terms) - {x})[1] for x in before.terms)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("enumeration", [0, np.inf])
def test_best_subsets_are_those_of_exact_arithmetic(seed, enumeration, monkeypatch):
    monkeypatch.setattr(branches, "CHEAP_ENUMERATION", enumeration)
    frame, lowest = clusters(seed), {}
    exact, names, include = Exact(frame), list(frame.columns[:-1]), ["x0", "x1"] * (seed % 3 == 0)
    for picked in itertools.product([False, True], repeat=len(names) - len(include)):
        rank, rss = exact([*include, *itertools.compress(names[len(include) :], picked)])
        lowest[rank] = min(rss, lowest.get(rank, np.inf))
    path = select("y ~ .", frame, "best", include=include).path
    close(path["rss"], [lowest[rank] for rank in sorted(lowest)], 1e-4)
    assert path["proven"].all()


@pytest.mark.parametrize("method", ["best", "backward"])
def test_two_raw_polynomials_are_fitted_together(method):
    rng = np.random.default_rng(0)
    u, v = rng.integers(-5, 6, 200), rng.standard_normal(200)
    X = np.column_stack([*((2015.0 + u) ** k for k in (1, 2, 3, 4)), *((40.7 + v / 20) ** k for k in (1, 2, 3))])
    y = (u / 3) ** 4 + v**3 + rng.standard_normal(200)
    close(select("y ~ .", pd.DataFrame(X).assign(y=y), method).rss, exact_least_squares(X, y)[1], 1e-5)


@pytest.mark.parametrize("digits", [8, 10, 11])
@pytest.mark.parametrize("method", ["best", "backward", "ridge"])
def test_a_rounded_copy_hides_no_other_column(method, digits):
    a, start, gap, noise = np.random.default_rng(0).standard_normal((4, 100))
    frame = pd.DataFrame({"a": a, "copy": a.round(digits), "start": start, "end": start + gap / 1000})
    fit = select("y ~ .", frame.assign(y=a + 3 * gap + noise / 10), method, include=["a", "copy"])
    assert fit.rss < 2


def test_a_note_names_only_the_columns_of_a_dependency():
    a, b, c, y = np.random.default_rng(0).standard_normal((4, 50))
    frame = pd.DataFrame({"a": a, "copy": a.round(10), "b": b, "c": c, "total": b + c, "y": y})
    assert select("y ~ .", frame).notes == ["total is an exact linear function of b, c, and adds nothing beside that."]


def test_slopes_far_from_zero_keep_their_digits():
    a, b, noise = np.random.default_rng(0).standard_normal((3, 100))
    X, y = np.column_stack([1e9 + a, 1e9 + a + 1e-4 * b]), a + b + noise
    close(select("y ~ .", pd.DataFrame(X).assign(y=y), include=".").params, exact_least_squares(X, y)[0], 1e-9)
