import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

from regselect import SelectionError, SelectionWarning, select
from regselect.inference import conditional, truncated
from regselect.linalg import Standardised

from .helpers import close, mixed, numeric, reference


@pytest.mark.parametrize("penalty", [0.02, 0.2, 0.3])
def test_one_predictor_and_a_fixed_penalty_give_the_closed_form(penalty):
    frame = numeric(1, 50, 1, true=0)
    frame["x0"] = (frame["x0"] - frame["x0"].mean()) / frame["x0"].std(ddof=0)
    frame["y"] += (0.35 - (frame["x0"] * frame["y"]).mean()) * frame["x0"]
    estimate, normal = 0.35, stats.norm(scale=50**-0.5)

    def above(mean):  # the lasso keeps x0 exactly when |estimate| > penalty
        return normal.sf(estimate - mean) / (normal.sf(penalty - mean) + normal.cdf(-penalty - mean))

    ends = [optimize.brentq(lambda mean, q=q: above(mean) - q, -2, 2, xtol=1e-12) for q in (0.025, 0.975)]
    table = select("y ~ .", frame, "lasso", penalty=penalty, sigma2=1).inference()
    close(table.loc["x0"][:4], [estimate, 2 * above(0), *ends], 1e-5, 1e-6)


@pytest.mark.parametrize("cov", ["nonrobust", "HC3"])
def test_with_nothing_to_choose_the_intervals_are_those_of_statsmodels(cov):
    frame, weights = mixed(), np.tile([1.0, 3.0], 45)
    fit = select("y ~ .", frame, include=".", weights=weights)
    expected = smf.wls(fit.formula, frame, weights=weights).fit(cov_type=cov, use_t=True)
    table = fit.inference(0.9, cov=cov if cov == "nonrobust" else None)
    close(
        table.iloc[:, :5],
        pd.concat([expected.params, expected.pvalues, expected.conf_int(0.1), expected.bse], axis=1).loc[table.index],
        1e-7,
    )
    joint = expected.f_test("g[T.b] = 0, g[T.c] = 0").pvalue
    ratios = np.log(table["joint_p_value"].filter(like="g[")) / np.log(joint)
    close(
        ratios, [1, 1], 1e-7 if cov == "nonrobust" else 0.45
    )  # a robust one allows for its own few degrees of freedom
    assert table.loc["x0", "joint_p_value"] == table.loc["x0", "p_value"]


def test_with_an_estimated_variance_the_law_is_a_truncated_t():
    frame = numeric(3, 15, 1, true=1, noise=2.5)
    fit, t = select("y ~ .", frame, criterion="pvalue", p_enter=0.3), smf.ols("y ~ x0", frame).fit().tvalues["x0"]
    close(fit.inference(cov="nonrobust")["p_value"], 2 * stats.t.sf(abs(t), 13) / 0.3, 1e-5)


def test_a_factor_chosen_by_its_f_test_has_that_p_value_over_the_threshold():
    frame = mixed().assign(y=lambda rows: rows["y"] - 1.3 * (rows["g"] == "b"))
    table = select("y ~ x0 + g", frame, include="x0", p_enter=0.2).inference(cov="nonrobust", terms="g")
    expected = sm.stats.anova_lm(smf.ols("y ~ x0 + g", frame).fit(), typ=2).loc["g", "PR(>F)"] / 0.2
    assert list(table.index) == ["g[T.b]", "g[T.c]"]
    close(table["joint_p_value"], [expected] * 2, 1e-5)


def test_far_tails_keep_their_digits():
    for F, q, df in [(1e4, 3, 500), (1500, 1, 1e5), (40, 200, 3000)]:
        x = np.linspace(F, F * 1.8, 200_001)
        density = stats.f.logpdf(x, q, df)
        expected = density[0] + np.log(np.exp(density - density[0]).sum() * (x[1] - x[0]))
        close(truncated._log_f_tail(np.array([F]), q, df), expected, 1e-5)


def test_a_placebo_by_patient_is_seldom_significant_once_the_groups_are_known():
    p_values = []
    for seed in range(60):
        rng, patient = np.random.default_rng(seed), np.arange(240) // 6
        frame = numeric(seed, 240, 2, true=1).assign(patient=patient, placebo=rng.permutation(40)[patient] % 2)
        frame["y"] += 2 * rng.standard_normal(40)[patient]
        fit = select("y ~ .", frame, include="placebo", groups="patient", criterion="bic")
        p_values.append([fit.inference(cov=cov, terms="placebo")["p_value"].iloc[0] for cov in (None, "nonrobust")])
    robust, ordinary = np.mean(np.array(p_values) < 0.05, axis=0)
    assert robust <= 0.1 < 0.25 < ordinary


