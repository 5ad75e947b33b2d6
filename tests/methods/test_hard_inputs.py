"""Inputs that break other tools, for every method."""

import numpy as np
import pandas as pd
import pytest

from regselect import SelectionError, select

from ..helpers import METHODS, SUBSET, close, exact_least_squares, mixed, numeric, reference, same_fit


@pytest.mark.parametrize("method", METHODS)
def test_the_intercept_alone_can_win_and_then_prints_plots_and_predicts(method):
    frame = numeric(n=60, p=4, true=0)
    X = np.column_stack([np.ones(60), frame.drop(columns="y")])
    frame["y"] = 5 + frame["y"] - 0.95 * X @ np.linalg.lstsq(X, frame["y"], rcond=None)[0]
    fit = select("y ~ .", frame, method)
    assert (fit.terms, fit.size, list(fit.params.index)) == ([], 0, ["Intercept"])
    close(fit.predict(frame[[]]), np.full(60, frame["y"].mean()))
    close(fit.to_statsmodels().params, [frame["y"].mean()])
    assert "Intercept" in str(fit)
    assert fit.plot() is not None


def test_backward_keeps_two_strong_predictors():
    assert select("y ~ .", numeric(p=2, true=2), "backward").terms == ["x0", "x1"]


@pytest.mark.parametrize("method", SUBSET)
def test_order_units_and_reference_level_do_not_matter(method):
    frame = mixed(4)
    other = frame.sample(frac=1, random_state=0)[frame.columns[::-1]]
    other = other.assign(x0=other["x0"] * 1e-7 + 1e-3, x1=other["x1"] * 1e9, g=pd.Categorical(other["g"], list("cba")))
    a, b = (select("y ~ . + x1:g", data, method, criterion="aic") for data in (frame, other))
    assert sorted(a.terms) == sorted(b.terms)
    close(b.fittedvalues[frame.index], a.fittedvalues, 1e-7, 1e-8)


@pytest.mark.parametrize("method", SUBSET)
@pytest.mark.parametrize("first", [True, False])
def test_a_difference_of_1e_4_in_aic_decides(method, first):
    Q = np.linalg.qr(np.column_stack([np.ones(100), np.random.default_rng(0).standard_normal((100, 3))]))[0]
    better, worse = Q[:, 1] + Q[:, 2], Q[:, 1] + (1 + 1e-6) * Q[:, 3]
    frame = pd.DataFrame({"a": better if first else worse, "b": worse if first else better, "y": Q[:, 1]})
    assert 5e-5 < abs(reference(frame, ["a"]).aic - reference(frame, ["b"]).aic) < 2e-4
    assert select("y ~ .", frame, method, criterion="aic", max_size=1).terms == ["a" if first else "b"]


@pytest.mark.parametrize("method", METHODS)
def test_included_terms_are_in_every_model_and_unpenalised(method):
    frame = mixed().assign(y=np.random.default_rng(5).standard_normal(90))
    fit = select("y ~ .", frame, method, include=["x2", "g"])
    assert (fit.coef_path[["x2", "g[T.b]", "g[T.c]"]] != 0).all(axis=None)
    assert {"x2", "g"} <= set(fit.terms)
    close([fit.resid @ frame["x2"], fit.resid @ (frame["g"] == "b"), fit.resid.sum()], 0, atol=1e-8)


@pytest.mark.parametrize("method", SUBSET[:3])
def test_a_factor_is_one_term_and_empty_cells_are_not_counted(method):
    frame = mixed()
    frame.loc[frame["g"] == "c", "h"] = "no"
    full = select("y ~ x0 + g * h", frame, method).choose(size=5)
    assert full.terms == ["x0", "g", "h", "g:h"]
    close(full.path.set_index("model_size").loc[5, "cp"], 6)
    close(full.rss, reference(frame, ["x0", "g*h"]).ssr)
    assert full.to_statsmodels().df_resid == 84


@pytest.mark.parametrize("method", SUBSET)
def test_a_total_can_beat_its_parts_and_never_joins_all_of_them(method):
    frame = numeric(p=3, true=0).assign(total=lambda d: d["x0"] + d["x1"] + d["x2"])
    frame["y"] += 2 * frame["total"]
    fit = select("y ~ .", frame, method)
    assert max(map(len, fit.path["terms"])) <= 3
    assert any("total is an exact linear function of x0, x1, x2" in note for note in fit.notes)
    if method != "backward":
        assert fit.terms == ["total"]


@pytest.mark.parametrize("method", SUBSET)
@pytest.mark.parametrize("criterion", ["aic", "bic", "cp", "adj_r2", "cv"])
def test_the_smallest_exact_fit_wins(method, criterion):
    frame = numeric(p=12).assign(y=lambda d: d["x3"])
    assert select("y ~ I(x3^2) + .", frame, method, criterion=criterion).terms == ["x3"]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "backward"])
