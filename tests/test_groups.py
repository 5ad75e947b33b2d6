"""`groups=` reaches every standard error, and the default criterion."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from regselect import select

from .families.oracles import outcomes
from .helpers import close, mixed

UNEQUAL = np.repeat(np.arange(12), [1, 2, 2, 3, 3, 3, 6, 6, 10, 14, 15, 25])


def jackknife(estimate, groups):
    """The covariance, by refitting without each group."""
    changes = np.array([estimate(groups != group) - estimate(groups >= 0) for group in np.unique(groups)])
    return changes.T @ changes * (1 - 1 / len(changes))


def between_groups(seed, count, size, p):
    """Columns that vary only between groups, and have no effect."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    frame = pd.DataFrame(rng.normal(size=(count, p))[groups]).add_prefix("x")
    return frame.assign(g=groups, y=rng.normal(size=count)[groups] + rng.normal(size=len(groups)))


@pytest.mark.parametrize("formula", ["y ~ g + x0 + x1", "y ~ 0 + x0 + x1"])
def test_inference_predictions_and_the_export_all_have_the_jackknifes_covariance(formula):
    frame = mixed().assign(w=np.tile([1.0, 3.0], 45))
    fit = select(formula, frame, include=".", weights="w", groups=UNEQUAL)
    expected = jackknife(lambda kept: smf.wls(formula, frame[kept], weights=frame["w"][kept]).fit().params, UNEQUAL)
    errors, reach = pd.Series(np.sqrt(expected.diagonal()), fit.params.index), stats.t.ppf(0.975, 11)
    table, exported = fit.inference(), pickle.loads(pickle.dumps(fit.to_statsmodels()))
    close(table["std_err"], errors[table.index])
    close(exported.cov_params(), expected, 1e-7)
    close(exported.conf_int()[1], fit.params + reach * errors, 1e-7)
    assert "jackknife" in str(exported.summary()) and "jackknife" in str(fit.summary(inference=True))
    X = exported.model.exog
    spreads = np.sqrt(np.einsum("ij,jk,ik->i", X, expected, X))
    band = pickle.loads(pickle.dumps(fit.remove_data())).predict(frame, "confidence")
    close(band["upper"] - band["fit"], reach * spreads, 1e-7)
    close(exported.get_prediction(frame).se_mean, spreads, 1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_other_families_take_the_jackknife_of_their_last_scoring_step(family):
    frame, groups = outcomes(family, n=90), UNEQUAL
    fit = select("y ~ x0 + x1", frame, family=family, include=".", groups=groups)
    results = fit.to_statsmodels()
    X, law, mean = results.model.exog, results.family, fit.fittedvalues.to_numpy()
    working, weights = (frame["y"].to_numpy() - mean) * law.link.deriv(mean), law.weights(mean)
    expected = jackknife(lambda kept: sm.WLS(working[kept], X[kept], weights[kept]).fit().params, groups)
    close(results.cov_params(), expected, 1e-6)
    close(fit.inference()["std_err"], results.bse[1:], 1e-6)


def test_a_slope_beside_fixed_effects_gets_the_jackknife_of_the_within_fit():
    frame = mixed().assign(unit=pd.Categorical(UNEQUAL))
    fit = select("y ~ x0 + unit", frame, include=".", groups=UNEQUAL)
    within = frame[["x0", "y"]] - frame[["x0", "y"]].groupby(UNEQUAL).transform("mean")
    expected = jackknife(lambda kept: sm.OLS(within["y"][kept], within[["x0"]][kept]).fit().params, UNEQUAL)
    close(fit.inference(terms="x0")["std_err"], np.sqrt(expected[0]), 1e-7)
    band = fit.predict(frame, "confidence")
    assert (band["upper"] - band["lower"]).min() > 0.5  # each group's own mean is not taken as known


def test_the_export_of_components_is_clustered():
    fit = select("y ~ x0 + x1 + x2", mixed(), "pcr", groups=UNEQUAL).choose(size=2)
    X, y = sm.add_constant(fit.scores), mixed()["y"]
    close(
        fit.to_statsmodels().cov_params(), jackknife(lambda kept: sm.OLS(y[kept], X[kept]).fit().params, UNEQUAL), 1e-7
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_average_weighs_its_models_clustered_variances(family):
    fit = select("y ~ x0 + x1 + x2", outcomes("poisson", n=90), "average", family=family, groups=UNEQUAL, delta=None)
    variances = 0
    for terms, weight in zip(fit.path["terms"], fit.path["weight"]):
        own = fit.choose(terms=terms).to_statsmodels()
        params, errors = (x.reindex(fit.params.index, fill_value=0) for x in (own.params, own.bse))
        variances += weight * (errors**2 + (params - fit.params) ** 2)
    close(fit.bse, np.sqrt(variances), 1e-6)
    assert "independent" in fit.notes[0]


def test_the_default_criterion_is_not_fooled_by_columns_that_vary_between_groups():
    fits = [select("y ~ .", between_groups(seed, 40, 20, 12), groups="g") for seed in range(15)]
    assert np.mean([fit.size for fit in fits]) < 2 < np.mean([fit.choose("bic").size for fit in fits])
    assert "rows of a group are not independent" in fits[0].notes[0]


@pytest.mark.parametrize("options", [{}, {"method": "lasso", "cv": 5}])
def test_folds_go_within_groups_whose_fixed_effects_are_included(options):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    unit, x = rng.normal(size=40)[groups], rng.normal(size=400)
    frame = pd.DataFrame({"g": pd.Categorical(groups), "x": x + 3 * unit, "y": x - 3 * unit + rng.normal(size=400)})
    fit = select("y ~ x + g", frame, include="g", groups="g", **options)
    close(fit.params["x"], 1, 0.2)
    assert "cross-validation within groups" in str(fit) and str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert "of whole groups" in str(select("y ~ x + g", frame, groups="g", **options))
