"""The lasso, the elastic net and the relaxed lasso."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...arrays import Bools, Floats, Ints
from ...errors import SelectionError, check_number
from ...linalg import Standardised, Terms
from ...models.model import Model
from ...problems import Problem
from ...runtime import jobs
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, sparse_path, sparse_span, split_penalty
from .penalty import Penalty
from .solver import solve


@dataclass(frozen=True)
class Sparse(Penalised):
    """A method whose penalty has an l1 part on single columns."""

    standardize: bool = True
    l1_ratio = 1.0

    def span(self, scaled: Standardised, terms: Terms) -> tuple[float, float]:
        return sparse_span(Penalty.lasso(scaled.m).threshold(scaled.xy) * scaled.y_scale / self.l1_ratio, scaled)

    def solve(self, scaled: Standardised, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        l1, l2 = split_penalty(alphas, self.l1_ratio, scaled)
        solution = solve(scaled, Penalty.lasso(scaled.m), l1, l2)
        df = _traces(scaled, solution.used, solution.coefs != 0, l2) if self.l1_ratio < 1 and not plan.in_fold else None
        return sparse_path(scaled, solution.used, solution.coefs, df)


@register
@dataclass(frozen=True)
class Lasso(Sparse):
    name, title = "lasso", "Lasso"

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return self.confirmed(problem, terms, plan, path, row, 1.0)


def _traces(scaled: Standardised, used: Ints, actives: Bools, l2: Floats) -> Floats:
    """The trace of the ridge hat matrix on each row's active columns: k - l2 trace(inverse(G + l2 I))."""
    traces, large = actives.sum(axis=1).astype(float), len(used) > 100
    nearly_all = (traces > 0.8 * len(used)) & (l2 > 1e-7) & (large and not scaled.wide)

    def directly(row: int) -> None:
        active = used[actives[row]]
        if scaled.wide:
            X = np.take(scaled.X, active, axis=1)
            inner = X @ X.T if len(X) < len(active) else X.T @ X
        else:
            inner = scaled.gram[active][:, active]
        root, failed = lapack.dpotrf((inner + l2[row] * np.eye(len(inner))).T, lower=True, overwrite_a=True)
        if failed:  # the penalty is below rounding error
            traces[row] = np.linalg.matrix_rank(inner, hermitian=True)
        else:
            traces[row] = (
                len(inner) - l2[row] * np.linalg.norm(lapack.dtrtri(root, lower=True, overwrite_c=True)[0]) ** 2
            )

    def by_correction() -> None:
        """Where nearly all the used columns are active, it is cheaper to correct the inverse of them all."""
        values, vectors = np.linalg.eigh(scaled.gram[np.ix_(used, used)])
        for row in np.flatnonzero(nearly_all):
            inverse, absent = 1 / (values + l2[row]), vectors[~actives[row]]
            mixed = absent * inverse
            traces[row] -= l2[row] * (inverse.sum() - np.trace(np.linalg.solve(mixed @ absent.T, mixed @ mixed.T)))

    tasks: list[Any] = [by_correction] * bool(nearly_all.any())
    tasks += [partial(directly, row) for row in np.flatnonzero(~nearly_all & (traces > 0) & (l2 > 0)).tolist()]
    jobs.each(lambda task: task(), tasks, threaded=large)
    return traces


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
    """gamma times the lasso, plus 1 - gamma times least squares on the lasso's active set."""

    name, title, criteria, variant = "relaxed_lasso", "Relaxed lasso", ("cv",), "gamma"
    gamma: Any = (0.0, 0.25, 0.5, 0.75, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        values = list(self.gamma) if np.iterable(self.gamma) else [self.gamma]
        for value in values or [self.gamma]:
            check_number("gamma", value, 0, 1, closed=True)
        object.__setattr__(self, "gamma", tuple(sorted(set(map(float, values)), reverse=True)))

    @property
    def candidates(self) -> int:
        return super().candidates * len(self.gamma)

    def solve(self, scaled: Standardised, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        solution = solve(scaled, Penalty.lasso(scaled.m), *split_penalty(alphas, 1.0, scaled), relax=True)
        gamma = np.array(self.gamma)[:, None]
        blends = gamma * solution.coefs[:, None] + (1 - gamma) * solution.unshrunk[:, None]
        path = sparse_path(scaled, solution.used, blends.reshape(len(alphas) * len(gamma), len(solution.used)))
        return replace(path, variant=np.tile(self.gamma, len(alphas)))
