"""The lasso, the elastic net and the relaxed lasso."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...errors import SelectionError, check_number
from ...linalg import Terms
from ...models.model import Fits, Model
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, Scaled, sparse_path, split_penalty
from .penalty import Penalty
from .solution import Solution, stacked
from .solver import solve
from .traces import degrees_of_freedom


def _read_shares(name: str, given: Any) -> tuple[float, ...]:
    """One number from 0 to 1 or several, as distinct values in falling order."""
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    for value in values or [given]:
        check_number(name, value, 0, 1, closed=True)
    return tuple(sorted(set(map(float, values)), reverse=True))


@dataclass(frozen=True)
class Sparse(Penalised):
    """A method whose penalty has an l1 part on single columns."""

    bounds: Any = None

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        return self.sparse_span(self.penalty_on(scaled, terms), scaled.xy, scaled)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        penalty, (l1, l2) = self.penalty_on(scaled, terms), split_penalty(alphas, 1.0, scaled)
        solution = solve(scaled, penalty, l1, l2)
        return sparse_path(
            scaled, solution, degrees_of_freedom(scaled, penalty, solution, l2) if plan.needs_df else None
        )

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        """The row's own optimality conditions are checked, so a method that has others must say so."""
        return self.confirmed(problem, terms, plan, path, row, 1.0)


@register
@dataclass(frozen=True)
class Lasso(Sparse):
    name, title, is_plain_lasso = "lasso", "Lasso", True
    standardize: bool = True


@register
@dataclass(frozen=True)
class ElasticNet(Sparse):
    name, title, variant = "elastic_net", "Elastic net", "l1_ratio"
    standardize: bool = True
    l1_ratio: Any = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "l1_ratio", _read_shares("l1_ratio", self.l1_ratio))
        if 0 in self.l1_ratio:
            raise SelectionError('l1_ratio=0 is ridge regression. Use method="ridge", or a small share such as 0.01.')

    @property
    def candidates(self) -> int:
        return super().candidates * len(self.l1_ratio)

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        first, last = super().span(scaled, terms)
        return first / self.l1_ratio[-1], last / self.l1_ratio[0]

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        penalty, splits = self.penalty_on(scaled, terms), [split_penalty(alphas, x, scaled) for x in self.l1_ratio]
        solutions, l2 = (
            [solve(scaled, penalty, *split, tolerance=self.tolerance(plan)) for split in splits],
            np.column_stack([x[1] for x in splits]).ravel(),
        )
        solution = solutions[0]
        if len(solutions) > 1:
            solution = stacked(solutions, scaled.m).take(np.arange(len(l2)).reshape(len(splits), -1).T.ravel())
        path = sparse_path(
            scaled, solution, degrees_of_freedom(scaled, penalty, solution, l2) if plan.needs_df else None
        )
        return (
            replace(path, variant=np.tile(self.l1_ratio, len(alphas)), variants_apart=True) if len(splits) > 1 else path
        )

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return self.confirmed(problem, terms, plan, path, row, self.l1_ratio[row % len(self.l1_ratio)])


@register
@dataclass(frozen=True)
class RelaxedLasso(Sparse):
    """gamma times the lasso, plus 1 - gamma times the unpenalised fit on the lasso's active set."""

    name, title, criteria, variant = "relaxed_lasso", "Relaxed lasso", ("cv",), "gamma"
    standardize: bool = True
    gamma: Any = (0.0, 0.25, 0.5, 0.75, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "gamma", _read_shares("gamma", self.gamma))

    def unpenalised(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Ints:
        assert path.variant is not None and path.penalty is not None
        return super().unpenalised(
            problem, terms, plan, replace(path, penalty=np.where(path.variant < 1, 0, path.penalty)), row
        )

    def finite(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Fits:
        """The same blend, with Firth's estimates on the active set in place of the infinite ones."""
        assert path.variant is not None and path.penalty is not None
        gamma, unshrunk = path.variant[row], super().finite(problem, terms, plan, path, row)
        if gamma in (0, 1):
            return unshrunk
        lasso = replace(self, gamma=1)
        own = lasso.path(problem, terms, replace(plan, penalties=path.penalty[[row]]))
        is_separated = len(problem.unbounded(lasso.unpenalised(problem, terms, plan, own, 0))) > 0
        shrunk = lasso.finite(problem, terms, plan, own, 0) if is_separated else own.only(0)
        assert shrunk.nuisance is not None and unshrunk.nuisance is not None
        slopes = np.zeros(problem.moments.p)
        slopes[shrunk.columns] += gamma * shrunk.coefs[0]
        slopes[unshrunk.columns] += (1 - gamma) * unshrunk.coefs[0]
        nuisance = gamma * shrunk.nuisance + (1 - gamma) * unshrunk.nuisance
        return Fits(np.arange(len(slopes)), slopes[None, :], nuisance=nuisance).only(0)

    @property
    def candidates(self) -> int:
        return super().candidates * len(self.gamma)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        penalty = self.penalty_on(scaled, terms)
        solution = solve(scaled, penalty, *split_penalty(alphas, 1.0, scaled), relax=not penalty.is_bounded)
        if solution.unshrunk is None:
            both = stacked([solution, *_bounded_refits(scaled, penalty, solution)], scaled.m)
            solution = replace(both.take(slice(len(alphas))), unshrunk=both.take(slice(len(alphas), None)))
        assert solution.unshrunk is not None
        gamma = np.array(self.gamma)[:, None]

        def blend(shrunk: Floats, unshrunk: Floats) -> Floats:
            mixed = gamma * shrunk[:, None] + (1 - gamma) * unshrunk[:, None]
            return mixed.reshape(len(alphas) * len(gamma), shrunk.shape[1])

        coefs, base = blend(solution.coefs, solution.unshrunk.coefs), blend(solution.base, solution.unshrunk.base)
        path = sparse_path(scaled, Solution(solution.used, coefs, base))
        return replace(path, variant=np.tile(self.gamma, len(alphas)))

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return problem.report(path.only(row))


def _bounded_refits(scaled: Scaled, penalty: Penalty, solution: Solution) -> list[Solution]:
    """The unpenalised fit on each row's active set, within the bounds."""
    refits: list[Solution] = []
    for row, coefs in enumerate(solution.coefs):
        if row and np.array_equal(coefs != 0, solution.coefs[row - 1] != 0):
            refits.append(refits[-1])
            continue
        start = solution.take([row])
        allowed = (start.last(scaled.m) != 0) | (penalty.weight == 0)
        within = replace(penalty, low=np.where(allowed, penalty.low, 0), high=np.where(allowed, penalty.high, 0))
        refits.append(solve(scaled, within, np.zeros(1), np.zeros(1), start=start))
    return refits
