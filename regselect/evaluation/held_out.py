"""Predicting new rows, or the training rows with the whole selection repeated in folds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..data import Rows, Sample, Splits, is_partitioned, later_splits, listed
from ..design import check_values, to_rows
from ..errors import SelectionError, count
from ..linalg import Moments
from ..models.model import Fits
from ..problems import Problem
from ..tuning import Result, as_inner, check_repeatable, in_outer_folds, problem_of
from .result import Evaluation
from .scores import Predictions, accuracy, discrimination, linear_predictor

ORDER = ("rmse", "mae", "r2", "calibration_slope", "deviance", "auc", "brier")


def evaluate(result: Result, test: Any, cv: Any) -> Evaluation:
    if test is not None and cv is not None:
        raise SelectionError("evaluate() takes new rows, or cv= to repeat the selection in folds. Pass one of them.")
    if is_partitioned(test):
        raise SelectionError("evaluate() needs the test rows in memory. Pass test.compute(), or a sample of it.")
    return _in_folds(result, listed(cv)) if test is None else _on_new_rows(result, to_rows(test))


def _in_folds(result: Result, cv: Any) -> Evaluation:
    check_repeatable(result, "evaluate(cv=)")
    rows, index, seed = result.rows("evaluate(cv=)"), result.design.index, result.procedure.seed
    outer = result.scheme if cv is None else later_splits(rows, index, cv, seed)
    assert index is not None
    found, places, notes = _predict_in_folds(result, outer)
    compared, note = _comparable(result, outer, found)
    scores = accuracy(found, result.model) | discrimination(compared, result.model)
    notes += note
    how = f"{result.describe_folds(outer)}, with the whole selection repeated in each fold"
    return _evaluation(result, found, scores, index[places], how, notes)


def _comparable(result: Result, outer: Splits, found: Predictions) -> tuple[Predictions, list[str]]:
    """Predictions in folds that hold several rows or groups each, since only those of one fold are compared."""
    rows = result.rows("evaluate(cv=)")
    tested = np.arange(found.rows.n) if found.rows.groups is None else found.rows.groups
    units = rows.n if rows.groups is None else int(rows.groups.max()) + 1
    if np.unique([found.folds, tested], axis=1).shape[1] >= 2 * outer.count or units < 4:
        return found, []
    if outer.pairs is not None and any(len(train) + len(test) < rows.n for train, test in outer.pairs):
        # Each model has only its own past, say, and not all the other rows. So the folds may be pooled.
        return replace(found, folds=0 * found.folds), []
    larger = rows.scheme(min(max(units // 3, 2), 10), result.procedure.seed)
    names = "calibration slope and AUC are" if rows.is_binomial else "calibration slope is"
    note = f"Only rows of one fold are compared, so the {names} from {result.describe_folds(larger)}."
    return _predict_in_folds(result, larger)[0], [note]


def _predict_in_folds(result: Result, outer: Splits) -> tuple[Predictions, Ints, list[str]]:
    """The predictions in the order of their rows, the places of those rows, and any notes."""
    rows = result.rows("evaluate(cv=)")

    def predict(i: int, fit: Fits, train: Problem, test: Problem) -> tuple[Ints, Floats, Floats, float]:
        places, model = rows.sides(outer, i)[1], train.report(fit)
        X, offset = rows.Z[np.ix_(places, model.columns)], rows.take(places).own(rows.offset, 0.0)
        return places, model.mean(X, offset), linear_predictor(model, X, offset), float(test.deviance(fit, train)[0])

    # The selection keeps its own folds. If it has none, or the same labels, the other outer ones serve.
    inner = result.splits and replace(result.splits)
    if outer.kind == "labels" and (inner is None or np.array_equal(inner.labels, outer.labels)):  # type: ignore[arg-type]
        inner = as_inner(outer)
    nested = in_outer_folds({"the selection": replace(result, splits=inner)}, result.problem(""), outer, predict)
    for failure in nested.failures.values():
        raise SelectionError(failure)
    by_fold, means, linear, deviances = zip(*nested.scores["the selection"])
    places = np.concatenate(by_fold)
    order = np.argsort(places, kind="stable")
    folds = np.repeat(np.arange(outer.count), [len(own) for own in by_fold])
    found = Predictions(
        rows=rows.take(places[order]),
        means=np.concatenate(means)[order],
        linear=np.concatenate(linear)[order],
        folds=folds[order],
        deviance=sum(deviances),
    )
    return found, places[order], nested.notes


def _on_new_rows(result: Result, frame: pd.DataFrame) -> Evaluation:
    encoding, model, path = result.design.encoding, result.model, result.outcome.path
    (y, weights, trials), Z = encoding.new_outcomes(frame), np.zeros((len(frame), len(model.means)))
    Z[:, model.columns], offset = encoding.new_rows(frame, model.columns, "warn", model.means)
    Z[:, -1] = y - offset if model.family.is_gaussian else y + 0 * offset
    rows = Rows.of(encoding, Z, weights, offset=offset, trials=trials)
    kept = np.flatnonzero(~np.isnan(Z).any(axis=1) & (rows.own(weights) > 0))
    if not len(kept):
        raise SelectionError("No test row has both the response and all that the model needs. Check their gaps.")
    check_values(encoding.response, y[kept], model.family, to_train=False)
    notes = [f"Left out {count(len(Z) - len(kept), 'row')} with missing values or no weight."] * (len(kept) < len(Z))

    # Only the training rows' means are needed, and the model has those even when the rows are gone.
    scored = rows.take(kept)
    test = problem_of(replace(result.design, sample=scored), "")
    train = test.on(Sample(Moments((model.n, model.weight, 0.0), model.means, 0 * model.means, lambda: Z[:0])))
    X, own_offset = Z[np.ix_(kept, model.columns)], scored.own(offset, 0.0)
    found = Predictions(
        rows=scored,
        means=model.mean(X, own_offset),
        linear=linear_predictor(model, X, own_offset),
        folds=np.zeros(len(kept), dtype=np.int64),
        deviance=test.deviance(model.as_fits(), train)[0],
    )
    scores = accuracy(found, model) | discrimination(found, model)
    evaluation = _evaluation(result, found, scores, frame.index[kept], "new rows", notes)
    try:
        Z[:, path.columns] = encoding.new_rows(frame, path.columns, "mean", model.means)[0]
    except SelectionError as error:
        return replace(evaluation, notes=[*notes, f"The other candidates could not be tested. {error}"])
    complete = kept[~np.isnan(Z[kept]).any(axis=1)]
    if len(complete) < len(kept):
        notes.append(f"The path's errors are on the {count(len(complete), 'row')} that every candidate can predict.")
    if not len(complete):
        return evaluation
    test, columns = test.on(rows.take(complete)), result.path_columns
    table = {name: columns[name] for name in ("model_size", "penalty", result.method.variant) if name in columns}
    if len(model.separated) and result.average is None:  # the path has the limit of the likelihood in that row
        path = path.with_row(result.outcome.row, model.as_fits())
    errors = (test.deviance(path, train)[result.reported] - test.saturated_loss(model.theta)) / test.moments.weight
    return replace(evaluation, path=pd.DataFrame(table | {"mse" if test.is_quadratic else "deviance": errors}))


def _evaluation(
    result: Result, found: Predictions, scores: dict[str, float], index: pd.Index, how: str, notes: list[str]
) -> Evaluation:
    rows, family, name = found.rows, result.model.family, result.design.encoding.response
    observed = rows.y + rows.own(rows.offset, 0.0) * family.is_gaussian
    return Evaluation(
        scores=pd.Series({score: scores[score] for score in ORDER if score in scores}, name="score"),
        predictions=pd.Series(found.means, index, name=name),
        observed=pd.Series(observed, index, name=name),
        path=None,
        family=family.name,
        description=f"{name}, {count(rows.n, 'prediction')}: {how}.",
        notes=notes,
    )
