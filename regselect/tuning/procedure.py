"""A whole selection, from rows to a chosen row of a path. Resampling and inference rerun exactly this."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Ints
from ..data import Sample, Splits
from ..linalg import Terms
from ..methods import Method, Path, SearchPlan
from ..problems import Problem
from ..runtime import jobs
from .choice import Choice, checked
from .validation import Validation, combined, cross_validate, fold_tasks, perform

HEAVY_COLUMNS = 200


@dataclass(frozen=True)
class Procedure:
    method: Method
    choice: Choice
    convention: str = "statsmodels"
    sigma2: float | None = None
    seed: int = 0
    validate: bool = False  # cross-validate even if another criterion chooses
    is_rerun: bool = False

    @property
    def tuned(self) -> bool:
        return self.validate or self.choice.criterion == "cv"

    def for_rows(self, terms: Terms, sample: Sample) -> "Procedure":
        """With the default criterion for these rows, unless the user gave one."""
        if self.choice.criterion is not None and not self.choice.automatic:
            return self
        criterion = self.method.default_criterion(terms, sample)
        return replace(self, choice=replace(self.choice, criterion=criterion, automatic=criterion is not None))

    def for_rerun(self, terms: Terms, sample: Sample, first: "Outcome", exact: bool = False) -> "Procedure":
        """The same selection on other rows, without the work that cannot change its choice."""
        method = self.method.for_rerun(self.choice.penalty, first.is_unproven, exact)
        choice = self.choice if method.default_criterion(terms, sample) else replace(self.choice, criterion=None)
        return replace(self, method=method, choice=choice, validate=False, is_rerun=True).for_rows(terms, sample)


@dataclass(frozen=True)
class Outcome:
    plan: SearchPlan  # that the path was found for
    path: Path
    validation: Validation | None
    row: int

    def columns(self, terms: Terms) -> Ints:
        """Those of the chosen model."""
        members = self.path.members
        return self.path.slopes(self.row)[0] if members is None else terms.columns(members[self.row])

    @property
    def is_unproven(self) -> bool:
        """Whether the choice rests on a local search, of all the rows or of a fold."""
        by_folds = self.validation is not None and self.validation.cut_short > 0
        return by_folds or (self.path.shortfall is not None and not self.path.shortfall.chosen_is_proven)


def run(
    procedure: Procedure, problem: Problem, terms: Terms, splits: Splits | None, earlier: Outcome | None = None
) -> Outcome:
    """Search, validate and choose. What an `earlier` outcome on the same rows still answers is reused."""
    method, choice, started = procedure.method, procedure.choice, jobs.clock()
    splits = splits or problem.sample.scheme(None, procedure.seed)
    # Folds come first, since their moments add up to those of all the rows.
    folds = problem.folds(splits) if procedure.tuned and earlier is None else None
    plan = found_for = _plan(procedure, problem, started)
    if earlier and (choice.terms is not None or method.serves(earlier.path, terms, earlier.plan, plan)):
        found_for, path, validation, heavy = earlier.plan, earlier.path, earlier.validation, True
    elif (
        folds
        and splits.kind != "loo"
        and _is_heavy(problem)
        and (grid := method.known_grid(problem, terms, plan)) is not None
    ):
        tasks = fold_tasks(method, problem, terms, replace(plan, penalties=grid), splits, folds)
        (path, heavy), *tested = perform([lambda: search(method, problem, terms, plan), *tasks], problem, True)
        validation = combined(tested, path, splits)
    else:
        (path, heavy), validation = search(method, problem, terms, plan), None
    while True:
        if procedure.tuned and validation is None and choice.asked_for(path).any():
            folds = folds or problem.folds(splits)
            validation = cross_validate(method, problem, terms, plan, path, splits, folds, heavy or _is_heavy(problem))
        optimum = replace(choice, rule="min").row(path, plan.criteria, validation)
        is_flat = validation is not None and optimum is not None and validation.is_close(-1, optimum)
        if (revised := method.revise(path, optimum, plan, is_flat)) is None:
            break
        plan = found_for = revised
        (path, heavy), validation = search(method, problem, terms, plan), None
    row = checked(choice, path, plan.criteria, validation, terms)
    if choice.terms is None and (found_for is not plan or (choice.criterion == "cv" and choice.size is None)):
        better = method.improve(problem, terms, replace(plan, tuned=found_for.tuned), path, row)
        if validation is None or np.array_equal(better.size, path.size):  # the folds' errors go by row
            path, row = better, checked(choice, better, plan.criteria, validation, terms)
    return Outcome(found_for, path, validation, row)


def may_choose(procedure: Procedure, problem: Problem, terms: Terms, size: int, columns: Ints) -> bool:
    """False if the model of these columns is on no path that `run` could search. That needs no folds."""
    method, plan = procedure.method, _plan(procedure, problem, jobs.clock())
    while procedure.choice.is_open:
        path = search(method, problem, terms, plan)[0]
        alike = (Outcome(plan, path, None, row).columns(terms) for row in np.flatnonzero(path.size == size).tolist())
        if path.shortfall or any(np.array_equal(own, columns) for own in alike):
            break
        ends = [len(path) - 1] if path.penalty is None else np.flatnonzero(path.penalty == path.penalty[-1]).tolist()
        if (further := next(filter(None, (method.revise(path, row, plan) for row in ends)), None)) is None:
            return False
        plan = further
    return True


def search(method: Method, problem: Problem, terms: Terms, plan: SearchPlan) -> tuple[Path, bool]:
    """The method's path, with every row's loss, and whether it took long enough for folds to want threads."""
    began = jobs.clock()
    path = method.path(problem, terms, plan)
    if path.loss is None:
        path = replace(path, loss=problem.loss(path))
    return path, jobs.clock() - began > jobs.THREADED_SECONDS


def _is_heavy(problem: Problem) -> bool:
    """Whether a fold is sure to take long enough for threads."""
    moments = problem.moments
    return moments.p >= HEAVY_COLUMNS or (not problem.is_quadratic and moments.n * moments.p > 10**4)


def _plan(procedure: Procedure, problem: Problem, started: float) -> SearchPlan:
    criteria, choice = problem.criteria(procedure.convention, procedure.sigma2), procedure.choice
    asked = choice.max_size, choice.size, choice.penalty
    criterion, rank = choice.criterion or "cv", problem.rank()
    plan = SearchPlan(criteria, criterion, procedure.tuned, *asked, criteria.n, rank, started)
    return replace(plan, is_rerun=procedure.is_rerun, deadline=started + procedure.method.most_seconds)
