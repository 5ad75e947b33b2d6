"""Best subset: the lowest-RSS model of each size, proven."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from .. import work
from ..arrays import Bools, Floats, Ints
from ..errors import SelectionError, check_choice, check_integer, check_number
from ..factor import Factor
from ..kernels.stepwise import TIE
from ..path import Path
from ..terms import Terms
from ..walker import Walker
from .base import Goal
from .search import Contest, Search
from .stepwise import Backward, Forward, Subset, largest_size, subset_path
from .trees import subset_count

ALL_SIZES_UP_TO = 30
MOST_SUBSETS = 1e11  # without a full model there are no bounds, and every subset is visited


@dataclass(frozen=True)
class _Model:
    members: Bools
    size: int
    rss: float
    columns: Ints
    slopes: Floats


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

    def _every_size(self, terms: Terms, goal: Goal) -> bool:
        asked = terms.starts[-1] <= ALL_SIZES_UP_TO if self.all_sizes is None else self.all_sizes
        return bool(asked or goal.tuned)

    def depends_on(self, terms: Terms, goal: Goal) -> Hashable:
        return None if self._every_size(terms, goal) else (goal.steer, goal.size)

    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path:
        largest = largest_size(factor, terms, goal)
        saturated = factor.p >= factor.n - terms.intercept
        if goal.rank == factor.n - terms.intercept:
            _check_enumerable(factor, terms, largest)
        sizes = np.arange(min(factor.p, factor.n) + 2)
        slope, level = goal.criteria.ranking("rss", sizes * 1.0)
        wanted, group = sizes <= largest, sizes
        if not self._every_size(terms, goal):
            if goal.size is not None:
                wanted &= sizes == goal.size
            else:
                (slope, level), group = goal.criteria.ranking(goal.steer, sizes * 1.0), np.zeros_like(sizes)
        contest = Contest(slope, level, group, wanted, 1 if goal.in_fold else self.nbest, factor.floor)

        # Stepwise paths give the search models to beat, and stand for the sizes that it need not prove.
        quick = replace(goal, steer="aic", in_fold=True)
        seeds = {}
        for method in [Forward()] if saturated else [Forward(), Backward()]:
            path = method.path(factor, terms, quick)
            assert path.members is not None and path.rss is not None
            for members, size, rss, slopes in zip(path.members, path.size.tolist(), path.rss.tolist(), path.coefs):
                if size <= largest or np.array_equal(members, terms.forced):
                    seeds[members.tobytes()] = _Model(members, size, rss, path.columns, slopes)

        search = Search(factor, terms, contest, [(model.size, model.rss) for model in seeds.values()])
        search.run(math.inf if self.time_limit is None else goal.started + self.time_limit)
        found = {members.tobytes(): members for members in search.candidates()}
        fitted = [_fit(factor, terms, members) for key, members in found.items() if key not in seeds]
        models = [*seeds.values(), *(model for model in fitted if model.size <= largest)]

        # Which also-rans the search reports depends on the threads' timing, so only winners are kept.
        winners = {id(model) for model in _leaders(models, contest) if wanted[model.size]}
        if search.finished:
            models = [m for i, m in enumerate(models) if i < len(seeds) or id(m) in winners]
        models = _leaders(models, replace(contest, group=sizes))
        size, rss = np.array([m.size for m in models]), np.array([m.rss for m in models])
        extra: dict[str, np.ndarray] = {"proven": np.array([id(model) in winners for model in models])}
        if not search.finished:
            lowest = np.full(len(sizes), np.inf)
            np.minimum.at(lowest, size, rss)
            bound = search.bounds()
            extra["proven"] &= (rss <= bound[size]) & (group is sizes)
            extra["rss_bound"] = np.minimum(bound, lowest)[size]
        coefs = np.zeros((len(models), factor.p))
        for row, model in zip(coefs, models):
            row[model.columns] = model.slopes
        return subset_path(terms, np.array([m.members for m in models]), coefs, rss, size, size, extra)


def _fit(factor: Factor, terms: Terms, members: Bools) -> _Model:
    work.checkpoint()
    walker = Walker(factor, terms).add(members)
    return _Model(members, walker.rank, walker.rss, walker.basis.copy(), walker.slopes()[walker.basis])


def _leaders(models: list[_Model], contest: Contest) -> list[_Model]:
    """The best few models of each group, in order. Ties go to the smaller model, then to formula order."""
    size = np.array([model.size for model in models])
    scores = contest.scores(size, np.array([model.rss for model in models])).tolist()
    groups = contest.group[size].tolist()
    keys, level = [], (-1, 0.0)
    for group, score, i in sorted(zip(groups, scores, range(len(models)))):
        if group != level[0] or score > level[1] * (1 + TIE):
            level = (group, score)
        members = models[i].members.tobytes()
        keys.append((level, models[i].size, members.count(1), members.translate(_FLIP), i))
    keys.sort()
    n = contest.places
    return [models[key[-1]] for j, key in enumerate(keys) if j < n or keys[j - n][0][0] != key[0][0]]


_FLIP = bytes.maketrans(b"\0\1", b"\1\0")


def _check_enumerable(factor: Factor, terms: Terms, largest: int) -> None:
    free, fixed = int(np.count_nonzero(~terms.forced)), len(terms.columns(terms.forced))
    if subset_count(free, largest - fixed) > MOST_SUBSETS:
        feasible = next(size for size in range(largest) if subset_count(free, size + 1) > MOST_SUBSETS)
        raise SelectionError(
            f"With {factor.p:,} columns and {factor.n:,} rows, best subset has to visit every subset, and "
            f'there are too many. Pass max_size={fixed + feasible} or less, or use method="forward" or "lasso".'
        )
