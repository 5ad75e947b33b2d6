"""Repeating whole selections, tuning included, within outer folds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from ..arrays import Floats
from ..data import Sample, Splits
from ..errors import SelectionError, warn
from ..models.model import Fits
from ..problems import Problem
from ..runtime import jobs
from .procedure import run
from .reporting import predicting_path
from .result import Result
from .unseen import settle

T = TypeVar("T")


@dataclass(frozen=True)
class Nested(Generic[T]):
    scores: dict[Any, list[T]]  # by label, and then by fold
    failures: dict[Any, str]
    weights: Floats  # of each fold's test rows
    notes: list[str]


def in_outer_folds(
    results: Mapping[Any, Result], problem: Problem, outer: Splits, score: Callable[[int, Fits, Problem, Problem], T]
) -> Nested[T]:
    """Call score(fold, the model chosen, the training rows, the test rows) for each result's procedure."""
    folds = problem.folds(outer)

    def test_fold(i: int) -> tuple[dict[Any, Any], float]:
        test, found, trainings = folds.fold(i)[1], dict[Any, Any](), dict[Any, Any]()

        def training(inner: Splits | None) -> tuple[Sample, Splits | None]:
            if inner not in trainings:  # procedures share the moments of their training rows
                trainings[inner] = problem.sample.training(outer, i, inner)
            return trainings[inner]

        for label, result in results.items():
            try:
                procedure = result.procedure.for_rerun(result.terms, training(None)[0], result.outcome)
                rows, inner = training(result.splits if procedure.tuned else None)
                outcome = run(procedure, train := problem.on(rows), result.terms, inner)
                path = outcome.path
                if is_mixed := path.average is not None and procedure.choice.is_open:
                    assert path.average is not None
                    path = problem.mixture(replace(path, members=None), path.average.weights)
                else:
                    path = predicting_path(procedure.method, train, result.terms, outcome)
                path = settle(path, train.moments, result.terms, procedure.method.coding_free)
                found[label] = score(i, path if is_mixed else path.only(outcome.row), train, test), outcome.is_unproven
            except SelectionError as error:
                found[label] = f"In a fold: {error}"
        return found, test.moments.weight

    by_fold, weights = zip(*jobs.each_rerun(test_fold, folds.count, "Outer folds", "folds"))
    failures = {label: x for fold in by_fold[::-1] for label, x in fold.items() if isinstance(x, str)}
    ran, notes = [label for label in results if label not in failures], []
    if cut_short := [str(label) for label in ran if any(fold[label][1] for fold in by_fold)]:
        notes.append(f"In folds of {', '.join(cut_short)}, no proof was within time_limit, so the best found was used.")
        warn(notes[-1])
    return Nested({label: [fold[label][0] for fold in by_fold] for label in ran}, failures, np.array(weights), notes)


def as_inner(outer: Splits) -> Splits | None:
    """With enough outer folds, those that are left serve as the inner ones. That keeps the user's labels apart."""
    return outer if outer.count >= {"labels": 3, "folds": 5}.get(outer.kind, np.inf) else None
