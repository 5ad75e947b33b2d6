"""statsmodels makes the reported fit, on the real columns."""

import dask.dataframe as dd
import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS, WLS, RegressionModel

from regselect import select
from regselect.models import fitting

from ..helpers import METHODS, SUBSET, close, mixed, numeric, same_fit


def tamper(monkeypatch, kind, name, change):
    """Record the models that a method of statsmodels is called on, and alter what it returns."""
    original, models = getattr(kind, name), []

    def spy(model, *args, **options):
        models.append(model)
        return change(original(model, *args, **options))

    monkeypatch.setattr(kind, name, spy)
    return models


def shifted(by):
    def change(results):
        results.params[1:] += by
        return results

    return change


@pytest.mark.parametrize("method", [*SUBSET, "pcr", "pls"])
def test_least_squares_is_one_fit_of_the_users_rows(method, monkeypatch):
    frame = mixed()
    honest = select("y ~ .", frame, method)
    models = tamper(monkeypatch, RegressionModel, "fit", shifted(0.01))
    fit = select("y ~ .", frame, method)
    (model,) = models
    assert model.exog.shape == (90, 1 + fit.size)
    close([model.exog[:, 1:].mean(axis=0), model.exog[:, 1:].std(axis=0) - 1], 0, atol=1e-12)
    close(model.endog, frame["y"] - frame["y"].mean(), atol=1e-12)
    assert not np.allclose(fit.params, honest.params)
    assert (fit.rss > honest.rss, fit.llf < honest.llf) == (True, True)
    close(fit.rss, fit.resid @ fit.resid)


def test_the_covariance_comes_from_that_fit(monkeypatch):
    def width():
        return select("y ~ 0 + x0", numeric()).predict({"x0": [1.0]}, "confidence").eval("upper - lower")

    def inflate(results):
        results.normalized_cov_params[:] *= 4
        return results

    honest = width()
    tamper(monkeypatch, RegressionModel, "fit", inflate)
    close(width(), 2 * honest)


@pytest.mark.parametrize("method", ["lasso", "elastic_net", "ridge"])
def test_shrinkage_is_read_from_fit_regularized_of_the_real_columns(method, monkeypatch):
    frame = numeric()
    honest = select("y ~ .", frame, method, penalty=0.1)
    models = tamper(monkeypatch, OLS, "fit_regularized", shifted(1e-9))
    fit, X = select("y ~ .", frame, method, penalty=0.1), frame[honest.terms]
    close(models[0].exog[:, 1:], (X - X.mean()) / X.std(ddof=0), atol=1e-12)
    close((fit.params - honest.params)[1:] * X.std(ddof=0), 1e-9, 1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [OLS, WLS])
def test_the_likelihood_is_that_of_statsmodels(method, kind, monkeypatch):
    options = {"method": method, "weights": np.tile([1.0, 2.0], 45) if kind is WLS else None}
    honest = select("y ~ .", mixed(), **options)
    tamper(monkeypatch, kind, "loglike", lambda llf: llf + 1)
    close(select("y ~ .", mixed(), **options).llf, honest.llf + 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + x0 + x1 + x2"])
def test_compressed_rows_give_the_fit_of_the_users_own(method, formula, monkeypatch):
    frame, options = mixed().assign(w=np.tile([1.0, 2.0], 45)), {"weights": "w", "include": "x2"}
    own, partitioned = (select(formula, x, method, **options) for x in (frame, dd.from_pandas(frame, 3)))
    monkeypatch.setattr(fitting, "MOST_NUMBERS", 0)
    for fit in (partitioned, select(formula, frame, method, **options)):
        same_fit(fit, own)
        close(fit.llf, own.llf)
    close(own.llf, own.path["llf"][np.isclose(own.path["rss"], own.rss, 1e-9)].iloc[0])


def test_a_model_with_no_columns_at_all_has_a_likelihood():
    frame = numeric()
    fit = select("y ~ 0 + x0", frame, max_size=0)
    close([fit.rss, fit.llf], [frame["y"] @ frame["y"], fit.path["llf"][0]])


@pytest.mark.parametrize("n", [80, 6])
@pytest.mark.parametrize("penalty", [0, 1e-14, 1e-3])
def test_ridge_on_dependent_columns_has_the_least_norm(n, penalty):
    frame = numeric(n=n).eval("total = x0 + x1").eval("copy = x2")
    X = frame.drop(columns="y")
    U, s, Vt = np.linalg.svd(((X - X.mean()) / X.std(ddof=0)).to_numpy(), full_matrices=False)
    expected = (frame["y"] @ U * (s > 1e-9) * s / (s**2 + n * penalty + (s < 1e-9))) @ Vt
    close(select("y ~ .", frame, "ridge", penalty=penalty).params[1:] * X.std(ddof=0), expected, 1e-7)
