"""The exported models. They are solved on orthonormal columns, and report on the raw ones."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from statsmodels.base.elastic_net import RegularizedResults
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
from statsmodels.regression.linear_model import OLS, WLS, RegressionResultsWrapper

from ..arrays import Floats, Ints
from ..errors import SelectionError, listing
from ..models.glm import FullRankGLM
from .data import FormulaData
from .results import FormulaGLMResults, FormulaOLSResults, FormulaRegularizedResults, FormulaWLSResults


class _Orthonormal:
    """A model that is solved on orthonormal columns. On the raw ones, statsmodels can lose every digit and the rank."""

    def orthonormalise(self: Any, weights: Any) -> Ints:
        """Find the orthonormal columns. Return the order that they follow, which is that of a sequential ANOVA."""
        X, first = self.exog, int(self.data.result.terms.intercept)
        self.origin = np.append(np.zeros(first), X[0, first:] * first)  # subtracting one row is exact
        order = np.r_[tuple(self.data.design_info.term_name_slices.values())]
        R = np.linalg.qr((X - self.origin)[:, order] * np.sqrt(weights)[:, None], "r")
        self.to_orthonormal = solve_triangular(R, np.eye(len(R)))[np.argsort(order)]
        self.back = self.to_orthonormal - np.outer(np.eye(len(R))[0], self.origin @ self.to_orthonormal)
        return order

    def orthonormal(self: Any, X: Any) -> Floats:
        X, width = np.asarray(X, dtype=float), len(self.origin)
        X = X.reshape(-1, 1) if X.ndim < 2 and width == 1 else np.atleast_2d(X)
        if X.shape[1] != width:
            raise SelectionError(
                f"The array has {X.shape[1]} columns, and the model has {width}: {listing(self.exog_names)}. "
                "Give those, or a DataFrame of the original variables."
            )
        return (X - X[:, :1] * self.origin) @ self.to_orthonormal

    def fit_regularized(self: Any, *args: Any, **options: Any) -> Any:
        """statsmodels' own, with results that can encode a frame."""
        results = super().fit_regularized(*args, **options)  # type: ignore[misc]
        if isinstance(self.data, FormulaData) and type(results._results) is RegularizedResults:
            results._results.__class__ = FormulaRegularizedResults
        return results


class _LeastSquares(_Orthonormal):
    def fit(self: Any, method: str = "pinv", cov_type: str = "nonrobust", *args: Any, **options: Any) -> Any:
        if not isinstance(self.data, FormulaData):  # statsmodels' diagnostics refit the class on plain arrays
            return super().fit(method, cov_type, *args, **options)  # type: ignore[misc]
        w, first = np.broadcast_to(self.weights, len(self.exog)), self.data.result.terms.intercept
        order, Q = self.orthonormalise(w), self.orthonormal(self.exog)
        has_constant = bool(first) or np.allclose(Q @ (w @ Q), 1, 0, 1e-9)  # factors may span it
        weights = {"weights": self.weights} if not isinstance(self, OLS) else {}
        inner = (WLS if weights else OLS)(self.endog, Q, hasconst=has_constant, **weights)
        solved = inner.fit("pinv", cov_type, *args, **options)
        self.data.k_constant = self.k_constant = int(has_constant)
        self.rank, self.df_model, self.df_resid = len(order), inner.df_model, inner.df_resid
        self.pinv_wexog = self.back @ inner.pinv_wexog
        self.normalized_cov_params = self.back @ inner.normalized_cov_params @ self.back.T
        self.wexog_singular_values = np.linalg.svd(self.wexog, compute_uv=False)
        result = self.data.result
        params = result.params.to_numpy() if result.is_subset else self.back @ solved.params
        results = (FormulaWLSResults if weights else FormulaOLSResults)(self, params, solved)
        results.effects = solved.params[np.argsort(order)]
        return RegressionResultsWrapper(results)


class FormulaOLS(_LeastSquares, OLS): ...


class FormulaWLS(_LeastSquares, WLS): ...


class FormulaGLM(_Orthonormal, FullRankGLM):
    def fit(self, start_params: Any = None, *args: Any, **options: Any) -> Any:
        if not isinstance(self.data, FormulaData):
            return super().fit(start_params, *args, **options)
        self.orthonormalise(self.var_weights)
        Q, result, offset = self.orthonormal(self.exog), self.data.result, getattr(self, "offset", None)
        weights = self.var_weights if self._has_var_weights else None
        inner = FullRankGLM(self.data.endog, Q, self.family, offset, var_weights=weights, hasconst=False)
        is_reported = start_params is None and result.is_subset
        if start_params is None:
            linear = result.model.linear(self.exog[:, result.terms.intercept :])
        else:
            linear = self.exog @ np.asarray(start_params)
        start = (self.var_weights * linear) @ Q
        if is_reported and len(result.model.separated):
            solved = _without_fitting(inner, start, "Firth", options)  # a fit would run off to infinity
        elif is_reported and np.allclose(inner.predict(start), inner.endog, rtol=0):
            solved = _without_fitting(inner, start, "newton", options)  # IRLS would take tiny units for separation
        else:
            solved = inner.fit(start, *args, **options)
        self.mu, self.scale, self.scaletype = solved.mu, solved.scale, inner.scaletype
        covariance = solved.normalized_cov_params  # there is none after maxiter=0
        self.normalized_cov_params = None if covariance is None else self.back @ covariance @ self.back.T
        params = result.params.to_numpy() if is_reported else self.back @ solved.params
        return GLMResultsWrapper(FormulaGLMResults(self, params, solved, solved.scale))

    def fit_constrained(self, *args: Any, **options: Any) -> Any:
        """statsmodels puts the constrained covariance in the results, and predictions need it too."""
        results = super().fit_constrained(*args, **options)
        if isinstance(self.data, FormulaData):
            there = np.linalg.inv(self.back)
            results.solved._results.cov_params_default = there @ np.asarray(results.cov_params()) @ there.T
        return results


def _without_fitting(model: Any, params: Floats, method: str, options: dict[str, Any]) -> Any:
    """Results at estimates that `method` has already found."""
    model.scaletype = options.get("scale")
    model.mu = model.predict(params)
    model.scale = model.estimate_scale(model.mu)
    covariance = np.linalg.inv(-model.hessian(params, scale=1.0, observed=False))
    asked = {name: options[name] for name in ("cov_type", "cov_kwds", "use_t") if name in options}
    results = GLMResults(model, params, covariance, model.scale, **asked)
    results.method = method
    results.converged = True
    results.fit_history = {"iteration": 0}
    return results
