"""Responses, errors, notes, and every call on a result, outside least squares."""

import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.model_selection import StratifiedKFold
from statsmodels.genmod.generalized_linear_model import GLM

from regselect import SelectionError, SelectionWarning, compare, select

from ..helpers import close
from .oracles import FAMILIES, formula, frame_of, in_statsmodels, option, outcomes

TERMS = ["x0", "x1", "x2", "g"]


def logistic(text, frame, method="forward", **options):
    return select(text, frame, method, family="binomial", **options)


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: y == 1,
        lambda y: y.astype("Int64"),
        lambda y: y.astype(int).astype(str),
        lambda y: y + 1,
        lambda y: 2 * y - 1,
        lambda y: y.map({0: "No", 1: "Yes"}),
        lambda y: pd.Categorical(y.map({0: "well", 1: "ill"}), ["gone", "well", "ill"]),
    ],
)
def test_any_two_classes_give_the_same_fit(spell):
    frame = outcomes("binomial")
    frame.loc[3, "y"] = np.nan
    expected, changed = logistic("y ~ x0 + x1 + g", frame), frame.assign(y=spell(frame["y"].fillna(0)))
    changed["y"] = changed["y"].where(frame["y"].notna())
    fit = logistic("y ~ x0 + x1 + g", changed)
    close(fit.params, expected.params)
    event = changed["y"][frame["y"] == 1].iloc[0]
    assert event in (1, "1") or f"The event is y = {event if isinstance(event, str) else int(event)!r}" in fit.notes[1]
    close(smf.glm(fit.formula, changed.dropna(), family=sm.families.Binomial()).fit().llf, fit.llf)


def test_counts_of_events_are_proportions_with_trials_and_sum_the_single_rows(r):
    frame = frame_of(r["families"]["problems"][2])
    counted = logistic("cbind(y, 20 - y) ~ x0 + x3", frame, weights="w", include=".")
    close([counted.aic, counted.to_statsmodels().aic], r["families"]["counted_aic"])
    frame = frame.assign(n=20 * (frame.index > 0), y=frame["y"] * (frame.index > 0))
    counted = logistic("cbind(y, n - y) ~ x0 + x3", frame)
    shares = logistic("I(y / 20) ~ x0 + x3", frame, weights="n")
    close([*counted.params, counted.aic, counted.nobs], [*shares.params, shares.aic, 79])
    close(smf.glm(counted.formula, frame[1:], family=sm.families.Binomial()).fit().aic, counted.aic)
    single = frame.loc[frame.index.repeat(frame["n"])]
    single = single.assign(y=single.groupby(level=0).cumcount() < single["y"])
    close(logistic("y ~ x0 + x3", single, include=".").params, counted.params)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("g ~ x0", {"family": "binomial"}, "two classes.* has 3: 'a', 'b', 'c'. Compare one"),
        ("y ~ x0", {"family": "binomial"}, "two classes"),
        ("I(y > -1) ~ x0", {"family": "binomial"}, "one class"),
        ("cbind(0 * y, y + 1) ~ x0", {"family": "binomial"}, "one class"),
        ("I(y / 100) ~ x0", {"family": "binomial"}, "trials as weights="),
        ("cbind(y, 1 - y) ~ x0", {"family": "binomial"}, "negative"),
        ("cbind(y, y) ~ x0", {}, 'family="binomial" with cbind'),
        ("y ~ cbind(x0, x1)", {}, "joined by \\+"),
        ("h ~ x0", {}, 'two levels, pass family="binomial"'),
        ("I(y - 1) ~ x0", {"family": "poisson"}, "negative in 2[0-9] rows"),
        ("I(y - 1) ~ x0", {"family": "negative_binomial"}, "needs counts"),
        ("y ~ x0", {"family": "gamma"}, 'positive values.*family="poisson"'),
        ("y ~ x0", {"family": "logistic"}, 'Here that is "binomial"'),
        ("y ~ x0", {"family": sm.families.Tweedie()}, "'Tweedie' is not supported"),
        ("y ~ x0", {"family": sm.families.Binomial(sm.families.links.CLogLog())}, "CLogLog link is not"),
        ("y ~ x0", {"family": "poisson", "method": "pls"}, 'least squares.*method="ridge"'),
        ("y ~ x0", {"family": "poisson", "method": "pcr"}, "least squares"),
        ("y ~ x0", {"family": "poisson", "criterion": "cp"}, "least squares"),
        ("y ~ x0", {"family": "poisson", "convention": "textbook"}, "least squares"),
        ("y ~ x0", {"family": "poisson", "sigma2": 1}, "least squares"),
        ("I(x0 == x0.max()) ~ x1", {"family": "binomial", "cv": 5}, "too few events"),
    ],
)
def test_bad_input_is_an_error_that_names_the_cause(text, options, message):
    with pytest.raises(SelectionError, match=message):
        select(text, outcomes("poisson"), **options)


