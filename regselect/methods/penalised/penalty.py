"""A sparse penalty: the sum of l1 weight |b_g| + l2 shrink |b_g|^2 / 2, over groups g of columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints, lazy
from ...kernels.penalised import violations


@dataclass(frozen=True, eq=False)
class Penalty:
    starts: Ints  # group g has the columns starts[g]:starts[g + 1]
    weight: Floats
    shrink: Floats

    @classmethod
    def lasso(cls, count: int) -> "Penalty":
        return cls(np.arange(count + 1), np.ones(count), np.ones(count))

    @lazy
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def single(self) -> bool:
        """Whether every group is one column."""
        return bool(self.starts[-1] == len(self.weight))

    def among(self, chosen: Bools) -> "Penalty":
        return Penalty(np.append(0, np.cumsum(self.widths[chosen])), self.weight[chosen], self.shrink[chosen])

    def after(self, count: int) -> "Penalty":
        """With so many unpenalised columns in front."""
        none = np.zeros(count)
        return Penalty(
            np.append(np.arange(count), count + self.starts), np.append(none, self.weight), np.append(none, self.shrink)
        )

    def pulls(self, gradient: Floats) -> Floats:
        """The l1 below which each group would leave zero."""
        return np.divide(
            self.norms(gradient), self.weight, out=np.full(len(self.weight), np.inf), where=self.weight > 0
        )

    def sums(self, values: Floats) -> Floats:
        return values if self.single else np.add.reduceat(values, self.starts[:-1], axis=-1)

    def norms(self, values: Floats) -> Floats:
        return np.abs(values) if self.single else np.sqrt(self.sums(values**2))

    def threshold(self, xy: Floats) -> float:
        """The smallest l1 at which every coefficient is zero."""
        return float(np.max(self.pulls(xy), initial=0.0))

    def proximal(self, v: Floats, l1: Any, l2: Any) -> tuple[Floats, Floats]:
        """The b that minimises |b - v|^2 / 2 + the penalty, and the share of each group that its l1 part keeps."""
        norms = np.maximum(self.norms(v), 1e-300)
        kept = np.maximum(norms - l1 * self.weight, 0) / norms
        return v * np.repeat(kept / (1 + l2 * self.shrink), self.widths), kept

    def violations(self, b: Floats, gradient: Floats, l1: Any, l2: float) -> Floats:
        """By how much each group misses the optimality conditions. `gradient` is X'(y - Xb), or a row for each l1."""
        misses = np.empty((np.size(l1), len(self.weight)))
        violations(
            b, np.atleast_2d(gradient), self.starts, self.weight, np.array(l1, float, ndmin=1), l2 * self.shrink, misses
        )
        return misses