def test_rare_levels_get_their_own_degrees_of_freedom_and_a_lone_group_gets_no_test():
    frame = mixed(n=300).assign(
        rare=lambda rows: rows.index < 3, lone=lambda rows: rows.index == 9, k=np.arange(300) // 3
    )
    table = select("y ~ x0 + rare + lone", frame, include=".").inference()
    reach = (table["upper"] - table["coef"]) / table["std_err"]
    close(reach[:2], stats.t.isf(0.025, [296, 3]), 0.03)
    assert table["std_err"].iloc[2] > 0.9 * np.sqrt(reference(frame, ["x0", "rare", "lone"]).scale)
    with pytest.warns(SelectionWarning, match="too few groups.*rare"):
        assert select("y ~ x0 + rare", frame, include=".", groups="k").inference()["p_value"].isna().tolist() == [
            False,
            True,
        ]


def test_many_included_columns_give_the_same_answer_from_one_factorisation(monkeypatch):
    frame = numeric(n=160, p=4, noise=3).assign(k=np.arange(160) % 40)
    for method in ("forward", "lasso"):
        fit = select("y ~ x0 + x1 + x2 + x3 + C(k)", frame, method, include="C(k)", criterion="aic")
        shared = fit.inference(terms="x1")
        with monkeypatch.context() as patch:
            patch.setattr("regselect.linalg.qr.MANY", 100)
            close(fit.inference(terms="x1"), shared, 1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "lasso", "penalty": 0.25}, {"family": "poisson"}])
def test_double_selection_adds_the_controls_that_predict_the_treatment(options):
    rng, frame = np.random.default_rng(0), numeric(n=200, p=12, rho=0, true=1)
    frame["d"] = 2 * frame["x5"] + rng.standard_normal(200)
    frame["y"] = rng.poisson(np.exp(0.3 * frame["y"])) if "family" in options else frame["y"]
    fit = select("y ~ .", frame, include="d", **options)
    table = fit.inference(how="double", cov="nonrobust")
    assert "x5" not in fit.terms and list(table.index) == ["d"]
    controls = fit.summary(inference="double").as_text()
    assert "Double selection" in controls
    if "method" not in options:
        law = sm.families.Poisson() if options else None
        expected = smf.glm(f"{fit.formula} + x5", frame, family=law).fit()
        close(table.loc["d", ["coef", "std_err"]], [expected.params["d"], expected.bse["d"]], 1e-6)
    assert table.loc["d", "std_err"] > 1.8 * smf.ols("y ~ d + x0", frame).fit().bse["d"] or "family" in options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"how": "double"}, "include="),
        ({"cov": "cluster"}, "groups="),
        ({"cov": "HC9"}, "HC3"),
        ({"terms": "x55"}, "not a term"),
        ({"terms": "x5"}, "not in the chosen model"),
    ],
)
def test_bad_options_say_what_to_do(options, message):
    with pytest.raises(SelectionError, match=message):
        select("y ~ .", numeric()).inference(**options)


def test_strong_effects_get_finite_intervals_and_tiny_p_values():
    table = select("y ~ .", numeric(n=300, noise=0.01)).inference().loc[["x0", "x1", "x2"]]
    assert (table["p_value"] < 1e-200).all()
    assert ((table["upper"] - table["lower"]).between(0, 0.01)).all()


