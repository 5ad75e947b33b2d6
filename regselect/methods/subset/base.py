"""What the subset methods share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...errors import check_choice
from ...linalg import Moments, SubsetQR, Terms
from ...models.model import Model
from ...problems import Problem
from ..base import Method, SearchPlan
from ..path import Path


@dataclass(frozen=True)
class Subset(Method):
    subsets, coding_free = True, True
    split_factors: bool = False

    def __post_init__(self) -> None:
        check_choice("split_factors", self.split_factors, (True, False))

    def default_criterion(self, terms: Terms, n: int) -> str:
        """With more columns than half the rows, BIC tends to pick a saturated model."""
        return "bic" if 2 * terms.starts[-1] <= n else "cv"

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        members = path.members_of(row, terms)
        columns = terms.columns(members)
        if len(columns) > path.size[row]:  # some are aliased
            columns = np.sort(SubsetQR(problem.moments, terms).add(terms.forced).add(members).basis)
        return problem.fit(columns)


def largest_size(moments: Moments, terms: Terms, plan: SearchPlan) -> int:
    """The largest model to consider. It leaves a residual degree of freedom."""
    most = min(moments.p, moments.n - terms.intercept - 1)
    return most if plan.max_size is None else min(most, plan.max_size)


def subset_path(
    terms: Terms, members: Bools, coefs: Floats, loss: Floats, size: Any, position: Ints, **more: Any
) -> Path:
    columns = terms.columns(np.logical_or.reduce(members))
    if len(columns) < coefs.shape[1]:
        coefs = coefs[:, columns]
    return Path(columns, coefs, size.astype(np.int64), size.astype(float), position, loss, members, **more)
