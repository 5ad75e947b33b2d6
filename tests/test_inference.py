import numpy as np
import pytest
from scipy import optimize, stats

from regselect import SelectionError, select
from regselect.inference import truncated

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
    close(table.loc["x0"], [estimate, 2 * above(0), *ends], 1e-5, 1e-6)


def test_with_nothing_to_choose_the_intervals_are_the_ordinary_ones():
    frame, weights = mixed(), np.tile([1.0, 3.0], 45)
    fit = select("y ~ .", frame, include=".", weights=weights)
    results = fit.to_statsmodels()
    table, margin = fit.inference(0.9), stats.norm.isf(0.05) * results.bse[1:]
    close(table[["lower", "upper"]].T, [results.params[1:] - margin, results.params[1:] + margin], 1e-7)
    close(table["p_value"], 2 * stats.norm.sf(results.tvalues[1:].abs()), 1e-7)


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
