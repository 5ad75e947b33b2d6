"""Rows that lie far out, tiny and huge units, and the fits that are hardest to finish."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import nbinom

from regselect import select

from ..helpers import close, numeric
from .oracles import in_statsmodels, option, outcomes

pytestmark = pytest.mark.filterwarnings("ignore:Separation")


@pytest.mark.parametrize("family", ["binomial", "probit", "poisson", "negative_binomial"])
@pytest.mark.parametrize("far", [-300.0, -1e4, -1e6])
def test_a_far_row_that_the_model_predicts_is_as_good_as_absent(family, far):
    frame = outcomes(family, n=300)
    frame.loc[0, ["x0", "y"]] = far, 0
    fit = select("y ~ x0 + x1", frame, family=option(family), include=".")
    expected = smf.glm("y ~ x0 + x1", frame[1:], family=in_statsmodels(family, fit.theta)).fit(tol=1e-13)
    assert not fit.notes or "Separation" not in fit.notes[-1]
    close(fit.params, expected.params, 1e-5)
    close(fit.llf, expected.llf, 1e-8)
    close(fit.to_statsmodels().bse, expected.bse, 1e-4)
    close(fit.inference(cov="nonrobust")["std_err"], expected.bse[1:], 1e-4)
    band = expected.get_prediction(frame[1:6]).conf_int()
    close(fit.predict(frame[1:6], "confidence")[["lower", "upper"]], band, 1e-4)


def test_a_row_that_its_offset_gets_far_wrong_counts_in_full():
    frame = outcomes("binomial")
    frame.loc[0, ["o", "y"]] = 80, 0
    fit = select("y ~ x0 + offset(o)", frame, family="binomial", include=".")
    linear = fit.predict(frame, which="linear")
    close(fit.llf, log_expit(linear * (2 * frame["y"] - 1)).sum())
    close([fit.deviance, fit.aic], [-2 * fit.llf, fit.path["aic"][0]])
    close((frame["y"] - expit(linear)) @ np.c_[np.ones(120), frame["x0"]], [0, 0], atol=1e-7)


@pytest.mark.parametrize("scale", [50, 110, 160])
def test_an_offset_on_the_wrong_scale_still_solves_the_score_equations(scale):
    frame = outcomes("poisson", n=400).assign(o=lambda rows: scale * rows["o"])
    fit = select("y ~ x0 + offset(o)", frame, family="poisson", include=".")
    close(fit.resid @ np.c_[np.ones(400), frame["x0"]], [0, 0], atol=1e-5)


@pytest.mark.filterwarnings("error:Perfect separation")
@pytest.mark.parametrize("unit", [1e-30, 1e-17, 1e25])
@pytest.mark.parametrize("method", ["best", "average", "lasso"])
def test_a_gamma_fit_does_not_depend_on_the_unit_of_the_response(method, unit):
    frame = outcomes("gamma")
    usual, other = (
        select("y ~ x0 + x1 + x2", frame.assign(y=frame["y"] * x), method, family="gamma") for x in (1, unit)
    )
    close(other.params[1:], usual.params[1:], 1e-6)
    close(other.path["llf"] + 120 * np.log(unit), usual.path["llf"], 1e-7)
    if method != "lasso":
        close(*((x.bse if method == "average" else x.to_statsmodels().bse) for x in (other, usual)), 1e-6)


def test_a_poisson_fit_of_tiny_rates_has_the_slopes_of_the_counts():
    frame = outcomes("poisson")
    usual, tiny = (
        select("y ~ x0 + g", frame.assign(y=frame["y"] * x), family="poisson", include=".") for x in (1, 1e-15)
    )
    close(tiny.params[1:], usual.params[1:], 1e-7)


@pytest.mark.parametrize("seed", [592, 47, 118, 303])
def test_theta_is_the_highest_of_the_likelihoods_peaks(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(30, 5))).add_prefix("x")
    frame["y"] = rng.poisson(np.exp(-1 + 1.2 * frame["x0"] + 0.6 * frame["x1"]) * rng.gamma(1, 1, 30))
    path = select("y ~ .", frame, "best", family="negative_binomial").path
    assert (path["llf"] >= select("y ~ .", frame, "best", family="poisson").path["llf"] - 1e-3).all()
    for terms, llf in zip(path["terms"], path["llf"]):
        X = np.c_[np.ones(30), frame[list(terms)]]

        def loss(b, theta, X=X):
            return -nbinom.logpmf(frame["y"].to_numpy(), theta, theta / (theta + np.exp(X @ b))).sum()

        assert llf >= max(-minimize(loss, np.zeros(X.shape[1]), (x,)).fun for x in (0.3, 1, 5)) - 1e-6


def test_no_penalty_gives_the_maximum_likelihood_on_nearly_dependent_columns():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 4000) * 1.0
    frame = pd.DataFrame({"t": year, "y": rng.random(4000) < expit(((year - 2005) / 9) ** 3 / 2 - (year - 2005) / 9)})
    fit = select("y ~ t + I(t^2) + I(t^3)", frame, "lasso", family="binomial", criterion="aic").choose(penalty=0)
    close(fit.llf, select("y ~ poly(t, 3)", frame, family="binomial", include=".").llf, atol=1e-3)


@pytest.mark.parametrize("method", ["mcp", "scad"])
def test_a_concave_penalty_converges_where_cells_have_no_events(method):
    rng = np.random.default_rng(3)
    frame = pd.MultiIndex.from_product([list("abcde"), list("pqrs"), list("xyz")], names=list("fgh")).to_frame(False)
    trials = rng.integers(1, 30, 60)
    frame["k"] = rng.binomial(
        trials, expit(np.repeat([-7, -4, -2, -1, 0], 12) + np.tile(np.repeat([0, 1, 2, 4], 3), 5))
    )
    fit = select("cbind(k, m - k) ~ (f + g + h)^2", frame.assign(m=trials), method, family="binomial", cv=3)
    assert np.isfinite(fit.path["cv"]).all() and fit.params.abs().max() < 15


def test_the_grid_reaches_the_noise_of_very_large_counts():
    frame = numeric(0, 100, 300, rho=0)
    frame["y"] = np.random.default_rng(0).poisson(np.exp(4 * frame["x0"] + 2.5 * frame["x1"] - 2 * frame["x4"]))
    fit = select("y ~ .", frame, "mcp", family="poisson", cv=5)
    close(fit.params[["x0", "x1", "x4"]], [4, 2.5, -2], 0.1)


def test_ridge_at_an_infinite_penalty_keeps_only_a_bounded_included_term():
    frame = outcomes("binomial")
    fit = select("y ~ x0 + x1 + x2", frame, "ridge", family="binomial", include="x0", bounds=(0, None), penalty=np.inf)
    close(fit.params, select("y ~ x0", frame, family="binomial", include=".").params, 1e-6)


def test_fits_on_several_threads_never_touch_the_warning_filters():
    frame, before = outcomes("binomial"), list(warnings.filters)

    def fit(method):
        select("y ~ x0 + x1", frame, method, family="binomial", criterion="aic")
        return list(warnings.filters)

    with ThreadPoolExecutor(4) as pool:
        assert all(filters == before for filters in pool.map(fit, ["forward", "lasso", "ridge", "best"] * 8))
