"""A scikit-learn estimator over `select`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from .api import select
from .design import to_frame
from .models.prediction import Predictor

__all__ = ["SelectionRegressor"]


class SelectionRegressor(SelectorMixin, RegressorMixin, BaseEstimator):
    """Chooses a linear model when it is fitted. It predicts, and it selects features for a later step.

    Parameters
    ----------
    method : str
        As in `regselect.select`, as are the other parameters. Those left at None take its defaults.
    terms : str
        The right side of the formula. An array's columns are named ``x0``, ``x1`` and so on.
    missing : {"raise", "drop", "indicator"}
        By default a missing value is an error, as elsewhere in scikit-learn.

    Attributes
    ----------
    selection_ : Selection
        The full result.
    coef_ : ndarray
        A slope for each design column, zero where it is out. For numeric features and ``terms="."``, that is
        one for each feature.
    intercept_ : float

    Examples
    --------
    >>> from regselect.datasets import load_credit
    >>> X = load_credit()
    >>> y = X.pop("Balance")
    >>> SelectionRegressor("best").fit(X, y).get_feature_names_out().tolist()
    ['Income', 'Limit', 'Cards', 'Student']
    """

    delta: float | None = None  # for estimators that were saved before it was a parameter

    def __init__(
        self,
        method: str = "forward",
        *,
        terms: str = ".",
        criterion: str | None = None,
        cv: Any = None,
        rule: str | None = None,
        include: Any = None,
        max_size: int | None = None,
        missing: str = "raise",
        convention: str | None = None,
        sigma2: float | None = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        penalty: Any = None,
        l1_ratio: float | None = None,
        gamma: Any = None,
        standardize: bool | None = None,
        split_factors: bool | None = None,
        start: str | None = None,
        p_enter: float | None = None,
        p_remove: float | None = None,
        nbest: int | None = None,
        all_sizes: bool | None = None,
        time_limit: float | None = None,
        delta: float | None = None,
    ) -> None:
        self.__dict__.update((name, value) for name, value in locals().items() if name != "self")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SelectionRegressor":
        """Select a model. X is an array, or a DataFrame that may hold factors."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame = self._frame(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        weights = None if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
        response = "y"
        while response in frame.columns:
            response += "_"
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        formula = f"{response} ~ {options.pop('terms')}"
        # A frame that is all text must stay so, or its whole numbers would be ambiguous.
        is_text = not any(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        data = pd.concat([frame, pd.Series(y.astype(str) if is_text else y, frame.index, name=response)], axis=1)
        self.selection_ = select(formula, data, weights=weights, progress=False, **options)

        result = self.selection_._result
        encoding, model = result.design.encoding, result.model
        used = encoding.reader.sources(encoding.variables(result.terms.columns(result.members)))
        self.support_ = np.array([name in used for name in frame.columns], dtype=bool)
        slopes = pd.Series(0.0, encoding.column_names)
        slopes.iloc[model.columns] = model.slopes
        # A constant feature is set aside, and has no column of its own.
        plain = slopes.index.isin(frame.columns).all() and self.terms == "."
        self.coef_ = (slopes.reindex(frame.columns, fill_value=0.0) if plain else slopes).to_numpy(copy=True)
        self.intercept_ = model.intercept or 0.0
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The chosen model's predictions. A new level gets its term's mean effect, with a warning."""
        check_is_fitted(self)
        result = self.selection_._result
        predictor = Predictor(result.design.encoding, result.model, "warn")
        return predictor(self._frame(X, reset=False)).to_numpy(copy=True)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            X = to_frame(X)
        else:
            finite = True if self.missing == "raise" else "allow-nan"
            X = pd.DataFrame(
                validate_data(self, X, reset=reset, ensure_all_finite=finite, ensure_min_samples=3 if reset else 1)
            )
        return X.set_axis(getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])]), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
