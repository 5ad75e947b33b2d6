"""Firth's estimates, which stay finite where the likelihood has no maximum.

They maximise llf + log det(X'WX) / 2, where X'WX is the expected information. The gradient of that is

    X'(score + h d / 2),

where h are the leverages and d the derivatives of log W in the linear predictor. For the logit it adds h / 2 events and
h / 2 failures to each row, and for the Poisson h / 2 counts (Firth, 1993, Biometrika 80).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..models.glm import Distribution
from ..runtime import jobs
from .newton import no_maximum

MOST_STEPS = 2000
REMEMBERED_STEPS = 8
LONGEST_MOVE = 5.0  # of a linear predictor that still carries information, in one step
TOLERANCE = 1e-9  # the length of the gradient, in standard errors

# From the linear predictors, with the offset: -2 log-likelihood less a constant, and each row's score.
Loss = Callable[[Floats], tuple[float, Floats]]


class _Point(NamedTuple):
    coefs: Floats
    linear: Floats
    value: float  # half the loss, less Firth's penalty
    gradient: Floats  # of the penalised log-likelihood
    root: Floats  # of the inverse of the information
    leverages: Floats


def firth(X: Floats, start: Floats, law: Distribution, offset: Floats, loss: Loss) -> Floats:
    """The coefficients of the independent columns X, by Fisher scoring with limited-memory BFGS corrections."""

    def visit(coefs: Floats) -> _Point:
        linear = X @ coefs + offset
        deviance, scores = loss(linear)
        root = law.covariance_root(X, linear)
        leverages = law.information(linear) * np.square(X @ root).sum(axis=1)
        gradient = (scores + leverages * law.information_slope(linear) / 2) @ X
        value = deviance / 2 + np.log(np.abs(root.diagonal())).sum()
        return _Point(coefs, linear, float(value), gradient, root, leverages)

    point = visit(start)
    history: list[tuple[Floats, Floats]] = []
    for _ in range(MOST_STEPS):
        jobs.checkpoint()
        if np.linalg.norm(point.gradient @ point.root) < TOLERANCE:
            return point.coefs
        step = _direction(point, history)
        moves = np.abs(X @ step)[point.leverages > 1e-9]
        step *= LONGEST_MOVE / max(moves.max(initial=0), LONGEST_MOVE)
        following = _line_search(visit, point, step)
        if following is None:  # what is left of the gradient is rounding error
            return point.coefs
        move = following.coefs - point.coefs
        change = point.gradient - following.gradient
        is_near = moves.max(initial=0) < 0.5  # further out, the information changes too fast to learn from
        history = [*history[1 - REMEMBERED_STEPS :], (move, change)] if is_near and move @ change > 0 else []
        point = following
    raise no_maximum()


def _direction(point: _Point, history: list[tuple[Floats, Floats]]) -> Floats:
    """The scoring step, corrected by the last moves and their changes in the gradient (the two-loop recursion)."""
    rest = point.gradient.copy()
    shares = []
    for move, change in reversed(history):
        shares.append(move @ rest / (move @ change))
        rest -= shares[-1] * change
    step = point.root @ (rest @ point.root)
    for (move, change), share in zip(history, reversed(shares)):
        step += (share - change @ step / (move @ change)) * move
    return step


def _line_search(visit: Callable[[Floats], _Point], point: _Point, step: Floats) -> _Point | None:
    """Halve the step until it gains. Where a gain is too small to see, until it shortens the gradient."""
    rounding = 1e-12 * (1 + abs(point.value))
    for _ in range(30):
        trial = visit(point.coefs + step)
        promised = point.gradient @ step
        if promised > 100 * rounding:
            if trial.value <= point.value - 0.1 * promised:
                return trial
        elif abs(trial.gradient @ step) < 0.95 * promised:
            return trial
        step = step / 2
    return None
