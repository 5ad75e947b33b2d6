"""The solver of last resort for sparse penalties: its speed does not depend on how correlated the columns are.

It is the proximal point method, with each step solved by semismooth Newton in the residuals, so no matrix
is larger than the smaller of rows and active columns, squared.
"""

from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import not_converged
from ...runtime import jobs
from .penalty import Penalty


def newton(X: Floats, y: Floats, penalty: Penalty, l1: float, l2: float, b: Floats, tolerance: Floats) -> Floats:
    """Minimise |y - Xb|^2 / 2 + the penalty, starting from b."""
    b, is_solved = approach(X, y, penalty, l1, l2, b, tolerance, 200)
    if not is_solved:
        raise not_converged()
    return b


def approach(
    X: Floats, y: Floats, penalty: Penalty, l1: float, l2: float, b: Floats, tolerance: Floats, most_steps: int
) -> tuple[Floats, bool]:
    """Take up to so many steps towards that minimum. Also say whether they came within the tolerance."""
    firsts, threshold = penalty.starts[:-1], l1 * penalty.weight
    squares = np.einsum("ij,ij->j", X, X)[firsts]
    squares[squares == 0] = 1.0
    # A longer stride converges in fewer steps, but b is then the difference of numbers near stride * threshold.
    longest = np.clip(1e4 * np.sqrt(squares) / np.maximum(np.where(threshold > 0, threshold, l1), 1e-100), 1e3, 1e9)
    for attempt in range(most_steps):
        miss = penalty.violations(b, (y - X @ b) @ X, l1, l2)
        if np.all(miss <= tolerance[firsts] * (1 + np.linalg.norm(b * np.repeat(np.sqrt(squares), penalty.widths)))):
            return b, True
        before, stride = b, np.minimum(1e3 * 30.0 ** min(attempt, 4), longest) / squares
        convex = penalty.tangent(b, l1)
        b = _proximal_step(X, y, convex, l1, l2, b, stride)
        if attempt > 5:  # between nearly equal columns, each step is a crawl in the same direction
            b = _carried_on(X, y, convex, l1, l2, b, b - before)
    return b, False


def _carried_on(X: Floats, y: Floats, penalty: Penalty, l1: float, l2: float, b: Floats, step: Floats) -> Floats:
    """The best of some points further along a step."""
    points = penalty.clipped(b + np.append(0, 2.0 ** np.arange(30))[:, None] * step)
    norms = penalty.norms(points)
    values = (
        np.square(y - points @ X.T).sum(axis=1) / 2
        + norms @ (l1 * penalty.weight)
        + norms**2 @ (l2 / 2 * penalty.shrink)
    )
    return points[np.argmin(values)]


def _proximal_step(
    X: Floats, y: Floats, penalty: Penalty, l1: float, l2: float, start: Floats, stride: Floats
) -> Floats:
    """Minimise the objective plus |b - start|^2 / (2 stride), by solving residual = y - X b(residual)."""
    strides, ridge = np.repeat(stride, penalty.widths), 1 + stride * l2 * penalty.shrink

    def shrink(v: Floats) -> tuple[Floats, Floats]:
        return penalty.proximal(v, stride * l1, stride * l2)

    residual = y - X @ start
    v = start + strides * (residual @ X)
    b, keep = shrink(v)
    rounding = 1e-14 + 1e-15 * np.linalg.norm(np.abs(X[:, b != 0]) @ np.abs(v[b != 0]))
    for _ in range(100):
        jobs.checkpoint()
        gap = y - X @ b - residual
        progress = np.linalg.norm((b - start) / np.sqrt(strides)) / np.sqrt(stride.max() + 1)
        if np.linalg.norm(gap) <= 1e-3 * progress + rounding:
            break
        # The Jacobian of b(v) is 1 along each active group's direction and `keep` across it; J J' is X that X'.
        active = keep > 0
        inside, columns = penalty.among(active), np.flatnonzero(np.repeat(active, penalty.widths))
        J: Any = X[:, columns]
        if not penalty.single and len(columns):
            direction, across = v[columns] / np.repeat(penalty.norms(v)[active], inside.widths), np.sqrt(keep[active])
            along = np.repeat(inside.sums(J * direction) * (1 - across), inside.widths, axis=1)
            J = J * np.repeat(across, inside.widths) + along * direction
        J *= np.repeat(np.sqrt(stride / ridge)[active], inside.widths)
        step: Floats
        if J.shape[1] < len(J):
            step = gap - J @ np.linalg.solve(J.T @ J + np.eye(J.shape[1]), gap @ J)
        else:
            step = np.linalg.solve(J @ J.T + np.eye(len(J)), gap)

        # The dual is convex along the step, so search on the sign of its slope, which rounding does not hide.
        pushed = step @ X
        low, high, length, first = 0.0, 1.0, 1.0, gap @ step
        for _ in range(40):
            moved = shrink(v + length * strides * pushed)
            slope = first - length * (step @ step) - (moved[0] - b) @ pushed
            if abs(slope) <= 0.1 * first or (slope > 0 and length == 1):
                break
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2
        residual, v = residual + length * step, v + length * strides * pushed
        b, keep = shrink(v)
    return b
