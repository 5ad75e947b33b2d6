"""statsmodels' fit of a generalised linear model, from which every reported number is read."""

import math
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import expit, log_ndtr
from statsmodels.genmod.generalized_linear_model import GLM

from ..arrays import Floats
from ..data import Rows
from ..design import Family
from ..linalg import inverse_triangle, triangle
from .links import MOST_LOG_MEAN, Log, in_statsmodels


class FullRankGLM(GLM):
    """The columns are known to be independent, so statsmodels need not decompose them to find out."""

    def initialize(self) -> None:
        self.wnobs, self.df_model = len(self.exog), self.exog.shape[1] - 1
        self.df_resid = self.wnobs - self.exog.shape[1]


class Distribution:
    """statsmodels' family, with the response, weights and offset of some rows."""

    def __init__(self, rows: Rows, family: Family, theta: float | None) -> None:
        self.rows, self.family, self.theta, self.inner = rows, family, theta, in_statsmodels(family, theta)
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
            family, weights = in_statsmodels(self.family, None), weights / self.trials
            family.n = self.trials
        return float(family.loglike(self.y, self.family.inside(mean), weights, scale=scale))

    def pearson_terms(self, mean: Floats) -> Floats:
        return self.weights * np.square(self.y - mean) / self.inner.variance(self.family.inside(mean))

    def pearson(self, mean: Floats) -> float:
        return float(self.pearson_terms(mean).sum())

    def is_within_range(self, linear: Floats) -> bool:
        """Whether statsmodels can tell every row's likelihood. It works with means, which round off at the far ends."""
        mean = self.family.mean(linear)
        if self.family.name == "binomial":
            is_lost = ((self.y > 0) & (mean < 1e-15)) | ((self.y < 1) & (mean > 1 - 1e-9))
        elif self.family.name == "gamma":
            is_lost = (self.y < 1e-15 * mean) | (np.abs(linear) > MOST_LOG_MEAN)
        else:
            is_lost = ((self.y > 0) & (linear < -MOST_LOG_MEAN)) | (linear > MOST_LOG_MEAN)
        return not is_lost.any()

    def information(self, linear: Floats) -> Floats:
        """Each row's weight in the expected information: its own weight times (d mean / d linear)^2 / variance."""
        if self.family.link == "logit":
            return self.weights * expit(linear) * expit(-linear)
        if self.family.link == "probit":
            return self.weights * _mills_ratio(linear) * _mills_ratio(-linear)
        if self.family.name == "gamma":
            return self.weights
        if self.theta is None:
            return self.weights * self.inner.link.inverse(linear)
        return self.weights * self.theta * expit(linear - math.log(self.theta))

    def information_slope(self, linear: Floats) -> Floats:
        """The derivative of the logarithm of `information`, in the families that can separate."""
        if self.family.link == "logit":
            return 1 - 2 * expit(linear)
        if self.family.link == "probit":
            return _mills_ratio(-linear) - _mills_ratio(linear) - 2 * linear
        if self.theta is None:
            return np.ones(len(linear))
        return expit(math.log(self.theta) - linear)

    def covariance_root(self, X: Floats, linear: Floats) -> Floats:
        """An upper triangular root of the inverse of the expected information."""
        if not X.shape[1]:
            return np.empty((0, 0))
        information = np.maximum(self.information(linear), 1e-250)
        return inverse_triangle(triangle(X * np.sqrt(information)[:, None]))

    def fit(self, X: Floats, start: Floats, root: Floats) -> Floats:
        """The maximum-likelihood coefficients, by Newton's method from a start near them.

        statsmodels gets the columns made orthogonal by their covariance `root`, so that its steps lose no digits.
        """
        root = root / root[0, 0]
        with np.errstate(all="ignore"):
            fitted = self.model(X @ root).fit(
                np.linalg.solve(root, start),
                method="newton",
                maxiter=3,
                optim_hessian="eim",
                cov_type="eim",
                skip_hessian=True,
                ridge_factor=0.0,
                warn_convergence=False,
            )
        return root @ np.asarray(fitted.params)


def _mills_ratio(z: Floats) -> Floats:
    """The normal density over the probability below z."""
    return np.exp(-0.5 * z**2 - 0.5 * math.log(2 * math.pi) - log_ndtr(z))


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

    The caller checks the optimality conditions, so statsmodels is kept from judging convergence itself. It would only
    warn, and the filters that could silence it belong to the whole process.
    """
    model.scaletype = 1.0  # else its ridge solver would take the gamma's dispersion into the loss
    with np.errstate(all="ignore"):
        results = model.fit_regularized(
            alpha=factors * (l1 + l2),
            L1_wt=l1 / (l1 + l2) if l1 else 0,
            start_params=start.copy(),
            cnvrg_tol=np.inf,
            hess_kwds={"observed": isinstance(model.family.link, Log)},
            zero_tol=0.0,
            check_step=False,
            opt_method=_conjugate_gradients,
        )
    return np.array(results.params)


def _conjugate_gradients(objective: Any, start: Floats, jac: Any, **unused: Any) -> Any:
    """The minimiser for statsmodels' ridge. SciPy's default, BFGS, would keep a matrix of all the columns squared."""
    found = optimize.minimize(objective, start, jac=jac, method="CG")
    found.success = True
    return found
