"""The chosen elastic-net model as statsmodels fits it, checked against the optimality conditions of all the columns."""

import math

import numpy as np

from ...arrays import Floats
from ...errors import not_converged
from ...linalg import Standardised
from ...models.fitting import MOST_NUMBERS
from ...models.glm import fit_regularized, gaussian_model
from ...models.model import Fits, Model
from ...problems import LeastSquares
from .irls import Reweighted
from .penalty import Penalty


def _check(b: Floats, gradient: Floats, l1: float, l2: float, tolerance: Floats) -> None:
    if not np.all(Penalty.lasso(len(b)).violations(b, gradient, l1, l2) <= tolerance):
        raise not_converged()


def confirm_squares(
    problem: LeastSquares, scaled: Standardised, fit: Fits, l1: float, l2: float, is_ridge: bool
) -> Model:
    if is_ridge:  # statsmodels' ridge divides by zero at a penalty of zero
        l2 = max(l2, 1e-11 * scaled.spectrum().values[-1])
    model = problem.fit_regularized(scaled, scaled.solution(*fit.slopes(0)), l1, l2)
    b = scaled.solution(model.columns, model.slopes)
    _check(b, (scaled.y - scaled.X @ b) @ scaled.X, l1, l2, 1e-7 * scaled.unit * (1 + np.abs(b) @ scaled.unit))
    return model


def confirm_likelihood(scaled: Reweighted, fit: Fits, l1: float, l2: float) -> Model:
    """Beyond so many numbers that statsmodels would take longer than the search, it takes the last IRLS step."""
    problem, (b, base), n = scaled.problem, scaled.solution(fit), scaled.response.n
    used, theta = np.flatnonzero(b), math.exp(base[-1])
    X = scaled.X[np.append(np.arange(scaled.base), scaled.base + used), :n].T.astype(float, copy=False)
    start, factors = np.append(base[:-1], b[used]), np.arange(X.shape[1]) >= scaled.base
    if X.size <= MOST_NUMBERS or not l1:
        law = problem.distribution(theta if problem.family.name == "negative_binomial" else None)
        model = law.model(X, n / scaled.response.weight)
    else:
        residuals, weights = problem.derivatives(X @ start, theta)
        model = gaussian_model(X, weights / scaled.response.weight, residuals / scaled.response.weight, start)
    base[:-1], b[used] = np.split(fit_regularized(model, start, factors, l1, l2), [scaled.base])
    gradient = scaled.gradient(problem.derivatives(scaled.linear(used, b[used], base), theta)[0])
    _check(b, gradient, l1, l2, (100 * scaled.tolerance * scaled.unit)[scaled.base :])
    return problem.report(scaled.fits(used, b[None, used], base[None, :]))
