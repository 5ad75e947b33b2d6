"""Making the statsmodels model and results of a selection."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.elastic_net import RegularizedResultsWrapper

from ..arrays import Floats
from ..design import portable_formula
from ..errors import SelectionError
from ..models.glm import Distribution
from ..models.model import Clusters, Fits
from ..problems import LeastSquares
from ..tuning import Result
from .data import FormulaData, design
from .models import FormulaGLM, FormulaOLS, FormulaWLS
from .results import FormulaRegularizedResults


def export(result: Result) -> Any:
    rows, model, index = result.rows("to_statsmodels()"), result.model, result.design.index
    X = design(result, rows.Z[:, model.columns], index)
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
    if not result.is_subset and model.components is None:
        return RegularizedResultsWrapper(FormulaRegularizedResults(made, result.params.to_numpy()))
    results = made.fit()
    if rows.groups is not None:
        centred = X.to_numpy(copy=True)
        if result.is_subset:
            centred[:, result.terms.intercept :] -= model.means[model.columns]
        results._results.use_clusters(_clusters(result, centred), centred)
    return results


def _clusters(result: Result, centred: Floats) -> Clusters:
    """The covariance by groups of the coefficients of the exported columns, once those are centred."""
    model, rows = result.model, result.rows("")
    if result.is_subset:
        return model.clusters or result.problem("").clusters(model.as_fits())
    scores = centred[:, result.terms.intercept :]
    problem = LeastSquares(rows.holding(np.column_stack([scores, rows.y]), rows.weights), result.terms.intercept)
    return problem.clusters(Fits(np.arange(scores.shape[1]), scores[:0]))


def _glm(law: Distribution, y: pd.Series, X: pd.DataFrame) -> Any:
    weights, offset = law.weights, law.offset if np.ndim(law.rows.offset) else None
    if law.family.name == "binomial" and ((y % 1).any() or law.rows.trials is not None):
        y, weights = pd.DataFrame({"events": y * law.trials, "failures": (1 - y) * law.trials}), weights / law.trials
    # statsmodels warns of robust errors whenever it is given weights, even if all are 1.
    return FormulaGLM(y, X, law.inner, offset, var_weights=None if (weights == 1).all() else weights, hasconst=False)
