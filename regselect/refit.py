"""The chosen model, fitted by statsmodels. No other module fits with it."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
from statsmodels.regression.linear_model import (
    OLS,
    WLS,
    OLSResults,
    RegressionResults,
    RegressionResultsWrapper,
)

from .arrays import Bools, Floats, Ints
from .factor import Factor, triangle
from .methods import Method
from .methods.components import Components
from .methods.lasso import Lasso, RelaxedLasso
from .methods.ridge import Ridge
from .methods.scaled import Scaled
from .methods.solver import check_optimal
from .methods.stepwise import Subset
from .procedure import Outcome
from .sample import Rows, Sample
from .terms import Terms
from .walker import Walker

AXES_AT_ONCE = 64
MOST_REFINED = 10**6  # numbers; extended precision is slow


@dataclass(frozen=True)
class Fit:
    """One linear model, and the moments of all the design's columns, with the response's last."""

    columns: Ints
    slopes: Floats
    intercept: float
    rss: float
    llf: float
    weight: float
    all_means: Floats
    all_spreads: Floats
    inverse_root: Floats | None = None  # of a subset: its product with its transpose inverts X'X
    basis: Floats | None = None  # of components: the included columns and the scores, as rows of slopes on all columns
    loadings: Floats | None = None

    @property
    def y_mean(self) -> float:
        return float(self.all_means[-1])

    @property
    def means(self) -> Floats:
        return self.all_means[self.columns]

    def predict(self, X: Floats) -> Floats:
        return self.y_mean + (X - self.means) @ self.slopes


def refit(method: Method, sample: Sample, terms: Terms, outcome: Outcome) -> Fit:
    factor, path, row, parts = sample.factor, outcome.path, outcome.row, {}
    columns, slopes = path.slopes(row)
    if isinstance(method, Subset):
        assert path.members is not None
        columns = independent_columns(factor, terms, path.members[row], path.size[row])
        slopes, parts["inverse_root"], rss, llf = least_squares(factor, factor.root[:, columns])
    elif isinstance(method, Components):
        scaled = Scaled.of(factor, terms, method.standardize)
        axes = method.axes(scaled, int(path.size[row]))
        columns, scores = scaled.directions(np.arange(scaled.m), axes.weights / scaled.y_scale)
        basis = np.zeros((len(scaled.included) + len(scores), factor.p))
        basis[:, columns] = np.vstack([columns == scaled.included[:, None], scores])
        effects, _, rss, llf = least_squares(factor, factor.root[:, :-1] @ basis.T)
        slopes = effects @ basis
        columns, slopes, parts = (
            np.flatnonzero(slopes),
            slopes[slopes != 0],
            {"basis": basis, "loadings": axes.loadings},
        )
    else:
        if isinstance(method, Ridge | Lasso) and not isinstance(method, RelaxedLasso):
            alpha = path.extra["penalty"][row] / method.unit(factor.n, outcome.goal.criteria.convention)
            columns, slopes = _regularized(method, Scaled.of(factor, terms, method.standardize), alpha, columns, slopes)
        rss, llf = _likelihood(factor, math.sqrt(factor.squared_errors(columns, slopes[None, :], factor)[0]))
    intercept, spreads = float(factor.mean[-1] - factor.mean[columns] @ slopes), np.sqrt(factor.squares / factor.weight)
    fit = Fit(columns, slopes, intercept, rss, llf, factor.weight, factor.mean, spreads, **parts)
    delicate = fit.inverse_root is not None and factor.cholesky is None and 0 < sample.n * len(columns) <= MOST_REFINED
    return _refined(fit, sample, terms.intercept) if delicate and isinstance(sample, Rows) else fit


def _refined(fit: Fit, rows: Rows, intercept: bool) -> Fit:
    """One step of refinement on exact residuals, which wins back the digits that centring cost."""
    assert fit.inverse_root is not None
    X, w = rows.Z[:, fit.columns], np.ones(rows.n) if rows.weights is None else rows.weights
    residuals = exact_residuals(X, rows.Z[:, -1], fit.slopes, fit.intercept)
    level = float(w @ residuals / fit.weight) * intercept
    step = fit.inverse_root @ ((w * (residuals - level)) @ ((X - fit.means) @ fit.inverse_root))
    return replace(fit, slopes=fit.slopes + step, intercept=fit.intercept + (level - float(fit.means @ step)))


def exact_residuals(X: Floats, y: Floats, slopes: Floats, intercept: float) -> Floats:
    """y - intercept - X slopes, with the rounding error of every product and sum carried along (Dekker; Knuth)."""

    def halves(value: Any) -> tuple[Any, Any]:
        high = value * (2.0**27 + 1)
        high -= high - value
        return high, value - high

    total, error = y, np.zeros(len(y))
    for x, b in zip([1.0, *X.T], -np.append(intercept, slopes)):
        (x1, x2), (b1, b2), product = halves(x), halves(b), x * b
        added = total + product
        part = added - total
        error += (total - (added - part)) + (product - part) + (((x1 * b1 - product) + x1 * b2 + x2 * b1) + x2 * b2)
        total = added
    return total + error


def independent_columns(factor: Factor, terms: Terms, members: Bools, size: int | None = None) -> Ints:
    """The columns of these terms, less any that are aliased. There are none of those if they number `size`."""
    columns = terms.columns(members)
    return columns if len(columns) == size else np.sort(Walker(factor, terms).add(terms.forced).add(members).basis)


def least_squares(factor: Factor, X: Floats) -> tuple[Floats, Floats, float, float]:
    """OLS of y on columns of the factor's rows. Also return the inverse root of X'X, the RSS and the llf.

    statsmodels gets the problem in an orthonormal basis of k + 1 rows, where its solver loses no digits.
    """
    k = X.shape[1]
    R = np.zeros((k + 1, k + 1))
    reduced = triangle(np.column_stack([X, factor.root[:, -1]]))
    R[: len(reduced)] = reduced
    if not k:
        return np.empty(0), np.empty((0, 0)), *_likelihood(factor, R[0, 0])
    results = _model(factor, R[:, k], np.eye(k + 1, k)).fit()._results
    inverse = lapack.dtrtri(R[:k, :k])[0]
    slopes = lapack.dtrtrs(R[:k, :k], results.params)[0]
    if results.ssr < factor.floor:
        return slopes, inverse, float(results.ssr), _likelihood(factor, 0.0)[1]
    return slopes, inverse, float(results.ssr), float(results.llf + factor.log_weights / 2)


def _model(factor: Factor, y: Floats, X: Floats) -> Any:
    """An OLS model on a few rows that stand for all of the factor's."""
    model = OLS(y, X, hasconst=False)
    model.nobs = float(factor.n)
    return model


