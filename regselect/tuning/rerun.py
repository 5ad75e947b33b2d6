"""Repeating a whole selection on half of its rows."""

from ..arrays import Ints
from ..errors import SelectionError
from .procedure import Outcome, Procedure, run
from .result import Result


def check_repeatable(result: Result, purpose: str) -> None:
    if result.procedure.choice.terms is not None:
        raise SelectionError(
            f"{purpose} repeats the selection, and cannot repeat a choice of terms by hand. Call it on the fit that a "
            "criterion chose, or use to_statsmodels() for results that take the model as given."
        )


def check_selects_terms(result: Result, purpose: str) -> None:
    check_repeatable(result, purpose)
    if result.outcome.path.average is not None:
        raise SelectionError(
            f"{purpose} is about one chosen model, and this method weighs many. Read its importance and bse, "
            'or use method="best".'
        )
    if result.method.dense:
        raise SelectionError(
            f"{purpose} is about which terms are chosen, and method={result.method.name!r} keeps them all. "
            'Use a subset method or "lasso", or compare() for its prediction error.'
        )


def rerun_on(result: Result, procedure: Procedure, half: Ints, purpose: str) -> Outcome:
    rows = result.rows(purpose)
    if len(half) < 3:
        raise SelectionError(f"{purpose} selects on half of the rows, and {rows.n} are too few. It needs 6 or more.")
    procedure = procedure.for_rerun(result.terms, rows.take(half), result.outcome)
    try:
        splits = result.scheme.within(half, rows.n, rows.take(half).groups) if procedure.tuned else None
        return run(procedure, result.problem(purpose).on(rows.take(half)), result.terms, splits)
    except SelectionError as error:
        raise SelectionError(f"{purpose} selects on half of the rows, where this fails: {error}") from error
