"""Running the best-subset search: a queue of branches that threads share, a deadline, and what was found."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels.subsets import EXACT, Incumbents
from ...linalg import Moments, Terms
from ...runtime import jobs
from .trees import AddingTree, Branch, DroppingTree, Tree, open_branch

# A large subtree is restarted as a branch of its own even when no thread is idle: on fewer columns,
# its nodes are cheaper and its bound is tighter.
RESTART_EVERY = 4


@dataclass(frozen=True)
class Ranking:
    """Models compete within groups of sizes, by max(RSS, floor) slope[size] + level[size]."""

    slope: Floats
    level: Floats
    group: Ints
    wanted: Bools
    places: int
    floor: float

    def scores(self, size: Ints, rss: Floats) -> Floats:
        return np.maximum(rss, self.floor) * self.slope[size] + self.level[size]


class Search:
    """Finds every model that may take a place in the ranking. Inside, RSS is a share of the total."""

    def __init__(self, moments: Moments, terms: Terms, ranking: Ranking, size: Ints, rss: Floats) -> None:
        """`size` and `rss` are those of distinct models that are known already."""
        self.moments, self.terms, self.ranking = moments, terms, ranking
        self.tss = float(moments.squares[-1]) or 1.0
        self.floor = ranking.floor / self.tss
        score, group = ranking.scores(size, rss), ranking.group[size]
        order = np.lexsort((score, group))
        place = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        last = order[place == ranking.places - 1]
        to_beat = np.full(len(ranking.group), np.inf)
        to_beat[group[last]] = score[last]
        self.limit = (to_beat[ranking.group] - ranking.level) / ranking.slope / self.tss
        self.limit[~ranking.wanted | (self.limit <= EXACT * self.floor)] = -1.0

        self.queue: list[Branch | Tree] = [Branch(terms.forced, ~terms.forced, 0, len(self.limit) - 1, 0.0)]
        self.found: list[tuple[int, float, Bools]] = []
        self.busy = self.idle = 0
        self.changed = threading.Condition()

    @property
    def finished(self) -> bool:
        return not self.queue

    def run(self, deadline: float) -> None:
        with jobs.tracking("Best subset", None, "models") as advance:
            self._work(min(deadline, jobs.clock() + jobs.THREADED_SECONDS), advance)  # most need no more
            if self.queue and jobs.clock() < deadline:
                jobs.each(lambda _: self._work(deadline, advance), range(jobs.threads()))

    def candidates(self) -> list[Bools]:
        """The terms of each model that was found and has not since been beaten."""
        limit = self._admitted().tolist()
        return [members for size, rss, members in self.found if rss <= limit[size]]

    def _admitted(self) -> Floats:
        return np.maximum(self.limit * (1 + 1e-9), 2 * self.floor)

    def bounds(self) -> Floats:
        """For each size, the lowest RSS that a model not yet visited could have."""
        bounds = np.full(len(self.limit), np.inf)
        for item in self.queue:
            for branch in [item] if isinstance(item, Branch) else item.remains():
                sizes = bounds[branch.smallest : branch.largest + 1]
                np.minimum(sizes, branch.bound, out=sizes)
        if len(set(self.ranking.group)) == 1:  # whatever could not beat the best score was passed over
            bounds = np.minimum(bounds, np.maximum(self.limit, 0))
        return bounds * self.tss

    def _work(self, deadline: float, advance: Callable[[int], None]) -> None:
        ranking, rows = self.ranking, 64
        incumbents = Incumbents(
            limit=self.limit,
            slope=ranking.slope,
            level=ranking.level / self.tss,
            ranking=ranking.group,
            leaders=np.full((len(ranking.group), ranking.places), np.inf),
            found=np.zeros((rows, self.moments.p), dtype=bool),
            found_rss=np.zeros(rows),
            found_size=np.zeros(rows, dtype=np.int64),
            filled=np.zeros(1, dtype=np.int64),
            floor=self.floor,
        )
        while (item := self._take(deadline)) is not None:
            left: list[Branch | Tree] = []
            try:
                opened = self._open(item) if isinstance(item, Branch) else item
                if isinstance(opened, list):
                    left += opened
                elif not self._walk(opened, incumbents, deadline, advance):
                    left.append(opened)
            finally:
                with self.changed:
                    self.queue += left
                    self.busy -= 1
                    self.changed.notify_all()

    def _take(self, deadline: float) -> Branch | Tree | None:
        with self.changed:
            while not self.queue and self.busy:
                self.idle += 1
                self.changed.wait()
                self.idle -= 1
            jobs.checkpoint()
            if not self.queue or jobs.clock() > deadline:
                return None
            self.busy += 1
            return self.queue.pop()

    def _open(self, branch: Branch) -> Tree | list[Branch]:
        opened = open_branch(self.moments, self.terms, branch, self.limit)
        if opened is None or isinstance(opened, AddingTree):  # no kernel will report the fixed terms alone
            self.found.append((0, -np.inf, branch.fixed))
        return opened or []

    def _walk(self, tree: Tree, incumbents: Incumbents, deadline: float, advance: Callable[[int], None]) -> bool:
        """Walk the tree until the deadline. Say whether that finished it."""
        slices = 0
        while True:
            advance(tree.advance(incumbents))
            filled, incumbents.filled[0] = incumbents.filled[0], 0
            if filled:
                sizes, rss = incumbents.found_size[:filled], incumbents.found_rss[:filled]
                alive = rss <= self._admitted()[sizes]
                self.found += zip(
                    sizes[alive].tolist(), rss[alive].tolist(), tree.members(incumbents.found[:filled][alive])
                )
            if tree.state.depth[0] < 0:
                return True
            jobs.checkpoint()
            if jobs.clock() > deadline:
                return False
            slices += 1
            restart = isinstance(tree, DroppingTree) and slices % RESTART_EVERY == 0
            if (restart or self.idle > len(self.queue)) and (branch := tree.give_away()):
                with self.changed:
                    self.queue.append(branch)
                    self.changed.notify()
