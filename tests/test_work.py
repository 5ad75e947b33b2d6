import _thread
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from regselect import compare, select, work

from .helpers import numeric, same_fit


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 2, "cv": 3}])
def test_ctrl_c_stops_a_search_that_would_take_years_and_leaves_no_thread(options):
    frame = numeric(n=400, p=150, true=0)
    select("y ~ .", frame.iloc[:, -25:], "best")
    before, timer = set(threading.enumerate()), threading.Timer(0.4, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        select("y ~ .", frame, "best", all_sizes=True, time_limit=None, **options)
    timer.join()
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("Best subset", lambda **x: select("y ~ .", numeric(p=20), "best", **x)),
        ("Cross-validation", lambda **x: select("y ~ .", numeric(), "lasso", **x)),
        ("Stability", lambda **x: select("y ~ .", numeric(), **x).stability(3)),
        ("Inference", lambda **x: select("y ~ .", numeric(), **x).inference()),
        ("Comparison", lambda **x: compare("y ~ .", numeric(), ["forward"], **x)),
    ],
)
def test_a_bar_appears_only_once_the_work_has_run_long(capsys, monkeypatch, label, call):
    monkeypatch.setattr(work, "QUIET_SECONDS", 1e9)
    call()
    assert label not in capsys.readouterr().err
    monkeypatch.setattr(work, "QUIET_SECONDS", 0)
    call(progress=False)
    assert capsys.readouterr() == ("", "")
    call()
    assert label in capsys.readouterr().err


def test_concurrent_callers_agree_and_blas_gets_its_threads_back():
    frame, before = numeric(n=300, p=30), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: select("y ~ .", frame, "best", cv=3), range(3)))
    same_fit(fits[0], fits[2])
    assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before


def test_optional_libraries_are_not_imported_until_used():
    code = (
        "import sys, regselect; str(regselect.select('Salary ~ .', regselect.datasets.load_hitters()));"
        "print(sorted({'matplotlib', 'dask', 'sklearn', 'tqdm'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
