"""A whole selection, from rows to a chosen row of a path. Resampling and inference rerun exactly this."""

import math
from dataclasses import dataclass, replace

import numpy as np

from . import work
from .arrays import Floats
from .criteria import CRITERIA
from .errors import SelectionError, listing
from .factor import Factor
from .kernels.stepwise import TIE
from .methods import Goal, Method
from .methods.stepwise import Stepwise, Subset
from .path import Path
from .sample import Sample
from .splits import Splits
from .terms import Terms
from .validation import Validation, criteria_of, cross_validate


@dataclass(frozen=True)
class Procedure:
    method: Method
    criterion: str | None  # None where there is one candidate
    rule: str = "min"
    max_size: int | None = None
    convention: str = "statsmodels"
    sigma2: float | None = None
    validate: bool = False  # cross-validate even if another criterion chooses
    automatic: bool = False  # the criterion is the default for these rows, and may differ on others
    size: int | None = None  # choose among the rows of this size
    penalty: float | None = None  # or among those with this penalty

    @property
    def tuned(self) -> bool:
        return self.validate or self.criterion == "cv"


@dataclass(frozen=True)
class Outcome:
    path: Path
    row: int
    goal: Goal
    validation: Validation | None
    procedure: Procedure


def run(
    procedure: Procedure,
    sample: Sample,
    terms: Terms,
    splits: Splits | None,
    earlier: Outcome | None = None,
) -> Outcome:
    """Search, validate and choose. What an `earlier` outcome on the same rows still answers is reused."""
    method, started = procedure.method, work.clock()
    folds = sample.folds(splits) if splits and procedure.tuned and earlier is None else None
    factor = sample.factor
    goal = _goal(procedure, sample, terms, started)
    path, validation = None, None
    if earlier and _still_answers(earlier, procedure, terms, goal):
        path, validation, goal = earlier.path, earlier.validation, replace(goal, grid=earlier.goal.grid)
    if procedure.penalty is not None:
        grid = (path or _search(method, factor, terms, goal)).extra["penalty"]
        if procedure.penalty not in grid:
            path, validation = None, None
            goal = replace(goal, grid=np.unique(np.append(grid, procedure.penalty))[::-1].copy())

    heavy = True
    while True:
        if path is None:
            began = work.clock()
            path, validation = _search(method, factor, terms, goal), None
            heavy = work.clock() - began > work.THREADED_SECONDS
        if procedure.tuned and validation is None and (procedure.size is None or procedure.size in path.size):
            assert splits is not None
            folds = folds or sample.folds(splits)
            validation = cross_validate(method, sample, terms, goal, path, splits, folds, heavy)
        row = _choose(procedure, path, goal, validation)
        optimum = row if procedure.rule == "min" else _choose(replace(procedure, rule="min"), path, goal, validation)
        grid = None if procedure.penalty is not None else method.better_grid(path, optimum, goal)
        if grid is None:
            break
        path, goal = None, replace(goal, grid=grid)

    reported = path.size <= (math.inf if procedure.max_size is None else procedure.max_size)
    if row is None:
        raise SelectionError(_nothing_to_choose(procedure, path.size[reported], int(path.size.min())))
    _check_not_saturated(procedure, path, row, factor, terms)
    if procedure.automatic and procedure.size is None and validation and path.members is not None:
        row = _without_labels(path, row, validation, 2 * terms.widths > factor.n, reported)
    return Outcome(path, row, goal, validation, procedure)


def _without_labels(path: Path, row: int, validation: Validation, labels: np.ndarray, allowed: np.ndarray) -> int:
    """By default, a term with more columns than half the rows must gain over two standard errors to be chosen."""
    assert path.members is not None
    errors = np.where(allowed & ~path.members[:, labels].any(axis=1), validation.mean, np.nan)
    if path.members[row, labels].any() and (errors < validation.mean[row] + 2 * validation.error[row]).any():
        return int(np.nanargmin(errors))
    return row


