"""What the penalised methods share: their grid of penalties, and its two conventions."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...data import Sample
from ...errors import SelectionError, check_choice
from ...linalg import Standardised, Terms
from ...models.model import Fits, Model
from ...problems import LeastSquares, Likelihood, Problem
from ..base import Method, SearchPlan
from ..path import Path
from .by_term import EVERY_TERM, by_term, read_bounds, read_factors, renamed
from .confirm import confirm_likelihood, confirm_squares
from .irls import Reweighted
from .penalty import Penalty
from .quadratic import FOLD_TOLERANCE, TOLERANCE
from .solution import Solution

GRID_POINTS = 100
MOST_PENALTIES = 10_000
OPEN = (-np.inf, np.inf)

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
    depths: ClassVar[tuple[float, float]] = (1e-4, 1e-2)  # of the default grid, on tall and on wide data
    fold_tolerance: ClassVar[float] = FOLD_TOLERANCE
    penalty: Any = None
    penalty_factor: Any = None
    bounds = None  # a method may make this an option of its own

    def __post_init__(self) -> None:
        if self.penalty is not None:
            object.__setattr__(self, "penalty", read_penalties(self.penalty))
        if self.penalty_factor is not None:
            object.__setattr__(self, "penalty_factor", read_factors(self.penalty_factor))
        if self.bounds is not None:
            object.__setattr__(self, "bounds", read_bounds(self.bounds))
        check_choice("standardize", self.standardize, (True, False))

    def for_terms(self, resolve: Callable[[str, str], list[str]]) -> tuple[Self, list[str]]:
        given = [name for name in ("penalty_factor", "bounds") if getattr(self, name) is not None]
        method = (
            replace(self, **{name: renamed(getattr(self, name), name, resolve) for name in given}) if given else self
        )
        factors = method.penalty_factor or {}
        every = resolve("penalty_factor", EVERY_TERM) if factors.get(EVERY_TERM) == 0 else []
        return method, [name for name in [*factors, *every] if name != EVERY_TERM and not factors.get(name)]

    @property
    def candidates(self) -> int:
        """How many models the user's own penalties give; 0 if the grid is the data's."""
        return len(self.penalty or ())

    def default_criterion(self, terms: Terms, sample: Sample) -> str | None:
        return None if self.candidates == 1 else "cv"

    def for_rerun(self, penalty: float | None, unproven: bool, exact: bool) -> Self:
        return self if penalty is None else replace(self, penalty=penalty)

    def for_other_response(self) -> Self:
        return replace(self, **dict.fromkeys({"penalty", "bounds"}.intersection(self.option_names())))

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
    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        """The path at falling alphas, with each row's `position` among them."""

    def stretch(self, terms: Terms, projected: Terms) -> Floats | None:
        """What multiplies each standardised column that is not projected out."""
        return None

    def scaled(self, problem: Problem, terms: Terms, plan: SearchPlan, is_bounded: bool = True) -> Scaled:
        """Included terms are projected out, but for those with bounds, which the solver must see."""
        projected = terms
        if is_bounded and self.bounds and terms.forced.any():
            projected = replace(terms, forced=terms.forced & self._are_open(terms))
        columns = Standardised.of(problem.moments, projected, self.standardize, self.stretch(terms, projected))
        if not isinstance(problem, Likelihood):
            return columns
        key = columns, plan.in_fold
        if key not in problem.memo:
            problem.memo[key] = Reweighted(problem, projected, *key)
        return problem.memo[key]

    def tolerance(self, plan: SearchPlan) -> float:
        """That of least squares, for the solvers that only approach their solution."""
        return self.fold_tolerance if plan.in_fold else TOLERANCE

    def factors(self, terms: Terms) -> Floats:
        """Of each term's penalty."""
        return by_term(self.penalty_factor, terms, 1.0) * ~terms.forced

    def penalty_on(self, scaled: Scaled, terms: Terms) -> Penalty:
        """The penalty on single columns, in the standardised problem's units."""
        penalty = Penalty.on_groups(np.arange(scaled.m + 1), self.factors(terms).repeat(terms.widths)[scaled.free])
        if not self.bounds:
            return penalty
        ends = by_term(self.bounds, terms, OPEN).repeat(terms.widths, axis=0)[scaled.free].T
        ends = np.ascontiguousarray(ends / np.where(scaled.to_slopes > 0, scaled.to_slopes, 1.0))
        return replace(penalty, low=ends[0], high=ends[1])

    def _are_open(self, terms: Terms) -> Bools:
        return np.logical_and(*np.isinf(by_term(self.bounds, terms, OPEN)).T)

    def _within_bounds(self, terms: Terms, columns: Ints, slopes: Floats) -> Floats:
        """A change of units can leave a slope one rounding error outside."""
        if not self.bounds:
            return slopes
        return np.clip(slopes, *by_term(self.bounds, terms, OPEN).repeat(terms.widths, axis=0)[columns].T)

    def unpenalised(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Ints:
        assert path.penalty is not None
        columns = terms.columns(terms.forced) if path.penalty[row] else path.slopes(row)[0]
        return self._inside_bounds(terms, path.only(row), columns)

    def _inside_bounds(self, terms: Terms, fit: Fits, columns: Ints) -> Ints:
        """Those of some columns that are not at a bound in one model."""
        slopes = np.zeros(terms.starts[-1])
        slopes[fit.columns] = fit.coefs[0]
        low, high = by_term(self.bounds, terms, OPEN).repeat(terms.widths, axis=0).T
        is_inside = (slopes > low * (1 - 1e-12)) & (slopes < high * (1 - 1e-12))
        return columns[is_inside[columns]]

    def finite(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Fits:
        """A slope that Firth's estimate would take past a bound is held there."""
        fit, free = path.only(row), self.unpenalised(problem, terms, plan, path, row)
        while True:
            fit = problem.firth(fit, free)
            within = self._within_bounds(terms, fit.columns, fit.coefs)
            if np.array_equal(within, fit.coefs):
                return fit
            free = np.setdiff1d(free, fit.columns[within[0] != fit.coefs[0]])
            fit = replace(fit, coefs=within)

    def known_grid(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Floats:
        return self._grid(problem, self.scaled(problem, terms, plan), terms, plan)

    def _grid(self, problem: Problem, scaled: Scaled, terms: Terms, plan: SearchPlan) -> Floats:
        if plan.penalties is not None:
            return plan.penalties
        if self.penalty is not None:
            return np.array(self.penalty)
        return self.unit(plan.n, plan.criteria.convention) * self.default_grid(problem, scaled, terms, plan)

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        scaled = self.scaled(problem, terms, plan)
        grid, unit = self._grid(problem, scaled, terms, plan), self.unit(plan.n, plan.criteria.convention)
        path = self.solve(problem, scaled, terms, grid / unit, plan)
        coefs = self._within_bounds(terms, path.columns, path.coefs)
        return replace(path, coefs=coefs, penalty=np.repeat(grid, len(path) // len(grid)))

    def sparse_span(self, penalty: Penalty, xy: Floats, scaled: Scaled) -> tuple[float, float]:
        """From the alpha that empties the model. Less far down, if the unpenalised fit would interpolate."""
        top = penalty.threshold(xy) * scaled.y_scale
        return top, top * self.depths[scaled.wide]

    def default_grid(self, problem: Problem, scaled: Scaled, terms: Terms, plan: SearchPlan) -> Floats:
        """Of alphas."""
        if scaled.m > len(terms.columns(~terms.forced)):  # it starts where the included terms alone would do
            scaled = self.scaled(problem, terms, plan, is_bounded=False)
        first, last = self.span(scaled, terms)
        if not first:
            return np.zeros(1)
        count = GRID_POINTS
        if isinstance(scaled, Reweighted) and not self.dense and scaled.noise_share < last / first:
            # With very large counts, the usual depth would end long before any column that only fits the noise came in.
            steps = (GRID_POINTS - 1) * math.log(scaled.noise_share) / math.log(last / first)
            count = min(1 + math.ceil(steps), 3 * GRID_POINTS)
        return first * (last / first) ** (np.arange(count) / (GRID_POINTS - 1))

    def confirmed(
        self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int, l1_ratio: float
    ) -> Model:
        """A row as statsmodels fits it, checked against the optimality conditions of all the columns."""
        assert path.penalty is not None
        fit, alpha = path.only(row), path.penalty[[row]] / self.unit(plan.n, plan.criteria.convention)
        if not np.isin(fit.columns, terms.columns(~terms.forced)).any():
            return problem.report(fit)
        scaled = self.scaled(problem, terms, plan)
        penalty, (l1, l2) = self.penalty_on(scaled, terms), split_penalty(alpha, l1_ratio, scaled)
        if isinstance(scaled, Reweighted):
            model = confirm_likelihood(scaled, penalty, fit, l1[0], l2[0])
        else:
            assert isinstance(problem, LeastSquares)
            model = confirm_squares(problem, scaled, penalty, fit, l1[0], l2[0], is_ridge=not l1_ratio)
        return replace(model, slopes=self._within_bounds(terms, model.columns, model.slopes))

    def revise(self, path: Path, row: int | None, plan: SearchPlan, is_flat: bool = False) -> SearchPlan | None:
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
            earlier = loss[row - 5 * (len(path) // len(grid))]
            if earlier - loss[row] > 1e-7 * loss[row] + 1e-12 * plan.criteria.tss:
                return np.append(grid, grid[-1] * np.geomspace(1, 0.01, 26)[1:])
        return None


def split_penalty(alphas: Floats, l1_ratio: float, scaled: Scaled) -> tuple[Floats, Floats]:
    """The l1 and l2 penalties of the standardised problem."""
    alphas = np.minimum(alphas, 1e280)
    return alphas * (l1_ratio / scaled.y_scale), alphas * (1 - l1_ratio)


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
