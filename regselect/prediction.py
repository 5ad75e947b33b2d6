"""Predictions for new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from .arrays import Floats
from .design.encoding import Encoding
from .design.table import Table
from .refit import Fit
from .terms import owners


@dataclass(frozen=True)
class Predictor:
    """All that prediction needs, small enough to send to a worker."""

    encoding: Encoding
    fit: Fit
    n: int
    interval: str | None
    level: float
    unseen: str

    def __call__(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        encoding, fit = self.encoding, self.fit
        members = np.zeros(len(encoding.terms), dtype=bool)
        members[owners(encoding.starts, fit.columns)] = True
        X, offset = encoding.new_rows(Table(frame), members, self.unseen, fit.all_means)
        if X.shape[1] > len(fit.columns):
            X = X[:, np.searchsorted(np.flatnonzero(np.repeat(members, np.diff(encoding.starts))), fit.columns)]
        return self.at(X, offset, frame.index)

    def at(self, X: Floats, offset: Any, index: pd.Index) -> pd.Series | pd.DataFrame:
        """Predictions from the model's columns, which are overwritten."""
        encoding, fit = self.encoding, self.fit
        X -= fit.means
        values = fit.y_mean + X @ fit.slopes + offset
        if self.interval is None:
            return pd.Series(values, index=index, name=encoding.response)
        assert fit.inverse_root is not None
        df = self.n - len(fit.columns) - encoding.intercept
        variance = np.square(X @ fit.inverse_root).sum(axis=1) + encoding.intercept / fit.weight
        variance += self.interval == "prediction"  # of a new row with weight 1
        margin = stdtrit(df, 0.5 + self.level / 2) * np.sqrt(variance * fit.rss / df) if df else np.nan
        return pd.DataFrame({"fit": values, "lower": values - margin, "upper": values + margin}, index=index)