def _check_not_saturated(procedure: Procedure, path: Path, row: int, factor: Factor, terms: Terms) -> None:
    """Where some model fits the rows exactly, a criterion falls without limit towards it, whatever the truth."""
    by_fit = procedure.criterion not in ("cv", None) and procedure.size is None and procedure.penalty is None
    included = len(terms.columns(terms.forced))
    most = included + (factor.n - included) // 2
    if by_fit and len(path) > 1 and factor.p >= factor.n - terms.intercept and path.df[row] > most:
        limit = "" if procedure.method.name == "ridge" else f", or pass max_size={most} or less"
        raise SelectionError(
            f"With {factor.p:,} columns and {factor.n:,} rows, criterion={procedure.criterion!r} favours a model that "
            f'fits the noise: its choice has {path.df[row]:.0f} degrees of freedom. Use criterion="cv"{limit}.'
        )


def _still_answers(earlier: Outcome, procedure: Procedure, terms: Terms, goal: Goal) -> bool:
    """Whether an earlier path is the one that this procedure would find."""
    before, path = earlier.procedure, earlier.path
    if "rss_bound" in path.extra and not path.extra["proven"][path.size == procedure.size].all():
        return False  # the search was cut short before it proved this size
    if earlier.goal.grid is not None and procedure.penalty is None:  # the grid grew to suit an earlier choice
        return before.criterion == procedure.criterion and before.penalty is None and before.size is None
    return procedure.method.depends_on(terms, goal) == procedure.method.depends_on(terms, earlier.goal)


def _goal(procedure: Procedure, sample: Sample, terms: Terms, started: float) -> Goal:
    factor, (rank, sigma2) = sample.factor, sample.full_model(terms.intercept)
    criteria = criteria_of(factor, terms, procedure.sigma2 or sigma2, procedure.convention)
    steer = procedure.criterion if procedure.criterion in (*CRITERIA, "pvalue") else "likelihood_aic"
    assert steer is not None
    return Goal(criteria, steer, procedure.tuned, procedure.max_size, procedure.size, factor.n, rank, started)


def _search(method: Method, factor: Factor, terms: Terms, goal: Goal) -> Path:
    path = method.path(factor, terms, goal)
    return path if path.rss is not None else replace(path, rss=factor.squared_errors(path.columns, path.coefs, factor))


def _choose(procedure: Procedure, path: Path, goal: Goal, validation: Validation | None) -> int | None:
    allowed = np.ones(len(path), dtype=bool) if procedure.size is None else path.size == procedure.size
    if procedure.max_size is not None:
        allowed &= path.size <= procedure.max_size
    if procedure.penalty is not None:
        allowed &= path.extra["penalty"] == procedure.penalty
    rows = allowed.nonzero()[0]
    if len(rows) < 2:
        return int(rows[0]) if len(rows) else None
    method, scores = procedure.method, _scores(procedure, path, goal, validation)[rows]
    if isinstance(method, Stepwise) and procedure.criterion == "pvalue" and procedure.size is None:
        return int(rows[method.stop(path.take(rows))])
    best = int(np.nanargmin(scores))
    margin = scores[best] * TIE
    if procedure.criterion == "cv" and validation is not None:
        margin += 100 * goal.criteria.floor / goal.n + (procedure.rule == "1se") * validation.error[rows[best]]
    close = rows[scores <= scores[best] + margin]
    return int(close[np.argmin(path.size[close])] if isinstance(method, Subset) else close[0])


def _scores(procedure: Procedure, path: Path, goal: Goal, validation: Validation | None) -> Floats:
    assert path.rss is not None
    if procedure.criterion == "cv" and validation is not None:
        return validation.mean
    return goal.criteria.scores(procedure.criterion if procedure.criterion in CRITERIA else "rss", path.rss, path.df)


def _nothing_to_choose(procedure: Procedure, sizes: np.ndarray, smallest: int) -> str:
    if not len(sizes) or procedure.size is None:
        return (
            f"No candidate is within max_size={procedure.max_size}: the smallest has {smallest} columns, "
            "counting those of include=. Raise max_size, or the penalty."
        )
    near = sorted(sorted(set(sizes.tolist()), key=lambda size: abs(size - procedure.size))[:8])
    return f"No model on this path has size {procedure.size}. The nearest sizes are {listing(near)}."
