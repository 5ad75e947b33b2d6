"""What every method is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from ..arrays import Floats
from ..criteria import CRITERIA, Criteria
from ..factor import Factor
from ..path import Path
from ..sample import Sample
from ..terms import Terms


@dataclass(frozen=True)
class Goal:
    """What a path is wanted for."""

    criteria: Criteria  # of the rows being searched
    steer: str  # the criterion that guides a search
    tuned: bool  # whether cross-validation will need every model on the path
    max_size: int | None
    size: int | None  # the one size that was asked for
    n: int  # of all the rows, also within a fold
    rank: int | None  # of X; not worked out within a fold
    started: float
    grid: Floats | None = None  # penalties, in the user's convention; None lets the method choose
    in_fold: bool = False


@dataclass(frozen=True)
class Method(ABC):
    """A frozen record of the method's own options."""

    name: ClassVar[str]
    title: ClassVar[str]
    criteria: ClassVar[tuple[str, ...]] = (*CRITERIA, "cv")
    dense: ClassVar[bool] = False  # whether every model but the empty one uses all the columns
    coding_free: ClassVar[bool] = False  # whether the fit is the same however factors are coded

    @abstractmethod
    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path: ...

    def depends_on(self, terms: Terms, goal: Goal) -> Hashable:
        """The parts of the goal, besides its grid, that shape the path. While they stay, it is reused."""
        return None

    def better_grid(self, path: Path, row: int | None, goal: Goal) -> Floats | None:
        """Other penalties to try, given the row chosen (None if no row has the size asked for)."""
        return None

    def leave_one_out(self, sample: Sample, terms: Terms, goal: Goal) -> tuple[Floats, Floats] | None:
        """The leave-one-out error at each position, and its standard error, if they have a closed form."""
        return None
