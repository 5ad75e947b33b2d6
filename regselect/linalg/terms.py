"""The units that a search moves: runs of columns, the margins that each needs, and those forced in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Ints, lazy
from .levels import Levels


def owners(starts: Ints, columns: Any) -> Any:
    """The term that each column belongs to, given where the terms start."""
    return starts.searchsorted(columns, side="right") - 1


@dataclass(frozen=True, eq=False)
class Terms:
    names: list[str]
    starts: Ints  # term t has the columns starts[t]:starts[t + 1]
    needs: Ints  # every pair of an interaction and one of its margins, which always comes earlier
    forced: Bools
    intercept: bool
    levels: Levels | None = None  # None without factors
    split: bool = False  # whether each column of the formula's terms is a unit of its own

    def __len__(self) -> int:
        return len(self.names)

    @lazy
    def widths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @lazy
    def simple(self) -> bool:
        """Whether every term is one column."""
        return bool(self.starts[-1] == len(self))

    def columns(self, members: Bools) -> Ints:
        return members.repeat(self.widths).nonzero()[0]

    def holding(self, columns: Ints) -> Bools:
        """The terms that these columns belong to."""
        members = np.zeros(len(self), dtype=bool)
        members[owners(self.starts, columns)] = True
        return members

    def with_margins(self, members: Bools) -> Bools:
        closed = members.copy()
        closed[self.needs[members[self.needs[:, 0]], 1]] = True
        return closed

    def with_interactions(self, members: Bools) -> Bools:
        closed = members.copy()
        closed[self.needs[members[self.needs[:, 1]], 0]] = True
        return closed

    def needs_among(self, members: Bools) -> Ints:
        """The pairs that lie within `members`, numbered by their places among them."""
        if not len(self.needs):
            return self.needs
        return (np.cumsum(members) - 1)[self.needs[members[self.needs].all(axis=1)]]
