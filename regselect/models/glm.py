"""statsmodels' fit of a generalised linear model, from which every reported number is read."""

import warnings
from typing import Any

import numpy as np
from statsmodels.genmod.generalized_linear_model import GLM

from ..arrays import Floats
from ..data import Rows
from ..design import Family


class FullRankGLM(GLM):
    """The columns are known to be independent, so statsmodels need not decompose them to find out."""

    def initialize(self) -> None:
        self.wnobs, self.df_model = len(self.exog), self.exog.shape[1] - 1
        self.df_resid = self.wnobs - self.exog.shape[1]


class Distribution:
    """statsmodels' family, with the response, weights and offset of some rows."""

    def __init__(self, rows: Rows, family: Family, theta: float | None) -> None:
        self.rows, self.family, self.theta, self.inner = rows, family, theta, family.in_statsmodels(theta)
        self.y, self.weights, self.offset = rows.y, rows.own(rows.weights), rows.own(rows.offset, 0.0)
        self.trials = self.weights if rows.trials is None else rows.own(rows.trials)

    def model(self, X: Floats, scale: float = 1.0) -> Any:
        return FullRankGLM(self.y, X, self.inner, self.offset, var_weights=scale * self.weights, hasconst=False)

    def deviances(self, mean: Floats) -> Floats:
        """Each row's, before it is weighted."""
        return np.square(self.inner.resid_dev(self.y, self.family.inside(mean)))

    def llf(self, mean: Floats) -> float:
        family, weights, scale = self.inner, self.weights, 1.0
        if self.family.name == "gamma":
            scale = max(float(weights @ self.deviances(mean)), 1e-13 * float(weights.sum())) / len(weights)
        if self.family.name == "binomial":  # it counts the orders in which the events could come
            family, weights = self.family.in_statsmodels(None), weights / self.trials
            family.n = self.trials
        return float(family.loglike(self.y, self.family.inside(mean), weights, scale=scale))

    def pearson_terms(self, mean: Floats) -> Floats:
        return self.weights * np.square(self.y - mean) / self.inner.variance(self.family.inside(mean))

    def pearson(self, mean: Floats) -> float:
        return float(self.pearson_terms(mean).sum())

    def information(self, mean: Floats) -> Floats:
        """Each row's weight in the expected information."""
        return self.weights * self.inner.weights(self.family.inside(mean))

    def fit(self, X: Floats, start: Floats) -> Floats:
        """The maximum-likelihood coefficients, by Newton's method."""
        with warnings.catch_warnings(action="ignore"):
            fitted = self.model(X).fit(
                start,
                method="newton",
                maxiter=3,
                optim_hessian="eim",
                cov_type="eim",
                skip_hessian=True,
                ridge_factor=0.0,
            )
        return np.asarray(fitted.params)

    def covariance_root(self, X: Floats, mean: Floats) -> Floats:
        """A root of the inverse of the expected information. Directions that separation frees get a huge variance."""
        rows = X * np.sqrt(self.information(mean))[:, None]
        values, vectors = np.linalg.eigh(rows.T @ rows)
        return vectors / np.sqrt(np.maximum(values, 1e-15 * values.max(initial=1e-100)))


def gaussian_model(X: Floats, weights: Floats, residuals: Floats, at: Floats) -> Any:
    """A model of as few rows as columns, whose mean loss has these curvatures and residuals at some coefficients."""
    rows = X * np.sqrt(weights)[:, None]
    values, vectors = np.linalg.eigh(rows.T @ rows)
    roots = np.sqrt(np.maximum(values, 1e-14 * values[-1]))
    root = (vectors * roots).T
    return FullRankGLM(
        root @ at + residuals @ X @ vectors / roots, root, var_weights=np.full(len(at), len(at)), hasconst=False
    )


def fit_regularized(model: Any, start: Floats, factors: Any, l1: float, l2: float) -> Floats:
    """The minimum of half the mean deviance + sum factor (l1 |b| + l2 b^2 / 2), from a start near it.

    statsmodels judges convergence by the change in the coefficients, so the caller checks the gradient instead.
    """
    model.scaletype = 1.0  # else its ridge solver would take the gamma's dispersion into the loss
    # SciPy's default, BFGS, would keep a matrix of all the columns squared.
    options = {
        "cnvrg_tol": 1e-6 * (1 + np.std(model.exog @ start)),
        "hess_kwds": {"observed": False},
        "zero_tol": 0.0,
        "check_step": False,
        "opt_method": "CG",
    }
    with warnings.catch_warnings(action="ignore"):
        results = model.fit_regularized(
            alpha=factors * (l1 + l2), L1_wt=l1 / (l1 + l2) if l1 else 0, start_params=start.copy(), **options
        )
    return np.array(results.params)