def test_what_is_for_least_squares_says_so():
    frame = outcomes("binomial")
    fit = logistic("y ~ x0", frame)
    for call, remedy in [
        (fit.inference, 'how="split"'),
        (lambda: fit.choose("adj_r2"), '"aic"'),
        (lambda: fit.predict(frame, "prediction"), '"confidence"'),
        (lambda: logistic("y ~ x0", dd.from_pandas(frame, 2)), "compute"),
    ]:
        with pytest.raises(SelectionError, match=f"least squares.*{remedy}"):
            call()
    assert not hasattr(fit, "rss")
    for data in (frame, dd.from_pandas(frame, 2)):
        assert 'family="binomial"' in select("y ~ x0", data).notes[0]
    assert not select("y ~ x0", outcomes("poisson")).notes


def test_counts_that_are_not_overdispersed_have_the_poisson_likelihood():
    frame = outcomes("binomial")
    fit, poisson = (select("y ~ x0 + x1", frame, family=name) for name in ("negative_binomial", "poisson"))
    close([fit.llf, fit.aic - 2], [poisson.llf, poisson.aic], 1e-6)
    assert ('Use family="poisson"' in fit.notes[0], poisson.notes) == (True, [])


@pytest.mark.parametrize("method", ["forward", "backward", "best", "average"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_gives_the_limit_and_a_warning_that_names_the_term(method, family):
    frame = outcomes(family, n=200)
    frame.loc[frame["g"] == "c", "y"] = 0
    with pytest.warns(SelectionWarning, match="perfectly by g, so.*Firth's.*limits"):
        fit = select("y ~ x0 + g", frame, method, family=family, include="x0")
    close(
        fit.deviance, smf.glm("y ~ x0 + g", frame.query("g != 'c'"), family=in_statsmodels(family)).fit().deviance, 1e-7
    )
    assert np.abs(select("y ~ x0 + g", frame, "ridge", family=family, penalty=0.01).params).max() < 6


def test_complete_separation_chooses_the_smallest_model_that_has_it():
    frame = outcomes("binomial").assign(y=lambda rows: rows["x1"] > 0)
    for method in ("forward", "backward", "hybrid", "best"):
        with pytest.warns(SelectionWarning, match="perfectly by x1,"):
            fit = logistic("y ~ x0 + x1 + x2", frame, method)
        assert (fit.terms, round(fit.deviance, 6)) == (["x1"], 0)


def test_seeded_folds_and_halves_share_out_few_events():
    frame = outcomes("binomial").assign(y=lambda rows: rows.index % 12 == 0)
    fit = logistic("y ~ x0", frame, cv=10)
    assert fit.path["cv_se"][0] < 1e-12  # each fold has one event in twelve rows
    close(logistic("y ~ x0", frame, cv=StratifiedKFold(5)).path["cv"][0], fit.path["cv"][0])
    close(logistic("y ~ x0", frame, cv=0.5).path["cv"][0], fit.path["cv"][0])
    assert logistic("y ~ x0", frame[:24], max_size=0).stability(30).models["count"][0] == 30


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("text", ["y ~ x0 + x1 + g + offset(o)", "y ~ 0 + x0 + x1 + offset(o)"])
def test_the_fit_its_intervals_and_its_export_are_those_of_statsmodels(family, text):
    frame, new = outcomes(family), outcomes(family, 1, 9)
    fit = select(text, frame, family=option(family), weights="w", include=".")
    law = in_statsmodels(family, fit.theta)
    model = smf.glm(fit.formula, frame, family=law, offset=frame["o"], var_weights=frame["w"])
    start = model.fit(np.zeros(len(fit.params)), method="newton").params  # its IRLS can diverge from further away
    expected = model.fit(start, tol=1e-13)
    close(fit.params, expected.params[fit.params.index], 1e-6)
    close([fit.deviance, *fit.resid], [expected.deviance, *(frame["y"] - expected.fittedvalues)], 1e-5, 1e-7)
    table = expected.get_prediction(new, offset=new["o"].to_numpy()).summary_frame(0.1)[
        ["mean", "mean_ci_lower", "mean_ci_upper"]
    ]
    close(fit.predict(new, "confidence", 0.9), table, 1e-6)
    close(fit.predict(new, which="linear"), law.link(table["mean"]), 1e-5)
    exported = pickle.loads(pickle.dumps(fit.to_statsmodels()))
    close(exported.bse, expected.bse[fit.params.index], 1e-6)
    close(exported.get_prediction(new).summary_frame(0.1)[table.columns], table, 1e-6)
    close(exported.predict(new), table["mean"], 1e-6)
    assert "Generalized Linear Model" in str(exported.summary())
    robust = model.fit(start, cov_type="HC0", tol=1e-13).bse[fit.params.index]
    close(fit.to_statsmodels().model.fit(cov_type="HC0").bse, robust, 1e-5)


def test_columns_far_from_zero_lose_nothing():
    frame = outcomes("binomial").assign(year=lambda rows: 2000 + 3 * rows["x0"])
    raw = logistic("y ~ year + I(year^2) + I(year^3)", frame, include=".")
    expected = logistic("y ~ poly(x0, 3)", frame, include=".")
    close(raw.predict(frame, "confidence"), expected.predict(frame, "confidence"), 1e-4)
    close(raw.to_statsmodels().predict(frame), expected.fittedvalues, 1e-4)


def test_statsmodels_makes_the_reported_fit(monkeypatch):
    frame, real = outcomes("poisson"), GLM.fit
    expected = select("y ~ x0", frame, family="poisson")

    def moved(model, *arguments, **options):
        results = real(model, *arguments, **options)
        results.params[0] += 0.5
        return results

    monkeypatch.setattr(GLM, "fit", moved)
    fit = select("y ~ x0", frame, family="poisson")
    close(fit.params - expected.params, [0.5, 0], 0, 1e-9)
    assert fit.llf < expected.llf - 1


@pytest.mark.parametrize(
    ("family", "method"), [("binomial", "best"), ("negative_binomial", "lasso"), ("gamma", "average")]
)
def test_a_result_prints_plots_and_is_saved(family, method):
    frame = outcomes(family)
    fit = select(formula(TERMS), frame, method, family=family)
    assert ("Deviance" in str(fit), "RSS" in str(fit), "cp" in fit.path, fit.family) == (True, False, False, family)
    assert all(fit.plot(kind) is not None for kind in (None, "coefficients", "subsets", "residuals"))
    plt.close("all")
    opened = pickle.loads(pickle.dumps(fit))
    assert (str(opened), str(opened.choose("aic"))) == (str(fit), str(fit.choose("aic")))
    close(opened.remove_data().predict(frame), fit.fittedvalues)
    row = fit.choose(size=4)
    other = fit.coef_path["Intercept"][np.abs(fit.path["llf"] - row.llf).idxmin()]
    close(other, row.params["Intercept"], 1e-6)


def test_compare_nests_each_method_and_scores_its_deviance():
    frame, labels = outcomes("poisson"), np.arange(120) % 3
    result = compare(formula(TERMS), frame, ["best", "average", "lasso", "pls"], labels, family="poisson")
    for label, method, options in [("average", "average", {}), ("full", "forward", {"include": "."})]:
        errors = []
        for k in range(3):
            test, fit = (
                frame[labels == k],
                select(formula(TERMS), frame[labels != k], method, family="poisson", **options),
            )
            errors.append(sm.families.Poisson().deviance(test["y"], fit.predict(test)) / len(test))
        close(result.table.loc[label, "deviance"], np.mean(errors), 1e-7)
    assert "least squares" in result.table.loc["pls", "note"]
    assert "deviance" in str(result) and "deviance" in result.plot().get_xlabel()


@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_split_inference_is_a_wald_test_on_the_other_half(family):
    frame = outcomes(family, n=300)
    fit = select("y ~ x0 + x1 + x2", frame, family=family, seed=4)
    table, half = fit.inference(0.9, "split", "nonrobust"), frame.iloc[fit._result.rows("").halves(4, 2)[1]]
    expected = smf.glm(f"y ~ {' + '.join(table.index)}", half, family=in_statsmodels(family)).fit(tol=1e-13)
    close(
        table[["coef", "p_value", "lower", "upper"]],
        np.c_[expected.params, expected.pvalues, expected.conf_int(0.1)][1:],
        1e-5,
    )
    hat = expected.get_influence(observed=False).hat_matrix_diag
    scores = expected.model.score_obs(expected.params, scale=1.0) / (1 - hat)[:, None] @ expected.normalized_cov_params
    close(fit.inference(how="split")["std_err"], np.linalg.norm(scores, axis=0)[1:], 1e-5)
