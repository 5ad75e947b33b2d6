import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, Ridge

from regselect import SelectionError, select
from regselect.methods.penalised import quadratic

from ..helpers import close, mixed, numeric, reference


def test_lasso_on_hitters_agrees_with_glmnet_in_both_conventions(hitters):
    expected = {
        "Intercept": -1.324324, "Hits": 2.009240, "Walks": 2.258943, "CHmRun": 0.027484, "CRuns": 0.214628,
        "CRBI": 0.412966, "League[T.N]": 18.728962, "Division[T.W]": -115.293333, "PutOuts": 0.235743,
        "Errors": -0.789170,
    }  # fmt: skip
    for options in ({"penalty": 10}, {"penalty": 5260, "convention": "textbook"}):
        fit = select("Salary ~ .", hitters, "lasso", **options)
        assert fit.params.to_dict() == pytest.approx(expected, abs=1e-6)
        assert fit.penalty == options["penalty"]


def test_ridge_on_hitters_in_both_conventions(hitters):
    for options in ({"penalty": 1}, {"penalty": 263, "convention": "textbook"}):
        close(select("Salary ~ .", hitters, "ridge", **options).params[:3], [26.66688, 0.0979796, 0.7670377], 1e-6)


@pytest.mark.parametrize("name", ["tall", "wide", "weighted"])
def test_coefficients_and_cv_curves_match_glmnet_grpreg_and_pls(r, name):
    problem = r["problems"][name]
    frame = pd.DataFrame(problem["X"]).add_prefix("x").assign(y=problem["y"])
    shared = {"cv": problem["fold"], "weights": problem["w"] if name == "weighted" else None}
    triples = [f"np.c_[x{j}, x{j + 1}, x{j + 2}]" for j in range(0, frame.shape[1] - 1, 3)]
    for method, answer in problem["answers"].items():
        options = {"max_size": 6} if method in ("pcr", "pls") else {"penalty": r["penalty"]}
        options.update({"gamma": 0.25} if method == "relaxed_lasso" else {})
        fit = select(
            "y ~ " + (" + ".join(triples) if method == "group_lasso" else "."), frame, method, **shared, **options
        )
        close(fit.coef_path[-6:], answer["coefs"], 1e-6, 1e-7)
        close(fit.path["cv"][-6:], answer["cv"], 1e-6)
        if method == "lasso" and name != "weighted":
            close(fit.path["cv"], problem["cv_glmnet"], 1e-6)


def optimality_gap(fit, frame, weights, l1_ratio):
    """The worst miss of the optimality conditions along the path, with the response's spread as the unit."""
    X, w = frame.drop(columns="y").to_numpy(), weights / weights.sum()
    centred = X - w @ X
    spread, coefs, alpha = np.sqrt(w @ centred**2), fit.coef_path.to_numpy(), fit.path[["penalty"]].to_numpy()
    residuals, b = frame["y"].to_numpy() - coefs[:, :1] - coefs[:, 1:] @ X.T, coefs[:, 1:] * spread
    gradient = (residuals * w) @ centred / spread - alpha * (1 - l1_ratio) * b
    miss = np.where(b != 0, np.abs(gradient - alpha * l1_ratio * np.sign(b)), np.abs(gradient) - alpha * l1_ratio)
    return max(miss.max(), np.abs(residuals @ w).max()) / frame["y"].std()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.05])
def test_whole_paths_meet_the_optimality_conditions(seed, l1_ratio):
    n, p = [(60, 12), (30, 250), (42, 40), (150, 110)][seed % 4]
    frame = numeric(seed, n, p, rho=[0, 0.8, 0.9995][seed % 3], true=8)
    if seed % 2:
        frame["copy"], frame["total"] = frame["x0"], frame["x1"] + frame["x2"]
    weights = np.random.default_rng(seed).uniform(0.2, 3, n)
    fit = select("y ~ .", frame, "elastic_net", l1_ratio=l1_ratio, weights=weights, cv=2)
    assert optimality_gap(fit, frame, weights, l1_ratio) < 1e-8


