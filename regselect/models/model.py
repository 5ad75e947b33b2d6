"""One model, as it is reported, whichever method chose it."""

from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from ..arrays import Floats, Ints
from ..design import GAUSSIAN, Family

BLOCK = 2**20  # predictions that are held at once
CENTRE, THETA = range(2)


@dataclass(frozen=True, eq=False)
class Fits:
    """Models on some columns, a row for each."""

    columns: Ints  # the design columns that any row uses, in rising order
    coefs: Floats  # their slopes, in the data's units
    _: KW_ONLY
    # Of a family other than the Gaussian: the linear predictor at the columns' means (CENTRE), and THETA or nan.
    nuisance: Floats | None = None
    shares: Floats | None = None  # where the rows stand for one prediction: the weight of each row's mean

    def __len__(self) -> int:
        return len(self.coefs)

    def slopes(self, row: int) -> tuple[Ints, Floats]:
        """The columns with a non-zero slope in one row, and those slopes."""
        used = self.coefs[row].nonzero()[0]
        return self.columns[used], self.coefs[row, used]

    def only(self, row: int) -> "Fits":
        columns, slopes = self.slopes(row)
        return Fits(columns, slopes[None, :], nuisance=None if self.nuisance is None else self.nuisance[[row]])

    def linear(self, centred: Floats, rows: slice = slice(None)) -> Floats:
        """Each row's linear predictor, less the offset, where the columns less their means are `centred`."""
        assert self.nuisance is not None
        values = self.coefs[rows] @ centred.T
        values += self.nuisance[rows, CENTRE, None]
        return values

    def blocks(self, n: int) -> list[slice]:
        step = max(BLOCK // max(n, 1), 16)
        return [slice(first, first + step) for first in range(0, len(self), step)]

    def mixed_mean(self, centred: Floats, offset: Floats, family: Family) -> Floats:
        assert self.shares is not None
        mean = np.zeros(len(centred))
        for rows in self.blocks(len(centred)):
            mean += self.shares[rows] @ family.mean(self.linear(centred, rows) + offset)
        return mean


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
    weights: Floats  # of the models
    separated: Ints  # the columns that any of them has Firth's estimates for


@dataclass(frozen=True)
class Clusters:
    """The covariance of a fit that allows for dependence within groups."""

    count: int
    root: Floats  # times its transpose: the covariance of the centre, if there is an intercept, and of the slopes


@dataclass(frozen=True)
class Model:
    columns: Ints
    slopes: Floats
    intercept: float | None
    deviance: float  # for least squares, the RSS
    null_deviance: float  # of the model without slopes
    llf: float
    n: int
    weight: float  # of all the rows
    means: Floats  # of all the design's columns, and last the linear predictor there. Without an intercept, zeros
    spreads: Floats  # the columns' standard deviations, and last the unit of the linear predictor
    # Of an unshrunk fit: its product with its transpose inverts X'WX. But for least squares, X has the constant.
    covariance_root: Floats | None = None
    components: Components | None = None
    family: Family = GAUSSIAN
    theta: float | None = None
    pearson: float = np.nan  # the sum of squared Pearson residuals, outside least squares
    mixture: Fits | None = None  # of an average whose link is not the identity: its models, on the same columns
    # The columns whose maximum-likelihood slopes are infinite. If there are any, the coefficients are Firth's.
    separated: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    clusters: Clusters | None = None  # of an unshrunk fit to rows in groups
    is_overfitted: bool = False  # whether the search has left the RSS too small to judge new rows by

    @property
    def df_resid(self) -> int:
        return self.n - len(self.columns) - (self.intercept is not None)

    @property
    def explained(self) -> float:
        """The share of the null model's deviance."""
        return 1 - self.deviance / (self.null_deviance or np.nan)

    @property
    def dispersion(self) -> float:
        """The variance of a row of weight 1, over its family's variance function."""
        if not self.family.has_free_dispersion:
            return 1.0
        return (self.deviance if self.family.is_gaussian else self.pearson) / (self.df_resid or np.nan)

    def linear(self, X: Floats, less: Floats | float = 0.0) -> Floats:
        """The linear predictor where the model's columns are X, less something. Both lose no digits far from zero."""
        return (self.means[-1] - less) + (X - self.means[self.columns]) @ self.slopes

    def mean(self, X: Floats, offset: Floats) -> Floats:
        if self.mixture is not None:
            return self.mixture.mixed_mean(X - self.means[self.columns], offset, self.family)
        return self.family.mean(self.linear(X) + offset)

    def as_fits(self) -> Fits:
        nuisance = np.array([[self.means[-1], self.theta or np.nan]])
        return self.mixture or Fits(self.columns, self.slopes[None, :], nuisance=nuisance)

    def with_coefficients(self, fit: Fits) -> "Model":
        """The same measures of fit, with the coefficients of the one row of `fit`."""
        assert fit.nuisance is not None
        columns, slopes = fit.slopes(0)
        centre = float(fit.nuisance[0, CENTRE])
        intercept = None if self.intercept is None else centre - float(self.means[columns] @ slopes)
        means = np.append(self.means[:-1], centre)
        return replace(self, columns=columns, slopes=slopes, intercept=intercept, means=means)

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches on each side."""
        return stdtrit(self.df_resid or np.nan, 0.5 + level / 2) if self.family.is_gaussian else ndtri(0.5 + level / 2)

    def scores(self, X: Floats) -> Floats:
        """The centred included columns, and the components, where the model's columns are X."""
        assert self.components is not None
        return (X - self.means[self.columns]) @ self.components.basis[:, self.columns].T

    def margin(self, X: Floats, level: float, new_row: bool) -> Floats:
        """Half the width of the interval for the linear predictor at X, or for a new row of weight 1."""
        assert self.covariance_root is not None
        centred = X - self.means[self.columns]
        with_constant = centred if self.intercept is None else np.column_stack([np.ones(len(X)), centred])
        noise = self.quantile(level) ** 2 * self.dispersion
        if self.clusters is not None:
            quantile = stdtrit(self.clusters.count - 1, 0.5 + level / 2)
            of_fit = quantile**2 * np.square(with_constant @ self.clusters.root).sum(axis=1)
        elif len(self.covariance_root) > len(self.columns):
            of_fit = noise * np.square(with_constant @ self.covariance_root).sum(axis=1)
        else:  # the centre is a weighted mean, which is independent of the slopes
            of_centre = (self.intercept is not None) / self.weight
            of_fit = noise * (np.square(centred @ self.covariance_root).sum(axis=1) + of_centre)
        return np.sqrt(of_fit + noise * new_row)
