"""Best subset: the lowest-RSS model of each size, proven."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...errors import SelectionError, check_choice, check_integer, check_number
from ...kernels.stepwise import TIE
from ...linalg import Moments, SubsetQR, Terms
from ...problems import Problem
from ...runtime.memory import check_memory
from ..base import SearchPlan, register
from ..path import Path
from .base import Subset, largest_size, subset_path
from .search import Ranking, Search
from .stepwise import Backward, Forward
from .trees import subset_count

ALL_SIZES_UP_TO = 30
MODEL_OVERHEAD = 1000  # bytes
MOST_SUBSETS = 1e11  # without a full model there are no bounds, and every subset is visited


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

    def _every_size(self, terms: Terms, plan: SearchPlan) -> bool:
        asked = terms.starts[-1] <= ALL_SIZES_UP_TO if self.all_sizes is None else self.all_sizes
        return bool(asked or plan.tuned)

    def for_rerun(self, penalty: float | None, exact: bool) -> Self:
        return replace(self, nbest=1, all_sizes=False, time_limit=None if exact else self.time_limit)

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        assert path.proven is not None
        if path.cut_short and not path.proven[path.size == plan.size].all():
            return False
        return self._every_size(terms, earlier) or super().serves(path, terms, earlier, plan)

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        moments = problem.quadratic()
        largest = largest_size(moments, terms, plan)
        saturated = moments.p >= moments.n - terms.intercept
        if plan.rank == moments.n - terms.intercept:
            _check_enumerable(moments, terms, largest)
        sizes = np.arange(min(moments.p, moments.n) + 2)
        slope, level = plan.criteria.ranking("rss", sizes * 1.0)
        wanted, group = sizes <= largest, sizes
        if not self._every_size(terms, plan):
            if plan.size is not None:
                wanted &= sizes == plan.size
            else:
                (slope, level), group = plan.criteria.ranking(plan.criterion, sizes * 1.0), np.zeros_like(sizes)
        places = 1 if plan.in_fold else self.nbest
        each = 3 * 8 * moments.p + MODEL_OVERHEAD
        check_memory(places * len(set(group)) * each, f"Keeping nbest={places:,} models", "Ask for fewer.")
        ranking = Ranking(slope, level, group, wanted, min(places, 2 ** min(len(terms), 62)), moments.floor)

        # Stepwise paths give the search models to beat, and stand for the sizes that it need not prove.
        quick, models = replace(plan, criterion="cv", in_fold=True), _Models(moments, terms, largest)
        for method in [Forward()] if saturated else [Forward(), Backward()]:
            models.extend(method.path(problem, terms, quick))
        seeds = len(models.size)
        search = Search(moments, terms, ranking, np.array(models.size), np.array(models.rss))
        search.run(math.inf if self.time_limit is None else plan.started + self.time_limit)
        models.fit(search.candidates())

        members, size, rss = np.array(models.members), np.array(models.size), np.array(models.rss)
        proven = np.zeros(len(size), dtype=bool)
        rows = _leaders(members, size, rss, ranking)
        proven[rows] = wanted[size[rows]]
        if not self._every_size(terms, plan):
            # Which also-rans the search reports depends on the threads' timing, so only winners are kept.
            rows = np.flatnonzero(proven | (np.arange(len(size)) < seeds) | (not search.finished))
            rows = rows[_leaders(members[rows], size[rows], rss[rows], replace(ranking, group=sizes))]
        size, rss = size[rows], rss[rows]
        members, proven, bound = members[rows], proven[rows], None
        if not search.finished:
            lowest, unseen = np.full(len(sizes), np.inf), search.bounds()
            np.minimum.at(lowest, size, rss)
            proven &= (rss <= unseen[size]) & (group is sizes)
            bound = np.minimum(unseen, lowest)[size]
        marks = {"runner_up": np.diff(size, prepend=-1) == 0, "proven": proven, "bound": bound}
        return subset_path(terms, members, models.coefs(rows), rss, size, members @ terms.widths, **marks)


class _Models:
    """Distinct fitted models, no larger than `largest` unless they hold only the forced terms."""

    def __init__(self, moments: Moments, terms: Terms, largest: int) -> None:
        self.moments, self.terms, self.largest = moments, terms, largest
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
        assert path.members is not None and path.deviance is not None
        columns = slice(None) if len(path.columns) == self.moments.p else path.columns
        for members, size, rss, slopes in zip(path.members, path.size.tolist(), path.deviance.tolist(), path.coefs):
            self._add(members, size, rss, columns, slopes)

    def fit(self, candidates: list[Bools]) -> None:
        for members in candidates:
            if members.tobytes() not in self.seen:
                qr = SubsetQR(self.moments, self.terms).add(members)
                self._add(members, qr.rank, qr.rss, qr.basis.copy(), qr.slopes()[qr.basis])

    def coefs(self, rows: Ints) -> Floats:
        coefs = np.zeros((len(rows), self.moments.p))
        for i, row in enumerate(rows.tolist()):
            coefs[i, self.slopes[row][0]] = self.slopes[row][1]
        return coefs


def _leaders(members: Bools, size: Ints, rss: Floats, ranking: Ranking) -> Ints:
    """The best few models of each group, in order. Ties go to the smaller model, then to formula order."""
    scores, groups = ranking.scores(size, rss), ranking.group[size]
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
    return order[np.arange(len(order)) - groups.searchsorted(groups) < ranking.places]


def _check_enumerable(moments: Moments, terms: Terms, largest: int) -> None:
    free, fixed = int(np.count_nonzero(~terms.forced)), len(terms.columns(terms.forced))
    if subset_count(free, largest - fixed) > MOST_SUBSETS:
        feasible = next(size for size in range(largest) if subset_count(free, size + 1) > MOST_SUBSETS)
        raise SelectionError(
            f"With {moments.p:,} columns and {moments.n:,} rows, best subset has to visit every subset, and "
            f'there are too many. Pass max_size={fixed + feasible} or less, or use method="forward" or "lasso".'
        )
