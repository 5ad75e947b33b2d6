"""Predictions for a frame of new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design import Encoding
from .model import Model


@dataclass(frozen=True)
class Inverse:
    """Takes y back to exp(rate y) - shift, or if `rate` is None, to its square."""

    name: str
    rate: float | None
    shift: float
    mean: float  # of the residuals,
    square: float  # of their squares,
    growth: float  # and of exp(rate residual)

    def of_value(self, y: Floats) -> Floats:
        return np.maximum(y, 0) ** 2 if self.rate is None else np.exp(self.rate * y) - self.shift

    def of_mean(self, y: Floats) -> Floats:
        if self.rate is None:
            return np.maximum(y + self.mean, 0) ** 2 + (self.square - self.mean**2)
        return np.exp(self.rate * y) * self.growth - self.shift


@dataclass(frozen=True)
class Predictor:
    """All that prediction needs, small enough to send to a worker."""

    encoding: Encoding
    model: Model
    unseen: str = "raise"
    interval: str | None = None
    level: float = 0.95
    which: str = "mean"
    reach: Floats | None = None  # what a prediction interval adds, by the quantiles of held-out residuals
    inverse: Inverse | None = None

    def __call__(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        X, offset = self.encoding.new_rows(frame, self.model.columns, self.unseen, self.model.means)
        return self.at(X, offset, frame.index)

    def at(self, X: Floats, offset: Any, index: pd.Index | None) -> pd.Series | pd.DataFrame:
        """Predictions from the model's columns."""
        model, inverse, is_new_row = self.model, self.inverse, self.interval == "prediction"
        linear = np.add(model.linear(X), offset)
        to_mean = np.asarray if self.which == "linear" else model.family.mean if inverse is None else inverse.of_mean
        fit = to_mean(linear) if model.mixture is None or self.which == "linear" else model.mean(X, offset)
        if self.interval is None:
            return pd.Series(fit, index=index, name=self.encoding.response if inverse is None else inverse.name)
        reach = self._reach(X, is_new_row)
        ends = (inverse.of_value if inverse and is_new_row else to_mean)(linear[:, None] + reach)
        return pd.DataFrame(np.column_stack([fit, ends]), index, ["fit", "lower", "upper"])

    def _reach(self, X: Floats, is_new_row: bool) -> Floats:
        """What each end of an interval adds to the linear predictor."""
        if self.reach is not None and self.model.covariance_root is None:
            return self.reach
        ordinary = self.model.margin(X, self.level, is_new_row)[:, None] * [-1, 1]
        if self.reach is None:
            return ordinary
        # Held-out residuals allow for the search, and the ordinary interval for a row that lies far from the others.
        return np.column_stack([np.fmin(ordinary[:, 0], self.reach[0]), np.fmax(ordinary[:, 1], self.reach[1])])
