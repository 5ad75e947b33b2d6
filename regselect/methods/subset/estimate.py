"""What an exact search would take, from a sample of its branches (stochastic enumeration)."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import jobs
from .branches import open_branch, opening_seconds
from .refitting import RefittingTree
from .search import Search
from .trees import AddingTree, Branch, DroppingTree, enumeration_seconds

PROBE = 0.1  # of a slice: how far each sampled tree is walked before its remaining subtrees are sampled in turn
MOST_SAMPLED = 24
PRUNED_POWER = 0.15  # a subtree of N models is guessed to take N to this power of nodes
MOST_ENUMERATED = 1e11  # subsets of columns that outnumber the rows; beyond this, not even the root is opened
REFITTING = 100  # how much longer a subset takes by likelihood


class _Sampled(NamedTuple):
    """A branch, or a tree's child at some depth and place, and how many like it it stands for."""

    weight: float
    source: Branch | DroppingTree | RefittingTree
    place: tuple[int, int] = (0, 0)


def without_bounds(search: Search) -> float | None:
    """The seconds that it takes to visit every subset, if nothing can be pruned and they are far too many."""
    moments, terms = search.moments, search.terms
    room = int(np.flatnonzero(search.limit > 0).max(initial=0)) - len(terms.columns(terms.forced))
    slower = 1 if search.problem.is_quadratic else REFITTING
    if moments.p < moments.n - terms.intercept or terms.count_subsets(~terms.forced, room) * slower < MOST_ENUMERATED:
        return None
    return slower * enumeration_seconds(terms, ~terms.forced, room, moments.n)


def estimate(search: Search, effort: float, enough: float, deadline: float = math.inf) -> float:
    """The seconds of one thread that the rest of the search needs, worked out in about `effort` seconds.

    It gives the same figure on every run. A sample tends to miss the few largest subtrees, so short of `enough`,
    a high figure is worth more samples. Past it or the deadline, sampling stops early, and the figure is too low.
    """
    if (seconds := without_bounds(search)) is not None:
        return seconds
    sampler, totals = _Sampler(search, effort, deadline), list[float]()
    while not totals or (np.mean(totals) < enough and sampler.spent < min(np.mean(totals) / 10, 6 * effort)):
        totals.append(sampler.descend(enough * (len(totals) + 1)))
        if jobs.clock() > deadline:
            break
    return float(np.mean(totals))


class _Sampler:
    def __init__(self, search: Search, effort: float, deadline: float) -> None:
        self.problem, self.terms, self.effort = search.problem, search.terms, effort
        self.deadline = deadline
        self.roots = [_Sampled(1.0, branch) for branch in search.remains()]
        self.incumbents = search.incumbents(search.limit.copy(), 0, 4096)
        self.rng, self.spent = np.random.default_rng(len(self.roots)), 0.0

    def descend(self, enough: float) -> float:
        """Walk a little of some subtrees, then of some of theirs, and so on. Return the weighted sum of the costs."""
        level, total, began = self.roots, 0.0, self.spent
        while level and self.spent - began < self.effort * (8 if total < enough else total < 1e12):
            each = max(map(self._visit_seconds, level[:: 1 + len(level) // 8]))
            sampled, level = self._resample(level, int(np.clip(self.effort / 8 / each, 4, MOST_SAMPLED))), []
            total += sum(one.weight * self._visit(one, level) for one in sampled if jobs.clock() < self.deadline)
        return total

    def _visit_seconds(self, sampled: _Sampled) -> float:
        if isinstance(sampled.source, Branch):
            return opening_seconds(self.problem, self.terms, sampled.source)
        return 4e-4 + 1e-8 * len(sampled.source.columns) ** 2 + sampled.source.node_seconds

    def _visit(self, sampled: _Sampled, following: list[_Sampled]) -> float:
        """The cost of a subtree, but for the parts of it that this adds to `following`."""
        jobs.checkpoint()
        (weight, source, place), seconds = sampled, self._visit_seconds(sampled)
        self.spent += seconds
        if isinstance(source, Branch):
            tree = open_branch(self.problem, self.terms, source, self.incumbents.limit)
        else:
            tree, seconds = source.only(*place), 0.0
        if isinstance(tree, DroppingTree | RefittingTree):
            self.incumbents.filled[0] = 0
            seconds += tree.advance(self.incumbents, PROBE) * tree.node_seconds
            following += [_Sampled(weight, tree, place) for place in tree.waiting()]
        elif isinstance(tree, list):
            following += [_Sampled(weight, half) for half in tree]
        return seconds + (tree.seconds() if isinstance(tree, AddingTree) else 0.0)

    def _resample(self, level: list[_Sampled], count: int) -> list[_Sampled]:
        """At most so many, each weighted for those that it stands for. Those with more models are likelier."""
        if len(level) <= count:
            return level
        sizes = np.array([np.nan if isinstance(x, Branch) else x.log_models(*place) for _, x, place in level])
        sizes = np.nan_to_num(sizes - np.fmax.reduce(sizes))
        chances = np.array([sampled.weight for sampled in level]) * np.exp(PRUNED_POWER * sizes)
        chances /= chances.sum()
        drawn = chances.cumsum().searchsorted((self.rng.random() + np.arange(count)) / count)
        return [
            level[i]._replace(weight=float(level[i].weight * times / (count * chances[i])))
            for i, times in zip(*np.unique(drawn, return_counts=True))
        ]
