import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

from regselect import select

from ..helpers import close, mixed, numeric, reference


def test_hitters_has_the_rss_of_the_pls_package(hitters):
    close(select("Salary ~ .", hitters, "pcr").choose(size=5).rss, 29376467.185, 1e-10)
    close(select("Salary ~ .", hitters, "pls").choose(size=2).rss, 28577675.101, 1e-10)


def test_pls_loadings_and_variance_match_the_pls_package(hitters, r):
    fit = select("Salary ~ .", hitters, "pls").choose(size=3)
    close(fit.loadings, r["pls_loadings"], 1e-7)
    close(fit.variance_explained["X"][:3], r["pls_explained"])
    assert list(fit.loadings.columns) == list(fit.scores.columns) == ["PLS1", "PLS2", "PLS3"]


@pytest.mark.parametrize(("n", "p"), [(80, 6), (20, 50)])
@pytest.mark.parametrize("standardize", [True, False])
def test_principal_components_match_scikit_learn(n, p, standardize):
    frame = numeric(n=n, p=p)
    X = frame.drop(columns="y")
    X = X / X.std(ddof=0) if standardize else X
    pca, fit = PCA(3, svd_solver="full").fit(X), select("y ~ .", frame, "pcr", standardize=standardize).choose(size=3)
    close(fit.scores.abs(), np.abs(pca.transform(X)), 1e-7, 1e-9)
    close(fit.loadings.abs().T, np.abs(pca.components_), 1e-7, 1e-9)
    close(fit.variance_explained["X"][:3], np.cumsum(pca.explained_variance_ratio_))
    close(fit.to_statsmodels().ssr, fit.rss)


@pytest.mark.parametrize("method", ["pcr", "pls"])
@pytest.mark.parametrize("include", [(), ("g",)])
def test_all_components_together_are_least_squares_even_with_an_alias(method, include):
    frame = mixed().assign(total=lambda d: d["x0"] + d["x1"])
    path = select("y ~ .", frame, method, include=include).path
    assert path["model_size"].max() == 6 - 2 * len(include)
    close(path["rss"].iloc[-1], reference(frame, ["x0", "x1", "x2", "g", "h"]).ssr)


@pytest.mark.parametrize("method", ["pcr", "pls"])
def test_whole_weights_act_as_repeated_rows(method):
    frame, weights = numeric(), np.tile([1, 3, 2, 1], 20)
    repeated = select("y ~ .", frame.loc[frame.index.repeat(weights)], method)
    close(select("y ~ .", frame, method, weights=weights).coef_path, repeated.coef_path, 1e-7, 1e-10)


def test_small_components_of_ill_conditioned_columns_are_kept():
    frame = numeric(p=1)
    formula = "y ~ poly(x0 + 10, 7, raw=True)"
    close(select(formula, frame, "pcr").path["rss"].iloc[-1], select(formula, frame).path["rss"].iloc[-1], 1e-6)


def test_a_few_components_of_many_match_the_full_decomposition_and_survive_equal_eigenvalues():
    frame = numeric(n=120, p=40)
    close(select("y ~ .", frame, "pcr", max_size=4).coef_path, select("y ~ .", frame, "pcr").coef_path[:5], 1e-7, 1e-12)
    frame.iloc[:, :40] = np.linalg.qr((frame - frame.mean()).iloc[:, :40])[0]
    close(select("y ~ .", frame, "pcr", max_size=4).variance_explained["X"], np.arange(1, 5) / 40)


@pytest.mark.parametrize("standardize", [True, False])
def test_vip_and_projections_match_scikit_learns_pls(standardize):
    frame, new = (numeric(seed, 40, 60).assign(x1=lambda rows: 5 * rows["x1"]) for seed in (0, 1))
    fit = select("y ~ .", frame, "pls", standardize=standardize).choose(size=3)
    X, Z = frame.drop(columns="y"), new.drop(columns="y")
    X, Z = ((rows - X.mean()) / (X.std(ddof=0) if standardize else 1) for rows in (X, Z))
    pls = PLSRegression(3, scale=False).fit(X, frame["y"])
    explained = np.square(pls.x_scores_).sum(axis=0) * pls.y_loadings_[0] ** 2
    close(fit.vip, np.sqrt(60 * np.square(pls.x_weights_) @ explained / explained.sum()))
    scores, found = pls.transform(Z), fit.remove_data().project(new)
    close(found["T2"], np.square(scores) @ (1 / pls.x_scores_.var(axis=0, ddof=1)))
    close(found["Q"], np.square(Z - pls.inverse_transform(scores)).sum(axis=1))
    close(fit.project(frame).iloc[:, :3], fit.scores)
    assert not hasattr(select("y ~ .", frame, "pcr"), "vip")
