"""The scores of predictions for held-out rows."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..data import Rows
from ..errors import SelectionError
from ..models.model import Model
from ..problems import LeastSquares, Likelihood, Problem


@dataclass(frozen=True)
class Predictions:
    rows: Rows  # in least squares, their response is less the offset
    means: Floats
    linear: Floats  # less the offset
    folds: Ints  # which model made each prediction
    deviance: float  # of all the rows, as their problem measures it


def linear_predictor(model: Model, X: Floats, offset: Floats) -> Floats:
    """Less the offset, where the model's columns are X. An average's is the link of its mean."""
    if model.mixture is None or not len(model.columns):
        return model.linear(X)
    return model.family.linear(model.mean(X, offset)) - offset


def accuracy(found: Predictions, model: Model) -> dict[str, float]:
    """The scores that are means over the rows."""
    rows, family, means = found.rows, model.family, found.means
    weights = rows.own(rows.weights)
    errors = rows.y - (found.linear if family.is_gaussian else means)
    scores: dict[str, Any] = {
        "rmse": np.sqrt(np.average(errors**2, weights=weights)),
        "mae": np.average(np.abs(errors), weights=weights),
        "r2": np.nan,
    }
    if family.is_gaussian:
        y = rows.y + rows.own(rows.offset, 0.0)
        spread = weights @ np.square(y - np.average(y, weights=weights))
        scores["r2"] = 1 - found.deviance / (spread if np.ptp(y) else np.nan)
        return scores
    problem = Likelihood(rows, True, family)
    deviance = found.deviance - problem.saturated_loss(model.theta)
    scores["deviance"] = deviance / weights.sum()
    with contextlib.suppress(SelectionError):  # the rows may all be of one class
        scores["r2"] = problem.explained(deviance, model.theta)
    if family.name == "binomial":
        scores["brier"] = np.average(rows.y * (1 - means) ** 2 + (1 - rows.y) * means**2, weights=weights)
    return scores


def discrimination(found: Predictions, model: Model) -> dict[str, float]:
    """The scores that compare one row's prediction with another's.

    They compare only rows that the same model predicted. A fold with many events leaves few to train on, so its
    predictions are all low. Across folds, even the empty model would seem to rank the rows, and the wrong way round.
    """
    scores = {"calibration_slope": _calibration_slope(found, model)}
    if model.family.name == "binomial":
        scores["auc"] = _area_under_curve(found)
    return scores


def _calibration_slope(found: Predictions, model: Model) -> float:
    """The slope of the response on the linear predictor within folds. The offset keeps its slope of 1.

    Each fold's mean predictor is a second column, which takes up the differences between the folds.
    """
    rows, folds = found.rows, found.folds
    weights = rows.own(rows.weights)
    # Measured from one of the fold's own rows, a constant prediction is exactly zero.
    origins = found.linear[np.unique(folds, return_index=True)[1]][folds]
    means = (np.bincount(folds, weights * (found.linear - origins)) / np.bincount(folds, weights))[folds]
    line = Rows(np.column_stack([found.linear - origins - means, origins + means, rows.y]), weights, True)
    line.offset = rows.own(rows.offset, 0.0)
    if not line.moments.squares[0]:
        return np.nan
    problem: Problem = LeastSquares(line, True) if model.family.is_gaussian else Likelihood(line, True, model.family)
    try:
        slope = problem.estimate(np.arange(2)).slopes[0]
    except SelectionError:  # the rows are all of one class
        return np.nan
    return np.copysign(np.inf, slope) if 0 in problem.unbounded(np.arange(2)) else slope


def _area_under_curve(found: Predictions) -> float:
    """The chance that an event has a higher mean than a failure of its fold, with ties counted as half."""
    y, weights = found.rows.y, found.rows.own(found.rows.weights)
    concordant, pairs = 0.0, 0.0
    for fold in np.split(np.argsort(found.folds, kind="stable"), np.bincount(found.folds).cumsum()[:-1]):
        ranks = np.unique(found.means[fold], return_inverse=True)[1]
        events = np.bincount(ranks, (weights * y)[fold])
        failures = np.bincount(ranks, (weights * (1 - y))[fold])
        concordant += events @ (failures.cumsum() - failures / 2)
        pairs += events.sum() * failures.sum()
    return concordant / (pairs or np.nan)
