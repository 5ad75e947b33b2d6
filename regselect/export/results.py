"""Results on orthonormal columns, carried back to the raw ones. They predict from a frame of raw variables."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.elastic_net import RegularizedResults
from statsmodels.genmod.generalized_linear_model import GLMResults
from statsmodels.regression.linear_model import OLSResults, RegressionResults

from ..arrays import Floats
from ..models.model import Clusters

# What results on the orthonormal columns say of the raw ones too.
_CARRIED = ["cov_type", "cov_kwds", "use_t", "df_resid_inference", "n_groups", "het_scale"]
_CARRIED += ["method", "fit_history", "converged", "mle_settings"]


class _Raw:
    """Results on the orthonormal columns, carried back to the raw ones."""

    def __init__(self: Any, model: Any, params: Floats, solved: Any, *more: Any) -> None:
        super().__init__(model, params, model.normalized_cov_params, *more)  # type: ignore[call-arg]
        self.solved = solved
        self.carry_over()

    def carry_over(self: Any) -> None:
        solved = self.solved
        for name in _CARRIED:
            if hasattr(solved, name):
                setattr(self, name, getattr(solved, name))
        if solved.cov_type != "nonrobust":
            self.cov_params_default = self.carried(solved.cov_params())

    def carried(self: Any, covariance: Floats) -> Floats:
        return self.model.back @ covariance @ self.model.back.T

    def use_clusters(self: Any, clusters: Clusters, centred: Floats) -> None:
        """Take the covariance by groups of the coefficients of the `centred` columns."""
        model, solved = self.model, getattr(self.solved, "_results", self.solved)
        weights = model.var_weights if hasattr(model, "var_weights") else model.weights
        root = (model.orthonormal(model.exog).T * weights) @ centred @ clusters.root
        solved.cov_params_default = root @ root.T
        solved.cov_type = "cluster"
        solved.cov_kwds = {"description": "Standard Errors are clustered, by a jackknife over the groups."}
        solved.use_t = True
        solved.n_groups = clusters.count
        solved.df_resid_inference = clusters.count - 1
        self.carry_over()

    def predict(self: Any, exog: Any = None, transform: bool = True, *args: Any, **options: Any) -> Any:
        data = self.model.data
        design, options = data.encode(exog, transform), data.with_offset(exog, transform, options)
        Q = None if design is None else self.model.orthonormal(design)
        values = self.solved.predict(Q, False, *args, **options) + data.shift(exog, transform)
        return pd.Series(values, design.index) if isinstance(design, pd.DataFrame) else values

    def predictions(self: Any, exog: Any, transform: bool, row_labels: Any, **options: Any) -> Any:
        data = self.model.data
        design, options = data.encode(exog, transform), data.with_offset(exog, transform, options)
        if row_labels is None and (design is None or isinstance(design, pd.DataFrame)):
            row_labels = data.row_labels if design is None else design.index
        Q = None if design is None else self.model.orthonormal(design)
        found = self.solved.get_prediction(Q, transform=False, row_labels=row_labels, **options)
        if np.ndim(shift := data.shift(exog, transform)):
            found.predicted_mean[:] += shift
        return found


class FormulaGLMResults(_Raw, GLMResults):
    def get_prediction(
        self, exog: Any = None, *, transform: bool = True, row_labels: Any = None, **options: Any
    ) -> Any:
        return self.predictions(exog, transform, row_labels, **options)


class _RawSquares(_Raw):
    def get_robustcov_results(self: Any, cov_type: str = "HC1", use_t: bool | None = None, **options: Any) -> Any:
        return type(self)(self.model, self.params, self.solved.get_robustcov_results(cov_type, use_t, **options))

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


class FormulaOLSResults(_RawSquares, OLSResults): ...


class FormulaWLSResults(_RawSquares, RegressionResults): ...


class FormulaRegularizedResults(RegularizedResults):
    def predict(self, exog: Any = None, transform: bool = True, *args: Any, **options: Any) -> Any:
        data = self.model.data
        design, options = data.encode(exog, transform), data.with_offset(exog, transform, options)
        return super().predict(design, False, *args, **options) + data.shift(exog, transform)
