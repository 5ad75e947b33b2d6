"""Formulas as users of R and pandas write them."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

from regselect import SelectionError, select

from ..helpers import METHODS, close, mixed


@pytest.fixture
def frame():
    frame = mixed().assign(k=np.tile([20, 30, 50], 30), flag=np.arange(90) % 2)
    return frame.assign(gappy=frame["x2"].where(frame.index % 9 > 0), late=frame["x1"].where(frame.index % 6 > 0))


def ols(formula, frame):
    return smf.ols(formula, frame, eval_env=patsy.EvalEnvironment([{"np": np, "pd": pd}])).fit()


@pytest.mark.parametrize(
    ("typed", "meaning"),
    [
        ("relevel(g, ref='b')", "C(g, Treatment('b'))"),
        ("relevel(factor(k), ref='30')", "C(k, Treatment(30))"),
        ("g + x0 %in% g", "g + x0:g"),
        ("I(g %in% c('a', 'c'))", "I(g != 'b')"),
        ("I(!(k %in% 20))", "I(k > 20)"),
        ("scale(x0, scale=FALSE)", "center(x0)"),
        ("scale(x0, center=2, scale=4)", "I((x0 - 2) / 4)"),
        ("scale(x0, ddof=1)", "standardize(x0, ddof=1)"),
        ("I(x0 > 0 & x1 < 1 | g == 'a')", "I(((x0 > 0) & (x1 < 1)) | (g == 'a'))"),
        ("I(flag & x0 > 0)", "I((flag == 1) & (x0 > 0))"),
        ("I((x0 > 0) & ~(x1 > 0))", "I((x0 > 0) & (x1 <= 0))"),
        ("I(0 < x0 < 1)", "I((x0 > 0) & (x0 < 1))"),
        ("I(k %% 20) + I(k %/% 25)", "I(k % 20) + I(k // 25)"),
        ("cut(x0, c(-Inf, 0, 1, Inf))", "C(np.digitize(x0, [0, 1]))"),
        ("cut(x0, c(-1, 0, 1))", "pd.cut(x0, [-1, 0, 1])"),
        ("cut(k, c(20, 30, 50), include.lowest=TRUE, labels=c('lo', 'hi'))", "I(k > 30)"),
        ("cut(k, c(20, 30, 60), right=FALSE)", "I(k >= 30)"),
        ("cut(x0, 3)", "pd.cut(x0, 3)"),
        ("cut(x0, 3, labels=FALSE)", "I(1 + pd.cut(x0, 3, labels=False))"),
        ("is.na(gappy) + ifelse(is.na(gappy), 0, gappy)", "gappy.isna() + gappy.fillna(0)"),
        ("I(!is.na(gappy))", "gappy.notna()"),
        ("gappy.fillna(late)", "gappy.fillna(late)"),
        ("lag(x0) + lag(y, 2) + diff(x1)", "x0.shift(1) + y.shift(2) + x1.diff()"),
        ("gappy + x0.shift(1)", "gappy + x0.shift(1)"),
        ("exp(x0.groupby(g).shift(1))", "np.exp(x0.groupby(g).shift(1))"),
        ("x0.rolling(3).mean() + g.shift(1)", "x0.rolling(3).mean() + g.shift(1)"),
        ("lag(diff(log(k * (1 + flag))))", "np.log(k * (1 + flag)).diff().shift(1)"),
    ],
)
def test_an_idiom_fits_predicts_saves_and_is_written_as_what_it_means(frame, typed, meaning):
    fit, expected = select(f"y ~ {typed}", frame, include="."), ols(f"y ~ {meaning}", frame)
    close(np.sort(fit.params), np.sort(expected.params))
    close(pickle.loads(pickle.dumps(fit)).predict(frame).dropna(), expected.fittedvalues)
    close(np.sort(ols(fit.formula, frame).params), np.sort(fit.params))


@pytest.mark.parametrize(
    "term", ["ns(Years, df=4)", "ns(Years, knots=c(4, 9), Boundary.knots=c(2, 20))", "cut(Years, 4)"]
)
def test_bases_are_those_of_r(hitters, r, term):
    fit, answer = select(f"Salary ~ {term}", hitters, include="."), r["bases"][term]
    close(fit.params, answer["coef"])
    close(ols(fit.formula, hitters).params, answer["coef"])
    if term.startswith("ns"):
        close(fit.predict({"Years": [-3, 7.5, 40]}), answer["new"])
    else:
        assert [name.split("[T.")[1][:-1] for name in fit.params.index[1:]] == answer["levels"][1:]


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_has_a_slope_of_one(frame, method):
    frame = frame[["x0", "x1", "g", "gappy", "y"]]
    fit = select("y ~ x0 + x1 + g + offset(2 * gappy)", frame, method, cv=3)
    expected = select("I(y - 2 * gappy) ~ x0 + x1 + g", frame, method, cv=3)
    close(fit.path["cv"], expected.path["cv"])
    close(fit.fittedvalues + fit.resid, frame["y"][fit.resid.index])
    close(fit.predict(frame), expected.predict(frame) + 2 * frame["gappy"])
    close(pickle.loads(pickle.dumps(fit)).predict(), fit.predict(frame).dropna())
    if fit.formula:
        close(ols(fit.formula, frame).ssr, fit.rss)


def test_a_differenced_response_is_not_under_the_dot():
    frame = mixed()[["x0", "y"]]
    fit = select("diff(y) ~ . + lag(y)", frame, include=".")
    assert (fit.terms, fit.nobs) == (["x0", "lag(y)"], 89)


def test_split_factors_splits_every_term():
    x = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"x": x, "y": 2 * x + x**3 + np.sin(np.arange(100)) / 9})
    fit = select("y ~ poly(x, 6, raw=TRUE)", frame, "best", split_factors=True)
    assert [name[-3:] for name in fit.terms] == ["[0]", "[2]"]
    close(ols(fit.formula, frame).ssr, fit.rss)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("x0 + x0^2", r"write I\(x0\^2\)"),
        ("s(x0)", r"Write ns\(x, df=4\)"),
        ("I(x0 - mean(x0))", r"center\(x\)"),
        ("as.integer(x0)", r"floor\(x\)"),
        ("max(x0, 0)", r"pmax\(x, 0\)"),
        ("smooth.spline(x0)", "ns"),
        ("x0 + (1 | g)", "random effect"),
        ("I(flag & g)", "need conditions"),
        ("log(type)", "no column 'type'"),
        ("scale(x0, size=2)", "its function got an unexpected keyword argument 'size'"),
        ("relevel(g, 'z')", "Choose from 'a', 'b', 'c'"),
        ("x0 * offset(x1)", "must stand alone"),
        ("np.diff(x0)", r"write diff\(x\)"),
        ("lag(center(x0))", r"center\(lag\(x\)\)"),
        ("lag(x0, -1)", r"shift\(-1\)"),
        ("bs(x0, df=10**6)", "1,000,000 columns needs about [0-9,.]+ GB"),
        ("cr(x0, 10**6)", "GB"),
        ("ns(x0, df=10**6)", "GB"),
    ],
)
def test_what_is_not_supported_names_what_is(frame, typed, message):
    with pytest.raises(SelectionError, match=message) as caught:
        select(f"y ~ {typed}", frame)
    assert "Error" not in str(caught.value)


def test_a_lambda_keeps_pythons_own_logic(frame):
    close(select("y ~ x0.map(lambda v: v > 0 and v or -3)", frame).rss, ols("y ~ np.where(x0 > 0, x0, -3)", frame).ssr)


def test_filling_one_column_does_not_hide_the_gaps_of_another(frame):
    assert select("y ~ I(gappy.fillna(0) * (late > 0))", frame).nobs == frame["late"].count()
