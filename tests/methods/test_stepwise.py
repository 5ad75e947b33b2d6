import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from regselect import SelectionError, select
from regselect.methods.subset import horizon

from ..helpers import close, hierarchical, mixed, numeric, reference, tangled


def test_forward_on_hitters_gives_the_textbook_model(hitters):
    fit = select("Salary ~ .", hitters, method="forward")
    assert fit.terms == ["AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts"]
    assert fit.nobs == 263
    row = fit.path.iloc[6]
    close([fit.rss, fit.llf, fit.aic, fit.bic], [26194903.928, -1886.6040, 3787.2080, 3812.2131], 1e-7)
    close([row["cp"], row["adj_r2"]], [14.02387, 0.497200], 1e-6)
    textbook = select("Salary ~ .", hitters, convention="textbook").path.iloc[6]
    close(textbook[["cp", "aic", "bic"]], [104144.487, 1.045718, 1.127212], 1e-6)


@pytest.mark.parametrize(("method", "size"), [("forward", 6), ("backward", 8)])
def test_paths_match_leaps(hitters, r, method, size):
    fit = select("Salary ~ .", hitters, method=method)
    close(fit.path.sort_values("model_size")["rss"][1:], r["leaps"][method], 1e-10)
    assert fit.size == size


@pytest.mark.parametrize(
    ("answer", "formula", "start"),
    [
        ("step_hitters", "Salary ~ .", "null"),
        ("step_credit", "Balance ~ .", "full"),
        ("step_interactions", "Balance ~ (Income + Limit + Student + Ethnicity)^2", "null"),
    ],
)
def test_hybrid_takes_the_steps_of_r(hitters, credit, r, answer, formula, start):
    fit = select(formula, hitters if "Salary" in formula else credit, "hybrid", criterion="aic", start=start)
    assert list(fit.path["action"][1:]) == r[answer]
    assert fit.terms == list(fit.path["terms"].iloc[-1])


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(("method", "options"), [("forward", {}), ("backward", {}), ("hybrid", {"start": "full"})])
def test_every_row_is_statsmodels_fit_and_no_other_move_was_better(seed, method, options):
    frame, terms, include, weights = tangled(seed)
    fit = select(
        "y ~ " + " + ".join(terms), frame, method, criterion="aic", include=include, weights=weights, **options
    )
    allowed, rows = {frozenset(subset) for subset in hierarchical(terms, include)}, list(fit.path.itertuples())
    for row, following in zip(rows, [*rows[1:], None]):
        expected, here = reference(frame, row.terms, weights), frozenset(row.terms)
        assert here in allowed
        assert row.model_size == expected.df_model
        close([row.rss, row.llf, row.aic, row.bic], [expected.ssr, expected.llf, expected.aic, expected.bic], 1e-7)
        close(row.adj_r2, expected.rsquared_adj, 1e-7, 1e-9)
        moves = [
            x for x in allowed if len(x ^ here) == 1 and (method == "hybrid" or (x > here) == (method == "forward"))
        ]
        rivals = [reference(frame, sorted(x, key=terms.index), weights) for x in moves]
        scores = [rival.aic for rival in rivals if rival.df_model != row.model_size]
        if following is None:
            assert min(scores, default=np.inf) >= row.aic - 1e-5
        elif following.model_size != row.model_size:
            assert following.aic <= min(scores) + 1e-5


def test_hybrid_removes_a_term_that_later_ones_make_needless():
    frame = numeric(n=200, p=3, rho=0, true=0, noise=0.3)
    frame["x2"] = frame["x0"] + frame["x1"] + 0.5 * frame["x2"]
    frame["y"] += frame["x0"] + frame["x1"]
    actions = list(select("y ~ .", frame, "hybrid").path["action"])
    assert (actions[1], actions[-1]) == ("+ x2", "- x2")


@pytest.mark.parametrize("method", ["forward", "backward", "hybrid"])
def test_p_values_are_those_of_partial_f_tests(method):
    frame = mixed(3)
    fit = select("y ~ .", frame, method, criterion="pvalue")
    path = fit.path
    for before, after, p in zip(path["terms"], path["terms"][1:], path["p_value"][1:]):
        small, large = (reference(frame, terms) for terms in sorted([before, after], key=len))
        df = large.df_model - small.df_model
        close(p, stats.f.sf((small.ssr - large.ssr) / df / large.scale, df, large.df_resid), 1e-7)
    assert fit.terms == ["x0", "x1", "g"]


