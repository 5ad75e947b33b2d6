"""The routes that only large problems take give the answers of the plain ones."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import ElasticNet, Ridge
from statsmodels.regression.linear_model import OLS, RegressionModel

from regselect import select
from regselect.linalg import Moments, MostlyZero, cholesky, cross, eigen, panels, product, qr, terms, tiles
from regselect.linalg.eigen import eigen_along
from regselect.models import fitting
from regselect.runtime import jobs

from ..helpers import SUBSET, close, numeric, reference, same_fit, tangled
from ..models.test_fitting import shifted, tamper


def with_levels(levels=300, n=900, seed=0):
    """Some levels have one row, so folds lack them."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.append(np.arange(levels), rng.integers(levels, size=n - levels)))
    frame = numeric(seed, n, 4).assign(g=pd.Categorical(codes), w=rng.uniform(0.5, 2, n))
    return frame.assign(y=frame["y"] + 4 * rng.standard_normal(levels)[codes])


def test_tiles_give_numpys_answers_and_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr(tiles, "WORTHWHILE", 1)
    A, found = np.random.default_rng(0).standard_normal((700, 530)), []
    G = A.T @ A
    for threads in (1, 3):
        with jobs.job(threads):
            found.append([cross(A), product(A, G), product(G, A.T), cholesky(G.copy()), *eigen(G)])
    assert all(map(np.array_equal, *found))
    values, vectors = found[0][4:]
    for ours, expected in zip(
        [*found[0][:4], vectors * values @ vectors.T], [G, A @ G, G @ A.T, np.linalg.cholesky(G).T, G]
    ):
        close(ours, expected, 0, 1e-9)
    assert cholesky(G - 2 * values[0] * np.eye(530)) is None


def test_a_few_axes_hold_every_ridge_solution():
    A = np.random.default_rng(0).standard_normal((3000, 200))
    G, c = A.T @ A, A[0]
    values, vectors = eigen_along(G, c, 50)
    for alpha in (0, 1, 1e4):
        close(vectors @ (c @ vectors / (values + alpha)), np.linalg.solve(G + alpha * np.eye(200), c), 0, 1e-14)
    assert eigen_along(G, c, 5) is None


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("heaviest", [1, 1e9])
def test_sparse_columns_give_the_cross_products_of_dense_ones(centred, heaviest):
    frame = with_levels()
    Z, w = pd.get_dummies(frame.drop(columns="w")).to_numpy(float) + 1e6 * np.eye(305)[0], frame["w"].to_numpy().copy()
    Z, rows, w[100] = np.ascontiguousarray(Z), np.arange(100, 900), heaviest
    sparse = MostlyZero.find(Z)
    assert sparse.dense.tolist() == [0, 1, 2, 3, 4]
    moments, mean = Moments.of_rows(Z, w, rows, centred, sparse), np.average(Z[rows], 0, w[rows]) * centred
    expected = (Z[rows] - mean).T * w[rows] @ (Z[rows] - mean)
    close(moments.mean, mean, 1e-12, 1e-15)
    assert (np.abs(moments.gram - expected) <= 1e-8 * np.sqrt(np.outer(*[expected.diagonal()] * 2))).all()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(
    "options", [{}, {"method": "backward"}, {"method": "hybrid", "start": "full"}, {"method": "average"}]
)
def test_panels_and_trials_walk_as_the_kernel_does(seed, options, monkeypatch):
    frame, names, include, weights = tangled(seed)

    def path():
        return select("y ~ " + " + ".join(names), frame, include=include, weights=weights, **options).path

    expected = path()
    monkeypatch.setattr(qr, "PANELS_TO_ADD", 1)
    monkeypatch.setattr(terms, "WIDE", 1)
    monkeypatch.setattr(panels, "PANEL", 3 + seed % 5)
    monkeypatch.setattr(panels, "FEW", 1 + seed % 2)
    found = path()
    assert found[["terms", "model_size"]].equals(expected[["terms", "model_size"]])
    close(found["rss"], expected["rss"], 1e-7)


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("options", [{}, {"include": "x3 + x0:x1"}, {"max_size": 8}, {"cv": 3}])
def test_a_walk_on_cross_products_is_the_same_walk(method, options, monkeypatch):
    frame = numeric(n=120, p=5)
    expected = select("y ~ .^2", frame, method, **options)
    monkeypatch.setattr(qr, "PANELS_TO_WALK", 1)
    monkeypatch.setattr(panels, "PANEL", 4)
    found = select("y ~ .^2", frame, method, **options)
    assert found.path["terms"].equals(expected.path["terms"])
    close(found.path.select_dtypes(float), expected.path.select_dtypes(float), 1e-8, 1e-13)
    close(found.coef_path, expected.coef_path, 1e-7, 1e-10)


