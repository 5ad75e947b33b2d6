"""The chosen model as statsmodels fits it, checked against the optimality conditions of all the columns.

Slopes at their bounds are held there, and a folded penalty is the lasso that touches it at the solution.
"""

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


def _check(penalty: Penalty, b: Floats, gradient: Floats, l1: float, l2: float, tolerance: Floats) -> None:
    b = penalty.clipped(np.where(penalty.is_at_bound(b), b * (1 + 1e-9), b))
    if not np.all(penalty.violations(b, gradient, l1, l2) <= tolerance):
        raise not_converged()


def confirm_squares(
    problem: LeastSquares, scaled: Standardised, penalty: Penalty, fit: Fits, l1: float, l2: float, is_ridge: bool
) -> Model:
    if is_ridge:  # statsmodels' ridge divides by zero at a penalty of zero
        l2 = max(l2, 1e-11 * scaled.spectrum().values[-1])
    start = scaled.solution(*fit.slopes(0))
    held = penalty.is_at_bound(start) if penalty.is_bounded else None
    model = problem.fit_regularized(scaled, start, held, penalty.tangent(start, l1).weight, l1, l2)
    b = scaled.solution(model.columns, model.slopes)
    _check(penalty, b, (scaled.y - scaled.X @ b) @ scaled.X, l1, l2, 1e-7 * scaled.unit * (1 + np.abs(b) @ scaled.unit))
    return model


def confirm_likelihood(scaled: Reweighted, penalty: Penalty, fit: Fits, l1: float, l2: float) -> Model:
    """statsmodels takes only the last IRLS step where it would be slower than the search, or a mean underflows."""
    problem, (b, base), n = scaled.problem, scaled.solution(fit), scaled.response.n
    used, moving, theta = np.flatnonzero(b), np.flatnonzero(b * ~penalty.is_at_bound(b)), math.exp(base[-1])
    X = scaled.X[np.append(np.arange(scaled.base), scaled.base + moving), :n].T
    start, held = np.append(base[:-1], b[moving]), np.setdiff1d(used, moving)
    factors = np.append(np.zeros(scaled.base), penalty.tangent(b, l1).weight[moving])
    residuals, weights = problem.derivatives(scaled.linear(used, b[used], base), theta)
    if (X.size <= MOST_NUMBERS or not l1) and weights.min() > 1e-100:
        law = problem.distribution(theta if problem.family.name == "negative_binomial" else None)
        law.offset = law.offset + scaled.linear(held, b[held], 0 * base)
        model = law.model(X, n / scaled.response.weight) if X.size else None
    else:
        model = gaussian_model(X, weights / scaled.response.weight, residuals / scaled.response.weight, start)
    if model is not None:
        base[:-1], b[moving] = np.split(fit_regularized(model, start, factors, l1, l2), [scaled.base])
    tolerance = 100 * scaled.tolerance * scaled.unit[scaled.base :]
    _check(penalty, b, scaled.gradient_at(used, b[used], base), l1, l2, tolerance)
    return problem.report(scaled.fits(used, b[None, used], base[None, :]))
