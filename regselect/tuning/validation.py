"""Cross-validation: one routine for every method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..data import Folds, Splits
from ..linalg import Terms
from ..methods import Method, Path, SearchPlan
from ..problems import Problem
from ..runtime import jobs
from .unseen import settle

MOST_SHARED = 2**23


@dataclass(frozen=True)
class Validation:
    """The estimated prediction error of each row of a path."""

    mean: Floats
    error: Floats
    closed_form: bool = False
    cut_short: int = 0  # the folds whose searches were

    def is_close(self, row: int, best: int) -> bool:
        """Whether a row's error is within three standard errors of the best's."""
        return bool(self.mean[row] < self.mean[best] + 3 * self.error[best])


class Tested(NamedTuple):
    """A fold's errors, at each position that its own path has."""

    position: Ints
    errors: Floats
    by_row: Floats | None  # their standard errors, where it is the only fold
    weight: float
    cut_short: bool


def fold_tasks(
    method: Method, problem: Problem, terms: Terms, plan: SearchPlan, splits: Splits, folds: Folds[Problem]
) -> list[Callable[[], Tested]]:
    """Each repeats the search on a fold's training rows, and tests its models."""

    def test_fold(i: int) -> Tested:
        train, test = folds.fold(i)
        trial, weight = in_fold(method, train, terms, plan), test.moments.weight
        by_row = problem.held_out_error(trial, train, splits) if folds.count == 1 else None
        return Tested(trial.position, test.deviance(trial, train) / weight, by_row, weight, trial.shortfall is not None)

    return [partial(test_fold, i) for i in range(folds.count)]


def perform(tasks: Sequence[Callable[[], Any]], problem: Problem, heavy: bool) -> list[Any]:
    # A wide fold holds several copies of its rows, so large ones take turns.
    roomy = not problem.moments.wide or problem.moments.n * problem.moments.p < MOST_SHARED
    return jobs.each(lambda task: task(), tasks, threaded=heavy and roomy, label="Cross-validation", unit="folds")


def cross_validate(
    method: Method,
    problem: Problem,
    terms: Terms,
    plan: SearchPlan,
    path: Path,
    splits: Splits,
    folds: Folds[Problem],
    heavy: bool,
) -> Validation:
    """The errors of the folds' models at the path's positions."""
    plan = along(plan, path)
    if splits.kind == "loo" and (closed := method.leave_one_out(problem, terms, plan)):
        return Validation(closed[0][path.position], closed[1][path.position], closed_form=True)
    tasks = fold_tasks(method.for_folds(path, folds.count), problem, terms, plan, splits, folds)
    return combined(perform(tasks, problem, heavy), path, splits)


def combined(tested: list[Tested], path: Path, splits: Splits) -> Validation:
    rows = [nearest_rows(fold.position, path.position) for fold in tested]
    errors = np.array([fold.errors[own] for fold, own in zip(tested, rows)])
    if (by_row := tested[0].by_row) is not None:
        mean, error = errors[0], by_row[rows[0]]
    else:
        mean, error = over_folds(errors, np.array([fold.weight for fold in tested]), splits)
    if path.runner_up is not None:  # folds tune the size, not a place within it
        mean[path.runner_up] = error[path.runner_up] = np.nan
    return Validation(mean, error, cut_short=sum(fold.cut_short for fold in tested))


def along(plan: SearchPlan, path: Path) -> SearchPlan:
    """The plan for a search that covers the same positions as a path."""
    penalties = plan.penalties if path.penalty is None else np.unique(path.penalty)[::-1]
    return replace(plan, penalties=penalties, horizon=int(path.position.max()))


def nearest_rows(own: Ints, wanted: Ints) -> Ints:
    """For each position that is wanted, the first of a path's `own` that is it, or is the nearest to it."""
    if len(own) == len(wanted) and (own == wanted).all() and (own[1:] > own[:-1]).all():
        return np.arange(len(own))
    known, rows = np.unique(own, return_index=True)
    return rows[np.searchsorted((known[:-1] + known[1:]) / 2, wanted)]


def in_fold(method: Method, train: Problem, terms: Terms, plan: SearchPlan) -> Path:
    """A fold's path, as it predicts new rows."""
    whole = plan.criteria
    criteria = train.criteria(whole.convention, None if whole.needs_variance(plan.criterion) else whole.sigma2)
    if math.isnan(criteria.sigma2):
        criteria = replace(criteria, sigma2=whole.sigma2)
    trial = method.path(train, terms, replace(plan, criteria=criteria, rank=None, in_fold=True))
    return settle(trial, train.moments, terms, method.coding_free)


def over_folds(errors: Floats, weights: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """The mean of the folds' mean losses, which are in rows, and its standard error.

    Testing the same rows again steadies the mean, but tells no more of new rows, so repeats do not count as folds.
    """
    if splits.kind == "loo":  # a row's weight would otherwise cancel within its own fold
        errors = errors * (weights / weights.mean())[:, None]
    return errors.mean(axis=0), errors.std(axis=0, ddof=1) / math.sqrt(len(errors) / splits.repeats)
