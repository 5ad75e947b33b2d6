"""Cross-validation: one routine for every method."""

import math
from dataclasses import dataclass, replace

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
    """Repeat the search on each fold's training rows, and test the models at the path's positions."""
    if splits.kind == "loo" and (closed := method.leave_one_out(problem, terms, _on_grid(plan, path))):
        return Validation(closed[0][path.position], closed[1][path.position], closed_form=True)
    method = method.for_folds(path, folds.count)

    def test_fold(i: int) -> tuple[Floats, Floats | None, float, bool]:
        train, test = folds.fold(i)
        trial, rows = in_fold(method, train, terms, plan, path)
        by_row = problem.held_out_error(trial, train, splits)[rows] if folds.count == 1 else None
        weight = test.moments.weight
        return test.deviance(trial, train)[rows] / weight, by_row, weight, trial.shortfall is not None

    # A wide fold holds several copies of its rows, so large ones take turns.
    roomy = not problem.moments.wide or plan.n * terms.starts[-1] < MOST_SHARED
    results = jobs.each(test_fold, range(folds.count), threaded=heavy and roomy, label="Cross-validation", unit="folds")
    errors, by_row, weights, cut_short = (np.array(part) for part in zip(*results))
    mean, error = (errors[0], by_row[0]) if folds.count == 1 else over_folds(errors, weights, splits)
    if path.runner_up is not None:  # folds tune the size, not a place within it
        mean[path.runner_up] = error[path.runner_up] = np.nan
    return Validation(mean, error, cut_short=int(cut_short.sum()))


def _on_grid(plan: SearchPlan, path: Path) -> SearchPlan:
    return plan if path.penalty is None else replace(plan, penalties=np.unique(path.penalty)[::-1])


def in_fold(method: Method, train: Problem, terms: Terms, plan: SearchPlan, path: Path) -> tuple[Path, Ints]:
    """A fold's path, as it predicts new rows; and its row that stands for each of the whole path's."""
    whole = plan.criteria
    criteria = train.criteria(whole.convention, None if whole.needs_variance(plan.criterion) else whole.sigma2)
    if math.isnan(criteria.sigma2):
        criteria = replace(criteria, sigma2=whole.sigma2)
    trial = method.path(train, terms, replace(_on_grid(plan, path), criteria=criteria, rank=None, in_fold=True))
    return settle(trial, train.moments, terms, method.coding_free), trial.rows_at(path.position)


def over_folds(errors: Floats, weights: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """The mean of the folds' mean losses, which are in rows, and its standard error."""
    if splits.kind == "loo":  # a row's weight would otherwise cancel within its own fold
        errors = errors * (weights / weights.mean())[:, None]
    return errors.mean(axis=0), errors.std(axis=0, ddof=1) / math.sqrt(len(errors))
