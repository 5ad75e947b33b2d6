import numpy as np
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from regselect import SelectionWarning, select
from regselect.sklearn import SelectionClassifier, SelectionRegressor

from .helpers import close, mixed, numeric, same_fit


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:Skipping check")
@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("estimator", [SelectionRegressor(), SelectionClassifier()])
def test_it_passes_scikit_learns_own_checks(estimator):
    faulty = {}
    if is_classifier(estimator) and sklearn.__version__.startswith("1.6."):
        faulty["check_sample_weight_equivalence_on_dense_data"] = "1.6 gives the two binary fits different labels"
    results = check_estimator(estimator, expected_failed_checks=faulty)
    assert {result["status"] for result in results if result["check_name"] not in faulty} <= {"passed", "skipped"}


def test_arrays_give_a_slope_for_each_feature():
    frame = numeric()
    X, y = np.column_stack([np.ones(80), frame.drop(columns="y")]), frame["y"].to_numpy()
    model = SelectionRegressor("best").fit(X, y)
    assert list(model.get_support(indices=True)) == [1, 2, 3]
    assert list(model.get_feature_names_out()) == ["x1", "x2", "x3"]
    close(X @ model.coef_ + model.intercept_, model.predict(X))
    close(model.predict(X), LinearRegression().fit(model.transform(X), y).predict(X[:, 1:4]))


def test_frames_with_factors_give_the_result_of_select():
    frame, weights = mixed(), np.tile([1.0, 2.0], 45)
    X = frame.drop(columns="y").rename(columns={"x0": "y"})
    model = SelectionRegressor(criterion="aic").fit(X, frame["y"], sample_weight=weights)
    same_fit(model.selection_, select("z ~ .", X.assign(z=frame["y"]), criterion="aic", weights=weights))
    assert list(model.set_output(transform="pandas").transform(X).columns) == model.selection_.terms


def test_it_works_in_pipelines_and_grid_searches():
    frame = numeric()
    X, y = frame.drop(columns="y"), frame["y"]
    pipeline = make_pipeline(StandardScaler(), SelectionRegressor("lasso"))
    search = GridSearchCV(pipeline, {"selectionregressor__penalty": [5.0, 0.05]}, cv=3).fit(X, y)
    assert search.best_params_ == {"selectionregressor__penalty": 0.05}
    close(
        clone(search.best_estimator_).fit(X, y).predict(X), select("y ~ .", frame, "lasso", penalty=0.05).fittedvalues
    )


def test_a_new_level_gets_the_mean_effect_with_a_warning():
    frame = mixed()
    model, new = SelectionRegressor().fit(frame.drop(columns="y"), frame["y"]), frame.drop(columns="y").assign(g="new")
    with pytest.warns(SelectionWarning, match="'new'.*mean effect"):
        close(model.predict(new), model.selection_.predict(new, unseen="mean"))


def test_the_classifier_and_a_regressor_of_counts_match_scikit_learns_own():
    frame = numeric(noise=2)
    X, y = frame.drop(columns="y"), np.where(frame["y"] > 0, "up", "down")
    model = SelectionClassifier("ridge", penalty=1 / 80, standardize=False).fit(X, y)
    expected = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, y)
    for name in ("predict_proba", "decision_function"):
        close(getattr(model, name)(X), getattr(expected, name)(X), 1e-6)
    close(np.c_[model.coef_, model.intercept_], np.c_[expected.coef_, expected.intercept_], 1e-6)
    assert list(model.predict(X)) == list(expected.predict(X))
    counts = frame["y"].abs().round()
    model = SelectionRegressor("ridge", family="poisson", penalty=0.1, standardize=False).fit(X, counts)
    close(
        model.predict(X),
        PoissonRegressor(alpha=0.1, tol=1e-12, solver="newton-cholesky").fit(X, counts).predict(X),
        1e-6,
    )


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_missing_value_is_given_no_class(missing):
    frame = numeric()
    y = frame.pop("y") > 0
    gappy = frame[:3].assign(x0=[0, np.nan, 0])
    with pytest.raises(ValueError, match=r"missing .* in 1 row"):
        SelectionClassifier(missing=missing).fit(frame, y).predict(gappy)
    regressor = SelectionRegressor(missing=missing).fit(frame, y)
    if missing == "drop":
        assert np.isnan(regressor.predict(gappy)).tolist() == [False, True, False]
    else:
        with pytest.raises(ValueError, match=r"missing .* in 1 row"):
            regressor.predict(gappy)
