"""Cross-validation: one routine for every method."""

import math
from dataclasses import dataclass, replace

import numpy as np

from . import work
from .arrays import Floats
from .criteria import Criteria
from .factor import Factor
from .methods import Goal, Method
from .path import Path
from .sample import Folds, Sample, mean_and_error
from .splits import Splits
from .terms import Terms
from .unseen import settle
from .walker import full_model

MOST_SHARED = 2**23


@dataclass(frozen=True)
class Validation:
    """The estimated prediction error of each row of a path."""

    mean: Floats
    error: Floats
    notes: tuple[str, ...] = ()


def criteria_of(factor: Factor, terms: Terms, sigma2: float, convention: str) -> Criteria:
    tss = float(factor.squares[-1])
    return Criteria(factor.n, terms.intercept, tss, factor.floor, factor.log_weights, sigma2, convention)


def cross_validate(
    method: Method,
    sample: Sample,
    terms: Terms,
    goal: Goal,
    path: Path,
    splits: Splits,
    folds: Folds,
    heavy: bool,
) -> Validation:
    """Repeat the search on each fold's training rows, and test the models at the path's positions."""
    if "penalty" in path.extra:
        goal = replace(goal, grid=np.unique(path.extra["penalty"])[::-1].copy())
    if splits.kind == "loo" and (closed := method.leave_one_out(sample, terms, goal)):
        note = "Leave-one-out errors come from the closed form, which keeps the scaling of all the rows."
        return Validation(closed[0][path.position], closed[1][path.position], (note,))
    convention, known = goal.criteria.convention, goal.criteria.sigma2
    needs_variance = goal.steer == "cp" or (convention == "textbook" and goal.steer in ("aic", "bic"))

    def test_fold(i: int) -> tuple[Floats, Floats | None, float, bool]:
        train, test = folds.fold(i)
        sigma2 = full_model(train, terms.intercept)[1] if needs_variance else math.nan
        criteria = criteria_of(train, terms, known if math.isnan(sigma2) else sigma2, convention)
        trial = method.path(train, terms, replace(goal, criteria=criteria, rank=None, in_fold=True))
        trial = settle(trial, train, terms, method.coding_free)
        rows = trial.rows_at(path.position)
        errors = test.squared_errors(trial.columns, trial.coefs, train)[rows] / test.weight
        by_row = _error_over_rows(sample, splits, trial, train)[rows] if folds.count == 1 else None
        return errors, by_row, test.weight, "rss_bound" in trial.extra

    # A wide fold holds several copies of its rows, so large ones take turns.
    roomy = not sample.factor.wide or sample.n * sample.factor.p < MOST_SHARED
    results = work.each(test_fold, range(folds.count), threaded=heavy and roomy, label="Cross-validation", unit="folds")
    errors, by_row, weights, cut_short = (np.array(part) for part in zip(*results))
    mean, error = (errors[0], by_row[0]) if folds.count == 1 else over_folds(errors, weights, splits)
    if path.runner_up is not None:  # folds tune the size, not a place within it
        mean[path.runner_up] = error[path.runner_up] = np.nan
    note = f"The search reached time_limit in {cut_short.sum()} of {folds.count} folds, which used the best found."
    return Validation(mean, error, (note,) if cut_short.any() else ())


def over_folds(errors: Floats, weights: Floats, splits: Splits) -> tuple[Floats, Floats]:
    """The mean of the folds' mean squared errors, which are in rows, and its standard error."""
    if splits.kind == "loo":  # a row's weight would otherwise cancel within its own fold
        errors = errors * (weights / weights.mean())[:, None]
    return errors.mean(axis=0), errors.std(axis=0, ddof=1) / math.sqrt(len(errors))


def _error_over_rows(sample: Sample, splits: Splits, trial: Path, train: Factor) -> Floats:
    columns, coefs, origin, offset = trial.columns, trial.coefs, train.origin, train.offset

    def squared_errors(rows: Floats, weights: Floats) -> Floats:
        rows = rows - origin - offset
        return (rows[:, -1:] - rows[:, columns] @ coefs.T) ** 2

    return mean_and_error(sample, squared_errors, splits)[1]