def test_an_estimate_at_the_edge_of_its_region_has_an_unbounded_interval():
    assert truncated.interval(0.95, np.array([[-1e-9, np.inf]]))[0] == -np.inf
    close(truncated.interval(0.95, np.array([[-1e-3, np.inf]]))[0], -np.log(40) / 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("method", "options", "trials"),
    [("forward", {}, 150), ("backward", {}, 60), ("hybrid", {}, 60), ("best", {}, 40), ("lasso", {}, 40),
     ("forward", {"criterion": "cv", "cv": 3}, 40)],
)  # fmt: skip
def test_intervals_cover_on_noise_where_ordinary_ones_do_not(method, options, trials):
    valid, ordinary = [], []
    for seed in range(trials):
        frame = numeric(seed, 40, 6, true=0)
        fit = select("y ~ .", frame, method, sigma2=1, **{"criterion": "aic", **options})
        table = fit.inference(0.8)
        valid += list((table["lower"] < 0) & (table["upper"] > 0))
        X = frame[fit.terms] - frame[fit.terms].mean()
        ordinary += list(table["coef"].abs() < 1.2816 * np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    assert stats.binomtest(sum(valid), len(valid), 0.8).pvalue > 0.005
    assert np.mean(ordinary) < 0.6


@pytest.mark.parametrize(
    "options", [{"cv": 3}, {"cv": 0.3, "rule": "1se"}, {"method": "lasso", "cv": 3}, {"criterion": "pvalue"}]
)
def test_the_estimates_are_least_squares_on_the_chosen_columns(options):
    frame = numeric(2, p=4)
    fit = select("y ~ .", frame, **options)
    table = fit.inference()
    residuals = frame["y"] - frame[table.index] @ table["coef"]
    close(np.var(residuals) * 80, reference(frame, fit.terms).ssr)
    assert table.loc["x0", "p_value"] < 0.01


def test_wide_data_offer_splitting_which_tests_on_rows_that_did_not_choose():
    with pytest.raises(SelectionError, match='how="split"'):
        select("y ~ .", numeric(n=40, p=60)).inference()
    p_values = []
    for seed in range(40):
        table = select("y ~ .", numeric(seed, 50, 60, rho=0, true=1), max_size=4, criterion="aic").inference(
            how="split"
        )
        assert table.loc["x0", "p_value"] < 0.01
        p_values += list(table["p_value"].drop("x0"))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_methods_that_keep_every_term_say_so():
    fit = select("y ~ .", numeric(), "ridge")
    for call in (fit.inference, fit.stability):
        with pytest.raises(SelectionError, match="keeps them all"):
            call()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lasso"},
        {"method": "lasso", "rule": "1se", "include": "x2", "weights": np.tile([1.0, 3.0], 45)},
        {"method": "lasso", "penalty": [30, 10, 3, 1], "convention": "textbook", "penalty_factor": {"x0": 2}},
        {"method": "lasso", "max_size": 3, "standardize": False},
        {"method": "relaxed_lasso"},
        {"method": "forward"},
        {"method": "group_lasso", "include": "x2", "penalty": [1, 0.3, 0.1, 0.03]},
        {"method": "adaptive_lasso", "penalty": [1, 0.1, 0.01, 0.001]},
    ],
)
def test_shortcuts_along_the_line_find_the_regions_of_whole_reruns(options, monkeypatch):
    frame = mixed(3)
    frame.loc[0, "g"] = "rare"
    fit = select("y ~ .", frame, cv=3, **options)
    quick = fit.inference(terms=fit.terms[-2:])
    monkeypatch.setattr(conditional.LassoLine, "serves", lambda *arguments: False)
    monkeypatch.setattr(conditional, "may_choose", lambda *arguments: True)
    monkeypatch.setattr(Standardised, "of_gram_alone", lambda self, name, make: make())
    close(quick, fit.inference(terms=fit.terms[-2:]), 1e-3)


@pytest.mark.parametrize("formula", ["y ~ (t + x0 + x1)^2", "y ~ t + x0 + x1 + I(t * x0)"])
def test_a_term_made_from_the_treatment_is_never_a_control(formula):
    frame = numeric(n=2000, p=2, rho=0).assign(t=np.arange(2000) % 2, x0=lambda rows: rows["x0"] + 10)
    frame["y"] += frame["t"] * (frame["x0"] - 8)
    fit = select(formula, frame, include="t")
    with pytest.warns(SelectionWarning, match="leaves out .*x0.*average effect"):
        table = fit.inference(how="double")
    close(table["coef"], [2], 0.1)
    assert table.attrs["controls"] == ["x0", "x1"]


def test_an_included_interaction_is_tested_with_its_treatment():
    frame = numeric(n=500, p=3).assign(t=np.arange(500) % 2)
    fit = select("y ~ t * x0 + x1 + x2", frame, include="t:x0")
    assert list(fit.inference(how="double", terms="t").index) == ["t", "t:x0"]
    assert "adjusted for x0, x1, x2." in str(fit.summary(inference={"how": "double", "terms": "t"}))


def test_double_selection_by_the_lasso_keeps_weak_confounders():
    rng, frame = np.random.default_rng(0), numeric(n=1000, p=20, rho=0)
    common = frame.iloc[:, :10].sum(axis=1)
    frame = frame.assign(t=0.1 * common + rng.standard_t(3, 1000), y=0.15 * common + rng.standard_t(3, 1000))
    controls = select("y ~ .", frame, "lasso", include="t").inference(how="double").attrs["controls"]
    assert set(frame.columns[:10]) <= set(controls)


@pytest.mark.filterwarnings("ignore:These columns rest")
def test_a_half_that_lacks_the_reference_level_does_not_measure_from_another():
    frame = numeric(n=300, p=1).assign(g=["a"] * 2 + list("bcd") * 99 + ["b"])
    frame["y"] += frame["g"].map({"a": 0, "b": 0, "c": 3, "d": 9})
    lacking = 0
    for seed in range(10):
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = select("y ~ .", frame, include="g", seed=seed).inference(how="split", cov="nonrobust")
        levels = table.filter(like="g[", axis=0)
        assert len(levels) == 3 and (levels["joint_p_value"] < 1e-9).all()
        if any("lack a level" in str(warning.message) for warning in caught):
            lacking += 1
            assert levels["coef"].isna().all() and np.isfinite(table.loc["x0"]).all()
        else:
            close(levels["coef"], [0, 3, 9], atol=2.5)
    assert 0 < lacking < 10


def test_the_reference_after_a_lasso_is_every_level_left_out():
    frame = numeric(n=600, p=1).assign(g=list("abcd") * 150)
    fit = select("y ~ .", frame.assign(y=frame["y"] + 2 * (frame["g"] == "d")), "lasso", penalty=0.2)
    assert "Reference levels: g = any of (a, b, c)." in str(fit.summary(inference=True))
