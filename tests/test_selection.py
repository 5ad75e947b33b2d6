import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import binom
from statsmodels.tools.eval_measures import aicc

from regselect import SelectionError, select

from .helpers import METHODS, SUBSET, close, mixed, numeric, same_fit


@pytest.mark.parametrize("weighted", [False, True])
def test_results_and_intervals_are_those_of_statsmodels(credit, weighted):
    weights = credit["Age"].to_numpy() / 50 if weighted else None
    fit = select("Balance ~ .", credit, weights=weights)
    expected = smf.wls(fit.formula, credit, weights=1.0 if weights is None else weights).fit()
    results, names = fit.to_statsmodels(), fit.params.index
    close(fit.params, expected.params[names])
    close([fit.rss, fit.llf, fit.aic, fit.bic], [expected.ssr, expected.llf, expected.aic, expected.bic])
    close(fit.path["aicc"][fit.path["model_size"] == fit.size], aicc(expected.llf, 400, len(names) + 1) - 2)
    close(fit.resid, expected.resid, 1e-7, 1e-8)
    for name in ("params", "bse", "HC3_se"):
        close(getattr(results, name), getattr(expected, name)[names], 1e-7)
    close([results.rsquared, results.fvalue, results.llf], [expected.rsquared, expected.fvalue, expected.llf])
    assert "Student[T.Yes]" in str(results.summary())
    table = expected.get_prediction(credit[:9], weights=np.ones(9)).summary_frame(alpha=0.1)
    close(fit.predict(credit[:9], "confidence", 0.9), table[["mean", "mean_ci_lower", "mean_ci_upper"]])
    close(fit.predict(credit[:9], "prediction", 0.9), table[["mean", "obs_ci_lower", "obs_ci_upper"]])


@pytest.mark.parametrize("method", METHODS)
def test_coef_path_reproduces_the_rss_of_every_row(method):
    frame = numeric()
    fit = select("y ~ .", frame, method)
    X = frame.assign(Intercept=1.0)[fit.coef_path.columns]
    close(np.square(frame[["y"]].to_numpy() - X.to_numpy() @ fit.coef_path.to_numpy().T).sum(axis=0), fit.path["rss"])
    close(X[fit.params.index] @ fit.params, fit.fittedvalues, 1e-8, 1e-10)
    close(fit.llf, -40 * (np.log(2 * np.pi * fit.rss / 80) + 1))


@pytest.mark.parametrize("method", [*SUBSET, "lasso", "ridge", "pcr"])
def test_choosing_a_criterion_equals_selecting_with_it(credit, method):
    fit = select("Balance ~ .", credit, method)
    for criterion in ["cv", "aic", "cp", *["pvalue"] * (method in SUBSET[1:]), "bic"]:
        fit = fit.choose(criterion)
        same_fit(fit, select("Balance ~ .", credit, method, criterion=criterion))
    same_fit(fit.choose(rule="1se"), select("Balance ~ .", credit, method, rule="1se"))


@pytest.mark.parametrize("method", ["lasso", "ridge", "group_lasso"])
def test_a_penalty_off_the_grid_is_solved_exactly(hitters, method):
    chosen = select("Salary ~ .", hitters, method).choose(penalty=3.21)
    same_fit(chosen, select("Salary ~ .", hitters, method, penalty=3.21), 1e-6)
    assert chosen.penalty == 3.21
    assert np.isfinite(chosen.path["cv"]).all()


def test_a_size_between_two_penalties_is_found(hitters):
    fit = select("Salary ~ .", hitters, "lasso")
    assert [fit.choose(size=size).size for size in range(20)] == list(range(20))


def test_a_selection_cannot_be_changed(hitters):
    fit = select("Salary ~ .", hitters)
    with pytest.raises(AttributeError):
        fit.size = 2
    params, path = fit.params, fit.path
    params[:], path.loc[:, "rss"] = 0, 0.0
    fit.terms.clear()
    same_fit(fit, select("Salary ~ .", hitters))
    assert fit.path["rss"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exhaustive"}, "Here that is 'best'"),
        ({"method": "both"}, "Here that is 'hybrid'"),
        ({"method": "laso"}, "Did you mean 'lasso'"),
        ({"criterion": "bicc"}, "Did you mean 'bic'"),
        ({"method": "pls", "criterion": "aic"}, "Use 'cv'"),
        ({"method": "best", "criterion": "pvalue"}, "cannot choose by"),
        ({"penalty": 1}, "option of ridge, lasso"),
        ({"nvmax": 3}, "Here that is max_size"),
        ({"max_sise": 3}, "Did you mean 'max_size'"),
        ({"max_size": -1}, "0 or more"),
        ({"max_size": 1, "include": ["Hits", "Runs"]}, "Raise max_size"),
        ({"include": ["Hitz"]}, "Did you mean 'Hits'"),
        ({"include": ["Hits:Runs"]}, "not a term of the formula"),
        ({"rule": "1se", "criterion": "aic"}, 'criterion="cv"'),
        ({"p_enter": 0.1, "criterion": "aic"}, 'criterion="pvalue"'),
        ({"method": "lasso", "penalty": -1}, "not negative"),
        ({"method": "ridge", "max_size": 3}, "lasso"),
        ({"method": "elastic_net", "l1_ratio": 2}, "between 0 and 1"),
        ({"weights": "wt"}, "no column 'wt'"),
        ({"missing": "impute"}, "'indicator'"),
        ({"sigma2": 0}, "above 0"),
        ({"n_jobs": 0}, "1 or more"),
    ],
)
def test_bad_options_name_what_would_work(hitters, options, message):
    with pytest.raises(SelectionError, match=message):
        select("Salary ~ .", hitters, **options)


