"""scikit-learn estimators over `select`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from .api import select
from .design import read_family, to_frame
from .errors import SelectionError, count
from .models.prediction import Predictor

__all__ = ["SelectionClassifier", "SelectionRegressor"]


def _refuse_gaps(predictions: np.ndarray) -> None:
    if rows := int(np.isnan(predictions).sum()):
        raise SelectionError(
            f"X is missing (NaN) in {count(rows, 'row')} where the chosen model needs a value. Fill those in or drop "
            'them. If the training rows have such gaps too, fit with missing="indicator".'
        )


class _Estimator(SelectorMixin, BaseEstimator):
    # Estimators that were saved before these were parameters lack them.
    delta: float | None = None
    family: Any = None
    penalty_factor: Any = None
    bounds: Any = None

    def __init__(
        self,
        method: str = "forward",
        *,
        terms: str = ".",
        family: Any = None,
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
        penalty_factor: Any = None,
        bounds: Any = None,
        l1_ratio: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select a model. X is an array, or a DataFrame that may hold factors. `groups` are as in `select`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y := np.asarray(y))
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        y, options["family"] = self._response(y)
        weights = None if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
        groups = None if groups is None else column_or_1d(groups)
        response = "y"
        while response in frame.columns:
            response += "_"
        formula = f"{response} ~ {options.pop('terms')}"
        # A frame that is all text must stay so, or its whole numbers would be ambiguous.
        is_text = not any(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        data = pd.concat([frame, pd.Series(y.astype(str) if is_text else y, frame.index, name=response)], axis=1)
        self.selection_ = select(formula, data, weights=weights, groups=groups, progress=False, **options)

        result = self.selection_._result
        encoding, model = result.design.encoding, result.model
        used = encoding.reader.sources(encoding.variables(result.terms.columns(result.members)))
        self.support_ = np.array([name in used for name in frame.columns], dtype=bool)
        slopes = pd.Series(0.0, encoding.column_names)
        slopes.iloc[model.columns] = model.slopes
        # A constant feature is set aside, and has no column of its own.
        plain = slopes.index.isin(frame.columns).all() and self.terms == "."
        self.coef_ = (slopes.reindex(frame.columns, fill_value=0.0) if plain else slopes).to_numpy(copy=True)
        self.intercept_: Any = model.intercept or 0.0
        return self

    def _response(self, y: np.ndarray) -> tuple[np.ndarray, Any]:
        """The target as numbers, and its family."""
        raise NotImplementedError

    def _predict(self, X: Any, which: str = "mean") -> np.ndarray:
        """A new level gets its term's mean effect, with a warning."""
        check_is_fitted(self)
        result = self.selection_._result
        predictor = Predictor(result.design.encoding, result.model, "warn", which=which)
        predictions = predictor(self._frame(X, reset=False)).to_numpy(copy=True)
        if self.missing == "raise":
            _refuse_gaps(predictions)
        return predictions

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


class SelectionRegressor(RegressorMixin, _Estimator):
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

    def _response(self, y: np.ndarray) -> tuple[np.ndarray, Any]:
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        return y, self.family or "gaussian"

    def predict(self, X: Any) -> np.ndarray:
        """The chosen model's means. A new level gets its term's mean effect, with a warning."""
        return self._predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family not in (None, "gaussian")
        return tags


class SelectionClassifier(ClassifierMixin, _Estimator):
    """Chooses a logistic model for two classes. Its parameters are those of `SelectionRegressor`.

    `family` may be statsmodels' ``Binomial`` with the probit link.

    Attributes
    ----------
    selection_ : Selection
        The full result, whose event is the second of `classes_`.
    classes_ : ndarray
    coef_ : ndarray
        One row, with a slope for each design column.
    intercept_ : ndarray

    Examples
    --------
    >>> from regselect.datasets import load_credit
    >>> X = load_credit()
    >>> y = X.pop("Student")
    >>> SelectionClassifier().fit(X, y).predict_proba(X).shape
    (400, 2)
    """

    def _response(self, y: np.ndarray) -> tuple[np.ndarray, Any]:
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        classes, events = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise SelectionError(
                f"Only binary classification is supported. y has {len(classes)} class{'es' * (len(classes) > 1)}."
                + " Wrap the estimator in OneVsRestClassifier." * (len(classes) > 2)
            )
        if read_family(self.family or "binomial").name != "binomial":
            raise SelectionError("A classifier's family is binomial. For the others, use SelectionRegressor.")
        self.classes_ = classes
        return events.astype(float), self.family or "binomial"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select a model. X is an array, or a DataFrame that may hold factors. `groups` are as in `select`."""
        super().fit(X, y, sample_weight, groups)
        self.coef_, self.intercept_ = self.coef_[None, :], np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class, or its probit."""
        linear, model = self._predict(X, "linear"), self.selection_._result.model
        return linear if model.mixture is None else model.family.linear(self._predict(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        events = self._predict(X)
        return np.column_stack([1 - events, events])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        events = self._predict(X)
        _refuse_gaps(events)  # no class stands for a missing one
        return self.classes_[(events > 0.5).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
