"""Running the exact search: a queue of branches that threads share, and what they find."""

import math
import threading
from collections.abc import Callable

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels.incumbents import EXACT, Incumbents
from ...linalg import Terms
from ...problems import Problem
from ...runtime import jobs
from .branches import Tree, open_branch, opening_seconds
from .ranking import Ranking
from .trees import AddingTree, Branch, DroppingTree

# A large subtree is restarted as a branch of its own even when no thread is idle: on fewer columns,
# its nodes are cheaper and its bound is tighter.
RESTART_EVERY = 4


class Search:
    """Finds every model whose loss is within its size's limit. Inside, a loss is a share of the null model's.

    The limits fall as models take the ranking's places. With no places they stay, and `most` models end the search.
    """

    def __init__(
        self, problem: Problem, terms: Terms, ranking: Ranking, limits: Floats, most: float = math.inf
    ) -> None:
        self.problem, self.terms, self.ranking, self.most = problem, terms, ranking, most
        self.moments, self.tss = problem.moments, problem.null_loss or 1.0
        self.floor = ranking.floor / self.tss
        self.limit = np.full(len(limits), 2.0)
        self.lower(limits)
        self.queue: list[Branch | Tree] = [Branch(terms.forced, ~terms.forced, 0, len(limits) - 1, 0.0)]
        self.found: list[tuple[Ints, Floats, Bools]] = []
        self.count = self.busy = self.idle = 0
        self.spent = 0.0  # seconds, as worked out for one thread
        self.changed = threading.Condition()

    def lower(self, limits: Floats) -> None:
        shares = limits / self.tss
        np.minimum(self.limit, np.where(shares > EXACT * self.floor, shares, -1.0), out=self.limit)

    @property
    def finished(self) -> bool:
        return not self.queue

    def run(self, deadline: float) -> None:
        """Search on all threads until the clock shows `deadline`."""
        with jobs.tracking("Best subset", None, "models") as advance:
            alone = min(deadline, jobs.clock() + jobs.THREADED_SECONDS)  # most need no more
            self._work(lambda: jobs.clock() > alone, advance)
            if self.queue and jobs.clock() < deadline:
                jobs.each(lambda _: self._work(lambda: jobs.clock() > deadline, advance), range(jobs.threads()))

    def run_beside(self, task: Callable[[], None]) -> None:
        """Do a task on one thread, and until it ends, search on the others."""
        ended = threading.Event()

        def work(number: int) -> None:
            if number:
                return self._work(ended.is_set, lambda nodes: None)
            try:
                task()
            finally:
                ended.set()

        jobs.each(work, range(jobs.threads()))

    def run_for(self, seconds: float, deadline: float) -> None:
        """Search on one thread for so much work, which gets as far on every run that ends by the deadline."""
        self._work(lambda: self.spent > seconds or jobs.clock() > deadline, lambda nodes: None)

    def candidates(self) -> Bools:
        """The terms of each model that was found and has not since been beaten."""
        limit, none = self._admitted(), np.empty((0, len(self.terms)), dtype=bool)
        return np.vstack([none, *(members[loss <= limit[size]] for size, loss, members in self.found)])

    def _admitted(self) -> Floats:
        return np.maximum(self.limit * (1 + 1e-9), 2 * self.floor)

    def remains(self) -> list[Branch]:
        return [branch for item in self.queue for branch in ([item] if isinstance(item, Branch) else item.remains())]

    def bounds(self) -> Floats:
        """For each size, the lowest loss that a model not yet found could have."""
        bounds = np.maximum(self.limit, 0)
        for branch in self.remains():
            sizes = bounds[branch.smallest : branch.largest + 1]
            np.minimum(sizes, branch.bound, out=sizes)
        return bounds * self.tss

    def incumbents(self, limit: Floats, places: int, rows: int) -> Incumbents:
        ranking = self.ranking
        return Incumbents(
            limit=limit,
            slope=ranking.slope,
            level=ranking.level / self.tss,
            ranking=ranking.group,
            leaders=np.full((ranking.group.max() + 1, places or 1), np.inf if places else -np.inf),
            found=np.zeros((rows, self.moments.p), dtype=bool),
            found_rss=np.zeros(rows),
            found_size=np.zeros(rows, dtype=np.int64),
            filled=np.zeros(1, dtype=np.int64),
            floor=self.floor,
        )

    def _work(self, is_over: Callable[[], bool], advance: Callable[[int], None]) -> None:
        places = self.ranking.places
        incumbents = self.incumbents(self.limit, places, 64 if places else 64 + 2**19 // (self.moments.p + 1))
        while (item := self._take(is_over)) is not None:
            left: list[Branch | Tree] = []
            try:
                opened = self._open(item) if isinstance(item, Branch) else item
                if isinstance(opened, list):
                    left += opened
                elif not self._walk(opened, incumbents, is_over, advance):
                    left.append(opened)
            finally:
                with self.changed:
                    self.queue += left
                    self.busy -= 1
                    self.changed.notify_all()

    def _take(self, is_over: Callable[[], bool]) -> Branch | Tree | None:
        with self.changed:
            while not self.queue and self.busy:
                self.idle += 1
                self.changed.wait()
                self.idle -= 1
            jobs.checkpoint()
            if not self.queue or is_over() or self.count > self.most:
                return None
            self.busy += 1
            return self.queue.pop()

    def _open(self, branch: Branch) -> Tree | list[Branch]:
        self.spent += opening_seconds(self.problem, self.terms, branch)
        opened = open_branch(self.problem, self.terms, branch, self.limit)
        if opened is None or isinstance(opened, AddingTree):  # no kernel will report the fixed terms alone
            self.found.append((np.zeros(1, dtype=np.int64), np.full(1, -np.inf), branch.fixed[None, :]))
        return opened or []

    def _walk(
        self, tree: Tree, incumbents: Incumbents, is_over: Callable[[], bool], advance: Callable[[int], None]
    ) -> bool:
        """Walk the tree until time is over. Say whether that finished it."""
        slices = 0
        while True:
            nodes = tree.advance(incumbents)
            advance(nodes)
            filled, incumbents.filled[0] = incumbents.filled[0], 0
            sizes, rss = incumbents.found_size[:filled], incumbents.found_rss[:filled]
            alive = np.flatnonzero(rss <= self._admitted()[sizes])
            if len(alive):
                self.found.append((sizes[alive], rss[alive], tree.members(incumbents.found[alive])))
            with self.changed:
                self.spent, self.count = self.spent + nodes * tree.node_seconds, self.count + len(alive)
            if tree.state.depth[0] < 0:
                return True
            jobs.checkpoint()
            if is_over() or self.count > self.most:
                return False
            slices += 1
            restart = isinstance(tree, DroppingTree) and slices % RESTART_EVERY == 0
            if (restart or self.idle > len(self.queue)) and (branch := tree.give_away()):
                with self.changed:
                    self.queue.append(branch)
                    self.changed.notify()
