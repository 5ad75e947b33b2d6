"""statsmodels' fit of the chosen columns, from which every reported number is read."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import OLS, WLS, RegressionResults

from ..arrays import Floats, Ints
from ..data import Rows, Sample
from ..errors import not_converged
from ..linalg import inverse_triangle, spans, triangle
from ..runtime import jobs

MOST_NUMBERS = 10**6  # of the user's own rows; beyond it statsmodels would take longer than the search
# Its time grows with the cube of the columns. So past the first number of them, it takes the second at a time.
MOST_COLUMNS, PANEL = 500, 64


class Regression:
    """statsmodels' model of the response on some columns, centred, and a constant.

    It has the user's own rows. Where those are too many, or not in memory, it has as few rows as give the same
    cross-products. `recode` may change the centred [X y] by any linear map of the columns. With `rescale`, X is
    then scaled to a mean square of one, and slopes are still given and returned as if it were not.
    """

    def __init__(
        self,
        sample: Sample,
        columns: Ints,
        intercept: bool,
        recode: Callable[[Floats], Floats] | None = None,
        rescale: bool = True,
    ) -> None:
        moments, kept = sample.moments, np.append(columns, sample.moments.p)
        self.moments, self.columns, self.first = moments, columns, int(intercept)
        self.raw, weights = None, None
        if isinstance(sample, Rows) and sample.n * len(kept) <= MOST_NUMBERS:
            is_whole = np.array_equal(kept, np.arange(moments.p + 1))
            self.raw = sample.Z[sample.rows] if is_whole else sample.Z[np.ix_(sample.rows, kept)]
            Z, constant = self.raw - moments.origin[kept], np.ones(sample.n)
            Z -= moments.offset[kept]
            Z = recode(Z) if recode else Z
            weights = None if sample.weights is None else sample.weights[sample.rows]
        else:
            Z = recode(moments.root[:, kept]) if recode else moments.root[:, kept]
            Z = np.vstack([np.zeros(Z.shape[1]), triangle(Z) if len(Z) > Z.shape[1] else Z])
            constant = math.sqrt(moments.weight) * np.eye(1, len(Z))[0]
        self.root_weights = np.ones(len(Z)) if weights is None else np.sqrt(weights)
        self.scale = np.ones(Z.shape[1] - 1)
        if rescale:
            self.scale = np.sqrt(self.root_weights**2 @ np.square(Z[:, :-1]) / moments.weight)
        X = np.empty((len(Z), self.first + len(self.scale)), order="F")
        X[:, : self.first] = constant[:, None]
        np.divide(Z[:, :-1], self.scale, out=X[:, self.first :])
        y = Z[:, -1].copy()  # a view would keep all of Z
        self.model = OLS(y, X, hasconst=False) if weights is None else WLS(y, X, weights, hasconst=False)
        # The columns are known to be independent, so statsmodels need not decompose them to find out.
        self.model.df_model, self.model.df_resid = X.shape[1], moments.n - X.shape[1]

    def fit(self) -> tuple[Floats, Floats, float, float]:
        """The least-squares slopes, a root of the inverse of X'X, the RSS and the log-likelihood."""
        if not self.model.exog.size:
            return np.empty(0), np.empty((0, 0)), *self.evaluate(np.empty(0))
        if len(self.scale) > MOST_COLUMNS and self.moments.trusted_root is not None:
            return self._fit_in_panels()
        results = self.model.fit()
        if self.moments.trusted_root is not None:
            root = np.linalg.cholesky(results.normalized_cov_params[self.first :, self.first :])
        else:  # the covariance has lost the digits that the pseudoinverse behind it keeps
            root = triangle(self.model.pinv_wexog[self.first :].T).T
        return results.params[self.first :] / self.scale, root / self.scale[:, None], *self._read(results)

    def _fit_in_panels(self) -> tuple[Floats, Floats, float, float]:
        """From the last panel back, each fits what the later ones leave, once the earlier ones are projected out."""
        R = triangle(np.column_stack([self.model.wexog, self.model.wendog]))[self.first :, self.first :]
        k = len(self.scale)
        slopes = np.zeros(k)
        for panel in spans(k, PANEL)[::-1]:
            model = OLS(R[panel, k] - R[panel, :k] @ slopes, R[panel, panel], hasconst=False)
            model.df_model = model.df_resid = 1
            slopes[panel] = model.fit().params
        slopes /= self.scale
        return slopes, inverse_triangle(R[:k, :k]) / self.scale[:, None], *self.evaluate(slopes)

    def refined(self, slopes: Floats, intercept: float) -> tuple[Floats, float]:
        """After `fit`: the same solution, with the digits that centring costs nearly dependent columns won back."""
        if self.raw is None or self.moments.trusted_root is not None or not len(slopes):
            return slopes, intercept
        residuals = exact_residuals(self.raw[:, :-1], self.raw[:, -1], slopes, intercept)
        correction = self.model.pinv_wexog @ (self.root_weights * residuals)
        step = correction[self.first :] / self.scale
        return slopes + step, intercept + float(correction[: self.first].sum() - self.moments.mean[self.columns] @ step)

    def fit_regularized(self, l1: float, l2: float, start: Floats, factors: Floats) -> Floats:
        """The slopes that minimise half the mean squared residual + sum factor (l1 |b| + l2 b^2 / 2).

        From a cold start, statsmodels freezes a coefficient once it is zero, and calls that converged.
        """
        total = (l1 + l2) * self.moments.weight  # the penalty beside half the RSS, of which statsmodels takes a mean
        alpha = l1 + l2 if self.raw is not None else total / len(self.model.exog)
        tolerance, X = 1e-7 * (np.linalg.norm(start) + self.model.wendog.std()), self.model.wexog[:, self.first :]
        width = PANEL if min(X.shape) > MOST_COLUMNS else max(MOST_NUMBERS // len(X), MOST_COLUMNS)
        if len(start) <= width:
            begun, weights = (np.append(np.zeros(self.first), x) for x in (start, factors))
            return _regularized(self.model, alpha, l1, l2, begun, weights, tolerance, (factors == 1).all())[
                self.first :
            ]
        slopes, residuals = start.copy(), self.model.wendog - X @ start
        for panel in spans(len(start), width):  # each is fitted with the others held
            jobs.checkpoint()
            residuals += X[:, panel] @ slopes[panel]
            Z = np.column_stack([X[:, panel], residuals])
            Z = triangle(Z) if len(Z) > Z.shape[1] else Z
            model, own = OLS(Z[:, -1], Z[:, :-1], hasconst=False), factors[panel]
            slopes[panel] = _regularized(model, total / len(Z), l1, l2, slopes[panel], own, tolerance, (own == 1).all())
            residuals -= X[:, panel] @ slopes[panel]
        return slopes

    def evaluate(self, slopes: Floats) -> tuple[float, float]:
        """The RSS and log-likelihood of these slopes."""
        return self._read(RegressionResults(self.model, np.append(np.zeros(self.first), slopes * self.scale)))

    def _read(self, results: Any) -> tuple[float, float]:
        self.model.nobs = float(self.moments.n)  # compressed rows stand for all
        with np.errstate(divide="ignore"):
            return float(results.ssr), float(results.llf) + (self.raw is None) * self.moments.log_weights / 2


def _regularized(
    model: Any, alpha: float, l1: float, l2: float, start: Floats, factors: Floats, tolerance: float, is_even: bool
) -> Floats:
    if l2 and not l1 and is_even:  # it solves this directly, and a constant stays at zero
        return model.fit_regularized(alpha=float(alpha), L1_wt=0).params
    results = model.fit_regularized(
        alpha=alpha * factors,
        L1_wt=max(l1 / (l1 + l2), 1e-300) if l2 else 1.0,  # at 0, it misreads factors on wide data
        start_params=start.copy(),
        cnvrg_tol=tolerance,
        zero_tol=0.0,
    )
    if not getattr(results, "converged", True):  # statsmodels 0.14 does not say so for weights
        raise not_converged()
    return results.params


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
