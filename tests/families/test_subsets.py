"""Subset searches by likelihood, against statsmodels' fits of every subset and R's own searches."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2

from regselect import SelectionWarning, select
from regselect.data import Rows
from regselect.design import read_family
from regselect.kernels.stepwise import ADD, DROP
from regselect.linalg import Terms
from regselect.methods.subset import refitting
from regselect.problems import Likelihood

from ..helpers import close, hierarchical, numeric
from .oracles import FAMILIES, awkward, draw, formula, frame_of, option, outcomes, reference

pytestmark = pytest.mark.filterwarnings("ignore:Separation", "ignore:overflow:RuntimeWarning:statsmodels")


def test_the_election_study():
    votes = sm.datasets.anes96.load_pandas().data.drop(columns="popul")
    fit = select("vote ~ .", votes, "hybrid", family="binomial", start="full", criterion="aic")
    assert fit.terms == ["selfLR", "ClinLR", "DoleLR", "PID", "logpopul"]
    assert fit.aic == pytest.approx(434.81262, abs=1e-5)
    best = select("vote ~ .", votes, "best", family="binomial")
    assert (best.terms, best.bic) == (fit.terms[:4], pytest.approx(461.12610, abs=1e-5))


def test_visits_to_the_doctor():
    visits = sm.datasets.randhie.load_pandas().data
    fit = select("mdvis ~ .", visits, "hybrid", family="poisson", start="full")
    assert (set(visits) - {"mdvis", *fit.terms}, fit.bic) == ({"hlthg"}, pytest.approx(124930.260, abs=1e-3))
    assert 'Use family="negative_binomial"' in fit.notes[0]
    fit = select("mdvis ~ .", visits, "hybrid", family="negative_binomial", start="full")
    assert set(visits) - {"mdvis", *fit.terms} == {"hlthg", "hlthf", "hlthp"}
    assert (round(fit.llf, 3), round(fit.theta, 6), fit.notes) == (-43390.419, 0.772552, [])


def test_the_scottish_vote():
    votes = sm.datasets.scotland.load_pandas().data
    fit = select("YES ~ .", votes, "hybrid", family="gamma", start="full", criterion="aic")
    assert set(votes) - {"YES", *fit.terms} == {"GDP"}
    close([fit.deviance, fit.llf], [0.09264395, -83.408357], 1e-7)


@pytest.mark.parametrize(("place", "family"), [(0, "binomial"), (2, "poisson"), (4, "negative_binomial")])
def test_hybrid_takes_the_steps_of_r(r, place, family):
    frame, expected = frame_of(r["families"]["problems"][place]), r["families"]["step"][family]
    fit = select("y ~ . - o + offset(o)", frame, "hybrid", family=family, weights="w", criterion="aic")
    assert list(fit.path["action"][1:]) == expected["steps"]
    close([fit.aic, fit.deviance], [expected["aic"], expected["deviance"]], 1e-7)
    close(fit.path.iloc[-1][["deviance", "r2"]], [fit.deviance, 1 - fit.deviance / expected["null"]], 1e-7)
    close(fit.params, [expected["coefs"][x.replace("Intercept", "(Intercept)")] for x in fit.params.index], 1e-6)
    close(fit.theta or 0, expected["theta"] or 0, 1e-6)


def test_an_average_has_the_coefficients_errors_and_means_of_mumin(r):
    frame, expected = frame_of(r["families"]["problems"][0]), r["families"]["average"]
    fit = select("y ~ x0 + x1 + x3 + x5", frame, "average", family="binomial", criterion="aicc", delta=None)
    close(np.column_stack([fit.params, fit.bse]), expected["table"], 1e-6)
    close(fit.predict(frame[:3]), expected["means"], 1e-7)
    close(fit.predict(frame, which="linear"), fit.params.iloc[0] + frame[fit.terms] @ fit.params.iloc[1:])


CASES = [(family, seed) for family in FAMILIES for seed in ([3] if family == "negative_binomial" else [0, 3, 10, 21])]


@pytest.mark.parametrize(("family", "seed"), CASES)
def test_every_search_agrees_with_brute_force(family, seed):
    frame, terms, include = awkward(family, seed)
    fits = {frozenset(subset): reference(frame, subset, family) for subset in hierarchical(terms, include)}

    def run(method, **options):
        fit = select(formula(terms), frame, method, family=option(family), weights="w", include=include, **options)
        close(fit.path["llf"], [fits[frozenset(held)].llf for held in fit.path["terms"]], 0, 1e-4)
        if method != "average":
            expected = fits[frozenset(fit.terms)]
            close([fit.llf, fit.deviance], [expected.llf, expected.deviance], 1e-5, 1e-4)
        return fit

    path = run("best").path
    assert path["proven"].all()
    close(path["llf"], [max(x.llf for x in fits.values() if x.size == size) for size in path["model_size"]], 0, 1e-4)
    close(run("best", all_sizes=False, criterion="aic").aic, min(x.aic for x in fits.values()), 0, 1e-4)
    window = run("average", delta=5).path["bic"]
    close(window.min(), min(x.bic for x in fits.values()), 0, 1e-4)
    assert all(np.isclose(x.bic, window, 0, 1e-3).any() for x in fits.values() if x.bic < window.min() + 5)
    for method, signs in [("forward", [1]), ("backward", [-1]), ("hybrid", [1, -1])]:
        for before, after in itertools.pairwise(run(method, criterion="aic").path.itertuples()):
            held = frozenset(before.terms)
            moves = [x for key, x in fits.items() if len(key ^ held) == 1 and len(key) - len(held) in signs]
            if after.model_size != before.model_size:
                assert after.aic <= min(x.aic for x in moves if x.size != before.model_size) + 1e-4


@pytest.mark.parametrize("family", ["binomial", "probit", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(5))
def test_floors_are_below_the_true_loss_and_near_it(family, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3 + 9 * seed, (60 + 100 * seed, 9))
    Z = np.c_[X, draw(rng, family, X @ rng.normal(0, 0.6 / (1 + seed), 9))]
    problem = Likelihood(Rows(Z, rng.uniform(0.5, 2, len(Z)), True), True, read_family(option(family)))
    terms = Terms([""] * 7, np.array([0, 1, 2, 4, 5, 6, 8, 9]), np.empty((0, 2), int), np.zeros(7, bool), True)
    stepper = problem.stepper(terms, ADD | DROP).add(np.arange(7) < 4)
    floors, losses = stepper.floors()[0], stepper.fit.loss + stepper.price()[0]
    assert np.all(floors <= losses)
    assert seed == 0 or np.min(losses - floors) < 0.1


def wide(family, n, p, seed=0):
    frame = numeric(seed, n, p, true=3, noise=0)
    return frame.assign(y=draw(np.random.default_rng(seed), family, 0.6 * frame["y"].to_numpy()))


@pytest.mark.parametrize(("n", "p", "most"), [(150, 10, 10), (30, 40, 2), (60, 12, 3)])
def test_pruning_and_enumeration_lose_no_model(n, p, most, monkeypatch):
    monkeypatch.setattr(refitting, "SLICE_SECONDS", 1e-5)
    frame = wide("poisson", n, p)
    problem = Likelihood(
        Rows(frame.to_numpy(copy=True, dtype=float).copy("C"), None, True), True, read_family("poisson")
    )
    path = select(
        "y ~ .", frame, "best", family="poisson", max_size=most, all_sizes=True, nbest=2, criterion="bic"
    ).path
    for size, rows in path.groupby("model_size"):
        losses = sorted(problem.estimate(np.array(x, dtype=int)).loss for x in itertools.combinations(range(p), size))
        close(rows["deviance"], losses[:2])


def test_threads_and_local_search_reach_the_same_optimum():
    frame, options = wide("binomial", 300, 24, 1), {"family": "binomial", "criterion": "aic"}
    alone, shared = (select("y ~ .", frame, "best", n_jobs=jobs, **options) for jobs in (1, 3))
    assert alone.terms == shared.terms
    with pytest.warns(SelectionWarning, match="log-likelihood above"):
        local = select("y ~ .", frame, "best", time_limit=0, **options)
    assert local.terms == alone.terms
    assert (local.path["llf_bound"] >= local.path["llf"] - 1e-9).all()


def test_local_search_finds_a_pair_that_stepwise_cannot_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((150, 200))).add_prefix("x")
    frame["x1"] = frame["x0"] + 0.1 * frame["x1"]
    frame["y"] = rng.poisson(np.exp(8 * (frame["x1"] - frame["x0"])))
    options = {"family": "poisson", "criterion": "ebic", "max_size": 4}
    assert select("y ~ .", frame, "forward", **options).terms != ["x0", "x1"]
    with pytest.warns(SelectionWarning, match="not proven"):
        assert select("y ~ .", frame, "best", time_limit=0, **options).terms == ["x0", "x1"]


def test_steps_by_p_value_are_likelihood_ratio_tests():
    frame = outcomes("binomial")
    fit = select(formula(["x0", "x1", "x2", "g"]), frame, family="binomial", weights="w", criterion="pvalue")
    llf = [reference(frame, held, "binomial").llf for held in fit.path["terms"]]
    close(fit.path["p_value"][1:], chi2.sf(2 * np.diff(llf), np.diff(fit.path["model_size"])), 1e-6)
    assert "likelihood-ratio" in str(fit)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cv", ["folds", "holdout"])
def test_cross_validation_is_the_held_out_deviance_of_refits(family, cv):
    frame, labels = outcomes(family), np.arange(120) % 3
    pairs = [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(3 if cv == "folds" else 1)]
    options = {"family": option(family), "weights": "w"}
    fit, errors = select(formula(["x0", "x1", "x2"]), frame, "best", cv=pairs, **options), []
    for train, test in pairs:
        inner, rows = (
            select(formula(["x0", "x1", "x2"]), frame.iloc[train], "best", **options).choose(size=2),
            frame.iloc[test],
        )
        law, mean = inner.to_statsmodels().family, inner.predict(rows)
        losses = -2 * law.loglike_obs(rows["y"], mean) if inner.theta else law.resid_dev(rows["y"], mean) ** 2
        errors.append(np.average(losses, weights=rows["w"]))
    close(fit.path["cv"][2], np.mean(errors), 1e-6)
    spread = np.std(errors if cv == "folds" else losses * rows["w"] / rows["w"].mean(), ddof=1)
    close(fit.path["cv_se"][2], spread / np.sqrt(3 if cv == "folds" else 40), 1e-5)
