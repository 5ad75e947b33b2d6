"""A penalty: its groups, factors, bounds and fold, with its proximal step and optimality conditions."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints, lazy
from ...kernels import penalty as kernel


@dataclass(frozen=True, eq=False)
class Penalty:
    """`kernels.penalty.Shape` says what the fields mean."""

    starts: Ints
    weight: Floats
    shrink: Floats
    low: Floats
    high: Floats
    knee: float = 0.0
    reach: float = math.inf

    @classmethod
    def on_groups(cls, starts: Ints, weight: Floats) -> "Penalty":
        return cls(starts, weight, weight, np.full(len(weight), -np.inf), np.full(len(weight), np.inf))

    @classmethod
    def lasso(cls, count: int) -> "Penalty":
        return cls.on_groups(np.arange(count + 1), np.ones(count))

    @lazy
    def shape(self) -> kernel.Shape:
        return kernel.Shape(self.starts, self.weight, self.shrink, self.low, self.high, self.knee, self.reach)

    @lazy
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def single(self) -> bool:
        """Whether every group is one column."""
        return bool(self.starts[-1] == len(self.weight))

    @lazy
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def _with(self, starts: Ints, by_group: Any) -> "Penalty":
        return Penalty(starts, by_group[0], by_group[1], by_group[2], by_group[3], self.knee, self.reach)

    def among(self, chosen: Bools) -> "Penalty":
        return self._with(np.append(0, np.cumsum(self.widths[chosen])), [x[chosen] for x in self.shape[1:5]])

    def after(self, count: int) -> "Penalty":
        """With so many free columns in front."""
        by_group = [np.append(np.full(count, free), x) for free, x in zip((0.0, 0.0, -np.inf, np.inf), self.shape[1:5])]
        return self._with(np.append(np.arange(count), count + self.starts), by_group)

    def times(self, scale: float) -> "Penalty":
        """The one that is `scale` times this at `scale` times its l1 and l2."""
        return replace(self, knee=self.knee / scale, reach=self.reach / scale)

    def tangent(self, b: Floats, l1: float) -> "Penalty":
        """The one without a fold that has the same slopes at b."""
        if self.reach == math.inf or not l1:
            return replace(self, reach=math.inf)
        slopes = np.empty(len(self.weight))
        kernel.slopes(self.shape, self.norms(b), l1, slopes)
        return replace(self, weight=slopes / l1, reach=math.inf)

    def sums(self, values: Floats) -> Floats:
        return values if self.single else np.add.reduceat(values, self.starts[:-1], axis=-1)

    def norms(self, values: Floats) -> Floats:
        return np.abs(values) if self.single else np.sqrt(self.sums(values**2))

    def clipped(self, b: Floats) -> Floats:
        return np.clip(b, self.low, self.high) if self.is_bounded else b

    def is_at_bound(self, b: Floats, used: Ints | slice = slice(None)) -> Bools:
        """Of single columns, to within what a change of units loses."""
        return (b != 0) & ((b <= self.low[used] * (1 - 1e-12)) | (b >= self.high[used] * (1 - 1e-12)))

    def pulls(self, gradient: Floats) -> Floats:
        """The l1 below which each group would leave zero."""
        if self.is_bounded:
            gradient = gradient * np.where(gradient > 0, self.high > 0, self.low < 0)
        return np.divide(
            self.norms(gradient), self.weight, out=np.full(len(self.weight), np.inf), where=self.weight > 0
        )

    def threshold(self, xy: Floats) -> float:
        """The smallest l1 at which every coefficient is zero."""
        return float(np.max(self.pulls(xy), initial=0.0))

    def proximal(self, v: Floats, l1: Any, l2: Any) -> tuple[Floats, Floats]:
        """The b that minimises |b - v|^2 / 2 + a penalty with no fold, and the share of each group that l1 keeps.

        That share is zero at a bound.
        """
        norms = np.maximum(self.norms(v), 1e-300)
        kept = np.maximum(norms - l1 * self.weight, 0) / norms
        b = v * np.repeat(kept / (1 + l2 * self.shrink), self.widths)
        return (self.clipped(b), kept * (self.clipped(b) == b)) if self.is_bounded else (b, kept)

    def violations(self, b: Floats, gradient: Floats, l1: Any, l2: float) -> Floats:
        """By how much each group misses the optimality conditions. `gradient` is X'(y - Xb), or a row for each l1."""
        misses = np.empty((np.size(l1), len(self.weight)))
        kernel.violations(self.shape, b, np.atleast_2d(gradient), np.array(l1, float, ndmin=1), l2, misses)
        return misses
