"""What methods and cross-validation may ask of the loss that is being minimised."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..data import Folds, Rows, Sample, Splits
from ..linalg import Moments, Terms, full_model, inverse_triangle, triangle
from ..models.clusters import jackknife
from ..models.model import Clusters, Fits, Model
from .criteria import Criteria

F = TypeVar("F", bound=Fits)


class Estimate(NamedTuple):
    """A quick unpenalised fit of some columns."""

    size: int  # their rank
    loss: float
    slopes: Floats  # zero for the aliased
    nuisance: Floats


class Estimates(NamedTuple):
    """The same for many models, a row for each."""

    size: Floats
    loss: Floats
    slopes: Floats
    nuisance: Floats
    idle: Bools  # whether one of the model's terms adds nothing to the others
    variances: Floats  # of the intercept, and of the slopes
    unbounded: Bools  # the slopes with no finite maximum-likelihood estimate. A model that has any gets Firth's


class Stepper(Protocol):
    """A model that terms enter and leave. `linalg.SubsetQR` says what each member means."""

    def add(self, members: Bools, skip_redundant: bool = False) -> Self: ...
    def allow(self, moves: int) -> None: ...
    def toggle(self, term: int) -> None: ...
    def price(self) -> tuple[Floats, Ints]: ...
    def walk(self, slope: Floats, level: Floats, largest: int, by_column: bool) -> Iterator[tuple[Floats, Floats]]: ...
    def entry(self, term: int) -> list[float]: ...
    def slopes(self) -> Floats: ...
    @property
    def members(self) -> Bools: ...


@dataclass(frozen=True)
class Problem(ABC):
    """A loss on some rows: the RSS, or -2 log-likelihood less a constant that keeps it positive."""

    is_quadratic: ClassVar[bool]
    sample: Sample
    intercept: bool

    @property
    def moments(self) -> Moments:
        """Those of the rows as they are, which give the columns' scales and dependencies."""
        return self.sample.moments

    @property
    def has_free_dispersion(self) -> bool:
        return True

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample)

    def rank(self) -> int:
        """That of all the columns."""
        return full_model(self.moments, self.intercept)[0]

    def columns_for_table(self, fits: Fits, loss: Floats) -> dict[str, Floats]:
        """What a path reports of each model, beyond what its loss gives."""
        return {}

    def unbounded(self, columns: Ints) -> Ints:
        """Those of some unpenalised columns whose slopes have no finite estimate."""
        return columns[:0]

    def firth(self, fit: Fits, free: Ints) -> Fits:
        """One model, with Firth's estimates for the intercept and the `free` columns, and its other slopes held."""
        return fit

    def scoring(self, fit: Fits) -> Rows:
        """The rows as a step of Fisher's scoring sees them at one model, with its weights and working response."""
        return self.sample.in_memory("Looking at single rows")

    def clusters(self, fit: Fits, is_separated: bool = False) -> Clusters:
        """The covariance by groups of one unshrunk model, whose columns are independent.

        Separated rows all err alike, which would make their estimate seem certain. So in no direction does a separated
        model get less than its ordinary variance.
        """
        rows = self.scoring(fit)
        assert rows.groups is not None
        Z = rows.Z[np.ix_(rows.rows, np.append(fit.columns, -1))]
        Z[:, :-1] -= self.moments.mean[fit.columns]
        if self.intercept:
            Z[:, -1] -= self.moments.mean[-1] * self.is_quadratic  # which keeps the digits of a response far from zero
            Z = np.column_stack([np.ones(rows.n), Z])
        Z *= np.sqrt(rows.own(rows.weights))[:, None]
        to_orthonormal = inverse_triangle(triangle(Z[:, :-1])) if Z.shape[1] > 1 else np.empty((0, 0))
        Q = Z[:, :-1] @ to_orthonormal
        residuals = Z[:, -1] - Q @ (Z[:, -1] @ Q)
        dispersion = residuals @ residuals / max(rows.n - Q.shape[1], 1) if self.has_free_dispersion else 1.0
        root = np.vstack(jackknife(Q, residuals, rows.groups, dispersion))
        if is_separated:
            variances, axes = np.linalg.eigh(root.T @ root)
            root = (axes * np.sqrt(np.maximum(variances, dispersion))).T
        root = triangle(root) if len(root) > root.shape[1] > 0 else root
        return Clusters(int(rows.groups.max()) + 1, to_orthonormal @ root.T)

    def saturated_loss(self, theta: float | None) -> float:
        """What `deviance` gives for a perfect fit. Only for the negative binomial is that not zero."""
        return 0.0

    @abstractmethod
    def folds(self, splits: Splits) -> Folds[Self]: ...

    @abstractmethod
    def quadratic(self, at: Fits | None = None) -> "Problem":
        """The least-squares problem that matches this one near a model, or near the one without slopes."""

    @abstractmethod
    def criteria(self, convention: str, sigma2: float | None) -> Criteria:
        """The criteria on these rows. A `sigma2` of None is estimated."""

    @property
    @abstractmethod
    def null_loss(self) -> float:
        """That of the model without slopes."""

    @abstractmethod
    def least_loss(self) -> float:
        """That of the model with all the columns."""

    @abstractmethod
    def loss(self, fits: Fits) -> Floats:
        """That of models that were fitted on these rows."""

    @abstractmethod
    def deviance(self, fits: Fits, trained: Self) -> Floats:
        """That of these rows, for models that were fitted on the `trained` ones."""

    @abstractmethod
    def held_out_error(self, fits: Fits, trained: Self, splits: Splits) -> Floats:
        """For each model, the standard error of the mean deviance over the rows that the first fold tests."""

    @abstractmethod
    def stepper(self, terms: Terms, moves: int) -> Stepper: ...

    @abstractmethod
    def estimate(self, columns: Ints) -> Estimate: ...

    @abstractmethod
    def estimate_all(self, terms: Terms, members: Bools) -> Estimates:
        """Each row's model, on the columns that any of them uses."""

    @abstractmethod
    def mixture(self, fits: F, shares: Floats) -> F:
        """What predicts the weighted mean of the models' means."""

    @abstractmethod
    def fit(self, columns: Ints) -> Model:
        """statsmodels' unpenalised fit on independent columns."""

    @abstractmethod
    def report(self, fits: Fits) -> Model:
        """The model that is the one row of `fits`, or their mixture."""