def test_thresholds_decide_where_stepping_stops(hitters):
    sizes = [select("Salary ~ .", hitters, p_enter=p).size for p in (1e-30, 0.05, 1)]
    assert sizes == [0, 6, 19]
    assert select("Salary ~ .", hitters, "backward", p_remove=1).size == 19
    with pytest.raises(SelectionError, match="p_enter is above p_remove"):
        select("Salary ~ .", hitters, "hybrid", p_enter=0.2, p_remove=0.1)


@pytest.mark.parametrize(
    "options", [{"method": "backward"}, {"method": "hybrid", "start": "full"}, {"method": "hybrid"}]
)
@pytest.mark.parametrize("criterion", ["aic", "pvalue", "cv"])
def test_max_size_bounds_the_path_and_the_choice(hitters, options, criterion):
    fit = select("Salary ~ .", hitters, criterion=criterion, max_size=3, **options)
    assert fit.path["model_size"].max() == 3
    assert fit.size <= 3
    assert len(fit.coef_path) == len(fit.path)


@pytest.fixture
def long_walks(monkeypatch):
    monkeypatch.setattr(horizon, "LONG_WALK", 0)


def masked_pairs():
    """Thirty pairs of columns matter only by their differences, so a forward walk gains late."""
    rng = np.random.default_rng(1)
    X, slopes = rng.normal(size=(240, 160)), np.zeros(160)
    X[:, 1:60:2] = X[:, 0:60:2] + 0.1 * X[:, 1:60:2]
    slopes[:63] = [10, -10] * 30 + [3] * 3
    return pd.DataFrame(X).add_prefix("x").assign(y=X @ slopes + 0.3 * rng.normal(size=240))


def test_a_quick_forward_walk_goes_to_its_end():
    fit = select("y ~ .", masked_pairs())
    assert len(fit.path) == 161 and "ends early" not in str(fit)


def test_a_long_forward_walk_goes_on_while_the_full_model_would_predict_better(long_walks):
    assert select("y ~ .", masked_pairs()).terms == select("y ~ .", masked_pairs(), max_size=160).terms


@pytest.mark.parametrize(("seed", "slopes"), [(0, [0.0]), (1, [1.0] * 8), (2, [0.4] * 45), (3, 0.93 ** np.arange(100))])
def test_a_wide_forward_walk_ends_early_with_the_choice_of_the_whole_walk(seed, slopes, long_walks):
    frame = numeric(seed, 300, 400, rho=0, true=0, noise=0.3)
    frame["y"] += frame.iloc[:, : len(slopes)].to_numpy() @ slopes
    fit, whole = select("y ~ .", frame, cv=4), select("y ~ .", frame, cv=4, max_size=400)
    assert 1.25 * fit.size + 15 < len(fit.path) < len(whole.path)
    assert fit.terms == whole.terms
    assert "ends early" in str(fit) and "max_size=300" in fit.notes[-1] and not whole.notes
    close(fit.path["cv"], whole.path["cv"][: len(fit.path)])


def test_choose_walks_on_when_asked_and_a_criterion_still_gives_what_select_does(long_walks):
    frame = numeric(0, 150, 300)
    fit, whole = select("y ~ .", frame, cv=3), select("y ~ .", frame, cv=3, max_size=300)
    far = pickle.loads(pickle.dumps(fit)).choose(size=100)
    assert len(fit.path) < 100
    assert far.terms == whole.choose(size=100).terms
    close(far.cv, whole.choose(size=100).cv)
    assert far.choose("cv").path.equals(fit.path)
    assert fit.choose(size=5).terms == whole.choose(size=5).terms


def test_a_wide_walk_waits_for_a_factor_that_lucky_noise_comes_before(monkeypatch, long_walks):
    frame, codes = numeric(1, 1000, 450, rho=0, true=0), np.arange(1000) % 100
    frame["g"] = pd.Categorical(codes)
    frame["y"] += 0.5 * np.random.default_rng(0).standard_normal(100)[codes]
    assert "+ g" in select("y ~ .", frame).path["action"].tolist()
    monkeypatch.setattr(horizon, "BROAD", 1000)
    assert "+ g" not in select("y ~ .", frame).path["action"].tolist()
