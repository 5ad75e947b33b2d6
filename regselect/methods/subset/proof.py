"""Proving as much as the time limit allows, and not waiting for what it does not."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...runtime import jobs
from .estimate import estimate, without_bounds
from .ranking import Pool, Ranking
from .search import Search

QUICK_SECONDS = 0.5  # most searches end within this, and need neither local search nor an estimate
# Threads, and faster machines, may do this much more in a second than an estimate assumes. It is a constant so that
# whether a proof is tried does not depend on either.
SPEED_UP = 4
ESTIMATE_SECONDS = 0.25
DOUBT = 1.4  # how far a later estimate must exceed the time left


class Prover:
    """Adds the models that its searches find to a pool, and keeps what they prove."""

    def __init__(self, pool: Pool, time_limit: float | None, started: float) -> None:
        self.pool, self.time_limit = pool, math.inf if time_limit is None else time_limit
        self.deadline = started + self.time_limit
        self.bound = np.zeros(len(pool.sizes))  # by size: no model outside the pool has a lower loss
        self.needed = 0.0  # seconds of one thread, for the last proof that was not quick
        self.paused: Search | None = None

    def _search(self, ranking: Ranking) -> Search:
        return Search(self.pool.problem, self.pool.terms, ranking, ranking.limits(*self.pool.scores))

    def _keep(self, search: Search) -> bool:
        self.pool.fit_winners(search.candidates(), search.ranking)
        np.maximum(
            self.bound, search.ranking.limits(*self.pool.scores) if search.finished else search.bounds(), out=self.bound
        )
        return search.finished

    def quickly(self, ranking: Ranking) -> bool:
        """Prove the ranking's leaders if that is quick. If not, nothing is kept that could depend on the clock."""
        search = self._search(ranking)
        if self.time_limit and without_bounds(search) is None:
            search.run(min(self.deadline, jobs.clock() + QUICK_SECONDS))
        self.paused = search
        return search.finished and self._keep(search)

    def meanwhile(self, task: Callable[[], None]) -> None:
        """Do a task that takes one thread, while any others go on with the proof that was not quick."""
        if self.paused is not None and self.paused.spent:
            self.paused.run_beside(task)
        else:
            task()

    def prove(self, ranking: Ranking, share: float = 1.0) -> bool:
        """Prove the ranking's leaders, unless an estimate shows that to need more than a share of the time limit."""
        search = self._search(ranking)
        if not self.time_limit or self.pool.is_late or not self.is_within_reach(search, share):
            return False
        if self.paused is not None and self.paused.ranking is ranking:
            search, self.paused = self.paused, None
            search.lower(ranking.limits(*self.pool.scores))
        self.finish(search)
        return self._keep(search)

    def is_within_reach(self, search: Search, share: float = 1.0) -> bool:
        allowed = SPEED_UP * share * self.time_limit
        self.needed = estimate(search, ESTIMATE_SECONDS, allowed, self.pool.deadline) if allowed < math.inf else 0.0
        return self.needed <= allowed

    def finish(self, search: Search) -> None:
        """Search until the deadline, but look again whenever the time spent has doubled."""
        began = jobs.clock()
        while True:
            search.run(min(self.deadline, began + max(2 * (jobs.clock() - began), 4 * QUICK_SECONDS)))
            now = jobs.clock()
            if search.finished or search.count > search.most:
                return
            if self.deadline < math.inf:
                possible = max(self.deadline - now, 0) * search.spent / max(now - began, 1e-3)
                effort = max(ESTIMATE_SECONDS, (now - began) / 40)
                rest = estimate(search, effort, DOUBT * possible, self.pool.deadline) if possible else 0.0
                rest = (rest + max(self.needed - search.spent, rest)) / 2  # an estimate is more often low than high
                self.needed = search.spent + rest
                if now >= self.deadline or rest > DOUBT * possible:
                    return

    def prove_cheapest(self, ranking: Ranking, share: float) -> None:
        """Prove single sizes, inwards from each end, for an amount of work that is a share of the time limit."""
        sizes = np.intersect1d(np.flatnonzero(ranking.wanted), self.pool.scores[0])
        for end in (sizes, sizes[::-1]):
            left, last, growth = share * self.time_limit / 2, 0.0, 1.0
            for size in end.tolist():
                one = replace(ranking, wanted=self.pool.sizes == size)
                search = self._search(one)
                if search.limit[size] * search.tss <= self.bound[size] * (1 + 1e-9) and search.limit[size] > 0:
                    continue
                if last * growth >= left or self.pool.is_late or without_bounds(search) is not None:
                    break
                search.run_for(left, self.pool.deadline)
                if not self._keep(search):
                    break
                left, last, growth = left - search.spent, search.spent, search.spent / max(last, search.spent / 30)