@pytest.mark.parametrize("method", SUBSET)
def test_a_factor_of_many_levels_gets_the_fit_of_statsmodels(method, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_COLUMNS", 100)
    frame = with_levels(seed=1)
    fit = select("y ~ .", frame, method, weights="w")
    expected = sm.WLS.from_formula(fit.formula, frame, weights=frame["w"]).fit()
    assert "g" in fit.terms
    close(fit.params, expected.params[fit.params.index], 1e-7, 1e-9)
    close([fit.rss, fit.llf], [expected.ssr, expected.llf])
    close(fit.predict(frame[:5], "confidence").iloc[:, 1:], expected.get_prediction(frame[:5]).conf_int())
    close(fit.path["rss"].iloc[2], reference(frame, fit.path["terms"].iloc[2], frame["w"]).ssr)


@pytest.mark.parametrize(
    ("method", "kind", "name"),
    [("forward", RegressionModel, "fit"), ("lasso", OLS, "fit_regularized"), ("ridge", OLS, "fit_regularized")],
)
def test_every_panel_of_a_wide_model_is_read_from_statsmodels(method, kind, name, monkeypatch):
    frame, options = numeric(p=12), {"include": "."} if method == "forward" else {"penalty": 1e-4}
    whole = select("y ~ .", frame, method, **options)
    monkeypatch.setattr(fitting, "MOST_COLUMNS", 5)
    monkeypatch.setattr(fitting, "PANEL", 4)
    same_fit(select("y ~ .", frame, method, **options), whole, 1e-7)
    models = tamper(monkeypatch, kind, name, shifted(1e-9))
    moved = (select("y ~ .", frame, method, **options).params - whole.params)[1:].to_numpy().reshape(3, 4)
    assert [model.exog.shape[1] for model in models] == [4, 4, 4]
    assert (np.abs(moved[:, 1:]) > 1e-10).all()


@pytest.mark.parametrize("method", ["forward", "ridge", "lasso", "group_lasso", "pls"])
def test_folds_that_lack_levels_agree_with_the_dense_route_on_any_threads(method, monkeypatch):
    frame, options = with_levels(), {"weights": "w", "cv": 3}
    fit, alone = (select("y ~ .", frame, method, n_jobs=threads, **options) for threads in (3, 1))
    assert fit.path.equals(alone.path)
    monkeypatch.setattr(MostlyZero, "find", lambda Z: None)
    monkeypatch.setattr("regselect.design.builder.MANY", 10**6)
    monkeypatch.setattr("regselect.linalg.levels.MANY", 10**6)
    monkeypatch.setattr("regselect.methods.penalised.group.WIDE", 10**6)
    monkeypatch.setattr("regselect.linalg.standardised.eigen_along", lambda *arguments: None)
    monkeypatch.setattr(terms, "WIDE", 10**6)
    dense = select("y ~ .", frame, method, **options)
    same_fit(fit, dense, 1e-6)
    close(fit.cv, dense.cv, 1e-5)


@pytest.mark.parametrize(
    ("method", "n", "p"), [("ridge", 4000, 220), ("elastic_net", 1000, 220), ("elastic_net", 60, 4500)]
)
def test_large_folds_have_the_errors_of_scikit_learn(method, n, p):
    frame, labels = numeric(n=n, p=p, rho=0.1), np.arange(n) % 5
    fit, X, y, errors = select("y ~ .", frame, method, cv=labels), frame.to_numpy()[:, :-1], frame["y"].to_numpy(), []
    for train in labels != np.arange(5)[:, None]:
        Z = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        model = (
            Ridge(fit.penalty * train.sum())
            if method == "ridge"
            else ElasticNet(fit.penalty, tol=1e-10, max_iter=10**5)
        )
        errors.append(np.mean((model.fit(Z[train], y[train]).predict(Z[~train]) - y[~train]) ** 2))
    close(fit.cv, np.mean(errors), 1e-9 if method == "ridge" else 1e-5)


def test_a_large_fold_that_fits_almost_exactly_is_solved_tightly():
    frame = numeric(n=5000, p=42, rho=0.9999, noise=1e-4).assign(g=np.resize(list("abc"), 5000))
    fit = select("y ~ .", frame, "group_lasso", cv=3)
    close(fit.path["cv"], select("y ~ .", frame, "group_lasso", cv=3, penalty=fit.path["penalty"]).path["cv"], 1e-4)


@pytest.mark.parametrize("method", ["ridge", "elastic_net"])
def test_a_penalised_fit_in_panels_keeps_its_weights(monkeypatch, method):
    frame, weights = numeric(n=120, p=14), np.arange(120) % 4 + 2
    expected = select("y ~ .", frame, method, weights=weights, penalty=0.05)
    monkeypatch.setattr(fitting, "MOST_COLUMNS", 5)
    monkeypatch.setattr(fitting, "PANEL", 4)
    close(select("y ~ .", frame, method, weights=weights, penalty=0.05).params, expected.params, 1e-7)
