"""What the trees of the exact best-subset search share: the models to beat, and those found.

A tree keeps its stack in the caller's arrays and returns after a budget of nodes, so that the caller can
stop, share out or resume it. It does not decide between models that rounding could confuse: it reports
every model that may be among the best, and the caller refits those.
"""

from typing import NamedTuple

from ..arrays import Bools, Floats, Ints
from .jit import helper

EXACT = 1.000001  # a limit within this factor of the floor is that of an exact fit


class Incumbents(NamedTuple):
    """What a model must beat. Its score is max(RSS, floor) slope[size] + level[size]."""

    limit: Floats  # by size: the RSS above which no model matters. Threads share it: any value written is valid
    slope: Floats
    level: Floats
    ranking: Ints  # by size: the row of `leaders` in which that size competes
    leaders: Floats  # upper bounds on the best scores that this thread has seen, in rising order
    found: Bools  # the columns of each model reported
    found_rss: Floats  # a lower bound on its RSS
    found_size: Ints
    filled: Ints
    floor: float


@helper
def report(incumbents: Incumbents, size: int, low: float, high: float) -> int:
    """Enter a model whose RSS lies between low and high. Return the row of `found` that is to hold it."""
    leaders = incumbents.leaders[incumbents.ranking[size]]
    score = max(high, incumbents.floor) * incumbents.slope[size] + incumbents.level[size]
    i = len(leaders) - 1
    if score < leaders[i]:
        while i > 0 and leaders[i - 1] > score:
            leaders[i] = leaders[i - 1]
            i -= 1
        leaders[i] = score
        for other in range(len(incumbents.limit)):
            if incumbents.ranking[other] == incumbents.ranking[size]:
                limit = (leaders[len(leaders) - 1] - incumbents.level[other]) / incumbents.slope[other]
                if limit < incumbents.limit[other]:
                    # Nothing beats an exact fit, and all of its supersets tie with it.
                    incumbents.limit[other] = limit if limit > EXACT * incumbents.floor else -1.0
    row = incumbents.filled[0]
    incumbents.found_rss[row], incumbents.found_size[row] = low, size
    incumbents.filled[0] = row + 1
    return row
