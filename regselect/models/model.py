"""One linear model, as it is reported, whichever method chose it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..arrays import Floats, Ints


@dataclass(frozen=True)
class Components:
    names: list[str]
    basis: Floats  # the included columns and then the scores, as rows of slopes on all the columns
    loadings: Floats


@dataclass(frozen=True)
class Average:
    """The weighted mean of many models."""

    slopes: Floats  # on the columns that any of them uses
    errors: Floats  # the standard errors of the intercept, if there is one, and of those slopes
    importance: Floats  # each term's summed weight


@dataclass(frozen=True)
class Model:
    columns: Ints
    slopes: Floats
    intercept: float | None
    rss: float
    llf: float
    n: int
    weight: float  # of all the rows
    means: Floats  # of all the design's columns, and last of the response. Without an intercept they are zero
    spreads: Floats  # their standard deviations
    covariance_root: Floats | None = None  # of unshrunk slopes: its product with its transpose inverts X'X
    components: Components | None = None

    @property
    def df_resid(self) -> int:
        return self.n - len(self.columns) - (self.intercept is not None)

    def predict(self, X: Floats, less: Floats | float = 0.0) -> Floats:
        """The mean response where the model's columns are X, less something. Both lose no digits far from zero."""
        return (self.means[-1] - less) + (X - self.means[self.columns]) @ self.slopes

    def scores(self, X: Floats) -> Floats:
        """The centred included columns, and the components, where the model's columns are X."""
        assert self.components is not None
        return (X - self.means[self.columns]) @ self.components.basis[:, self.columns].T

    def margin(self, X: Floats, level: float, new_row: bool) -> Floats:
        """Half the width of the interval for the mean at X, or for a new row of weight 1."""
        assert self.covariance_root is not None
        variance = np.square((X - self.means[self.columns]) @ self.covariance_root).sum(axis=1)
        variance += (self.intercept is not None) / self.weight + new_row
        df = self.df_resid or np.nan
        return stdtrit(df, 0.5 + level / 2) * np.sqrt(variance * self.rss / df)
