"""Forward, backward and hybrid selection."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import fdtrc

from .. import work
from ..arrays import Bools, Floats
from ..criteria import CRITERIA
from ..errors import SelectionError, check_choice, check_number
from ..factor import Factor
from ..kernels.stepwise import ADD, DROP
from ..path import Path
from ..terms import Terms
from ..walker import Walker
from .base import Goal, Method

P_ENTER, P_REMOVE = 0.05, 0.10


@dataclass(frozen=True)
class Subset(Method):
    """A method whose models are least-squares fits on some of the terms."""

    coding_free = True
    split_factors: bool = False

    def __post_init__(self) -> None:
        check_choice("split_factors", self.split_factors, (True, False))


@dataclass(frozen=True)
class Stepwise(Subset):
    criteria = (*CRITERIA, "cv", "pvalue")
    moves: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, value in self.thresholds().items():
            check_number(option, value, 0, 1, closed=True)

    def thresholds(self) -> dict[str, float]:
        """The p-value thresholds that the user gave."""
        return {name: value for name, value in vars(self).items() if name[:2] == "p_" and value is not None}

    @property
    def limits(self) -> tuple[float, float]:
        given = self.thresholds()
        enter = given.get("p_enter", min(P_ENTER, given.get("p_remove", 1)))
        return enter, given.get("p_remove", max(P_REMOVE, enter))

    @property
    def from_full(self) -> bool:
        return self.moves == DROP

    def depends_on(self, terms: Terms, goal: Goal) -> Hashable:
        by_rss_alone = terms.simple and self.moves != ADD | DROP and goal.steer != "pvalue"
        return None if by_rss_alone else (goal.steer, goal.criteria.convention)

    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path:
        if self.from_full and goal.rank == factor.n - terms.intercept:
            raise SelectionError(
                f"{self.title} cannot start from the full model: its {factor.p:,} columns fit the {factor.n:,} "
                'rows exactly. Use method="forward", "lasso" or "pls", or "best" with a small max_size.'
            )
        walker = Walker(factor, terms, self.moves).add(terms.forced)
        if self.from_full:
            walker.add(~terms.forced, skip_redundant=True)
        start = walker.members.copy()
        largest = largest_size(factor, terms, goal)
        extra = {}
        if goal.steer == "pvalue":
            log, coefs, extra["p_value"] = self._walk_by_tests(walker, factor.n - terms.intercept, largest)
        else:
            # AIC cannot see that a term of many rare levels predicts badly. So where cross-validation is to choose,
            # moves are judged by their gain for each column, which puts the good small models on the path.
            ranking = goal.criteria.ranking(goal.steer, np.arange(min(factor.p, factor.n) + 2.0))
            by_column = goal.steer == "likelihood_aic"
            blocks = list(walker.walk(*ranking, largest, by_column))
            if by_column and self.from_full and self.moves != DROP:  # go on down to the small ones
                blocks[-1] = blocks[-1][0][:-1], blocks[-1][1][:-1]
                walker.allow(DROP)
                blocks += walker.walk(*ranking, largest, by_column)
            log, coefs = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks))

        moved = log[:-1, 2].astype(np.int64)
        flips = np.zeros((len(log), len(terms)), dtype=bool)
        flips[0], flips[np.arange(1, len(log)), moved] = start, True
        members = np.logical_xor.accumulate(flips)
        if not goal.in_fold:
            signs = ["+ " if inside else "- " for inside in members[np.arange(1, len(log)), moved].tolist()]
            actions = [sign + terms.names[term] for sign, term in zip(signs, moved.tolist())]
            extra["action"] = np.array(["", *actions], dtype=object)
        # Folds are matched by the columns moved so far, or those left, whether or not their rows give each a part.
        position = members @ terms.widths if self.moves == DROP else np.append(0, terms.widths[moved].cumsum())
        return subset_path(terms, members, coefs, log[:, 0], log[:, 1], position, extra)

    def _walk_by_tests(self, walker: Walker, spare: int, largest: int) -> tuple[Floats, Floats, Floats]:
        """Step by partial F tests. `spare` is the residual degrees of freedom of the empty model."""
        enter, remove = self.limits if self.moves == ADD | DROP else (np.inf, -np.inf)
        log, coefs, p_values, seen = [], [], [np.nan], set()
        while True:
            work.checkpoint()
            change, width = walker.price()
            rss, rank, inside, floor = walker.rss, walker.rank, walker.members, walker.factor.floor
            residual = np.maximum(np.minimum(rss, rss + change), floor)
            df = np.maximum(spare - rank - np.maximum(width, 0), 1)
            gain = np.maximum(rss + np.maximum(change, 0), floor) - residual
            F = gain / np.maximum(np.abs(width), 1) / (residual / df)
            p = np.where(width == 0, 1.0, fdtrc(np.maximum(np.abs(width), 1), df, F))
            order = np.lexsort((-F, p))  # most significant first; F decides where p underflows
            order = order[~np.isnan(change[order])]
            drops = order[inside[order] & ((p[order] > remove) | (rank > largest))]
            adds = order[~inside[order] & (p[order] < enter) & (width[order] > 0) & (rank + width[order] <= largest)]
            key = inside.tobytes()
            term = -1 if key in seen else drops[-1] if len(drops) else adds[0] if len(adds) else -1
            seen.add(key)
            log.append((rss, rank, term))
            coefs.append(walker.slopes())
            if term < 0:
                return np.array(log), np.array(coefs), np.array(p_values)
            p_values.append(p[term])
            walker.toggle(int(term))

    def stop(self, path: Path) -> int:
        """The row at which stepping by p-values stops."""
        enter, remove = self.limits
        p = path.extra["p_value"][1:]
        halts = {ADD: p >= enter, DROP: p <= remove}.get(self.moves, np.zeros(len(p), dtype=bool))
        return int(np.argmax(np.append(halts, True)))


@dataclass(frozen=True)
class Forward(Stepwise):
    name, title, moves = "forward", "Forward selection", ADD
    p_enter: float | None = None


@dataclass(frozen=True)
class Backward(Stepwise):
    name, title, moves = "backward", "Backward elimination", DROP
    p_remove: float | None = None


@dataclass(frozen=True)
class Hybrid(Stepwise):
    name, title, moves = "hybrid", "Hybrid stepwise selection", ADD | DROP
    start: str = "null"
    p_enter: float | None = None
    p_remove: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("start", self.start, ("null", "full"))
        if self.limits[0] > self.limits[1]:
            raise SelectionError("p_enter is above p_remove, so a term could enter and leave forever. Lower it.")

    @property
    def from_full(self) -> bool:
        return self.start == "full"


def largest_size(factor: Factor, terms: Terms, goal: Goal) -> int:
    """The largest model to consider. It leaves a residual degree of freedom."""
    most = min(factor.p, factor.n - terms.intercept - 1)
    return most if goal.max_size is None else min(most, goal.max_size)


def subset_path(
    terms: Terms, members: Bools, coefs: Floats, rss: Floats, size: Floats, position: np.ndarray, extra: dict
) -> Path:
    columns = terms.columns(np.logical_or.reduce(members))
    if len(columns) < coefs.shape[1]:
        coefs = coefs[:, columns]
    return Path(columns, coefs, size.astype(np.int64), size.astype(float), position, rss, members, extra=extra)