@pytest.mark.parametrize("method", ["lasso", "elastic_net", "group_lasso", "relaxed_lasso"])
@pytest.mark.parametrize("n", [90, 12])
def test_the_solver_of_last_resort_gives_the_same_path(monkeypatch, method, n):
    frame, options = mixed(1, n), {"penalty": [1, 0.3, 0.1, 0.03], "cv": 3}
    expected = select("y ~ .^2", frame, method, **options)
    monkeypatch.setattr(quadratic, "active_set", lambda *args: 0)
    monkeypatch.setattr(quadratic, "descend", lambda *args: 0)
    close(select("y ~ .^2", frame, method, **options).path["rss"], expected.path["rss"], 1e-6)


def test_an_answer_that_is_not_optimal_is_never_returned(hitters, monkeypatch):
    monkeypatch.setattr(
        quadratic.QuadraticSolver, "run", lambda self, l1, l2, relax: (np.ones((len(l1), 19)), np.ones((0, 19)))
    )
    with pytest.raises(SelectionError, match="did not converge"):
        select("Salary ~ .", hitters, "lasso", penalty=10)


@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
def test_unstandardised_fits_match_scikit_learn(credit, method, l1_ratio):
    frame = credit.select_dtypes("number")
    model = ElasticNet(alpha=40, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6) if l1_ratio else Ridge(alpha=40 * 400)
    model.fit(frame.drop(columns="Balance"), frame["Balance"])
    fit = select("Balance ~ .", frame, method, penalty=40, standardize=False)
    close(fit.coef_path.iloc[0], [model.intercept_, *model.coef_], 1e-7, 1e-9)
    close(fit.to_statsmodels().fittedvalues, fit.fittedvalues, 1e-8, 1e-8)


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic_net", "group_lasso"])
def test_no_penalty_is_least_squares_and_an_infinite_one_is_the_mean(method):
    frame = mixed()
    path = select("y ~ .", frame, method, penalty=[0, np.inf]).path
    close(path["rss"], [reference(frame, []).ssr, reference(frame, ["x0", "x1", "x2", "g", "h"]).ssr])


@pytest.mark.parametrize(("n", "p"), [(30, 5), (15, 40)])
@pytest.mark.parametrize("include", [(), ("x1",)])
def test_closed_form_leave_one_out_equals_refitting(n, p, include):
    frame, w = numeric(1, n, p), np.random.default_rng(0).uniform(0.5, 2, n)
    fit = select("y ~ .", frame, "ridge", penalty=[3, 0.1, 0.001], cv="loo", weights=w, include=include)
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    variance = np.average((X - np.average(X, 0, w)) ** 2, 0, w) * ~frame.columns[:-1].isin(include)
    X = np.column_stack([np.ones(n), X])
    for row in fit.path.itertuples():
        penalty, losses = np.diag(np.append(0, row.penalty * w.sum() * variance)), []
        for i in range(n):
            kept = w * (np.arange(n) != i)
            losses.append(
                w[i] / w.mean() * (y[i] - X[i] @ np.linalg.solve(X.T * kept @ X + penalty, X.T * kept @ y)) ** 2
            )
        close([row.cv, row.cv_se], [np.mean(losses), np.std(losses, ddof=1) / np.sqrt(n)], 1e-7)
        close(row.df, np.trace(np.linalg.solve(X.T * w @ X + penalty, X.T * w @ X)) - 1)


@pytest.mark.parametrize(("n", "p"), [(80, 10), (300, 120), (20, 120)])
def test_elastic_net_degrees_of_freedom_are_the_trace_on_the_active_set(n, p):
    frame = numeric(n=n, p=p)
    fit = select("y ~ .", frame, "elastic_net", penalty=[0.3, 0.02, 0.005, 0.001], cv=2)
    for row, coefs in zip(fit.path.itertuples(), fit.coef_path.to_numpy()[:, 1:]):
        values = np.linalg.eigvalsh(frame.iloc[:, np.flatnonzero(coefs)].corr())
        close(row.df, np.sum(values / (values + row.penalty / 2)))


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic_net", "group_lasso"])
def test_the_grid_extends_while_the_optimum_is_at_its_end(method):
    frame = numeric(p=4, true=0, noise=1e-3)
    frame["y"] += 1e3 * frame["x0"] + 0.01 * frame["x1"]
    fit = select("y ~ .", frame, method)
    assert len(fit.path) > 100
    close(fit.params["x1"], 0.01, 0.1)
    assert select("y ~ .", frame, method, rule="1se").path.equals(fit.path)


