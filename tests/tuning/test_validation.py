import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from regselect import SelectionError, select
from regselect.data.splits import BLOCK, Splits
from regselect.linalg.moments import Moments, merge

from ..helpers import METHODS, close, mixed, numeric


def test_best_by_cv_on_hitters(hitters):
    fit = select("Salary ~ .", hitters.dropna(), "best", cv=np.arange(263) % 10)
    assert fit.size == 11
    close(fit.path.loc[11, ["cv", "cv_se"]], [112057.339, 23948.139], 0, 5e-4)


def row_errors(frame, train, test, method, path, weights):
    """The test rows' squared errors for each row of the path, from a separate call on the training rows."""
    options = (
        {"penalty": path["penalty"].unique()} if "penalty" in path else {"criterion": "aic"} if "terms" in path else {}
    )
    coefs = select("y ~ .", frame.iloc[train], method, weights=weights[train], **options).coef_path
    coefs = coefs.iloc[np.minimum(np.arange(len(path)), len(coefs) - 1)]
    X = frame.iloc[test].assign(Intercept=1.0)[coefs.columns]
    return (frame["y"].to_numpy()[test, None] - X.to_numpy() @ coefs.to_numpy().T) ** 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [45, 400])
def test_each_fold_repeats_the_search_and_the_scaling(method, n):
    frame, weights, labels = numeric(7, n, 7, noise=3), np.random.default_rng(0).uniform(0.3, 3, n), np.arange(n) % 4
    path = select("y ~ .", frame, method, cv=labels, weights=weights).path
    folds = [
        np.average(row_errors(frame, train, test, method, path, weights), 0, weights[test])
        for train, test in PredefinedSplit(labels).split()
    ]
    close(path["cv"], np.mean(folds, axis=0), 1e-7)
    close(path["cv_se"], np.std(folds, axis=0, ddof=1) / 2, 1e-6)


def test_a_hold_out_has_the_standard_error_of_its_rows():
    frame, train, test = numeric(), np.arange(50), np.arange(50, 80)
    path = select("y ~ .", frame, cv=[(train, test)]).path
    errors = row_errors(frame, train, test, "forward", path, np.ones(80))
    close(path[["cv", "cv_se"]].T, [errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(30)])
    assert "25% hold-out" in str(select("y ~ .", frame, cv=0.25))


def test_leave_one_out_of_the_full_model_is_press():
    frame = numeric()
    fit = select("y ~ .", frame, cv="loo").choose(size=6)
    close(fit.path["cv"].iloc[-1], np.mean(fit.to_statsmodels().get_influence().resid_press ** 2))


def test_folds_can_be_a_column_an_array_or_a_splitter(hitters):
    labels = np.arange(322) % 5
    expected = select("Salary ~ .", hitters, cv=labels).path
    for frame, cv in [(hitters.assign(fold=[f"f{x}" for x in labels]), "fold"), (hitters, PredefinedSplit(labels))]:
        close(select("Salary ~ .", frame, cv=cv).path["cv"], expected["cv"])
    in_order = select("y ~ .", numeric(), cv=np.arange(80) // 20).path["cv"]
    close(select("y ~ .", numeric(), cv=KFold(4)).path["cv"], in_order)
    assert np.isfinite(select("y ~ .", numeric(), cv=TimeSeriesSplit(3)).path["cv"]).all()


@pytest.mark.parametrize("method", ["forward", "backward", "lasso", "ridge", "pls"])
def test_the_one_standard_error_rule_takes_the_simplest_model_within_it(hitters, method):
    fit = select("Salary ~ .", hitters, method, rule="1se")
    path = fit.path
    within = path[path["cv"] <= (path["cv"] + path["cv_se"])[path["cv"].idxmin()]]
    close(fit.rss, within["rss"].max())


@pytest.mark.parametrize("method", METHODS)
def test_the_same_seed_gives_the_same_bits_on_any_number_of_threads(method, monkeypatch):
    monkeypatch.setattr("regselect.runtime.jobs.THREADED_SECONDS", 0)
    frame = mixed(n=30_000)
    one, many, other = (select("y ~ .", frame, method, cv=4, seed=s, n_jobs=j) for s, j in [(1, 1), (1, 3), (2, 1)])
    assert one.path.equals(many.path)
    assert one.params.equals(many.params)
    assert not one.path["cv"].equals(other.path["cv"])


@pytest.mark.parametrize(
    ("cv", "message"),
    [(1, "2 to 80"), (81, "2 to 80"), (1.5, "between 0 and 1"), (0.001, "one side"), ("fold", "not a column"),
     (np.zeros(80), "same fold label"), (np.arange(5), "each of the 80 rows"), (GroupKFold(2), "fold labels"),
     (np.r_[np.nan, np.arange(79) % 2], "missing in 1 row"), (True, "not known")],
)  # fmt: skip
def test_bad_folds_are_explained(cv, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ .", numeric(), cv=cv)


def test_a_partition_draws_the_same_balanced_folds_as_the_whole():
    splits, n = Splits("folds", 7, seed=3), 2 * BLOCK + 11
    whole = splits.fold_of(0, n, n)
    assert np.ptp(np.bincount(whole)) <= 1
    assert np.array_equal(splits.fold_of(BLOCK - 5, n - 3, n), whole[BLOCK - 5 : n - 3])


@pytest.mark.parametrize("cuts", [[2, 5], [40, 41, 70]])
def test_factors_merge_and_subtract_to_those_of_the_rows(cuts):
    rng = np.random.default_rng(0)
    Z, w = rng.standard_normal((100, 4)) + np.array([1e9, 0, 0, 5]), rng.uniform(0.5, 2, 100)
    parts = [Moments.of_rows(Z, w, rows, True) for rows in np.split(np.arange(100), cuts)]
    for factor, start in [(merge(parts), 0), (merge(parts).without(parts[0], lambda: None), cuts[0])]:
        expected = np.cov((Z - Z[0])[start:].T, aweights=w[start:], ddof=0) * w[start:].sum()
        close(factor.root.T @ factor.root, expected, 1e-11)


@pytest.mark.parametrize("kind", [iter, tuple, np.array, lambda pairs: dict(enumerate(pairs)).values()])
def test_splits_may_be_any_iterable(kind):
    frame = numeric()
    given = kind(list(KFold(2).split(frame)))
    close(select("y ~ .", frame, cv=given).path["cv"], select("y ~ .", frame, cv=KFold(2)).path["cv"])
