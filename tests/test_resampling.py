import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from regselect import SelectionError, compare, select

from .helpers import close, mixed, numeric, same_fit


@pytest.mark.parametrize("options", [{}, {"method": "best"}, {"method": "lasso"}, {"cv": np.arange(200) % 4}])
def test_stability_separates_real_terms_from_noise(options):
    result = select("y ~ .", numeric(n=200, p=8), **options).stability(30)
    assert (result.frequency[["x0", "x1", "x2"]] == 1).all()
    assert result.frequency.drop(["x0", "x1", "x2"]).mean() < 0.6
    assert result.models["count"].sum() == 30
    for term, share in result.frequency.items():
        close(share, result.models["frequency"][[term in terms for terms in result.models["terms"]]].sum())


def test_a_half_sample_is_a_whole_new_selection(hitters):
    frame = hitters.dropna()
    half = np.sort(np.random.default_rng([4, 1, 0]).permutation(263)[:131])
    result = select("Salary ~ .", frame, "lasso", seed=4).stability(1)
    assert list(result.models["terms"][0]) == select("Salary ~ .", frame.iloc[half], "lasso", seed=4).terms


def test_compare_equals_a_loop_of_selections_on_the_training_rows():
    frame = mixed().assign(fold=np.arange(90) % 3, w=np.tile([1.0, 2.0], 45))
    entries = {"forward": {}, "sparse": {"method": "lasso", "rule": "1se"}, "pls": {}}
    entries |= {f"net by {x}": {"method": "elastic_net", "l1_ratio": 0.05, "criterion": x} for x in ("cv", "aic")}
    result = compare("y ~ .", frame, entries, cv="fold", weights="w")
    errors = {}
    for label, options in {
        **entries,
        "full": {"method": "forward", "include": "."},
        "mean": {"method": "forward", "max_size": 0},
    }.items():
        options = {"method": label, "weights": "w", **options}
        by_cv = options["method"] != "forward"
        errors[label] = []
        for _, test in frame.groupby("fold"):
            train = frame.drop(test.index)
            fit = select("y ~ .", train.drop(columns="fold"), cv=train["fold"] if by_cv else None, **options)
            errors[label].append(np.average((test["y"] - fit.predict(test)) ** 2, weights=test["w"]))
    for label, row in result.table.iterrows():
        paired = np.subtract(errors[label], errors[result.best])
        expected = [
            np.mean(errors[label]),
            np.std(errors[label], ddof=1) / 3**0.5,
            paired.mean(),
            paired.std(ddof=1) / 3**0.5,
        ]
        close(row[["mse", "se", "diff", "diff_se"]], expected, 1e-7, 1e-12)
    assert result.best == result.table["mse"].idxmin()
    same_fit(result.fits["pls"], select("y ~ .", frame, "pls", cv="fold", weights="w"))
    assert len(result.plot().get_yticklabels()) == 7


def test_on_wide_noise_nothing_clearly_beats_the_mean_and_failures_are_listed():
    result = compare(
        "y ~ .", numeric(n=80, p=300, rho=0, true=0), ["forward", "backward", "lasso", "ridge", "pcr", "pls"]
    )
    table = result.table
    assert table.loc["mean", "diff"] <= 2 * table.loc["mean", "diff_se"]
    assert table.loc[["backward", "full"], "mse"].isna().all()
    assert "cannot start from the full model" in table.loc["backward", "note"]
    assert "Could not run" in str(result)


def test_a_shared_option_goes_to_the_methods_that_take_it():
    fits = compare("y ~ .", numeric(), ["forward", "lasso"], cv=2, penalty=1.5, max_size=2).fits
    assert (fits["lasso"].penalty, fits["forward"].size) == (1.5, 2)


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [(["laso"], {}, "Did you mean"), ([], {}, "list of names"), ({"lasso": {"weights": "x0"}}, {}, "same for every"),
     (["pcr"], {"cv": 0.3}, "two or more folds"), (["pcr"], {"nbest": 2}, "option of best")],
)  # fmt: skip
def test_mistakes_in_the_call_are_errors_and_not_rows_of_the_table(methods, options, message):
    with pytest.raises(SelectionError, match=message):
        compare("y ~ .", numeric(), methods, **options)


def test_an_inner_splitter_splits_each_training_set():
    frame, errors = numeric(noise=3), []
    for train, test in TimeSeriesSplit(3).split(frame):
        fit = select("y ~ .", frame.iloc[train], "lasso", cv=TimeSeriesSplit(3))
        errors.append(np.mean((frame["y"][test] - fit.predict(frame.iloc[test])) ** 2))
    table = compare("y ~ .", frame, {"lasso": {"cv": TimeSeriesSplit(3)}}, cv=TimeSeriesSplit(3).split(frame)).table
    close(table.loc["lasso", "mse"], np.mean(errors))
