"""The chosen model as statsmodels results that behave as those of its formula API do."""

from collections import OrderedDict
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy.linalg import solve_triangular
from statsmodels.base.data import PandasData
from statsmodels.base.elastic_net import RegularizedResults, RegularizedResultsWrapper
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
from statsmodels.regression.linear_model import OLS, WLS, OLSResults, RegressionResults, RegressionResultsWrapper

from .arrays import Floats, Ints
from .design import portable_formula, to_rows
from .errors import SelectionError, listing
from .models.glm import Distribution, FullRankGLM
from .saving import schema
from .tuning import Result

# What results on the orthonormal columns say of the raw ones too.
_CARRIED = ["cov_type", "cov_kwds", "use_t", "df_resid_inference", "n_groups", "het_scale"]
_CARRIED += ["method", "fit_history", "converged", "mle_settings"]


def export(result: Result) -> Any:
    rows, model, index = result.rows("to_statsmodels()"), result.model, result.design.index
    X = _design(result, rows.Z[:, model.columns], index)
    if not X.shape[1]:
        raise SelectionError("The chosen model has no terms and no intercept, and statsmodels has no such model.")
    y = pd.Series(rows.Z[:, -1], index, name=result.design.encoding.response, copy=True)
    made: Any
    if not model.family.is_gaussian:
        made = _glm(Distribution(rows, model.family, model.theta), y, X)
    elif rows.weights is None:
        made = FormulaOLS(y, X, hasconst=False)
    else:
        made = FormulaWLS(y, X, rows.weights.copy(), hasconst=False)
    made.data = FormulaData(made.data.orig_endog, X, hasconst=False, result=result)
    made.data.k_constant = made.k_constant = int(result.terms.intercept)
    made.data.const_idx = 0 if result.terms.intercept else None
    if result.is_subset:
        made.formula = portable_formula(result.design.encoding, result.terms, result.members)
    if result.is_subset or model.components is not None:
        return made.fit()
    return RegularizedResultsWrapper(FormulaRegularizedResults(made, result.params.to_numpy()))


def _glm(law: Distribution, y: pd.Series, X: pd.DataFrame) -> Any:
    weights, offset = law.weights, law.offset if np.ndim(law.rows.offset) else None
    if law.family.name == "binomial" and ((y % 1).any() or law.rows.trials is not None):
        y, weights = pd.DataFrame({"events": y * law.trials, "failures": (1 - y) * law.trials}), weights / law.trials
    return FormulaGLM(y, X, law.inner, offset, var_weights=weights, hasconst=False)


def _design(result: Result, X: Floats, index: Any) -> pd.DataFrame:
    """What statsmodels regresses on, where the model's columns are X."""
    model, names = result.model, result.names(result.model.columns)
    if (components := model.components) is not None:
        included = components.basis[: len(components.basis) - len(components.names)].nonzero()[1]
        X, names = model.scores(X), result.names(included) + components.names
    if result.terms.intercept:
        X, names = np.c_[np.ones(len(X)), X], ["Intercept", *names]
    return pd.DataFrame(X, index, names)


def _is_frame(exog: Any, transform: bool) -> bool:
    return transform and (isinstance(exog, Mapping | pd.Series) or hasattr(exog, "columns"))


class FormulaData(PandasData):
    """It encodes new rows, and describes the terms as patsy would, for `anova_lm` and `t_test_pairwise`."""

    def __init__(self, *args: Any, result: Result, **options: Any) -> None:
        super().__init__(*args, **options)
        self.result = result

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "result": schema.dump(self.result.without_rows())}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__({**saved, "result": schema.load(saved["result"])})

    def offset(self, exog: Any, transform: bool, options: dict[str, Any]) -> dict[str, Any]:
        """A prediction's options, with the formula's offset from a frame's columns unless one was given."""
        encoding = self.result.design.encoding
        is_given = options.get("offset") is not None or options.get("exposure") is not None
        if is_given or encoding.family.is_gaussian or not encoding.offsets or not _is_frame(exog, transform):
            return options
        none = np.empty(0, dtype=np.int64)
        return options | {"offset": encoding.new_rows(to_rows(exog), none, "raise", self.result.model.means)[1]}

    def encode(self, exog: Any, transform: bool) -> Any:
        """Raw columns become the design's. A design is taken by name if it has names, and otherwise by position."""
        if not _is_frame(exog, transform):
            return exog
        frame, model = to_rows(exog), self.result.model
        if set(self.xnames).issubset(frame.columns):
            return frame[self.xnames]
        X = self.result.design.encoding.new_rows(frame, model.columns, "raise", model.means)[0]
        return _design(self.result, X, frame.index)

    @property
    def design_info(self) -> Any:
        result, info = self.result, patsy.DesignInfo(self.xnames)
        if not result.is_subset:
            return info
        encoding, terms, columns = result.design.encoding, result.terms, result.model.columns
        # patsy groups terms by their numeric variables, and starts with those that have none.
        groups: dict[frozenset[str], Any] = {frozenset(): [(patsy.INTERCEPT, slice(0, 1))] * terms.intercept}
        info.factor_infos, codings = {}, {}
        for t in np.flatnonzero(terms.holding(columns)).tolist():
            names = (terms.names[t],) if terms.split else encoding.terms[t]
            numeric = frozenset(name for name in names if terms.split or not encoding.coding(name).levels)
            term, span = patsy.Term(map(patsy.LookupFactor, names)), np.searchsorted(columns, terms.starts[t : t + 2])
            groups.setdefault(numeric, []).append((term, slice(*(span + terms.intercept).tolist())))
            if len(names) == 1 and not numeric:
                kept = [encoding.pieces(t)[j][0].contrast for j in columns[slice(*span)] - terms.starts[t]]
                contrasts = {term.factors[0]: SimpleNamespace(matrix=np.array(kept).T)}
                codings[term] = [SimpleNamespace(contrast_matrices=contrasts)]
                info.factor_infos[term.factors[0]] = SimpleNamespace(categories=encoding.coding(names[0]).levels)
        info.term_slices = OrderedDict(entry for group in groups.values() for entry in group)
        info.term_codings = OrderedDict((term, codings.get(term)) for term in info.term_slices)
        info.term_name_slices = OrderedDict((term.name(), span) for term, span in info.term_slices.items())
        return info

    model_spec = design_info  # its name from statsmodels 0.15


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
        results = (FormulaWLSResults if weights else FormulaOLSResults)(self, solved)
        results.effects = solved.params[np.argsort(order)]
        return RegressionResultsWrapper(results)


