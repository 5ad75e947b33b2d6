"""Best subset: the lowest-RSS model of each size, proven."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import SelectionError, check_choice, check_integer, check_number
from ..factor import Factor
from ..kernels.stepwise import TIE
from ..memory import check_memory
from ..path import Path
from ..terms import Terms
from ..walker import Walker
from .base import Goal
from .search import Contest, Search
from .stepwise import Backward, Forward, Subset, largest_size, subset_path
from .trees import subset_count

ALL_SIZES_UP_TO = 30
MODEL_OVERHEAD = 1000  # bytes
MOST_SUBSETS = 1e11  # without a full model there are no bounds, and every subset is visited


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
        places = 1 if goal.in_fold else self.nbest
        each = 3 * 8 * factor.p + MODEL_OVERHEAD
        check_memory(places * len(set(group)) * each, f"Keeping nbest={places:,} models", "Ask for fewer.")
        contest = Contest(slope, level, group, wanted, min(places, 2 ** min(len(terms), 62)), factor.floor)

        # Stepwise paths give the search models to beat, and stand for the sizes that it need not prove.
        quick, models = replace(goal, steer="likelihood_aic", in_fold=True), _Models(factor, terms, largest)
        for method in [Forward()] if saturated else [Forward(), Backward()]:
            models.extend(method.path(factor, terms, quick))
        seeds = len(models.size)
        search = Search(factor, terms, contest, np.array(models.size), np.array(models.rss))
        search.run(math.inf if self.time_limit is None else goal.started + self.time_limit)
        models.fit(search.candidates())

        members, size, rss = np.array(models.members), np.array(models.size), np.array(models.rss)
        proven = np.zeros(len(size), dtype=bool)
        rows = _leaders(members, size, rss, contest)
        proven[rows] = wanted[size[rows]]
        if not self._every_size(terms, goal):
            # Which also-rans the search reports depends on the threads' timing, so only winners are kept.
            rows = np.flatnonzero(proven | (np.arange(len(size)) < seeds) | (not search.finished))
            rows = rows[_leaders(members[rows], size[rows], rss[rows], replace(contest, group=sizes))]
        size, rss = size[rows], rss[rows]
        extra: dict[str, np.ndarray] = {"proven": proven[rows]}
        if not search.finished:
            lowest, bound = np.full(len(sizes), np.inf), search.bounds()
            np.minimum.at(lowest, size, rss)
            extra["proven"] &= (rss <= bound[size]) & (group is sizes)
            extra["rss_bound"] = np.minimum(bound, lowest)[size]
        path = subset_path(terms, members[rows], models.coefs(rows), rss, size, members[rows] @ terms.widths, extra)
        return replace(path, runner_up=np.diff(size, prepend=-1) == 0)


class _Models:
    """Distinct fitted models, no larger than `largest` unless they hold only the forced terms."""

    def __init__(self, factor: Factor, terms: Terms, largest: int) -> None:
        self.factor, self.terms, self.largest = factor, terms, largest
        self.seen: set[bytes] = set()
        self.members: list[Bools] = []
        self.size: list[int] = []
        self.rss: list[float] = []
        self.slopes: list[tuple[Ints | slice, Floats]] = []

    def _add(self, members: Bools, size: int, rss: float, columns: Ints | slice, slopes: Floats) -> None:
        key = members.tobytes()
        if key not in self.seen and (size <= self.largest or not self.seen):
            self.seen.add(key)
            self.members.append(members)
            self.size.append(size)
            self.rss.append(rss)
            self.slopes.append((columns, slopes))

    def extend(self, path: Path) -> None:
        assert path.members is not None and path.rss is not None
        columns = slice(None) if len(path.columns) == self.factor.p else path.columns
        for members, size, rss, slopes in zip(path.members, path.size.tolist(), path.rss.tolist(), path.coefs):
            self._add(members, size, rss, columns, slopes)

    def fit(self, candidates: list[Bools]) -> None:
        for members in candidates:
            if members.tobytes() not in self.seen:
                walker = Walker(self.factor, self.terms).add(members)
                self._add(members, walker.rank, walker.rss, walker.basis.copy(), walker.slopes()[walker.basis])

    def coefs(self, rows: Ints) -> Floats:
        coefs = np.zeros((len(rows), self.factor.p))
        for i, row in enumerate(rows.tolist()):
            coefs[i, self.slopes[row][0]] = self.slopes[row][1]
        return coefs


def _leaders(members: Bools, size: Ints, rss: Floats, contest: Contest) -> Ints:
    """The best few models of each group, in order. Ties go to the smaller model, then to formula order."""
    scores, groups = contest.scores(size, rss), contest.group[size]
    order = np.lexsort((scores, groups))
    scores, groups = scores[order], groups[order]
    apart = (scores[1:] > scores[:-1] * (1 + TIE)) | (groups[1:] != groups[:-1])
    if not apart.all():
        held = members[order]
        order = order[
            np.lexsort(
                (*np.packbits(~held, axis=1).T[::-1], held.sum(axis=1), size[order], np.append(0, apart.cumsum()))
            )
        ]
    return order[np.arange(len(order)) - groups.searchsorted(groups) < contest.places]


def _check_enumerable(factor: Factor, terms: Terms, largest: int) -> None:
    free, fixed = int(np.count_nonzero(~terms.forced)), len(terms.columns(terms.forced))
    if subset_count(free, largest - fixed) > MOST_SUBSETS:
        feasible = next(size for size in range(largest) if subset_count(free, size + 1) > MOST_SUBSETS)
        raise SelectionError(
            f"With {factor.p:,} columns and {factor.n:,} rows, best subset has to visit every subset, and "
            f'there are too many. Pass max_size={fixed + feasible} or less, or use method="forward" or "lasso".'
        )
