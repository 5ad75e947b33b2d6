"""Every kernel, on sizes that are not whole vectors. CI also runs these as Python, where each index is checked."""

import itertools

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNet

from regselect import select
from regselect.design import table
from regselect.kernels import lanes
from regselect.kernels.jit import kernel
from regselect.linalg.moments import Moments
from regselect.linalg.standardised import Standardised
from regselect.linalg.terms import Terms
from regselect.methods.penalised import solver
from regselect.methods.penalised.newton import newton
from regselect.methods.penalised.penalty import Penalty
from regselect.methods.subset import branches

from ..families import oracles
from ..helpers import close, hierarchical, mixed, numeric, reference, tangled
from ..linalg.test_rank import Exact, clusters


@kernel
def dot_then_add(x, y, length):
    product = lanes.dot(x, 1, y, 2, length)
    lanes.axpy(2.0, x, 1, y, 2, length)
    return product


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 16, 23])
def test_vector_loops_touch_only_their_own_elements(length):
    x, y = np.arange(length + 1.0), np.arange(length + 3.0) ** 2
    expected = x[1:] @ y[2:-1], y + np.r_[0, 0, 2 * x[1:], 0]
    assert dot_then_add(x, y, length) == expected[0]
    assert np.array_equal(y, expected[1])


@pytest.mark.parametrize("p", [1, 17])
def test_rows_are_gathered_centred_and_subtracted(p, monkeypatch):
    frame = numeric(n=70, p=p).astype({"x0": "float32"})
    frame.loc[[3, 40], "y"] = np.nan
    whole = select("y ~ .", frame, cv=3, max_size=1)
    monkeypatch.setattr(table, "BLOCK_ROWS", 8)
    close(select("y ~ .", frame, cv=3, max_size=1).path["cv"], whole.path["cv"])
    close(whole.rss, reference(frame.dropna(), whole.terms).ssr)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"method": "backward"}, {"method": "hybrid", "start": "full"}])
def test_terms_enter_and_leave_the_factorisation(seed, options):
    frame, terms, include, weights = tangled(seed)
    for row in select("y ~ " + " + ".join(terms), frame, include=include, weights=weights, **options).path.itertuples():
        close(row.rss, reference(frame, row.terms, weights).ssr, 1e-7)
    frame = clusters(seed)
    for row in select("y ~ .", frame, **options).path.itertuples():
        close([row.model_size, row.rss], Exact(frame)(row.terms), 1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("enumeration", [0, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the lanes of columns that are gone hold inf and nan
def test_both_trees_find_the_best_subsets(seed, enumeration, monkeypatch):
    monkeypatch.setattr(branches, "CHEAP_ENUMERATION", enumeration)
    frame, terms, _, _ = tangled(seed)
    fits = sorted((x.df_model, x.ssr) for x in (reference(frame, subset) for subset in hierarchical(terms)))
    lowest = [next(group)[1] for _, group in itertools.groupby(fits, lambda fit: fit[0])]
    close(select("y ~ " + " + ".join(terms), frame, "best", criterion="aic").path["rss"], lowest, 1e-7)


@pytest.mark.parametrize(("n", "p"), [(60, 19), (12, 21)])
def test_the_active_set_method_matches_coordinate_descent(n, p):
    frame = numeric(n=n, p=p, true=9)
    fit = select("y ~ .", frame, "elastic_net", penalty=[1, 0.1, 0.01], standardize=False, cv=2)
    expected = ElasticNet(0.01, tol=1e-13, max_iter=10**6).fit(frame.drop(columns="y"), frame["y"])
    close(fit.coef_path.iloc[-1, 1:], expected.coef_, 1e-6, 1e-8)


@pytest.mark.parametrize("widths", [[1] * 9, [3, 1, 5]])
def test_the_kernels_and_newtons_method_honour_the_same_weights(widths):
    Z, starts = numeric(n=50, p=9, true=9).to_numpy(copy=True), np.cumsum([0, *widths])
    for first, stop in itertools.pairwise(starts):
        Z[:, first:stop] = np.linalg.qr(Z[:, first:stop])[0]
    moments, free = Moments.of_rows(Z, None, np.arange(50), False), np.zeros(9, dtype=bool)
    scaled = Standardised(moments, Terms([""] * 9, np.arange(10), np.empty((0, 2), int), free, False), True)
    penalty = Penalty.on_groups(starts, np.linspace(0.3, 3, len(widths)))
    solution, b = solver.solve(scaled, penalty, np.array([0.2, 0.05]), np.zeros(2)), np.zeros(9)
    b[solution.used] = solution.coefs[-1]
    close(b, newton(scaled.X, scaled.y, penalty, 0.05, 0.0, np.zeros(9), np.full(9, 1e-12)), 1e-7, 1e-9)


def test_the_relaxed_lasso_at_zero_is_least_squares():
    fit = select("y ~ x0 + x1 + x2", mixed(), "relaxed_lasso", penalty=0.1, gamma=0)
    close(fit.rss, reference(mixed(), fit.terms).ssr)


@pytest.mark.parametrize(("n", "p"), [(60, 11), (9, 21)])
def test_partial_least_squares_matches_scikit_learn(n, p):
    frame = numeric(n=n, p=p)
    X = frame.drop(columns="y")
    expected = PLSRegression(3).fit(X, frame["y"]).predict(X).ravel()
    close(select("y ~ .", frame, "pls", max_size=3, cv=2).choose(size=3).fittedvalues, expected)


@pytest.mark.filterwarnings("ignore::regselect.SelectionWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("terms", ["x0 x1 x2 h x0:x1 x0:x2 x1:x2 x2:h", "x0 x1 g h x0:g"])
def test_local_search_and_the_fits_of_an_average_find_every_subset(terms):
    frame, formula = mixed(), "y ~ " + terms.replace(" ", " + ")
    every = select(formula, frame, "average", delta=None).path
    close(np.sort(every["rss"]), sorted(reference(frame, subset).ssr for subset in hierarchical(terms.split())))
    close(select(formula, frame, "best", time_limit=0).path["rss"], every.groupby("model_size")["rss"].min())


@kernel
def powers_and_logarithms(x, out):
    for i in range(0, len(x), lanes.LANES):
        power = lanes.exp(lanes.load(x, i))
        lanes.store(out[0], i, power)
        lanes.store(out[1], i, lanes.log1p(power))


def test_vector_powers_and_logarithms_have_every_digit():
    x, out = np.append(-np.geomspace(1e-9, 300, 400), np.geomspace(1e-9, 300, 400)), np.empty((2, 800))
    powers_and_logarithms(x, out)
    close(out[0], np.exp(x), 1e-15)
    close(out[1, :400], np.log1p(np.exp(x[:400])), 1e-15)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", oracles.FAMILIES)
def test_likelihoods_are_searched_and_reweighted(family):
    frame, terms = oracles.outcomes(family, n=45), ["x0", "g", "x1"]
    shared = {"family": oracles.option(family), "weights": "w"}
    fit = select(oracles.formula(terms), frame, "best", **shared)
    close(fit.path["llf"][1], max(oracles.reference(frame, [x], family).llf for x in ("x0", "x1")))
    for method in ("elastic_net", "group_lasso"):
        shrunk = select(oracles.formula(terms), frame, method, penalty=0, **shared)
        close(shrunk.llf, fit.path["llf"].iloc[-1])
