"""The units that a search moves: runs of columns, the margins that each needs, and those forced in."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Ints, lazy
from .levels import Levels

WIDE = 250  # columns


def owners(starts: Ints, columns: Any) -> Any:
    """The term that each column belongs to, given where the terms start."""
    return starts.searchsorted(columns, side="right") - 1


def subset_count(terms: int, most: int) -> float:
    """How many sets have at most so many of the terms."""
    return float(min(sum(math.comb(terms, size) for size in range(min(most, terms, 60) + 1)), 10**100))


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

    @lazy
    def are_wide(self) -> Bools:
        """The few terms that have so many columns that searches treat them apart."""
        return self.widths > max(WIDE, self.starts[-1] / 8)

    def columns(self, members: Bools) -> Ints:
        return members.repeat(self.widths).nonzero()[0]

    def holding(self, columns: Ints) -> Bools:
        """The terms that these columns belong to."""
        members = np.zeros(len(self), dtype=bool)
        members[owners(self.starts, columns)] = True
        return members

    def with_margins(self, members: Bools) -> Bools:
        """Of one model, or of a row for each."""
        closed, (*rows, pairs) = members.copy(), members[..., self.needs[:, 0]].nonzero()
        closed[*rows, self.needs[pairs, 1]] = True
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

    def among(self, members: Bools) -> "Terms":
        """Some of the terms, for the moments of their columns alone."""
        names, starts = list(itertools.compress(self.names, members)), np.append(0, self.widths[members].cumsum())
        return Terms(names, starts, self.needs_among(members), self.forced[members], self.intercept)

    def count_subsets(self, free: Bools, most: int) -> float:
        """How many sets of the free terms have all their margins and at most so many columns.

        Without margins or wide terms it is exact. Otherwise it is Knuth's estimate, from seeded walks that add terms.
        """
        widths, needs = self.widths[free], self.needs_among(free)
        if not len(needs) and widths.sum() == len(widths):
            return subset_count(len(widths), most)
        rng, walks = np.random.default_rng(0), np.arange(16)
        inside, sets, total = np.zeros((len(walks), len(widths)), dtype=bool), np.ones(len(walks)), 1.0
        while sets.any() and total < 1e100:
            addable = ~inside & (widths <= most - inside @ widths[:, None])
            lacking = (~inside[:, needs[:, 1]]).nonzero()
            addable[lacking[0], needs[lacking[1], 0]] = False
            inside[walks, np.argmax(addable * rng.random(inside.shape), axis=1)] = True
            leaves, held = inside.copy(), inside[:, needs[:, 0]].nonzero()
            leaves[held[0], needs[held[1], 1]] = False
            sets *= addable.sum(axis=1) / leaves.sum(axis=1)  # the ways onwards, over the ways back
            total += sets.mean()
        return float(total)
