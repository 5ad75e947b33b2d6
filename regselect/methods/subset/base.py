"""What the subset methods share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...data import Sample
from ...errors import check_choice
from ...linalg import Moments, SubsetQR, Terms
from ...models.model import Model
from ...problems import Problem
from ..base import Method, SearchPlan
from ..path import Path

LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Subset(Method):
    subsets, coding_free = True, True
    split_factors: bool = False

    def __post_init__(self) -> None:
        check_choice("split_factors", self.split_factors, (True, False))

    def default_criterion(self, terms: Terms, sample: Sample) -> str:
        return "cv" if why_not_bic(terms, sample) else "bic"

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        members = path.members_of(row, terms)
        columns = terms.columns(members)
        if len(columns) > path.size[row]:  # some are aliased
            columns = np.sort(SubsetQR(problem.moments, terms).add(terms.forced).add(members).basis)
        return problem.fit(columns)


def allowed_seconds(time_limit: float | None) -> float:
    """For the heuristic searches around a proof. With a limit of 0 they count steps, and so repeat exactly."""
    return max(time_limit, LEAST_SECONDS) if time_limit else math.inf


def why_not_bic(terms: Terms, sample: Sample) -> str:
    """What would mislead BIC on these rows, as a clause; or nothing.

    It takes rows to be independent. And with many columns it favours a model that fits the noise exactly, which for a
    binomial needs only about as many columns as the rarer class has members.
    """
    columns, rarer = int(terms.starts[-1]), sample.rarer_class
    if terms.forced.all():  # there is one model, and nothing to choose
        return ""
    if sample.groups is not None and sample.can_be_folded:
        return "the rows of a group are not independent"
    widest = int(terms.widths.argmax())
    cause = f" ({terms.names[widest]} has {terms.widths[widest]:,})" * bool(2 * terms.widths[widest] > columns > 1)
    if rarer is not None and 2 * columns > rarer and sample.can_be_folded:
        return f"the {columns:,} candidate columns{cause} outnumber half of the {rarer:,.0f} cases of the rarer class"
    if 2 * columns > sample.n and (rarer is None or columns >= sample.n - terms.intercept):
        return f"the {columns:,} candidate columns{cause} outnumber half of the {sample.n:,} rows"
    return ""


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
