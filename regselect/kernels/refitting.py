"""Exact best-subset search for a likelihood: the tree that drops terms, with a fit at each node.

A node is a model, some of whose terms are fixed. It sorts the others by what dropping each would cost, dearest
first; child i fixes those before the i-th and drops that one. A child is ruled out only by a certified floor.
"""

from typing import NamedTuple

from ..arrays import Floats, Ints
from .fitting import EXACT, FAILED, fit, floor_without, without, write_start
from .incumbents import Incumbents, report
from .jit import helper, kernel
from .likelihood import DECREMENT, DEVIANCE, LOG_THETA, SPARE, B, Glm, loss

OUT, FREE, FIXED = range(3)


class Stack(NamedTuple):
    """The nodes still to visit, a row for each. The last row belongs to the node being visited."""

    status: Ints  # of each term
    start: Floats  # a coefficient for each row of X, and log theta
    bound: Floats  # a floor under the loss of the whole subtree
    depth: Ints  # the last row that is waiting, and whether a fit has failed
    starts: Ints  # each term's first row of X. Those before the first term's are in every model
    needs: Ints
    fixed: int  # the size of the model without any of the terms
    scale: float  # turns a loss into the incumbents' units
    promise: Floats  # by term
    order: Ints
    places: Ints


@helper
def _sizes(t: Stack, row: int) -> tuple[int, int]:
    """Those of the smallest and the largest model under a node."""
    least = most = t.fixed
    for term in range(len(t.promise)):
        width = t.starts[term + 1] - t.starts[term]
        least, most = least + width * (t.status[row, term] == FIXED), most + width * (t.status[row, term] != OUT)
    return least, most


@helper
def _ceiling(t: Stack, incumbents: Incumbents, least: int, most: int) -> float:
    """The loss above which no model of these sizes matters."""
    ceiling = -1.0
    for size in range(least, min(most + 1, len(incumbents.limit))):
        ceiling = max(ceiling, incumbents.limit[size])
    return ceiling * (1.0 + 1e-9) / t.scale


@helper
def _drop(s: Glm, t: Stack, k: int, term: int, row: int) -> float:
    """Make a row the visited node without the term and its interactions. Return the deviance that this promises."""
    for other in range(len(t.promise)):
        t.status[row, other] = t.status[-1, other]
    t.status[row, term] = OUT
    for e in range(len(t.needs)):
        if t.needs[e, 1] == term:
            t.status[row, t.needs[e, 0]] = OUT
    place, count = t.starts[0], 0
    for other in range(len(t.promise)):
        for _ in range(t.starts[other + 1] - t.starts[other] if t.status[-1, other] != OUT else 0):
            t.places[count], place, count = place, place + 1, count + (t.status[row, other] == OUT)
    return without(s, k, t.places, count)


@helper
def _branch(s: Glm, t: Stack, incumbents: Incumbents, k: int, low: float) -> None:
    count = 0
    for term in range(len(t.promise)):
        if t.status[-1, term] == FREE:
            t.promise[term], i = _drop(s, t, k, term, t.depth[0] + 1), count
            while i > 0 and t.promise[t.order[i - 1]] < t.promise[term]:
                t.order[i], i = t.order[i - 1], i - 1
            t.order[i], count = term, count + 1
    own = s.at[DEVIANCE] - s.at[DECREMENT]
    per_deviance = (loss(s, 1.001 * own) - loss(s, own)) / (0.001 * own)
    for term in t.order[:count]:
        if t.status[-1, term] != FREE:
            continue
        row, bound = t.depth[0] + 1, low
        _drop(s, t, k, term, row)
        least, most = _sizes(t, row)
        ceiling = _ceiling(t, incumbents, least, most)
        if low <= ceiling < low + 1.03 * per_deviance * (t.promise[term] - own):  # else a floor could not prune
            bound = max(low, floor_without(s, k))
        if bound <= ceiling:
            write_start(s, k, s.vectors[SPARE])
            for j in range(k):
                t.start[row, s.columns[j]] = s.vectors[SPARE, j]
            t.start[row, -1], t.bound[row], t.depth[0] = s.at[LOG_THETA], bound, row
        t.status[-1, term] = FIXED
        for e in range(len(t.needs)):
            if t.needs[e, 0] == term:
                t.status[-1, t.needs[e, 1]] = FIXED


@kernel
def refit_search(s: Glm, t: Stack, incumbents: Incumbents, budget: int) -> int:
    """Visit nodes until the budget, the stack or the room to report models runs out. Return how many were fitted."""
    nodes, count = 0, len(t.promise)
    while (
        nodes < budget and 0 <= t.depth[0] < len(t.bound) - count - 2 and incumbents.filled[0] < len(incumbents.found)
    ):
        row, t.depth[0] = t.depth[0], t.depth[0] - 1
        least, size = _sizes(t, row)
        if t.bound[row] > _ceiling(t, incumbents, least, size):
            continue
        if t.bound[row] > _ceiling(t, incumbents, least + 1, size):  # only the smallest model can still matter
            size = least
        k = 0
        for term in range(-1, count):
            if term >= 0:
                t.status[-1, term] = t.status[row, term] if size > least or t.status[row, term] == FIXED else OUT
            if term < 0 or t.status[-1, term] != OUT:
                for j in range(t.starts[term] if term >= 0 else 0, t.starts[term + 1]):
                    s.columns[k], s.vectors[B, k], k = j, t.start[row, j], k + 1
        s.at[LOG_THETA], nodes = t.start[row, -1], nodes + 1
        found, low = fit(s, k, _ceiling(t, incumbents, size, size))
        if found == FAILED:
            t.depth[1] = 1
            break
        is_exact_fit = low <= s.floor and size < len(incumbents.limit)  # which nothing beats, but may tie with
        if found == EXACT and (low <= _ceiling(t, incumbents, size, size) or is_exact_fit):
            place = report(incumbents, size, low * t.scale, (low * (1.0 + 1e-10) + 1e-7 * s.floor) * t.scale)
            for term in range(count):
                incumbents.found[place, term] = t.status[-1, term] != OUT
        low = max(low * (1.0 - 1e-10) - s.floor, t.bound[row])
        if low <= _ceiling(t, incumbents, least, size - 1):
            _branch(s, t, incumbents, k, low)
    return nodes