def test_a_size_that_no_model_has_lists_those_that_exist():
    with pytest.raises(SelectionError, match="nearest sizes are 0, 2"):
        select("y ~ g", mixed()).choose(size=1)


def test_prediction_needs_only_the_chosen_columns_in_any_order():
    frame = mixed()
    fit = select("y ~ .", frame)
    close(fit.predict(frame[fit.terms[::-1]]), fit.fittedvalues)
    x0 = frame["x0"]  # noqa: F841
    with pytest.raises(SelectionError, match="no column 'x0'"):
        fit.predict(frame.drop(columns="x0"))


@pytest.mark.parametrize("formula", ["y ~ x0 + g", "y ~ bs(x0, df=4) + g", "y ~ poly(x0, 2) * C(g)"])
def test_prediction_returns_every_row_in_order_with_nan_where_a_value_is_missing(formula):
    frame = mixed()
    fit, new = select(formula, frame), frame[:4].set_axis(list("dcca"))
    new = new.assign(x0=new["x0"].where([True, False, True, True]), g=new["g"].where([True, True, False, True]))
    predicted = fit.predict(new)
    assert list(predicted.index) == list("dcca")
    close(predicted, fit.fittedvalues[:4] * [1, np.nan, np.nan, 1])
    assert fit.predict(new[1:2].assign(g=np.nan)).isna().all()
    assert len(fit.predict(new[:0])) == 0
    assert np.isfinite(fit.predict(frame.assign(x0=50.0))).all()


def test_prediction_uses_the_training_levels():
    frame = mixed()
    fit = select("y ~ .", frame)
    few = frame[frame["g"] == "c"].astype({"g": "category"})
    close(fit.predict(few), fit.fittedvalues[few.index])
    new = frame[:3].assign(g=["a", "zebra", "b"])
    with pytest.raises(SelectionError, match=r"'zebra'.*unseen="):
        fit.predict(new)
    assert list(fit.predict(new, unseen="nan").isna()) == [False, True, False]
    with pytest.raises(SelectionError, match="'x0' must hold numbers"):
        fit.predict(frame.assign(x0="high"))


@pytest.mark.parametrize("term", ["I(x0 - x0.mean())", "I(x0 / x0.max())", "pd.qcut(x0, 3)", "I(x0 > np.median(x0))"])
def test_a_term_that_depends_on_other_rows_refuses_to_predict(term):
    frame = numeric()
    fit = select(f"y ~ {term}", frame)
    assert pd.notna(fit.rss)
    with pytest.raises(SelectionError, match="depends on the other rows"):
        fit.predict(frame[:5])


def test_one_row_a_list_of_rows_or_no_data_predict():
    frame = mixed()
    fit = select("y ~ .", frame)
    close([fit.predict(row).item() for row in (frame.iloc[4], frame.iloc[4].to_dict())], fit.fittedvalues[4])
    close(fit.predict(frame[:3].to_dict("records")), fit.fittedvalues[:3])
    close(fit.predict(interval="prediction"), fit.predict(frame, interval="prediction"))
    close(select("y ~ x0", frame).predict(frame["x0"]), select("y ~ x0", frame).predict())


def test_names_may_be_capitals_and_threads_counted_back(credit):
    fit = select("Balance ~ .", credit, "Forward", criterion="AIC", n_jobs=-2)
    assert (fit.method, fit.criterion, fit.choose("BIC").criterion) == ("forward", "aic", "bic")


@pytest.mark.parametrize("method", ["group_lasso", "lasso", "ridge"])
def test_a_size_that_a_penalised_path_skips_is_an_error(method):
    balanced = pd.DataFrame({"g": list("abc") * 4, "y": [0, 1, -1] * 4})
    with pytest.raises(SelectionError, match="nearest sizes are"):
        select("y ~ g", balanced, method, cv=2).choose(size=1)


def test_aicc_is_that_of_mumin(hitters, r):
    fit = select("Salary ~ Hits + Walks + Years + CRBI + Division", hitters[:40], "best", criterion="aicc")
    close(fit.path["aicc"].min() + 2, r["aicc"])


@pytest.mark.parametrize("method", [*SUBSET, "lasso", "ridge", "pcr"])
def test_ebic_adds_the_log_of_the_number_of_models_of_a_size(hitters, method):
    fit = select("Salary ~ .", hitters, method, criterion="ebic")
    path = fit.path
    close(path["ebic"], path["bic"] + 2 * np.log(binom(19, path["df"])))
    close(fit.rss, path["rss"][path["ebic"].idxmin()])
    assert "EBIC" in str(fit)


def test_ebic_finds_a_few_columns_among_many():
    frame = numeric(n=80, p=600, rho=0, true=3, noise=0.5)
    assert select("y ~ .", frame, criterion="ebic", max_size=18).terms == ["x0", "x1", "x2"]
    assert select("y ~ .", frame, criterion="bic", max_size=18).size > 3
