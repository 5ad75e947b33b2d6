"""What every method is given, and what it must provide."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, TypeVar

from ..arrays import Floats, Ints
from ..data import Sample
from ..linalg import Terms
from ..models.model import Fits, Model
from ..problems import CRITERIA, Criteria, Problem
from .path import Path


@dataclass(frozen=True)
class SearchPlan:
    """What a path is wanted for."""

    criteria: Criteria  # of the rows being searched
    criterion: str  # the one that guides a search
    tuned: bool  # whether cross-validation will need every model on the path
    max_size: int | None
    size: int | None  # the one size that was asked for
    penalty: float | None  # or the one penalty
    n: int  # of all the rows, also within a fold
    rank: int | None  # of X; not worked out within a fold
    started: float = 0.0
    penalties: Floats | None = None  # falling, in the user's convention; None lets the method choose
    in_fold: bool = False
    horizon: int | None = None  # the position that a path must reach, if it need not go on to its end
    is_rerun: bool = False  # whether only the choice is wanted, and not the path's table
    deadline: float = math.inf  # on the clock of `jobs`. After it, a search does the least that gives an answer

    @property
    def needs_df(self) -> bool:
        """Whether anything reads the degrees of freedom, which can cost more than the path."""
        return not self.in_fold and not (self.is_rerun and self.criterion == "cv")


@dataclass(frozen=True)
class Method(ABC):
    """A frozen record of the method's own options. Only `name`, `title` and `path` have no default."""

    name: ClassVar[str]
    title: ClassVar[str]
    criteria: ClassVar[tuple[str, ...]] = (*CRITERIA, "cv")  # without "aic", it has no degrees of freedom
    subsets: ClassVar[bool] = False  # whether its models are unshrunk fits of the terms in `Path.members`
    dense: ClassVar[bool] = False  # whether every model but the empty one uses all the columns
    coding_free: ClassVar[bool] = False  # whether the fit is the same however factors are coded
    has_vip: ClassVar[bool] = False  # whether the response steers its components
    is_plain_lasso: ClassVar[bool] = False  # whether inference may follow its solutions along a line
    any_family: ClassVar[bool] = True  # or only least squares
    axis: ClassVar[str] = "size"  # what its path runs along: or "step", "penalty" or "components"
    variant: ClassVar[str] = ""  # the name of `Path.variant`
    shown: ClassVar[dict[str, tuple[str, str]]] = {}  # the heading and format of the `Path.details` that it prints
    # A method may make these options of its own.
    split_factors = False  # whether it moves single columns
    nbest = 1  # the models of each size that it keeps
    standardize = True

    @abstractmethod
    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path: ...

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        """The model to report for the chosen row."""
        return problem.report(path.only(row))

    def unpenalised(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Ints:
        """The columns of a row whose slopes nothing holds back."""
        return terms.columns(path.members_of(row, terms) if self.subsets else terms.forced)

    def finite(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Fits:
        """What stands for a row whose unpenalised columns separate the response."""
        return problem.firth(path.only(row), self.unpenalised(problem, terms, plan, path, row))

    @classmethod
    def option_names(cls) -> list[str]:
        return [option.name for option in fields(cls)]

    def for_terms(self, resolve: Callable[[str, str], list[str]]) -> tuple[Self, list[str]]:
        """The method with the terms in its options as resolve(option, text) names them, and those that it includes."""
        return self, []

    def implied_criterion(self, given: Any) -> Any:
        """The user's criterion, or one that the method's own options call for."""
        return given

    def default_criterion(self, terms: Terms, sample: Sample) -> str | None:
        """None, if there is only one candidate."""
        return "cv"

    @property
    def most_seconds(self) -> float:
        """How long a whole selection may take."""
        return math.inf

    def notes(self, path: Path, plan: SearchPlan) -> list[str]:
        """What a user should know of how the path was found."""
        return []

    def describe(self, criterion: str, is_gaussian: bool) -> str | None:
        """How it chooses by a criterion of its own."""
        return None

    def for_rerun(self, penalty: float | None, unproven: bool, exact: bool) -> Self:
        """The method without the work that cannot change its choice, or that did not if that was `unproven`.

        An `exact` rerun may not depend on the clock.
        """
        return self

    def for_other_response(self) -> Self:
        """Without the options that are in the response's units."""
        return self

    def known_grid(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Floats | None:
        """The path's penalties, if they are all that its folds need. Then those need not wait for it."""
        return None

    def for_folds(self, path: Path, count: int) -> Self:
        """The method for so many folds, given its path on all the rows."""
        return self

    def improve(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Path:
        """The path after more work on a chosen row that the search did not know of."""
        return path

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        """Whether a path that was found for an `earlier` plan, on the same rows, is as good as a new search."""
        return (earlier.criterion, earlier.size, earlier.tuned) == (plan.criterion, plan.size, plan.tuned)

    def revise(self, path: Path, row: int | None, plan: SearchPlan, is_flat: bool = False) -> SearchPlan | None:
        """A plan to search again by, given the best row (None if no row is the one asked for).

        `is_flat` says that the last row's CV error is not clearly above that row's.
        """
        return None

    def leave_one_out(self, problem: Problem, terms: Terms, plan: SearchPlan) -> tuple[Floats, Floats] | None:
        """The leave-one-out error at each position, and its standard error, if they have a closed form."""
        return None


METHODS: dict[str, type[Method]] = {}
M = TypeVar("M", bound=type[Method])


def register(method: M) -> M:
    """Make a method known by its name."""
    METHODS[method.name] = method
    return method
