"""What the penalised methods share: their grid of penalties, and its two conventions."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ...arrays import Floats, Ints
from ...errors import SelectionError, check_choice, not_converged
from ...linalg import Standardised, Terms
from ...models.model import Model
from ...problems import Problem
from ..base import Method, SearchPlan
from ..path import Path
from .penalty import Penalty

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
    axis = "penalty"
    textbook_rows: ClassVar[int] = 2  # the textbook's lambda is this times n alpha
    penalty: Any = None

    def __post_init__(self) -> None:
        if self.penalty is not None:
            object.__setattr__(self, "penalty", read_penalties(self.penalty))
        check_choice("standardize", self.standardize, (True, False))

    @property
    def candidates(self) -> int:
        """How many models the user's own penalties give; 0 if the grid is the data's."""
        return len(self.penalty or ())

    def default_criterion(self, terms: Terms, n: int) -> str | None:
        return None if self.candidates == 1 else "cv"

    def for_rerun(self, penalty: float | None, unproven: bool, exact: bool) -> Self:
        return self if penalty is None else replace(self, penalty=penalty)

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        """A grid that grew to suit one choice would sway another."""
        same_choice = earlier.criterion == plan.criterion and earlier.penalty is None and earlier.size is None
        return earlier.penalties is None or plan.penalty is not None or same_choice

    def unit(self, n: int, convention: str) -> float:
        """The user's penalty for an alpha of one."""
        return float(self.textbook_rows * n) if convention == "textbook" else 1.0

    @abstractmethod
    def span(self, scaled: Standardised, terms: Terms) -> tuple[float, float]:
        """The first and last alpha of the default grid."""

    @abstractmethod
    def solve(self, scaled: Standardised, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        """The path at falling alphas, with each row's `position` among them."""

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        scaled = Standardised.of(problem.quadratic(), terms, self.standardize)
        grid, unit = plan.penalties, self.unit(plan.n, plan.criteria.convention)
        if grid is None and self.penalty is not None:
            grid = np.array(self.penalty)
        elif grid is None:
            first, last = self.span(scaled, terms)
            grid = unit * first * (last / first) ** np.linspace(0, 1, GRID_POINTS) if first else np.zeros(1)
        path = self.solve(scaled, terms, grid / unit, plan)
        return replace(path, penalty=np.repeat(grid, len(path) // len(grid)))

    def confirmed(
        self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int, l1_ratio: float
    ) -> Model:
        """An elastic-net row as statsmodels fits it, checked against the optimality conditions of all the columns."""
        assert path.penalty is not None
        scaled = Standardised.of(problem.quadratic(), terms, self.standardize)
        start = scaled.solution(*path.slopes(row))
        if not start.any():
            return problem.report(*path.slopes(row))
        l1, l2 = split_penalty(path.penalty[[row]] / self.unit(plan.n, plan.criteria.convention), l1_ratio, scaled)
        if not l1_ratio:  # statsmodels' ridge divides by zero at a penalty of zero
            l2 = np.maximum(l2, 1e-11 * scaled.spectrum().values[-1])
        model = problem.fit_regularized(scaled, start, l1[0], l2[0])
        b = scaled.solution(model.columns, model.slopes)
        misses = Penalty.lasso(scaled.m).violations(b, (scaled.y - scaled.X @ b) @ scaled.X, l1[0], l2[0])
        if not np.all(misses <= 1e-7 * scaled.unit * (1 + np.abs(b) @ scaled.unit)):
            raise not_converged()
        return model

    def revise(self, path: Path, row: int | None, plan: SearchPlan) -> SearchPlan | None:
        grid = self._better_grid(path, row, plan)
        return None if grid is None else replace(plan, penalties=grid)

    def _better_grid(self, path: Path, row: int | None, plan: SearchPlan) -> Floats | None:
        penalties, deviance = path.penalty, path.deviance
        assert penalties is not None and deviance is not None
        grid = np.unique(penalties)[::-1]
        if plan.penalty is not None:
            return None if plan.penalty in grid else np.unique(np.append(grid, plan.penalty))[::-1]
        if self.penalty is not None or len(grid) < GRID_POINTS or len(grid) > 4 * GRID_POINTS:
            return None
        if row is None:  # the size asked for may lie between two penalties
            i = int(np.argmax(path.size > (plan.size or 0)))
            if i == 0 or not 0 < penalties[i] * (1 + 1e-7) < penalties[i - 1] < np.inf:
                return None  # several columns enter at once
            return np.unique(np.append(grid, np.geomspace(penalties[i - 1], penalties[i], 12)[1:-1]))[::-1]
        if plan.size is not None:
            return None
        if penalties[row] == grid[0] < np.inf and self.dense:
            return np.append(np.inf, grid)
        if penalties[row] == grid[-1] > 0 and path.size[-1] <= (plan.max_size or np.inf):
            earlier = deviance[np.argmax(penalties == grid[-6])]
            if earlier - deviance[-1] > 1e-7 * deviance[-1] + 1e-12 * plan.criteria.tss:
                return np.append(grid, grid[-1] * np.geomspace(1, 0.01, 26)[1:])
        return None


def split_penalty(alphas: Floats, l1_ratio: float, scaled: Standardised) -> tuple[Floats, Floats]:
    """The l1 and l2 penalties of the standardised problem."""
    return alphas * (l1_ratio / scaled.y_scale), np.minimum(alphas, 1e300) * (1 - l1_ratio)


def sparse_span(top: float, scaled: Standardised) -> tuple[float, float]:
    """From the penalty that empties the model, down four decades; two, if least squares would interpolate."""
    return top, top * (1e-2 if scaled.wide else 1e-4)


def sparse_path(scaled: Standardised, used: Ints, coefs: Floats, df: Floats | None = None) -> Path:
    """A path from solutions on the scaled problem. `df` leaves out the included terms."""
    size = np.count_nonzero(coefs, axis=1) + len(scaled.included)
    columns, slopes = scaled.restore(used, coefs)
    return Path(columns, slopes, size, size * 1.0 if df is None else df + len(scaled.included), np.arange(len(size)))
