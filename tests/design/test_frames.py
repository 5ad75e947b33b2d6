import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from regselect import SelectionError, select

from ..helpers import METHODS, close, mixed, numeric, reference, refitted, same_fit


@pytest.fixture
def clean():
    frame = mixed()
    return frame.assign(x0=(frame["x0"] * 8).round(), x1=(frame["x1"] * 64).round() / 64, flag=frame["x2"] > 0)


def fit_all(data, formula="y ~ .", **options):
    return select(formula, data, include=".", **options)


VARIANTS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda d: d.astype({"g": "category", "h": "category"}),
    "unused levels": lambda d: d.assign(g=pd.Categorical(d["g"], ["A", "a", "b", "c", "d"])),
    "narrow": lambda d: d.astype({"x0": "int8", "x1": "float32"}),
    "objects": lambda d: d.astype(object),
    "decimals": lambda d: d.assign(x1=d["x1"].map(Decimal)),
    "numbers as text": lambda d: d.assign(x1=d["x1"].map(" {}".format), y=d["y"].map(repr)),
    "sparse": lambda d: d.astype({"x0": pd.SparseDtype(float, 0)}),
    "polars": lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Enum(list("abc")))),
    "dict": lambda d: {name: d[name].to_numpy() for name in d},
    "repeated index": lambda d: d.set_axis(np.arange(90) % 4),
    "stray spaces": lambda d: d.assign(g=d["g"].where(d.index % 2 == 0, " " + d["g"] + "\xa0")),
}
WITH_NOTES = {
    "no values": lambda d: d.reindex(range(-100, 90)),
    "empty: e": lambda d: d.assign(e=np.nan),
    "constant: c, one": lambda d: d.assign(c=0.1, one=np.where(d.index < 70, None, "level")),
    "saved row number": lambda d: pd.read_csv(io.StringIO(d.to_csv())),
    "differs in nearly every row: name": lambda d: d.assign(name=[f"Player {i}" for i in range(90)]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_any_dtype_gives_the_plain_frames_result(clean, name):
    data, expected = VARIANTS[name](clean), fit_all(clean)
    same_fit(fit_all(data), expected)
    close(expected.predict(data), expected.fittedvalues)


@pytest.mark.parametrize("name", ["objects", "decimals", "numbers as text", "stray spaces", "nullable"])
def test_the_written_formula_reads_the_frame_as_it_was_read(clean, name):
    data = VARIANTS[name](clean.drop(columns="flag"))
    fit = fit_all(data)
    close(refitted(fit, data).ssr, fit.rss)


@pytest.mark.parametrize("note", WITH_NOTES)
def test_clutter_is_set_aside_with_a_note(clean, note):
    fit = select("y ~ .", WITH_NOTES[note](clean))
    same_fit(fit, select("y ~ .", clean))
    assert note in " ".join(fit.notes)


@pytest.mark.parametrize("name", ["nullable", "arrow", "objects", "polars"])
def test_missing_values_of_any_dtype_drop_their_rows(clean, name):
    gappy = clean.astype({"flag": object})
    gappy.loc[0, "x0"], gappy.loc[[0, 1], "g"], gappy.loc[2, "flag"], gappy.loc[3, "y"] = np.nan, None, None, np.nan
    fit = fit_all(VARIANTS[name](gappy))
    same_fit(fit, fit_all(clean[4:]))
    assert fit.notes == [
        "Dropped 1 row where the response, y, is missing.",
        "Dropped 3 rows with missing values: g (2), x0 (1), flag (1).",
    ]


def test_transforms_and_levels_are_learned_after_rows_are_dropped(clean):
    clean.loc[0, ["x0", "x1", "g"]] = np.nan, 1e6, "gone"
    formula = "y ~ standardize(x0) + bs(x1, df=4) + center(x1):h + g"
    same_fit(*(select(formula, data, "lasso", penalty=0.01) for data in (clean, clean[1:])))


def test_tall_frames_are_read_in_blocks_with_the_same_result():
    frame = mixed(n=20_000).assign(late=lambda d: (d.index > 19_000) * 1)
    frame.loc[[5, 9000, 19_999], "x1"] = np.nan
    close(fit_all(frame).rss, reference(frame.dropna(), ["x0", "x1", "x2", "g", "h", "late"]).ssr)


def test_losing_over_half_the_rows_needs_consent(clean):
    gappy = clean.assign(x2=clean["x2"].where(clean.index >= 60))
    with pytest.raises(SelectionError, match=r'60 of 90.*x2 \(60\).*missing="indicator"'):
        select("y ~ .", gappy)
    with pytest.raises(SelectionError, match=r"x2 \(60\)"):
        select("y ~ .", gappy, missing="raise")
    assert select("y ~ .", gappy, missing="drop").nobs == 30
    assert select("y ~ .", clean.assign(y=gappy["x2"])).nobs == 30


@pytest.fixture
def holed(clean):
    """No row is complete."""
    return clean.assign(x0=clean["x0"].where(clean.index % 3 > 0), g=clean["g"].where(clean.index % 3 == 0))


def test_indicators_keep_every_row(holed):
    holed = holed.assign(g=holed["h"].where(holed.index % 4 > 0))
    terms = ["x1", "exp(x0 / 9)", "g"]
    fit = select("y ~ " + " + ".join(terms), holed, missing="indicator", include=terms)
    by_hand = holed.assign(a=np.exp(holed["x0"] / 9).fillna(0), b=holed["x0"].isna(), g=holed["g"].fillna("none"))
    close(fit.fittedvalues, reference(by_hand, ["x1", "a", "b", "g"]).fittedvalues)
    assert list(fit.params.index[2:]) == ["exp(x0 / 9)", "exp(x0 / 9)[missing]", "g[T.yes]", "g[T.(missing)]"]
    close(fit.predict(holed[:1]), fit.fittedvalues[:1])
    close(refitted(fit, holed).fittedvalues, fit.fittedvalues)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_without_a_complete_row(holed, method):
    fit = select("y ~ .", holed, method, missing="indicator")
    assert fit.nobs == 90
    close(fit.predict(holed), fit.fittedvalues)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{1000 + 7 * i:,}" for i in range(90)], "'1,000'.*thousands=.*C\\(z\\)"),
        ([f"{i % 5},5" for i in range(90)], "'0,5'.*decimal="),
        (["?", *map(str, range(89))], r"'\?'"),
        ([f"{i}%" for i in range(90)], "'0%'"),
        ([f"{i} kg" for i in range(90)], "'0 kg'"),
        ([f"01/{i % 28 + 1:02}/2020" for i in range(90)], "to_datetime"),
        (["yes", "Yes", "no"] * 30, "'yes' and 'Yes'"),
        (["yes", "ｙｅｓ", "no"] * 30, "how they are typed"),
        (["yes", "yes.", "no"] * 30, "how they are typed"),
        (["yes", "\u200byes", "no"] * 30, "how they are typed"),
        (["yes", "?", "no"] * 30, "na_values"),
        ([np.inf, -np.inf, *range(88)], "z is infinite or undefined in 2 rows"),
        ([[1]] * 90, "neither real numbers"),
        (np.arange(90) * 1j, "neither real numbers"),
        (np.arange(90) * 1e200, "Rescale"),
    ],
)
def test_ambiguous_columns_are_errors_that_show_a_value(clean, values, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ .", clean.assign(z=values))


def test_a_category_or_c_settles_the_ambiguity(clean):
    frame = clean.assign(z=["yes", "Yes", "no"] * 30)
    for formula, data in [("y ~ C(z)", frame), ("y ~ z", frame.astype({"z": "category"}))]:
        assert select(formula, data).path["model_size"].max() == 2


@pytest.mark.parametrize("kind", ["naive", "zoned", "objects", "arrow", "duration"])
def test_a_date_is_one_term_in_days(kind):
    frame = numeric(p=1, true=1).assign(x0=lambda d: (d["x0"] * 100).round())
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(frame["x0"], "D")
    data = frame.assign(
        x0={
            "naive": days,
            "zoned": days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            "objects": [datetime.date(x.year, x.month, x.day) for x in days],
            "arrow": days.astype("timestamp[us][pyarrow]"),
            "duration": days - days[0],
        }[kind]
    )
    fit = select("y ~ .", data)
    close(fit.params["x0"], select("y ~ .", frame).params["x0"])
    close(fit.predict(data), fit.fittedvalues)
    if kind in ("naive", "zoned"):
        close(refitted(fit, data).ssr, fit.rss, 1e-6)
        assert select("y ~ poly(x0, 2) + C(x0.dt.quarter)", data).path["model_size"].max() == 5


def test_the_frame_is_not_changed_and_later_edits_do_not_reach_the_fit():
    values = numeric().to_numpy(copy=True)
    frame, weights = pd.DataFrame(values, columns=numeric().columns, copy=False), np.ones(80)
    fit = select("y ~ .", frame, weights=weights)
    assert frame.equals(numeric())
    expected = select("y ~ .", numeric())
    values[:], weights[:] = 0, 7
    close(fit.resid, expected.resid)
    close(fit.choose("cv").path["cv"], expected.choose("cv").path["cv"])


def test_a_series_of_weights_is_matched_by_its_index(credit):
    weights = credit["Age"] * 1.0
    same_fit(*(select("Balance ~ .", credit, weights=w) for w in (weights.sort_values(), weights.to_numpy())))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((5, 2)), "pandas.DataFrame"),
        (numeric()[:0], "no rows"),
        (numeric()[:2], "at least 3"),
        (numeric().assign(y=1), "same in every row"),
        (pd.read_csv(io.StringIO(numeric().to_csv(sep=";"))), "sep="),
        (pd.read_csv(io.StringIO("Title,,,,,,\n" + numeric().to_csv(index=False))), "skiprows="),
    ],
)
def test_unusable_data_are_explained(data, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ .", data)


@pytest.mark.parametrize("method", METHODS)
def test_a_response_that_its_offset_makes_constant_is_explained(method):
    frame = numeric().assign(o=lambda d: np.arange(len(d)), y=lambda d: d["o"] + 1)
    with pytest.raises(SelectionError, match="less its offset"):
        select("y ~ x0 + x1 + offset(o)", frame, method)
