"""`to_statsmodels()` against the formula API's own fit."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.diagnostic import linear_rainbow, linear_reset

from regselect import SelectionError, select

from .families.oracles import outcomes
from .helpers import METHODS, close, mixed


@pytest.fixture(
    params=[
        ("y ~ x0 + g + x1 + h", {}),
        ("y ~ x0 * g + np.exp(x1) + g * h", {}),
        ("y ~ x0 + C(g, Sum)", {"weights": "w"}),
        ("y ~ 0 + x0 + g", {}),
        ("y ~ 0 + x0 + x1", {}),
    ],
    ids=str,
)
def pair(request):
    (formula, options), frame = request.param, mixed().assign(w=np.tile([1.0, 2.0], 45))
    fit = select(formula, frame, include=".", **options)
    theirs = smf.wls(fit.formula, frame, weights=frame["w"]) if options else smf.ols(fit.formula, frame)
    return fit.to_statsmodels(), theirs.fit(), frame


def test_the_statistics_are_those_of_the_formula_api(pair):
    ours, theirs, _ = pair
    for results in (ours, pickle.loads(pickle.dumps(ours))):
        for name in ("params", "bse", "pvalues", "HC3_se", "resid", "fittedvalues"):
            pd.testing.assert_series_equal(
                getattr(results, name).sort_index(), getattr(theirs, name).sort_index(), rtol=1e-7, atol=1e-12
            )
        for name in ("rsquared", "rsquared_adj", "fvalue", "df_model", "df_resid", "aic", "condition_number"):
            close(getattr(results, name), getattr(theirs, name))
    close(ours.t_test("x0 = 1").tvalue, theirs.t_test("x0 = 1").tvalue)
    assert "x0" in str(ours.summary())


def test_it_predicts_from_a_raw_frame_or_a_design(pair):
    ours, theirs, frame = pair
    new = frame[frame.columns[::-1]][5:12]
    pd.testing.assert_series_equal(ours.predict(new), theirs.predict(new))
    options = {"weights": new["w"].to_numpy()}
    close(*(x.get_prediction(new, **options).summary_frame() for x in (ours, theirs)))
    close(ours.get_prediction().summary_frame(), theirs.get_prediction().summary_frame())
    design = pd.DataFrame(ours.model.exog, columns=ours.params.index)
    for exog in (design.to_numpy(), design[design.columns[::-1]], None):
        close(ours.predict(exog), theirs.fittedvalues)


def test_an_array_of_another_width_is_refused(pair):
    ours = pair[0]
    width = len(ours.params)
    close(ours.predict(ours.model.exog[0]), ours.fittedvalues[:1])
    with pytest.raises(SelectionError, match=f"has {width - 1} columns"):
        ours.predict(np.ones((width, width - 1)))


def test_diagnostics_that_refit_the_model_agree():
    frame = mixed()
    fit = select("y ~ .", frame)
    ours, theirs = fit.to_statsmodels(), smf.ols(fit.formula, frame).fit()
    pd.testing.assert_frame_equal(ours.outlier_test(), theirs.outlier_test())
    pd.testing.assert_frame_equal(*(x.get_influence().summary_frame() for x in (ours, theirs)), check_like=True)
    close(*(linear_reset(x, test_type="exog").pvalue for x in (ours, theirs)))
    close(*(x.get_robustcov_results("HC1").fvalue for x in (ours, theirs)))
    close(linear_rainbow(ours), linear_rainbow(theirs))


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_anova_has_the_same_rows(pair, typ):
    ours, theirs, _ = pair
    table, expected = anova_lm(ours, typ=typ), anova_lm(theirs, typ=typ)
    if typ == 1 and np.ptp(theirs.model.weights):  # there, statsmodels' own sums forget the weights
        close(table["sum_sq"].sum(), theirs.centered_tss)
    else:
        pd.testing.assert_frame_equal(table, expected, check_like=typ == 2)


def test_levels_are_compared_in_pairs():
    frame = mixed()
    fit = select("y ~ .", frame)
    ours, theirs = fit.to_statsmodels(), smf.ols(fit.formula, frame).fit()
    pd.testing.assert_frame_equal(ours.t_test_pairwise("g").result_frame, theirs.t_test_pairwise("g").result_frame)
    close(ours.wald_test_terms(scalar=True).table["pvalue"], theirs.wald_test_terms(scalar=True).table["pvalue"])
    close(ours.get_influence().cooks_distance, theirs.get_influence().cooks_distance)


@pytest.mark.parametrize(
    ("kind", "options"), [("HC1", {}), ("HC3", {}), ("cluster", {"groups": np.arange(90) % 9}), ("HAC", {"maxlags": 2})]
)
def test_robust_errors_and_intervals_keep_their_digits_far_from_zero(kind, options):
    near = mixed().assign(x0=lambda d: np.round(d["x0"] * 1000))
    far = near.assign(x0=near["x0"] + 1.7e12)
    ours, theirs = (
        select("y ~ x0 + x1", far).to_statsmodels(),
        smf.ols("y ~ x0 + x1", near).fit(cov_type=kind, cov_kwds=options, use_t=True),
    )
    for robust in (
        ours.get_robustcov_results(kind, **options),
        ours.model.fit(cov_type=kind, cov_kwds=options, use_t=True),
    ):
        close(np.asarray(robust.bse)[1:], theirs.bse[1:])
        close(np.asarray(robust.pvalues)[1:], theirs.pvalues[1:], 1e-6)
        close(robust.get_prediction(far).se_mean, theirs.get_prediction(near).se_mean)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_predicts_from_a_raw_frame(method):
    frame = mixed()
    fit = select("y ~ . + poly(x0, 2) - x0", frame, method, include="x2")
    close(fit.to_statsmodels().predict(frame), fit.fittedvalues)
    with pytest.raises(SelectionError, match="no column 'x2'"):
        fit.to_statsmodels().predict(frame.drop(columns="x2"))


@pytest.mark.filterwarnings("error::statsmodels.tools.sm_exceptions.SpecificationWarning")
@pytest.mark.parametrize(
    "use",
    [
        lambda results, frame: results.get_distribution().mean(),
        lambda results, frame: results.model.fit_constrained("x0 = 0.2").predict(frame),
        lambda results, frame: results.model.fit_constrained("x0 = 0.2").get_prediction(frame).se_mean,
        lambda results, frame: results.model.fit_regularized(alpha=0.01).predict(frame),
        lambda results, frame: results.model.fit(np.array([0.1, 0.2, 0.3]), maxiter=1).params,
        lambda results, frame: results.model.fit(cov_type="cluster", cov_kwds={"groups": frame.index % 20}).bse,
    ],
)
def test_a_glm_refits_as_that_of_the_formula_api_does(use):
    frame = outcomes("poisson")
    fit = select("y ~ x0 + x1", frame, family="poisson", include=".")
    close(
        use(fit.to_statsmodels(), frame),
        use(smf.glm(fit.formula, frame, family=sm.families.Poisson()).fit(), frame),
        1e-5,
    )


@pytest.mark.parametrize("method", ["best", "lasso", "pls"])
def test_a_frames_predictions_have_the_offset_in_least_squares_too(method):
    frame = mixed()
    fit = select("y ~ x0 + x1 + g + offset(x2)", frame, method)
    close(fit.to_statsmodels().predict(frame), fit.predict(frame))
    if method == "best":
        close(fit.to_statsmodels().get_prediction(frame).conf_int(), fit.predict(frame, "confidence").iloc[:, 1:])


def test_tests_of_terms_are_the_same_under_statsmodels_other_formula_engine(monkeypatch):
    options = getattr(sys.modules["statsmodels.formula"], "options", None)
    if options is None:
        pytest.skip("this statsmodels has only patsy")
    results = select("y ~ x0 * g", mixed(), include=".").to_statsmodels()

    def tables():
        anovas = [sm.stats.anova_lm(results, typ=kind) for kind in (1, 2, 3)]
        return [*anovas, results.t_test_pairwise("g").result_frame, results.wald_test_terms(scalar=True).table]

    expected = tables()
    monkeypatch.setattr(options, "formula_engine", "formulaic")
    for found, table in zip(tables(), expected):
        pd.testing.assert_frame_equal(found, table)