def test_group_lasso_moves_whole_terms_whatever_the_reference_level():
    frame = mixed(6)
    other = frame.assign(g=pd.Categorical(frame["g"], list("bca")))
    a, b = (select("y ~ . + x2:g + g:h", data, "group_lasso") for data in (frame, other))
    close(a.path[["rss", "cv"]], b.path[["rss", "cv"]], 1e-7)
    close(a.fittedvalues, b.fittedvalues, 1e-6, 1e-8)
    assert ((a.coef_path["g[T.b]"] == 0) == (a.coef_path["g[T.c]"] == 0)).all()


def test_a_fully_relaxed_lasso_is_least_squares_on_the_active_set():
    frame = numeric(p=10)
    fit = select("y ~ .", frame, "relaxed_lasso", penalty=0.2, gamma=0)
    assert fit.terms == select("y ~ .", frame, "lasso", penalty=0.2).terms
    close(fit.rss, reference(frame, fit.terms).ssr)


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic_net", "group_lasso", "relaxed_lasso", "pcr", "pls"])
def test_memory_on_wide_data_is_linear_in_the_columns(method):
    frame = numeric(n=30, p=6000, rho=0)
    select("y ~ .", frame.iloc[:, -50:], method, cv=2)
    tracemalloc.start()
    select("y ~ .", frame, method, cv=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 6


@pytest.mark.parametrize("seed", range(4))
def test_group_lasso_is_optimal_on_wide_and_nearly_collinear_columns(seed):
    frame = numeric(seed, n=9, p=12, rho=0.999, noise=0.01)
    fit = select("y ~ " + " + ".join(f"np.c_[x{j}, x{j + 1}]" for j in range(0, 12, 2)), frame, "group_lasso", cv=3)
    X, y = ((part - part.mean()).to_numpy() for part in (frame.drop(columns="y"), frame["y"]))
    for penalty, slopes in zip(fit.path["penalty"], fit.coef_path.to_numpy()[:, 1:]):
        for j in range(0, 12, 2):
            Q, own = np.linalg.qr(X[:, j : j + 2])[0], X[:, j : j + 2] @ slopes[j : j + 2]
            pull = Q @ (Q.T @ (y - X @ slopes)) / (3 * 2**0.5)
            if own.any():
                close(pull, penalty * own / np.linalg.norm(own), 0, 1e-8)
            else:
                assert np.linalg.norm(pull) <= penalty + 1e-8


@pytest.mark.parametrize("seed", range(5))
def test_the_group_lasso_leaves_out_a_factor_that_renames_the_one_before(seed):
    frame = mixed(seed)
    frame["copy"] = frame["g"].map({"a": "z", "b": "x", "c": "y"})
    assert not select("y ~ x0 + g + copy + x1", frame, "group_lasso").coef_path.filter(like="copy").to_numpy().any()


@pytest.mark.parametrize("last", [0, 1e-20])
@pytest.mark.parametrize("options", [{"method": "elastic_net"}, {"method": "ridge", "bounds": (-1e9, 1e9)}])
def test_a_path_that_runs_down_to_no_penalty_on_wide_data_ends_at_an_exact_fit(options, last):
    for seed in range(8):
        frame = numeric(seed, n=60, p=70, rho=0.9)
        path = select("y ~ .", frame, penalty=np.linspace(last, 1, 40), cv=4, **options).path
        assert path["rss"].iloc[-1] < 1e-10
        assert path["cv"].iloc[-1] < 1e3 * frame["y"].var()


def test_a_path_of_many_close_penalties_is_each_penalty_solved_alone():
    frame, options = numeric(p=10), {"bounds": (-1, 1.5)}
    fit = select("y ~ .", frame, "lasso", penalty=np.geomspace(2, 1e-3, 2000), criterion="aic", **options)
    for row in range(50, 2000, 150):
        alone = select("y ~ .", frame, "lasso", penalty=fit.path["penalty"][row], **options)
        close(fit.coef_path.iloc[row], alone.coef_path.iloc[0], 1e-9, 1e-11)
