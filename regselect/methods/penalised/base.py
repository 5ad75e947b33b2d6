"""What the penalised methods share: their grid of penalties, and its two conventions."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ...arrays import Floats, Ints
from ...errors import SelectionError, check_choice
from ...linalg import Standardised, Terms
from ...models.model import Fits, Model
from ...problems import LeastSquares, Likelihood, Problem
from ..base import Method, SearchPlan
from ..path import Path
from .confirm import confirm_likelihood, confirm_squares
from .irls import Reweighted
from .solver import Solution

GRID_POINTS = 100
MOST_PENALTIES = 10_000

Scaled = Standardised | Reweighted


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
    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        """The first and last alpha of the default grid."""

    @abstractmethod
    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        """The path at falling alphas, with each row's `position` among them."""

    def scaled(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Scaled:
        if isinstance(problem, Likelihood):
            return Reweighted(problem, terms, self.standardize, plan.in_fold, tight=self.penalty is not None)
        return Standardised.of(problem.moments, terms, self.standardize)

    def unpenalised(self, terms: Terms, path: Path, row: int) -> Ints:
        assert path.penalty is not None
        return terms.columns(terms.forced) if path.penalty[row] else path.slopes(row)[0]

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        scaled = self.scaled(problem, terms, plan)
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
        if not np.isin(path.slopes(row)[0], terms.columns(~terms.forced)).any():
            return problem.report(path.only(row))
        scaled = self.scaled(problem, terms, plan)
        l1, l2 = split_penalty(path.penalty[[row]] / self.unit(plan.n, plan.criteria.convention), l1_ratio, scaled)
        if isinstance(scaled, Reweighted):
            return confirm_likelihood(scaled, path.only(row), l1[0], l2[0])
        assert isinstance(problem, LeastSquares)
        return confirm_squares(problem, scaled, path.only(row), l1[0], l2[0], is_ridge=not l1_ratio)

    def revise(self, path: Path, row: int | None, plan: SearchPlan) -> SearchPlan | None:
        grid = self._better_grid(path, row, plan)
        return None if grid is None else replace(plan, penalties=grid)

    def _better_grid(self, path: Path, row: int | None, plan: SearchPlan) -> Floats | None:
        penalties, loss = path.penalty, path.loss
        assert penalties is not None and loss is not None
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
            earlier = loss[np.argmax(penalties == grid[-6])]
            if earlier - loss[-1] > 1e-7 * loss[-1] + 1e-12 * plan.criteria.tss:
                return np.append(grid, grid[-1] * np.geomspace(1, 0.01, 26)[1:])
        return None


def split_penalty(alphas: Floats, l1_ratio: float, scaled: Scaled) -> tuple[Floats, Floats]:
    """The l1 and l2 penalties of the standardised problem."""
    return alphas * (l1_ratio / scaled.y_scale), np.minimum(alphas, 1e300) * (1 - l1_ratio)


def sparse_span(top: float, scaled: Scaled) -> tuple[float, float]:
    """From the penalty that empties the model, down four decades; two, if least squares would interpolate."""
    return top, top * (1e-2 if scaled.wide else 1e-4)


def geometry(scaled: Scaled) -> Standardised:
    """The standardised columns, before any weight depends on a fit."""
    return scaled.geometry if isinstance(scaled, Reweighted) else scaled


def sparse_path(scaled: Scaled, solution: Solution, df: Floats | None = None) -> Path:
    """A path from solutions on the scaled problem. `df` leaves out the included terms."""
    size = np.count_nonzero(solution.coefs, axis=1) + len(scaled.included)
    if isinstance(scaled, Reweighted):
        fits = scaled.fits(solution.used, solution.coefs, solution.base)
    else:
        fits = Fits(*scaled.restore(solution.used, solution.coefs))
    df = size * 1.0 if df is None else df + len(scaled.included)
    return Path(fits.columns, fits.coefs, size, df, np.arange(len(size)), nuisance=fits.nuisance)
