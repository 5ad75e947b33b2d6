"""What methods and cross-validation may ask of the loss that is being minimised."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from ..arrays import Floats, Ints
from ..data import Folds, Sample, Splits
from ..linalg import Moments, Standardised
from ..models.model import Model
from .criteria import Criteria


@dataclass(frozen=True)
class Problem(ABC):
    """A loss on some rows. Its total is the deviance, which for least squares is the RSS."""

    sample: Sample
    intercept: bool

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample)

    def folds(self, splits: Splits) -> Folds[Self]:
        folds = self.sample.folds(splits)

        def fold(i: int) -> tuple[Self, Self]:
            train, test = folds.fold(i)
            return self.on(Sample(train)), self.on(Sample(test))

        return Folds(folds.count, fold)

    @abstractmethod
    def quadratic(self) -> Moments:
        """The weighted least-squares problem that searches and solvers work on."""

    @abstractmethod
    def rank(self) -> int:
        """That of all the columns."""

    @abstractmethod
    def criteria(self, convention: str, sigma2: float | None) -> Criteria:
        """The criteria on these rows. A `sigma2` of None is estimated."""

    @abstractmethod
    def deviance(self, columns: Ints, coefs: Floats, trained: Self) -> Floats:
        """That of these rows, for each row of slopes fitted on the `trained` ones."""

    @abstractmethod
    def held_out_error(self, columns: Ints, coefs: Floats, trained: Self, splits: Splits) -> Floats:
        """The standard error of the mean loss over the rows that the first fold tests, for each row of slopes."""

    @abstractmethod
    def fit(self, columns: Ints, basis: Floats | None = None) -> Model:
        """The unpenalised fit on independent columns, or on the combinations of any that are the rows of `basis`."""

    @abstractmethod
    def fit_regularized(self, scaled: Standardised, start: Floats, l1: float, l2: float) -> Model:
        """The elastic-net fit of the standardised problem, on the columns where `start` is not zero."""

    @abstractmethod
    def report(self, columns: Ints, slopes: Floats) -> Model:
        """The model with these slopes."""
