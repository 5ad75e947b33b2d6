import contextlib
import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

from regselect import SelectionError, compare, select

from ..helpers import METHODS, close, mixed, numeric, same_fit


@pytest.fixture(scope="module")
def running():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with Client(cluster, set_as_default=False) as client:
        yield client
    with contextlib.suppress(TimeoutError):  # older releases wait forever for a worker that was killed
        cluster.close(timeout=10)


@pytest.fixture
def cluster(running):
    with dask.config.set(scheduler=running):
        yield running


@pytest.fixture
def frame():
    frame = mixed(n=400).assign(w=np.tile([1.0, 2.0, 0.5, 0.0], 100), fold=np.arange(400) % 5, empty=np.nan)
    frame.loc[390:, "g"] = "only in the last"
    frame.loc[[3, 200], "x1"], frame.loc[100, "y"] = np.nan, np.nan
    return frame


def partitioned(frame, read=lambda part: part):
    """Uneven partitions, of which the first and another are empty."""
    parts = [frame[a:b] for a, b in [(0, 0), (0, 3), (3, 150), (150, 150), (150, 380), (380, None)]]
    return dd.from_map(read, parts, meta=frame[:0])


@pytest.mark.parametrize("method", METHODS)
def test_a_cluster_gives_the_pandas_result(cluster, frame, method):
    for options in ({"cv": "fold", "weights": "w"}, {}):
        fit, expected = (select("y ~ .", data, method, **options) for data in (partitioned(frame), frame))
        same_fit(fit, expected)
        close(fit.path.filter(["rss", "llf", "cv", "cv_se"]), expected.path.filter(["rss", "llf", "cv", "cv_se"]))
        assert fit.notes == expected.notes


def test_losing_a_worker_midway_changes_nothing(cluster, frame, tmp_path):
    reads = tmp_path / "reads"

    def read(part):
        with reads.open("a") as log:
            log.write(".")
        if len(part) == 230 and reads.stat().st_size > 8 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    fit = select("y ~ .", partitioned(frame, read), "lasso")
    assert (tmp_path / "died").exists()
    same_fit(fit, select("y ~ .", frame, "lasso"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x0, 3) + bs(x1, df=5) + center(I(standardize(x2)^2)) * C(h, Sum)", {"method": "ridge"}),
        ("y ~ . - w", {"missing": "indicator", "method": "pls"}),
        ("y ~ 0 + x0 + x1 + g", {"cv": 0.3, "rule": "1se"}),
        ("y ~ .", {"method": "ridge", "cv": "loo", "weights": "w"}),
    ],
)
def test_the_local_scheduler_learns_over_all_partitions(frame, formula, options):
    fit, expected = (select(formula, data, **options) for data in (partitioned(frame), frame))
    same_fit(fit, expected)
    close(fit.path[["cv", "cv_se"]], expected.path[["cv", "cv_se"]], 1e-7)


def test_ill_conditioned_and_wide_data_lose_nothing_in_the_merge():
    tall = numeric(n=400, p=2).assign(x1=lambda d: 1.7e12 + d.index, twin=lambda d: d["x0"] + 1e-7 * np.sin(d.index))
    for frame in (tall, numeric(n=40, p=70)):
        close(select("y ~ .", dd.from_pandas(frame, 4)).path["rss"][:20], select("y ~ .", frame).path["rss"][:20], 1e-7)


def test_complete_data_are_read_once_and_prediction_is_lazy():
    frame, reads = mixed(n=400).assign(fold=np.arange(400) % 5), []

    def read(start):
        reads.append(start)
        return frame[start : start + 100]

    data = dd.from_map(read, [0, 100, 200, 300], meta=frame[:0])
    fit = select("y ~ .", data, cv="fold")
    assert sorted(reads) == [0, 0, 100, 200, 300]  # the first partition also serves as a preview
    fit.choose("aic").inference(cov="nonrobust")
    predictions = fit.predict(data, interval="confidence")
    assert len(reads) == 5
    close(predictions.compute(), fit.predict(frame, interval="confidence"))
    close(fit.choose("aic").inference(), select("y ~ . - fold", frame, criterion="aic").inference(), 1e-5)


def test_choose_compare_and_pickling_work(frame):
    data = partitioned(frame)
    fit, expected = select("y ~ .", data), select("y ~ .", frame)
    close(fit.choose("cv").path["cv"], expected.choose("cv").path["cv"])
    close(pickle.loads(pickle.dumps(fit)).predict(frame), expected.predict(frame))
    for cv in (5, "fold"):
        ours, theirs = (compare("y ~ .", x, ["best", "lasso", "pcr"], cv=cv).table.sort_index() for x in (data, frame))
        close(ours[["mse", "se"]], theirs[["mse", "se"]])


def test_what_needs_all_the_rows_says_so(frame):
    data = partitioned(frame)
    fit = select("y ~ .", data)
    for call in [
        lambda: fit.resid,
        fit.to_statsmodels,
        fit.stability,
        lambda: select("y ~ .", data, cv="loo"),
        lambda: select("y ~ .", data, weights=np.ones(400)),
    ]:
        with pytest.raises(SelectionError, match="rows in memory"):
            call()
    with pytest.raises(SelectionError, match="differ between partitions"):
        select("y ~ I(x0 - x0.mean())", data)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d.assign(x0=d["x0"].where(d.index % 150 != 7, np.inf)),
        lambda d: d.assign(h=d["h"].where(d.index < 399, "YES")),
        lambda d: d.assign(x0=d["x0"].where(d.index > 300)),
    ],
)
def test_errors_are_those_of_pandas(frame, spoil):
    messages = []
    for data in (spoil(frame), partitioned(spoil(frame))):
        with pytest.raises(SelectionError) as caught:
            select("y ~ .", data)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_categories_that_differ_between_partitions_are_united(frame):
    data = partitioned(frame).map_partitions(
        lambda part: part.astype({"g": "category"}), meta=frame[:0].astype({"g": "category"})
    )
    same_fit(select("y ~ .", data), select("y ~ .", frame))


def test_parquet_files_give_the_seeded_folds_of_pandas(tmp_path):
    frame = numeric(n=600, p=20)
    dd.from_pandas(frame, 6).to_parquet(tmp_path)
    for formula in ("y ~ .", "y ~ x0 + x1"):
        close(*(select(formula, data, cv=4).path["cv"] for data in (dd.read_parquet(tmp_path), frame)))


def test_a_selection_inside_a_task_gives_up_the_workers_only_thread():
    def task():
        return select("y ~ .", dd.from_pandas(numeric(), 3), cv=0.3, n_jobs=2).terms

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    expected = task()
    with Client(processes=False, protocol="tcp", **options) as client:
        assert client.submit(task).result(timeout=60) == expected
