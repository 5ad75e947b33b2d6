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

    def __call__(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        X, offset = self.encoding.new_rows(frame, self.model.columns, self.unseen, self.model.means)
        return self.at(X, offset, frame.index)

    def at(self, X: Floats, offset: Any, index: pd.Index | None) -> pd.Series | pd.DataFrame:
        """Predictions from the model's columns."""
        values = np.add(self.model.predict(X), offset)
        if self.interval is None:
            return pd.Series(values, index=index, name=self.encoding.response)
        margin = self.model.margin(X, self.level, self.interval == "prediction")
        return pd.DataFrame({"fit": values, "lower": values - margin, "upper": values + margin}, index=index)
