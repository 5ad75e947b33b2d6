"""Best subset: the model of each size that fits best, proven where that is within reach."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import check_choice, check_integer, check_number
from ...linalg import Terms
from ...problems import LikelihoodCriteria, Problem
from ...runtime.memory import check_memory
from ..base import SearchPlan, register
from ..path import Path, Shortfall
from .base import Subset, allowed_seconds, largest_size, subset_path
from .local import search_locally
from .proof import SPEED_UP, Prover
from .ranking import Pool, Ranking
from .stepwise import Backward, Forward, Hybrid

ALL_SIZES_UP_TO, ALL_SIZES_BY_LIKELIHOOD = 30, 20  # columns
MODEL_OVERHEAD = 1000  # bytes
LOCAL_SECONDS, FOLD_SECONDS = 0.8, 0.2  # the work of a local search on all the rows, and on a fold
# The shares of the time limit that go to single sizes once the whole is out of reach: if asked for, and by default.
ASKED_SHARE, DEFAULT_SHARE = 1 / 8, 1 / 80


@register
@dataclass(frozen=True)
class Best(Subset):
    name, title = "best", "Best subset selection"
    nbest: int = 1
    all_sizes: bool | None = None
    time_limit: float | None = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("nbest", self.nbest, 1)
        check_choice("all_sizes", self.all_sizes, (None, True, False))
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, closed=True)

    @property
    def most_seconds(self) -> float:
        return allowed_seconds(self.time_limit)

    def _every_size(self, terms: Terms, plan: SearchPlan) -> bool:
        most = ALL_SIZES_BY_LIKELIHOOD if isinstance(plan.criteria, LikelihoodCriteria) else ALL_SIZES_UP_TO
        asked = terms.starts[-1] <= most if self.all_sizes is None else self.all_sizes
        return bool(asked or plan.tuned)

    def for_rerun(self, penalty: float | None, unproven: bool, exact: bool) -> Self:
        if unproven:
            return replace(self, time_limit=0)
        return replace(self, nbest=1, all_sizes=False, time_limit=None if exact else self.time_limit)

    def for_folds(self, path: Path, count: int) -> Self:
        too_long = self.time_limit is not None and path.proof_seconds * count > SPEED_UP * self.time_limit
        return replace(self, time_limit=0) if path.shortfall or too_long else self

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        if plan.size is not None and path.shortfall is not None and plan.size > path.size.max():
            return False  # the time ran out before any search came to that size
        return self._every_size(terms, earlier) or super().serves(path, terms, earlier, plan)

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        pool, every = stepwise_pool(problem, terms, plan), self._every_size(terms, plan)
        kept = (1 if plan.in_fold else self.nbest) * (len(pool.sizes) if every else 1)
        check_memory(
            kept * (24 * pool.moments.p + MODEL_OVERHEAD), f"Keeping nbest={self.nbest:,} models", "Ask for fewer."
        )
        wanted = self._each_size(pool, plan) if every else self._choice(pool, plan)
        prover = Prover(pool, self.time_limit, plan.started)
        complete = chosen = prover.quickly(wanted)
        if not (complete and every):
            add_hybrid(pool, problem, plan)
        if not complete:
            prover.meanwhile(lambda: search_locally(pool, wanted, FOLD_SECONDS if plan.in_fold else LOCAL_SECONDS))
            is_known = plan.size is not None or plan.criterion != "cv"  # else the folds have yet to choose
            chosen = every and is_known and not plan.in_fold and prover.prove(self._choice(pool, plan))
            complete = prover.prove(wanted)
        if every and not complete and not plan.in_fold:
            prover.prove_cheapest(wanted, ASKED_SHARE if self.all_sizes else DEFAULT_SHARE)
        return self._finished(prover, plan, None if complete else Shortfall(chosen))

    def improve(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Path:
        """Try for a proof of the chosen model, on a path that lacks some."""
        if path.shortfall is None or path.bound is None or path.proven is None or not self._every_size(terms, plan):
            return path
        pool = Pool(problem, terms, largest_size(problem.moments, terms, plan), plan.deadline)
        pool.extend(path)
        prover = Prover(pool, self.time_limit, plan.started)
        prover.bound[path.size], by_folds = path.bound, plan.size is None and plan.criterion == "cv"
        if by_folds:  # the size itself rests on local searches, so a long proof would add little
            plan = replace(plan, size=int(path.size[row]))
        chosen = bool(plan.size is not None and path.proven[row])
        chosen = chosen or prover.prove(self._choice(pool, plan), DEFAULT_SHARE if by_folds else 1.0)
        prover.needed = path.proof_seconds if chosen else prover.needed
        return self._finished(prover, plan, Shortfall(chosen))

    def _each_size(self, pool: Pool, plan: SearchPlan) -> Ranking:
        places = 1 if plan.in_fold else min(self.nbest, 2 ** min(len(pool.terms), 62))
        return Ranking.by_size(plan.criteria, pool.sizes <= pool.largest, places)

    def _choice(self, pool: Pool, plan: SearchPlan) -> Ranking:
        """The ranking that the chosen model leads."""
        each = self._each_size(pool, plan)
        if plan.size is not None:
            return replace(each, wanted=each.wanted & (pool.sizes == plan.size))
        return Ranking.overall(plan.criteria, plan.criterion, each.wanted, each.places)

    def _finished(self, prover: Prover, plan: SearchPlan, shortfall: Shortfall | None) -> Path:
        pool, terms = prover.pool, prover.pool.terms
        members, (size, loss) = pool.members, pool.scores
        rows = self._each_size(pool, plan).leaders(members, size, loss)
        members, size, loss, bound = members[rows], size[rows], loss[rows], prover.bound[size[rows]]
        if (
            shortfall and not plan.in_fold and not pool.moments.wide and not pool.is_late
        ):  # no model fits better than the full one
            bound = np.fmax(bound, pool.problem.least_loss())
        is_first = np.diff(size, prepend=-1) > 0
        coefs, nuisance = pool.coefs(rows)
        return subset_path(
            *(terms, members, coefs, loss, size, members @ terms.widths),
            nuisance=nuisance,
            runner_up=~is_first,
            proven=loss <= np.maximum(bound, plan.criteria.floor) * (1 + 1e-9),
            bound=shortfall and np.minimum(bound, loss[is_first][is_first.cumsum() - 1]),
            shortfall=shortfall,
            proof_seconds=float(prover.needed),
        )


def stepwise_pool(problem: Problem, terms: Terms, plan: SearchPlan) -> Pool:
    """Stepwise paths give a search models to beat, and stand for the sizes that it need not prove."""
    moments = problem.moments
    pool = Pool(problem, terms, largest_size(moments, terms, plan), plan.deadline)
    plan = replace(plan, in_fold=True, tuned=False)
    pool.extend(Forward().path(problem, terms, plan))
    if _has_full_model(pool, plan) and not pool.is_late:
        pool.extend(Backward().path(problem, terms, plan))
    return pool


def add_hybrid(pool: Pool, problem: Problem, plan: SearchPlan) -> None:
    for method in [Hybrid(), Hybrid(start="full")][: 1 + _has_full_model(pool, plan)]:
        if not pool.is_late:
            pool.extend(method.path(problem, pool.terms, replace(plan, in_fold=True)))


def _has_full_model(pool: Pool, plan: SearchPlan) -> bool:
    return (pool.moments.p if plan.rank is None else plan.rank) < pool.moments.n - pool.terms.intercept
