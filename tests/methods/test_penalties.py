"""Factors, bounds, the adaptive lasso, MCP, SCAD, and several values of l1_ratio."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso, Ridge

from regselect import SelectionError, compare, select
from regselect.methods.penalised import quadratic
from regselect.sklearn import SelectionRegressor

from ..families.oracles import draw, in_statsmodels
from ..helpers import close, mixed, numeric

FACTORS = {"x0": 2, "x1": 0.5, "x2": 0, "x3": 3}
BOUNDS = {"factors": None, "some": {"x0": (None, 0.1), "x1": (-0.05, None), "x2": (None, 0.04), "x3": (0, None)}}
BOUNDS["all"] = (-0.02, 0.1)


def frame_of(problem):
    return pd.DataFrame(problem["X"]).add_prefix("x").assign(y=problem["y"])


@pytest.mark.parametrize("name", ["tall", "wide", "binary"])
@pytest.mark.parametrize("case", BOUNDS)
def test_factors_and_bounds_match_glmnet(r, name, case):
    problem = r["penalties"]["problems"][name]
    options = {"penalty": r["penalties"]["penalty"], "penalty_factor": FACTORS, "bounds": BOUNDS[case], "cv": 2}
    for method, coefs in problem[case].items():
        fit = select("y ~ .", frame_of(problem), method, family=problem["family"], **options)
        close(fit.coef_path, coefs, 1e-6, 1e-7)
        close(fit.choose(penalty=0.03).coef_path.iloc[2], coefs[2], 1e-6, 1e-7)


def test_mcp_on_hitters_matches_ncvreg(hitters):
    expected = {"Intercept": 12.004789, "Hits": 2.606850, "CRBI": 0.702002, "Division[T.W]": -34.003168}
    for fit in (
        select("Salary ~ .", hitters, "mcp", penalty=60),
        select("Salary ~ .", hitters, "mcp").choose(penalty=60),
    ):
        assert fit.params.to_dict() == pytest.approx(expected | {"PutOuts": 0.096997}, abs=1e-6)


@pytest.mark.parametrize("name", ["tall", "wide"])
@pytest.mark.parametrize("method", ["mcp", "scad"])
def test_folded_paths_match_ncvreg_where_they_are_locally_convex(r, name, method):
    problem = r["penalties"]["problems"][name]
    answer, factors = problem["folded"][method], FACTORS | {"x2": 0.5}
    fit = select("y ~ .", frame_of(problem), method, penalty=answer["penalty"], penalty_factor=factors, cv=2)
    close(fit.coef_path, answer["coefs"], 1e-6, 1e-7)


def case(seed, family, wide):
    rng, (n, p) = np.random.default_rng([seed, 5]), (40, 230) if wide else (120, 12)
    frame = numeric(seed, n, p, rho=rng.choice([0, 0.5, 0.9]), true=5, noise=family == "gaussian")
    if family != "gaussian":
        frame["y"] = draw(rng, family, 0.5 * frame["y"].to_numpy())
    frame["x1"] *= 30
    factors = {f"x{j}": rng.choice([0, 0.3, 4]) for j in (0, 5)}
    bounds = [None, (-0.2, 0.4), {"x0": (None, 0.3), "x1": (-0.004, 0), "x2": (0, 0)}][seed % 3]
    return frame, {"family": family, "weights": rng.uniform(0.5, 2, n), "penalty_factor": factors, "bounds": bounds}


def worst_miss(fit, frame, options, ratio=1.0, knee=0, reach=np.inf):
    """How steeply the objective falls from any row of the path, in any direction that the bounds allow."""
    X, w, names = frame.drop(columns="y").to_numpy(), options["weights"] / options["weights"].sum(), frame.columns[:-1]
    spread, bounds = np.sqrt(w @ (X - w @ X) ** 2), options["bounds"] or {}
    ends = np.array([bounds.get(x, (None, None)) if isinstance(bounds, dict) else bounds for x in names], float)
    low, high = np.nan_to_num(ends[:, 0], nan=-np.inf), np.nan_to_num(ends[:, 1], nan=np.inf)
    finite = np.isfinite(fit.path["penalty"])
    coefs, slopes = fit.coef_path.to_numpy()[finite], fit.coef_path.to_numpy()[finite, 1:]
    assert np.all((low <= slopes) & (slopes <= high))
    linear, y = coefs[:, :1] + slopes @ X.T, frame["y"].to_numpy()
    residuals = y - (
        linear if fit.family == "gaussian" else in_statsmodels(fit.family).fitted(np.clip(linear, -99, 99))
    )
    alpha = fit.path[["penalty"]].to_numpy()[finite] * [options["penalty_factor"].get(x, 1) for x in names]
    b = slopes * spread
    pull = alpha * ratio if reach == np.inf else np.clip((reach * alpha - np.abs(b)) / (reach - knee), 0, alpha)
    gradient = (residuals * w) @ (X - w @ X) / spread - alpha * (1 - ratio) * b
    up, down = gradient - np.where(b >= 0, pull, -pull), -gradient - np.where(b <= 0, pull, -pull)
    return max(up[slopes < high * (1 - 1e-9)].max(), down[slopes > low * (1 - 1e-9)].max(), np.abs(residuals @ w).max())


SHAPES = {"lasso": {}, "elastic_net": {"ratio": 0.5}, "ridge": {"ratio": 0}, "mcp": {"reach": 3}}
SHAPES["scad"] = {"knee": 1, "reach": 3.7}


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("method", SHAPES)
@pytest.mark.parametrize(
    ("seed", "family", "wide"),
    [
        (0, "gaussian", 1),
        (1, "gaussian", 0),
        (2, "gaussian", 1),
        (3, "binomial", 0),
        (4, "poisson", 0),
        (5, "binomial", 1),
    ],
)
def test_whole_paths_meet_the_optimality_conditions(method, seed, family, wide):
    frame, options = case(seed, family, wide)
    fit = select("y ~ .", frame, method, cv=0.3, **options)
    assert worst_miss(fit, frame, options, **SHAPES[method]) < 1e-7 * max(frame["y"].std(), 1)


@pytest.mark.parametrize("method", ["elastic_net", "scad"])
def test_the_solver_of_last_resort_honours_bounds_and_folds(method, monkeypatch):
    monkeypatch.setattr(quadratic, "active_set", lambda *arguments: 0)
    frame, options = case(1, "gaussian", False)
    fit = select("y ~ .", frame, method, penalty=[0.5, 0.3], criterion="bic", **options)
    assert worst_miss(fit, frame, options, **SHAPES[method]) < 1e-7


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("method", ["mcp", "scad"])
@pytest.mark.parametrize(("family", "wide"), [("gaussian", 0), ("gaussian", 1), ("poisson", 1)])
def test_a_folded_answer_does_not_depend_on_what_else_is_asked(method, family, wide):
    frame, options = case(9, family, wide)
    fit = select("y ~ .", frame, method, cv=0.3, **options)
    on, off = fit.path["penalty"][[40, 85]].tolist(), (fit.path["penalty"][[30, 70]] * 0.99).tolist()
    several = select("y ~ .", frame, method, penalty=on + off, cv=0.3, **options)
    for penalty in on + off:
        alone = select("y ~ .", frame, method, penalty=penalty, **options).params
        for other in (fit, several):
            pd.testing.assert_series_equal(other.choose(penalty=penalty).params, alone, rtol=1e-7)


def test_a_factor_of_zero_is_include_and_a_factor_covers_all_of_a_terms_columns():
    frame, text = mixed(), "y ~ x0 + x1 * g + x2"
    for method in ("ridge", "lasso", "group_lasso", "relaxed_lasso", "adaptive_lasso", "mcp"):
        expected = select(text, frame, method, include="x1:g", cv=3)
        close(select(text, frame, method, penalty_factor={"g : x1": 0}, cv=3).params, expected.params)
        doubled = select(text, frame, method, include="x1:g", penalty_factor={"x0": 2, "x2": 2}, cv=3)
        close(doubled.choose(penalty=expected.penalty / 2).params, expected.params, 1e-6)
    for method in ("lasso", "group_lasso"):
        assert "g" not in select("y ~ x0 + g", frame, method, penalty_factor={"g": 100}, penalty=0.1).terms


def test_ridge_with_factors_keeps_its_degrees_of_freedom_and_leave_one_out():
    frame, factors = numeric(), np.array([4, 1, 0.25, 1, 1, 1])
    options = {"penalty_factor": dict(zip(frame, factors)), "penalty": [0.5, 0.1], "standardize": False}
    fit, X = select("y ~ .", frame, "ridge", cv="loo", **options), frame.drop(columns="y").to_numpy() / np.sqrt(factors)
    hat = (X := X - X.mean(axis=0)) @ np.linalg.solve(X.T @ X + 40 * np.eye(6), X.T)
    residuals = (np.eye(80) - hat) @ (frame["y"] - frame["y"].mean())
    close(fit.path.loc[0, ["df", "cv"]], [np.trace(hat), np.mean((residuals / (1 - hat.diagonal() - 1 / 80)) ** 2)])
    close(select("y ~ .", frame, "ridge", bounds=(-9, 9), criterion="aic", **options).path["df"], fit.path["df"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_relaxed_lasso_keeps_within_bounds_and_a_slope_at_one_is_no_degree_of_freedom(family):
    frame = case(0, family, False)[0]
    options = {"family": family, "bounds": (-0.3, 0.25), "penalty": 0.03}
    fit, lasso = select("y ~ .", frame, "relaxed_lasso", gamma=0, **options), select("y ~ .", frame, "lasso", **options)
    assert (
        lasso.path["df"][0]
        == lasso.size - np.isclose(lasso.params[1:].to_numpy()[:, None], [-0.3, 0.25]).sum()
        < lasso.size
    )
    X, b = sm.add_constant(frame[lasso.terms]).to_numpy(), fit.params.reindex(lasso.params.index, fill_value=0)
    w = np.ones(len(X)) if family == "gaussian" else fit.fittedvalues.to_numpy()
    limits = [np.append(end * np.inf, np.full(lasso.size, end)) for end in (-0.3, 0.25)]
    close(b, lsq_linear(X * np.sqrt(w)[:, None], np.sqrt(w) * (X @ b + fit.resid / w), limits, "bvls").x, 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": {"x00": 1}}, "penalty_factor= names 'x00', which is not a term.*Did you mean 'x0'"),
        ({"bounds": {"x0:x1": (0, 1)}}, "bounds= names 'x0:x1', which is not a term"),
        ({"penalty_factor": {"x0": -1}}, "is negative"),
        ({"penalty_factor": {"x0": np.inf}}, "remove it from the formula"),
        ({"penalty_factor": [1, 2]}, "names of terms"),
        ({"bounds": {"x0": (1, 2)}}, "'x0', \\(1, 2\\), do not hold zero"),
        ({"bounds": (None, -1)}, "do not hold zero"),
        ({"bounds": 0}, "must be a pair"),
        ({"bounds": (0, 1), "method": "group_lasso"}, "no option 'bounds'"),
        ({"gamma": 1, "method": "mcp"}, "above 1"),
        ({"gamma": 2, "method": "scad"}, "above 2"),
        ({"l1_ratio": [0.5, 0], "method": "elastic_net"}, "ridge"),
    ],
)
def test_bad_options_are_errors_that_say_so(options, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ .", numeric(), **{"method": "lasso", **options})


@pytest.mark.parametrize(("n", "p"), [(80, 6), (30, 50)])
def test_the_adaptive_lasso_is_a_lasso_weighted_by_the_ridge_that_gcv_chooses(n, p):
    frame = numeric(n=n, p=p)
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy() - frame["y"].mean()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)

    def gcv(alpha):
        hat = Z @ np.linalg.solve(Z.T @ Z + alpha * np.eye(p), Z.T)
        return np.sum((y - hat @ y) ** 2) / (n - 1 - np.trace(hat)) ** 2

    sizes = np.abs(Ridge(min(p * np.geomspace(1, 1e-6, 61), key=gcv)).fit(Z, y).coef_)
    expected = Lasso(0.02, tol=1e-14, max_iter=10**6).fit(Z * sizes, y).coef_ * sizes / X.std(axis=0)
    close(select("y ~ .", frame, "adaptive_lasso", penalty=0.02).coef_path.iloc[0, 1:], expected, 1e-5, 1e-8)


@pytest.mark.parametrize(
    ("family", "method"), [("gaussian", "adaptive_lasso"), ("poisson", "adaptive_lasso"), ("gaussian", "mcp")]
)
def test_each_fold_learns_all_from_its_own_rows(family, method):
    frame, labels, errors = case(0, family, False)[0], np.arange(120) % 3, []
    for k in range(3):
        fit, test = select("y ~ .", frame[labels != k], method, family=family, penalty=0.05), frame[labels == k]
        law = sm.families.Gaussian() if family == "gaussian" else sm.families.Poisson()
        errors.append(law.deviance(test["y"], fit.predict(test)) / 40)
    close(
        select("y ~ .", frame, method, family=family, penalty=[0.1, 0.05], cv=labels).path["cv"][1],
        np.mean(errors),
        1e-6,
    )


def test_on_pure_noise_the_adaptive_lassos_error_shows_no_leak():
    paths = [select("y ~ .", numeric(seed, 80, 300, rho=0, true=0), "adaptive_lasso").path for seed in range(5)]
    assert np.mean([path["cv"].min() / (path["rss"][0] / 80) for path in paths]) > 0.95
    assert np.mean([path["cv"][60] / (path["rss"][0] / 80) for path in paths]) > 1.1


def test_l1_ratio_is_tuned_together_with_the_penalty():
    frame = numeric(n=60, p=20, rho=0.8, true=12)
    fit = select("y ~ .", frame, "elastic_net", l1_ratio=[0.1, 1, 0.5], cv=4)
    path = fit.path
    for ratio, rows in path.groupby("l1_ratio"):
        alone = select("y ~ .", frame, "elastic_net", l1_ratio=ratio, penalty=rows["penalty"], cv=4)
        close(rows[["cv", "df", "rss"]], alone.path[["cv", "df", "rss"]], 1e-7)
    best = path.loc[path["cv"].idxmin()]
    close(fit.params, select("y ~ .", frame, "elastic_net", l1_ratio=best["l1_ratio"], penalty=best["penalty"]).params)
    for chosen in (fit, fit.choose(rule="1se")):
        assert f"l1_ratio {best['l1_ratio']:g}." in str(chosen)
    assert (path["model_size"][:3] == 0).all()


@pytest.mark.parametrize("method", ["adaptive_lasso", "scad", "elastic_net"])
def test_they_work_through_every_call(method):
    frame, options = mixed(), {"bounds": {"x0": (0, 1)}, "penalty_factor": {"g": 0.5}, "cv": 3}
    options |= {"l1_ratio": [0.5, 1]} if method == "elastic_net" else {}
    fit = select("y ~ .", frame, method, **options)
    opened = pickle.loads(pickle.dumps(fit))
    assert (str(opened.choose("bic")), fit.params["x0"]) == (str(fit.choose("bic")), 1)
    assert all(fit.plot(kind) is not None for kind in ("cv", "coefficients"))
    plt.close("all")
    assert fit.stability(3).frequency["x0"] == 1
    assert fit.inference(how="split").loc["x0", "lower"] > 1
    assert compare("y ~ .", frame, [method, "group_lasso"], **options).table["mse"].notna().all()
    close(SelectionRegressor(method, **options).fit(frame.drop(columns="y"), frame["y"]).selection_.params, fit.params)
