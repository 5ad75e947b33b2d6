"""Penalised likelihoods, against glmnet, grpreg and their own optimality conditions."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.genmod.generalized_linear_model import GLM

from regselect import SelectionError, select
from regselect.kernels import irls
from regselect.methods.penalised import confirm

from ..helpers import close, numeric
from .oracles import FAMILIES, awkward, draw, formula, frame_of, in_statsmodels, option, outcomes, reference


def test_the_lasso_on_the_election_study():
    votes = sm.datasets.anes96.load_pandas().data.drop(columns="popul")
    expected = {"Intercept": -2.810954, "selfLR": 0.379502, "ClinLR": -0.518416, "DoleLR": -0.075419}
    expected |= {"PID": 0.846451, "logpopul": -0.002198}
    fit = select("vote ~ .", votes, "lasso", family="binomial", penalty=0.02)
    assert fit.params.to_dict() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("place", range(6))
def test_paths_and_cv_curves_match_glmnet(r, place):
    problem = r["families"]["problems"][place]
    shared = {"family": in_statsmodels(problem["family"], 2), "weights": "w", "cv": problem["fold"]}
    for method, answer in problem["answers"].items():
        fit = select("y ~ . - o + offset(o)", frame_of(problem), method, penalty=r["families"]["penalty"], **shared)
        close(fit.coef_path, answer["coefs"], 1e-5, 1e-6)
        close(fit.path["cv"], answer["cv"], 1e-6)


def test_cv_glmnet_and_grpreg_agree(r):
    frozen, problem = r["families"], r["families"]["problems"][0]
    frame, shared = frame_of(problem), {"family": "binomial", "penalty": frozen["penalty"], "cv": problem["fold"]}
    close(select("y ~ . - o - w", frame, "lasso", **shared).path["cv"], frozen["cv_glmnet"], 1e-6)
    grouped = select("y ~ np.c_[x0, x1, x2] + np.c_[x3, x4] + x5", frame, "group_lasso", **shared)
    close(grouped.coef_path, frozen["grpreg"], 1e-6, 1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n", "p", "method", "ratio"), [(90, 8, "ridge", 0), (90, 8, "lasso", 1), (40, 260, "elastic_net", 0.5)]
)
def test_whole_paths_meet_the_optimality_conditions(family, n, p, method, ratio):
    rng, frame = np.random.default_rng(n), numeric(n, n, p, noise=0)
    frame, w = frame.assign(y=draw(rng, family, 0.5 * frame["y"].to_numpy())), rng.uniform(0.5, 2, n)
    fit = select("y ~ .", frame, method, family=option(family), weights=w, include="x1", cv=0.3)
    X, y, path = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy(), fit.path
    spread = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal())
    for row in np.flatnonzero(np.isfinite(path["penalty"]))[::11]:
        coefs, theta = fit.coef_path.to_numpy()[row], path["theta"][row] if fit.theta else None
        model = sm.GLM(y, np.c_[np.ones(n), X], in_statsmodels(family, theta), var_weights=w)
        gradient, b = model.score(coefs, scale=1.0) / w.sum(), coefs[1:] * spread
        alpha = path["penalty"][row] * (np.arange(p) != 1)
        rest = gradient[1:] / spread - alpha * (1 - ratio) * b
        assert np.where(b != 0, np.abs(rest - alpha * ratio * np.sign(b)), np.abs(rest) - alpha * ratio).max() < 1e-7
        assert abs(gradient[0]) < 1e-7
        active = np.append(True, b != 0)
        H = -model.hessian(coefs, scale=1.0, observed=True)[np.ix_(active, active)] / w.sum()
        ridge = np.diag(np.append(0, alpha * (1 - ratio) * spread**2)[active])
        close(path["df"][row], np.trace(np.linalg.solve(H + ridge, H)) - 1, 1e-4)
        if theta and theta < 1e4:
            mean = model.predict(coefs)
            llf = [in_statsmodels(family, theta * x).loglike(y, mean, w) for x in (0.999, 1, 1.001)]
            assert llf[1] > max(llf[0], llf[2])


@pytest.mark.parametrize("family", FAMILIES)
def test_without_a_penalty_each_is_the_maximum_likelihood_fit(family):
    frame, shared = outcomes(family), {"family": option(family), "weights": "w"}
    text, expected = formula(["x0", "x1", "g"]), reference(frame, ["x0", "x1", "g"], family)
    for method, options in [("lasso", {}), ("ridge", {}), ("group_lasso", {"include": "g"})]:
        close(select(text, frame, method, penalty=0, **shared, **options).fittedvalues, expected.mean, 1e-5)
    relaxed = select(formula(["x0", "x1", "x2"]), frame, "relaxed_lasso", penalty=0.1, gamma=0, **shared)
    close(relaxed.llf, reference(frame, relaxed.terms, family).llf)


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize(("family", "seed"), [("binomial", 1), ("gamma", 25), ("binomial", 22), ("poisson", 26)])
@pytest.mark.parametrize("method", ["lasso", "group_lasso", "relaxed_lasso"])
def test_twins_and_near_separation_converge(family, seed, method):
    frame, terms, include = awkward(family, seed)
    fit = select(formula(terms), frame, method, family=family, weights="w", include=include, cv=2)
    assert np.isfinite(fit.path["cv"]).all()
    assert np.abs(fit.path["llf"] - fit.llf).min() < 1e-3


def test_a_solve_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(irls, "reweigh", lambda *arguments: (0, irls.FAILED))
    with pytest.raises(SelectionError, match="did not converge"):
        select("y ~ x0 + x1", outcomes("poisson"), "lasso", family="poisson")


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("most", [0, 10**6])
def test_statsmodels_confirms_the_reported_fit_and_is_checked_in_turn(method, most, monkeypatch):
    def run():
        return select("y ~ x0 + x1 + g", outcomes("gamma"), method, family="gamma", penalty=0.01)

    expected, real = run(), GLM.fit_regularized
    monkeypatch.setattr(confirm, "MOST_NUMBERS", most)
    close(run().params, expected.params, 1e-7)

    def spoiled(model, *arguments, **options):
        results = real(model, *arguments, **options)
        results.params[-1] += 0.01
        return results

    monkeypatch.setattr(GLM, "fit_regularized", spoiled)
    with pytest.raises(SelectionError, match="did not converge"):
        run()
