"""A path's coefficients, kept on just the columns that it uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Solution:
    used: Ints
    coefs: Floats
    base: Floats  # of a likelihood: the unpenalised coefficients, and log theta
    unshrunk: "Solution | None" = None  # the unpenalised fit on each active set, if it was asked for

    def last(self, count: int) -> Floats:
        """The last row, on all the columns."""
        b = np.zeros(count)
        b[self.used] = self.coefs[-1]
        return b

    def take(self, rows: Any) -> "Solution":
        return Solution(self.used, self.coefs[rows], self.base[rows])


def stacked(solutions: list[Solution], count: int) -> Solution:
    used, coefs = joined([(x.used, x.coefs) for x in solutions], np.zeros(count, dtype=bool))
    return Solution(used, coefs, np.vstack([x.base for x in solutions]))


def joined(blocks: list[tuple[Ints, Floats]], ever: Bools) -> tuple[Ints, Floats]:
    """The blocks' rows, on the columns that are `ever` used. Those that they use are added to it."""
    for columns, coefs in blocks:
        ever[columns[coefs.any(axis=0)]] = True
    place, row = np.cumsum(ever) - 1, 0
    whole = np.zeros((sum(len(coefs) for _, coefs in blocks), int(ever.sum())))
    for columns, coefs in blocks:
        whole[row : row + len(coefs), place[columns[ever[columns]]]] = coefs[:, ever[columns]]
        row += len(coefs)
    return np.flatnonzero(ever), whole
