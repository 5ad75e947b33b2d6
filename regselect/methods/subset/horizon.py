"""Where a stepwise walk ends early: on large, wide data, where most of the path would only fit noise, or when late."""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import Floats
from ...kernels.stepwise import ADD
from ...linalg import Terms
from ...problems import LikelihoodCriteria, Problem
from ...runtime import jobs
from ..base import SearchPlan
from ..path import Path

LONG_WALK = 5 * 10**8  # multiplications, from which whole walks on all the rows and on ten folds take a second
SPARE = 15  # columns
BROAD = 15  # columns of a term that can gain much in all, though less for each than the luckiest noise does

Block = tuple[Floats, Floats]  # of `Stepper.walk`


def may_end_early(plan: SearchPlan) -> bool:
    n, p = plan.n, plan.criteria.p
    steps = min(n, p)
    # A step looks at every column. With a likelihood it also weights each against those already in the model.
    work = steps * n * p * (steps / 4 if isinstance(plan.criteria, LikelihoodCriteria) else 1)
    return plan.tuned and plan.criterion == "cv" and plan.max_size is None and 2 * p > n and work > LONG_WALK


def until_deadline(walk: Iterator[Block], plan: SearchPlan, is_adding: bool) -> Iterator[Block]:
    """Past the deadline a walk ends, but one that adds terms first goes on while its criterion improves."""
    least = math.inf
    for log, coefs in walk:
        yield log, coefs
        if plan.deadline < math.inf:
            scores = plan.criteria.scores(plan.criterion, log[:, 0], log[:, 1])
            is_wanted = scores[-1] < min(least, scores[:-1].min(initial=math.inf)) or log[-1, 1] < (plan.size or 0)
            least = min(least, scores.min())
            if jobs.clock() > plan.deadline and not (is_adding and is_wanted):
                return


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


def has_ended_early(path: Path, plan: SearchPlan) -> bool:
    most = min(plan.rank or 0, plan.n - plan.criteria.intercept - 1)
    return may_end_early(plan) and path.position[-1] >= (plan.horizon or 0) and path.size[-1] < most


def next_horizon(path: Path, row: int, plan: SearchPlan, is_flat: bool) -> int | None:
    """Twice as far, if the path could go on and may yet find a lower CV error.

    It may if its end is near the lowest error, in place or in value; or if the full model would predict better.
    """
    end = int(path.position[-1])
    is_settled = end >= _well_past(path.position[row]) and not is_flat and not _trails_full_model(path, row, plan)
    return None if is_settled or not has_ended_early(path, plan) else 2 * max(end, SPARE)


def _trails_full_model(path: Path, row: int, plan: SearchPlan) -> bool:
    """In least squares, the full model of rank r has a squared error of about sigma^2 n / (n - r) on new rows."""
    assert path.loss is not None
    n, variance = plan.n, plan.criteria.sigma2  # which is nan where there is no full model
    return bool(path.loss[row] / (n - path.size[row]) > variance * n / max(n - (plan.rank or 0), 1))
