"""Text, categories and times, as files and other libraries deliver them."""

import io
import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from regselect import SelectionError, select
from regselect.sklearn import SelectionRegressor

from ..helpers import close, mixed, refitted, same_fit


def coded(*labels):
    return mixed().assign(g=lambda d: d["g"].map(dict(zip("abc", labels))))


def message(*args, **options):
    with pytest.raises(SelectionError) as caught:
        select(*args, **options)
    return str(caught.value)


@pytest.mark.parametrize("labels", [("00501", "02134", "10001"), ("1", "2", "3+"), ("4", "6", "rotary")])
def test_codes_and_a_few_mixed_levels_are_a_factor(labels):
    close(select("y ~ .", coded(*labels)).rss, select("y ~ .", mixed()).rss)


def test_whole_numbers_as_text_are_numbers_where_that_is_plain():
    frame, expected = coded("1", "2", "7"), select("y ~ .", coded(1, 2, 7), include=".")
    same_fit(select("y ~ .", frame.astype(str), include="."), expected)
    close(select("y ~ . - g + I(g * 1)", frame, include=".").rss, expected.rss)
    close(
        SelectionRegressor(include=".").fit(frame.astype(str).drop(columns="y"), frame["y"]).selection_.rss,
        expected.rss,
    )
    assert "whole numbers as text" in message("y ~ .", frame)


AMBIGUOUS = {
    "whole": [str(i % 7) for i in range(90)],
    "money": [f"€{10 + i % 20}K" for i in range(90)],
    "dollars": [f"${1000 + 7 * (i % 40):,}" for i in range(90)],
    "percent": [f"{i % 30}%" for i in range(90)],
    "gaps": ["?", *(str(i % 40) for i in range(89))],
    "dates": [f"01/{i % 28 + 1:02}/2020" for i in range(90)],
    "bad date": ["2020-02-31", *(f"2020-01-{i % 28 + 1:02}" for i in range(89))],
    "case": ["yes", "Yes", "no"] * 30,
    "stop": ["yes", "yes.", "no"] * 30,
}


@pytest.mark.parametrize("name", ["z", "Lot Area", "class"])
@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_each_remedy_for_a_column_works_when_pasted(kind, name):
    data = mixed().assign(**{name: AMBIGUOUS[kind]})
    said = message("y ~ .", data)
    code = re.search(r"(?:with|use) ((?:pandas\.|data\[).*?\))[.,](?: |$)(?<!'\w', )", said + " ")[1]
    code = code if code.count("(") == code.count(")") else said[said.index(code) :].split("). Or")[0] + ")"
    mended = data.assign(**{name: eval(code, {"pandas": pd, "data": data})})
    assert select("y ~ .", mended, include=".").size == 7
    if kind != "bad date":
        term = re.search(r"write (C\(.*\)) to", said)[1]
        assert select(f"y ~ . + {term}", data, include=".").terms[-1] == term


def test_among_many_names_a_second_spelling_is_the_same_level():
    clean = mixed().assign(g=[f"{letter} Press" for letter in "ABCDEFGHIJKLMNO"] * 6)
    typed = clean.copy()
    typed.loc[[0, 1], "g"] = ["A press", "B Press."]
    fit = select("y ~ .", typed, include=".")
    same_fit(fit, select("y ~ .", clean, include="."))
    assert "'A press' as 'A Press'" in fit.notes[0]
    close(fit.predict(typed), refitted(fit, typed).fittedvalues)


def test_a_suggested_name_works_when_pasted():
    frame = mixed().rename(columns={"x0": "Lot Area"})
    typed = re.search(r"write it as (.*)\.", message("y ~ LotArea", frame))[1]
    assert select(f"y ~ {typed}", frame).terms == ["Lot Area"]


def test_one_error_lists_every_column_to_mend():
    said = message("y ~ .", mixed().assign(**AMBIGUOUS, x1=np.inf).drop(columns="bad date").eval("x1 = x1 * x0"))
    assert said.startswith("9 columns need mending")
    assert all(repr(name) in said for name in AMBIGUOUS.keys() - {"bad date"})


