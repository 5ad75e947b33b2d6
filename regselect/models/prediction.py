"""Predictions for a frame of new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design import Encoding
from .model import Model


@dataclass(frozen=True)
class Predictor:
    """All that prediction needs, small enough to send to a worker."""

    encoding: Encoding
    model: Model
    unseen: str = "raise"
    interval: str | None = None
    level: float = 0.95
    which: str = "mean"

    def __call__(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        X, offset = self.encoding.new_rows(frame, self.model.columns, self.unseen, self.model.means)
        return self.at(X, offset, frame.index)

    def at(self, X: Floats, offset: Any, index: pd.Index | None) -> pd.Series | pd.DataFrame:
        """Predictions from the model's columns."""
        model, is_linear = self.model, self.which == "linear"
        if self.interval is None:
            values = np.add(model.linear(X), offset) if is_linear else model.mean(X, offset)
            return pd.Series(values, index=index, name=self.encoding.response)
        linear, margin = np.add(model.linear(X), offset), model.margin(X, self.level, self.interval == "prediction")
        ends = np.column_stack([linear, linear - margin, linear + margin])
        return pd.DataFrame(ends if is_linear else model.family.mean(ends), index, ["fit", "lower", "upper"])