def _likelihood(factor: Factor, residual: Any) -> tuple[float, float]:
    """The RSS and log-likelihood of a fit whose residuals have this norm."""
    model = _model(factor, np.array([max(abs(residual), math.sqrt(factor.floor)), 0.0]), np.zeros((2, 1)))
    return float(residual**2), float(model.loglike(np.zeros(1)) + factor.log_weights / 2)


def _regularized(
    method: Ridge | Lasso, scaled: Scaled, alpha: float, columns: Ints, slopes: Floats
) -> tuple[Ints, Floats]:
    """fit_regularized on the scaled problem, whose rows stand for all. Its answer is checked before use."""
    penalised = np.isin(columns, scaled.free)
    if not penalised.any():
        return columns, slopes
    b = np.zeros(scaled.m)
    if isinstance(method, Ridge):
        # On the principal axes the problem separates, so it is passed in pieces: its solver is cubic.
        l1, l2, spectrum, pieces = 0.0, alpha, scaled.spectrum(), []
        for first in range(0, len(spectrum.values), AXES_AT_ONCE):
            singular = np.sqrt(spectrum.values[first : first + AXES_AT_ONCE])
            model = OLS(spectrum.xy[first : first + AXES_AT_ONCE] / singular, np.diag(singular), hasconst=False)
            pieces.append(model.fit_regularized(alpha=float(alpha / len(singular)), L1_wt=0).params)
        b = spectrum.combine(np.concatenate(pieces)[None, :])[0]
    else:
        # From a cold start it freezes coefficients at zero, so it starts at the path's solution.
        l1, l2 = (float(part[0]) for part in method.split(np.array([alpha]), scaled))
        active = np.searchsorted(scaled.free, columns[penalised])
        start = slopes[penalised] / scaled.to_slopes[active]
        rows = scaled.X[:, active], scaled.y
        if len(active) + 1 < len(scaled.y):
            R = triangle(np.column_stack(rows))
            rows = R[:, :-1], R[:, -1]
        b[active] = (
            OLS(rows[1], rows[0], hasconst=False)
            .fit_regularized(
                alpha=(l1 + l2) / len(rows[1]),
                L1_wt=l1 / (l1 + l2) if alpha else 1.0,
                start_params=start,
                maxiter=1,
                zero_tol=0.0,
            )
            .params
        )
    check_optimal(scaled, b, l1, l2)
    used = np.flatnonzero(b)
    columns, restored = scaled.restore(used, b[None, used])
    return columns, restored[0]


