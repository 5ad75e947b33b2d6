"""A remedy that an error offers must work, and columns that the formula does not need must do no harm."""

import ast
import io
import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from regselect import SelectionError, select

from ..families.oracles import outcomes
from ..helpers import mixed, numeric, same_fit


def refusal(*arguments, **options):
    with pytest.raises(SelectionError) as caught:
        select(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("padding", ["{}", " {}", "{} ", "  {} "])
def test_the_marker_that_an_error_names_is_the_one_in_the_file(padding):
    frame = mixed()
    text = frame.assign(g=frame["g"].replace("c", "?").map(padding.format)).to_csv(index=False)
    markers = ast.literal_eval(re.search(r"na_values=(\[.*?\])", refusal("y ~ .", pd.read_csv(io.StringIO(text))))[1])
    same_fit(
        select("y ~ .", pd.read_csv(io.StringIO(text), na_values=markers)), select("y ~ .", frame.query("g != 'c'"))
    )


def test_log1p_is_offered_for_a_logarithm_but_not_for_an_exposure():
    frame = outcomes("poisson").assign(t=np.arange(120.0), catalog=np.append(np.inf, np.arange(119)))
    assert "log1p" in refusal("y ~ log(t)", frame)
    assert "log1p" not in refusal("y ~ catalog", frame)
    said = refusal("y ~ x0 + offset(log(t))", frame, family="poisson")
    assert "log1p" not in said and "no exposure" in said


@pytest.mark.parametrize("name", ["offset", "exposure"])
def test_an_offset_as_a_keyword_is_pointed_to_the_formula(name):
    assert "offset(" in refusal("y ~ x0", outcomes("poisson"), family="poisson", **{name: "o"})


@pytest.mark.parametrize("method", ["forward", "average", "lasso", "group_lasso"])
def test_every_criterion_that_is_offered_works(method):
    frame = outcomes("binomial")
    said = refusal("y ~ x0 + x1", frame, method, family="binomial", criterion="auc")
    assert "Did you mean" not in said
    for criterion in re.findall(r"'(\w+)'", said.rpartition("Use")[2]):
        assert select("y ~ x0 + x1", frame, method, family="binomial", criterion=criterion).criterion == criterion


@pytest.mark.parametrize("name", ["PassengerId", "id", "patient_ID", "Order key"])
def test_a_numeric_identifier_is_set_aside_unless_it_is_named(name):
    frame = numeric().assign(**{name: np.random.default_rng(0).choice(500, 80, replace=False)})
    for data in (frame, dd.from_pandas(frame, 3)):
        fit = select("y ~ .", data)
        assert fit.notes == [f"Set aside as an identifier: {name}."] and name not in fit.coef_path
    assert name in select(f"y ~ . + `{name}`", frame).coef_path


@pytest.mark.parametrize(
    ("name", "values"), [("id", np.arange(80) % 40), ("id", np.arange(80) / 3), ("acid", range(80))]
)
def test_other_numbers_are_kept_even_if_no_partition_repeats_one(name, values):
    frame = numeric().assign(**{name: values})
    assert name in select("y ~ .", frame).coef_path and name in select("y ~ .", dd.from_pandas(frame, 2)).coef_path


@pytest.mark.parametrize("kind", ["Int128", "UInt128"])
def test_polars_integers_beyond_numpys_are_numbers(kind):
    frame = numeric().assign(k=np.arange(80) % 7)
    same_fit(
        select("y ~ .", pl.from_pandas(frame).cast({"k": getattr(pl, kind)}), include="k"),
        select("y ~ .", frame, include="k"),
    )


@pytest.mark.parametrize("kind", [pa.dictionary(pa.int8(), pa.string()), pa.large_string(), pa.binary()])
def test_a_fit_opens_whatever_arrow_type_its_index_had(kind):
    labels = [str(i % 9).encode() if kind == pa.binary() else str(i % 9) for i in range(80)]
    fit = select("y ~ .", numeric().set_axis(pd.Index(labels, dtype=pd.ArrowDtype(kind))))
    assert list(pickle.loads(pickle.dumps(fit)).resid.index) == labels
