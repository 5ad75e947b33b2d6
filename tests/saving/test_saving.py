import functools
import gzip
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regselect import Selection, SelectionError, select
from regselect.saving.schema import FORMAT

from ..helpers import METHODS, close, mixed, numeric, same_fit
from . import freeze


@pytest.mark.parametrize("method", METHODS)
def test_a_pickled_fit_is_whole(method):
    frame = mixed()
    fit = select("y ~ . + np.exp(x0) + cr(x1, df=3, constraints='center')", frame, method, cv=4)
    opened = pickle.loads(pickle.dumps(fit))
    assert str(opened) == str(fit)
    assert opened.resid.equals(fit.resid)
    assert opened.predict(frame).equals(fit.predict(frame))
    same_fit(opened.choose(rule="1se"), fit.choose(rule="1se"))


def agree(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            agree(found[key], expected[key])
    elif isinstance(expected, float) or (isinstance(expected, list) and any(isinstance(x, float) for x in expected)):
        # A criterion that a method lacks is all NaN. SciPy's t quantiles differ in the ninth digit between versions.
        np.testing.assert_allclose(found, expected, 1e-7, 1e-5)
    else:
        assert found == expected


@functools.cache
def frozen(version):
    return pickle.loads(
        gzip.decompress((Path(__file__).parent / "frozen" / f"format_{version}.pickle.gz").read_bytes())
    )


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize(("version", "name"), [(v, name) for v in range(1, FORMAT + 1) for name in frozen(v)])
def test_what_any_format_saved_opens_whole_and_saves_again(version, name):
    saved, expected = frozen(version)[name]
    opened = pickle.loads(saved)
    agree(freeze.answers(name, opened), expected)
    agree(freeze.answers(name, pickle.loads(pickle.dumps(opened))), expected)


def test_a_fit_predicts_in_another_process(tmp_path):
    frame = mixed()
    fit = select("y ~ poly(x0, 2) + g", frame, "pls")
    (tmp_path / "fit").write_bytes(pickle.dumps((frame, fit)))
    code = "import pickle; frame, fit = pickle.load(open('fit', 'rb')); print(fit.predict(frame).sum())"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
    close(float(printed), fit.predict(frame).sum())


def test_what_is_saved_names_only_public_classes_and_no_private_attribute():
    saved = pickle.dumps(freeze.make(FORMAT))
    strings = {arg for _, arg, _ in pickletools.genops(saved) if isinstance(arg, str)}
    assert {text for text in strings if text.startswith(("regselect", "pandas", "patsy"))} == {
        "regselect",
        "regselect.sklearn",
    }
    assert not {"_all_knots", "_constraints"} & strings


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {i}" for i in range(80)], name="who"),
        pd.date_range("2020", periods=80, tz="Asia/Tokyo"),
        pd.period_range("2020-01", periods=80, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(40)], names=["k", "i"]),
    ],
)
def test_the_index_survives(index):
    assert pickle.loads(pickle.dumps(select("y ~ .", numeric().set_axis(index)))).resid.index.equals(index)


def test_a_later_format_is_refused():
    with pytest.raises(SelectionError, match="Upgrade"):
        Selection.__new__(Selection).__setstate__({"format": FORMAT + 1})


def test_a_function_that_cannot_be_pickled_is_named_at_saving():
    def squash(x):
        return np.tanh(x)

    fit = select("y ~ squash(x0)", numeric())
    with pytest.raises(SelectionError, match="uses squash"):
        pickle.dumps(fit)


@pytest.mark.parametrize("method", ["forward", "lasso", "ridge", "pls"])
@pytest.mark.parametrize(("n", "p"), [(80, 6), (12, 30)])
def test_remove_data_leaves_no_training_value(method, n, p):
    frame = numeric(n=n, p=p).set_axis([f"secret {i}" for i in range(n)])
    fit = select("y ~ . + poly(x0, 2)", frame, method)
    saved = pickle.dumps(fit.remove_data())
    values = np.append(frame, frame - frame.mean())
    assert b"secret" not in saved
    assert not any(value.tobytes() in saved for value in values)
    opened = pickle.loads(saved)
    close(opened.predict(frame), fit.fittedvalues)
    assert str(opened) == str(fit)
    with pytest.raises(SelectionError, match="training rows"):
        opened.choose("cv")
