"""A model whose likelihood has no maximum is reported with Firth's estimates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from regselect import select

from ..helpers import close, numeric

pytestmark = pytest.mark.filterwarnings("ignore:Separation")

LEVELS = pd.DataFrame({"g": list("abc")})


def one_factor():
    """Level b has no events, and the others 12 and 5 in their 20 rows."""
    return pd.DataFrame({"g": np.repeat(list("abc"), 20), "y": (np.arange(60) % 20 < np.repeat([12, 0, 5], 20)) * 1.0})


@pytest.mark.parametrize(("family", "rows"), [("binomial", 21), ("poisson", 20)])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "best"},
        {"method": "average"},
        {"method": "lasso", "penalty": 0},
        {"method": "ridge", "include": "g"},
        {"method": "mcp", "penalty": 1e-3},
        {"method": "relaxed_lasso", "penalty": 1e-3, "gamma": 0},
    ],
    ids=lambda options: options["method"],
)
def test_with_one_factor_each_level_gains_half_an_event(family, rows, options):
    fit = select("y ~ g", one_factor(), family=family, **options)
    expected = np.array([12.5, 0.5, 5.5]) / rows
    for predictor in (fit, pickle.loads(pickle.dumps(fit)), fit.to_statsmodels()):
        close(predictor.predict(LEVELS), expected, 1e-7)
    shares = np.array([12, 5]) / 20
    limit = shares * np.log(shares) + ((1 - shares) * np.log(1 - shares) if family == "binomial" else -shares)
    close(fit.llf, 20 * limit.sum(), 1e-6)
    assert "Firth" in fit.notes[-1]


def test_firths_intervals_and_export_have_the_information_at_his_estimates():
    fit = select("y ~ g", one_factor(), family="binomial")
    chances = np.array([12.5, 0.5, 5.5]) / 21
    errors = 1 / np.sqrt(20 * chances * (1 - chances))
    band = fit.predict(LEVELS, "confidence", which="linear")
    close(band["upper"], logit(chances) + 1.959964 * errors, 1e-6)
    close(fit.to_statsmodels().bse, [errors[0], *np.hypot(errors[0], errors[1:])], 1e-6)
    assert "Firth" in str(fit.to_statsmodels().summary())


def test_groups_do_not_make_a_level_without_events_seem_certain():
    options = {"family": "binomial", "include": "g"}
    plain, grouped = (select("y ~ g", one_factor(), groups=x, **options) for x in (None, np.arange(60) % 15))
    assert (grouped.to_statsmodels().bse >= plain.to_statsmodels().bse * (1 - 1e-9)).all()


def test_the_relaxed_lasso_blends_firths_estimates_with_the_lassos():
    options = {"family": "binomial", "penalty": 0.01}
    ends = [select("y ~ g", one_factor(), "relaxed_lasso", gamma=x, **options).params for x in (0, 1)]
    close(
        select("y ~ g", one_factor(), "relaxed_lasso", gamma=0.25, **options).params,
        [0.75, 0.25] @ np.array(ends),
        1e-6,
    )


def test_firths_estimates_keep_within_bounds():
    frame = one_factor()
    frame = frame.assign(b=(frame["g"] == "b") * 1.0, c=(frame["g"] == "c") * 1.0)
    bounds = {"b": (None, 0), "c": (-1.505, 0)}
    fit = select("y ~ b + c", frame, "lasso", family="binomial", include=".", bounds=bounds)
    assert -5 < fit.params["b"] < -3 and -1.505 <= fit.params["c"] < -1.3


def test_outer_folds_predict_with_firths_estimates():
    frame, folds = one_factor(), np.arange(60) % 2
    predictions = select("y ~ g", frame, family="binomial", include="g").evaluate(cv=folds).predictions
    close(predictions[frame["g"] == "b"], np.full(20, 0.5 / 11), 1e-6)


def test_a_held_out_probability_counts_as_no_less_than_glmnets_limit():
    frame = pd.DataFrame({"x": np.tile([0.0, 1.0], 10), "fold": np.repeat([0, 1], 10)})
    frame["y"] = (frame["x"] != frame["fold"]) * 1.0  # each fold teaches the other the opposite
    close(select("y ~ x", frame, family="binomial", cv="fold").path["cv"].iloc[-1], -2 * np.log(1e-5))


def test_that_limit_leaves_truly_rare_events_alone():
    frame = numeric(n=60, p=2).assign(m=10**8)
    frame["k"] = np.random.default_rng(0).binomial(frame["m"], 2e-7 * np.exp(0.3 * frame["x0"]))
    fit = select("cbind(k, m - k) ~ x0 + x1", frame, family="binomial", cv=5)
    assert "x0" in fit.terms and fit.cv * 10**8 < 2


def test_the_default_criterion_counts_the_rarer_class():
    frame = numeric(n=200, p=12).assign(y=lambda rows: rows.index < 20)
    fit = select("y ~ .", frame, family="binomial")
    assert fit.criterion == "cv" and "20 cases of the rarer class" in fit.notes[0]
    assert select("y ~ .", frame.assign(y=frame.index < 24), family="binomial").criterion == "bic"
    assert select("y ~ .", frame.assign(y=frame.index < 1), family="binomial", max_size=0).criterion == "bic"


def test_the_default_does_not_choose_noise_that_separates():
    for seed in range(4):
        frame = numeric(seed, 100, 45, rho=0, noise=1.7).assign(y=lambda rows: rows["y"] > 0)
        assert select("y ~ .", frame, family="binomial").size <= 10
