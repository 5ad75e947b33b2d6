"""How far a forward walk goes on wide data, where most of the path would only fit noise."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Floats
from ...kernels.stepwise import ADD
from ...linalg import Terms
from ...problems import Problem
from ..base import SearchPlan
from ..path import Path

LONG = 100  # rows and columns, up to which the whole walk is quick
SPARE = 15  # columns
BROAD = 15  # columns of a term that can gain much in all, though less for each than the luckiest noise does

Block = tuple[Floats, Floats]  # of `Stepper.walk`


def may_end_early(plan: SearchPlan) -> bool:
    n, p = plan.n, plan.criteria.p
    return plan.tuned and plan.criterion == "cv" and plan.max_size is None and 2 * p > n and min(n, p) > LONG


def _well_past(position: int) -> float:
    return 1.25 * position + SPARE


def far_enough(walk: Iterator[Block], problem: Problem, terms: Terms, plan: SearchPlan) -> list[Block]:
    """The walk to the plan's horizon. On all the rows, also well past EBIC's choice, as a first guess at CV's."""
    blocks, moved, position = list[Block](), list[int](), 0
    least, best, awaited = np.inf, (0, 0), None  # EBIC's score, and its step and position
    for log, coefs in walk:
        scores = plan.criteria.scores("ebic", log[:, 0], log[:, 1])
        for row, (_, size, term, *_) in enumerate(log.tolist()):
            if scores[row] < least:
                least, best = scores[row], (len(moved), position)
            is_past = position >= _well_past(best[1]) + SPARE and size >= (plan.size or 0)
            if position >= (plan.horizon or 0) and (plan.in_fold or is_past):
                if awaited is None:
                    awaited = set() if plan.in_fold else _broad_gains(problem, terms, plan, moved[: best[0]])
                if awaited.issubset(moved):
                    return [*blocks, (log[: row + 1], coefs[: row + 1])]
            moved.append(int(term))
            position += terms.widths[int(term)]
        blocks.append((log, coefs))
    return blocks


def _broad_gains(problem: Problem, terms: Terms, plan: SearchPlan, held: list[int]) -> set[int]:
    """The broad terms that would lower the AIC of a model."""
    members = terms.forced | np.isin(np.arange(len(terms)), held)
    if not (is_broad := (terms.widths >= BROAD) & ~members).any():
        return set()
    model = problem.stepper(terms, ADD).add(members)
    (change, width), (loss, rank, *_) = model.price(), model.entry(-1)
    scores = plan.criteria.scores("cv", np.append(loss + change, loss), np.append(rank + width, rank))
    return set(np.flatnonzero(is_broad & (scores[:-1] < scores[-1])).tolist())


def next_horizon(path: Path, row: int, plan: SearchPlan, is_flat: bool) -> int | None:
    """Twice as far, if the path could go on, and its end is near the lowest CV error in place or in value."""
    end, most = int(path.position[-1]), min(plan.rank or 0, plan.n - plan.criteria.intercept - 1)
    is_whole = end < (plan.horizon or 0) or path.size[-1] >= most
    is_settled = end >= _well_past(path.position[row]) and not is_flat
    return None if is_whole or is_settled else 2 * max(end, SPARE)
