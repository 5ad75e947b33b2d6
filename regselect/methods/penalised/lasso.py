"""The lasso, the elastic net and the relaxed lasso."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...errors import SelectionError, check_number
from ...linalg import Terms
from ...models.model import Model
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, Scaled, sparse_path, sparse_span, split_penalty
from .penalty import Penalty
from .solver import Solution, solve
from .traces import traces


@dataclass(frozen=True)
class Sparse(Penalised):
    """A method whose penalty has an l1 part on single columns."""

    standardize: bool = True
    l1_ratio = 1.0

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        return sparse_span(Penalty.lasso(scaled.m).threshold(scaled.xy) * scaled.y_scale / self.l1_ratio, scaled)

    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        l1, l2 = split_penalty(alphas, self.l1_ratio, scaled)
        solution = solve(scaled, Penalty.lasso(scaled.m), l1, l2)
        df = traces(scaled, solution, l2) if self.l1_ratio < 1 and not plan.in_fold else None
        return sparse_path(scaled, solution, df)


@register
@dataclass(frozen=True)
class Lasso(Sparse):
    name, title = "lasso", "Lasso"

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return self.confirmed(problem, terms, plan, path, row, 1.0)


@register
@dataclass(frozen=True)
class ElasticNet(Sparse):
    name, title = "elastic_net", "Elastic net"
    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        if self.l1_ratio == 0:
            raise SelectionError('l1_ratio=0 is ridge regression. Use method="ridge".')

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return self.confirmed(problem, terms, plan, path, row, self.l1_ratio)


@register
@dataclass(frozen=True)
class RelaxedLasso(Sparse):
    """gamma times the lasso, plus 1 - gamma times the unpenalised fit on the lasso's active set."""

    name, title, criteria, variant = "relaxed_lasso", "Relaxed lasso", ("cv",), "gamma"
    gamma: Any = (0.0, 0.25, 0.5, 0.75, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        values = list(self.gamma) if np.iterable(self.gamma) else [self.gamma]
        for value in values or [self.gamma]:
            check_number("gamma", value, 0, 1, closed=True)
        object.__setattr__(self, "gamma", tuple(sorted(set(map(float, values)), reverse=True)))

    def unpenalised(self, terms: Terms, path: Path, row: int) -> Ints:
        assert path.variant is not None
        return path.slopes(row)[0] if path.variant[row] < 1 else super().unpenalised(terms, path, row)

    @property
    def candidates(self) -> int:
        return super().candidates * len(self.gamma)

    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        solution = solve(scaled, Penalty.lasso(scaled.m), *split_penalty(alphas, 1.0, scaled), relax=True)
        assert solution.unshrunk is not None
        gamma = np.array(self.gamma)[:, None]

        def blend(shrunk: Floats, unshrunk: Floats) -> Floats:
            return np.vstack(gamma * shrunk[:, None] + (1 - gamma) * unshrunk[:, None])

        coefs, base = blend(solution.coefs, solution.unshrunk.coefs), blend(solution.base, solution.unshrunk.base)
        path = sparse_path(scaled, Solution(solution.used, coefs, base))
        return replace(path, variant=np.tile(self.gamma, len(alphas)))