@pytest.mark.parametrize(
    ("extra", "line", "remedy"),
    [
        ("kg,m,s,t,,", 1, {"skiprows": [1]}),
        ("Sales in 2020,,,,,", 0, {"skiprows": 1}),
        ("Sales in 2020", 0, {"skiprows": 1}),
    ],
)
def test_a_row_of_units_or_a_title_is_named(extra, line, remedy):
    lines = mixed().to_csv(index=False).splitlines()
    text = "\n".join([*lines[:line], extra, *lines[line:]])
    assert re.search(
        "units.*skiprows=\\[1]" if line else "title row.*skiprows=", message("y ~ .", pd.read_csv(io.StringIO(text)))
    )
    same_fit(select("y ~ .", pd.read_csv(io.StringIO(text), **remedy)), select("y ~ .", mixed()))


@pytest.mark.parametrize(
    "column",
    [
        {"patient_id": [str(7000 + 3 * i) for i in range(90)]},
        {"serial": [f"{i:05}" for i in range(90)]},
        {"Unnamed: 0": [f"{1900 + i}-01-01" for i in range(90)]},
        {"rownames": np.arange(90)},
        {"name": ["Ann", "ann", "?", *(f"n{i}x" for i in range(87))]},
        {"only": ["12%"] * 90},
    ],
)
def test_a_column_that_the_dot_sets_aside_raises_no_error(column):
    fit = select("y ~ .", mixed().assign(**column))
    same_fit(fit, select("y ~ .", mixed()))
    assert fit.notes[0].endswith(f"{next(iter(column))}.")


def test_categories_of_numbers_stay_factors_in_polars_and_dask():
    frame = coded(30, 10, 20).sort_values("g", ignore_index=True)
    polars = pl.from_pandas(frame).cast({"g": pl.String}).cast({"g": pl.Categorical})
    for data in (polars, dd.from_pandas(frame, npartitions=4).astype({"g": "category"})):
        same_fit(select("y ~ .", data), select("y ~ .", frame.astype({"g": "category"})))


@pytest.mark.parametrize("term", ["I(g >= 'mid')", "g.cat.codes"])
def test_new_rows_get_the_training_categories(term):
    frame = coded("low", "mid", "high")
    fit = select(f"y ~ {term}", frame.assign(g=pd.Categorical(frame["g"], ["low", "mid", "high"], True)), include=".")
    for new in (frame, frame.astype({"g": "category"})):
        close(pickle.loads(pickle.dumps(fit)).predict(new), fit.fittedvalues)
    assert fit.predict({"g": ["low", "vast"]}, unseen="nan").isna().tolist() == [False, True]


@pytest.fixture
def hours():
    t = pd.Series(pd.date_range("2020-03-20", periods=500, freq="h", tz="Europe/Paris"))
    return pd.DataFrame({"t": t, "y": (t.dt.hour < 12) + np.arange(500) / 500 + np.sin(np.arange(500)) / 50})


@pytest.mark.parametrize(
    "read", [lambda d: d, pl.from_pandas, lambda d: d.astype(object), lambda d: d[:150].astype(str)]
)
def test_formulas_see_local_time(hours, read):
    fit = select("y ~ t + I(t.dt.hour < 12)", read(hours))
    close(fit.params.iloc[2], 1, atol=0.01)
    for t in (hours["t"].dt.tz_convert("Asia/Tokyo"), hours["t"].dt.tz_localize(None)):
        close(pickle.loads(pickle.dumps(fit)).predict({"t": t[:150]}), fit.fittedvalues[:150])


def test_text_with_several_offsets_has_no_local_time(hours):
    assert "tz_convert" in message("y ~ t.dt.hour", hours.astype(str))
    same_fit(select("y ~ t", hours.astype(str)), select("y ~ t", hours))


@pytest.mark.parametrize(
    "write",
    [lambda t: t.dt.strftime("%Y-%m-%d"), lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), lambda t: t.dt.to_period("D")],
)
def test_iso_text_and_periods_are_dates(write):
    frame = mixed().assign(t=pd.date_range("2020", periods=90)).eval("y = y + index / 9")
    formula, data = "y ~ . + I(t.dt.day > 15)", frame.assign(t=write(frame["t"]))
    fit = select(formula, data, include=".")
    same_fit(fit, select(formula, frame, include="."))
    close(fit.predict(data), fit.fittedvalues)
    close(refitted(fit, data).ssr, fit.rss, 1e-6)
