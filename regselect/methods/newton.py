"""The solver of last resort for sparse penalties: its speed does not depend on how correlated the columns are.

It is the proximal point method, with each step solved by semismooth Newton in the residuals, so no matrix
is larger than the smaller of rows and active columns, squared.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import work
from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError


@dataclass(frozen=True, eq=False)
class Groups:
    """Runs of columns that are penalised by their joint norm, times a weight."""

    starts: Ints
    weight: Floats

    @classmethod
    def singles(cls, count: int) -> "Groups":
        return cls(np.arange(count + 1), np.ones(count))

    @lazy
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def single(self) -> bool:
        return bool(self.starts[-1] == len(self.weight))

    def sums(self, values: Floats) -> Floats:
        return values if self.single else np.add.reduceat(values, self.starts[:-1], axis=-1)

    def norms(self, values: Floats) -> Floats:
        return np.abs(values) if self.single else np.sqrt(self.sums(values**2))

    def threshold(self, xy: Floats) -> float:
        """The smallest penalty at which every coefficient is zero."""
        return float(np.max(self.norms(xy) / self.weight, initial=0.0))

    def among(self, chosen: Bools) -> "Groups":
        return Groups(np.append(0, np.cumsum(self.widths[chosen])), self.weight[chosen])


def newton(X: Floats, y: Floats, groups: Groups, l1: float, l2: float, b: Floats, tolerance: Floats) -> Floats:
    """Minimise |y - Xb|^2 / 2 + l1 sum(weight |b_g|) + l2 |b|^2 / 2, starting from b."""
    firsts, threshold = groups.starts[:-1], l1 * groups.weight
    squares = np.einsum("ij,ij->j", X, X)[firsts]
    squares[squares == 0] = 1.0
    # A longer stride converges in fewer steps, but b is then the difference of numbers near stride * threshold.
    longest = np.clip(1e4 * np.sqrt(squares) / np.maximum(threshold, 1e-100), 1e3, 1e9)
    for attempt in range(200):
        gradient = (y - X @ b) @ X - l2 * b
        norms = groups.norms(b)
        pull = np.repeat(threshold / np.where(norms > 0, norms, 1.0), groups.widths) * b
        miss = groups.norms(gradient - pull) - threshold * (norms == 0)
        if np.all(miss <= tolerance[firsts] * (1 + np.linalg.norm(b * np.repeat(np.sqrt(squares), groups.widths)))):
            return b
        b = _proximal_step(X, y, groups, threshold, l2, b, np.minimum(1e3 * 30.0 ** min(attempt, 4), longest) / squares)
    raise SelectionError(
        "The penalised fit did not converge, because the columns are too nearly collinear for so small a "
        "penalty. Use larger penalties, or standardize=True."
    )


def _proximal_step(
    X: Floats, y: Floats, groups: Groups, threshold: Floats, l2: float, start: Floats, stride: Floats
) -> Floats:
    """Minimise the objective plus |b - start|^2 / (2 stride), by solving residual = y - X b(residual)."""
    strides, cut, ridge = np.repeat(stride, groups.widths), stride * threshold, 1 + stride * l2

    def shrink(v: Floats) -> tuple[Floats, Floats, Floats]:
        norms = np.maximum(groups.norms(v), 1e-300)
        keep = np.maximum(norms - cut, 0) / norms
        return v * np.repeat(keep / ridge, groups.widths), keep, norms

    residual = y - X @ start
    v = start + strides * (residual @ X)
    b, keep, norms = shrink(v)
    rounding = 1e-14 + 1e-15 * np.linalg.norm(np.abs(X[:, b != 0]) @ np.abs(v[b != 0]))
    for _ in range(100):
        work.checkpoint()
        gap = y - X @ b - residual
        progress = np.linalg.norm((b - start) / np.sqrt(strides)) / np.sqrt(stride.max() + 1)
        if np.linalg.norm(gap) <= 1e-3 * progress + rounding:
            break
        # The Jacobian of b(v) is 1 along each active group's direction and `keep` across it; J J' is X that X'.
        active = keep > 0
        inside, columns = groups.among(active), np.flatnonzero(np.repeat(active, groups.widths))
        J: Any = X[:, columns]
        if not groups.single and len(columns):
            direction, across = v[columns] / np.repeat(norms[active], inside.widths), np.sqrt(keep[active])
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
        b, keep, norms = shrink(v)
    return b
