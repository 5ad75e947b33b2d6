"""Forward, backward and hybrid selection."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...arrays import Bools, Floats
from ...errors import SelectionError, check_choice, check_number
from ...kernels.stepwise import ADD, DROP
from ...linalg import Terms
from ...problems import CRITERIA, Criteria, Problem, Stepper
from ...runtime import jobs
from ..base import SearchPlan, register
from ..path import Path
from .base import Subset, largest_size, subset_path
from .horizon import far_enough, has_ended_early, may_end_early, next_horizon, until_deadline

P_ENTER, P_REMOVE = 0.05, 0.10


@dataclass(frozen=True)
class Stepwise(Subset):
    criteria = (*CRITERIA, "cv", "pvalue")
    shown: ClassVar = {"p_value": ("p", ".2g")}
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

    def implied_criterion(self, given: Any) -> Any:
        if self.thresholds() and given not in (None, "pvalue"):
            raise SelectionError(
                f'{" and ".join(self.thresholds())} applies only with criterion="pvalue". Remove one or the other.'
            )
        return "pvalue" if self.thresholds() else given

    def describe(self, criterion: str, is_gaussian: bool) -> str | None:
        limits = [f"{name} {x:g}" for name, x in zip(("p_enter", "p_remove"), self.limits) if hasattr(self, name)]
        tests = "partial F" if is_gaussian else "likelihood-ratio"
        return f"by {tests} tests ({', '.join(limits)})" if criterion == "pvalue" else None

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        by_loss_alone = (
            terms.simple and self.moves != ADD | DROP and "pvalue" not in (earlier.criterion, plan.criterion)
        )
        return by_loss_alone or earlier.criterion == plan.criterion

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        moments = problem.moments
        if self.from_full and plan.rank == moments.n - terms.intercept:
            raise SelectionError(
                f"{self.title} cannot start from the full model: its {moments.p:,} columns fit the {moments.n:,} "
                'rows exactly. Use method="forward", "best" or "lasso".'
            )
        model = problem.stepper(terms, self.moves).add(terms.forced)
        if self.from_full:
            model.add(~terms.forced, skip_redundant=True)
        start = model.members.copy()
        largest = largest_size(moments, terms, plan)
        details, stops = {}, None
        if plan.criterion == "pvalue":
            log, coefs, details["p_value"] = self._walk_by_tests(model, plan.criteria, largest)
            stops = self._stops(details["p_value"][1:])
        else:
            # AIC cannot see that a term of many rare levels predicts badly. So where cross-validation is to choose,
            # moves are judged by their gain for each column, which puts the good small models on the path.
            ranking = plan.criteria.ranking(plan.criterion, np.arange(min(moments.p, moments.n) + 2.0))
            by_column = plan.criterion == "cv"
            walk = until_deadline(model.walk(*ranking, largest, by_column), plan, not self.from_full)
            blocks = far_enough(walk, problem, terms, plan) if self.moves == ADD and may_end_early(plan) else list(walk)
            if by_column and self.from_full and self.moves != DROP:  # go on down to the small ones
                blocks[-1] = blocks[-1][0][:-1], blocks[-1][1][:-1]
                model.allow(DROP)
                blocks += until_deadline(model.walk(*ranking, largest, by_column), plan, False)
            log, coefs = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks))

        moved = log[:-1, 2].astype(np.int64)
        flips = np.zeros((len(log), len(terms)), dtype=bool)
        flips[0], flips[np.arange(1, len(log)), moved] = start, True
        members = np.logical_xor.accumulate(flips)
        if not plan.in_fold:
            signs = ["+ " if inside else "- " for inside in members[np.arange(1, len(log)), moved].tolist()]
            actions = [sign + terms.names[term] for sign, term in zip(signs, moved.tolist())]
            details["action"] = np.array(["", *actions], dtype=object)
        # Folds are matched by the columns moved so far, or those left, whether or not their rows give each a part.
        position = members @ terms.widths if self.moves == DROP else np.append(0, terms.widths[moved].cumsum())
        return subset_path(
            terms, members, coefs, log[:, 0], log[:, 1], position, nuisance=log[:, 3:], stops=stops, details=details
        )

    def _walk_by_tests(self, model: Stepper, criteria: Criteria, largest: int) -> tuple[Floats, Floats, Floats]:
        enter, remove = self.limits if self.moves == ADD | DROP else (np.inf, -np.inf)
        log, coefs, p_values, seen = [], [], [np.nan], set()
        while True:
            jobs.checkpoint()
            change, width = model.price()
            (loss, rank, *_), inside = model.entry(-1), model.members
            losses = loss + np.maximum(change, 0), loss + np.minimum(change, 0)
            p, F = criteria.tests(*losses, np.maximum(np.abs(width), 1), int(rank) + np.maximum(width, 0))
            p[width == 0] = 1.0
            order = np.lexsort((-F, p))  # most significant first; F decides where p underflows
            order = order[~np.isnan(change[order])]
            drops = order[inside[order] & ((p[order] > remove) | (rank > largest))]
            adds = order[~inside[order] & (p[order] < enter) & (width[order] > 0) & (rank + width[order] <= largest)]
            key = inside.tobytes()
            term = -1 if key in seen else drops[-1] if len(drops) else adds[0] if len(adds) else -1
            seen.add(key)
            log.append(model.entry(term))
            coefs.append(model.slopes())
            if term < 0:
                return np.array(log), np.array(coefs), np.array(p_values)
            p_values.append(p[term])
            model.toggle(int(term))

    def _stops(self, p: Floats) -> Bools:
        """The rows from which the next step, with these p-values, is not worth taking."""
        enter, remove = self.limits
        return np.append({ADD: p >= enter, DROP: p <= remove}.get(self.moves, np.zeros(len(p), dtype=bool)), True)


@register
@dataclass(frozen=True)
class Forward(Stepwise):
    name, title, moves = "forward", "Forward selection", ADD
    p_enter: float | None = None

    def notes(self, path: Path, plan: SearchPlan) -> list[str]:
        if not has_ended_early(path, plan):
            return []
        return [
            f"To save time, the path ends early, at {path.size[-1]:,} columns, and a larger model might predict "
            f"better. For the whole path, pass max_size={min(plan.n, plan.criteria.p)}."
        ]

    def revise(self, path: Path, row: int | None, plan: SearchPlan, is_flat: bool = False) -> SearchPlan | None:
        if row is None or plan.size is not None or not may_end_early(plan):
            return None
        horizon = next_horizon(path, row, plan, is_flat)
        return None if horizon is None else replace(plan, horizon=horizon)

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        if not may_end_early(earlier) and not may_end_early(plan):
            return super().serves(path, terms, earlier, plan)
        is_long_enough = earlier.size is None if plan.size is None else plan.size <= path.size[-1]
        return earlier.criterion == plan.criterion and bool(is_long_enough)


@register
@dataclass(frozen=True)
class Backward(Stepwise):
    name, title, moves = "backward", "Backward elimination", DROP
    p_remove: float | None = None


@register
@dataclass(frozen=True)
class Hybrid(Stepwise):
    name, title, moves = "hybrid", "Hybrid stepwise selection", ADD | DROP
    axis = "step"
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