def full_results(y: pd.Series, X: pd.DataFrame, weights: Floats | None, fit: Fit, intercept: bool, exact: bool) -> Any:
    """statsmodels results on all the rows, for the columns X, which lack the intercept.

    With `exact`, this is least squares. statsmodels solves it on centred, orthonormal columns, and the
    answer is carried back: on the raw columns its own solver can lose every digit, and the rank.
    """
    raw = X.to_numpy()
    if intercept:
        X.insert(0, "Intercept", 1.0)
    if not X.shape[1]:
        X = pd.DataFrame({"Intercept": 0.0}, index=X.index)  # statsmodels has no model without columns
    kind, options = (OLS, {}) if weights is None else (WLS, {"weights": weights})
    model = kind(y, X, hasconst=intercept, **options)
    if not exact:
        params = np.append([fit.intercept] if X.shape[1] > len(fit.slopes) else [], fit.slopes)
        return RegularizedResultsWrapper(RegularizedResults(model, params))
    if not raw.shape[1]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # without an intercept, its one column is a placeholder of zeros
            return model.fit()

    w = np.ones(len(y)) if weights is None else weights
    means = w @ raw / w.sum() if intercept else np.zeros(raw.shape[1])
    first = raw[0] * intercept
    centred = raw - first
    centred -= w @ centred / w.sum() * intercept
    Q, R = np.linalg.qr(centred * np.sqrt(w)[:, None])
    back = lapack.dtrtri(R)[0]
    Q /= np.sqrt(w)[:, None]
    if intercept:
        unit = 1 / math.sqrt(w.sum())
        Q = np.column_stack([np.full(len(Q), unit), Q])
        back = np.block([[unit, -means @ back], [np.zeros((len(back), 1)), back]])
    level = fit.y_mean * intercept
    solved = kind(y.to_numpy() - level, Q, hasconst=intercept, **options).fit()._results
    params = back @ solved.params
    params[0] += level
    if fit.basis is None:  # the same solution, refined
        params = np.append([fit.intercept] * intercept, fit.slopes)
    model.rank, model.df_model, model.df_resid = len(back), solved.df_model, solved.df_resid
    model.pinv_wexog = back @ solved.model.pinv_wexog
    model.normalized_cov_params = back @ solved.normalized_cov_params @ back.T
    model.wexog_singular_values = np.linalg.svd(model.wexog, compute_uv=False)
    results = (OLSResults if weights is None else RegressionResults)(model, params, model.normalized_cov_params)
    results._cache.update(fittedvalues=solved.fittedvalues + level, resid=solved.resid, wresid=solved.wresid)
    return RegressionResultsWrapper(results)