class FormulaGLM(_Orthonormal, FullRankGLM):
    def fit(self, start_params: Any = None, *args: Any, **options: Any) -> Any:
        if not isinstance(self.data, FormulaData):
            return super().fit(start_params, *args, **options)
        self.orthonormalise(self.var_weights)
        Q, result, offset = self.orthonormal(self.exog), self.data.result, getattr(self, "offset", None)
        inner = FullRankGLM(self.data.endog, Q, self.family, offset, var_weights=self.var_weights, hasconst=False)
        linear = result.model.linear(self.exog[:, result.terms.intercept :])
        solved = inner.fit((self.var_weights * linear) @ Q, *args, **options)
        self.mu, self.scale, self.scaletype = solved.mu, solved.scale, inner.scaletype
        self.normalized_cov_params = self.back @ solved.normalized_cov_params @ self.back.T
        return GLMResultsWrapper(FormulaGLMResults(self, solved, solved.scale))


class _Raw:
    """Results on the orthonormal columns, carried back to the raw ones."""

    def __init__(self: Any, model: Any, solved: Any, *more: Any) -> None:
        result = model.data.result
        params = result.params.to_numpy() if result.is_subset else model.back @ solved.params
        super().__init__(model, params, model.normalized_cov_params, *more)  # type: ignore[call-arg]
        self.solved = solved
        for name in _CARRIED:
            if hasattr(solved, name):
                setattr(self, name, getattr(solved, name))
        if solved.cov_type != "nonrobust":
            self.cov_params_default = self.carried(solved.cov_params())

    def carried(self: Any, covariance: Floats) -> Floats:
        return self.model.back @ covariance @ self.model.back.T

    def predict(self: Any, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        exog, options = self.model.data.encode(exog, transform), self.model.data.offset(exog, transform, options)
        values = self.solved.predict(None if exog is None else self.model.orthonormal(exog), **options)
        return pd.Series(values, exog.index) if isinstance(exog, pd.DataFrame) else values

    def predictions(self: Any, exog: Any, transform: bool, row_labels: Any, **options: Any) -> Any:
        exog, options = self.model.data.encode(exog, transform), self.model.data.offset(exog, transform, options)
        if row_labels is None and (exog is None or isinstance(exog, pd.DataFrame)):
            row_labels = self.model.data.row_labels if exog is None else exog.index
        exog = None if exog is None else self.model.orthonormal(exog)
        return self.solved.get_prediction(exog, transform=False, row_labels=row_labels, **options)


class FormulaGLMResults(_Raw, GLMResults):
    def get_prediction(
        self, exog: Any = None, *, transform: bool = True, row_labels: Any = None, **options: Any
    ) -> Any:
        return self.predictions(exog, transform, row_labels, **options)


class _RawSquares(_Raw):
    def get_robustcov_results(self: Any, cov_type: str = "HC1", use_t: bool | None = None, **options: Any) -> Any:
        return type(self)(self.model, self.solved.get_robustcov_results(cov_type, use_t, **options))

    def get_prediction(
        self: Any, exog: Any = None, transform: bool = True, weights: Any = None, row_labels: Any = None
    ) -> Any:
        return self.predictions(exog, transform, row_labels, weights=weights)

    fittedvalues = property(lambda self: self.solved.fittedvalues)
    resid = property(lambda self: self.solved.resid)
    wresid = property(lambda self: self.solved.wresid)
    cov_HC0 = property(lambda self: self.carried(self.solved.cov_HC0))
    cov_HC1 = property(lambda self: self.carried(self.solved.cov_HC1))
    cov_HC2 = property(lambda self: self.carried(self.solved.cov_HC2))
    cov_HC3 = property(lambda self: self.carried(self.solved.cov_HC3))


class FormulaOLS(_LeastSquares, OLS): ...


class FormulaWLS(_LeastSquares, WLS): ...


class FormulaOLSResults(_RawSquares, OLSResults): ...


class FormulaWLSResults(_RawSquares, RegressionResults): ...


class FormulaRegularizedResults(RegularizedResults):
    def predict(self, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        data = self.model.data
        return super().predict(data.encode(exog, transform), False, **data.offset(exog, transform, options))
