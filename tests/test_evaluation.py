"""Groups, held-out error, and predictions that draw on residuals."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from regselect import SelectionError, SelectionWarning, compare, select
from regselect.sklearn import SelectionRegressor

from .families.oracles import outcomes
from .helpers import close, mixed, numeric


def patients():
    """Each patient's rows are copies, so a fold that splits them is far too hopeful."""
    return (
        numeric(n=30, p=25, true=0)
        .assign(who=[f"p{i}" for i in range(30)])
        .iloc[np.arange(120) % 30]
        .reset_index(drop=True)
    )


@pytest.mark.parametrize("cv", [None, 4, 0.3, "loo", GroupKFold(3)])
def test_folds_keep_groups_whole(cv):
    frame = patients()
    fit = select("y ~ .", frame, "ridge", cv=cv, groups="who")
    assert fit.cv > 0.5 * frame["y"].var() > select("y ~ . - who", frame, "ridge").cv
    assert "120 rows in 30 groups" in str(pickle.loads(pickle.dumps(fit.remove_data())))
    close(select("y ~ . - who", frame, "ridge", cv=cv, groups=frame["who"].to_numpy()).path["cv"], fit.path["cv"])


def test_resampling_and_the_estimator_keep_groups_whole():
    frame = patients()
    fit = select("y ~ .", frame, "lasso", groups="who", cv=3)
    for seed in range(3):
        first, second = (set(frame["who"][half]) for half in fit._result.rows("").halves(seed))
        assert (len(first), len(first | second)) == (15, 30)
    assert fit.evaluate(cv=5).scores["r2"] < 0.1
    assert fit.stability(3).frequency.mean() < 0.3
    table = compare("y ~ .", frame, ["ridge"], cv=3, groups="who").table
    assert table.loc["ridge", "mse"] > 0.9 * table.loc["mean", "mse"]
    model = SelectionRegressor("lasso", cv=3).fit(frame.drop(columns=["y", "who"]), frame["y"], groups=frame["who"])
    close(model.selection_.path["cv"], fit.path["cv"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "whom"}, "no column"),
        ({"groups": [1, 2]}, "120 rows"),
        ({"groups": [1] * 120}, "one group"),
        ({"groups": [None, *range(119)]}, "missing in 1 row"),
        ({"groups": "who", "cv": 31}, "30 groups"),
    ],
)
def test_bad_groups_are_errors(options, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ x0", patients(), **options)


@pytest.mark.parametrize("method", ["best", "average", "lasso", "pls"])
def test_scores_on_new_rows_are_scikit_learns(method):
    train, test = mixed(), mixed(1).assign(w=np.tile([1.0, 2.0, 0.0], 30))
    test.loc[0, "y"] = np.nan
    fit = select("y ~ x0 + x1 + g + offset(x2)", train.assign(w=1.0), method, weights="w").remove_data()
    result, rows = pickle.loads(pickle.dumps(fit.evaluate(test))), test.dropna().query("w > 0")
    y, predicted, w = rows["y"], fit.predict(rows), rows["w"]
    pd.testing.assert_series_equal(result.predictions, predicted, check_index_type=False)
    expected = [
        metric(y, predicted, sample_weight=w)
        for metric in (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    ]
    close(result.scores, [*expected, np.polyfit(predicted - rows["x2"], y - rows["x2"], 1, w=np.sqrt(w))[0]])
    X = pd.get_dummies(rows[["x0", "x1", "g"]], drop_first=True).to_numpy(float)
    errors = (y - rows["x2"]).to_numpy() - fit.coef_path.to_numpy() @ np.c_[np.ones(len(X)), X].T
    close(result.path["mse"], np.average(errors**2, axis=1, weights=w))
    assert "31 rows" in result.notes[0] and "rmse" in str(result)
    assert all(result.plot(kind).has_data() for kind in ("predictions", "path"))
    plt.close("all")


def test_a_binary_outcome_is_scored_and_calibrated():
    train, test = (
        outcomes("binomial", seed).assign(y=lambda rows: rows["y"].map({0: "no", 1: "yes"})) for seed in (0, 1)
    )
    fit, y = select("y ~ x0 + x1 + x2 + g", train, family="binomial"), test["y"] == "yes"
    result, chances = fit.evaluate(test), fit.predict(test)
    slope = sm.Logit(y, sm.add_constant(fit.predict(test, which="linear"))).fit(disp=0).params.iloc[1]
    deviance = 2 * metrics.log_loss(y, chances)
    expected = [
        metrics.d2_log_loss_score(y, chances),
        slope,
        deviance,
        metrics.roc_auc_score(y, chances),
        metrics.brier_score_loss(y, chances),
    ]
    close(result.scores[2:], expected, 1e-7)
    close(result.path["deviance"][fit.path["model_size"] == fit.size], deviance, 1e-7)
    assert "probability" in result.plot().get_xlabel()
    assert np.isnan(fit.evaluate(test[y]).scores["auc"])
    with pytest.raises(SelectionError, match="class 'maybe'"):
        fit.evaluate(test.replace("no", "maybe"))
    with pytest.warns(SelectionWarning, match="mean effect"):
        select("y ~ g", train, family="binomial", include="g").evaluate(test.replace("a", "z"))
    assert fit.evaluate(test.drop(columns="x2")).path is None


@pytest.mark.parametrize(
    "options", [{"method": "best"}, {"method": "lasso", "cv": 3}, {"method": "average", "family": "poisson"}]
)
def test_each_fold_repeats_the_whole_selection_as_compare_does(options):
    frame, labels = outcomes("poisson").drop(columns=["o", "w"]), np.arange(120) % 3
    frame.loc[5, "y"] = np.nan
    result = select("y ~ .", frame, **options).evaluate(cv=labels)
    by_hand = [select("y ~ .", frame[labels != k], **options).predict(frame[labels == k]) for k in range(3)]
    close(result.predictions, pd.concat(by_hand).drop(5).sort_index(), 1e-7)
    assert result.path is None


def test_forward_validation_of_lags_trains_only_on_the_past():
    frame = numeric(n=120, p=2).assign(y=lambda rows: rows["y"].cumsum())
    fit = select("y ~ lag(y) + lag(y, 2) + x0 + x1", frame, cv=TimeSeriesSplit(3))
    changed = frame.assign(y=frame["y"] + 50 * (frame.index > 110))
    results = [
        select("y ~ lag(y) + lag(y, 2) + x0 + x1", rows, cv=TimeSeriesSplit(3)).evaluate() for rows in (frame, changed)
    ]
    close(*(result.predictions.loc[:111] for result in results))
    assert len(fit.evaluate(frame[100:]).predictions) == 20 - 1 - ("lag(y, 2)" in fit.terms)


def test_rsquared_and_cv_are_those_of_the_chosen_row():
    fit = select("y ~ .", numeric(), cv=5, rule="1se")
    close([fit.rsquared, fit.cv], [fit.to_statsmodels().rsquared, fit.path["cv"][fit.size]])
    assert np.isnan(select("y ~ .", numeric()).cv)


@pytest.mark.parametrize(("method", "at"), [("lasso", "penalty"), ("pls", "size")])
def test_prediction_intervals_are_quantiles_of_held_out_residuals(method, at):
    frame, labels, new = numeric(n=99), np.arange(99) % 3, numeric(1)
    fit, residuals = select("y ~ .", frame, method, cv=labels), []
    for k in range(3):
        inner = select("y ~ .", frame[labels != k], method).choose(**{at: getattr(fit, at)})
        residuals += list(frame["y"][labels == k] - inner.predict(frame[labels == k]))
    for kept in (fit, pickle.loads(pickle.dumps(select("y ~ .", frame, method, cv=labels).remove_data()))):
        close(
            kept.predict(new, "prediction", 0.9),
            fit.predict(new).to_numpy()[:, None] + [0, *np.sort(residuals)[[4, 94]]],
            1e-7,
        )
    assert (fit.predict(new, "prediction", 0.999)["upper"] > fit.predict(new) + max(residuals)).all()


@pytest.mark.parametrize(
    ("response", "back"),
    [("log(y)", np.exp), ("np.log1p(y)", np.expm1), ("log10(y)", lambda x: 10**x), ("I(sqrt(y))", np.square)],
)
def test_the_original_scale_is_reached_by_smearing(response, back):
    frame = numeric().assign(y=lambda rows: np.exp(rows["y"] / 4) + 3)
    fit = select(f"{response} ~ .", frame)
    expected = back(fit.fittedvalues.to_numpy()[:, None] + fit.resid.to_numpy()).mean(axis=1)
    table = select(f"{response} ~ .", frame).remove_data().predict(frame, "prediction", which="original")
    close(table, np.c_[expected, back(fit.predict(frame, "prediction").iloc[:, 1:])])
    assert fit.predict(which="original").name == "y"


def test_only_known_transforms_are_undone():
    frame = numeric()
    close(select("y ~ .", frame).predict(which="original"), select("y ~ .", frame).predict())
    with pytest.raises(SelectionError, match="undoes log"):
        select("I(y^3) ~ .", frame).predict(which="original")


@pytest.mark.parametrize("cv", [5, "loo"])
def test_folds_with_other_intercepts_do_not_seem_to_rank_the_rows(cv):
    frame = numeric(n=63, p=1).assign(y=lambda rows: rows.index % 3 == 0)
    scores = select("y ~ x0", frame, family="binomial", max_size=0).evaluate(cv=cv).scores
    assert abs(scores["auc"] - 0.5) < 1e-12 and np.isnan(scores["calibration_slope"])
    assert np.isnan(select("y ~ x0", numeric(n=63), max_size=0).evaluate(cv=cv).scores["calibration_slope"])


def test_the_auc_in_folds_counts_the_pairs_within_each():
    frame, folds = outcomes("binomial"), np.arange(120) % 3
    found = select("y ~ x0 + x1", frame, family="binomial").evaluate(cv=folds)
    parts = [(found.observed[folds == i], found.predictions[folds == i]) for i in range(3)]
    pairs = [y.sum() * (1 - y).sum() for y, _ in parts]
    close(found.scores["auc"], np.average([metrics.roc_auc_score(*part) for part in parts], weights=pairs))


def test_the_calibration_slope_gives_no_credit_for_the_offset():
    train, test = (outcomes("poisson", seed).assign(o=lambda rows: 3 * rows["o"]) for seed in (0, 1))
    fit = select("y ~ x0 + x1 + offset(o)", train, family="poisson")
    X = sm.add_constant(fit.predict(test, which="linear") - test["o"])
    expected = sm.GLM(test["y"], X, sm.families.Poisson(), offset=test["o"]).fit().params.iloc[1]
    close(fit.evaluate(test).scores["calibration_slope"], expected, 1e-6)


def test_a_negative_binomials_deviance_is_measured_from_its_saturated_model():
    train, test = outcomes("negative_binomial"), outcomes("negative_binomial", 1)
    fit = select("y ~ x0 + x1", train, family="negative_binomial")
    found, law = fit.evaluate(test), sm.families.NegativeBinomial(alpha=1 / fit.theta)
    close(found.scores["deviance"], law.deviance(test["y"], fit.predict(test)) / 120)
    close(found.path["deviance"][fit.size], found.scores["deviance"])
    table = compare("y ~ x0 + x1", train, ["forward"], family=law, cv=np.arange(120) % 3).table
    held_out = select("y ~ x0 + x1", train, family=law).evaluate(cv=np.arange(120) % 3).predictions
    close(table.loc["forward", "deviance"], law.deviance(train["y"], held_out) / 120)


def test_repeated_folds_are_named_as_such_and_do_not_shrink_the_standard_error():
    once = list(KFold(5, shuffle=True, random_state=0).split(np.arange(80)))
    single, thrice = (select("y ~ .", numeric(), cv=once * times) for times in (1, 3))
    assert "5-fold cross-validation, repeated 3 times" in str(thrice.remove_data())
    assert "repeated 3 times" in str(single.evaluate(cv=once * 3))
    close(thrice.path["cv_se"], single.path["cv_se"] * np.sqrt(12 / 14))
    assert "on 4 overlapping splits" in str(
        select("y ~ .", numeric(), cv=ShuffleSplit(4, test_size=0.4, random_state=0))
    )


def test_prediction_intervals_allow_for_a_search_among_many_columns():
    covered = []
    for seed in range(8):
        frame = numeric(seed, 400, 300, rho=0, true=0)
        frame["y"] += 0.5 * frame.iloc[:, :10].sum(axis=1)
        band = select("y ~ .", frame[:100]).remove_data().predict(frame[100:], "prediction")
        covered.append(frame["y"][100:].between(band["lower"], band["upper"]).mean())
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("cv", [10, "loo"])
def test_columns_that_vary_only_between_groups_get_their_auc_and_slope(cv):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    frame = pd.DataFrame({"x": rng.normal(size=30)[groups], "g": groups})
    frame["y"] = rng.logistic(size=600) < 1.5 * frame["x"]
    scores = select("y ~ x", frame, family="binomial", groups="g", include="x").evaluate(cv=cv).scores
    close(scores["auc"], metrics.roc_auc_score(frame["y"], frame["x"]), atol=0.05)
    close(scores["calibration_slope"], 1, atol=0.2)


def test_single_steps_ahead_are_pooled_and_never_see_the_future():
    found = select("y ~ x0 + x1", numeric()).evaluate(cv=TimeSeriesSplit(30, test_size=1))
    close(found.scores["calibration_slope"], np.polyfit(found.predictions, found.observed, 1)[0])
    assert not found.notes
