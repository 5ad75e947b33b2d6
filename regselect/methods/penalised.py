"""What the penalised methods share: their grid of penalties, and its two conventions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..arrays import Floats, Ints
from ..errors import SelectionError, check_choice
from ..factor import Factor
from ..path import Path
from ..terms import Terms
from .base import Goal, Method
from .scaled import Scaled

GRID_POINTS = 100
MOST_PENALTIES = 10_000


def read_penalties(penalty: Any) -> tuple[float, ...]:
    """One penalty or many, as distinct values in falling order."""
    try:
        given = np.asarray(penalty)
        values = np.unique(given.astype(float)) if given.dtype.kind in "iuf" and given.ndim < 2 else None
    except ValueError:
        values = None
    if values is None or not 0 < len(values) <= MOST_PENALTIES or not np.all(values >= 0):
        raise SelectionError(
            f"penalty must be a number that is not negative, or a list of up to {MOST_PENALTIES:,}, "
            f"not {penalty!r}. Leave it out to have a grid taken from the data."
        )
    return tuple(values[::-1].tolist())


@dataclass(frozen=True)
class Penalised(Method):
    textbook_rows: ClassVar[int] = 2  # the textbook's lambda is this times n alpha
    penalty: Any = None

    def __post_init__(self) -> None:
        if self.penalty is not None:
            object.__setattr__(self, "penalty", read_penalties(self.penalty))
        check_choice("standardize", self.scaling, (True, False))

    @property
    def scaling(self) -> bool:
        return getattr(self, "standardize", True)

    @property
    def candidates(self) -> int:
        """How many models the user's own penalties give; 0 if the grid is the data's."""
        return len(self.penalty or ())

    def unit(self, n: int, convention: str) -> float:
        """The user's penalty for an alpha of one."""
        return float(self.textbook_rows * n) if convention == "textbook" else 1.0

    @abstractmethod
    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        """The first and last alpha of the default grid."""

    @abstractmethod
    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, goal: Goal) -> Path:
        """The path at falling alphas, with each row's `position` among them."""

    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path:
        scaled, unit = Scaled.of(factor, terms, self.scaling), self.unit(goal.n, goal.criteria.convention)
        grid = goal.grid
        if grid is None and self.penalty is not None:
            grid = np.array(self.penalty)
        elif grid is None:
            first, last = self.span(scaled, terms)
            grid = unit * first * (last / first) ** np.linspace(0, 1, GRID_POINTS) if first else np.zeros(1)
        path = self.solve(scaled, terms, grid / unit, goal)
        path.extra["penalty"] = np.repeat(grid, len(path) // len(grid))
        return path

    def better_grid(self, path: Path, row: int | None, goal: Goal) -> Floats | None:
        penalties = path.extra["penalty"]
        grid = np.unique(penalties)[::-1]
        if self.penalty is not None or len(grid) < GRID_POINTS or len(grid) > 4 * GRID_POINTS:
            return None
        if row is None:  # the size asked for may lie between two penalties
            i = int(np.argmax(path.size > (goal.size or 0)))
            if i == 0 or not 0 < penalties[i] * (1 + 1e-7) < penalties[i - 1] < np.inf:
                return None  # several columns enter at once
            return np.unique(np.append(grid, np.geomspace(penalties[i - 1], penalties[i], 12)[1:-1]))[::-1]
        if goal.size is not None:
            return None
        assert path.rss is not None
        if penalties[row] == grid[0] < np.inf and self.dense:
            return np.append(np.inf, grid)
        if penalties[row] == grid[-1] > 0 and path.size[-1] <= (goal.max_size or np.inf):
            earlier = path.rss[np.argmax(penalties == grid[-6])]
            if earlier - path.rss[-1] > 1e-7 * path.rss[-1] + 1e-12 * goal.criteria.tss:
                return np.append(grid, grid[-1] * np.geomspace(1, 0.01, 26)[1:])
        return None


def sparse_path(scaled: Scaled, used: Ints, coefs: Floats, df: Floats | None = None) -> Path:
    """A path from solutions on the scaled problem. `df` leaves out the included terms."""
    size = np.count_nonzero(coefs, axis=1) + len(scaled.included)
    columns, slopes = scaled.restore(used, coefs)
    return Path(columns, slopes, size, size * 1.0 if df is None else df + len(scaled.included), np.arange(len(size)))