def test_more_columns_than_rows_are_chosen_by_cross_validation(method):
    frame = numeric(n=40, p=90, rho=0.1, true=2, noise=0.3)
    fit = select("y ~ .", frame, method, **{"max_size": 2} if method == "best" else {})
    assert fit.criterion == "cv"
    assert np.isfinite(fit.path["cv"]).all()
    assert {"x0", "x1"} <= set(fit.terms) or fit.size == 0
    close(fit.rss, fit.resid @ fit.resid, 1e-6, 1e-12)


def test_what_needs_a_full_model_names_alternatives_on_wide_data():
    frame = numeric(n=20, p=30)
    with pytest.raises(SelectionError, match='method="forward"'):
        select("y ~ .", frame, "backward")
    with pytest.raises(SelectionError, match="sigma2="):
        select("y ~ .", frame, criterion="cp")
    path = select("y ~ .", frame, criterion="cp", sigma2=2).path
    close(path["cp"], path["rss"] / 2 - 20 + 2 * (path["model_size"] + 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "p"), [(8, 1), (8, 5), (3, 1)])
def test_tiny_problems_work(method, n, p):
    frame = numeric(n=n, p=p, true=1, noise=0.01)
    fit = select("y ~ .", frame, method)
    assert "x0" in fit.terms or n == 3
    close(fit.predict(frame), fit.fittedvalues)


@pytest.mark.parametrize("method", METHODS)
def test_a_level_seen_once_gives_finite_errors(method):
    frame = mixed()
    frame.loc[0, "g"], frame.loc[1, "h"] = "A-first", "zz-last"
    assert np.isfinite(select("y ~ .", frame, method, cv=5).path[["cv", "cv_se"]]).all(axis=None)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "elastic_net"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1000), (1e-9, 0), (1e9, 0)])
def test_shifting_or_scaling_the_response_does_the_same_to_the_fit(method, scale, shift):
    frame = mixed(2)
    plain, moved = (select("y ~ .", data, method) for data in (frame, frame.assign(y=frame["y"] * scale + shift)))
    assert moved.terms == plain.terms
    close((moved.fittedvalues - shift) / scale, plain.fittedvalues, 1e-6, 1e-7)


def hard_columns(name):
    rng = np.random.default_rng(0)
    if name == "epoch milliseconds":
        return np.column_stack([1.7e12 + rng.integers(0, 5000, 60), rng.standard_normal(60)])
    x, degree = (
        (rng.integers(1990, 2021, 60) * 1.0, 3) if name == "cubic in the year" else (rng.uniform(-9, -3, 82), 10)
    )
    return x[:, None] ** np.arange(1, degree + 1)


@pytest.mark.parametrize("method", SUBSET[:3])
@pytest.mark.parametrize("name", ["epoch milliseconds", "cubic in the year", "degree 10"])
def test_ill_conditioned_columns_give_the_answer_of_exact_arithmetic(method, name):
    X = hard_columns(name)
    y = np.sin(3 * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()) + 0.1 * np.random.default_rng(1).standard_normal(len(X))
    params, rss = exact_least_squares(X, y)
    fit = select("y ~ .", pd.DataFrame(X).assign(y=y), method).choose(size=X.shape[1])
    results = fit.to_statsmodels()
    close([fit.rss, results.ssr], rss, 1e-7)
    close(fit.params, params, 1e-7)
    close(results.params, params, 1e-7)
    assert results.df_resid == len(X) - X.shape[1] - 1


def test_an_exact_polynomial_is_recovered_to_nine_digits():
    frame = pd.DataFrame({"x": np.arange(25.0)}).assign(y=lambda d: sum(d["x"] ** k for k in range(6)))
    fit = select("y ~ poly(x, 5, raw=TRUE)", frame)
    close(fit.params, 1, 1e-9)
    close(fit.to_statsmodels().params, 1, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_rows_of_zero_weight_are_as_if_absent(method):
    frame = mixed().assign(w=np.tile([1.0, 0.0, 2.5], 30))
    frame.loc[1, ["g", "x0"]] = "only here", np.inf
    fit = select("y ~ .", frame, method, weights="w")
    same_fit(fit, select("y ~ .", frame[frame["w"] > 0], method, weights="w"))
    assert np.isfinite(fit.llf)
    with pytest.raises(SelectionError, match="negative"):
        select("y ~ .", frame, method, weights=-frame["w"])


@pytest.mark.parametrize(
    ("method", "criterion"),
    [("lasso", "bic"), ("forward", "aic"), ("hybrid", "adj_r2"), ("forward", "pvalue"), ("ridge", "aic")],
)
def test_a_criterion_never_returns_a_model_that_fits_the_noise(method, criterion):
    frame = numeric(n=20, p=300, true=0)
    with pytest.raises(SelectionError, match='criterion="cv"') as caught:
        select("y ~ .", frame, method, criterion=criterion)
    if method != "ridge":
        assert str(caught.value).endswith("max_size=6.")
        assert select("y ~ .", frame, method, criterion=criterion, max_size=6).size <= 6
