"""The lasso, the elastic net and the relaxed lasso."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .. import work
from ..arrays import Bools, Floats, Ints
from ..errors import SelectionError, check_number
from ..path import Path
from ..terms import Terms
from .base import Goal
from .newton import Groups
from .penalised import Penalised, sparse_path
from .scaled import Scaled
from .solver import solve


def sparse_span(top: float, scaled: Scaled) -> tuple[float, float]:
    """From the penalty that empties the model, down four decades; two, if least squares would interpolate."""
    return top, top * (1e-2 if scaled.wide else 1e-4)


@dataclass(frozen=True)
class Lasso(Penalised):
    name, title = "lasso", "Lasso"
    standardize: bool = True

    @property
    def l1_share(self) -> float:
        return 1.0

    def split(self, alphas: Floats, scaled: Scaled) -> tuple[Floats, Floats]:
        """The l1 and l2 penalties of the scaled problem."""
        return alphas * (self.l1_share / scaled.y_scale), np.minimum(alphas, 1e300) * (1 - self.l1_share)

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        return sparse_span(Groups.singles(scaled.m).threshold(scaled.xy) * scaled.y_scale / self.l1_share, scaled)

    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, goal: Goal) -> Path:
        l1, l2 = self.split(alphas, scaled)
        solution = solve(scaled, Groups.singles(scaled.m), l1, l2)
        df = _traces(scaled, solution.used, solution.coefs != 0, l2) if self.l1_share < 1 and not goal.in_fold else None
        return sparse_path(scaled, solution.used, solution.coefs, df)


def _traces(scaled: Scaled, used: Ints, actives: Bools, l2: Floats) -> Floats:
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
    work.each(lambda task: task(), tasks, threaded=large)
    return traces


@dataclass(frozen=True)
class ElasticNet(Lasso):
    name, title = "elastic_net", "Elastic net"
    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        if self.l1_ratio == 0:
            raise SelectionError('l1_ratio=0 is ridge regression. Use method="ridge".')

    @property
    def l1_share(self) -> float:
        return float(self.l1_ratio)


@dataclass(frozen=True)
class RelaxedLasso(Lasso):
    """gamma times the lasso, plus 1 - gamma times least squares on the lasso's active set."""

    name, title, criteria = "relaxed_lasso", "Relaxed lasso", ("cv",)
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

    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, goal: Goal) -> Path:
        solution = solve(scaled, Groups.singles(scaled.m), *self.split(alphas, scaled), relax=True)
        gamma = np.array(self.gamma)[:, None]
        blends = gamma * solution.coefs[:, None] + (1 - gamma) * solution.unshrunk[:, None]
        path = sparse_path(scaled, solution.used, blends.reshape(len(alphas) * len(gamma), len(solution.used)))
        path.extra["gamma"] = np.tile(self.gamma, len(alphas))
        return path
