"""How well a selection predicts rows that it has not seen."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Floats, Ints
from .data import Rows, Sample, is_partitioned, later_splits, listed
from .design import check_values, to_rows
from .display.report import Grid, Paragraphs, Report, Reported, number
from .errors import SelectionError, check_choice, count
from .linalg import Moments
from .models.model import Fits
from .problems import LeastSquares, Likelihood, Problem
from .saving.tables import SavedTables
from .tuning import Result, as_inner, check_repeatable, in_outer_folds, problem_of

_MEANINGS = {
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "share explained",
    "calibration_slope": "calibration slope (1 is ideal)",
    "deviance": "mean deviance",
    "auc": "area under the ROC curve",
    "brier": "Brier score",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Reported, SavedTables):
    """The result of `Selection.evaluate`.

    Attributes
    ----------
    scores : Series
        ``rmse``, ``mae``, ``r2`` and ``calibration_slope``; outside least squares ``deviance``; and for a binomial
        ``auc`` and ``brier``.
    predictions, observed : Series
        For each row that was scored, on the data's index.
    path : DataFrame or None
        On new rows, each candidate's test error, ``mse`` or ``deviance``, row for row with the fit's `path`.
    """

    scores: pd.Series
    predictions: pd.Series
    observed: pd.Series
    path: pd.DataFrame | None
    family: str
    description: str
    notes: list[str]

    def summary(self) -> Report:
        """The scores, as text, HTML or LaTeX."""
        meanings = (
            _MEANINGS | {"deviance": "mean -2 log-likelihood"} if self.family == "negative_binomial" else _MEANINGS
        )
        rows = [(name, number(value, 4), meanings[name]) for name, value in self.scores.items()]
        parts: list[Grid | Paragraphs] = [
            Paragraphs("", [self.description]),
            Grid("Scores", ["score", "value", ""], rows, [0, 2]),
        ]
        return Report("Error on held-out rows", parts + [Paragraphs("Notes", self.notes)] * bool(self.notes))

    def plot(self, kind: str = "predictions", ax: Any = None) -> Any:
        """Draw observed against predicted (for a binomial, calibration), or the test error along the ``"path"``."""
        from .display import held_out

        check_choice("kind", kind, ("predictions", "path"))
        if kind == "predictions":
            draw = held_out.calibration if self.family == "binomial" else held_out.observed_against_predicted
            return draw(self.observed, self.predictions, ax)
        if self.path is None:
            raise SelectionError('Only evaluate(test), on rows with all the columns, has a path. See fit.plot("cv").')
        return held_out.errors_along(self.path, ax)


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

    def predict(i: int, fit: Fits, train: Problem, test: Problem) -> tuple[Ints, Floats, float]:
        places, model = rows.sides(outer, i)[1], train.report(fit)
        means = model.mean(rows.Z[np.ix_(places, model.columns)], rows.take(places).own(rows.offset, 0.0))
        return places, means, float(test.deviance(fit, train)[0])

    # The selection keeps its own folds. If it has none, or the same labels, the other outer ones serve.
    inner = result.splits and replace(result.splits)
    if outer.kind == "labels" and (inner is None or np.array_equal(inner.labels, outer.labels)):  # type: ignore[arg-type]
        inner = as_inner(outer)
    nested = in_outer_folds({"the selection": replace(result, splits=inner)}, result.problem(""), outer, predict)
    for failure in nested.failures.values():
        raise SelectionError(failure)
    places, means, deviances = zip(*nested.scores["the selection"])
    order = np.argsort(every := np.concatenate(places), kind="stable")
    assert index is not None
    how = f"{result.describe_folds(outer)}, with the whole selection repeated in each fold"
    return _scored(
        result,
        rows.take(every[order]),
        np.concatenate(means)[order],
        sum(deviances),
        index[every[order]],
        how,
        nested.notes,
    )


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
    means = model.mean(Z[np.ix_(kept, model.columns)], scored.own(offset, 0.0))
    evaluation = _scored(
        result, scored, means, test.deviance(model.as_fits(), train)[0], frame.index[kept], "new rows", notes
    )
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
    errors = test.deviance(path, train)[result.reported] / test.moments.weight
    return replace(evaluation, path=pd.DataFrame(table | {"mse" if test.is_quadratic else "deviance": errors}))


def _scored(
    result: Result, rows: Rows, means: Floats, deviance: float, index: pd.Index, how: str, notes: list[str]
) -> Evaluation:
    family, name, weights = result.model.family, result.design.encoding.response, rows.own(rows.weights)
    y = rows.y + rows.own(rows.offset, 0.0) * family.is_gaussian
    scores = {
        "rmse": np.sqrt(np.average((y - means) ** 2, weights=weights)),
        "mae": np.average(np.abs(y - means), weights=weights),
        "r2": np.nan,
        "calibration_slope": np.nan,
    }
    line = Rows(np.column_stack([family.linear(means), y]), weights, True)
    with contextlib.suppress(SelectionError):  # the rows may all be of one class
        if family.is_gaussian:
            calibration: Problem = LeastSquares(line, True)
            scores["r2"] = 1 - deviance / (calibration.null_loss or np.nan)
        else:
            calibration = Likelihood(line, True, family)
            scores["r2"] = Likelihood(rows, True, family).explained(means, result.model.theta)
        estimate = calibration.estimate(np.zeros(1, dtype=np.int64))
        scores["calibration_slope"] = estimate.slopes[0] if estimate.size else np.nan
    if not family.is_gaussian:
        scores["deviance"] = deviance / weights.sum()
    if family.name == "binomial":
        scores["auc"] = _area_under_curve(weights * y, weights * (1 - y), means)
        scores["brier"] = np.average(y * (1 - means) ** 2 + (1 - y) * means**2, weights=weights)
    predictions, observed = pd.Series(means, index, name=name), pd.Series(y, index, name=name)
    description = f"{name}, {count(rows.n, 'prediction')}: {how}."
    return Evaluation(pd.Series(scores, name="score"), predictions, observed, None, family.name, description, notes)


def _area_under_curve(events: Floats, failures: Floats, means: Floats) -> float:
    """The chance that an event has a higher mean than a failure, with ties counted as half."""
    ranks = np.unique(means, return_inverse=True)[1]
    events, failures = (np.bincount(ranks, weights).astype(float) for weights in (events, failures))
    return float(events @ (failures.cumsum() - failures / 2)) / (float(events.sum() * failures.sum()) or np.nan)
